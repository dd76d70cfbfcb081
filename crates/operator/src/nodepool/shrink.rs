//! Removes Nodes that are not needed, in rounds: choose, taint, wait, and choose again. No I/O.
//!
//! A round lives only in memory. After a restart its taints are lifted, and at worst a replacement
//! is left empty, to go like any other empty Node.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use api::node_pool::ConsolidationPolicy;
use cloud::{Event, after, backoff};
use itertools::Itertools;
use jiff::Timestamp;
use planner::{Allow, Candidate, Cluster, Growth, Labels, Shrinkage};

use super::decide::{Facts, Notice};
use super::pool::{Pool, Set};
use super::quota::Quotas;
use super::stage::PoolMachine;
use super::update::has_turn;
use super::workload::{Pod, Workload};
use super::{grow, model};
use crate::fleet::candidate;
use crate::node;

/// The longest pause after setbacks, as a multiple of the first.
const LONGEST_PAUSE: u32 = 24;

/// The namespace and labels by which a pod's successor is known.
type Kin = (String, Arc<Labels>);

#[derive(Clone, Default)]
pub(super) struct Disruptions {
    round: Option<Round>,
    next_look: Timestamp,
    /// Until then only empty Nodes go, since moving pods has just led to no saving.
    paused_until: Timestamp,
    setbacks: u32,
    /// When pods were last moved, and which.
    moved: Option<(Timestamp, HashSet<Kin>)>,
}

#[derive(Clone)]
struct Round {
    /// They are tainted.
    nodes: BTreeSet<String>,
    since: Timestamp,
    /// Cheaper Machines have been added for their pods.
    is_replacing: bool,
}

impl Disruptions {
    pub(super) fn is_tainted(&self, node: &str) -> bool {
        self.round
            .as_ref()
            .is_some_and(|it| it.nodes.contains(node))
    }

    /// When the present round is to be looked at again.
    pub(super) fn wake_at(&self, facts: &Facts) -> Option<Timestamp> {
        let round = self.round.as_ref().filter(|it| !it.is_replacing)?;
        Some(after(round.since, facts.timing.disruption_delay))
    }

    /// Lifts the taints.
    pub(super) fn abandon(&mut self) {
        self.round = None;
    }

    /// The scheduler may place moved pods otherwise than planned. Buying a server for one of them
    /// and moving it again would never end.
    pub(super) fn note_growth(&mut self, growth: &Growth, facts: &Facts, workload: &Workload) {
        let Some((at, moved)) = &self.moved else {
            return;
        };
        let bought: HashSet<_> = growth.nodes.iter().flat_map(|it| &it.pods).collect();
        let is_successor =
            |it: &Arc<Pod>| bought.contains(&it.model.id) && moved.contains(&kin(it));
        if after(*at, facts.timing.node_startup_timeout) <= facts.now {
            self.moved = None;
        } else if !bought.is_empty() && workload.pods.iter().any(is_successor) {
            self.set_back(facts);
        }
    }

    fn set_back(&mut self, facts: &Facts) {
        let first = facts.timing.swap_min_age;
        let longest = first.saturating_mul(LONGEST_PAUSE);
        if after(self.paused_until, longest) <= facts.now {
            self.setbacks = 0;
        }
        self.paused_until = after(facts.now, backoff(first, longest, self.setbacks));
        (self.setbacks, self.moved) = (self.setbacks.saturating_add(1), None);
    }

