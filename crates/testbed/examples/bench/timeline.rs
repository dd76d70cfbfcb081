//! What has become of each Machine, learnt from one watch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};
use parking_lot::{Mutex, MutexGuard};
use testbed::{Bed, Cluster, Json, until};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Default)]
pub(crate) struct Life {
    pub(crate) server_id: String,
    /// When it was first seen with a providerID.
    pub(crate) provisioned_at: Option<Instant>,
    pub(crate) is_running: bool,
    pub(crate) is_server_ready: bool,
    has_node: bool,
}

type Lives = BTreeMap<String, Life>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nodes {
    /// Each registers as soon as its Machine is `Provisioned`.
    Join,
    StayAway,
}

pub(crate) struct Timeline {
    lives: Arc<Mutex<Lives>>,
    watch: AbortOnDropHandle<()>,
}

impl Timeline {
    pub(crate) fn follow(bed: &Bed, nodes: Nodes) -> Self {
        let lives = Arc::default();
        let watch = tokio::spawn(watch(bed.cluster.clone(), Arc::clone(&lives), nodes));
        Self {
            lives,
            watch: AbortOnDropHandle::new(watch),
        }
    }

    /// By name. A Machine that is gone is not among them.
    pub(crate) fn lives(&self) -> MutexGuard<'_, Lives> {
        assert!(!self.watch.is_finished(), "the watch has ended");
        self.lives.lock()
    }

    /// Waits until exactly `count` Machines pass `test`.
    pub(crate) async fn counts(&self, count: usize, what: &str, test: impl Fn(&Life) -> bool) {
        let passing = || self.lives().values().filter(|life| test(life)).count();
        until(&format!("{count} Machines {what}"), async || {
            passing() == count
        })
        .await;
    }
}

async fn watch(cluster: Cluster, lives: Arc<Mutex<Lives>>, nodes: Nodes) {
    let kind = GroupVersionKind::gvk("machine.openshift.io", "v1beta1", "Machine");
    let resource = ApiResource::from_gvk(&kind);
    let api =
        Api::<DynamicObject>::namespaced_with(cluster.client(), cluster.namespace(), &resource);
    let mut events = testbed::watch(api);
    while let Some(event) = events.next().await {
        let machine = match event {
            Event::Apply(machine) | Event::InitApply(machine) => machine,
            Event::Delete(machine) => {
                lives.lock().remove(&machine.name_any());
                continue;
            }
            Event::Init | Event::InitDone => continue,
        };
        let (name, machine) = (machine.name_any(), machine.data);
        let mut lives = lives.lock();
        let life = lives.entry(name.clone()).or_default();
        if let Some((_, id)) = machine.text("/spec/providerID").rsplit_once('/') {
            life.provisioned_at.get_or_insert_with(Instant::now);
            life.server_id = id.to_owned();
        }
        life.is_running = machine.phase() == "Running";
        life.is_server_ready = machine.condition("InstanceReady")["status"] == "True";
        if nodes == Nodes::Join && machine.phase() == "Provisioned" && !life.has_node {
            life.has_node = true;
            let (cluster, node) = (cluster.clone(), crate::nodes::manifest(&name, &machine));
            tokio::spawn(async move { cluster.create(node).await });
        }
    }
}
