//! One pass over all pools, since they answer the same pods and may share a quota. No I/O.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use api::node_pool::DISRUPTED_TAINT;
use api::{MachineSet, NodePool, NodePoolStatus};
use cloud::{Event, Providers, after};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ObjectReference};
use kube::{Resource, ResourceExt};
use planner::{Cluster, Growth, OfferingId, PodState};

use super::catalog::Catalog;
use super::grow::{self, Pending};
use super::observe::{Inactive, Observer};
use super::policy::Policy;
use super::pool::{Mark, Pool, Set};
use super::quota::Quotas;
use super::readings::Reading;
use super::shrink::Disruptions;
use super::stage::{self, Stage};
use super::workload::{View, Workload};
use super::{faults, fixed, misfits, model, replace, status, update};
use crate::fleet::Member;
use crate::node;
use crate::runtime::{Key, Timing};

pub(super) struct Facts {
    pub(super) pools: Vec<Arc<NodePool>>,
    pub(super) readings: HashMap<Key, Reading>,
    pub(super) sets: Vec<Arc<MachineSet>>,
    pub(super) members: Vec<Member>,
    /// In name order.
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) workload: View,
    pub(super) providers: Providers,
    pub(super) timing: Timing,
    /// When the controllers started.
    pub(super) started: Timestamp,
    pub(super) now: Timestamp,
}

/// What one pass leaves for the next. None of it is needed to stay within limits and quota.
#[derive(Default)]
pub(super) struct Memory {
    pub(super) pending: Pending,
    pub(super) disruptions: Disruptions,
    /// Since when some pool has been waiting for the cloud's first answer.
    loading_since: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Plan {
    /// Each Node whose taint is to change, and whether it is to have it.
    pub(super) taints: Vec<(Arc<Node>, bool)>,
    pub(super) pools: Vec<PoolPlan>,
    /// All the sets that the plan rests on.
    pub(super) stored: Vec<Arc<MachineSet>>,
    pub(super) notices: Vec<Notice>,
    /// Pending pods by what became of them, unless this pass did not look.
    pub(super) outcomes: Option<BTreeMap<&'static str, usize>>,
    /// Servers may be planned shortly.
    pub(super) wants_quota: bool,
    pub(super) wake_at: Option<Timestamp>,
}

pub(super) struct PoolPlan {
    pub(super) pool: Arc<NodePool>,
    pub(super) sets: Vec<SetChange>,
    pub(super) status: NodePoolStatus,
}

/// The marks are written first.
pub(super) struct SetChange {
    pub(super) marks: Vec<Mark>,
    pub(super) old: Option<Arc<MachineSet>>,
    /// `None` deletes it.
    pub(super) new: Option<MachineSet>,
    pub(super) events: Vec<Event>,
}

/// An Event, and the object that it is about.
pub(super) struct Notice(pub(super) ObjectReference, pub(super) Event);

impl Notice {
    pub(super) fn about(object: &impl Resource<DynamicType = ()>, event: Event) -> Self {
        Self(object.object_ref(&()), event)
    }
}

impl Plan {
    fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |it| it.min(time)));
    }
}

pub(super) fn decide(facts: &Facts, memory: &mut Memory) -> Plan {
    let (mut plan, mut pools, mut is_loading) = (Plan::default(), Vec::new(), false);
    let observer = Observer::new(facts);
    for object in &facts.pools {
        match observer.pool(object, &mut plan.notices) {
            Ok(pool) => pools.push(pool),
            Err(Inactive::Loading) => is_loading = true,
            Err(Inactive::Stuck(reason, message)) => plan.pools.push(PoolPlan {
                pool: object.clone(),
                sets: Vec::new(),
                status: status::of_stuck(object, &reason, message, facts.now),
            }),
        }
    }
    for pool in &mut pools {
        faults::review(pool, facts);
        if let Some(workload) = facts.workload.ready() {
            for set in &mut pool.sets {
                model::learn(set, &facts.providers, workload);
            }
        }
        if !pool.is_autoscaled() {
            fixed::shrink(pool, &facts.workload);
        }
        update::give_turn(pool, facts.now);
        // Before any plan, which counts only on the Machines that have leave.
        replace::allow(pool);
    }

    // A pool that is left out has Machines coming and quota promised, and may be the better choice.
    // But a cloud that does not answer must not hold up the others for long.
    memory.loading_since = is_loading.then(|| memory.loading_since.unwrap_or(facts.now));
    match (memory.loading_since).map(|it| after(it, facts.timing.batch_max)) {
        Some(end) if facts.now < end => plan.wake_by(end),
        _ => resize(&mut pools, facts, memory, &mut plan),
    }

    for pool in &mut pools {
        // A set that grew now would keep a marked Machine in place of a new one.
        pool.sets.iter_mut().for_each(Set::shrink_to_marks);
        replace::allow(pool);
    }

    let sets = pools.iter().flat_map(|it| &it.sets);
    plan.stored = sets.filter_map(|it| it.stored.clone()).collect();
    plan.taints = taints(&pools, facts, &memory.disruptions);
    plan.notices.extend(rival_autoscaler(&pools, facts));
    let quotas = Quotas::of(&pools);
    plan.pools.extend(pools.into_iter().map(|pool| PoolPlan {
        status: status::of(&pool, &quotas, facts),
        pool: pool.object.clone(),
        sets: changes(pool),
    }));
    if !facts.pools.is_empty() {
        // Bars, timeouts and quiet times are all noticed at this beat.
        plan.wake_by(after(facts.now, facts.timing.consolidation_interval));
    }
    plan
}

