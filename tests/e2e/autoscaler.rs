//! The real cluster autoscaler, with the flags, environment and RBAC of the shipped manifest.

use std::path::PathBuf;

use testbed::{
    Bed, Json, Kind, Method, Object, Process, Value, command, documents, free_port, json,
};

const BOUND: &str = "machine.openshift.io/cluster-api-autoscaler-node-group";

/// Prints its log if the test fails.
struct Autoscaler(Process);

impl Drop for Autoscaler {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the autoscaler's log\n{}", self.0.log());
        }
    }
}

impl Autoscaler {
    async fn start(bed: &Bed) -> Self {
        let mut manifests = documents("manifests/cluster-autoscaler.yaml");
        let deployment = manifests
            .iter_mut()
            .find(|manifest| manifest["kind"] == "Deployment")
            .unwrap();
        // No kubelet runs here, and a pending pod would grow a pool.
        deployment["spec"]["replicas"] = json!(0);
        let pod = deployment["spec"]["template"]["spec"].clone();
        for manifest in manifests {
            bed.cluster.create(manifest).await;
        }
        let account = bed.cluster.object(
            Kind("v1", "ServiceAccount"),
            pod.text("/serviceAccountName"),
        );
        let token = account
            .send(Method::POST, "/token", json!({"spec": {}}))
            .await
            .unwrap();
        let kubeconfig = bed
            .plane
            .kubeconfig(token.text("/status/token"), bed.namespace());

        let binary =
            std::env::var_os("MACHINEWRIGHT_AUTOSCALER").expect("MACHINEWRIGHT_AUTOSCALER is set");
        let mut autoscaler = command(testbed::repository().join(binary));
        autoscaler
            .args(
                pod.items("/containers/0/command")[1..]
                    .iter()
                    .map(|flag| flag.text("")),
            )
            .envs(
                pod.items("/containers/0/env")
                    .iter()
                    .map(|variable| (variable.text("/name"), variable.text("/value"))),
            )
            .args([
                "--kubeconfig",
                &bed.file("autoscaler.kubeconfig", kubeconfig),
            ])
            .args(["--address", &format!("127.0.0.1:{}", free_port())])
            .args([
                "--expander=least-waste",
                "--scan-interval=1s",
                "--scale-down-unneeded-time=3s",
                "--scale-down-delay-after-add=1s",
                "--scale-down-delay-after-delete=1s",
                "--unremovable-node-recheck-timeout=1s",
                "--node-delete-delay-after-taint=1s",
            ]);
        Self(Process::spawn(
            &mut autoscaler,
            PathBuf::from(bed.file("autoscaler.log", "")),
        ))
    }
}

/// An empty set that the autoscaler may grow. Left to itself, it would shrink by its newest Machine.
async fn pool(bed: &Bed, name: &str, flavor: &str, zone: &str) -> Object {
    bed.machine_set(name, 0)
        .annotate(&format!("{BOUND}-min-size"), "0")
        .annotate(&format!("{BOUND}-max-size"), "3")
        .provider(json!({"flavor": flavor, "availabilityZone": zone}))
        .with(json!({"spec": {"deletePolicy": "Newest"}}))
        .await
}

/// Starts a pod that needs a Node to itself, and returns it with that Node's name.
async fn run_pod(bed: &Bed, name: &str) -> (Object, String) {
    let container = json!({
        "name": "app",
        "image": "app",
        "ports": [{"containerPort": 80, "hostPort": 80}],
        "resources": {"requests": {"cpu": "500m", "memory": "512Mi"}},
    });
    let pod = bed
        .pod(name, "")
        .with(json!({"spec": {"containers": [container]}}))
        .await;
    let running = pod.until("runs", |pod| pod.phase() == "Running").await;
    (pod, running.text("/spec/nodeName").to_owned())
}

mod cluster {
    use super::*;

    #[test]
    #[ignore = "needs the cluster autoscaler in MACHINEWRIGHT_AUTOSCALER: make test-cluster"]
    fn sim_grows_from_zero_past_a_failing_set_and_removes_its_choice() {
        crate::scenario()
            .namespace("machinewright")
            .with_controllers()
            .run(async |bed| {
                bed.openstack()
                    .simulator()
                    .set_zone_capacity("az2", Some(0))
                    .unwrap();
                // The smaller flavor wastes less, so the autoscaler tries it first.
                let failing = pool(bed, "failing", "m1.small", "az2").await;
                let working = pool(bed, "working", "m1.large", "az1").await;
                let autoscaler = Autoscaler::start(bed).await;

                let (first, older) = run_pod(bed, "first").await;
                assert!(older.starts_with(&working.name), "{older}");
                let events = first.events().await;
                let tried = |event: &Value| {
                    event["reason"] == "TriggeredScaleUp"
                        && event.text("/message").contains(&failing.name)
                };
                assert!(events.iter().any(tried), "{events:?}");
                failing.runs(0).await;

                let (second, newer) = run_pod(bed, "second").await;
                working.runs(2).await;
                first.remove().await;
                assert_eq!(working.runs(1).await[0].name(), newer);

                second.remove().await;
                working.runs(0).await;
                bed.assert_nothing_left().await;
                assert!(
                    !autoscaler.0.log().contains("forbidden"),
                    "the shipped RBAC falls short"
                );
            });
    }
}
