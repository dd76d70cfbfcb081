use planner::PodState;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const UNDERUTILIZED: &str = "WhenEmptyOrUnderutilized";

/// Small Nodes, each with one pod of 500m that has `patch`.
fn sparse(count: usize, disruption: Value, patch: Value) -> World {
    let mut world = World::new(json!({"minNodes": count, "disruption": disruption}));
    world.run(MINUTE);
    (0..count).for_each(|_| world.add_pod(500, patch.clone()));
    world.edit(json!({"minNodes": null}));
    world.step(5);
    world
}

fn with_empty_nodes(count: usize, disruption: Value) -> World {
    let mut world = sparse(count, disruption, json!({}));
    (0..count).for_each(|_| world.remove_pod(0));
    world
}

fn run_until_tainted(world: &mut World) {
    let is_tainted = (0..2000).any(|_| {
        world.step(5);
        world.tainted() > 0
    });
    assert!(is_tainted);
}

#[test]
fn an_empty_node_is_tainted_after_ten_quiet_minutes_and_goes_15_seconds_later() {
    let mut world = with_empty_nodes(1, json!({}));
    let emptied = world.now;
    run_until_tainted(&mut world);
    assert!((600..=610).contains(&world.now.duration_since(emptied).as_secs()));
    world.run(10);
    assert_eq!(world.replicas(), 1);
    world.run(5);
    assert_eq!(world.replicas(), 0);
}

#[test]
fn the_policy_says_which_nodes_go() {
    for (policy, left) in [("Never", 3), ("WhenEmpty", 2), (UNDERUTILIZED, 1)] {
        let mut world = sparse(3, json!({"consolidationPolicy": policy}), json!({}));
        world.remove_pod(0);
        world.run(40 * MINUTE);
        assert_eq!(
            (world.replicas(), world.pending(), world.made),
            (left, 0, 3),
            "{policy}"
        );
    }
}

#[test]
fn a_claimed_local_volume_keeps_its_node_although_its_pod_has_gone() {
    let mut world = with_empty_nodes(3, json!({"budget": "100%"}));
    for (name, host) in [("claimed", "m1"), ("free", "m2")] {
        let on_host = json!({"key": "driver.example/node", "operator": "In", "values": [host]});
        let required = json!({"nodeSelectorTerms": [{"matchExpressions": [on_host]}]});
        let spec = json!({"nodeAffinity": {"required": required}});
        let volume = json!({"metadata": {"name": name}, "spec": spec});
        world
            .storage
            .add_volume(&serde_json::from_value(volume).unwrap());
    }
    let bound = json!({"pv.kubernetes.io/bind-completed": "yes"});
    let metadata = json!({"name": "data", "namespace": "ns", "annotations": bound});
    let claim = json!({"metadata": metadata, "spec": {"volumeName": "claimed"}});
    world
        .storage
        .add_claim(&serde_json::from_value(claim).unwrap());
    world.run(20 * MINUTE);
    assert_eq!(world.members.iter().map(Member::name).join(" "), "m1");
    assert!(world.told("the local volume of claim ns/data") > 0);
}

#[test]
fn some_pods_and_annotations_keep_a_node() {
    let annotated = |key: &str, value| json!({"metadata": {"annotations": {key: value}}});
    let nothing = || json!({});
    for (pod, node, allowed, left) in [
        (nothing(), nothing(), vec![1], 1),
        (nothing(), nothing(), vec![0], 2),
        (nothing(), nothing(), vec![1, 1], 2),
        (
            json!({"metadata": {"ownerReferences": null}}),
            nothing(),
            vec![],
            2,
        ),
        (
            annotated("karpenter.sh/do-not-disrupt", "true"),
            nothing(),
            vec![],
            2,
        ),
        (
            annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
            nothing(),
            vec![],
            2,
        ),
        (
            nothing(),
            annotated("karpenter.sh/do-not-disrupt", "true"),
            vec![],
            2,
        ),
    ] {
        let mut world = sparse(2, json!({"consolidationPolicy": UNDERUTILIZED}), pod);
        ["m1", "m2"]
            .iter()
            .for_each(|it| world.edit_node(it, node.clone()));
        for allowed in allowed {
            let budget = json!({"spec": {"selector": {"matchLabels": {"app": "a"}}}, "status": {"disruptionsAllowed": allowed}});
            world
                .budgets
                .push(Budget::new(&serde_json::from_value(budget).unwrap()).into());
        }
        world.run(15 * MINUTE);
        assert_eq!(
            (world.replicas(), world.told("Kept") > 0),
            (left, left == 2)
        );
    }
}

#[test]
fn no_more_go_at_once_than_the_budget_allows() {
    for (budget, most) in [
        (json!(null), 1),
        (json!("50%"), 4),
        (json!(3), 3),
        (json!(0), 0),
    ] {
        let mut world = with_empty_nodes(7, json!({"budget": budget, "consolidateAfter": "1m"}));
        // Nothing is ever drained.
        for _ in 0..40 {
            world.wait(5);
            world.pass();
            world.scale_sets();
        }
        assert_eq!((7 - world.replicas(), world.tainted()), (most, most));
    }
}

