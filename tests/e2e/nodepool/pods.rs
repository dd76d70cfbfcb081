//! Pools that grow for pending pods, and shrink when they have gone.

use testbed::{Bed, Call, Json, Kind, Object, Pattern, Value, json, until};

use super::{POOL, ZONE, reaches, sets};
use crate::scenario;

on_every_cloud!(
    core_a_pending_pod_brings_a_server_that_goes_with_it,
    core_a_deleted_machine_is_replaced_within_the_limit,
    sim_two_pools_stay_within_one_quota,
);

async fn pending(bed: &Bed, name: &str, cpu: &str) -> Object {
    let pod = bed.pending_pod(name, cpu, "256Mi").await;
    bed.leave_pending(&pod).await;
    pod
}

fn prompt(policy: &str) -> Value {
    let disruption =
        json!({"consolidationPolicy": policy, "consolidateAfter": "1s", "budget": "100%"});
    json!({"spec": {"disruption": disruption}})
}

async fn core_a_pending_pod_brings_a_server_that_goes_with_it(bed: &Bed) {
    bed.hasten_pools().await;
    let pool = bed.node_pool("pool").with(prompt("WhenEmpty")).await;
    reaches(&pool, "Ready").await;
    assert!(sets(bed, &pool).await.is_empty());

    // Its Node must not be there before the pod is told.
    bed.guests.set(&pool.name, testbed::Guest::Absent);
    let zone = bed.zones()[1];
    let selector = json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": zone}}});
    let pod = bed.pending_pod("web", "2", "1Gi").with(selector).await;
    bed.leave_pending(&pod).await;
    let huge = pending(bed, "huge", "64").await;
    let answer = bed.answer_to(&pod, "Nominated").await;
    assert!(
        bed.answer_to(&huge, "NothingFits")
            .await
            .contains("needs 64")
    );
    bed.guests.set(&pool.name, testbed::Guest::Ready);

    let machine = pool.runs(1).await.remove(0);
    assert!(
        answer.contains(machine.name()) && answer.contains(bed.flavors()[1]),
        "{answer}"
    );
    let node = bed.cluster.object(Kind::NODE, machine.name());
    let shown = node
        .until("has its labels", |it| it.label(POOL) == pool.name)
        .await;
    assert_eq!(
        [
            shown.label("topology.kubernetes.io/zone"),
            machine.label(ZONE)
        ],
        [zone; 2]
    );
    bed.bind(&pod, &node.name).await;
    pod.until("runs", |it| it.phase() == "Running").await;

    pod.remove().await;
    pool.runs(0).await;
    assert_eq!(bed.proxy.count(Call::CreateServer), 1);
    bed.assert_nothing_left().await;
    huge.remove().await;
}

async fn core_a_deleted_machine_is_replaced_within_the_limit(bed: &Bed) {
    bed.hasten_pools().await;
    let spec = json!({"minNodes": 2, "limits": {"nodes": 2}});
    let pool = bed.node_pool("pool").with(json!({"spec": spec})).await;
    let machines = pool.runs(2).await;
    assert_eq!(super::spread(bed, &machines), [1, 1]);

    let old = bed.cluster.object_for(&machines[0]);
    let hooks = |hooks| json!({"spec": {"lifecycleHooks": {"preDrain": hooks}}});
    old.patch(hooks(json!([{"name": "hold", "owner": "test"}])))
        .await;
    old.delete().await;
    let set = machines[0].text("/metadata/ownerReferences/0/name");
    let set = bed.cluster.object(Kind::MACHINE_SET, set);
    set.condition("CreatesAllowed", "WaitingForDeletion").await;
    assert_eq!(pool.machines().await.len(), 2);

    pool.patch(json!({"spec": {"limits": {"nodes": 3}}})).await;
    until("the replacement comes early", async || {
        pool.machines().await.len() == 3
    })
    .await;
    old.patch(hooks(json!([]))).await;
    pool.runs(2).await;
    pool.patch(prompt("WhenEmpty")).await;
    pool.patch(json!({"spec": {"minNodes": 0}})).await;
    pool.runs(0).await;
    bed.assert_nothing_left().await;
}

/// The lab has a flavor that fits no host.
#[test]
fn core_a_flavor_that_no_host_takes_gives_way_to_the_next() {
    scenario().run(async |bed| {
        bed.hasten_pools().await;
        let overrides = json!([{"name": "m1.huge", "cost": 0.1}]);
        let flavors = json!({"names": ["m1.huge", "m1.small"], "overrides": overrides});
        let spec = json!({"spec": {"flavors": flavors, "zones": null}});
        let pool = bed.node_pool("pool").with(spec);
        let pool = pool.with(prompt("WhenEmpty")).await;
        let pod = pending(bed, "web", "800m").await;
        let why = pool.condition("OfferingsAvailable", "Barred").await;
        assert!(why.contains("m1.huge: no host"), "{why}");
        let machine = pool.runs(1).await.remove(0);
        assert_eq!(
            machine.label("machine.openshift.io/instance-type"),
            "m1.small"
        );

        pod.remove().await;
        pool.runs(0).await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 2);
        bed.assert_nothing_left().await;
    });
}

