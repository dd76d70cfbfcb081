//! CloudStack's steps of the lifecycle. One deploy makes the VM, its NICs and its data disk.

use std::sync::Arc;

use cloud::lifecycle::{self, Backend, Effect, Outcome, Search};
use cloud::{
    Batch, Class, Error, Failure, Instance, InstanceState, Inventory, Purpose, Removal, Request,
    Result, State,
};

use super::record::{DataDisk, Record};
use super::vm::{Change, ReadJob, ResolveSpec};
use super::{disk, tags};
use crate::client::{Job, Volume};
use crate::session::Project;
use crate::spec::Spec;

pub(super) type Decider<'a> = lifecycle::Decider<'a, Connection>;
pub(super) type Executor = lifecycle::Executor<Connection>;
pub(super) type Step<T = Option<State>> = lifecycle::Step<Connection, T>;

pub(super) struct Connection {
    pub project: Project,
    pub inventory: Arc<Inventory>,
    /// The project's disks.
    pub disks: Arc<Batch<(), Vec<Volume>>>,
    pub inputs: Inputs,
}

#[derive(Default)]
pub(super) struct Inputs {
    /// Decoded, and perhaps not valid.
    pub spec: Option<Spec>,
    /// Whether the spec asks for one.
    pub has_data_disk: bool,
    /// How the recorded job stands, unless it has succeeded.
    pub last_job: Option<Job>,
}

impl Backend for Connection {
    type Record = Record;
    type Inputs = Inputs;

    fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    async fn attached_to(&self, id: &str, _: &Record, _: &Request) -> Result<Option<String>> {
        let mut disks = self.project.client.disks_of(id).await?.into_iter();
        Ok(disks
            .find(Volume::is_in_use)
            .map(|disk| format!("volume {}", disk.id)))
    }

    fn create(decider: &mut Decider<'_>) -> Step<State> {
        // What an earlier attempt made.
        if let Some(state) = disk::await_unseen_vm(decider)? {
            return Ok(state);
        }
        if let Some(state) = disk::remove(decider)? {
            return Ok(state);
        }
        let plan = match decider.try_ask(ResolveSpec)? {
            Err(error) if error.class == Class::Invalid => {
                return Ok(State::Failed(Failure::InvalidConfiguration, error));
            }
            plan => plan?,
        };
        decider.begin_attempt();
        tags::record_spec(decider);
        decider.record.data_disk = plan.spec.data_disk.as_ref().map(|_| DataDisk::default());
        decider.act(Purpose::Launch, Change::Deploy(Box::new(plan.clone())));
        Ok(State::Working)
    }

    fn adopt(decider: &mut Decider<'_>, server: &Instance) -> Step<()> {
        decider.record.deploy_job = None;
        disk::adopt(decider, server)
    }

    /// The inventory follows every boot, so the job is asked only about one that has come to a halt.
    fn build_fault(decider: &mut Decider<'_>, server: &Instance) -> Step<Option<Error>> {
        disk::find(decider, server)?;
        let Instance {
            id, status, state, ..
        } = server;
        let has_halted = matches!(state, InstanceState::Broken | InstanceState::Stopped);
        let is_failing = has_halted && !decider.record.server.provisioned;
        let with_state = |fault: Error| fault.context(format_args!("VM {id} is {status}"));
        let Some(job) = decider.record.deploy_job.clone().filter(|_| is_failing) else {
            let words = decider.record.deploy_error.as_ref();
            let words = words.filter(|_| is_failing && *state == InstanceState::Broken);
            return Ok(words.map(Error::transient).map(with_state));
        };
        match decider.ask(ReadJob(job.clone()))? {
            Some(Job::Failed(fault)) => Ok(Some(with_state(fault.clone()))),
            // The VM turns to `Error` a moment before its job ends.
            Some(Job::Pending) if *state == InstanceState::Broken => Err(Error::transient(
                format!("VM {id} is in Error, and job {job} has yet to say why"),
            )
            .into()),
            _ => Ok(None),
        }
    }

    fn fail_attempt(_: &mut Decider<'_>, fault: Error) -> State {
        match fault.class {
            Class::NoCapacity | Class::Quota => {
                State::Failed(Failure::InsufficientResources, fault)
            }
            _ => State::Failed(Failure::CreateError, fault),
        }
    }

    fn maintain(decider: &mut Decider<'_>, server: &Instance) -> Step {
        if decider.record.server.provisioned {
            (decider.record.deploy_job, decider.record.deploy_error) = (None, None);
        }
        tags::report_unapplied(decider);
        let failure = if !decider.context.has_marked(server) {
            when_idle(decider, Purpose::Maintain, Change::Mark(server.id.clone()))
        } else if let Some(change) = disk::maintain(decider) {
            when_idle(decider, Purpose::Maintain, change)
        } else {
            return tags::maintain(decider, server);
        };
        Ok(failure.or(tags::while_edited(decider)))
    }

    fn release(decider: &mut Decider<'_>, server: &Instance) -> Step {
        disk::find(decider, server)?;
        let removal = decider.record.server.removal(decider.context, server);
        let (Removal::Await(_, until), Some(Job::Failed(error))) =
            (removal, &decider.inputs.last_job)
        else {
            return Ok(None);
        };
        let error = error.clone().context("cannot destroy the VM");
        Ok(Some(decider.wait(error.into(), until)))
    }

    fn delete_server(decider: &mut Decider<'_>, server: &Instance) -> Option<State> {
        let destroy = Change::Destroy(server.id.clone());
        // The driver repeats these two requests without any pause.
        let is_duplicate = decider.record.server.id() != Some(&server.id);
        if is_duplicate || server.state == InstanceState::Recoverable {
            return when_idle(decider, Purpose::Remove, destroy);
        }
        decider.act(Purpose::Remove, destroy);
        None
    }

    fn remove_resources(decider: &mut Decider<'_>, _: Search) -> Step {
        disk::remove(decider)
    }

    fn sweep(decider: &mut Decider<'_>) -> Step {
        disk::sweep(decider)
    }

    fn before_effects(&mut self, request: &Request, outcome: &mut Outcome<Self>) {
        if let Some(server) = &outcome.report.server {
            outcome.report.region = self.project.region(&server.zone);
        }
        self.project.client = self.project.client.in_lane(request.lane(outcome.purpose));
    }
}

/// One job at a time, and a pause after one that failed, for which it gives the state to report.
pub(super) fn when_idle(
    decider: &mut Decider<'_>,
    purpose: Purpose,
    change: impl Effect<Connection>,
) -> Option<State> {
    let (ready_at, state) = match (&decider.record.last_job, &decider.inputs.last_job) {
        _ if decider.working().is_some() => return None,
        (Some(last), Some(Job::Failed(error))) => {
            let error = error.clone().context(format_args!("job {}", last.id));
            let retry_at = cloud::after(last.started, decider.context.timing.full_list_interval);
            (retry_at, Some(State::Waiting(error.into())))
        }
        (Some(_), Some(_)) => (decider.next_poll(), None),
        _ => (decider.context.now, None),
    };
    if ready_at <= decider.context.now {
        decider.act(purpose, change);
    } else {
        decider.requeue(Some(ready_at));
    }
    state
}
