//! Chooses a plan's actions. No I/O.

use std::collections::HashSet;
use std::time::Duration;

use cloud::{after, between};
use itertools::Itertools;
use jiff::Timestamp;

use super::budget::{Budget, Order};
use super::change::Method;
use super::decide::{Action, Facts, Plan};
use super::groups::{Groups, Pair, Pairing, waits};
use super::{hooks, rebuilding, stall};
use crate::fleet::breaker::Breaker;
use crate::fleet::edit::is_too_early;
use crate::fleet::{Member, candidate};
use crate::rebuild::{self, Stage};

/// Undoes what is no longer wanted. That is free, so nothing holds it back.
pub(super) fn tidy<'a>(groups: &Groups<'a, '_>, pairing: &Pairing<'a>, plan: &mut Plan<'a>) {
    let may_touch = |it: &&'a Member| groups.may_touch(it);
    let unfit = groups.unfit.iter().copied().filter(may_touch);
    plan.actions.extend(unfit.map(Action::Discard));
    let spare = pairing.spare.iter().copied().filter(may_touch);
    plan.actions.extend(spare.map(Action::Withdraw));
    let marked = groups
        .members()
        .filter(|it| is_marked(it))
        .filter(may_touch);
    plan.actions.extend(marked.map(Action::Unmark));
    for &Pair { candidate, old } in &pairing.pairs {
        if candidate::predecessor(&candidate.machine) != Some(old.name()) && may_touch(&candidate) {
            plan.actions.push(Action::Reassign { candidate, old });
        }
    }
    let needed: HashSet<_> = groups.still_needed().iter().map(|it| it.name()).collect();
    let unneeded = hooked(groups.facts).filter(|it| !needed.contains(it.name()));
    plan.actions.extend(unneeded.map(Action::LiftHooks));
}

/// A failed Machine stays until its successor may be made, so that its cause can be read.
pub(super) fn discard_failed<'a>(
    groups: &Groups<'a, '_>,
    pairing: &Pairing<'a>,
    breaker: &Breaker,
    plan: &mut Plan<'a>,
) {
    let due = retries(groups, breaker).filter(|(_, time)| *time <= groups.facts.now);
    let outdated = pairing
        .unpaired
        .iter()
        .copied()
        .filter(|it| it.has_failed());
    // A surplus is the set's to remove first, and may well be the same Machines.
    let has_surplus = groups.members().count() > groups.replicas;
    let failed = (due.map(|(it, _)| it).chain(outdated))
        .filter(|it| !has_surplus || candidate::is_candidate(&it.machine))
        .filter(|it| groups.may_touch(it));
    plan.actions.extend(failed.map(Action::Discard));
}

/// The failed Machines of the template, and when each is tried again.
pub(super) fn retries<'a>(
    groups: &Groups<'a, '_>,
    breaker: &Breaker,
) -> impl Iterator<Item = (&'a Member, Timestamp)> {
    let delays = groups.facts.delays;
    let next_trial = breaker.is_open().then(|| breaker.next_trial(delays));
    let candidates = groups.candidates.iter().map(move |&it| {
        let earliest = after(stall::failed_at(it), delays.min);
        (it, next_trial.map_or(earliest, |time| time.max(earliest)))
    });
    // The set replaces a member, and OpenShift's has no breaker. A held Machine is in a hurry: the
    // delay is as long as it had waited for this attempt, and so doubles.
    let held_since = groups
        .held
        .iter()
        .filter_map(|it| it.machine.deleted_at())
        .min();
    let members = stall::replacements(groups).map(move |it| {
        let waited = held_since.map_or(Duration::MAX, |since| between(since, it.created()));
        (
            it,
            after(stall::failed_at(it), waited.max(delays.min).min(delays.max)),
        )
    });
    candidates.chain(members).filter(|(it, _)| it.has_failed())
}

