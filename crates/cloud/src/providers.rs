//! Which provider serves a spec.

use std::sync::Arc;

use serde_json::Value;

use crate::Provider;

/// The first provider also serves specs that name no kind.
#[derive(Clone)]
pub struct Providers(Vec<Arc<dyn Provider>>);

impl Providers {
    pub fn new(providers: Vec<Arc<dyn Provider>>) -> Self {
        Self(providers)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn Provider>> {
        self.0.iter()
    }

    pub fn of_kind(&self, kind: &str) -> Option<&Arc<dyn Provider>> {
        let serves = |provider: &&Arc<dyn Provider>| provider.kind().eq_ignore_ascii_case(kind);
        self.0
            .iter()
            .find(|provider| kind.is_empty() || serves(provider))
    }

    /// `None` for a kind that is some other controller's.
    pub fn for_spec(&self, spec: &Value) -> Option<&Arc<dyn Provider>> {
        let mut keys = spec.as_object().into_iter().flatten();
        let kind = keys.find(|(key, _)| key.eq_ignore_ascii_case("kind"));
        self.of_kind(kind.and_then(|(_, kind)| kind.as_str()).unwrap_or_default())
    }
}
