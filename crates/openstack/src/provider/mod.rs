//! OpenStack behind the seam. [`backend`] has its steps of the lifecycle, [`create`] the way to a
//! server, and [`resources`] all that exists for a server's sake.

mod backend;
mod busy_volumes;
mod create;
mod doctor;
mod edits;
mod handover;
mod images;
mod logins;
mod orphans;
mod project;
mod quota;
mod rebuild;
mod record;
mod resources;
mod servers;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use api::provider_id;
use async_trait::async_trait;
use bootstrap::ToValue;
use cloud::lifecycle::{self, Location, Record as _};
use cloud::{
    Bootstrap, CredentialsRef, Decision, Error, Event, Finding, Identity, Instance, Power, Preview,
    Problem, Provider, Purpose, Request, Result, SecretRef, ServerRef, Size, Source, Timing,
    Validation, Vips,
};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::Value;

use self::backend::{Connection, Inputs};
use self::project::{Project, Views};
use self::quota::{Need, Quota};
use self::record::Record;
pub use self::record::reopen_record;
use self::servers::Servers;
use crate::client::{Account, Clouds, Options, Session};
use crate::cloud_controller;
use crate::resolve;
use crate::spec::{self, SecretReference, Spec};

const SCHEME: &str = "openstack";
/// Open Telekom Cloud's 32 KiB before encoding, and Nova's own limit.
const USER_DATA_LIMITS: bootstrap::Limits = bootstrap::Limits {
    safe: 43_688,
    most: 65_535,
};

pub struct OpenStack {
    clouds: Clouds,
    timing: Timing,
    projects: Mutex<HashMap<Account, Views>>,
}

impl OpenStack {
    pub fn new(http: cloud::http::Settings, timing: Timing, metrics: cloud::http::Metrics) -> Self {
        let Timing {
            lookup_ttl,
            retry_min,
            retry_max,
            ..
        } = timing;
        let clouds = Clouds::new(Options {
            http,
            metrics,
            lookup_ttl,
            retry_min,
            retry_max,
        });
        Self {
            clouds,
            timing,
            projects: Mutex::default(),
        }
    }

    fn project(&self, session: &Session) -> Arc<Project> {
        let mut projects = self.projects.lock();
        let views = projects.entry(session.account().clone());
        (views.or_insert_with(|| Views::new(session, self.timing))).of(session)
    }
}

