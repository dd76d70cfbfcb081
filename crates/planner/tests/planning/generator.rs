//! Seeded clusters whose pods have every kind of constraint that the planner models.

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use serde_json::{Value, json};

use crate::checker::accepts;
use crate::fixtures::*;
use planner::{Pool, Taint};

const ZONES: [&str; 3] = ["a", "b", "c"];
const APPS: [&str; 6] = ["api", "batch", "cache", "db", "etl", "front"];
pub(crate) const OVERHEAD: &str = "0.25";

pub(crate) type Random = Xoshiro256PlusPlus;

/// The first `default` seeds, or as many as `MACHINEWRIGHT_SEEDS` says.
pub(crate) fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("MACHINEWRIGHT_SEEDS").map_or(default, |it| it.parse().unwrap())
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

pub(crate) fn world(seed: u64) -> World {
    let random = &mut Random::seed_from_u64(seed);
    let mut world = World {
        seed,
        ..World::of(pools(random))
    };
    if random.random_bool(0.2) {
        world.quota = amounts(&[("cores", random.random_range(4..40))]);
    }
    for index in 0..random.random_range(0..5) {
        let offering = world
            .pools
            .choose(random)
            .unwrap()
            .offerings
            .choose(random)
            .unwrap()
            .clone();
        world = world.node(
            &format!("old-{seed}-{index}"),
            &offering.flavor,
            offering.zone.as_ref().unwrap(),
        );
    }
    if random.random_bool(0.5) {
        let spec = merged(
            asks(0.25, 0.5),
            json!({"tolerations": [{"operator": "Exists"}]}),
        );
        world = world.daemon_set("agent", spec);
    }
    if random.random_bool(0.3) {
        let mut spec = merged(asks(0.25, 0.25), json!({"nodeSelector": {ZONE: "a"}}));
        spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        world = world.daemon_set("proxy", spec);
    }
    let zones = json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["b", "c"]}]}]);
    world.storage.push(json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": format!("class-{seed}")},
        "provisioner": DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": zones,
    }));
    for app in APPS {
        world = workload(world, app, seed, random);
    }
    world
}

fn pools(random: &mut Random) -> Vec<Pool> {
    let mut main = pool(
        "main",
        &[(2, 8, 0), (4, 8, 0), (8, 32, 0), (4, 16, 1)],
        &ZONES,
    );
    let mut team = pool("team", &[(4, 32, 0)], &ZONES[..2]);
    team.weight = random.random_range(-1..=1);
    for offering in &mut team.offerings {
        offering.node.taints.push(Taint {
            value: "red".into(),
            ..taint("team", "NoSchedule")
        });
    }
    if random.random_bool(0.2) {
        main.limits = amounts(&[("nodes", random.random_range(0..6))]);
    }
    let full_zone = pick(random, &["a", "c", "", "", "", ""]);
    for offering in &mut main.offerings {
        offering.unavailable = (offering.zone.as_deref() == Some(full_zone)).then(|| "full".into());
        offering.node.allocatable = offering.node.allocatable.clone().with("pods", 8);
    }
    vec![main, team]
}

/// Some of the pods run already, and have the older revision.
fn workload(mut world: World, app: &str, seed: u64, random: &mut Random) -> World {
    let namespace = pick(random, &["one", "one", "two"]);
    let spec = [resources(random), on_nodes(random), among_pods(app, random)]
        .into_iter()
        .fold(json!({}), merged);
    let volumes = pick(random, &[0, 0, 0, 0, 0, 1, 2]);
    let is_bound = random.random_bool(0.7);
    for index in 0..random.random_range(1..9) {
        let names: Vec<_> = (0..volumes)
            .map(|it| format!("{app}-{seed}-{index}-{it}"))
            .collect();
        let zone = pick(random, &ZONES);
        for name in &names {
            world = match is_bound {
                true => world.volume(namespace, name, zone),
                false => world.claim(
                    namespace,
                    name,
                    json!({"spec": {"storageClassName": format!("class-{seed}")}}),
                ),
            };
        }
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        world = world.pods(app, 1, [spec.clone(), mounts(&names)]);
        let mut pod = merged(
            world.pods.pop().unwrap(),
            json!({"metadata": {"namespace": namespace, "labels": {"revision": "old"}}}),
        );
        let node = world
            .nodes
            .choose(random)
            .filter(|node| is_bound && accepts(&world, &pod, node));
        match node {
            Some(node) => pod["spec"]["nodeName"] = json!(node.name),
            None => pod["metadata"]["labels"]["revision"] = json!("new"),
        }
        world.pods.push(pod);
    }
    world
}

