//! The manifests that scenarios start from.

use std::future::IntoFuture;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::Bed;
use crate::{Json, Kind, Object, documents, merge, unique};

/// The Secret, in every test's namespace, with the cloud's credentials.
pub const CREDENTIALS: &str = "cloud-credentials";
/// The Secret, in every test's namespace, with user data.
pub const USER_DATA: &str = "worker-user-data";

const CLUSTER_LABEL: &str = "machine.openshift.io/cluster-api-cluster";
const SET_LABEL: &str = "machine.openshift.io/cluster-api-machineset";

/// A manifest in the making. Awaiting it creates the object.
#[must_use]
pub struct Draft<'a> {
    bed: &'a Bed,
    pub manifest: Value,
}

impl Draft<'_> {
    /// Merges into the manifest.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.manifest, patch);
        self
    }

    /// Merges into the provider spec of a Machine, or of a set's or a pool's template.
    pub fn provider(self, patch: Value) -> Self {
        let machine = json!({"spec": {"providerSpec": {"value": patch}}});
        match self.manifest.text("/kind") {
            "MachineSet" | "NodePool" => self.with(json!({"spec": {"template": machine}})),
            _ => self.with(machine),
        }
    }

    pub fn annotate(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Uses `name` as it is.
    pub fn named(self, name: &str) -> Self {
        self.with(json!({"metadata": {"name": name}}))
    }
}

impl<'a> IntoFuture for Draft<'a> {
    type Output = Object;
    type IntoFuture = LocalBoxFuture<'a, Object>;

    fn into_future(self) -> Self::IntoFuture {
        self.bed.cluster.create(self.manifest).boxed_local()
    }
}

impl Bed {
    /// A Machine that works, called `self.name(short)`.
    pub fn machine(&self, short: &str) -> Draft<'_> {
        self.draft(Kind::MACHINE, short).with(self.template())
    }

    /// A MachineSet that works, called `self.name(short)`.
    pub fn machine_set(&self, short: &str, replicas: usize) -> Draft<'_> {
        let labels = json!({CLUSTER_LABEL: self.id, SET_LABEL: self.name(short)});
        let mut template = self.template();
        template["metadata"]["labels"] = labels.clone();
        self.draft(Kind::MACHINE_SET, short).with(json!({
            "metadata": {"labels": {CLUSTER_LABEL: self.id}},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": labels},
                "template": template,
            },
        }))
    }

    /// A pod on a Node, or for the scheduler to place if `node` is empty.
    pub fn pod(&self, short: &str, node: &str) -> Draft<'_> {
        let containers = json!([{"name": "app", "image": "app"}]);
        let spec = json!({"nodeName": node, "containers": containers});
        self.draft(Kind::POD, short).with(json!({"spec": spec}))
    }

    /// The attachment of the PersistentVolume `self.name(short)` to a Node.
    pub fn attachment(&self, short: &str, node: &str) -> Draft<'_> {
        let source = json!({"persistentVolumeName": self.name(short)});
        let spec =
            json!({"attacher": "cinder.csi.openstack.org", "nodeName": node, "source": source});
        self.draft(Kind("storage.k8s.io/v1", "VolumeAttachment"), short)
            .with(json!({"spec": spec}))
    }

    /// An empty object of any kind, called `self.name(short)`.
    pub fn draft(&self, kind: Kind<'_>, short: &str) -> Draft<'_> {
        let metadata = json!({"name": self.name(short)});
        Draft {
            bed: self,
            manifest: json!({"apiVersion": kind.0, "kind": kind.1, "metadata": metadata}),
        }
    }

    /// The documents of a file in `manifests/`, moved to the test's namespace. Machines,
    /// MachineSets and NodePools get their [`Self::name`].
    pub fn example(&self, file: &str) -> Vec<Value> {
        let mut manifests = documents(format!("manifests/{file}"));
        for manifest in &mut manifests {
            let renamed = matches!(
                manifest.text("/kind"),
                "Machine" | "MachineSet" | "NodePool"
            );
            let name = manifest.name();
            let name = if renamed {
                self.name(name)
            } else {
                name.into()
            };
            merge(
                manifest,
                json!({"metadata": {"name": name, "namespace": null}}),
            );
        }
        manifests
    }

    /// Creates a Secret, or replaces its contents. `data` maps keys to text.
    pub async fn secret(&self, name: &str, data: Value) -> Object {
        let secret = self.cluster.object(Kind::SECRET, name);
        let contents = json!({"data": null, "stringData": data});
        if secret.find().await.is_some() {
            secret.patch(contents).await;
            return secret;
        }
        self.draft(Kind::SECRET, "")
            .named(name)
            .with(contents)
            .await
    }

    pub(super) async fn create_secrets(&self) {
        let canary = format!("canary-{}", unique(16));
        let user_data = format!("#cloud-config\npassword: {canary}\n");
        self.keep_secret(&canary);
        self.keep_secret(&BASE64_STANDARD.encode(&user_data));
        self.secret(USER_DATA, json!({"userData": user_data})).await;
        self.secret(CREDENTIALS, self.cloud.credentials()).await;
    }

    pub(super) fn template(&self) -> Value {
        json!({
            "metadata": {"labels": {CLUSTER_LABEL: self.id}},
            "spec": {"providerSpec": {"value": self.cloud.provider_spec()}},
        })
    }
}
