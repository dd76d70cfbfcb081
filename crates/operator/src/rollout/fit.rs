//! How a Machine's provider spec compares with its template's.

use cloud::Providers;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fit {
    Exact,
    /// The server may stay, and the Machine takes the template's spec.
    InPlace,
    Outdated,
}

impl Fit {
    /// A Machine of some other controller's kind always fits, and so is left alone.
    pub(super) fn of(providers: &Providers, spec: &Value, template: &Value) -> Self {
        let Some(provider) = providers.for_spec(spec) else {
            return Self::Exact;
        };
        let same_cloud = providers
            .for_spec(template)
            .is_some_and(|it| it.kind() == provider.kind());
        if is_copy(spec, template) {
            Self::Exact
        } else if same_cloud && provider.same_server(spec, template) {
            Self::InPlace
        } else {
            Self::Outdated
        }
    }
}

/// A merge patch cannot write a null, so a copy may lack the keys that have one.
pub(super) fn is_copy(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => one.keys().chain(other.keys()).all(|key| {
            let [one, other] = [one, other].map(|it| it.get(key).unwrap_or(&Value::Null));
            is_copy(one, other)
        }),
        _ => one == other,
    }
}
