//! The CustomResourceDefinitions, generated from the types.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, ValidationRule,
};
use kube::CustomResourceExt;

use crate::{Machine, MachineHealthCheck, MachineSet, NodePool};

pub fn crds() -> [CustomResourceDefinition; 4] {
    let all = [
        Machine::crd(),
        MachineSet::crd(),
        MachineHealthCheck::crd(),
        node_pool_crd(),
    ];
    all.map(|mut crd| {
        crd.spec.names.list_kind = Some(format!("{}List", crd.spec.names.kind));
        let versions = crd.spec.versions.iter_mut();
        for root in versions.filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut()) {
            conform_root(root);
            conform(root);
        }
        crd
    })
}

/// Our own API, so it may be stricter than OpenShift's.
fn node_pool_crd() -> CustomResourceDefinition {
    let mut crd = NodePool::crd();
    let versions = crd.spec.versions.iter_mut();
    for root in versions.filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut()) {
        root.required = Some(vec!["spec".to_owned()]);
        root.x_kubernetes_validations = Some(vec![ValidationRule {
            rule: "self.metadata.name.size() <= 63".to_owned(),
            message: Some("the name becomes a label: shorten it to 63 characters".to_owned()),
            ..ValidationRule::default()
        }]);
    }
    crd
}

fn conform_root(root: &mut JSONSchemaProps) {
    root.title = None;
    let properties = root.properties.get_or_insert_default();
    // A Rust default must not make the API server add an empty `spec`.
    for property in properties.values_mut() {
        property.default = None;
    }
    // kstatus takes an object without a status for finished.
    if let Some(status) = properties.get_mut("status") {
        status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
    }
    for (name, type_) in [
        ("apiVersion", "string"),
        ("kind", "string"),
        ("metadata", "object"),
    ] {
        properties.insert(name.to_owned(), of_type(type_));
    }
}

fn conform(schema: &mut JSONSchemaProps) {
    // An `Option` here means "may be absent": the API server is to drop a null, not store it.
    schema.nullable = None;
    // Set here, because the derive strips the types from alternatives.
    if schema.x_kubernetes_int_or_string == Some(true) {
        schema.any_of = Some(vec![of_type("integer"), of_type("string")]);
    }
    schema
        .properties
        .iter_mut()
        .flat_map(|it| it.values_mut())
        .for_each(conform);
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        conform(item);
    }
}

fn of_type(type_: &str) -> JSONSchemaProps {
    JSONSchemaProps {
        type_: Some(type_.to_owned()),
        ..JSONSchemaProps::default()
    }
}

/// The definitions as YAML documents.
pub fn crds_yaml() -> Result<String, impl std::error::Error> {
    serde_saphyr::to_string_multiple(&crds())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::document;

    #[test]
    fn the_installed_file_is_in_step() {
        let file = document::parse_all(include_bytes!("../../../config/crd/crds.yaml")).unwrap();
        let installed = file
            .into_iter()
            .map(|it| serde_json::from_value(it.value).unwrap());
        assert!(
            installed.collect::<Vec<CustomResourceDefinition>>() == crds(),
            "run: make generate"
        );
    }

    mod corpus {
        use std::collections::BTreeSet;
        use std::path::PathBuf;

        use super::*;

        /// Every leaf as `path = value`, without the prose.
        fn leaves(path: &str, value: &Value) -> BTreeSet<String> {
            match value {
                Value::String(_) if path.ends_with(".description") => BTreeSet::new(),
                Value::Array(items) if path.ends_with(".required") => items
                    .iter()
                    .map(|item| format!("{path} has {item}"))
                    .collect(),
                Value::Array(items) => (items.iter().enumerate())
                    .flat_map(|(index, item)| leaves(&format!("{path}[{index}]"), item))
                    .collect(),
                Value::Object(map) if !map.is_empty() => (map.iter())
                    .flat_map(|(key, item)| leaves(&format!("{path}.{key}"), item))
                    .collect(),
                leaf => [format!("{path} = {leaf}")].into(),
            }
        }

        #[test]
        #[ignore = "needs the corpus: make test-corpus"]
        fn only_additions_to_the_status_and_to_kubectl_get_differ_from_upstream() {
            let shared = PathBuf::from(std::env::var_os("MACHINEWRIGHT_SHARED").unwrap());
            let files = [
                "machines-Default",
                "machinesets-Default",
                "machinehealthchecks",
            ];
            let mut differences = Vec::new();
            for (ours, file) in crds().iter().zip(files) {
                let path = format!("contract/upstream-crds/0000_10_machine-api_01_{file}.crd.yaml");
                let theirs = document::parse(&std::fs::read(shared.join(path)).unwrap()).unwrap();
                let theirs: CustomResourceDefinition = serde_json::from_value(theirs).unwrap();
                let [ours, theirs] = [ours, &theirs].map(|crd| leaves(file, &json!(crd.spec)));
                differences.extend(ours.difference(&theirs).map(|it| format!("+{it}")));
                differences.extend(theirs.difference(&ours).map(|it| format!("-{it}")));
            }
            differences.retain(|it| {
                let added = [
                    ".properties.observedGeneration.",
                    ".status.default.observedGeneration",
                    ".additionalPrinterColumns[",
                    ".names.shortNames[",
                    ".names.categories[",
                ];
                !(it.starts_with('+') && added.iter().any(|part| it.contains(part)))
            });
            assert_eq!(
                differences,
                [concat!(
                    "+machines-Default.versions[0].schema.openAPIV3Schema",
                    r#".properties.status.properties.failureMessage.type = "string""#
                )]
            );
        }
    }
}
