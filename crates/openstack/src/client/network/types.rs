//! What Neutron is sent, and what is read of its answers. What is empty or `None` is not sent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::client::wire;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taggable {
    Port,
    Trunk,
    FloatingIp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Network {
    pub id: String,
    #[serde(deserialize_with = "wire::or_default")]
    pub name: String,
    #[serde(deserialize_with = "wire::or_default")]
    pub project_id: String,
    /// With the project of these credentials.
    pub shared: bool,
    /// Their IDs.
    pub subnets: Vec<String>,
    #[serde(rename = "router:external")]
    pub external: bool,
    pub port_security_enabled: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Subnet {
    pub id: String,
    #[serde(deserialize_with = "wire::or_default")]
    pub name: String,
    #[serde(deserialize_with = "wire::or_default")]
    pub project_id: String,
    pub network_id: String,
    pub cidr: String,
    pub ip_version: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct SecurityGroup {
    pub id: String,
    #[serde(deserialize_with = "wire::or_default")]
    pub name: String,
    #[serde(deserialize_with = "wire::or_default")]
    pub project_id: String,
    /// With the project of these credentials. An older Neutron does not tell.
    pub shared: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NewPort {
    pub name: String,
    pub description: String,
    pub network_id: String,
    pub admin_state_up: Option<bool>,
    pub mac_address: Option<String>,
    pub fixed_ips: Vec<FixedIp>,
    pub security_groups: Vec<String>,
    pub allowed_address_pairs: Vec<AddressPair>,
    pub port_security_enabled: Option<bool>,
    #[serde(rename = "binding:vnic_type")]
    pub vnic_type: Option<String>,
    #[serde(rename = "binding:profile")]
    pub profile: Map<String, Value>,
    pub trusted: Option<bool>,
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixedIp {
    pub subnet_id: Option<String>,
    pub ip_address: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddressPair {
    pub ip_address: String,
    pub mac_address: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Port {
    pub id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub description: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub project_id: String,
    pub network_id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub device_id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub device_owner: String,
    #[serde(default)]
    pub fixed_ips: Vec<FixedIp>,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub mac_address: String,
    pub port_security_enabled: Option<bool>,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub security_groups: Vec<String>,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub allowed_address_pairs: Vec<AddressPair>,
    pub trunk_details: Option<TrunkDetails>,
    pub revision_number: Option<u64>,
    #[serde(default, deserialize_with = "wire::time")]
    pub created_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct TrunkDetails {
    pub trunk_id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub sub_ports: Vec<Subport>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Subport {
    pub port_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Trunk {
    pub id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub description: String,
    pub port_id: String,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default, deserialize_with = "wire::time")]
    pub created_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NewFloatingIp {
    pub floating_network_id: String,
    pub description: String,
    #[serde(skip)]
    pub port: Option<Port>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct FloatingIp {
    pub id: String,
    pub floating_ip_address: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub project_id: String,
    pub floating_network_id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub description: String,
    pub port_id: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    pub revision_number: Option<u64>,
    #[serde(default, deserialize_with = "wire::time")]
    pub created_at: Option<Timestamp>,
}

impl Taggable {
    pub(super) fn collection(self) -> &'static str {
        match self {
            Self::Port => "ports",
            Self::Trunk => "trunks",
            Self::FloatingIp => "floatingips",
        }
    }

    pub(super) fn body_key(self) -> &'static str {
        match self {
            Self::Port => "port",
            Self::Trunk => "trunk",
            Self::FloatingIp => "floatingip",
        }
    }
}
