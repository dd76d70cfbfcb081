//! The ordered list of ports: those of `networks`, then those of `ports`.

use std::collections::{BTreeMap, HashSet};

use cloud::{Problem, Vips};
use itertools::Itertools;
use serde_json::{Map, Value};

use super::{child_name, given, port_security};
use crate::client::compute::NewServer;
use crate::client::network::{FixedIp, NewPort};
use crate::client::{Extension, Extensions};
use crate::resolve::facts::Facts;
use crate::resolve::ports::Attachment;
use crate::resolve::{At, PlannedPort, Problems, Resolved};
use crate::spec::{self, Spec, distinct_tags};

/// One port, from either list of the spec.
pub(super) struct Entry<'a> {
    pub(super) path: String,
    /// What the user has asked of this very port.
    pub(super) port: spec::Port,
    pub(super) attachment: &'a Attachment,
    /// The cluster's virtual IPs, if the port is to have them.
    pub(super) vips: &'a [String],
}

/// The ports, and warnings of what they have to do without.
pub(super) fn plan(
    spec: &Spec,
    server: &NewServer,
    description: &str,
    vips: &Vips,
    facts: &Facts,
) -> Resolved<(Vec<PlannedPort>, Vec<Problem>)> {
    let has_tags = facts.extensions.has(Extension::Tags);
    let mut problems = Problems::default();
    let (mut ports, mut warnings) = (Vec::new(), Vec::new());
    if !has_tags {
        let message = "this cloud's Neutron has no tags, so only the server gets them";
        warnings.push(Problem::invalid("tags", message));
    }
    let names = port_names(spec, &server.name);
    for (entry, name) in entries(spec, vips, facts).iter().zip(names) {
        let trunk = entry.port.trunk.unwrap_or(spec.trunk);
        problems
            .0
            .extend(unsupported(entry, trunk, &facts.extensions));
        let security = problems.take(port_security::plan(entry, facts));
        warnings.extend(security.warning);
        let (attachment, entry) = (entry.attachment, &entry.port);
        let tags = if has_tags {
            [&server.tags[..], &entry.tags].concat()
        } else {
            Vec::new()
        };
        let request = NewPort {
            name,
            description: given(&entry.description).unwrap_or_else(|| description.to_owned()),
            tags: distinct_tags(tags.iter().map(String::as_str))
                .into_iter()
                .sorted()
                .collect(),
            security_groups: security.groups,
            allowed_address_pairs: security.address_pairs,
            ..request(entry, attachment, &facts.extensions)
        };
        ports.push(PlannedPort { request, trunk });
    }
    problems.unless_any((ports, warnings))
}

/// In the order of the server's ports.
pub(crate) fn port_names(spec: &Spec, machine: &str) -> Vec<String> {
    let of_networks = spec.networks.iter().map(spec::Network::port_count).sum();
    let suffixes = std::iter::repeat_n("", of_networks);
    let suffixes = suffixes.chain(spec.ports.iter().map(|it| it.name_suffix.as_str()));
    let mut taken = HashSet::new();
    let name = |(position, suffix): (usize, &str)| {
        let mut suffix = given(suffix).unwrap_or_else(|| position.to_string());
        while !taken.insert(child_name(machine, &suffix).to_lowercase()) {
            suffix = format!("{suffix}-{position}");
        }
        child_name(machine, &suffix)
    };
    suffixes.enumerate().map(name).collect()
}

fn entries<'a>(spec: &Spec, vips: &'a Vips, facts: &'a Facts) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for (index, (network, attachments)) in spec.networks.iter().zip(&facts.networks).enumerate() {
        for (nth, attachment) in attachments.iter().enumerate() {
            entries.push(Entry {
                path: format!("networks[{index}]"),
                port: as_port(network, nth),
                attachment,
                vips: if network.no_allowed_address_pairs {
                    &[]
                } else {
                    &vips.addresses
                },
            });
        }
    }
    for (index, (port, attachment)) in spec.ports.iter().zip(&facts.ports).enumerate() {
        entries.push(Entry {
            path: format!("ports[{index}]"),
            port: port.clone(),
            attachment,
            vips: &[],
        });
    }
    entries
}

