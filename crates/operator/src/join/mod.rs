//! Says on a Machine that its server is late to join, and why, long before a health check would.

mod diagnosis;

use std::sync::Arc;
use std::time::Duration;

use api::condition::NODE_JOINED;
use api::{Condition, Machine, ServerState, Severity, duration};
use jiff::Timestamp;
use kube::ResourceExt;

pub(crate) use self::diagnosis::{Evidence, likely_cause};
use crate::runtime::{Context, Controller, Key, Next, Queue, Result};
use crate::{fleet, rebuild};

/// A pass takes a whole namespace, since each diagnosis compares the Machine with all the others.
pub(crate) async fn run(context: Arc<Context>) {
    let timing = context.settings.timing.clone();
    let queue = Queue::new(Controller::Machine);
    let waker = queue.clone();
    context.machines.on_change(move |old, new| {
        let Some(machine) = new else { return };
        let namespace = Key::new(machine.namespace().unwrap_or_default(), "");
        match (
            late_at(machine, timing.join_timeout),
            machine.condition(NODE_JOINED),
        ) {
            (Some(time), None) => {
                let delay = cloud::between(Timestamp::now(), time);
                waker.wake_after(namespace, delay.saturating_add(timing.debounce));
            }
            (None, Some(_)) => waker.wake_after(namespace, timing.debounce),
            // After a restart, so that the diagnosis is kept up to date.
            (Some(_), Some(_)) if old.is_none() => waker.wake_after(namespace, timing.debounce),
            _ => {}
        }
    });
    queue.run(context, reconcile).await;
}

/// `None` unless the server runs and has no Node.
fn late_at(machine: &Machine, timeout: Duration) -> Option<Timestamp> {
    if machine.node_ref().is_some() || machine.is_deleting() {
        return None;
    }
    let server = machine.server_status()?;
    let since = rebuild::last_start(machine).map_or(server.since, |it| it.max(server.since));
    (server.state == ServerState::Running).then(|| cloud::after(since, timeout))
}

async fn reconcile(context: Arc<Context>, namespace: Key) -> Result<Next> {
    let (timing, now) = (&context.settings.timing, Timestamp::now());
    let members = fleet::members(&context, &namespace.namespace);
    let (mut next_looks, mut outcome) = (Vec::new(), Ok(()));
    for member in &members {
        let machine = &*member.machine;
        let overdue = match late_at(machine, timing.join_timeout) {
            Some(time) if time <= now => {
                // The evidence may change.
                next_looks.push(cloud::after(now, timing.full_list_interval));
                let message = format!(
                    "The server has been up for more than {} and has not joined. {}",
                    duration::format(timing.join_timeout),
                    likely_cause(member, &members, Evidence::gather(&context, member))
                );
                Some(Condition::no(
                    NODE_JOINED,
                    Severity::Warning,
                    "JoinOverdue",
                    message,
                ))
            }
            later => {
                next_looks.extend(later);
                None
            }
        };
        outcome = outcome.and(report(&context, machine, overdue).await);
    }
    outcome.map(|()| fleet::next(next_looks.into_iter().min()))
}

async fn report(context: &Context, machine: &Machine, overdue: Option<Condition>) -> Result<()> {
    let message = overdue.as_ref().and_then(|it| it.message.clone());
    if message.as_ref()
        != machine
            .condition(NODE_JOINED)
            .and_then(|it| it.message.as_ref())
    {
        let reported = fleet::with_condition(machine, NODE_JOINED, overdue);
        context.machines.update_status(machine, &reported).await?;
        if let Some(message) = message {
            context.events.warning(machine, "JoinOverdue", message);
        }
    }
    Ok(())
}
