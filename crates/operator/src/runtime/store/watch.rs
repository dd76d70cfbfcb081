//! Keeps a store in step with the API server.

use std::ops::ControlFlow;

use kube::runtime::watcher::Event;
use kube::{Api, Resource};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::{debug, info, warn};

use super::{Store, trimmed};
use crate::runtime::watch::watch;
use crate::runtime::{Error, Guarded, Key, Kind};

/// What it means when the API server does not know a kind.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::runtime) enum WithoutCrd {
    /// Nothing can be done until it does.
    Wait,
    /// The other controllers can work meanwhile.
    Warn,
    /// Most clusters do not.
    Ignore,
    /// An installation may lack the kind, or the right to list it, and still be complete.
    Optional,
}

impl<K: Kind> Store<K> {
    /// Never returns. Drops `filled` once the first list is in.
    pub(in crate::runtime) async fn follow(
        self,
        api: Api<Guarded<K>>,
        without_crd: WithoutCrd,
        filled: oneshot::Sender<()>,
    ) {
        let kind = K::kind(&());
        let filled = Mutex::new(Some(filled));
        let on_event = |event| {
            let complete = matches!(event, Event::InitDone);
            self.absorb(event);
            filled.lock().take_if(|_| complete);
        };
        let on_error = |error: Error| {
            match error.status().map(|status| status.code) {
                Some(403 | 404) if without_crd == WithoutCrd::Optional => {
                    if filled.lock().take().is_some() {
                        info!("going on without {kind}s until they can be listed: {error}");
                    }
                }
                Some(404) => {
                    let mut filled = filled.lock();
                    if filled.is_some() && without_crd != WithoutCrd::Ignore {
                        warn!(
                            "the cluster has no {kind} CRD: run `machinewright crds | kubectl apply -f -`"
                        );
                    }
                    filled.take_if(|_| without_crd != WithoutCrd::Wait);
                }
                Some(410) => debug!(%kind, "the watch fell behind: listing again"),
                _ => warn!(%kind, "cannot watch: {error}"),
            }
            ControlFlow::Continue(())
        };
        loop {
            tokio::select! {
                () = watch(&api, None, on_event, on_error) => {}
                () = self.went_back.notified() => warn!(%kind, "etcd was restored: listing again"),
            }
        }
    }

    pub(super) fn absorb(&self, event: Event<Guarded<K>>) {
        if let Event::Apply(object) | Event::InitApply(object) = &event
            && let Some(problem) = &object.problem
        {
            let message = format!("Ignored until it is corrected: {problem}");
            warn!(kind = %K::kind(&()), object = %Key::of(object), "{message}");
            self.events.warning(object, "Malformed", message);
        }
        self.change(|cache| match event {
            Event::Init => {
                cache.list_began();
                Vec::new()
            }
            Event::InitApply(object) => cache.listed(trimmed(object)),
            Event::InitDone => cache.list_ended(),
            Event::Apply(object) => cache.watched(trimmed(object)),
            Event::Delete(last) => cache.watched_removal(&Key::of(&last), last.meta()),
        });
        self.advanced.notify_waiters();
    }
}
