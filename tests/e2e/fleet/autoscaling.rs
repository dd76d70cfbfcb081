//! What the cluster autoscaler needs of the operator.

use testbed::{Bed, CREDENTIALS, Json, Kind, Value, json};

use super::{edit_provider_spec, member};
use crate::scenario;

on_every_cloud!(annotations_promise_no_more_than_a_node_has);

fn capacity<'a>(set: &'a Value, key: &str) -> &'a str {
    set.annotation(&format!("capacity.cluster-autoscaler.kubernetes.io/{key}"))
}

async fn annotations_promise_no_more_than_a_node_has(bed: &Bed) {
    let set = bed.machine_set("pool", 0).await;
    let empty = set
        .until("is annotated", |set| !capacity(set, "cpu").is_empty())
        .await;
    set.scale(1).await;
    let server = bed
        .server(&member(bed, &set, "runs", |it| it.phase() == "Running").await)
        .await;
    assert_eq!(capacity(&empty, "cpu"), server.cpus.to_string());
    assert_eq!(
        capacity(&empty, "memory"),
        format!("{}Mi", server.memory_mib * 9 / 10)
    );
    assert_eq!(
        empty.annotation("machine.openshift.io/memoryMb"),
        server.memory_mib.to_string()
    );
}

#[test]
fn core_annotations_follow_the_flavor_and_keep_what_the_user_wrote() {
    scenario().run(async |bed| {
        let mut example = bed.example("autoscaled-pool.yaml").remove(0);
        example["spec"]["replicas"] = json!(0);
        let set = bed.apply(&example).await;
        let large = set
            .until("is annotated", |set| capacity(set, "cpu") == "8")
            .await;
        assert_eq!(
            [
                "memory",
                "ephemeral-disk",
                "gpu-count",
                "gpu-type",
                "taints"
            ]
            .map(|key| capacity(&large, key)),
            [
                "29491Mi",
                "81920Mi",
                "1",
                "nvidia.com/gpu",
                "nvidia.com/gpu=:NoSchedule"
            ]
        );
        let labels = capacity(&large, "labels");
        for label in [
            "cluster-api/accelerator=nvidia",
            "node.kubernetes.io/instance-type=g1.large",
            "topology.kubernetes.io/zone=az1",
        ] {
            assert!(labels.split(',').any(|it| it == label), "{labels}");
        }

        set.annotate("capacity.cluster-autoscaler.kubernetes.io/memory", "1Gi")
            .await;
        edit_provider_spec(&set, json!({"flavor": "m1.smal"})).await;
        assert!(set.event("ReconcileError").await.contains("m1.small"));
        assert_eq!(capacity(&set.get().await, "cpu"), "8");

        edit_provider_spec(&set, json!({"flavor": "m1.small"})).await;
        let small = set
            .until("follows", |set| capacity(set, "cpu") == "1")
            .await;
        assert_eq!(
            ["memory", "gpu-count"].map(|key| capacity(&small, key)),
            ["1Gi", ""]
        );
    });
}

#[test]
fn annotations_wait_for_the_credentials() {
    scenario().run(async |bed| {
        let late = json!({"cloudsSecret": {"name": format!("late-{CREDENTIALS}")}});
        let set = bed.machine_set("pool", 0).provider(late).await;
        assert!(set.event("ReconcileError").await.contains("does not exist"));
        bed.secret(&format!("late-{CREDENTIALS}"), bed.cloud.credentials())
            .await;
        set.until("is annotated", |set| capacity(set, "cpu") == "1")
            .await;
    });
}

#[test]
fn sim_lasting_quota_fails_a_member_where_the_autoscaler_looks() {
    scenario().flag("--quota-patience", "1s").run(async |bed| {
        bed.openstack().project("tight").await;
        let set = bed
            .machine_set("pool", 3)
            .provider(json!({"cloudName": "tight"}));
        let set = set
            .annotate(
                "machine.openshift.io/cluster-api-autoscaler-node-group-max-size",
                "3",
            )
            .await;
        let failed = member(bed, &set, "fails", |it| it.phase() == "Failed")
            .await
            .get()
            .await;
        assert_eq!(failed.text("/status/errorReason"), "InsufficientResources");
        assert_eq!(
            failed["status"]["failureMessage"],
            failed["status"]["errorMessage"]
        );
    });
}

#[test]
fn the_autoscalers_manifest_lets_it_scale_and_no_more() {
    scenario().without_operator().run(async |bed| {
        bed.grant("manifests/cluster-autoscaler.yaml").await;
        bed.cluster
            .object(Kind("apps/v1", "Deployment"), "cluster-autoscaler")
            .get()
            .await;
        let user = format!(
            "--as=system:serviceaccount:{}:cluster-autoscaler",
            bed.namespace()
        );
        let may = async |what: &str| {
            let arguments = ["auth", "can-i", &user].into_iter().chain(what.split(' '));
            bed.kubectl(&arguments.collect::<Vec<_>>())
                .await
                .stdout
                .trim()
                .to_owned()
        };
        for what in [
            "patch machinesets --subresource=scale",
            "update machines",
            "watch machinesets",
            "update nodes",
        ] {
            testbed::until(what, async || may(what).await == "yes").await;
        }
        for what in ["create machines", "patch machinesets", "get secrets"] {
            assert_eq!(may(what).await, "no", "{what}");
        }
    });
}
