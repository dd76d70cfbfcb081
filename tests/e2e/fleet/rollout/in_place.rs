//! What needs no new server replaces nothing.

use testbed::{CREDENTIALS, Pattern};

use super::*;

on_every_cloud!(
    a_renamed_credentials_secret_changes_in_place,
    one_tag_changes_in_place,
);

async fn nodes(pool: &Pool<'_>) -> Vec<Value> {
    let mut nodes = Vec::new();
    for machine in pool.set.machines().await {
        nodes.push(
            pool.bed
                .node(&pool.bed.cluster.object_for(&machine))
                .get()
                .await,
        );
    }
    nodes
}

#[test]
fn a_harmless_edit_is_copied_and_a_set_without_a_rollout_is_left_alone() {
    scenario().run(async |bed| {
        let unrolled = bed.machine_set("unrolled", 1).await;
        unrolled.runs(1).await;
        let pool = Pool::new(bed, 1).await;
        edit_provider_spec(&unrolled, json!({"image": "rhcos"})).await;

        let harmless = json!({"trunk": false, "fallbacks": [{"availabilityZone": "az2"}]});
        edit_provider_spec(&pool.set, harmless).await;
        pool.reaches("True").await;
        let (set, members) = (pool.set.get().await, pool.set.machines().await);
        assert_eq!(
            members[0]["spec"]["providerSpec"],
            set["spec"]["template"]["spec"]["providerSpec"]
        );
        assert_eq!(pool.counts().await, (2, 2, 2));
    });
}

#[test]
fn labels_annotations_and_taints_reach_the_nodes_and_no_execute_replaces() {
    scenario().run(async |bed| {
        let pool = Pool::new(bed, 2).await;
        let own = json!({"spec": {"metadata": {"labels": {"own": "yes"}}}});
        bed.cluster.object_for(&pool.first[0]).patch(own).await;
        let taint = |effect| json!([{"key": "from-template", "effect": effect}]);
        let entry = json!({"from-template": "yes"});
        let count = |node: &Value| {
            let places = json!([
                node["metadata"]["labels"],
                node["metadata"]["annotations"],
                node["spec"]
            ]);
            places.to_string().matches("from-template").count()
        };

        let metadata = json!({"labels": entry, "annotations": entry});
        pool.edit(json!({"spec": {"metadata": metadata, "taints": taint("NoSchedule")}}))
            .await;
        pool.reaches("True").await;
        assert!(nodes(&pool).await.iter().all(|it| count(it) == 3));

        pool.edit(json!({"spec": {"metadata": null, "taints": null}}))
            .await;
        pool.reaches("True").await;
        until("the Nodes have none", async || {
            nodes(&pool).await.iter().all(|it| count(it) == 0)
        })
        .await;
        assert_eq!(nodes(&pool).await[0].label("own"), "yes");
        assert_eq!(pool.counts().await, (2, 2, 2));

        pool.edit(json!({"spec": {"taints": taint("NoExecute")}}))
            .await;
        pool.reaches("True").await;
        pool.assert_replaced().await;
        assert!(nodes(&pool).await.iter().all(|it| count(it) == 1));
    });
}

#[test]
fn a_bad_label_reaches_one_machine_and_a_revert_undoes_it() {
    scenario().run(async |bed| {
        let pool = Pool::from(bed, bed.machine_set("pool", 3).annotate(MAX_SURGE, "3")).await;
        pool.edit(json!({"spec": {"metadata": {"labels": {"team": "no label"}}}}))
            .await;
        pool.set
            .says("1 lacking labels or taints: spec.metadata")
            .await;
        bed.let_operator_look().await;

        pool.edit(json!({"spec": {"metadata": null}})).await;
        pool.reaches("True").await;
        let has_label = |it: &Value| !it.text("/spec/metadata/labels/team").is_empty();
        assert_eq!(pool.history.take(bed).await.range(has_label), (0, 1));
        assert!(!pool.set.machines().await.iter().any(has_label));
        pool.assert_kept().await;
    });
}

async fn a_renamed_credentials_secret_changes_in_place(bed: &Bed) {
    let pool = Pool::new(bed, 2).await;
    bed.secret("renamed", bed.cloud.credentials()).await;
    bed.cluster.object(Kind::SECRET, CREDENTIALS).remove().await;
    let spec = bed
        .cloud
        .provider_spec()
        .to_string()
        .replace(CREDENTIALS, "renamed");
    edit_provider_spec(&pool.set, spec.parse().unwrap()).await;

    pool.reaches("True").await;
    for machine in pool.set.machines().await {
        assert_eq!(
            machine.text("/status/providerStatus/credentials/name"),
            "renamed"
        );
    }
    assert_eq!(pool.counts().await, (2, 2, 2));
}

