//! Merges two sources that race: the watch, and the replies to our own requests.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::runtime::{Index, Key, Kind};

/// The object before and after.
pub(super) type Change<K> = (Option<Arc<K>>, Option<Arc<K>>);

pub(super) struct Cache<K> {
    objects: BTreeMap<Key, Arc<K>>,
    index: BTreeSet<(Index, String, Key)>,
    /// UIDs that a reply showed to be gone, until the watch says so too.
    tombstones: HashMap<String, Key>,
    /// How far the watch has come. A reply from before then holds no news.
    watched_version: u64,
    /// While a list is in progress: the keys that it or a reply has shown.
    seen: Option<HashSet<Key>>,
}

impl<K: Kind> Cache<K> {
    pub(super) fn new() -> Self {
        Self {
            objects: BTreeMap::new(),
            index: BTreeSet::new(),
            tombstones: HashMap::new(),
            watched_version: 0,
            seen: None,
        }
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.objects.get(key).cloned()
    }

    pub(super) fn count(&self) -> usize {
        self.objects.len()
    }

    pub(super) fn watched_version(&self) -> u64 {
        self.watched_version
    }

    pub(super) fn list(&self) -> Vec<Arc<K>> {
        self.objects.values().cloned().collect()
    }

    pub(super) fn find(&self, index: Index, value: &str) -> Vec<Arc<K>> {
        self.index
            .range((index, value.to_owned(), Key::default())..)
            .take_while(|entry| entry.0 == index && entry.1 == value)
            .filter_map(|(_, _, key)| self.get(key))
            .collect()
    }

    pub(super) fn list_began(&mut self) {
        self.seen = Some(HashSet::new());
        self.watched_version = 0;
    }

    pub(super) fn listed(&mut self, object: Arc<K>) -> Vec<Change<K>> {
        let key = Key::of(&*object);
        // A list outranks all that came before it, since a restored etcd turns versions back.
        let first_sight = self.see(&key);
        if first_sight && self.objects.get(&key) != Some(&object) {
            self.tombstones.remove(&object.uid().unwrap_or_default());
            return self.put(key, object);
        }
        self.put_if_newer(object)
    }

    /// Yields what vanished while nobody was watching.
    pub(super) fn list_ended(&mut self) -> Vec<Change<K>> {
        let seen = self.seen.take().unwrap_or_default();
        self.tombstones.retain(|_, key| seen.contains(key));
        let vanished: Vec<_> = self
            .objects
            .keys()
            .filter(|key| !seen.contains(key))
            .cloned()
            .collect();
        vanished.iter().flat_map(|key| self.take(key)).collect()
    }

    pub(super) fn watched(&mut self, object: Arc<K>) -> Vec<Change<K>> {
        self.watched_version = version(object.meta());
        self.put_if_newer(object)
    }

    pub(super) fn watched_removal(&mut self, key: &Key, last: &ObjectMeta) -> Vec<Change<K>> {
        self.watched_version = version(last);
        if let Some(uid) = &last.uid {
            self.tombstones.remove(uid);
        }
        match self.objects.get(key) {
            Some(held) if version(held.meta()) <= version(last) => self.take(key),
            _ => Vec::new(),
        }
    }

    pub(super) fn replied(&mut self, object: Arc<K>) -> Vec<Change<K>> {
        if version(object.meta()) <= self.watched_version {
            return Vec::new();
        }
        let key = Key::of(&*object);
        let changes = self.put_if_newer(object);
        // If what is held looks newer, it may be from before a restore, and the list must replace it.
        if !changes.is_empty() {
            self.see(&key);
        }
        changes
    }

    /// Removes an object that a reply showed to be gone.
    pub(super) fn tombstone(&mut self, object: &impl Resource) -> Vec<Change<K>> {
        let key = Key::of(object);
        if self
            .objects
            .get(&key)
            .is_none_or(|held| held.uid() != object.uid())
        {
            return Vec::new();
        }
        self.see(&key);
        self.tombstones
            .insert(object.uid().unwrap_or_default(), key.clone());
        self.take(&key)
    }

    /// Whether the list in progress had not met this key yet.
    fn see(&mut self, key: &Key) -> bool {
        self.seen
            .as_mut()
            .is_some_and(|seen| seen.insert(key.clone()))
    }

    fn put_if_newer(&mut self, object: Arc<K>) -> Vec<Change<K>> {
        let (key, meta) = (Key::of(&*object), object.meta());
        let is_deleted = meta
            .uid
            .as_ref()
            .is_some_and(|uid| self.tombstones.contains_key(uid));
        let stale = self
            .objects
            .get(&key)
            .is_some_and(|held| version(held.meta()) >= version(meta));
        if is_deleted || stale {
            return Vec::new();
        }
        self.put(key, object)
    }

    fn put(&mut self, key: Key, new: Arc<K>) -> Vec<Change<K>> {
        let old = self.remove(&key);
        let entries = new.index_entries().into_iter();
        self.index
            .extend(entries.map(|(index, value)| (index, value, key.clone())));
        self.objects.insert(key, new.clone());
        match old {
            Some(old) if old.uid() != new.uid() => vec![(Some(old), None), (None, Some(new))],
            old => vec![(old, Some(new))],
        }
    }

    fn take(&mut self, key: &Key) -> Vec<Change<K>> {
        Vec::from_iter(self.remove(key).map(|old| (Some(old), None)))
    }

    fn remove(&mut self, key: &Key) -> Option<Arc<K>> {
        let old = self.objects.remove(key)?;
        for (index, value) in old.index_entries() {
            self.index.remove(&(index, value, key.clone()));
        }
        Some(old)
    }
}

/// Within one kind, resource versions are integers that only grow, until etcd is restored.
pub(super) fn version(meta: &ObjectMeta) -> u64 {
    let text = meta.resource_version.as_deref().unwrap_or_default();
    text.parse().unwrap_or_default()
}
