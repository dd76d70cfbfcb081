//! Nova.

mod edits;
mod rebuild;
mod types;

use std::collections::BTreeMap;

use cloud::http::Effect;
use cloud::{Error, Power, Result};
use http::Method;
use itertools::Itertools;
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde_json::json;

use super::call::{Call, Paging};
use super::microversion::Microversion;
use super::{Service, Session, code, wire};
pub use rebuild::{Installation, Rebuild, RootDisk};
pub use types::*;

pub(super) const TAGS_AT_CREATE: Microversion = Microversion(2, 52);
const TAG_FILTERS: Microversion = Microversion(2, 26);
const PORT_RESOURCE_REQUESTS: Microversion = Microversion(2, 72);
/// A tag has up to 60 characters, and web servers refuse a request line of over 8 KiB.
const TAGS_A_QUERY: usize = 64;

/// So many servers take about 8 MiB with the largest user data, which an administrator is shown.
const SHORT_PAGE: u32 = 120;
const LONG_PAGE: u32 = 1000;

#[derive(Clone, Copy)]
pub struct Compute<'a>(pub(super) &'a Session);

impl<'a> Compute<'a> {
    /// Returns the new server's ID.
    ///
    /// Only a refusal tells that a port asks for bandwidth, or that the cloud takes no tags here.
    /// Nova gives both before it reserves anything, so the request is then sent in another form.
    pub async fn create_server(self, server: &NewServer) -> Result<String> {
        let (mut version, mut server) = (self.version().await?, server.clone());
        if !server.tags.is_empty() {
            version.require(TAGS_AT_CREATE, "creating a server with tags")?;
        }
        loop {
            let error = match self.post_server(&server, version).await {
                Err(error) => error,
                made => return made,
            };
            if error.has_code(code::PORT_RESOURCE_REQUEST) && version < PORT_RESOURCE_REQUESTS {
                version = PORT_RESOURCE_REQUESTS;
            } else if error.has_code(code::NO_TAGS_AT_CREATE) && !server.tags.is_empty() {
                server.tags.clear();
            } else {
                return Err(error);
            }
        }
    }

    async fn post_server(self, server: &NewServer, version: Microversion) -> Result<String> {
        let user_data = server
            .user_data
            .as_ref()
            .map_or("", |data| data.expose_secret());
        let call = Call::new(
            self.0,
            Service::Compute,
            "create_server",
            Method::POST,
            &["servers"],
        );
        let call = call.microversion(version).asking_all_cells();
        let call = call.body(server.to_json()).hiding(user_data);
        Ok(call.one::<wire::Reference>("server").await?.id)
    }

    pub async fn server(self, id: &'a str) -> Result<Server> {
        self.read_server("get_server", id).await
    }

    /// It may be in a silent cell. As an operation of its own, it holds up no other read.
    pub async fn unlisted_server(self, id: &'a str) -> Result<Server> {
        self.read_server("get_unlisted_server", id).await
    }

    async fn read_server(self, operation: &'static str, id: &'a str) -> Result<Server> {
        let call = self.call(operation, Method::GET, &["servers", id]).await?;
        let server: Server = call.one("server").await?;
        if server.id.is_empty() {
            return Err(Error::transient("get server: the reply holds no server"));
        }
        Ok(server)
    }

    /// The servers that have at least one of `tags`.
    pub async fn servers_tagged(self, tags: &[String]) -> Result<ServerList> {
        self.version()
            .await?
            .require(TAG_FILTERS, "listing servers by tag")?;
        let (mut servers, mut listed_at) = (Vec::new(), None);
        for tags in tags.chunks(TAGS_A_QUERY) {
            let tagged = |server: &Server| server.tags.iter().any(|tag| tags.contains(tag));
            let list = self.servers("tags-any", tags.join(","), tagged).await?;
            listed_at = listed_at.or(list.listed_at);
            servers.push(list.servers);
        }
        let servers = servers.into_iter().flatten();
        Ok(ServerList {
            servers: servers.unique_by(|server| server.id.clone()).collect(),
            listed_at,
        })
    }

    /// Every server of the project that changed, deleted ones too: a tag filter would hide those.
    pub async fn servers_changed_since(self, time: Timestamp) -> Result<ServerList> {
        self.servers("changes-since", format!("{time:.0}"), |_| true)
            .await
    }

    pub async fn servers_with_prefix(self, prefix: &str) -> Result<ServerList> {
        let named = |server: &Server| server.name.starts_with(prefix);
        self.servers("name", prefix_pattern(prefix), named).await
    }

    async fn servers(
        self,
        key: &'static str,
        value: String,
        keep: impl Fn(&Server) -> bool,
    ) -> Result<ServerList> {
        let call = self
            .call("list_servers", Method::GET, &["servers", "detail"])
            .await?;
        let keep = |server| Ok(Some(server).filter(&keep));
        let paging = Paging {
            dropped_bytes: |server: &Server| server.user_data_bytes.unwrap_or(0),
            // The first page shows whether these credentials see user data.
            limit: |last_page| match last_page.first() {
                Some(server) if server.user_data_bytes.is_none() => Some(LONG_PAGE),
                _ => Some(SHORT_PAGE),
            },
        };
        let call = call.query(key, value).asking_all_cells();
        let (servers, listed_at) = call.pages("servers", keep, paging).await?;
        Ok(ServerList { servers, listed_at })
    }

