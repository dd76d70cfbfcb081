//! The networks, subnets and security groups of each port.

use cloud::{Error, Result};
use itertools::Itertools;

use super::lookup::Lookup;
use super::search::Search;
use super::{At, Problems, Resolved, all, choose};
use crate::client::Extension;
use crate::client::network::{Network, SecurityGroup, Subnet};
use crate::spec::{self, Spec};

/// Where one port goes.
#[derive(Debug, Default)]
pub(super) struct Attachment {
    pub(super) network: Network,
    /// One for each fixed IP. `None` leaves it to the address to pick the subnet.
    pub(super) subnets: Vec<Option<Subnet>>,
    /// The port's own groups.
    pub(super) security_groups: Vec<SecurityGroup>,
}

/// The key that identifies an entry, for messages.
fn key_of(path: &str, uuid: &str) -> String {
    format!("{path}.{}", if uuid.is_empty() { "filter" } else { "uuid" })
}

pub(super) async fn machine_groups(
    lookup: Lookup<'_>,
    spec: &Spec,
) -> Resolved<Vec<SecurityGroup>> {
    let entries = spec
        .security_groups
        .iter()
        .enumerate()
        .map(|(index, entry)| groups_of(lookup, entry, format!("securityGroups[{index}]")));
    Ok(all(entries.collect()).await?.concat())
}

pub(super) async fn groups_of(
    lookup: Lookup<'_>,
    entry: &spec::SecurityGroup,
    path: String,
) -> Resolved<Vec<SecurityGroup>> {
    let search = Search::new(entry.id(), entry.effective_filter().query());
    groups(lookup, search, path).await
}

async fn groups(lookup: Lookup<'_>, search: Search, path: String) -> Resolved<Vec<SecurityGroup>> {
    lookup.require(Extension::SecurityGroups).await.at(&path)?;
    // Any project may share a group with this one, and a loose filter would take it in.
    let search = if search.has_name_or_id() {
        search
    } else {
        search.within("project_id", lookup.project_id())
    };
    let groups: Vec<SecurityGroup> = search.all(lookup).await.at(&path)?;
    if !groups.iter().map(|it| &it.project_id).all_equal() {
        let ids = choose::some_of(groups.iter().map(|it| it.id.as_str()));
        let message = format!("several projects share such a group: {ids}; give an ID");
        return Err(Error::waiting(message)).at(path);
    }
    Ok(groups)
}

pub(super) async fn network(lookup: Lookup<'_>, name_or_id: &str) -> Result<Network> {
    Search::name(name_or_id).one(lookup).await
}

pub(super) async fn external_network(lookup: Lookup<'_>, wanted: &str) -> Result<Network> {
    let search = Search::name(wanted);
    let external = search.find(lookup, |it: &Network| it.external).await?;
    if let Some(network) = choose::at_most_one(external)? {
        return Ok(network);
    }
    search.all::<Network>(lookup).await?;
    Err(Error::invalid(format!(
        "the network {wanted:?} is not external, so it has no floating IPs"
    )))
}

pub(super) async fn of_networks(lookup: Lookup<'_>, spec: &Spec) -> Resolved<Vec<Vec<Attachment>>> {
    let entries = spec.networks.iter().enumerate();
    all(entries
        .map(|(index, entry)| of_network(lookup, entry, format!("networks[{index}]")))
        .collect())
    .await
}

async fn of_network(
    lookup: Lookup<'_>,
    entry: &spec::Network,
    path: String,
) -> Resolved<Vec<Attachment>> {
    let network = match entry.names_a_network() {
        true => Some(
            Search::new(entry.id(), entry.filter.query())
                .one::<Network>(lookup)
                .await
                .at(key_of(&path, &entry.uuid))?,
        ),
        false => None,
    };
    let subnets = entry.subnets.iter().enumerate().map(|(index, wanted)| {
        let search = Search::new(wanted.id(), wanted.filter.subnet_query());
        subnet(
            lookup,
            search,
            network.as_ref(),
            key_of(&format!("{path}.subnets[{index}]"), &wanted.uuid),
        )
    });
    let subnets = all(subnets.collect()).await?;
    if let Some(network) = network {
        let subnets = subnets.into_iter().map(Some).collect();
        return Ok(vec![Attachment {
            network,
            subnets,
            ..Attachment::default()
        }]);
    }
    let mut attachments = Vec::new();
    for subnet in subnets {
        let network = network_of(lookup, &subnet).await.at(&path)?;
        attachments.push(Attachment {
            network,
            subnets: vec![Some(subnet)],
            ..Attachment::default()
        });
    }
    Ok(attachments)
}

