//! The Machine: one server that is meant to become a Node.

#![expect(clippy::duplicated_attributes, reason = "printer columns share a type")]

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{NodeAddress, ObjectReference, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{self, is_default};
use crate::{Condition, MachineSet, condition, names};

/// The server that is wanted, and what its Node should carry.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "machine.openshift.io",
    version = "v1beta1",
    kind = "Machine",
    doc = "A Machine is one cloud server that is meant to become a Node.",
    namespaced,
    category = "machinewright",
    shortname = "ma",
    status = "MachineStatus",
    derive = "Default",
    derive = "PartialEq",
    // The schema does not require `spec`, and the derive passes `serde` on only when wrapped.
    attr = "cfg_attr(true, serde(default))",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Type", type_ = "string", json_path = r".metadata.labels['machine\.openshift\.io/instance-type']"),
    printcolumn(name = "Region", type_ = "string", json_path = r".metadata.labels['machine\.openshift\.io/region']"),
    printcolumn(name = "Zone", type_ = "string", json_path = r".metadata.labels['machine\.openshift\.io/zone']"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Node", type_ = "string", priority = 1, json_path = ".status.nodeRef.name"),
    printcolumn(name = "ProviderID", type_ = "string", priority = 1, json_path = ".spec.providerID"),
    printcolumn(name = "State", type_ = "string", priority = 1, json_path = r".metadata.annotations['machine\.openshift\.io/instance-state']"),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Reconciling")].reason"#),
    printcolumn(name = "Message", type_ = "string", priority = 1, json_path = r#".status.conditions[?(@.type=="Reconciling")].message"#)
)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    /// Labels and annotations for the Node.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Metadata,
    /// Hooks that hold up the deletion of this Machine.
    #[serde(skip_serializing_if = "is_default")]
    pub lifecycle_hooks: LifecycleHooks,
    /// Taints for the Node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub taints: Vec<Taint>,
    /// The server, in its cloud's terms.
    #[serde(skip_serializing_if = "is_default")]
    pub provider_spec: ProviderSpec,
    /// Identifies the server. Written once, when the server is up or adopted.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// Stored only under OpenShift's preview CRDs.
    #[serde(rename = "authoritativeAPI", skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub authoritative_api: Option<String>,
}

/// Metadata to pass on. Only labels and annotations have an effect.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::owner_references")]
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LifecycleHooks {
    /// The Node is not drained while this list has entries.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pre_drain: Vec<LifecycleHook>,
    /// The server is not deleted while this list has entries.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pre_terminate: Vec<LifecycleHook>,
}

const HOOK_NAME: &str = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct LifecycleHook {
    /// Unique in its list. May start with a domain and a slash.
    #[schemars(length(min = 3, max = 256), extend("pattern" = HOOK_NAME))]
    pub name: String,
    /// Who will remove the hook.
    #[schemars(length(min = 3, max = 512))]
    pub owner: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct ProviderSpec {
    /// Its `kind` selects the cloud. `machinewright check` validates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::free_form")]
    pub value: Option<Value>,
}

/// What is known of the server and its Node.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    /// Provisioning, Provisioned, Running, Deleting or Failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub phase: Option<Phase>,
    /// The server's addresses and names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub addresses: Vec<NodeAddress>,
    /// The Node that runs on the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub node_ref: Option<ObjectReference>,
    /// When the phase, a condition, an error or the Node last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time")]
    pub last_updated: Option<Timestamp>,
    /// Why the Machine failed for good, in CamelCase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<String>,
    /// Why the Machine failed for good, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    /// A copy of errorMessage, where the cluster autoscaler looks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_message: Option<String>,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What the Machine waits for, and what went wrong.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The operator's record of what it made in the cloud. Do not edit it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::free_form")]
    pub provider_status: Option<Value>,
    /// Accepted for compatibility, and never written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_operation: Option<LastOperation>,
    /// Stored only under OpenShift's preview CRDs.
    #[serde(rename = "authoritativeAPI", skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub authoritative_api: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LastOperation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time")]
    pub last_updated: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub enum Phase {
    Provisioning,
    Provisioned,
    Running,
    Deleting,
    Failed,
    /// The schema takes any string. [`Machine::phase`] reads this as no phase.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Accessors that take an empty string for an absent one.
impl Machine {
    pub fn phase(&self) -> Option<Phase> {
        self.status
            .as_ref()?
            .phase
            .filter(|phase| *phase != Phase::Unknown)
    }

    pub fn provider_id(&self) -> Option<&str> {
        non_empty(self.spec.provider_id.as_ref())
    }

    /// The server that the providerID names.
    pub fn server_id(&self) -> Option<&str> {
        self.provider_id().and_then(crate::provider_id::server_id)
    }

    pub fn provider_spec(&self) -> Option<&Value> {
        self.spec.provider_spec.value.as_ref()
    }

    /// The value of the cluster label.
    pub fn cluster(&self) -> Option<&str> {
        non_empty(self.labels().get(names::CLUSTER_LABEL))
    }

    pub fn node_ref(&self) -> Option<&ObjectReference> {
        self.status.as_ref()?.node_ref.as_ref()
    }

    pub fn node_name(&self) -> Option<&str> {
        non_empty(self.node_ref()?.name.as_ref())
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// It takes the UID, so that no copy and no template can release a server.
    pub fn is_released(&self) -> bool {
        let asked = self.annotations().get(names::RELEASE_ANNOTATION);
        asked.is_some() && asked == self.metadata.uid.as_ref()
    }

    pub fn deleted_at(&self) -> Option<Timestamp> {
        Some(self.metadata.deletion_timestamp.as_ref()?.0)
    }

    pub fn error_message(&self) -> Option<&str> {
        non_empty(self.status.as_ref()?.error_message.as_ref())
    }

    pub fn addresses(&self) -> &[NodeAddress] {
        self.status.as_ref().map_or(&[], |status| &status.addresses)
    }

    pub fn conditions(&self) -> &[Condition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        condition::find(self.conditions(), type_)
    }

    /// The owner that manages this Machine, normally a MachineSet.
    pub fn controller(&self) -> Option<&OwnerReference> {
        controller_of(self)
    }

    pub fn is_controlled_by(&self, set: &MachineSet) -> bool {
        let controller = self.controller();
        controller.is_some_and(|owner| Some(&owner.uid) == set.metadata.uid.as_ref())
    }
}

/// The one owner that manages an object.
pub fn controller_of(object: &impl ResourceExt) -> Option<&OwnerReference> {
    let mut owners = object.owner_references().iter();
    owners.find(|owner| owner.controller == Some(true))
}

fn non_empty(text: Option<&String>) -> Option<&str> {
    text.map(String::as_str).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn whatever_the_schema_admits_is_read() {
        for stored in [
            json!({ "metadata": { "name": "m" } }),
            json!({ "metadata": {}, "spec": { "providerID": "", "providerSpec": {} } }),
            json!({ "metadata": {}, "spec": {}, "status": { "phase": "Dancing", "nodeRef": {} } }),
        ] {
            let machine: Machine = serde_json::from_value(stored).unwrap();
            assert_eq!(machine.phase(), None);
            assert_eq!(machine.provider_id(), None);
            assert_eq!(machine.node_name(), None);
        }
    }
}
