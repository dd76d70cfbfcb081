//! `machinewright run` as a process: flags, probes, logs, and what it may read.

use testbed::{Bed, Call, Json, Kind, USER_DATA, Value, json, until};

use crate::scenario;

const CRD: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");

async fn ready(bed: &Bed) {
    until("it is ready", async || {
        bed.operator.probe("/readyz").await == Some(200)
    })
    .await;
}

async fn logs(bed: &Bed, text: &str) {
    until(&format!("the log says {text:?}"), async || {
        bed.operator.log().contains(text)
    })
    .await;
}

#[test]
fn it_serves_probes_and_metrics_and_logs_json_without_secrets() {
    let scenario = scenario()
        .flag("--log-format", "json")
        .env("RUST_LOG", "trace");
    scenario.run(async |bed| {
        ready(bed).await;
        bed.machine("worker").await.running().await;
        let metrics = bed.operator.metrics().await;
        for series in [
            r#"machinewright_reconcile_duration_seconds_count{controller="machine",result="ok"}"#,
            r#"machinewright_cloud_requests_total{service="compute",operation="#,
            "\nmachinewright_leader 1\n",
        ] {
            assert!(metrics.contains(series), "no {series} in\n{metrics}");
        }

        assert!(bed.operator.stop().await.success());
        let log = bed.operator.log();
        let lines: Vec<Value> = log.lines().map(|line| line.parse().expect(line)).collect();
        assert!(
            lines
                .iter()
                .any(|line| line["span"]["controller"] == "nodelink")
        );
    });
}

#[test]
fn sim_the_first_signal_drains_and_the_second_aborts() {
    scenario().run(async |bed| {
        let create = bed.proxy.on(Call::CreateServer).hold_reply();
        bed.machine("first").await;
        create.hit(1).await;
        bed.operator.terminate();
        logs(bed, "finishing the work in progress").await;
        assert_eq!(bed.operator.probe("/healthz").await, Some(200));
        create.lift();
        assert!(bed.operator.exit().await.success());

        bed.operator.start().await;
        let create = bed.proxy.on(Call::CreateServer).hold_reply();
        bed.machine("second").await;
        create.hit(1).await;
        bed.operator.terminate();
        until("it is draining", async || {
            bed.operator.log().matches("finishing the work").count() == 2
        })
        .await;
        assert_eq!(bed.operator.stop().await.code(), Some(1));
    });
}

#[test]
fn wrong_usage_exits_with_2_and_names_the_flag() {
    scenario().without_operator().run(async |bed| {
        for (flag, says) in [
            ("--controllers=machine,drian", "choose among machine, drain"),
            ("--retry-min=5", "--retry-min"),
            ("--poll-interval=0s", "more than zero"),
            ("--retry-min=1h", "must not exceed --retry-max"),
            ("--leader-elect-lease-duration=5s", "must be shorter than"),
            ("--namespace=A/b", "lower-case"),
            ("--cloud-rate=0", "--cloud-rate"),
        ] {
            let output = bed
                .machinewright(&["run", "--health-addr=0", "--metrics-bind-address=0", flag])
                .await;
            assert_eq!(output.code, Some(2), "{flag}");
            assert!(output.stderr.contains(says), "{flag}: {}", output.stderr);
        }
    });
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    scenario().without_operator().run(async |bed| {
        let file = bed.file("broken", "users:\n- user: {token: hunter2\n");
        let output = bed.machinewright(&["status", "--kubeconfig", &file]).await;
        assert_eq!(output.code, Some(1));
        assert!(output.stderr.contains("kubeconfig") && !output.stderr.contains("hunter2"));
    });
}

#[test]
fn a_secret_of_another_namespace_needs_the_flag() {
    scenario().run(async |bed| {
        let other = bed.draft(Kind::NAMESPACE, "shared").await.name;
        let there = json!({"metadata": {"namespace": other}});
        let data = json!({"stringData": {"userData": "#cloud-config\n"}});
        bed.draft(Kind::SECRET, "").named(USER_DATA).with(there.clone()).with(data).await;
        let machine = bed.machine("worker").provider(json!({"userDataSecret": {"namespace": other}})).await;
        machine.says(&format!("--secret-namespaces={other}")).await;

        bed.operator.flag("--secret-namespaces", &other);
        bed.operator.restart().await;
        machine.says("forbidden").await;

        // With `get` alone, the Secret is polled.
        let rbac = |kind| bed.draft(Kind("rbac.authorization.k8s.io/v1", kind), "reader").with(there.clone());
        let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]});
        let role = rbac("Role").with(json!({"rules": [rule]})).await;
        let account = json!({"kind": "ServiceAccount", "name": "machinewright", "namespace": bed.namespace()});
        let binding = json!({"roleRef": {"kind": "Role", "name": role.name}, "subjects": [account]});
        rbac("RoleBinding").with(binding).await;
        machine.running().await;
    });
}

/// No retry comes within the test's time, so only the watch can wake the Machine.
#[test]
fn a_secret_that_appears_wakes_its_machine() {
    let slow = ["--retry-min", "--retry-max", "--secret-poll-interval"];
    slow.iter()
        .fold(scenario(), |it, flag| it.flag(flag, "1h"))
        .run(async |bed| {
            let machine = bed
                .machine("worker")
                .provider(json!({"userDataSecret": {"name": "late"}}))
                .await;
            assert!(machine.waits_for("WaitingForInput").await.contains("late"));
            bed.secret("late", json!({"userData": "#cloud-config\n"}))
                .await;
            machine.running().await;
        });
}

#[test]
fn neither_a_missing_crd_nor_a_malformed_machine_stops_it() {
    scenario().private().without_operator().run(async |bed| {
        let machines = bed.cluster.object(CRD, "machines.machine.openshift.io");
        bed.cluster
            .object(CRD, "machinehealthchecks.machine.openshift.io")
            .remove()
            .await;
        let mut lax = machines.get().await;
        machines.remove().await;
        bed.operator.start().await;
        logs(bed, "no Machine CRD: run `machinewright crds").await;
        assert_eq!(bed.operator.probe("/readyz").await, Some(503));

        lax["metadata"] = json!({"name": machines.name});
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        lax["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = anything;
        bed.cluster
            .create(lax)
            .await
            .condition("Established", "True")
            .await;
        ready(bed).await;

        let broken = bed
            .machine("broken")
            .with(json!({"spec": {"taints": "none"}}))
            .await;
        assert!(broken.event("Malformed").await.contains("\"none\""));
        bed.operator.restart().await;
        bed.machine("sound").await.running().await;
        assert_eq!(broken.get().await.phase(), "");

        broken.patch(json!({"spec": {"taints": null}})).await;
        broken.running().await;
    });
}
