//! The life of a set of one worker with a pod on it: from zero, through two failures, to zero.

use testbed::{Json, Kind, Object, Value, eventually, json, until};

use crate::lab::Lab;
use crate::nodes;

const MEMORY: &str = "capacity.cluster-autoscaler.kubernetes.io/memory";
const LABELS: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// Makes the set, and waits until the operator has looked up its flavor in the cloud.
pub(crate) async fn empty_set(lab: &Lab) -> Object {
    lab.step("make an empty set");
    let [mut set, mut check] = lab.example("workers");
    set["spec"]["replicas"] = json!(0);
    set["spec"]["template"]["spec"]["metadata"] = json!({"labels": {"tier": "web"}});
    check["spec"]["unhealthyConditions"][1] =
        json!({"type": "Ready", "status": "Unknown", "timeout": "20s"});
    lab.cluster.create(check).await;
    let set = lab.cluster.create(set).await;
    let has_capacity = |set: &Value| !set.annotation(MEMORY).is_empty();
    set.until("has its capacity", has_capacity).await;
    set
}

pub(crate) async fn scale_from_zero(lab: &Lab, set: &Object) {
    lab.step("scale it from zero");
    let promised = set.get().await.annotation(LABELS).to_owned();
    assert!(promised.contains("instance-type=guest.small"), "{promised}");
    set.scale(1).await;
    let machine = set.runs(1).await.remove(0);
    let node = nodes::has_joined(lab, &machine).await;
    let token = lab.token_of(&machine).await.object.name;
    let requester = token.replace("bootstrap-token-", "system:bootstrap:");
    nodes::assert_approved_by_the_operator(lab, nodes::CLIENT_SIGNER, &requester).await;

    let allocatable = kibibytes(node.text("/status/allocatable/memory"));
    let fits = |set: &Value| kibibytes(set.annotation(MEMORY)) <= allocatable;
    set.until("promises no more memory than its Node has", fits)
        .await;
    let node = lab.cluster.object(Kind::NODE, node.name());
    for label in promised.split(',') {
        let (key, value) = label.split_once('=').unwrap();
        let has_label = |node: &Value| node.label(key) == value;
        node.until(&format!("has {label}"), has_label).await;
    }
    nodes::assert_no_event(lab, "DetectedUnhealthy").await;
}

/// The Deployment `web`, whose pods say hello.
pub(crate) async fn create_deployment(lab: &Lab, replicas: usize) {
    let script = "echo hello; trap exit TERM; sleep 86400 & wait";
    let create = "kubectl create deployment web --image=localhost/busybox:lab";
    lab.sh(&format!(
        "{create} --replicas={replicas} -- sh -c '{script}'"
    ))
    .await;
}

pub(crate) async fn run_a_pod(lab: &Lab, set: &Object) {
    lab.step("run a pod");
    create_deployment(lab, 1).await;
    let pod = pod_on(lab, &set.runs(1).await[0]).await;
    let logs = format!("kubectl logs {}", pod.name);
    until("it has spoken", async || lab.sh(&logs).await == "hello\n").await;
}

pub(crate) async fn reboot_a_killed_guest(lab: &Lab, set: &Object) {
    lab.step("kill the guest, and have it started again");
    let check = lab.cluster.object(Kind::HEALTH_CHECK, &set.name);
    check.annotate("machinewright/reboot-timeout", "30m").await;
    let remediation = check.annotate("machinewright/remediation", "Reboot,Replace");
    remediation.await;
    let machine = set.runs(1).await.remove(0);
    let node = lab.cluster.object(Kind::NODE, machine.name());
    let boot_id = |node: &Value| node.text("/status/nodeInfo/bootID").to_owned();
    let first_boot = boot_id(&node.get().await);

    lab.kill_guest(&machine).await;
    node.until("is ready again, and in service", |node| {
        let mut taints = node.items("/spec/taints").iter();
        boot_id(node) != first_boot
            && node.condition("Ready")["status"] == "True"
            && taints.all(|taint| taint["key"] != OUT_OF_SERVICE)
    })
    .await;
    let repaired = set.runs(1).await.remove(0);
    assert_eq!(
        repaired["spec"]["providerID"],
        machine["spec"]["providerID"]
    );
    pod_on(lab, &machine).await;
}

pub(crate) async fn replace_a_killed_guest(lab: &Lab, set: &Object) {
    lab.step("kill the guest, and have it replaced");
    let check = lab.cluster.object(Kind::HEALTH_CHECK, &set.name);
    check.annotate("machinewright/remediation", "Replace").await;
    let killed = set.runs(1).await.remove(0);
    lab.kill_guest(&killed).await;

    let machine = lab.cluster.object(Kind::MACHINE, killed.name());
    let why = machine.event("MachineDeleted").await;
    assert!(why.contains("SHUTOFF"), "{why}");
    machine.gone().await;
    assert_eq!(lab.server_status(&killed).await, None);

    let replacement = set.runs(1).await.remove(0);
    nodes::has_joined(lab, &replacement).await;
    pod_on(lab, &replacement).await;
    nodes::assert_no_event(lab, "RemediationRestricted").await;
    lab.audit().await;
}

pub(crate) async fn drain_past_a_budget(lab: &Lab, set: &Object) {
    lab.step("drain it, against a disruption budget");
    let before = set.runs(1).await.remove(0);
    let pod = pod_on(lab, &before).await;
    lab.sh("kubectl create pdb web --selector=app=web --min-available=1")
        .await;
    let budget = Kind("policy/v1", "PodDisruptionBudget");
    let budget = lab.cluster.in_namespace("default").object(budget, "web");
    let counts_the_pod = |budget: &Value| budget["status"]["currentHealthy"] == 1;
    budget.until("counts the pod", counts_the_pod).await;

    set.scale(0).await;
    let machine = lab.cluster.object(Kind::MACHINE, before.name());
    let why = machine.condition("Drained", "EvictionRefused").await;
    assert!(why.contains(&pod.name), "{why}");
    let echo = format!("kubectl exec {} -- echo alive", pod.name);
    assert_eq!(lab.sh(&echo).await, "alive\n");
    assert!(!pod.get().await.is_deleting());
    assert_eq!(lab.server_status(&before).await.unwrap(), "ACTIVE");

    budget.patch(json!({"spec": {"minAvailable": 0}})).await;
    machine.gone().await;
    assert_eq!(pod.find().await, None);
    assert_eq!(lab.server_status(&before).await, None);
}

/// Waits until the Deployment `web` has a ready pod on this Machine's Node.
pub(crate) async fn pod_on(lab: &Lab, machine: &Value) -> Object {
    let cluster = lab.cluster.in_namespace("default");
    eventually(&format!("a pod runs on {}", machine.name()), async || {
        let pods = cluster.list(Kind::POD).await;
        let pod = pods.iter().find(|pod| {
            pod.label("app") == "web"
                && pod["spec"]["nodeName"] == machine.name()
                && pod.condition("Ready")["status"] == "True"
                && !pod.is_deleting()
        })?;
        Some(cluster.object(Kind::POD, pod.name()))
    })
    .await
}

fn kibibytes(quantity: &str) -> u64 {
    let in_unit = |(unit, factor): (&str, u64)| {
        Some(quantity.strip_suffix(unit)?.parse::<u64>().ok()? * factor)
    };
    let units = [("Ki", 1), ("Mi", 1 << 10), ("Gi", 1 << 20)];
    let amount = units.into_iter().find_map(in_unit);
    amount.unwrap_or_else(|| panic!("{quantity:?} is not in Ki, Mi or Gi"))
}
