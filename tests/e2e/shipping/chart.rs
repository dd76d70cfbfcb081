//! The Helm chart: its values, its agreement with the kustomization, and its life in a cluster.

use std::fs;

use testbed::repository;

#[test]
fn its_copies_are_in_step() {
    for (copy, original) in [
        ("crds", "crd/crds"),
        ("rules", "monitoring/rules"),
        ("values", "chart/values"),
    ] {
        let [copy, original] = [&format!("chart/files/{copy}"), original]
            .map(|name| fs::read(repository().join(format!("config/{name}.yaml"))).unwrap());
        assert!(copy == original, "run: make generate");
    }
}

mod cluster {
    use std::collections::BTreeMap;

    use testbed::{
        Bed, Json, Kind, Output, Value, command, documents, json, merge, program, until,
    };

    use super::*;
    use crate::scenario;
    use crate::shipping::install::{DEPLOYMENT, runs_as_deployed};
    use crate::shipping::with_openshifts_rights;

    type Objects = BTreeMap<String, Value>;

    fn by_title(objects: impl IntoIterator<Item = Value>) -> Objects {
        let title = |it: &Value| format!("{}/{}", it.text("/kind"), it.name());
        objects.into_iter().map(|it| (title(&it), it)).collect()
    }

    fn parsed(output: Output) -> Objects {
        by_title(serde_saphyr::from_multiple(&output.success()).unwrap())
    }

    async fn template(values: &Value) -> Output {
        let mut helm = command("helm");
        helm.args([
            "template",
            "machinewright",
            "config/chart",
            "-n",
            "machinewright",
            "-f",
            "-",
        ]);
        Output::of(helm, &values.to_string()).await
    }

    fn pod(objects: &Objects) -> &Value {
        &objects["Deployment/machinewright"]["spec"]["template"]["spec"]
    }

    #[tokio::test]
    #[ignore = "needs helm: make test-cluster"]
    async fn it_agrees_with_the_kustomization() {
        let mut kustomize = command(program("kubectl"));
        kustomize.args(["kustomize", "config/default"]);
        let mut expected = parsed(Output::of(kustomize, "").await);
        expected.remove("Namespace/machinewright");
        let mut values = json!({});
        assert_agree(parsed(template(&values).await), expected.clone());
        for (value, file) in [
            ("joinTokens", "join-tokens"),
            ("remediation", "remediation"),
            ("cloudNodes", "cloud-nodes"),
        ] {
            values[value] = true.into();
            expected.extend(by_title(documents(format!("config/rbac/{file}.yaml"))));
            assert_agree(parsed(template(&values).await), expected.clone());
        }
    }

    /// `--reuse-values` leaves out all that the released chart did not have.
    #[tokio::test]
    #[ignore = "needs helm: make test-cluster"]
    async fn values_that_are_reused_get_the_new_defaults() {
        let given = json!({"image": "mw:1", "admissionPolicy": false, "crds": {"guard": false}});
        let mut reused = documents("config/chart/values.yaml").remove(0);
        let released = documents("tests/released/4a32448.yaml")[0]["chartValues"].take();
        for (key, value) in reused.as_object_mut().unwrap() {
            if !released.as_array().unwrap().contains(&json!(key)) {
                *value = Value::Null;
            }
        }
        merge(&mut reused, given.clone());
        assert_eq!(
            parsed(template(&reused).await),
            parsed(template(&given).await)
        );
    }

    #[tokio::test]
    #[ignore = "needs helm: make test-cluster"]
    async fn a_quoted_number_of_replicas_is_a_number() {
        let objects = parsed(template(&json!({"replicas": "3"})).await);
        assert_eq!(objects["Deployment/machinewright"]["spec"]["replicas"], 3);
    }

    fn assert_agree(chart: Objects, expected: Objects) {
        assert_eq!(
            Vec::from_iter(chart.keys()),
            Vec::from_iter(expected.keys())
        );
        let without_helms_marks = |mut object: Value| {
            merge(
                &mut object,
                json!({"metadata": {"labels": null, "annotations": null}}),
            );
            // Helm and kustomize write the same number with or without a fraction.
            object.to_string().replace(".0,", ",").replace(".0}", "}")
        };
        for (ours, theirs) in chart.into_values().zip(expected.into_values()) {
            for (key, value) in theirs["metadata"]["labels"]
                .as_object()
                .into_iter()
                .flatten()
            {
                assert_eq!(ours.label(key), value);
            }
            let pruning = "argocd.argoproj.io/sync-options";
            assert_eq!(ours.annotation(pruning), theirs.annotation(pruning));
            assert_eq!(without_helms_marks(ours), without_helms_marks(theirs));
        }
    }

