//! Drain: empties the Node of a deleting Machine, and then sets `Drained=True`, for which the
//! Machine controller waits.
//!
//! Each pass lists the Node's pods, evicts those that remain and says in the condition what it is
//! waiting for. Nothing is kept in memory: the Node's annotations say when each wait began.

mod attempt;
mod decide;
mod own_pod;
mod pods;
mod rebuild;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use api::condition::{self, DRAINED};
use api::{Condition, Machine, Severity, names};
use cloud::between;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tokio::sync::{Mutex, Semaphore};
use tracing::info;

use self::attempt::Attempt;
use self::decide::{Facts, Peer, Step, decide};
pub(crate) use self::rebuild::{for_rebuild, undone};
use crate::runtime::{Context, Controller, Error, Index, Key, Next, Queue, Result};
use crate::volumes::Volumes;
use crate::{node, ownership};

/// Twice what the API server is sent at once. More would only hold memory while they queue.
const PASSES_AT_ONCE: usize = 64;

struct Shared {
    passes: Semaphore,
    /// Held from the look at the other control-plane Nodes until our own cordon is in the store,
    /// so that two of them cannot both begin.
    control_plane: Mutex<()>,
    volumes: Volumes,
}

/// What a pass has to say.
struct Outcome {
    drained: Condition,
    /// Raised with the condition's message, if that is new.
    event: Option<&'static str>,
    /// The latest time for the next pass.
    deadline: Option<Timestamp>,
}

impl Outcome {
    fn done(message: String, event: Option<&'static str>) -> Self {
        Self {
            event,
            ..Self::waiting(Condition::yes(DRAINED).with_message(message))
        }
    }

    fn waiting(drained: Condition) -> Self {
        Self {
            drained,
            event: Some("DrainRequeued"),
            deadline: None,
        }
    }

    fn failed(error: &Error) -> Self {
        let message = error.to_string();
        Self::waiting(Condition::no(
            DRAINED,
            Severity::Warning,
            "DrainError",
            message,
        ))
    }

    fn again_by(self, time: Option<Timestamp>) -> Self {
        Self {
            deadline: self.deadline.into_iter().chain(time).min(),
            ..self
        }
    }
}

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::new(Controller::Drain);
    let waker = queue.clone();
    context.machines.on_change(move |_, new| {
        if let Some(machine) = new.filter(|machine| decide::is_due(machine)) {
            waker.wake(Key::of(machine));
        }
    });
    wake_on_node_change(&context, &queue);
    let shared = Arc::new(Shared {
        passes: Semaphore::new(PASSES_AT_ONCE),
        control_plane: Mutex::new(()),
        volumes: Volumes::new(&context),
    });
    queue
        .run(context, |context, key| {
            reconcile_with_permit(context, key, shared.clone())
        })
        .await;
}

/// Wakes the deleting Machines whose drain a Node's change may bear on.
pub(crate) fn wake_on_node_change(context: &Context, queue: &Queue) {
    let (machines, queue) = (context.machines.clone(), queue.clone());
    context.nodes.on_change(move |old, new| {
        let state = |node: &Node| {
            (
                node::is_cordoned(node),
                node::is_ready(node),
                node::is_unreachable(node),
            )
        };
        let Some(node) = new.or(old) else {
            return;
        };
        if old.map(state) == new.map(state) {
            return;
        }
        let concerned = if node::is_control_plane(node) {
            machines.list()
        } else {
            let server_id = node::server_id(node).unwrap_or_default();
            let linked = machines.find(Index::NodeName, &node.name_any());
            [linked, machines.find(Index::ServerId, server_id)].concat()
        };
        for machine in concerned.iter().filter(|it| decide::is_due(it)) {
            queue.wake(Key::of(&**machine));
        }
    });
}

/// Whether the server of this deleting Machine has to stay for its Node's sake.
pub(crate) fn is_awaited(context: &Context, machine: &Arc<Machine>) -> bool {
    let facts = observe(context, machine);
    context.settings.controllers.has(Controller::Drain)
        && decide::has_node(&facts)
        && !decide::is_done(&facts)
}

fn observe(context: &Context, machine: &Arc<Machine>) -> Facts {
    let node = match machine.node_name() {
        Some(name) => context.nodes.get(&Key::cluster(name)),
        // It may have registered, and been given pods, while nobody was there to link it.
        None => ownership::own_server_id(machine)
            .and_then(|id| context.nodes.find(Index::ServerId, &id).pop()),
    };
    let server_id = machine.server_id().unwrap_or_default();
    Facts {
        machine: machine.clone(),
        node,
        rivals: context.machines.find(Index::ServerId, server_id),
    }
}

fn control_plane(context: &Context) -> Vec<Peer> {
    let peer = |node: Arc<Node>| {
        let machines = context.machines.find(Index::NodeName, &node.name_any());
        Peer {
            is_deleting: machines.iter().any(|it| it.is_deleting()),
            node,
        }
    };
    let nodes = context.nodes.list().into_iter();
    nodes
        .filter(|it| node::is_control_plane(it))
        .map(peer)
        .collect()
}

