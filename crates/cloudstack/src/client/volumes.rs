//! Disks.

use cloud::{Mark, Result, unless_gone};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Client, Command, Tag};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Volume {
    pub id: String,
    #[serde(default)]
    pub name: String,
    /// `ROOT` or `DATADISK`.
    #[serde(default, rename = "type")]
    pub type_: String,
    #[serde(default)]
    pub state: String,
    #[serde(default)]
    pub created: Timestamp,
    #[serde(rename = "projectid")]
    pub project_id: Option<String>,
    #[serde(rename = "virtualmachineid")]
    pub vm: Option<String>,
    #[serde(default, rename = "vmname")]
    pub vm_name: String,
    #[serde(default, rename = "vmdisplayname")]
    pub vm_display_name: String,
    #[serde(default, rename = "vmstate")]
    pub vm_state: String,
    #[serde(default)]
    pub tags: Vec<Tag>,
}

impl Volume {
    pub(crate) fn mark(&self) -> Option<Mark> {
        Mark::find(
            &self
                .tags
                .iter()
                .find(|tag| tag.key == api::names::MARK_KEY)?
                .value,
        )
    }

    /// A destroyed VM keeps its root disk until it is expunged, and that does not count.
    pub(crate) fn is_in_use(&self) -> bool {
        self.vm.is_some() && !matches!(&*self.vm_state, "Destroyed" | "Expunging")
    }

    /// Whether the deploy of a VM of that age made it, and not a storage driver or a user later.
    pub(crate) fn was_deployed_at(&self, vm_created: Timestamp) -> bool {
        self.name.starts_with("DATA-")
            && self.created.duration_since(vm_created).abs() <= SignedDuration::from_mins(1)
    }
}

impl Client {
    /// Root disks and data disks.
    pub(crate) async fn all_disks(&self) -> Result<Vec<Volume>> {
        self.disks(self.own("listVolumes")).await
    }

    pub(crate) async fn data_disks(&self) -> Result<Vec<Volume>> {
        self.disks(self.own("listVolumes").with("type", "DATADISK"))
            .await
    }

    /// With the root disk, which shows that the list is whole.
    pub(crate) async fn disks_of(&self, vm: &str) -> Result<Vec<Volume>> {
        let mut disks = self
            .disks(self.by_id("listVolumes", "virtualmachineid", vm))
            .await?;
        disks.retain(|disk| disk.vm.as_deref() == Some(vm));
        Ok(disks)
    }

    pub(crate) async fn data_disk(&self, id: &str) -> Result<Option<Volume>> {
        let disks = self.disks(self.by_id("listVolumes", "id", id)).await?;
        Ok(disks.into_iter().find(|disk| disk.id == id))
    }

    async fn disks(&self, command: Command) -> Result<Vec<Volume>> {
        let mut disks: Vec<Volume> =
            unless_gone(self.list(&command, "volume").await)?.unwrap_or_default();
        disks.retain(|disk| !matches!(disk.state.as_str(), "Destroy" | "Expunging" | "Expunged"));
        Ok(disks)
    }

    pub(crate) async fn delete_volume(&self, id: &str) -> Result<()> {
        let command = Command::new("deleteVolume").with("id", id);
        unless_gone(self.call::<IgnoredAny>(&command).await).map(drop)
    }
}
