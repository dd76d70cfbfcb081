//! A rebuild's next step. The cluster is looked at first, and the cloud only if that leaves it open.

use std::collections::BTreeSet;
use std::time::Duration;

use api::condition::INSTANCE_READY;
use api::{Machine, ServerState};
use cloud::{InstanceState, Reason, RebuildStatus, after};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::record::{Rebuild, Request, Stage};
use crate::{node, pod};

const AWAITS_ROLLOUT: &str = "Waiting for the rollout to check its template";

pub(super) struct Facts<'a> {
    pub(super) machine: &'a Machine,
    pub(super) node: Option<&'a Node>,
    pub(super) rebuild: &'a Rebuild,
    /// Its set still has a rollout, which could approve or cancel it.
    pub(super) is_tended: bool,
    /// The set is not paused, and has the template that the rebuild was approved for.
    pub(super) is_wanted: bool,
    pub(super) settling_time: Duration,
    /// How long after a request that the cloud did not take the next is sent.
    pub(super) retry_delay: Duration,
    pub(super) now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Wait(String),
    /// Like `Wait`, for what needs somebody's attention.
    Report(String),
    Enter(Stage),
    /// Cancels, and records why the server has to be replaced instead.
    Refuse(String),
    /// Stores a request, and then sends it.
    Request {
        serial: u32,
        launched_at: Option<Timestamp>,
    },
    /// Gives the Machine its new spec.
    Accept,
    /// Records the linked Node as the old guest's.
    NoteNode,
    DeleteNode,
    Unlink,
    Start,
    /// Takes off the Node what the drain put there, and ends the rebuild.
    Undo,
    Finish,
}

impl Facts<'_> {
    pub(super) fn by_cluster(&self) -> Option<Step> {
        let (stage, wait) = (self.rebuild.stage, |why: &str| Step::Wait(why.to_owned()));
        match stage {
            Stage::Cancelling => Some(Step::Undo),
            _ if stage.may_be_cancelled() && !self.is_tended => {
                Some(Step::Enter(Stage::Cancelling))
            }
            // Nova would accept the request for a host that is down, and the old guest might return.
            _ if stage.may_be_cancelled()
                && !self.rebuild.is_retry
                && self.node.is_none_or(node::is_unreachable) =>
            {
                Some(wait(
                    "The Node is unreachable, so the server's host may be down",
                ))
            }
            Stage::Booting => match self.node {
                Some(node) if node::is_ready(node) => Some(Step::Finish),
                Some(_) => Some(wait("Waiting for the new Node to be ready")),
                None if self.machine.node_ref().is_some() => Some(Step::Unlink),
                None if self.machine.server_is(ServerState::Stopped) => None,
                None => Some(wait("Waiting for the new guest to join")),
            },
            _ => None,
        }
    }

    /// Whether the Node has to be empty. It is checked again at each stage, up to the request.
    pub(super) fn needs_drain(&self) -> bool {
        self.rebuild.stage.may_be_cancelled() && self.rebuild.stage != Stage::Checking
    }

    /// For a Node without pods, which has these volumes `attached`.
    pub(super) fn once_drained(&self, attached: &BTreeSet<String>) -> Option<Step> {
        let ready = self.machine.condition(INSTANCE_READY);
        let has_left = ready.is_some_and(|it| it.has_reason(&Reason::Rebuilding.name()));
        Some(match self.rebuild.stage {
            Stage::Draining => Step::Enter(Stage::Detaching),
            _ if !has_left => {
                let cause = ready.and_then(|it| it.message.as_deref());
                let cause = cause.map(|it| format!(": {it}")).unwrap_or_default();
                Step::Wait(format!("Waiting for the server to leave its pools{cause}"))
            }
            _ if !attached.is_empty() => Step::Wait(format!(
                "Waiting for volumes to be detached: {}",
                pod::names(attached.iter())
            )),
            Stage::Detaching => Step::Enter(Stage::Drained),
            Stage::Drained => Step::Wait(AWAITS_ROLLOUT.into()),
            _ => return None,
        })
    }

    pub(super) fn by_server(&self, status: &RebuildStatus) -> Step {
        let (stage, request) = (self.rebuild.stage, self.rebuild.request.as_ref());
        // A later serial means that etcd was restored to before the request.
        let is_accepted = request.is_some_and(|it| it.serial <= status.serial);
        match (stage, request) {
            (Stage::Approved | Stage::Requested, _) if is_accepted => Step::Accept,
            (Stage::Requested, Some(request))
                if self.now < after(request.at, self.settling_time) =>
            {
                Step::Wait("Waiting to see whether the cloud got the request".into())
            }
            (Stage::Requested, _) => Step::Enter(Stage::Approved),
            (Stage::Rebuilding | Stage::Failed | Stage::Booting, Some(request)) => {
                self.after_acceptance(request, status)
            }
            _ => self.before_request(status),
        }
    }

    fn before_request(&self, status: &RebuildStatus) -> Step {
        let server = &status.server;
        let is_settled = matches!(
            server.state,
            InstanceState::Running | InstanceState::Stopped | InstanceState::Broken
        );
        let request = self.rebuild.request.as_ref();
        let recent = request.filter(|it| self.now < after(it.at, self.retry_delay));
        if let Some(why) = &status.refusal {
            Step::Refuse(why.clone())
        } else if server.locked {
            Step::Report(format!(
                "Server {} is locked; unlock it to go on",
                server.id
            ))
        } else if server.has_task || !is_settled {
            Step::Wait(format!(
                "Server {} is {}, and busy",
                server.id, server.status
            ))
        } else if self.rebuild.stage == Stage::Checking {
            Step::Enter(Stage::Draining)
        } else if let Some(error) = recent.and_then(|it| it.error.clone()) {
            Step::Report(error)
        } else if !self.is_wanted {
            Step::Wait(AWAITS_ROLLOUT.into())
        } else {
            Step::Request {
                serial: status.serial.saturating_add(1),
                launched_at: status.launched_at,
            }
        }
    }

    fn after_acceptance(&self, request: &Request, status: &RebuildStatus) -> Step {
        let (server, stage) = (&status.server, self.rebuild.stage);
        let has_launched = status.launched_at > request.launched_at;
        let is_old = self.node.map(|node| self.rebuild.is_old(node));
        let is_going = (self.node).is_some_and(|it| it.metadata.deletion_timestamp.is_some());
        match (has_launched || status.is_wiped, is_old) {
            (true, Some(true)) if is_going => {
                return Step::Wait("Waiting for the old Node's finalizers".into());
            }
            (true, Some(true)) => return Step::DeleteNode,
            // The guest of an earlier rebuild has joined at the last moment.
            (false, Some(false)) => return Step::NoteNode,
            (true, None) if self.machine.node_ref().is_some() => return Step::Unlink,
            _ => {}
        }
        match (has_launched, server.state) {
            _ if server.has_task => Step::Wait(format!("Server {} is being rebuilt", server.id)),
            (true, InstanceState::Stopped) => Step::Start,
            (true, _) if stage == Stage::Booting => {
                Step::Wait("Waiting for the new guest to join".into())
            }
            (true, _) => Step::Enter(Stage::Booting),
            (false, _) if stage == Stage::Rebuilding => Step::Enter(Stage::Failed),
            (false, _) => {
                let fault = server.fault.as_ref();
                let cause = fault.map_or("the cloud gives no cause", |it| &it.message);
                Step::Report(format!(
                    "The rebuild of server {} failed: {cause}",
                    server.id
                ))
            }
        }
    }
}
