//! One cloud's settings, gathered from its profile, `clouds.yaml`, `secure.yaml` and its region.

use cloud::{Error, Result};
use itertools::Itertools;
use serde_json::{Map, Value};

use super::method::{Method, PROJECT};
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
        let mut own = Self::merged(layers.into_iter().flatten());
        let profile = match own.profile()? {
            Some(profile) => section(data, PUBLIC, "public_clouds")?.remove(profile),
            None => None,
        };
        if profile.is_some() {
            own.0.retain(|key, _| key != "profile" && key != "cloud");
        }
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
        // Before there was `regions`, `region_name` could list them.
        let first = match self.0.get("region_name") {
            Some(Value::Array(names)) => names.first().cloned(),
            Some(Value::String(names)) => names.split(',').next().map(Value::from),
            _ => None,
        };
        self.0
            .extend(first.map(|name| ("region_name".to_owned(), name)));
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
        // The other regions' values may hold other secrets, so only the names stay.
        let names = regions
            .iter()
            .map(|it| it.get("name").unwrap_or(it).clone());
        self.0.insert("regions".to_owned(), names.collect());
        Ok(self)
    }

    pub(super) fn profile(&self) -> Result<Option<&str>> {
        Ok(self.text("profile")?.or(self.text("cloud")?))
    }

    /// `path` is a key, or two joined by a dot.
    pub(super) fn value(&self, path: &str) -> Option<&Value> {
        match path.split_once('.') {
            Some((outer, inner)) => self.0.get(outer)?.get(inner),
            None => self.0.get(path),
        }
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.value(path).is_some()
    }

    pub(super) fn text(&self, path: &str) -> Result<Option<&str>> {
        let not_text = || Error::waiting(format!("{path} must be text; put it in quotes"));
        self.value(path)
            .map(|value| value.as_str().ok_or_else(not_text))
            .transpose()
    }

    /// The two places for a key of the login, the one that wins in openstacksdk first.
    pub(super) fn auth_paths(key: &str) -> [String; 2] {
        let (under, beside) = (format!("auth.{key}"), key.to_owned());
        let is_domain = key.contains("domain") && !key.starts_with("default");
        if is_domain || PROJECT.contains(&key) || ["token", "auth_token"].contains(&key) {
            [beside, under]
        } else {
            [under, beside]
        }
    }

    /// Where a key of the login is read from.
    pub(super) fn auth_path(&self, key: &str) -> String {
        let [first, second] = Self::auth_paths(key);
        if self.has(&first) { first } else { second }
    }

    pub(super) fn auth(&self, key: &str) -> Result<Option<&str>> {
        self.text(&self.auth_path(key))
    }

    pub(super) fn required(&self, key: &str, method: Method) -> Result<&str> {
        let missing = || Error::waiting(format!("a {} login needs auth.{key}", method.name()));
        self.auth(key)?.ok_or_else(missing)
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
    let has_section = |top: &Value| top.get(key).is_some();
    if !parsed.iter().flatten().any(has_section) && data.get(file).is_some_and(|it| is_openrc(it)) {
        return Err(Error::waiting(format!(
            "this is an openrc file, not a {file}; source it, and name no file. \
             `machinewright init` then writes a Secret from its variables"
        )));
    }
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

fn is_openrc(bytes: &[u8]) -> bool {
    let sets_url = |line: &str| {
        let line = line.trim_start_matches(['\u{feff}', ' ', '\t']);
        let line = line.strip_prefix("export").unwrap_or(line);
        line.trim_start().starts_with("OS_AUTH_URL=")
    };
    String::from_utf8_lossy(bytes).lines().any(sets_url)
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
