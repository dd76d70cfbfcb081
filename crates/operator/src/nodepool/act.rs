//! Carries out a plan: taints first, then for each set its marks and its `replicas`, then status.

use std::collections::HashSet;
use std::sync::Arc;

use api::node_pool::DISRUPTED_TAINT;
use api::{Machine, NodePool};
use cloud::Event;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ObjectReference, Taint};
use kube::{Resource, ResourceExt};
use planner::Interner;

use super::decide::{Notice, Plan, PoolPlan, SetChange};
use super::metrics::Meters;
use super::pool::Mark;
use super::write::{self, Fence};
use super::{stage, status, update};
use crate::fleet::slow_start;
use crate::runtime::{Context, Error, Key, Result, WRITE_REFUSED};
use crate::{node, pod};

/// What a pass acts with.
#[derive(Clone, Copy)]
pub(super) struct Actor<'a> {
    pub(super) context: &'a Context,
    pub(super) meters: &'a Meters,
    pub(super) fence: &'a Fence,
}

/// What fails for one pool holds up no other.
pub(super) async fn perform(actor: Actor<'_>, plan: &Plan) -> Result<()> {
    let context = actor.context;
    for Notice(object, event) in &plan.notices {
        publish(context, object.clone(), event);
    }
    if plan.pools.iter().any(|it| !it.sets.is_empty()) {
        actor.fence.put_on(context, &plan.stored).await?;
    }
    let tainted = slow_start(context, &plan.taints, |(node, on)| {
        set_taint(context, node, *on)
    })
    .await;
    // The plan may move pods to a Node whose taint was to be lifted.
    let may_move = tainted.is_ok();
    let written = join_all(plan.pools.iter().map(|it| pool(actor, it, may_move))).await;
    write::worst(written.into_iter().chain([tainted]))
}

async fn pool(actor: Actor<'_>, plan: &PoolPlan, may_move: bool) -> Result<()> {
    let written = sets(actor, plan, may_move).await;
    let mut status = plan.status.clone();
    match &written {
        Err(error) if error.is_refusal() => {
            // From the stored conditions, so that a lasting refusal is no change.
            status.conditions = plan
                .pool
                .status
                .iter()
                .flat_map(|it| it.conditions.clone())
                .collect();
            status::set_unready(
                &mut status,
                WRITE_REFUSED,
                error.to_string(),
                Timestamp::now(),
            );
        }
        // The status would tell of what did not happen.
        Err(_) => return written,
        Ok(()) => {}
    }
    let new = NodePool {
        status: Some(status),
        ..(*plan.pool).clone()
    };
    let reported = actor
        .context
        .node_pools
        .update_status(&plan.pool, &new)
        .await;
    written.and(reported.map(drop))
}

async fn sets(actor: Actor<'_>, plan: &PoolPlan, may_move: bool) -> Result<()> {
    let context = actor.context;
    if plan.sets.is_empty() {
        return Ok(());
    }
    // A watch that lags must not hide a lower limit, or the pool's deletion.
    let latest = context.node_pools.fetch(&Key::of(&*plan.pool)).await?;
    let version = |it: &NodePool| (it.uid(), it.metadata.generation);
    if latest.as_deref().map(version) != Some(version(&plan.pool)) {
        return Err(outdated("the NodePool has changed"));
    }
    let change_set = async |change: &SetChange| {
        if !may_move && change.marks.iter().any(|it| it.pods.is_some()) {
            return Err(outdated("a Node's taint could not be changed"));
        }
        slow_start(context, &change.marks, |it| mark(context, it)).await?;
        match (&change.old, &change.new) {
            (None, Some(new)) => actor.fence.create(context, new).await?,
            (Some(old), Some(new)) => write::update(context, old, new).await?,
            (Some(old), None) => write::delete(context, old).await?,
            (None, None) => {}
        }
        actor.meters.count(&plan.pool, change);
        for event in &change.events {
            publish(context, plan.pool.object_ref(&()), event);
        }
        Ok(())
    };
    let has_turn = |it: &SetChange| it.new.as_ref().is_some_and(update::has_turn);
    for changes in plan.sets.chunk_by(|a, b| has_turn(a) == has_turn(b)) {
        write::worst(join_all(changes.iter().map(&change_set)).await)?;
    }
    Ok(())
}

async fn mark(context: &Context, mark: &Mark) -> Result<()> {
    let node = mark
        .machine
        .node_name()
        .and_then(|it| context.nodes.get(&Key::cluster(it)));
    if let Some((known, node)) = mark.pods.as_ref().zip(node) {
        confirm_pods(context, &node, known).await?;
    }
    let mut marked = Machine::clone(&mark.machine);
    stage::mark(&mut marked, &mark.why);
    context
        .machines
        .update(&mark.machine, &marked)
        .await
        .map(drop)
}

/// The cache of pods may lag, so the API server is the second witness.
async fn confirm_pods(context: &Context, node: &Node, known: &HashSet<String>) -> Result<()> {
    let mut interner = Interner::default();
    for pod in pod::list(&context.client, node).await? {
        let model = planner::Pod::new(&pod, &mut interner);
        let is_known = pod.uid().is_some_and(|it| known.contains(&it));
        if model.is_movable() && (!is_known || model.do_not_disrupt) {
            return Err(outdated("a Node's pods have changed"));
        }
    }
    Ok(())
}

async fn set_taint(context: &Context, node: &Arc<Node>, is_on: bool) -> Result<()> {
    let latest = context
        .nodes
        .get(&Key::of(&**node))
        .filter(|it| it.uid() == node.uid());
    let Some(old) = latest else {
        return Ok(());
    };
    let mut taints = node::taints(&old).to_vec();
    taints.retain(|it| it.key != DISRUPTED_TAINT);
    taints.extend(is_on.then(|| Taint {
        key: DISRUPTED_TAINT.to_owned(),
        effect: "NoSchedule".to_owned(),
        ..Taint::default()
    }));
    let mut new = Node::clone(&old);
    new.spec.get_or_insert_default().taints = (!taints.is_empty()).then_some(taints);
    context.nodes.update(&old, &new).await.map(drop)
}

fn publish(context: &Context, object: ObjectReference, event: &Event) {
    let kind = if event.is_warning {
        "Warning"
    } else {
        "Normal"
    };
    context
        .events
        .publish(object, kind, event.reason, event.message.clone());
}

/// A conflict, so that the pass is repeated at once and without a warning.
fn outdated(why: &str) -> Error {
    let status = kube::core::Status::failure(why, "Conflict").with_code(409);
    kube::Error::Api(status.boxed()).into()
}
