use testbed::{Call, Json, json};

use super::{part, root_volume};
use crate::scenario;

const VOLUMES: &str = "volumev3/volumes/detail";

#[test]
fn kops_metadata_has_nova_make_the_boot_volume() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        for (short, image, metadata, size) in [
            ("image", "rhcos", json!({"osVolumeBoot": "true"}), 10),
            ("flavor", "ubuntu", json!({"osVolumeBoot": "enabled"}), 20),
            (
                "given",
                "rhcos",
                json!({"osVolumeBoot": "true", "osVolumeSize": "12"}),
                12,
            ),
        ] {
            let machine = bed
                .machine(short)
                .provider(json!({"image": image, "serverMetadata": metadata}))
                .await;
            machine.running().await;
            let server = bed.server(&machine).await.raw;
            assert_eq!(server["image"], "");
            assert_eq!(server["metadata"]["osVolumeBoot"], metadata["osVolumeBoot"]);
            let volume = server.text("/os-extended-volumes:volumes_attached/0/id");
            let path = format!("volumev3/volumes/{volume}");
            assert_eq!(cloud.get(&path).await["volume"]["size"], size, "{short}");

            machine.remove().await;
            testbed::until("the volume goes with its server", async || {
                cloud
                    .list(VOLUMES)
                    .await
                    .iter()
                    .all(|left| left["id"] != volume)
            })
            .await;
        }
        assert_eq!(bed.proxy.count("^POST .*/volumes"), 0);
    });
}

#[test]
fn f4_a_server_removed_by_hand_does_not_end_the_clean_up() {
    scenario().run(async |bed| {
        let machine = bed
            .machine("worker")
            .provider(json!({"trunk": true, "rootVolume": root_volume()}))
            .await;
        machine.running().await;
        bed.operator.kill();
        bed.destroy(&bed.server(&machine).await.id).await;
        machine.delete().await;
        bed.operator.start().await;
        machine.gone().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn a_volume_with_a_snapshot_stays_and_is_reported() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        let machine = bed
            .machine("worker")
            .provider(json!({"rootVolume": root_volume()}))
            .await;
        machine.running().await;
        let volume = part(bed, VOLUMES, &machine, "root").await;
        let snapshot = json!({"snapshot": {"volume_id": volume["id"], "force": true}});
        cloud.post("volumev3/snapshots", snapshot).await;

        machine.remove().await;
        assert!(
            machine
                .event("ResourceKept")
                .await
                .contains(volume.text("/id"))
        );
        let path = format!("volumev3/volumes/{}", volume.text("/id"));
        assert_eq!(cloud.get(&path).await["volume"]["status"], "available");
        cloud.delete(&format!("{path}?cascade=true")).await;
    });
}

#[test]
fn a_lost_reply_makes_no_second_volume() {
    scenario().run(async |bed| {
        bed.proxy.on("^POST .*/volumes").once().lose_reply();
        let machine = bed
            .machine("worker")
            .provider(json!({"rootVolume": root_volume()}))
            .await;
        machine.running().await;
        assert_eq!(bed.marked("volume").await.len(), 1);
        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn sim_a_cinder_that_ignores_filters_lends_nobody_elses_volume() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        cloud
            .simulator()
            .configure(|options| options.cinder_filters = false);
        for name in ["other-root".to_owned(), bed.name("worker-root")] {
            let volume = cloud
                .post(
                    "volumev3/volumes",
                    json!({"volume": {"name": name, "size": 1}}),
                )
                .await;
            bed.protect(volume.text("/volume/id")).await;
        }
        // Only after a lost request does the operator search.
        bed.proxy.on("^POST .*/volumes").once().lose_request();
        let machine = bed
            .machine("worker")
            .provider(json!({"rootVolume": root_volume()}))
            .await;
        machine.running().await;
        let attached = &bed.server(&machine).await.raw["os-extended-volumes:volumes_attached"];
        assert_eq!(attached[0]["id"], bed.marked("volume").await[0].id);
        machine.remove().await;
        assert_eq!(cloud.list(VOLUMES).await.len(), 2);
    });
}

#[test]
fn sim_a_volume_that_fails_shows_cinders_cause() {
    scenario().run(async |bed| {
        bed.openstack().simulator().fail_next_volume();
        let machine = bed
            .machine("worker")
            .provider(json!({"rootVolume": root_volume()}))
            .await;
        assert!(
            machine
                .failed()
                .await
                .contains("Could not find any available weighted backend")
        );
        assert_eq!(bed.proxy.count(Call::CreateServer), 0);
        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

/// Nova reserves the volume, then refuses the server for its full group, and undoes nothing.
#[test]
fn sim_a_volume_reserved_for_a_refused_server_is_freed() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        let admin = cloud.admin().await;
        let quota = format!(
            "compute/os-quota-sets/{}",
            cloud.simulator().project_id("demo").unwrap()
        );
        let members = |count| json!({"quota_set": {"server_group_members": count}});
        // The quota falls while the request is on its way, so that only Nova can refuse it.
        let held = bed.proxy.on(Call::CreateServer).once().hold_request();
        let spec = json!({"rootVolume": root_volume(), "serverGroupName": "workers"});
        let machine = bed.machine("worker").provider(spec).await;
        held.hit(1).await;
        admin.put(&quota, members(0)).await;
        held.lift();
        machine.waits_for("WaitingForQuota").await;
        bed.proxy.sees(1, "^DELETE .*/attachments/").await;

        admin.put(&quota, members(10)).await;
        machine.running().await;
        assert_eq!(bed.marked("volume").await.len(), 1);
    });
}
