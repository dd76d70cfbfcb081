//! Edits of a running Machine's tags, metadata, security groups and address pairs.
//!
//! Nothing is read or written until a key differs from what [`Applied`] has recorded.

mod ports;
mod server;

use cloud::lifecycle::{Applied, Diff, Effect, Stop};
use cloud::{Event, Instance, Problem, Result, State, unless_gone};

use super::backend::{Connection, Decider, Executor, Step};
use crate::client::network::Taggable;
use crate::resolve::Plan;
use crate::spec::{PROVIDER_TAG, Spec, edited, is_same_tag};

/// Takes the spec for what the server has. Without a `plan`, the server was adopted, or made by a
/// release that kept no such record.
pub(super) fn record_spec(decider: &mut Decider<'_>, plan: Option<&Plan>) {
    let Ok(spec) = &decider.inputs.spec else {
        return;
    };
    let mut applied = Applied::new(spec.fixed_digests(), spec.editable_digests());
    server::record(decider, spec, &mut applied);
    ports::record(decider, spec, plan, &mut applied);
    decider.record.applied = Some(applied);
}

/// Reports the keys that the server cannot follow, in whatever state it is.
pub(super) fn report_unapplied(decider: &mut Decider<'_>) {
    if decider.record.applied.is_none() {
        record_spec(decider, None);
    }
    decider.report.is_spec_unreadable = decider.inputs.spec.is_err();
    if let (Some(applied), Ok(spec)) = (&mut decider.record.applied, &decider.inputs.spec) {
        let fixed = spec.fixed_digests();
        applied.follow_match(decider.inputs.matched_at, &fixed);
        decider.report.unapplied = applied.unapplied(&fixed);
    }
}

/// Gives the state to report if an edit has failed. That holds up nothing else.
pub(super) fn apply(decider: &mut Decider<'_>, instance: &Instance) -> Step {
    let (Ok(spec), Some(mut applied)) = (&decider.inputs.spec, decider.record.applied.clone())
    else {
        return Ok(None);
    };
    let wanted = spec.editable_digests();
    let parts: [(&[&str], Part); 2] = [
        (&[edited::TAGS, edited::METADATA], server::edit),
        (ports::editable_keys(&decider.report.unapplied), ports::edit),
    ];
    let mut failure = None;
    for (keys, edit) in parts {
        let keys = applied.begin(keys, &wanted);
        if keys.is_empty() {
            continue;
        }
        let mut context = Edit {
            spec,
            keys: &keys,
            server: instance,
            applied: &mut applied,
        };
        match check(spec).and_then(|()| edit(decider, &mut context)) {
            Ok(Progress::Done) => {
                applied.finish(&keys, &wanted);
                let message = format!("Applied the edit of {}", keys.join(", "));
                decider.event(Event::normal("Updated", message));
            }
            Ok(Progress::Sending) => {}
            Err(Stop::Retry(error)) => failure = Some(State::Retry(error)),
            Err(query) => return Err(query),
        }
    }
    decider.record.applied = Some(applied);
    Ok(failure)
}

type Part = fn(&mut Decider<'_>, &mut Edit<'_>) -> Step<Progress>;

struct Edit<'a> {
    spec: &'a Spec,
    /// Those of [`edited`] that are to be compared with the cloud.
    keys: &'a [&'a str],
    server: &'a Instance,
    applied: &'a mut Applied,
}

enum Progress {
    Sending,
    Done,
}

fn check(spec: &Spec) -> Step<()> {
    match spec.problems() {
        problems if problems.is_empty() => Ok(()),
        problems => Err(Problem::summarize(problems).into()),
    }
}

/// The tags that every resource of the cluster has are never the spec's to remove.
fn without_cluster_tags(decider: &Decider<'_>, tags: &[String]) -> Vec<String> {
    let fixed = [PROVIDER_TAG, decider.context.cluster_tag];
    let mut tags = crate::spec::distinct_tags(tags.iter().map(String::as_str));
    tags.retain(|tag| !fixed.iter().any(|it| is_same_tag(it, tag)));
    tags
}

#[derive(Debug)]
struct EditTags(Taggable, String, Diff);

impl Effect<Connection> for EditTags {
    async fn run(self, executor: &Executor) -> Result<()> {
        let (Self(kind, id, diff), neutron) = (self, executor.backend.session.network());
        // The next decision reads the resource again, and sees what is gone.
        let edited = unless_gone(neutron.edit_tags(kind, &id, &diff).await);
        edited.map(drop).map_err(|it| it.context(edited::TAGS))
    }
}
