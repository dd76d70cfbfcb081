//! Sizes the sets of a pool that has `replicas`: spread over the zones, around those that are
//! full, and back again, new before old. No I/O.

use std::cmp::Reverse;

use api::node_pool::ConsolidationPolicy;
use itertools::Itertools;
use jiff::Timestamp;

use super::pool::{Pool, Set, lacking, subtract};
use super::quota::Quotas;
use super::stage::{PoolMachine, Stage};
use super::update::has_turn;
use super::workload::{View, Workload};

/// Adds what the pool lacks.
pub(super) fn grow(pool: &mut Pool, quotas: &mut Quotas, now: Timestamp) {
    let wanted = pool.object.spec.replicas.unwrap_or(0) as usize;
    let before = pool.sets.iter().map(|it| it.replicas).collect_vec();
    while pool.replicas() < wanted {
        match best_set(pool, quotas, now) {
            Ok(index) => take(pool, index, quotas),
            Err((reason, why)) => {
                let message = format!("{} more cannot be made: {why}", wanted - pool.replicas());
                pool.shortfall = Some((reason, message));
                break;
            }
        }
    }
    announce(pool, &before, "to reach the pool's replicas");
}

/// Removes what the pool has too many. A Node that serves stays until the rest are enough.
pub(super) fn shrink(pool: &mut Pool, workload: &View) {
    let wanted = pool.object.spec.replicas.unwrap_or(0) as usize;
    while pool.replicas() > wanted {
        let ready = pool.ready();
        let Some((index, machine)) = first_to_go(pool, workload.ready()) else {
            return;
        };
        let Some(set) = pool.sets.get_mut(index) else {
            return;
        };
        let Some(machine) = machine else {
            set.replicas -= 1;
            continue;
        };
        let serves = set.machines.get(machine).is_some_and(PoolMachine::serves);
        if serves && (ready <= wanted || matches!(workload, View::Loading)) {
            return;
        }
        set.remove(machine, "the pool has more Machines than replicas", None);
    }
}

/// Adds one Machine where the pool has too few, so that [`shrink`] removes one where it has too
/// many. That leaves no state to lose: a move is a pool with one Machine more than `replicas`.
pub(super) fn rebalance(pool: &mut Pool, quotas: &mut Quotas, workload: &Workload, now: Timestamp) {
    let wanted = pool.object.spec.replicas.unwrap_or(0) as usize;
    let is_at_rest = pool.replicas() == wanted
        && pool.ready() == wanted
        && pool.machines().count() == wanted
        && !pool.sets.iter().any(|it| has_turn(&it.wanted));
    let policy = pool.object.spec.disruption.consolidation_policy;
    if policy == ConsolidationPolicy::Never
        || !is_at_rest
        || pool.outage.is_some()
        || pool.budget() == 0
    {
        return;
    }
    let Ok(index) = best_set(pool, quotas, now) else {
        return;
    };
    let fewest = pool.sets.get(index).map_or(0, |it| in_zone(pool, it));
    let gives = |set: &Set| {
        (pool.has_dropped(set) || in_zone(pool, set) > fewest + 1)
            && set.machines.iter().any(|it| may_move(it, Some(workload)))
    };
    if pool.sets.iter().any(gives) {
        let before = pool.sets.iter().map(|it| it.replicas).collect_vec();
        take(pool, index, quotas);
        announce(pool, &before, "to take the place of a Machine elsewhere");
    }
}

