//! The planner: which Machines are to be updated, and what is done about them now. No I/O.

use std::collections::HashSet;
use std::time::Duration;

use api::{Condition, Machine, MachineSet};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;

use super::budget::Order;
use super::change::{Change, Method};
use super::choose::{discard_failed, edit, replace, retries, switched_off, tidy};
use super::groups::{Groups, Pairing, is_being_rebuilt};
use super::node_metadata::NodeMetadata;
use super::preflight::Verdict;
use super::settings::{self, Settings};
use super::{progress, rebuilding, stall};
use crate::fleet::breaker::Breaker;
use crate::fleet::{Member, candidate};
use crate::rebuild::Refusal;
use crate::runtime::Backoff;

pub(super) struct Facts<'a, 'f> {
    pub(super) name: &'f str,
    /// `None` if it is gone or going.
    pub(super) set: Option<&'a MachineSet>,
    /// All those of the namespace.
    pub(super) machines: &'a [Member],
    /// What is wrong with the template's provider spec as written.
    pub(super) template_problem: Option<String>,
    pub(super) preflight: Verdict,
    /// Compares a Machine's provider spec and image with the template's.
    pub(super) compare: &'f dyn Fn(&'a Machine) -> Option<Change>,
    /// See [`crate::image::awaits_pin`].
    pub(super) awaits_pin: bool,
    /// Why no Machine of this set can be rebuilt. It reads after "since".
    pub(super) cannot_rebuild: Option<&'static str>,
    pub(super) is_malformed: &'f dyn Fn(&Member) -> bool,
    /// Candidates that went without having proved themselves, and that the breaker has yet to count.
    pub(super) failures: usize,
    pub(super) timeout: Duration,
    /// How long a Node may be not ready before its Machine is given up.
    pub(super) node_grace: Duration,
    /// When the controllers started. No grace begins before it.
    pub(super) started: Timestamp,
    pub(super) delays: Backoff,
    pub(super) now: Timestamp,
}

impl<'a> Facts<'a, '_> {
    pub(super) fn candidates(&self) -> impl Iterator<Item = &'a Member> {
        (self.machines.iter()).filter(|it| candidate::set_name(&it.machine) == Some(self.name))
    }
}

/// A member that does not fit its template.
#[derive(Clone, Debug)]
pub(super) struct Update<'a> {
    pub(super) member: &'a Member,
    pub(super) change: Change,
    /// Why it is replaced, although a rebuild would bring all that differs.
    pub(super) refusal: Option<String>,
}

