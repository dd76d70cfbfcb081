//! What becomes of each pod on a draining Node, and how to say what remains.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use api::condition::DRAINED;
use api::{Condition, Severity};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::runtime::{Error, Key, Result};

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
/// No kubelet will confirm the end of a pod on an unreachable Node, so this is all that it gets.
const UNREACHABLE_GRACE_SECONDS: u32 = 1;
/// A scheduler may bind a pod for this long before it has seen the cordon.
const CORDON_LAG: SignedDuration = SignedDuration::from_secs(5);
/// How many pods, and how many causes, a message names.
const NAMED: usize = 5;

pub(super) struct Scene {
    pub(super) started: Timestamp,
    pub(super) now: Timestamp,
    pub(super) unreachable: bool,
    /// Those that exist, of the ones that the pods name.
    pub(super) daemon_sets: HashSet<Key>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Fate {
    /// It goes down with the server.
    Leave,
    Evict,
    Await,
}

impl Scene {
    pub(super) fn fate(&self, pod: &Pod) -> Fate {
        let meta = &pod.metadata;
        let phase = pod
            .status
            .as_ref()
            .and_then(|status| status.phase.as_deref());
        let finished = matches!(phase, Some("Succeeded" | "Failed"));
        let daemon = daemon_set(pod).is_some_and(|key| self.daemon_sets.contains(&key));
        // Its controller puts it here in spite of the cordon, and would do so for ever.
        let returned = api::controller_of(pod).is_some()
            && meta
                .creation_timestamp
                .as_ref()
                .is_some_and(|at| at.0.duration_since(self.started) > CORDON_LAG);
        if pod.annotations().contains_key(MIRROR_ANNOTATION) || (daemon && !finished) || returned {
            return Fate::Leave;
        }
        let Some(ends) = &meta.deletion_timestamp else {
            return Fate::Evict;
        };
        let grace = i64::from(UNREACHABLE_GRACE_SECONDS);
        if finished
            || (self.unreachable
                && self.now.duration_since(ends.0) > SignedDuration::from_secs(grace))
        {
            Fate::Leave
        } else if self.unreachable && meta.deletion_grace_period_seconds > Some(grace) {
            // It was evicted while the Node was well. Evicting it again shortens its grace.
            Fate::Evict
        } else {
            Fate::Await
        }
    }

    /// `None` leaves each pod its own.
    pub(super) fn grace_seconds(&self) -> Option<u32> {
        self.unreachable.then_some(UNREACHABLE_GRACE_SECONDS)
    }
}

pub(super) fn daemon_set(pod: &Pod) -> Option<Key> {
    let owner = api::controller_of(pod)
        .filter(|owner| owner.kind == "DaemonSet" && owner.api_version == "apps/v1")?;
    Some(Key::new(pod.namespace()?, &owner.name))
}

/// The pods that still hold up the drain.
#[derive(Default)]
pub(super) struct Progress {
    ending: BTreeSet<Key>,
    /// By the API server's explanation.
    refused: BTreeMap<String, BTreeSet<Key>>,
}

/// From each remaining pod and the outcome of its eviction.
impl FromIterator<(Key, Result<()>)> for Progress {
    fn from_iter<I: IntoIterator<Item = (Key, Result<()>)>>(outcomes: I) -> Self {
        let mut progress = Self::default();
        for (pod, outcome) in outcomes {
            match outcome {
                Ok(()) => progress.ending.insert(pod),
                Err(error) => progress
                    .refused
                    .entry(explanation(&error))
                    .or_default()
                    .insert(pod),
            };
        }
        progress
    }
}

impl Progress {
    pub(super) fn condition(&self) -> Condition {
        let refusals = self
            .refused
            .iter()
            .take(NAMED)
            .map(|(why, pods)| format!("Cannot evict {}: {why}.", names(pods)));
        let ending = (!self.ending.is_empty())
            .then(|| format!("Waiting for {} to end.", names(&self.ending)));
        let message = refusals.chain(ending).join(" ");
        match (self.refused.is_empty(), self.ending.is_empty()) {
            (true, true) => Condition::yes(DRAINED).with_message("The Node is drained"),
            (true, false) => Condition::no(DRAINED, Severity::Info, "Draining", message),
            (false, _) => Condition::no(DRAINED, Severity::Warning, "EvictionRefused", message),
        }
    }
}

/// A refusal names its disruption budget only among its causes.
fn explanation(error: &Error) -> String {
    let details = error.status().and_then(|status| status.details.as_ref());
    let causes = details
        .iter()
        .flat_map(|details| &details.causes)
        .map(|cause| &cause.message)
        .join("; ");
    let text = if causes.is_empty() {
        error.to_string()
    } else {
        causes
    };
    text.trim_end_matches('.').to_owned()
}

fn names(pods: &BTreeSet<Key>) -> String {
    let named = pods.iter().take(NAMED).join(", ");
    match pods.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
