use api::names::{
    ROLLOUT_ANNOTATION, ROLLOUT_MAX_SURGE_ANNOTATION, ROLLOUT_MAX_UNAVAILABLE_ANNOTATION,
    ROLLOUT_PAUSED_ANNOTATION,
};
use api::node_pool::NODES_READY;
use serde_json::from_value;

use super::*;

#[test]
fn replicas_are_spread_over_the_zones_on_the_cheapest_flavor() {
    let dear = json!([{"name": "small", "cost": 99}]);
    for (spec, sizes) in [
        (json!({"replicas": 0}), ""),
        (json!({"replicas": 5}), "3 small a, 2 small b"),
        (json!({"replicas": 2, "zones": null}), "2 small"),
        (
            json!({"replicas": 2, "flavors": {"overrides": dear}}),
            "1 large a, 1 large b",
        ),
        (
            json!({"replicas": 1, "flavors": {"names": ["gpu"]}}),
            "1 gpu a",
        ),
        (
            json!({"replicas": 1, "flavors": {"names": null, "pattern": "*l*", "cpu": {"min": 4}}}),
            "1 large a",
        ),
    ] {
        let mut world = World::new(spec);
        world.add_pods(3, 7000);
        world.step(5);
        assert_eq!(world.sizes(), sizes);
        world.run(MINUTE);
        assert_eq!((world.sizes().as_str(), world.told("coming")), (sizes, 0));
        assert!(
            world.plan().pools[0].sets.is_empty(),
            "it is not quiet at rest"
        );
    }
}

#[test]
fn limits_and_quota_leave_it_short_and_it_says_so() {
    for (limits, cores, reason) in [
        (json!({"nodes": 3}), None, "LimitReached"),
        (json!({"cpu": "7"}), None, "LimitReached"),
        (json!({"memory": "30Gi"}), None, "LimitReached"),
        (json!({}), Some(7), "QuotaExceeded"),
    ] {
        let mut world = World::new(json!({"replicas": 5, "limits": limits}));
        world.cores = cores;
        world.run(MINUTE);
        assert_eq!(world.made, 3);
        assert!(world.condition(NODES_READY).has_reason(reason));
    }
}

fn overflowed() -> World {
    let flavors = json!({"names": ["small", "gpu"]});
    let mut world = World::new(json!({"replicas": 4, "flavors": flavors}));
    world.full_zones = vec!["b"];
    world.run(MINUTE);
    assert_eq!(world.sizes(), "4 small a");
    world.full_zones.clear();
    world
}

#[test]
fn it_moves_back_one_at_a_time_and_new_before_old() {
    let mut world = overflowed();
    for _ in 0..100 {
        world.restart();
        world.step(5);
        let serving = world
            .members
            .iter()
            .filter(|it| it.is_ready() && !it.machine.is_deleting());
        assert!(serving.count() >= 4 && world.members.len() <= 5);
    }
    assert_eq!(
        (world.sizes().as_str(), world.made),
        ("2 small a, 2 small b", 8)
    );
}

