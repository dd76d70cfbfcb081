//! A Machine together with its Node, and what keeps the pair from serving.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::iter::once;
use std::sync::Arc;
use std::time::Duration;

use api::{ConditionStatus, Machine, MachineSet, Phase, condition};
use cloud::after;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use kube::ResourceExt;

use crate::machine::{RELEASE_REMEDY, RELEASING};
use crate::{node, rebuild};

const ROLE_LABEL: &str = "machine.openshift.io/cluster-api-machine-role";

#[derive(Clone, Debug)]
pub struct Member {
    pub machine: Arc<Machine>,
    /// The Node that `status.nodeRef` names, if it exists and is not another Node of the same name.
    pub node: Option<Arc<Node>>,
}

/// Why a Machine is not serving.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// In CamelCase, worded so that it can follow a number of Machines.
    pub reason: String,
    pub detail: Option<String>,
}

impl Member {
    /// `node` is the one that has the name in `status.nodeRef`.
    pub fn new(machine: Arc<Machine>, node: Option<Arc<Node>>) -> Self {
        let node = node.filter(|node| node::stands_for(node, &machine));
        Self { machine, node }
    }

    pub fn name(&self) -> &str {
        self.machine.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn created(&self) -> Timestamp {
        self.machine
            .creation_timestamp()
            .map_or(Timestamp::UNIX_EPOCH, |time| time.0)
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.machine.phase() == Some(Phase::Failed)
    }

    /// Without a server that runs or builds. One that failed to build never will.
    pub(crate) fn is_pending(&self) -> bool {
        let exists = self.machine.condition(condition::INSTANCE_EXISTS);
        let is_building = exists.is_some_and(|it| it.is_true()) && !self.has_failed();
        self.machine.provider_id().is_none() && !is_building
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.node.as_deref().is_some_and(node::is_control_plane)
            || (self.machine.labels().get(ROLE_LABEL)).is_some_and(|role| role == "master")
    }

    /// Whether anybody has asked for it to go first when its set shrinks.
    pub(crate) fn is_marked_to_go(&self) -> bool {
        let marks = api::names::DELETE_MACHINE_ANNOTATIONS.iter();
        let mut marks = marks.filter_map(|key| self.machine.annotations().get(*key));
        marks.any(|it| !it.is_empty())
    }

    /// When its Node registered.
    pub(crate) fn joined_at(&self) -> Option<Timestamp> {
        Some(self.node.as_ref()?.creation_timestamp()?.0)
    }

    pub(crate) fn node_condition(&self, type_: &str) -> Option<&NodeCondition> {
        node::condition(self.node.as_ref()?, type_)
    }

    /// When `InstanceReady` last changed.
    pub(crate) fn server_changed(&self) -> Option<Timestamp> {
        let ready = self.machine.condition(condition::INSTANCE_READY);
        ready.map(|it| it.last_transition_time)
    }

    /// When it was made, or the readiness of its server or its Node last changed.
    pub(crate) fn last_changed(&self) -> Timestamp {
        let of_node = self.node.as_deref().and_then(node::ready_changed);
        let changes = of_node.into_iter().chain(self.server_changed());
        changes.fold(self.created(), Timestamp::max)
    }

    /// A Node stays `Ready` for a while after its server is lost, so a failure overrules it.
    fn ready_since(&self) -> Option<Timestamp> {
        let ready = self.node_condition("Ready")?;
        let since = ready
            .last_transition_time
            .as_ref()
            .map_or(self.created(), |time| time.0);
        (ready.status == "True" && !self.has_failed()).then_some(since)
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready_since().is_some()
    }

    /// When a Machine that is not ready counts as down. Only a Node that may recover has `grace`,
    /// which begins no sooner than `earliest`.
    pub(crate) fn down_at(&self, grace: Duration, earliest: Timestamp) -> Option<Timestamp> {
        let since = match &self.node {
            Some(node) if !self.has_failed() => node::ready_changed(node),
            _ => None,
        };
        let end = since.map_or(Timestamp::MIN, |time| after(time.max(earliest), grace));
        (!self.is_ready()).then_some(end)
    }

    /// Whether the server is known to lack something, such as its floating IP or a pool. A cloud
    /// that cannot be asked says nothing against it.
    fn is_incomplete(&self) -> bool {
        let (exists, ready) = (condition::INSTANCE_EXISTS, condition::INSTANCE_READY);
        let [exists, ready] = [exists, ready].map(|type_| self.machine.condition(type_));
        ready.is_some_and(|it| !it.is_true())
            && exists.is_none_or(|it| it.status != ConditionStatus::Unknown)
    }

    /// When a ready Machine that lacks nothing has waited out the set's `minReadySeconds`.
    pub(crate) fn available_at(&self, set: &MachineSet) -> Option<Timestamp> {
        if self.is_incomplete() {
            return None;
        }
        let since = self.ready_since()?;
        Some(match u64::try_from(set.spec.min_ready_seconds) {
            // The kubelet's clock may be ahead of ours.
            Ok(0) | Err(_) => Timestamp::MIN,
            Ok(seconds) => after(since, Duration::from_secs(seconds)),
        })
    }

    pub(crate) fn is_available(&self, set: &MachineSet, now: Timestamp) -> bool {
        self.available_at(set).is_some_and(|time| time <= now)
    }

    /// `None` for a Machine whose server and Node are both well.
    pub fn obstacle(&self) -> Option<Obstacle> {
        self.own_obstacle().or_else(|| match &self.node {
            None => Some(Obstacle::new("Lost", Some("the Node is gone"))),
            Some(_) if self.is_ready() => None,
            Some(_) => {
                let detail = self
                    .node_condition("Ready")
                    .and_then(|it| it.message.as_deref());
                Some(Obstacle::new("NotReady", detail))
            }
        })
    }

    /// What can be told without looking at the Node.
    pub fn own_obstacle(&self) -> Option<Obstacle> {
        let machine = &self.machine;
        if machine.is_released() {
            return Some(Obstacle::new(RELEASING, Some(RELEASE_REMEDY)));
        }
        if self.has_failed() {
            return Some(Obstacle::new("Failed", machine.error_message()));
        }
        let unmet = |type_| machine.condition(type_).filter(|it| !it.is_true());
        if machine.is_deleting() {
            use condition::{DRAINABLE, DRAINED, INSTANCE_READY, TERMINABLE};
            let step = [DRAINABLE, DRAINED, TERMINABLE, INSTANCE_READY]
                .into_iter()
                .find_map(unmet);
            return Some(Obstacle::new(
                "Deleting",
                step.and_then(|it| it.message.as_deref()),
            ));
        }
        if let Some(repair) = unmet(condition::REPAIRED) {
            return Some(Obstacle::new("UnderRepair", repair.message.as_deref()));
        }
        if let Some(rebuild) = unmet(rebuild::REBUILT) {
            return Some(Obstacle::new("BeingRebuilt", rebuild.message.as_deref()));
        }
        if let Some(wait) = unmet(condition::INSTANCE_READY) {
            let reason = wait.reason.as_deref().unwrap_or("WaitingForTheServer");
            return Some(Obstacle::new(reason, wait.message.as_deref()));
        }
        match (machine.provider_id(), machine.node_name()) {
            (None, None) => Some(Obstacle::new("WaitingForTheServer", None)),
            (Some(_), None) => {
                let late = unmet(condition::NODE_JOINED).and_then(|it| it.message.as_deref());
                Some(Obstacle::new("WaitingToJoin", late))
            }
            _ => None,
        }
    }
}

impl Obstacle {
    /// Enough to recognise a cause by. The Machine has the whole of it.
    const LONGEST_DETAIL: usize = 400;