/// Replaces and rebuilds, which share one budget.
pub(super) fn replace<'a>(
    groups: &Groups<'a, '_>,
    pairing: &Pairing<'a>,
    is_open: bool,
    breaker: &mut Breaker,
    plan: &mut Plan<'a>,
) {
    let (now, max_surge) = (groups.facts.now, groups.settings.max_surge);
    let pairs = pairing
        .pairs
        .iter()
        .filter(|it| groups.may_touch(it.candidate));
    let (waiting, surging): (Vec<Pair<'_>>, Vec<_>) = pairs.partition(|it| waits(it.candidate));
    let swap = |pair: Pair<'a>| {
        let Pair { candidate, old } = pair;
        (groups.swap_held_until(pair).is_none()).then_some(Action::Swap { candidate, old })
    };
    for (place, &pair) in surging.iter().enumerate() {
        let candidate = pair.candidate;
        if groups.is_proved(candidate) && groups.method(candidate).is_none() {
            // A step that began in the window may end after it, but not days later.
            if is_open || !groups.is_overdue(candidate) {
                plan.actions.extend(swap(pair));
            }
        } else if place >= max_surge {
            plan.actions.push(Action::Withdraw(candidate));
        }
    }

    let is_in_doubt = plan.stall.is_some() || breaker.is_open() || groups.is_outage;
    let mut budget = Budget::new(
        groups,
        surging.len(),
        is_in_doubt || groups.proved.is_empty(),
    );
    // Without surge, taking a Machine is the only way to the Node that closes the breaker.
    let can_surge = max_surge > 0 && groups.to_update(Method::Replace).next().is_some();
    if plan.stall.is_some() || breaker.is_open() && can_surge {
        budget.unavailable = 0;
    }
    if breaker.is_open() && breaker.next_trial(groups.facts.delays) > now {
        budget.surge = 0;
    }
    // A surplus is the set's to remove first.
    let may_start = is_open && groups.members().count() <= groups.replicas;
    for pair in waiting {
        match may_start && budget.take_break_first(groups, pair.old) {
            true => plan.actions.extend(swap(pair)),
            false => plan.actions.push(Action::Withdraw(pair.candidate)),
        }
    }
    if may_start {
        rebuilding::begin(groups, &mut budget, plan);
    }
    for &old in pairing
        .unpaired
        .iter()
        .filter(|it| may_start && !it.has_failed())
    {
        if let Some(order) = budget.take(groups, old) {
            plan.actions.push(Action::Create { old, order });
            if order == Order::MakeFirst && breaker.is_open() {
                breaker.record_trial(now);
            }
        }
    }
}

pub(super) fn edit<'a>(groups: &Groups<'a, '_>, is_open: bool, plan: &mut Plan<'a>) {
    // A create that is under way goes on with the spec that it began with.
    let may_edit = |it: &&Member| {
        // An accepted rebuild would overwrite the edit.
        let is_due = matches!(
            rebuild::stage(&it.machine),
            Some(Stage::Approved | Stage::Requested)
        );
        it.machine.provider_id().is_some()
            && !it.has_failed()
            && groups.may_touch(it)
            && !is_too_early(&it.machine)
            && !is_due
    };
    let is_on_trial = |it: &Member| groups.may_be_broken_by_edit(it);
    let step = match groups.proved.is_empty() || groups.is_outage {
        true => 1,
        false => groups.settings.step_size(Method::InPlace),
    };
    let under_way = (groups.pending.iter()).filter(|it| groups.holds_edits_back(it));
    // The first to be edited may have been deleted, and that proves nothing.
    let may_be_lost = groups.proved.is_empty() && (plan.stall.is_some() || groups.missing() > 0);
    let mut room = match may_be_lost {
        true => 0,
        false => step.saturating_sub(under_way.count()),
    };

    let members = groups.to_update(Method::InPlace).filter(may_edit);
    for member in members.sorted_by_key(|it| (!is_on_trial(it), !groups.is_available(it))) {
        let watched = if is_on_trial(member) && room > 0 {
            // The last edit may have broken it, so it tries this one at once, and spares the rest.
            true
        } else if is_open && !groups.is_available(member) && !groups.is_outage {
            false
        } else if is_open && room > 0 {
            true
        } else {
            continue;
        };
        room = room.saturating_sub(watched.into());
        plan.actions.push(Action::Edit { member, watched });
    }
    let candidates = groups.candidates.iter().copied().filter(may_edit);
    let differing = candidates.filter(|it| groups.method(it).is_some());
    plan.actions.extend(differing.map(|member| Action::Edit {
        member,
        watched: false,
    }));
}

/// For a set that has no rollout, or is gone.
pub(super) fn switched_off<'a>(facts: &Facts<'a, '_>) -> Plan<'a> {
    let candidates = facts.candidates().filter(|it| !it.machine.is_deleting());
    let members = (facts.machines.iter()).filter(|it| {
        facts
            .set
            .is_some_and(|set| it.machine.is_controlled_by(set))
            && !it.machine.is_deleting()
    });
    let members = members.collect_vec();
    let replicas = facts.set.and_then(|set| set.replicas().ok()).unwrap_or(0);
    let mut actions = candidates.map(Action::Withdraw).collect_vec();
    if members.len() <= replicas {
        let marked = members.into_iter().filter(|it| is_marked(it));
        actions.extend(marked.map(Action::Unmark));
    }
    actions.extend(hooked(facts).map(Action::LiftHooks));
    Plan {
        actions,
        ..Plan::default()
    }
}

fn hooked<'a>(facts: &Facts<'a, '_>) -> impl Iterator<Item = &'a Member> {
    (facts.machines.iter())
        .filter(|it| hooks::holder(&it.machine) == Some(facts.name) && !(facts.is_malformed)(it))
}

fn is_marked(member: &Member) -> bool {
    candidate::successor(&member.machine).is_some()
}