/// The cheapest offering of the zone with the fewest Machines, or why there is none.
fn best_set(pool: &Pool, quotas: &Quotas, now: Timestamp) -> Result<usize, (&'static str, String)> {
    const UNAVAILABLE: &str = "OfferingUnavailable";
    if let Some(why) = pool.breakage() {
        return Err((UNAVAILABLE, why));
    }
    let has_gpus = |it: &Set| it.offering.iter().any(|it| it.gpus().next().is_some());
    let offered = (pool.sets.iter().enumerate()).filter(|(_, it)| it.offering.is_some());
    let offered = offered.unique_by(|(_, it)| &it.id).collect_vec();
    // A full zone is no reason to buy a GPU.
    let only_gpus = offered.iter().all(|(_, it)| has_gpus(it));
    let cost = |it: &Set| it.offering.as_ref().map_or(0.0, |it| it.cost);
    let room = pool.room(Set::servers);
    let judge = |(index, set): (usize, &Set)| {
        if let Some((_, why)) = set.hindrance(now) {
            Err((UNAVAILABLE, format!("{} is unavailable: {why}", set.id)))
        } else if let Some(name) = lacking(&room, &set.record.size) {
            Err((
                "LimitReached",
                format!("the pool has reached its limit of {name}"),
            ))
        } else if let Some(name) = lacking(&quotas.remaining, &quotas.need(pool, set)) {
            Err((
                "QuotaExceeded",
                format!("the quota of {name} has no room for {}", set.id),
            ))
        } else {
            Ok(index)
        }
    };
    let (usable, refused): (Vec<_>, Vec<_>) = (offered.into_iter())
        .filter(|(_, it)| only_gpus || !has_gpus(it))
        .sorted_by(|(_, a), (_, b)| {
            (in_zone(pool, a).cmp(&in_zone(pool, b))).then(cost(a).total_cmp(&cost(b)))
        })
        .map(judge)
        .partition_result();
    usable.first().copied().ok_or_else(|| {
        let none = (UNAVAILABLE, "no flavor of the pool can be had".to_owned());
        refused.into_iter().next().unwrap_or(none)
    })
}

fn take(pool: &mut Pool, index: usize, quotas: &mut Quotas) {
    let need = pool.sets.get(index).map(|it| quotas.need(pool, it));
    subtract(&mut quotas.remaining, &need.unwrap_or_default(), 1);
    if let Some(set) = pool.sets.get_mut(index) {
        set.replicas += 1;
    }
}

fn announce(pool: &mut Pool, before: &[usize], why: &str) {
    for (set, &before) in pool.sets.iter_mut().zip(before) {
        if set.replicas > before {
            set.announce_growth(set.replicas - before, why);
        }
    }
}

/// A set, and one of its Machines or else one that it has yet to make.
fn first_to_go(pool: &Pool, workload: Option<&Workload>) -> Option<(usize, Option<usize>)> {
    let ranked = pool.sets.iter().enumerate().flat_map(|(index, set)| {
        let place = (pool.has_dropped(set), in_zone(pool, set));
        let uncreated = (set.uncreated() > 0).then_some((
            (false, true, false, place, true, Reverse(0), Timestamp::MAX),
            (index, None),
        ));
        let staying = set.machines.iter().enumerate().filter(|(_, it)| it.stays());
        let machines = staying.map(move |(position, it)| {
            let pods = workload
                .zip(it.node_name())
                .map(|(all, node)| all.movable_on(node).count());
            let rank = (
                it.member.is_marked_to_go(),
                may_move(it, workload),
                it.stage == Stage::Unready,
                place,
                it.stage == Stage::Coming,
                Reverse(pods.unwrap_or(0)),
                it.member.created(),
            );
            (rank, (index, Some(position)))
        });
        uncreated.into_iter().chain(machines)
    });
    ranked.max().map(|(_, found)| found)
}

fn may_move(machine: &PoolMachine, workload: Option<&Workload>) -> bool {
    let Some((workload, node)) = workload.zip(machine.node.as_ref()) else {
        return true;
    };
    let mut pods = workload.movable_on(machine.node_name().unwrap_or_default());
    workload.keeper(node).is_none() && !pods.any(|it| workload.storage.ties(&it.model))
}

fn in_zone(pool: &Pool, of: &Set) -> usize {
    let sets = pool.sets.iter().filter(|it| it.id.zone == of.id.zone);
    sets.map(|it| it.replicas).sum()
}
