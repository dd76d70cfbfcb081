//! The plan, as a pure function of the spec and the facts.

mod disks;
mod port_security;
mod ports;

pub(crate) use disks::volume_names;
pub(crate) use ports::port_names;

use std::collections::BTreeMap;

use cloud::{Identity, Vips};

use super::facts::Facts;
use super::{DesiredFloatingIp, Plan, Problems, Resolved};
use crate::client::compute::NewServer;
use crate::client::network::Network;
use crate::spec::{Boot, Placement, Spec, cluster_tag};
pub(super) use disks::root_size;

/// Of a port's or a volume's name.
const MAX_NAME_CHARS: usize = 255;

pub(super) fn plan(
    spec: &Spec,
    identity: &Identity,
    vips: &Vips,
    placement: &Placement,
    facts: Facts,
) -> Resolved<Plan> {
    let server = NewServer {
        name: identity.name.clone(),
        flavor_id: facts.flavor.id.clone(),
        image_id: (spec.boot() == Boot::Local).then(|| facts.image.id.clone()),
        key_name: given(&spec.key_name),
        availability_zone: given(placement.zone.value),
        config_drive: spec.config_drive.unwrap_or_default(),
        tags: spec.server_tags(&cluster_tag(&identity.namespace, &identity.cluster)),
        metadata: spec.server_metadata.clone(),
        ..NewServer::default()
    };
    let description = default_description(identity);
    let mut problems = Problems::default();
    let (disks, volumes) = problems.take(disks::plan(spec, &identity.name, placement, &facts));
    let ports = ports::plan(spec, &server, &description, vips, &facts);
    let (ports, mut warnings) = problems.take(ports);
    warnings.extend_from_slice(&facts.cinder.warnings);
    problems.unless_any(Plan {
        server,
        disks,
        ports,
        volumes,
        floating_ip: floating_ip(spec, facts.floating_network.as_ref()),
        description,
        warnings,
        names: names(&facts),
        flavor: facts.flavor,
        image: facts.image,
        group: facts.group,
    })
}

pub(super) fn floating_ip(spec: &Spec, network: Option<&Network>) -> Option<DesiredFloatingIp> {
    let address = given(&spec.floating_ip).map(DesiredFloatingIp::Address);
    address.or_else(|| network.map(|network| DesiredFloatingIp::Network(network.id.clone())))
}

fn names(facts: &Facts) -> BTreeMap<String, String> {
    let attachments = || facts.networks.iter().flatten().chain(&facts.ports);
    let networks = attachments()
        .map(|port| &port.network)
        .chain(&facts.floating_network);
    let subnets = attachments().flat_map(|port| &port.subnets).flatten();
    let groups = attachments()
        .flat_map(|port| &port.security_groups)
        .chain(&facts.security_groups);
    (networks.map(|network| (&network.id, &network.name)))
        .chain(subnets.map(|subnet| (&subnet.id, &subnet.name)))
        .chain(groups.map(|group| (&group.id, &group.name)))
        .map(|(id, name)| (id.clone(), name.clone()))
        .collect()
}

fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

/// `<machine>-<suffix>`. Where that is too long its start goes, since the end tells names apart.
fn child_name(machine: &str, suffix: &str) -> String {
    let name = format!("{machine}-{suffix}");
    name.chars()
        .skip(name.chars().count().saturating_sub(MAX_NAME_CHARS))
        .collect()
}

/// What the Go provider puts on a cluster's ports and trunks.
pub(crate) fn default_description(identity: &Identity) -> String {
    let Identity {
        namespace, cluster, ..
    } = identity;
    format!("Created by cluster-api-provider-openstack cluster {namespace}-{cluster}")
}
