//! Brings a store up to date, for a decision that must not rest on a lagging watch.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{GetParams, ListParams, ObjectList};
use kube::core::{Request, Selector, SelectorExt};
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::cache::version;
use super::{Store, requests};
use crate::runtime::watch::PAGE_SIZE;
use crate::runtime::{Error, Guarded, Key, Kind, Result};

/// After this long without an event, a list is the quicker way.
const CATCH_UP_TIME: Duration = Duration::from_millis(200);

type Page = ObjectList<Box<RawValue>>;

impl<K: Kind> Store<K> {
    /// Reads one object from the API server.
    pub async fn fetch(&self, key: &Key) -> Result<Option<Arc<K>>> {
        let held = self.cache.read().get(key);
        let request = requests::<K>(key).get(&key.name, &GetParams::default())?;
        let reply = self.client.request::<Guarded<K>>(request).await;
        match reply.map_err(Error::from) {
            Ok(object) => {
                self.check_not_behind(held.as_deref(), version(object.meta()))?;
                Ok(self.remember(object).whole())
            }
            Err(error) if error.is_not_found() => {
                if let Some(held) = held {
                    self.change(|cache| cache.tombstone(&*held));
                }
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Like [`fetch`](Self::fetch), for all that a selector matches in a namespace.
    pub async fn fetch_selected(&self, namespace: &str, selector: &Selector) -> Result<()> {
        let requests = requests::<K>(&Key::new(namespace, ""));
        if self.count() > PAGE_SIZE as usize && self.watch_catches_up(&requests).await? {
            return Ok(());
        }
        let mut params = ListParams::default().labels_from(selector).limit(PAGE_SIZE);
        let mut listed = HashSet::new();
        let held = self.cache.read().list();
        let mut newest = held.into_iter().max_by_key(|it| version(it.meta()));
        loop {
            let page: Page = self.client.request(requests.list(&params)?).await?;
            self.check_not_behind(newest.take().as_deref(), listed_at(&page))?;
            for object in &page.items {
                listed.insert(self.remember_if_changed(namespace, object)?);
            }
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => break,
            }
        }
        // What the list lacks may be gone, relabelled, or newer than the list.
        for held in self
            .list_with_malformed()
            .iter()
            .filter(|held| selector.matches(held.labels()))
        {
            let key = Key::of(&**held);
            if key.namespace == namespace && !listed.contains(&key) {
                self.fetch(&key).await?;
            }
        }
        Ok(())
    }

    /// Whether the watch delivers an event that is newer than this call. Events come in order, so
    /// the store then has all that a list would show. In a busy fleet that takes milliseconds.
    async fn watch_catches_up(&self, requests: &Request) -> Result<bool> {
        let watched = || self.cache.read().watched_version();
        let before = watched();
        let probe = requests.list(&ListParams::default().limit(1))?;
        let now = listed_at(&self.client.request(probe).await?);
        let caught_up = async {
            loop {
                let advanced = self.advanced.notified();
                if watched() >= now {
                    return;
                }
                advanced.await;
            }
        };
        // A watch that is ahead of the API server is from before etcd was restored.
        Ok(before <= now && timeout(CATCH_UP_TIME, caught_up).await.is_ok())
    }

    /// Most of a large list is held already, and decoding it again would be most of the work.
    fn remember_if_changed(&self, namespace: &str, object: &RawValue) -> Result<Key> {
        let Head { metadata } = serde_json::from_str(object.get())?;
        let key = Key::new(namespace, metadata.name);
        let held = self.cache.read().get(&key);
        if held.is_none_or(|held| held.meta().resource_version != metadata.resource_version) {
            self.remember(serde_json::from_str(object.get())?);
        }
        Ok(key)
    }

    /// A read is never older than what was held before it was sent, unless etcd was restored.
    fn check_not_behind(&self, held: Option<&Guarded<K>>, read: u64) -> Result<()> {
        if held.is_none_or(|held| version(held.meta()) <= read) {
            return Ok(());
        }
        self.went_back.notify_waiters();
        Err(Error::other(
            "the API server has gone back to an earlier state: waiting for a new list",
        ))
    }
}

fn listed_at(page: &Page) -> u64 {
    let text = page.metadata.resource_version.as_deref();
    text.and_then(|it| it.parse().ok()).unwrap_or(u64::MAX)
}

/// Enough of an object to tell whether it is news.
#[derive(Deserialize)]
struct Head {
    metadata: HeadMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeadMetadata {
    name: String,
    resource_version: Option<String>,
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use k8s_openapi::api::core::v1::Node;
    use kube::client::Body;
    use kube::runtime::watcher::Event;
    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::Events;

    fn node(name: &str, version: u64) -> Value {
        json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}})
    }

    fn deliver(store: &Store<Node>, name: &str, version: u64) {
        let node = serde_json::from_str(&node(name, version).to_string());
        store.absorb(Event::Apply(node.unwrap()));
    }

    /// Its watch has come to version 200. The API server is at `version`, and also has `unseen`.
    fn large_store(version: u64) -> Store<Node> {
        let names = || (1..=200).map(|it| (it.to_string(), it));
        let server = tower::service_fn(move |_| async move {
            let seen = names().map(|(name, version)| node(&name, version));
            let items = Vec::from_iter(seen.chain([node("unseen", version)]));
            let list =
                json!({"metadata": {"resourceVersion": version.to_string()}, "items": items});
            Ok::<_, Infallible>(http::Response::new(Body::from(
                list.to_string().into_bytes(),
            )))
        });
        let client = kube::Client::new(server, "");
        let store = Store::new(client.clone(), Events::new(client));
        names().for_each(|(name, version)| deliver(&store, &name, version));
        store
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_event_from_after_the_question_spares_the_list() {
        for (version, is_listed) in [(249, true), (250, false), (251, false)] {
            let (store, all) = (large_store(250), Selector::default());
            let event = async {
                tokio::time::sleep(CATCH_UP_TIME / 2).await;
                deliver(&store, "1", version);
            };
            tokio::join!(store.fetch_selected("", &all), event)
                .0
                .unwrap();
            assert_eq!(store.get(&Key::cluster("unseen")).is_some(), is_listed);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_from_before_a_restore_is_no_witness() {
        let refreshed = large_store(150)
            .fetch_selected("", &Selector::default())
            .await;
        assert!(refreshed.unwrap_err().to_string().contains("gone back"));
    }
}
