//! JSON documents, read as forgivingly as the Python services read theirs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;
use uuid::Uuid;

/// Documents by ID, which is also the order of their pages.
pub(super) type Table = BTreeMap<String, Value>;

/// A field that is missing, or of another type, reads as empty.
pub(super) trait Document {
    fn at(&self, key: &str) -> &Value;
    fn set(&mut self, key: &str, value: impl Into<Value>);

    fn has(&self, key: &str) -> bool {
        !self.at(key).is_null()
    }

    fn text(&self, key: &str) -> &str {
        self.at(key).as_str().unwrap_or_default()
    }

    fn flag(&self, key: &str) -> bool {
        self.at(key)
            .as_bool()
            .unwrap_or_else(|| self.text(key).eq_ignore_ascii_case("true"))
    }

    fn number(&self, key: &str) -> Option<i64> {
        self.at(key)
            .as_i64()
            .or_else(|| self.text(key).parse().ok())
    }

    fn list(&self, key: &str) -> &[Value] {
        self.at(key).as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, key: &str) -> Vec<&str> {
        self.list(key).iter().filter_map(Value::as_str).collect()
    }

    /// Takes over those of `keys` that `source` has.
    fn copy(&mut self, source: &Value, keys: &[&str]) {
        for key in keys.iter().filter(|key| source.has(key)) {
            self.set(key, source.at(key).clone());
        }
    }

    /// Whether a filter's value matches this field, or one of its items.
    fn matches(&self, key: &str, wanted: &str) -> bool {
        let same = |value: &Value| match value {
            Value::String(text) => same_text(text, wanted),
            other => same_text(&other.to_string(), wanted),
        };
        match self.at(key) {
            Value::Array(items) => items.iter().any(same),
            value => same(value),
        }
    }
}

impl Document for Value {
    fn at(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&Value::Null)
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        if let Some(fields) = self.as_object_mut() {
            fields.insert(key.to_owned(), value.into());
        }
    }
}

pub(super) fn keys(document: &Value) -> impl Iterator<Item = &str> {
    document
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys().map(String::as_str))
}

/// Equality as the database sees it.
pub(super) fn same_text(left: &str, right: &str) -> bool {
    left.eq_ignore_ascii_case(right)
}

/// The database stores three bytes a character.
pub(super) fn unstorable(text: &str) -> bool {
    text.chars().any(|character| character.len_utf8() == 4)
}

pub(super) fn new_id() -> String {
    Uuid::new_v4().to_string()
}

/// The ID that a seeded document asks for, else a new one.
pub(super) fn given_or_new_id(document: &Value) -> String {
    document
        .at("id")
        .as_str()
        .map_or_else(new_id, str::to_owned)
}

/// `2026-01-02T03:04:05Z`, as Nova, Neutron and Glance write times.
pub(super) fn utc(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// `2026-01-02T03:04:05`, as Cinder and Octavia write them.
pub(super) fn zoneless(time: Timestamp) -> String {
    utc(time).replace('Z', "")
}
