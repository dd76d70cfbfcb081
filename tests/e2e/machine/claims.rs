//! Whose server it is: namesakes, adoption, copied manifests and restored backups.

use testbed::{Bed, Call, Guest, Json, Object, Server, State, Value, json};

use super::{goes_without_trace, running, runs_on, writes};
use crate::scenario;

on_every_cloud!(
    core_f8_servers_with_similar_names_are_left_alone,
    a_namesake_blocks_the_machine,
    a_copied_manifest_is_refused,
    a_restored_machine_gets_its_server_back,
);

async fn core_f8_servers_with_similar_names_are_left_alone(bed: &Bed) {
    // Nova reads a name as a pattern. CloudStack allows no dot.
    let is_openstack = bed.cloud.provider_spec()["kind"] == "OpenstackProviderSpec";
    let short = if is_openstack { "worker.1" } else { "worker1" };
    let name = bed.name(short);
    let similar = [
        format!("{name}0"),
        format!("old-{name}"),
        bed.name("worker-1"),
    ];
    futures::future::join_all(similar.iter().map(|name| bed.stranger(name))).await;

    let (machine, _) = running(bed, short).await;
    assert_eq!(bed.proxy.count(Call::CreateServer), 1);
    goes_without_trace(bed, &machine).await;
}

async fn a_namesake_blocks_the_machine(bed: &Bed) {
    let namesake = bed.stranger(&bed.name("worker")).await;
    let machine = bed.machine("worker").await;
    assert!(machine.waits_for("NameTaken").await.contains(&namesake.id));
    machine.remove().await;
    assert_eq!(writes(bed), [""; 0]);
}

async fn a_copied_manifest_is_refused(bed: &Bed) {
    let (original, server) = running(bed, "original").await;
    let before = writes(bed);

    let copy = claim(bed, "copy", &server.provider_id).await;
    assert!(
        copy.waits_for("ClaimRefused")
            .await
            .contains(&original.name)
    );
    copy.remove().await;

    runs_on(&original, &server).await;
    assert_eq!(
        bed.node(&original).get().await["spec"]["unschedulable"],
        Value::Null
    );
    assert_eq!(writes(bed), before);
}

async fn a_restored_machine_gets_its_server_back(bed: &Bed) {
    let (lost, server) = running(bed, "worker").await;
    bed.operator.kill();
    lost.patch(json!({"metadata": {"finalizers": null}})).await;
    lost.remove().await;

    let restored = claim(bed, "worker", &server.provider_id).await;
    bed.operator.start().await;
    runs_on(&restored, &server).await;

    goes_without_trace(bed, &restored).await;
    assert_eq!(bed.proxy.count(Call::CreateServer), 1);
}

async fn claim(bed: &Bed, short: &str, provider_id: &str) -> Object {
    bed.machine(short)
        .with(json!({"spec": {"providerID": provider_id}}))
        .await
}

/// Makes a server and its port as another controller would. Returns it and the port's ID.
async fn predecessor(bed: &Bed, short: &str, tags: &[&str], metadata: Value) -> (Server, String) {
    let (cloud, name) = (bed.openstack(), bed.name(short));
    let network = cloud.id_of("network/networks", "machines").await;
    let port = json!({"port": {"name": format!("{name}-0"), "network_id": network}});
    let port = cloud
        .post("network/ports", port)
        .await
        .text("/port/id")
        .to_owned();
    cloud
        .put(&format!("network/ports/{port}/tags"), json!({"tags": tags}))
        .await;
    let server =
        json!({"name": name, "tags": tags, "metadata": metadata, "networks": [{"port": port}]});
    let id = cloud.launch(server).await;
    (bed.server_reaches(&id, State::Running).await, port)
}

#[test]
fn core_a_server_of_the_go_provider_is_adopted_and_deleted_with_its_port() {
    scenario().run(async |bed| {
        let tags = ["cluster-api-provider-openstack", &bed.cluster_tag()];
        let (server, port) = predecessor(bed, "worker", &tags, json!({})).await;
        bed.hand_over(&server.id);
        bed.hand_over(&port);

        let machine = bed.machine("worker").await;
        runs_on(&machine, &server).await;
        let marked = async || bed.marked("server").await.len() == 1;
        testbed::until("the server is marked", marked).await;

        machine.remove().await;
        let left = bed.cloud.resources().await;
        assert!(
            left.iter().all(|it| it.id != server.id && it.id != port),
            "{left:?}"
        );
        assert_eq!(bed.proxy.count(Call::CreateServer), 0);
    });
}

