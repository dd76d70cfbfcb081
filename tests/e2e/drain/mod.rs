//! Draining, lifecycle hooks and disruption budgets.

mod nodes;
mod volumes;

use testbed::{Bed, Call, Guest, Json, Kind, Object, Value, json, until};

use crate::scenario;

const BUDGET: Kind = Kind("policy/v1", "PodDisruptionBudget");

on_every_cloud!(
    core_hooks_hold_the_drain_and_then_the_server,
    f12_an_unreachable_node_does_not_hold_the_deletion,
    a_budget_holds_its_own_node_until_the_deadline,
    an_excluded_node_keeps_its_pods,
);

async fn running_machine(bed: &Bed, short: &str) -> Object {
    let machine = bed.machine(short).await;
    machine.running().await;
    machine
}

async fn running_pod(bed: &Bed, short: &str, machine: &Object, patch: Value) -> Object {
    let pod = bed.pod(short, &machine.name).with(patch).await;
    pod.until("runs", |pod| pod.phase() == "Running").await;
    pod
}

fn owned_by(kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "u", "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

/// The spec of a Deployment or a DaemonSet whose pods have the label `app`.
fn workload(app: &str) -> Value {
    let pod = json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "app", "image": "app"}]},
    });
    json!({"spec": {"selector": {"matchLabels": {"app": app}}, "template": pod}})
}

/// A pod whose eviction a budget refuses. This control plane has no controller to work that out.
async fn guarded_pod(bed: &Bed, machine: &Object) -> (Object, Object) {
    let labelled = json!({"metadata": {"labels": {"app": "web"}}});
    let pod = running_pod(bed, "web", machine, labelled).await;
    let budget = budget(bed, "web").await;
    let status = json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 0});
    budget.patch_status(status).await;
    (pod, budget)
}

async fn budget(bed: &Bed, app: &str) -> Object {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": app}}});
    bed.draft(BUDGET, "budget")
        .with(json!({"spec": spec}))
        .await
}

async fn is_cordoned(bed: &Bed, machine: &Object) -> bool {
    bed.node(machine).get().await["spec"]["unschedulable"] == true
}

fn hooks(pre_drain: bool, pre_terminate: bool) -> Value {
    let list = |on: bool, name| on.then(|| json!([{"name": name, "owner": "the test"}]));
    let hooks = json!({"preDrain": list(pre_drain, "migrate"), "preTerminate": list(pre_terminate, "backup")});
    json!({"spec": {"lifecycleHooks": hooks}})
}

async fn core_hooks_hold_the_drain_and_then_the_server(bed: &Bed) {
    // The cloud is polled only for Machines that are not held.
    let (machine, bystander) = tokio::join!(
        running_machine(bed, "worker"),
        running_machine(bed, "bystander")
    );
    let daemons = bed
        .draft(Kind("apps/v1", "DaemonSet"), "agent")
        .with(workload("agent"))
        .await;
    let mirror = json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}});
    let staying = [
        running_pod(bed, "agent", &machine, owned_by("DaemonSet", &daemons.name)).await,
        running_pod(bed, "static", &machine, mirror).await,
    ];
    let leaving = [
        running_pod(bed, "bare", &machine, json!({})).await,
        running_pod(bed, "stray", &machine, owned_by("DaemonSet", "deleted")).await,
    ];

    machine.patch(hooks(true, true)).await;
    machine.delete().await;
    assert!(
        machine
            .event("DrainBlocked")
            .await
            .contains("migrate (the test)")
    );
    machine.condition("Drainable", "HookPresent").await;
    assert!(!is_cordoned(bed, &machine).await);

    machine.patch(hooks(false, true)).await;
    machine.condition("Drained", "True").await;
    machine.event("DrainSucceeded").await;
    assert!(is_cordoned(bed, &machine).await);
    for pod in leaving {
        assert_eq!(pod.find().await, None);
    }
    for pod in staying {
        assert!(!pod.get().await.is_deleting());
    }
    bed.let_operator_reconcile(&machine).await;
    assert_eq!(bed.proxy.count(Call::DeleteServer), 0);

    machine.patch(hooks(false, false)).await;
    machine.gone().await;
    assert_eq!(bed.node(&machine).find().await, None);
    bystander.remove().await;
    bed.assert_nothing_left().await;
}

