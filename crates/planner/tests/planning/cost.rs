//! What is bought in the end, when a scheduler that knows nothing of the plan fills the Nodes.

use std::collections::HashMap;

use itertools::Itertools;
use rand::prelude::*;
use serde_json::{Value, json};
use testbed::workload::{Flavor, Workload, least_cost};

use crate::checker::request;
use crate::fixtures::*;
use crate::generator::{Random, seeds};
use planner::*;

/// The benchmark's pools, with a workload's pods in a random order.
fn world(workload: &Workload, random: &mut Random) -> World {
    let sizes = |has_gpu| {
        let flavors = Flavor::ALL.iter().filter(|it| (it.gpus > 0) == has_gpu);
        flavors.map(|it| (it.cpus, it.gib, it.gpus)).collect_vec()
    };
    let pools = [("main", false), ("gpu", true)]
        .map(|(name, gpu)| pool(name, &sizes(gpu), &["a", "b", "c"]));
    let mut world = World::of(pools).with_offerings(|it| {
        let allocatable = it.node.allocatable.clone();
        let memory = allocatable.get("memory") / 100 * Flavor::USABLE_MEMORY_PERCENT;
        it.node.allocatable = allocatable.with("memory", memory);
    });
    for offering in &mut world.pools[1].offerings {
        offering.node.taints.push(taint(GPU, "NoSchedule"));
    }
    for (index, app) in workload.apps.iter().enumerate() {
        let name = format!("app{index}");
        let size = match app.gpus {
            0 => asks(app.cpus, app.gib),
            _ => merged(
                asks_gpu(app.cpus, app.gib),
                json!({"tolerations": [{"key": GPU, "operator": "Exists"}]}),
            ),
        };
        let zones = spread(&name, ZONE, json!({"minDomains": 3}));
        world = world.pods(
            &name,
            app.replicas,
            [size, if workload.is_spread { zones } else { json!({}) }],
        );
    }
    world.pods.shuffle(random);
    world
}

fn size(pod: &Value) -> [f64; 3] {
    ["cpu", "memory", GPU].map(|it| request(pod, it))
}

fn room(node: &Node) -> [f64; 3] {
    [("cpu", 1000), ("memory", 1 << 30), (GPU, 1)]
        .map(|(name, unit)| node.allocatable.get(name) as f64 / f64::from(unit))
}

/// Binds each pending pod in turn to the ready Node that it leaves least loaded.
fn schedule(world: &mut World) {
    let nodes = world.nodes.iter().filter(|it| it.state == NodeState::Ready);
    let mut nodes = nodes.map(|it| (it, room(it), room(it))).collect_vec();
    let mut by_zone: HashMap<(String, &str), usize> = HashMap::new();
    let mut pods = world.pods.iter_mut().collect_vec();
    pods.sort_by_key(|it| it["spec"]["nodeName"].is_null());
    for pod in pods {
        let (size, app) = (size(pod), pod["metadata"]["labels"]["app"].to_string());
        let count = |zone| by_zone.get(&(app.clone(), zone)).copied().unwrap_or(0);
        let least = ["a", "b", "c"].map(count).into_iter().min().unwrap();
        let (bound, is_spread) = (
            pod["spec"]["nodeName"].as_str(),
            pod["spec"]["topologySpreadConstraints"].is_array(),
        );
        let suitable = nodes.iter_mut().filter(|(node, room, free)| match bound {
            Some(name) => node.name == name,
            None => {
                (0..3).all(|it| size[it] <= free[it])
                    && (room[2] > 0.0) == (size[2] > 0.0)
                    && (!is_spread || count(&node.labels[ZONE]) == least)
            }
        });
        let spare = |(_, room, free): &(&Node, [f64; 3], [f64; 3])| {
            ((free[0] - size[0]) / room[0]).min((free[1] - size[1]) / room[1])
        };
        if let Some((node, _, free)) = suitable.max_by(|a, b| spare(a).total_cmp(&spare(b))) {
            *free = [0, 1, 2].map(|it| free[it] - size[it]);
            *by_zone.entry((app, &node.labels[ZONE])).or_default() += 1;
            pod["spec"]["nodeName"] = json!(node.name);
        }
    }
}

/// Nodes become ready a few at a time, and the planner looks again each time.
fn grow_fully(world: &mut World, random: &mut Random) {
    for round in 0.. {
        if world
            .pods
            .iter()
            .all(|it| it["spec"]["nodeName"].is_string())
        {
            return;
        }
        assert!(round < 100, "pods stay pending");
        world.carry_out(&world.grow());
        let coming = world
            .nodes
            .iter_mut()
            .filter(|it| it.state == NodeState::Coming);
        let count = random.random_range(1..10);
        for node in coming.sample(random, count) {
            node.state = NodeState::Ready;
        }
        schedule(world);
    }
}

fn shrink_fully(world: &mut World, random: &mut Random) {
    for round in 0.. {
        for node in &mut world.nodes {
            node.state = NodeState::Ready;
        }
        let shrinkage = world.shrink(Allow::RemoveOrSwap);
        if shrinkage.leaving().next().is_none() {
            return;
        }
        assert!(round < 20, "it does not come to rest");
        for (index, swap) in shrinkage.swaps.iter().enumerate() {
            world.buy(&swap.new, &format!("swap-{round}-{index}"));
            world.nodes.last_mut().unwrap().state = NodeState::Ready;
        }
        for node in shrinkage.leaving() {
            world.nodes.retain(|it| it.name != *node);
            for pod in world
                .pods
                .iter_mut()
                .filter(|it| it["spec"]["nodeName"] == *node)
            {
                pod["spec"]["nodeName"].take();
            }
        }
        schedule(world);
        grow_fully(world, random);
    }
}

fn over_bound(world: &World) -> f64 {
    let flavor = |node: &Node| Flavor::named(&node.labels["flavor"]);
    let cost: f64 = world.nodes.iter().map(|it| flavor(it).cost()).sum();
    cost / least_cost([0, 1, 2].map(|it| world.pods.iter().map(|pod| size(pod)[it]).sum()))
}

/// The target for growth is 1.15. The scheduler does not sort pods by flavor, so a workload whose
/// bound needs a mix of flavors can miss it.
#[test]
fn the_cost_stays_near_the_bound() {
    for (workload, seed) in Workload::ALL.iter().cartesian_product(seeds(2)) {
        let random = &mut Random::seed_from_u64(seed);
        let mut world = world(workload, random);
        grow_fully(&mut world, random);
        let grown = over_bound(&world);
        world.pods.truncate(world.pods.len() / 2);
        shrink_fully(&mut world, random);
        let shrunk = over_bound(&world);
        println!(
            "{}, seed {seed}: {grown:.2} times the bound, and then {shrunk:.2}",
            workload.name
        );
        let most = if ["mixed", "spread"].contains(&workload.name) {
            1.25
        } else {
            1.15
        };
        assert!((1.0..=most).contains(&grown) && (1.0..=1.25).contains(&shrunk));
    }
}
