//! From nothing to a server: its resources first, then one numbered attempt.
//!
//! An attempt that cannot succeed is rolled back: everything made for it is removed, and the Machine
//! starts again. That one path serves quota waits, fallbacks, an edited spec and unknown outcomes.

use api::names::ATTEMPT_KEY;
use cloud::lifecycle::{Effect, Query, Record as _, Search};
use cloud::{
    Class, Error, Event, Failure, Instance, Problem, Purpose, Reason, Request, Result, State, Wait,
};
use jiff::Timestamp;

use super::backend::{Connection, Decider, Executor, Step};
use super::edits;
use super::quota::Need;
use super::record::Progress;
use super::resources::{Kind, remove_all, settle, warn};
use super::servers::mark_metadata;
use crate::client::compute::{BlockDevice, NewServer};
use crate::resolve::{self, Disk, Group, Plan};

pub(super) fn next_step(decider: &mut Decider<'_>) -> Step<State> {
    let record = &mut decider.record;
    if record.spec_digest != decider.inputs.spec_digest {
        // The spec was edited, so what was made or tried for the old one is void.
        record.placement = 0;
        if !record.resources.is_empty() {
            record.roll_back();
        }
    }
    if record.is_rolling_back() {
        let state = finish_rollback(decider)?;
        return Ok(await_quota(decider).unwrap_or(state));
    }
    if let Some(state) = await_quota(decider) {
        return Ok(state);
    }
    skip_full_placements(decider);
    let plan = match decider.try_ask(ResolveSpec(decider.record.placement))? {
        Err(error) if matches!(error.class, Class::Invalid | Class::NoCapacity) => {
            return Ok(fail_attempt(decider, error));
        }
        plan => plan?,
    };
    if decider.record.resources.is_empty() {
        if let Some(shortage) = decider.ask(ReserveQuota(Need::of(plan)))? {
            return Ok(decider.wait(shortage.clone(), Some(decider.next_list())));
        }
        record_names(decider, plan)?;
    }
    if let Some(state) = settle(decider)? {
        return Ok(state);
    }
    for kind in Kind::ALL {
        kind.handler().create(decider, plan);
    }
    if decider.working().is_none() {
        for kind in Kind::ALL {
            if let Some(state) = kind.handler().check(decider)?.or(decider.working()) {
                return Ok(state);
            }
        }
        launch(decider, plan);
    }
    Ok(State::Waiting(Wait::new(
        Reason::Creating,
        "the server is being created",
    )))
}

fn finish_rollback(decider: &mut Decider<'_>) -> Step<State> {
    if let Some(state) = remove_all(decider, Search::Recorded)? {
        return Ok(state);
    }
    let record = &mut decider.record;
    record.progress = Progress::Forward;
    record.resources.clear();
    // With nothing left there, the Machine is free to move to another project.
    record.server.scope = None;
    Ok(decider.decide_again())
}

fn await_quota(decider: &mut Decider<'_>) -> Option<State> {
    let refusal = &mut decider.record.quota_refusal;
    refusal.take_if(|refusal| refusal.retry_at <= decider.context.now);
    let refusal = refusal.clone()?;
    let wait = Wait {
        request_id: refusal.request_id,
        ..Wait::new(Reason::WaitingForQuota, refusal.message)
    };
    Some(decider.wait(wait, Some(refusal.retry_at)))
}

/// The last placement is tried however full it was, so that the Machine gets an answer.
fn skip_full_placements(decider: &mut Decider<'_>) {
    let (record, full) = (&mut decider.record, &decider.inputs.full_placements);
    let is_skipped = |index: usize| index + 1 < full.len() && full.get(index) == Some(&true);
    while record.resources.is_empty() && is_skipped(record.placement) {
        record.placement += 1;
    }
}

fn record_names(decider: &mut Decider<'_>, plan: &Plan) -> Step<()> {
    for kind in Kind::ALL {
        // A list that was stored halfway would pass for the whole.
        let named = kind.handler().name_resources(decider, plan);
        named.inspect_err(|_| decider.record.resources.clear())?;
    }
    plan.warnings.iter().for_each(|it| warn(decider, it));
    let record = &mut decider.record;
    record.spec_digest.clone_from(&decider.inputs.spec_digest);
    record.root_image = match plan.server.image_id {
        Some(_) => String::new(),
        None => plan.image.id.clone(),
    };
    record.server.set_scope(decider.context.scope);
    Ok(())
}

