//! Short ways to read JSON and manifests.

use std::path::Path;

use serde_json::Value;

/// Reads by JSON pointer. What is absent reads as empty, so that it can be waited for.
pub trait Json {
    fn text(&self, pointer: &str) -> &str;
    fn items(&self, pointer: &str) -> &[Value];
    /// The entry of `status.conditions` with this type, or null.
    fn condition(&self, kind: &str) -> &Value;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn phase(&self) -> &str {
        self.text("/status/phase")
    }

    fn label(&self, key: &str) -> &str {
        self.text(&format!("/metadata/labels/{}", key.replace('/', "~1")))
    }

    fn annotation(&self, key: &str) -> &str {
        self.text(&format!("/metadata/annotations/{}", key.replace('/', "~1")))
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }
}

impl Json for Value {
    fn text(&self, pointer: &str) -> &str {
        let text = self.pointer(pointer).and_then(Value::as_str);
        text.unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        let items = self.pointer(pointer).and_then(Value::as_array);
        items.map_or(&[], Vec::as_slice)
    }

    fn condition(&self, kind: &str) -> &Value {
        let mut conditions = self.items("/status/conditions").iter();
        let found = conditions.find(|condition| condition["type"] == kind);
        found.unwrap_or(&Value::Null)
    }
}

/// Applies a JSON merge patch: objects merge, null removes, and anything else replaces.
pub fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

/// The YAML documents in a file, or in the files of a directory. Relative paths start at the
/// repository's root.
pub fn documents(path: impl AsRef<Path>) -> Vec<Value> {
    let path = crate::repository().join(path);
    if let Ok(entries) = path.read_dir() {
        let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|end| end == "yaml"));
        files.retain(|file| !file.ends_with("kustomization.yaml"));
        files.sort();
        return files.iter().flat_map(documents).collect();
    }
    let text = std::fs::read_to_string(&path).unwrap_or_else(|e| panic!("{path:?}: {e}"));
    serde_saphyr::from_multiple(&text).unwrap_or_else(|e| panic!("{path:?}: {e}"))
}
