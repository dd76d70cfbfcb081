//! No loop makes servers without end.

mod webhook;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use testbed::{Bed, Call, Json, Kind, Object, Platform, Value, json, until};

use super::mass_failure::{follow_advice, shows_hold};
use crate::scenario;

const ALLOWED: &str = "CreatesAllowed";
const HELD: &str = "machinewright_machineset_held";
const TYPE: &str = "machine.openshift.io/instance-type";

on_every_cloud!(
    a_selector_on_the_instance_type_gives_one_server,
    servers_that_vanish_open_their_sets_breaker_and_a_node_closes_it,
);

async fn live(set: &Object) -> Vec<Value> {
    let mut machines = set.machines().await;
    machines.retain(|it| !it.is_deleting());
    machines
}

async fn a_selector_on_the_instance_type_gives_one_server(bed: &Bed) {
    let labels = json!({TYPE: "worker"});
    let spec =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let draft = bed.machine_set("pool", 1).with(json!({"spec": spec}));
    let file = bed.file("pool.json", draft.manifest.to_string());
    let set = draft.await;
    until("the set is ready", async || {
        assert!(bed.proxy.count(Call::CreateServer) <= 1, "a second server");
        set.get().await.condition("MachinesReady")["status"] == "True"
    })
    .await;
    let machine = bed.cluster.object_for(&set.runs(1).await[0]);
    let is_true = |node: &Value| {
        node.label("node.kubernetes.io/instance-type")
            .ends_with("small")
    };
    bed.node(&machine).until("has the real type", is_true).await;
    assert_eq!(bed.proxy.count(Call::CreateServer), 1);

    let report = bed
        .machinewright(&["check", "--offline", "-f", &file])
        .await
        .success();
    assert!(
        report.contains(&format!("spec.selector: {TYPE} is set from")),
        "{report}"
    );
}

#[test]
fn sim_a_webhook_that_outdates_each_new_machine_stalls_the_rollout() {
    scenario().private().run(async |bed| {
        webhook::give_new_machines_a_key(bed).await;
        let set = bed.machine_set("pool", 1);
        let set = set.annotate("machinewright/rollout", "RollingUpdate").await;
        until("the set runs, and its rollout has stalled", async || {
            assert!(bed.proxy.count(Call::CreateServer) <= 1, "a second server");
            let set = set.get().await;
            set["status"]["readyReplicas"] == 1 && set.condition("UpToDate")["reason"] == "Stalled"
        })
        .await;
        set.says("changes spec.providerSpec.value.keyName of each new Machine")
            .await;
        shows_hold(bed, HELD, &set, "Stalled").await;

        let with_key = json!({"spec": {"providerSpec": {"value": {"keyName": webhook::KEY}}}});
        set.patch(json!({"spec": {"template": with_key}})).await;
        set.condition("UpToDate", "True").await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
    });
}

/// Deletes the Machine's server once it is seen to build.
async fn sabotage(bed: &Bed, machine: &Object) -> Instant {
    let server = bed.server(machine).await;
    machine.says(&server.id).await;
    machine.waits_for("Booting").await;
    let deleted = Instant::now();
    bed.destroy(&server.id).await;
    deleted
}

