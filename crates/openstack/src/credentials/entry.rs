//! One cloud's settings, gathered from its profile, `clouds.yaml`, `secure.yaml` and its region.

use cloud::{Error, Result};
use itertools::Itertools;
use serde_json::{Map, Value};

use super::{CLOUDS, PUBLIC, SECURE, SecretData};

/// The most names that a message lists.
const MAX_LISTED: usize = 10;

/// Keys are in lower case with underscores, and every scalar is the text that was written. Empty
/// values are left out, since generators write every key.
#[derive(Default)]
pub(super) struct Entry(pub(super) Map<String, Value>);

impl Entry {
    pub(super) fn find(data: &SecretData, name: &str) -> Result<Self> {
        if !data.contains_key(CLOUDS) {
            let found = listed(data.keys());
            return Err(Error::waiting(format!(
                "the key {CLOUDS} is missing; the keys are: {found}"
            )));
        }
        let mut clouds = section(data, CLOUDS, "clouds")?;
        let mut secure = section(data, SECURE, "clouds")?;
        let layers = [clouds.remove(name), secure.remove(name)];
        if layers.iter().all(Option::is_none) {
            let found = listed(clouds.keys());
            let message = format!("{CLOUDS} has no cloud {name:?} under clouds; it has: {found}");
            return Err(Error::waiting(message));
        }
        let own = Self::merged(layers.into_iter().flatten());
        let profile = match own.profile()? {
            Some(profile) => section(data, PUBLIC, "public_clouds")?.remove(profile),
            None => None,
        };
        Self::merged(profile.into_iter().chain([Value::Object(own.0)])).in_region()
    }

    /// Later layers win.
    pub(super) fn merged(layers: impl IntoIterator<Item = Value>) -> Self {
        let mut entry = Self::default();
        for layer in layers {
            merge(&mut entry.0, layer);
        }
        entry
    }

    /// Settles on `region_name`, else the first of `regions`, and applies that region's `values`.
    fn in_region(mut self) -> Result<Self> {
        let Some(Value::Array(regions)) = self.0.remove("regions") else {
            return Ok(self);
        };
        let wanted = self.text("region_name")?;
        let chosen = regions.iter().find_map(|region| {
            let name = region.get("name").unwrap_or(region).as_str()?;
            wanted
                .is_none_or(|wanted| wanted == name)
                .then_some((name, region.get("values")))
        });
        if let Some((name, values)) = chosen {
            merge(&mut self.0, values.cloned().unwrap_or_default());
            self.0.insert("region_name".to_owned(), name.into());
        }
        Ok(self)
    }

    pub(super) fn profile(&self) -> Result<Option<&str>> {
        Ok(self.text("profile")?.or(self.text("cloud")?))
    }

    /// `path` is a key, or two joined by a dot.
    pub(super) fn text(&self, path: &str) -> Result<Option<&str>> {
        let value = match path.split_once('.') {
            Some((outer, inner)) => self.0.get(outer).and_then(|outer| outer.get(inner)),
            None => self.0.get(path),
        };
        let not_text = || Error::waiting(format!("{path} must be text; put it in quotes"));
        value
            .map(|value| value.as_str().ok_or_else(not_text))
            .transpose()
    }

    pub(super) fn verifies(&self) -> Result<bool> {
        Ok(self.flag("verify")? != Some(false) && self.flag("insecure")? != Some(true))
    }

    fn flag(&self, key: &str) -> Result<Option<bool>> {
        let decode = |value| match api::lenient::decode(value) {
            Ok(decoded) => Ok(decoded.value),
            Err(_) => Err(Error::waiting(format!("{key} must be true or false"))),
        };
        self.0.get(key).map(decode).transpose()
    }
}

/// The mapping under a file's top-level `key`, by cloud name. A missing file has none.
pub(super) fn section(data: &SecretData, file: &str, key: &str) -> Result<Map<String, Value>> {
    let parsed = data
        .get(file)
        .map(|bytes| api::document::parse_verbatim(bytes))
        .transpose();
    let top = match parsed.map_err(|error| Error::waiting(format!("{file}: {error}")))? {
        None | Some(Value::Null) => Map::new(),
        Some(Value::Object(top)) => top,
        Some(_) => {
            return Err(Error::waiting(format!(
                "{file} is not a YAML mapping; was it base64-encoded twice?"
            )));
        }
    };
    match top.into_iter().find(|(name, _)| canonical(name) == key) {
        Some((_, Value::Object(clouds))) => Ok(clouds),
        _ => Ok(Map::new()),
    }
}

fn merge(base: &mut Map<String, Value>, layer: Value) {
    let Value::Object(layer) = layer else { return };
    for (key, value) in layer
        .into_iter()
        .filter(|(_, value)| !value.is_null() && value != "")
    {
        let slot = base
            .entry(canonical(&key))
            .or_insert_with(|| Map::new().into());
        match slot {
            Value::Object(inner) if value.is_object() => merge(inner, value),
            _ => *slot = value,
        }
    }
}

fn canonical(key: &str) -> String {
    key.to_lowercase().replace('-', "_")
}

pub(super) fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names = cloud::http::printable(&names.take(MAX_LISTED).join(", "));
    if names.is_empty() {
        "none".to_owned()
    } else {
        names
    }
}
