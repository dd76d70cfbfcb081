//! Short digests of a spec's keys. They tell which keys were edited, and hold none of the values.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Stored as one text, `flavor=0a1b2c3d image=4e5f6a7b`, since every Machine keeps it in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Digests(BTreeMap<String, String>);

impl Digests {
    /// Of an object's keys. What is empty is left out, so a key that a later release adds to the
    /// spec changes no digest.
    pub fn of(spec: Value) -> Self {
        let Value::Object(keys) = without_empty(spec) else {
            return Self::default();
        };
        let given = keys.into_iter().filter(|(_, value)| *value != false);
        Self(given.map(|(key, it)| (key, digest(&it))).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn differing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let keys = self.0.keys().merge(other.0.keys()).dedup();
        keys.filter(|key| self.0.get(*key) != other.0.get(*key))
            .map(String::as_str)
    }

    pub(super) fn copy(&mut self, key: &str, source: &Self) {
        self.0.remove(key);
        let entry = source.0.get_key_value(key);
        self.0.extend(entry.map(|(a, b)| (a.clone(), b.clone())));
    }

    /// Makes the key differ from that of every spec.
    pub(super) fn invalidate(&mut self, key: &str) {
        self.0.insert(key.to_owned(), "?".to_owned());
    }
}

/// Drops the keys whose value is null, zero or empty, at any depth, and sorts the rest.
pub fn without_empty(value: Value) -> Value {
    let is_empty = |value: &Value| match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(keys) => keys.is_empty(),
        other => other.is_null() || *other == "" || *other == 0,
    };
    match value {
        Value::Array(items) => items.into_iter().map(without_empty).collect(),
        Value::Object(keys) => (keys.into_iter())
            .map(|(key, value)| (key, without_empty(value)))
            .filter(|(_, value)| !is_empty(value))
            .sorted_by(|a, b| a.0.cmp(&b.0))
            .collect(),
        other => other,
    }
}

fn digest(value: &Value) -> String {
    format!("{:08x}", fingerprint(&value.to_string()))
}

/// FNV-1a. It ends up in stored objects, so it must not vary between builds as std's hashes may.
pub fn fingerprint(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}

impl From<String> for Digests {
    fn from(stored: String) -> Self {
        let entries = stored.split(' ').filter_map(|it| it.split_once('='));
        Self(entries.map(|(a, b)| (a.into(), b.into())).collect())
    }
}

impl From<Digests> for String {
    fn from(digests: Digests) -> Self {
        let entries = digests.0.iter();
        entries.map(|(key, it)| format!("{key}={it}")).join(" ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_given_counts() {
        let base = Digests::of(json!({"a": "x", "b": [{"c": 1}]}));
        for (spec, differing) in [
            (json!({"a": "x", "b": [{"c": 1, "d": ""}], "e": false}), ""),
            (json!({"a": "x", "b": [{"c": 1}], "e": {"f": null}}), ""),
            (json!({"a": "x", "b": [{"c": 1, "d": false}]}), "b"),
            (json!({"a": "x", "b": [{"c": 1}, {}]}), "b"),
            (json!({"b": [{"c": 1}], "e": true}), "a e"),
        ] {
            let other = Digests::of(spec);
            assert_eq!(base.differing(&other).join(" "), differing);
            assert_eq!(Digests::from(String::from(other.clone())), other);
        }
    }
}
