//! Which Machine may act on a server's Node, when several name that server.

use api::{Machine, condition};

/// The Machine controller has found that the server is somebody else's.
pub(crate) fn is_refused(machine: &Machine) -> bool {
    let ready = machine.condition(condition::INSTANCE_READY);
    ready.is_some_and(|ready| ready.has_reason(&cloud::Reason::ClaimRefused.name()))
}

/// Whether `other` holds the same server, and came first. This covers the time until the Machine
/// controller has judged a copied manifest.
pub(crate) fn outranks(other: &Machine, machine: &Machine) -> bool {
    let rank = |it: &Machine| {
        let meta = &it.metadata;
        (
            it.node_ref().is_none(),
            meta.creation_timestamp.clone(),
            meta.uid.clone(),
        )
    };
    other.server_id().is_some()
        && other.server_id() == machine.server_id()
        && !is_refused(other)
        && rank(other) < rank(machine)
}
