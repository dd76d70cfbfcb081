//! The planner alone, on 30,000 pods that fill about 1,000 Nodes.

use std::time::Instant;

use itertools::{Itertools, iproduct};
use planner::{
    Allow, Amounts, Candidate, Cluster, Interner, Node, NodeState, Offering, Pod, PodId, PodState,
    Pool, Target, grow, shrink,
};
use testbed::json;
use testbed::workload::{App, Flavor};

use super::Figures;
use super::pods::template;
use super::size::{NODES, PODS_A_NODE};
use super::stage::{Stage, ZONES};

const REPLICAS: usize = 100;

pub(super) fn run(stage: Stage) -> Figures {
    let (pools, quota) = ([pool()], Amounts::new());
    let mut pods = pods(stage.setup.scaled(NODES * PODS_A_NODE / REPLICAS));
    let timed = |what: &str, began: Instant| {
        stage.note(
            format!("Planning 30,000 pods: {what}, s"),
            began.elapsed().as_secs_f64(),
        )
    };

    let began = Instant::now();
    let growth = grow(&cluster(&pods, &[]), &pools, &quota);
    timed("all pending, from zero", began);
    assert_eq!(growth.placements.len(), pods.len());
    stage.note("Planning 30,000 pods: Nodes", growth.nodes.len() as f64);

    let name = |index| format!("node-{index}");
    let nodes = growth.nodes.iter().enumerate().map(|(index, node)| {
        let mut offerings = pools[0].offerings.iter();
        let offering = offerings.find(|it| it.id(&pools[0].name) == node.offering);
        offering
            .expect("an offering")
            .coming(&pools[0].name, &name(index))
    });
    let mut nodes = nodes.collect_vec();
    let began = Instant::now();
    let again = grow(&cluster(&pods, &nodes), &pools, &quota);
    timed("all pending, while their Nodes boot", began);
    assert_eq!(again.nodes, []);

    for pod in &mut pods {
        if let Target::Planned(index) = growth.placements[&pod.id] {
            pod.state = PodState::Bound(name(index));
        }
    }
    for node in &mut nodes {
        node.state = NodeState::Ready;
    }
    let candidate = |node: &Node| Candidate {
        node: node.name.clone(),
        allow: Allow::RemoveOrSwap,
    };
    let candidates = nodes.iter().map(candidate).collect_vec();
    for (step, what) in [
        (1, "consolidation of full Nodes"),
        (2, "consolidation after half have gone"),
    ] {
        let pods = pods.iter().step_by(step).cloned().collect_vec();
        let began = Instant::now();
        let shrinkage = shrink(&cluster(&pods, &nodes), &pools, &quota, &candidates);
        timed(what, began);
        assert!(step == 1 || !shrinkage.removals.is_empty());
    }
    stage.figures()
}

fn cluster<'a>(pods: &'a [Pod], nodes: &[Node]) -> Cluster<'a> {
    Cluster {
        pods: pods.iter().collect(),
        nodes: nodes.to_vec(),
        ..Cluster::default()
    }
}

fn pool() -> Pool {
    let offerings = iproduct!(Flavor::ALL, ZONES)
        .filter(|(it, _)| it.gpus == 0)
        .map(|(flavor, zone)| {
            let bytes = (flavor.gib << 30) / 100 * Flavor::USABLE_MEMORY_PERCENT;
            let node = Node {
                labels: [("topology.kubernetes.io/zone".into(), zone.into())].into(),
                allocatable: [
                    ("cpu", flavor.cpus * 1000),
                    ("memory", bytes),
                    ("pods", 110),
                ]
                .into_iter()
                .collect(),
                ..Node::default()
            };
            Offering {
                flavor: flavor.name(),
                zone: Some(zone.into()),
                cost: flavor.cost(),
                node,
                ..Offering::default()
            }
        });
    Pool {
        name: "general".into(),
        budget: NODES / 10,
        offerings: offerings.collect(),
        ..Pool::default()
    }
}

/// A fifth of the Deployments are spread over zones, and one in eleven keeps its pods on separate Nodes.
fn pods(deployments: usize) -> Vec<Pod> {
    let (mut interner, mut pods) = (Interner::default(), Vec::new());
    for index in 0..deployments {
        let name = format!("app{index}");
        let cpus = [0.125, 0.125, 0.25, 0.25, 0.5, 0.5, 2.0][index % 7];
        let app = App::new(REPLICAS, cpus, cpus * [1.0, 2.0, 4.0, 8.0][index % 4]);
        let mut template = template(&name, app, index % 5 == 0);
        if index % 11 == 0 {
            let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}});
            template["spec"]["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        let template = serde_json::from_value(template).expect("a pod template");
        for replica in 0..REPLICAS {
            let id = PodId {
                namespace: "default".into(),
                name: format!("{name}-{replica}"),
            };
            pods.push(Pod::from_template(id, &template, &mut interner));
        }
    }
    pods
}
