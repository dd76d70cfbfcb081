use api::condition::{INSTANCE_EXISTS, INSTANCE_READY};
use api::node_pool::READY;

use super::*;

pub(super) fn one_offering(spec: Value) -> World {
    let mut world = World::new(json!({"flavors": {"names": ["small"]}, "zones": [{"name": "a"}]}));
    world.edit(spec);
    world
}

#[test]
fn a_bar_doubles_survives_restarts_and_is_probed_by_one_machine() {
    let mut world = one_offering(json!({}));
    world.full_zones = vec!["a"];
    world.add_pods(3, 1500);
    world.run(MINUTE);
    assert_eq!((world.made, world.members.len()), (3, 0));
    assert_eq!(world.state("small", "a"), Some(OfferingState::Barred));
    assert_eq!(world.told("unavailable: no host took a server"), 3 + 1);

    let mut minutes = Vec::new();
    for minute in 1..100 {
        let before = world.made;
        world.restart();
        world.run(MINUTE);
        minutes.extend(std::iter::repeat_n(minute, world.made - before));
    }
    let pauses = minutes.iter().tuple_windows().map(|(a, b)| b - a);
    assert_eq!((minutes[0], pauses.collect_vec()), (3, vec![6, 12, 24, 30]));

    world.full_zones.clear();
    world.run(10 * MINUTE);
    assert_eq!((world.sizes().as_str(), world.pending()), ("3 small a", 0));
    assert_eq!(world.state("small", "a"), Some(OfferingState::Available));
}

#[test]
fn a_bar_is_one_pools_alone() {
    let mut world = one_offering(json!({"weight": 1}));
    world.full_zones = vec!["a"];
    world.add_pods(1, 1500);
    world.run(30);
    world.full_zones.clear();
    let mut other = pool("other", json!({}));
    other.spec = world.pools[0].spec.clone();
    world.pools.push(other);
    world.run(30);
    assert_eq!(world.state("small", "a"), Some(OfferingState::Barred));
    assert_eq!(world.pending(), 0);
}

#[test]
fn a_quota_that_only_a_create_reveals_is_tried_again_soon() {
    let mut world = one_offering(json!({"replicas": 1}));
    world.step(5);
    world.members[0] =
        world.members[0]
            .clone()
            .unmet(INSTANCE_READY, "WaitingForQuota", "gigabytes");
    world.run(15);
    assert_eq!(world.state("small", "a"), Some(OfferingState::OutOfQuota));
    assert!(world.members.is_empty());
    world.run(MINUTE);
    assert!(world.members[0].is_ready());
}

#[test]
fn two_machines_that_never_join_break_an_offering_and_two_offerings_the_pool() {
    let zones = json!([{"name": "a"}, {"name": "b"}, {"name": "c"}]);
    let broken = || {
        let mut world = one_offering(json!({"zones": zones}));
        world.guest = None;
        world.add_pods(1, 1500);
        world.run(14 * MINUTE);
        assert_eq!(world.made, 1);
        world.run(50 * MINUTE);
        assert_eq!((world.made, world.members.len()), (4, 0));
        assert_eq!(world.state("small", "a"), Some(OfferingState::Broken));
        assert!(world.condition(READY).has_reason("OfferingsBroken"));
        world.guest = Some(json!({}));
        world.restart();
        world.run(MINUTE);
        assert_eq!(world.made, 4);
        world
    };
    let mut world = broken();
    world.edit(json!({"template": {"spec": {"providerSpec": {"value": {"image": "new"}}}}}));
    world.run(MINUTE);
    assert_eq!(world.pending(), 0);

    let mut world = broken();
    world.run(30 * MINUTE);
    assert_eq!(world.pending(), 0);
}

#[test]
fn the_time_to_join_starts_again_with_the_operator() {
    let mut world = one_offering(json!({"replicas": 1}));
    world.guest = None;
    world.run(MINUTE);
    world.wait(HOUR);
    world.restart();
    world.run(MINUTE);
    assert_eq!(world.made, 1);
}

