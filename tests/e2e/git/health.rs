//! Health as the real readers see it: kstatus inside Helm, and Argo CD's script in Lua 5.1.

mod cluster {
    use std::fs;

    use itertools::Itertools;
    use testbed::{
        Bed, Guest, Json, Kind, Object, Output, Value, command, json, scratch_dir, until,
    };

    use crate::git::{REVISION, ROLLOUT, fixed_pool, health_check, settled};
    use crate::scenario;

    /// Applies the manifests as a chart, and waits as kstatus says.
    async fn helm_waits(bed: &Bed, manifests: &[&Value], timeout: &str) -> Output {
        let chart = scratch_dir();
        let (about, templates) = (
            chart.path().join("Chart.yaml"),
            chart.path().join("templates"),
        );
        fs::write(about, "{apiVersion: v2, name: fleet, version: 1.0.0}").unwrap();
        fs::create_dir(&templates).unwrap();
        let text = manifests
            .iter()
            .map(|it| serde_saphyr::to_string(it).unwrap())
            .join("---\n");
        fs::write(templates.join("all.yaml"), text).unwrap();
        let mut helm = command("helm");
        helm.env("KUBECONFIG", bed.kubeconfig());
        helm.args([
            "upgrade",
            "--install",
            "--wait=watcher",
            "--timeout",
            timeout,
            "fleet",
        ]);
        helm.arg(chart.path());
        Output::of(helm, "").await
    }

    #[test]
    #[ignore = "needs Helm 4: make test-cluster"]
    fn kstatus_waits_for_machines_and_for_a_rollout() {
        scenario().without_operator().run(async |bed| {
            let mut set = bed
                .machine_set("pool", 2)
                .annotate(ROLLOUT, "RollingUpdate")
                .manifest;
            let others = [bed.machine("single"), health_check(bed), fixed_pool(bed)];
            let [machine, check, pool] = others.map(|it| it.manifest);
            let is_reported = async |manifests: &[&Value], status: &str| {
                let output = helm_waits(bed, manifests, "2s").await;
                assert_eq!(output.code, Some(1), "{output:?}");
                // Helm logs the same words before it fails with them.
                let (_, error) = output.stderr.rsplit_once("Error: ").unwrap();
                error.matches(&format!("status: {status}")).count()
            };
            let all = [&set, &machine, &check, &pool];
            until("what no operator has seen is in progress", async || {
                is_reported(&all, "InProgress").await == all.len()
            })
            .await;

            bed.operator.start().await;
            helm_waits(bed, &all, "10m").await.success();
            let stored = async |manifest: &Value| bed.cluster.object_for(manifest).get().await;
            assert_eq!(stored(&machine).await.phase(), "Running");
            assert_eq!(stored(&set).await["status"]["availableReplicas"], 2);
            assert_eq!(stored(&pool).await["status"]["readyReplicas"], 1);

            set["spec"]["template"]["metadata"]["annotations"][REVISION] = "2".into();
            helm_waits(bed, &[&set, &machine, &check, &pool], "10m")
                .await
                .success();
            let members = bed.cluster.object_for(&set).machines().await;
            let revisions = members.iter().map(|it| it.annotation(REVISION));
            assert_eq!(revisions.collect_vec(), ["2", "2"]);

            let broken = bed
                .machine("broken")
                .provider(json!({"flavor": null}))
                .manifest;
            until("a Machine that cannot work has failed", async || {
                is_reported(&[&set, &machine, &check, &pool, &broken], "Failed").await == 1
            })
            .await;
        });
    }

    fn lua_literal(value: &Value) -> String {
        match value {
            Value::Null => "nil".into(),
            Value::String(text) => {
                format!(
                    "\"{}\"",
                    text.bytes().map(|it| format!("\\{it:03}")).join("")
                )
            }
            Value::Array(items) => format!("{{{}}}", items.iter().map(lua_literal).join(",")),
            Value::Object(fields) => {
                let field = |(key, value): (&String, _)| {
                    format!("[{}]={}", lua_literal(&json!(key)), lua_literal(value))
                };
                format!("{{{}}}", fields.iter().map(field).join(","))
            }
            other => other.to_string(),
        }
    }

