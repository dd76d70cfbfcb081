//! Glance.

use cloud::Result;
use http::Method;
use serde::Deserialize;

use super::call::Call;
use super::{Service, Session, wire};

/// Glance's own pages hold 25.
const IMAGES_A_PAGE: u32 = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Image {
    pub id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub name: String,
    /// Only an `active` image boots.
    pub status: String,
    #[serde(rename = "min_disk", default, deserialize_with = "wire::or_default")]
    pub min_disk_gib: u64,
    #[serde(rename = "min_ram", default, deserialize_with = "wire::or_default")]
    pub min_ram_mib: u64,
    pub architecture: Option<String>,
    pub hw_architecture: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Images<'a>(pub(super) &'a Session);

impl<'a> Images<'a> {
    /// Those of exactly this name, else those that differ from it only in letter case.
    pub async fn named(self, name: &str) -> Result<Vec<Image>> {
        // Without the operator, a colon in the name is taken for one.
        let call = self.list().query("name", format!("eq:{name}"));
        let mut images: Vec<Image> = call.all("images").await?;
        images.retain(|image| image.name.to_lowercase() == name.to_lowercase());
        if images.iter().any(|image| image.name == name) {
            images.retain(|image| image.name == name);
        }
        Ok(images)
    }

    pub async fn all(self) -> Result<Vec<Image>> {
        self.list().all("images").await
    }

    /// Also finds hidden and community images, which are in no list.
    pub async fn get(self, id: &'a str) -> Result<Image> {
        Call::new(
            self.0,
            Service::Image,
            "get_image",
            Method::GET,
            &["images", id],
        )
        .whole()
        .await
    }

    fn list(self) -> Call<'a> {
        Call::new(
            self.0,
            Service::Image,
            "list_images",
            Method::GET,
            &["images"],
        )
        .query("limit", IMAGES_A_PAGE)
    }
}
