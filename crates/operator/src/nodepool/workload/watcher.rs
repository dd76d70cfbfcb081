//! Watches the workload, for as long as a NodePool exists.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::{self, Namespace, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use planner::{DaemonSet, Interner, Labels, Storage};
use tokio::task::JoinSet;

use super::table::{Table, Unfilled};
use super::{Budget, Pod, View, Workload};
use crate::runtime::Key;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::nodepool) enum Change {
    /// A pod has become unschedulable, or a first list is in.
    Urgent,
    Other,
}

#[derive(Default)]
pub(in crate::nodepool) struct Watcher {
    pods: Table<Pod>,
    daemon_sets: Table<DaemonSet>,
    claims: Table<PersistentVolumeClaim>,
    volumes: Table<PersistentVolume>,
    classes: Table<StorageClass>,
    csi_nodes: Table<CSINode>,
    namespaces: Table<Labels>,
    budgets: Table<Budget>,
    changes: Arc<Mutex<HashMap<String, Timestamp>>>,
    started: Timestamp,
    /// Ends the watches when dropped.
    tasks: JoinSet<()>,
}

impl Watcher {
    pub(in crate::nodepool) fn start(
        client: &Client,
        wake: impl Fn(Change) + Clone + Send + Sync + 'static,
    ) -> Self {
        let mut watcher = Self {
            started: Timestamp::now(),
            ..Self::default()
        };
        let on_state = {
            let wake = wake.clone();
            move || wake(Change::Urgent)
        };
        // A change to these is noticed at the next regular pass.
        macro_rules! follow {
            ($table:ident, $kind:ty, $convert:expr) => {
                let convert: fn($kind) -> _ = $convert;
                let table = &watcher.$table;
                let task = table.follow(
                    client,
                    move |it, _| convert(it),
                    |_, _| {},
                    on_state.clone(),
                );
                watcher.tasks.spawn(task);
            };
        }
        follow!(daemon_sets, apps::DaemonSet, |it| DaemonSet::new(&it));
        follow!(claims, PersistentVolumeClaim, |it| it);
        follow!(volumes, PersistentVolume, |it| it);
        follow!(classes, StorageClass, |it| it);
        follow!(csi_nodes, CSINode, |it| it);
        follow!(namespaces, Namespace, |it| it.labels().clone());
        follow!(budgets, PodDisruptionBudget, |it| Budget::new(&it));

        let (mut interner, changes) = (Interner::default(), watcher.changes.clone());
        let convert = move |pod: v1::Pod, old: Option<&Pod>| {
            let model = planner::Pod::new(&pod, &mut interner);
            Pod::new(pod.uid().unwrap_or_default(), model, old, Timestamp::now())
        };
        let on_change = move |old: Option<&Pod>, new: Option<&Pod>| {
            let places = [old, new].map(|it| it.and_then(|it| Some((it.occupies()?, &it.uid))));
            if !places.iter().all_equal() {
                let nodes = places.iter().flatten().map(|(node, _)| (*node).to_owned());
                changes
                    .lock()
                    .extend(nodes.map(|it| (it, Timestamp::now())));
            }
            let [was, is] = [old, new].map(|it| it.and_then(|it| it.pending_since));
            if is.is_some() && is != was {
                wake(Change::Urgent);
            } else if old != new {
                wake(Change::Other);
            }
        };
        let task = watcher.pods.follow(client, convert, on_change, on_state);
        watcher.tasks.spawn(task);
        watcher
    }

    /// `has_node` tells which Nodes are worth remembering.
    pub(in crate::nodepool) fn view(&self, has_node: impl Fn(&str) -> bool) -> View {
        self.changes.lock().retain(|node, _| has_node(node));
        match self.workload() {
            Ok(workload) => View::Ready(Box::new(workload)),
            Err(Unfilled::Loading) => View::Loading,
            Err(Unfilled::Forbidden(why)) => View::Forbidden(why),
        }
    }

    fn workload(&self) -> Result<Workload, Unfilled> {
        fn all<T>(rows: &BTreeMap<Key, Arc<T>>) -> Vec<Arc<T>> {
            rows.values().cloned().collect()
        }
        let pods = self.pods.read(all)?;
        let mut storage = Storage::default();
        self.claims
            .read(all)?
            .iter()
            .for_each(|it| storage.add_claim(it));
        self.volumes
            .read(all)?
            .iter()
            .for_each(|it| storage.add_volume(it));
        self.classes
            .read(all)?
            .iter()
            .for_each(|it| storage.add_class(it));
        Ok(Workload {
            daemon_sets: self.daemon_sets.read(all)?,
            storage,
            csi_nodes: self.csi_nodes.read(BTreeMap::clone)?,
            namespaces: self.namespaces.read(|rows| {
                (rows
                    .iter()
                    .map(|(key, it)| (key.name.clone(), Labels::clone(it))))
                .collect()
            })?,
            budgets: self.budgets.read(|rows| {
                (rows
                    .iter()
                    .map(|(key, it)| (key.namespace.clone(), it.clone())))
                .into_group_map()
            })?,
            changes: self.changes.lock().clone(),
            watched_since: self.started,
            ..Workload::of(pods)
        })
    }
}
