//! Each port's security groups and address pairs, and its tags, which its trunk has too.

use std::net::IpAddr;

use cloud::lifecycle::{Applied, Diff, Effect, Query, without_empty};
use cloud::{Class, Error, Problem, Purpose, Request, Result};
use itertools::Itertools;
use serde_json::json;

use super::{Edit, EditTags, Progress, without_cluster_tags};
use crate::client::network::{AddressPair, Port, PortSecurity, Taggable};
use crate::client::{Extension, code};
use crate::provider::backend::{Connection, Decider, Executor, Step};
use crate::provider::resources::Kind;
use crate::provider::resources::port::{Listed, list_recorded};
use crate::resolve::{self, Plan};
use crate::spec::edited::{GROUPS, PAIRS, PORT_TAGS};
use crate::spec::{PortSettings, SecurityGroup, Spec, is_same_tag};

/// None while the spec lists other ports than the server has, since an entry may then be meant for
/// another port than the one in its place.
pub(super) fn editable_keys(unapplied: &[String]) -> &'static [&'static str] {
    let lists_ports = |key: &String| key == "networks" || key == "ports";
    match unapplied.iter().any(lists_ports) {
        true => &[],
        false => &[PORT_TAGS, GROUPS, PAIRS],
    }
}

/// The name in the record of one of a port's lists.
fn list(key: &str, position: usize) -> String {
    format!("{key}/{position}")
}

pub(super) fn record(
    decider: &Decider<'_>,
    spec: &Spec,
    plan: Option<&Plan>,
    applied: &mut Applied,
) {
    for (position, settings) in spec.port_settings().iter().enumerate() {
        let planned = plan.and_then(|plan| plan.ports.get(position));
        // A group whose ID is not known yet is recorded as its entry, and looked up at the first edit.
        let groups = match planned.map(|it| &it.request.security_groups) {
            Some(ids) if !ids.is_empty() => ids.clone(),
            _ => (group_entries(settings).iter())
                .map(|entry| without_empty(json!(entry)).to_string())
                .collect(),
        };
        let own_mac = planned.and_then(|it| it.request.mac_address.as_deref());
        let pairs = wanted_pairs(settings, &decider.inputs.vips, own_mac.unwrap_or_default());
        let tags = without_cluster_tags(decider, &settings.tags);
        applied.set_owned(&list(PORT_TAGS, position), tags);
        applied.set_owned(&list(GROUPS, position), groups);
        applied.set_owned(&list(PAIRS, position), pairs);
    }
}

pub(super) fn edit(decider: &mut Decider<'_>, edit: &mut Edit<'_>) -> Step<Progress> {
    let listed = list_recorded(decider)?;
    let settings = edit.spec.port_settings();
    let mut changes = Vec::new();
    for (position, ports) in by_position(decider, edit, listed)? {
        if let Some(settings) = settings.get(position) {
            let entry = Entry {
                position,
                settings,
                ports,
            };
            changes.extend(entry.changes(decider, edit, listed)?);
        }
    }
    changes.retain(|it| it.security != PortSecurity::default() || !it.tags.is_empty());
    if changes.is_empty() {
        return Ok(Progress::Done);
    }
    (changes.into_iter()).for_each(|it| decider.act(Purpose::Maintain, it));
    Ok(Progress::Sending)
}

/// The Machine's ports that its server still has, by their position in the spec. Another provider
/// may have named them otherwise, which does not matter if all ports are to be alike.
fn by_position<'a>(
    decider: &Decider<'_>,
    edit: &Edit<'_>,
    listed: &'a Listed,
) -> Step<Vec<(usize, Vec<&'a Port>)>> {
    let names = resolve::port_names(edit.spec, &decider.context.identity.name);
    let settings = edit.spec.port_settings();
    let are_alike = (settings.iter())
        .map(|it| (&it.tags, &it.groups, &it.pairs, it.has_vips))
        .all_equal();
    let recorded = (decider.record.resources.iter()).filter(|it| it.kind == Kind::Port);
    let mut ports = Vec::new();
    for resource in recorded {
        let port = resource.id().and_then(|id| listed.get(id));
        let Some(port) = port.filter(|it| it.device_id == edit.server.id) else {
            continue;
        };
        let position = names.iter().position(|name| *name == resource.name);
        let unknown = || {
            Error::waiting(format!(
                "the name of port {} fits no entry of networks or ports, so the edit cannot be \
                 applied to it; revert the edit, or replace the Machine",
                port.id
            ))
        };
        let position = position.or(are_alike.then_some(0)).ok_or_else(unknown)?;
        ports.push((position, port));
    }
    if ports.is_empty() && edit.keys.iter().any(|key| *key != PORT_TAGS) {
        let message = "the server has no port of this cluster to apply security groups or address \
                       pairs to; revert the edit, or replace the Machine";
        return Err(Error::waiting(message).into());
    }
    Ok(Vec::from_iter(ports.into_iter().into_group_map()))
}

/// One port of the spec, and the ports that follow it.
struct Entry<'a> {
    position: usize,
    settings: &'a PortSettings,
    ports: Vec<&'a Port>,
}