    pub(crate) fn new(reason: &str, detail: Option<&str>) -> Self {
        Self {
            reason: reason.to_owned(),
            detail: detail.map(|text| text.chars().take(Self::LONGEST_DETAIL).collect()),
        }
    }

    /// Adds up Machines by reason. Gives the commonest reason, and a text with the first detail
    /// of each: "3 waiting for quota: cores 96 of 100; 1 booting".
    pub(crate) fn summary(
        counted: impl IntoIterator<Item = (Self, usize)>,
    ) -> Option<(String, String)> {
        let mut groups = BTreeMap::new();
        for (obstacle, count) in counted.into_iter().filter(|(_, count)| *count > 0) {
            groups
                .entry(obstacle.reason.clone())
                .or_insert((obstacle, 0))
                .1 += count;
        }
        let groups = groups
            .into_values()
            .sorted_by_key(|(_, count)| Reverse(*count))
            .collect_vec();
        let text = groups
            .iter()
            .map(|(obstacle, count)| format!("{count} {obstacle}"))
            .join("; ");
        Some((groups.into_iter().next()?.0.reason, text))
    }
}

/// Turns the reason into words: `WaitingForQuota` reads "waiting for quota".
impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letters = self.reason.chars().collect_vec();
        let around = once(None).chain(letters.iter().map(Some)).chain([None]);
        for (before, letter, after) in around.tuple_windows() {
            let lower = |letter: Option<&char>| letter.is_some_and(|it| it.is_lowercase());
            if before.is_some() && !lower(letter) && (lower(before) || lower(after)) {
                f.write_str(" ")?;
            }
            letter
                .iter()
                .try_for_each(|it| write!(f, "{}", it.to_lowercase()))?;
        }
        self.detail
            .iter()
            .try_for_each(|detail| write!(f, ": {detail}"))
    }
}

#[cfg(test)]
mod tests {
    use api::condition::{DRAINED, INSTANCE_READY};

    use crate::fleet::fixtures::{booted, fresh, running};

    #[test]
    fn every_wait_has_words() {
        for (member, words) in [
            (fresh("m"), "waiting for the server"),
            (
                fresh("m").unmet(INSTANCE_READY, "WaitingForQuota", "cores"),
                "waiting for quota: cores",
            ),
            (
                running("m").unmet(INSTANCE_READY, "ProviderIDChanged", ""),
                "provider id changed",
            ),
            (booted("m", 1), "waiting to join"),
            (running("m").failed(1), "failed: no such image"),
            (running("m").node_gone(), "lost: the Node is gone"),
            (running("m").ready_is("Unknown", 1), "not ready"),
            (
                running("m").deleted(1).unmet(DRAINED, "X", "budget web"),
                "deleting: budget web",
            ),
        ] {
            assert_eq!(member.obstacle().unwrap().to_string(), words);
        }
        assert_eq!(running("m").obstacle(), None);
    }
}
