//! How far a pool grows, when it shrinks, and how it is updated.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, DURATION, is_default};

/// The most that the pool's Machines may add up to, those that boot or depart included.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::count32")]
    pub nodes: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::quantity")]
    pub cpu: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::quantity")]
    pub memory: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::quantity")]
    pub gpu: Option<Quantity>,
}

/// Imaginary pods that must always fit on the pool's Nodes, so that real ones start at once.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Headroom {
    #[schemars(schema_with = "schema::count32", extend("maximum" = 10_000))]
    pub count: u32,
    /// What each of them requests.
    #[schemars(schema_with = "schema::quantities", extend("minProperties" = 1))]
    pub requests: BTreeMap<String, Quantity>,
}

/// When Nodes are removed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Disruption {
    /// Which Nodes may go. The default is WhenEmpty.
    #[serde(skip_serializing_if = "is_default")]
    pub consolidation_policy: ConsolidationPolicy,
    /// How long no pod must have come to a Node or left it. The default is 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = DURATION))]
    pub consolidate_after: Option<String>,
    /// How many Nodes may be going at once: a number, or a percentage rounded up. The default is 10%.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amount")]
    pub budget: Option<IntOrString>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ConsolidationPolicy {
    Never,
    #[default]
    WhenEmpty,
    WhenEmptyOrUnderutilized,
}

/// How Machines are brought in line with the template. Numbers count over the whole pool.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Update {
    /// The default is RollingUpdate.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", extend("enum" = ["RollingUpdate", "Rebuild", "InPlaceOnly"]))]
    pub strategy: Option<String>,
    /// How many extra servers there may be: a number, or a percentage rounded up. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amount")]
    pub max_surge: Option<IntOrString>,
    /// How many Machines may go before their successor exists: a number, or a percentage rounded
    /// down. The default is 0, or 1 for Rebuild.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amount")]
    pub max_unavailable: Option<IntOrString>,
    /// Nothing new starts.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    /// When a step may start: five cron fields, a duration and a time zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    /// Machines of this age are replaced. It must be at least 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = DURATION))]
    pub max_age: Option<String>,
    /// Whether a newer image counts as a change of the template. The default is NewMachinesOnly.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", extend("enum" = ["NewMachinesOnly", "Replace"]))]
    pub image_updates: Option<String>,
    /// How long a new Node must have been ready before it replaces another.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub min_ready_seconds: i32,
}
