//! Servers that come to a Machine, or leave it, while they run.

use api::CredentialsLocation;
use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use crate::{Credentials, Identity, Instance, Result, ServerRef};

#[async_trait]
pub trait Handover: Send + Sync {
    /// The servers that have this ID or exactly this name. Of `identity`, only the namespace and
    /// the cluster are known.
    async fn find(
        &self,
        credentials: &Credentials,
        location: &CredentialsLocation,
        identity: &Identity,
        wanted: &str,
    ) -> Result<Vec<Adoptable>>;

    /// All that still has the Machine's mark or its cluster's tag, with the server last. Fails if
    /// the server is not there, or is not the Machine's.
    async fn marks(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        identity: &Identity,
    ) -> Result<Vec<CloudResource>>;

    /// Asks for both to be taken off one of those. It can be repeated, and a resource stays among
    /// [`Self::marks`] until it has neither.
    async fn unmark(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        identity: &Identity,
        resource: &CloudResource,
    ) -> Result<()>;
}

/// A server, and what its Machine would be.
pub struct Adoptable {
    pub server: Instance,
    pub provider_id: String,
    /// A provider spec that describes it, as far as the cloud tells.
    pub spec: Value,
    /// What would be deleted with the Machine, besides the server.
    pub taken: Vec<CloudResource>,
    /// What the server uses, and the Machine would leave alone.
    pub left: Vec<CloudResource>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CloudResource {
    /// As [`Marked::kind`](crate::Marked::kind).
    pub kind: &'static str,
    pub name: String,
    pub id: String,
    /// As [`Marked::parent`](crate::Marked::parent).
    #[serde(skip)]
    pub parent: Option<String>,
}

impl CloudResource {
    pub fn new(kind: &'static str, name: &str, id: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            id: id.to_owned(),
            parent: None,
        }
    }
}

impl Identity {
    /// What [`Handover::marks`] makes of reading the server `id`.
    pub fn require_own(&self, id: &str, server: Option<Instance>) -> Result<Instance> {
        let server = server.ok_or_else(|| {
            crate::Error::invalid(format!(
                "these credentials show no server {id}; if it is gone, delete the Machine instead"
            ))
        })?;
        match &server.mark {
            Some(mark) if !self.owns(mark) => Err(crate::Error::invalid(format!(
                "server {id} has the mark of another Machine, in namespace {}; release that one",
                mark.namespace
            ))),
            // Its other resources would lose their marks, and then the cloud would refuse this one.
            _ if server.locked => Err(crate::Error::waiting(format!(
                "server {id} is locked; unlock it first"
            ))),
            _ if !server.is_running_or_stopped() => Err(crate::Error::waiting(format!(
                "server {id} is {}; try again when it runs, or is stopped",
                server.status
            ))),
            _ => Ok(server),
        }
    }
}
