//! Neutron.

mod edits;
mod floating_ips;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use cloud::{Class, Result};
use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::wire::compact;
use super::{Allowance, Extension, Filter, Service, Session};
pub use edits::PortSecurity;
pub use types::*;

/// Neutron's own pages are unlimited.
const PORTS_A_PAGE: u32 = 500;

#[derive(Clone, Copy)]
pub struct Networking<'a>(pub(super) &'a Session);

impl<'a> Networking<'a> {
    pub async fn networks(self, filter: &'a Filter) -> Result<Vec<Network>> {
        self.call("list_networks", Method::GET, &["networks"])
            .matching("networks", filter)
            .await
    }

    pub async fn subnets(self, filter: &'a Filter) -> Result<Vec<Subnet>> {
        self.call("list_subnets", Method::GET, &["subnets"])
            .matching("subnets", filter)
            .await
    }

    pub async fn security_groups(self, filter: &'a Filter) -> Result<Vec<SecurityGroup>> {
        let call = self.call("list_security_groups", Method::GET, &["security-groups"]);
        call.matching("security_groups", filter).await
    }

    /// The aliases of the enabled extensions, such as `trunk`.
    pub async fn extensions(self) -> Result<BTreeSet<String>> {
        #[derive(Deserialize)]
        struct Extension {
            alias: String,
        }
        let call = self.call("list_extensions", Method::GET, &["extensions"]);
        let extensions = call.all::<Extension>("extensions").await?;
        Ok(extensions
            .into_iter()
            .map(|extension| extension.alias)
            .collect())
    }

    /// Most clouds take no tags here: look at the answer.
    pub async fn create_port(self, port: &NewPort) -> Result<Port> {
        let mut port = port.clone();
        let extensions = self.0.capabilities().network().await?;
        if !extensions.has(Extension::TagsInCreate) {
            port.tags.clear();
        }
        let call = self.call("create_port", Method::POST, &["ports"]);
        call.body(compact(json!({"port": port}))).one("port").await
    }

    pub async fn port(self, id: &'a str) -> Result<Port> {
        self.call("get_port", Method::GET, &["ports", id])
            .one("port")
            .await
    }

    pub async fn ports(self, filter: &'a Filter) -> Result<Vec<Port>> {
        let call = self.call("list_ports", Method::GET, &["ports"]);
        call.query("limit", PORTS_A_PAGE)
            .matching("ports", filter)
            .await
    }

    /// Unbinds it from its server, unless the port has changed since it was read.
    pub async fn free_port(self, port: &'a Port) -> Result<Port> {
        let call = self.call("free_port", Method::PUT, &["ports", &port.id]);
        let call = call.body(json!({"port": {"device_id": "", "device_owner": ""}}));
        call.if_revision(port.revision_number).one("port").await
    }

    pub async fn delete_port(self, id: &'a str) -> Result<()> {
        self.call("delete_port", Method::DELETE, &["ports", id])
            .done()
            .await
    }

    /// Replaces all tags of a resource.
    pub async fn set_tags(self, kind: Taggable, id: &'a str, tags: &[String]) -> Result<()> {
        let call = self.call("set_tags", Method::PUT, &[kind.collection(), id, "tags"]);
        let result = call.body(json!({"tags": tags})).done().await;
        // Recent releases answer 500 for a resource that is gone, so a read has to tell.
        if result
            .as_ref()
            .is_err_and(|it| it.class == Class::Transient)
        {
            let read = self.call("get_tagged", Method::GET, &[kind.collection(), id]);
            if let Err(error) = read.done().await
                && error.class == Class::Gone
            {
                return Err(error);
            }
        }
        result
    }

    pub async fn set_description(
        self,
        kind: Taggable,
        id: &'a str,
        description: &str,
    ) -> Result<()> {
        let call = self.call("set_description", Method::PUT, &[kind.collection(), id]);
        call.body(json!({kind.body_key(): {"description": description}}))
            .done()
            .await
    }

    pub async fn create_trunk(self, port_id: &str, name: &str, description: &str) -> Result<Trunk> {
        let trunk = json!({"port_id": port_id, "name": name, "description": description});
        let call = self.call("create_trunk", Method::POST, &["trunks"]);
        call.body(json!({"trunk": trunk})).one("trunk").await
    }

    pub async fn trunks(self, filter: &'a Filter) -> Result<Vec<Trunk>> {
        self.call("list_trunks", Method::GET, &["trunks"])
            .matching("trunks", filter)
            .await
    }

    pub async fn trunk(self, id: &'a str) -> Result<Trunk> {
        self.call("get_trunk", Method::GET, &["trunks", id])
            .one("trunk")
            .await
    }

    pub async fn delete_trunk(self, id: &'a str) -> Result<()> {
        self.call("delete_trunk", Method::DELETE, &["trunks", id])
            .done()
            .await
    }

    /// By Neutron's name for the resource, such as `port`. What is reserved counts as used.
    pub async fn quotas(self) -> Result<BTreeMap<String, Allowance>> {
        #[derive(Deserialize)]
        struct Detail {
            limit: Option<i64>,
            used: i64,
            #[serde(default)]
            reserved: i64,
        }
        let path = ["quotas", &self.0.account().project_id, "details"];
        let details: BTreeMap<String, Detail> = self
            .call("get_quotas", Method::GET, &path)
            .one("quota")
            .await?;
        let allowance = |d: Detail| Allowance::new(d.limit, d.used.saturating_add(d.reserved));
        Ok(details
            .into_iter()
            .map(|(name, detail)| (name, allowance(detail)))
            .collect())
    }

    fn call(self, operation: &'static str, method: Method, path: &[&'a str]) -> Call<'a> {
        Call::new(self.0, Service::Network, operation, method, path)
    }
}
