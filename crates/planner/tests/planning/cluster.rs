//! The real kube-scheduler judges the plans for the generated clusters.
//!
//! Pods are planned for as the API server stores them, and wait behind a scheduling gate while the
//! planned Nodes register. Then each is nominated for its Node and let through. The scheduler tries
//! a nominated Node first, and takes it only if all of its filters pass.

use std::collections::BTreeSet;

use futures::future::join_all;
use itertools::Itertools;
use planner::{Node, PodId};
use serde_json::{Value, json};
use testbed::{Cluster, Json, Kind, Method, Object, Scenario, eventually, until};

use crate::checker::{bind_all, daemons, id};
use crate::fixtures::*;
use crate::generator::{OVERHEAD, seeds, world};

const DAEMON_SET: Kind = Kind("apps/v1", "DaemonSet");
const CLAIM: Kind = Kind("v1", "PersistentVolumeClaim");

/// What the seeds must have put before the scheduler, each in a pod that it then placed.
const CONSTRAINTS: [&str; 19] = [
    "initContainers",
    "sidecar",
    "overhead",
    "\"3.5\"",
    GPU,
    "hostPort",
    "nodeSelector\"",
    "nodeAffinity\"",
    "tolerations",
    "persistentVolumeClaim",
    "podAffinity",
    "podAntiAffinity",
    "namespaces",
    "namespaceSelector",
    "topologySpreadConstraints",
    "\"minDomains\":3",
    "matchLabelKeys",
    "\"nodeAffinityPolicy\":\"Ignore",
    "\"nodeTaintsPolicy\":\"Honor",
];

#[test]
#[ignore = "needs the controller manager and scheduler: make test-cluster"]
fn the_scheduler_takes_the_planned_nodes_and_refuses_what_was_refused() {
    let scenario = Scenario::new("").without_operator().without_guests();
    scenario.with_controllers().run(async |bed| {
        let cluster = bed.cluster.in_namespace("");
        for (name, team) in World::TEAMS {
            let metadata = json!({"name": name, "labels": {"team": team}});
            cluster
                .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
                .await;
        }
        cluster
            .create(json!({
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": "heavy"},
                "handler": "heavy",
                "overhead": {"podFixed": {"cpu": OVERHEAD}},
            }))
            .await;

        let mut placed = Vec::new();
        for seed in seeds(20) {
            println!("seed {seed}");
            placed.extend(judge(&cluster, world(seed)).await);
            clear(&cluster).await;
        }
        println!("{} pods were placed", placed.len());
        let missing = CONSTRAINTS
            .iter()
            .filter(|it| !placed.iter().any(|spec| spec.contains(*it)));
        assert_eq!(missing.collect_vec(), [] as [&&str; 0]);
    });
}

/// Returns the specs of the pods that were placed.
async fn judge(cluster: &Cluster, mut world: World) -> Vec<String> {
    let mut stored = world.clone();
    stored.storage = store_storage(cluster, &world.storage).await;
    stored.pods = join_all(world.pods.iter().map(|it| store_pod(cluster, it))).await;
    stored.daemon_sets = join_all(
        world
            .daemon_sets
            .iter()
            .map(|it| store(cluster, it.clone())),
    )
    .await;
    let growth = stored.grow();

    let targets = world.carry_out(&growth);
    join_all(world.nodes.iter().map(|it| register(cluster, it))).await;
    await_nodes(cluster, &world).await;

    // Affinity and spread depend on the order, and the checker finds one.
    let order = bind_all(&mut world, &targets);
    let pod = |wanted: &PodId| world.pods.iter().find(|it| id(it) == *wanted).unwrap();
    for id in &order {
        let verdict = release(cluster, pod(id), Some(&targets[id])).await;
        assert_eq!(verdict.as_ref(), Ok(&targets[id]), "{}", pod(id));
    }
    for (id, refusal) in &growth.refusals {
        let verdict = release(cluster, pod(id), None).await;
        assert!(
            verdict.is_err(),
            "{verdict:?}, though it {refusal}: {}",
            pod(id)
        );
    }
    order.iter().map(|id| pod(id)["spec"].to_string()).collect()
}

async fn store(cluster: &Cluster, manifest: Value) -> Value {
    cluster.create(manifest).await.get().await
}

/// The controller manager calls a claim lost if it has not seen its volume.
async fn store_storage(cluster: &Cluster, manifests: &[Value]) -> Vec<Value> {
    let (volumes, rest): (Vec<_>, Vec<_>) = manifests
        .iter()
        .partition(|it| it["kind"] == "PersistentVolume");
    let volumes = volumes.into_iter().map(async |manifest| {
        let volume = cluster.create(manifest.clone()).await;
        volume
            .until("is available", |it| it.phase() == "Available")
            .await
    });
    let volumes = join_all(volumes).await;
    [
        volumes,
        join_all(rest.into_iter().map(|it| store(cluster, it.clone()))).await,
    ]
    .concat()
}

