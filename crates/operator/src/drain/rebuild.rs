//! The drain of a Machine that stays, and whose server is to be rebuilt.

use api::{Condition, Machine, condition, names};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::attempt::Attempt;
use super::{cordon, decide};
use crate::node;
use crate::runtime::{Context, Result};

/// Cordons the Node and evicts its pods. Gives what is left, unless it is empty.
pub(crate) async fn for_rebuild(
    context: &Context,
    machine: &Machine,
    node: &Node,
    began: Timestamp,
) -> Result<Option<Condition>> {
    if (machine.annotations()).contains_key(names::EXCLUDE_DRAINING_ANNOTATION) {
        return Ok(None);
    }
    let now = Timestamp::now();
    let started = decide::time_of(node, names::DRAIN_STARTED_ANNOTATION)
        .filter(|time| *time >= began && node::is_cordoned(node))
        .unwrap_or(condition::whole_seconds(now).max(began));
    let node = cordon(context, machine, node, started).await?;
    let attempt = Attempt {
        context,
        volumes: None,
        machine,
        node: &node,
        started,
        now,
    };
    let drained = attempt.run().await?.drained;
    Ok(Some(drained).filter(|it| !it.is_true()))
}

/// The Node as it was before its drain.
pub(crate) fn undone(node: &Node, was_cordoned: bool) -> Node {
    let mut undone = node.clone();
    let annotations = undone.metadata.annotations.as_mut();
    let was_drained = annotations.is_some_and(|annotations| {
        annotations.remove(names::PODS_EVICTED_ANNOTATION);
        annotations
            .remove(names::DRAIN_STARTED_ANNOTATION)
            .is_some()
    });
    if was_drained && !was_cordoned {
        undone.spec.get_or_insert_default().unschedulable = None;
    }
    undone
}
