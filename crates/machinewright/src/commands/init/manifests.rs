//! The objects that `init` writes.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context as _, ensure};
use api::names::CLUSTER_LABEL;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::Args;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Kind {
    #[value(name = "MachineSet")]
    MachineSet,
    #[value(name = "NodePool")]
    NodePool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Join {
    Kubeadm,
    K3s,
    Rke2,
}

impl Join {
    /// The shipped Secret, which holds a template and nothing secret.
    fn shipped(self) -> &'static str {
        match self {
            Self::Kubeadm => include_str!("../../../../../manifests/kubeadm-user-data.yaml"),
            Self::K3s => include_str!("../../../../../manifests/k3s-user-data.yaml"),
            Self::Rke2 => include_str!("../../../../../manifests/rke2-user-data.yaml"),
        }
    }

    pub(super) fn prerequisites(self) -> String {
        let image = match self {
            Self::Kubeadm => "a container runtime, kubelet and kubeadm",
            Self::K3s => "the unit k3s-agent, installed but not enabled",
            Self::Rke2 => "the unit rke2-agent, installed but not enabled",
        };
        let flag = match self {
            Self::Kubeadm => "",
            Self::K3s | Self::Rke2 => ", and its flag --api-server-endpoint",
        };
        format!(
            "the image needs cloud-init and {image}. The operator needs the rights in \
             config/rbac/join-tokens.yaml{flag}"
        )
    }
}

impl Args {
    fn metadata(&self, name: &str) -> Value {
        json!({"name": name, "namespace": self.namespace})
    }

    pub(super) fn secret(&self, name: &str, data: &BTreeMap<String, Vec<u8>>) -> Value {
        let data: BTreeMap<_, _> = data
            .iter()
            .map(|(key, bytes)| (key, ByteString(bytes.clone())))
            .collect();
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": self.metadata(name), "data": data})
    }

    pub(super) fn join_secret(&self, name: &str, join: Join) -> anyhow::Result<Value> {
        let mut secret = api::document::parse(join.shipped().as_bytes())?;
        cloud::set_spec_key(&mut secret, "metadata", self.metadata(name));
        Ok(secret)
    }

    pub(super) fn machine_set(&self, spec: &Value) -> Value {
        let labels = json!({
            CLUSTER_LABEL: self.cluster,
            "machine.openshift.io/cluster-api-machineset": self.name,
        });
        json!({
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "MachineSet",
            "metadata": self.metadata(&self.name),
            "spec": {
                "replicas": self.replicas,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"providerSpec": {"value": spec}}},
            },
        })
    }

    pub(super) fn node_pool(&self, spec: &Value, flavors: &[&str]) -> Value {
        let mut template = spec.clone();
        if let Some(keys) = template.as_object_mut() {
            keys.retain(|key, _| !["flavor", "availabilityZone"].contains(&key.as_str()));
        }
        let mut spec = json!({
            "flavors": {"names": flavors},
            "minNodes": self.replicas,
            "limits": {"nodes": self.max_nodes.unwrap_or(self.replicas.max(super::MAX_NODES))},
            "template": {
                "metadata": {"labels": {CLUSTER_LABEL: self.cluster}},
                "spec": {"providerSpec": {"value": template}},
            },
        });
        if !self.zone.is_empty() {
            let zones = self.zone.iter().map(|name| json!({"name": name}));
            cloud::set_spec_key(&mut spec, "zones", Value::from_iter(zones));
        }
        json!({
            "apiVersion": "machinewright.io/v1alpha1",
            "kind": "NodePool",
            "metadata": self.metadata(&self.name),
            "spec": spec,
        })
    }
}

/// Only its owner may read the file. It replaces nothing but an earlier one of its kind.
pub(super) fn write_secrets(path: &Path, secrets: &[Value]) -> anyhow::Result<()> {
    let is_ours = |old: &api::document::Document| {
        let name = old.value.pointer("/metadata/name");
        (secrets.iter()).any(|it| it.pointer("/metadata/name") == name)
            && old.value.get("kind").is_some_and(|it| it == "Secret")
    };
    match crate::manifest::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        old => ensure!(
            api::document::parse_all(&old?).is_ok_and(|it| it.iter().all(is_ours)),
            "it holds something else; name a new file for the Secret to be written to"
        ),
    }
    let text = serde_saphyr::to_string_multiple(secrets)?;
    let mut options = File::options();
    let options = options.write(true).create(true).truncate(true).mode(0o600);
    let mut file = options.open(path)?;
    (file.set_permissions(Permissions::from_mode(0o600))).context("cannot make it private")?;
    Ok(file.write_all(text.as_bytes())?)
}
