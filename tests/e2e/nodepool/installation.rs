//! The CRD, the example, and what an installation pays for NodePools that it does not use.

use testbed::{Json, Kind, Method, json, until};

use super::reaches;
use crate::scenario;

const CRD: Kind<'_> = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");

#[test]
fn sim_the_example_runs_and_the_schema_refuses_mistakes() {
    scenario().run(async |bed| {
        let pool = bed.apply(&bed.example("node-pool.yaml")[0]).await;
        pool.runs(1).await;
        reaches(&pool, "NodesReady").await;
        let table = bed.kubectl(&["get", "nodepools"]).await.success();
        let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
        assert_eq!(row[..5], [&*pool.name, "1", "1", "50", "True"]);

        for (spec, words) in [
            (json!({"limits": null}), "set limits.nodes"),
            (json!({"limits": {"memory": "lots"}}), "spec.limits.memory"),
            (json!({"replicas": 2}), "remove minNodes"),
            (json!({"minNodes": 51}), "must not exceed"),
            (json!({"flavors": null}), "spec.flavors: Required"),
            (json!({"flavors": {"pattern": "m1.*"}}), "either names or a pattern"),
            (json!({"flavors": {"names": null, "pattern": "*"}}), "spec.flavors.pattern"),
            (json!({"flavors": {"cpu": {"min": 2}}}), "narrow a pattern down"),
            (json!({"zones": [{"name": "a"}, {"name": "a"}]}), "Duplicate"),
            (json!({"disruption": {"consolidationPolicy": "Always"}}), "WhenEmpty"),
            (json!({"disruption": {"budget": -1}}), "spec.disruption.budget"),
        ] {
            let refusal = pool.send(Method::PATCH, "", json!({"spec": spec})).await.unwrap_err();
            assert!(refusal.to_string().contains(words), "{refusal}");
        }

        let image = |name| json!({"spec": {"template": {"spec": {"providerSpec": {"value": {"image": name}}}}}});
        pool.patch(image("absent")).await;
        assert!(pool.condition("Ready", "NoOfferings").await.contains("absent"));
        pool.patch(image("ubuntu")).await;
        let pattern = json!({"names": null, "pattern": "m1.*", "cpu": {"max": 1}});
        pool.patch(json!({"spec": {"flavors": pattern}})).await;
        reaches(&pool, "Ready").await;
        assert_eq!(pool.get().await.items("/status/offerings").len(), 2);
        assert_eq!(bed.proxy.count(testbed::Call::CreateServer), 1);
    });
}

#[test]
fn sim_pods_are_watched_only_while_a_pool_exists() {
    scenario().api_proxy().run(async |bed| {
        const WORKLOAD: &str =
            "GET .*/v1/(pods|daemonsets|persistentvolumes|poddisruptionbudgets)\\?";
        bed.machine_set("plain", 1).await.runs(1).await;
        assert_eq!(bed.api().count(WORKLOAD), 0);

        let pool = bed.node_pool("pool").await;
        let is_watching = async || {
            bed.operator
                .metrics()
                .await
                .contains("machinewright_pending_pods{")
        };
        until("the pool sees the pods", async || {
            is_watching().await && bed.api().count(WORKLOAD) == 8
        })
        .await;
        pool.remove().await;
        until("the pool is forgotten", async || !is_watching().await).await;
        bed.api().drop_watches();
        bed.api().sees(1, "GET .*/v1/nodes\\?.*watch=true").await;
        bed.let_operator_look().await;
        assert_eq!(bed.api().count(WORKLOAD), 8);
    });
}

#[test]
fn sim_an_installation_from_before_pools_works_and_takes_them_up_later() {
    scenario()
        .private()
        .api_proxy()
        .without_operator()
        .run(async |bed| {
            let crd = bed.cluster.object(CRD, "nodepools.machinewright.io");
            let mut manifest = crd.get().await;
            crd.remove().await;
            bed.operator.start().await;
            bed.machine("first").await.running().await;

            let no_pools = bed.api().on("/nodepools").refuse(403);
            let no_pods = bed.api().on("GET .*/v1/pods\\?").refuse(403);
            bed.operator.restart().await;
            bed.machine("second").await.running().await;
            let log = bed.operator.log();
            assert!(
                !log.lines()
                    .any(|it| it.contains("WARN") && it.contains("NodePool")),
                "{log}"
            );

            manifest["metadata"] = json!({"name": crd.name});
            bed.cluster
                .create(manifest)
                .await
                .condition("Established", "True")
                .await;
            let pool = bed
                .node_pool("pool")
                .with(json!({"spec": {"minNodes": 1}}))
                .await;
            no_pools.lift();
            assert!(
                pool.condition("Ready", "PodsUnreadable")
                    .await
                    .contains("operator.yaml")
            );
            no_pods.lift();
            pool.runs(1).await;
        });
}
