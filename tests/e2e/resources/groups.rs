use testbed::{Bed, Json, json};

use super::texts;
use crate::scenario;

const CREATE_GROUP: &str = "^POST .*/os-server-groups";

/// Grows a set from nothing, and checks that all its servers are in one new group.
async fn race(bed: &Bed, replicas: usize) {
    let name = bed.name("group");
    let set = bed
        .machine_set("racers", replicas)
        .provider(json!({"serverGroupName": name}));
    set.await.runs(replicas).await;

    let mut groups = bed.openstack().list("compute/os-server-groups").await;
    groups.retain(|group| group.text("/name") == name);
    assert_eq!(groups.len(), 1);
    assert_eq!(groups[0]["policies"], json!(["soft-anti-affinity"]));
    assert_eq!(texts(&groups[0]["members"], "").len(), replicas);
    assert_eq!(bed.proxy.count(CREATE_GROUP), 1);
}

#[test]
fn racing_machines_make_one_group() {
    scenario().run(async |bed| race(bed, 8).await);
}

#[test]
fn a_lost_reply_makes_no_second_group() {
    scenario().run(async |bed| {
        bed.proxy.on(CREATE_GROUP).once().lose_reply();
        race(bed, 3).await;
    });
}

#[test]
fn a_group_deleted_by_hand_is_made_again_despite_the_caches() {
    scenario().flag("--lookup-ttl", "1h").run(async |bed| {
        let (cloud, groups, name) = (
            bed.openstack(),
            "compute/os-server-groups",
            bed.name("group"),
        );
        let set = bed
            .machine_set("workers", 1)
            .provider(json!({"serverGroupName": name}))
            .await;
        for replicas in [1, 2] {
            set.scale(replicas).await;
            set.runs(replicas).await;
        }
        cloud
            .delete(&format!("{groups}/{}", cloud.id_of(groups, &name).await))
            .await;
        set.scale(3).await;
        set.runs(3).await;
        assert_eq!(bed.proxy.count(CREATE_GROUP), 2);
    });
}