    pub async fn delete_server(self, id: &'a str) -> Result<()> {
        self.call("delete_server", Method::DELETE, &["servers", id])
            .await?
            .done()
            .await
    }

    /// Ends a server that is only soft-deleted.
    pub async fn force_delete_server(self, id: &'a str) -> Result<()> {
        let call = self
            .call(
                "force_delete_server",
                Method::POST,
                &["servers", id, "action"],
            )
            .await?;
        call.body(json!({"forceDelete": null}))
            .effect(Effect::IdempotentWrite)
            .done()
            .await
    }

    pub async fn set_power(self, id: &'a str, power: Power) -> Result<()> {
        let (operation, action) = match power {
            Power::Off => ("stop_server", "os-stop"),
            Power::On => ("start_server", "os-start"),
        };
        let call = self
            .call(operation, Method::POST, &["servers", id, "action"])
            .await?;
        call.body(json!({action: null})).done().await
    }

    /// The last `lines` of the console log, or all of it. The text is the guest's, unfiltered.
    pub async fn console(self, id: &'a str, lines: Option<u32>) -> Result<String> {
        let call = self
            .call("get_console", Method::POST, &["servers", id, "action"])
            .await?;
        let body = json!({"os-getConsoleOutput": {"length": lines}});
        call.body(body).effect(Effect::Read).one("output").await
    }

    /// An older Nova leaves `extra_specs` out; see [`Self::extra_specs`].
    pub async fn flavors(self) -> Result<Vec<Flavor>> {
        self.call("list_flavors", Method::GET, &["flavors", "detail"])
            .await?
            .all("flavors")
            .await
    }

    pub async fn flavor(self, id: &'a str) -> Result<Flavor> {
        self.call("get_flavor", Method::GET, &["flavors", id])
            .await?
            .one("flavor")
            .await
    }

    /// Costs a request only if the flavor came without them.
    pub async fn extra_specs(self, flavor: &'a Flavor) -> Result<BTreeMap<String, String>> {
        if let Some(specs) = &flavor.extra_specs {
            return Ok(specs.clone());
        }
        let path = ["flavors", &flavor.id, "os-extra_specs"];
        self.call("get_extra_specs", Method::GET, &path)
            .await?
            .one("extra_specs")
            .await
    }

    /// Each zone's name, and whether it is available.
    pub async fn zones(self) -> Result<BTreeMap<String, bool>> {
        let call = self
            .call("list_zones", Method::GET, &["os-availability-zone"])
            .await?;
        let zones = call.all("availabilityZoneInfo").await?;
        Ok(zones
            .into_iter()
            .map(wire::Zone::name_and_availability)
            .collect())
    }

    pub async fn limits(self) -> Result<Limits> {
        let call = self.call("get_limits", Method::GET, &["limits"]).await?;
        let limits: wire::Limits = call.asking_all_cells().one("limits").await?;
        Ok(Limits {
            instances: limits.allowance("maxTotalInstances", "totalInstancesUsed"),
            cores: limits.allowance("maxTotalCores", "totalCoresUsed"),
            ram_mib: limits.allowance("maxTotalRAMSize", "totalRAMUsed"),
            group_members: limits.allowance("maxServerGroupMembers", "").limit,
        })
    }

    /// The names of the key pairs of the user, not of the project.
    pub async fn key_pairs(self) -> Result<Vec<String>> {
        #[derive(serde::Deserialize)]
        struct Entry {
            keypair: KeyPair,
        }
        #[derive(serde::Deserialize)]
        struct KeyPair {
            name: String,
        }
        let call = self
            .call("list_key_pairs", Method::GET, &["os-keypairs"])
            .await?;
        let entries: Vec<Entry> = call.all("keypairs").await?;
        Ok(entries
            .into_iter()
            .map(|entry| entry.keypair.name)
            .collect())
    }

    pub async fn server_groups(self) -> Result<Vec<ServerGroup>> {
        let call = self
            .call("list_server_groups", Method::GET, &["os-server-groups"])
            .await?;
        call.asking_all_cells().all("server_groups").await
    }

    pub async fn server_group(self, id: &'a str) -> Result<ServerGroup> {
        let call = self
            .call("get_server_group", Method::GET, &["os-server-groups", id])
            .await?;
        call.one("server_group").await
    }

    pub async fn create_server_group(self, name: &str, policy: &str) -> Result<ServerGroup> {
        let call = self
            .call("create_server_group", Method::POST, &["os-server-groups"])
            .await?;
        let body = json!({"server_group": {"name": name, "policies": [policy]}});
        call.body(body).one("server_group").await
    }

    async fn version(self) -> Result<Microversion> {
        self.0.login.compute_version.get(self.0).await
    }

    async fn call(
        self,
        operation: &'static str,
        method: Method,
        path: &[&'a str],
    ) -> Result<Call<'a>> {
        let version = self.version().await?;
        Ok(Call::new(self.0, Service::Compute, operation, method, path).microversion(version))
    }
}

/// Nova takes `name` as a regular expression. It escapes `|` itself, with some databases only.
fn prefix_pattern(prefix: &str) -> String {
    let mut pattern = String::from("^");
    for c in prefix.chars() {
        match c {
            '|' => pattern.push('.'),
            _ if r"\.^$*+?()[]{}".contains(c) => pattern.extend(['\\', c]),
            _ => pattern.push(c),
        }
    }
    pattern
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_text_in_a_pattern() {
        assert_eq!(super::prefix_pattern("a.b-(1)|x"), r"^a\.b-\(1\).x");
    }
}
