//! Drain: empties the Node of a deleting Machine, and then sets `Drained=True`, for which the
//! Machine controller waits.
//!
//! Each pass lists the Node's pods, evicts those that remain and says in the condition what it is
//! waiting for. Nothing is kept in memory: the Node's annotation says when the drain began.

mod decide;
mod pods;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use api::condition::{self, DRAINED};
use api::{Condition, Machine, Severity, names};
use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, EvictParams, ListParams, Preconditions};
use kube::{Api, ResourceExt};
use tokio::sync::Mutex;
use tracing::info;

use self::decide::{Facts, Step, decide};
use self::pods::{Fate, Progress, Scene};
use crate::node;
use crate::runtime::{Context, Controller, Error, Index, Key, Next, Queue, Result};

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::new(Controller::Drain);
    let waker = queue.clone();
    context.machines.on_change(move |_, new| {
        if let Some(machine) = new.filter(|machine| decide::is_due(machine)) {
            waker.wake(Key::of(machine));
        }
    });
    let turn = Arc::new(Mutex::new(()));
    queue
        .run(context, |context, key| {
            reconcile(context, key, turn.clone())
        })
        .await;
}

async fn reconcile(context: Arc<Context>, key: Key, turn: Arc<Mutex<()>>) -> Result<Next> {
    let Some(machine) = context
        .machines
        .get(&key)
        .filter(|machine| decide::is_due(machine))
    else {
        return Ok(Next::Idle);
    };
    match advance(&context, &machine, &turn).await {
        Err(error) if !error.is_conflict() => {
            let failed = Condition::no(DRAINED, Severity::Warning, "DrainError", error.to_string());
            record(&context, &machine, failed, "DrainRequeued").await?;
            // Backing off would overrun the Machine's deadline, or miss that its Node has gone.
            Ok(Next::After(context.settings.timing.drain_interval))
        }
        outcome => outcome,
    }
}

async fn advance(context: &Context, machine: &Arc<Machine>, turn: &Mutex<()>) -> Result<Next> {
    let node = machine
        .node_name()
        .and_then(|name| context.nodes.get(&Key::cluster(name)));
    // Held from the look at the others until our own cordon is in the store, so that two
    // control-plane Nodes cannot both find that it is their turn.
    let turn = match &node {
        Some(node) if crate::node::is_control_plane(node) => Some(turn.lock().await),
        _ => None,
    };
    let facts = Facts {
        machine: machine.clone(),
        node,
        peers: turn
            .as_ref()
            .map(|_| context.nodes.list())
            .unwrap_or_default(),
        rivals: context
            .machines
            .find(Index::ServerId, machine.server_id().unwrap_or_default()),
    };
    let (drained, event) = match decide(&facts, Timestamp::now()) {
        Step::Hooks(hooks) => {
            context.events.normal(
                &**machine,
                "DrainBlocked",
                format!("Waiting for preDrain hooks: {hooks}"),
            );
            return Ok(Next::Idle);
        }
        Step::Skip(why) => (
            Condition::yes(DRAINED).with_message(format!("Skipped: {why}")),
            "DrainSkipped",
        ),
        Step::GiveUp(why) => (Condition::yes(DRAINED).with_message(why), "DrainTimedOut"),
        Step::AwaitTurn(other) => {
            let message = format!("Control-plane Node {other} is being drained and deleted first");
            (
                Condition::no(DRAINED, Severity::Info, "WaitingForControlPlane", message),
                "DrainBlocked",
            )
        }
        Step::Evict { node, started } => {
            cordon(context, machine, &node, started).await?;
            drop(turn);
            let drained = evict(context, &node, started).await?.condition();
            let event = if drained.is_true() {
                "DrainSucceeded"
            } else {
                "DrainRequeued"
            };
            (drained, event)
        }
    };
    let next = match drained.is_true() {
        true => Next::Idle,
        false => Next::After(context.settings.timing.drain_interval),
    };
    record(context, machine, drained, event).await?;
    Ok(next)
}

async fn cordon(
    context: &Context,
    machine: &Machine,
    node: &Node,
    started: Timestamp,
) -> Result<()> {
    let mut cordoned = node.clone();
    cordoned.spec.get_or_insert_default().unschedulable = Some(true);
    cordoned
        .annotations_mut()
        .insert(names::DRAIN_STARTED_ANNOTATION.into(), started.to_string());
    if cordoned != *node {
        context.nodes.update(node, &cordoned).await?;
        info!(node = node.name_any(), "cordoned");
        context.events.normal(
            machine,
            "DrainProceeds",
            format!("Draining Node {}", node.name_any()),
        );
    }
    if let Err(invalid) = decide::timeout(machine) {
        context
            .events
            .warning(machine, "InvalidDrainTimeout", invalid);
    }
    Ok(())
}

async fn evict(context: &Context, node: &Node, started: Timestamp) -> Result<Progress> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={}", node.name_any()));
    let pods = Api::<Pod>::all(context.client.clone())
        .list(&on_node)
        .await?
        .items;
    let scene = Scene {
        started,
        now: Timestamp::now(),
        unreachable: node::is_unreachable(node),
        daemon_sets: existing_daemon_sets(context, &pods).await?,
    };
    let outcomes = pods.iter().map(async |pod| match scene.fate(pod) {
        Fate::Leave => None,
        Fate::Await => Some((Key::of(pod), Ok(()))),
        Fate::Evict => Some((
            Key::of(pod),
            send_eviction(context, pod, scene.grace_seconds()).await,
        )),
    });
    Ok(join_all(outcomes).await.into_iter().flatten().collect())
}

async fn existing_daemon_sets(context: &Context, pods: &[Pod]) -> Result<HashSet<Key>> {
    let reads = pods
        .iter()
        .filter_map(pods::daemon_set)
        .unique()
        .map(async |key| {
            let api = Api::<DaemonSet>::namespaced(context.client.clone(), &key.namespace);
            Ok::<_, Error>(api.get_metadata_opt(&key.name).await?.map(|_| key))
        });
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

async fn send_eviction(
    context: &Context,
    pod: &Pod,
    grace_period_seconds: Option<u32>,
) -> Result<()> {
    let params = EvictParams {
        delete_options: Some(DeleteParams {
            grace_period_seconds,
            // A StatefulSet's next pod has the same name, and may be on another Node by now.
            preconditions: Some(Preconditions {
                uid: pod.uid(),
                resource_version: None,
            }),
            ..DeleteParams::default()
        }),
        ..EvictParams::default()
    };
    let key = Key::of(pod);
    let api = Api::<Pod>::namespaced(context.client.clone(), &key.namespace);
    match api.evict(&key.name, &params).await.map_err(Error::from) {
        Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}

/// Stores the condition and, if that is news, raises `event` with its message.
async fn record(
    context: &Context,
    machine: &Machine,
    drained: Condition,
    event: &str,
) -> Result<()> {
    let message = drained.message.clone().unwrap_or_default();
    let troubled = drained.severity == Some(Severity::Warning) || event == "DrainTimedOut";
    let (mut recorded, now) = (machine.clone(), Timestamp::now());
    let status = recorded.status.get_or_insert_default();
    if !condition::set(&mut status.conditions, drained, now) {
        return Ok(());
    }
    status.last_updated = Some(condition::whole_seconds(now));
    context.machines.update_status(machine, &recorded).await?;
    info!("{message}");
    if troubled {
        context.events.warning(machine, event, message);
    } else {
        context.events.normal(machine, event, message);
    }
    Ok(())
}
