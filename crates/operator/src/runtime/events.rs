//! Kubernetes Events, sent in the background so that they never fail or delay a reconcile.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tracing::warn;

use super::Error;

const COMPONENT: &str = "machinewright";
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_IN_FLIGHT: usize = 4;
/// More than this many unsent Events mean that the API server has other worries.
const MAX_WAITING: usize = 4096;
/// Half the hour for which the API server keeps an Event, so that a lasting cause stays visible.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);

/// A cheap handle.
#[derive(Clone)]
pub struct Events {
    client: Client,
    recent: Arc<Mutex<Recent>>,
    permits: Arc<Semaphore>,
    sending: TaskTracker,
}

impl Events {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            recent: Arc::default(),
            permits: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            sending: TaskTracker::new(),
        }
    }

    pub fn normal<K>(&self, object: &K, reason: &str, message: impl Into<String>)
    where
        K: Resource<DynamicType = ()>,
    {
        self.publish(object.object_ref(&()), "Normal", reason, message.into());
    }

    pub fn warning<K>(&self, object: &K, reason: &str, message: impl Into<String>)
    where
        K: Resource<DynamicType = ()>,
    {
        self.publish(object.object_ref(&()), "Warning", reason, message.into());
    }

    /// Waits until all that was published has been sent.
    pub(crate) async fn flush(&self) {
        self.sending.close();
        self.sending.wait().await;
    }

    pub(crate) fn publish(
        &self,
        object: ObjectReference,
        kind: &str,
        reason: &str,
        message: String,
    ) {
        let message = shortened(message);
        let topic = (object.uid.clone().unwrap_or_default(), reason.to_owned());
        if self.sending.len() >= MAX_WAITING || !self.recent.lock().is_news(&topic, &message) {
            return;
        }
        let (events, kind) = (self.clone(), kind.to_owned());
        let now = Timestamp::now();
        self.sending.spawn(async move {
            let _permit = events.permits.acquire().await;
            let namespace = object.namespace.as_deref().unwrap_or("default");
            let api = Api::<Event>::namespaced(events.client, namespace);
            // Boxed, so that a waiting Event takes little room.
            let sent = Box::pin(async {
                let event = event(object, kind, topic.1.clone(), message, now);
                api.create(&PostParams::default(), &event).await.map(drop)
            });
            if let Err(error) = sent.await {
                warn!(
                    reason = topic.1,
                    "cannot record an Event: {}",
                    Error::from(error)
                );
                events.recent.lock().said.remove(&topic);
            }
        });
    }
}

fn event(
    object: ObjectReference,
    kind: String,
    reason: String,
    message: String,
    at: Timestamp,
) -> Event {
    // Names sort by time, which orders the Events of one second.
    let name = object.name.as_deref().unwrap_or_default();
    let stem: String = name.chars().take(200).collect();
    let stem = stem.trim_end_matches(['-', '.']);
    Event {
        metadata: ObjectMeta {
            name: Some(format!("{stem}.{:x}", at.as_nanosecond())),
            ..ObjectMeta::default()
        },
        involved_object: object,
        type_: Some(kind),
        reason: Some(reason),
        message: Some(message),
        count: Some(1),
        first_timestamp: Some(Time(at)),
        last_timestamp: Some(Time(at)),
        source: Some(EventSource {
            component: Some(COMPONENT.into()),
            host: None,
        }),
        reporting_component: Some(COMPONENT.into()),
        ..Event::default()
    }
}

fn shortened(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES - '…'.len_utf8()));
        message.push('…');
    }
    message
}

/// An object's UID and a reason.
type Topic = (String, String);

/// The last message on each topic.
#[derive(Default)]
struct Recent {
    said: HashMap<Topic, (String, Instant)>,
}

impl Recent {
    fn is_news(&mut self, topic: &Topic, message: &str) -> bool {
        let fresh = |at: &Instant| at.elapsed() < REPEAT_AFTER;
        if self
            .said
            .get(topic)
            .is_some_and(|(last, at)| last == message && fresh(at))
        {
            return false;
        }
        // Forget instead of growing.
        if self.said.len() == self.said.capacity() {
            self.said.retain(|_, (_, at)| fresh(at));
        }
        self.said
            .insert(topic.clone(), (message.to_owned(), Instant::now()));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_changed_or_aged_message_is_news() {
        let topic = |uid: &str| (uid.to_owned(), "FailedCreate".to_owned());
        let mut recent = Recent::default();
        assert!(recent.is_news(&topic("a"), "no quota"));
        assert!(!recent.is_news(&topic("a"), "no quota"));
        assert!(recent.is_news(&topic("b"), "no quota"));
        assert!(recent.is_news(&topic("a"), "no network"));
        tokio::time::advance(REPEAT_AFTER).await;
        assert!(recent.is_news(&topic("a"), "no network"));
    }

    #[test]
    fn long_messages_are_cut_between_characters() {
        let fits = "x".repeat(MAX_MESSAGE_BYTES);
        assert_eq!(shortened(fits.clone()), fits);
        assert_eq!(shortened("é".repeat(600)), "é".repeat(510) + "…");
    }
}
