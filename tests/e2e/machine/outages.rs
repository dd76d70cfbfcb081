//! A cloud that is down, overloaded, or leaves the outcome of a create unknown.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use testbed::{Bed, Call, Json, Object, Pattern, Refusal, Request, When};

use super::{goes_without_trace, running, runs_on, writes};
use crate::scenario;

on_every_cloud!(
    an_outage_fails_no_machine,
    any_one_request_may_fail,
    f6_a_server_made_despite_a_503_is_found,
    core_f6_a_server_whose_reply_was_lost_is_found,
    f6_a_server_whose_reply_was_garbled_is_found,
    core_f6_a_server_made_just_before_a_crash_is_found,
    a_create_that_never_arrived_is_sent_again,
    a_create_that_arrives_after_the_next_attempt_is_undone,
);

async fn an_outage_fails_no_machine(bed: &Bed) {
    let (old, server) = running(bed, "old").await;
    let outage = bed.proxy.on(Pattern::any()).refuse(503);
    let new = bed.machine("new").await;
    assert!(new.waits_for("CloudUnavailable").await.contains("503"));
    new.event("FailedCreate").await;
    outage.hit(10).await;

    outage.lift();
    new.running().await;
    runs_on(&old, &server).await;
}

/// The first request of each form is refused, wherever in the Machine's life it comes.
async fn any_one_request_may_fail(bed: &Bed) {
    let seen = Mutex::new(HashSet::new());
    let is_new = move |request: &Request| {
        let path = request.line.split('?').next().unwrap();
        let form = path.replace(request.target.as_deref().unwrap_or("?"), "");
        seen.lock()
            .unwrap()
            .insert((format!("{:?}", request.call), form))
    };
    let refused = bed.proxy.on(Pattern::new("a new form", is_new)).refuse(500);

    let (machine, server) = running(bed, "worker").await;
    runs_on(&machine, &server).await;
    goes_without_trace(bed, &machine).await;
    assert!(refused.hits() >= 4);
}

async fn f6_a_server_made_despite_a_503_is_found(bed: &Bed) {
    first_create(bed).refuse_after(503);
    ends_with_one_server(bed, &bed.machine("worker").await, 1).await;
}

async fn core_f6_a_server_whose_reply_was_lost_is_found(bed: &Bed) {
    first_create(bed).lose_reply();
    ends_with_one_server(bed, &bed.machine("worker").await, 1).await;
}

async fn f6_a_server_whose_reply_was_garbled_is_found(bed: &Bed) {
    first_create(bed).garble();
    ends_with_one_server(bed, &bed.machine("worker").await, 1).await;
}

async fn core_f6_a_server_made_just_before_a_crash_is_found(bed: &Bed) {
    first_create(bed).hold_reply();
    let machine = bed.machine("worker").await;
    bed.server(&machine).await;
    bed.operator.restart().await;
    ends_with_one_server(bed, &machine, 1).await;
}

async fn a_create_that_never_arrived_is_sent_again(bed: &Bed) {
    first_create(bed).lose_request();
    let machine = bed.machine("worker").await;
    machine.waits_for("Settling").await;
    ends_with_one_server(bed, &machine, 2).await;
}

async fn a_create_that_arrives_after_the_next_attempt_is_undone(bed: &Bed) {
    let late = first_create(bed).hold_request();
    let machine = bed.machine("worker").await;
    late.hit(1).await;
    bed.operator.restart().await;
    machine.running().await;
    let server = bed.server(&machine).await;

    late.lift();
    let answered = || bed.proxy.requests(Call::CreateServer)[0].reply.is_some();
    testbed::until("the first create is answered", async || answered()).await;

    ends_with_one_server(bed, &machine, 2).await;
    assert!(
        bed.proxy
            .requests(Call::DeleteServer)
            .last()
            .unwrap()
            .line
            .contains(&server.id)
    );
}

fn first_create(bed: &Bed) -> When {
    bed.proxy.on(Call::CreateServer).once()
}

async fn ends_with_one_server(bed: &Bed, machine: &Object, creates: usize) {
    machine.running().await;
    runs_on(machine, &bed.server(machine).await).await;
    assert_eq!(bed.proxy.count(Call::CreateServer), creates);
    goes_without_trace(bed, machine).await;
}

#[test]
fn sim_f6_a_server_that_is_in_no_list_for_a_while_is_found() {
    scenario().flag("--settling-time", "1m").run(async |bed| {
        let simulator = bed.openstack().simulator();
        simulator.configure(|options| options.unlisted_time = Duration::from_millis(1500));
        first_create(bed).lose_reply();
        ends_with_one_server(bed, &bed.machine("worker").await, 1).await;
    });
}

#[test]
fn a_port_whose_reply_was_lost_is_found() {
    scenario().run(async |bed| {
        bed.proxy.on("^POST .*/ports$").once().lose_reply();
        let machine = bed.machine("worker").await;
        machine.running().await;
        assert_eq!(bed.marked("port").await.len(), 1);
        goes_without_trace(bed, &machine).await;
    });
}

#[test]
fn sim_f7_a_cell_that_is_down_changes_nothing() {
    scenario().run(async |bed| {
        let (machine, server) = running(bed, "worker").await;
        let (before, simulator) = (writes(bed), bed.openstack().simulator());

        simulator.set_cell_down(&[&server.id]);
        bed.proxy.sees(3, Call::ReadServer).await;
        assert_eq!(machine.get().await.phase(), "Running");

        simulator.set_cell_down(&[]);
        machine.condition("InstanceReady", "True").await;
        runs_on(&machine, &server).await;
        assert_eq!(writes(bed), before);
    });
}

#[test]
fn sim_f15_a_set_grows_through_throttling() {
    scenario().run(async |bed| {
        let throttle = bed.proxy.on("^POST /(compute|network)/").refuse(429);
        let set = bed.machine_set("workers", 20).await;
        testbed::until("a Machine says that it is throttled", async || {
            let machines = set.machines().await;
            machines
                .iter()
                .any(|m| m.condition("InstanceReady")["reason"] == "Throttled")
        })
        .await;
        throttle.hit(5).await;

        throttle.lift();
        set.runs(20).await;
        assert_eq!(bed.cloud.servers().await.len(), 20);
    });
}

#[test]
fn f15_retry_after_is_respected() {
    scenario().run(async |bed| {
        let port = "^POST .*/ports$";
        let refusal = Refusal::new(429).retry_after(2);
        bed.proxy.on(port).once().refuse(refusal);
        running(bed, "worker").await;

        let requests = bed.proxy.requests(port);
        assert!(requests[1].at - requests[0].at >= Duration::from_secs(2));
    });
}
