//! When a Machine may let go of its server, as `machinewright release` has it do.

use api::{Machine, Phase, ServerState};

use crate::fleet::candidate;
use crate::{nodepool, rebuild, repair};

pub(crate) const RELEASING: &str = "Releasing";
pub(crate) const RELEASE_REMEDY: &str = "If `machinewright release` was interrupted, run it again. \
    To keep the Machine, remove its annotation machinewright/release";

/// Why the Machine cannot be released now, with the remedy.
pub fn release_obstacle(machine: &Machine) -> Option<&'static str> {
    let is_replaced = candidate::is_candidate(machine) || candidate::successor(machine).is_some();
    if machine.is_released() {
        None
    } else if machine.is_deleting() || nodepool::is_marked(machine) {
        Some("it is being deleted, and its server with it")
    } else if machine.server_is(ServerState::Foreign) {
        Some("the server is not its own; delete the Machine, which leaves the server alone")
    } else if machine.phase() == Some(Phase::Failed) {
        Some("it has failed, so its server is of no use; delete the Machine")
    } else if machine.server_status().is_none() {
        Some("it has no server yet; wait for one, or delete the Machine")
    } else if is_replaced || rebuild::Record::of(machine).rebuild.is_some() {
        Some("a rollout is at work on it; wait for that to end")
    } else if repair::Record::of(machine).repair.is_some() {
        Some("a health check is repairing it; wait for that to end")
    } else {
        None
    }
}
