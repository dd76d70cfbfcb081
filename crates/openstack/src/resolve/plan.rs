//! Everything that would be made for one Machine.

use std::collections::BTreeMap;

use cloud::{PlannedResource, Problem};
use itertools::Itertools;

use crate::client::compute::{BlockDevice, Flavor, NewServer};
use crate::client::image::Image;
use crate::client::network::{FixedIp, NewPort};
use crate::client::volume::NewVolume;
use crate::spec::GroupPolicy;

/// Requests without marks and user data. Names are unique within each kind.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Without what needs an ID first: ports, block devices and the group.
    pub server: NewServer,
    pub flavor: Flavor,
    pub image: Image,
    /// The root disk first.
    pub disks: Vec<Disk>,
    pub group: Option<Group>,
    /// The primary interface first.
    pub ports: Vec<PlannedPort>,
    /// Those to make before the server.
    pub volumes: Vec<NewVolume>,
    pub floating_ip: Option<DesiredFloatingIp>,
    /// The description of trunks, and of ports that bring none.
    pub description: String,
    /// Where the cloud may do less than the spec leads one to expect.
    pub warnings: Vec<Problem>,
    /// The names of networks, subnets and security groups by ID, for printing.
    pub(super) names: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    pub mapping: BlockDevice,
    /// The name of the planned volume whose ID completes the mapping.
    pub volume: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Group {
    Existing {
        id: String,
        name: String,
        policy: String,
    },
    /// Absent a moment ago. Whoever makes it must look once more, under a lock.
    New { name: String, policy: GroupPolicy },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedPort {
    /// Its tags are empty where Neutron has none.
    pub request: NewPort,
    /// Whether a trunk with the port's name and tags goes on top.
    pub trunk: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DesiredFloatingIp {
    /// This very address, which stays the user's.
    Address(String),
    /// A new address from the external network with this ID.
    Network(String),
}

impl Plan {
    /// The sizes in GiB of all volumes, one that Nova makes included.
    pub fn volume_sizes(&self) -> impl Iterator<Item = u64> {
        let by_nova = self
            .disks
            .iter()
            .filter(|disk| disk.mapping.destination_type == "volume");
        let ours = self.volumes.iter().map(|volume| volume.size_gib);
        ours.chain(by_nova.filter_map(|disk| disk.mapping.volume_size))
    }

    /// For people to read.
    pub fn resources(&self) -> Vec<PlannedResource> {
        let mut resources = vec![self.describe_server()];
        if let Some(Group::New { name, policy }) = &self.group {
            resources.push(resource(
                "server group",
                name,
                [("policy", policy.as_str().to_owned())],
            ));
        }
        for PlannedPort { request, trunk } in &self.ports {
            resources.push(self.describe_port(request));
            resources.extend(trunk.then(|| resource("trunk", &request.name, [])));
        }
        resources.extend(
            self.volumes
                .iter()
                .map(|volume| self.describe_volume(volume)),
        );
        resources.extend(self.floating_ip.iter().map(|desired| match desired {
            DesiredFloatingIp::Address(address) => resource("floating IP", address, []),
            DesiredFloatingIp::Network(id) => {
                resource("floating IP", "(new)", [("network", self.name_of(id))])
            }
        }));
        resources
    }

    fn describe_server(&self) -> PlannedResource {
        let Self {
            server,
            flavor,
            image,
            ..
        } = self;
        let group = self.group.as_ref().map(|group| match group {
            Group::Existing { name, policy, .. } => format!("{name} (exists, {policy})"),
            Group::New { name, .. } => name.clone(),
        });
        let mut disks =
            self.disks.iter().map(
                |Disk { mapping, volume }| match (volume, mapping.volume_size) {
                    (Some(volume), _) => format!("volume {volume}"),
                    (None, size) => {
                        let name = mapping.tag.as_deref().unwrap_or("root");
                        format!(
                            "{name} ({}, {} GiB)",
                            mapping.destination_type,
                            size.unwrap_or(flavor.disk_gib)
                        )
                    }
                },
            );
        resource(
            "server",
            &server.name,
            [
                (
                    "flavor",
                    format!(
                        "{} ({} vCPU, {} MiB)",
                        flavor.name, flavor.vcpus, flavor.ram_mib
                    ),
                ),
                ("image", image.name.clone()),
                ("image ID", image.id.clone()),
                ("zone", text(server.availability_zone.as_ref())),
                ("key pair", text(server.key_name.as_ref())),
                ("config drive", text(server.config_drive.then_some(true))),
                ("server group", text(group)),
                ("disks", disks.join(", ")),
                ("tags", server.tags.join(", ")),
                // Values may be confidential.
                ("metadata keys", server.metadata.keys().join(", ")),
            ],
        )
    }

    fn describe_port(&self, port: &NewPort) -> PlannedResource {
        let fixed = |FixedIp {
                         subnet_id,
                         ip_address,
                     }: &FixedIp| {
            subnet_id
                .iter()
                .map(|id| self.name_of(id))
                .chain(ip_address.clone())
                .join(" ")
        };
        resource(
            "port",
            &port.name,
            [
                ("network", self.name_of(&port.network_id)),
                ("fixed IPs", port.fixed_ips.iter().map(fixed).join(", ")),
                (
                    "security groups",
                    port.security_groups
                        .iter()
                        .map(|id| self.name_of(id))
                        .join(", "),
                ),
                (
                    "address pairs",
                    port.allowed_address_pairs
                        .iter()
                        .map(|pair| &pair.ip_address)
                        .join(", "),
                ),
                ("port security", text(port.port_security_enabled)),
                ("admin state up", text(port.admin_state_up)),
                ("MAC address", text(port.mac_address.as_ref())),
                ("vNIC type", text(port.vnic_type.as_ref())),
                (
                    "profile",
                    port.profile
                        .iter()
                        .map(|(key, value)| format!("{key}={value}"))
                        .join(", "),
                ),
                ("trusted", text(port.trusted)),
                (
                    "own tags",
                    port.tags
                        .iter()
                        .filter(|tag| !self.server.tags.contains(tag))
                        .join(", "),
                ),
            ],
        )
    }

    fn describe_volume(&self, volume: &NewVolume) -> PlannedResource {
        resource(
            "volume",
            &volume.name,
            [
                ("size", format!("{} GiB", volume.size_gib)),
                (
                    "image",
                    text(volume.image_id.as_ref().map(|_| &self.image.name)),
                ),
                ("type", text(volume.volume_type.as_ref())),
                ("zone", text(volume.availability_zone.as_ref())),
            ],
        )
    }

    fn name_of(&self, id: &str) -> String {
        self.names
            .get(id)
            .filter(|name| !name.is_empty())
            .map_or(id, String::as_str)
            .to_owned()
    }
}

fn resource<const N: usize>(
    kind: &'static str,
    name: &str,
    details: [(&'static str, String); N],
) -> PlannedResource {
    let details = details
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .collect();
    PlannedResource {
        kind,
        name: name.to_owned(),
        details,
    }
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
