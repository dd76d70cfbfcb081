use itertools::Itertools;
use testbed::{Bed, Call, Json, Value, json};

use super::{root_volume, texts};
use crate::scenario;

const FLAVOR: &str = "machine.openshift.io/instance-type";
const ZONE: &str = "machine.openshift.io/zone";

/// The zones that servers were asked for in, oldest request first.
fn zones_tried(bed: &Bed) -> Vec<String> {
    let creates = bed.proxy.requests(Call::CreateServer);
    creates
        .iter()
        .map(|it| it.json().text("/server/availability_zone").to_owned())
        .collect()
}

fn az1_or_az2() -> Value {
    json!({"availabilityZone": "az1", "fallbacks": [{"availabilityZone": "az2"}]})
}

#[test]
fn core_a_fallback_leaves_nothing_of_the_first_try() {
    scenario().run(async |bed| {
        let spec = json!({
            "flavor": "m1.huge",
            "fallbacks": [{"flavor": "m1.small"}],
            "trunk": true,
            "rootVolume": root_volume(),
        });
        let machine = bed.machine("worker").provider(spec).await;
        let running = machine.running().await;
        let server = bed.server(&machine).await;
        assert_eq!(running.label(FLAVOR), "m1.small");
        assert_eq!(running.text("/spec/providerID"), server.provider_id);
        assert_eq!(server.raw["flavor"]["original_name"], "m1.small");
        assert_eq!(bed.proxy.count(Call::CreateServer), 2);
        for kind in ["server", "port", "trunk", "volume"] {
            assert_eq!(bed.marked(kind).await.len(), 1, "{kind}s");
        }
        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn sim_the_next_machines_skip_a_full_zone() {
    scenario().run(async |bed| {
        bed.openstack()
            .simulator()
            .set_zone_capacity("az1", Some(0))
            .unwrap();
        let set = bed.machine_set("workers", 1).provider(az1_or_az2());
        let set = set.provider(json!({"rootVolume": root_volume()})).await;
        set.runs(1).await;
        set.scale(3).await;
        let machines = set.runs(3).await;
        assert_eq!(zones_tried(bed), ["az1", "az2", "az2", "az2"]);
        assert_eq!(
            machines.iter().map(|it| it.label(ZONE)).collect_vec(),
            ["az2"; 3]
        );
        let volumes = bed.openstack().list("volumev3/volumes/detail").await;
        assert_eq!(texts(&volumes.into(), "/availability_zone"), ["az2"; 3]);
    });
}

#[test]
fn sim_a_full_zone_is_tried_again_in_time() {
    scenario()
        .flag("--capacity-memory", "1ms")
        .run(async |bed| {
            let simulator = bed.openstack().simulator();
            simulator.set_zone_capacity("az1", Some(0)).unwrap();
            let first = bed.machine("first").provider(az1_or_az2()).await;
            assert_eq!(first.running().await.label(ZONE), "az2");
            simulator.set_zone_capacity("az1", None).unwrap();
            let second = bed.machine("second").provider(az1_or_az2()).await;
            assert_eq!(second.running().await.label(ZONE), "az1");
        });
}

#[test]
fn sim_a_machine_fails_when_no_fallback_is_left() {
    scenario().run(async |bed| {
        for zone in ["az1", "az2"] {
            bed.openstack()
                .simulator()
                .set_zone_capacity(zone, Some(0))
                .unwrap();
        }
        let machine = bed.machine("worker").provider(az1_or_az2()).await;
        assert!(machine.failed().await.contains("No valid host"));
        assert_eq!(
            machine.get().await["status"]["errorReason"],
            "InsufficientResources"
        );
        assert_eq!(zones_tried(bed), ["az1", "az2"]);
        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn sim_a_fault_that_is_not_about_capacity_uses_no_fallback() {
    scenario().run(async |bed| {
        bed.openstack()
            .simulator()
            .fail_next_build("The image is corrupt.");
        let machine = bed.machine("worker").provider(az1_or_az2()).await;
        assert!(machine.failed().await.contains("The image is corrupt."));
        assert_eq!(zones_tried(bed), ["az1"]);
    });
}
