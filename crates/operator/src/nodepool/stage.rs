//! How far each Machine of a pool is. No I/O.

use std::sync::Arc;
use std::time::Duration;

use api::Machine;
use api::names::{DELETE_MACHINE_ANNOTATIONS, UNINITIALIZED_TAINT};
use api::node_pool::POOL_KEY;
use cloud::after;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;

use super::catalog::Offering;
use crate::fleet::{self, Member, candidate};
use crate::{node, rebuild};

/// Makes a Machine the first to go when its set shrinks.
const MARK_ANNOTATION: &str = DELETE_MACHINE_ANNOTATIONS[0];
const MARK_PREFIX: &str = "removed by its NodePool: ";

/// Kubernetes puts these on a new Node, and takes them off by itself.
const PASSING_TAINTS: [&str; 3] = [
    UNINITIALIZED_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Pods may count on it.
    Coming,
    Ready,
    /// It has failed, or its Node is down. That is for a health check.
    Unready,
    Departing,
}

#[derive(Clone, Debug)]
pub(super) struct PoolMachine {
    pub(super) member: Member,
    /// Its Node, from when that registers, which is a moment before it is linked.
    pub(super) node: Option<Arc<Node>>,
    pub(super) stage: Stage,
    /// A rollout made it, and its set does not count it yet.
    pub(super) is_candidate: bool,
    /// Whatever becomes of it is its rollout's affair.
    pub(super) is_in_rebuild: bool,
    /// The pool has marked it to go.
    pub(super) is_marked: bool,
    /// What its Node lacks before it can take pods.
    pub(super) lacks: Option<String>,
}

/// What a new Node is waited for, and how long.
#[derive(Clone, Copy)]
pub(super) struct Startup<'a> {
    pub(super) taints: &'a [Taint],
    pub(super) offering: Option<&'a Offering>,
    pub(super) timeout: Duration,
    pub(super) now: Timestamp,
}

impl PoolMachine {
    pub(super) fn new(member: Member, unlinked: Option<Arc<Node>>, startup: Startup<'_>) -> Self {
        let machine = &member.machine;
        let is_marked = is_marked(machine);
        let lacks = member
            .node
            .as_ref()
            .and_then(|it| lacks(it, machine, startup));
        let is_new =
            (member.joined_at()).is_some_and(|it| startup.now < after(it, startup.timeout));
        let rebuild = rebuild::stage(machine);
        let is_rebuilt_soon = rebuild != Some(rebuild::Stage::Failed)
            && rebuild::last_start(machine)
                .is_some_and(|it| startup.now < after(it, startup.timeout));
        let stage = match &member.node {
            _ if machine.is_deleting() || is_marked || candidate::successor(machine).is_some() => {
                Stage::Departing
            }
            _ if member.has_failed() => Stage::Unready,
            _ if rebuild.is_some_and(rebuild::Stage::is_committed) => match is_rebuilt_soon {
                true => Stage::Coming,
                false => Stage::Unready,
            },
            None if machine.node_name().is_none() => Stage::Coming,
            Some(node) if is_new && lacks.is_some() && !node::is_unreachable(node) => Stage::Coming,
            _ if member.is_ready() => Stage::Ready,
            _ => Stage::Unready,
        };
        Self {
            node: member.node.clone().or(unlinked),
            is_candidate: candidate::is_candidate(machine),
            is_in_rebuild: rebuild.is_some(),
            member,
            stage,
            is_marked,
            lacks,
        }
    }

    pub(super) fn node_name(&self) -> Option<&str> {
        self.node.as_ref()?.metadata.name.as_deref()
    }

    /// Whether its set's controller counts it.
    pub(super) fn is_member(&self) -> bool {
        !self.is_candidate && !self.member.machine.is_deleting()
    }

    /// Whether it is one of those that its set's `replicas` asks for.
    pub(super) fn stays(&self) -> bool {
        !self.is_candidate && self.stage != Stage::Departing
    }

    pub(super) fn serves(&self) -> bool {
        !self.is_candidate && self.stage == Stage::Ready
    }
}

pub(crate) fn is_marked(machine: &Machine) -> bool {
    let mark = machine.annotations().get(MARK_ANNOTATION);
    mark.is_some_and(|it| it.starts_with(MARK_PREFIX))
}

pub(super) fn mark(machine: &mut Machine, why: &str) {
    fleet::annotate(
        machine,
        MARK_ANNOTATION,
        Some(format!("{MARK_PREFIX}{why}")),
    );
}

fn lacks(node: &Node, machine: &Machine, startup: Startup<'_>) -> Option<String> {
    let is_passing = |taint: &&Taint| {
        let is_same = |it: &Taint| it.key == taint.key && it.effect == taint.effect;
        PASSING_TAINTS.contains(&taint.key.as_str()) || startup.taints.iter().any(is_same)
    };
    let allocatable = node.status.as_ref().and_then(|it| it.allocatable.as_ref());
    let is_missing = |name: &str| {
        allocatable
            .and_then(|it| it.get(name))
            .is_none_or(|it| it.0 == "0")
    };
    let mut gpus = startup.offering.into_iter().flat_map(Offering::gpus);
    let pool = machine.spec.metadata.labels.get(POOL_KEY);
    if !node::is_ready(node) {
        Some("its Node is not ready".to_owned())
    } else if let Some(taint) = node::taints(node).iter().find(is_passing) {
        Some(format!("its Node still has the taint {}", taint.key))
    } else if let Some((name, _)) = gpus.find(|(name, _)| is_missing(name)) {
        Some(format!("no device plugin has reported {name} on its Node"))
    } else {
        (pool.is_some() && node.labels().get(POOL_KEY) != pool)
            .then(|| "its Node does not have its labels yet".to_owned())
    }
}