impl Entry<'_> {
    fn changes(
        &self,
        decider: &Decider<'_>,
        edit: &mut Edit<'_>,
        listed: &Listed,
    ) -> Step<Vec<EditPort>> {
        let mut changes = self.ports.iter().map(|it| EditPort::of(it)).collect_vec();
        if edit.keys.contains(&PORT_TAGS) && has_tags(decider)? {
            self.edit_tags(decider, edit.applied, listed, &mut changes);
        }
        // Neutron refuses groups and pairs on a port without port security.
        let is_secured = |it: &&mut EditPort| it.port.port_security_enabled != Some(false);
        let mut secured = changes.iter_mut().filter(is_secured).collect_vec();
        if edit.keys.contains(&GROUPS) && !secured.is_empty() {
            self.edit_groups(decider, edit.applied, &mut secured)?;
        }
        if edit.keys.contains(&PAIRS) && !secured.is_empty() {
            self.edit_pairs(decider, edit.applied, &mut secured)?;
        }
        Ok(changes)
    }

    fn edit_tags(
        &self,
        decider: &Decider<'_>,
        applied: &mut Applied,
        listed: &Listed,
        changes: &mut [EditPort],
    ) {
        let trunks = decider.record.ids(Kind::Trunk);
        let mut tagged = Vec::new();
        for (index, port) in self.ports.iter().enumerate() {
            tagged.push((index, Taggable::Port, &port.id, &*port.tags));
            let trunk = listed.trunk_of(port).filter(|it| trunks.contains(&it.id));
            tagged.extend(trunk.map(|it| (index, Taggable::Trunk, &it.id, &*it.tags)));
        }
        let present = tagged.iter().map(|(.., tags)| *tags).collect_vec();
        let wanted = without_cluster_tags(decider, &self.settings.tags);
        let list = list(PORT_TAGS, self.position);
        let diffs = applied.diff(&list, &wanted, &present, is_same_tag);
        for ((index, kind, id, _), diff) in tagged.into_iter().zip(diffs) {
            if let Some(change) = changes.get_mut(index).filter(|_| !diff.is_empty()) {
                change.tags.push(EditTags(kind, id.clone(), diff));
            }
        }
    }

    fn edit_groups(
        &self,
        decider: &Decider<'_>,
        applied: &mut Applied,
        changes: &mut [&mut EditPort],
    ) -> Step<()> {
        if self.settings.groups.is_empty() && !has(decider, Extension::SecurityGroups)? {
            return Ok(());
        }
        let mut wanted = Vec::new();
        for (index, entry) in group_entries(self.settings).into_iter().enumerate() {
            let path = format!("{}[{index}]", self.settings.groups_path);
            wanted.extend_from_slice(decider.ask(FindGroups(entry, path))?);
        }
        let wanted = wanted.into_iter().unique().collect_vec();
        let list = list(GROUPS, self.position);
        let mut owned = Vec::new();
        for item in applied.owned(&list) {
            owned.extend(recorded_ids(decider, item)?);
        }
        applied.set_owned(&list, owned);

        let present = changes.iter().map(|it| &*it.port.security_groups);
        let diffs = applied.diff(&list, &wanted, &present.collect_vec(), |a, b| a == b);
        for (change, diff) in changes.iter_mut().zip(diffs) {
            let groups = || diff.apply_to(change.port.security_groups.clone());
            change.security.security_groups = (!diff.is_empty()).then(groups);
        }
        Ok(())
    }

    fn edit_pairs(
        &self,
        decider: &Decider<'_>,
        applied: &mut Applied,
        changes: &mut [&mut EditPort],
    ) -> Step<()> {
        let vips: &[String] = match has(decider, Extension::AddressPairs)? {
            true => &decider.inputs.vips,
            false => &[],
        };
        let own_mac = changes.first().map_or("", |it| &it.port.mac_address);
        let wanted = wanted_pairs(self.settings, vips, own_mac);
        let texts = |port: &Port| {
            let pairs = port.allowed_address_pairs.iter();
            (pairs.map(|it| pair_text(it, &port.mac_address))).collect_vec()
        };
        let present = changes.iter().map(|it| texts(&it.port)).collect_vec();
        let present = present.iter().map(Vec::as_slice).collect_vec();
        let diffs = applied.diff(&list(PAIRS, self.position), &wanted, &present, |a, b| {
            a == b
        });
        for (change, diff) in changes.iter_mut().zip(diffs) {
            let pairs = || pairs_after(&change.port, &diff);
            change.security.allowed_address_pairs = (!diff.is_empty()).then(pairs);
        }
        Ok(())
    }
}

/// Neutron gives the project's default group to a port that is made without any.
fn group_entries(settings: &PortSettings) -> Vec<SecurityGroup> {
    if !settings.groups.is_empty() {
        return settings.groups.clone();
    }
    vec![SecurityGroup {
        name: "default".into(),
        ..SecurityGroup::default()
    }]
}

