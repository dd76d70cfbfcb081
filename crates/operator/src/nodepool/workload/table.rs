//! A read-only cache of one kind, which keeps only what a function makes of each object.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;
use std::ops::ControlFlow;
use std::sync::Arc;

use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tracing::debug;

use crate::runtime::{Error, Guarded, Key, watch};

pub(super) struct Table<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    rows: BTreeMap<Key, Arc<T>>,
    is_filled: bool,
    refusal: Option<String>,
}

/// Why a table cannot be used.
pub(super) enum Unfilled {
    Loading,
    Forbidden(String),
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(State {
            rows: BTreeMap::new(),
            is_filled: false,
            refusal: None,
        })))
    }
}

impl<T: Send + Sync + 'static> Table<T> {
    pub(super) fn read<R>(
        &self,
        read: impl FnOnce(&BTreeMap<Key, Arc<T>>) -> R,
    ) -> Result<R, Unfilled> {
        let state = self.0.lock();
        match &state.refusal {
            Some(refusal) => Err(Unfilled::Forbidden(refusal.clone())),
            None if state.is_filled => Ok(read(&state.rows)),
            None => Err(Unfilled::Loading),
        }
    }

    /// Never returns. `convert` is given the object's former row, and `on_change` both rows.
    /// `on_state` is called when the table has been filled or refused.
    pub(super) fn follow<K, C, F, S>(
        &self,
        client: &Client,
        mut convert: C,
        on_change: F,
        on_state: S,
    ) -> impl Future<Output = ()> + use<K, T, C, F, S>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Default + DeserializeOwned + Send + Sync,
        C: FnMut(K, Option<&T>) -> T,
        F: Fn(Option<&T>, Option<&T>),
        S: Fn(),
    {
        let (api, state) = (Api::<Guarded<K>>::all(client.clone()), self.0.clone());
        async move {
            let mut listed = HashSet::new();
            let mut put = |object: Guarded<K>| {
                let key = Key::of(&object);
                let old = state.lock().rows.get(&key).cloned();
                let mut object = Arc::unwrap_or_clone(object.object);
                object.meta_mut().managed_fields = None;
                let new = Arc::new(convert(object, old.as_deref()));
                state.lock().rows.insert(key, new.clone());
                on_change(old.as_deref(), Some(&new));
            };
            let remove = |key: &Key| {
                let old = state.lock().rows.remove(key);
                on_change(old.as_deref(), None);
            };
            let on_event = |event| match event {
                Event::Init => listed.clear(),
                Event::InitApply(object) => {
                    listed.insert(Key::of(&object));
                    put(object);
                }
                Event::InitDone => {
                    let listed = std::mem::take(&mut listed);
                    let vanished: Vec<_> = (state.lock().rows.keys())
                        .filter(|it| !listed.contains(*it))
                        .cloned()
                        .collect();
                    vanished.iter().for_each(remove);
                    let mut state = state.lock();
                    (state.is_filled, state.refusal) = (true, None);
                    on_state();
                }
                Event::Apply(object) => put(object),
                Event::Delete(object) => remove(&Key::of(&object)),
            };
            let on_error = |error: Error| {
                debug!(kind = %K::kind(&()), "cannot watch: {error}");
                let mut state = state.lock();
                if error.is_forbidden() {
                    state.refusal = Some(error.to_string());
                    on_state();
                }
                // What it holds may be out of date until it has listed again.
                state.is_filled = false;
                ControlFlow::Continue(())
            };
            watch(&api, None, on_event, on_error).await;
        }
    }
}