async fn f12_an_unreachable_node_does_not_hold_the_deletion(bed: &Bed) {
    let machine = running_machine(bed, "worker").await;
    let mut patient = owned_by("StatefulSet", "db");
    patient["spec"] = json!({"terminationGracePeriodSeconds": 3600});
    let pod = running_pod(bed, "db-0", &machine, patient).await;

    // The kubelet dies, and the drain begins before the cluster has noticed.
    let node = bed.node(&machine);
    let ready = |status| json!({"conditions": [{"type": "Ready", "status": status}]});
    bed.guests.set(&machine.name, Guest::Unreachable);
    node.condition("Ready", "Unknown").await;
    node.patch_status(ready("True")).await;
    bed.let_operator_look().await;
    let deletion = bed.proxy.on(Call::DeleteServer).hold_request();
    machine.delete().await;
    assert!(
        machine
            .condition("Drained", "Draining")
            .await
            .contains(&pod.name)
    );
    assert_eq!(
        pod.get().await["metadata"]["deletionGracePeriodSeconds"],
        3600
    );

    node.patch_status(ready("Unknown")).await;
    deletion.hit(1).await;
    assert!(node.find().await.is_some(), "the Node outlives its server");
    deletion.lift();
    machine.gone().await;
    assert_eq!(node.find().await, None);
    assert!(
        pod.get().await.is_deleting(),
        "no kubelet confirmed its end"
    );
    bed.assert_nothing_left().await;
}

#[test]
fn the_operator_empties_its_own_node_only_if_another_can_take_it() {
    // No other test's Node may be there to take it.
    scenario().private().run(async |bed| {
        let last = running_machine(bed, "last").await;
        let own = running_pod(bed, "operator", &last, json!({})).await;
        let dns = running_pod(bed, "dns", &last, json!({})).await;
        // Its Node is ready and not yet cordoned, but is about to go.
        let leaving = bed.machine("leaving").with(hooks(true, false)).await;
        leaving.running().await;
        leaving.delete().await;
        bed.operator.env("HOSTNAME", &own.name);
        bed.operator.restart().await;

        last.delete().await;
        let message = last.condition("Drained", "EvictionRefused").await;
        assert!(
            message.contains(&own.name) && message.contains("no other Node"),
            "{message}"
        );
        assert!(!own.get().await.is_deleting() && !dns.get().await.is_deleting());

        running_machine(bed, "next").await;
        own.gone().await;
        last.gone().await;
        leaving.patch(hooks(false, false)).await;
        leaving.gone().await;
    });
}

async fn a_budget_holds_its_own_node_until_the_deadline(bed: &Bed) {
    let (held, free) = tokio::join!(running_machine(bed, "held"), running_machine(bed, "free"));
    let (pod, budget) = guarded_pod(bed, &held).await;
    running_pod(bed, "other", &free, json!({})).await;

    held.delete().await;
    let message = held.condition("Drained", "EvictionRefused").await;
    assert!(
        message.contains(&pod.name) && message.contains(&budget.name),
        "{message}"
    );
    free.remove().await;

    let waiting = held.get().await;
    bed.operator.restart().await;
    until("the drain has been tried again and again", async || {
        let series =
            r#"machinewright_reconcile_duration_seconds_count{controller="drain",result="ok"} "#;
        let metrics = bed.operator.metrics().await;
        let passes = metrics.lines().find_map(|line| line.strip_prefix(series));
        passes.is_some_and(|passes| passes.parse::<u32>().unwrap() >= 3)
    })
    .await;
    assert_eq!(held.get().await, waiting, "waiting writes nothing");

    held.annotate("machinewright/drain-timeout", "soon").await;
    assert!(held.event("InvalidDrainTimeout").await.contains("soon"));
    held.annotate("machinewright/drain-timeout", "1s").await;
    assert!(held.event("DrainTimedOut").await.contains(&budget.name));
    held.gone().await;
    assert!(!pod.get().await.is_deleting());
}

