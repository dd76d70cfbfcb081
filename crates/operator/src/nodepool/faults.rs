//! Removes Machines that will be of no use, and keeps track of what that says about their
//! offering. No I/O.

use api::condition::{INSTANCE_EXISTS, INSTANCE_READY, whole_seconds};
use cloud::{Event, Failure, Reason, after, backoff};
use itertools::Itertools;
use jiff::Timestamp;

use super::decide::Facts;
use super::pool::{Pool, Set};
use super::record::{Bar, Lack};
use super::stage::{PoolMachine, Stage};
use super::update::has_turn;
use crate::fleet::candidate;
use crate::node;

/// A cause is kept in an annotation, and the Machine's Events have the whole of it.
const LONGEST_CAUSE: usize = 300;

enum Fault {
    NoRoom(Lack),
    Useless(String),
    /// It lacks what it was made for, and runs other pods.
    Lacking(String),
    /// It says nothing about the offering.
    Lost,
}

pub(super) fn review(pool: &mut Pool, facts: &Facts) {
    let has_server = |it: &PoolMachine| it.member.machine.provider_id().is_some();
    let frees_quota = (pool.machines()).any(|it| it.stage == Stage::Departing && has_server(it));
    let is_outage = pool.outage.is_some();
    let dropped = pool
        .sets
        .iter()
        .map(|it| pool.has_dropped(it))
        .collect_vec();
    for (set, is_dropped) in pool.sets.iter_mut().zip(dropped) {
        forgive(set, facts);
        // A rollout must see its own failures, or it would take one serving Machine after another.
        let is_rolling = set.stored.as_deref().is_some_and(has_turn);
        let is_ours = |it: &PoolMachine| {
            let machine = &it.member.machine;
            (it.stays() || it.is_marked && !machine.is_deleting())
                && !(is_rolling && candidate::awaited(machine).is_some())
        };
        let machines = set
            .machines
            .iter()
            .enumerate()
            .filter(|(_, it)| is_ours(it));
        let faults = machines.filter_map(|(index, it)| Some((index, fault(it, is_outage, facts)?)));
        for (index, fault) in faults.collect_vec() {
            match fault {
                Fault::NoRoom(Lack::Quota) if frees_quota => {}
                Fault::NoRoom(lacks) => bar(set, index, lacks, facts),
                Fault::Lost => set.remove(index, "its server is gone", None),
                Fault::Lacking(cause) => drop(strike(set, index, &cause, facts)),
                Fault::Useless(cause) => {
                    strike(set, index, &cause, facts);
                    set.remove(index, &cause, None);
                }
            }
        }
        if is_dropped {
            replace_nothing(set);
        }
    }
}

fn fault(it: &PoolMachine, is_outage: bool, facts: &Facts) -> Option<Fault> {
    let (member, timeout) = (&it.member, facts.timing.node_startup_timeout);
    // While no operator ran, no certificate was approved and no Node was linked.
    let is_overdue = |since: Timestamp| after(since.max(facts.started), timeout) <= facts.now;
    // A failure is final, and would take up the pool's limits for ever.
    if member.has_failed() && member.machine.node_name().is_some() {
        let exists = member.machine.condition(INSTANCE_EXISTS);
        return exists.is_none_or(|it| !it.is_true()).then_some(Fault::Lost);
    }
    if it.is_in_rebuild {
        return None;
    }
    if let Some(node) = &member.node {
        // What goes wrong later in a Node's life is for a health check.
        let joined = member.joined_at()?;
        let is_recent = facts.now < after(joined, timeout.saturating_mul(2));
        let was_never_ready = node::ready_changed(node)
            .is_none_or(|changed| changed <= after(joined, facts.timing.node_grace));
        let is_idle = (facts.workload.ready())
            .is_some_and(|all| all.is_empty(it.node_name().unwrap_or_default()));
        let lacks = (it.lacks.clone()).filter(|_| is_recent && is_overdue(joined))?;
        return match (is_idle, node::is_ready(node)) {
            (true, is_ready) => (is_ready || was_never_ready).then_some(Fault::Useless(lacks)),
            (false, is_ready) => is_ready.then_some(Fault::Lacking(lacks)),
        };
    }
    if member.machine.node_name().is_some() || it.node.is_some() {
        return None;
    }
    let server = member.machine.condition(INSTANCE_READY);
    let says = |reason: &str| server.is_some_and(|it| it.has_reason(reason));
    if member.machine.provider_id().is_none() {
        if says(Failure::InsufficientResources.as_str()) || says(&Reason::NoCapacity.name()) {
            return Some(Fault::NoRoom(Lack::Host));
        } else if says(&Reason::WaitingForQuota.name()) {
            return Some(Fault::NoRoom(Lack::Quota));
        }
    }
    let is_late = match server {
        Some(up) if up.is_true() => is_overdue(up.last_transition_time),
        _ => {
            // During an outage, every Machine waits for what no offering is to blame for.
            let is_blocked =
                [Reason::WaitingForInput, Reason::NameTaken].map(|it| says(&it.name()));
            (says(&Reason::BootOverdue.name()) || is_blocked.contains(&true) && !is_outage)
                && is_overdue(member.created())
        }
    };
    let obstacle = member
        .own_obstacle()
        .filter(|_| is_late || member.has_failed())?;
    Some(Fault::Useless(format!("it never joined: {obstacle}")))
}