#[test]
fn sim_credentials_of_another_project_replace() {
    scenario().run(async |bed| {
        bed.openstack().project("tight").await;
        let pool = Pool::new(bed, 1).await;
        edit_provider_spec(&pool.set, json!({"cloudName": "tight"})).await;
        pool.reaches("True").await;
        pool.assert_replaced().await;
    });
}

/// How many servers have the text in a tag.
async fn tagged(bed: &Bed, text: &str) -> usize {
    let servers = bed.cloud.servers().await.into_iter();
    (servers.filter(|it| it.raw["tags"].to_string().contains(text))).count()
}

async fn one_tag_changes_in_place(bed: &Bed) {
    let pool = Pool::new(bed, 2).await;
    let tags = |value| match bed.cloud.provider_spec()["kind"].as_str() {
        Some("CloudstackProviderSpec") => json!({"colour": value}),
        _ => json!([value]),
    };
    for (tags, expected) in [
        (tags("blue"), (2, 0)),
        (tags("green"), (0, 2)),
        (Value::Null, (0, 0)),
    ] {
        edit_provider_spec(&pool.set, json!({"tags": tags})).await;
        pool.reaches("True").await;
        let found = (tagged(bed, "blue").await, tagged(bed, "green").await);
        assert_eq!(found, expected);
    }
    assert_eq!(tagged(bed, "cluster").await, 2);
    assert_eq!(pool.counts().await, (2, 2, 2));
}

#[test]
fn sim_a_wrong_group_reaches_one_machine_and_a_revert_undoes_it() {
    scenario().flag("--node-grace", "1h").run(async |bed| {
        let draft = bed.machine_set("pool", 3).annotate(MAX_SURGE, "3");
        let pool = Pool::from(bed, draft).await;
        let groups = "network/security-groups";
        let default = json!([bed.openstack().id_of(groups, "default").await]);
        let changed = async || {
            let mut ports = bed.openstack().list("network/ports").await;
            ports.retain(|it| it.text("/device_owner").starts_with("compute:"));
            ports.retain(|it| it["security_groups"] != default);
            ports
        };
        let set_group = async |name: &str| {
            edit_provider_spec(&pool.set, json!({"securityGroups": [{"name": name}]})).await;
        };

        set_group("wrkers").await;
        let message = pool.reaches("InvalidConfiguration").await;
        assert!(message.contains("wrkers"), "{message}");

        // Only the write shows that the cloud refuses the group.
        let refusal = bed.proxy.on("^PUT .*/ports/").refuse(403);
        set_group("workers").await;
        pool.set.says("securityGroups or allowedAddressPairs").await;
        let is_edited = |it: &Value| it["spec"].to_string().contains("workers");
        let first = member(bed, &pool.set, "was edited", is_edited).await;
        first.says("securityGroups or allowedAddressPairs").await;

        // Now the cloud takes it. That it has cut the Node off shows only later.
        refusal.lift();
        pool.set.says("its node stays ready").await;
        bed.guests.set(&first.name, Guest::Unreachable);
        pool.set.says("1 not ready").await;
        bed.let_operator_look().await;
        assert_eq!(changed().await.len(), 1);

        edit_provider_spec(&pool.set, json!({"securityGroups": null})).await;
        until("the port is as it was", async || changed().await.is_empty()).await;
        bed.guests.set(&first.name, Guest::Ready);
        pool.reaches("True").await;
        assert_eq!(pool.history.take(bed).await.range(is_edited), (0, 1));
        pool.assert_kept().await;
    });
}

#[test]
fn sim_an_edit_made_during_an_upgrade_is_not_lost() {
    scenario().run(async |bed| {
        let draft = bed.machine_set("pool", 1);
        let pool = Pool::from(bed, draft.provider(json!({"tags": ["blue"]}))).await;
        bed.operator.kill();
        let as_released = json!({"providerStatus": {"record": {"applied": null}}});
        let machine = bed.cluster.object_for(&pool.first[0]);
        machine.patch_status(as_released).await;
        edit_provider_spec(&pool.set, json!({"tags": ["green"]})).await;
        // The rollout is ready for the edit long before the Machine has seen its server.
        let list = bed
            .proxy
            .on(Pattern::from(Call::ListServers))
            .hold_request();
        bed.operator.start().await;
        pool.set.says("1 left to update in place").await;
        list.lift();

        pool.reaches("True").await;
        let found = (tagged(bed, "blue").await, tagged(bed, "green").await);
        assert_eq!(found, (0, 1));
    });
}