fn resize(pools: &mut [Pool], facts: &Facts, memory: &mut Memory, plan: &mut Plan) {
    let (mut quotas, workload) = (Quotas::of(pools), facts.workload.ready());
    for pool in pools.iter_mut().filter(|it| !it.is_autoscaled()) {
        fixed::grow(pool, &mut quotas, facts.now);
        if let Some(workload) = workload {
            fixed::rebalance(pool, &mut quotas, workload, facts.now);
        }
    }
    match workload {
        Some(workload) if pools.iter().any(Pool::is_autoscaled) => {
            autoscale(pools, &quotas, facts, workload, memory, plan);
        }
        _ => {
            memory.disruptions.abandon();
            plan.outcomes = Some(BTreeMap::new());
        }
    }
}

fn autoscale(
    pools: &mut [Pool],
    quotas: &Quotas,
    facts: &Facts,
    workload: &Workload,
    memory: &mut Memory,
    plan: &mut Plan,
) {
    let Memory {
        pending,
        disruptions,
        ..
    } = memory;
    if let Some(end) = pending.batch_end(facts, workload) {
        plan.wants_quota = true;
        return plan.wake_by(end);
    }
    let mut growth = Growth::default();
    if grow::has_demand(pools, workload) {
        let given_up = workload.pending().filter(|it| pending.is_given_up(it));
        let given_up: HashSet<_> = given_up.map(|it| &it.model.id).collect();
        let mut cluster = model::cluster(pools, &facts.nodes, workload);
        cluster.pods.retain(|it| !given_up.contains(&it.id));
        let planned = model::pools(pools, quotas, facts.now);
        growth = planner::grow(&cluster, &planned, &quotas.remaining);
    }
    if misfits::review(pools, &growth, pending, facts, workload, &mut plan.notices) {
        return plan.wake_by(facts.now);
    }
    grow::apply(pools, &growth);
    plan.outcomes = Some(grow::outcomes(&growth, pending, workload));
    if pending.answer(pools, &growth, facts, workload, &mut plan.notices) {
        plan.wake_by(after(facts.now, facts.timing.batch_idle));
    }

    disruptions.note_growth(&growth, facts, workload);
    let mut placed = workload
        .pending()
        .filter(|it| growth.placements.contains_key(&it.model.id));
    if !growth.nodes.is_empty() || placed.any(|it| pending.unused_node(it).is_none()) {
        return disruptions.abandon();
    }
    // What is still pending waits for nothing that the pools could give it.
    let cluster = |pools: &[Pool]| {
        let mut cluster = model::cluster(pools, &facts.nodes, workload);
        cluster
            .pods
            .retain(|it| it.state != PodState::Unschedulable);
        cluster
    };
    disruptions.advance(pools, cluster, facts, workload, &mut plan.notices);
    (plan.notices).extend(misfits::give_up_stuck_pods(pools, pending, facts, workload));
    disruptions
        .wake_at(facts)
        .into_iter()
        .for_each(|it| plan.wake_by(it));
}

