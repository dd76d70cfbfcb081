//! Schema fragments that the derives cannot work out from a Rust type.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use schemars::{Schema, SchemaGenerator, json_schema};

pub(crate) const DURATION: &str = r"^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$";
const QUANTITY: &str = r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$";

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

pub(crate) fn count32(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "integer", "format": "int32", "minimum": 0 })
}

/// A number or a percentage.
pub(crate) fn amount(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "x-kubernetes-int-or-string": true, "pattern": "^[0-9]+%?$", "minimum": 0 })
}

pub(crate) fn quantity(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "x-kubernetes-int-or-string": true, "pattern": QUANTITY, "minimum": 0 })
}

pub(crate) fn quantities(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "additionalProperties": quantity(generator) })
}

pub(crate) fn free_form_list(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": free_form(generator),
        "x-kubernetes-list-type": "atomic",
    })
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
