//! Which Machine holds a server, and so its Node, when several name it.

use api::{Machine, condition};
use cloud::Reason;

use crate::runtime::Key;

/// The Machine controller has found that the server is somebody else's.
pub(crate) fn is_refused(machine: &Machine) -> bool {
    waits_for(machine, Reason::ClaimRefused)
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
