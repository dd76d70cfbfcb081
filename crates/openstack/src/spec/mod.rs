//! `OpenstackProviderSpec`: what a Machine asks of OpenStack. No I/O.
//!
//! As in Go, an empty string means that a key is absent.

mod editable;
mod image;
mod network;
mod rules;
mod storage;
mod tags;
mod template;
#[cfg(test)]
pub(crate) mod tests;
mod validate;

use std::collections::BTreeMap;
use std::time::Duration;

use api::lenient::{self, Decoded, Mismatch};
use cloud::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use editable::{PortSettings, edited};
pub use image::{ImageSelector, SELECTOR_KEY, pinned};
pub use network::{AddressPair, Filter, FixedIp, Network, Port, SecurityGroup, Subnet};
pub use storage::{BlockDevice, Boot, RootVolume, Storage, StorageType, VolumeOptions};
pub use tags::{PROVIDER_TAG, cluster_tag, distinct_tags, is_same_tag};
pub use validate::validate;

pub const KIND: &str = "OpenstackProviderSpec";
/// The keys that the Go provider does not have.
pub const ADDED_KEYS: [&str; 6] = [
    "fallbacks",
    "floatingIPNetwork",
    "imageOwner",
    SELECTOR_KEY,
    "loadBalancerPools",
    "serverGroupPolicy",
];

pub(crate) const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub flavor: String,
    pub image: String,
    /// The ID of the project whose image the name means.
    pub image_owner: String,
    pub image_selector: Option<ImageSelector>,
    pub networks: Vec<Network>,
    pub ports: Vec<Port>,
    pub security_groups: Vec<SecurityGroup>,
    pub trunk: bool,
    pub clouds_secret: Option<SecretReference>,
    pub cloud_name: String,
    pub user_data_secret: Option<SecretReference>,
    pub key_name: String,
    pub availability_zone: String,
    pub tags: Vec<String>,
    pub server_metadata: BTreeMap<String, String>,
    pub config_drive: Option<bool>,
    pub root_volume: Option<RootVolume>,
    pub additional_block_devices: Vec<BlockDevice>,
    #[serde(rename = "serverGroupID")]
    pub server_group_id: String,
    pub server_group_name: String,
    pub server_group_policy: Option<GroupPolicy>,
    #[serde(rename = "floatingIP")]
    pub floating_ip: String,
    #[serde(rename = "floatingIPNetwork")]
    pub floating_ip_network: String,
    pub load_balancer_pools: Vec<Pool>,
    pub fallbacks: Vec<Fallback>,

    // Accepted, and at most seen by templates.
    pub api_version: String,
    pub kind: String,
    pub metadata: Value,
    pub primary_subnet: String,
    pub ssh_user_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct SecretReference {
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GroupPolicy {
    Affinity,
    AntiAffinity,
    SoftAffinity,
    #[default]
    SoftAntiAffinity,
}

impl GroupPolicy {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Affinity => "affinity",
            Self::AntiAffinity => "anti-affinity",
            Self::SoftAffinity => "soft-affinity",
            Self::SoftAntiAffinity => "soft-anti-affinity",
        }
    }
}

/// An Octavia pool that the Machine joins.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    pub id: String,
    pub protocol_port: u16,
    /// The network, by name or ID, whose address joins. Empty for that of the first port.
    pub network: String,
    pub weight: Option<u16>,
    pub drain_timeout: String,
}

impl Pool {
    /// An unreadable value, which validation reports, must not hold up a deletion.
    pub fn drain_timeout(&self) -> Duration {
        api::duration::parse(&self.drain_timeout).unwrap_or(DEFAULT_DRAIN_TIMEOUT)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Fallback {
    pub availability_zone: String,
    pub flavor: String,
}

/// A value of the spec, and the path of the key that gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located<'a> {
    pub path: String,
    pub value: &'a str,
}

impl<'a> Located<'a> {
    fn new(path: impl Into<String>, value: &'a str) -> Self {
        Self {
            path: path.into(),
            value,
        }
    }

    fn or(self, other: Self) -> Self {
        if self.value.is_empty() { other } else { self }
    }
}

/// Where, and how large, one try at a server is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement<'a> {
    pub flavor: Located<'a>,
    pub zone: Located<'a>,
}

impl Spec {
    pub fn decode(value: &Value) -> Result<Decoded<Self>, Vec<Problem>> {
        let problem = |mismatch: Mismatch| Problem::invalid(mismatch.path, mismatch.message);
        lenient::decode(value).map_err(|error| error.mismatches.into_iter().map(problem).collect())
    }

    /// Placement 0 is the spec's own; each further one is a fallback, completed from the spec.
    pub fn placement(&self, index: usize) -> Option<Placement<'_>> {
        let flavor = Located::new("flavor", &self.flavor);
        let zone = Located::new("availabilityZone", &self.availability_zone);
        let Some(index) = index.checked_sub(1) else {
            return Some(Placement { flavor, zone });
        };
        let fallback = self.fallbacks.get(index)?;
        Some(Placement {
            flavor: Located::new(format!("fallbacks[{index}].flavor"), &fallback.flavor).or(flavor),
            zone: Located::new(
                format!("fallbacks[{index}].availabilityZone"),
                &fallback.availability_zone,
            )
            .or(zone),
        })
    }

    /// The spec without what is applied in place, only guides creation, or says nothing.
    fn server(&self) -> Self {
        Self {
            floating_ip: String::new(),
            floating_ip_network: String::new(),
            load_balancer_pools: Vec::new(),
            fallbacks: Vec::new(),
            api_version: String::new(),
            kind: String::new(),
            metadata: Value::Null,
            config_drive: self.config_drive.filter(|on| *on),
            ..self.with_pin_as_image().without_editable()
        }
    }
}

/// Whether a server made from one spec may stay when the other is wanted.
pub fn same_server(a: &Spec, b: &Spec) -> bool {
    let (mut a, mut b) = (a.server(), b.server());
    // Stating the owner that was meant all along replaces nothing.
    if a.image_owner.is_empty() || b.image_owner.is_empty() {
        (a.image_owner, b.image_owner) = Default::default();
    }
    a == b
}

/// The first of several spellings of one setting that is not empty.
fn first_set<'a>(preferred: &'a str, other: &'a str) -> &'a str {
    if preferred.is_empty() {
        other
    } else {
        preferred
    }
}
