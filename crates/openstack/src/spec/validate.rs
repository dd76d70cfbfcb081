//! What can be said about a spec without asking the cloud.

use std::collections::HashSet;
use std::net::IpAddr;

use api::names::{ATTEMPT_KEY, MACHINE_KEY, MARK_KEY};
use cloud::{Problem, Validation};
use serde_json::Value;

use super::rules::{MAX_TEXT_CHARS, Rules};
use super::storage::VOLUME_SIZE_KEY;
use super::tags::MAX_SERVER_TAGS;
use super::{Boot, Fallback, Network, Port, SELECTOR_KEY, Spec};

const MAX_WEIGHT: u16 = 256;
const RESERVED_METADATA_KEYS: [&str; 3] = [ATTEMPT_KEY, MARK_KEY, MACHINE_KEY];

/// Decodes a spec, and reports all that is wrong with it at once.
pub fn validate(value: &Value) -> Validation {
    match Spec::decode(value) {
        Ok(decoded) => {
            let mut validation = Validation {
                errors: decoded.value.problems(),
                warnings: Vec::new(),
            };
            for key in &decoded.unknown_keys {
                // Ignoring it would widen the selector.
                let parent = key.path.split_once('.').map_or("", |(parent, _)| parent);
                if parent.eq_ignore_ascii_case(SELECTOR_KEY) {
                    let remedy = "unknown key; use name, tags, properties, owner, minAge or id";
                    validation.errors.push(Problem::invalid(&key.path, remedy));
                } else {
                    (validation.warnings).push(Problem::invalid(&key.path, key.message()));
                }
            }
            validation.warnings.extend(decoded.value.warnings());
            validation
        }
        Err(errors) => Validation {
            errors,
            warnings: Vec::new(),
        },
    }
}

impl Spec {
    /// Everything that is wrong as written. Each is of class `Invalid`.
    pub fn problems(&self) -> Vec<Problem> {
        let mut rules = Rules::default();
        self.check_secrets(&mut rules);
        self.check_server(&mut rules);
        self.check_disks(&mut rules);
        self.check_networking(&mut rules);
        self.check_pools(&mut rules);
        rules.0
    }

    /// What only one Machine at a time can have.
    pub fn unshareable(&self) -> Vec<Problem> {
        const REMEDY: &str = "only one Machine of the set can have this address";
        let mut rules = Rules::default();
        rules.refuse_if(
            !self.floating_ip.is_empty(),
            "floatingIP",
            &format!("{REMEDY}; use floatingIPNetwork"),
        );
        rules.each("ports", &self.ports, |rules, path, port| {
            rules.refuse_if(
                !port.mac_address.is_empty(),
                format!("{path}.macAddress"),
                REMEDY,
            );
            rules.each(
                &format!("{path}.fixedIPs"),
                &port.fixed_ips,
                |rules, path, fixed| {
                    rules.refuse_if(
                        !fixed.ip_address.is_empty(),
                        format!("{path}.ipAddress"),
                        REMEDY,
                    );
                },
            );
        });
        rules.0
    }

    /// What works, but probably not as meant.
    fn warnings(&self) -> Vec<Problem> {
        let mut rules = Rules::default();
        let image = self.boot_image().value;
        rules.refuse_if(
            !self.image.is_empty() && self.image != image,
            "image",
            "ignored, because rootVolume.sourceUUID names another image",
        );
        let unsized_root = self
            .root_volume
            .as_ref()
            .is_some_and(|root| root.disk_size == 0 && !root.volume_type.is_empty());
        rules.refuse_if(
            unsized_root,
            "rootVolume.diskSize",
            "without a size no volume is made",
        );
        rules.each("networks", &self.networks, |rules, path, network| {
            rules.refuse_if(
                network.port_count() == 0,
                path,
                "names neither a network nor a subnet, so it gives no port",
            );
            rules.each(
                &format!("{path}.subnets"),
                &network.subnets,
                |rules, path, subnet| {
                    let anything = !network.names_a_network()
                        && subnet.id().is_empty()
                        && subnet.filter.subnet_query().is_empty();
                    rules.refuse_if(
                        anything,
                        format!("{path}.filter"),
                        "is empty, so it matches every subnet; are its keys indented?",
                    );
                },
            );
            rules.refuse_if(
                !network.fixed_ip.is_empty(),
                format!("{path}.fixedIp"),
                "ignored; use ports[].fixedIPs",
            );
        });
        rules.each(
            "securityGroups",
            &self.security_groups,
            |rules, path, group| {
                let everything =
                    group.id().is_empty() && group.effective_filter().query().is_empty();
                rules.refuse_if(
                    everything,
                    path,
                    "is empty, so it selects every security group of the project",
                );
            },
        );
        rules.0
    }

