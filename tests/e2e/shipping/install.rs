//! The kustomization, the admission policy and the image's contents.

use testbed::{Bed, Json, Kind, Method, Object, Output, Value, command, json, until};

use super::with_openshifts_rights;
use crate::scenario;

pub(super) const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");

#[test]
fn the_kustomization_works_refuses_mistakes_and_uninstalls_without_harm() {
    with_openshifts_rights(scenario())
        .namespace("machinewright")
        .run(async |bed| {
            bed.kubectl(&["delete", "-f", "config/crd/crds.yaml"])
                .await
                .success();
            bed.kubectl(&["apply", "-k", "config/default"])
                .await
                .success();
            bed.kubectl(&["wait", "--for=condition=Established", "crd", "--all"])
                .await
                .success();
            // Once more, as a tool that deploys from Git would.
            for verb in ["apply", "diff"] {
                let again = [verb, "--server-side", "-k", "config/default"];
                bed.kubectl(&again).await.success();
            }
            let machine = runs_as_deployed(bed).await;
            refuses_mistakes(bed, &machine).await;

            // The operator is still running, as its pod would be for a moment.
            let uninstall = bed
                .kubectl(&["delete", "-k", "config/default", "--wait=false"])
                .await;
            assert_eq!(
                uninstall
                    .stderr
                    .matches("would delete every Machine")
                    .count(),
                4,
                "{}",
                uninstall.stderr
            );
            assert_eq!(bed.cluster.list(DEPLOYMENT).await.len(), 0);
            assert!(!machine.get().await.is_deleting());
            bed.operator.kill();
        });
}

/// Runs the binary with the Deployment's arguments and account, until a Machine is `Running`.
pub(super) async fn runs_as_deployed(bed: &Bed) -> Object {
    let deployment = bed.cluster.object(DEPLOYMENT, "machinewright").get().await;
    let pod = &deployment["spec"]["template"]["spec"];
    assert!(is_admitted(bed, pod.clone()).await);
    let mut unrestricted = pod.clone();
    unrestricted["securityContext"] = Value::Null;
    assert!(
        !is_admitted(bed, unrestricted).await,
        "the namespace is not restricted"
    );
    let image = pod.text("/containers/0/image");
    assert_eq!(image, concat!("machinewright:", env!("CARGO_PKG_VERSION")));

    let token = bed
        .kubectl(&["create", "token", pod.text("/serviceAccountName")])
        .await
        .success();
    let kubeconfig = bed.file(
        "pod.kubeconfig",
        bed.plane.kubeconfig(token.trim(), bed.namespace()),
    );
    let arguments: Vec<_> = pod
        .items("/containers/0/args")
        .iter()
        .map(|it| it.text(""))
        .collect();
    bed.operator.launch_as(crate::binary(), &arguments);
    bed.operator.clear_flags();
    bed.operator.flag("--kubeconfig", &kubeconfig);
    bed.operator.start().await;
    let machine = bed.machine("worker").await;
    machine.running().await;
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = pod.text(&format!("/containers/0/{probe}/httpGet/path"));
        assert_eq!(bed.operator.probe(path).await, Some(200));
    }
    machine
}

async fn is_admitted(bed: &Bed, spec: Value) -> bool {
    let pod = bed.draft(Kind::POD, "operator").with(json!({"spec": spec}));
    let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", bed.namespace());
    bed.cluster
        .send(Method::POST, &path, &pod.manifest)
        .await
        .is_ok()
}

async fn refuses_mistakes(bed: &Bed, machine: &Object) {
    let refusal = async |object: &Object, patch: Value| {
        let reply = object.send(Method::PATCH, "?dryRun=All", patch).await;
        reply
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default()
    };
    let spec = |spec: Value| json!({"spec": spec});
    let hooks = |names: &[&str]| {
        let hooks: Vec<_> = names
            .iter()
            .map(|name| json!({"name": name, "owner": "someone"}))
            .collect();
        spec(json!({"lifecycleHooks": {"preDrain": hooks}}))
    };
    let is_enforced = async || {
        refusal(machine, spec(json!({"providerID": "x"})))
            .await
            .contains("cannot change")
    };
    until("the policy is in force", is_enforced).await;

    let set = bed.machine_set("pool", 0).await;
    let held = bed.machine("held").with(hooks(&["first", "second"])).await;
    held.running().await;
    held.delete().await;
    for (object, patch, field) in [
        (
            machine,
            spec(json!({"providerID": null})),
            "spec.providerID",
        ),
        (&set, spec(json!({"replicas": -1})), "spec.replicas"),
        (
            &set,
            spec(json!({"selector": {"matchLabels": {"a": "b"}}})),
            "spec.selector",
        ),
        (&held, hooks(&["first", "third"]), "spec.lifecycleHooks"),
    ] {
        assert!(refusal(object, patch).await.contains(field), "{field}");
    }
    assert_eq!(refusal(machine, hooks(&["first"])).await, "");
    assert_eq!(refusal(&held, hooks(&["second"])).await, "");
    held.patch(hooks(&[])).await;
    held.gone().await;

    let copy = "machinewright-credentials-copy";
    bed.cluster.object(Kind::SECRET, copy).get().await;
    let namesake = ["create", "secret", "generic", copy, "--namespace=default"];
    let refused = bed.kubectl(&namesake).await;
    assert!(refused.stderr.contains("choose another"), "{refused:?}");
}

mod cluster {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    #[ignore = "needs root, for chroot: make test-cluster"]
    fn the_images_contents_run_as_any_user() {
        scenario().tls().without_operator().run(async |bed| {
            let root = testbed::scratch_dir();
            let mut lay_out = command("config/image/rootfs");
            lay_out.arg(crate::binary()).arg(root.path());
            Output::of(lay_out, "").await.success();
            let kubeconfig = root.path().join("kubeconfig");
            std::fs::copy(bed.kubeconfig(), &kubeconfig).unwrap();
            for path in [root.path(), &kubeconfig] {
                std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
            }

            let inside = [
                "--userspec=1000660000:0",
                root.path().to_str().unwrap(),
                "/machinewright",
                "run",
            ];
            bed.operator.launch_as("/usr/sbin/chroot", &inside);
            bed.operator.flag("--kubeconfig", "/kubeconfig");
            bed.operator.start().await;
            bed.machine("worker").await.running().await;
        });
    }
}
