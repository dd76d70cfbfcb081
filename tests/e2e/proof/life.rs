//! The life of one Machine, with the checks that hold however it is disturbed.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use testbed::{
    Bed, Call, Guest, Json, Kind, Object, Pattern, Platform, Scenario, State, USER_DATA, Value,
    eventually, json, until,
};

use super::rollout::Rollout;
use super::{everything, field, launches};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// A server with a port, and a Node without pods.
    Plain,
    /// One of everything that the cloud offers, a join token and a pod to drain.
    Full,
    /// A plain one that a health check reboots. Only the reboot is disturbed.
    Rebooted,
    /// A lone one whose tags, metadata, groups and pairs are edited. Only the edit is disturbed.
    Edited,
    /// A set's only member, which a rollout replaces. Only the rollout's writes are disturbed.
    Rolled(Rollout),
    /// One that a NodePool makes for a pod, and removes. Only the pool's writes are disturbed.
    Pooled,
}

impl Shape {
    /// Without brackets, since a point's name is used as a regular expression.
    pub(super) fn name(self) -> String {
        match self {
            Self::Rolled(rollout) => format!("{rollout:?}"),
            other => format!("{other:?}"),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Life {
    pub platform: Platform,
    pub shape: Shape,
}

impl Life {
    pub(super) fn name(self) -> String {
        format!("{:?}/{}", self.platform, self.shape.name())
    }

    pub(super) fn scenario(self) -> Scenario {
        super::scenario(self.platform).rbac("config/rbac/join-tokens.yaml")
    }

    /// Makes the Machine.
    pub(super) async fn begin(self, bed: &Bed) -> Object {
        bed.guests.set(&bed.id, Guest::Absent);
        if self.shape == Shape::Rebooted {
            return bed.machine("worker").await;
        }
        if self.shape == Shape::Edited {
            return super::edit::begin(bed, self.platform).await;
        }
        if self.shape == Shape::Plain {
            // A real scheduler would choose differently from run to run.
            let zone = json!({"availabilityZone": "az1"});
            return bed.machine("worker").provider(zone).await;
        }
        bed.secret(USER_DATA, json!({"userData": "#{{ .Token }}"}))
            .await;
        if self.platform == Platform::OpenStack {
            let simulator = bed.openstack().simulator();
            simulator.configure(|options| options.unlisted_time = Duration::from_millis(300));
            foreign_port(bed, &bed.name("worker-0")).await;
        }
        bed.machine("worker")
            .provider(everything(self.platform))
            .await
    }

    /// Lets the Node join, with a token that must be valid, and waits until the Machine runs.
    pub(super) async fn grow(self, bed: &Bed, machine: &Object) {
        machine.reaches("Provisioned").await;
        machine.condition("InstanceReady", "True").await;
        if self.shape == Shape::Full {
            let (id, secret) = token(bed);
            bed.keep_secret(&secret);
            let valid = tokens(bed).object(Kind::SECRET, &format!("bootstrap-token-{id}"));
            assert_eq!(
                decoded(valid.get().await.text("/data/token-secret")),
                secret
            );
            bed.pod("app", &machine.name).await;
        }
        bed.guests.set(&bed.id, Guest::Ready);
        let running = machine.running().await;
        assert_eq!(
            running.text("/spec/providerID"),
            bed.server(machine).await.provider_id
        );
        until("the token is revoked", async || !has_token(bed).await).await;
    }

    /// Breaks the Node, and waits until a reboot has mended it and left no trace but its count.
    pub(super) async fn reboot(self, bed: &Bed, machine: &Object) {
        let conditions = ["False", "Unknown"]
            .map(|status| json!({"type": "Ready", "status": status, "timeout": "1s"}));
        bed.draft(Kind::HEALTH_CHECK, "check")
            .with(json!({"spec": {"unhealthyConditions": conditions}}))
            .annotate("machinewright/remediation", "Reboot")
            // A stop that arrives late costs a second reboot.
            .annotate("machinewright/reboot-timeout", "15s")
            .annotate("machinewright/reboot-limit", "9")
            .await;
        bed.guests.set(&bed.id, Guest::NotReady);
        let is_booting = |it: &Value| it.annotation("machinewright/repair").contains("Booting");
        machine.until("is started again", is_booting).await;
        bed.guests.set(&bed.id, Guest::Ready);
        until("the repair is over", async || {
            let (machine, node) = (machine.get().await, bed.node(machine).get().await);
            !machine.annotation("machinewright/repair").contains("stage")
                && machine.condition("Repaired").is_null()
                && node.condition("Ready")["status"] == "True"
                && !node["spec"].to_string().contains("out-of-service")
        })
        .await;
        assert_eq!(bed.server(machine).await.state, State::Running);
    }

    /// Whatever happened, no Node was tainted before a stop had reached the cloud.
    fn assert_stopped_before_fenced(bed: &Bed) {
        let stops = ["os-stop", "stopVirtualMachine"].map(|it| Pattern::writes().mentioning(it));
        let stops: Vec<_> = stops
            .into_iter()
            .flat_map(|it| bed.proxy.requests(it))
            .collect();
        for taint in bed
            .api()
            .requests(Pattern::writes().mentioning("out-of-service"))
        {
            assert!(
                stops
                    .iter()
                    .any(|stop| stop.forwarded && stop.at < taint.at)
            );
        }
    }

    /// Waits for the Machine to go. Nothing of it may outlast its finalizer.
    pub(super) async fn end(self, bed: &Bed, machine: &Object) {
        machine.gone().await;
        bed.assert_nothing_left().await;
        // A data disk gets its mark late. Ports without one are the cloud's own.
        let mut left = bed.cloud.resources().await;
        left.retain(|resource| resource.kind != "port");
        assert_eq!(left, [], "something outlasted the Machine");
        assert!(!has_token(bed).await, "the token outlasted the Machine");
        assert!(launches(bed).len() <= 1, "a second server was made");
        Self::assert_stopped_before_fenced(bed);
        let copy = "machinewright-credentials-copy";
        bed.cluster.object(Kind::SECRET, copy).gone().await;
    }

    /// For a Machine that was running when it was deleted.
    pub(super) async fn assert_drained(self, bed: &Bed, machine: &Object) {
        assert_eq!(bed.node(machine).find().await, None);
        assert_eq!(bed.cluster.list(Kind::POD).await, [Value::Null; 0]);
        if self.shape == Shape::Full {
            let first_eviction = bed
                .api()
                .requests("/eviction")
                .into_iter()
                .find(|it| it.forwarded);
            assert!(first_eviction.unwrap().at < bed.proxy.requests(Call::DeleteServer)[0].at);
        }
    }
}

/// What a running Machine has, without the names and IDs that differ from run to run.
pub(super) async fn portrait(bed: &Bed, machine: &Object) -> Vec<String> {
    let mut lines = Vec::new();
    for resource in bed.cloud.resources().await {
        let settings = &resource.settings;
        lines.push(format!(
            "{} marked={} tags={} attached={} weight={}",
            resource.kind,
            resource.mark.is_some(),
            tags(&settings["tags"]),
            settings["port_id"].is_string(),
            settings["weight"],
        ));
    }
    let server = bed.server(machine).await;
    lines.push(format!("server tags {}", tags(&server.raw["tags"])));
    let (node, machine) = (bed.node(machine).get().await, machine.get().await);
    let conditions = machine.items("/status/conditions").iter();
    lines.extend(conditions.map(|it| format!("{}={}", it["type"], it["status"])));
    let addresses = machine.items("/status/addresses").iter();
    lines.extend(addresses.map(|it| format!("address {}", it["type"])));
    for object in [&machine, &node] {
        let metadata = &object["metadata"];
        let annotations = metadata["annotations"].as_object().into_iter().flatten();
        lines.extend(annotations.map(|(key, _)| format!("annotation {key}")));
        lines.push(format!("{} {}", metadata["labels"], metadata["finalizers"]));
    }
    lines
        .iter_mut()
        .for_each(|line| *line = line.replace(&bed.id, "ID"));
    lines.sort();
    lines
}

/// Neutron and Nova list them in any order.
fn tags(tags: &Value) -> String {
    let mut list: Vec<_> = tags.items("").iter().map(Value::to_string).collect();
    // A pool member's mark, which has a UID in it.
    list.retain(|tag| !tag.contains("machinewright:"));
    list.sort();
    list.extend(tags.is_object().then(|| tags.to_string()));
    list.join(",")
}

/// The portrait, once the operator has nothing more to do.
pub(super) async fn portrait_at_rest(bed: &Bed, machine: &Object) -> Vec<String> {
    eventually("the Machine is at rest", async || {
        let before = portrait(bed, machine).await;
        bed.proxy.sees(2, Call::ListServers).await;
        (before == portrait(bed, machine).await).then_some(before)
    })
    .await
}

/// Another installation's, under the very name that the Machine's own port will have.
async fn foreign_port(bed: &Bed, name: &str) {
    let cloud = bed.openstack();
    let port = json!({"port": {
        "name": name,
        "network_id": cloud.id_of("network/networks", "machines").await,
        "description": "machinewright:another:other:5a4ad5a4-0000-4000-8000-000000000000",
    }});
    bed.protect(cloud.post("network/ports", port).await.text("/port/id"))
        .await;
}

/// The two halves of the token that the server got.
fn token(bed: &Bed) -> (String, String) {
    let user_data = decoded(&field(&launches(bed)[0], "/server/user_data", "userdata"));
    let (id, secret) = user_data.trim_start_matches('#').split_once('.').unwrap();
    (id.to_owned(), secret.to_owned())
}

fn tokens(bed: &Bed) -> testbed::Cluster {
    bed.cluster.in_namespace("kube-system")
}

/// Whether any of the tokens that the operator asked for exists.
pub(super) async fn has_token(bed: &Bed) -> bool {
    for create in bed.api().requests("^POST .*/kube-system/secrets[?&]*$") {
        let secret = tokens(bed).object(Kind::SECRET, create.json().name());
        if secret.find().await.is_some() {
            return true;
        }
    }
    false
}

fn decoded(text: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap()
}
