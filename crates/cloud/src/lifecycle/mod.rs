//! One server's lifecycle, the same on every cloud.
//!
//! [`decide`] observes the Machine's server, and runs the [`driver`] on it. The driver owns the
//! order of things: ownership, create attempts, boot and deletion. For each step it calls the
//! cloud's [`Backend`], which may ask for facts ([`Query`]) and queue changes ([`Effect`]).

mod applied;
mod decider;
mod digests;
pub mod driver;
mod effect;
mod query;
mod record;

use std::sync::Arc;

pub use self::applied::{Applied, Diff};
pub use self::decider::{Decider, Outcome, Situation, Step, Stop};
pub use self::digests::{Digests, fingerprint, without_empty};
pub use self::effect::{AnyEffect, Effect, Executor};
pub use self::query::{AnyQuery, Facts, Query};
pub use self::record::Record;
use crate::{
    Decision, Error, Goal, Instance, Inventory, Observed, OwnershipContext, Purpose, Request,
    Result, Scope, Source, State, Timing, Witnesses,
};

/// What is particular to a cloud. A value is a connection, made for one decision.
///
/// The steps take no `self`, and so can do no I/O. One that returns `Some(state)` holds the Machine
/// in that state, and is called again by the next decision.
pub trait Backend: Send + Sync + Sized + 'static {
    type Record: Record;
    /// What the steps know without asking, such as the decoded spec.
    type Inputs;

    fn inputs(&self) -> &Self::Inputs;

    /// The second witness to a server's loss: something that is still attached to it, according to
    /// another service than the one that keeps servers.
    fn attached_to(
        &self,
        server_id: &str,
        record: &Self::Record,
        request: &Request,
    ) -> impl Future<Output = Result<Option<String>>> + Send;

    /// Makes what the server needs, and then the server, under [`Decider::begin_attempt`].
    fn create(decider: &mut Decider<'_, Self>) -> Step<Self, State>;

    /// Takes over what belongs to a server that the Machine did not make.
    fn adopt(decider: &mut Decider<'_, Self>, server: &Instance) -> Step<Self, ()>;

    /// Why the build failed, where the server itself does not show that.
    fn build_fault(_: &mut Decider<'_, Self>, _server: &Instance) -> Step<Self, Option<Error>> {
        Ok(None)
    }

    /// Fails the Machine, or arranges another attempt.
    fn fail_attempt(decider: &mut Decider<'_, Self>, fault: Error) -> State;

    /// Keeps a server, and what belongs to it, as the spec wants them.
    fn maintain(decider: &mut Decider<'_, Self>, server: &Instance) -> Step<Self>;

    /// Does what must come before the server's deletion.
    fn release(decider: &mut Decider<'_, Self>, server: &Instance) -> Step<Self>;

    /// Queues the deletion of the Machine's server or of a duplicate.
    fn delete_server(decider: &mut Decider<'_, Self>, server: &Instance) -> Option<State>;

    /// Removes what was made for a server that no longer exists.
    fn remove_resources(decider: &mut Decider<'_, Self>, search: Search) -> Step<Self>;

    /// Ends a deletion: looks for what has the Machine's mark and is not recorded, and removes it.
    fn sweep(decider: &mut Decider<'_, Self>) -> Step<Self>;

    /// Takes note of a decision, before its effects run.
    fn before_effects(&mut self, request: &Request, outcome: &mut Outcome<Self>);

    /// Takes note of how the effects went.
    fn after_effects(self, _record: &mut Self::Record, _: Purpose, _error: Option<&Error>) {}
}

/// How far the deletion of a Machine looks for its resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    Recorded,
    /// Also what an earlier provider left under the Machine's name.
    ByName,
}

/// Where a Machine's server is looked for.
pub struct Location<'a> {
    pub inventory: Arc<Inventory>,
    pub source: Arc<dyn Source>,
    pub scope: Scope,
    pub cluster_tag: String,
    /// The server that `spec.providerID` names.
    pub claimed_id: Option<&'a str>,
    /// What precedes a server's ID in a providerID.
    pub provider_id_prefix: String,
    pub timing: Timing,
}

/// The body of [`Provider::decide`](crate::Provider::decide).
pub async fn decide<B: Backend>(
    mut backend: B,
    request: &Request,
    mut record: B::Record,
    location: Location<'_>,
) -> Result<Decision>
where
    B::Inputs: Sync,
{
    let inventory = location.inventory;
    let context = OwnershipContext {
        identity: &request.identity,
        cluster_tag: &location.cluster_tag,
        claimed_id: location.claimed_id,
        scope: &location.scope,
        consent: &request.consent,
        peers: &*request.peers,
        timing: &location.timing,
        now: request.now,
    };
    let server = record.server().clone();
    let (source, created, wake) = (location.source, request.machine_created, &request.wake);
    let observe = || inventory.observe(Arc::clone(&source), &server, &context, created, wake);
    let mut observed = observe().await?;
    if let (None, Some(id)) = (&observed.by_id, server.needs_witnesses(&context)) {
        let attached = backend.attached_to(id, &record, request).await?;
        let mut lists_none = false;
        // A deletion that the cloud accepted is reason enough for it not to know the server.
        if !server.was_deleted() {
            lists_none = inventory.look_again(&*source, id).await?;
            observed = observe().await?;
        }
        observed.witnesses = Witnesses {
            attached,
            lists_none,
        };
    }
    // A create that reached the cloud twice may have been refused only the second time.
    if request.goal == Goal::Remove && server.attempt.number > 0 && server.id().is_none() {
        inventory.list_all(&*source).await?;
        let witnesses = observed.witnesses;
        observed = Observed {
            witnesses,
            ..observe().await?
        };
    }
    let situation = Situation {
        observed: &observed,
        context,
        goal: request.goal,
        provider_id_prefix: &location.provider_id_prefix,
        inputs: backend.inputs(),
    };
    let mut facts = Facts::default();
    let mut outcome = loop {
        match driver::run(&situation, &record, &facts) {
            Ok(outcome) => break outcome,
            Err(query) => query.answer(&backend, request, &mut facts).await,
        }
    };
    inventory.set_in_flux(&request.identity.uid, outcome.is_in_flux);
    backend.before_effects(request, &mut outcome);
    Ok(effect::decision(
        backend,
        request,
        outcome,
        location.provider_id_prefix,
    ))
}
