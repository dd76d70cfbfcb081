//! Cinder.

use std::collections::BTreeMap;

use cloud::{Error, Result};
use http::Method;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::call::Call;
use super::microversion::Microversion;
use super::{Allowance, Filter, Service, Session, fault, wire};

const MESSAGE_FILTERS: Microversion = Microversion(3, 5);
const ATTACHMENTS: Microversion = Microversion(3, 27);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NewVolume {
    pub name: String,
    pub description: String,
    #[serde(rename = "size")]
    pub size_gib: u64,
    #[serde(rename = "imageRef")]
    pub image_id: Option<String>,
    pub volume_type: Option<String>,
    pub availability_zone: Option<String>,
    pub metadata: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Volume {
    pub id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub description: String,
    pub status: String,
    #[serde(rename = "size")]
    pub size_gib: u64,
    /// Empty while the volume is only `reserved`.
    #[serde(default)]
    pub attachments: Vec<Attached>,
    #[serde(default, deserialize_with = "wire::time")]
    pub created_at: Option<Timestamp>,
    pub source_volid: Option<String>,
    pub snapshot_id: Option<String>,
    #[serde(rename = "volume_image_metadata")]
    pub source_image: Option<SourceImage>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct SourceImage {
    #[serde(default, deserialize_with = "wire::or_default")]
    pub image_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Attached {
    pub server_id: Option<String>,
}

/// Also stands for a reservation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Attachment {
    pub id: String,
    #[serde(rename = "instance")]
    pub server_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct VolumeType {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub volumes: Allowance,
    pub gigabytes: Allowance,
}

#[derive(Clone, Copy)]
pub struct Volumes<'a>(pub(super) &'a Session);

impl<'a> Volumes<'a> {
    pub async fn create(self, volume: &NewVolume) -> Result<Volume> {
        let call = self.call("create_volume", Method::POST, &["volumes"]);
        call.body(wire::compact(json!({"volume": volume})))
            .one("volume")
            .await
    }

    pub async fn get(self, id: &'a str) -> Result<Volume> {
        self.call("get_volume", Method::GET, &["volumes", id])
            .one("volume")
            .await
    }

    pub async fn list(self, filter: &'a Filter) -> Result<Vec<Volume>> {
        let call = self.call("list_volumes", Method::GET, &["volumes", "detail"]);
        call.matching("volumes", filter).await
    }

    pub async fn set_description(self, id: &'a str, description: &str) -> Result<()> {
        let call = self.call("set_volume_description", Method::PUT, &["volumes", id]);
        call.body(json!({"volume": {"description": description}}))
            .done()
            .await
    }

    pub async fn delete(self, id: &'a str) -> Result<()> {
        self.call("delete_volume", Method::DELETE, &["volumes", id])
            .done()
            .await
    }

    /// Why a volume is in `error`: the newest of Cinder's messages about it.
    pub async fn fault(self, id: &str) -> Error {
        #[derive(Deserialize)]
        struct Message {
            user_message: String,
        }
        let filter = Filter::by("resource_uuid", id);
        let call = self.call("list_messages", Method::GET, &["messages"]);
        let messages = call
            .microversion(MESSAGE_FILTERS)
            .matching::<Message>("messages", &filter);
        // The cause is a courtesy, which an older Cinder does not offer.
        let newest = messages.await.unwrap_or_default().into_iter().next();
        let cause = newest.map(|message| message.user_message);
        fault::of_build(cause.as_deref().unwrap_or("Cinder gives no cause"))
    }

    pub async fn attachments(self, volume_id: &str) -> Result<Vec<Attachment>> {
        let filter = Filter::by("volume_id", volume_id);
        let call = self.call("list_attachments", Method::GET, &["attachments"]);
        call.microversion(ATTACHMENTS)
            .matching("attachments", &filter)
            .await
    }

    pub async fn delete_attachment(self, id: &'a str) -> Result<()> {
        let call = self.call("delete_attachment", Method::DELETE, &["attachments", id]);
        call.microversion(ATTACHMENTS).done().await
    }

    pub async fn types(self) -> Result<Vec<VolumeType>> {
        self.call("list_volume_types", Method::GET, &["types"])
            .all("volume_types")
            .await
    }

    /// Each zone's name, and whether it is available.
    pub async fn zones(self) -> Result<BTreeMap<String, bool>> {
        let call = self.call("list_zones", Method::GET, &["os-availability-zone"]);
        let zones = call.all("availabilityZoneInfo").await?;
        Ok(zones
            .into_iter()
            .map(wire::Zone::name_and_availability)
            .collect())
    }

    pub async fn limits(self) -> Result<Limits> {
        let limits: wire::Limits = self
            .call("get_limits", Method::GET, &["limits"])
            .one("limits")
            .await?;
        Ok(Limits {
            volumes: limits.allowance("maxTotalVolumes", "totalVolumesUsed"),
            gigabytes: limits.allowance("maxTotalVolumeGigabytes", "totalGigabytesUsed"),
        })
    }

    fn call(self, operation: &'static str, method: Method, path: &[&'a str]) -> Call<'a> {
        Call::new(self.0, Service::Volume, operation, method, path)
    }
}
