//! The CustomResourceDefinitions, generated from the types.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

use crate::{Machine, MachineHealthCheck, MachineSet};

pub fn crds() -> [CustomResourceDefinition; 3] {
    [Machine::crd(), MachineSet::crd(), MachineHealthCheck::crd()].map(|mut crd| {
        let versions = crd.spec.versions.iter_mut();
        for root in versions.filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut()) {
            forbid_null(root);
            // A Rust default must not make the API server add an empty `spec`.
            for property in root.properties.iter_mut().flat_map(|it| it.values_mut()) {
                property.default = None;
            }
        }
        crd
    })
}

/// An `Option` here means "may be absent": the API server is to drop a null, not store it.
fn forbid_null(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    schema
        .properties
        .iter_mut()
        .flat_map(|it| it.values_mut())
        .for_each(forbid_null);
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        forbid_null(item);
    }
}
