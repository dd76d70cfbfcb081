//! What a rebuild means to the other controllers. No I/O.

use api::Machine;
use cloud::{InstanceState, Provider, Reason, Report, State, Wait};
use jiff::Timestamp;
use serde_json::Value;

use super::record::{Record, Stage};
use crate::fleet::Member;

pub(crate) fn stage(machine: &Machine) -> Option<Stage> {
    Record::of(machine).stage()
}

/// When a rebuild last gave the Machine a fresh start.
pub(crate) fn last_start(machine: &Machine) -> Option<Timestamp> {
    Record::of(machine).last_start()
}

/// When the Machine was made, or last rebuilt.
pub(crate) fn installed_at(member: &Member) -> Timestamp {
    last_start(&member.machine).unwrap_or(member.created())
}

/// Whether it has been rebuilt, or may have been, and the new guest has no Node yet. The old guest's
/// Node may still be linked.
pub(crate) fn has_no_guest(machine: &Machine) -> bool {
    let record = Record::of(machine);
    let Some(link) = machine.node_ref() else {
        return record.last_start().is_some();
    };
    let committed = record.rebuild.filter(|it| it.stage.is_committed());
    let old = committed.as_ref().and_then(|it| it.old_node());
    old.is_some_and(|old| link.uid.as_ref().is_none_or(|uid| *uid == old.uid))
}

/// Whether its last rebuild has led to no ready Node, so that another would cost nothing.
pub(crate) fn is_spent(member: &Member) -> bool {
    match stage(&member.machine) {
        Some(stage) => matches!(stage, Stage::Failed | Stage::Booting),
        None => has_no_guest(&member.machine),
    }
}

/// Whether the join token is for a guest to come, although the Machine may have a Node.
pub(crate) fn needs_token(machine: &Machine) -> bool {
    stage(machine) == Some(Stage::Approved) || has_no_guest(machine)
}

/// The spec that the server is kept to: from the drain's end until the new Node is ready, it has no
/// pools.
pub(crate) fn spec_to_apply(provider: &dyn Provider, machine: &Machine, spec: Value) -> Value {
    match provider.rebuilds().filter(|_| is_withdrawn(machine)) {
        Some(rebuilds) => rebuilds.without_pools(&spec),
        None => spec,
    }
}

/// Once the server has left its pools, `InstanceReady` says `Rebuilding`, for which the request
/// waits. It is true again only when the server is back in them.
pub(crate) fn explain(machine: &Machine, report: &mut Report) {
    let state = report.server.as_ref().map(|it| it.state);
    let is_idle = match &report.state {
        State::Ready => true,
        // Pools are not looked after while the server migrates, or is out of sight.
        State::Waiting(wait) => {
            wait.reason == Reason::ServerNotRunning
                && !matches!(state, Some(InstanceState::Other | InstanceState::Unknown))
        }
        _ => false,
    };
    if is_idle && is_withdrawn(machine) {
        let message = format!("see the condition {}", super::REBUILT);
        report.state = State::Waiting(Wait::new(Reason::Rebuilding, message));
    }
}

fn is_withdrawn(machine: &Machine) -> bool {
    let is_serving = Record::of(machine).rebuild.is_none_or(|it| match it.stage {
        Stage::Checking | Stage::Draining => !it.is_retry,
        stage => stage == Stage::Cancelling,
    });
    !is_serving && !machine.is_deleting()
}
