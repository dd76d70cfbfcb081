//! Clouds that lack a service, an extension or a microversion.

use simulator::openstack::{Options, Service};
use testbed::{Bed, Call, Json, json};

use super::{part, root_volume};
use crate::scenario;

fn configure(bed: &Bed, change: impl FnOnce(&mut Options)) {
    bed.openstack().simulator().configure(change);
}

/// The microversions at which servers were asked for.
fn versions_of_creates(bed: &Bed) -> Vec<u32> {
    let requests = bed.openstack().simulator().requests().into_iter();
    let creates = requests.filter(|it| it.method == "POST" && it.path.ends_with("/servers"));
    creates.map(|request| request.microversion).collect()
}

#[test]
fn sim_f20_only_volumes_need_cinder() {
    scenario().run(async |bed| {
        configure(bed, |options| {
            options.missing_services = [Service::Cinder, Service::Octavia].into()
        });
        let plain = bed.machine("plain").await;
        plain.running().await;
        plain.remove().await;

        let with_volume = bed
            .machine("volume")
            .provider(json!({"rootVolume": root_volume()}))
            .await;
        with_volume.says("volume").await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
        with_volume.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn sim_f21_a_multiattach_volume_gets_the_microversion_it_needs() {
    scenario().run(async |bed| {
        configure(bed, |options| options.max_microversion = 79);
        bed.openstack().simulator().add_volume_type("shared", true);
        let root = json!({"diskSize": 1, "sourceUUID": "ubuntu", "volumeType": "shared"});
        let machine = bed
            .machine("worker")
            .provider(json!({"tags": ["blue"], "rootVolume": root}))
            .await;
        machine.running().await;
        assert!(matches!(versions_of_creates(bed)[..], [60..=79]));
    });
}

#[test]
fn sim_f21_an_older_nova_does_what_it_can_and_the_rest_is_explained() {
    scenario().run(async |bed| {
        configure(bed, |options| options.max_microversion = 53);
        let machine = bed
            .machine("worker")
            .provider(json!({"tags": ["blue"], "serverGroupName": "g"}))
            .await;
        machine.running().await;
        assert!(
            bed.server(&machine)
                .await
                .raw
                .items("/tags")
                .contains(&json!("blue"))
        );
        assert!(matches!(versions_of_creates(bed)[..], [52..=53]));

        bed.openstack().simulator().add_volume_type("shared", true);
        let root = json!({"diskSize": 1, "sourceUUID": "ubuntu", "volumeType": "shared"});
        let multiattach = bed
            .machine("multiattach")
            .provider(json!({"rootVolume": root}))
            .await;
        assert!(multiattach.failed().await.contains("2.60"));
        multiattach.remove().await;
        assert_eq!(bed.marked("volume").await, []);
    });
}

#[test]
fn sim_f21_a_nova_without_tags_is_named_too_old() {
    scenario().run(async |bed| {
        // By way of the proxy, since the test's own client needs 2.52 as well.
        let discovery = bed.proxy.on("^GET /compute/v2.1/?$");
        discovery.edit(|reply| reply["version"]["version"] = "2.42".into());
        let machine = bed.machine("worker").await;
        assert!(machine.failed().await.contains("2.52"));
        assert_eq!(bed.proxy.count(Call::CreateServer), 0);
        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn sim_a_neutron_without_tags_or_trunks_still_serves_a_plain_machine() {
    scenario().run(async |bed| {
        let lacking = [
            "trunk",
            "trunk-details",
            "standard-attr-tag",
            "quota_details",
        ];
        configure(bed, |options| {
            options
                .neutron_extensions
                .retain(|alias| !lacking.contains(&alias.as_str()))
        });
        let plain = bed.machine("plain").await;
        plain.running().await;
        let trunked = bed
            .machine("trunked")
            .provider(json!({"trunk": true}))
            .await;
        assert!(trunked.failed().await.contains("trunk"));
        plain.remove().await;
        trunked.remove().await;
        let ports = bed.openstack().list("network/ports").await;
        assert!(
            ports
                .iter()
                .all(|port| !port.text("/name").contains(&bed.id))
        );
        // The audit lists trunks.
        configure(bed, |options| *options = Options::default());
    });
}

#[test]
fn sim_tags_that_a_create_keeps_are_not_sent_again() {
    scenario().run(async |bed| {
        configure(bed, |options| {
            options
                .neutron_extensions
                .extend(["tag-ports-during-bulk-creation".into()])
        });
        let machine = bed.machine("worker").await;
        machine.running().await;
        assert_eq!(
            part(bed, "network/ports", &machine, "0")
                .await
                .items("/tags")
                .len(),
            2
        );
        assert_eq!(bed.proxy.count("^PUT .*/tags"), 0);
    });
}
