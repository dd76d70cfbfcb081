//! What is asked about a Machine's VM, and the changes that are made to it.

use std::collections::BTreeMap;

use cloud::lifecycle::{Effect, Query};
use cloud::{Class, Error, Mark, Problem, Request, Result, unless_gone};

use super::Vms;
use super::backend::{Connection, Executor};
use crate::client::{Client, Job, Vm, Volume};
use crate::plan::Plan;
use crate::session::Session;
use crate::spec::{Spec, name_problem};

#[derive(Debug, PartialEq)]
pub(super) struct ResolveSpec;

impl Query<Connection> for ResolveSpec {
    type Answer = Plan;

    async fn fetch(&self, cloud: &Connection, request: &Request) -> Result<Plan> {
        if let Some(problem) = name_problem(&request.identity.name) {
            return Err(problem.into());
        }
        let spec = Spec::checked(&request.spec).map_err(Problem::summarize)?;
        let plan = Plan::resolve(&cloud.project, spec).await;
        plan.map_err(Problem::summarize)
    }
}

/// Whether the cloud shows a VM that is in no list yet. If so, the next decision observes it.
#[derive(Debug, PartialEq)]
pub(super) struct FindVm(pub String);

impl Query<Connection> for FindVm {
    type Answer = bool;

    async fn fetch(&self, cloud: &Connection, _: &Request) -> Result<bool> {
        let source = Vms(cloud.project.clone());
        Ok(cloud.inventory.find(&source, &self.0).await?.is_some())
    }
}

/// How the deploy's job stands, while the cloud remembers it.
#[derive(Debug, PartialEq)]
pub(super) struct ReadJob(pub String);

impl Query<Connection> for ReadJob {
    type Answer = Option<Job>;

    async fn fetch(&self, cloud: &Connection, _: &Request) -> Result<Option<Job>> {
        unless_gone(cloud.project.client.job(&self.0).await)
    }
}

#[derive(Debug)]
pub(super) enum Change {
    Deploy(Box<Plan>),
    /// Puts this Machine's mark on a VM that it adopted.
    Mark(String),
    Tag(String, BTreeMap<String, String>),
    /// Removes the tags with these keys.
    Untag(String, Vec<String>),
    Destroy(String),
}

impl Effect<Connection> for Change {
    async fn run(self, executor: &Executor) -> Result<()> {
        let client = &executor.backend.project.client;
        match self {
            Self::Deploy(plan) => return deploy(executor, &plan).await,
            Self::Destroy(id) => return destroy(executor, &id).await,
            Self::Mark(id) => {
                if let Some(vm) = client.vm(&id).await? {
                    let name = executor.identity.mark().append_to(&vm.display_name);
                    client.set_display_name(&id, &name).await?;
                }
                executor.backend.inventory.changed(&id);
            }
            Self::Tag(id, tags) => follow(executor, &id, client.tag("UserVm", &id, &tags).await)?,
            Self::Untag(id, keys) => {
                follow(executor, &id, client.untag("UserVm", &id, &keys).await)?
            }
        }
        Ok(())
    }
}

/// Without a job to ask, only the VM can tell what came of the request.
fn follow(executor: &Executor, vm: &str, job: Result<String>) -> Result<()> {
    let job = job.inspect_err(|_| executor.backend.inventory.changed(vm))?;
    executor.record.lock().follow(job);
    Ok(())
}

async fn deploy(executor: &Executor, plan: &Plan) -> Result<()> {
    let project = &executor.backend.project;
    let user_data = (executor.user_data.as_ref())
        .map(|data| data.encoded().replace(['\r', '\n'], ""))
        .filter(|data| !data.is_empty());
    let command = plan.command(&project.client, &executor.identity);
    let accepted = project
        .client
        .start(&command.with_some("userdata", user_data))
        .await;
    if accepted
        .as_ref()
        .is_err_and(|error| error.class == Class::Waiting)
    {
        project.forget_lookups();
        // If the deploy arrived twice, the name is taken by the VM that it made the first time.
        let namesakes = project.client.vms_named(&executor.identity.name).await;
        let mark = Some(executor.identity.mark());
        let is_own = |vm: &Vm| !vm.is_destroyed() && Mark::find(&vm.display_name) == mark;
        if let Some(vm) = namesakes.into_iter().flatten().find(is_own) {
            return executor.finish_attempt(Ok(vm.id));
        }
    }
    let broken_off = accepted.as_ref().err();
    let broken_off = broken_off.filter(|error| error.outcome_unknown && error.code.is_some());
    executor.record.lock().deploy_error = broken_off.map(|error| error.message.clone());
    executor.record.lock().deploy_job = accepted.as_ref().ok().map(|it| it.jobid.clone());
    let nameless = || Error {
        outcome_unknown: true,
        ..Error::transient("the deploy was accepted, but no VM is named")
    };
    executor.finish_attempt(accepted.and_then(|accepted| accepted.id.ok_or_else(nameless)))
}

async fn destroy(executor: &Executor, id: &str) -> Result<()> {
    let Connection {
        project, inventory, ..
    } = &executor.backend;
    let record = executor.record.lock().clone();
    let is_own = |vm: &Vm, disk: &Volume| match record.disk_id() {
        Some(recorded) if record.server.id() == Some(id) => disk.id == recorded,
        _ => record.data_disk.is_some() && disk.was_deployed_at(vm.created),
    };
    match remove_vm(&project.session, &project.client, id, is_own).await? {
        None => inventory.changed(id),
        Some(job) => {
            executor.record.lock().follow(job);
            inventory.deleting(id);
            executor.deletion_accepted(id);
        }
    }
    Ok(())
}

/// Starts the job that takes a VM and its own disks as far as the keys may. `None` if it is gone.
///
/// Other disks, such as persistent volumes, are detached and kept.
pub(crate) async fn remove_vm(
    session: &Session,
    client: &Client,
    id: &str,
    is_own: impl Fn(&Vm, &Volume) -> bool,
) -> Result<Option<String>> {
    let Some(vm) = client.vm(id).await? else {
        return Ok(None);
    };
    // Asking to expunge without the right fails the job and leaves the VM running.
    let may_expunge = session.may_expunge().await?;
    unless_gone(match (vm.is_destroyed(), may_expunge) {
        (true, false) => return Ok(None),
        (true, true) => match client.expunge(id).await {
            Err(error) if session.note_denial(&error).await => return Ok(None),
            started => started,
        },
        (false, _) => {
            let disks = client.disks_of(id).await?;
            if disks.is_empty() && vm.state == "Running" {
                return Err(Error::transient(format!(
                    "VM {id} runs, but none of its disks is listed"
                )));
            }
            let own: Vec<_> = disks
                .into_iter()
                .filter(|disk| is_own(&vm, disk))
                .map(|disk| disk.id)
                .collect();
            client.destroy(id, may_expunge, &own).await
        }
    })
}
