//! The keys that describe disks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Located, Spec};

/// kOps' server metadata: boot from a volume that Nova makes, and its size.
pub(super) const VOLUME_BOOT_KEY: &str = "osVolumeBoot";
pub(super) const VOLUME_SIZE_KEY: &str = "osVolumeSize";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RootVolume {
    pub disk_size: u32,
    /// An image, despite the key's name.
    #[serde(rename = "sourceUUID")]
    pub source_uuid: String,
    pub volume_type: String,
    pub availability_zone: String,

    // Accepted, and only seen by templates.
    pub source_type: String,
    pub device_type: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct BlockDevice {
    pub name: String,
    #[serde(rename = "sizeGiB")]
    pub size_gib: u32,
    pub storage: Storage,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Storage {
    #[serde(rename = "type")]
    pub kind: Option<StorageType>,
    pub volume: Option<VolumeOptions>,
}

impl Storage {
    pub fn type_and_zone(&self) -> (&str, &str) {
        self.volume.as_ref().map_or(("", ""), |volume| {
            (&volume.volume_type, &volume.availability_zone)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum StorageType {
    Volume,
    Local,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeOptions {
    #[serde(rename = "type")]
    pub volume_type: String,
    pub availability_zone: String,
}

/// What holds the root file system.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boot<'a> {
    /// The flavor's disk.
    Local,
    /// A volume made before the server.
    Volume(&'a RootVolume),
    /// A volume that Nova makes, of this size if one is given.
    NovaVolume(Option<u32>),
}

impl Spec {
    /// The image to boot. `sourceUUID` wins, since existing clusters boot from it.
    pub fn boot_image(&self) -> Located<'_> {
        let source = self
            .root_volume
            .as_ref()
            .map_or("", |root| &root.source_uuid);
        Located::new("rootVolume.sourceUUID", source).or(Located::new("image", &self.image))
    }

    pub fn boot(&self) -> Boot<'_> {
        let metadata = |key| self.server_metadata.get(key).map(String::as_str);
        match (&self.root_volume, metadata(VOLUME_BOOT_KEY)) {
            (Some(root), _) if root.disk_size > 0 => Boot::Volume(root),
            (_, Some("true" | "enabled")) => {
                let size = metadata(VOLUME_SIZE_KEY).and_then(|size| size.parse().ok());
                Boot::NovaVolume(size.filter(|size| *size > 0))
            }
            _ => Boot::Local,
        }
    }
}
