//! Schema fragments that the derives cannot work out from a Rust type.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use schemars::{Schema, SchemaGenerator, json_schema};

/// Keeps empty parts out of what is written, and their defaults out of the schema.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

pub(crate) fn time(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "string", "format": "date-time" })
}

pub(crate) fn count(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "integer", "minimum": 0 })
}

pub(crate) fn owner_references(generator: &mut SchemaGenerator) -> Schema {
    let mut item = generator.subschema_for::<OwnerReference>();
    item.insert("x-kubernetes-map-type".into(), "atomic".into());
    json_schema!({
        "type": "array",
        "items": item,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["uid"],
    })
}

pub(crate) fn label_selector(generator: &mut SchemaGenerator) -> Schema {
    let mut selector = generator.subschema_for::<LabelSelector>();
    selector.insert("x-kubernetes-map-type".into(), "atomic".into());
    for list in [
        "/properties/matchExpressions",
        "/properties/matchExpressions/items/properties/values",
    ] {
        if let Some(list) = selector.pointer_mut(list).and_then(|it| it.as_object_mut()) {
            list.insert("x-kubernetes-list-type".into(), "atomic".into());
        }
    }
    selector
}
