//! CloudStack behind the seam. [`backend`] has its steps of the lifecycle.

mod backend;
mod connect;
mod disk;
mod doctor;
mod handover;
mod offerings;
mod record;
mod tags;
#[cfg(test)]
mod tests;
mod vm;
mod vms;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use cloud::http::{Metrics, Settings};
use cloud::lifecycle::Record as _;
use cloud::{
    Batch, Bootstrap, Credentials, CredentialsRef, Decision, Error, Finding, Identity, Instance,
    Inventory, MarkedResources, Nodes, PerReader, Power, Preview, Problem, Provider, Reader,
    Request, Result, ServerRef, Size, Source, Timing, Validation, Vips,
};
use parking_lot::Mutex;
use serde_json::Value;

use self::record::Record;
pub use self::record::reopen_record;
use crate::client::Volume;
use crate::plan::Plan;
use crate::session::{Project, Sessions};
use crate::spec::{KIND, Spec, name_problem};
pub(crate) use disk::marked_disks;
pub(crate) use vm::remove_vm;
pub(crate) use vms::Vms;

/// The default of the setting `vm.userdata.max.length`, and the most that it can allow.
const USER_DATA_LIMITS: bootstrap::Limits = bootstrap::Limits {
    safe: 32_768,
    most: (1 << 20) - 1,
};

pub struct CloudStack {
    pub(crate) sessions: Sessions,
    timing: Timing,
    /// By the ID of the project or account, so that an inventory outlives rotated keys.
    shared: Mutex<HashMap<String, Shared>>,
}

type Shared = (Arc<Inventory>, PerReader<Disks>);
type Disks = Batch<(), Vec<Volume>>;

impl CloudStack {
    pub fn new(http: Settings, timing: Timing, metrics: Metrics) -> Self {
        Self {
            sessions: Sessions::new(http, metrics, timing.lookup_ttl),
            timing,
            shared: Mutex::default(),
        }
    }

    /// The reads that a project's Machines share: of its VMs, and with the same keys of its disks.
    fn shared(&self, project: &Project) -> (Arc<Inventory>, Arc<Disks>) {
        let start = || {
            let inventory = Inventory::new(Arc::new(Vms(project.clone())), self.timing);
            (inventory, PerReader::default())
        };
        let mut shared = self.shared.lock();
        let (inventory, disks) = shared.entry(project.owner.clone()).or_insert_with(start);
        let batch = || Batch::new(self.timing.poll_interval);
        (
            Arc::clone(inventory),
            disks.get(Reader::of(&project.session), batch),
        )
    }

    /// The recorded VM's project and ID.
    async fn locate(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
    ) -> Result<(Project, String)> {
        let record = Record::open(server.record.as_ref())?;
        let id = (record.server.id().map(str::to_owned))
            .ok_or_else(|| Error::waiting("the Machine has no server yet"))?;
        let session = self.sessions.open(credentials).await?;
        let project_id = record.project_id.unwrap_or_default();
        Ok((session.project(&project_id).await?, id))
    }

    async fn plan(
        &self,
        credentials: &Credentials,
        spec: &Value,
    ) -> Result<(Project, Plan), Vec<Problem>> {
        let spec = Spec::checked(spec)?;
        let at = |path| move |error| vec![Problem::new(path, error)];
        let session = self.sessions.open(credentials).await.map_err(at(""))?;
        let project = session
            .project_or_default(&spec.project)
            .await
            .map_err(at("project"))?;
        let plan = Plan::resolve(&project, spec).await?;
        Ok((project, plan))
    }
}

#[async_trait]
impl Provider for CloudStack {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn spec_schema(&self) -> Value {
        api::json_schema::of_provider_spec::<Spec>()
    }