/// `item` is an ID, or an entry of the spec as JSON.
fn recorded_ids(decider: &Decider<'_>, item: String) -> Step<Vec<String>> {
    let Ok(entry) = serde_json::from_str(&item) else {
        return Ok(vec![item]);
    };
    match decider.try_ask(FindGroups(entry, GROUPS.into()))? {
        // It no longer exists, or no longer names one group for certain.
        Err(error) if matches!(error.class, Class::Invalid | Class::Waiting) => Ok(Vec::new()),
        ids => Ok(ids?.clone()),
    }
}

fn wanted_pairs(settings: &PortSettings, vips: &[String], own_mac: &str) -> Vec<String> {
    let own = settings.pairs.iter();
    let own = own.map(|it| (&it.ip_address, Some(it.mac_address.clone())));
    let vips = vips.iter().filter(|_| settings.has_vips);
    let pairs = own.chain(vips.map(|vip| (vip, None)));
    let pairs = pairs.map(|(address, mac_address)| AddressPair {
        ip_address: address.clone(),
        mac_address,
    });
    pairs.map(|it| pair_text(&it, own_mac)).unique().collect()
}

/// The address in its usual spelling, and then the MAC address unless that is the port's own.
fn pair_text(pair: &AddressPair, own_mac: &str) -> String {
    let respelt = |part: &str| (part.parse()).map_or(part.into(), |it: IpAddr| it.to_string());
    let address = pair.ip_address.split('/').map(respelt).join("/");
    let usual = |mac: &str| mac.to_lowercase().replace('-', ":");
    match usual(pair.mac_address.as_deref().unwrap_or_default()) {
        mac if mac.is_empty() || mac == usual(own_mac) => address,
        mac => format!("{address} {mac}"),
    }
}

/// The pairs that stay keep their spelling.
fn pairs_after(port: &Port, diff: &Diff) -> Vec<AddressPair> {
    let mut pairs = port.allowed_address_pairs.clone();
    pairs.retain(|it| !diff.remove.contains(&pair_text(it, &port.mac_address)));
    pairs.extend(diff.add.iter().map(|text| {
        let (address, mac) = text.split_once(' ').unwrap_or((text, &port.mac_address));
        AddressPair {
            ip_address: address.into(),
            mac_address: Some(mac.into()),
        }
    }));
    pairs
}

pub(super) fn has_tags(decider: &Decider<'_>) -> Step<bool> {
    has(decider, Extension::Tags)
}

fn has(decider: &Decider<'_>, extension: Extension) -> Step<bool> {
    decider.ask(HasExtension(extension)).copied()
}

#[derive(Debug, PartialEq)]
struct HasExtension(Extension);

impl Query<Connection> for HasExtension {
    type Answer = bool;

    async fn fetch(&self, cloud: &Connection, _: &Request) -> Result<bool> {
        Ok(cloud.session.capabilities().network().await?.has(self.0))
    }
}

/// The IDs of the groups that an entry at this path names.
#[derive(Debug, PartialEq)]
struct FindGroups(SecurityGroup, String);

impl Query<Connection> for FindGroups {
    type Answer = Vec<String>;

    async fn fetch(&self, cloud: &Connection, _: &Request) -> Result<Vec<String>> {
        let ids = resolve::security_groups(&cloud.session, &self.0, &self.1).await;
        ids.map_err(Problem::summarize)
    }
}

#[derive(Debug)]
struct EditPort {
    port: Port,
    security: PortSecurity,
    tags: Vec<EditTags>,
}

impl EditPort {
    fn of(port: &Port) -> Self {
        Self {
            port: port.clone(),
            security: PortSecurity::default(),
            tags: Vec::new(),
        }
    }
}

impl Effect<Connection> for EditPort {
    /// Tags come last, since they raise the port's revision.
    async fn run(self, executor: &Executor) -> Result<()> {
        let session = &executor.backend.session;
        if self.security != PortSecurity::default() {
            match session.network().secure(&self.port, &self.security).await {
                // Somebody else has changed the port. The next decision reads it again.
                Err(error) if error.has_code(code::STALE_REVISION) => {}
                Err(error) => {
                    // A group may have been replaced under its name.
                    if error.has_code(code::NO_SUCH_GROUP) {
                        session.forget_lookups();
                    }
                    let id = &self.port.id;
                    return Err(error.context(format!("{GROUPS} or {PAIRS} of port {id}")));
                }
                Ok(()) => {}
            }
        }
        for tags in self.tags {
            tags.run(executor).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_reads_the_same_in_any_spelling() {
        for (address, mac, text) in [
            ("10.0.0.0/24", "", "10.0.0.0/24"),
            ("FD00:0::1/64", "FA-16-3E-00-00-01", "fd00::1/64"),
            (
                "10.0.0.1",
                "FA:16:3E:00:00:02",
                "10.0.0.1 fa:16:3e:00:00:02",
            ),
        ] {
            let pair = AddressPair {
                ip_address: address.into(),
                mac_address: Some(mac.into()),
            };
            assert_eq!(pair_text(&pair, "fa:16:3e:00:00:01"), text);
        }
    }
}
