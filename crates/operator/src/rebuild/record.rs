//! A Machine's rebuild, which is kept in an annotation of the Machine.

use std::collections::BTreeMap;

use api::{Machine, condition};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fleet::{self, Member};
use crate::node;

const ANNOTATION: &str = "machinewright/rebuild";
/// Without it, the cluster autoscaler would remove the drained Node as unneeded.
pub(super) const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    /// When the cloud accepted the last rebuild, and then when its guest booted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rebuilt_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) refusal: Option<Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rebuild: Option<Rebuild>,
}

/// Why the cloud will not rebuild the server from one template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Refusal {
    pub(crate) template: u32,
    pub(crate) why: String,
    /// It came only in answer to the request, and so after the drain.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) of_request: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rebuild {
    pub(crate) stage: Stage,
    pub(crate) began: Timestamp,
    /// The fingerprint of the template that it is for.
    pub(crate) template: u32,
    /// The last rebuild led to no ready Node, so there is nothing left to lose.
    pub(crate) is_retry: bool,
    /// What was on the Node before is somebody else's, and stays if the rebuild is cancelled.
    pub(crate) was_cordoned: bool,
    pub(crate) was_scale_down_disabled: bool,
    /// From the approval until the cloud has accepted the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) target: Option<Target>,
    /// The last one, stored before it is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<Request>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// The cloud is asked whether it can. Nothing has been touched.
    #[default]
    Checking,
    Draining,
    /// The server leaves its pools, and the Node's volumes are detached.
    Detaching,
    /// The rollout looks once more at its template, which may have changed during the drain.
    Drained,
    Approved,
    /// The request may have been sent, so there is no way back.
    Requested,
    Rebuilding,
    Failed,
    /// The new guest runs, and its Node has yet to be ready.
    Booting,
    Cancelling,
}

impl Stage {
    pub(crate) fn may_be_cancelled(self) -> bool {
        !self.is_committed() && self != Self::Cancelling
    }

    pub(crate) fn is_committed(self) -> bool {
        matches!(
            self,
            Self::Requested | Self::Rebuilding | Self::Failed | Self::Booting
        )
    }
}

/// What the Machine becomes. Until the cloud has accepted it, the spec goes on describing the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Target {
    provider_spec: Option<Value>,
    /// Those that change. `None` removes one.
    annotations: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Request {
    pub(crate) serial: u32,
    pub(crate) at: Timestamp,
    /// The server's, from before.
    pub(crate) launched_at: Option<Timestamp>,
    pub(crate) old_node: Option<OldNode>,
    /// Why the cloud did not take it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OldNode {
    pub(crate) uid: String,
    #[serde(rename = "bootID")]
    pub(crate) boot_id: String,
}

impl Record {
    pub(crate) fn of(machine: &Machine) -> Self {
        fleet::stored(machine, ANNOTATION).unwrap_or_default()
    }

    pub(crate) fn put_on(&self, machine: &mut Machine) {
        let text = (*self != Self::default()).then(|| serde_json::json!(self).to_string());
        fleet::annotate(machine, ANNOTATION, text);
    }

    pub(crate) fn stage(&self) -> Option<Stage> {
        self.rebuild.as_ref().map(|it| it.stage)
    }

    pub(super) fn enter(&mut self, stage: Stage) {
        self.rebuild.iter_mut().for_each(|it| it.stage = stage);
    }

    /// Changes the Machine's rebuild, if it has one.
    pub(crate) fn change(machine: &mut Machine, change: impl FnOnce(&mut Rebuild)) {
        let mut record = Self::of(machine);
        if let Some(rebuild) = &mut record.rebuild {
            change(rebuild);
        }
        record.put_on(machine);
    }

    /// When the server last began afresh, by a rebuild that was or may have been accepted.
    pub(crate) fn last_start(&self) -> Option<Timestamp> {
        let committed = self.rebuild.as_ref().filter(|it| it.stage.is_committed());
        let requested_at = committed.and_then(|it| Some(it.request.as_ref()?.at));
        self.rebuilt_at.max(requested_at)
    }
}

impl Rebuild {
    pub(crate) fn new(member: &Member, template: u32, now: Timestamp) -> Self {
        let (earlier, node) = (Record::of(&member.machine).rebuild, member.node.as_deref());
        // Of what is on the old Node, only the earlier rebuild knows whose it is.
        let earlier = earlier.filter(|it| node.is_some_and(|node| it.is_old(node)));
        let (was_cordoned, was_scale_down_disabled) = match earlier {
            Some(it) => (it.was_cordoned, it.was_scale_down_disabled),
            None => (
                node.is_some_and(node::is_cordoned),
                node.is_some_and(is_scale_down_disabled),
            ),
        };
        Self {
            began: condition::whole_seconds(now),
            template,
            is_retry: super::is_spent(member),
            was_cordoned,
            was_scale_down_disabled,
            ..Self::default()
        }
    }

    pub(super) fn old_node(&self) -> Option<&OldNode> {
        self.request.as_ref()?.old_node.as_ref()
    }

    pub(super) fn is_old(&self, node: &Node) -> bool {
        (self.old_node()).is_some_and(|old| node.metadata.uid.as_ref() == Some(&old.uid))
    }
}

impl Target {
    pub(crate) fn between(machine: &Machine, wanted: &Machine) -> Self {
        let (old, new) = (machine.annotations(), wanted.annotations());
        let changed = (old.keys().chain(new.keys())).filter(|key| old.get(*key) != new.get(*key));
        Self {
            provider_spec: wanted.spec.provider_spec.value.clone(),
            annotations: changed
                .map(|key| (key.clone(), new.get(key).cloned()))
                .collect(),
        }
    }

    pub(super) fn apply(&self, machine: &mut Machine) {
        (machine.spec.provider_spec.value).clone_from(&self.provider_spec);
        for (key, value) in &self.annotations {
            fleet::annotate(machine, key, value.clone());
        }
    }
}

pub(super) fn is_scale_down_disabled(node: &Node) -> bool {
    (node.annotations().get(SCALE_DOWN_DISABLED)).is_some_and(|it| it == "true")
}
