//! The cloud node controller. It looks at every Node, so each test has a control plane of its own.

use itertools::Itertools;
use testbed::{Bed, CREDENTIALS, Call, Guest, Json, Kind, Object, Pattern, Scenario, Value, json};

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";

fn scenario() -> Scenario {
    (super::scenario().namespace("machinewright"))
        .rbac("config/rbac/cloud-nodes.yaml")
        .flag(
            "--cloud-node-secret",
            &format!("machinewright/{CREDENTIALS}"),
        )
        .flag("--cloud-node-monitor-interval", "100ms")
        .flag("--cloud-node-refresh-interval", "300ms")
        .flag("--cloud-node-dns-timeout", "0")
}

fn has_taint(node: &Value, key: &str) -> bool {
    node.items("/spec/taints")
        .iter()
        .any(|taint| taint["key"] == key)
}

/// As a kubelet with `--cloud-provider=external` would.
async fn register(bed: &Bed, name: &str, labels: Value) -> Object {
    let taints = json!([{"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"}]);
    let node = json!({"metadata": {"labels": labels}, "spec": {"taints": taints}});
    let node = bed.draft(Kind::NODE, "").named(name).with(node).await;
    set_ready(&node, "True").await;
    node
}

async fn initialized(node: &Object) -> Value {
    node.until("it is initialized", |node| !has_taint(node, UNINITIALIZED))
        .await
}

async fn set_ready(node: &Object, status: &str) {
    node.patch_status(json!({"conditions": [{"type": "Ready", "status": status}]}))
        .await;
}

/// Waits for a warning about a Node. Such Events are in the namespace `default`.
async fn warns(bed: &Bed, node: &Object, text: &str) {
    testbed::until(
        &format!("an Event says {text:?} of {}", node.name),
        async || {
            let events = bed.cluster.in_namespace("default").list(Kind::EVENT).await;
            events.iter().any(|it| {
                it.text("/involvedObject/name") == node.name && it.text("/message").contains(text)
            })
        },
    )
    .await;
}

#[test]
fn a_node_without_a_machine_follows_its_own_environments_vm() {
    scenario().run(async |bed| {
        bed.guests.set("", Guest::Absent);
        let (east, west) = (&bed.cloudstack().east, &bed.cloudstack().west);
        let namesake = east.launch("node-1", "kubernetes", "storage").unwrap();
        let id = west.launch("node-1", "kubernetes", "nodes").unwrap();

        let node = register(bed, "node-1", json!({})).await;
        warns(bed, &node, "no environment is named").await;
        assert!(has_taint(&node.get().await, UNINITIALIZED));
        node.annotate("environment", "west").await;
        let seen = initialized(&node).await;
        let project = west.id_of("project", "kubernetes").unwrap();
        assert_eq!(
            seen.text("/spec/providerID"),
            format!("custom-cloudstack://west/{project}/{id}")
        );
        assert_eq!(seen.label("node.kubernetes.io/instance-type"), "small");
        assert_eq!(seen.label("topology.kubernetes.io/zone"), "zone-a");
        let addresses = |node: &Value| {
            node.items("/status/addresses")
                .iter()
                .map(|it| it.text("/address"))
                .join(" ")
        };
        assert_eq!(addresses(&seen), "10.1.0.10");

        west.edit_vm(&id, |vm| vm.public_ip = Some("192.0.2.1".into()));
        let refreshed = node
            .until("it has the new address", |node| {
                addresses(node) == "10.1.0.10 192.0.2.1"
            })
            .await;
        bed.proxy.sees(2, Call::ReadServer).await;
        assert_eq!(
            node.get().await,
            refreshed,
            "a refresh without news writes nothing"
        );

        bed.cloud.stop(&id).await;
        set_ready(&node, "Unknown").await;
        node.until("it is tainted", |node| has_taint(node, SHUTDOWN))
            .await;
        set_ready(&node, "True").await;
        node.until("the taint is lifted", |node| !has_taint(node, SHUTDOWN))
            .await;

        west.expunge(&id);
        warns(bed, &node, "the Node is Ready").await;
        set_ready(&node, "Unknown").await;
        node.gone().await;
        assert_eq!(
            (east.vms()[0].id.clone(), bed.proxy.count(Pattern::writes())),
            (namesake, 0)
        );
    });
}

#[test]
fn an_outage_a_401_or_a_wrong_project_deletes_no_node() {
    scenario().run(async |bed| {
        bed.guests.set("", Guest::Absent);
        let cloud = bed.cloudstack();
        // In this form, a providerID does not say where its VM is.
        let config = || {
            cloud
                .cloud_config()
                .replace("[global]", "[global]\nprovider-id-format = cloudstack")
        };
        let configure = async |config: String| {
            drop(
                bed.secret(CREDENTIALS, json!({"cloud-config": config}))
                    .await,
            )
        };
        configure(config()).await;
        let id = cloud.east.launch("node-1", "other", "nodes").unwrap();
        let node = register(
            bed,
            "node-1",
            json!({"environment": "east", "project": "other"}),
        )
        .await;
        assert_eq!(
            initialized(&node).await.text("/spec/providerID"),
            format!("cloudstack:///{id}")
        );
        set_ready(&node, "Unknown").await;
        let relabel =
            async |labels| drop(node.patch(json!({"metadata": {"labels": labels}})).await);

        let outage = bed.proxy.on(Pattern::any()).refuse(503);
        warns(bed, &node, "error 503").await;
        outage.lift();

        cloud.east.configure(|it| it.api_key = "rotated-key".into());
        warns(bed, &node, "error 401").await;
        configure(config()).await;

        relabel(json!({"environment": "west"})).await;
        warns(bed, &node, "is in environment \"east\"").await;
        relabel(json!({"environment": "east", "project": "kubernetes"})).await;

        // The keys lose the VM's project, which looks exactly like the VM's end.
        cloud.east.withdraw("project", "other");
        cloud.east.purge(&id);
        warns(bed, &node, "may be for the wrong project").await;
        bed.proxy.sees(6, Call::ReadServer).await;
        assert!(node.find().await.is_some());
    });
}

#[test]
fn it_gives_a_machines_node_the_machines_provider_id() {
    scenario().run(async |bed| {
        bed.guests.shape(|node| {
            node["metadata"]["labels"]["environment"] = "east".into();
            node["spec"] = json!({"taints": [{"key": UNINITIALIZED, "effect": "NoSchedule"}]});
        });
        let machine = bed.machine("worker").await;
        let running = machine.running().await;
        let node = initialized(&bed.node(&machine)).await;
        assert_eq!(node["spec"]["providerID"], running["spec"]["providerID"]);
        assert_eq!(
            node.label("node.kubernetes.io/instance-type"),
            running.label("machine.openshift.io/instance-type")
        );
    });
}
