//! The Machine controller: one server a Machine, from the finalizer's arrival to its removal.
//!
//! [`step`] says whether the cloud has a say at all. If so, [`reconcile`] runs the stages.

mod concurrency;
mod execute;
mod failure;
mod finish;
mod local_state;
mod pause;
mod plan;
mod predecessor;
mod quota;
mod reconcile;
mod recreate;
mod refusal;
mod release;
mod status;
mod step;
#[cfg(test)]
mod tests;
mod user_data;
mod vanished;

use std::sync::Arc;

use api::{Machine, ProviderStatus, names};
use cloud::{Error, Failure, Goal, State};
use jiff::Timestamp;
use kube::ResourceExt;

use self::concurrency::{Group, Limits};
use self::local_state::LocalStates;
use self::reconcile::Reconcile;
pub use self::release::release_obstacle;
pub(crate) use self::release::{RELEASE_REMEDY, RELEASING};
pub(crate) use self::status::{Operation, new_error};
use self::step::{Facts, Step};
use crate::drain;
use crate::runtime::{Context, Controller, Index, Key, Next, Queue, Result};

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::new(Controller::Machine);
    context.machines.on_change(queue.wake_changed());
    wake_rivals_of_departed(&context, &queue);
    recreate::wake_on_breaker_change(&context, &queue);
    predecessor::wake_successors(&context, &queue);
    drain::wake_on_node_change(&context, &queue);
    let local_states = Arc::new(LocalStates::new(queue.clone()));
    let limits = Arc::new(Limits::new(context.settings.set_concurrency.get().into()));
    let machines = queue.run(context.clone(), |context, key| {
        reconcile_with_permit(context, Arc::clone(&local_states), Arc::clone(&limits), key)
    });
    tokio::join!(
        vanished::run(context.clone()),
        machines,
        crate::join::run(context)
    );
}

/// A claim that was refused may stand once the server's holder is gone.
fn wake_rivals_of_departed(context: &Context, queue: &Queue) {
    let (machines, queue) = (context.machines.clone(), queue.clone());
    context.machines.on_change(move |old, new| {
        if let (Some(server_id), None) = (old.and_then(Machine::server_id), new) {
            for rival in machines.find(Index::ServerId, server_id) {
                queue.wake(Key::of(&*rival));
            }
        }
    });
}

async fn reconcile_with_permit(
    context: Arc<Context>,
    local_states: Arc<LocalStates>,
    limits: Arc<Limits>,
    key: Key,
) -> Result<Next> {
    let Some(group) = context.machines.get(&key).map(|it| Group::of(&it)) else {
        local_states.forget(&key);
        return Ok(Next::Idle);
    };
    let permit = context.shutdown.run_until_cancelled(limits.take(group));
    let Some(_permit) = permit.await else {
        return Ok(Next::Idle);
    };
    // Boxed, so that a waiting Machine takes little room.
    let outcome = Box::pin(reconcile(context.clone(), local_states, key.clone())).await;
    if let Err(error) = &outcome
        && error.is_refusal()
    {
        Box::pin(refusal::report(&context, &key, error)).await;
    }
    outcome
}

async fn reconcile(
    context: Arc<Context>,
    local_states: Arc<LocalStates>,
    key: Key,
) -> Result<Next> {
    let Some(mut machine) = context.machines.get(&key) else {
        local_states.forget(&key);
        return Ok(Next::Idle);
    };
    let stored = ProviderStatus::of(&machine);
    let provider = match &stored {
        Ok(Some(stored)) if stored.record.is_some() || machine.is_deleting() => {
            context.providers.of_kind(&stored.kind)
        }
        _ => context
            .providers
            .for_spec(machine.provider_spec().unwrap_or_default()),
    };
    let Some(provider) = provider else {
        local_states.forget(&key);
        return Ok(Next::Idle);
    };
    if context.settings.drop_in.is_some_and(|it| it.has_migration) {
        let (shown, is_paused) = pause::consider(&machine, Timestamp::now());
        machine = context.machines.update_status(&machine, &shown).await?;
        if is_paused {
            local_states.forget(&key);
            return Ok(Next::Idle);
        }
    }
    if machine.is_released() {
        // Between two reconciles no work is under way, which this tells `machinewright release`.
        local_states.forget(&key);
        finish::remove_finalizer(&context, &machine).await?;
        context.events.normal(&*machine, RELEASING, RELEASE_REMEDY);
        return Ok(Next::Idle);
    }
    let infrastructure = context.infrastructure();
    let facts = Facts {
        stored: &stored,
        cluster: infrastructure
            .as_ref()
            .and_then(|it| it.infrastructure_name()),
        awaits_drain: machine.is_deleting() && drain::is_awaited(&context, &machine),
    };
    let step = step::choose(&machine, &facts);
    if !matches!(step, Step::Converge(_)) {
        local_states.forget(&key);
    }
    if matches!(step, Step::Converge(Goal::Run) | Step::Fail(_)) {
        machine = add_finalizer(&context, machine).await?;
    }

    let start = |goal| Reconcile::new(&context, &**provider, Arc::clone(&machine), goal);
    match step {
        Step::Ignore => Ok(Next::Idle),
        Step::Reject(message) => start(Goal::Run).reject(message).await,
        Step::Fail(message) => {
            let failed = State::Failed(Failure::InvalidConfiguration, Error::invalid(message));
            start(Goal::Run).conclude(failed.into()).await
        }
        Step::Rest(goal) => start(goal).rest().await,
        Step::Release => start(Goal::Remove).conclude(State::Removed.into()).await,
        Step::Converge(Goal::Observe) => {
            start(Goal::Observe)
                .observe(&mut *local_states.of(&machine).lock().await)
                .await
        }
        Step::Converge(goal) => {
            start(goal)
                .converge(&mut *local_states.of(&machine).lock().await)
                .await
        }
    }
}

async fn add_finalizer(context: &Context, machine: Arc<Machine>) -> Result<Arc<Machine>> {
    if step::has_finalizer(&machine) {
        return Ok(machine);
    }
    let mut guarded = Machine::clone(&machine);
    guarded.finalizers_mut().push(names::FINALIZER.to_owned());
    context.machines.update(&machine, &guarded).await
}
