//! Every state that a namespace's Machines pass through, for promises that begin with "never".

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::Event;
use testbed::{Bed, Json, Kind, Value, json, until};
use tokio_util::task::AbortOnDropHandle;

type State = Vec<Arc<Value>>;

pub(super) struct History {
    states: Arc<Mutex<Vec<State>>>,
    _watch: AbortOnDropHandle<()>,
}

impl History {
    pub(super) async fn record(bed: &Bed) -> Self {
        let kind = GroupVersionKind::gvk("machine.openshift.io", "v1beta1", "Machine");
        let resource = ApiResource::from_gvk(&kind);
        let api =
            Api::<DynamicObject>::namespaced_with(bed.cluster.client(), bed.namespace(), &resource);
        let states = Arc::new(Mutex::new(Vec::new()));
        let recorded = states.clone();
        let watch = tokio::spawn(async move {
            let mut events = testbed::watch(api);
            let mut machines = BTreeMap::new();
            while let Some(event) = events.next().await {
                let listing = matches!(event, Event::Init | Event::InitApply(_));
                match event {
                    Event::Init => assert!(recorded.lock().unwrap().is_empty(), "a gap"),
                    Event::InitApply(it) | Event::Apply(it) => {
                        machines.insert(it.metadata.name.clone(), Arc::new(json!(it)));
                    }
                    Event::Delete(it) => drop(machines.remove(&it.metadata.name)),
                    Event::InitDone => {}
                }
                if !listing {
                    recorded
                        .lock()
                        .unwrap()
                        .push(machines.values().cloned().collect());
                }
            }
        });
        until("the watch has begun", async || {
            !states.lock().unwrap().is_empty()
        })
        .await;
        Self {
            states,
            _watch: AbortOnDropHandle::new(watch),
        }
    }

    /// The states up to the present. The last stays, as the first of the next stretch.
    pub(super) async fn take(&self, bed: &Bed) -> Stretch {
        let version = |it: &Value| it["metadata"]["resourceVersion"].clone();
        until("the watch has caught up", async || {
            let present = bed.cluster.list(Kind::MACHINE).await;
            let states = self.states.lock().unwrap();
            states
                .last()
                .unwrap()
                .iter()
                .map(|it| version(it))
                .eq(present.iter().map(version))
        })
        .await;
        let mut states = self.states.lock().unwrap();
        let last = states.last().unwrap().clone();
        Stretch(std::mem::replace(&mut *states, vec![last]))
    }
}

pub(super) struct Stretch(Vec<State>);

impl Stretch {
    /// The fewest and the most Machines for which `holds` at one time.
    pub(super) fn range(&self, holds: impl Fn(&Value) -> bool) -> (usize, usize) {
        let counts = self
            .0
            .iter()
            .map(|state| state.iter().filter(|it| holds(it)).count());
        (counts.clone().min().unwrap(), counts.max().unwrap())
    }

    /// How many different Machines there were.
    pub(super) fn distinct(&self) -> usize {
        let uids = self.0.iter().flatten().map(|it| it.text("/metadata/uid"));
        uids.collect::<BTreeSet<_>>().len()
    }
}