#[test]
fn servers_of_the_installer_and_of_kops_are_adopted() {
    scenario().run(async |bed| {
        let tag = format!("openshiftClusterID={}", bed.id);
        for (short, tags, metadata) in [
            ("tag", &[&*tag][..], json!({})),
            ("metadata", &[], json!({"openshiftClusterID": bed.id})),
            ("kops", &[], json!({"k8s": bed.id})),
        ] {
            let (server, _) = predecessor(bed, short, tags, metadata).await;
            bed.hand_over(&server.id);
            runs_on(&bed.machine(short).await, &server).await;
        }
        assert_eq!(bed.proxy.count(Call::CreateServer), 0);
    });
}

#[test]
fn core_f9_another_clusters_server_and_port_of_the_same_names_stay() {
    scenario().run(async |bed| {
        bed.guests.set(&bed.id, Guest::Absent);
        let tags = ["cluster-api-provider-openstack", "another-cluster"];
        let (server, port) = predecessor(bed, "worker", &tags, json!({})).await;
        bed.protect(&server.id).await;
        bed.protect(&port).await;

        let machine = bed.machine("worker").await;
        assert!(machine.waits_for("NameTaken").await.contains(&server.id));
        machine.remove().await;
    });
}

#[test]
fn several_namesakes_block_the_machine_until_one_is_left() {
    scenario().run(async |bed| {
        bed.guests.set(&bed.id, Guest::Absent);
        let tags = [&*bed.cluster_tag()];
        let (kept, _) = predecessor(bed, "worker", &tags, json!({})).await;
        let (extra, _) = predecessor(bed, "worker", &tags, json!({})).await;
        let machine = bed.machine("worker").await;
        let message = machine.waits_for("NameTaken").await;
        assert!(message.contains(&kept.id) && message.contains(&extra.id));

        bed.hand_over(&kept.id);
        bed.destroy(&extra.id).await;
        bed.guests.set(&kept.id, Guest::Ready);
        runs_on(&machine, &kept).await;
    });
}

#[test]
fn another_installations_server_is_taken_only_with_consent() {
    scenario().run(async |bed| {
        let mark = format!("machinewright:elsewhere:{}:old-uid", bed.namespace());
        let metadata = json!({"machinewright-mark": mark});
        let (server, _) = predecessor(bed, "worker", &[], metadata).await;

        let refused = claim(bed, "worker", &server.provider_id).await;
        let message = refused.waits_for("ClaimRefused").await;
        assert!(message.contains("machinewright/adopt-from=elsewhere"));
        refused.remove().await;
        assert_eq!(writes(bed), [""; 0]);
        assert_eq!(
            bed.node(&refused).get().await["spec"]["unschedulable"],
            Value::Null
        );

        bed.hand_over(&server.id);
        let machine = claim(bed, "worker", &server.provider_id).await;
        machine
            .annotate("machinewright/adopt-from", "elsewhere")
            .await;
        runs_on(&machine, &server).await;
    });
}

#[test]
fn a_server_that_was_never_seen_counts_as_gone_only_on_evidence() {
    scenario().run(async |bed| {
        let [first, second] = [1, 2].map(|n| format!("00000000-0000-4000-8000-00000000000{n}"));
        let vouched = claim(bed, "vouched", &format!("openstack:///{first}")).await;
        let proven = claim(bed, "proven", &format!("openstack:///{second}")).await;
        let message = vouched.waits_for("WrongProject").await;
        assert!(message.contains(&format!("machinewright/server-gone={first}")));

        vouched.annotate("machinewright/server-gone", &first).await;
        vouched.failed().await;
        proven.waits_for("WrongProject").await;

        running(bed, "witness").await;
        proven.failed().await;
    });
}
