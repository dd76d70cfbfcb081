//! The MachineHealthCheck: when a Machine counts as broken, and how many may be replaced.

#![expect(clippy::duplicated_attributes, reason = "printer columns share a type")]

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::Condition;
use crate::schema::{self, DURATION, is_default};

/// Each anchor binds one alternative only, so this admits text that is no duration. It stays,
/// because an object that is valid under OpenShift's CRD has to be valid under ours.
const DURATION_OR_ZERO: &str = r"^0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$";

/// Which Machines are watched, and what makes one unhealthy.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "machine.openshift.io",
    version = "v1beta1",
    kind = "MachineHealthCheck",
    doc = "A MachineHealthCheck has unhealthy Machines replaced.",
    namespaced,
    category = "machinewright",
    shortname = "mhc",
    shortname = "mhcs",
    status = "MachineHealthCheckStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    printcolumn(
        name = "MaxUnhealthy",
        type_ = "string",
        json_path = ".spec.maxUnhealthy"
    ),
    printcolumn(
        name = "ExpectedMachines",
        type_ = "integer",
        json_path = ".status.expectedMachines"
    ),
    printcolumn(
        name = "CurrentHealthy",
        type_ = "integer",
        json_path = ".status.currentHealthy"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="RemediationAllowed")].reason"#
    )
)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineHealthCheckSpec {
    /// Selects Machines of this namespace. An empty selector selects all of them.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "schema::label_selector")]
    pub selector: LabelSelector,
    /// Any one of these makes a Node unhealthy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub unhealthy_conditions: Vec<UnhealthyCondition>,
    /// Nothing is remediated while more Machines than this are not healthy. A number, or a
    /// percentage of the selected Machines, rounded down.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "max_unhealthy")]
    pub max_unhealthy: Option<MaxUnhealthy>,
    /// How long a Machine may be without a Node. "0" means for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "10m", "pattern" = DURATION_OR_ZERO))]
    pub node_startup_timeout: Option<String>,
    /// With this, an unhealthy Machine is not deleted: an object is made from the template,
    /// for another controller to act on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub remediation_template: Option<ObjectReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct UnhealthyCondition {
    /// The type of a Node condition, such as Ready.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1))]
    pub type_: String,
    /// True, False or Unknown.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1))]
    pub status: String,
    /// How long the condition must have had that status, such as 300s or 1h30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = DURATION))]
    pub timeout: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged)]
pub enum MaxUnhealthy {
    Count(i64),
    /// Digits, with or without a percent sign.
    Text(String),
}

fn max_unhealthy(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "pattern": "^((100|[0-9]{1,2})%|[0-9]+)$",
        "default": "100%",
    })
}

/// The health of the selected Machines.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineHealthCheckStatus {
    /// Selected Machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::count")]
    pub expected_machines: Option<i64>,
    /// Selected Machines that are healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::count")]
    pub current_healthy: Option<i64>,
    /// How many more may become unhealthy before remediation stops.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub remediations_allowed: Option<i32>,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Whether remediation goes on, and if not, why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
