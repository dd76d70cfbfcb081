//! What it takes to bring a Machine in line with its template, and which keys call for that.

use cloud::{CredentialsRef, Provider, Providers};
use itertools::Itertools;
use serde_json::Value;

use super::settings::Strategy;

pub(super) const PROVIDER_SPEC: &str = "spec.providerSpec.value";

/// The cheapest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Method {
    InPlace,
    Rebuild,
    Replace,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Change {
    pub(super) method: Method,
    /// Never their values, which may be secret.
    pub(super) keys: Vec<String>,
    /// The further keys that differ, and that could be edited in place.
    pub(super) in_place: Vec<String>,
}

impl Change {
    pub(super) fn new(method: Method, key: impl Into<String>) -> Self {
        Self {
            method,
            keys: vec![key.into()],
            in_place: Vec::new(),
        }
    }

    /// The costliest method among `changes`, with the keys that need it.
    pub(super) fn sum(changes: impl IntoIterator<Item = Self>) -> Option<Self> {
        let changes = changes.into_iter().collect_vec();
        let method = changes.iter().map(|it| it.method).max()?;
        let (mut keys, mut in_place) = (Vec::new(), Vec::new());
        for change in changes {
            in_place.extend(change.in_place);
            if change.method == method {
                keys.extend(change.keys);
            } else if change.method == Method::InPlace {
                in_place.extend(change.keys);
            }
        }
        Some(Self {
            method,
            keys,
            in_place,
        })
    }

    /// What is left of it for a Machine that is neither rebuilt nor replaced.
    pub(super) fn in_place_part(&self) -> Option<Self> {
        let keys = match self.method {
            Method::InPlace => &self.keys,
            Method::Rebuild | Method::Replace => &self.in_place,
        };
        Self::sum(keys.iter().map(|key| Self::new(Method::InPlace, key)))
    }

    /// `spec` with those keys of `template` that this change can edit in place. A key is left out if
    /// it is valid only beside one that cannot be, such as `image` giving way to a selector.
    pub(super) fn edit_in_place(
        &self,
        spec: &Value,
        template: &Value,
        is_valid: impl Fn(&Value) -> bool,
    ) -> Value {
        let copy = |spec, key| with_key_of(spec, template, key);
        let all = self.in_place_spec_keys().fold(spec.clone(), copy);
        if is_valid(&all) {
            return all;
        }
        self.in_place_spec_keys().fold(spec.clone(), |spec, key| {
            let edited = copy(spec.clone(), key);
            if is_valid(&edited) { edited } else { spec }
        })
    }

    pub(super) fn in_place_spec_keys(&self) -> impl Iterator<Item = &str> {
        (self.in_place.iter()).filter_map(|key| key.strip_prefix(PROVIDER_SPEC)?.strip_prefix('.'))
    }

    pub(super) fn concerns_the_cloud(&self) -> bool {
        self.method > Method::InPlace || self.keys.iter().any(|it| it.starts_with(PROVIDER_SPEC))
    }
}

/// Compares a Machine's provider spec with the template's. `same_project` are the credentials
/// whose servers the template's credentials can see.
pub(super) fn of_provider_spec(
    providers: &Providers,
    spec: &Value,
    template: &Value,
    same_project: &[CredentialsRef],
    strategy: Strategy,
) -> Option<Change> {
    // A Machine of some other controller's kind is left alone.
    let provider = &**providers.for_spec(spec)?;
    if (providers.for_spec(template)).is_none_or(|it| it.kind() != provider.kind()) {
        return Some(Change::new(
            Method::Replace,
            format!("{PROVIDER_SPEC}.kind"),
        ));
    }
    let may_switch = (provider.credentials(spec)).is_ok_and(|it| same_project.contains(&it));
    let rebuilds = provider
        .rebuilds()
        .filter(|_| strategy == Strategy::Rebuild);
    between(spec, template, |spec| {
        let switched = may_switch.then(|| with_credentials_of(provider, spec, template));
        let spec = switched.as_ref().unwrap_or(spec);
        if provider.same_server(spec, template) {
            Method::InPlace
        } else if rebuilds.is_some_and(|it| it.suffices(spec, template)) {
            Method::Rebuild
        } else {
            Method::Replace
        }
    })
}

/// `method_for` tells what it takes to bring a server that was made from a spec to the template.
pub(super) fn between(
    spec: &Value,
    template: &Value,
    method_for: impl Fn(&Value) -> Method,
) -> Option<Change> {
    if is_copy(spec, template) {
        return None;
    }
    let method = method_for(spec);
    let changes = differing_keys(spec, template).into_iter().map(|key| {
        let own = match method {
            Method::InPlace => method,
            _ => method_for(&with_key_of(template.clone(), spec, key)).min(method),
        };
        Change::new(own, format!("{PROVIDER_SPEC}.{key}"))
    });
    // No single key need be to blame.
    let blamed = Change::sum(changes).filter(|it| it.method == method);
    blamed.or(Some(Change::new(method, PROVIDER_SPEC)))
}

fn with_credentials_of(provider: &dyn Provider, spec: &Value, template: &Value) -> Value {
    let wanted = provider.credentials(template).ok();
    let names_credentials = |key: &&str| {
        let altered = with_key_of(template.clone(), spec, key);
        provider.credentials(&altered).ok() != wanted
    };
    let keys = differing_keys(spec, template).into_iter();
    keys.filter(names_credentials)
        .fold(spec.clone(), |spec, key| with_key_of(spec, template, key))
}

fn differing_keys<'a>(one: &'a Value, other: &'a Value) -> Vec<&'a str> {
    let objects = [one, other].into_iter().filter_map(Value::as_object);
    let keys = objects
        .flat_map(|it| it.keys())
        .map(String::as_str)
        .unique();
    keys.filter(|key| !is_copy(field(one, key), field(other, key)))
        .collect()
}

fn with_key_of(mut spec: Value, source: &Value, key: &str) -> Value {
    if let Some(fields) = spec.as_object_mut() {
        match source.get(key) {
            Some(value) => fields.insert(key.to_owned(), value.clone()),
            None => fields.remove(key),
        };
    }
    spec
}

fn field<'a>(spec: &'a Value, key: &str) -> &'a Value {
    spec.get(key).unwrap_or(&Value::Null)
}

/// A merge patch cannot write a null, so a copy may lack the keys that have one.
pub(super) fn is_copy(one: &Value, other: &Value) -> bool {
    if one.is_object() && other.is_object() {
        differing_keys(one, other).is_empty()
    } else {
        one == other
    }
}
