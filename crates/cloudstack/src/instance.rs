//! A VM in the terms that every cloud shares.

use cloud::{Address, Instance, InstanceState, Mark};

use crate::client::Vm;
use crate::credentials::Nics;

/// The offering's name as a label value, or else its ID.
pub(crate) fn instance_type(offering_name: &str, offering_id: &str) -> String {
    Some(api::labels::value(offering_name))
        .filter(|label| !label.is_empty())
        .unwrap_or_else(|| offering_id.into())
}

/// How a tag reads among [`Instance::tags`].
pub(crate) fn tag_text(key: &str, value: &str) -> String {
    format!("{key}={value}")
}

impl Vm {
    pub(crate) fn into_instance(self, nics: Nics) -> Instance {
        // A Machine shows all of its Node's addresses, which certificates are checked against.
        let mut addresses = self.node_addresses(nics);
        for address in self
            .nics
            .iter()
            .flat_map(|nic| [&nic.address, &nic.address_v6])
            .flatten()
        {
            add(&mut addresses, Address::Internal, address);
        }
        Instance {
            state: self.instance_state(),
            // Where CloudStack manages addresses, a NIC has its own from the deploy on.
            hides_addresses: addresses.is_empty() && !self.nics.is_empty(),
            addresses,
            flavor: instance_type(&self.offering_name, &self.offering_id),
            mark: Mark::find(&self.display_name),
            attempt: None,
            has_task: self.job.is_some(),
            tags: self
                .tags
                .iter()
                .map(|tag| tag_text(&tag.key, &tag.value))
                .collect(),
            id: self.id,
            name: self.name,
            status: self.state,
            zone: self.zone,
            image: self.template_id,
            created: self.created,
            ..Instance::default()
        }
    }

    /// The internal NIC's address, then the external NIC's, then the public one.
    pub(crate) fn node_addresses(&self, nics: Nics) -> Vec<Address> {
        let nic = |index: i64| self.nics.get(usize::try_from(index).ok()?);
        let address = |index| nic(index)?.address.as_deref();
        let internal = if nic(nics.internal).is_some() {
            nics.internal
        } else {
            0
        };
        let external = if nics.external == internal {
            None
        } else {
            address(nics.external)
        };

        let mut addresses = Vec::new();
        add(
            &mut addresses,
            Address::Internal,
            address(internal).unwrap_or_default(),
        );
        for address in external.into_iter().chain(self.public_ip.as_deref()) {
            add(&mut addresses, Address::External, address);
        }
        addresses
    }

    fn instance_state(&self) -> InstanceState {
        match (self.state.as_str(), self.job.is_some()) {
            ("Running", _) => InstanceState::Running,
            // A deploy begins as `Stopped`.
            ("Starting", _) | ("Stopped", true) => InstanceState::Building,
            ("Stopping", _) => InstanceState::Stopping,
            ("Stopped" | "Shutdown" | "Shutdowned", _) => InstanceState::Stopped,
            ("Error", _) => InstanceState::Broken,
            ("Expunging", _) | ("Destroyed", true) => InstanceState::Deleting,
            ("Destroyed", false) => InstanceState::Recoverable,
            ("Unknown", _) => InstanceState::Unknown,
            _ => InstanceState::Other,
        }
    }
}

fn add(addresses: &mut Vec<Address>, kind: fn(String) -> Address, new: &str) {
    let is_new = |(Address::Internal(old) | Address::External(old)): &Address| old != new;
    if !new.is_empty() && addresses.iter().all(is_new) {
        addresses.push(kind(new.into()));
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde_json::{from_value, json};

    use super::*;

    fn vm(public_ip: &str) -> Vm {
        let nics = json!([{"ipaddress": "a"}, {"ipaddress": "b", "ip6address": "b6"}, {}]);
        from_value(json!({"id": "1", "nic": nics, "publicip": public_ip})).unwrap()
    }

    fn shown(addresses: &[Address]) -> String {
        let words = addresses.iter().map(|address| match address {
            Address::Internal(ip) => format!("in:{ip}"),
            Address::External(ip) => format!("ex:{ip}"),
        });
        words.format(" ").to_string()
    }

    #[test]
    fn nic_indices_choose_a_nodes_addresses() {
        for (internal, external, public_ip, expected) in [
            (0, 0, "", "in:a"),
            (0, 1, "p", "in:a ex:b ex:p"),
            (1, 0, "", "in:b ex:a"),
            (-1, 0, "", "in:a"),
            (9, 9, "p", "in:a ex:p"),
            (0, -1, "", "in:a"),
            (0, 2, "", "in:a"),
            (0, 1, "b", "in:a ex:b"),
        ] {
            assert_eq!(
                shown(&vm(public_ip).node_addresses(Nics { internal, external })),
                expected
            );
        }
    }

    #[test]
    fn a_machine_also_shows_the_other_addresses() {
        assert_eq!(
            shown(&vm("p").into_instance(Nics::default()).addresses),
            "in:a ex:p in:b in:b6"
        );
    }

    #[test]
    fn the_instance_type_is_a_valid_label() {
        assert_eq!(
            instance_type("Very small instance", "id"),
            "Very-small-instance"
        );
        assert_eq!(instance_type("小", "id"), "id");
    }
}
