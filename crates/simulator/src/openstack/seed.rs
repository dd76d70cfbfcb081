//! What the cloud holds at the start: the same as the lab.

use std::collections::BTreeMap;

use serde_json::json;

use super::cloud::Cloud;
use super::document::{Document, new_id};
use super::http::Answer;
use super::keystone::{Caller, REGION};
use super::neutron::{self, Kind};
use super::{Options, octavia};

#[derive(Clone, Debug)]
pub struct Image {
    pub id: String,
    pub name: String,
    /// GiB.
    pub min_disk: i64,
    /// MiB.
    pub min_ram: i64,
    /// `active`, `queued` or `deactivated`.
    pub status: &'static str,
    /// `public`, `private`, `community` or `shared`.
    pub visibility: &'static str,
    /// The IDs of the project that owns it, and of those that have accepted it as `shared`.
    pub owner: String,
    pub members: Vec<String>,
    pub hidden: bool,
    pub tags: Vec<&'static str>,
    pub properties: Vec<(&'static str, &'static str)>,
    /// How long ago it was created.
    pub age: std::time::Duration,
}

impl Image {
    /// A public, active image with a new ID.
    pub fn named(name: &str) -> Self {
        Self {
            id: new_id(),
            name: name.to_owned(),
            min_disk: 0,
            min_ram: 0,
            status: "active",
            visibility: "public",
            owner: "operator".to_owned(),
            members: Vec::new(),
            hidden: false,
            tags: Vec::new(),
            properties: Vec::new(),
            age: std::time::Duration::ZERO,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Flavor {
    pub id: String,
    pub name: String,
    /// No host has more than 1,000.
    pub vcpus: i64,
    /// MiB.
    pub ram: i64,
    /// GiB.
    pub disk: i64,
    /// GiB.
    pub ephemeral: i64,
    pub extra_specs: BTreeMap<String, String>,
}

impl Flavor {
    /// A flavor of the size of `m1.small`, with a new ID.
    pub fn named(name: &str) -> Self {
        Self {
            id: new_id(),
            name: name.to_owned(),
            vcpus: 1,
            ram: 2048,
            disk: 20,
            ephemeral: 0,
            extra_specs: BTreeMap::new(),
        }
    }
}

pub(super) fn lab(options: Options) -> Answer<Cloud> {
    let mut cloud = Cloud::default();
    cloud.options = options;
    cloud.catch_up();
    let [admin, demo, tight] = ["admin", "demo", "tight"].map(|name| {
        cloud
            .keystone
            .add_project(name, &format!("{name}-simulated-password"))
    });
    cloud
        .keystone
        .add_credential(demo.clone(), "lab", "simulated-credential-secret");

    cloud.add_zone("az1", 2);
    cloud.add_zone("az2", 1);
    cloud.glance.add(
        Image {
            min_disk: 10,
            ..Image::named("rhcos")
        },
        cloud.now,
    );
    cloud.glance.add(Image::named("ubuntu"), cloud.now);
    cloud.nova.flavors = flavors().map(|flavor| (flavor.id.clone(), flavor)).into();
    cloud.cinder.add_type("__DEFAULT__", false);
    cloud.cinder.add_type("fast", false);

    for (member, instances) in [(&demo, 5000), (&tight, 2)] {
        let limits = json!({
            "instances": instances, "cores": 100_000, "ram": 100_000_000,
            "server_groups": 1000, "server_group_members": 1000,
        });
        cloud.quotas.set(&member.project, &limits);
        cloud
            .nova
            .key_pairs
            .insert((member.user.clone(), "demo".to_owned()));
    }
    let mut large = json!({"volumes": 10_000, "snapshots": 10_000, "gigabytes": 1_000_000});
    Kind::ALL
        .iter()
        .for_each(|kind| large.set(kind.singular(), 10_000));
    cloud.quotas.set(&demo.project, &large);

    let public = json!({"name": "public", "router:external": true});
    let public = neutron::add(&mut cloud, Kind::Network, &admin, &public)?;
    subnet(&mut cloud, &admin, &public, "public-v4", "198.18.0.0/20")?;
    let storage = neutron::add(
        &mut cloud,
        Kind::Network,
        &demo,
        &json!({"name": "storage"}),
    )?;
    subnet(&mut cloud, &demo, &storage, "storage-v4", "10.1.0.0/20")?;
    machine_network(&mut cloud, &tight, &public)?;
    let machines_v4 = machine_network(&mut cloud, &demo, &public)?;
    octavia::seed(&mut cloud, &demo, &machines_v4)?;
    Ok(cloud)
}

fn flavors() -> [Flavor; 4] {
    let large = |name, vcpus, ram| Flavor {
        vcpus,
        ram,
        disk: 100,
        ..Flavor::named(name)
    };
    let gpu = [("resources:VGPU", "1"), ("hw:cpu_policy", "shared")];
    let extra_specs = gpu
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into();
    [
        Flavor::named("m1.small"),
        large("m1.large", 4, 16_384),
        large("m1.huge", 2000, 16_384),
        Flavor {
            extra_specs,
            ..large("g1.large", 8, 32_768)
        },
    ]
}

/// Gives a project its `machines`, `router` and `workers`. Returns the IPv4 subnet.
fn machine_network(cloud: &mut Cloud, owner: &Caller, public: &str) -> Answer<String> {
    neutron::add(
        cloud,
        Kind::SecurityGroup,
        owner,
        &json!({"name": "workers"}),
    )?;
    let router = json!({"name": "router", "external_gateway_info": {"network_id": public}});
    let router = neutron::add(cloud, Kind::Router, owner, &router)?;
    let network = neutron::add(cloud, Kind::Network, owner, &json!({"name": "machines"}))?;
    let v4 = subnet(cloud, owner, &network, "machines-v4", "10.0.0.0/20")?;
    let v6 = subnet(cloud, owner, &network, "machines-v6", "fd10::/64")?;
    neutron::add_router_interface(cloud, owner, &router, &v4)?;
    neutron::add_router_interface(cloud, owner, &router, &v6)?;
    Ok(v4)
}

fn subnet(
    cloud: &mut Cloud,
    owner: &Caller,
    network: &str,
    name: &str,
    cidr: &str,
) -> Answer<String> {
    let mut subnet = json!({"network_id": network, "name": name, "cidr": cidr});
    if cidr.contains(':') {
        subnet.set("ipv6_address_mode", "dhcpv6-stateful");
        subnet.set("ipv6_ra_mode", "dhcpv6-stateful");
    }
    neutron::add(cloud, Kind::Subnet, owner, &subnet)
}

pub(super) fn clouds_yaml(cloud: &Cloud, auth_url: &str) -> String {
    let entry = |name: &str, auth_type: &str, auth: &[(&str, &str)]| {
        let auth: String = auth
            .iter()
            .map(|(key, value)| format!("      {key}: {value}\n"))
            .collect();
        format!(
            "  {name}:\n    auth_type: {auth_type}\n    auth:\n      auth_url: {auth_url}\n{auth}    \
             region_name: {REGION}\n    identity_api_version: 3\n"
        )
    };
    let passwords = cloud.keystone.accounts.iter().map(|account| {
        let name = account.name.as_str();
        let auth = [
            ("username", name),
            ("password", &json!(account.password).to_string()),
            ("project_name", name),
            ("user_domain_name", "Default"),
            ("project_domain_name", "Default"),
        ];
        entry(
            if name == "demo" { "openstack" } else { name },
            "password",
            &auth,
        )
    });
    // The newest, so that a test can rotate it.
    let credential = cloud.keystone.credentials.last().map(|credential| {
        let auth = [
            (
                "application_credential_id",
                &*json!(credential.id).to_string(),
            ),
            (
                "application_credential_secret",
                &json!(credential.secret).to_string(),
            ),
        ];
        entry("appcred", "v3applicationcredential", &auth)
    });
    format!(
        "clouds:\n{}",
        passwords.chain(credential).collect::<String>()
    )
}
