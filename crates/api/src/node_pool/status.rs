//! What a pool reports. Nothing depends on it: what must survive a restart is on the pool's sets.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;
use crate::schema::is_default;

/// What the pool has, and what it can have.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// Machines that the pool's sets ask for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Machines whose Node takes pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// What counts against the limits: nodes, cpu, memory and gpu.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, String>,
    /// Each flavor in each zone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub offerings: Vec<OfferingStatus>,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Selects the pool's sets and Nodes, for the scale subresource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<String>,
    /// Ready, NodesReady, OfferingsAvailable and UpToDate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OfferingStatus {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub flavor: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// Available, Barred, OutOfQuota, Broken or NotOffered.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub state: Option<OfferingState>,
    /// Why it cannot be had, and until when.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Machines that its sets ask for.
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum OfferingState {
    Available,
    /// No host took a server.
    Barred,
    OutOfQuota,
    /// Its Machines do not become Nodes that take their pods.
    Broken,
    /// The cloud or the pool no longer has its flavor or zone.
    #[serde(other)]
    NotOffered,
}

impl OfferingState {
    pub const ALL: [Self; 5] = [
        Self::Available,
        Self::Barred,
        Self::OutOfQuota,
        Self::Broken,
        Self::NotOffered,
    ];
}

impl std::fmt::Display for OfferingState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
