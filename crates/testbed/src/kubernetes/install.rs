//! Installs what an administrator would: CRDs, RBAC and OpenShift's Infrastructure object.

use http::Method;
use serde_json::{Value, json};

use super::{Cluster, Kind, Object, unless};
use crate::{Json, until};

pub(crate) async fn crds(cluster: &Cluster, crds: Vec<Value>) {
    let mut created = Vec::new();
    for crd in crds {
        created.push(cluster.create(crd).await);
    }
    for crd in created {
        crd.condition("Established", "True").await;
    }
}

/// Creates Infrastructure `cluster`, under a CRD that takes any fields unless one is there.
pub(crate) async fn infrastructure(cluster: &Cluster, status: Value) {
    let infrastructure = setting(cluster, "Infrastructure", "infrastructures").await;
    infrastructure.patch_status(status).await;
    // OpenShift's MachineSet controller does not start without it.
    setting(cluster, "DNS", "dnses").await;
}

/// One of OpenShift's cluster-wide settings, empty.
async fn setting(cluster: &Cluster, kind: &str, plural: &str) -> Object {
    let name = format!("{plural}.config.openshift.io");
    let definition = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    if cluster.object(definition, &name).find().await.is_none() {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "apiVersion": definition.0,
            "kind": definition.1,
            "metadata": {"name": name},
            "spec": {
                "group": "config.openshift.io",
                "scope": "Cluster",
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        });
        crds(cluster, vec![crd]).await;
    }
    let object = cluster.create(json!({
        "apiVersion": "config.openshift.io/v1",
        "kind": kind,
        "metadata": {"name": "cluster"},
        "spec": {},
    }));
    object.await
}

/// Applies RBAC manifests, with whatever belongs to the namespace `home` moved to the client's.
/// Bindings elsewhere get a name of their own, and roles elsewhere are shared between tests.
pub(crate) async fn rbac(cluster: &Cluster, home: &str, manifests: Vec<Value>) {
    let namespace = cluster.namespace();
    for mut manifest in manifests {
        let subjects = manifest.get_mut("subjects").and_then(Value::as_array_mut);
        for subject in subjects.into_iter().flatten() {
            if subject["namespace"] == home {
                subject["namespace"] = namespace.into();
            }
        }
        if manifest["kind"] == "Namespace" {
            continue;
        } else if manifest["metadata"]["namespace"] == home {
            manifest["metadata"]["namespace"] = namespace.into();
        } else if manifest.text("/kind").ends_with("Binding") {
            manifest["metadata"]["name"] = format!("{}-{namespace}", manifest.name()).into();
        }
        unless(409, cluster.try_create(&manifest).await);
    }
}

pub(crate) async fn token(cluster: &Cluster, account: &str) -> String {
    let account = cluster.object(Kind("v1", "ServiceAccount"), account);
    let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
    let reply = account.send(Method::POST, "/token", request).await;
    reply.expect("a token").text("/status/token").to_owned()
}

/// Waits until the garbage collector is at work.
pub(crate) async fn await_controllers(cluster: &Cluster) {
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "none"});
    let orphan = cluster.create(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "orphan", "ownerReferences": [owner]},
    }));
    let orphan = orphan.await;
    until("the controller manager works", async || {
        orphan.find().await.is_none()
    })
    .await;
}
