//! The pools and the cluster in the planner's terms. No I/O.

use std::collections::HashMap;
use std::sync::Arc;

use api::names::REVISION_ANNOTATION;
use api::node_pool::DISRUPTED_TAINT;
use cloud::Providers;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use planner::{Cluster, NodeState};

use super::catalog::Offering;
use super::pool::{Pool, Set};
use super::quota::Quotas;
use super::record::ReportedNode;
use super::replace;
use super::stage::{PoolMachine, Stage};
use super::workload::Workload;
use crate::capacity;
use crate::runtime::Key;

/// What a kubelet says of itself, and what is assumed until one has.
const KUBELET_LABELS: [(&str, &str); 2] = [
    ("kubernetes.io/os", "linux"),
    ("kubernetes.io/arch", "amd64"),
];
const MAX_PODS: u32 = 110;

/// The pools that answer pending pods.
pub(super) fn pools(pools: &[Pool], quotas: &Quotas, now: Timestamp) -> Vec<planner::Pool> {
    let autoscaled = pools.iter().filter(|it| it.is_autoscaled());
    autoscaled.map(|it| pool(it, quotas, now)).collect()
}

fn pool(pool: &Pool, quotas: &Quotas, now: Timestamp) -> planner::Pool {
    let (mut limits, breakage) = (pool.room(Set::servers), pool.breakage());
    let mut offerings = Vec::new();
    for set in pool.sets.iter().unique_by(|it| &it.id) {
        let mut offering = offering(pool, set);
        offering.quota = quotas.need(pool, set);
        offering.unavailable = (set.hindrance(now).map(|(_, why)| why)).or(breakage.clone());
        if set.record.bar.is_some() {
            // A limit of its own lets one Machine probe it.
            let probes = format!("Machines that try {} again", set.id);
            limits.insert(probes.clone(), 1);
            offering.limits.insert(probes, 1);
        }
        offerings.push(offering);
    }
    let spec = &pool.object.spec;
    planner::Pool {
        name: Key::of(&*pool.object).to_string(),
        weight: spec.weight,
        min_nodes: spec.min_nodes.unwrap_or(0) as usize,
        limits,
        headroom: pool.policy.headroom.clone(),
        budget: pool.budget(),
        offerings,
    }
}

/// One that is no longer offered costs nothing, so no Node of it is swapped.
fn offering(pool: &Pool, set: &Set) -> planner::Offering {
    let offered = set.offering.as_ref();
    planner::Offering {
        flavor: set.id.flavor.clone(),
        zone: set.id.zone.clone(),
        cost: offered.map_or(0.0, |it| it.cost),
        node: offered
            .map(|it| expected_node(pool, set, it))
            .unwrap_or_default(),
        gpus: (offered.into_iter().flat_map(Offering::gpus))
            .map(|(name, _)| name.to_owned())
            .collect(),
        limits: set.record.size.clone(),
        ..planner::Offering::default()
    }
}

fn expected_node(pool: &Pool, set: &Set, offering: &Offering) -> planner::Node {
    let size = &offering.size;
    let siblings = pool
        .sets
        .iter()
        .filter(|it| it.offering.is_some() && it.id.flavor == set.id.flavor);
    let reported = [set]
        .into_iter()
        .chain(siblings)
        .find_map(|it| it.record.node.clone());
    let reported = reported.unwrap_or_default();

    let bytes = |mib: u64| mib.saturating_mul(1 << 20);
    let (memory, disk) = (
        size.memory_mib,
        size.disk_gib.unwrap_or(0).saturating_mul(1024),
    );
    let estimates = [
        ("cpu", u64::from(size.cpus) * 1000, 100),
        ("memory", bytes(memory), capacity::USABLE_MEMORY_PERCENT),
        (
            "ephemeral-storage",
            bytes(disk),
            capacity::USABLE_DISK_PERCENT,
        ),
    ];
    let max_pods = pool.object.spec.max_pods.unwrap_or(MAX_PODS);
    let mut allocatable = offering.resources.clone().with("pods", max_pods.into());
    for (name, capacity, percent) in estimates {
        let usable = match pool.object.spec.reserved.contains_key(name) {
            true => capacity.saturating_sub(pool.policy.reserved.get(name)),
            false => capacity / 100 * percent,
        };
        allocatable = allocatable.with(name, usable);
    }
    for (name, amount) in &reported.allocatable {
        allocatable = allocatable.with(name, *amount);
    }

    let assumed = KUBELET_LABELS.map(|(key, value)| (key.to_owned(), value.to_owned()));
    let labels = assumed
        .into_iter()
        .chain(capacity::node_labels(&set.wanted, size));
    planner::Node {
        labels: labels.chain(reported.labels).collect(),
        taints: set
            .wanted
            .spec
            .template
            .spec
            .taints
            .iter()
            .map(Into::into)
            .collect(),
        allocatable,
        attach_limits: reported.attach_limits,
        ..planner::Node::default()
    }
}

