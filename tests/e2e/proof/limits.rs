//! Single faults that no schedule has: too slow for one, or beyond what the guarantees assume.

use testbed::{Call, Guest, json, until};

use crate::scenario;

#[test]
fn sim_a_set_grows_through_a_restart_of_the_api_server() {
    scenario().private().run(async |bed| {
        // Guests would talk to the API server while it is away.
        bed.guests.set(&bed.id, Guest::Absent);
        let creates = bed.proxy.on(Call::CreateServer).hold_reply();
        let set = bed.machine_set("workers", 2).await;
        creates.hit(2).await;
        creates.lift();
        bed.plane.restart_api_server().await;

        bed.guests.set(&bed.id, Guest::Ready);
        set.scale(3).await;
        set.runs(3).await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 3);
    });
}

#[test]
fn sim_parts_that_outlive_the_settling_time_go_with_their_machine() {
    scenario().run(async |bed| {
        let late = ["ports", "volumes"].map(|kind| {
            bed.proxy
                .on(&*format!("^POST .*/{kind}$"))
                .once()
                .hold_request()
        });
        let machine = bed
            .machine("worker")
            .provider(json!({"rootVolume": {"diskSize": 10}}))
            .await;
        for rule in &late {
            rule.hit(1).await;
        }
        bed.operator.restart().await;
        machine.running().await;

        late.iter().for_each(testbed::Rule::lift);
        for kind in ["port", "volume"] {
            until("the late part exists", async || {
                bed.marked(kind).await.len() == 2
            })
            .await;
        }
        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}