    #[tokio::test]
    #[ignore = "needs helm: make test-cluster"]
    async fn the_released_values_keep_their_effect() {
        let values = json!({
            "image": "registry.test/mw:1", "replicas": 1, "args": ["--controllers=-csr"],
            "container": {"resources": {"limits": {"memory": "2Gi"}}},
            "pod": {"nodeSelector": {"a": "b"}, "tolerations": [{"operator": "Exists"}]},
            "admissionPolicy": false,
        });
        let (default, changed) = (
            parsed(template(&json!({"image": ""})).await),
            template(&values).await,
        );
        assert_eq!(changed.stderr, "");
        let changed = parsed(changed);
        let mut expected = pod(&default).clone();
        merge(&mut expected, values["pod"].clone());
        let container = &mut expected["containers"][0];
        assert_eq!(
            container["image"],
            concat!("machinewright:", env!("CARGO_PKG_VERSION"))
        );
        merge(container, values["container"].clone());
        container["image"] = values["image"].clone();
        container["args"]
            .as_array_mut()
            .unwrap()
            .push(values["args"][0].clone());
        assert_eq!(pod(&changed), &expected);
        assert_eq!(changed["Deployment/machinewright"]["spec"]["replicas"], 1);
        let policy = "ValidatingAdmissionPolicy/machinewright-machines";
        assert!(default.contains_key(policy) && !changed.contains_key(policy));
    }

    #[tokio::test]
    #[ignore = "needs helm: make test-cluster"]
    async fn the_usual_values_work_and_mistakes_are_refused() {
        let pem = "-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n";
        let values = json!({
            "image": {"repository": "registry.test/mw", "tag": "2", "pullPolicy": "Always"},
            "resources": {"limits": null}, "tolerations": [], "affinity": null,
            "proxy": {"httpsProxy": "http://proxy.test:3128"}, "extraEnv": [{"name": "A", "value": "b"}],
            "extraCA": {"pem": pem}, "crds": {"install": false, "guard": false},
            "serviceMonitor": {"enabled": true, "labels": {"release": "kps"}},
            "prometheusRule": {"enabled": true},
        });
        let objects = parsed(template(&values).await);
        let (pod, container) = (pod(&objects), &pod(&objects)["containers"][0]);
        assert_eq!(container["image"], "registry.test/mw:2");
        assert_eq!(container["imagePullPolicy"], "Always");
        for gone in [
            &container["resources"]["limits"],
            &pod["tolerations"],
            &pod["affinity"],
        ] {
            assert!(gone.is_null(), "{pod}");
        }
        let proxy = json!({"name": "HTTPS_PROXY", "value": "http://proxy.test:3128"});
        assert_eq!(container["env"], json!([proxy, values["extraEnv"][0]]));

        let volume = &pod["volumes"][0]["configMap"];
        let config_map = &objects[&format!("ConfigMap/{}", volume.text("/name"))];
        assert_eq!(config_map["data"][volume.text("/items/0/key")], pem);
        let (dir, file) = (
            container.text("/volumeMounts/0/mountPath"),
            volume.text("/items/0/path"),
        );
        let reader = fs::read_to_string(repository().join("crates/cloud/src/http/tls/mod.rs"));
        assert!(reader.unwrap().contains(&format!("\"{dir}/{file}\"")));

        let (monitor, service) = (
            &objects["ServiceMonitor/machinewright"],
            &objects["Service/machinewright-metrics"],
        );
        assert_eq!(monitor.label("release"), "kps");
        assert_eq!(
            monitor["spec"]["endpoints"][0]["port"],
            service["spec"]["ports"][0]["name"]
        );
        let rules = &documents("config/monitoring/rules.yaml")[0];
        assert_eq!(&objects["PrometheusRule/machinewright"]["spec"], rules);
        assert!(
            !objects
                .keys()
                .any(|it| it.starts_with("CustomResource") || it.ends_with("guard"))
        );

        for (values, named) in [
            (json!({"replica": 1}), "replica"),
            (json!({"image": {"tag": 1.1}}), "tag"),
            (json!({"extraCA": {"pem": "ca.pem"}}), "pem"),
            (
                json!({"extraCA": {"pem": pem, "configMap": "a"}}),
                "remove one",
            ),
        ] {
            let refused = template(&values).await;
            assert!(
                refused.code == Some(1) && refused.stderr.contains(named),
                "{refused:?}"
            );
        }
    }

