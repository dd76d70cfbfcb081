//! Which keys an edit changes on a server that exists, and which only a new server can have.

use cloud::lifecycle::Digests;
use itertools::Itertools;
use serde_json::json;

use super::storage::{VOLUME_BOOT_KEY, VOLUME_SIZE_KEY};
use super::{AddressPair, ImageSelector, SecurityGroup, Spec, distinct_tags};

/// The names under which edits are tracked. They are stored in records.
pub mod edited {
    pub const TAGS: &str = "tags";
    pub const METADATA: &str = "serverMetadata";
    pub const PORT_TAGS: &str = "portTags";
    pub const GROUPS: &str = "securityGroups";
    pub const PAIRS: &str = "allowedAddressPairs";
}

/// What can be edited of one port.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PortSettings {
    /// Its own, after the Machine's.
    pub tags: Vec<String>,
    /// Its own, or else the Machine's. With none, the port has the project's default group.
    pub groups: Vec<SecurityGroup>,
    /// The key that gave `groups`.
    pub groups_path: String,
    pub pairs: Vec<AddressPair>,
    pub has_vips: bool,
}

impl Spec {
    /// In the order of the server's ports.
    pub fn port_settings(&self) -> Vec<PortSettings> {
        let inherited = |own_tags: &[String]| PortSettings {
            tags: distinct_tags(self.tags.iter().chain(own_tags).map(String::as_str)),
            groups: self.security_groups.clone(),
            groups_path: "securityGroups".into(),
            ..PortSettings::default()
        };
        let of_networks = self.networks.iter().flat_map(|network| {
            (0..network.port_count()).map(|nth| PortSettings {
                has_vips: !network.no_allowed_address_pairs,
                ..inherited(&network.tags_of_port(nth))
            })
        });
        let of_ports = self.ports.iter().enumerate().map(|(index, port)| {
            let mut settings = inherited(&port.tags);
            settings.pairs.clone_from(&port.allowed_address_pairs);
            if !port.security_groups.is_empty() {
                let by_id = |id: &String| SecurityGroup {
                    uuid: id.clone(),
                    ..SecurityGroup::default()
                };
                settings.groups = port.security_groups.iter().map(by_id).collect();
                settings.groups_path = format!("ports[{index}].securityGroups");
            }
            settings
        });
        of_networks.chain(of_ports).collect()
    }

    /// By the names in [`edited`].
    pub fn editable_digests(&self) -> Digests {
        let ports = self.port_settings();
        // Listed by position, and only where given, so that a plain spec has no digest at all.
        let by_port = |of: fn(&PortSettings) -> serde_json::Value| {
            let entries = ports.iter().enumerate();
            serde_json::Value::from_iter(entries.map(|(index, it)| (index.to_string(), of(it))))
        };
        Digests::of(json!({
            edited::TAGS: self.tags,
            // As pairs, since an empty value counts.
            edited::METADATA: self.server_metadata.iter().collect_vec(),
            edited::PORT_TAGS: by_port(|it| json!(it.tags)),
            edited::GROUPS: by_port(|it| json!(it.groups)),
            edited::PAIRS: by_port(|it| json!({"own": it.pairs, "noVIPs": (!it.has_vips).then_some(true)})),
        }))
    }

    /// Of the keys that only a new server can have.
    pub fn fixed_digests(&self) -> Digests {
        Digests::of(json!(Self {
            // Other credentials are in force at once, or else the Machine says why not.
            clouds_secret: None,
            cloud_name: String::new(),
            // It may only state the owner that was meant all along.
            image_owner: String::new(),
            // Its pin counts as `image`.
            image_selector: (self.image_selector.clone()).map(|it| ImageSelector {
                id: String::new(),
                ..it
            }),
            ..self.server()
        }))
    }

    /// Whether the two let other traffic through.
    pub fn filters_differ(&self, other: &Self) -> bool {
        let filters = |spec: &Self| {
            let ports = spec.port_settings().into_iter();
            ports
                .map(|it| (it.groups, it.pairs, it.has_vips))
                .collect_vec()
        };
        filters(self) != filters(other)
    }

    pub(super) fn without_editable(&self) -> Self {
        let mut spec = self.clone();
        spec.tags.clear();
        spec.security_groups.clear();
        let shapes_the_disk = |key: &str| [VOLUME_BOOT_KEY, VOLUME_SIZE_KEY].contains(&key);
        spec.server_metadata.retain(|key, _| shapes_the_disk(key));
        for network in &mut spec.networks {
            network.no_allowed_address_pairs = false;
            network.port_tags.clear();
            (network.subnets.iter_mut()).for_each(|it| it.port_tags.clear());
        }
        for port in &mut spec.ports {
            port.tags.clear();
            port.security_groups.clear();
            port.allowed_address_pairs.clear();
        }
        spec
    }
}

#[cfg(test)]
mod tests {
    use cloud::lifecycle::Applied;

    use super::edited::*;
    use super::*;
    use crate::spec::same_server;
    use crate::spec::tests::spec;

    #[test]
    #[rustfmt::skip]
    fn each_key_is_edited_in_place_or_named_as_unapplied() {
        let of = |network: &str, port: &str, rest: &str| {
            spec(&format!("networks: [{{uuid: n, {network}}}], ports: [{{networkID: n, {port}}}], {rest}"))
        };
        let old = of("", "", "");
        for (new, edited, unapplied) in [
            (of("", "", "tags: [a]"), "tags portTags", ""),
            (of("", "", "serverMetadata: {a: ''}"), "serverMetadata", ""),
            (of("", "", "securityGroups: [{}]"), "securityGroups", ""),
            (of("portTags: [a]", "", ""), "portTags", ""),
            (of("noAllowedAddressPairs: true", "", ""), "allowedAddressPairs", ""),
            (of("", "tags: [a], securityGroups: [g]", ""), "portTags securityGroups", ""),
            (of("", "allowedAddressPairs: [{ipAddress: 10.0.0.1}]", ""), "allowedAddressPairs", ""),
            (of("", "", "floatingIPNetwork: public"), "", ""),
            (of("", "portSecurity: false", "flavor: big"), "", "flavor ports"),
            (of("", "", "serverMetadata: {osVolumeBoot: 'true'}"), "serverMetadata", "serverMetadata"),
        ] {
            let mut applied = Applied::new(old.fixed_digests(), old.editable_digests());
            let keys = [TAGS, METADATA, PORT_TAGS, GROUPS, PAIRS];
            assert_eq!(applied.begin(&keys, &new.editable_digests()).join(" "), edited);
            assert_eq!(applied.unapplied(&new.fixed_digests()).join(" "), unapplied);
            assert_eq!(same_server(&old, &new), unapplied.is_empty(), "{new:?}");
        }
    }

    /// If a release changed one, every Machine would report an edit that nobody made.
    #[test]
    fn digests_stay_as_they_were_stored() {
        let spec = Spec::decode(&json!({
            "flavor": "a",
            "networks": [{"filter": {"name": "n"}, "subnets": [{"uuid": "s"}]}],
            "ports": [{"networkID": "n"}],
            "rootVolume": {"diskSize": 1},
        }));
        let stored = Digests::of(json!({
            "flavor": "a",
            "networks": [{"filter": {"name": "n"}, "subnets": [{"uuid": "s"}], "noAllowedAddressPairs": false}],
            "ports": [{"networkID": "n"}],
            "rootVolume": {"diskSize": 1},
        }));
        assert_eq!(spec.unwrap().value.fixed_digests(), stored);
    }
}
