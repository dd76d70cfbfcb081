//! The operator does not empty the last Node while it runs there. Nobody would be left to delete
//! that server, or to make another.

use api::condition::DRAINED;
use api::{Condition, Machine, Severity};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;

use crate::runtime::{Context, Index, Key, host_name};
use crate::{node, rebuild};

/// Why none of a cordoned Node's `pods` may be evicted. The operator needs others too, such as DNS.
pub(super) fn hold(context: &Context, pods: &[Pod]) -> Option<Condition> {
    let name = host_name()?;
    let own = pods.iter().find(|pod| pod.name_any() == name)?;
    if (context.nodes.list().iter()).any(|node| goes_on_serving(context, node)) {
        return None;
    }
    let message = format!(
        "Cannot evict {}: it runs this operator, and no other Node could take it. Add a Node, or \
         scale its Deployment to 0 and start `machinewright run` outside the cluster.",
        Key::of(own)
    );
    let reason = "EvictionRefused";
    Some(Condition::no(DRAINED, Severity::Warning, reason, message))
}

fn goes_on_serving(context: &Context, node: &Node) -> bool {
    let will_drain = |machine: &Machine| machine.is_deleting() || rebuild::stage(machine).is_some();
    node::is_ready(node)
        && !node::is_cordoned(node)
        && !(context.machines.find(Index::NodeName, &node.name_any()))
            .iter()
            .any(|it| will_drain(it))
}
