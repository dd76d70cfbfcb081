//! Waiting for quota, before anything is made.

use std::panic::{AssertUnwindSafe, resume_unwind};

use futures::FutureExt;
use testbed::{Bed, Call, Json, Object, Value, eventually, json};

use crate::scenario;

/// Sets quotas of the project of this cloud of `clouds.yaml`.
pub(crate) async fn set_quota(bed: &Bed, cloud: &str, path: &str, limits: Value) {
    let member = bed.openstack().project(cloud).await;
    let project = member
        .list("network/networks?name=machines")
        .await
        .remove(0);
    let key = if path.ends_with("sets") {
        "quota_set"
    } else {
        "quota"
    };
    let path = format!("{path}/{}", project.text("/project_id"));
    bed.openstack()
        .admin()
        .await
        .put(&path, json!({key: limits}))
        .await;
}

/// Waits until so many Machines of the set run and all others wait for quota, and gives why.
async fn splits(set: &Object, running: usize, waiting: usize) -> Vec<String> {
    eventually("some Machines run and the others wait", async || {
        let machines = set.machines().await;
        let conditions = machines
            .iter()
            .map(|machine| machine.condition("InstanceReady"));
        let waits = conditions.filter(|condition| condition["reason"] == "WaitingForQuota");
        let causes: Vec<_> = waits.map(|wait| wait.text("/message").to_owned()).collect();
        let runs = machines
            .iter()
            .filter(|machine| machine.phase() == "Running")
            .count();
        ((runs, causes.len()) == (running, waiting)).then_some(causes)
    })
    .await
}

#[test]
fn core_a_set_takes_what_fits_and_completes_when_the_quota_is_raised() {
    let without_trials = scenario().flag("--quota-trial-interval", "1h");
    without_trials.run(async |bed| {
        let cloud = bed.openstack();
        let (admin, tight) = (cloud.admin().await, cloud.project("tight").await);
        let network = tight.list("network/networks?name=machines").await.remove(0);
        let allow = |servers| admin.limit_servers(network.text("/project_id"), servers);
        allow(2).await;
        let set = bed
            .machine_set("pool", 4)
            .provider(json!({"cloudName": "tight"}))
            .await;
        let causes = splits(&set, 2, 2).await;
        assert_eq!(
            causes,
            ["the project lacks quota: instances 2 of 2 are taken, and a Machine needs 1"; 2]
        );
        assert_eq!(bed.marked("port").await.len(), 2);

        allow(4).await;
        // Other tests count on the lab's limit.
        let completed = AssertUnwindSafe(set.runs(4)).catch_unwind().await;
        allow(2).await;
        completed.unwrap_or_else(|panic| resume_unwind(panic));
        assert_eq!(
            (
                bed.proxy.count(Call::CreateServer),
                bed.proxy.count(Call::Create)
            ),
            (4, 4)
        );
    });
}

#[test]
fn sim_every_service_has_its_say_and_a_deletion_makes_room() {
    scenario().run(async |bed| {
        set_quota(bed, "openstack", "compute/os-quota-sets", json!({"cores": 6})).await;
        set_quota(bed, "openstack", "network/quotas", json!({"floatingip": 1})).await;
        set_quota(bed, "openstack", "volumev3/os-quota-sets", json!({"gigabytes": 30})).await;
        let spec = json!({"flavor": "m1.large", "floatingIPNetwork": "public", "rootVolume": {"diskSize": 20}});
        let first = bed.machine("first").provider(spec.clone()).await;
        first.running().await;

        let second = bed.machine("second").provider(spec).await;
        let cause = second.waits_for("WaitingForQuota").await;
        for shortfall in ["cores 4 of 6", "floating-ips 1 of 1", "gigabytes 20 of 30"] {
            assert!(cause.contains(shortfall), "{cause}");
        }
        assert_eq!(bed.marked("volume").await.len(), 1);
        first.remove().await;
        second.running().await;
    });
}

#[test]
fn sim_a_machine_that_waits_for_something_else_keeps_no_quota() {
    scenario().run(async |bed| {
        set_quota(
            bed,
            "openstack",
            "compute/os-quota-sets",
            json!({"instances": 1}),
        )
        .await;
        let stuck = bed
            .machine("stuck")
            .provider(json!({"userDataSecret": {"name": "missing"}}))
            .await;
        stuck.waits_for("WaitingForInput").await;
        bed.machine("free").await.running().await;
    });
}

#[test]
fn sim_without_a_reading_the_clouds_refusal_is_waited_out() {
    scenario().run(async |bed| {
        let allow = |instances| {
            set_quota(
                bed,
                "openstack",
                "compute/os-quota-sets",
                json!({"instances": instances}),
            )
        };
        allow(0).await;
        bed.proxy.on("^GET .*/limits").refuse(403);
        let machine = bed.machine("worker").await;
        machine.says("Quota exceeded for instances").await;
        allow(1).await;
        machine.running().await;
        assert_eq!(bed.marked("port").await.len(), 1);
    });
}

#[test]
fn sim_an_autoscaled_set_fails_neither_its_minimum_nor_a_replacement() {
    scenario().flag("--quota-patience", "1ms").run(async |bed| {
        let allow = |count| {
            set_quota(
                bed,
                "openstack",
                "compute/os-quota-sets",
                json!({"instances": count, "force": true}),
            )
        };
        let bound =
            |which| format!("machine.openshift.io/cluster-api-autoscaler-node-group-{which}-size");
        let has_failed = |it: &&Value| it.phase() == "Failed";
        allow(0).await;
        let set = bed
            .machine_set("pool", 2)
            .annotate(&bound("min"), "1")
            .annotate(&bound("max"), "5")
            .await;
        set.says("1 failed").await;
        bed.let_operator_look().await;
        assert_eq!(set.machines().await.iter().filter(has_failed).count(), 1);
        // As the autoscaler would.
        set.scale(1).await;
        allow(1).await;
        let old = set.runs(1).await.remove(0);

        set.annotate(&bound("min"), "0").await;
        set.until("is complete", |it| it["status"]["readyReplicas"] == 1)
            .await;
        allow(0).await;
        bed.cluster
            .object(testbed::Kind::MACHINE, old.name())
            .remove()
            .await;
        splits(&set, 0, 1).await;
        bed.let_operator_look().await;
        allow(1).await;
        set.runs(1).await;
    });
}

#[test]
fn sim_a_crowd_shares_one_reading() {
    scenario()
        .flag("--full-list-interval", "10m")
        .run(async |bed| {
            bed.machine_set("pool", 12).await.runs(12).await;
            assert_eq!(
                (
                    bed.proxy.count("^GET .*/limits"),
                    bed.proxy.count("^GET .*/quotas/")
                ),
                (1, 1)
            );
        });
}

#[test]
fn sim_check_warns_of_a_set_that_will_not_fit() {
    scenario().without_operator().run(async |bed| {
        let set = bed
            .machine_set("pool", 4)
            .provider(json!({"cloudName": "tight"}))
            .manifest;
        let manifest = bed.file("set.json", set.to_string());
        let clouds = bed.file("clouds.yaml", bed.openstack().clouds_yaml().to_string());
        let output = bed
            .machinewright(&["check", "-f", &manifest, "--os-client-config-file", &clouds])
            .await;
        let text = output.stdout;
        assert!(
            output.code == Some(0) && text.contains("quota for 2 of 4 Machines: instances 0 of 2"),
            "{text}"
        );
    });
}