fn launch(decider: &mut Decider<'_>, plan: &Plan) {
    let attempt = decider.begin_attempt();
    edits::record_spec(decider, Some(plan));
    let id = |kind, name: &str| Some(decider.record.resource(kind, name)?.id()?.to_owned());
    let block_device = |Disk { mapping, volume }: &Disk| match volume {
        Some(name) => BlockDevice {
            uuid: id(Kind::Volume, name),
            ..mapping.clone()
        },
        None => mapping.clone(),
    };
    let ports = plan
        .ports
        .iter()
        .filter_map(|it| id(Kind::Port, &it.request.name));
    let mut server = NewServer {
        port_ids: ports.collect(),
        block_devices: plan.disks.iter().map(block_device).collect(),
        ..plan.server.clone()
    };
    server
        .metadata
        .extend(mark_metadata(decider.context.identity));
    server
        .metadata
        .insert(ATTEMPT_KEY.into(), attempt.to_string());
    decider.act(Purpose::Launch, CreateServer(server, plan.group.clone()));
}

/// Gives up on everything made so far. The next decision removes it.
pub(super) fn roll_back(decider: &mut Decider<'_>) -> State {
    decider.record.roll_back();
    decider.decide_again()
}

/// What follows a definite answer that this attempt cannot yield a server.
pub(super) fn fail_attempt(decider: &mut Decider<'_>, fault: Error) -> State {
    let placement = decider.record.placement;
    match fault.class {
        Class::Quota => {
            let retry_at = decider.after(decider.context.timing.full_list_interval);
            decider.record.refused_by_quota(&fault, retry_at);
        }
        Class::NoCapacity => {
            decider.full_placement = Some(placement);
            if placement.saturating_add(1) >= decider.inputs.full_placements.len() {
                return State::Failed(Failure::InsufficientResources, fault);
            }
            decider.record.placement += 1;
            decider.event(Event::normal(
                "FallingBack",
                format!("Trying fallbacks[{placement}]"),
            ));
        }
        Class::Invalid => return State::Failed(Failure::InvalidConfiguration, fault),
        _ => return State::Failed(Failure::CreateError, fault),
    }
    roll_back(decider);
    State::Waiting(fault.into())
}

/// The plan for this placement.
#[derive(Debug, PartialEq)]
pub(super) struct ResolveSpec(pub usize);

impl Query<Connection> for ResolveSpec {
    type Answer = Plan;

    async fn fetch(&self, cloud: &Connection, request: &Request) -> Result<Plan> {
        let Request { identity, vips, .. } = request;
        let plan = resolve::resolve(&cloud.session, cloud.spec()?, identity, vips, self.0).await;
        plan.map_err(Problem::summarize)
    }
}

/// Gives a wait if the quotas have no room for this. The reservation is only in memory.
#[derive(Debug, PartialEq)]
pub(super) struct ReserveQuota(Need);

impl Query<Connection> for ReserveQuota {
    type Answer = Option<Wait>;

    async fn fetch(&self, cloud: &Connection, request: &Request) -> Result<Option<Wait>> {
        let (quota, uid) = (&cloud.project.quota, &request.identity.uid);
        let admission = quota.admit(&cloud.session, uid, &self.0, &request.wake);
        Ok(admission.await)
    }
}

#[derive(Debug)]
struct CreateServer(NewServer, Option<Group>);

impl Effect<Connection> for CreateServer {
    async fn run(self, executor: &Executor) -> Result<()> {
        executor.finish_attempt(self.send(executor).await)
    }
}

impl CreateServer {
    async fn send(self, executor: &Executor) -> Result<String> {
        let Self(mut server, group) = self;
        let Connection {
            session, project, ..
        } = &executor.backend;
        server.user_data = executor.user_data.as_ref().map(|it| it.encoded().into());
        server.server_group_id = match group {
            Some(Group::Existing { id, .. }) => Some(id),
            Some(Group::New { name, policy }) => {
                Some(project.server_group(session, &name, policy).await?)
            }
            None => None,
        };
        let id = session.compute().create_server(&server).await?;
        project.inventory.created(Instance {
            id: id.clone(),
            name: server.name,
            status: "BUILD".into(),
            created: Timestamp::now(),
            mark: Some(executor.identity.mark()),
            ..Instance::default()
        });
        Ok(id)
    }
}
