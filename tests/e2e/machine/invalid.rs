//! Machines that cannot work as they are written, and servers that fail to build.

use std::time::Duration;

use testbed::{Call, Json, USER_DATA, json};

use super::{INSTANCE_STATE, goes_without_trace, running, writes};
use crate::scenario;

const CLUSTER_LABEL: &str = "machine.openshift.io/cluster-api-cluster";

#[test]
fn core_a_wrong_name_fails_the_machine_with_the_nearest_right_one() {
    scenario().run(async |bed| {
        for (key, wrong, right) in [
            ("image", "ubunto", "ubuntu"),
            ("flavor", "m1.smal", "m1.small"),
            ("availabilityZone", "az3", "az1"),
        ] {
            let machine = bed.machine("typo").provider(json!({key: wrong})).await;
            let message = machine.failed().await;
            for part in [key, wrong, right] {
                assert!(message.contains(part), "{message} lacks {part}");
            }
            let failed = machine.get().await;
            assert_eq!(failed["status"]["errorReason"], "InvalidConfiguration");
            assert_eq!(failed.annotation(INSTANCE_STATE), "ERROR");
            machine.event("FailedCreate").await;
            machine.remove().await;
        }
        assert_eq!(writes(bed), [""; 0]);
    });
}

#[test]
fn core_f1_a_missing_key_pair_shows_and_leaks_no_port() {
    scenario().run(async |bed| {
        let spec = json!({"keyName": "nobody"});
        let machine = bed.machine("worker").provider(spec).await;
        machine.says("key").await;
        assert_eq!(writes(bed), [""; 0]);
        goes_without_trace(bed, &machine).await;
    });
}

#[test]
fn f1_a_key_pair_that_goes_after_its_look_up_leaks_no_port() {
    scenario().run(async |bed| {
        let fault = json!({"badRequest": {"code": 400, "message": "Invalid key_name provided."}});
        let refusal = testbed::Refusal::new(400).body(fault);
        let creates = bed.proxy.on(testbed::Call::CreateServer).refuse(refusal);
        let machine = bed
            .machine("worker")
            .provider(json!({"keyName": "demo"}))
            .await;
        machine.says("key_name").await;
        creates.hit(3).await;
        assert_eq!(bed.marked("port").await.len(), 1);
        goes_without_trace(bed, &machine).await;
    });
}

#[test]
fn core_a_server_in_error_fails_the_machine_with_novas_fault() {
    scenario().run(async |bed| {
        let spec = json!({"flavor": "m1.huge"});
        let machine = bed.machine("worker").provider(spec).await;
        assert!(machine.failed().await.contains("No valid host"));

        let failed = machine.get().await;
        assert_eq!(failed["status"]["errorReason"], "InsufficientResources");
        assert_eq!(failed.annotation(INSTANCE_STATE), "ERROR");
        assert_eq!(failed.text("/spec/providerID"), "");
        assert!(
            machine
                .event("FailedCreate")
                .await
                .contains("No valid host")
        );
        goes_without_trace(bed, &machine).await;
    });
}

#[test]
fn sim_a_broken_build_is_a_create_error() {
    scenario().run(async |bed| {
        bed.openstack()
            .simulator()
            .fail_next_build("The disk caught fire");
        let machine = bed.machine("worker").await;
        assert!(machine.failed().await.contains("The disk caught fire"));
        assert_eq!(machine.get().await["status"]["errorReason"], "CreateError");
        goes_without_trace(bed, &machine).await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
    });
}

#[test]
fn a_slow_build_is_reported_and_still_followed() {
    scenario().flag("--create-timeout", "1s").run(async |bed| {
        bed.proxy.boot_time(Duration::MAX);
        let machine = bed.machine("worker").await;
        assert!(machine.waits_for("BootOverdue").await.contains("1s"));
        machine.event("FailedCreate").await;

        bed.proxy.boot_time(Duration::ZERO);
        machine.running().await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
    });
}

#[test]
fn sim_the_create_timeout_also_comes_from_the_go_providers_variable() {
    let variable = "CLUSTER_API_OPENSTACK_INSTANCE_CREATE_TIMEOUT";
    scenario().env(variable, "7").run(async |bed| {
        bed.openstack().simulator().hold_builds();
        bed.proxy.on(Call::ListServers).edit(|list| {
            for server in list["servers"].as_array_mut().unwrap() {
                server["created"] = "2020-01-01T00:00:00Z".into();
            }
        });
        let machine = bed.machine("worker").await;
        assert!(machine.waits_for("BootOverdue").await.contains("of 7m"));
    });
}

#[test]
fn a_missing_secret_is_waited_for() {
    scenario().run(async |bed| {
        let spec = json!({"cloudsSecret": {"name": "late"}});
        let machine = bed.machine("worker").provider(spec).await;
        assert!(machine.waits_for("WaitingForInput").await.contains("late"));

        bed.secret("late", bed.cloud.credentials()).await;
        machine.running().await;
    });
}

#[test]
fn a_machine_without_a_cluster_label_waits_for_one() {
    scenario().run(async |bed| {
        let label = |value| json!({"metadata": {"labels": {CLUSTER_LABEL: value}}});
        let machine = bed.machine("worker").with(label(None)).await;
        assert!(
            machine
                .event("FailedValidate")
                .await
                .contains(CLUSTER_LABEL)
        );
        assert_eq!(writes(bed), [""; 0]);

        machine.patch(label(Some(&bed.id))).await;
        machine.running().await;
    });
}

#[test]
fn the_cluster_label_must_match_the_infrastructure() {
    let status = json!({"infrastructureName": "production"});
    scenario().infrastructure(status).run(async |bed| {
        let wrong = bed.machine("wrong").await;
        assert!(wrong.failed().await.contains("production"));
        assert_eq!(writes(bed), [""; 0]);

        let label = json!({"metadata": {"labels": {CLUSTER_LABEL: "production"}}});
        bed.machine("right").with(label).await.running().await;
    });
}

#[test]
fn a_malformed_machine_holds_up_no_other() {
    scenario().without_operator().run(async |bed| {
        let shape = json!({"networks": "machines", "userDataSecret": [USER_DATA]});
        let shape = bed.machine("shape").provider(shape).await;
        let record = bed.machine("record").await;
        record
            .patch_status(json!({"providerStatus": {"kind": 7, "record": "?"}}))
            .await;
        let phase = bed
            .machine("phase")
            .provider(json!({"kind": "AWSMachineProviderConfig"}))
            .await;
        let foreign = phase.patch_status(json!({"phase": "Pondering"})).await;
        bed.operator.start().await;

        running(bed, "worker").await;
        assert!(shape.failed().await.contains("networks"));
        assert_eq!(
            phase.get().await,
            foreign,
            "another provider's Machine was changed"
        );
        shape.remove().await;
    });
}