fn bar(set: &mut Set, index: usize, lacks: Lack, facts: &Facts) {
    let timing = &facts.timing;
    let (why, first, longest) = match lacks {
        Lack::Host => (
            "no host took its server",
            timing.capacity_ttl,
            timing.capacity_ttl_max,
        ),
        Lack::Quota => (
            "the cloud has no quota for it",
            timing.quota_trial_interval,
            timing.capacity_ttl,
        ),
    };
    set.remove(index, why, None);
    // Machines that were asked for together fail together, and count once.
    let earlier = set.record.bar.as_ref();
    if earlier.is_some_and(|it| facts.now < it.until) {
        return;
    }
    let count = earlier
        .filter(|it| it.lacks == lacks)
        .map_or(0, |it| it.count);
    set.record.bar = Some(Bar {
        lacks,
        count: count.saturating_add(1),
        until: after(facts.now, backoff(first, longest.max(first), count)),
    });
    announce(set, "OfferingBarred", facts.now);
}

/// Counts the Machine at `index` against its offering, and tells whether that is news.
pub(super) fn strike(set: &mut Set, index: usize, cause: &str, facts: &Facts) -> bool {
    let Some(name) = set
        .machines
        .get(index)
        .map(|it| it.member.name().to_owned())
    else {
        return false;
    };
    let mut counted = set.record.strikes.iter().flat_map(|it| &it.machines);
    if set.record.breakage().is_some() || counted.any(|it| *it == name) {
        return false;
    }
    let strikes = set.record.strikes.get_or_insert_default();
    strikes.cause = format!("{name}: {cause}")
        .chars()
        .take(LONGEST_CAUSE)
        .collect();
    strikes.machines.push(name);
    strikes.last = whole_seconds(facts.now);
    strikes.until = after(facts.now, facts.timing.broken_ttl);
    if set.record.breakage().is_some() {
        announce(set, "OfferingBroken", facts.now);
    }
    true
}

fn announce(set: &mut Set, reason: &'static str, now: Timestamp) {
    if let Some((_, why)) = set.hindrance(now) {
        let message = format!("{} is unavailable: {why}", set.id);
        set.events.push(Event::warning(reason, message));
    }
}

/// Ends a bar or a run of strikes that a later Machine has disproved, or that is out of date.
fn forgive(set: &mut Set, facts: &Facts) {
    let (machines, now) = (&set.machines, facts.now);
    set.record.bar.take_if(|bar| {
        let is_probe = |it: &PoolMachine| {
            it.member.created() >= whole_seconds(bar.until)
                && it.member.machine.provider_id().is_some()
        };
        let is_old = after(bar.until, facts.timing.capacity_ttl_max) <= now;
        machines.iter().any(is_probe)
            || is_old && machines.iter().all(|it| it.stage != Stage::Coming)
    });
    let is_broken = set.record.breakage().is_some();
    set.record.strikes.take_if(|strikes| {
        let is_of_use = |it: &PoolMachine| {
            let node = it.node_name().unwrap_or_default();
            it.serves()
                && it.lacks.is_none()
                && it.member.joined_at() > Some(strikes.last)
                && facts
                    .workload
                    .ready()
                    .is_some_and(|all| !all.is_empty(node))
        };
        strikes.until <= now || !is_broken && machines.iter().any(is_of_use)
    });
}

/// The set of a flavor or zone that has left the spec would replace its Machines for ever.
fn replace_nothing(set: &mut Set) {
    set.replicas -= set.uncreated();
    let is_new = |it: &PoolMachine| it.stays() && it.stage == Stage::Coming && it.node.is_none();
    for index in set.machines.iter().positions(is_new).collect_vec() {
        set.remove(index, "its flavor or zone is no longer in the pool", None);
    }
}