    /// Away from the checkout.
    async fn helm(bed: &Bed, arguments: &[&str]) -> String {
        let mut helm = command("helm");
        helm.current_dir(bed.kubeconfig().parent().unwrap());
        helm.env("KUBECONFIG", bed.kubeconfig()).args(arguments);
        Output::of(helm, "").await.success()
    }

    async fn packaged(bed: &Bed) -> &'static str {
        let chart = repository().join("config/chart");
        helm(bed, &["package", chart.to_str().unwrap()]).await;
        let package = concat!("machinewright-", env!("CARGO_PKG_VERSION"), ".tgz");
        helm(bed, &["lint", "--strict", package]).await;
        package
    }

    #[test]
    #[ignore = "needs helm: make test-cluster"]
    fn the_package_works_in_any_namespace_and_uninstalls_without_harm() {
        with_openshifts_rights(scenario())
            .private()
            .run(async |bed| {
                let restricted = "pod-security.kubernetes.io/enforce=restricted";
                bed.kubectl(&["label", "namespace", bed.namespace(), restricted])
                    .await
                    .success();
                bed.kubectl(&["delete", "-f", "config/crd/crds.yaml"])
                    .await
                    .success();
                let rights = "--set=joinTokens=true,remediation=true,cloudNodes=true";
                let install = ["install", "machinewright", packaged(bed).await, rights];
                helm(bed, &install).await;
                bed.kubectl(&["wait", "--for=condition=Established", "crd", "--all"])
                    .await
                    .success();
                let machine = runs_as_deployed(bed).await;

                helm(bed, &["uninstall", "machinewright"]).await;
                assert_eq!(bed.cluster.list(DEPLOYMENT).await.len(), 0);
                assert!(!machine.get().await.is_deleting());
                for guarded in [
                    "crd/machines.machine.openshift.io",
                    &format!("ns/{}", bed.namespace()),
                ] {
                    until("the guard refuses", async || {
                        let refused = bed.kubectl(&["delete", "--dry-run=server", guarded]).await;
                        refused.stderr.contains("would delete every Machine")
                    })
                    .await;
                }
                bed.operator.kill();
                assert!(!helm(bed, &install).await.contains("not upgraded"));
            });
    }

    #[test]
    #[ignore = "needs helm: make test-cluster"]
    fn it_upgrades_crds_only_once_they_are_handed_over() {
        with_openshifts_rights(scenario())
            .private()
            .run(async |bed| {
                let kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
                let crd = bed.cluster.object(kind, "machines.machine.openshift.io");
                crd.patch(json!({"spec": {"names": {"categories": null}}}))
                    .await;
                let is_upgraded =
                    async || crd.get().await["spec"]["names"]["categories"].is_array();
                let upgrade = ["upgrade", "--install", "machinewright", packaged(bed).await];
                let notes = helm(bed, &upgrade).await;
                assert!(!is_upgraded().await);

                let (_, advice) = notes.split_once("not upgraded").unwrap();
                for line in advice
                    .lines()
                    .filter_map(|it| it.strip_prefix("  kubectl "))
                {
                    bed.kubectl(&Vec::from_iter(line.split(' ')))
                        .await
                        .success();
                }
                // A rollback after a failed upgrade would delete it otherwise.
                let policy = "helm.sh/resource-policy";
                assert_eq!(crd.get().await.annotation(policy), "keep");
                let notes = helm(bed, &[&upgrade[..], &["--force-conflicts"]].concat()).await;
                assert!(
                    is_upgraded().await && !notes.contains("not upgraded"),
                    "{notes}"
                );
            });
    }
}
