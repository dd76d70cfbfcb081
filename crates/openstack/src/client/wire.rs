//! What the services' URLs and JSON have in common.

use std::fmt;
use std::marker::PhantomData;

use jiff::Timestamp;
use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use url::Url;

/// One quota of a project.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    /// `None` is unlimited.
    pub limit: Option<u64>,
    pub used: u64,
}

impl Allowance {
    /// From the wire, where a negative limit means none.
    pub(super) fn new(limit: Option<i64>, used: i64) -> Self {
        Self {
            limit: limit.and_then(|limit| limit.try_into().ok()),
            used: used.try_into().unwrap_or(0),
        }
    }
}

/// The body of Nova's and Cinder's `/limits`.
#[derive(Deserialize)]
pub(super) struct Limits {
    absolute: serde_json::Map<String, Value>,
}

impl Limits {
    pub(super) fn allowance(&self, limit: &str, used: &str) -> Allowance {
        let number = |key| self.absolute.get(key).and_then(Value::as_i64);
        Allowance::new(number(limit), number(used).unwrap_or(0))
    }
}

/// An entry of Nova's and Cinder's `/os-availability-zone`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Zone {
    zone_name: String,
    zone_state: ZoneState,
}

#[derive(Deserialize)]
struct ZoneState {
    available: bool,
}

impl Zone {
    pub(super) fn name_and_availability(self) -> (String, bool) {
        (self.zone_name, self.zone_state.available)
    }
}

#[derive(Deserialize)]
pub(super) struct Reference {
    pub(super) id: String,
}

/// `base` with more path segments, each escaped.
pub(super) fn join(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// `url` up to its version segment, such as `v2.1`, if it has one.
pub(super) fn version_root(url: &Url) -> Option<Url> {
    let is_version = |segment: &&str| {
        let number = segment.strip_prefix('v').unwrap_or_default();
        !number.is_empty() && number.bytes().all(|b| b.is_ascii_digit() || b == b'.')
    };
    let segments: Vec<_> = url.path_segments()?.collect();
    let last = segments.iter().rposition(is_version)?;
    let mut root = url.clone();
    root.set_path(&segments.get(..=last)?.join("/"));
    Some(root)
}

/// For the many fields that are `null` when empty.
pub(super) fn or_default<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Of a text that is not worth keeping. `None` is left for a field that is not shown at all.
pub(super) fn length<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<usize>, D::Error> {
    or_default(deserializer).map(|text: String| Some(text.len()))
}

/// The ID in `{"id": ...}`. Nova sends an empty text where there is none.
pub(super) fn reference<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let reference = Reference::deserialize(Value::deserialize(deserializer)?);
    Ok(reference.map(|it| it.id).unwrap_or_default())
}

/// Times are UTC, though Cinder and Octavia do not say so.
pub(super) fn time<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Timestamp>, D::Error> {
    let text: String = or_default(deserializer)?;
    Ok(text.parse().or_else(|_| format!("{text}Z").parse()).ok())
}

/// Reads `{"<key>": value}` and the link to the next page, without building the whole tree.
pub(super) struct Keyed<'k, T>(&'k str, PhantomData<T>);

pub(super) struct Page<T> {
    pub(super) value: T,
    pub(super) next: Option<String>,
}

#[derive(Deserialize)]
struct Link {
    rel: String,
    href: String,
}

impl<'k, T> Keyed<'k, T> {
    pub(super) fn new(key: &'k str) -> Self {
        Self(key, PhantomData)
    }
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Keyed<'_, T> {
    type Value = Page<T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Page<T>, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Keyed<'_, T> {
    type Value = Page<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object with the key {}", self.0)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Page<T>, A::Error> {
        let (mut value, mut next) = (None, None);
        while let Some(key) = map.next_key::<String>()? {
            if key == self.0 {
                value = Some(map.next_value()?);
            } else if key == "next" {
                next = map.next_value()?;
            } else if key.ends_with("_links") {
                let links: Option<Vec<Link>> = map.next_value()?;
                let link = links.into_iter().flatten().find(|link| link.rel == "next");
                next = link.map(|link| link.href);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        let value = value.ok_or_else(|| A::Error::custom("the expected key is missing"))?;
        Ok(Page { value, next })
    }
}

/// Leaves out keys that are null, `[]` or `{}`, at any depth, so that the cloud's defaults apply.
pub(super) fn compact(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| *item = compact(item.take())),
        Value::Object(fields) => fields.retain(|_, field| {
            *field = compact(field.take());
            !(field.is_null() || *field == json!([]) || *field == json!({}))
        }),
        _ => {}
    }
    value
}
