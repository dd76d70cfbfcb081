//! A short life of a NodePool that has each of its writes in it, and what the operator's requests
//! show of any pool.

use std::collections::HashMap;

use testbed::{Bed, Json, Kind, Object, Pattern, Request, Value, json, until};

use super::launches;

pub(super) const MARK: &str = "machine.openshift.io/delete-machine";

/// Gives an empty set in a full zone, which asks to be adopted.
pub(super) async fn begin(bed: &Bed) -> Object {
    let ([small, _], [first, _]) = (bed.flavors(), bed.zones());
    bed.hasten_pools().await;
    bed.fill_zone(first, true);
    (bed.machine_set("own", 0))
        .provider(bed.placement(Some(small), Some(first)))
        .annotate("machinewright.io/nodepool", &bed.name("pool"))
        .await
}

/// A pod brings a Machine, which finds no host. The next one, in the other zone, goes with the pod.
/// Then the full zone leaves the spec, and its set is deleted.
pub(super) async fn complete(bed: &Bed, adopted: &Object) {
    let spec = json!({
        "flavors": {"names": [bed.flavors()[0]]},
        "limits": {"nodes": 1},
        "disruption": {"consolidateAfter": "1s"},
    });
    let pool = bed.node_pool("pool").with(json!({"spec": spec})).await;
    let pod = bed.pending_pod("web", "800m", "256Mi").await;
    bed.leave_pending(&pod).await;
    pool.until("has a Node", |it| it["status"]["readyReplicas"] == 1)
        .await;
    pod.remove().await;
    let zones = json!([{"name": bed.zones()[1]}]);
    pool.until("wants no Machine", |it| it["status"]["replicas"] == 0)
        .await;
    pool.patch(json!({"spec": {"zones": zones}})).await;
    adopted.gone().await;
    pool.runs(0).await;
    until("the cloud is empty", async || {
        bed.cloud.servers().await.is_empty()
    })
    .await;
}

pub(super) async fn delete_machines(bed: &Bed) {
    for machine in bed.cluster.list(Kind::MACHINE).await {
        bed.cluster.object_for(&machine).delete().await;
    }
}

/// `was_deleted` tells that the test deleted a Machine itself.
pub(super) async fn assert_outcome(bed: &Bed, was_deleted: bool) {
    bed.assert_nothing_left().await;
    assert_eq!((most_machines(bed), most_replicas(bed)), (1, 1));
    let launches = launches(bed).len();
    assert!(launches == 2 || was_deleted, "{launches} servers were made");
}

/// Tells a pool's own patches from those that other controllers send to the same objects.
pub(super) fn purpose(write: &Request) -> Option<&'static str> {
    let body = write.json();
    let has = |key| !body.annotation(key).is_empty();
    let purposes = [
        ("replicas", body["spec"]["replicas"].is_number()),
        ("fence", has("machinewright/fence")),
        ("offering", has("machinewright/offering")),
        ("mark", body.annotation(MARK).contains("NodePool")),
        (
            "taint",
            body["spec"]["taints"].to_string().contains("disrupted"),
        ),
    ];
    let found = purposes.into_iter().find(|(_, is_it)| *is_it);
    Some(found?.0).filter(|_| write.line.starts_with("PATCH"))
}

/// The other writes are those of any set and Machine.
pub(super) fn may_write(write: &Request) -> bool {
    purpose(write).is_some()
        || write.line.contains("/nodepools/")
        || write.line.contains("/machinesets") && !write.line.starts_with("PATCH")
}

/// The operator's writes to objects of one kind that took effect, each with the object's name.
pub(super) fn writes(bed: &Bed, plural: &str) -> Vec<(String, Request, Value)> {
    let named = |write: Request| {
        let (path, body) = (write.line.split('?').next().unwrap(), write.json());
        let name = match path.split_once(&format!("/{plural}"))?.1 {
            "" => body.name(),
            rest => rest.strip_prefix('/').filter(|it| !it.contains('/'))?,
        };
        Some((name.to_owned(), write, body))
    };
    let writes = bed.api().requests(Pattern::writes()).into_iter();
    writes
        .filter(|it| it.forwarded && !it.was_refused())
        .filter_map(named)
        .collect()
}

/// The most Machines that there have been at any moment, those being deleted included. A successor
/// that gets its server only after its predecessor has gone is left out.
pub(super) fn most_machines(bed: &Bed) -> u64 {
    peak(
        writes(bed, "machines"),
        |write, body| match body["metadata"].get("finalizers")? {
            _ if write.line.starts_with("POST") => {
                Some(body.annotation("machinewright/waits-for").is_empty().into())
            }
            finalizers => finalizers.items("").is_empty().then_some(0),
        },
    )
}

/// The most that the sets have asked for together.
pub(super) fn most_replicas(bed: &Bed) -> u64 {
    peak(writes(bed, "machinesets"), |_, body| {
        body["spec"]["replicas"].as_u64()
    })
}

/// The highest sum over all objects. `size` gives what a write makes of its object's share.
fn peak(
    writes: Vec<(String, Request, Value)>,
    size: impl Fn(&Request, &Value) -> Option<u64>,
) -> u64 {
    let mut sizes = HashMap::new();
    let sums = writes.into_iter().map(|(name, write, body)| {
        sizes.extend(size(&write, &body).map(|size| (name, size)));
        sizes.values().sum()
    });
    sums.max().unwrap_or(0)
}
