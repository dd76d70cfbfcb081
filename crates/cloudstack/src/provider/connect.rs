//! From a request to the project in which its Machine lives, and into the lifecycle.

use std::sync::Arc;

use cloud::lifecycle::{self, Location, Record as _};
use cloud::{Decision, Error, Request, Result, Scope, unless_gone};

use super::backend::{Connection, Inputs};
use super::record::Record;
use super::{CloudStack, Vms};
use crate::client::Job;
use crate::instance::tag_text;
use crate::provider_id::ProviderId;
use crate::session::{Project, Session};
use crate::spec::{CLUSTER_TAG, Spec};

impl CloudStack {
    pub(super) async fn next_step(&self, request: &Request) -> Result<Decision> {
        let mut record = Record::open(request.server.record.as_ref())?;
        let claimed = request.server.provider_id.as_deref();
        let session = self.sessions.open(&request.credentials).await?;
        let claimed = match claimed.map(|text| claimed_id(&session, text)).transpose() {
            Ok(id) => id,
            // The lifecycle warns of a providerID that was changed.
            Err(_) if record.server.id().is_some() => claimed.map(|text| ProviderId {
                home: None,
                vm: text.into(),
            }),
            Err(error) if record.has_begun() => return Err(error),
            Err(refusal) => return Ok(Decision::refused(refusal.message)),
        };
        let project = project_of(&session, request, &record, claimed.as_ref()).await?;
        if let Some(id) = claimed.as_ref().filter(|_| !record.has_begun())
            && let Some(vm) = project.client.vm(&id.vm).await?
            && !project.owns(&vm).await?
        {
            let message = format!("VM {} does not belong to {}", vm.id, project.describe());
            return Ok(Decision::refused(message));
        }
        let (inventory, disks) = self.shared(&project);
        record.project_id.clone_from(&project.id);

        let mut last_job = match &record.last_job {
            Some(last) => unless_gone(project.client.job(&last.id).await)?,
            None => None,
        };
        let is_expunge_denied = match &last_job {
            Some(Job::Failed(error)) => session.note_denial(error).await,
            _ => false,
        };
        if last_job
            .take_if(|job| is_expunge_denied || *job == Job::Done)
            .is_some()
        {
            record.server.id().inspect(|id| inventory.changed(id));
        }
        if is_expunge_denied {
            record.server.deletion_refused();
        }
        if last_job.is_none() {
            record.last_job = None;
        }
        let location = Location {
            inventory: Arc::clone(&inventory),
            source: Arc::new(Vms(project.clone())),
            scope: Scope {
                project: project.owner.clone(),
                region: String::new(),
            },
            cluster_tag: tag_text(CLUSTER_TAG, &request.identity.cluster),
            claimed_id: claimed.as_ref().map(|id| id.vm.as_str()),
            provider_id_prefix: project.provider_id(""),
            timing: self.timing,
        };
        let spec = Spec::decode(&request.spec).ok().map(|it| it.value);
        let has_data_disk = spec.as_ref().is_some_and(|it| it.data_disk.is_some());
        let connection = Connection {
            project,
            inventory,
            disks,
            inputs: Inputs {
                spec,
                has_data_disk,
                last_job,
            },
        };
        lifecycle::decide(connection, request, record, location).await
    }
}

fn claimed_id(session: &Session, text: &str) -> Result<ProviderId> {
    let (id, own): (ProviderId, _) = (text.parse()?, &session.environment.name);
    match id.home.as_ref().filter(|home| home.environment != *own) {
        Some(home) => Err(Error::invalid(format!(
            "the providerID is in environment {:?}, but the provider spec is for {own:?}",
            home.environment
        ))),
        None => Ok(id),
    }
}

/// What was recorded wins, so that no edit of spec or Secret makes a Machine look elsewhere.
async fn project_of(
    session: &Arc<Session>,
    request: &Request,
    record: &Record,
    claimed: Option<&ProviderId>,
) -> Result<Project> {
    if record.has_begun() {
        return session
            .project(record.project_id.as_deref().unwrap_or_default())
            .await;
    }
    match claimed.and_then(|id| id.home.as_ref()) {
        Some(home) => session.project(&home.project).await,
        None => {
            session
                .project_or_default(&Spec::only(&["project"], &request.spec)?.project)
                .await
        }
    }
}