async fn sim_two_pools_stay_within_one_quota(bed: &Bed) {
    bed.hasten_pools().await;
    bed.limit_servers(3).await;
    let pool = |name, weight, nodes| {
        let flavors = json!({"names": [bed.flavors()[0]]});
        let spec = json!({"weight": weight, "limits": {"nodes": nodes}, "flavors": flavors});
        bed.node_pool(name).with(json!({"spec": spec}))
    };
    let (first, second) = (pool("first", 1, 2).await, pool("second", 0, 9).await);
    let mut pods = Vec::new();
    for name in ["a", "b", "c", "d", "e"] {
        pods.push(pending(bed, name, "800m").await);
    }
    second.condition("OfferingsAvailable", "OutOfQuota").await;
    bed.operator.restart().await;
    first.runs(2).await;
    second.runs(1).await;
    until("two pods are refused", async || {
        let metrics = bed.operator.metrics().await;
        metrics.contains(r#"machinewright_pending_pods{outcome="Placed"} 3"#)
    })
    .await;
    assert_eq!(bed.cluster.list(Kind::MACHINE).await.len(), 3);

    bed.limit_servers(9).await;
    second.runs(3).await;
    assert_eq!(bed.proxy.count(Call::CreateServer), 5);
    for pod in pods {
        pod.remove().await;
    }
}

/// The write that is held asks for a small Node, and the plan after it for a large one.
#[test]
fn sim_a_write_that_arrives_after_a_newer_plan_overshoots_no_limit() {
    for is_killed in [true, false] {
        let scenario = scenario().api_proxy().flag("--kube-timeout", "5s");
        scenario.run(async |bed| {
            bed.hasten_pools().await;
            let limits = json!({"spec": {"limits": {"nodes": 1}}});
            let pool = bed.node_pool("pool").with(limits);
            let pool = pool.with(prompt("WhenEmpty")).await;
            let resize = Pattern::new("a resize", |it| {
                it.line.starts_with("PATCH") && it.json()["spec"]["replicas"] == 1
            });
            let late = bed.api().on(resize.clone()).once().hold_request();
            let small = pending(bed, "small", "800m").await;
            late.hit(1).await;
            if is_killed {
                bed.operator.kill();
            }
            small.remove().await;
            let large = pending(bed, "large", "3").await;
            if is_killed {
                bed.operator.start().await;
            }
            pool.runs(1).await;

            late.lift();
            let first = || bed.api().requests(resize.clone()).remove(0);
            until("the late write is answered", async || {
                first().reply.is_some()
            })
            .await;
            assert!(first().was_refused());
            large.remove().await;
        });
    }
}

#[test]
fn sim_a_node_stays_until_the_api_server_confirms_that_it_is_empty() {
    scenario().api_proxy().run(async |bed| {
        bed.hasten_pools().await;
        let pool = bed.node_pool("pool").with(prompt("WhenEmpty"));
        let pool = pool.with(json!({"spec": {"minNodes": 1}})).await;
        let machine = bed.cluster.object_for(&pool.runs(1).await[0]);

        let witness = bed.api().on("GET .*/v1/pods\\?.*nodeName").refuse(500);
        pool.patch(json!({"spec": {"minNodes": 0}})).await;
        witness.hit(2).await;
        assert!(!machine.get().await.is_deleting());
        witness.lift();
        pool.runs(0).await;
    });
}

mod cluster {
    use super::*;

    #[test]
    #[ignore = "needs the controller manager and scheduler: make test-cluster"]
    fn sim_a_deployment_is_packed_consolidated_and_gone_with_its_pool() {
        let scenario = scenario().with_controllers().flag("--swap-min-age", "1s");
        scenario.run(async |bed| {
            bed.hasten_pools().await;
            let pool = bed
                .node_pool("pool")
                .with(prompt("WhenEmptyOrUnderutilized"))
                .await;
            let labels = json!({"app": "web"});
            let pod = bed.pending_pod("web", "400m", "3Gi").manifest;
            let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
            let spec =
                json!({"replicas": 8, "selector": {"matchLabels": labels}, "template": template});
            let web = bed.draft(Kind("apps/v1", "Deployment"), "web");
            let web = web.with(json!({"spec": spec})).await;
            let serves = async |count: usize| {
                let is_served = |it: &Value| {
                    it["status"]["observedGeneration"] == it["metadata"]["generation"]
                        && it["status"]["replicas"] == count
                        && it["status"]["updatedReplicas"] == count
                        && it["status"]["readyReplicas"] == count
                };
                web.until("has all its pods", is_served).await;
            };
            serves(8).await;
            pool.runs(2).await;

            web.scale(3).await;
            pool.runs(1).await;
            serves(3).await;
            assert_eq!(bed.proxy.count(Call::CreateServer), 2);

            let container =
                json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "100m"}}});
            web.patch(json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
                .await;
            until("a small Node has taken the large one's place", async || {
                let servers = bed.cloud.servers().await;
                servers.len() == 1 && servers[0].cpus == 1
            })
            .await;
            serves(3).await;
            assert_eq!(bed.proxy.count(Call::CreateServer), 3);

            pool.remove().await;
            pool.runs(0).await;
            bed.assert_nothing_left().await;
        });
    }
}
