//! A real Kubernetes control plane, and a client that treats its objects as JSON.

mod control_plane;
mod dialect;
pub(crate) mod install;
mod object;
mod programs;

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;
use tokio::sync::RwLock;

pub use self::control_plane::{Backup, ControlPlane};
pub use self::object::Object;
pub use self::programs::{has_controllers, program};
use crate::Json;

/// An `apiVersion` and a `kind`.
#[derive(Clone, Copy, Debug)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

impl Kind<'_> {
    pub const MACHINE: Self = Self("machine.openshift.io/v1beta1", "Machine");
    pub const MACHINE_SET: Self = Self("machine.openshift.io/v1beta1", "MachineSet");
    pub const HEALTH_CHECK: Self = Self("machine.openshift.io/v1beta1", "MachineHealthCheck");
    pub const NODE_POOL: Self = Self("machinewright.io/v1alpha1", "NodePool");
    pub const CSR: Self = Self("certificates.k8s.io/v1", "CertificateSigningRequest");
    pub const EVENT: Self = Self("v1", "Event");
    pub const LEASE: Self = Self("coordination.k8s.io/v1", "Lease");
    pub const NAMESPACE: Self = Self("v1", "Namespace");
    pub const NODE: Self = Self("v1", "Node");
    pub const POD: Self = Self("v1", "Pod");
    pub const SECRET: Self = Self("v1", "Secret");

    fn is_namespaced(self) -> bool {
        !matches!(
            self.1,
            "CertificateSigningRequest"
                | "ClusterRole"
                | "ClusterRoleBinding"
                | "CustomResourceDefinition"
                | "DNS"
                | "Infrastructure"
                | "Namespace"
                | "Node"
                | "PriorityClass"
                | "SelfSubjectAccessReview"
                | "SelfSubjectReview"
                | "TokenReview"
                | "ValidatingWebhookConfiguration"
                | "VolumeAttachment"
        )
    }
}

/// A client of the API server. It works in one namespace, or in all if that is empty.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    namespace: String,
    /// Requests wait while the control plane is being restored.
    outage: Arc<RwLock<()>>,
}

impl Cluster {
    fn connect(url: &str, ca_pem: &str, token: &str, namespace: &str) -> Self {
        crate::pki::install_crypto();
        let ca: String = ca_pem.lines().filter(|l| !l.starts_with('-')).collect();
        let mut config = kube::Config::new(url.parse().expect("a URL"));
        config.root_cert = Some(vec![BASE64_STANDARD.decode(ca).expect("PEM")]);
        config.auth_info.token = Some(token.into());
        config.default_retry = false;
        Self {
            client: config.try_into().expect("a Kubernetes client"),
            namespace: namespace.to_owned(),
            outage: Arc::default(),
        }
    }

    /// A client of a cluster that somebody else started.
    pub async fn from_kubeconfig(path: &Path, namespace: &str) -> Self {
        crate::pki::install_crypto();
        let file = Kubeconfig::read_from(path).expect("a kubeconfig");
        let config =
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let mut config = config.expect("a current context");
        config.proxy_url = None;
        Self {
            client: config.try_into().expect("a Kubernetes client"),
            namespace: namespace.to_owned(),
            outage: Arc::default(),
        }
    }

    /// For what this type does not cover, such as watches.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            ..self.clone()
        }
    }

    /// A handle to an object that need not exist yet.
    pub fn object(&self, kind: Kind<'_>, name: &str) -> Object {
        let path = format!("{}/{name}", self.path(kind));
        Object::new(self.clone(), path, name)
    }

    pub async fn list(&self, kind: Kind<'_>) -> Vec<Value> {
        let list = self.send(Method::GET, &self.path(kind), &Value::Null).await;
        let list = list.unwrap_or_else(|e| panic!("listing {kind:?}: {e}"));
        list.items("/items").to_vec()
    }

    /// Empty if the cluster lacks the kind's CRD.
    pub async fn list_if_served(&self, kind: Kind<'_>) -> Vec<Value> {
        let list = unless(
            404,
            self.send(Method::GET, &self.path(kind), &Value::Null).await,
        );
        list.unwrap_or_default().items("/items").to_vec()
    }

    /// Creates an object, in the namespace that it names or else in this client's.
    pub async fn create(&self, manifest: Value) -> Object {
        let created = self.try_create(&manifest).await;
        created.unwrap_or_else(|e| panic!("creating {} {}: {e}", manifest["kind"], manifest.name()))
    }

    pub async fn try_create(&self, manifest: &Value) -> kube::Result<Object> {
        let (home, kind) = self.place_of(manifest);
        let created = home.send(Method::POST, &home.path(kind), manifest).await?;
        Ok(home.object(kind, created.name()))
    }

    /// A handle to the object that a manifest describes.
    pub fn object_for(&self, manifest: &Value) -> Object {
        let (home, kind) = self.place_of(manifest);
        home.object(kind, manifest.name())
    }

    fn place_of<'a>(&self, manifest: &'a Value) -> (Self, Kind<'a>) {
        let home = match manifest.text("/metadata/namespace") {
            "" => self.clone(),
            namespace => self.in_namespace(namespace),
        };
        (
            home,
            Kind(manifest.text("/apiVersion"), manifest.text("/kind")),
        )
    }

    /// Any request, such as `POST /api/v1/namespaces/x/pods/y/eviction`. A `PATCH` merges.
    pub async fn send(&self, method: Method, path: &str, body: &Value) -> kube::Result<Value> {
        let media_type = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = match body {
            Value::Null => Vec::new(),
            body => body.to_string().into_bytes(),
        };
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", media_type).body(body);
        let _no_outage = self.outage.read().await;
        self.client.request(request.expect("a request")).await
    }

    async fn is_ready(&self) -> bool {
        let request = http::Request::get("/readyz").body(Vec::new());
        let reply = self.client.request_text(request.expect("a request"));
        reply.await.is_ok()
    }

    fn path(&self, kind: Kind<'_>) -> String {
        let Kind(version, name) = kind;
        let root = if version == "v1" { "api" } else { "apis" };
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", name)).plural;
        if kind.is_namespaced() && !self.namespace.is_empty() {
            format!("/{root}/{version}/namespaces/{}/{plural}", self.namespace)
        } else {
            format!("/{root}/{version}/{plural}")
        }
    }
}

/// Treats one HTTP status as no result, and fails the test on any other error.
#[track_caller]
pub(crate) fn unless<T>(code: u16, result: kube::Result<T>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(kube::Error::Api(status)) if status.code == code => None,
        Err(error) => panic!("{error}"),
    }
}
