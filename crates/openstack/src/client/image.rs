//! Glance.

use cloud::{Error, Result};
use http::Method;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::call::Call;
use super::{Service, Session, wire};
use crate::spec::ImageSelector;

/// Glance's own pages hold 25.
const IMAGES_A_PAGE: u32 = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Image {
    pub id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub name: String,
    /// A project's ID.
    #[serde(default, deserialize_with = "wire::or_default")]
    pub owner: String,
    /// `public`, `private`, `shared` or `community`.
    #[serde(default, deserialize_with = "wire::or_default")]
    pub visibility: String,
    /// Only an `active` image boots.
    pub status: String,
    #[serde(rename = "min_disk", default, deserialize_with = "wire::or_default")]
    pub min_disk_gib: u64,
    #[serde(rename = "min_ram", default, deserialize_with = "wire::or_default")]
    pub min_ram_mib: u64,
    pub architecture: Option<String>,
    pub hw_architecture: Option<String>,
    #[serde(rename = "created_at", default, deserialize_with = "wire::time")]
    pub created: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub struct Images<'a>(pub(super) &'a Session);

impl<'a> Images<'a> {
    /// Those of exactly this name, else those that differ from it only in letter case.
    pub async fn named(self, name: &str) -> Result<Vec<Image>> {
        named(self.list(), name).await
    }

    /// Like [`Self::named`], for community images. Those of other projects are in no other list.
    pub async fn of_community(self, name: &str) -> Result<Vec<Image>> {
        named(self.list().query("visibility", "community"), name).await
    }

    /// The active images with the selector's name, tags and properties, whoever owns them.
    pub async fn matching(self, selector: &ImageSelector) -> Result<Vec<Image>> {
        // Properties are not sent, since one could be called `limit` or `visibility`.
        let list = || {
            let name = Some(&selector.name).filter(|name| !name.is_empty());
            let name = name.map(|name| ("name", format!("eq:{name}")));
            let tags = selector.tags.iter().map(|tag| ("tag", tag.clone()));
            let active = self.list().query("status", "active");
            (name.into_iter().chain(tags)).fold(active, |call, (key, value)| call.query(key, value))
        };
        let mut listed: Vec<Value> = list().all("images").await?;
        if !selector.owner.is_empty() {
            let community = list().query("visibility", "community");
            let of_owner = community.query("owner", &selector.owner);
            listed.extend(of_owner.all::<Value>("images").await?);
        }
        let matches = listed.iter().filter(|image| is_match(image, selector));
        (matches.map(Image::deserialize).collect::<Result<_, _>>())
            .map_err(|_| Error::transient("Glance listed an image that cannot be read"))
    }

    /// The projects that have accepted a shared image. A member sees only itself.
    pub async fn members(self, id: &'a str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Member {
            member_id: String,
            status: String,
        }
        let path = ["images", id, "members"];
        let call = Call::new(
            self.0,
            Service::Image,
            "list_image_members",
            Method::GET,
            &path,
        );
        let members = call.all::<Member>("members").await?.into_iter();
        let accepted = members.filter(|member| member.status == "accepted");
        Ok(accepted.map(|member| member.member_id).collect())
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

async fn named(list: Call<'_>, name: &str) -> Result<Vec<Image>> {
    // Without the operator, a colon in the name is taken for one.
    let call = list.query("name", format!("eq:{name}"));
    let mut images: Vec<Image> = call.all("images").await?;
    images.retain(|image| image.name.to_lowercase() == name.to_lowercase());
    if images.iter().any(|image| image.name == name) {
        images.retain(|image| image.name == name);
    }
    Ok(images)
}

/// Glance keeps properties beside its own fields, and ignores letter case in names and tags.
fn is_match(image: &Value, selector: &ImageSelector) -> bool {
    let is = |value: &Value, wanted: &str| {
        (value.as_str()).is_some_and(|text| text.to_lowercase() == wanted.to_lowercase())
    };
    let field = |key: &str| image.get(key).unwrap_or(&Value::Null);
    let has_tag = |wanted: &String| {
        let mut tags = field("tags").as_array().into_iter().flatten();
        tags.any(|tag| is(tag, wanted))
    };
    let has_property = |(key, wanted): (&String, &String)| match field(key) {
        Value::Null => false,
        Value::String(text) => text == wanted,
        other => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *other),
    };
    is(field("status"), "active")
        && (selector.name.is_empty() || is(field("name"), &selector.name))
        && selector.tags.iter().all(has_tag)
        && selector.properties.iter().all(has_property)
}
