//! Real Nodes that are not as planned.

use super::faults::one_offering;
use super::*;

#[test]
fn a_taint_that_was_not_foreseen_breaks_the_offering_whoever_it_is_bought_for() {
    let headroom = json!({"count": 1, "requests": {"cpu": "1500m"}});
    for (spec, pods) in [(json!({}), 1), (json!({"headroom": headroom}), 0)] {
        let mut world = one_offering(spec);
        let taint = json!({"key": "unforeseen", "effect": "NoSchedule"});
        world.guest = Some(json!({"spec": {"taints": [taint]}}));
        world.add_pods(pods, 1500);
        world.run(5 * MINUTE);
        assert_eq!(
            (world.made, world.state("small", "a")),
            (2, Some(OfferingState::Broken))
        );
        assert_eq!(world.told("OfferingBroken"), 1);
        assert!(world.told("has the taint unforeseen") > 0);
    }
}

/// Like [`World::run`], with a scheduler that places nothing.
fn run_unscheduled(world: &mut World, seconds: u64) {
    for _ in 0..seconds / 5 {
        world.wait(5);
        world.boot();
        world.drain();
        world.read_cloud();
        world.pass();
        world.scale_sets();
    }
}

#[test]
fn a_pod_that_a_server_does_not_help_gets_one_an_hour_and_holds_up_no_other() {
    let term = json!({"matchExpressions": [{"key": "worker", "operator": "DoesNotExist"}]});
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let avoids_workers = json!({"spec": {"affinity": {"nodeAffinity": required}}});
    for (pod, why) in [
        (avoids_workers, "which was made for it"),
        (json!({}), "which had room"),
    ] {
        let mut world = World::new(json!({}));
        world.guest = Some(json!({"metadata": {"labels": {"worker": ""}}}));
        world.add_pod(1500, pod);
        run_unscheduled(&mut world, 55 * MINUTE);
        assert_eq!((world.made, world.members.len()), (1, 0), "{why}");
        assert_eq!((world.told(why), world.told("Broken")), (1, 0));

        world.add_pods(1, 7000);
        run_unscheduled(&mut world, 30);
        assert_eq!(world.sizes(), "1 large a");
        world.remove_pod(1);
        run_unscheduled(&mut world, 30 * MINUTE);
        assert_eq!(world.made, 3, "{why}");
    }
}

#[test]
fn a_gpu_that_never_shows_breaks_the_offering_although_its_nodes_run_other_pods() {
    let mut world = one_offering(json!({"flavors": {"names": ["gpu"]}}));
    let requests = json!({"cpu": 1, "nvidia.com/gpu": 1});
    let container = json!({"name": "c", "resources": {"requests": requests}});
    world.add_pod(1000, json!({"spec": {"containers": [container]}}));
    for _ in 0..5 {
        run_unscheduled(&mut world, MINUTE);
        world.add_pods(1, 100);
        let newest = world.members.last().unwrap().name().to_owned();
        world.set_state(world.pods.len() - 1, planner::PodState::Bound(newest));
        run_unscheduled(&mut world, 14 * MINUTE);
    }
    assert_eq!(
        (world.made, world.state("gpu", "a")),
        (2, Some(OfferingState::Broken))
    );
}