    fn check_secrets(&self, rules: &mut Rules) {
        let unnamed = self
            .clouds_secret
            .as_ref()
            .is_none_or(|secret| secret.name.is_empty());
        rules.refuse_if(
            unnamed,
            "cloudsSecret.name",
            "required: the Secret that holds clouds.yaml",
        );
        rules.refuse_if(
            self.cloud_name.is_empty(),
            "cloudName",
            "required: an entry of clouds.yaml",
        );
        let unnamed = self
            .user_data_secret
            .as_ref()
            .is_some_and(|secret| secret.name.is_empty());
        rules.refuse_if(
            unnamed,
            "userDataSecret.name",
            "required when userDataSecret is present",
        );
    }

    fn check_server(&self, rules: &mut Rules) {
        rules.refuse_if(
            self.flavor.is_empty(),
            "flavor",
            "required: a flavor's name or ID",
        );
        self.check_image(rules);
        rules.each("tags", &self.tags, |rules, path, tag| {
            rules.server_tag(path, tag)
        });
        let remedy = format!(
            "may have {} entries at most: Nova allows {MAX_SERVER_TAGS}, and two are added",
            MAX_SERVER_TAGS - 2
        );
        rules.refuse_if(
            self.server_tags("<cluster>").len() > MAX_SERVER_TAGS,
            "tags",
            &remedy,
        );
        for (key, value) in &self.server_metadata {
            let path = format!("serverMetadata.{}", key.escape_debug());
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_:. ".contains(c);
            let valid = (1..=MAX_TEXT_CHARS).contains(&key.len()) && key.chars().all(allowed);
            rules.refuse_if(
                !valid,
                &path,
                &format!(
                    "a key must have 1 to {MAX_TEXT_CHARS} letters, digits, spaces or any of -_:."
                ),
            );
            let reserved = RESERVED_METADATA_KEYS
                .iter()
                .any(|ours| ours.eq_ignore_ascii_case(key));
            rules.refuse_if(reserved, &path, "is set by Machinewright; remove it");
            rules.text(&path, value);
        }
        rules.text("serverGroupName", &self.server_group_name);
        let aimless = self.server_group_policy.is_some() && self.server_group_name.is_empty();
        rules.refuse_if(
            aimless,
            "serverGroupPolicy",
            "needs serverGroupName, the group to make with it",
        );
        rules.each("fallbacks", &self.fallbacks, |rules, path, fallback| {
            rules.refuse_if(
                *fallback == Fallback::default(),
                path,
                "needs availabilityZone, flavor or both",
            );
        });
    }

    fn check_disks(&self, rules: &mut Rules) {
        let unreadable = self.boot() == Boot::NovaVolume(None)
            && self.server_metadata.contains_key(VOLUME_SIZE_KEY);
        rules.refuse_if(
            unreadable,
            format!("serverMetadata.{VOLUME_SIZE_KEY}"),
            "must be a whole number of GiB above 0, without a unit",
        );
        let mut names = HashSet::new();
        rules.each(
            "additionalBlockDevices",
            &self.additional_block_devices,
            |rules, path, device| {
                let name = format!("{path}.name");
                // The name becomes the disk's tag in Nova.
                rules.server_tag(&name, &device.name);
                rules.refuse_if(
                    device.name.eq_ignore_ascii_case("root"),
                    &name,
                    "root is kept for the root volume; choose another name",
                );
                rules.refuse_if(
                    !names.insert(device.name.to_lowercase()),
                    &name,
                    "repeats the name of an earlier device",
                );
                rules.refuse_if(
                    device.size_gib == 0,
                    format!("{path}.sizeGiB"),
                    "required, and above 0",
                );
                rules.refuse_if(
                    device.storage.kind.is_none(),
                    format!("{path}.storage.type"),
                    "required: Volume or Local",
                );
            },
        );
    }