async fn reconcile_with_permit(
    context: Arc<Context>,
    key: Key,
    shared: Arc<Shared>,
) -> Result<Next> {
    let permit = context
        .shutdown
        .run_until_cancelled(shared.passes.acquire());
    let Some(_permit) = permit.await else {
        return Ok(Next::Idle);
    };
    // Boxed, so that a waiting Machine takes little room.
    Box::pin(reconcile(context.clone(), key, shared.clone())).await
}

async fn reconcile(context: Arc<Context>, key: Key, shared: Arc<Shared>) -> Result<Next> {
    let Some(mut machine) = context.machines.get(&key).filter(|it| decide::is_due(it)) else {
        return Ok(Next::Idle);
    };
    let facts = observe(&context, &machine);
    if decide::is_done(&facts) {
        return Ok(Next::Idle);
    }
    if decide::says_drained(&machine) {
        // Before the cordon, or the Machine controller would take the drain for finished.
        let message = "The Node has joined, or was uncordoned, after the drain.";
        let again = Condition::no(DRAINED, Severity::Info, "Draining", message);
        machine = record(&context, &machine, &Outcome::waiting(again)).await?;
    }
    let Some(outcome) = advance(&context, &facts, &shared).await? else {
        return Ok(Next::Idle);
    };
    let machine = record(&context, &machine, &outcome).await?;

    let now = Timestamp::now();
    Ok(
        match machine.condition(DRAINED).filter(|it| !it.is_true()) {
            None => Next::Idle,
            Some(waiting) => {
                let blocked_for = between(waiting.last_transition_time, now);
                let pause = context.settings.timing.pause_when_blocked(blocked_for);
                Next::After(
                    outcome
                        .deadline
                        .map_or(pause, |it| pause.min(between(now, it))),
                )
            }
        },
    )
}

/// `None` while hooks hold the drain.
async fn advance(context: &Context, facts: &Facts, shared: &Shared) -> Result<Option<Outcome>> {
    let machine = &*facts.machine;
    let (lock, peers) = if facts.node.as_deref().is_some_and(node::is_control_plane) {
        (
            Some(shared.control_plane.lock().await),
            control_plane(context),
        )
    } else {
        (None, Vec::new())
    };
    Ok(Some(match decide(facts, &peers, Timestamp::now()) {
        Step::Hooks(hooks) => {
            let message = format!("Waiting for preDrain hooks: {hooks}");
            context.events.normal(machine, "DrainBlocked", message);
            return Ok(None);
        }
        Step::Skip(why) => Outcome::done(format!("Skipped: {why}"), Some("DrainSkipped")),
        Step::AwaitPeer(why) => Outcome {
            drained: Condition::no(DRAINED, Severity::Info, "WaitingForControlPlane", why),
            event: Some("DrainBlocked"),
            deadline: None,
        },
        Step::Evict { node, started } => {
            let node = match cordon(context, machine, &node, started).await {
                Err(error) if !error.is_conflict() => return Ok(Some(Outcome::failed(&error))),
                cordoned => cordoned?,
            };
            drop(lock);
            let attempt = Attempt {
                context,
                volumes: Some(&shared.volumes),
                machine,
                node: &node,
                started,
                now: Timestamp::now(),
            };
            attempt.run().await?
        }
    }))
}

async fn cordon(
    context: &Context,
    machine: &Machine,
    node: &Node,
    started: Timestamp,
) -> Result<Arc<Node>> {
    let mut cordoned = node.clone();
    cordoned.spec.get_or_insert_default().unschedulable = Some(true);
    cordoned
        .annotations_mut()
        .insert(names::DRAIN_STARTED_ANNOTATION.into(), started.to_string());
    let updated = context.nodes.update(node, &cordoned).await?;
    if cordoned != *node {
        info!(node = node.name_any(), "cordoned");
        let message = format!("Draining Node {}", node.name_any());
        context.events.normal(machine, "DrainProceeds", message);
    }
    for (key, reason) in [
        (names::DRAIN_TIMEOUT_ANNOTATION, "InvalidDrainTimeout"),
        (
            names::VOLUME_DETACH_TIMEOUT_ANNOTATION,
            "InvalidVolumeDetachTimeout",
        ),
    ] {
        if let Err(invalid) = decide::timeout(machine, key) {
            context.events.warning(machine, reason, invalid);
        }
    }
    Ok(updated)
}

/// Stores the condition and, if that is news, raises the Event.
async fn record(
    context: &Context,
    machine: &Arc<Machine>,
    outcome: &Outcome,
) -> Result<Arc<Machine>> {
    let (mut recorded, now) = (Machine::clone(machine), Timestamp::now());
    let status = recorded.status.get_or_insert_default();
    if !condition::set(&mut status.conditions, outcome.drained.clone(), now) {
        return Ok(machine.clone());
    }
    status.last_updated = Some(condition::whole_seconds(now));
    let recorded = context.machines.update_status(machine, &recorded).await?;
    let message = outcome.drained.message.clone().unwrap_or_default();
    info!("{message}");
    match outcome.event {
        Some(event) if outcome.drained.severity == Some(Severity::Warning) => {
            context.events.warning(&**machine, event, message);
        }
        Some(event) => context.events.normal(&**machine, event, message),
        None => {}
    }
    Ok(recorded)
}
