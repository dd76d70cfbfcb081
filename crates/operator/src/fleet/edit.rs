//! The last edit that a rollout made to a Machine in place, kept in the Machine's annotation.

use std::ops::Not;

use api::condition::{INSTANCE_EXISTS, INSTANCE_READY};
use api::names::INSTANCE_STATE_ANNOTATION;
use api::{Machine, ProviderStatus};
use cloud::lifecycle::Applied;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

const ANNOTATION: &str = "machinewright/edit";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Edit {
    /// The fingerprint of the template that it came from.
    pub(crate) template: u32,
    /// The Machine's generation after it.
    pub(crate) generation: i64,
    /// When it was made, and then when it was applied. It has a fraction, since [`matched_at`] must
    /// tell two edits within a second apart.
    pub(crate) at: Timestamp,
    /// Whether further edits wait for this Machine to prove itself again.
    pub(crate) watched: bool,
    /// Whether the Machine's status is about the edited spec. A condition does not tell.
    pub(crate) applied: bool,
    /// It may cut the Node off, which would show only after the Node's grace.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) risky: bool,
    /// It names the server's image in another way.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) renames_image: bool,
}

impl Edit {
    pub(crate) fn of(machine: &Machine) -> Option<Self> {
        super::stored(machine, ANNOTATION)
    }

    pub(crate) fn put_on(&self, machine: &mut Machine) {
        let text = serde_json::json!(self).to_string();
        super::annotate(machine, ANNOTATION, Some(text));
    }
}

/// The Machine with its edit marked as applied, unless there is nothing to mark.
pub(crate) fn marked_applied(machine: &Machine) -> Option<Machine> {
    let mut edit = Edit::of(machine).filter(|it| !it.applied)?;
    let mut marked = machine.clone();
    (edit.applied, edit.at) = (true, Timestamp::now());
    edit.put_on(&mut marked);
    Some(marked)
}

/// When a rollout found that the server has the image which the spec now names.
pub(crate) fn matched_at(machine: &Machine) -> Option<Timestamp> {
    let edit = Edit::of(machine).filter(|it| it.renames_image)?;
    (machine.metadata.generation == Some(edit.generation)).then_some(edit.at)
}

/// Whether the Machine controller has yet to note what spec a server of release 4a32448, or of the
/// Go provider, has. It would take an edit that came sooner for that spec, and never apply it. A
/// server that is out of reach is not waited for, since the edit may bring the credentials.
pub(crate) fn is_too_early(machine: &Machine) -> bool {
    match ProviderStatus::of(machine)
        .ok()
        .flatten()
        .and_then(|it| it.record)
    {
        Some(record) => {
            let exists = machine.condition(INSTANCE_EXISTS);
            exists.is_some_and(|it| it.is_true()) && !Applied::is_in(&record)
        }
        None => {
            let has_server = machine
                .annotations()
                .contains_key(INSTANCE_STATE_ANNOTATION);
            has_server && machine.condition(INSTANCE_READY).is_none()
        }
    }
}