#[test]
fn any_doubt_lifts_the_taint() {
    let doubts: [fn(&mut World); 5] = [
        |it| it.restart(),
        |it| it.cloud.0.lock().is_down = true,
        |it| it.add_pods(1, 100),
        |it| {
            it.add_pods(1, 100);
            it.set_state(0, PodState::Bound("m1".into()));
        },
        |it| it.pools.clear(),
    ];
    for (row, doubt) in doubts.into_iter().enumerate() {
        let mut world = with_empty_nodes(1, json!({}));
        run_until_tainted(&mut world);
        doubt(&mut world);
        world.run(5 * MINUTE);
        assert_eq!(
            (world.tainted(), world.replicas(), world.made),
            (0, 1, 1),
            "row {row}"
        );
    }
}

#[test]
fn only_a_pod_that_can_be_placed_holds_shrinking_up() {
    for (millicores, left) in [(5000, 2), (64_000, 0)] {
        let mut world = with_empty_nodes(1, json!({}));
        world.guest = None;
        world.add_pods(1, millicores);
        world.run(14 * MINUTE);
        assert_eq!(world.replicas(), left);
    }
}

#[test]
fn a_crash_between_the_mark_and_the_replicas_removes_that_machine_alone() {
    let mut world = with_empty_nodes(3, json!({}));
    run_until_tainted(&mut world);
    world.wait(15);
    let plan = world.plan();
    world.write_marks(&plan);
    for _ in 0..3 {
        world.restart();
        world.pass();
        assert_eq!(world.replicas(), 2);
    }
    world.run(MINUTE);
    assert_eq!((world.members.len(), world.made), (2, 3));
}

/// A large Node that has one small pod left.
fn oversized(small_cost: f64) -> World {
    let costs = json!([{"name": "small", "cost": small_cost}, {"name": "large", "cost": 10}]);
    let disruption = json!({"consolidationPolicy": UNDERUTILIZED});
    let mut world = World::new(json!({"flavors": {"overrides": costs}, "disruption": disruption}));
    world.add_pods(1, 7000);
    world.add_pods(1, 500);
    world.run(MINUTE);
    world.remove_pod(0);
    assert_eq!(world.sizes(), "1 large a");
    world
}

#[test]
fn a_swap_needs_a_fifth_saved_an_hour_of_age_and_quota_for_both() {
    for (cost, cores, flavor) in [(7.9, 10, "small"), (8.1, 10, "large"), (1.0, 9, "large")] {
        let mut world = oversized(cost);
        world.cores = Some(cores);
        world.run(58 * MINUTE);
        assert_eq!(world.made, 1);
        for _ in 0..60 {
            world.step(5);
            let mut serving = world.members.iter().filter(|it| !it.machine.is_deleting());
            assert!(
                serving.any(Member::is_ready),
                "the old Node went before the new one came"
            );
        }
        assert!(
            world.sizes().starts_with(&format!("1 {flavor}")),
            "{}",
            world.sizes()
        );
        assert_eq!((world.replicas(), world.pending()), (1, 0));
    }
}

#[test]
fn a_swap_that_fails_keeps_the_node_and_is_repeated_ever_more_rarely() {
    let mut world = oversized(1.0);
    world.full_zones = vec!["a", "b"];
    for _ in 0..12 * 120 {
        world.step(30);
    }
    assert_eq!((world.sizes().as_str(), world.tainted()), ("1 large a", 0));
    assert_eq!(world.made, 1 + 4);
}

#[test]
fn a_move_that_the_scheduler_undoes_is_repeated_ever_more_rarely() {
    let mut world = sparse(2, json!({"consolidationPolicy": UNDERUTILIZED}), json!({}));
    for _ in 0..12 * 120 {
        world.wait(30);
        world.boot();
        world.drain();
        // A moved pod turns out to need a Node to itself, and then asks for little again.
        if let Some(index) = world.pods.iter().position(|it| it.pending_since.is_some()) {
            let is_empty = |it: &&Member| {
                world
                    .pods
                    .iter()
                    .all(|pod| pod.model.node() != Some(it.name()))
            };
            let new = world
                .members
                .iter()
                .filter(|it| it.is_ready())
                .find(is_empty);
            let new = new.map(|it| it.name().to_owned());
            world.remove_pod(index);
            world.add_pod(
                if new.is_some() { 500 } else { 1900 },
                json!({"spec": {"nodeName": new}}),
            );
            world.pod_changes.extend(new.map(|it| (it, world.now)));
            world.wait(2);
        }
        world.read_cloud();
        world.pass();
        world.scale_sets();
    }
    assert_eq!(world.made, 2 + 4);
}

#[test]
fn no_node_is_moved_in_a_day_of_steady_load() {
    let headroom = json!({"count": 2, "requests": {"cpu": "500m"}});
    let disruption = json!({"consolidationPolicy": UNDERUTILIZED});
    let spec = json!({"disruption": disruption, "headroom": headroom, "limits": {"nodes": 50}});
    let (mut world, mut random) = (World::new(spec), StdRng::seed_from_u64(17));
    for _ in 0..40 {
        world.add_pods(1, random.random_range(1..=12) * 250);
    }
    for _ in 0..3 * 120 {
        world.step(30);
    }
    let names = |world: &World| world.members.iter().map(Member::name).join(" ");
    let settled = names(&world);
    for minute in 0..24 * 60 {
        // Now and then a pod is made again on its Node, and the operator restarts.
        if minute % 7 == 0 {
            let index = random.random_range(0..world.pods.len());
            world.set_state(index, world.pods[index].model.state.clone());
        }
        if minute % 500 == 0 {
            world.restart();
        }
        world.step(60);
        assert_eq!(
            (world.tainted(), world.pending()),
            (0, 0),
            "minute {minute}"
        );
    }
    assert_eq!(names(&world), settled);
}
