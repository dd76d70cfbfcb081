//! Octavia. While one change is pending, a load balancer refuses all others.

use cloud::Result;
use http::Method;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;

use super::call::Call;
use super::network::FixedIp;
use super::{Filter, Service, Session, wire};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct LoadBalancer {
    pub provisioning_status: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub provider: String,
    pub vip_address: Option<String>,
    pub vip_subnet_id: Option<String>,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub additional_vips: Vec<FixedIp>,
    pub tags: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Pool {
    pub id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub provisioning_status: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub name: String,
    #[serde(rename = "loadbalancers", default, deserialize_with = "ids")]
    pub balancer_ids: Vec<String>,
    #[serde(rename = "members", default, deserialize_with = "ids")]
    pub member_ids: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NewMember {
    pub name: String,
    pub address: String,
    pub protocol_port: u16,
    pub weight: u16,
    pub admin_state_up: Option<bool>,
    pub subnet_id: Option<String>,
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct MemberUpdate {
    pub name: Option<String>,
    pub weight: Option<u16>,
    pub admin_state_up: Option<bool>,
    /// Replaces all tags.
    pub tags: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Member {
    pub id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub name: String,
    pub address: String,
    pub protocol_port: u16,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub weight: u16,
    pub admin_state_up: Option<bool>,
    pub subnet_id: Option<String>,
    pub provisioning_status: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    pub tags: Vec<String>,
    #[serde(default, deserialize_with = "wire::time")]
    pub created_at: Option<Timestamp>,
}

fn ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let references: Vec<wire::Reference> = wire::or_default(deserializer)?;
    Ok(references
        .into_iter()
        .map(|reference| reference.id)
        .collect())
}

#[derive(Clone, Copy)]
pub struct Balancer<'a>(pub(super) &'a Session);

impl<'a> Balancer<'a> {
    pub async fn load_balancer(self, id: &'a str) -> Result<LoadBalancer> {
        self.call("get_load_balancer", Method::GET, &["loadbalancers", id])
            .one("loadbalancer")
            .await
    }

    pub async fn active_connections(self, balancer_id: &'a str) -> Result<u64> {
        #[derive(Deserialize)]
        struct Stats {
            active_connections: u64,
        }
        let call = self.call(
            "get_stats",
            Method::GET,
            &["loadbalancers", balancer_id, "stats"],
        );
        Ok(call.one::<Stats>("stats").await?.active_connections)
    }

    /// The names of the enabled providers, such as `amphora` and `ovn`.
    pub async fn providers(self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Provider {
            name: String,
        }
        let call = self.call("list_providers", Method::GET, &["providers"]);
        let providers = call.all::<Provider>("providers").await?;
        Ok(providers.into_iter().map(|it| it.name).collect())
    }

    /// Those of this project, even for an administrator.
    pub async fn pools(self, filter: &Filter) -> Result<Vec<Pool>> {
        let filter = filter
            .clone()
            .and("project_id", &self.0.account().project_id);
        self.call("list_pools", Method::GET, &["pools"])
            .matching("pools", &filter)
            .await
    }

    pub async fn pool(self, id: &'a str) -> Result<Pool> {
        self.call("get_pool", Method::GET, &["pools", id])
            .one("pool")
            .await
    }

    /// `Gone` means the pool.
    pub async fn members(self, pool_id: &'a str) -> Result<Vec<Member>> {
        self.call("list_members", Method::GET, &["pools", pool_id, "members"])
            .all("members")
            .await
    }

    pub async fn member(self, pool_id: &'a str, id: &'a str) -> Result<Member> {
        let path = ["pools", pool_id, "members", id];
        self.call("get_member", Method::GET, &path)
            .one("member")
            .await
    }

    pub async fn create_member(self, pool_id: &'a str, member: &NewMember) -> Result<Member> {
        let call = self.call(
            "create_member",
            Method::POST,
            &["pools", pool_id, "members"],
        );
        call.body(wire::compact(json!({"member": member})))
            .one("member")
            .await
    }

    pub async fn update_member(
        self,
        pool_id: &'a str,
        id: &'a str,
        update: &MemberUpdate,
    ) -> Result<()> {
        self.put_member(pool_id, id, wire::compact(json!(update)))
            .await
    }

    /// Sends the fields as they are, even a list that is empty.
    pub async fn put_member(
        self,
        pool_id: &'a str,
        id: &'a str,
        fields: serde_json::Value,
    ) -> Result<()> {
        let call = self.call(
            "update_member",
            Method::PUT,
            &["pools", pool_id, "members", id],
        );
        call.body(json!({"member": fields})).done().await
    }

    pub async fn delete_member(self, pool_id: &'a str, id: &'a str) -> Result<()> {
        self.call(
            "delete_member",
            Method::DELETE,
            &["pools", pool_id, "members", id],
        )
        .done()
        .await
    }

    fn call(self, operation: &'static str, method: Method, path: &[&'a str]) -> Call<'a> {
        Call::new(self.0, Service::Balancer, operation, method, path)
    }
}