    /// For a pass in which no placeable pod is pending. `cluster` is built only if it is needed.
    pub(super) fn advance<'a>(
        &mut self,
        pools: &mut [Pool],
        cluster: impl FnOnce(&[Pool]) -> Cluster<'a>,
        facts: &Facts,
        workload: &Workload,
        notices: &mut Vec<Notice>,
    ) {
        if !self.is_due(pools, facts) {
            return;
        }
        self.next_look = after(facts.now, facts.timing.consolidation_interval);
        let candidates = self.candidates(pools, facts, workload, notices);
        let mut found = Shrinkage::default();
        if !candidates.is_empty() {
            let quotas = Quotas::of(pools);
            let planned = model::pools(pools, &quotas, facts.now);
            found = planner::shrink(&cluster(pools), &planned, &quotas.remaining, &candidates);
        }
        let removed = found.removals.iter().map(|it| it.node.clone());
        let swapped = found.swaps.iter().flat_map(|it| it.old.clone());
        let (nodes, is_replacing): (BTreeSet<_>, _) = match self.round.take() {
            None => (removed.chain(swapped).collect(), false),
            Some(round) => {
                if round.is_replacing && found.removals.len() < round.nodes.len() {
                    self.set_back(facts);
                }
                self.carry_out(pools, &found, facts, workload);
                (swapped.collect(), true)
            }
        };
        self.round = (!nodes.is_empty()).then_some(Round {
            nodes,
            since: facts.now,
            is_replacing,
        });
    }

    fn is_due(&self, pools: &[Pool], facts: &Facts) -> bool {
        let timing = &facts.timing;
        match &self.round {
            None => self.next_look <= facts.now,
            Some(round) if round.is_replacing => {
                !pools
                    .iter()
                    .any(|it| it.is_autoscaled() && it.has_any_coming())
                    || after(round.since, timing.node_startup_timeout) <= facts.now
            }
            Some(round) => after(round.since, timing.disruption_delay) <= facts.now,
        }
    }

    fn carry_out(
        &mut self,
        pools: &mut [Pool],
        found: &Shrinkage,
        facts: &Facts,
        workload: &Workload,
    ) {
        let moved: HashSet<_> = (found.removals.iter())
            .flat_map(|it| workload.movable_on(&it.node))
            .map(kin)
            .collect();
        if !moved.is_empty() {
            self.moved = Some((facts.now, moved));
        }
        for set in pools.iter_mut().flat_map(|it| &mut it.sets) {
            for removal in &found.removals {
                let node = removal.node.as_str();
                if let Some(index) = set
                    .machines
                    .iter()
                    .position(|it| it.node_name() == Some(node))
                {
                    let why = match workload.is_empty(node) {
                        true => "its Node is empty",
                        false => "its pods fit on other Nodes",
                    };
                    let pods = workload.on(node).map(|it| it.uid.clone()).collect();
                    set.remove(index, why, Some(pods));
                }
            }
        }
        for swap in &found.swaps {
            let why = format!("as a cheaper Node for the pods of {}", swap.old.join(", "));
            grow::add(pools, &swap.new, 1, &why);
        }
    }

    fn candidates(
        &self,
        pools: &[Pool],
        facts: &Facts,
        workload: &Workload,
        notices: &mut Vec<Notice>,
    ) -> Vec<Candidate> {
        let is_replacing = self.round.as_ref().is_some_and(|it| it.is_replacing);
        // Pods are moved only to Nodes that are there.
        let is_settled = !pools
            .iter()
            .any(|it| it.is_autoscaled() && it.has_any_coming());
        let mut candidates = Vec::new();
        for pool in pools
            .iter()
            .filter(|it| it.is_autoscaled() && it.outage.is_none())
        {
            let policy = pool.object.spec.disruption.consolidation_policy;
            if policy == ConsolidationPolicy::Never {
                continue;
            }
            let may_move = policy == ConsolidationPolicy::WhenEmptyOrUnderutilized
                && is_settled
                && self.paused_until <= facts.now
                && !pool.sets.iter().any(|it| has_turn(&it.wanted));
            for machine in pool.sets.iter().flat_map(unclaimed) {
                let Some((node, name)) = machine.node.as_ref().zip(machine.node_name()) else {
                    continue;
                };
                let quiet_since = workload
                    .last_change(name)
                    .max(machine.member.last_changed());
                let is_quiet = after(quiet_since, pool.policy.consolidate_after) <= facts.now;
                let is_empty = workload.is_empty(name);
                if !(is_quiet || is_replacing)
                    || !(is_empty || may_move)
                    || self.round.is_some() && !self.is_tainted(name)
                {
                    continue;
                }
                if let Some(why) = workload.keeper(node) {
                    let event = Event::normal("Kept", format!("Its NodePool keeps it: {why}"));
                    notices.push(Notice::about(&*machine.member.machine, event));
                    continue;
                }
                let is_old =
                    after(machine.member.created(), facts.timing.swap_min_age) <= facts.now;
                candidates.push(Candidate {
                    node: name.to_owned(),
                    allow: match is_empty {
                        true => Allow::RemoveIfEmpty,
                        false if is_old && !is_replacing => Allow::RemoveOrSwap,
                        false => Allow::Remove,
                    },
                });
            }
        }
        candidates
    }
}

/// The serving Machines that neither a rollout nor somebody who cordoned the Node is at work on.
fn unclaimed(set: &Set) -> impl Iterator<Item = &PoolMachine> {
    let candidates = set
        .machines
        .iter()
        .filter_map(|it| candidate::predecessor(&it.member.machine));
    let being_replaced = candidates.collect_vec();
    set.machines.iter().filter(move |it| {
        it.serves()
            && !it.is_in_rebuild
            && !being_replaced.contains(&it.member.name())
            && !it.node.as_deref().is_some_and(node::is_cordoned)
    })
}

fn kin(pod: &Pod) -> Kin {
    (pod.model.id.namespace.clone(), pod.model.labels.clone())
}
