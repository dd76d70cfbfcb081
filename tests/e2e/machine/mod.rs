//! One Machine, from `kubectl apply` to `kubectl delete`, and all that can go wrong on the way.

mod claims;
mod deletion;
mod drift;
mod invalid;
mod life;
mod logins;
mod outages;
mod shutdown;

use testbed::{Bed, Json, Object, Pattern, Server};

const INSTANCE_STATE: &str = "machine.openshift.io/instance-state";

/// A Machine that has reached `Running`, and its server.
async fn running(bed: &Bed, short: &str) -> (Object, Server) {
    let machine = bed.machine(short).await;
    machine.running().await;
    // A Node may join before the last write to the cloud.
    machine.condition("InstanceReady", "True").await;
    let server = bed.server(&machine).await;
    (machine, server)
}

/// Waits until the Machine runs, and checks that it does so on this server.
async fn runs_on(machine: &Object, server: &Server) {
    let running = machine.running().await;
    assert_eq!(running.text("/spec/providerID"), server.provider_id);
}

/// Deletes a Machine, and checks that nothing of it outlasts its finalizer.
async fn goes_without_trace(bed: &Bed, machine: &Object) {
    machine.remove().await;
    bed.assert_nothing_left().await;
    assert_eq!(bed.node(machine).find().await, None);
}

/// The requests so far that could have changed the cloud.
fn writes(bed: &Bed) -> Vec<String> {
    let writes = bed.proxy.requests(Pattern::writes());
    writes.into_iter().map(|write| write.line).collect()
}
