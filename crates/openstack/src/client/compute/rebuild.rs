//! Nova's rebuild.

use std::collections::BTreeMap;

use cloud::{Error, Result};
use http::Method;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Compute, Server};
use crate::client::call::Call;
use crate::client::microversion::Microversion;
use crate::client::{Service, wire};

/// Below it, the new guest would get the old user data, with its spent token.
const WITH_USER_DATA: Microversion = Microversion(2, 57);
/// Below it, a root volume is not wiped. From it on, the Ironic driver refuses every rebuild.
const OF_ROOT_VOLUMES: Microversion = Microversion(2, 93);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootDisk {
    Local,
    Volume,
}

impl RootDisk {
    fn rebuild_version(self) -> Microversion {
        match self {
            Self::Local => WITH_USER_DATA,
            Self::Volume => OF_ROOT_VOLUMES,
        }
    }
}

/// What a rebuild needs to know beyond a [`Server`], and lists have no room for.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Installation {
    #[serde(rename = "OS-SRV-USG:launched_at", deserialize_with = "wire::time")]
    pub launched_at: Option<Timestamp>,
    pub key_name: Option<String>,
    flavor: Value,
    /// An empty string for a root volume.
    image: Value,
}

impl Installation {
    pub fn has_image(&self) -> bool {
        self.image.get("id").is_some()
    }

    /// An image can ask for one too, which only Nova's refusal tells.
    pub fn has_vtpm(&self) -> bool {
        self.flavor.pointer("/extra_specs/hw:tpm_version").is_some()
    }
}

#[derive(Debug)]
pub struct Rebuild {
    pub root_disk: RootDisk,
    pub image_id: String,
    /// `None` keeps the key, and an empty name removes it.
    pub key_name: Option<String>,
    /// It replaces the whole map.
    pub metadata: BTreeMap<String, String>,
    /// Base64 already.
    pub user_data: Option<SecretString>,
}

impl<'a> Compute<'a> {
    pub async fn server_to_rebuild(self, id: &'a str) -> Result<(Server, Installation)> {
        let call = self
            .call("get_server", Method::GET, &["servers", id])
            .await?;
        let document: Value = call.one("server").await?;
        let both = Server::deserialize(&document).ok();
        let both = both.zip(Installation::deserialize(&document).ok());
        both.filter(|(server, _)| server.id == id && !server.name.is_empty())
            .ok_or_else(|| Error::transient("get server: the reply holds no whole server"))
    }

    /// Why the cloud is too old to rebuild such a server. One that hides its version is tried.
    pub async fn rebuild_obstacle(self, root_disk: RootDisk) -> Result<Option<String>> {
        let newest = self.0.login.compute_version.newest(self.0).await?;
        let feature = match root_disk {
            RootDisk::Local => "a rebuild with new user data",
            RootDisk::Volume => "a rebuild of a root volume",
        };
        let lack = newest.and_then(|it| it.require(root_disk.rebuild_version(), feature).err());
        Ok(lack.map(|error| error.message))
    }

    pub async fn rebuild_server(self, id: &'a str, rebuild: &Rebuild) -> Result<()> {
        let user_data = rebuild.user_data.as_ref().map(ExposeSecret::expose_secret);
        let mut fields = Map::from_iter([
            ("imageRef".to_owned(), json!(rebuild.image_id)),
            ("metadata".to_owned(), json!(rebuild.metadata)),
            ("user_data".to_owned(), json!(user_data)),
        ]);
        if let Some(name) = &rebuild.key_name {
            fields.insert("key_name".into(), json!((!name.is_empty()).then_some(name)));
        }
        let path = ["servers", id, "action"];
        Call::new(
            self.0,
            Service::Compute,
            "rebuild_server",
            Method::POST,
            &path,
        )
        .microversion(rebuild.root_disk.rebuild_version())
        .body(json!({"rebuild": fields}))
        .hiding(user_data.unwrap_or_default())
        .done()
        .await
    }
}