#[test]
fn a_machine_that_waits_for_what_its_zone_lacks_gives_way_to_another_zone() {
    let mut world = World::new(json!({"flavors": {"names": ["small"]}}));
    world.add_pods(1, 1500);
    for _ in 0..40 * MINUTE / 5 {
        world.step(5);
        let is_in_a = |it: &&mut Member| it.machine.provider_spec().unwrap()["zone"] == "a";
        for member in world.members.iter_mut().filter(is_in_a) {
            *member = (member.clone()).unmet(INSTANCE_READY, "WaitingForInput", "no address");
        }
    }
    assert_eq!((world.sizes().as_str(), world.pending()), ("1 small b", 0));
    assert!(world.told("no address") > 0);
}

#[test]
fn a_node_that_goes_down_later_is_left_to_a_health_check() {
    let mut world = one_offering(json!({"replicas": 1}));
    world.run(5 * MINUTE);
    let down = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": world.now});
    world.edit_node("m1", json!({"status": {"conditions": [down]}}));
    world.run(40 * MINUTE);
    assert_eq!((world.made, world.members.len()), (1, 1));
}

#[test]
fn a_flavor_that_disappears_keeps_its_nodes_and_is_offered_no_more() {
    let mut world = World::new(json!({"zones": [{"name": "a"}], "limits": {"cpu": 12}}));
    world.add_pods(1, 1500);
    world.run(MINUTE);
    world.cloud.0.lock().flavors.remove(0);
    world.add_pods(8, 1500);
    world.run(20 * MINUTE);
    assert_eq!(world.sizes(), "1 large a, 1 small a");
    assert_eq!(world.state("small", "a"), Some(OfferingState::NotOffered));
    assert_eq!(
        world.pools[0].status.as_ref().unwrap().resources["cpu"],
        "10"
    );
}

#[test]
fn a_machine_whose_server_is_gone_makes_room_and_breaks_nothing() {
    for spec in [json!({"replicas": 1}), json!({"minNodes": 1})] {
        let mut world = one_offering(json!({"limits": {"nodes": 1}}));
        world.edit(spec);
        for made in 1..=3 {
            world.run(MINUTE);
            assert!(world.made == made && world.members[0].is_ready());
            let lost = world.members[0].clone().failed(0);
            let lost = lost.with(|it| it.status.as_mut().unwrap().conditions.clear());
            world.members[0] = lost.unmet(INSTANCE_EXISTS, "InstanceMissing", "");
        }
    }
}

#[test]
fn a_quota_that_cannot_be_read_after_a_restart_is_not_taken_for_endless() {
    let mut world = one_offering(json!({"replicas": 3}));
    world.cores = Some(4);
    world.run(MINUTE);
    world.cloud.0.lock().is_quota_down = true;
    world.restart();
    world.run(MINUTE);
    assert_eq!(world.made, 2);
    assert!(world.condition(READY).has_reason("CloudUnavailable"));
}

#[test]
fn pods_wait_for_a_rebuilt_machine_for_a_time_and_the_pool_never_removes_it() {
    let mut world = one_offering(json!({}));
    world.add_pods(1, 1500);
    world.run(MINUTE);
    world.wait(HOUR);
    let record = json!({"rebuiltAt": world.now, "rebuild": {"stage": "Booting"}});
    let rebuilt = world.members[0].clone();
    world.members[0] = Member {
        node: None,
        ..(rebuilt.annotated("machinewright/rebuild", &record.to_string()))
            .with(|it| it.status.as_mut().unwrap().node_ref = None)
    };
    world.guest = None;
    world.set_state(0, planner::PodState::Unschedulable);
    world.run(14 * MINUTE);
    assert_eq!((world.made, world.members.len()), (1, 1));
    world.run(2 * MINUTE);
    assert_eq!((world.made, world.members.len()), (2, 2));
}
