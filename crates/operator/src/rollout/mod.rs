//! Brings a set's Machines in line with its template: make, prove, then break.
//!
//! 1. [`preflight`] resolves the template afresh. If that fails, nothing starts.
//! 2. A [candidate](crate::fleet::candidate) is made, which the set does not count.
//! 3. Once it has proved itself, it becomes a member, and the old Machine is marked to go first.
//! 4. The set has one member too many, and deletes the marked one as on any scale-down.
//!
//! Without surge, the candidate is swapped in at once and gets its server after step 4. What needs
//! no new server is edited in place, or handed to [`crate::rebuild`]. `replicas` is never touched,
//! so all this works beside the cluster autoscaler and beside another MachineSet controller.

mod act;
mod admission;
mod budget;
mod change;
mod choose;
mod copy;
mod decide;
pub mod forecast;
mod gate;
mod groups;
mod hooks;
mod local_state;
mod node_metadata;
mod preflight;
mod progress;
mod rebuilding;
mod settings;
mod stall;
#[cfg(test)]
mod tests;
mod window;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use api::{Machine, MachineSet};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::decide::{Action, Facts, Plan, decide};
pub use self::gate::current_condition;
#[cfg(test)]
pub(crate) use self::hooks::hold;
pub(crate) use self::hooks::holder;
use self::local_state::LocalState;
pub use self::progress::NEEDS_REPLACEMENT;
pub(crate) use self::progress::PROGRESSING;
use self::settings::Strategy;
pub(crate) use self::settings::window_opens_at;
pub use self::settings::{is_enabled, is_paused, validate};
use crate::fleet::{self, Member, breaker, candidate};
use crate::image;
use crate::runtime::{Backoff, Context, Controller, Key, Next, Queue, Result, Wake};

type LocalStates = Arc<Mutex<HashMap<Key, LocalState>>>;

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::debounced(Controller::Rollout, context.settings.timing.debounce);
    fleet::on_set_change(&context, &queue);
    fleet::on_member_change(&context, &queue, |machine| {
        let holder = holder(machine).map(|set| Key::new(Key::of(machine).namespace, set));
        holder.into_iter().chain(fleet::set_of(machine)).collect()
    });
    let states = LocalStates::default();
    let reconcile = |context, key| reconcile(context, states.clone(), queue.waker(key));
    queue.run(context, reconcile).await;
}

async fn reconcile(context: Arc<Context>, states: LocalStates, wake: Wake) -> Result<Next> {
    let key = wake.key();
    let mut local = states.lock().remove(key).unwrap_or_default();
    let outcome = converge(&context, &wake, &mut local).await;
    if (context.machine_sets.get(key)).is_some_and(|set| is_enabled(&set)) {
        states.lock().insert(key.clone(), local);
    }
    outcome
}

/// The first pass ends `UpToDate` and removes what a revert calls for, before the cloud is asked.
async fn converge(context: &Context, wake: &Wake, local: &mut LocalState) -> Result<Next> {
    let mut outcome = pass(context, wake.key(), local).await?;
    if let Some((set, outdated)) = &outcome.to_check
        && local.preflight.is_due(outcome.began)
    {
        local.preflight.run(context, set, outdated, wake).await?;
        outcome = pass(context, wake.key(), local).await?;
    }
    let retry_at = outcome
        .to_check
        .and(local.preflight.retry_at(outcome.began));
    Ok(fleet::next(
        outcome.wake_at.into_iter().chain(retry_at).min(),
    ))
}

#[derive(Default)]
struct Outcome {
    /// The time that the plan was made for.
    began: Timestamp,
    /// The set and its members to update, if the plan rests on the preflight.
    to_check: Option<(Arc<MachineSet>, Vec<Arc<Machine>>)>,
    wake_at: Option<Timestamp>,
}

async fn pass(context: &Context, key: &Key, local: &mut LocalState) -> Result<Outcome> {
    let observe = |local: &mut LocalState| {
        let set = context
            .machine_sets
            .get(key)
            .filter(|set| !set.is_deleting());
        set.iter().for_each(|set| local.follow(set));
        let machines = fleet::members_with_malformed(context, &key.namespace);
        (set, local.lost_candidates(&machines), machines)
    };
    let cached = observe(local);
    let refreshed;
    let (mut set, mut lost, mut began) = (&cached.0, &cached.1, Timestamp::now());
    let mut plan = self::plan(
        context,
        key,
        set.as_deref(),
        &cached.2,
        local,
        lost.len(),
        began,
    );
    // Neither a write nor a new `True` may rest on a cache that lags.
    let is_new = (set.as_deref()).is_some_and(|set| current_condition(set).is_none());
    if !plan.actions.is_empty() || is_new && plan.is_complete() && !plan.is_premature {
        fleet::refresh_set(context, key).await?;
        (context
            .machines
            .fetch_selected(&key.namespace, &candidate::selector()))
        .await?;
        refreshed = observe(local);
        (set, lost, began) = (&refreshed.0, &refreshed.1, Timestamp::now());
        plan = self::plan(
            context,
            key,
            set.as_deref(),
            &refreshed.2,
            local,
            lost.len(),
            began,
        );
    }
    if set.as_ref().is_some_and(|set| set.is_paused()) {
        return Ok(Outcome::default());
    }

    let set = match set {
        // First, so that a stall is on record before the failed Machine that shows it is gone.
        Some(set) => Some(record(context, set, &plan).await?),
        None => None,
    };
    local.candidates.retain(|name| !lost.contains(name));
    if let Some(set) = set.as_ref().filter(|_| !plan.is_premature) {
        gate::write(context, set.clone(), plan.condition.as_ref()).await?;
    }
    perform(context, set.as_deref(), &plan, local).await?;

    let outdated = || {
        plan.updates
            .iter()
            .map(|it| it.member.machine.clone())
            .collect()
    };
    Ok(Outcome {
        began,
        to_check: set
            .filter(|_| plan.needs_preflight)
            .map(|set| (set, outdated())),
        wake_at: plan.wake_at,
    })
}