async fn network_of(lookup: Lookup<'_>, subnet: &Subnet) -> Result<Network> {
    Search::id(&subnet.network_id).one(lookup).await
}

async fn subnet(
    lookup: Lookup<'_>,
    search: Search,
    network: Option<&Network>,
    path: String,
) -> Resolved<Subnet> {
    let Some(network) = network else {
        return search.one(lookup).await.at(path);
    };
    let subnet: Subnet = search
        .within("network_id", &network.id)
        .one(lookup)
        .await
        .at(&path)?;
    if subnet.network_id != network.id {
        let message = format!(
            "the subnet {:?} is not on the port's network {:?}",
            subnet.name, network.name
        );
        return Err(Error::invalid(message)).at(path);
    }
    Ok(subnet)
}

pub(super) async fn of_ports(lookup: Lookup<'_>, spec: &Spec) -> Resolved<Vec<Attachment>> {
    let entries = spec.ports.iter().enumerate();
    all(entries
        .map(|(index, entry)| of_port(lookup, entry, format!("ports[{index}]")))
        .collect())
    .await
}

async fn of_port(lookup: Lookup<'_>, entry: &spec::Port, path: String) -> Resolved<Attachment> {
    let own_groups = entry.security_groups.iter().enumerate();
    let own_groups = own_groups.map(|(index, id)| {
        groups(
            lookup,
            Search::id(id),
            format!("{path}.securityGroups[{index}]"),
        )
    });
    let own_groups = all(own_groups.collect());
    let (own_groups, place) = tokio::join!(own_groups, place_port(lookup, entry, &path));
    let mut problems = Problems::default();
    let (network, subnets) = problems.take(place);
    let security_groups = problems.take(own_groups).concat();
    problems.unless_any(Attachment {
        network,
        subnets,
        security_groups,
    })
}

async fn place_port(
    lookup: Lookup<'_>,
    entry: &spec::Port,
    path: &str,
) -> Resolved<(Network, Vec<Option<Subnet>>)> {
    let subnet_path = |index| format!("{path}.fixedIPs[{index}].subnetID");
    let network: Network = match entry
        .fixed_ips
        .iter()
        .find_position(|fixed| !fixed.subnet_id.is_empty())
    {
        Some((index, fixed)) if entry.network_id.is_empty() => {
            let first = subnet(
                lookup,
                Search::id(&fixed.subnet_id),
                None,
                subnet_path(index),
            )
            .await?;
            network_of(lookup, &first).await.at(subnet_path(index))?
        }
        _ => Search::id(&entry.network_id)
            .one(lookup)
            .await
            .at(format!("{path}.networkID"))?,
    };
    let subnets = entry
        .fixed_ips
        .iter()
        .enumerate()
        .map(|(index, fixed)| fixed_subnet(lookup, fixed, &network, subnet_path(index)));
    let subnets = all(subnets.collect()).await?;
    Ok((network, subnets))
}

/// An entry with neither subnet nor address means the network's only subnet.
async fn fixed_subnet(
    lookup: Lookup<'_>,
    fixed: &spec::FixedIp,
    network: &Network,
    path: String,
) -> Resolved<Option<Subnet>> {
    if fixed.subnet_id.is_empty() && !fixed.ip_address.is_empty() {
        return Ok(None);
    }
    subnet(lookup, Search::id(&fixed.subnet_id), Some(network), path)
        .await
        .map(Some)
}