/// What the user has asked of the port, and this Neutron has no extension for.
fn unsupported(entry: &Entry<'_>, trunk: bool, extensions: &Extensions) -> Vec<Problem> {
    let Entry { path, port, .. } = entry;
    let mut problems = Problems::default();
    // Several keys lead to each of these two.
    for (is_asked, extension, what, remedy) in [
        (
            trunk,
            Extension::Trunk,
            "asks for a trunk",
            "set trunk: false",
        ),
        (
            !port.tags.is_empty(),
            Extension::Tags,
            "has tags",
            "remove them",
        ),
    ] {
        if is_asked && !extensions.has(extension) {
            let alias = extension.alias();
            let message =
                format!("{what}, and this cloud's Neutron lacks the extension {alias}; {remedy}");
            problems.0.push(Problem::invalid(path, message));
        }
    }
    let has_pairs = !port.allowed_address_pairs.is_empty() && port.port_security != Some(false);
    for (is_asked, extension, key) in [
        (
            port.port_security.is_some(),
            Extension::PortSecurity,
            "portSecurity",
        ),
        (has_pairs, Extension::AddressPairs, "allowedAddressPairs"),
        (!port.vnic_type.is_empty(), Extension::Binding, "vnicType"),
        (
            !profile(&port.profile).is_empty(),
            Extension::Binding,
            "profile",
        ),
    ] {
        if is_asked {
            problems.take(extensions.require(extension).at(format!("{path}.{key}")));
        }
    }
    problems.0
}

/// The `nth` port of an entry of `networks`, as an entry of `ports`.
fn as_port(network: &spec::Network, nth: usize) -> spec::Port {
    spec::Port {
        tags: network.tags_of_port(nth),
        vnic_type: network.vnic_type.clone(),
        profile: network.profile.clone(),
        port_security: network.port_security,
        ..spec::Port::default()
    }
}

fn request(entry: &spec::Port, attachment: &Attachment, extensions: &Extensions) -> NewPort {
    let fixed_ips = attachment
        .subnets
        .iter()
        .enumerate()
        .map(|(index, subnet)| FixedIp {
            subnet_id: subnet.as_ref().map(|subnet| subnet.id.clone()),
            ip_address: entry
                .fixed_ips
                .get(index)
                .and_then(|fixed| given(&fixed.ip_address)),
        });
    let mut port = NewPort {
        network_id: attachment.network.id.clone(),
        admin_state_up: entry.admin_state_up,
        mac_address: given(&entry.mac_address),
        fixed_ips: fixed_ips.collect(),
        port_security_enabled: entry.port_security,
        vnic_type: given(&entry.vnic_type),
        profile: profile(&entry.profile),
        ..NewPort::default()
    };
    // From 2024.1, only a service may set a profile.
    if extensions.has(Extension::TrustedPorts) {
        port.trusted = port.profile.remove("trusted").and_then(|it| it.as_bool());
    }
    port
}

/// A spec holds only text, and Neutron wants a list and a boolean for two keys. What says nothing
/// is left out, because any profile at all needs more than a member's rights.
fn profile(written: &BTreeMap<String, String>) -> Map<String, Value> {
    let convert = |key: &str, text: &str| match key {
        "trusted" => text
            .eq_ignore_ascii_case("true")
            .then_some(Value::Bool(true)),
        "capabilities" => {
            let words = text.split(|c: char| c.is_whitespace() || "[]\"',".contains(c));
            let words = words.filter(|word| !word.is_empty()).collect_vec();
            (!words.is_empty()).then(|| words.into())
        }
        _ => Some(text.into()),
    };
    written
        .iter()
        .filter_map(|(key, text)| Some((key.clone(), convert(key, text)?)))
        .collect()
}
