//! A handle to one Kubernetes object, with the waits that scenarios are written in.

use http::Method;
use serde_json::{Value, json};

use super::{Cluster, Kind, unless};
use crate::{Json, eventually, until};

#[derive(Clone)]
pub struct Object {
    pub name: String,
    cluster: Cluster,
    path: String,
}

impl Object {
    pub(super) fn new(cluster: Cluster, path: String, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            cluster,
            path,
        }
    }

    pub async fn find(&self) -> Option<Value> {
        unless(404, self.send(Method::GET, "", Value::Null).await)
    }

    pub async fn get(&self) -> Value {
        let found = self.find().await;
        found.unwrap_or_else(|| panic!("{} does not exist", self.path))
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, patch: Value) -> Value {
        self.send(Method::PATCH, "", patch).await.expect("a patch")
    }

    /// Merges into `status`.
    pub async fn patch_status(&self, status: Value) -> Value {
        let patched = self.send(Method::PATCH, "/status", json!({"status": status}));
        patched.await.expect("a status patch")
    }

    pub async fn annotate(&self, key: &str, value: &str) -> Value {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.patch(patch).await
    }

    /// Asks for deletion. [`Self::remove`] also waits for it.
    pub async fn delete(&self) {
        unless(404, self.send(Method::DELETE, "", Value::Null).await);
    }

    pub async fn remove(&self) {
        self.delete().await;
        self.gone().await;
    }

    pub async fn gone(&self) {
        let what = format!("{} is gone", self.path);
        until(&what, async || self.find().await.is_none()).await;
    }

    /// Waits until the object exists and `holds`, and returns it.
    pub async fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{} {what}", self.path);
        eventually(&what, async || self.find().await.filter(&holds)).await
    }

    /// Waits until a condition has this `status` or this `reason`, and returns its message.
    pub async fn condition(&self, kind: &str, status_or_reason: &str) -> String {
        let what = format!("has the condition {kind}: {status_or_reason}");
        let object = self.until(&what, |object| {
            let condition = object.condition(kind);
            condition["status"] == status_or_reason || condition["reason"] == status_or_reason
        });
        object.await.condition(kind).text("/message").to_owned()
    }

    pub async fn events(&self) -> Vec<Value> {
        let mut events = self.cluster.list(Kind::EVENT).await;
        events.retain(|event| event.text("/involvedObject/name") == self.name);
        events
    }

    /// Waits for an Event with this reason, and returns its message.
    pub async fn event(&self, reason: &str) -> String {
        let what = format!("{} has the Event {reason}", self.path);
        eventually(&what, async || {
            let events = self.events().await;
            let event = events.iter().rfind(|event| event["reason"] == reason)?;
            Some(event.text("/message").to_owned())
        })
        .await
    }

    /// A request to the object's path plus `suffix`, such as `/scale`, that may be refused.
    pub async fn send(&self, method: Method, suffix: &str, body: Value) -> kube::Result<Value> {
        let path = format!("{}{suffix}", self.path);
        self.cluster.send(method, &path, &body).await
    }
}

/// For Machines.
impl Object {
    /// Waits for a phase. An unwanted `Failed` is final, so it fails the test at once.
    pub async fn reaches(&self, phase: &str) -> Value {
        self.until(&format!("is {phase}"), |machine| {
            let failed = machine.phase() == "Failed" && !matches!(phase, "Failed" | "Deleting");
            assert!(!failed, "{} failed instead of being {phase}", self.name);
            machine.phase() == phase
        })
        .await
    }

    pub async fn running(&self) -> Value {
        self.reaches("Running").await
    }

    /// Waits for `Failed`, and returns the error message.
    pub async fn failed(&self) -> String {
        let machine = self.reaches("Failed").await;
        machine.text("/status/errorMessage").to_owned()
    }

    /// Waits until the Machine gives this reason for not being ready, and returns its message.
    pub async fn waits_for(&self, reason: &str) -> String {
        self.condition("InstanceReady", reason).await
    }

    /// Waits until the message of any condition contains `text`.
    pub async fn says(&self, text: &str) -> Value {
        self.until(&format!("says {text:?}"), |object| {
            let mut conditions = object.items("/status/conditions").iter();
            conditions.any(|condition| condition.text("/message").contains(text))
        })
        .await
    }
}

/// For MachineSets and NodePools.
impl Object {
    pub async fn scale(&self, replicas: usize) {
        let patch = json!({"spec": {"replicas": replicas}});
        let scaled = self.send(Method::PATCH, "/scale", patch).await;
        scaled.expect("the scale subresource");
    }

    /// The Machines that the set owns and its rollout's candidates, those being deleted included.
    pub async fn machines(&self) -> Vec<Value> {
        let mut machines = self.cluster.list(Kind::MACHINE).await;
        machines.retain(|machine| {
            machine.text("/metadata/ownerReferences/0/name") == self.name
                || machine.annotation("machinewright/candidate-for") == self.name
                || machine.label("machinewright.io/nodepool") == self.name
        });
        machines
    }

    /// Waits until the set has exactly `count` Machines, all running and none being deleted.
    pub async fn runs(&self, count: usize) -> Vec<Value> {
        let runs = |machine: &Value| machine.phase() == "Running" && !machine.is_deleting();
        eventually(&format!("{} runs {count}", self.path), async || {
            let machines = self.machines().await;
            (machines.len() == count && machines.iter().all(runs)).then_some(machines)
        })
        .await
    }
}
