//! One trimmed, indexed copy of all objects of a kind.
//!
//! A watch fills it, and the reply to each write goes into it as well, so a controller never reads
//! behind its own write. That spares the wait for the cache after a create or an update.
//!
//! A malformed object is held too, but only [`Store::list_with_malformed`] and subscribers see it.

mod cache;
mod patch;
mod refresh;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Client, Resource, ResourceExt};
use parking_lot::RwLock;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::Notify;

use self::cache::{Cache, Change};
use self::patch::Part;
pub(super) use self::watch::WithoutCrd;
use super::{Error, Events, Guarded, Index, Key, Kind, Result};

pub(crate) const FIELD_MANAGER: &str = "machinewright";
pub(crate) const WRITE_REFUSED: &str = "WriteRefused";

type Subscriber<K> = Box<dyn Fn(Option<&K>, Option<&K>) + Send + Sync>;

/// A cheap handle.
#[derive(Clone)]
pub struct Store<K> {
    client: Client,
    events: Events,
    cache: Arc<RwLock<Cache<Guarded<K>>>>,
    subscribers: Arc<RwLock<Vec<Subscriber<K>>>>,
    /// Tells the watch that the API server is behind the store.
    went_back: Arc<Notify>,
    /// The watch has delivered an event.
    advanced: Arc<Notify>,
}

impl<K: Kind> Store<K> {
    pub(super) fn new(client: Client, events: Events) -> Self {
        Self {
            client,
            events,
            cache: Arc::new(RwLock::new(Cache::new())),
            subscribers: Arc::default(),
            went_back: Arc::default(),
            advanced: Arc::default(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.cache.read().get(key)?.whole()
    }

    pub fn count(&self) -> usize {
        self.cache.read().count()
    }

    /// Ordered by namespace and name, like every list here.
    pub fn list(&self) -> Vec<Arc<K>> {
        let held = self.cache.read().list();
        held.iter().filter_map(|it| it.whole()).collect()
    }

    /// For counting what exists. A malformed object lacks the fields that could not be read.
    pub fn list_with_malformed(&self) -> Vec<Arc<K>> {
        let held = self.cache.read().list();
        held.iter().map(|it| it.object.clone()).collect()
    }

    pub fn find(&self, index: Index, value: &str) -> Vec<Arc<K>> {
        let found = self.cache.read().find(index, value);
        found.iter().filter_map(|it| it.whole()).collect()
    }

    /// Calls `subscriber(old, new)` for each object held now, as new, and then after each change.
    /// It may read any store, and should do no more than wake keys.
    pub fn on_change(&self, subscriber: impl Fn(Option<&K>, Option<&K>) + Send + Sync + 'static) {
        let subscriber = Arc::new(subscriber);
        let shared = subscriber.clone();
        self.subscribers
            .write()
            .push(Box::new(move |old, new| shared(old, new)));
        for object in self.list() {
            subscriber(None, Some(&object));
        }
    }

    fn remember(&self, reply: Guarded<K>) -> Arc<Guarded<K>> {
        let object = trimmed(reply);
        // The API server answers the removal of the last finalizer with the object that it deleted.
        if object.meta().deletion_timestamp.is_some() && object.finalizers().is_empty() {
            self.change(|cache| cache.tombstone(&*object));
        } else {
            self.change(|cache| cache.replied(object.clone()));
        }
        object
    }

    fn change(&self, edit: impl FnOnce(&mut Cache<Guarded<K>>) -> Vec<Change<Guarded<K>>>) {
        // The lock is released before subscribers run, since they read stores.
        let changes = edit(&mut self.cache.write());
        for (old, new) in changes {
            let [old, new] = [&old, &new].map(|it| it.as_ref().map(|it| &*it.object));
            for subscriber in self.subscribers.read().iter() {
                subscriber(old, new);
            }
        }
    }
}

impl<K: Kind + Serialize> Store<K> {
    pub async fn create(&self, object: &K) -> Result<Arc<K>> {
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PostParams::default()
        };
        let request =
            requests::<K>(&Key::of(object)).create(&params, serde_json::to_vec(object)?)?;
        let created = self.client.request(request).await?;
        Ok(self.remember(created).object.clone())
    }

    /// Writes what differs outside `status`, unless the object has changed since `old`.
    /// Returns the object as it now is, which is the `old` of a further write.
    pub async fn update(&self, old: &K, new: &K) -> Result<Arc<K>> {
        self.patch(old, new, Part::Object).await
    }

    /// Like [`update`](Self::update), for what differs in `status`.
    pub async fn update_status(&self, old: &K, new: &K) -> Result<Arc<K>> {
        let mut new = new.clone();
        new.summarize(jiff::Timestamp::now());
        self.patch(old, &new, Part::Status).await
    }

    /// Like [`update_status`](Self::update_status), through another subresource.
    pub async fn update_subresource(&self, name: &'static str, old: &K, new: &K) -> Result<Arc<K>> {
        self.patch(old, new, Part::Subresource(name)).await
    }

    /// Deletes this very object and no successor of the same name. One already gone is fine.
    pub async fn delete(&self, object: &K) -> Result<()> {
        self.delete_if(object, None).await
    }

    /// Like [`delete`](Self::delete), but a conflict if the object has changed since it was read.
    pub async fn delete_unchanged(&self, object: &K) -> Result<()> {
        self.delete_if(object, object.resource_version()).await
    }

    async fn delete_if(&self, object: &K, resource_version: Option<String>) -> Result<()> {
        let key = Key::of(object);
        let params = DeleteParams::default().preconditions(Preconditions {
            resource_version,
            uid: object.uid(),
        });
        let request = requests::<K>(&key).delete(&key.name, &params)?;
        // The reply is the object if a finalizer holds it. Otherwise it may be a mere `Status`.
        let reply = self.client.request::<Guarded<K>>(request).await;
        match reply.map_err(Error::from) {
            Ok(held) if !held.finalizers().is_empty() => drop(self.remember(held)),
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.change(|cache| cache.tombstone(object)),
        }
        Ok(())
    }

    async fn patch(&self, old: &K, new: &K, part: Part) -> Result<Arc<K>> {
        let Some(patch) = patch::between(old, new, part)? else {
            return Ok(Arc::new(old.clone()));
        };
        let (key, patch) = (Key::of(old), Patch::<Value>::Merge(patch));
        let (requests, params) = (requests::<K>(&key), PatchParams::apply(FIELD_MANAGER));
        let request = match part {
            Part::Object => requests.patch(&key.name, &params, &patch),
            Part::Status => requests.patch_subresource("status", &key.name, &params, &patch),
            Part::Subresource(name) => requests.patch_subresource(name, &key.name, &params, &patch),
        };
        match self.client.request(request?).await.map_err(Error::from) {
            Ok(patched) => Ok(self.remember(patched).object.clone()),
            Err(error) => {
                // An Event is left when the status cannot be written either. One about a Node
                // would need a right in the namespace `default`.
                if error.is_refusal() && !key.namespace.is_empty() {
                    self.events.warning(old, WRITE_REFUSED, error.to_string());
                }
                Err(error)
            }
        }
    }
}

fn requests<K: Kind>(key: &Key) -> Request {
    let namespace = Some(key.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    Request::new(K::url_path(&(), namespace))
}

fn trimmed<K: Kind>(mut object: K) -> Arc<K> {
    object.meta_mut().managed_fields = None;
    object.trim();
    Arc::new(object)
}