    fn validate(&self, spec: &Value, identity: &Identity) -> Validation {
        let decoded = match Spec::decode(spec) {
            Ok(decoded) => decoded,
            Err(errors) => {
                return Validation {
                    errors,
                    warnings: Vec::new(),
                };
            }
        };
        let unknown_keys = decoded.unknown_keys.iter();
        Validation {
            errors: decoded
                .value
                .problems()
                .into_iter()
                .chain(name_problem(&identity.name))
                .collect(),
            warnings: unknown_keys
                .map(|key| Problem::invalid(&key.path, key.message()))
                .collect(),
        }
    }

    fn credentials(&self, spec: &Value) -> Result<CredentialsRef> {
        let spec = Spec::only(&["credentialsSecret", "environment"], spec)?;
        let secret = spec
            .credentials_secret
            .named()
            .ok_or_else(|| Error::invalid("credentialsSecret.name: is required"))?;
        Ok(CredentialsRef {
            secret,
            entry: spec.environment,
        })
    }

    fn bootstrap(&self, spec: &Value) -> Result<Option<Bootstrap>> {
        let spec = Spec::decode(spec).map_err(Problem::summarize)?.value;
        Ok(spec.user_data_secret.named().map(|secret| Bootstrap {
            secret,
            machine_spec: spec.template_value(),
            // The credentials have the last word, through `Work::provider_id_prefix`.
            provider_id_prefix: api::provider_id::format("cloudstack", ""),
            limits: USER_DATA_LIMITS,
        }))
    }

    fn same_server(&self, one: &Value, other: &Value) -> bool {
        // Most are equal, which is much cheaper to tell.
        if one == other {
            return true;
        }
        match (Spec::decode(one), Spec::decode(other)) {
            (Ok(one), Ok(other)) => one.value.essence() == other.value.essence(),
            _ => false,
        }
    }

    async fn preview(
        &self,
        credentials: &Credentials,
        spec: &Value,
        identity: &Identity,
        _vips: &Vips,
        count: u32,
    ) -> Result<Preview, Vec<Problem>> {
        let (project, plan) = self.plan(credentials, spec).await?;
        let pinned =
            (plan.spec.networks.iter()).position(|it| count > 1 && !it.ip_address.is_empty());
        let warning = pinned.map(|index| {
            let path = format!("networks[{index}].ipAddress");
            Problem::invalid(path, "only one Machine can have this address")
        });
        Ok(Preview {
            resources: plan.resources(&project, &identity.name),
            image: None,
            warnings: warning.into_iter().collect(),
        })
    }

    async fn forget_lookups(&self, credentials: &Credentials) -> Result<()> {
        self.sessions.open(credentials).await?.forget_lookups();
        Ok(())
    }

    async fn size(&self, credentials: &Credentials, spec: &Value) -> Result<Size> {
        let (project, plan) = self
            .plan(credentials, spec)
            .await
            .map_err(Problem::summarize)?;
        Ok(plan.size(&project))
    }

    async fn decide(&self, request: &Request) -> Result<Decision> {
        self.next_step(request).await
    }

    async fn console(&self, _: &Credentials, _: &ServerRef, _lines: u32) -> Result<String> {
        Err(Error::invalid(
            "CloudStack keeps no console log; open the VM's console in its web interface",
        ))
    }

    async fn server(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
    ) -> Result<Option<Instance>> {
        let (project, id) = self.locate(credentials, server).await?;
        Vms(project).get(&id).await
    }

    async fn set_power(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        power: Power,
    ) -> Result<()> {
        let (project, id) = self.locate(credentials, server).await?;
        project.client.set_power(&id, power).await
    }

    async fn diagnose(&self, credentials: &Credentials) -> Vec<Finding> {
        doctor::diagnose(self, credentials).await
    }

    fn offerings(&self) -> Option<&dyn cloud::Offerings> {
        Some(self)
    }

    fn handover(&self) -> Option<&dyn cloud::Handover> {
        Some(self)
    }

    fn marked_resources(&self) -> &dyn MarkedResources {
        self
    }

    fn nodes(&self) -> Option<&dyn Nodes> {
        Some(self)
    }
}
