//! One example for each rule of shrinking.

use itertools::Itertools;
use serde_json::json;

use crate::fixtures::*;
use planner::*;

/// The removals, the swaps, and why the Node `n` stays if it does.
fn outcome(world: &World, allow: Allow) -> String {
    let Shrinkage {
        removals,
        swaps,
        kept,
    } = world.shrink(allow);
    let removals = removals.iter().map(|it| format!("-{}", it.node));
    let swaps = swaps
        .iter()
        .map(|it| format!("{} for {}", it.old.join("+"), it.new));
    removals
        .chain(swaps)
        .chain(kept.get("n").map(ToString::to_string))
        .join("; ")
}

#[track_caller]
fn expect<const N: usize>(allow: Allow, cases: [(World, &str); N]) {
    let outcomes = cases
        .iter()
        .map(|(world, _)| outcome(world, allow))
        .collect_vec();
    assert_eq!(outcomes, cases.map(|(_, expected)| expected));
}

/// The Node `m` has one core free, and `n` is empty.
fn pair() -> World {
    World::new()
        .node("m", "4x16", "a")
        .running("db", 1, [asks(3.0, 1.0)])
        .node("n", "4x16", "b")
}

fn web(cores: f64) -> World {
    pair().running("web", 1, [asks(cores, 1.0)])
}

const NO_ROOM: &str = "the pod one/web-0 might find no room on another Node";

#[test]
fn an_empty_node_goes() {
    let headroom = |cores: u64| {
        move |it: &mut World| {
            it.pools[0].headroom = Some(Headroom {
                count: 1,
                requests: Resources::default().with("cpu", cores * 1000),
            });
        }
    };
    let terminating = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    let growing = "pods are waiting for Nodes, or a pool is growing";
    expect(
        Allow::RemoveIfEmpty,
        [
            (pair(), "-n"),
            (pair().daemon_set("agent", asks(0.1, 0.1)), "-n"),
            (web(1.0), "it runs pods"),
            (web(1.0).patched(terminating), "-n"),
            (
                pair().state(NodeState::Coming),
                "it is not a ready Node of a pool",
            ),
            (
                pair().with(|it| it.nodes[1].offering = None),
                "it is not a ready Node of a pool",
            ),
            (pair().with(|it| it.pools[0].offerings.clear()), "-n"),
            (
                pair().with(|it| it.pools[0].min_nodes = 2),
                "its pool would have fewer than minNodes",
            ),
            (
                pair().with(|it| it.pools[0].budget = 0),
                "as many Nodes of its pool are going as the budget allows",
            ),
            (pair().with(headroom(1)), "-n"),
            (pair().with(headroom(2)), "the headroom needs it"),
            (pair().pods("web", 1, [asks(1.0, 1.0)]), growing),
            (pair().pods("web", 1, [asks(8.0, 1.0)]), growing),
            (pair().pods("web", 1, [asks(99.0, 1.0)]), "-n"),
            (
                pair()
                    .node("old", "4x16", "a")
                    .state(NodeState::Departing)
                    .running("web", 1, [asks(2.0, 1.0)]),
                NO_ROOM,
            ),
        ],
    );
}

