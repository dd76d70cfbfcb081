//! Deployments, and what has become of each of their pods, learnt from one watch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};
use parking_lot::{Mutex, MutexGuard};
use testbed::workload::App;
use testbed::{Bed, Kind, Object, Value, json, until};
use tokio_util::task::AbortOnDropHandle;

use super::stage::{GPU, ZONES};

/// A contestant that leaves pods pending for longer has them counted.
const TIME_LIMIT: Duration = Duration::from_mins(3);

pub(super) fn template(name: &str, app: App, is_spread: bool) -> Value {
    let labels = json!({"app": name});
    let requests = json!({"cpu": app.cpus.to_string(), "memory": format!("{}Gi", app.gib)});
    let mut spec = json!({
        "containers": [{"name": "app", "image": "app", "resources": {"requests": requests}}],
        "terminationGracePeriodSeconds": 0,
    });
    if app.gpus > 0 {
        spec["containers"][0]["resources"]["limits"] = json!({GPU: app.gpus.to_string()});
        spec["tolerations"] = json!([{"key": GPU, "operator": "Exists"}]);
    }
    if is_spread {
        spec["topologySpreadConstraints"] = json!([{
            "topologyKey": "topology.kubernetes.io/zone",
            "labelSelector": {"matchLabels": labels},
            "maxSkew": 1,
            "minDomains": ZONES.len(),
            "whenUnsatisfiable": "DoNotSchedule",
        }]);
    }
    json!({"metadata": {"labels": labels}, "spec": spec})
}

pub(super) async fn deploy(bed: &Bed, name: &str, app: App, is_spread: bool) -> Object {
    let spec = json!({
        "replicas": app.replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, app, is_spread),
    });
    let deployment = bed.draft(Kind("apps/v1", "Deployment"), "").named(name);
    deployment.with(json!({"spec": spec})).await
}

/// When a pod was first seen in each state.
#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    pub(super) unschedulable: Option<Instant>,
    pub(super) bound: Option<Instant>,
}

pub(super) struct Pods {
    times: Arc<Mutex<BTreeMap<String, Times>>>,
    watch: AbortOnDropHandle<()>,
}

impl Pods {
    pub(super) fn follow(bed: &Bed) -> Self {
        let times = Arc::default();
        let api = Api::namespaced(bed.cluster.client(), bed.namespace());
        let watch = AbortOnDropHandle::new(tokio::spawn(watch(api, Arc::clone(&times))));
        Self { times, watch }
    }

    /// By name.
    pub(super) fn times(&self) -> MutexGuard<'_, BTreeMap<String, Times>> {
        assert!(!self.watch.is_finished(), "the watch has ended");
        self.times.lock()
    }

    pub(super) fn pending(&self) -> usize {
        self.times()
            .values()
            .filter(|it| it.bound.is_none())
            .count()
    }

    /// Waits until there are `count` pods, and the scheduler has tried them all.
    pub(super) async fn tried(&self, count: usize) {
        until(
            &format!("the scheduler has tried {count} pods"),
            async || {
                let times = self.times();
                times.len() == count
                    && times
                        .values()
                        .all(|it| it.unschedulable.or(it.bound).is_some())
            },
        )
        .await;
    }

    /// Waits until all have a Node, and returns how many have none after the time limit.
    pub(super) async fn placed(&self) -> usize {
        let all = until("all pods have a Node", async || self.pending() == 0);
        let _ = tokio::time::timeout(TIME_LIMIT, all).await;
        self.pending()
    }
}

async fn watch(api: Api<Pod>, times: Arc<Mutex<BTreeMap<String, Times>>>) {
    let mut events = testbed::watch(api);
    while let Some(event) = events.next().await {
        match event {
            Event::Apply(pod) | Event::InitApply(pod) => {
                let mut times = times.lock();
                let times = times.entry(pod.name_any()).or_default();
                let mut conditions = pod
                    .status
                    .iter()
                    .flat_map(|it| it.conditions.iter().flatten());
                if pod.spec.is_some_and(|it| it.node_name.is_some()) {
                    times.bound.get_or_insert_with(Instant::now);
                } else if conditions.any(|it| it.reason.as_deref() == Some("Unschedulable")) {
                    times.unschedulable.get_or_insert_with(Instant::now);
                }
            }
            Event::Delete(pod) => drop(times.lock().remove(&pod.name_any())),
            Event::Init | Event::InitDone => {}
        }
    }
}
