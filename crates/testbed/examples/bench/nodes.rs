//! Nodes as large as a busy kubelet's, about 13 kB each, and their heartbeats.

use std::time::Duration;

use testbed::{Bed, Json, Kind, Value, json};

/// How often a kubelet reports a status that has not changed.
const REPORT_INTERVAL: Duration = Duration::from_mins(5);
/// The most that a kubelet lists.
const IMAGES: usize = 50;
const BOOTED: &str = "2026-01-01T00:00:00Z";

pub(crate) fn manifest(name: &str, machine: &Value) -> Value {
    let image = |n| {
        let repository = format!("registry.example.com/platform/component-number-{n}");
        let names = [
            format!("{repository}@sha256:{n:064}"),
            format!("{repository}:v1.{n}.0"),
        ];
        json!({"names": names, "sizeBytes": 400_000_000})
    };
    let room = json!({"cpu": "8", "memory": "32Gi", "pods": "250", "ephemeral-storage": "100Gi"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {
                "beta.kubernetes.io/arch": "amd64",
                "beta.kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "node-role.kubernetes.io/worker": "",
                "node.kubernetes.io/instance-type": "m1.small",
                "topology.cinder.csi.openstack.org/zone": "az1",
                "topology.kubernetes.io/region": "RegionOne",
                "topology.kubernetes.io/zone": "az1",
            },
            "annotations": {
                "csi.volume.kubernetes.io/nodeid": format!("{:80}", ""),
                "example.com/network": format!("{:900}", ""),
                "volumes.kubernetes.io/controller-managed-attach-detach": "true",
            },
        },
        "spec": {"providerID": machine.text("/spec/providerID")},
        "status": {
            "addresses": machine.items("/status/addresses"),
            "allocatable": room,
            "capacity": room,
            "conditions": conditions(),
            "images": Value::from_iter((0..IMAGES).map(image)),
            "nodeInfo": {"kubeletVersion": "v1.33.0", "machineID": format!("{:032}", 0)},
        },
    })
}

/// Has each Node report once in [`REPORT_INTERVAL`], evenly spread. Never returns.
pub(crate) async fn beat(bed: &Bed, names: Vec<String>) {
    let mut pace = tokio::time::interval(REPORT_INTERVAL.div_f64(names.len() as f64));
    for name in names.iter().cycle() {
        pace.tick().await;
        let node = bed.cluster.object(Kind::NODE, name);
        node.patch_status(json!({"conditions": conditions()})).await;
    }
}

fn conditions() -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let condition = |(kind, status)| {
        json!({
            "type": kind,
            "status": status,
            "reason": "KubeletHasSufficientResources",
            "message": "kubelet has sufficient resources available",
            "lastHeartbeatTime": now,
            "lastTransitionTime": BOOTED,
        })
    };
    let all = [
        ("MemoryPressure", "False"),
        ("DiskPressure", "False"),
        ("PIDPressure", "False"),
        ("Ready", "True"),
    ];
    Value::from_iter(all.map(condition))
}
