//! A new image on the same server, for the clouds that offer it.

use async_trait::async_trait;
use bootstrap::UserData;
use jiff::Timestamp;
use serde_json::Value;

use crate::{Credentials, Identity, Instance, Result, ServerRef};

#[async_trait]
pub trait Rebuilds: Send + Sync {
    /// Whether a server made from `spec` serves `wanted` once it has been rebuilt.
    fn suffices(&self, spec: &Value, wanted: &Value) -> bool;

    /// The spec of the same server while it takes no traffic.
    fn without_pools(&self, spec: &Value) -> Value;

    /// Reads the recorded server afresh.
    async fn status(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        spec: &Value,
    ) -> Result<RebuildStatus>;

    /// Sends the request once. After any error, only [`RebuildStatus::serial`] tells whether it was
    /// accepted. [`Class::Invalid`](crate::Class::Invalid) means that it never will be.
    async fn rebuild(&self, request: RebuildRequest<'_>) -> Result<()>;
}

#[derive(Clone, Debug, Default)]
pub struct RebuildStatus {
    pub server: Instance,
    /// That of the last request that the cloud accepted, or 0. It says nothing of the outcome.
    pub serial: u32,
    /// When a disk was last installed and booted. Only a rebuild that succeeds moves it.
    pub launched_at: Option<Timestamp>,
    /// A rebuild is under way, and has destroyed the old guest.
    pub is_wiped: bool,
    /// Why this server cannot be rebuilt. It reads after "since".
    pub refusal: Option<String>,
}

pub struct RebuildRequest<'a> {
    pub credentials: &'a Credentials,
    pub server: &'a ServerRef,
    pub identity: &'a Identity,
    /// What the server is to be afterwards.
    pub spec: &'a Value,
    /// `None` leaves the new guest without any.
    pub user_data: Option<UserData>,
    pub serial: u32,
}
