//! The last edit that a rollout made to a Machine in place, kept in the Machine's annotation.

use api::condition::INSTANCE_READY;
use api::{Machine, ProviderStatus};
use cloud::lifecycle::Applied;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const ANNOTATION: &str = "machinewright/edit";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Edit {
    /// The fingerprint of the template that it came from.
    pub(crate) template: u32,
    /// The Machine's generation after it.
    pub(crate) generation: i64,
    pub(crate) at: Timestamp,
    /// Whether further edits wait for this Machine to prove itself again.
    pub(crate) watched: bool,
    /// Whether the Machine's status is about the edited spec. A condition does not tell.
    pub(crate) applied: bool,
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
    edit.applied = true;
    edit.put_on(&mut marked);
    Some(marked)
}

/// Whether the Machine controller has yet to note what spec a server of release 4a32448 has. It
/// would take an edit that came sooner for that spec, and never apply it.
pub(crate) fn is_too_early(machine: &Machine) -> bool {
    let record = || ProviderStatus::of(machine).ok()??.record;
    let is_ready = (machine.condition(INSTANCE_READY)).is_some_and(|it| it.is_true());
    is_ready && record().is_some_and(|it| !Applied::is_in(&it))
}
