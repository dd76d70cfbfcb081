//! Two operators and one Lease.

use std::sync::Arc;

use testbed::{Bed, Call, Json, Kind, Operator, Pattern, Scenario, json, until};

use crate::scenario;

fn with_lease(duration: &str, renew_deadline: &str) -> Scenario {
    scenario()
        .flag("--leader-elect", "")
        .flag("--leader-elect-lease-duration", duration)
        .flag("--leader-elect-renew-deadline", renew_deadline)
        .flag("--leader-elect-retry-period", "200ms")
}

async fn leads(operator: &Operator) -> bool {
    operator
        .metrics()
        .await
        .contains("\nmachinewright_leader 1\n")
}

/// Starts a second replica once the first leads.
async fn standby(bed: &Bed) -> Arc<Operator> {
    until("the first replica leads", async || {
        leads(&bed.operator).await
    })
    .await;
    let standby = bed.replica().await;
    until("the standby is ready", async || {
        standby.probe("/readyz").await == Some(200)
    })
    .await;
    standby
}

/// The lease would outlast the test, so only its release can let the standby in.
#[test]
fn a_leader_that_shuts_down_hands_over_at_once() {
    with_lease("1h", "30m").run(async |bed| {
        let standby = standby(bed).await;
        bed.machine("first").await.running().await;
        assert!(!leads(&standby).await);

        assert!(bed.operator.stop().await.success());
        bed.machine("second").await.running().await;
        assert!(leads(&standby).await);
        assert_eq!(bed.proxy.count(Call::CreateServer), 2);
    });
}

#[test]
fn a_leader_killed_during_a_create_causes_no_second_server() {
    with_lease("8s", "7s").run(async |bed| {
        standby(bed).await;
        let create = bed.proxy.on(Call::CreateServer).once().hold_reply();
        let machine = bed.machine("worker").await;
        create.hit(1).await;
        bed.server(&machine).await;
        bed.operator.kill();
        machine.running().await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
    });
}

#[test]
fn a_leader_frozen_past_its_lease_exits_without_acting() {
    with_lease("8s", "7s").run(async |bed| {
        standby(bed).await;
        let port = bed.proxy.on("POST .*/ports").once().hold_reply();
        let machine = bed.machine("worker").await;
        port.hit(1).await;
        bed.operator.freeze();
        port.lift();
        machine.running().await;

        bed.operator.thaw();
        assert_eq!(bed.operator.exit().await.code(), Some(1));
        assert!(bed.operator.log().contains("lost the lease"));
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
    });
}

#[test]
fn a_leader_cut_off_from_the_api_server_causes_no_second_server() {
    with_lease("8s", "7s").api_proxy().run(async |bed| {
        standby(bed).await;
        let create = bed.proxy.on(Call::CreateServer).once().hold_reply();
        let machine = bed.machine("worker").await;
        create.hit(1).await;
        bed.api().on(Pattern::any()).hold_request();
        bed.api().drop_watches();
        create.lift();

        assert_eq!(bed.operator.exit().await.code(), Some(1));
        machine.running().await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
    });
}

#[test]
fn a_leader_whose_lease_is_taken_exits_and_leaves_it_alone() {
    with_lease("1h", "30m").run(async |bed| {
        until("it leads", async || leads(&bed.operator).await).await;
        let lease = bed.cluster.object(Kind::LEASE, "machinewright");
        let taken = lease.patch(json!({"spec": {"holderIdentity": "another"}}));
        let (exit, _) = tokio::join!(bed.operator.exit(), taken);
        assert_eq!(exit.code(), Some(1));
        assert_eq!(lease.get().await.text("/spec/holderIdentity"), "another");
    });
}
