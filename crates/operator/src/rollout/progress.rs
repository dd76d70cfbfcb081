//! What the condition `UpToDate` says. No I/O.

use api::condition::{INVALID_CONFIGURATION, NODE_LINKED, STALLED, UP_TO_DATE};
use api::names::{
    ROLLOUT_ANNOTATION, ROLLOUT_MAX_SURGE_ANNOTATION, ROLLOUT_MAX_UNAVAILABLE_ANNOTATION,
};
use api::{Condition, Severity};
use itertools::Itertools;
use jiff::Timestamp;

use super::budget::costs_nothing;
use super::change::Method;
use super::decide::{Plan, Update};
use super::groups::{Groups, is_being_rebuilt};
use super::settings::Strategy;
use super::{node_metadata, stall};
use crate::fleet::breaker::Breaker;
use crate::fleet::{self, Member, Obstacle, candidate};
use crate::rebuild;

/// The reason of `UpToDate` when `InPlaceOnly` has done all that it can.
pub const NEEDS_REPLACEMENT: &str = "NeedsReplacement";

pub(crate) const PROGRESSING: &str = "Progressing";
const MOST_KEYS: usize = 3;

pub(super) fn invalid(message: String) -> Condition {
    Condition::no(UP_TO_DATE, Severity::Error, INVALID_CONFIGURATION, message)
}

pub(super) fn stalled(message: String) -> Condition {
    Condition::no(UP_TO_DATE, Severity::Warning, STALLED, message)
}

pub(super) fn progressing(message: String) -> Condition {
    Condition::no(UP_TO_DATE, Severity::Info, PROGRESSING, message)
}

pub(super) fn unpinned() -> Condition {
    progressing("The image is not pinned yet. If that lasts, the set's Events say why".into())
}

/// `opens_at` is given while the window is closed.
pub(super) fn condition(
    groups: &Groups<'_, '_>,
    plan: &Plan<'_>,
    breaker: &Breaker,
    opens_at: Option<Timestamp>,
) -> Condition {
    let unapplied = unapplied(groups);
    if is_complete(groups) {
        return unapplied.map_or(Condition::yes(UP_TO_DATE), |message| {
            Condition::no(UP_TO_DATE, Severity::Warning, NEEDS_REPLACEMENT, message)
        });
    }
    let caution =
        (groups.is_outage).then(|| "Most Nodes are down, so Machines go one at a time".to_owned());
    let message = |last: Option<String>| {
        let sentences = [
            Some(summary(groups, plan)),
            refusal(groups),
            unapplied.clone(),
            caution.clone(),
            last,
        ];
        sentences.into_iter().flatten().join(". ")
    };
    let waiting =
        |reason, last| Condition::no(UP_TO_DATE, Severity::Info, reason, message(Some(last)));
    let has_more = !plan.updates.is_empty();
    if groups.settings.is_paused && has_more {
        let (namespace, name) = (groups.set.metadata.namespace.as_deref(), groups.facts.name);
        let command = format!(
            "machinewright rollout resume {name} -n {}",
            namespace.unwrap_or("")
        );
        waiting("Paused", format!("To go on: {command}"))
    } else if let Some(advice) = advice(groups, plan, breaker) {
        stalled(message(Some(advice)))
    } else if let Some(time) = opens_at.filter(|_| has_more) {
        waiting("WaitingForWindow", format!("The window opens at {time}"))
    } else {
        progressing(message(None))
    }
}

/// Scaling and repairs begin no rollout. But one that has begun ends only when the set is whole.
fn is_complete(groups: &Groups<'_, '_>) -> bool {
    let has_begun = (groups.set.condition(UP_TO_DATE))
        .is_some_and(|it| !it.is_true() && !it.has_reason(NEEDS_REPLACEMENT));
    let is_whole = groups.pending.is_empty() && groups.proved.len() >= groups.replicas;
    groups.updates.is_empty()
        && !groups.pending.iter().any(|it| is_being_rebuilt(it))
        && groups.candidates.is_empty()
        && groups.unfit.is_empty()
        && groups.held.is_empty()
        && leaving(groups).next().is_none()
        && (is_whole || !has_begun)
}