#[async_trait]
impl Provider for OpenStack {
    fn kind(&self) -> &'static str {
        spec::KIND
    }

    fn spec_schema(&self) -> Value {
        api::json_schema::of_provider_spec::<spec::Spec>()
    }

    fn added_keys(&self) -> &'static [&'static str] {
        &spec::ADDED_KEYS
    }

    fn server_id_annotation(&self) -> Option<&'static str> {
        Some("openstack-resourceId")
    }

    fn validate(&self, spec: &Value, _: &Identity) -> Validation {
        spec::validate(spec)
    }

    fn credentials(&self, spec: &Value) -> Result<CredentialsRef> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Named {
            clouds_secret: SecretReference,
            cloud_name: String,
        }
        let named = api::lenient::decode::<Named>(spec)
            .ok()
            .map(|decoded| decoded.value);
        match named
            .filter(|named| !named.clouds_secret.name.is_empty() && !named.cloud_name.is_empty())
        {
            Some(named) => Ok(CredentialsRef {
                secret: secret_ref(&named.clouds_secret),
                entry: named.cloud_name,
            }),
            None => Err(Problem::summarize(spec::validate(spec).errors)),
        }
    }

    fn bootstrap(&self, spec: &Value) -> Result<Option<Bootstrap>> {
        let spec = decode(spec).map_err(Problem::summarize)?;
        Ok(spec.user_data_secret.as_ref().map(|secret| Bootstrap {
            secret: secret_ref(secret),
            machine_spec: spec.to_value(),
            provider_id_prefix: provider_id::format(SCHEME, ""),
            limits: USER_DATA_LIMITS,
        }))
    }

    fn same_server(&self, one: &Value, other: &Value) -> bool {
        // Most are equal, which is much cheaper to tell.
        if one == other {
            return true;
        }
        match (decode(one), decode(other)) {
            (Ok(one), Ok(other)) => spec::same_server(&one, &other),
            _ => false,
        }
    }

    fn may_cut_off(&self, spec: &Value, wanted: &Value) -> bool {
        let specs = decode(spec).ok().zip(decode(wanted).ok());
        specs.is_some_and(|(spec, wanted)| spec.filters_differ(&wanted))
    }

    async fn preview(
        &self,
        credentials: &cloud::Credentials,
        spec: &Value,
        identity: &Identity,
        vips: &Vips,
        count: u32,
    ) -> Result<Preview, Vec<Problem>> {
        let session = self
            .session(credentials)
            .await
            .map_err(|error| vec![Problem::new("", error)])?;
        let spec = decode(spec)?;
        let plan = resolve::with_fallbacks(&session, &spec, identity, vips).await?;
        let mut warnings = if count > 1 {
            spec.unshareable()
        } else {
            Vec::new()
        };
        for placement in 0..=spec.fallbacks.len() {
            let plan = resolve::resolve(&session, &spec, identity, vips, placement).await?;
            let warning = plan.lacks_root_disk().filter(|it| !warnings.contains(it));
            warnings.extend(warning);
        }
        let ignored = logins::ignored_keys(credentials).into_iter();
        warnings.extend(ignored.map(|warning| Problem::invalid("", warning)));
        // Machines wait for quota and run without their pools, so neither is an error.
        let shortage = Quota::new(self.timing)
            .forecast(&session, &Need::of(&plan), count)
            .await;
        warnings.extend(shortage.map(|error| Problem::new("", error)));
        for pool in resolve::pools(&session, &spec).await {
            warnings.extend(pool.map_or_else(|problems| problems, |it| Vec::from_iter(it.warning)));
        }
        warnings.extend_from_slice(&plan.warnings);
        Ok(Preview {
            resources: plan.resources(),
            image: Some(plan.image.id.clone()),
            warnings,
        })
    }

    async fn forget_lookups(&self, credentials: &cloud::Credentials) -> Result<()> {
        self.session(credentials).await?.forget_lookups();
        Ok(())
    }

    async fn size(&self, credentials: &cloud::Credentials, spec: &Value) -> Result<Size> {
        let spec = decode(spec).map_err(Problem::summarize)?;
        resolve::size(&self.session(credentials).await?, &spec)
            .await
            .map_err(Problem::summarize)
    }

    async fn decide(&self, request: &Request) -> Result<Decision> {
        let Request {
            identity, server, ..
        } = request;
        let claimed = server.provider_id.as_deref();
        // A providerID that cannot be OpenStack's is refused, unless the record knows better.
        if let (Some(id), None) = (claimed, &server.record)
            && (provider_id::cloud(id) != Some(SCHEME) || provider_id::server_id(id).is_none())
        {
            return Ok(Decision::refused(format!(
                "spec.providerID is {id:?}, but must read {SCHEME}:///<server ID>; correct or remove it"
            )));
        }
        let (session, kept) = self.session_of(&request.credentials, server).await?;
        let project = self.project(&session);
        let record = Record::open(server.record.as_ref())?;
        let location = Location {
            inventory: Arc::clone(&project.inventory),
            source: Arc::new(Servers(session.clone())),
            scope: logins::scope(&session),
            cluster_tag: spec::cluster_tag(&identity.namespace, &identity.cluster),
            claimed_id: claimed.map(|id| provider_id::server_id(id).unwrap_or(id)),
            provider_id_prefix: provider_id::format(SCHEME, ""),
            timing: self.timing,
        };
        let spec = decode(&request.spec).map_err(Problem::summarize);
        let placements = (0..).map_while(|index| spec.as_ref().ok()?.placement(index));
        let connection = Connection {
            inputs: Inputs {
                full_placements: placements.map(|it| project.is_full(&it)).collect(),
                spec_digest: spec_digest(&request.spec),
                matched_at: request.matched_at,
                vips: request.vips.addresses.clone(),
                spec,
            },
            session: session.clone(),
            project,
            reservation: None,
            known_volumes: Vec::new(),
        };
        let root_image = record.root_image.clone();
        let mut decision = lifecycle::decide(connection, request, record, location).await?;
        let report = &mut decision.report;
        report.events.extend(kept);
        if let Some(server) = report.server.as_mut().filter(|it| it.image.is_empty()) {
            Arc::make_mut(server).image = root_image;
        }
        if (decision.work.as_ref()).is_some_and(|work| work.purpose() == Purpose::Launch) {
            let ignored = logins::ignored_keys(&request.credentials).into_iter();
            (report.events).extend(ignored.map(|it| Event::warning("CredentialsKeyIgnored", it)));
        }
        if let (Some(server), Some(_)) = (&report.server, &report.provider_id) {
            report.node_labels = cloud_controller::node_labels(&session, server).await;
        }
        Ok(decision)
    }

    async fn extra_addresses(
        &self,
        credentials: &cloud::Credentials,
        server_id: &str,
    ) -> Result<Vec<IpAddr>> {
        let read =
            |session| async move { cloud_controller::extra_addresses(&session, server_id).await };
        let error = match async { read(self.session(credentials).await?).await }.await {
            Err(error) => error,
            found => return found,
        };
        // No record says which project the server is in. See `session_of`.
        read(self.former_session(credentials).await?.ok_or(error)?).await
    }

    async fn diagnose(&self, credentials: &cloud::Credentials) -> Vec<Finding> {
        doctor::diagnose(self, credentials).await
    }

    fn images(&self) -> Option<&dyn cloud::Images> {
        Some(self)
    }

    fn offerings(&self) -> Option<&dyn cloud::Offerings> {
        Some(self)
    }

    fn handover(&self) -> Option<&dyn cloud::Handover> {
        Some(self)
    }

    fn marked_resources(&self) -> &dyn cloud::MarkedResources {
        self
    }

    fn rebuilds(&self) -> Option<&dyn cloud::Rebuilds> {
        Some(self)
    }

    async fn console(
        &self,
        credentials: &cloud::Credentials,
        server: &ServerRef,
        lines: u32,
    ) -> Result<String> {
        let id = server_id(server)?;
        let (session, _) = self.session_of(credentials, server).await?;
        session.compute().console(&id, Some(lines)).await
    }

    async fn server(
        &self,
        credentials: &cloud::Credentials,
        server: &ServerRef,
    ) -> Result<Option<Instance>> {
        let id = server_id(server)?;
        let (session, _) = self.session_of(credentials, server).await?;
        Servers(session).get(&id).await
    }

    async fn set_power(
        &self,
        credentials: &cloud::Credentials,
        server: &ServerRef,
        power: Power,
    ) -> Result<()> {
        let id = server_id(server)?;
        let (session, _) = self.session_of(credentials, server).await?;
        session.compute().set_power(&id, power).await
    }
}

fn server_id(server: &ServerRef) -> Result<String> {
    let record = Record::open(server.record.as_ref())?;
    let claimed = (server.provider_id.as_deref()).and_then(provider_id::server_id);
    let id = record.server.id().or(claimed).map(str::to_owned);
    id.ok_or_else(|| Error::waiting("the Machine has no server yet"))
}

fn decode(spec: &Value) -> Result<Spec, Vec<Problem>> {
    Spec::decode(spec).map(|decoded| decoded.value)
}

fn secret_ref(secret: &SecretReference) -> SecretRef {
    let namespace = Some(secret.namespace.clone()).filter(|namespace| !namespace.is_empty());
    SecretRef {
        namespace,
        name: secret.name.clone(),
    }
}

fn spec_digest(spec: &Value) -> String {
    let hash = digest(&SHA256, spec.to_string().as_bytes());
    hash.as_ref()
        .iter()
        .take(8)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