    /// `Status: message`, from the script that `argocd-cm` has for the object's kind.
    async fn argo_says(config_map: &Value, object: &Value) -> String {
        let group = object.text("/apiVersion").split('/').next().unwrap();
        let key = format!(
            "resource.customizations.health.{group}_{}",
            object.text("/kind")
        );
        // Argo CD gives a script no string library, not even as methods.
        let program = format!(
            "local script = assert(loadstring({}))
             getmetatable('').__index = nil
             local health = setfenv(script, {{obj = {}, ipairs = ipairs, pairs = pairs}})()
             io.write(health.status, ': ', health.message or '')",
            lua_literal(&config_map["data"][key]),
            lua_literal(object),
        );
        let mut lua = command("lua5.1");
        lua.arg("-");
        Output::of(lua, &program).await.success()
    }

    #[test]
    #[ignore = "needs lua5.1: make test-cluster"]
    fn argo_cd_follows_each_kind() {
        scenario().without_operator().run(async |bed| {
            let config_map = bed.draft(Kind("v1", "ConfigMap"), "argocd-cm").await;
            let patch = "--patch-file=config/argocd/health.yaml";
            bed.kubectl(&["patch", "configmap", &config_map.name, patch])
                .await
                .success();
            let config_map = config_map.get().await;
            let becomes = async |object: &Object, expected: &str| {
                until(&format!("{} is {expected}", object.name), async || {
                    argo_says(&config_map, &object.get().await)
                        .await
                        .starts_with(expected)
                })
                .await;
            };

            let set = bed
                .machine_set("pool", 1)
                .annotate(ROLLOUT, "RollingUpdate")
                .await;
            let (machine, pool) = (bed.machine("single").await, fixed_pool(bed).await);
            let paused = health_check(bed)
                .annotate("cluster.x-k8s.io/paused", "")
                .await;
            let all = [&set, &machine, &pool, &paused];
            for object in all {
                becomes(object, "Progressing: The operator has not yet seen").await;
            }
            bed.operator.start().await;
            for object in all {
                let health = argo_says(&config_map, &settled(object).await).await;
                assert_eq!(health, "Healthy: ");
            }

            bed.guests.set(&bed.name("late"), Guest::Absent);
            becomes(&bed.machine("late").await, "Progressing: the server is up").await;
            let broken = bed
                .machine("broken")
                .provider(json!({"flavor": null}))
                .await;
            becomes(&broken, "Degraded: flavor").await;
            set.patch(json!({
                "metadata": {"annotations": {"machinewright/rollout-paused": "true"}},
                "spec": {"template": {"metadata": {"annotations": {REVISION: "2"}}}},
            }))
            .await;
            becomes(&set, "Suspended: 1 left to replace").await;
            set.annotate(ROLLOUT, "Recreate").await;
            becomes(&set, "Degraded: annotation machinewright/rollout").await;
            paused.annotate("machinewright/remediation", "Pray").await;
            paused
                .patch(json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": null}}}))
                .await;
            becomes(&paused, "Degraded: ").await;

            // As OpenShift's CRDs and controllers leave them.
            for (kind, status, expected) in [
                ("Machine", Value::Null, "Progressing"),
                ("Machine", json!({"phase": "Failed"}), "Degraded"),
                ("Machine", json!({"phase": "Running"}), "Healthy"),
                (
                    "MachineSet",
                    json!({"availableReplicas": 1}),
                    "Progressing: 1 of 2",
                ),
                ("MachineSet", json!({"availableReplicas": 2}), "Healthy"),
            ] {
                let object = json!({
                    "apiVersion": Kind::MACHINE.0, "kind": kind, "metadata": {"generation": 1},
                    "spec": {"replicas": 2}, "status": status,
                });
                let health = argo_says(&config_map, &object).await;
                assert!(health.starts_with(expected), "{object}: {health}");
            }
        });
    }
}