/// Returns the pod with the API server's defaults, and as if the scheduler had found no room for it.
async fn store_pod(cluster: &Cluster, pod: &Value) -> Value {
    let mut manifest = pod.clone();
    // The garbage collector would miss the owner.
    manifest["metadata"]["ownerReferences"].take();
    if pod["spec"]["nodeName"].is_null() {
        manifest["spec"]["schedulingGates"] = json!([{"name": "example.com/turn"}]);
    }
    merged(
        store(cluster, manifest).await,
        json!({"status": pod["status"]}),
    )
}

async fn register(cluster: &Cluster, node: &Node) {
    let limit = json!({"count": node.attach_limits[DRIVER]});
    cluster
        .create(json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSINode",
            "metadata": {"name": node.name},
            "spec": {"drivers": [{"name": DRIVER, "nodeID": node.name, "allocatable": limit}]},
        }))
        .await;
    let quantity = |(name, amount)| {
        (
            name,
            format!("{amount}{}", if name == "cpu" { "m" } else { "" }),
        )
    };
    let room = Value::from_iter(node.allocatable.iter().map(quantity));
    let taints = node
        .taints
        .iter()
        .map(|it| json!({"key": it.key, "value": it.value, "effect": it.effect}));
    cluster.create(json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": node.labels},
        "spec": {"taints": Value::from_iter(taints)},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })).await;
}

/// Waits until the scheduler knows every Node, and the real DaemonSets have their pods on them.
async fn await_nodes(cluster: &Cluster, world: &World) {
    let expected = world.nodes.iter().flat_map(|node| {
        let pods = daemons(world, node).into_iter();
        pods.map(|it| (it.label("app").to_owned(), node.name.clone()))
    });
    let expected: BTreeSet<_> = expected.collect();
    until("the DaemonSets have their pods", async || {
        let mut pods = cluster.list(Kind::POD).await;
        pods.retain(|it| it.text("/metadata/ownerReferences/0/kind") == "DaemonSet");
        let places = pods.iter().map(|it| {
            (
                it.label("app").to_owned(),
                it.text("/spec/nodeName").to_owned(),
            )
        });
        places.collect::<BTreeSet<_>>() == expected
    })
    .await;

    // A watch keeps the order, so a scheduler that has seen this Node has seen the others. It has
    // no zone and no hostname, and so is no domain of any pod's.
    let last = cluster
        .create(json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"generateName": "last-"},
            "spec": {"taints": [{"key": "last", "effect": "NoSchedule"}]},
            "status": {"capacity": {"pods": "9"}},
        }))
        .await;
    last.patch(json!({"metadata": {"labels": {"last": last.name}}}))
        .await;
    let probe = cluster
        .create(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": "default", "name": last.name},
            "spec": {
                "containers": [container("main", json!({}))],
                "nodeSelector": {"last": last.name},
                "tolerations": [{"key": "last", "operator": "Exists"}],
            },
        }))
        .await;
    probe
        .until("has a Node", |it| it["spec"]["nodeName"].is_string())
        .await;
}

/// Lifts the pod's gate. Returns the Node that the scheduler chose, or why it found none.
async fn release(
    cluster: &Cluster,
    manifest: &Value,
    nominated: Option<&String>,
) -> Result<String, String> {
    let pod = cluster.object_for(manifest);
    pod.patch_status(json!({"nominatedNodeName": nominated}))
        .await;
    pod.patch(json!({"spec": {"schedulingGates": null}})).await;
    let home = cluster.in_namespace(manifest.text("/metadata/namespace"));
    let claim = manifest
        .items("/spec/volumes")
        .first()
        .map(|it| home.object(CLAIM, it.text("/name")));
    eventually(
        &format!("the scheduler has tried {}", pod.name),
        async || verdict(&pod, claim.as_ref()).await,
    )
    .await
}

async fn verdict(pod: &Object, claim: Option<&Object>) -> Option<Result<String, String>> {
    let pod = pod.get().await;
    let scheduled = pod.condition("PodScheduled");
    if scheduled["reason"] == "Unschedulable" {
        return Some(Err(scheduled.text("/message").to_owned()));
    }
    let node = match pod["spec"]["nodeName"].as_str() {
        Some(node) => node.to_owned(),
        // No provisioner runs, so the scheduler holds the place and waits for the volume.
        None => claim?
            .get()
            .await
            .annotation("volume.kubernetes.io/selected-node")
            .to_owned(),
    };
    (!node.is_empty()).then_some(Ok(node))
}

/// The next seed's CSINodes and volumes have other names, so those can stay.
async fn clear(cluster: &Cluster) {
    let now = json!({"gracePeriodSeconds": 0});
    let nodes = cluster.send(Method::DELETE, "/api/v1/nodes", &now).await;
    nodes.unwrap();
    for set in cluster.list(DAEMON_SET).await {
        cluster
            .in_namespace("one")
            .object(DAEMON_SET, set.name())
            .remove()
            .await;
    }
    until("the pods are gone", async || {
        for namespace in ["one", "two", "default"] {
            let path = format!("/api/v1/namespaces/{namespace}/pods");
            cluster.send(Method::DELETE, &path, &now).await.unwrap();
        }
        cluster.list(Kind::POD).await.is_empty()
    })
    .await;
}
