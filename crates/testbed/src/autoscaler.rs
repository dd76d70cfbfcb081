//! The real cluster autoscaler, with the flags, environment and RBAC of the shipped manifest.

use http::Method;
use serde_json::json;

use crate::kubernetes::unless;
use crate::{Bed, Draft, Json, Kind, Process, command, documents, free_port};

/// Ends on drop. A failing test prints its log.
pub struct Autoscaler(Process);

impl Autoscaler {
    pub const SHORT_WAITS: [&str; 6] = [
        "--scan-interval=1s",
        "--scale-down-unneeded-time=3s",
        "--scale-down-delay-after-add=1s",
        "--scale-down-delay-after-delete=1s",
        "--unremovable-node-recheck-timeout=1s",
        "--node-delete-delay-after-taint=1s",
    ];

    /// Starts the binary in `MACHINEWRIGHT_AUTOSCALER`, for a scenario in the namespace `machinewright`.
    pub async fn start(bed: &Bed, flags: &[&str]) -> Self {
        let mut manifests = documents("manifests/cluster-autoscaler.yaml");
        let deployment = manifests.iter_mut().find(|it| it["kind"] == "Deployment");
        let deployment = deployment.expect("a Deployment");
        // No kubelet runs here, and a pending pod would grow a pool.
        deployment["spec"]["replicas"] = json!(0);
        let pod = deployment["spec"]["template"]["spec"].clone();
        for manifest in manifests {
            // They are there already at a second start.
            unless(409, bed.cluster.try_create(&manifest).await);
        }
        let account = Kind("v1", "ServiceAccount");
        let account = bed.cluster.object(account, pod.text("/serviceAccountName"));
        let token = account.send(Method::POST, "/token", json!({"spec": {}}));
        let token = token.await.expect("a token");
        let kubeconfig = (bed.plane).kubeconfig(token.text("/status/token"), bed.namespace());
        let kubeconfig = bed.file("autoscaler.kubeconfig", kubeconfig);

        let binary = std::env::var_os("MACHINEWRIGHT_AUTOSCALER");
        let binary = binary.expect("MACHINEWRIGHT_AUTOSCALER is set");
        let shipped = pod.items("/containers/0/command")[1..].iter();
        let variables = pod.items("/containers/0/env").iter();
        let mut autoscaler = command(crate::repository().join(binary));
        autoscaler
            .args(shipped.map(|flag| flag.text("")))
            .envs(variables.map(|it| (it.text("/name"), it.text("/value"))))
            .args(["--kubeconfig", &kubeconfig, "--expander=least-waste"])
            .args(["--address", &format!("127.0.0.1:{}", free_port())])
            .args(flags);
        let log = bed.file("autoscaler.log", "");
        Self(Process::spawn(&mut autoscaler, log.into()))
    }

    /// Lets the autoscaler steer a set between zero and `max_size`.
    pub fn bound(set: Draft<'_>, max_size: usize) -> Draft<'_> {
        const BOUND: &str = "machine.openshift.io/cluster-api-autoscaler-node-group";
        set.annotate(&format!("{BOUND}-min-size"), "0")
            .annotate(&format!("{BOUND}-max-size"), &max_size.to_string())
    }

    pub fn log(&self) -> String {
        self.0.log()
    }
}

impl Drop for Autoscaler {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- The autoscaler's log\n{}", self.log());
        }
    }
}
