//! The NodePool: servers of several flavors and zones, as many as are asked for or as pods need.

#![expect(clippy::duplicated_attributes, reason = "printer columns share a type")]

mod policies;
mod status;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::policies::{ConsolidationPolicy, Disruption, Headroom, Limits, Update};
pub use self::status::{NodePoolStatus, OfferingState, OfferingStatus};
use crate::schema::{self, is_default};
use crate::{Condition, MachineTemplate, condition};

/// The label, on a pool's sets, Machines and Nodes, with the pool's name. As an annotation of a
/// MachineSet, it asks that pool to adopt the set.
pub const POOL_KEY: &str = "machinewright.io/nodepool";
/// On a Node that its pool is about to remove.
pub const DISRUPTED_TAINT: &str = "machinewright.io/disrupted";

/// False, with the cause, while the pool cannot make servers.
pub const READY: &str = "Ready";
/// False, with the cause, while the pool has fewer ready Nodes than it wants.
pub const NODES_READY: &str = "NodesReady";
/// False while a flavor or zone of the pool cannot be had.
pub const OFFERINGS_AVAILABLE: &str = "OfferingsAvailable";

/// What the pool's servers look like, and how many there may be.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "machinewright.io",
    version = "v1alpha1",
    kind = "NodePool",
    doc = "A NodePool makes a MachineSet for each flavor and zone, and sizes them for pending pods.",
    namespaced,
    category = "machinewright",
    shortname = "np",
    status = "NodePoolStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.labelSelector"
    ),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Machines", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Limit", type_ = "integer", json_path = ".spec.limits.nodes"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "CPU",
        type_ = "string",
        priority = 1,
        json_path = ".status.resources.cpu"
    ),
    printcolumn(
        name = "Memory",
        type_ = "string",
        priority = 1,
        json_path = ".status.resources.memory"
    ),
    printcolumn(
        name = "Weight",
        type_ = "integer",
        priority = 1,
        json_path = ".spec.weight"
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
#[schemars(extend(
    "required" = ["template", "flavors"],
    "x-kubernetes-validations" = [
        {
            "rule": "has(self.replicas) || has(self.limits) && has(self.limits.nodes)",
            "message": "set limits.nodes, or replicas for a pool of a fixed size",
        },
        {
            "rule": "!has(self.replicas) || !has(self.minNodes) && !has(self.headroom)",
            "message": "a pool with replicas ignores pods: remove minNodes and headroom, or replicas",
        },
        {
            "rule": "!has(self.minNodes) || !has(self.limits) || !has(self.limits.nodes) || self.minNodes <= self.limits.nodes",
            "message": "minNodes must not exceed limits.nodes",
        },
    ],
))]
pub struct NodePoolSpec {
    /// What Machines are made from. Its provider spec has no flavor, zone or fallbacks.
    #[serde(skip_serializing_if = "is_default")]
    pub template: MachineTemplate,
    /// The flavors to choose from. On CloudStack they are service offerings.
    #[serde(skip_serializing_if = "is_default")]
    pub flavors: Flavors,
    /// The zones to spread over. Without any, the cloud chooses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub zones: Vec<Zone>,
    /// A fixed size, spread over the zones. Pending pods are then ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::count32")]
    pub replicas: Option<u32>,
    /// The fewest Nodes to keep.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::count32")]
    pub min_nodes: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// Heavier pools are tried first.
    #[serde(skip_serializing_if = "is_default")]
    pub weight: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headroom: Option<Headroom>,
    /// Taints that a new Node registers with, and that something else removes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub startup_taints: Vec<Taint>,
    /// How many pods a Node takes, until a real one has reported. The default is 110.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::count32")]
    pub max_pods: Option<u32>,
    /// What a Node keeps for itself, until a real one has reported. The default for memory is 10%.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::quantities")]
    pub reserved: BTreeMap<String, Quantity>,
    #[serde(skip_serializing_if = "is_default")]
    pub disruption: Disruption,
    #[serde(skip_serializing_if = "is_default")]
    pub update: Update,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.names) != has(self.pattern)", "message": "give either names or a pattern"},
    {
        "rule": "has(self.pattern) || !has(self.cpu) && !has(self.memory)",
        "message": "cpu and memory narrow a pattern down: remove them, or give a pattern",
    },
]))]
pub struct Flavors {
    /// Names or IDs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 100), inner(length(min = 1, max = 255)))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub names: Vec<String>,
    /// Matches whole names. A * stands for any text, but cannot stand alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255), extend("pattern" = "[^*]"))]
    pub pattern: Option<String>,
    /// Bounds on the vCPUs of the flavors that the pattern matches.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu: Bounds,
    /// Bounds on their memory.
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Bounds,
    /// What the cloud does not tell about a flavor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub overrides: Vec<FlavorOverride>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Bounds {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::quantity")]
    pub min: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::quantity")]
    pub max: Option<Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct FlavorOverride {
    /// The flavor's name or ID.
    pub name: String,
    /// In any unit. The default is vCPUs + GiB / 4 + 100 for each GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub cost: Option<f64>,
    /// Extended resources of its Nodes, such as amd.com/gpu.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::quantities")]
    pub resources: BTreeMap<String, Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Zone {
    /// The compute zone.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// The zone of the volumes that a server in this zone is made with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume_zone: Option<String>,
    /// Replaces the provider spec's networks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::free_form_list")]
    pub networks: Vec<Value>,
}

impl NodePool {
    /// The template's provider spec, which lacks a flavor and a zone.
    pub fn provider_spec(&self) -> Option<&Value> {
        self.spec.template.spec.provider_spec.value.as_ref()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        condition::find(&self.status.as_ref()?.conditions, type_)
    }
}
