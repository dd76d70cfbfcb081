//! What can be said about a spec without asking the cloud.

use std::net::Ipv4Addr;

use cloud::Problem;
use itertools::Itertools;

use super::{CLUSTER_TAG, Spec};

/// Each entry costs a look-up or a parameter.
const MAX_ENTRIES: usize = 64;
const MAX_TAG_CHARS: usize = 255;
const NAME_OR_ID: &str = "is required: give a name or an ID";
const POSITIVE: &str = "must be at least 1";

impl Spec {
    pub(crate) fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut refuse_if = |broken: bool, path: &str, remedy: &str| {
            problems.extend(broken.then(|| Problem::invalid(path, remedy)));
        };
        refuse_if(
            self.credentials_secret.named().is_none(),
            "credentialsSecret.name",
            "is required",
        );
        refuse_if(self.template.is_empty(), "template", NAME_OR_ID);
        refuse_if(
            self.service_offering.is_empty(),
            "serviceOffering",
            NAME_OR_ID,
        );
        refuse_if(self.root_disk_gib == Some(0), "rootDiskGiB", POSITIVE);
        if let Some(size) = &self.custom_size {
            refuse_if(size.cpus == 0, "customSize.cpus", POSITIVE);
            refuse_if(size.cpu_mhz == Some(0), "customSize.cpuMHz", POSITIVE);
            refuse_if(size.memory_mib == 0, "customSize.memoryMiB", POSITIVE);
        }
        if let Some(disk) = &self.data_disk {
            refuse_if(disk.offering.is_empty(), "dataDisk.offering", NAME_OR_ID);
            refuse_if(disk.size_gib == Some(0), "dataDisk.sizeGiB", POSITIVE);
        }
        for (index, network) in self.networks.iter().enumerate().take(MAX_ENTRIES) {
            let address = &network.ip_address;
            refuse_if(
                network.name.is_empty(),
                &format!("networks[{index}].name"),
                NAME_OR_ID,
            );
            refuse_if(
                !address.is_empty() && address.parse::<Ipv4Addr>().is_err(),
                &format!("networks[{index}].ipAddress"),
                "must be an IPv4 address",
            );
        }
        let networks = self
            .networks
            .iter()
            .map(|network| network.name.clone())
            .collect();
        let tags = self.tags.keys().map(|key| key.to_lowercase()).collect();
        for (path, names) in [
            ("networks", &networks),
            ("affinityGroups", &self.affinity_groups),
            ("securityGroups", &self.security_groups),
            ("tags", &tags),
        ] {
            refuse_if(
                names.len() > MAX_ENTRIES,
                path,
                &format!("may have {MAX_ENTRIES} entries at most"),
            );
            refuse_if(!names.iter().all_unique(), path, "names one entry twice");
        }
        for (key, value) in self.tags.iter().take(MAX_ENTRIES) {
            let path = format!("tags.{}", cloud::http::printable(key));
            let fits = |text: &String| (1..=MAX_TAG_CHARS).contains(&text.trim().chars().count());
            refuse_if(
                !fits(key) || !fits(value),
                &path,
                &format!("key and value need 1 to {MAX_TAG_CHARS} characters each"),
            );
            refuse_if(
                key.eq_ignore_ascii_case(CLUSTER_TAG),
                &path,
                "is set from the cluster label; remove it",
            );
        }
        problems
    }
}

/// The Machine's name becomes the VM's host name.
pub(crate) fn name_problem(name: &str) -> Option<Problem> {
    let is_host_name = name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let remedy = "CloudStack needs a Machine name of at most 63 letters, digits and hyphens that starts with a letter";
    (!is_host_name).then(|| Problem::invalid("", remedy))
}
