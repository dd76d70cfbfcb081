//! Everything that the cloud holds, and the table of its commands.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::catalog::{self, Entry};
use super::jobs::Job;
use super::refusal::{Refusal, Reply};
use super::request::Params;

/// How the cloud behaves. All of it may be changed while it runs.
#[derive(Clone, Debug)]
pub struct Settings {
    pub api_key: String,
    pub secret_key: String,
    pub boot_time: Duration,
    pub destroy_time: Duration,
    /// `default.page.size`
    pub page_size: usize,
    /// Older servers take the `name` of `listVirtualMachines` for a substring.
    pub substring_names: bool,
    /// `allow.user.expunge.recover.vm`
    pub allow_expunge: bool,
    /// `allow.user.view.destroyed.vm`
    pub show_destroyed: bool,
    /// How many VMs each project may hold.
    pub vm_limit: Option<usize>,
    /// No host has room: a deploy is accepted, and its job fails.
    pub full: bool,
    /// The names of the zones in which that is so.
    pub full_zones: Vec<&'static str>,
    pub version: &'static str,
    /// The keys are a domain administrator's, who can be shown other accounts' VMs.
    pub domain_admin: bool,
    /// The commands that the role lacks.
    pub denied: Vec<&'static str>,
    /// A deploy is broken off with these words, once its VM is in the database.
    pub deploy_error: Option<&'static str>,
}

impl Settings {
    /// The oldest release in use, with its default settings and a role that has no command to spare.
    pub fn restrict_to_4_18(&mut self) {
        *self = Self {
            version: "4.18.2.4",
            // Both are false by default (`UserVmManager`, `QueryService`).
            allow_expunge: false,
            show_destroyed: false,
            // `QueryManagerImpl` compares names with LIKE.
            substring_names: true,
            // `ApiServer.commandAvailable` answers 432 for these.
            denied: vec!["expungeVirtualMachine", "listApis", "listCapabilities"],
            ..self.clone()
        };
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            api_key: format!("key-{}", new_id()),
            secret_key: format!("secret-{}", new_id()),
            boot_time: Duration::ZERO,
            destroy_time: Duration::ZERO,
            page_size: 500,
            substring_names: false,
            allow_expunge: true,
            show_destroyed: true,
            vm_limit: None,
            full: false,
            full_zones: Vec::new(),
            version: "4.20.1.0",
            domain_admin: false,
            denied: Vec::new(),
            deploy_error: None,
        }
    }
}

/// A refusal that the next call of a command will get.
#[derive(Clone, Debug)]
pub struct Fault {
    pub command: String,
    pub code: u16,
    pub text: String,
    /// The command is carried out all the same.
    pub takes_effect: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vm {
    pub id: String,
    pub name: String,
    pub display_name: String,
    pub state: String,
    pub created: Timestamp,
    pub project_id: Option<String>,
    pub zone_id: String,
    pub template_id: String,
    pub offering_id: String,
    pub cpus: u64,
    pub memory_mib: u64,
    pub nics: Vec<Nic>,
    pub public_ip: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub user_data: Vec<u8>,
    pub key_pair: Option<String>,
    pub root_disk_gib: Option<usize>,
    /// Names of its affinity and security groups.
    pub groups: Vec<String>,
    /// Set for a VM of another account in the domain.
    pub other_account: Option<String>,
    pub delete_protection: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Nic {
    pub network_id: String,
    /// Empty on a layer 2 network.
    pub address: String,
}

/// A data disk. Root disks come and go with their VM, and can only be listed.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub id: String,
    pub name: String,
    pub created: Timestamp,
    pub project_id: Option<String>,
    pub vm_id: Option<String>,
    pub size_gib: u64,
    pub tags: BTreeMap<String, String>,
}

pub(super) struct State {
    pub settings: Settings,
    pub catalog: Vec<Entry>,
    pub vms: Vec<Vm>,
    pub volumes: Vec<Volume>,
    /// IDs whose rows are marked as removed: they still resolve, to an empty list.
    pub removed: Vec<String>,
    pub jobs: Vec<Job>,
    pub faults: VecDeque<Fault>,
    /// Counts deploys, and so numbers addresses and data disks.
    pub serial: u32,
}

impl State {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings,
            catalog: catalog::seed(),
            vms: Vec::new(),
            volumes: Vec::new(),
            removed: Vec::new(),
            jobs: Vec::new(),
            faults: VecDeque::new(),
            serial: 0,
        }
    }

    pub(super) fn answer(&mut self, params: &Params) -> Reply {
        params.verify(
            &self.settings.api_key,
            &self.settings.secret_key,
            Timestamp::now(),
        )?;
        let fault = self
            .faults
            .iter()
            .position(|fault| fault.command == params.command());
        let Some(fault) = fault.and_then(|index| self.faults.remove(index)) else {
            return self.run(params);
        };
        if fault.takes_effect {
            self.run(params)?;
        }
        Err(Refusal::new(fault.code, fault.text))
    }

    fn run(&mut self, params: &Params) -> Reply {
        match params.command() {
            command if self.settings.denied.contains(&command) => Err(Refusal::new(
                432,
                format!("The API [{command}] does not exist or is not available for the account"),
            )),
            "listApis" => match params.required("name")? {
                name if self.settings.denied.contains(&name) => Err(Refusal::internal(
                    "Api Discovery plugin was unable to find an api by that name or process any apis",
                )),
                name => Ok(json!({"count": 1, "api": [{"name": name}]})),
            },
            "listAccounts" => self.list_catalog("account", params),
            "listZones" => self.list_catalog("zone", params),
            "listProjects" => self.list_catalog("project", params),
            "listTemplates" => self.list_catalog("template", params),
            "listServiceOfferings" => self.list_catalog("serviceoffering", params),
            "listDiskOfferings" => self.list_catalog("diskoffering", params),
            "listNetworks" => self.list_catalog("network", params),
            "listSSHKeyPairs" => self.list_catalog("sshkeypair", params),
            "listAffinityGroups" => self.list_catalog("affinitygroup", params),
            "listSecurityGroups" => self.list_catalog("securitygroup", params),
            "listCapabilities" => Ok(json!({"capability": {
                "cloudstackversion": self.settings.version,
                "allowuserexpungerecovervm": self.settings.allow_expunge,
                "allowuserviewdestroyedvm": self.settings.show_destroyed,
            }})),
            "deployVirtualMachine" => self.deploy(params),
            "listVirtualMachines" => self.list_vms(params),
            "updateVirtualMachine" => self.update_vm(params),
            "stopVirtualMachine" => self.set_power(params, "Stopping", "Stopped"),
            "startVirtualMachine" => self.set_power(params, "Starting", "Running"),
            "destroyVirtualMachine" => self.destroy_vm(params),
            "expungeVirtualMachine" => self.expunge_vm(params),
            "listVolumes" => self.list_volumes(params),
            "deleteVolume" => self.delete_volume(params),
            "createTags" => self.create_tags(params),
            "deleteTags" => self.delete_tags(params),
            "queryAsyncJobResult" => self.query_job(params),
            _ => Err(Refusal::new(
                401,
                "The given command does not exist or it is not available for the user",
            )),
        }
    }
}

pub(super) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub(super) fn wire_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S+0000").to_string()
}
