//! `deployVirtualMachine`: the checks that refuse at once, and the job that starts the VM.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::Ipv4Net;
use jiff::Timestamp;
use serde_json::json;

use super::catalog::Entry;
use super::refusal::{Refusal, Reply};
use super::request::Params;
use super::state::{Nic, State, Vm, Volume, new_id};

impl State {
    pub(super) fn deploy(&mut self, params: &Params) -> Reply {
        let vm = self.draft(params)?;
        let disk = self.data_disk(params, &vm)?;
        self.admit(&vm)?;
        let zone = &self.entry("zone", "zoneid", &vm.zone_id)?.name;
        let full = self.settings.full || self.settings.full_zones.contains(&zone.as_str());
        let id = vm.id.clone();
        self.serial += 1;
        self.vms.push(vm);
        if let Some(words) = self.settings.deploy_error {
            self.vm_mut(&id)?.state = "Error".into();
            return Err(Refusal::internal(words));
        }
        self.volumes.extend(disk);

        let started = id.clone();
        let job = self.submit(Some(&id), self.settings.boot_time, move |state| {
            state.vm_mut(&started)?.state = if full { "Error" } else { "Running" }.into();
            if full {
                state.remove_volumes(|volume| volume.vm_id.as_ref() == Some(&started));
                return Err(Refusal::new(
                    533,
                    format!("Unable to create a deployment for VM {started}"),
                ));
            }
            state.vm_result(&started)
        });
        Ok(json!({"id": id, "jobid": job}))
    }

    fn draft(&self, params: &Params) -> Reply<Vm> {
        let required = |item, parameter| self.entry(item, parameter, params.required(parameter)?);
        let template = required("template", "templateid")?;
        let offering = required("serviceoffering", "serviceofferingid")?;
        let project = params
            .get("projectid")
            .map(|id| self.entry("project", "projectid", id));
        if !template.is("isready") {
            return Err(Refusal::parameter(format!(
                "Template {} is not ready",
                template.id
            )));
        }
        let id = new_id();
        let name = params
            .get("name")
            .map_or_else(|| format!("VM-{id}"), str::to_owned);
        check_host_name(&name)?;
        let networks = self.networks(params)?;
        let (cpus, memory_mib) = size(params, offering)?;
        Ok(Vm {
            display_name: params.text("displayname")?.unwrap_or(&name).into(),
            // As on a real cloud, a VM is `Stopped` until its first start.
            state: "Stopped".into(),
            created: Timestamp::now(),
            project_id: project.transpose()?.map(|project| project.id.clone()),
            zone_id: required("zone", "zoneid")?.id.clone(),
            template_id: template.id.clone(),
            offering_id: offering.id.clone(),
            public_ip: None,
            tags: BTreeMap::new(),
            user_data: user_data(params, networks.first().map(|(network, _)| *network))?,
            nics: (networks.iter())
                .map(|(network, ip)| self.nic(network, *ip))
                .collect::<Reply<_>>()?,
            key_pair: self.key_pair(params)?,
            root_disk_gib: root_disk(params, template)?,
            cpus,
            memory_mib,
            groups: self.groups(params)?,
            other_account: None,
            delete_protection: false,
            id,
            name,
        })
    }

