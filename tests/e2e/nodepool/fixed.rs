//! Pools that have `replicas`.

use testbed::{Bed, Call, Json, Value, json, until};

use super::{POOL, names, reaches, sets, spread};

on_every_cloud!(
    sim_overflows_a_full_zone_and_moves_back_new_before_old,
    sim_is_updated_one_machine_at_a_time_over_all_its_sets,
    sim_adopts_a_set_and_replaces_no_server,
);

async fn sim_overflows_a_full_zone_and_moves_back_new_before_old(bed: &Bed) {
    let ([small, _], [_, second]) = (bed.flavors(), bed.zones());
    bed.operator.flag("--capacity-ttl", "3s");
    bed.operator.flag("--capacity-ttl-max", "3s");
    bed.hasten_pools().await;
    bed.fill_zone(second, true);
    let spec = json!({"replicas": 3, "limits": null, "flavors": {"names": [small]}});
    let pool = bed.node_pool("pool").with(json!({"spec": spec})).await;
    let why = pool.condition("OfferingsAvailable", "Barred").await;
    assert!(
        why.contains(&format!("{small} in {second}: no host")),
        "{why}"
    );
    assert_eq!(spread(bed, &pool.runs(3).await), [3, 0]);

    bed.operator.restart().await;
    bed.fill_zone(second, false);
    until("a Machine has moved", async || {
        let mut machines = pool.machines().await;
        assert!(machines.len() <= 4, "more than one moves");
        machines.retain(|it| it.phase() == "Running" && !it.is_deleting());
        assert!(machines.len() >= 3, "the old one went first");
        spread(bed, &machines) == [2, 1]
    })
    .await;

    pool.scale(2).await;
    assert_eq!(spread(bed, &pool.runs(2).await), [1, 1]);
    reaches(&pool, "NodesReady").await;
    let status = pool
        .until("counts two", |it| it["status"]["resources"]["nodes"] == "2")
        .await;
    assert_eq!(status["status"]["readyReplicas"], 2);
    pool.scale(0).await;
    pool.runs(0).await;
    bed.assert_nothing_left().await;
}

async fn sim_is_updated_one_machine_at_a_time_over_all_its_sets(bed: &Bed) {
    let spec = json!({"replicas": 2, "limits": {"nodes": 2}});
    let pool = bed.node_pool("pool").with(json!({"spec": spec})).await;
    let old = pool.runs(2).await;
    reaches(&pool, "UpToDate").await;

    let revision = json!({"metadata": {"annotations": {"machinewright/revision": "2"}}});
    pool.patch(json!({"spec": {"template": revision}})).await;
    let why = pool.condition("UpToDate", "Stalled").await;
    assert!(why.contains("The limits leave no room"), "{why}");
    assert_eq!(bed.proxy.count(Call::CreateServer), 2);

    let raised = pool.patch(json!({"spec": {"limits": {"nodes": 10}}})).await;
    until("the pool is up to date", async || {
        let mut machines = pool.machines().await;
        assert!(machines.len() <= 3, "two sets surge at once");
        machines.retain(|it| it.phase() == "Running" && !it.is_deleting());
        assert!(machines.len() >= 2, "an old one went first");
        let condition = pool.get().await.condition("UpToDate").clone();
        condition["status"] == "True"
            && condition["observedGeneration"] == raised["metadata"]["generation"]
    })
    .await;
    let new = pool.machines().await;
    assert!(names(&new).iter().all(|it| !names(&old).contains(it)));
    assert_eq!(
        (spread(bed, &new), bed.proxy.count(Call::CreateServer)),
        ([1, 1], 4)
    );
}

async fn sim_adopts_a_set_and_replaces_no_server(bed: &Bed) {
    let ([small, large], [first, _]) = (bed.flavors(), bed.zones());
    let set = |name, flavor, replicas| {
        let draft = bed
            .machine_set(name, replicas)
            .annotate(POOL, &bed.name("pool"));
        draft.provider(bed.placement(Some(flavor), Some(first)))
    };
    let (own, other) = (set("own", small, 2).await, set("other", large, 0).await);
    let before = own.runs(2).await;

    let spec = json!({"replicas": 3, "flavors": {"names": [small]}});
    let pool = bed.node_pool("pool").with(json!({"spec": spec})).await;
    assert!(
        other
            .event("NotAdopted")
            .await
            .contains("not that of any flavor")
    );
    pool.until("has three Nodes", |it| it["status"]["readyReplicas"] == 3)
        .await;
    for machine in &before {
        let node = bed.cluster.object(testbed::Kind::NODE, machine.name());
        node.until("has the pool's label", |it| it.label(POOL) == pool.name)
            .await;
    }
    reaches(&pool, "UpToDate").await;
    assert_eq!(names(&own.machines().await), names(&before));
    assert_eq!(
        (
            sets(bed, &pool).await.len(),
            bed.proxy.count(Call::CreateServer)
        ),
        (2, 3)
    );
}

#[test]
fn sim_is_rebuilt_one_machine_at_a_time_and_keeps_its_servers() {
    crate::scenario().run(async |bed| {
        let spec =
            json!({"replicas": 2, "limits": {"nodes": 2}, "update": {"strategy": "Rebuild"}});
        let pool = bed.node_pool("pool").with(json!({"spec": spec})).await;
        let before = pool.runs(2).await;
        reaches(&pool, "UpToDate").await;

        let revision = json!({"metadata": {"annotations": {"machinewright/revision": "2"}}});
        pool.patch(json!({"spec": {"template": revision}})).await;
        until("both are rebuilt", async || {
            let machines = pool.machines().await;
            let is_down = |it: &&Value| it.condition("Rebuilt")["status"] == "False";
            assert!(
                machines.iter().filter(is_down).count() <= 1,
                "both are down"
            );
            (machines.iter()).all(|it| it.annotation("machinewright/revision") == "2")
        })
        .await;
        reaches(&pool, "UpToDate").await;
        assert_eq!(names(&pool.runs(2).await), names(&before));
        assert_eq!(bed.proxy.count(Call::CreateServer), 2);
    });
}
