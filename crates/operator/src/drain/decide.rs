//! Whether a Node may be drained now.

use std::sync::Arc;
use std::time::Duration;

use api::condition::{self, DRAINED};
use api::{Machine, Phase, names};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::{claim, node};

pub(super) struct Facts {
    pub(super) machine: Arc<Machine>,
    /// The Node that has the name in `nodeRef`.
    pub(super) node: Option<Arc<Node>>,
    /// For a control-plane Node, at least the other such Nodes.
    pub(super) peers: Vec<Arc<Node>>,
    /// The Machines that name the same server.
    pub(super) rivals: Vec<Arc<Machine>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Wait for these hooks.
    Hooks(String),
    Skip(&'static str),
    GiveUp(String),
    /// Wait until this control-plane Node is gone.
    AwaitTurn(String),
    /// Cordon the Node if it is not yet, and evict.
    Evict {
        node: Arc<Node>,
        started: Timestamp,
    },
}

/// The phase alone is not enough: it may have been restored from a backup.
pub(super) fn is_due(machine: &Machine) -> bool {
    machine.is_deleting()
        && machine.phase() == Some(Phase::Deleting)
        && !machine
            .condition(DRAINED)
            .is_some_and(|drained| drained.is_true())
}

pub(super) fn decide(facts: &Facts, now: Timestamp) -> Step {
    let machine = &facts.machine;
    if machine.node_name().is_none() {
        return Step::Skip("the Machine has no Node");
    }
    // An edited providerID can name another's server while the Node is still the Machine's own.
    let contested = facts
        .node
        .as_ref()
        .is_some_and(|node| node::is_on_server_of(node, machine))
        && facts
            .rivals
            .iter()
            .any(|rival| claim::outranks(rival, machine));
    if contested || claim::is_refused(machine) {
        return Step::Skip("the server and its Node are another Machine's");
    }
    let hooks = &machine.spec.lifecycle_hooks.pre_drain;
    if !hooks.is_empty() {
        return Step::Hooks(
            hooks
                .iter()
                .map(|hook| format!("{} ({})", hook.name, hook.owner))
                .join(", "),
        );
    }
    if machine
        .annotations()
        .contains_key(names::EXCLUDE_DRAINING_ANNOTATION)
    {
        return Step::Skip("the Machine is annotated to exclude its Node from draining");
    }
    let is_ours = |node: &&Arc<Node>| {
        claim::holds_by_link(machine, node) || node::is_on_server_of(node, machine)
    };
    let Some(node) = facts.node.as_ref().filter(is_ours) else {
        return Step::Skip("the Node is gone, or is another server's");
    };

    let deleted = machine
        .metadata
        .deletion_timestamp
        .as_ref()
        .map_or(now, |time| time.0);
    // A mark from before the deletion is an earlier Machine's.
    let started = started(node).filter(|started| *started >= deleted);
    if let Some(started) = started
        && let Ok(Some(limit)) = timeout(machine)
        && cloud::after(started, limit) <= now
    {
        let remaining = machine
            .condition(DRAINED)
            .and_then(|it| it.message.as_deref())
            .unwrap_or_default();
        let message = format!(
            "Given up after {}. {remaining}",
            api::duration::format(limit)
        );
        return Step::GiveUp(message.trim_end().to_owned());
    }
    if started.is_none() && node::is_control_plane(node) {
        let is_ahead = |peer: &&Arc<Node>| {
            peer.metadata.name != node.metadata.name
                && node::is_control_plane(peer)
                && self::started(peer).is_some()
        };
        if let Some(peer) = facts.peers.iter().find(is_ahead) {
            return Step::AwaitTurn(peer.name_any());
        }
    }
    Step::Evict {
        node: node.clone(),
        // Our clock may be behind the API server's.
        started: started.unwrap_or(condition::whole_seconds(now).max(deleted)),
    }
}

/// When we cordoned the Node. One that somebody else cordoned, or uncordoned, is not being drained.
fn started(node: &Node) -> Option<Timestamp> {
    node.spec
        .as_ref()?
        .unschedulable
        .filter(|cordoned| *cordoned)?;
    node.annotations()
        .get(names::DRAIN_STARTED_ANNOTATION)?
        .parse()
        .ok()
}

/// Zero means no limit, as it does for `kubectl drain`.
pub(super) fn timeout(machine: &Machine) -> Result<Option<Duration>, String> {
    let key = names::DRAIN_TIMEOUT_ANNOTATION;
    let Some(text) = machine.annotations().get(key) else {
        return Ok(None);
    };
    match api::duration::parse(text.trim()) {
        Ok(limit) => Ok(Some(limit).filter(|limit| !limit.is_zero())),
        Err(error) => Err(format!(
            "The drain has no deadline, because of annotation {key}: {error}"
        )),
    }
}
