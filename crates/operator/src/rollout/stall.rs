//! The memory of a template whose Machines did not come up. Without it, an autoscaler that removes
//! each failed member would let a broken template use up a set that has no surge.

use api::condition::INSTANCE_READY;
use cloud::{Failure, Reason};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::change::Method;
use super::groups::{Groups, waits};
use crate::fleet::{Member, fingerprint};
use crate::rebuild::{self, Stage, installed_at};

/// The template's fingerprint, and the time of its last failure.
pub(super) const ANNOTATION: &str = "machinewright/rollout-stalled";

/// The annotation's new value.
pub(super) fn record(groups: &Groups<'_, '_>) -> Option<String> {
    of_replacing(groups).or_else(|| of_editing(groups))
}

/// Such a stall ends when a Machine that was made or rebuilt since comes up.
fn of_replacing(groups: &Groups<'_, '_>) -> Option<String> {
    if !is_replacing(groups) {
        return None;
    }
    let set = groups.set;
    let template = json!([set.spec.template.spec.provider_spec, set.revision()]);
    let prefix = format!("{:08x} ", fingerprint(&template.to_string()));
    let recorded = recorded(groups, &prefix)
        .filter(|since| groups.proved.iter().all(|it| installed_at(it) < *since));
    // An overdue Machine counts from its creation, so that it ends the stall if it does come up.
    let began = |it: &Member| match it.has_failed() {
        true => failed_at(it),
        false => installed_at(it),
    };
    let since = failing(groups).map(began).chain(recorded).max()?;
    Some(format!("{prefix}{since}"))
}

/// Such a stall begins when the first Machine to be edited is deleted unproved, and ends when any
/// member proves the template.
fn of_editing(groups: &Groups<'_, '_>) -> Option<String> {
    if !groups.proved.is_empty() || groups.to_update(Method::InPlace).next().is_none() {
        return None;
    }
    let prefix = format!("{:08x} ", groups.template);
    let lost = (groups.leaving.iter())
        .filter(|it| groups.edit(it).is_some_and(|it| it.watched) && !groups.is_proved(it))
        .filter_map(|it| it.machine.deleted_at());
    let since = lost.chain(recorded(groups, &prefix)).max()?;
    Some(format!("{prefix}{since}"))
}

fn recorded(groups: &Groups<'_, '_>, prefix: &str) -> Option<Timestamp> {
    let text = groups.set.annotations().get(ANNOTATION)?;
    text.strip_prefix(prefix)?.parse().ok()
}

fn is_replacing(groups: &Groups<'_, '_>) -> bool {
    let mut methods = groups.updates.iter().map(|it| it.change.method);
    methods.any(|it| it > Method::InPlace) || !groups.held.is_empty()
}

/// The members that were made or rebuilt from the template for this rollout, and have not proved themselves.
pub(super) fn replacements<'a>(groups: &Groups<'a, '_>) -> impl Iterator<Item = &'a Member> {
    let is_replacing = is_replacing(groups);
    let readable = (groups.pending.iter().copied()).filter(|it| !(groups.facts.is_malformed)(it));
    readable.filter(move |it| match rebuild::stage(&it.machine) {
        Some(stage) => stage.is_committed(),
        None => is_replacing || waits(it) && it.machine.node_name().is_none(),
    })
}

/// The Machines that speak against the template. A lack of room for an extra server does not.
pub(super) fn failing<'a>(groups: &Groups<'a, '_>) -> impl Iterator<Item = &'a Member> {
    let candidates =
        (groups.candidates.iter().copied()).filter(|it| !lacks_room(it) && !groups.is_proved(it));
    (candidates.chain(replacements(groups))).filter(|it| {
        it.has_failed()
            || groups.is_overdue(it)
            || rebuild::stage(&it.machine) == Some(Stage::Failed)
    })
}

/// Whether a candidate has met a full quota, or found no host.
pub(super) fn lacks_room(candidate: &Member) -> bool {
    let ready = candidate.machine.condition(INSTANCE_READY);
    let is_refused = ready.is_some_and(|it| {
        it.has_reason(&Reason::WaitingForQuota.name())
            || it.has_reason(&Reason::NoCapacity.name())
            || it.has_reason(Failure::InsufficientResources.as_str())
    });
    is_refused && !waits(candidate)
}

pub(super) fn failed_at(failed: &Member) -> Timestamp {
    let status = failed.machine.status.as_ref();
    status
        .and_then(|it| it.last_updated)
        .unwrap_or(failed.created())
}
