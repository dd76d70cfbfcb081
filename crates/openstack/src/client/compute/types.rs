//! What Nova is sent, and what is read of its answers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::{Allowance, wire};

#[derive(Clone, Debug, Default)]
pub struct NewServer {
    pub name: String,
    pub flavor_id: String,
    /// `None` boots from a volume.
    pub image_id: Option<String>,
    pub key_name: Option<String>,
    pub availability_zone: Option<String>,
    pub config_drive: bool,
    /// The first is the primary interface.
    pub port_ids: Vec<String>,
    pub tags: Vec<String>,
    pub metadata: BTreeMap<String, String>,
    /// Base64 already.
    pub user_data: Option<SecretString>,
    pub block_devices: Vec<BlockDevice>,
    pub server_group_id: Option<String>,
}

impl NewServer {
    pub(super) fn to_json(&self) -> Value {
        let networks: Vec<_> = self.port_ids.iter().map(|id| json!({"port": id})).collect();
        // A local root disk is the default, and clouds that have none refuse its mention.
        let block_devices = match self.block_devices.as_slice() {
            [root] if root.destination_type == "local" && self.image_id.is_some() => &[],
            all => all,
        };
        let server = json!({
            "name": self.name,
            "flavorRef": self.flavor_id,
            "imageRef": self.image_id.as_deref().unwrap_or_default(),
            "key_name": self.key_name,
            "availability_zone": self.availability_zone,
            "config_drive": self.config_drive,
            "networks": networks,
            "tags": self.tags,
            "metadata": self.metadata,
            "user_data": self.user_data.as_ref().map(ExposeSecret::expose_secret),
            "block_device_mapping_v2": block_devices,
        });
        let hints = json!({"group": self.server_group_id});
        wire::compact(json!({"server": server, "os:scheduler_hints": hints}))
    }
}

/// An entry of `block_device_mapping_v2`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct BlockDevice {
    /// `image`, `volume` or `blank`.
    pub source_type: &'static str,
    /// `local` or `volume`.
    pub destination_type: &'static str,
    pub uuid: Option<String>,
    pub boot_index: i32,
    pub delete_on_termination: bool,
    /// In GiB.
    pub volume_size: Option<u64>,
    pub tag: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ServerList {
    pub servers: Vec<Server>,
    /// When the list began, by the cloud's clock.
    pub listed_at: Option<Timestamp>,
}

/// A deleted server, or one in a cell that is down, has few of these fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Server {
    pub id: String,
    #[serde(deserialize_with = "wire::or_default")]
    pub name: String,
    pub status: String,
    #[serde(rename = "OS-EXT-STS:task_state")]
    pub task_state: Option<String>,
    #[serde(
        rename = "OS-EXT-AZ:availability_zone",
        deserialize_with = "wire::or_default"
    )]
    pub availability_zone: String,
    pub flavor: ServerFlavor,
    /// Its ID. Empty for a server that boots from a volume.
    #[serde(deserialize_with = "wire::reference")]
    pub image: String,
    /// By network name.
    #[serde(deserialize_with = "wire::or_default")]
    pub addresses: BTreeMap<String, Vec<Address>>,
    #[serde(deserialize_with = "wire::or_default")]
    pub tags: Vec<String>,
    #[serde(deserialize_with = "wire::or_default")]
    pub metadata: BTreeMap<String, String>,
    #[serde(rename = "accessIPv4", deserialize_with = "wire::or_default")]
    pub access_ipv4: String,
    #[serde(rename = "accessIPv6", deserialize_with = "wire::or_default")]
    pub access_ipv6: String,
    pub locked: bool,
    /// An administrator is shown the user data, which can be most of a list.
    #[serde(
        rename = "OS-EXT-SRV-ATTR:user_data",
        deserialize_with = "wire::length"
    )]
    pub user_data_bytes: Option<usize>,
    /// Lists may leave it out.
    pub fault: Option<Fault>,
    #[serde(rename = "os-extended-volumes:volumes_attached")]
    pub volumes: Vec<AttachedVolume>,
    #[serde(deserialize_with = "wire::time")]
    pub created: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ServerFlavor {
    pub original_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Address {
    pub addr: String,
    pub version: u8,
    /// `fixed` or `floating`.
    #[serde(rename = "OS-EXT-IPS:type")]
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Fault {
    pub code: u16,
    #[serde(deserialize_with = "wire::or_default")]
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct AttachedVolume {
    pub id: String,
    pub delete_on_termination: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Flavor {
    pub id: String,
    pub name: String,
    pub vcpus: u64,
    #[serde(rename = "ram")]
    pub ram_mib: u64,
    #[serde(rename = "disk")]
    pub disk_gib: u64,
    #[serde(rename = "OS-FLV-EXT-DATA:ephemeral", default)]
    pub ephemeral_gib: u64,
    pub extra_specs: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct ServerGroup {
    pub id: String,
    pub name: String,
    #[serde(default)]
    pub policies: Vec<String>,
    #[serde(default)]
    pub members: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub instances: Allowance,
    pub cores: Allowance,
    pub ram_mib: Allowance,
    /// For each server group.
    pub group_members: Option<u64>,
}
