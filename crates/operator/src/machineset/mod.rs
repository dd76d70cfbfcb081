//! Keeps as many Machines as a MachineSet asks for, and says why it is short.

mod decide;
mod failures;
mod holds;
mod names;
mod scaling;
#[cfg(test)]
mod tests;

pub use decide::new_machine;
pub(crate) use decide::owner;
pub(crate) use names::starting_at as names_starting_at;
pub(crate) use scaling::{Scaling, scaling};

use std::sync::Arc;

use api::condition::BACKING_OFF;
use api::{Machine, MachineSet, MachineSetStatus};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::SelectorExt;

use self::decide::{Step, decide};
use self::failures::Unrecorded;
use self::holds::Limits;
use crate::fleet::{self, Member, breaker, slow_start};
use crate::runtime::{Backoff, Context, Controller, Error, Key, Next, Queue, Result};

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::debounced(Controller::MachineSet, context.settings.timing.debounce);
    fleet::on_set_change(&context, &queue);
    let unrecorded = Unrecorded::follow(&context);
    let sets = context.machine_sets.clone();
    fleet::on_member_change(&context, &queue, move |machine| {
        match fleet::set_of(machine) {
            Some(set) => vec![set],
            None => (sets.list().iter())
                .filter(|set| set.namespace() == machine.namespace())
                .filter(|set| set.selector().is_ok_and(|it| it.matches(machine.labels())))
                .map(|set| Key::of(&**set))
                .collect(),
        }
    });
    let reconcile = |context, key| reconcile(context, unrecorded.clone(), key);
    queue.run(context, reconcile).await;
}

async fn reconcile(context: Arc<Context>, unrecorded: Unrecorded, key: Key) -> Result<Next> {
    let observe = || {
        let limits = Limits {
            // Enough that the Machine controller never runs out of work.
            max_pending: 2 * usize::from(context.settings.set_concurrency.get()),
            delays: Backoff::of(&context.settings.timing),
            // Read before the members, which then show each departure that is counted.
            failures: unrecorded.of(&key),
        };
        let set = context.machine_sets.get(&key);
        let set = set.filter(|set| !set.is_deleting() && !set.is_paused())?;
        Some((
            set,
            fleet::members_with_malformed(&context, &key.namespace),
            limits,
            Timestamp::now(),
        ))
    };
    let (mut facts, mut refreshed) = (observe(), Ok(()));
    if let Some((set, machines, limits, now)) = &facts
        && decide(set, machines, *limits, *now).is_ok_and(|it| !matches!(it.step, Step::Rest))
    {
        refreshed = fleet::refresh_set(&context, &key).await;
        facts = observe();
    }
    let Some((set, machines, limits, now)) = facts else {
        unrecorded.subtract(&key, unrecorded.of(&key));
        return Ok(Next::Idle);
    };
    let decision = match decide(&set, &machines, limits, now) {
        Ok(decision) => decision,
        Err(problem) => {
            context
                .events
                .warning(&*set, "ReconcileError", problem.to_string());
            write_status(&context, &set, decide::invalid_status(&set, &problem, now)).await?;
            return Ok(Next::Idle);
        }
    };

    let mut numbered = (*set).clone();
    names::record(&mut numbered, decision.serial);
    // A trial is on record before it happens, so a restart does not earn another.
    let allowance = &decision.allowance;
    fleet::annotate(
        &mut numbered,
        breaker::ANNOTATION,
        allowance.breaker.annotation(),
    );
    let set = match context.machine_sets.update(&set, &numbered).await {
        Err(error) if error.is_refusal() => {
            refreshed = Err(error);
            set
        }
        updated => {
            let set = updated?;
            unrecorded.subtract(&key, limits.failures);
            set
        }
    };
    if let Some(hold) = (allowance.hold.as_ref()).filter(|it| it.has_reason(BACKING_OFF)) {
        let message = hold.message.clone().unwrap_or_default();
        context.events.warning(&*set, "CreatesFailing", message);
    }

    let outcome = match refreshed {
        Ok(()) => act(&context, &set, &decision.step).await,
        unread => unread,
    };
    let lost_a_race = |error: &&Error| error.status().is_some_and(|status| status.code == 409);
    let refusal = outcome
        .as_ref()
        .err()
        .filter(|error| !lost_a_race(error))
        .map(Error::to_string);
    if let Some(refusal) = &refusal {
        context.events.warning(&*set, "ReconcileError", refusal);
    }
    let written = write_status(
        &context,
        &set,
        decision.status(&set, refusal.as_deref(), now),
    )
    .await;
    outcome.and(written).map(|()| fleet::next(decision.wake_at))
}

async fn write_status(context: &Context, set: &MachineSet, status: MachineSetStatus) -> Result<()> {
    let new = MachineSet {
        status: Some(status),
        ..set.clone()
    };
    context
        .machine_sets
        .update_status(set, &new)
        .await
        .map(drop)
}

async fn act(context: &Context, set: &MachineSet, step: &Step<'_>) -> Result<()> {
    match step {
        Step::Rest => Ok(()),
        Step::Claim { adopt, release } => {
            for member in adopt {
                set_membership(context, set, &member.machine, true).await?;
            }
            for member in release {
                set_membership(context, set, &member.machine, false).await?;
            }
            Ok(())
        }
        Step::Create(names) => slow_start(context, names, |name| create(context, set, name)).await,
        Step::Delete(members) => slow_start(context, members, |it| delete(context, set, it)).await,
    }
}

async fn create(context: &Context, set: &MachineSet, name: &str) -> Result<()> {
    let mut machine = decide::new_machine(set, name);
    if decide::was_complete(set) {
        let key = api::names::REPLACEMENT_ANNOTATION;
        fleet::annotate(&mut machine, key, Some("true".into()));
    }
    fleet::add_finalizer(context, &mut machine);
    // If the name exists, the store is about to show it, and the next pass goes by that.
    context.machines.create(&machine).await?;
    context
        .events
        .normal(set, "SuccessfulCreate", format!("Created Machine {name}"));
    Ok(())
}

async fn delete(context: &Context, set: &MachineSet, member: &Member) -> Result<()> {
    context.machines.delete(&member.machine).await?;
    context.events.normal(
        set,
        "SuccessfulDelete",
        format!("Deleted Machine {}", member.name()),
    );
    Ok(())
}

async fn set_membership(
    context: &Context,
    set: &MachineSet,
    old: &Machine,
    belongs: bool,
) -> Result<()> {
    let mut new = old.clone();
    let owners = new.owner_references_mut();
    owners.retain(|owner| Some(&owner.uid) != set.metadata.uid.as_ref());
    if belongs {
        owners.extend(decide::owner(set));
    }
    context.machines.update(old, &new).await?;
    let verb = if belongs { "Adopted" } else { "Released" };
    context
        .events
        .normal(set, verb, format!("{verb} Machine {}", old.name_any()));
    Ok(())
}