fn plan<'a>(
    context: &Context,
    key: &Key,
    set: Option<&'a MachineSet>,
    machines: &'a [Member],
    local: &LocalState,
    failures: usize,
    now: Timestamp,
) -> Plan<'a> {
    let rolling = set.filter(|set| is_enabled(set));
    // Comparing decodes both specs, and a thousand members have only a few between them.
    let changes = RefCell::new(HashMap::new());
    let compare = |machine: &'a Machine| {
        let set = rolling.filter(|set| set.provider_spec().is_some())?;
        let spec = machine.provider_spec().unwrap_or_default();
        let same_project = &local.preflight.same_project;
        let compare = |(spec, image): &(&Value, Option<String>)| {
            let provider = &**context.providers.for_spec(spec)?;
            let [spec, template] = image::comparable(
                provider,
                (spec, image.as_deref()),
                (set, local.preflight.image.as_deref()),
            );
            change::of_provider_spec(
                &context.providers,
                &spec,
                &template,
                same_project,
                Strategy::of(set),
            )
        };
        changes
            .borrow_mut()
            .entry((spec, image::of_machine(machine)))
            .or_insert_with_key(compare)
            .clone()
    };
    let timing = &context.settings.timing;
    decide(&Facts {
        name: &key.name,
        set,
        machines,
        template_problem: rolling.and_then(|set| preflight::template_problem(context, set)),
        preflight: local.preflight.verdict(now),
        compare: &compare,
        awaits_pin: rolling.is_some_and(|set| {
            let provider = preflight::provider_of(context, set);
            provider.is_ok_and(|(it, _)| image::awaits_pin(it, set, machines))
        }),
        cannot_rebuild: rolling.and_then(|set| cannot_rebuild(context, set)),
        is_malformed: &|it| context.machines.get(&Key::of(&*it.machine)).is_none(),
        failures,
        started: context.started,
        node_grace: timing.node_grace,
        timeout: timing.rollout_timeout,
        delays: Backoff::of(timing),
        now,
    })
}

fn cannot_rebuild(context: &Context, set: &MachineSet) -> Option<&'static str> {
    if context.settings.drop_in.is_some() || context.infrastructure().is_some() {
        return Some("OpenShift approves no new Node for a Machine that is older than two hours");
    }
    let provider = context.providers.for_spec(set.provider_spec()?)?;
    (provider.rebuilds().is_none()).then_some("Machinewright rebuilds no server on this cloud")
}

async fn record(context: &Context, set: &MachineSet, plan: &Plan<'_>) -> Result<Arc<MachineSet>> {
    let mut new = set.clone();
    fleet::annotate(&mut new, stall::ANNOTATION, plan.stall.clone());
    fleet::annotate(
        &mut new,
        node_metadata::ANNOTATION,
        plan.node_metadata.annotation(),
    );
    let refusal = plan.refusal.as_ref().map(|it| json!(it).to_string());
    fleet::annotate(&mut new, rebuilding::REFUSAL_ANNOTATION, refusal);
    if let Some(breaker) = &plan.breaker {
        fleet::annotate(&mut new, breaker::ANNOTATION, breaker.annotation());
    }
    context.machine_sets.update(set, &new).await
}

async fn perform(
    context: &Context,
    set: Option<&MachineSet>,
    plan: &Plan<'_>,
    local: &mut LocalState,
) -> Result<()> {
    let candidates = &Mutex::new(&mut local.candidates);
    let outcome = fleet::slow_start(context, &plan.actions, |action| async move {
        if let Action::Withdraw(candidate) = action {
            candidates.lock().remove(candidate.name());
        }
        let made = act::perform(context, set, plan, action).await?;
        candidates.lock().extend(made);
        Ok(())
    });
    outcome.await.inspect_err(|error| {
        if let Some(set) = set.filter(|_| error.is_refusal()) {
            context
                .events
                .warning(set, "ReconcileError", error.to_string());
        }
    })
}
