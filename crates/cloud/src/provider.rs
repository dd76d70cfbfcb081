//! The one trait that a cloud implements.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

use crate::http::{Lane, Priority};
use crate::{
    Bootstrap, CredentialsRef, Decision, Finding, Identity, Images, Instance, MarkedResources,
    Nodes, Preview, Problem, Purpose, Rebuilds, Result, Size, Validation, Vips,
};

/// Every `spec` is a Machine's raw `providerSpec.value`.
#[async_trait]
pub trait Provider: Send + Sync {
    /// The `kind` of the specs that it serves.
    fn kind(&self) -> &'static str;

    /// The annotation in which this cloud's Machines show their server's ID, if there is one.
    fn server_id_annotation(&self) -> Option<&'static str> {
        None
    }

    /// A JSON Schema of its specs.
    fn spec_schema(&self) -> Value {
        Value::Bool(true)
    }

    /// The keys of its specs that OpenShift's type of the same kind lacks.
    fn added_keys(&self) -> &'static [&'static str] {
        &[]
    }

    /// Checks all that can be checked without the cloud.
    fn validate(&self, spec: &Value, identity: &Identity) -> Validation;

    /// Succeeds even if the rest of the spec is beyond repair.
    fn credentials(&self, spec: &Value) -> Result<CredentialsRef>;

    /// `None` if the spec asks for no user data.
    fn bootstrap(&self, spec: &Value) -> Result<Option<Bootstrap>>;

    /// Whether a server made from one spec serves the other as well, or can be edited to.
    fn same_server(&self, one: &Value, other: &Value) -> bool;

    /// Whether that edit changes which traffic reaches the server.
    fn may_cut_off(&self, _spec: &Value, _wanted: &Value) -> bool {
        false
    }

    /// Resolves every name, and tells what each of `count` Machines would get.
    async fn preview(
        &self,
        credentials: &Credentials,
        spec: &Value,
        identity: &Identity,
        vips: &Vips,
        count: u32,
    ) -> Result<Preview, Vec<Problem>>;

    /// Empties the look-up cache of these credentials, since a name may have passed to something new.
    async fn forget_lookups(&self, _: &Credentials) -> Result<()> {
        Ok(())
    }

    async fn size(&self, credentials: &Credentials, spec: &Value) -> Result<Size>;

    /// Looks at the cloud and chooses a Machine's next step. Changes nothing.
    ///
    /// An error means that the server could not be looked for, and so never fails the Machine.
    async fn decide(&self, request: &Request) -> Result<Decision>;

    /// The last `lines` of a server's console log, which may hold secrets.
    async fn console(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        lines: u32,
    ) -> Result<String>;

    /// Reads the recorded server afresh. `None` proves nothing: the credentials may be wrong.
    async fn server(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
    ) -> Result<Option<Instance>>;

    /// Asks the cloud to stop or start the recorded server. It is never forced, since a forced stop
    /// changes the cloud's records whether or not the host has complied.
    async fn set_power(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        power: Power,
    ) -> Result<()>;

    /// What the cloud's own controller puts on a server's Node besides the Machine's addresses.
    async fn extra_addresses(&self, _: &Credentials, _server_id: &str) -> Result<Vec<IpAddr>> {
        Ok(Vec::new())
    }

    /// What speaks for and against Machines working with these credentials. Changes nothing.
    async fn diagnose(&self, _: &Credentials) -> Vec<Finding> {
        Vec::new()
    }

    /// `None` for a cloud whose specs cannot select their image.
    fn images(&self) -> Option<&dyn Images> {
        None
    }

    /// `None` for a cloud that `adopt` and `release` do not serve.
    fn handover(&self) -> Option<&dyn crate::Handover> {
        None
    }

    /// How to find what has lost its Machine.
    fn marked_resources(&self) -> &dyn MarkedResources;

    /// `None` for a cloud whose servers are not rebuilt.
    fn rebuilds(&self) -> Option<&dyn Rebuilds> {
        None
    }

    /// `None` for a cloud that cannot serve NodePools.
    fn offerings(&self) -> Option<&dyn crate::Offerings> {
        None
    }

    /// `None` for a cloud whose Nodes are left to a cloud controller manager of its own.
    fn nodes(&self) -> Option<&dyn Nodes> {
        None
    }
}

/// The contents of a credentials Secret.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Credentials {
    pub data: Arc<BTreeMap<String, Vec<u8>>>,
    /// The cloud or environment to use.
    pub entry: String,
    /// The cluster's CA bundle for its cloud, for a Secret that brings none.
    pub fallback_ca: Option<Arc<[u8]>>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("entry", &self.entry)
            .finish_non_exhaustive()
    }
}

/// What a Machine knows of its server. A server that is still booting is in the record only.
#[derive(Clone, Debug, Default)]
pub struct ServerRef {
    pub provider_id: Option<String>,
    /// What the provider last asked to have stored.
    pub record: Option<Value>,
}

/// Everything that a provider is told about one Machine.
#[derive(Clone)]
pub struct Request {
    pub identity: Identity,
    pub goal: Goal,
    pub spec: Value,
    pub server: ServerRef,
    pub credentials: Credentials,
    pub vips: Vips,
    pub consent: Consent,
    /// Stands for the Machine's set, or else for itself. The cloud's limiter serves sets in turn.
    pub set: String,
    pub machine_created: Timestamp,
    /// When the server was last known to be as the spec describes it, such as by a rebuild.
    pub matched_at: Option<Timestamp>,
    pub peers: Arc<dyn Peers>,
    pub wake: Wake,
    /// Taken before anything was observed.
    pub now: Timestamp,
}

impl Request {
    /// Where work for this Machine queues at the cloud's limiter.
    pub fn lane(&self, purpose: Purpose) -> Lane {
        match purpose {
            Purpose::Remove => Lane::Delete,
            _ => Lane::Create(Priority {
                set: self.set.as_str().into(),
                began: self.machine_created,
                machine: self.identity.uid.as_str().into(),
            }),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Run,
    /// The Machine is being deleted, but a hook or the drain holds it: report, and change nothing.
    Observe,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    Off,
    On,
}

/// What the user has vouched for, by annotation.
#[derive(Clone, Debug, Default)]
pub struct Consent {
    /// The installation whose server this Machine may take over.
    pub adopt_from: Option<String>,
    /// The ID of a server that is gone, although the cloud does not prove it.
    pub server_gone: Option<String>,
}

/// The other Machines.
pub trait Peers: Send + Sync {
    /// The `namespace/name` of another live Machine with a better claim to this server.
    fn holder_of(&self, server_id: &str) -> Option<String>;

    /// How many other Machines with the same credentials count on their server.
    fn other_servers(&self) -> usize;
}

/// Has a Machine reconciled again. Providers hold it weakly: dropping it ends their interest.
pub type Wake = Arc<dyn Fn() + Send + Sync>;
