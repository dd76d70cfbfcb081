//! Lists, and then watches from there.
//!
//! kube's watcher resumes a broken watch at the last resource version. After etcd is restored, the
//! API server accepts that version and then says nothing of what went back. A restore restarts the
//! API server, so here only a watch that ran its full time is resumed. Any other lists again.

use std::convert::Infallible;
use std::fmt::Debug;
use std::ops::ControlFlow;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::runtime::utils::Backoff;
use kube::runtime::watcher::{DefaultBackoff, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::{Error, Result};

/// A page is held whole and untrimmed, so this bounds the memory that a list needs.
pub(super) const PAGE_SIZE: u32 = 100;

/// When the API server is asked to end a watch.
const WATCH_SECONDS: u32 = 290;
/// By how much it may miss that time.
const MARGIN: Duration = Duration::from_secs(5);

/// A watch that lasted this long worked, and may have been cut by a load balancer for being idle.
const HEALTHY: Duration = Duration::from_secs(10);

/// Reports each change of the objects that `fields` selects, and each failure, until told to stop.
pub(crate) async fn watch<K>(
    api: &Api<K>,
    fields: Option<String>,
    mut on_event: impl FnMut(Event<K>),
    mut on_error: impl FnMut(Error) -> ControlFlow<()>,
) where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let mut backoff = DefaultBackoff::default();
    loop {
        let mut pass_on = |event| {
            // Not after a mere list, or a watch that always fails would have it repeated each second.
            if matches!(event, Event::Apply(_) | Event::Delete(_)) {
                backoff.reset();
            }
            on_event(event);
        };
        let began = Instant::now();
        let Err(error) = list_and_watch(api, &fields, &mut pass_on).await;
        if began.elapsed() > HEALTHY {
            backoff.reset();
        }
        if on_error(error).is_break() {
            return;
        }
        sleep(backoff.next().unwrap_or(MARGIN)).await;
    }
}

async fn list_and_watch<K>(
    api: &Api<K>,
    fields: &Option<String>,
    on_event: &mut impl FnMut(Event<K>),
) -> Result<Infallible>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let mut version = list(api, fields, on_event).await?;
    let mut params = WatchParams::default().timeout(WATCH_SECONDS);
    params.field_selector.clone_from(fields);
    let full_time = Duration::from_secs(WATCH_SECONDS.into());
    loop {
        let began = Instant::now();
        let changes = watch_once(api, &params, &mut version, on_event);
        let ended = timeout(full_time + MARGIN, changes).await;
        ended.map_err(|_| Error::other("the watch fell silent"))??;
        if began.elapsed().abs_diff(full_time) > MARGIN {
            return Err(Error::other("the watch was cut off"));
        }
    }
}

/// Returns the list's resource version.
async fn list<K>(
    api: &Api<K>,
    fields: &Option<String>,
    on_event: &mut impl FnMut(Event<K>),
) -> Result<String>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let mut params = ListParams::default().limit(PAGE_SIZE);
    params.field_selector.clone_from(fields);
    on_event(Event::Init);
    loop {
        let page = api.list(&params).await?;
        for object in page.items {
            on_event(Event::InitApply(object));
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            on_event(Event::InitDone);
            return Ok(page.metadata.resource_version.unwrap_or_default());
        }
    }
}

/// Moves `version` on with each change, until the API server ends the watch.
async fn watch_once<K>(
    api: &Api<K>,
    params: &WatchParams,
    version: &mut String,
    on_event: &mut impl FnMut(Event<K>),
) -> Result<()>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let from = version.clone();
    let mut changes = pin!(api.watch(params, &from).await?);
    while let Some(change) = changes.try_next().await? {
        match change {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                *version = object.resource_version().unwrap_or_default();
                on_event(Event::Apply(object));
            }
            WatchEvent::Deleted(object) => {
                *version = object.resource_version().unwrap_or_default();
                on_event(Event::Delete(object));
            }
            WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
            WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use k8s_openapi::api::core::v1::Node;
    use kube::client::Body;
    use parking_lot::Mutex;
    use serde_json::json;

    use super::*;

    /// The first three requests, if each watch shows one change and ends after so many seconds.
    async fn requests(seconds: u64) -> Vec<String> {
        let log = Arc::new(Mutex::new(Vec::new()));
        let shared = log.clone();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let query = request.uri().query().unwrap_or_default();
            let from = query.split_once("resourceVersion=").map(|(_, it)| it);
            let (entry, seconds, reply) = match from {
                None => {
                    let list = json!({"metadata": {"resourceVersion": "5"}, "items": []});
                    ("list".to_owned(), 0, list)
                }
                Some(from) => {
                    let node = json!({"metadata": {"resourceVersion": "6"}});
                    let change = json!({"type": "ADDED", "object": node});
                    (format!("watch {from}"), seconds, change)
                }
            };
            shared.lock().push(entry);
            async move {
                sleep(Duration::from_secs(seconds)).await;
                let body = Body::from(reply.to_string().into_bytes());
                Ok::<_, Infallible>(http::Response::new(body))
            }
        });
        let api = Api::<Node>::all(kube::Client::new(server, "ns"));
        let watching = watch(&api, None, drop, |_| ControlFlow::Continue(()));
        timeout(Duration::from_secs(400), watching)
            .await
            .unwrap_err();
        log.lock()[..3].to_vec()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_watch_that_ran_its_full_time_is_resumed() {
        assert_eq!(requests(290).await, ["list", "watch 5", "watch 6"]);
        assert_eq!(requests(100).await, ["list", "watch 5", "list"]);
        assert_eq!(requests(1000).await, ["list", "watch 5", "list"]);
    }
}