fn resources(random: &mut Random) -> Value {
    let (cores, gib) = (
        pick(random, &[0.25, 0.5, 0.5, 1.0, 1.0, 1.5, 3.0]),
        pick(random, &[0.5, 1.0, 2.0, 6.0]),
    );
    let init = container("init", json!({"cpu": "1.5"}));
    let sidecar = merged(
        container("sidecar", json!({"cpu": "0.5"})),
        json!({"restartPolicy": "Always"}),
    );
    let mut spec = asks(cores, gib);
    match random.random_range(0..16) {
        0 => spec["initContainers"] = json!([init, sidecar]),
        1 => spec["initContainers"] = json!([sidecar, init]),
        2 => {
            spec = merged(
                spec,
                json!({"runtimeClassName": "heavy", "overhead": {"cpu": OVERHEAD}}),
            )
        }
        3 => spec["resources"] = json!({"requests": {"cpu": "3.5"}}),
        4 => spec = asks_gpu(cores, gib),
        5 => spec = asks(9.0, gib),
        6 | 7 => {
            let protocol = pick(random, &["TCP", "TCP", "UDP"]);
            spec["containers"][0]["ports"] =
                json!([{"containerPort": 80, "hostPort": 80, "protocol": protocol}]);
        }
        _ => {}
    }
    spec
}

fn on_nodes(random: &mut Random) -> Value {
    let zone = pick(random, &ZONES);
    let affinity = |rules: &[(&str, &str, &str)]| {
        let terms: Vec<_> = rules.iter().map(|(key, operator, value)| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]})).collect();
        json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
    };
    match random.random_range(0..10) {
        0 => json!({"nodeSelector": {ZONE: zone}}),
        1 => affinity(&[(ZONE, "NotIn", zone)]),
        2 => affinity(&[("cores", "Gt", "4"), (ZONE, "In", zone)]),
        3 => {
            json!({"tolerations": [{"key": "team", "value": pick(random, &["red", "red", "blue"])}]})
        }
        4 => {
            json!({"nodeSelector": {"flavor": "4x32"}, "tolerations": [{"key": pick(random, &["team", "team", "other"]), "operator": "Exists"}]})
        }
        _ => json!({}),
    }
}

fn among_pods(app: &str, random: &mut Random) -> Value {
    let key = pick(random, &[ZONE, HOSTNAME]);
    let namespaces = match random.random_range(0..5) {
        0 => json!({"namespaces": ["one", "two"]}),
        1 => json!({"namespaceSelector": {"matchLabels": {"team": "blue"}}}),
        _ => json!({}),
    };
    let other = pick(random, &APPS);
    let target = merged(term(pick(random, &[app, other]), key), namespaces);
    let mut options = json!({
        "maxSkew": pick(random, &[1, 1, 2]),
        "minDomains": pick(random, &[1, 1, 3]),
        "nodeAffinityPolicy": pick(random, &["Honor", "Honor", "Ignore"]),
        "nodeTaintsPolicy": pick(random, &["Honor", "Ignore"]),
    });
    if random.random_bool(0.3) {
        options["matchLabelKeys"] = json!(["revision"]);
    }
    match random.random_range(0..10) {
        0 => beside(target),
        1 | 2 => apart_from(target),
        3..=5 => spread(app, key, options),
        6 => merged(spread(app, ZONE, options), apart_from(term(app, HOSTNAME))),
        _ => json!({}),
    }
}