#[test]
fn a_node_that_volumes_tie_to_its_zone_never_moves() {
    let mut world = overflowed();
    let term =
        json!({"matchExpressions": [{"key": "csi/zone", "operator": "In", "values": ["a"]}]});
    let volume = json!({"metadata": {"name": "v"}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
    let claim = json!({
        "metadata": {"name": "c", "namespace": "ns", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": "v"},
    });
    world.storage.add_volume(&from_value(volume).unwrap());
    world.storage.add_claim(&from_value(claim).unwrap());
    for _ in 0..3 {
        let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]);
        world.add_pod(1500, json!({"spec": {"volumes": volumes}}));
    }
    world.run(10 * MINUTE);
    assert_eq!(
        (world.sizes().as_str(), world.made),
        ("3 small a, 1 small b", 7)
    );
    assert!(world.pod_changes.values().all_equal(), "a pod was moved");
}

#[test]
fn a_zone_that_leaves_the_spec_is_emptied_and_its_set_deleted() {
    let mut world = World::new(json!({"replicas": 4}));
    world.run(MINUTE);
    world.edit(json!({"zones": [{"name": "a"}]}));
    world.run(2 * MINUTE);
    assert_eq!((world.sizes().as_str(), world.sets.len()), ("4 small a", 1));
}

#[test]
fn a_lower_size_takes_the_fullest_zone_and_the_emptiest_nodes() {
    let mut world = World::new(json!({"replicas": 5}));
    world.run(MINUTE);
    world.add_pods(2, 100);
    world.set_state(0, planner::PodState::Bound("m3".into()));
    world.set_state(1, planner::PodState::Bound("m5".into()));
    world.edit(json!({"replicas": 2}));
    world.run(MINUTE);
    assert_eq!(world.members.iter().map(Member::name).join(" "), "m3 m5");
    assert_eq!(world.sizes(), "1 small a, 1 small b");
}

#[test]
fn an_update_is_counted_over_the_whole_pool() {
    let percentages = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
    for (update, limit, is_a_node_down, expected) in [
        (json!({}), 20, false, "RollingUpdate 1 0"),
        (percentages.clone(), 20, false, "RollingUpdate 3 2"),
        (percentages.clone(), 11, false, "RollingUpdate 1 2"),
        (percentages, 20, true, "RollingUpdate 3 1"),
        (
            json!({"maxSurge": 0, "maxUnavailable": "1%"}),
            10,
            false,
            "RollingUpdate 0 1",
        ),
        (
            json!({"maxSurge": 0, "maxUnavailable": 1}),
            10,
            true,
            "RollingUpdate true",
        ),
        (json!({}), 10, false, "InPlaceOnly 1 0"),
        (json!({"paused": true}), 20, false, "RollingUpdate true"),
    ] {
        let mut world =
            World::new(json!({"replicas": 10, "update": update, "limits": {"nodes": limit}}));
        world.run(MINUTE);
        if is_a_node_down {
            world.edit_node("m10", json!({"status": {"conditions": []}}));
        }
        // Both claim the turn, and only the first keeps it.
        for set in &mut world.sets {
            set.annotations_mut().remove(ROLLOUT_PAUSED_ANNOTATION);
        }
        world.pass();
        let keys = [
            ROLLOUT_ANNOTATION,
            ROLLOUT_MAX_SURGE_ANNOTATION,
            ROLLOUT_MAX_UNAVAILABLE_ANNOTATION,
            ROLLOUT_PAUSED_ANNOTATION,
        ];
        world.sets.sort_by_key(ResourceExt::name_any);
        let settings = keys
            .iter()
            .filter_map(|it| world.sets[0].annotations().get(*it))
            .join(" ");
        assert_eq!(settings, expected);
        assert!(
            world
                .sets
                .iter()
                .filter(|it| !crate::rollout::is_paused(it))
                .count()
                <= 1
        );
    }
}

#[test]
fn a_machine_that_a_user_has_marked_goes_first() {
    let mut world = super::faults::one_offering(json!({"replicas": 3}));
    world.run(MINUTE);
    let mark = api::names::DELETE_MACHINE_ANNOTATIONS[0];
    world.members[0] = world.members[0].clone().annotated(mark, "yes");
    world.edit(json!({"replicas": 2}));
    world.run(MINUTE);
    assert_eq!(world.members.iter().map(Member::name).join(" "), "m2 m3");
}

#[test]
fn nothing_moves_back_while_consolidation_is_off() {
    let mut world = overflowed();
    world.edit(json!({"disruption": {"consolidationPolicy": "Never"}}));
    world.run(10 * MINUTE);
    assert_eq!(world.sizes(), "4 small a");
}

/// A pool of one whose set claims the turn, after one pass.
fn with_turn(update: Value) -> World {
    let mut world = World::new(json!({"replicas": 1, "update": update, "limits": {"nodes": 2}}));
    world.run(MINUTE);
    (world.sets[0].annotations_mut()).remove(ROLLOUT_PAUSED_ANNOTATION);
    world.pass();
    world
}

#[test]
fn a_surge_takes_room_from_its_window_until_the_rollout_has_seen_its_end() {
    let servers =
        |world: &World| world.pools[0].status.as_ref().unwrap().resources["nodes"].clone();
    assert_eq!(servers(&with_turn(json!({"window": "0 9 1 1 * 1m"}))), "1");
    let mut world = with_turn(json!({}));
    world.edit(json!({"update": {"paused": true}, "replicas": 2}));
    world.run(MINUTE);
    assert_eq!((servers(&world).as_str(), world.made), ("2", 1));
}

#[test]
fn a_rebuilds_default_lets_no_replacement_delete_first() {
    for (update, expected) in [(json!(null), None), (json!(1), Some("1"))] {
        let world = with_turn(json!({"strategy": "Rebuild", "maxUnavailable": update}));
        let written = world.sets[0]
            .annotations()
            .get(ROLLOUT_MAX_UNAVAILABLE_ANNOTATION);
        assert_eq!(written.map(String::as_str), expected);
    }
}