    fn check_networking(&self, rules: &mut Rules) {
        let ports = self.networks.iter().map(Network::port_count).sum::<usize>() + self.ports.len();
        rules.refuse_if(
            ports == 0,
            "networks",
            "a server needs a port: name a network or a subnet here, or add an entry to ports",
        );
        rules.each("networks", &self.networks, |rules, path, network| {
            rules.port_tags(&format!("{path}.portTags"), &network.port_tags);
            rules.each(
                &format!("{path}.subnets"),
                &network.subnets,
                |rules, path, subnet| {
                    rules.port_tags(&format!("{path}.portTags"), &subnet.port_tags);
                    rules.refuse_if(
                        ![0, 4, 6].contains(&subnet.filter.ip_version),
                        format!("{path}.filter.ipVersion"),
                        "must be 4 or 6",
                    );
                },
            );
        });
        rules.each("ports", &self.ports, check_port);
        rules.each("securityGroups", &self.security_groups, |_, _, _| {});
        rules.address("floatingIP".to_owned(), &self.floating_ip);
        let both = !self.floating_ip.is_empty() && !self.floating_ip_network.is_empty();
        rules.refuse_if(
            both,
            "floatingIPNetwork",
            "cannot be combined with floatingIP; keep one of them",
        );
    }

    fn check_pools(&self, rules: &mut Rules) {
        let mut members = HashSet::new();
        rules.each(
            "loadBalancerPools",
            &self.load_balancer_pools,
            |rules, path, pool| {
                rules.refuse_if(
                    pool.name.is_empty() && pool.id.is_empty(),
                    path,
                    "needs the pool's name or id",
                );
                rules.refuse_if(
                    pool.protocol_port == 0,
                    format!("{path}.protocolPort"),
                    "required: from 1 to 65535",
                );
                rules.refuse_if(
                    pool.weight > Some(MAX_WEIGHT),
                    format!("{path}.weight"),
                    &format!("must be from 0 to {MAX_WEIGHT}"),
                );
                let unreadable = !pool.drain_timeout.is_empty()
                    && api::duration::parse(&pool.drain_timeout).is_err();
                rules.refuse_if(
                    unreadable,
                    format!("{path}.drainTimeout"),
                    "must be a duration with a unit, such as 20s",
                );
                rules.refuse_if(
                    !members.insert((&pool.name, &pool.id, &pool.network, pool.protocol_port)),
                    path,
                    "repeats an earlier entry",
                );
            },
        );
    }
}

fn check_port(rules: &mut Rules, path: &str, port: &Port) {
    let unplaced = port.network_id.is_empty()
        && port
            .fixed_ips
            .iter()
            .all(|fixed| fixed.subnet_id.is_empty());
    rules.refuse_if(
        unplaced,
        format!("{path}.networkID"),
        "required, unless an entry of fixedIPs has a subnetID",
    );
    rules.text(&format!("{path}.nameSuffix"), &port.name_suffix);
    rules.text(&format!("{path}.description"), &port.description);
    rules.mac_address(format!("{path}.macAddress"), &port.mac_address);
    rules.port_tags(&format!("{path}.tags"), &port.tags);
    rules.each(
        &format!("{path}.securityGroups"),
        &port.security_groups,
        |rules, path, group| {
            rules.refuse_if(
                group.is_empty(),
                path,
                "must be a security group's ID or name",
            );
        },
    );
    rules.each(
        &format!("{path}.fixedIPs"),
        &port.fixed_ips,
        |rules, path, fixed| {
            rules.address(format!("{path}.ipAddress"), &fixed.ip_address);
        },
    );
    rules.each(
        &format!("{path}.allowedAddressPairs"),
        &port.allowed_address_pairs,
        |rules, path, pair| {
            let valid = pair.ip_address.parse::<IpAddr>().is_ok()
                || pair.ip_address.parse::<ipnet::IpNet>().is_ok();
            rules.refuse_if(
                !valid,
                format!("{path}.ipAddress"),
                "must be an IP address or a CIDR block",
            );
            rules.mac_address(format!("{path}.macAddress"), &pair.mac_address);
        },
    );
}