async fn an_excluded_node_keeps_its_pods(bed: &Bed) {
    let machine = running_machine(bed, "worker").await;
    let pod = running_pod(bed, "app", &machine, json!({})).await;
    machine
        .annotate("machine.openshift.io/exclude-node-draining", "")
        .await;
    machine.remove().await;
    machine.event("DrainSkipped").await;
    assert!(!pod.get().await.is_deleting());
}

#[test]
fn control_plane_nodes_go_one_at_a_time() {
    scenario().private().run(async |bed| {
        let labels = json!({"node-role.kubernetes.io/control-plane": ""});
        bed.guests
            .shape(move |node| node["metadata"]["labels"] = labels.clone());
        let (a, b) = tokio::join!(running_machine(bed, "a"), running_machine(bed, "b"));
        // The operator finds both deletions at once.
        bed.operator.kill();
        for machine in [&a, &b] {
            machine.patch(hooks(false, true)).await;
            machine.delete().await;
        }
        bed.operator.start().await;

        let drained = async |machine: &Object| {
            let judged = machine.until("is judged", |it| !it.condition("Drained").is_null());
            judged.await.condition("Drained")["status"] == "True"
        };
        let (first, second) = if drained(&a).await { (a, b) } else { (b, a) };
        let message = second.condition("Drained", "WaitingForControlPlane").await;
        assert!(message.contains(&first.name), "{message}");
        assert!(!is_cordoned(bed, &second).await);

        first.patch(hooks(false, false)).await;
        second.condition("Drained", "True").await;
        assert_eq!(bed.node(&first).find().await, None);
    });
}

#[test]
fn a_control_plane_node_waits_for_one_that_somebody_else_cordoned() {
    scenario().private().run(async |bed| {
        let labels = json!({"node-role.kubernetes.io/control-plane": ""});
        bed.guests
            .shape(move |node| node["metadata"]["labels"] = labels.clone());
        let (old, updating) = tokio::join!(running_machine(bed, "a"), running_machine(bed, "b"));
        let cordon = async |is_on: bool| {
            let patch = json!({"spec": {"unschedulable": is_on}});
            bed.node(&updating).patch(patch).await
        };
        cordon(true).await;
        bed.operator.restart().await;
        old.delete().await;
        let message = old.condition("Drained", "WaitingForControlPlane").await;
        assert!(message.contains(&updating.name), "{message}");
        assert!(!is_cordoned(bed, &old).await);
        cordon(false).await;
        old.gone().await;
    });
}

mod cluster {
    use super::*;

    #[test]
    #[ignore = "needs the controller manager and scheduler: make test-cluster"]
    fn a_budget_holds_a_drain_until_another_pod_runs() {
        scenario().with_controllers().run(async |bed| {
            let old = running_machine(bed, "old").await;
            let web = bed
                .draft(Kind("apps/v1", "Deployment"), "web")
                .with(workload("web"))
                .await;
            let budget = budget(bed, "web").await;
            budget
                .until("counts the pod", |it| it["status"]["currentHealthy"] == 1)
                .await;

            old.delete().await;
            let message = old.condition("Drained", "EvictionRefused").await;
            assert!(message.contains(&budget.name), "{message}");
            let new = running_machine(bed, "new").await;
            assert_eq!(bed.proxy.count(Call::DeleteServer), 0);

            web.scale(2).await;
            old.gone().await;
            for pod in bed.cluster.list(Kind::POD).await {
                assert_ne!(pod.text("/spec/nodeName"), old.name);
            }
            bed.server(&new).await;
        });
    }

    #[test]
    #[ignore = "needs the controller manager: make test-cluster"]
    fn deleting_a_set_removes_its_servers() {
        scenario().with_controllers().run(async |bed| {
            let set = bed.machine_set("pool", 3).await;
            set.runs(3).await;
            set.remove().await;
            set.runs(0).await;
            bed.assert_nothing_left().await;
            assert_eq!(bed.cluster.list(Kind::NODE).await, [Value::Null; 0]);
        });
    }
}
