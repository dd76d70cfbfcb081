//! JSON Schemas for editors and validators. Unlike the CRDs they refuse unknown keys, and they
//! look into the provider spec.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

const DRAFT: &str = "http://json-schema.org/draft-07/schema#";

pub struct KindSchema {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub schema: Value,
}

/// The schema of a cloud's provider spec.
pub fn of_provider_spec<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|it| {
        it.inline_subschemas = true;
        it.meta_schema = None;
    });
    let mut schema = (settings.into_generator().into_root_schema_for::<T>()).to_value();
    // These are Rust's names and zero values, and would mislead.
    for_each(&mut schema, &|keys| {
        keys.remove("default");
        keys.remove("title");
    });
    schema
}

/// One for each of our kinds. `providers` has each cloud's `kind` and schema, and its first is the
/// cloud of specs that name no kind.
pub fn of_kinds(providers: &[(&str, Value)]) -> Vec<KindSchema> {
    let provider_spec = provider_spec(providers);
    let mut all = Vec::new();
    for crd in crate::crds() {
        let (group, kind) = (&crd.spec.group, &crd.spec.names.kind);
        for version in &crd.spec.versions {
            let root = (version.schema.as_ref()).and_then(|it| it.open_api_v3_schema.as_ref());
            let mut schema = json!(root);
            for (pointer, part) in [
                (
                    "/properties/apiVersion",
                    &json!({"const": format!("{group}/{}", version.name)}),
                ),
                ("/properties/kind", &json!({"const": kind})),
                (
                    "/properties/spec/properties/providerSpec/properties/value",
                    &provider_spec,
                ),
                (
                    "/properties/spec/properties/template/properties/spec/properties/providerSpec/properties/value",
                    &provider_spec,
                ),
            ] {
                if let Some(place) = schema.pointer_mut(pointer) {
                    place.clone_from(part);
                }
            }
            for_each(&mut schema, &make_strict);
            if let Some(root) = schema.as_object_mut() {
                root.insert("$schema".into(), DRAFT.into());
            }
            all.push(KindSchema {
                group: group.clone(),
                version: version.name.clone(),
                kind: kind.clone(),
                schema,
            });
        }
    }
    all
}

/// One schema for a file with objects of any kind. It lets those of other groups pass.
pub fn combined(kinds: &[KindSchema]) -> Value {
    let branches = kinds.iter().map(|it| {
        let mut schema = it.schema.clone();
        if let Some(root) = schema.as_object_mut() {
            root.remove("$schema");
        }
        let api_version = format!("{}/{}", it.group, it.version);
        let is_this = json!({"apiVersion": {"const": api_version}, "kind": {"const": it.kind}});
        json!({"if": {"required": ["apiVersion", "kind"], "properties": is_this}, "then": schema})
    });
    json!({"$schema": DRAFT, "title": "Machinewright", "allOf": Vec::from_iter(branches)})
}

fn provider_spec(providers: &[(&str, Value)]) -> Value {
    let branches = providers.iter().enumerate().map(|(index, (kind, schema))| {
        let required: &[&str] = if index == 0 { &[] } else { &["kind"] };
        json!({"if": {"required": required, "properties": {"kind": {"const": kind}}}, "then": schema})
    });
    let kinds = Vec::from_iter(providers.iter().map(|(kind, _)| kind));
    json!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"kind": {"description": "Selects the cloud.", "enum": kinds}},
        "allOf": Vec::from_iter(branches),
    })
}

/// Refuses unknown keys, and drops what only Kubernetes or Rust would understand.
fn make_strict(keys: &mut Map<String, Value>) {
    if keys.contains_key("properties") && !keys.contains_key("x-kubernetes-preserve-unknown-fields")
    {
        keys.entry("additionalProperties").or_insert(false.into());
    }
    keys.retain(|key, value| {
        !key.starts_with("x-kubernetes-") && (key != "format" || value == "date-time")
    });
}

/// Edits a schema and those of its values. An `if` is a test and describes no value.
fn for_each(schema: &mut Value, edit: &impl Fn(&mut Map<String, Value>)) {
    let Some(keys) = schema.as_object_mut() else {
        return;
    };
    edit(keys);
    for (key, value) in keys {
        match (key.as_str(), value) {
            ("properties", Value::Object(all)) => {
                all.values_mut().for_each(|it| for_each(it, edit));
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => {
                all.iter_mut().for_each(|it| for_each(it, edit));
            }
            ("items" | "additionalProperties" | "then", one) => for_each(one, edit),
            _ => {}
        }
    }
}