/// Whether creates from an earlier template may still be on their way.
pub(super) fn may_lack_members(groups: &Groups<'_, '_>) -> bool {
    let observed = (groups.set.status.as_ref()).map(|it| it.observed_generation);
    groups.missing() > 0 && observed < groups.set.metadata.generation
}

/// Those whose departure is part of the rollout.
fn leaving<'a>(groups: &Groups<'a, '_>) -> impl Iterator<Item = &'a Member> {
    groups.leaving.iter().copied().filter(|it| {
        candidate::is_candidate(&it.machine)
            || candidate::successor(&it.machine).is_some()
            || groups.method(it) > Some(Method::InPlace)
    })
}

/// "3 left to replace in 2 steps, because of spec.providerSpec.value.image; 1 booting".
fn summary(groups: &Groups<'_, '_>, plan: &Plan<'_>) -> String {
    let counts = [
        (
            groups.to_update(Method::Replace).count() + groups.held.len(),
            "replace",
        ),
        (groups.to_update(Method::Rebuild).count(), "rebuild"),
        (groups.to_update(Method::InPlace).count(), "update in place"),
    ];
    let mut left = (counts.iter().filter(|(count, _)| *count > 0))
        .map(|(count, verb)| format!("{count} left to {verb}"))
        .join(" and ");
    if plan.steps > 1 {
        left += &format!(" in {} steps", plan.steps);
    }
    let keys = keys(&plan.updates);
    if !keys.is_empty() {
        let more = (keys.len() > MOST_KEYS).then_some("and more");
        let named = keys.into_iter().take(MOST_KEYS).chain(more).join(", ");
        left += &format!(", because of {named}");
    }

    let unproved = groups.pending.iter().chain(&groups.candidates);
    let obstacles = (unproved.filter_map(|it| obstacle(groups, it)))
        .chain(
            (groups.to_update(Method::Replace))
                .chain(groups.to_update(Method::Rebuild))
                .filter_map(Member::obstacle),
        )
        .chain(
            groups
                .leaving
                .iter()
                .chain(&groups.unfit)
                .map(|it| departure(it)),
        )
        .map(|obstacle| (obstacle, 1))
        .chain([(Obstacle::new("NotCreated", None), groups.missing())]);
    let waits = Obstacle::summary(obstacles).map(|(_, text)| text);
    let parts = [Some(left).filter(|it| !it.is_empty()), waits];
    parts.into_iter().flatten().join("; ")
}

