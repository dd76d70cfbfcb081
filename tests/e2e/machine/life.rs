//! The undisturbed life of a Machine.

use std::time::Duration;

use futures::future::join_all;
use testbed::{Bed, Call, Guest, Json, Kind, Value, json};

use super::{INSTANCE_STATE, goes_without_trace, running, runs_on, writes};
use crate::scenario;

on_every_cloud!(passes_through_each_phase, is_quiet_at_rest);

async fn passes_through_each_phase(bed: &Bed) {
    bed.proxy.boot_time(Duration::MAX);
    bed.guests.set(&bed.id, Guest::Absent);
    let machine = bed.machine("worker").await;
    machine.waits_for("Booting").await;
    let booting = machine.get().await;
    assert_eq!(booting.phase(), "Provisioning");
    assert_eq!(booting.text("/spec/providerID"), "");

    bed.proxy.boot_time(Duration::ZERO);
    machine.reaches("Provisioned").await;
    bed.guests.set(&bed.id, Guest::Ready);
    runs_on(&machine, &bed.server(&machine).await).await;

    goes_without_trace(bed, &machine).await;
}

async fn is_quiet_at_rest(bed: &Bed) {
    let (machine, _) = running(bed, "worker").await;
    machine.condition("InstanceReady", "True").await;
    testbed::until("only lists are asked for", async || {
        let reads = bed.proxy.count(Call::ReadServer);
        bed.let_operator_look().await;
        bed.proxy.count(Call::ReadServer) == reads
    })
    .await;
    let before = (machine.get().await, writes(bed));

    bed.operator.restart().await;
    bed.let_operator_look().await;

    assert_eq!((machine.get().await, writes(bed)), before);
}

#[test]
fn core_the_example_is_applied_and_deleted_with_kubectl() {
    scenario().run(live_through_kubectl);
}

mod corpus {
    #[test]
    #[ignore = "needs the corpus: make test-corpus"]
    fn core_the_example_lives_under_upstreams_crd() {
        let scenario = crate::scenario().upstream_crds();
        scenario.run(super::live_through_kubectl);
    }
}

async fn live_through_kubectl(bed: &Bed) {
    let machine = bed.apply(&bed.example("machine.yaml")[0]).await;
    let running = machine.running().await;
    let server = bed.server(&machine).await;

    assert_eq!(running.text("/spec/providerID"), server.provider_id);
    assert_eq!(running.text("/status/nodeRef/name"), machine.name);
    assert_eq!(running.annotation("openstack-resourceId"), server.id);
    assert_eq!(running.annotation(INSTANCE_STATE), "ACTIVE");
    let addresses = json!([
        {"type": "InternalIP", "address": server.addresses[0]},
        {"type": "InternalIP", "address": server.addresses[1]},
        {"type": "Hostname", "address": machine.name},
        {"type": "InternalDNS", "address": machine.name},
    ]);
    assert_eq!(running["status"]["addresses"], addresses);
    for condition in ["Drainable", "InstanceExists", "InstanceReady", "Terminable"] {
        machine.condition(condition, "True").await;
    }
    machine.event("Created").await;

    let table = bed
        .kubectl(&["get", "machines", "--no-headers"])
        .await
        .success();
    let zone = server.raw.text("/OS-EXT-AZ:availability_zone");
    let row: Vec<_> = table.split_whitespace().take(5).collect();
    assert_eq!(
        row,
        [&machine.name, "Running", "m1.small", "RegionOne", zone]
    );

    bed.kubectl(&["delete", "machine", &machine.name])
        .await
        .success();
    bed.assert_nothing_left().await;
    assert_eq!(bed.node(&machine).find().await, None);
    machine.event("Deleted").await;
}

#[test]
fn core_the_server_is_made_as_specified() {
    scenario().run(async |bed| {
        let spec = json!({
            "availabilityZone": "az2",
            "configDrive": true,
            "keyName": "demo",
            "securityGroups": [{"name": "workers"}],
            "serverMetadata": {"role": "worker"},
            "tags": ["blue"],
        });
        let machine = bed.machine("worker").provider(spec).await;
        machine.running().await;

        let server = bed.server(&machine).await.raw;
        assert_eq!(server["OS-EXT-AZ:availability_zone"], "az2");
        assert_eq!(server["config_drive"], "True");
        assert_eq!(server["key_name"], "demo");
        assert_eq!(server["metadata"]["role"], "worker");
        assert_eq!(server["metadata"]["machinewright-machine"], machine.name);

        let cloud = bed.openstack();
        let ports = format!("network/ports?device_id={}", server.text("/id"));
        let [port]: [Value; 1] = cloud.list(&ports).await.try_into().unwrap();
        let workers = cloud.id_of("network/security-groups", "workers").await;
        assert_eq!(port["name"], format!("{}-0", machine.name));
        assert_eq!(port["security_groups"], json!([workers]));

        let cluster = format!("{}-{}", bed.namespace(), bed.id);
        for tagged in [&server, &port] {
            let mut tags: Vec<_> = tagged.items("/tags").iter().map(|t| t.text("")).collect();
            tags.sort_unstable();
            assert_eq!(tags, ["blue", "cluster-api-provider-openstack", &cluster]);
        }
    });
}

#[test]
fn core_twenty_machines_boot_side_by_side_on_one_login() {
    scenario().run(async |bed| {
        bed.proxy.boot_time(Duration::MAX);
        let create = async |n| bed.machine(&format!("worker-{n}")).await;
        let machines = join_all((0..20).map(create)).await;
        // No boot can end yet, so none of the Machines waited for another.
        for machine in &machines {
            machine.waits_for("Booting").await;
        }
        bed.proxy.boot_time(Duration::ZERO);
        for machine in &machines {
            machine.running().await;
        }
        assert_eq!(bed.proxy.count(Call::CreateServer), 20);

        join_all(machines.iter().map(|machine| machine.remove())).await;
        bed.assert_nothing_left().await;
        assert_eq!(bed.proxy.count(Call::Login), 1);
    });
}

#[test]
fn sim_every_page_of_a_list_is_read() {
    scenario().run(async |bed| {
        let simulator = bed.openstack().simulator();
        simulator.configure(|options| options.page_size = Some(1));
        let spec = json!({"flavor": "m1.large"});
        let create = async |short| bed.machine(short).provider(spec.clone()).await;
        for machine in join_all(["a", "b", "c"].map(create)).await {
            machine.running().await;
        }
        assert!(bed.proxy.count("/servers/detail.*marker=") > 0);
    });
}

#[test]
fn the_example_set_replaces_a_destroyed_server() {
    scenario().run(async |bed| {
        let [set, check]: [Value; 2] = bed.example("machine-set.yaml").try_into().unwrap();
        bed.apply(&check).await;
        let set = bed.apply(&set).await;
        set.scale(3).await;
        let victim = bed
            .cluster
            .object(Kind::MACHINE, set.runs(3).await[0].name());

        bed.destroy(&bed.server(&victim).await.id).await;
        victim.gone().await;
        set.runs(3).await;
    });
}