/// Records what the set's Nodes really offer. That stays true when they have gone.
pub(super) fn learn(set: &mut Set, providers: &Providers, workload: &Workload) {
    let Some((template, provider)) =
        (set.wanted.provider_spec()).and_then(|it| Some((it, providers.for_spec(it)?)))
    else {
        return;
    };
    // Comparing decodes both specs, and most members have the template's very own.
    let is_typical = |it: &&PoolMachine| {
        let machine = &it.member.machine;
        it.stage == Stage::Ready
            && machine.annotations().get(REVISION_ANNOTATION) == set.wanted.revision()
            && (machine.provider_spec()).is_some_and(|it| provider.same_server(it, template))
    };
    let nodes = set
        .machines
        .iter()
        .filter(is_typical)
        .filter_map(|it| it.node.as_ref());
    let least = nodes
        .map(|it| reported(real_node(it, workload)))
        .reduce(|mut least, next| {
            for (ours, theirs) in [
                (&mut least.allocatable, next.allocatable),
                (&mut least.attach_limits, next.attach_limits),
            ] {
                for (name, amount) in theirs {
                    let entry = ours.entry(name).or_insert(amount);
                    *entry = amount.min(*entry);
                }
            }
            least
        });
    if least.is_some() {
        set.record.node = least;
    }
}

fn reported(node: planner::Node) -> ReportedNode {
    let has_some = node.allocatable.iter().filter(|(_, amount)| *amount > 0);
    let mut labels = node.labels.clone();
    labels.retain(|key, _| KUBELET_LABELS.iter().any(|(own, _)| own == key));
    ReportedNode {
        allocatable: has_some
            .map(|(name, amount)| (name.to_owned(), amount))
            .collect(),
        labels,
        attach_limits: node.attach_limits,
    }
}

fn real_node(node: &Node, workload: &Workload) -> planner::Node {
    let model = planner::Node::new(node);
    match workload.csi_nodes.get(&Key::of(node)) {
        Some(csi_node) => model.with_attach_limits(csi_node),
        None => model,
    }
}

/// The name under which the planner knows a Machine.
pub(super) fn name_of(machine: &PoolMachine) -> &str {
    machine.node_name().unwrap_or(machine.member.name())
}

pub(super) fn cluster<'a>(
    pools: &[Pool],
    nodes: &[Arc<Node>],
    workload: &'a Workload,
) -> Cluster<'a> {
    let mut real: HashMap<_, _> = (nodes.iter())
        .map(|it| (it.name_any(), real_node(it, workload)))
        .collect();
    let mut nodes = Vec::new();
    for pool in pools {
        for set in &pool.sets {
            add_nodes(pool, set, &mut real, &mut nodes);
        }
    }
    nodes.extend(real.into_values());
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Cluster {
        pods: workload.pods.iter().map(|it| &it.model).collect(),
        nodes,
        daemon_sets: workload.daemon_sets.iter().map(|it| &**it).collect(),
        storage: workload.storage.clone(),
        namespaces: workload.namespaces.clone(),
    }
}

/// Moves the set's Nodes from `real` to `nodes`, and adds those that are still to come.
fn add_nodes(
    pool: &Pool,
    set: &Set,
    real: &mut HashMap<String, planner::Node>,
    nodes: &mut Vec<planner::Node>,
) {
    if set.replicas == 0 && set.machines.is_empty() {
        return;
    }
    let id = pool.is_autoscaled().then(|| set.id.clone());
    let offering = set.offering.is_some().then(|| offering(pool, set));
    let coming = |name: &str| {
        Some(planner::Node {
            offering: id.clone(),
            ..offering.as_ref()?.coming(&set.id.pool, name)
        })
    };
    for machine in &set.machines {
        // A candidate is there for the pods of the Node that it replaces.
        if machine.stays() && machine.stage == Stage::Coming && offering.is_some() {
            machine.node_name().and_then(|it| real.remove(it));
            nodes.extend(coming(name_of(machine)));
        } else if let Some(mut node) = machine.node_name().and_then(|it| real.remove(it)) {
            node.state = match machine.stage {
                Stage::Ready => NodeState::Ready,
                Stage::Coming | Stage::Unready => NodeState::Unready,
                Stage::Departing => NodeState::Departing,
            };
            node.offering = id.clone().filter(|_| !machine.is_candidate);
            // Lifting it is better than buying a server.
            node.taints.retain(|it| it.key != DISRUPTED_TAINT);
            nodes.push(node);
        }
    }
    let name = set.wanted.name_any();
    nodes.extend(
        (replace::held(set)..set.uncreated()).filter_map(|it| coming(&format!("{name}/{it}"))),
    );
}
