//! OpenStack's steps of the lifecycle. Each passes over every kind of [resource](super::resources).

use std::collections::BTreeMap;
use std::sync::Arc;

use cloud::lifecycle::{self, Backend, Effect, Outcome, Query, Search};
use cloud::{
    Class, Error, Event, Instance, InstanceState, Purpose, Reason, Request, Result, State,
    unless_gone,
};
use jiff::Timestamp;

use super::project::Project;
use super::quota::Reservation;
use super::record::{Discovery, Record};
use super::resources::port::ListPorts;
use super::resources::{Kind, discover, remove_all, sweep};
use super::servers::{Servers, mark_metadata};
use super::{create, edits};
use crate::client::{Session, is_unavailable};
use crate::spec::Spec;

pub(super) type Decider<'a> = lifecycle::Decider<'a, Connection>;
pub(super) type Executor = lifecycle::Executor<Connection>;
pub(super) type Step<T = Option<State>> = lifecycle::Step<Connection, T>;

pub(super) struct Connection {
    pub session: Session,
    pub project: Arc<Project>,
    pub inputs: Inputs,
    /// Quota that stays reserved if the effects succeed.
    pub reservation: Option<Reservation>,
    /// The IDs of the volumes that were recorded before the effects ran.
    pub known_volumes: Vec<String>,
}

pub(super) struct Inputs {
    /// A spec that is beyond use stops a create, and nothing else.
    pub spec: Result<Spec>,
    pub spec_digest: String,
    /// The cluster's virtual IPs.
    pub vips: Vec<String>,
    pub matched_at: Option<Timestamp>,
    /// For each placement, whether it was lately found to have no capacity.
    pub full_placements: Vec<bool>,
}

impl Connection {
    pub(super) fn spec(&self) -> Result<&Spec> {
        self.inputs.spec.as_ref().map_err(Error::clone)
    }

    /// Any server. `None` is a confirmed absence.
    pub(super) async fn server(&self, id: &str) -> Result<Option<Arc<Instance>>> {
        let source = Servers(self.session.clone());
        self.project.inventory.find(&source, id).await
    }
}

impl Backend for Connection {
    type Record = Record;
    type Inputs = Inputs;

    fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    async fn attached_to(
        &self,
        id: &str,
        record: &Record,
        request: &Request,
    ) -> Result<Option<String>> {
        let query = match record.ids(Kind::Port) {
            ids if ids.is_empty() => ListPorts("device_id", vec![id.to_owned()]),
            ids => ListPorts("id", ids),
        };
        let listed = query.fetch(self, request).await?;
        let bound = listed.ports.iter().find(|port| port.device_id == id);
        Ok(bound.map(|port| format!("port {}", port.id)))
    }

    fn create(decider: &mut Decider<'_>) -> Step<State> {
        create::next_step(decider)
    }

    /// Its ports are not bound until it has been built, so they are looked for later.
    fn adopt(decider: &mut Decider<'_>, server: &Instance) -> Step<()> {
        if decider.context.has_marked(server) {
            // The record is older than the server. What it names and is not attached is swept later.
            decider.record = Record {
                server: decider.record.server.clone(),
                ..Record::default()
            };
        }
        decider.record.discovery = Discovery::Pending;
        Ok(())
    }

    fn fail_attempt(decider: &mut Decider<'_>, fault: Error) -> State {
        create::fail_attempt(decider, fault)
    }

    fn maintain(decider: &mut Decider<'_>, server: &Instance) -> Step {
        edits::report_unapplied(decider);
        // Only then are its ports bound, and Nova willing to change it.
        let is_settled = server.is_running_or_stopped();
        if !decider.record.server.provisioned || !is_settled {
            return Ok(None);
        }
        discover(decider, server)?;
        mark(decider, server);
        tag_again(decider, server);
        // Those effects write tags and metadata too, so an edit waits for them.
        let failed_edit = match decider.working() {
            None => edits::apply(decider, server)?,
            Some(_) => None,
        };
        // Backwards, so that an error of one kind stops only those that the others build on.
        let mut state = None;
        for kind in Kind::ALL.iter().rev() {
            state = kind.handler().maintain(decider, server)?.or(state);
        }
        Ok(failed_edit.or(decider.working()).or(state))
    }

    fn release(decider: &mut Decider<'_>, server: &Instance) -> Step {
        discover(decider, server)?;
        let mut state = None;
        for kind in Kind::ALL {
            state = state.or(kind.handler().release(decider, server)?);
        }
        Ok(state)
    }

    fn delete_server(decider: &mut Decider<'_>, server: &Instance) -> Option<State> {
        let (id, purge) = (
            server.id.clone(),
            server.state == InstanceState::Recoverable,
        );
        decider.act(Purpose::Remove, DeleteServer { id, purge });
        None
    }

    fn remove_resources(decider: &mut Decider<'_>, search: Search) -> Step {
        remove_all(decider, search)
    }

    fn sweep(decider: &mut Decider<'_>) -> Step {
        sweep(decider)
    }

