//! Which Machine holds a server, and so its Node, when several name it.

use api::{Machine, condition};
use cloud::Reason;
use k8s_openapi::api::core::v1::Node;

use crate::node;
use crate::runtime::Key;

/// The Machine controller has found that the server is somebody else's.
pub(crate) fn is_refused(machine: &Machine) -> bool {
    waits_for(machine, Reason::ClaimRefused)
}

/// Whether the link lets a Machine drain and delete this Node. One that has come to name another
/// server is not the Machine's, unless it is the Machine's providerID that was edited.
pub(crate) fn holds_by_link(machine: &Machine, node: &Node) -> bool {
    node::is_linked_to(node, machine)
        && (!node::is_on_other_server(node, machine)
            || waits_for(machine, Reason::ProviderIDChanged))
}

/// Whether `other` has the better claim to the same server. This covers the time until the Machine
/// controller has judged a copied manifest.
pub(crate) fn outranks(other: &Machine, machine: &Machine) -> bool {
    other.server_id().is_some()
        && other.server_id() == machine.server_id()
        && seniority(other) < seniority(machine)
}

/// Of Machines that name one server, the least holds it: one that was found to, else the oldest.
/// One whose providerID was edited has the addresses of its own server, not of this one.
pub(crate) fn seniority(machine: &Machine) -> impl Ord + use<> {
    (
        is_refused(machine) || waits_for(machine, Reason::ProviderIDChanged),
        machine.addresses().is_empty(),
        machine.metadata.creation_timestamp.clone(),
        Key::of(machine),
    )
}

fn waits_for(machine: &Machine, reason: Reason) -> bool {
    let ready = machine.condition(condition::INSTANCE_READY);
    ready.is_some_and(|ready| ready.has_reason(&reason.name()))
}
