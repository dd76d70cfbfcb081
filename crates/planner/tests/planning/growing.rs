//! One example for each rule of growing.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::fixtures::*;
use planner::*;

/// The planned Nodes as `flavor/zone`, and then each distinct reason.
fn outcome(world: &World) -> String {
    let growth = world.grow();
    let nodes = growth.nodes.iter().map(|it| {
        format!(
            "{}/{}",
            it.offering.flavor,
            it.offering.zone.as_ref().unwrap()
        )
    });
    let refusals = growth.refusals.values().map(ToString::to_string).unique();
    let shortfalls = growth.shortfalls.iter().map(ToString::to_string);
    nodes.sorted().chain(refusals).chain(shortfalls).join(" ")
}

#[track_caller]
pub(crate) fn expect<const N: usize>(cases: [(World, &str); N]) {
    let outcomes = cases
        .iter()
        .enumerate()
        .map(|(row, (world, expected))| (row, outcome(world), expected));
    // Most rows leave out the bracket that names the nearest offering.
    let wrong = outcomes.filter(|(_, got, expected)| {
        got != *expected && got.split(" (the nearest").next() != Some(expected)
    });
    let wrong = wrong
        .map(|(row, got, expected)| format!("row {row}: {got:?}, not {expected:?}"))
        .join("\n");
    assert!(wrong.is_empty(), "{wrong}");
}

pub(crate) fn one(spec: Value) -> World {
    World::new().pods("web", 1, [asks(1.0, 1.0), spec])
}

fn cores(name: &str, cores: u32) -> Value {
    container(name, json!({"cpu": cores.to_string()}))
}

#[test]
fn the_cheapest_nodes_that_hold_the_pods_are_bought() {
    let pods = |count, cores, gib| World::new().pods("web", count, [asks(cores, gib)]);
    let priced = |it: &mut Offering| it.cost = if it.flavor == "2x8" { 5.0 } else { it.cost };
    expect([
        (World::new(), ""),
        (pods(1, 1.0, 1.0), "2x8/a"),
        (pods(1, 1.0, 9.0), "4x16/a"),
        (pods(2, 3.0, 1.0), "4x16/a 4x16/b"),
        (pods(5, 3.0, 1.0), "16x64/a"),
        (pods(18, 1.0, 1.0), "16x64/a 2x8/b"),
        (pods(111, 0.0, 0.0), "2x8/a 2x8/b"),
        (pods(3, 1.0, 1.0).with_offerings(priced), "4x16/a"),
        (
            pods(1, 1.0, 1.0).with_offerings(|it| it.cost = 0.0),
            "2x8/a",
        ),
        (
            pods(1, 64.0, 1.0),
            "needs 64 of cpu, and a new Node has 16 free (the nearest is 16x64 in a, of the pool main)",
        ),
        (
            pods(1, 1.0, 99.0),
            "needs 99Gi of memory, and a new Node has 64Gi free",
        ),
        (
            pods(1, 1.0, 1.0).with(|it| it.pools.clear()),
            "has no NodePool that offers a flavor",
        ),
    ]);
}

#[test]
fn room_on_ready_and_coming_nodes_is_used_first() {
    let world = |state| one(json!({})).node("n", "2x8", "a").state(state);
    expect([
        (world(NodeState::Ready), ""),
        (world(NodeState::Coming), ""),
        (world(NodeState::Unready), "2x8/b"),
        (world(NodeState::Departing), "2x8/a"),
        (
            world(NodeState::Ready).running("old", 1, [asks(2.0, 1.0)]),
            "2x8/b",
        ),
        (
            world(NodeState::Ready)
                .running("old", 1, [asks(2.0, 1.0)])
                .patched(json!({"status": {"phase": "Succeeded"}})),
            "",
        ),
        (
            world(NodeState::Ready)
                .pods("vip", 1, [asks(2.0, 1.0)])
                .patched(json!({"status": {"nominatedNodeName": "n"}})),
            "2x8/b",
        ),
    ]);
    let growth = world(NodeState::Coming).node("ready", "2x8", "b").grow();
    assert_eq!(
        growth.placements.into_values().collect_vec(),
        [Target::Node("ready".into())]
    );
}

