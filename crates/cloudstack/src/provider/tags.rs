//! The VM's tags. They follow the deploy in a job of their own, and then follow edits of the spec.

use std::collections::BTreeMap;

use cloud::lifecycle::Applied;
use cloud::{Event, Instance, Problem, Purpose, State};
use itertools::Itertools;

use super::backend::{Decider, Step, when_idle};
use super::record::Record;
use super::vm::Change;
use crate::client::Job;
use crate::instance::tag_text;
use crate::spec::{CLUSTER_TAG, Spec};

/// The key of the spec, and the record's name for the keys of the tags that it has put there.
const TAGS: &str = "tags";

/// Takes the spec for what the VM has, or is about to get.
pub(super) fn record_spec(decider: &mut Decider<'_>) {
    decider.record.applied = decider.inputs.spec.as_ref().map(|spec| {
        let mut applied = Applied::new(spec.fixed_digests(), spec.editable_digests());
        let keys = spec.tags.keys();
        let own = keys.filter(|key| !key.eq_ignore_ascii_case(CLUSTER_TAG));
        applied.set_owned(TAGS, own.cloned());
        applied
    });
}

pub(super) fn report_unapplied(decider: &mut Decider<'_>) {
    if decider.record.applied.is_none() {
        record_spec(decider);
    }
    decider.report.is_spec_unreadable = decider.inputs.spec.is_none();
    if let (Some(applied), Some(spec)) = (&decider.record.applied, &decider.inputs.spec) {
        decider.report.unapplied = applied.unapplied(&spec.fixed_digests());
    }
}

pub(super) fn maintain(decider: &mut Decider<'_>, vm: &Instance) -> Step {
    let cluster = decider.context.identity.cluster.clone();
    let mut missing = BTreeMap::from([(CLUSTER_TAG.to_owned(), cluster)]);
    let spec = decider.inputs.spec.as_ref();
    if let Some(spec) = spec.filter(|it| it.problems().is_empty()) {
        missing.extend(spec.tags.clone());
    }
    // A key that is there keeps its value: CloudStack would refuse the whole call.
    missing.retain(|key, _| value_of(vm, key).is_none());

    let mut change = (!missing.is_empty()).then(|| Change::Tag(vm.id.clone(), missing));
    if let Some((spec, applied)) = begin_edit(&mut decider.record, spec) {
        let problems = spec.problems();
        if !problems.is_empty() {
            return Err(Problem::summarize(problems).into());
        }
        if decider.inputs.last_job == Some(Job::Pending) {
            // What the job has yet to add would be taken for gone, and then for somebody else's.
            decider.requeue(Some(decider.next_poll()));
            return Ok(while_edited(decider));
        }
        let stale = stale_keys(applied, spec, vm);
        if !stale.is_empty() {
            change = Some(Change::Untag(vm.id.clone(), stale));
        } else if change.is_none() {
            applied.finish(&[TAGS], &spec.editable_digests());
            decider.event(Event::normal("Updated", "Applied the edit of tags"));
        }
    }
    let failure = change.and_then(|it| when_idle(decider, Purpose::Maintain, it));
    Ok(failure.or(while_edited(decider)))
}

/// Keeps a Machine from reporting that it is ready before its VM has an edit.
pub(super) fn while_edited(decider: &mut Decider<'_>) -> Option<State> {
    let is_edited = begin_edit(&mut decider.record, decider.inputs.spec.as_ref()).is_some();
    (is_edited && decider.record.server.provisioned).then_some(State::Working)
}

fn begin_edit<'a>(
    record: &'a mut Record,
    spec: Option<&'a Spec>,
) -> Option<(&'a Spec, &'a mut Applied)> {
    let (spec, applied) = (spec?, record.applied.as_mut()?);
    let edited = applied.begin(&[TAGS], &spec.editable_digests());
    (!edited.is_empty()).then_some((spec, applied))
}

/// The keys that have left the spec, and those whose value differs, since a tag cannot be updated.
fn stale_keys(applied: &mut Applied, spec: &Spec, vm: &Instance) -> Vec<String> {
    let wanted = spec.tags.keys().cloned().collect_vec();
    let respelt = |own: String| {
        let is_it = |key: &&String| key.to_lowercase() == own.to_lowercase();
        wanted.iter().find(is_it).cloned().unwrap_or(own)
    };
    let owned = applied.owned(TAGS).into_iter().map(respelt).collect_vec();
    applied.set_owned(TAGS, owned.clone());

    let differs = |key: &String| {
        let values = spec.tags.get(key).zip(value_of(vm, key));
        values.is_some_and(|(wanted, present)| wanted.trim() != present.trim())
    };
    // A key whose value is about to be ours counts as one that we add.
    let known = owned.into_iter().chain(wanted.clone()).unique();
    let present = known.filter(|key| value_of(vm, key).is_some() && !differs(key));
    let diffs = applied.diff(TAGS, &wanted, &[&present.collect_vec()], |a, b| a == b);
    let removed = diffs.into_iter().flat_map(|it| it.remove);
    removed.chain(wanted.into_iter().filter(differs)).collect()
}

/// CloudStack ignores the case of keys.
fn value_of<'a>(vm: &'a Instance, key: &str) -> Option<&'a str> {
    let start = tag_text(key, "");
    vm.tags.iter().find_map(|tag| {
        let (own, value) = tag.split_at_checked(start.len())?;
        (own.to_lowercase() == start.to_lowercase()).then_some(value)
    })
}
