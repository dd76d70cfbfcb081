//! Carries out the rebuild that a rollout has begun: a new image on the same server.
//!
//! The Node is drained, the server leaves its pools, and the volumes are detached. The rollout then
//! approves the request, or cancels at no cost. Once the old guest is off, its Node is deleted and
//! the Machine is unlinked, so that the new guest is admitted like that of a new Machine.

mod act;
mod decide;
mod effects;
mod record;
mod request;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use api::{Condition, Machine, ServerState, Severity};
use jiff::Timestamp;

use self::act::Pass;
use self::decide::{Facts, Step};
pub(crate) use self::effects::{
    explain, has_no_guest, installed_at, is_spent, last_start, needs_token, spec_to_apply, stage,
};
pub(crate) use self::record::{Rebuild, Record, Refusal, Stage, Target};
use crate::fleet::{self, Member};
use crate::runtime::{Context, Controller, Error, Key, Next, Queue, Result, Wake};
use crate::volumes::Volumes;
use crate::{drain, ownership, rollout};

/// A condition of a Machine. It is present, and False, only during a rebuild.
pub(crate) const REBUILT: &str = "Rebuilt";

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::new(Controller::Rollout);
    fleet::on_member_change(&context, &queue, |machine| {
        let is_concerned = stage(machine).is_some() || machine.condition(REBUILT).is_some();
        Vec::from_iter(is_concerned.then(|| Key::of(machine)))
    });
    let volumes = Arc::new(Volumes::new(&context));
    queue
        .run(context, |context, key| {
            reconcile(context, volumes.clone(), queue.waker(key))
        })
        .await;
}

async fn reconcile(context: Arc<Context>, volumes: Arc<Volumes>, wake: Wake) -> Result<Next> {
    // A step that only changes the Machine is followed by the next at once.
    while let Some(machine) = context.machines.get(wake.key()) {
        let member = fleet::member(&context, machine);
        let rebuild = Record::of(&member.machine).rebuild;
        let Some(rebuild) = rebuild.filter(|_| may_act(&context, &member)) else {
            report(&context, &member.machine, None).await?;
            break;
        };
        let pass = Pass {
            context: &context,
            wake: &wake,
            machine: &member.machine,
            node: (member.node.as_deref()).filter(|it| !ownership::has_lost(&member.machine, it)),
            rebuild: &rebuild,
        };
        let unbuilt = |severity, message| {
            let reason = format!("{:?}", rebuild.stage);
            Some(Condition::no(REBUILT, severity, &reason, message))
        };
        let (severity, message) = match advance(&pass, &volumes).await {
            Ok(Some(wait)) => wait,
            Ok(None) => continue,
            Err(error) if error.is_conflict() => return Err(error),
            Err(error) => {
                // Without its request ID, which would make every retry a new cause.
                let cause = match &error {
                    Error::Cloud(error) => error.message.clone(),
                    other => other.to_string(),
                };
                let machine = context.machines.get(wake.key());
                let machine = machine.as_ref().unwrap_or(&member.machine);
                report(&context, machine, unbuilt(Severity::Warning, cause)).await?;
                return Err(error);
            }
        };
        report(&context, &member.machine, unbuilt(severity, message)).await?;
        return Ok(Next::After(pass.pause()));
    }
    Ok(Next::Idle)
}

/// A deletion takes over from wherever the rebuild has got to.
fn may_act(context: &Context, member: &Member) -> bool {
    let machine = &*member.machine;
    !machine.is_deleting()
        && !machine.is_released()
        && !member.has_failed()
        && !context.settings.is_the_originals(machine)
        && !machine.server_is(ServerState::Foreign)
}

/// Takes one step. Gives what is waited for, or `None` if the Machine or its Node has changed.
async fn advance(pass: &Pass<'_>, volumes: &Volumes) -> Result<Option<(Severity, String)>> {
    let (context, machine) = (pass.context, pass.machine);
    let set = fleet::set_of(machine).and_then(|key| context.machine_sets.get(&key));
    let facts = Facts {
        machine,
        node: pass.node,
        rebuild: pass.rebuild,
        is_wanted: set.as_deref().is_some_and(|it| {
            !rollout::is_paused(it) && fleet::template_fingerprint(it) == pass.rebuild.template
        }),
        is_tended: set.is_some_and(|it| rollout::is_enabled(&it) && !it.is_deleting()),
        settling_time: context.settings.timing.settling_time,
        retry_delay: pass.pause(),
        now: Timestamp::now(),
    };
    let mut step = facts.by_cluster();
    if step.is_none() && facts.needs_drain() {
        step = drain(pass, &facts, volumes).await?;
    }
    match step {
        Some(step) => pass.take(step).await,
        None => pass.take(facts.by_server(&pass.status().await?)).await,
    }
}

async fn drain(pass: &Pass<'_>, facts: &Facts<'_>, volumes: &Volumes) -> Result<Option<Step>> {
    let mut attached = BTreeSet::new();
    if let Some(node) = pass.node {
        let node = pass.disable_scale_down(node).await?;
        let unmet = drain::for_rebuild(pass.context, pass.machine, &node, pass.rebuild.began);
        if let Some(unmet) = unmet.await? {
            return Ok(Some(Step::Wait(unmet.message.unwrap_or_default())));
        }
        // No pod's volume is spared, since Nova would hand it to the new guest as attached.
        if pass.rebuild.stage != Stage::Draining {
            attached = volumes.attached(&node, &[]).await?;
        }
    }
    Ok(facts.once_drained(&attached))
}

/// Raises an Event for a warning that is news.
async fn report(context: &Context, machine: &Machine, new: Option<Condition>) -> Result<()> {
    let warning = (new.as_ref()).filter(|it| it.severity == Some(Severity::Warning));
    let warning = warning.and_then(|it| it.message.clone());
    let reported = fleet::with_condition(machine, REBUILT, new);
    context.machines.update_status(machine, &reported).await?;
    if let Some(message) = warning.filter(|_| reported != *machine) {
        context.events.warning(machine, "RebuildFailed", message);
    }
    Ok(())
}