#[test]
fn only_pods_that_need_a_node_get_one() {
    let pod = |patch| one(json!({})).patched(patch);
    let owned_by = |kind| json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": "x", "uid": "1", "controller": true}]}});
    let departing = || {
        World::new()
            .node("n", "2x8", "a")
            .state(NodeState::Departing)
            .running("web", 1, [asks(1.0, 1.0)])
    };
    let (ownerless, terminating) = (
        json!({"metadata": {"ownerReferences": []}}),
        json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
    );
    expect([
        (pod(ownerless.clone()), "2x8/a"),
        (pod(json!({"status": {"conditions": []}})), ""),
        (
            pod(
                json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]}}),
            ),
            "",
        ),
        (
            pod(json!({"status": {"nominatedNodeName": "unlisted"}})),
            "",
        ),
        (pod(json!({"spec": {"nodeName": "unlisted"}})), ""),
        (pod(owned_by("DaemonSet")), ""),
        (pod(terminating.clone()), ""),
        (departing(), "2x8/a"),
        (departing().patched(owned_by("Node")), ""),
        (departing().patched(ownerless), ""),
        (departing().patched(terminating), ""),
    ]);
}

#[test]
fn requests_add_up_as_in_the_scheduler() {
    let sidecar = |count| merged(cores("side", count), json!({"restartPolicy": "Always"}));
    let limited = json!({"name": "main", "resources": {"limits": {"cpu": "3"}}});
    let resizing = |reason| {
        json!({
            "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "500m"}}, "allocatedResources": {"cpu": "700m"}}],
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        })
    };
    for (patch, millicores) in [
        (
            json!({"spec": {"containers": [cores("a", 1), cores("b", 2)]}}),
            3000,
        ),
        (
            json!({"spec": {"initContainers": [cores("a", 3), cores("b", 2)]}}),
            3000,
        ),
        (json!({"spec": {"initContainers": [sidecar(2)]}}), 3000),
        (
            json!({"spec": {"initContainers": [sidecar(2), cores("a", 3)]}}),
            5000,
        ),
        (
            json!({"spec": {"initContainers": [cores("a", 4), sidecar(2)]}}),
            4000,
        ),
        (json!({"spec": {"overhead": {"cpu": "250m"}}}), 1250),
        (
            json!({"spec": {"resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "1"}}}),
            5000,
        ),
        (
            json!({"spec": {"resources": {"limits": {"cpu": "4"}}}}),
            1000,
        ),
        (
            json!({"spec": {"resources": {"limits": {"cpu": "4"}}, "containers": [{"name": "a"}]}}),
            4000,
        ),
        (json!({"spec": {"containers": [limited]}}), 3000),
        (json!({"status": resizing("Deferred")}), 1000),
        (json!({"status": resizing("Infeasible")}), 700),
    ] {
        let world = one(json!({})).patched(patch.clone());
        assert_eq!(
            world.as_cluster(|it| it.pods[0].shape.requests.get("cpu")),
            millicores,
            "{patch}"
        );
    }
}

#[test]
fn daemon_sets_take_their_share_once() {
    let agent = |world: World, more| world.daemon_set("agent", merged(asks(1.0, 1.0), more));
    let big = || World::new().pods("web", 1, [asks(2.0, 1.0)]);
    let own_pod = json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true}]}});
    expect([
        (agent(big(), json!({})), "4x16/a"),
        (agent(big(), json!({"nodeSelector": {ZONE: "a"}})), "2x8/b"),
        (agent(big().node("n", "2x8", "a"), json!({})), "4x16/b"),
        (
            agent(
                one(json!({}))
                    .node("n", "2x8", "a")
                    .running("agent", 1, [asks(1.0, 1.0)])
                    .patched(own_pod),
                json!({}),
            ),
            "",
        ),
    ]);
}

#[test]
fn a_gpu_flavor_is_bought_only_for_a_pod_that_asks() {
    let world = || World::of([pool("main", &[(2, 8, 0), (8, 32, 1)], &["a"])]);
    expect([
        (
            world().pods("train", 2, [asks_gpu(1.0, 1.0)]),
            "8x32g1/a 8x32g1/a",
        ),
        (
            world()
                .pods("train", 1, [asks_gpu(1.0, 1.0)])
                .pods("web", 3, [asks(2.0, 1.0)]),
            "8x32g1/a",
        ),
        (
            world().pods("web", 1, [asks(4.0, 1.0)]),
            "fits only flavors with a GPU, and asks for none",
        ),
        (
            world()
                .pods("web", 1, [asks(1.0, 1.0)])
                .with_offerings(|it| it.cost = 10.0 - 9.0 * it.gpus.len() as f64),
            "2x8/a",
        ),
        (
            World::new().pods("train", 1, [asks_gpu(1.0, 1.0)]),
            "needs 1 of example.com/gpu, and a new Node has 0 free",
        ),
    ]);
}

