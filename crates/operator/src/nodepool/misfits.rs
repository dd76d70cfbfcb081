//! A real Node may differ from the planned one, and then the same purchase would be planned for
//! ever. This finds whose fault that is: the offering's, or one pod's. No I/O.

use std::collections::{HashMap, HashSet};

use api::node_pool::DISRUPTED_TAINT;
use cloud::after;
use itertools::Itertools;
use kube::ResourceExt;
use planner::{Growth, Headroom, Purpose, Target};

use super::decide::{Facts, Notice};
use super::faults::strike;
use super::grow::Pending;
use super::model::name_of;
use super::pool::Pool;
use super::stage::{PoolMachine, Stage};
use super::workload::Workload;
use crate::node;

/// A Node that the scheduler would not put a pod on goes in time, and must not be bought again.
pub(super) fn give_up_stuck_pods(
    pools: &[Pool],
    pending: &mut Pending,
    facts: &Facts,
    workload: &Workload,
) -> Vec<Notice> {
    let departing = (pools.iter().flat_map(Pool::machines))
        .filter(|it| it.stage == Stage::Departing && it.is_marked);
    let departing: HashSet<_> = departing.map(name_of).collect();
    let give_up = |pod| {
        let node = (pending.unused_node(pod)).filter(|it| departing.contains(it))?;
        let why = format!("the scheduler did not put the pod on Node {node}, which had room");
        Some(pending.give_up(pod, &why, facts))
    };
    workload.pending().filter_map(give_up).collect()
}

/// Looks at the Nodes that stay empty while their flavor is planned again. Tells whether it found
/// a fault, which makes the plan void.
pub(super) fn review(
    pools: &mut [Pool],
    growth: &Growth,
    pending: &mut Pending,
    facts: &Facts,
    workload: &Workload,
    notices: &mut Vec<Notice>,
) -> bool {
    let awaited: HashSet<_> = (growth.placements.values())
        .filter_map(|it| match it {
            Target::Node(name) => Some(name.as_str()),
            Target::Planned(_) => None,
        })
        .collect();
    let is_unused = |it: &PoolMachine| {
        let timeout = facts.timing.node_startup_timeout;
        let is_new = (it.member.joined_at()).is_some_and(|at| facts.now < after(at, timeout));
        it.serves() && is_new && workload.is_empty(name_of(it)) && !awaited.contains(name_of(it))
    };
    let (mut found, mut faultless) = (false, HashMap::new());
    for pool in pools {
        for set in &mut pool.sets {
            let again = growth.nodes.iter().filter(|it| {
                it.purpose != Purpose::MinNodes
                    && (&it.offering.pool, &it.offering.flavor) == (&set.id.pool, &set.id.flavor)
            });
            let again = again.collect_vec();
            let headroom = (pool.policy.headroom.as_ref())
                .filter(|_| again.iter().any(|it| it.purpose == Purpose::Headroom));
            let unused = (set.machines.iter().enumerate())
                .filter(|(_, it)| !again.is_empty() && is_unused(it))
                .map(|(index, it)| (index, name_of(it).to_owned(), fault(it, headroom, workload)));
            for (index, name, fault) in unused.collect_vec() {
                match fault {
                    Some(cause) => found |= strike(set, index, &cause, facts),
                    None => drop(faultless.insert(name, set.id.clone())),
                }
            }
        }
    }
    for pod in workload.pending() {
        if let Some((node, id)) =
            (pending.machine_for(pod)).and_then(|it| faultless.get_key_value(it))
            && let Some(Target::Planned(index)) = growth.placements.get(&pod.model.id)
            && let Some(again) = growth.nodes.get(*index).map(|it| &it.offering)
            && (&again.pool, &again.flavor) == (&id.pool, &id.flavor)
        {
            let why = format!(
                "the pod does not fit Node {node}, which was made for it. That Node may have \
                 labels that the pool's template and zones do not state"
            );
            notices.push(pending.give_up(pod, &why, facts));
            found = true;
        }
    }
    found
}

/// What makes the Node unlike the one that was planned, for any pod or for the `headroom`.
fn fault(it: &PoolMachine, headroom: Option<&Headroom>, workload: &Workload) -> Option<String> {
    let node = it.node.as_deref()?;
    let planned = &it.member.machine.spec.taints;
    let unforeseen = node::taints(node).iter().find(|taint| {
        taint.effect != "PreferNoSchedule"
            && taint.key != DISRUPTED_TAINT
            && !taint.key.starts_with("node.kubernetes.io/")
            && planned.iter().all(|it| it.key != taint.key)
    });
    if let Some(taint) = unforeseen {
        return Some(format!(
            "its Node has the taint {}, which is in neither the template nor startupTaints",
            taint.key
        ));
    }
    let (allocatable, name) = (planner::Node::new(node).allocatable, node.name_any());
    let (resource, _) = headroom?.requests.iter().find(|&(resource, wanted)| {
        let used = workload
            .on(&name)
            .map(|it| it.model.shape.requests.get(resource));
        used.fold(wanted, u64::saturating_add) > allocatable.get(resource)
    })?;
    Some(format!(
        "its DaemonSets leave too little {resource} for the headroom"
    ))
}
