//! A Machine under the names of its Go type.

use api::{Condition, LifecycleHook, Machine, MachineSpec, MachineStatus, Metadata};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{NodeAddress, ObjectReference, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::Serialize;

use crate::{ToValue, Value, record};

impl ToValue for Machine {
    fn to_value(&self) -> Value {
        let type_meta = record! { Kind: "Machine", APIVersion: "machine.openshift.io/v1beta1" };
        let own = record! {
            TypeMeta: type_meta,
            ObjectMeta: self.metadata,
            Spec: self.spec,
            Status: plain(&self.status),
        };
        merged([own, type_meta, self.metadata.to_value()])
    }
}

/// Go has a getter for each of these fields, and templates call it like a field.
macro_rules! with_getters {
    ($($field:ident: $value:expr),* $(,)?) => {
        Value::Struct([
            $((stringify!($field), $value.to_value()),)*
            $((concat!("Get", stringify!($field)), $value.to_value()),)*
        ].into())
    };
}

impl ToValue for ObjectMeta {
    fn to_value(&self) -> Value {
        with_getters! {
            Name: plain(&self.name),
            GenerateName: plain(&self.generate_name),
            Namespace: plain(&self.namespace),
            UID: plain(&self.uid),
            ResourceVersion: plain(&self.resource_version),
            Generation: plain(&self.generation),
            CreationTimestamp: self.creation_timestamp,
            DeletionTimestamp: self.deletion_timestamp,
            Labels: plain(&self.labels),
            Annotations: plain(&self.annotations),
            OwnerReferences: plain(&self.owner_references),
            Finalizers: plain(&self.finalizers),
        }
    }
}

impl ToValue for MachineSpec {
    fn to_value(&self) -> Value {
        let hooks = &self.lifecycle_hooks;
        let own = record! {
            ObjectMeta: self.metadata,
            LifecycleHooks: record! { PreDrain: hooks.pre_drain, PreTerminate: hooks.pre_terminate },
            Taints: self.taints,
            ProviderID: self.provider_id,
        };
        merged([own, self.metadata.to_value()])
    }
}

impl ToValue for Metadata {
    fn to_value(&self) -> Value {
        record! {
            Name: plain(&self.name),
            GenerateName: plain(&self.generate_name),
            Namespace: plain(&self.namespace),
            Labels: self.labels,
            Annotations: self.annotations,
            OwnerReferences: self.owner_references,
        }
    }
}

impl ToValue for MachineStatus {
    fn to_value(&self) -> Value {
        record! {
            NodeRef: self.node_ref,
            LastUpdated: self.last_updated,
            ErrorReason: self.error_reason,
            ErrorMessage: self.error_message,
            Addresses: self.addresses,
            Phase: self.phase.as_ref().map(wire_name),
            Conditions: self.conditions,
        }
    }
}

impl ToValue for Condition {
    fn to_value(&self) -> Value {
        record! {
            Type: self.type_,
            Status: wire_name(&self.status),
            Severity: wire_name(&self.severity),
            LastTransitionTime: self.last_transition_time,
            Reason: plain(&self.reason),
            Message: plain(&self.message),
        }
    }
}

impl ToValue for LifecycleHook {
    fn to_value(&self) -> Value {
        record! { Name: self.name, Owner: self.owner }
    }
}

impl ToValue for Taint {
    fn to_value(&self) -> Value {
        record! { Key: self.key, Value: plain(&self.value), Effect: self.effect, TimeAdded: self.time_added }
    }
}

impl ToValue for NodeAddress {
    fn to_value(&self) -> Value {
        record! { Type: self.type_, Address: self.address }
    }
}

impl ToValue for ObjectReference {
    fn to_value(&self) -> Value {
        record! {
            Kind: plain(&self.kind),
            Namespace: plain(&self.namespace),
            Name: plain(&self.name),
            UID: plain(&self.uid),
        }
    }
}

impl ToValue for OwnerReference {
    fn to_value(&self) -> Value {
        record! {
            APIVersion: self.api_version,
            Kind: self.kind,
            Name: self.name,
            UID: self.uid,
            Controller: self.controller,
            BlockOwnerDeletion: self.block_owner_deletion,
        }
    }
}

impl ToValue for Time {
    fn to_value(&self) -> Value {
        self.0.to_value()
    }
}

impl ToValue for Timestamp {
    fn to_value(&self) -> Value {
        self.strftime("%F %T +0000 UTC").to_string().to_value()
    }
}

/// A field that is optional here, and has a zero value in Go.
fn plain<T: ToValue + Default>(field: &Option<T>) -> Value {
    field
        .as_ref()
        .map_or_else(|| T::default().to_value(), T::to_value)
}

fn wire_name(variant: &impl Serialize) -> String {
    let json = serde_json::to_value(variant).unwrap_or_default();
    json.as_str().unwrap_or_default().to_owned()
}

/// Go promotes the fields of an embedded struct to the outer one.
fn merged<const N: usize>(structs: [Value; N]) -> Value {
    let fields = structs.iter().flat_map(|value| match value {
        Value::Struct(fields) => fields.as_ref(),
        _ => &[],
    });
    Value::Struct(fields.cloned().collect())
}
