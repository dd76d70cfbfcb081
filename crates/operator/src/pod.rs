//! Listing and reading the pods of a Node. Only NodePools have a cache of pods.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::runtime::Result;

/// How many objects a message names.
pub(crate) const NAMED: usize = 5;

pub(crate) async fn list(client: &Client, node: &Node) -> Result<Vec<Pod>> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={}", node.name_any()));
    Ok(Api::all(client.clone()).list(&on_node).await?.items)
}

/// It stands for a static pod, which only its kubelet can end.
pub(crate) fn is_mirror(pod: &Pod) -> bool {
    pod.annotations()
        .contains_key("kubernetes.io/config.mirror")
}

pub(crate) fn has_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// The first few, and how many more there are.
pub(crate) fn names(all: impl ExactSizeIterator<Item = impl std::fmt::Display>) -> String {
    let more = all.len().saturating_sub(NAMED);
    let named = all.take(NAMED).join(", ");
    match more {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