    /// Each network with the address that was asked for on it.
    fn networks<'a>(&self, params: &'a Params) -> Reply<Vec<(&Entry, Option<&'a str>)>> {
        let (ids, maps) = (params.list("networkids"), params.maps("iptonetworklist")?);
        if !ids.is_empty() && !maps.is_empty() {
            return Err(Refusal::parameter(
                "NetworkIds and ipToNetworkMap can't be specified together",
            ));
        }
        if ids.is_empty() && maps.is_empty() {
            return Ok(self
                .named("network", "nodes")
                .map(|network| (network, None))
                .into_iter()
                .collect());
        }
        let pinned = (maps.iter()).map(|map| {
            (
                map.get("networkid").copied().unwrap_or(""),
                map.get("ip").copied(),
            )
        });
        (ids.into_iter().map(|id| (id, None)).chain(pinned))
            .map(|(id, ip)| Ok((self.entry("network", "networkids", id)?, ip)))
            .collect()
    }

    fn nic(&self, network: &Entry, pinned: Option<&str>) -> Reply<Nic> {
        if network.text("type") == Some("L2") {
            return Ok(Nic {
                network_id: network.id.clone(),
                address: String::new(),
            });
        }
        let range = network
            .text("cidr")
            .and_then(|cidr| cidr.parse::<Ipv4Net>().ok());
        let next = range.and_then(|range| range.hosts().nth(9 + self.serial as usize));
        let taken = |ip: &String| {
            self.vms
                .iter()
                .flat_map(|vm| &vm.nics)
                .any(|nic| nic.address == *ip)
        };
        let address = (pinned.map(str::to_owned).or(next.map(|ip| ip.to_string())))
            .filter(|ip| !taken(ip))
            .ok_or_else(|| Refusal::new(533, "Unable to acquire Guest IP address for network"))?;
        Ok(Nic {
            network_id: network.id.clone(),
            address,
        })
    }

    fn key_pair(&self, params: &Params) -> Reply<Option<String>> {
        match params.get("keypair") {
            Some(name) if self.named("sshkeypair", name).is_none() => Err(Refusal::parameter(
                format!("A key pair with name '{name}' was not found."),
            )),
            name => Ok(name.map(str::to_owned)),
        }
    }

    fn groups(&self, params: &Params) -> Reply<Vec<String>> {
        [
            ("affinitygroup", "affinitygroupids"),
            ("securitygroup", "securitygroupids"),
        ]
        .into_iter()
        .flat_map(|(item, parameter)| {
            let ids = params.list(parameter).into_iter();
            ids.map(move |id| Ok(self.entry(item, parameter, id)?.name.clone()))
        })
        .collect()
    }

    fn data_disk(&self, params: &Params, vm: &Vm) -> Reply<Option<Volume>> {
        let Some(id) = params.get("diskofferingid") else {
            return Ok(None);
        };
        let offering = self.entry("diskoffering", "diskofferingid", id)?;
        let size = match offering.is("iscustomized") {
            true => params.number("size")?.map(|size| size as u64),
            false => offering.number("disksize"),
        };
        Ok(Some(Volume {
            id: new_id(),
            name: format!("DATA-{}", self.serial),
            created: vm.created,
            project_id: vm.project_id.clone(),
            vm_id: Some(vm.id.clone()),
            size_gib: size.ok_or_else(|| {
                Refusal::parameter("This disk offering requires a custom size specified")
            })?,
            tags: BTreeMap::new(),
        }))
    }

    fn admit(&self, vm: &Vm) -> Reply<()> {
        let owned = self
            .vms
            .iter()
            .filter(|other| other.project_id == vm.project_id && other.is_present());
        if let Some(limit) = self
            .settings
            .vm_limit
            .filter(|limit| owned.count() >= *limit)
        {
            return Err(Refusal::new(
                535,
                format!(
                    "Maximum number of resources of type 'user_vm' for project has been exceeded: limit {limit}"
                ),
            ));
        }
        let shares_network = |other: &Vm| {
            (other.nics.iter()).any(|theirs| {
                vm.nics
                    .iter()
                    .any(|ours| ours.network_id == theirs.network_id)
            })
        };
        if self
            .vms
            .iter()
            .any(|other| other.name == vm.name && shares_network(other))
        {
            return Err(Refusal::parameter(format!(
                "The vm with hostName {} already exists in the network domain: cs.internal",
                vm.name
            )));
        }
        Ok(())
    }
}

fn check_host_name(name: &str) -> Reply<()> {
    let valid = name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    valid.then_some(()).ok_or_else(|| {
        Refusal::parameter("Invalid name. Vm name can contain ASCII letters, digits and the hyphen")
    })
}

fn user_data(params: &Params, default_network: Option<&Entry>) -> Reply<Vec<u8>> {
    let services = default_network.and_then(|network| network.fields.get("service")?.as_array());
    let served = services.is_some_and(|services| services.contains(&json!({"name": "UserData"})));
    if !served && params.get("userdata").or(params.get("keypair")).is_some() {
        return Err(Refusal::parameter(
            "Unable to deploy VM as UserData is provided while deploying the VM, but there is no support for UserData service in the default network",
        ));
    }
    let encoded = params.get("userdata").unwrap_or_default();
    if !params.posted && encoded.len() > 4095 {
        return Err(Refusal::parameter(
            "User data is too long for an http GET request",
        ));
    }
    if encoded.len() > 32_768 {
        return Err(Refusal::parameter(
            "User data has exceeded configurable max length : 32768",
        ));
    }
    STANDARD
        .decode(encoded)
        .map_err(|_| Refusal::parameter("User data is not base64 encoded"))
}

fn root_disk(params: &Params, template: &Entry) -> Reply<Option<usize>> {
    match params.number("rootdisksize")? {
        Some(size) if (size as u64) < template.number("size").unwrap_or(0) >> 30 => Err(
            Refusal::parameter("Unsupported: rootdisksize override is smaller than template size"),
        ),
        size => Ok(size),
    }
}

/// CPUs and MiB of memory. Each size comes from the offering or from the call, never from both.
fn size(params: &Params, offering: &Entry) -> Reply<(u64, u64)> {
    let details: BTreeMap<_, _> = params.maps("details")?.into_iter().flatten().collect();
    let size = |name: &str| {
        let asked = details.get(name).and_then(|value| value.parse().ok());
        let size = asked.xor(offering.number(&name.to_lowercase()));
        size.ok_or_else(|| {
            Refusal::parameter(format!(
                "{name} goes with a custom offering, and only with one"
            ))
        })
    };
    size("cpuSpeed")?;
    Ok((size("cpuNumber")?, size("memory")?))
}
