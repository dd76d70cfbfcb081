//! Rollouts beside other people's controllers, which know nothing of candidates.

use std::cell::Cell;

use testbed::{Autoscaler, Bed, Call, Guest, Json, Kind, Object, Peer, Value, json, until};

use super::{MAX_SURGE, Pool, REVISION, image};
use crate::fleet::{edit_provider_spec, let_only_present_members_join};
use crate::scenario;
use crate::shipping::{drop_in, with_openshifts_rights};

#[test]
#[ignore = "needs OpenShift's controllers in MACHINEWRIGHT_PEERS: make test-cluster"]
fn sim_a_pool_rolls_beside_openshifts_controllers() {
    let platform = json!({"platformStatus": {"type": "OpenStack", "openstack": {}}});
    let scenario = with_openshifts_rights(scenario()).upstream_crds();
    let scenario = scenario.infrastructure(platform).with_controllers();
    scenario.run(async |bed| {
        let _sets = Peer::named(bed, "machineset").await;
        let _links = Peer::named(bed, "nodelink-controller").await;
        let _checks = Peer::named(bed, "machine-healthcheck").await;
        drop_in(bed, "MachineAPIMigration=false");
        bed.operator.start().await;
        // Commands need the binary's own name.
        bed.operator.launch_as(crate::binary(), &[]);
        // It selects candidates too.
        let cluster = json!({"machine.openshift.io/cluster-api-cluster": bed.id});
        let silent = json!({"type": "Ready", "status": "Unknown", "timeout": "300s"});
        let check = json!({"selector": {"matchLabels": cluster}, "unhealthyConditions": [silent]});
        let check = bed
            .draft(Kind::HEALTH_CHECK, "check")
            .with(json!({"spec": check}));
        let check = check.await;
        let pool = Pool::from(bed, bed.machine_set("pool", 3).annotate(MAX_SURGE, "2")).await;

        // An edit whose Machines never join is taken back for free.
        let_only_present_members_join(bed, &pool.set).await;
        edit_provider_spec(&pool.set, json!({"flavor": "m1.large"})).await;
        let candidate = pool.candidate().await;
        candidate.reaches("Provisioned").await;
        let sees_it = |it: &Value| it["status"]["expectedMachines"] == 4;
        check.until("sees the candidate", sees_it).await;
        assert_eq!(pool.set.get().await["status"]["replicas"], 3);
        edit_provider_spec(&pool.set, json!({"flavor": "m1.small"})).await;
        pool.reaches("True").await;
        candidate.gone().await;
        pool.assert_kept().await;
        assert_eq!(pool.counts().await, (3, 4, 4));

        bed.guests.set(&pool.set.name, Guest::Ready);
        edit_provider_spec(&pool.set, json!({"image": "rhcos"})).await;
        let status = ["rollout", "status", &pool.set.name];
        bed.machinewright(&status).await.success();
        let rolled = pool.assert_replaced().await;
        assert!(rolled.iter().all(|it| image(it) == "rhcos"));
        assert_eq!(pool.counts().await, (3, 5, 6));

        let creates = bed.proxy.count(Call::CreateServer);
        let edit = json!({"metadata": {"labels": {"tier": "web"}}});
        pool.edit(json!({"spec": edit})).await;
        pool.reaches("True").await;
        for machine in &rolled {
            let node = bed.cluster.object(Kind::NODE, machine.name());
            assert_eq!(node.get().await.label("tier"), "web");
        }
        assert_eq!(bed.proxy.count(Call::CreateServer), creates);

        let unavailable = "machinewright/rollout-max-unavailable";
        pool.set.annotate(unavailable, "1").await;
        pool.set.annotate(MAX_SURGE, "0").await;
        pool.revise().await;
        pool.reaches("True").await;
        assert_eq!(pool.counts().await, (2, 4, 6));

        // The garbage collector takes a candidate with its set.
        pool.set.annotate(MAX_SURGE, "1").await;
        let_only_present_members_join(bed, &pool.set).await;
        edit_provider_spec(&pool.set, json!({"flavor": "m1.large"})).await;
        pool.candidate().await.reaches("Provisioned").await;
        pool.set.remove().await;
        until("no Machine is left", async || {
            bed.cluster.list(Kind::MACHINE).await.is_empty()
        })
        .await;
        bed.assert_nothing_left().await;
    });
}

#[test]
#[ignore = "needs the cluster autoscaler in MACHINEWRIGHT_AUTOSCALER: make test-cluster"]
fn sim_a_pool_rolls_while_the_autoscaler_scales_it_both_ways() {
    let scenario = scenario().namespace("machinewright").with_controllers();
    scenario.run(async |bed| {
        // Slow enough that the autoscaler strikes in the middle.
        let draft = Autoscaler::bound(bed.machine_set("pool", 3), 6);
        let pool = Pool::from(bed, draft.with(json!({"spec": {"minReadySeconds": 3}}))).await;
        let web = one_pod_a_node(bed, 3).await;
        is_available(&web, 3).await;
        let _autoscaler = Autoscaler::start(bed, &Autoscaler::SHORT_WAITS).await;

        for (revision, pods) in [("2", 5), ("3", 2)] {
            let before = replicas(&pool.set.get().await);
            pool.edit(json!({"metadata": {"annotations": {REVISION: revision}}}))
                .await;
            pool.candidate().await;
            web.scale(pods).await;
            let has_moved = |set: &Value| replicas(set).cmp(&before) == pods.cmp(&before);
            let scaled = pool.set.until("is scaled", has_moved).await;
            assert_eq!(scaled.condition("UpToDate")["reason"], "Progressing");

            let fewest = Cell::new(before);
            let has_settled = |set: &Value| {
                fewest.set(fewest.get().min(replicas(set)));
                replicas(set) == pods && set.condition("UpToDate")["status"] == "True"
            };
            pool.set.until("has settled", has_settled).await;
            is_available(&web, pods).await;
            let machines = pool.set.runs(pods).await;
            assert!((machines.iter()).all(|it| it.annotation(REVISION) == revision));
            assert_eq!(pool.counts().await.0, fewest.get());
        }
    });
}

fn replicas(set: &Value) -> usize {
    set["spec"]["replicas"].as_u64().unwrap() as usize
}

async fn one_pod_a_node(bed: &Bed, replicas: usize) -> Object {
    let labels = json!({"app": "web"});
    let container = json!({
        "name": "app",
        "image": "app",
        "ports": [{"containerPort": 80, "hostPort": 80}],
        "resources": {"requests": {"cpu": "600m"}},
    });
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    });
    bed.cluster.create(deployment).await
}

async fn is_available(deployment: &Object, pods: usize) {
    let has_them = |it: &Value| it["status"]["availableReplicas"] == pods;
    deployment.until("is available", has_them).await;
}
