//! A watch that misses nothing, or else fails the test.

use std::fmt::Debug;

use futures::stream::BoxStream;
use futures::{StreamExt, future};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

pub fn watch<K>(api: Api<K>) -> BoxStream<'static, Event<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let events = watcher(api, Config::default()).default_backoff();
    let events = events.filter_map(|event| {
        future::ready(match event {
            // The API server is still filling its cache for a new kind. The retry loses nothing.
            Err(Error::WatchStartFailed(kube::Error::Api(status))) if status.code == 429 => None,
            event => Some(event.expect("a watch that keeps up")),
        })
    });
    events.boxed()
}