#[test]
fn a_node_goes_when_its_pods_fit_elsewhere() {
    let annotated =
        |key: &str, value| web(1.0).patched(json!({"metadata": {"annotations": {key: value}}}));
    let pinned =
        |world: World| world.with(|it| it.pods[0]["metadata"]["ownerReferences"] = json!([]));
    let constrained = |spec| pinned(pair().running("web", 1, [asks(1.0, 1.0), spec]));
    let forbidden = "the pod one/web-0 has an annotation that forbids moving it";
    expect(
        Allow::Remove,
        [
            (web(1.0), "-n"),
            (web(2.0), NO_ROOM),
            (
                web(2.0).node("new", "4x16", "a").state(NodeState::Coming),
                NO_ROOM,
            ),
            (
                pinned(annotated("karpenter.sh/do-not-disrupt", "True")),
                forbidden,
            ),
            (
                pinned(annotated(
                    "cluster-autoscaler.kubernetes.io/safe-to-evict",
                    "false",
                )),
                forbidden,
            ),
            (
                annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"),
                "-n",
            ),
            (
                pinned(web(1.0).patched(json!({"metadata": {"ownerReferences": []}}))),
                "the pod one/web-0 has no owner, so nothing would make it again",
            ),
            (
                constrained(json!({"schedulerName": "batch"})),
                "the pod one/web-0 is placed by the scheduler batch, whose rules are unknown",
            ),
            (constrained(mounts(&["p"])).volume("one", "p", "b"), NO_ROOM),
            (constrained(apart_from(term("db", HOSTNAME))), NO_ROOM),
            (constrained(spread("db", ZONE, json!({}))), "-n"),
            (
                constrained(spread("web", ZONE, json!({})))
                    .with(|it| it.pods[0]["metadata"]["labels"]["app"] = json!("web")),
                NO_ROOM,
            ),
        ],
    );
    let moves = web(1.0).shrink(Allow::Remove).removals.remove(0).moves;
    assert_eq!(
        moves
            .iter()
            .map(|(pod, node)| format!("{pod} {node}"))
            .collect_vec(),
        ["one/web-0 m"]
    );
}

#[test]
fn nodes_that_go_together_do_not_count_on_the_same_room() {
    let world = |budget| {
        let names = ["n", "o", "p", "q", "r"].iter();
        let world = names.fold(World::new(), |world, name| {
            world
                .node(name, "4x16", "a")
                .running("web", 1, [asks(1.0, 1.0)])
        });
        world.with(|it| it.pools[0].budget = budget)
    };
    assert_eq!(world(2).shrink(Allow::Remove).removals.len(), 2);
    let shrinkage = world(9).shrink(Allow::Remove);
    assert_eq!(shrinkage.removals.len(), 3);
    let mut destinations = shrinkage.removals.iter().flat_map(|it| it.moves.values());
    assert!(destinations.all(|it| shrinkage.kept.contains_key(it)));
}

#[test]
fn a_swap_saves_a_fifth() {
    let lone = |flavor, cores| {
        World::new()
            .node("n", flavor, "b")
            .running("web", 1, [asks(cores, 1.0)])
    };
    let small_costs =
        |cost| move |it: &mut Offering| it.cost = if it.flavor == "2x8" { cost } else { 10.0 };
    let bulk_price =
        |it: &mut Offering| it.cost = if it.flavor == "16x64" { 12.0 } else { it.cost };
    let two = || {
        lone("4x16", 3.0)
            .node("o", "4x16", "b")
            .running("db", 1, [asks(3.0, 1.0)])
            .with_offerings(bulk_price)
    };
    let gpu_pool = World::of([pool("main", &[(2, 8, 0), (8, 32, 1)], &["a"])]);
    expect(
        Allow::RemoveOrSwap,
        [
            (lone("16x64", 3.0), "n for 4x16 in b"),
            (
                lone("16x64", 3.0).with(|it| it.pools[0].min_nodes = 1),
                "n for 4x16 in b",
            ),
            (lone("16x64", 5.0), NO_ROOM),
            (
                lone("4x16", 1.0).with_offerings(small_costs(8.0)),
                "n for 2x8 in b",
            ),
            (lone("4x16", 1.0).with_offerings(small_costs(8.1)), NO_ROOM),
            (
                lone("16x64", 3.0).with(|it| it.quota = amounts(&[("cores", 3)])),
                NO_ROOM,
            ),
            (
                lone("16x64", 3.0).with(|it| it.pools[0].limits = amounts(&[("nodes", 0)])),
                NO_ROOM,
            ),
            (
                lone("16x64", 3.0).with_offerings(|it| it.unavailable = Some("full".into())),
                NO_ROOM,
            ),
            (two(), "n+o for 16x64 in b"),
            (two().with(|it| it.pools[0].budget = 1), NO_ROOM),
            (
                gpu_pool
                    .node("n", "8x32g1", "a")
                    .running("web", 1, [asks(1.0, 1.0)]),
                "n for 2x8 in a",
            ),
        ],
    );
    expect(Allow::Remove, [(lone("16x64", 3.0), NO_ROOM)]);
}
