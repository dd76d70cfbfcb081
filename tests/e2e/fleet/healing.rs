//! MachineHealthChecks.

use testbed::{Bed, Guest, Json, Kind, Object, Value, json};

use super::{handle, member, names};
use crate::scenario;

on_every_cloud!(core_a_destroyed_server_is_replaced);

async fn check(bed: &Bed, spec: Value) -> Object {
    let not_ready = json!({"type": "Ready", "status": "False", "timeout": "1s"});
    let check = bed.draft(Kind::HEALTH_CHECK, "check");
    check
        .with(json!({"spec": {"unhealthyConditions": [not_ready]}}))
        .with(json!({"spec": spec}))
        .await
}

async fn core_a_destroyed_server_is_replaced(bed: &Bed) {
    let set = bed.machine_set("pool", 2).await;
    let before = set.runs(2).await;
    let check = check(bed, json!({"maxUnhealthy": 1})).await;
    let lost = handle(bed, &before[0]);
    bed.destroy(&bed.server(&lost).await.id).await;

    lost.gone().await;
    assert!(names(&set.runs(2).await).contains(&before[1].name()));
    assert!(check.event("MachineDeleted").await.contains(&lost.name));
    let counts = ["expectedMachines", "currentHealthy", "remediationsAllowed"];
    check
        .until("finds all well", |it| {
            counts.map(|key| &it["status"][key]) == [2, 2, 1]
        })
        .await;
    let series = format!(
        r#"mapi_machinehealthcheck_remediation_success_total{{name="{}",namespace="{}"}} 1"#,
        check.name,
        bed.namespace()
    );
    assert!(bed.operator.metrics().await.contains(&series));
}

mod corpus {
    #[test]
    #[ignore = "needs the corpus: make test-corpus"]
    fn a_pool_heals_under_upstreams_crds() {
        crate::scenario()
            .upstream_crds()
            .run(super::core_a_destroyed_server_is_replaced);
    }
}

#[test]
fn too_many_unhealthy_machines_stop_remediation() {
    scenario().run(async |bed| {
        let set = bed.machine_set("pool", 3).await;
        let before = set.runs(3).await;
        let [first, second] = [0, 1].map(|index| handle(bed, &before[index]));
        for machine in [&first, &second] {
            bed.guests.set(&machine.name, Guest::NotReady);
            bed.node(machine).condition("Ready", "False").await;
        }
        set.says("2 not ready").await;
        let check = check(bed, json!({"maxUnhealthy": "50%"})).await;
        check
            .says("2 of 3 Machines are not healthy, and maxUnhealthy allows 1. ")
            .await;
        check.event("RemediationRestricted").await;
        assert_eq!(names(&set.runs(3).await), names(&before));

        bed.guests.set(&second.name, Guest::Ready);
        first.gone().await;
        assert!(names(&set.runs(3).await).contains(&&*second.name));
    });
}

#[test]
fn a_paused_check_and_a_machine_without_a_set_are_left_alone() {
    scenario().run(async |bed| {
        let (set, single) = (
            bed.machine_set("pool", 1).await,
            bed.machine("single").await,
        );
        let owned = handle(bed, &set.runs(1).await[0]);
        single.running().await;
        let check = check(bed, json!({})).await;
        check
            .until("finds all well", |it| it["status"]["currentHealthy"] == 2)
            .await;
        check.annotate("cluster.x-k8s.io/paused", "").await;
        bed.let_operator_look().await;

        bed.node(&single).remove().await;
        bed.node(&owned).remove().await;
        set.says("the Node is gone").await;
        bed.let_operator_look().await;
        assert!(!owned.get().await.is_deleting());

        check
            .patch(json!({"metadata": {"annotations": null}}))
            .await;
        owned.gone().await;
        single.event("SkippedNoController").await;
        assert!(!single.get().await.is_deleting());
    });
}

#[test]
fn sim_machines_that_never_join_are_explained_and_the_brake_outlasts_a_restart() {
    scenario()
        .flag("--remediation-backoff", "30m")
        .run(async |bed| {
            bed.guests.set(&bed.name("pool"), Guest::Absent);
            let set = bed
                .machine_set("pool", 1)
                .provider(json!({"userDataSecret": null}))
                .await;
            let check = check(bed, json!({"nodeStartupTimeout": "2s"})).await;
            check
                .says("since 2 rounds of replacement have not helped")
                .await;
            check.says("names no user data").await;
            let third = member(bed, &set, "is spared", |_| true).await;

            bed.operator.restart().await;
            bed.let_operator_look().await;
            assert!(!third.get().await.is_deleting());
            bed.guests.set(&third.name, Guest::Ready);
            check.condition("RemediationAllowed", "True").await;
        });
}

/// A kind of the test's own, as a remediation operator would install it.
async fn define(bed: &Bed, group: &str, kind: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    let crd = bed.draft(
        Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
        "",
    );
    let crd = crd
        .named(&format!("{plural}.{group}"))
        .with(json!({"spec": spec}))
        .await;
    crd.condition("Established", "True").await;
}

#[test]
fn external_remediation_is_requested_and_withdrawn() {
    scenario().rbac("config/rbac/remediation.yaml").run(async |bed| {
        let group = format!("{}.example.com", bed.id);
        let version = format!("{group}/v1");
        define(bed, &group, "Reboot").await;
        define(bed, &group, "RebootTemplate").await;
        // In a whole cluster the controller manager gathers these rules.
        let rules = json!([
            {"apiGroups": [group], "resources": ["reboottemplates"], "verbs": ["get"]},
            {"apiGroups": [group], "resources": ["reboots"], "verbs": ["list", "create", "delete"]},
        ]);
        let role = Kind("rbac.authorization.k8s.io/v1", "ClusterRole");
        bed.cluster.object(role, "machinewright-remediation").patch(json!({"rules": rules})).await;

        let machine = bed.machine("single").await;
        machine.running().await;
        let reference = json!({"apiVersion": version, "kind": "RebootTemplate", "name": bed.name("hard")});
        let check = check(bed, json!({"remediationTemplate": reference})).await;
        check.condition("ExternalRemediationTemplateAvailable", "False").await;
        let template = json!({"spec": {"template": {"spec": {"force": true}}}});
        bed.draft(Kind(&version, "RebootTemplate"), "hard").with(template).await;
        check.condition("ExternalRemediationTemplateAvailable", "True").await;

        bed.guests.set(&machine.name, Guest::NotReady);
        let handle = bed.cluster.object(Kind(&version, "Reboot"), &machine.name);
        let request = handle.until("exists", |_| true).await;
        assert_eq!(request["spec"], json!({"force": true}));
        assert_eq!(request.text("/metadata/ownerReferences/0/name"), machine.name);
        let origin = request.annotation("machine.openshift.io/cloned-from-groupkind");
        assert_eq!(origin, format!("RebootTemplate.{group}"));

        bed.guests.set(&machine.name, Guest::Ready);
        handle.gone().await;
        assert!(!machine.get().await.is_deleting());
    });
}