    fn before_effects(&mut self, request: &Request, outcome: &mut Outcome<Self>) {
        outcome
            .report
            .region
            .clone_from(&self.session.account().region);
        self.session = self.session.in_lane(request.lane(outcome.purpose));
        let full = outcome
            .full_placement
            .and_then(|index| self.spec().ok()?.placement(index));
        full.inspect(|placement| self.project.found_full(placement));

        self.known_volumes = outcome.record.ids(Kind::Volume);

        // Quota stays reserved only while the Machine gets nearer to its server.
        let reservation = self.project.quota.reservation(&request.identity.uid);
        let on_its_way = [Reason::Creating, Reason::Settling, Reason::Booting];
        match (&outcome.report.state, outcome.purpose) {
            _ if outcome.record.server.provisioned => reservation.spend(),
            _ if outcome.record.quota_refusal.is_some() => reservation.refused(),
            (_, Purpose::Prepare | Purpose::Launch) => self.reservation = Some(reservation),
            (State::Waiting(wait), _) if on_its_way.contains(&wait.reason) => reservation.keep(),
            _ => {}
        }
    }

    fn after_effects(self, record: &mut Record, purpose: Purpose, error: Option<&Error>) {
        for id in record.ids(Kind::Volume) {
            if !self.known_volumes.contains(&id) {
                self.project.busy_volumes.created(&id);
            }
        }
        match (error, purpose) {
            (None, Purpose::Launch) => self.reservation.into_iter().for_each(Reservation::accepted),
            (None, _) => self.reservation.into_iter().for_each(Reservation::keep),
            (Some(error), Purpose::Prepare | Purpose::Launch) => match error.class {
                Class::Quota => {
                    self.reservation.into_iter().for_each(Reservation::refused);
                    let pause = self.project.timing.full_list_interval;
                    record.refused_by_quota(error, cloud::after(Timestamp::now(), pause));
                }
                // What was refused may have been replaced under its name.
                Class::Waiting => self.session.forget_lookups(),
                _ => {}
            },
            _ => {}
        }
    }
}

fn mark(decider: &mut Decider<'_>, server: &Instance) {
    let context = decider.context;
    // Discovery goes by the old mark.
    if context.has_marked(server) || server.locked || decider.record.discovery == Discovery::Pending
    {
        return;
    }
    let effect = MarkServer {
        id: server.id.clone(),
        metadata: mark_metadata(context.identity),
        tag: (!server.has_tag(context.cluster_tag)).then(|| context.cluster_tag.to_owned()),
    };
    decider.act(Purpose::Maintain, effect);
}

/// Some clouds take no tags in a create. Lists go by the cluster's tag, so a server without it has
/// to be read by ID each time.
fn tag_again(decider: &mut Decider<'_>, server: &Instance) {
    let context = decider.context;
    let lacks_tags = context.has_marked(server) && !server.has_tag(context.cluster_tag);
    if let Ok(spec) = &decider.inputs.spec
        && lacks_tags
        && !server.locked
        && !decider.record.was_tagged_again
    {
        let tags = spec.server_tags(context.cluster_tag);
        decider.act(Purpose::Maintain, TagServer(server.id.clone(), tags));
    }
}

#[derive(Debug)]
struct TagServer(String, Vec<String>);

impl Effect<Connection> for TagServer {
    async fn run(self, executor: &Executor) -> Result<()> {
        let (Self(id, tags), nova) = (self, executor.backend.session.compute());
        let tagged = futures::future::try_join_all(tags.iter().map(|tag| nova.add_tag(&id, tag)));
        let tagged = tagged.await;
        executor.backend.project.inventory.changed(&id);
        match tagged {
            Err(error) if is_unavailable(&error) => {
                let message = format!(
                    "Server {id} has no tags, so it costs a request at every full list: {error}"
                );
                executor.event(Event::warning("TagsRefused", message));
            }
            other => drop(other?),
        }
        executor.record.lock().was_tagged_again = true;
        Ok(())
    }
}

#[derive(Debug)]
struct MarkServer {
    id: String,
    metadata: BTreeMap<String, String>,
    tag: Option<String>,
}

impl Effect<Connection> for MarkServer {
    async fn run(self, executor: &Executor) -> Result<()> {
        let nova = executor.backend.session.compute();
        let marked = async {
            if let Some(tag) = &self.tag {
                nova.add_tag(&self.id, tag).await?;
            }
            nova.merge_metadata(&self.id, &self.metadata).await
        };
        let marked = marked.await;
        executor.backend.project.inventory.changed(&self.id);
        marked
    }
}

#[derive(Debug)]
struct DeleteServer {
    id: String,
    purge: bool,
}

impl Effect<Connection> for DeleteServer {
    async fn run(self, executor: &Executor) -> Result<()> {
        let Connection {
            session, project, ..
        } = &executor.backend;
        let reply = if self.purge {
            session.compute().force_delete_server(&self.id).await
        } else {
            session.compute().delete_server(&self.id).await
        };
        match reply {
            Ok(()) => project.inventory.deleting(&self.id),
            // Gone, locked or in another state than we thought.
            Err(_) => project.inventory.changed(&self.id),
        }
        if unless_gone(reply)?.is_some() {
            executor.deletion_accepted(&self.id);
        }
        Ok(())
    }
}