/// Goes over all Machines, so that no taint outlives a restart or its pool.
fn taints(pools: &[Pool], facts: &Facts, disruptions: &Disruptions) -> Vec<(Arc<Node>, bool)> {
    let departing = pools
        .iter()
        .flat_map(Pool::machines)
        .filter(|it| it.stage == Stage::Departing);
    let departing: HashSet<_> = departing.filter_map(|it| it.node_name()).collect();
    let change = |member: &Member| {
        let node = member.node.clone()?;
        let name = node.name_any();
        let is_going = departing.contains(name.as_str())
            || member.machine.is_deleting()
            || stage::is_marked(&member.machine);
        let has_taint = node::taints(&node)
            .iter()
            .any(|it| it.key == DISRUPTED_TAINT);
        let needs_taint = disruptions.is_tainted(&name) && !member.machine.is_released();
        (!is_going && has_taint != needs_taint).then_some((node, !has_taint))
    };
    facts.members.iter().filter_map(change).collect()
}

fn rival_autoscaler(pools: &[Pool], facts: &Facts) -> Vec<Notice> {
    let own = pools
        .iter()
        .flat_map(|it| &it.sets)
        .map(|it| Key::of(&it.wanted));
    let own: HashSet<_> = own.collect();
    let mut sets = facts.sets.iter();
    let Some(rival) = sets.find(|it| it.is_autoscaled() && !own.contains(&Key::of(&***it))) else {
        return Vec::new();
    };
    let message = format!(
        "MachineSet {} has the cluster autoscaler's bounds, so a pending pod may get a server from \
         both. Move the set into a pool, or keep their pods apart with taints",
        Key::of(&**rival)
    );
    let warn = |it: &Pool| {
        Notice::about(
            &*it.object,
            Event::warning("TwoAutoscalers", message.clone()),
        )
    };
    pools
        .iter()
        .filter(|it| it.is_autoscaled())
        .map(warn)
        .collect()
}

fn changes(pool: Pool) -> Vec<SetChange> {
    let dropped = pool
        .sets
        .iter()
        .map(|it| pool.has_dropped(it))
        .collect_vec();
    let changes = pool
        .sets
        .into_iter()
        .zip(dropped)
        .filter_map(|(set, is_dropped)| change(set, is_dropped));
    // The turn is taken from one set before it is given to the next.
    changes
        .sorted_by_key(|it| it.new.as_ref().is_some_and(update::has_turn))
        .collect()
}

fn change(mut set: Set, is_dropped: bool) -> Option<SetChange> {
    set.finish();
    let is_spent = is_dropped && set.machines.is_empty();
    let is_needed = match &set.stored {
        Some(stored) if stored.is_deleting() => false,
        Some(stored) => is_spent || **stored != set.wanted || !set.marks.is_empty(),
        None => set.replicas > 0,
    };
    // It is emptied first, so that it makes no Machine while it is being deleted.
    let is_empty = set.stored.iter().any(|it| it.spec.replicas == Some(0));
    is_needed.then(|| SetChange {
        marks: set.marks,
        old: set.stored,
        new: (!(is_spent && is_empty)).then_some(set.wanted),
        events: set.events,
    })
}

/// The servers that pools would get if they had none.
#[derive(Debug, Default)]
pub struct Forecast {
    /// One for each server of the pools that have `replicas`.
    pub fixed: Vec<OfferingId>,
    /// Those among them that fall short, and why.
    pub short: Vec<(String, String)>,
    pub growth: Growth,
}

/// Pools whose spec cannot be read are left out.
pub fn forecast(pools: Vec<(NodePool, Catalog)>, mut cluster: Cluster<'_>) -> Forecast {
    let new = |(pool, catalog): (NodePool, Catalog)| {
        let policy = Policy::of(&pool.spec).ok()?;
        Some(Pool::new(pool.into(), policy, catalog.into(), Vec::new()))
    };
    let mut pools = pools.into_iter().filter_map(new).collect_vec();
    // Without sets there is no bar or timeout for the time to bear on.
    let (mut quotas, now) = (Quotas::of(&pools), Timestamp::UNIX_EPOCH);
    let mut forecast = Forecast::default();
    for pool in pools.iter_mut().filter(|it| !it.is_autoscaled()) {
        fixed::grow(pool, &mut quotas, now);
        let servers = pool
            .sets
            .iter()
            .flat_map(|it| std::iter::repeat_n(it.id.clone(), it.replicas));
        forecast.fixed.extend(servers);
        let name = Key::of(&*pool.object).to_string();
        forecast
            .short
            .extend(pool.shortfall.take().map(|(_, why)| (name, why)));
    }
    cluster
        .nodes
        .extend(model::cluster(&pools, &[], &Workload::default()).nodes);
    let planned = model::pools(&pools, &quotas, now);
    forecast.growth = planner::grow(&cluster, &planned, &quotas.remaining);
    forecast
}
