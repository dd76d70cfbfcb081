//! The keys that describe ports.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::first_set;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Network {
    pub uuid: String,
    pub filter: Filter,
    pub subnets: Vec<Subnet>,
    pub no_allowed_address_pairs: bool,
    pub port_tags: Vec<String>,
    pub vnic_type: String,
    pub profile: BTreeMap<String, String>,
    pub port_security: Option<bool>,

    // Accepted, and only seen by templates.
    pub fixed_ip: String,
}

impl Network {
    pub fn id(&self) -> &str {
        first_set(&self.uuid, &self.filter.id)
    }

    /// If not, each of the entry's subnets gets a port of its own.
    pub fn names_a_network(&self) -> bool {
        !self.id().is_empty() || !self.filter.query().is_empty()
    }

    pub fn port_count(&self) -> usize {
        if self.names_a_network() {
            1
        } else {
            self.subnets.len()
        }
    }

    /// The entry's tags for its `nth` port, and those of that port's subnets.
    pub fn tags_of_port(&self, nth: usize) -> Vec<String> {
        let subnets = self.subnets.iter().enumerate();
        let own = subnets.filter(|(index, _)| self.names_a_network() || *index == nth);
        let of_subnets = own.flat_map(|(_, subnet)| &subnet.port_tags);
        self.port_tags.iter().chain(of_subnets).cloned().collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Subnet {
    pub uuid: String,
    pub filter: Filter,
    pub port_tags: Vec<String>,

    // Accepted, and only seen by templates.
    pub port_security: Option<bool>,
}

impl Subnet {
    pub fn id(&self) -> &str {
        first_set(&self.uuid, &self.filter.id)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct SecurityGroup {
    pub uuid: String,
    pub name: String,
    pub filter: Filter,
}

impl SecurityGroup {
    pub fn id(&self) -> &str {
        first_set(&self.uuid, &self.filter.id)
    }

    /// The filter, with the entry's own name in force.
    pub fn effective_filter(&self) -> Filter {
        Filter {
            name: first_set(&self.name, &self.filter.name).to_owned(),
            ..self.filter.clone()
        }
    }
}

/// Selects networks, subnets or security groups.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    pub name: String,
    pub id: String,
    pub tags: String,
    pub tags_any: String,
    pub not_tags: String,
    pub not_tags_any: String,
    pub description: String,
    pub project_id: String,
    pub tenant_id: String,

    // For subnets only.
    pub ip_version: u8,
    #[serde(rename = "gateway_ip")]
    pub gateway_ip: String,
    pub cidr: String,
    pub ipv6_address_mode: String,
    pub ipv6_ra_mode: String,

    // Accepted, and only seen by templates.
    pub limit: i64,
    pub marker: String,
    pub sort_key: String,
    pub sort_dir: String,
    pub status: String,
    pub admin_state_up: Option<bool>,
    pub shared: Option<bool>,
    pub network_id: String,
    pub subnetpool_id: String,
    pub enable_dhcp: Option<bool>,
}

impl Filter {
    /// Neutron's query parameters for the keys that all kinds share, apart from the ID.
    pub fn query(&self) -> Vec<(&'static str, String)> {
        parameters(&[
            ("name", &self.name),
            ("description", &self.description),
            ("project_id", first_set(&self.project_id, &self.tenant_id)),
            ("tags", &self.tags),
            ("tags-any", &self.tags_any),
            ("not-tags", &self.not_tags),
            ("not-tags-any", &self.not_tags_any),
        ])
    }

    pub fn subnet_query(&self) -> Vec<(&'static str, String)> {
        let ip_version = if self.ip_version == 0 {
            String::new()
        } else {
            self.ip_version.to_string()
        };
        let own = parameters(&[
            ("ip_version", &ip_version),
            ("gateway_ip", &self.gateway_ip),
            ("cidr", &self.cidr),
            ("ipv6_address_mode", &self.ipv6_address_mode),
            ("ipv6_ra_mode", &self.ipv6_ra_mode),
        ]);
        [self.query(), own].concat()
    }
}

fn parameters(all: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
    all.iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|&(key, value)| (key, value.to_owned()))
        .collect()
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    #[serde(rename = "networkID")]
    pub network_id: String,
    pub name_suffix: String,
    #[serde(rename = "fixedIPs")]
    pub fixed_ips: Vec<FixedIp>,
    pub description: String,
    pub admin_state_up: Option<bool>,
    pub mac_address: String,
    pub security_groups: Vec<String>,
    pub allowed_address_pairs: Vec<AddressPair>,
    pub tags: Vec<String>,
    pub vnic_type: String,
    pub profile: BTreeMap<String, String>,
    pub port_security: Option<bool>,
    pub trunk: Option<bool>,

    // Accepted, and only seen by templates.
    #[serde(rename = "tenantID")]
    pub tenant_id: String,
    #[serde(rename = "projectID")]
    pub project_id: String,
    #[serde(rename = "hostID")]
    pub host_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FixedIp {
    #[serde(rename = "subnetID")]
    pub subnet_id: String,
    pub ip_address: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AddressPair {
    pub ip_address: String,
    pub mac_address: String,
}

impl super::Spec {
    /// Every name that any release of the Go provider could have given a port of this spec, as
    /// far as that can be told without the cloud.
    pub fn possible_port_names(&self, machine_name: &str) -> Vec<String> {
        let count = self.networks.iter().map(Network::port_count).sum::<usize>() + self.ports.len();
        let subnets = self
            .networks
            .iter()
            .flat_map(|network| &network.subnets)
            .map(Subnet::id);
        let suffixes = self.ports.iter().map(|port| port.name_suffix.as_str());
        let written = suffixes
            .chain(subnets)
            .chain(self.networks.iter().map(Network::id));
        let suffixes = written
            .filter(|suffix| !suffix.is_empty())
            .map(str::to_owned)
            .chain((0..count).map(|n| n.to_string()));
        suffixes
            .map(|suffix| format!("{machine_name}-{suffix}"))
            .chain([machine_name.to_owned()])
            .collect()
    }
}
