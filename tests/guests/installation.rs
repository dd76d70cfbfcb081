//! The operator as a pod, installed and uninstalled with the commands of `docs/install.md`.

use testbed::{Json, Kind, Object, Process, Value, eventually, json, until};

use crate::lab::{Lab, NAMESPACE};
use crate::{manual, nodes};

/// An emulated processor can stall for longer than the default Lease lasts.
const SLOW_ELECTION: &str = "--leader-elect-lease-duration=60s, \
    --leader-elect-renew-deadline=50s, --leader-elect-retry-period=5s";

/// The lab's control plane is no Node, so these guests stand in for it. Their taint keeps other
/// pods off.
pub(crate) async fn seed(lab: &Lab, replicas: usize) -> Object {
    lab.step("seed the guests that the operator will run on");
    let [mut set, _] = lab.example("seed");
    set["spec"]["replicas"] = json!(replicas);
    set["spec"]["template"]["spec"]["taints"] =
        json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]);
    let set = lab.cluster.create(set).await;
    for machine in set.runs(replicas).await {
        nodes::has_joined(lab, &machine).await;
    }
    set
}

pub(crate) async fn install(lab: &Lab, mut by_hand: Process) {
    lab.step("install it in the cluster");
    let [kustomize, _helm, join_tokens] = &manual::blocks("install.md", "In the cluster")[..]
    else {
        panic!("the section has changed");
    };
    let patient = format!("--leader-elect, {SLOW_ELECTION},");
    lab.edit(
        "config/operator/deployment.yaml",
        &[("--leader-elect,", &patient)],
    );
    for line in kustomize.iter().chain(join_tokens) {
        // The guests have the image under the name that the Deployment comes with.
        lab.sh(&line.replace("REGISTRY/", "")).await;
    }
    let deployment = Kind("apps/v1", "Deployment");
    let deployment = lab.cluster.object(deployment, "machinewright");
    let is_ready = |deployment: &Value| deployment["status"]["readyReplicas"] == 2;
    deployment.until("is ready", is_ready).await;
    leader(lab).await;

    until("the operator started by hand stands by", async || {
        assert_eq!(by_hand.exit_status(), None);
        by_hand.log().contains("standing by")
    })
    .await;
}

pub(crate) async fn drain_its_own_node(lab: &Lab, seeds: &Object) {
    lab.step("the operator drains its own Node");
    let node = leader(lab).await.text("/spec/nodeName").to_owned();
    let machine = lab.cluster.object(Kind::MACHINE, &node);
    let doomed = machine.annotate("machine.openshift.io/delete-machine", "true");
    let doomed = doomed.await;
    keep_logs(lab).await;
    seeds.scale(1).await;

    machine.gone().await;
    machine.event("DrainSucceeded").await;
    assert_eq!(lab.server_status(&doomed).await, None);
    assert_eq!(lab.cluster.object(Kind::NODE, &node).find().await, None);
    let survivor = seeds.runs(1).await.remove(0);
    assert_eq!(leader(lab).await["spec"]["nodeName"], survivor.name());
}

pub(crate) async fn stay_on_the_last_node(lab: &Lab, seeds: &Object) {
    lab.step("the operator does not evict itself from the last Node");
    let last = lab.cluster.object_for(&seeds.runs(1).await[0]);
    seeds.scale(0).await;
    let message = last.condition("Drained", "EvictionRefused").await;
    assert!(message.contains("no other Node"), "{message}");
    assert!(!leader(lab).await.is_deleting());
}

pub(crate) async fn uninstall(lab: &Lab) {
    lab.step("uninstall it");
    keep_logs(lab).await;
    for line in manual::blocks("install.md", "Uninstalling").concat() {
        lab.sh(&line).await;
    }
    let rights = "roles,rolebindings,clusterroles,clusterrolebindings";
    let left = lab.sh(&format!("kubectl get {rights} -A -o name")).await;
    assert!(!left.contains("machinewright"), "{left}");
    until("its pods are gone", async || {
        lab.cluster.list(Kind::POD).await.is_empty()
    })
    .await;
}

/// With an operator started by hand.
pub(crate) async fn remove_seeds(lab: &Lab, seeds: &Object) {
    lab.step("remove the seeds");
    // The pods lost the right to release it, and it would take a minute to run out.
    let lease = lab.cluster.object(Kind::LEASE, "machinewright");
    lease.delete().await;
    let _by_hand = lab.spawn(&format!("machinewright run --namespace {NAMESPACE}"));
    seeds.scale(0).await;
    seeds.runs(0).await;
    assert!(lab.cluster.list(Kind::NODE).await.is_empty());
    lab.audit().await;
}

/// The pod that holds the Lease.
async fn leader(lab: &Lab) -> Value {
    let lease = lab.cluster.object(Kind::LEASE, "machinewright");
    eventually("a pod holds the Lease", async || {
        let lease = lease.find().await?;
        let (pod, _) = lease.text("/spec/holderIdentity").split_once('_')?;
        lab.cluster.object(Kind::POD, pod).find().await
    })
    .await
}

/// Reading them also shows that the API server accepts the kubelets' serving certificates.
async fn keep_logs(lab: &Lab) {
    let logs = "kubectl -n machinewright logs -l app.kubernetes.io/name=machinewright --tail=-1";
    // A pod that is still starting has no log yet.
    let logs = eventually("the pods' logs can be read", async || {
        let output = lab.try_sh(logs).await;
        (output.code == Some(0)).then_some(output.stdout)
    })
    .await;
    assert!(logs.contains("waiting for the lease"), "{logs}");
    assert!(!logs.contains("forbidden"), "its rights fall short: {logs}");
    lab.keep_pod_log(&logs);
}
