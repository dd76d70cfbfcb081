use testbed::{Bed, Guest, Json, State, json};

use super::{addresses, part, texts};
use crate::scenario;

/// The first port of the Machine `short`, as the Go provider makes it.
async fn go_providers_port(bed: &Bed, short: &str) -> String {
    let (cloud, cluster) = (bed.openstack(), bed.cluster_tag());
    let port = json!({"port": {
        "name": bed.name(&format!("{short}-0")),
        "description": format!("Created by cluster-api-provider-openstack cluster {cluster}"),
        "network_id": cloud.id_of("network/networks", "machines").await,
    }});
    let id = cloud
        .post("network/ports", port)
        .await
        .text("/port/id")
        .to_owned();
    let tags = json!({"tags": ["cluster-api-provider-openstack", cluster]});
    cloud.put(&format!("network/ports/{id}/tags"), tags).await;
    id
}

#[test]
fn a_port_that_a_dead_server_holds_is_freed_and_used() {
    scenario().run(async |bed| {
        for (short, owner) in [("ownerless", ""), ("owned", "compute:az1")] {
            let port = go_providers_port(bed, short).await;
            let dead =
                json!({"device_id": "5b0e1c52-6a54-4b0a-9d0e-0d6f3a1c9e11", "device_owner": owner});
            bed.openstack()
                .put(&format!("network/ports/{port}"), json!({"port": dead}))
                .await;
            bed.hand_over(&port);

            let machine = bed.machine(short).await;
            machine.running().await;
            let used = part(bed, "network/ports", &machine, "0").await;
            assert_eq!(used["id"], port);
            assert_eq!(used["device_id"], bed.server(&machine).await.id);

            machine.remove().await;
            assert_eq!(
                bed.cloud.resources().await.iter().find(|it| it.id == port),
                None
            );
        }
    });
}

#[test]
fn a_port_that_a_live_server_holds_is_left_to_it() {
    scenario().run(async |bed| {
        let port = go_providers_port(bed, "worker").await;
        let holder = json!({"name": bed.name("holder"), "networks": [{"port": port}]});
        bed.guests.set(&bed.name("holder"), Guest::Absent);
        let holder = bed.openstack().launch(holder).await;
        bed.server_reaches(&holder, State::Running).await;
        bed.protect(&holder).await;
        bed.protect(&port).await;

        let machine = bed.machine("worker").await;
        machine.running().await;
        let own = bed.marked("port").await.remove(0);
        let own = bed
            .openstack()
            .get(&format!("network/ports/{}", own.id))
            .await;
        assert_eq!(own["port"]["device_id"], bed.server(&machine).await.id);
        machine.remove().await;

        let kept = bed.openstack().get(&format!("network/ports/{port}")).await;
        assert_eq!(kept["port"]["device_id"], holder);
    });
}

#[test]
fn a_lost_port_is_reported_and_not_made_again() {
    scenario().run(async |bed| {
        let networks = ["machines", "storage"].map(|name| json!({"filter": {"name": name}}));
        let machine = bed
            .machine("worker")
            .provider(json!({"networks": networks}))
            .await;
        assert_eq!(addresses(&machine.running().await, "InternalIP").len(), 3);

        let lost = part(bed, "network/ports", &machine, "1").await;
        bed.openstack()
            .delete(&format!("network/ports/{}", lost.text("/id")))
            .await;
        machine.says(lost.text("/name")).await;
        let after = machine
            .until("drops the address", |it| {
                addresses(it, "InternalIP").len() == 2
            })
            .await;
        assert_eq!(after.phase(), "Running");
        assert_eq!(bed.proxy.count("^POST .*/ports"), 2);

        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn f3_a_trunk_goes_before_its_port() {
    scenario().run(async |bed| {
        let machine = bed
            .machine("worker")
            .provider(json!({"trunk": true, "flavor": "m1.huge"}))
            .await;
        assert!(machine.failed().await.contains("No valid host"));
        machine.remove().await;
        bed.assert_nothing_left().await;

        let deletions = bed.proxy.requests("^DELETE ");
        let collections = deletions
            .iter()
            .filter_map(|request| request.line.rsplit('/').nth(1));
        let mut collections: Vec<_> = collections.collect();
        collections.dedup();
        assert_eq!(collections, ["servers", "trunks", "ports"]);
    });
}

#[test]
fn sim_f3_a_trunk_and_port_removed_by_hand_block_nothing() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        cloud.simulator().fail_next_build("The hypervisor gave up.");
        let machine = bed.machine("worker").provider(json!({"trunk": true})).await;
        assert!(machine.failed().await.contains("The hypervisor gave up."));
        for collection in ["network/trunks", "network/ports"] {
            let found = part(bed, collection, &machine, "0").await;
            cloud
                .delete(&format!("{collection}/{}", found.text("/id")))
                .await;
        }
        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn the_subports_of_others_outlive_the_trunk() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        let machine = bed.machine("worker").provider(json!({"trunk": true})).await;
        machine.running().await;
        let storage = cloud.id_of("network/networks", "storage").await;
        let port = json!({"port": {"name": bed.name("pod"), "network_id": storage}});
        let port = cloud.post("network/ports", port).await["port"].take();
        let sub_port =
            json!({"port_id": port["id"], "segmentation_type": "vlan", "segmentation_id": 7});
        let trunk = part(bed, "network/trunks", &machine, "0").await;
        let path = format!("network/trunks/{}/add_subports", trunk.text("/id"));
        cloud.put(&path, json!({"sub_ports": [sub_port]})).await;
        bed.protect(port.text("/id")).await;

        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn f22_a_dual_stack_port_has_every_vip_and_lists_ipv4_first() {
    let vips = json!({"apiServerInternalIPs": ["10.0.0.5", "fd10::5"], "ingressIPs": ["10.0.0.7", "fd10::7"]});
    let platform = json!({"platformStatus": {"type": "OpenStack", "openstack": vips}});
    scenario().infrastructure(platform).run(async |bed| {
        let machine = bed.machine("worker").await;
        let running = machine.running().await;
        let port = part(bed, "network/ports", &machine, "0").await;
        let pairs = texts(&port["allowed_address_pairs"], "/ip_address");
        assert_eq!(pairs, ["10.0.0.5", "10.0.0.7", "fd10::5", "fd10::7"]);
        // Sorted as text, `10.` comes before `fd10:`.
        let fixed = texts(&port["fixed_ips"], "/ip_address");
        assert_eq!(fixed.len(), 2);
        assert_eq!(addresses(&running, "InternalIP"), fixed);

        bed.operator.restart().await;
        bed.let_operator_look().await;
        let later = machine.get().await;
        assert_eq!(later["status"]["addresses"], running["status"]["addresses"]);
    });
}
