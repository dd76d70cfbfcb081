//! The MachineSet: a number of Machines made from one template.

#![expect(clippy::duplicated_attributes, reason = "printer columns share a type")]

use std::num::NonZeroUsize;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{self, is_default};
use crate::{Condition, MachineSpec, Metadata, condition, labels, names};

/// How many Machines are wanted, and what they look like.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "machine.openshift.io",
    version = "v1beta1",
    kind = "MachineSet",
    doc = "A MachineSet keeps a number of Machines made from one template.",
    namespaced,
    category = "machinewright",
    shortname = "ms",
    status = "MachineSetStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.labelSelector"
    ),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(
        name = "Available",
        type_ = "string",
        json_path = ".status.availableReplicas"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Up-to-date",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="UpToDate")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Reconciling")].reason"#
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = r#".status.conditions[?(@.type=="Reconciling")].message"#
    )
)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSetSpec {
    /// The number of Machines to keep.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = 1))]
    pub replicas: Option<i32>,
    /// How long a Node must have been ready for its Machine to count as available.
    #[serde(skip_serializing_if = "is_default")]
    pub min_ready_seconds: i32,
    /// Which Machines go first, after those that are marked, failed or without a Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", extend("enum" = ["Random", "Newest", "Oldest"]))]
    pub delete_policy: Option<DeletePolicy>,
    /// Selects the members. It must not be empty, and must match the template's labels.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "schema::label_selector")]
    pub selector: LabelSelector,
    /// What new Machines are made from.
    #[serde(skip_serializing_if = "is_default")]
    pub template: MachineTemplate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum DeletePolicy {
    Newest,
    Oldest,
    #[default]
    #[serde(other)]
    Random,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct MachineTemplate {
    /// Labels and annotations for each Machine.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Metadata,
    #[serde(skip_serializing_if = "is_default")]
    pub spec: MachineSpec,
}

/// How far the members are.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSetStatus {
    /// Members, without those being deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Members that carry every label of the template.
    #[serde(skip_serializing_if = "is_default")]
    pub fully_labeled_replicas: i32,
    /// Members whose Node is ready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_replicas: i32,
    /// Members whose Node has been ready for minReadySeconds.
    #[serde(skip_serializing_if = "is_default")]
    pub available_replicas: i32,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The selector as a string, for the scale subresource.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub label_selector: Option<String>,
    /// Set while the spec cannot be acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<String>,
    /// What to change in the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    /// Why the set is short, and how far a rolling replacement is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Stored only under OpenShift's preview CRDs.
    #[serde(rename = "authoritativeAPI", skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub authoritative_api: Option<String>,
}

/// Why a set cannot be acted on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSet {
    #[error("spec.replicas must be set, to 0 or more")]
    Replicas,
    #[error(transparent)]
    Selector(#[from] labels::InvalidSelector),
    #[error("spec.selector is empty and would claim every Machine; add matchLabels")]
    EmptySelector,
    #[error(
        "spec.selector does not match spec.template.metadata.labels; give the template the labels that it selects"
    )]
    SelectorMissesTemplate,
    #[error(
        "annotation {} must be a whole number above zero, or be removed",
        names::MAX_PENDING_ANNOTATION
    )]
    MaxPending,
    #[error(
        "annotation {} must be a whole number, or be removed",
        names::REPLACEMENT_SURGE_ANNOTATION
    )]
    ReplacementSurge,
}

impl MachineSet {
    pub fn replicas(&self) -> Result<usize, InvalidSet> {
        let replicas = self.spec.replicas.ok_or(InvalidSet::Replicas)?;
        usize::try_from(replicas).map_err(|_| InvalidSet::Replicas)
    }

    /// The selector, provided that it is safe to scale by.
    pub fn selector(&self) -> Result<Selector, InvalidSet> {
        let selector = labels::selector(&self.spec.selector)?;
        if selector.selects_all() {
            Err(InvalidSet::EmptySelector)
        } else if selector.matches(&self.spec.template.metadata.labels) {
            Ok(selector)
        } else {
            Err(InvalidSet::SelectorMissesTemplate)
        }
    }

    /// The set's own limit on members without a server, if it has one.
    pub fn max_pending(&self) -> Result<Option<NonZeroUsize>, InvalidSet> {
        let written = self.annotations().get(names::MAX_PENDING_ANNOTATION);
        let parsed = written.map(|text| text.trim().parse()).transpose();
        parsed.map_err(|_| InvalidSet::MaxPending)
    }

    /// How many of its deleting Machines may be replaced before they have gone. `None` is all.
    pub fn replacement_surge(&self) -> Result<Option<usize>, InvalidSet> {
        let written = self.annotations().get(names::REPLACEMENT_SURGE_ANNOTATION);
        let parsed = written.map(|text| text.trim().parse()).transpose();
        parsed.map_err(|_| InvalidSet::ReplacementSurge)
    }

    /// The template's provider spec.
    pub fn provider_spec(&self) -> Option<&Value> {
        self.spec.template.spec.provider_spec.value.as_ref()
    }

    /// The template's revision, which a user changes to have its Machines replaced.
    pub fn revision(&self) -> Option<&String> {
        let annotations = &self.spec.template.metadata.annotations;
        annotations.get(names::REVISION_ANNOTATION)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// OpenShift has handed the set over to Cluster API, or is doing so.
    pub fn is_paused(&self) -> bool {
        let authority = self
            .status
            .as_ref()
            .and_then(|it| it.authoritative_api.as_deref());
        matches!(authority, Some("ClusterAPI" | "Migrating"))
    }

    /// The cluster autoscaler ignores a set without a maximum size.
    pub fn is_autoscaled(&self) -> bool {
        self.annotations()
            .contains_key(names::AUTOSCALER_MAX_SIZE_ANNOTATION)
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        condition::find(&self.status.as_ref()?.conditions, type_)
    }
}
