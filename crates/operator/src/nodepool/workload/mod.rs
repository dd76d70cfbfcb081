//! The cluster's pods, and what their placement depends on.

mod table;
mod watcher;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self, Node};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::CSINode;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::core::{Selector, SelectorExt};
use planner::{DaemonSet, HOSTNAME_LABEL, Labels, Owner, PodState, Storage};

pub(super) use self::watcher::{Change, Watcher};
use crate::runtime::Key;

/// With the value `true`, either keeps a Node.
const KEEP_NODE_ANNOTATIONS: [&str; 2] = [
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
];

pub(super) enum View {
    Loading,
    /// The operator lacks a right.
    Forbidden(String),
    Ready(Box<Workload>),
}

impl View {
    pub(super) fn ready(&self) -> Option<&Workload> {
        match self {
            Self::Ready(workload) => Some(workload),
            _ => None,
        }
    }
}

/// All that is kept of a pod.
#[derive(Debug, PartialEq)]
pub(super) struct Pod {
    pub(super) uid: String,
    pub(super) model: planner::Pod,
    /// When it was first seen to be unschedulable, if it is and a server could help.
    pub(super) pending_since: Option<Timestamp>,
}

/// A PodDisruptionBudget.
#[derive(Debug)]
pub(super) struct Budget {
    name: String,
    /// `None` selects no pod.
    selector: Option<Selector>,
    allows_eviction: bool,
}

#[derive(Default)]
pub(super) struct Workload {
    pub(super) pods: Vec<Arc<Pod>>,
    pub(super) daemon_sets: Vec<Arc<DaemonSet>>,
    pub(super) storage: Storage,
    pub(super) csi_nodes: BTreeMap<Key, Arc<CSINode>>,
    pub(super) namespaces: BTreeMap<String, Labels>,
    /// By namespace.
    pub(super) budgets: HashMap<String, Vec<Arc<Budget>>>,
    /// When a pod last came to each Node or left it.
    pub(super) changes: HashMap<String, Timestamp>,
    /// Nothing is known of earlier changes.
    pub(super) watched_since: Timestamp,
    by_node: HashMap<String, Vec<Arc<Pod>>>,
}

impl Pod {
    pub(super) fn new(
        uid: String,
        model: planner::Pod,
        old: Option<&Self>,
        now: Timestamp,
    ) -> Self {
        let is_pending = model.state == PodState::Unschedulable && model.is_movable();
        let since = old
            .filter(|it| it.uid == uid)
            .and_then(|it| it.pending_since);
        Self {
            pending_since: is_pending.then(|| since.unwrap_or(now)),
            uid,
            model,
        }
    }

    /// The Node that it keeps from being empty.
    fn occupies(&self) -> Option<&str> {
        self.model.node().filter(|_| self.model.is_movable())
    }

    /// Enough of the pod to address an Event to.
    pub(super) fn stub(&self) -> v1::Pod {
        v1::Pod {
            metadata: ObjectMeta {
                namespace: Some(self.model.id.namespace.clone()),
                name: Some(self.model.id.name.clone()),
                uid: Some(self.uid.clone()),
                ..ObjectMeta::default()
            },
            ..v1::Pod::default()
        }
    }
}

impl Budget {
    pub(super) fn new(budget: &PodDisruptionBudget) -> Self {
        let selector = budget.spec.as_ref().and_then(|it| it.selector.as_ref());
        let allowed = budget.status.as_ref().map(|it| it.disruptions_allowed);
        Self {
            name: budget.name_any(),
            selector: selector.and_then(|it| api::labels::selector(it).ok()),
            allows_eviction: allowed.is_some_and(|it| it > 0),
        }
    }
}

impl Workload {
    pub(super) fn of(pods: Vec<Arc<Pod>>) -> Self {
        let bound = pods
            .iter()
            .filter_map(|it| Some((it.model.node()?, it.clone())));
        let by_node = bound.into_group_map().into_iter();
        Self {
            by_node: by_node
                .map(|(node, pods)| (node.to_owned(), pods))
                .collect(),
            pods,
            ..Self::default()
        }
    }

    pub(super) fn pending(&self) -> impl Iterator<Item = &Pod> {
        self.pods
            .iter()
            .map(|it| &**it)
            .filter(|it| it.pending_since.is_some())
    }

    pub(super) fn on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.by_node.get(node).into_iter().flatten().map(|it| &**it)
    }

    pub(super) fn movable_on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.on(node).filter(|it| it.model.is_movable())
    }

    pub(super) fn is_empty(&self, node: &str) -> bool {
        self.movable_on(node).next().is_none()
    }

    pub(super) fn last_change(&self, node: &str) -> Timestamp {
        let changed = self.changes.get(node).copied().unwrap_or_default();
        changed.max(self.watched_since)
    }

    /// What forbids a pool to take this Node away of its own accord.
    pub(super) fn keeper(&self, node: &Node) -> Option<String> {
        let is_set = |key: &&str| {
            (node.annotations().get(*key)).is_some_and(|it| it.eq_ignore_ascii_case("true"))
        };
        if let Some(key) = KEEP_NODE_ANNOTATIONS.into_iter().find(is_set) {
            return Some(format!("its Node has the annotation {key}"));
        }
        let hosts = [
            node.metadata.name.as_ref(),
            node.labels().get(HOSTNAME_LABEL),
        ];
        let mut hosts = hosts.into_iter().flatten();
        if let Some(claim) = hosts.find_map(|it| self.storage.local_claim(it)) {
            return Some(format!("its Node holds the local volume of claim {claim}"));
        }
        self.movable_on(&node.name_any()).find_map(|pod| {
            let planner::Pod { id, labels, .. } = &pod.model;
            let budgets = self.budgets.get(&id.namespace).into_iter().flatten();
            let selects = |it: &&Arc<Budget>| it.selector.iter().any(|it| it.matches(labels));
            let why = match budgets.filter(selects).collect_vec().as_slice() {
                _ if pod.model.do_not_disrupt => "asks not to be disrupted".to_owned(),
                _ if pod.model.owner == Owner::None => {
                    "has no controller to make it again".to_owned()
                }
                [] => return None,
                [budget] if budget.allows_eviction => return None,
                [budget] => format!(
                    "has the disruption budget {}, which is at zero",
                    budget.name
                ),
                _ => "has several disruption budgets, so it cannot be evicted".to_owned(),
            };
            Some(format!("pod {id} {why}"))
        })
    }
}