fn keys<'u>(updates: &'u [Update<'_>]) -> Vec<&'u str> {
    let keys = updates.iter().flat_map(|it| &it.change.keys);
    keys.map(String::as_str).unique().sorted().collect()
}

/// Why a set that asks for rebuilds replaces the first of its Machines.
fn refusal(groups: &Groups<'_, '_>) -> Option<String> {
    let rebuilds = groups.settings.strategy == Strategy::Rebuild;
    let of_set = groups.facts.cannot_rebuild.filter(|_| rebuilds);
    let mut replaced = (groups.updates.iter()).filter(|it| it.change.method == Method::Replace);
    replaced.find_map(|it| {
        let (name, why) = (it.member.name(), it.refusal.as_deref().or(of_set)?);
        Some(format!(
            "Machine {name} is replaced and not rebuilt, since {why}"
        ))
    })
}

fn unapplied(groups: &Groups<'_, '_>) -> Option<String> {
    let count = groups.unapplied.len();
    (count > 0).then(|| {
        format!(
            "InPlaceOnly cannot apply {} to {count} of the Machines: delete those, or set \
             {ROLLOUT_ANNOTATION} to RollingUpdate or Rebuild",
            keys(&groups.unapplied).join(", ")
        )
    })
}

fn departure(member: &Member) -> Obstacle {
    let deleting = member.own_obstacle().filter(|it| it.reason == "Deleting");
    deleting.unwrap_or(Obstacle::new("Deleting", None))
}

/// Why a Machine of the template has not proved itself.
fn obstacle(groups: &Groups<'_, '_>, member: &Member) -> Option<Obstacle> {
    if groups.is_proved(member) {
        return None;
    }
    Some(member.obstacle().unwrap_or_else(|| {
        if !node_metadata::is_on_node(member) {
            let problem = member.machine.condition(NODE_LINKED);
            Obstacle::new(
                "LackingLabelsOrTaints",
                problem.and_then(|it| it.message.as_deref()),
            )
        } else if groups.proved_at(member).is_none() {
            Obstacle::new("BeingUpdated", None)
        } else if groups.edit(member).is_some_and(|it| it.risky) {
            Obstacle::new("WaitingToSeeThatItsNodeStaysReady", None)
        } else {
            Obstacle::new("WaitingOutMinReadySeconds", None)
        }
    }))
}

/// How to go on, if the rollout has stalled.
fn advice(groups: &Groups<'_, '_>, plan: &Plan<'_>, breaker: &Breaker) -> Option<String> {
    let has_surge =
        groups.settings.max_surge > 0 && groups.to_update(Method::Replace).next().is_some();
    let failing = stall::failing(groups).collect_vec();
    if plan.stall.is_some() || !failing.is_empty() {
        let retry = match failing.iter().find(|it| !it.has_failed()) {
            Some(overdue) => format!("delete Machine {} to try again", overdue.name()),
            None if has_surge || !failing.is_empty() => "wait for the next try".to_owned(),
            None => format!("remove the annotation {} to try again", stall::ANNOTATION),
        };
        return Some(format!(
            "A Machine of this template did not come up: correct or revert it, or {retry}"
        ));
    }
    let mut exits = groups.held.iter().chain(&groups.leaving);
    if let Some(overdue) = exits.find(|it| it.machine.is_deleting() && groups.is_overdue(it)) {
        return Some(format!(
            "Machine {} is slow to go, and says why",
            overdue.name()
        ));
    }
    let is_draining =
        |it: &&Member| rebuild::stage(&it.machine).is_some_and(|it| !it.is_committed());
    if let Some(overdue) = (groups.members().filter(is_draining)).find(|it| groups.is_overdue(it)) {
        return Some(format!(
            "Machine {} is slow to get to its rebuild, and says why",
            overdue.name()
        ));
    }
    let mut unproved = groups.pending.iter();
    if let Some(member) = unproved.find(|it| it.has_failed() || groups.is_overdue(it))
        && (plan.updates.is_empty() || groups.holds_edits_back(member))
    {
        let name = member.name();
        return Some(format!(
            "Machine {name} has not proved itself: correct or revert the template, or delete it"
        ));
    }
    let mut replaced = groups.to_update(Method::Replace);
    if !has_surge && !groups.settings.may_delete_first && !replaced.all(costs_nothing) {
        return Some(format!(
            "There is no surge for the Machines that cannot be rebuilt. Allow one, or set \
             {ROLLOUT_MAX_UNAVAILABLE_ANNOTATION} to have each deleted before its successor is created"
        ));
    }
    // While another Machine comes or goes, that may make room.
    let is_full = !groups.candidates.is_empty()
        && groups.candidates.iter().all(|it| stall::lacks_room(it))
        && (groups.leaving.iter()).all(|it| candidate::is_candidate(&it.machine));
    if has_surge && is_full {
        let settings =
            format!("{ROLLOUT_MAX_SURGE_ANNOTATION}=0 {ROLLOUT_MAX_UNAVAILABLE_ANNOTATION}=1");
        return Some(format!(
            "The cloud has no room for an extra server. Make room, or have each Machine deleted \
             before its successor is created: {}",
            fleet::annotate_command(groups.set, &settings)
        ));
    }
    (has_surge && breaker.is_open()).then(|| {
        format!(
            "{} creates in a row led to no Node, so one is tried at a time",
            breaker.failures
        )
    })
}