#[test]
fn heavier_pools_come_first_and_limits_and_quota_hold() {
    let heavy = |nodes| Pool {
        weight: 1,
        limits: amounts(&[("nodes", nodes)]),
        ..pool("heavy", &[(8, 32, 0)], &["z"])
    };
    let web = |count, cores| World::new().pods("web", count, [asks(cores, 1.0)]);
    let limit = |nodes| move |it: &mut World| it.pools[0].limits = amounts(&[("nodes", nodes)]);
    let quota = |cores| move |it: &mut World| it.quota = amounts(&[("cores", cores)]);
    expect([
        (web(1, 1.0).with(|it| it.pools.push(heavy(1))), "8x32/z"),
        (
            web(10, 1.0).with(|it| it.pools.push(heavy(1))),
            "2x8/a 8x32/z",
        ),
        (web(6, 1.0).with(limit(1)), "16x64/a"),
        (
            web(1, 1.0).with(limit(0)),
            "would fit 2x8 in a, but the pool main is at its limit of nodes (1 needed, 0 left)",
        ),
        (
            web(1, 3.0).with(quota(3)),
            "would fit 4x16 in a, but the project lacks quota for cores (4 needed, 3 left)",
        ),
        (
            web(5, 3.0).with(quota(8)),
            "4x16/a 4x16/b would fit 4x16 in a, but the project lacks quota for cores (4 needed, 0 left)",
        ),
        (
            web(10, 1.0)
                .with(|it| it.pools.push(heavy(1)))
                .with(quota(9)),
            "8x32/z would fit 2x8 in a, but the project lacks quota for cores (2 needed, 1 left)",
        ),
    ]);
}

#[test]
fn priority_decides_when_not_all_fits() {
    let world = World::new()
        .pods("bulk", 9, [asks(2.0, 1.0)])
        .pods(
            "vip",
            2,
            [
                asks(1.0, 1.0),
                apart_from(term("vip", ZONE)),
                json!({"priority": 1}),
            ],
        )
        .with(|it| it.quota = amounts(&[("cores", 16)]));
    let growth = world.grow();
    assert!(
        growth.refusals.keys().all(|it| it.name.starts_with("bulk")),
        "{growth:?}"
    );
    assert!(
        growth
            .refusals
            .values()
            .all(|it| it.reason() == "QuotaExceeded")
    );
    assert!(growth.placements.len() >= 8, "{growth:?}");
}

#[test]
fn headroom_and_min_nodes_are_kept_up() {
    let headroom = |count, cores: u64| {
        move |it: &mut World| {
            it.pools[0].headroom = Some(Headroom {
                count,
                requests: Resources::default().with("cpu", cores * 1000),
            });
        }
    };
    let min_nodes = |it: &mut World| it.pools[0].min_nodes = 2;
    let foreign = |it: &mut World| it.nodes[0].offering = None;
    expect([
        (World::new().with(headroom(2, 2)), "4x16/a"),
        (
            World::new()
                .with(headroom(1, 1))
                .with_offerings(|it| it.node.taints = vec![taint("team", "NoSchedule")]),
            "2x8/a",
        ),
        (World::new().with(headroom(1, 1)).node("n", "2x8", "a"), ""),
        (
            World::new()
                .with(headroom(1, 1))
                .node("n", "2x8", "a")
                .with(foreign),
            "2x8/a",
        ),
        (
            World::new().with(headroom(1, 32)),
            "headroom needs 32 of cpu, and a new Node has 16 free",
        ),
        (World::new().with(min_nodes), "2x8/a 2x8/b"),
        (World::new().with(min_nodes).node("n", "4x16", "a"), "2x8/b"),
        (
            World::new()
                .with(min_nodes)
                .pods("web", 1, [asks(3.0, 1.0)]),
            "2x8/b 4x16/a",
        ),
        (
            World::new()
                .with(min_nodes)
                .with(|it| it.quota = amounts(&[("instances", 1)])),
            "2x8/a minNodes would fit 2x8 in a, but the project lacks quota for instances (1 needed, 0 left)",
        ),
    ]);
    let purposes = |world: World| world.grow().nodes.iter().map(|it| it.purpose).collect_vec();
    assert_eq!(
        purposes(World::new().with(min_nodes).with(headroom(1, 1))),
        [Purpose::Headroom, Purpose::MinNodes]
    );
    assert_eq!(
        purposes(one(json!({})).with(headroom(1, 1))),
        [Purpose::Pods]
    );
}
