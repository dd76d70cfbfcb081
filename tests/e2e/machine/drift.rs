//! A running Machine whose server, or whose providerID, is changed behind the operator's back.

use std::time::Duration;

use testbed::{Bed, Call, Json, json};

use super::{INSTANCE_STATE, goes_without_trace, running, runs_on};
use crate::scenario;

on_every_cloud!(
    core_a_stopped_server_is_reported_and_a_vanished_one_never_made_again,
    a_changed_provider_id_is_refused,
    a_server_that_vanishes_while_it_boots_is_made_again,
);

async fn core_a_stopped_server_is_reported_and_a_vanished_one_never_made_again(bed: &Bed) {
    let (machine, server) = running(bed, "worker").await;

    bed.cloud.stop(&server.id).await;
    machine.waits_for("ServerNotRunning").await;
    machine.event("FailedUpdate").await;
    assert_eq!(machine.get().await.phase(), "Running");

    bed.destroy(&server.id).await;
    assert!(machine.failed().await.contains(&server.id));
    machine.condition("InstanceExists", "InstanceMissing").await;
    assert_eq!(machine.get().await.annotation(INSTANCE_STATE), "Unknown");

    goes_without_trace(bed, &machine).await;
    assert_eq!(bed.proxy.count(Call::CreateServer), 1);
}

async fn a_server_that_vanishes_while_it_boots_is_made_again(bed: &Bed) {
    bed.proxy.boot_time(Duration::MAX);
    let machine = bed.machine("worker").await;
    machine.waits_for("Booting").await;

    bed.destroy(&bed.server(&machine).await.id).await;
    let is_made_again = async || bed.proxy.count(Call::CreateServer) == 2;
    testbed::until("a second server is asked for", is_made_again).await;
    bed.proxy.boot_time(Duration::ZERO);

    runs_on(&machine, &bed.server(&machine).await).await;
    goes_without_trace(bed, &machine).await;
}

async fn a_changed_provider_id_is_refused(bed: &Bed) {
    let (machine, _) = running(bed, "worker").await;
    let stranger = bed.stranger(&bed.name("stranger")).await;

    machine
        .patch(json!({"spec": {"providerID": stranger.provider_id}}))
        .await;
    machine.waits_for("ProviderIDChanged").await;

    goes_without_trace(bed, &machine).await;
}

#[test]
fn the_state_annotation_follows_the_server() {
    scenario().run(async |bed| {
        let (machine, server) = running(bed, "worker").await;
        for (action, state) in [("os-stop", "SHUTOFF"), ("os-start", "ACTIVE")] {
            bed.openstack().act(&server.id, action).await;
            machine
                .until(state, |m| m.annotation(INSTANCE_STATE) == state)
                .await;
        }
        machine.condition("InstanceReady", "True").await;
    });
}

#[test]
fn the_addresses_follow_the_server() {
    scenario().run(async |bed| {
        let (machine, _) = running(bed, "worker").await;
        let cloud = bed.openstack();
        let wanted = json!({"floatingip": {
            "floating_network_id": cloud.id_of("network/networks", "public").await,
            "port_id": bed.marked("port").await[0].id,
            "description": bed.name("by-hand"),
        }});
        let made = cloud.post("network/floatingips", wanted).await;

        let ip = made.text("/floatingip/floating_ip_address");
        let address = json!({"type": "ExternalIP", "address": ip});
        let shows = |m: &testbed::Value| m.items("/status/addresses").contains(&address);
        machine.until("shows the floating IP", shows).await;
    });
}
