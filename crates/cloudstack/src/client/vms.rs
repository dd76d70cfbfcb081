//! Reading, renaming, tagging, stopping, starting and destroying VMs.

use std::collections::BTreeMap;

use cloud::{Error, Power, Result, unless_gone};
use jiff::Timestamp;
use serde::Deserialize;

use super::reply::{EXPUNGE_DENIED, UNAVAILABLE};
use super::{Client, Command};

const DETAILS: &str = "nics,servoff,tmpl";

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Vm {
    pub id: String,
    #[serde(default)]
    pub name: String,
    #[serde(default, rename = "displayname")]
    pub display_name: String,
    #[serde(default)]
    pub state: String,
    #[serde(default)]
    pub created: Timestamp,
    #[serde(rename = "projectid")]
    pub project_id: Option<String>,
    /// The owner's name, which is unique within its domain.
    pub account: Option<String>,
    #[serde(rename = "domainid")]
    pub domain_id: Option<String>,
    #[serde(default, rename = "zonename")]
    pub zone: String,
    #[serde(default, rename = "serviceofferingid")]
    pub offering_id: String,
    #[serde(default, rename = "serviceofferingname")]
    pub offering_name: String,
    #[serde(default, rename = "templateid")]
    pub template_id: String,
    #[serde(default, rename = "nic")]
    pub nics: Vec<Nic>,
    #[serde(rename = "publicip")]
    pub public_ip: Option<String>,
    #[serde(default)]
    pub tags: Vec<Tag>,
    /// Set while a job works on the VM.
    #[serde(rename = "jobid")]
    pub job: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Nic {
    #[serde(default, rename = "networkid")]
    pub network_id: String,
    /// A NIC on a layer 2 network has none.
    #[serde(rename = "ipaddress")]
    pub address: Option<String>,
    #[serde(rename = "ip6address")]
    pub address_v6: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Tag {
    pub key: String,
    #[serde(default)]
    pub value: String,
}

impl Vm {
    /// Destroyed, and only waiting to be expunged.
    pub(crate) fn is_destroyed(&self) -> bool {
        matches!(self.state.as_str(), "Destroyed" | "Expunging")
    }
}

#[derive(Deserialize)]
struct Updated {
    virtualmachine: Vm,
}

impl Client {
    pub(crate) async fn vms(&self) -> Result<Vec<Vm>> {
        self.list(&self.vm_query(), "virtualmachine").await
    }

    /// Every VM whose name holds `part`, and some others.
    pub(crate) async fn vms_like(&self, part: &str) -> Result<Vec<Vm>> {
        self.list(&self.vm_query().with("keyword", part), "virtualmachine")
            .await
    }

    /// Older servers match substrings and all ignore case, so names are compared again here.
    pub(crate) async fn vms_named(&self, name: &str) -> Result<Vec<Vm>> {
        let mut vms: Vec<Vm> = self
            .list(&self.vm_query().with("name", name), "virtualmachine")
            .await?;
        vms.retain(|vm| vm.name.eq_ignore_ascii_case(name));
        Ok(vms)
    }

    /// `None` for both forms of absence: an empty list, and an ID that the database does not hold.
    pub(crate) async fn vm(&self, id: &str) -> Result<Option<Vm>> {
        let command = self
            .by_id("listVirtualMachines", "id", id)
            .with("details", DETAILS);
        let vms = unless_gone(self.list::<Vm>(&command, "virtualmachine").await)?;
        Ok(vms.into_iter().flatten().find(|vm| vm.id == id))
    }

    fn vm_query(&self) -> Command {
        self.own("listVirtualMachines").with("details", DETAILS)
    }

    pub(crate) async fn set_display_name(&self, vm: &str, name: &str) -> Result<()> {
        let command = Command::new("updateVirtualMachine")
            .with("id", vm)
            .with("displayname", name);
        let updated: Updated = self.call(&command).await?;
        let is_set = updated.virtualmachine.display_name == name;
        is_set
            .then_some(())
            .ok_or_else(|| Error::transient(format!("VM {vm} did not keep its new display name")))
    }

    /// Starts a job. `kind` is `UserVm` or `Volume`.
    pub(crate) async fn tag(
        &self,
        kind: &str,
        id: &str,
        tags: &BTreeMap<String, String>,
    ) -> Result<String> {
        let mut command = Command::new("createTags")
            .with("resourcetype", kind)
            .with("resourceids", id);
        for (index, (key, value)) in tags.iter().enumerate() {
            command = command
                .with(format!("tags[{index}].key"), key)
                .with(format!("tags[{index}].value"), value);
        }
        Ok(self.start(&command).await?.jobid)
    }

    /// Starts a job. Without any key, CloudStack would remove every tag.
    pub(crate) async fn untag(&self, kind: &str, id: &str, keys: &[String]) -> Result<String> {
        if keys.is_empty() {
            return Err(Error::invalid("no tag is named to be removed"));
        }
        let mut command = Command::new("deleteTags")
            .with("resourcetype", kind)
            .with("resourceids", id);
        for (index, key) in keys.iter().enumerate() {
            command = command.with(format!("tags[{index}].key"), key);
        }
        Ok(self.start(&command).await?.jobid)
    }

    /// Starts a job, whose outcome the VM's state shows.
    pub(crate) async fn set_power(&self, vm: &str, power: Power) -> Result<()> {
        let command = Command::new(match power {
            Power::Off => "stopVirtualMachine",
            Power::On => "startVirtualMachine",
        });
        self.start(&command.with("id", vm)).await.map(drop)
    }

    /// Starts a job. Data disks other than `volumes` are detached and kept.
    pub(crate) async fn destroy(
        &self,
        vm: &str,
        expunge: bool,
        volumes: &[String],
    ) -> Result<String> {
        let command = Command::new("destroyVirtualMachine")
            .with("id", vm)
            .with("expunge", expunge);
        Ok(self
            .start(&command.with_list("volumeids", volumes))
            .await?
            .jobid)
    }

    /// Starts a job, for a VM that is destroyed already.
    pub(crate) async fn expunge(&self, vm: &str) -> Result<String> {
        let command = Command::new("expungeVirtualMachine").with("id", vm);
        match self.start(&command).await {
            Err(error) if error.has_code(UNAVAILABLE) => Err(Error {
                code: Some(EXPUNGE_DENIED.into()),
                ..error
            }),
            accepted => Ok(accepted?.jobid),
        }
    }
}