#[derive(Debug)]
pub(super) enum Action<'a> {
    /// Makes a candidate.
    Create {
        old: &'a Member,
        order: Order,
    },
    /// Marks the old member and promotes the candidate, so that the set deletes the former.
    Swap {
        candidate: &'a Member,
        old: &'a Member,
    },
    /// Gives a candidate another predecessor.
    Reassign {
        candidate: &'a Member,
        old: &'a Member,
    },
    /// Copies what needs no new server from the template.
    Edit {
        member: &'a Member,
        watched: bool,
    },
    /// Begins a rebuild, which drains the Node and then waits for its approval.
    Rebuild(&'a Member),
    /// Hands the template to the rebuild of a drained member.
    ApproveRebuild(&'a Member),
    /// Copies what needs no rebuild to a member whose old spec stands in the way of one.
    Amend(&'a Member),
    CancelRebuild(&'a Member),
    /// Deletes a candidate that is not needed.
    Withdraw(&'a Member),
    /// Deletes a Machine that has failed, or a candidate that does not fit.
    Discard(&'a Member),
    /// Takes back the mark of a swap that did not lead to a deletion.
    Unmark(&'a Member),
    LiftHooks(&'a Member),
}

impl<'a> Action<'a> {
    fn changes(&self) -> impl Iterator<Item = &'a Member> + use<'a> {
        let changed = match *self {
            Self::Create { .. } => [None, None],
            Self::Swap { candidate, old } => [Some(candidate), Some(old)],
            Self::Reassign { candidate: it, .. }
            | Self::Edit { member: it, .. }
            | Self::Rebuild(it)
            | Self::ApproveRebuild(it)
            | Self::Amend(it)
            | Self::CancelRebuild(it)
            | Self::Withdraw(it)
            | Self::Discard(it)
            | Self::Unmark(it)
            | Self::LiftHooks(it) => [Some(it), None],
        };
        changed.into_iter().flatten()
    }
}

#[derive(Debug, Default)]
pub(super) struct Plan<'a> {
    /// All that is left to do, in the order in which it is taken up.
    pub(super) updates: Vec<Update<'a>>,
    /// What `InPlaceOnly` leaves undone.
    pub(super) unapplied: Vec<Update<'a>>,
    /// How many rounds that takes, if each succeeds.
    pub(super) steps: usize,
    /// What is done now. They do not depend on one another.
    pub(super) actions: Vec<Action<'a>>,
    pub(super) condition: Option<Condition>,
    /// The condition is true of the members that are known, but is not to be written yet.
    pub(super) is_premature: bool,
    pub(super) needs_preflight: bool,
    /// Whether a member has proved the template.
    pub(super) is_proved: bool,
    /// The value of [`rebuilding::REFUSAL_ANNOTATION`].
    pub(super) refusal: Option<Refusal>,
    /// The value of [`stall::ANNOTATION`].
    pub(super) stall: Option<String>,
    /// `None` leaves the set's as it is.
    pub(super) breaker: Option<Breaker>,
    pub(super) node_metadata: NodeMetadata,
    pub(super) wake_at: Option<Timestamp>,
}

impl Plan<'_> {
    pub(super) fn is_complete(&self) -> bool {
        self.condition.as_ref().is_some_and(Condition::is_true)
    }
}

pub(super) fn decide<'a>(facts: &Facts<'a, '_>) -> Plan<'a> {
    let Some(set) = facts.set.filter(|set| settings::is_enabled(set)) else {
        return switched_off(facts);
    };
    let (settings, problem) = match Settings::of(set, set.replicas().unwrap_or(0)) {
        Ok(settings) => (settings, facts.template_problem.clone()),
        Err(problem) => (Settings::default(), Some(problem)),
    };
    let held = |condition| Plan {
        condition: Some(condition),
        stall: set.annotations().get(stall::ANNOTATION).cloned(),
        node_metadata: NodeMetadata::of(set, &facts.machines.iter().collect_vec()),
        ..Plan::default()
    };
    let groups = match Groups::new(set, &settings, facts) {
        Ok(_) if facts.awaits_pin => return held(progress::unpinned()),
        Ok(groups) => groups,
        Err(problem) => return held(progress::invalid(problem.to_string())),
    };
    let pairing = groups.pairing();
    let mut plan = Plan {
        updates: groups.updates.clone(),
        unapplied: groups.unapplied.clone(),
        steps: steps(&groups),
        needs_preflight: problem.is_none()
            && (groups.updates.iter()).any(|it| it.change.concerns_the_cloud()),
        is_proved: !groups.proved.is_empty(),
        refusal: (groups.refusal.clone()).filter(|_| !groups.updates.is_empty()),
        stall: stall::record(&groups),
        node_metadata: groups.node_metadata.clone(),
        ..Plan::default()
    };
    let mut breaker = Breaker::current(set, &groups.members().collect_vec());
    breaker.count(facts.failures, facts.now);

    let verdict = match (problem, plan.needs_preflight) {
        (Some(problem), _) => Verdict::Failed(progress::invalid(problem)),
        (None, true) => facts.preflight.clone(),
        (None, false) => Verdict::Passed,
    };
    let opens_at = settings::window_opens_at(set, facts.now);
    let is_open = opens_at.is_none();
    rebuilding::review(&groups, &verdict, is_open, &mut plan);
    if verdict == Verdict::Passed && !settings.is_paused {
        replace(&groups, &pairing, is_open, &mut breaker, &mut plan);
        discard_failed(&groups, &pairing, &breaker, &mut plan);
        edit(&groups, is_open, &mut plan);
    }
    tidy(&groups, &pairing, &mut plan);
    // A second write to the same Machine would fail its precondition.
    let mut busy = HashSet::new();
    (plan.actions).retain(|action| action.changes().all(|it| busy.insert(it.name())));

    plan.condition = Some(match verdict {
        Verdict::Failed(condition) => condition,
        _ => progress::condition(&groups, &plan, &breaker, opens_at),
    });
    plan.is_premature = plan.is_complete() && progress::may_lack_members(&groups);
    plan.wake_at = wake_at(&groups, &pairing, &breaker, opens_at);
    plan.breaker = Some(breaker).filter(|it| *it != Breaker::of(set));
    plan
}

fn steps(groups: &Groups<'_, '_>) -> usize {
    let alone = usize::from(groups.proved.is_empty());
    let rounds = |method| match groups.to_update(method).count() {
        0 => 0,
        count => alone + (count - alone).div_ceil(groups.settings.step_size(method)),
    };
    (rounds(Method::Replace) + rounds(Method::Rebuild)).max(rounds(Method::InPlace))
}

/// When the plan changes by the passing of time alone.
fn wake_at(
    groups: &Groups<'_, '_>,
    pairing: &Pairing<'_>,
    breaker: &Breaker,
    opens_at: Option<Timestamp>,
) -> Option<Timestamp> {
    let unproved = || groups.pending.iter().chain(&groups.candidates).copied();
    let deleted = || groups.held.iter().chain(&groups.leaving).copied();
    let outdated = || groups.updates.iter().map(|it| it.member);
    let times = (unproved().filter_map(|it| groups.proved_at(it)))
        .chain(
            unproved()
                .chain(deleted())
                .chain(outdated().filter(|it| is_being_rebuilt(it)))
                .filter_map(|it| groups.overdue_at(it)),
        )
        .chain((pairing.pairs.iter()).filter_map(|it| groups.swap_held_until(*it)))
        .chain(
            outdated()
                .chain(deleted())
                .filter_map(|it| groups.down_at(it)),
        )
        .chain(outdated().filter_map(|it| groups.scale_down_ends(it)))
        .chain(outdated().filter_map(|it| it.available_at(groups.set)))
        .chain(
            groups
                .members()
                .filter_map(|it| groups.settings.expires_at(it)),
        )
        .chain(retries(groups, breaker).map(|(_, time)| time))
        .chain(
            breaker
                .is_open()
                .then(|| breaker.next_trial(groups.facts.delays)),
        )
        .chain(opens_at);
    times.filter(|time| *time > groups.facts.now).min()
}
