//! What holds for every generated cluster.

use std::collections::BTreeSet;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::checker::{accepts, bind_all, id, request};
use crate::fixtures::*;
use crate::generator::{Random, seeds, world};
use planner::*;

/// Also with what no real scheduler is needed for: priorities, headroom and `minNodes`.
fn for_each_world(mut check: impl FnMut(World, &mut Random)) {
    for seed in seeds(100) {
        println!("seed {seed}");
        let random = &mut Random::seed_from_u64(seed);
        let mut world = world(seed);
        let pool = world.pools.choose_mut(random).unwrap();
        match seed % 4 {
            0 => pool.min_nodes = random.random_range(1..6),
            1 => {
                pool.headroom = Some(Headroom {
                    count: 3,
                    requests: Resources::default().with("cpu", 1000),
                })
            }
            2 => {
                for pod in world
                    .pods
                    .iter_mut()
                    .filter(|it| it["metadata"]["labels"]["app"] == "db")
                {
                    pod["spec"]["priority"] = json!(1);
                }
            }
            _ => {}
        }
        check(world, random);
    }
}

#[test]
fn placed_pods_pass_the_filters_and_refused_ones_do_not() {
    let mut reasons = BTreeSet::new();
    for_each_world(|mut world, _| {
        // A pod that depends on others is planned for once those have Nodes.
        let mut rounds = 0..5;
        while grow_and_check(&mut world, &mut reasons) {
            assert!(rounds.next().is_some(), "a pod is put off for ever");
        }
    });
    assert!(reasons.into_iter().eq([
        "LimitReached",
        "NothingFits",
        "OfferingUnavailable",
        "QuotaExceeded"
    ]));
}

/// Returns whether a pod was put off.
fn grow_and_check(world: &mut World, reasons: &mut BTreeSet<&str>) -> bool {
    let is_put_off = |it: &Refusal| {
        matches!(
            it,
            Refusal::NothingFits {
                miss: Miss::OtherPods,
                ..
            }
        )
    };
    let growth = world.grow();
    let pending = world
        .pods
        .iter()
        .filter(|it| it["spec"]["nodeName"].is_null());
    let answered = growth
        .placements
        .keys()
        .chain(growth.refusals.keys())
        .cloned();
    assert_eq!(pending.map(id).collect::<BTreeSet<_>>(), answered.collect());

    let targets = world.carry_out(&growth);
    bind_all(world, &targets);
    for pod in &world.pods {
        if let Some(refusal) = growth.refusals.get(&id(pod)) {
            reasons.insert(refusal.reason());
            assert!(
                !world.nodes.iter().any(|node| accepts(world, pod, node)),
                "{pod} fits"
            );
            let missed = missed_offering(world, pod);
            assert!(
                missed.is_none() || is_put_off(refusal),
                "{missed:?}, but it {refusal}: {pod}"
            );
        }
    }
    for node in growth
        .nodes
        .iter()
        .filter(|it| it.allocatable.get(GPU) > 0 && it.purpose != Purpose::MinNodes)
    {
        let mut pods = world.pods.iter().filter(|it| node.pods.contains(&id(it)));
        assert!(pods.any(|it| request(it, GPU) > 0.0), "{node:?}");
    }
    growth.refusals.values().any(is_put_off)
}

/// An offering that could still be bought, and whose Node would take the pod.
fn missed_offering(world: &World, pod: &Value) -> Option<OfferingId> {
    let covers =
        |left: &Amounts, needs: &Amounts| left.iter().all(|(name, left)| needs[name] <= *left);
    let offerings = world
        .pools
        .iter()
        .flat_map(|pool| pool.offerings.iter().map(move |it| (pool, it)));
    let affordable = offerings.filter(|(pool, it)| {
        it.unavailable.is_none()
            && (it.gpus.is_empty() || request(pod, GPU) > 0.0)
            && covers(&pool.limits, &it.limits)
            && covers(&world.quota, &it.quota)
    });
    affordable.map(|(pool, it)| it.id(&pool.name)).find(|id| {
        let larger = world.clone().with(|it| it.buy(id, "another"));
        accepts(&larger, pod, larger.nodes.last().unwrap())
    })
}

#[test]
fn nothing_more_is_bought_while_the_machines_boot() {
    for_each_world(|mut world, _| {
        let growth = world.grow();
        world.carry_out(&growth);
        let again = world.grow();
        assert_eq!(again.nodes, []);
        assert!(again.placements.keys().eq(growth.placements.keys()));
    });
}

#[test]
fn the_order_of_the_input_changes_nothing() {
    for_each_world(|mut world, random| {
        let before = (
            world.grow(),
            settled(world.clone()).shrink(Allow::RemoveOrSwap),
        );
        let mut full = settled(world.clone());
        for world in [&mut world, &mut full] {
            world.pods.shuffle(random);
            world.nodes.shuffle(random);
            world.daemon_sets.reverse();
            world.pools.reverse();
            world.pools[0].offerings.shuffle(random);
        }
        assert_eq!((world.grow(), full.shrink(Allow::RemoveOrSwap)), before);
    });
}

/// Grown, with every other pod gone since.
fn settled(mut world: World) -> World {
    let targets = world.carry_out(&world.grow());
    for pod in &mut world.pods {
        if let Some(node) = targets.get(&id(pod)) {
            pod["spec"]["nodeName"] = json!(node);
        }
    }
    world.pods = world
        .pods
        .into_iter()
        .step_by(2)
        .filter(|it| it["spec"]["nodeName"].is_string())
        .collect();
    for node in &mut world.nodes {
        node.state = NodeState::Ready;
    }
    world
}

#[test]
fn what_shrinks_is_not_bought_back() {
    let (mut moves, mut swaps) = (0, 0);
    for_each_world(|world, random| {
        let mut world = settled(world);
        let budget = random.random_range(1..8);
        world.pools[0].budget = budget;
        let (before, shrinkage) = (world.grow(), world.shrink(Allow::RemoveOrSwap));
        assert_eq!(
            shrinkage.leaving().count() + shrinkage.kept.len(),
            world.nodes.len()
        );

        let mut leaving = 0;
        for node in world
            .nodes
            .iter_mut()
            .filter(|node| shrinkage.leaving().any(|it| *it == node.name))
        {
            node.state = NodeState::Departing;
            leaving += usize::from(node.offering.as_ref().unwrap().pool == "main");
        }
        assert!(leaving <= budget);
        for (index, swap) in shrinkage.swaps.iter().enumerate() {
            world.buy(&swap.new, &format!("swap-{index}"));
        }
        let after = world.grow();
        assert_eq!(
            (&after.nodes, &after.refusals),
            (&before.nodes, &before.refusals)
        );
        let targets = world.carry_out(&after);
        if after.nodes.is_empty() {
            bind_all(&mut world, &targets);
        }
        moves += shrinkage
            .removals
            .iter()
            .map(|it| it.moves.len())
            .sum::<usize>();
        swaps += shrinkage.swaps.len();
    });
    assert!(moves > 50 && swaps > 10, "{moves} moves and {swaps} swaps");
}
