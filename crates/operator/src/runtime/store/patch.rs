//! The JSON merge patch between two versions of an object.
//!
//! Fields that were trimmed, or that our types do not know, are in neither version and so survive.

use kube::Resource;
use serde::Serialize;
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Object,
    Status,
    /// Another way to write `status`.
    Subresource(&'static str),
}

/// `None` if nothing differs. The patch is refused unless the object is still `old`.
pub(super) fn between<K: Resource + Serialize>(
    old: &K,
    new: &K,
    part: Part,
) -> serde_json::Result<Option<Value>> {
    let mut patch = difference(&fields(old, part)?, &fields(new, part)?);
    if patch.is_empty() {
        return Ok(None);
    }
    if let Value::Object(metadata) = patch.entry("metadata").or_insert(json!({})) {
        metadata.insert("uid".into(), json!(old.meta().uid));
        metadata.insert("resourceVersion".into(), json!(old.meta().resource_version));
    }
    Ok(Some(patch.into()))
}

fn fields(object: &impl Serialize, part: Part) -> serde_json::Result<Map<String, Value>> {
    let mut fields: Map<_, _> = serde_json::from_value(serde_json::to_value(object)?)?;
    fields.retain(|name, _| (name == "status") != (part == Part::Object));
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.remove("resourceVersion");
        metadata.remove("generation");
        // The API server stores no empty labels or finalizers, so they are no change.
        metadata.retain(|_, value| *value != json!({}) && *value != json!([]));
    }
    Ok(fields)
}

fn difference(old: &Map<String, Value>, new: &Map<String, Value>) -> Map<String, Value> {
    let removed = old.keys().filter(|name| !new.contains_key(*name));
    let names = new.keys().chain(removed);
    let changes = names.filter_map(|name| {
        let [old, new] = [old, new].map(|fields| fields.get(name).unwrap_or(&Value::Null));
        let change = match (old, new) {
            (Value::Object(old), Value::Object(new)) => Some(difference(old, new))
                .filter(|inner| !inner.is_empty())?
                .into(),
            _ if old == new => return None,
            _ => new.clone(),
        };
        Some((name.clone(), change))
    });
    changes.collect()
}
