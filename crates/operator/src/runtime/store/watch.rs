//! Keeps a store in step with the API server.

use std::pin::pin;

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use tokio::sync::oneshot;
use tracing::{debug, warn};

use super::{PAGE_SIZE, Store, trimmed};
use crate::runtime::{Error, Events, Key, Kind};

/// What it means when the API server does not know a kind.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::runtime) enum WithoutCrd {
    /// Nothing can be done until it does.
    Wait,
    /// The other controllers can work meanwhile.
    Warn,
    /// Most clusters do not.
    Ignore,
}

impl<K: Kind> Store<K> {
    /// Never returns. Drops `filled` once the first list is in.
    pub(in crate::runtime) async fn follow(
        self,
        api: Api<DeserializeGuard<K>>,
        without_crd: WithoutCrd,
        events: Events,
        filled: oneshot::Sender<()>,
    ) {
        let kind = K::kind(&());
        let mut filled = Some(filled);
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut stream = pin!(watcher(api, config).default_backoff());
        while let Some(event) = stream.next().await {
            match event.map_err(Error::from) {
                Ok(event) => {
                    let complete = matches!(event, Event::InitDone);
                    self.absorb(event, &events);
                    filled.take_if(|_| complete);
                }
                Err(error) if error.is_not_found() => {
                    if filled.is_some() && without_crd != WithoutCrd::Ignore {
                        warn!(
                            "the cluster has no {kind} CRD: run `machinewright crds | kubectl apply -f -`"
                        );
                    }
                    filled.take_if(|_| without_crd != WithoutCrd::Wait);
                }
                Err(error) if error.status().is_some_and(|status| status.code == 410) => {
                    debug!(%kind, "the watch fell behind: listing again");
                }
                Err(error) => warn!(%kind, "cannot watch: {error}"),
            }
        }
    }

    fn absorb(&self, event: Event<DeserializeGuard<K>>, events: &Events) {
        if let Event::Apply(object) | Event::InitApply(object) = &event
            && let Err(invalid) = &object.0
        {
            let message = format!("Ignored until it is corrected: {invalid}");
            warn!(kind = %K::kind(&()), object = %Key::of(object), "{message}");
            events.warning(object, "Malformed", message);
        }
        self.change(|cache| match event {
            Event::Init => {
                cache.list_began();
                Vec::new()
            }
            Event::InitApply(DeserializeGuard(Ok(object))) => cache.listed(trimmed(object)),
            Event::InitApply(DeserializeGuard(Err(_))) => Vec::new(),
            Event::InitDone => cache.list_ended(),
            Event::Apply(DeserializeGuard(Ok(object))) => cache.watched(trimmed(object)),
            Event::Apply(unusable) | Event::Delete(unusable) => {
                cache.watched_removal(&Key::of(&unusable), unusable.meta())
            }
        });
    }
}
