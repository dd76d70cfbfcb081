//! What a NodePool needs of a cloud: its flavors, a spec for a flavor in a zone, and the quota.

use std::collections::BTreeMap;

use api::node_pool::Zone;
use async_trait::async_trait;
use serde_json::Value;

use crate::{Credentials, Result};

/// By the cloud's own names for its quotas.
pub type Amounts = BTreeMap<String, u64>;

/// A `template` is a provider spec without a flavor or a zone.
#[async_trait]
pub trait Offerings: Send + Sync {
    /// The keys that choose a flavor or a zone, which a template must lack.
    fn placement_keys(&self) -> &'static [&'static str];

    /// The spec for a flavor in a zone. The error names a key of `zone` that cannot be honoured.
    fn place(&self, template: &Value, flavor: &str, zone: Option<&Zone>) -> Result<Value>;

    /// Those that have a size of their own.
    async fn flavors(&self, credentials: &Credentials, template: &Value) -> Result<Vec<Flavor>>;

    /// What one Machine takes of the quota. It resolves every name, as a create would.
    async fn need(&self, credentials: &Credentials, spec: &Value) -> Result<Amounts>;

    /// Reads afresh the quotas that a Machine of this spec counts against.
    async fn quota(&self, credentials: &Credentials, spec: &Value) -> Result<Quota>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flavor {
    pub name: String,
    pub cpus: u64,
    pub memory_mib: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// The same for all who share this quota.
    pub project: String,
    /// Lacks what is unlimited or hidden.
    pub remaining: Amounts,
}

/// A key of a spec, which users may write in any letter case.
pub fn spec_key<'a>(spec: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    let mut fields = spec.as_object_mut()?.iter_mut();
    let (_, value) = fields.find(|(name, _)| name.eq_ignore_ascii_case(key))?;
    Some(value)
}

/// Sets a key of a spec, in place of any other spelling of it.
pub fn set_spec_key(spec: &mut Value, key: &str, value: impl Into<Value>) {
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|name, _| !name.eq_ignore_ascii_case(key));
        fields.insert(key.to_owned(), value.into());
    }
}