fn each_server_that_vanishes_doubles_the_delay(platform: Platform) {
    const KEY: &str = "machinewright/vanished-servers";
    let scenario = scenario().on(platform).flag("--retry-min", "400ms");
    scenario.flag("--retry-max", "1h").run(async |bed| {
        bed.proxy.boot_time(Duration::MAX);
        let machine = bed.machine("worker").await;
        for doublings in 0..3 {
            let deleted = sabotage(bed, &machine).await;
            let is_made_again = async || bed.proxy.count(Call::CreateServer) == doublings + 2;
            until("another server is asked for", is_made_again).await;
            let delay = Duration::from_millis(400 << doublings);
            assert!(
                deleted.elapsed() >= delay,
                "made again after {:?}",
                deleted.elapsed()
            );
        }
        let is_warning = |it: &Value| it["reason"] == "ServerVanished" && it["type"] == "Warning";
        assert!(machine.events().await.iter().any(is_warning));

        let many = machine
            .get()
            .await
            .annotation(KEY)
            .replace(r#""count":3"#, r#""count":30"#);
        machine.annotate(KEY, &many).await;
        sabotage(bed, &machine).await;
        machine.says("(31 so far)").await;
        bed.proxy.boot_time(Duration::ZERO);
        follow_advice(
            bed,
            &format!("kubectl annotate machine {} {KEY}-", machine.name),
        )
        .await;
        machine.running().await;
    });
}

#[test]
fn sim_each_server_that_vanishes_doubles_the_delay() {
    each_server_that_vanishes_doubles_the_delay(Platform::OpenStack);
}

#[test]
fn sim_each_vm_that_vanishes_doubles_the_delay() {
    each_server_that_vanishes_doubles_the_delay(Platform::CloudStack);
}

async fn servers_that_vanish_open_their_sets_breaker_and_a_node_closes_it(bed: &Bed) {
    bed.proxy.boot_time(Duration::MAX);
    let set = bed.machine_set("pool", 5).await;
    set.says("5 booting").await;
    for server in bed.marked("server").await {
        bed.destroy(&server.id).await;
    }
    assert!(
        set.event("CreatesFailing")
            .await
            .starts_with("5 creates in a row led to no Node")
    );

    until("each has a server again", async || {
        bed.proxy.count(Call::CreateServer) == 10
    })
    .await;
    bed.proxy.boot_time(Duration::ZERO);
    set.runs(5).await;
    let is_closed = |it: &Value| {
        it.condition(ALLOWED).is_null() && it.annotation("machinewright/failed-creates").is_empty()
    };
    set.until("has closed its breaker", is_closed).await;
}

#[test]
fn machines_that_are_deleted_before_they_join_open_the_breaker() {
    let scenario = scenario().flag("--controllers", "machineset");
    scenario
        .flag("--retry-min", "1h")
        .flag("--retry-max", "1h")
        .run(async |bed| {
            let (set, mut seen) = (bed.machine_set("pool", 3).await, HashSet::new());
            until("the set makes no more", async || {
                let status = set.get().await;
                let machines = live(&set).await;
                for machine in &machines {
                    seen.insert(machine.text("/metadata/uid").to_owned());
                    bed.cluster.object_for(machine).delete().await;
                }
                assert!(seen.len() <= 3 + 4, "{} Machines were made", seen.len());
                let withheld = status.annotation("machinewright/failed-creates");
                machines.is_empty() && withheld.contains(r#""withheld":3"#)
            })
            .await;

            bed.operator.restart().await;
            shows_hold(bed, HELD, &set, "BackingOff").await;
            // Growth goes on, so that an autoscaler sees its Machines fail.
            set.scale(4).await;
            set.until("has grown", |it| it["status"]["replicas"] == 1)
                .await;
            assert_eq!(live(&set).await.len(), 1);

            follow_advice(bed, &set.condition(ALLOWED, "BackingOff").await).await;
            set.until("has them all", |it| it["status"]["replicas"] == 4)
                .await;
        });
}

#[test]
fn sim_a_million_replicas_leave_few_machines_waiting() {
    scenario().flag("--set-concurrency", "4").run(async |bed| {
        const QUOTA: usize = 2;
        bed.openstack().project("tight").await;
        let set = bed.machine_set("pool", 1_000_000);
        let set = set.provider(json!({"cloudName": "tight"})).await;
        let stops_at = async |limit: usize| {
            until("the set has stopped growing", async || {
                let count = bed.cluster.list(Kind::MACHINE).await.len();
                assert!(count <= limit + QUOTA, "{count} Machines were made");
                let set = set.get().await;
                let message = set.condition(ALLOWED).text("/message");
                message.starts_with(&format!("At most {limit} "))
                    && set["status"]["readyReplicas"] == QUOTA
            })
            .await;
            assert!(set.machines().await.len() >= limit);
        };
        stops_at(8).await;
        shows_hold(bed, HELD, &set, "TooManyPending").await;
        follow_advice(bed, &set.condition(ALLOWED, "TooManyPending").await).await;
        stops_at(16).await;
    });
}
