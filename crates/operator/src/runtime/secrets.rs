//! The Secrets that Machines name, each followed by name for as long as somebody needs it.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::{Controller, Error, Guarded, Key, Settings, Wake};

/// A Secret or its absence.
type Reading = cloud::Result<Option<Arc<Secret>>>;

/// A cheap handle.
#[derive(Clone)]
pub struct Secrets {
    client: Client,
    /// Besides the reader's own namespace. `None` allows all, as the Go provider does.
    allowed: Option<Vec<String>>,
    poll_interval: Duration,
    followed: Arc<Mutex<HashMap<Key, Watched>>>,
}

struct Watched {
    latest: Arc<Latest>,
    _task: Option<AbortOnDropHandle<()>>,
}

struct Latest {
    /// `None` until the API server has answered once.
    reading: watch::Sender<Option<Reading>>,
    readers: Mutex<HashMap<(Controller, Key), Wake>>,
}

impl Secrets {
    pub(crate) fn new(client: Client, settings: &Settings) -> Self {
        Self {
            client,
            allowed: settings
                .drop_in
                .is_none()
                .then(|| settings.secret_namespaces.clone()),
            poll_interval: settings.timing.secret_poll_interval,
            followed: Arc::default(),
        }
    }

    /// The Secret, for the Machine or MachineSet that `wake` stands for, which is woken when the
    /// answer changes. An empty `namespace` means that object's own.
    pub async fn get(&self, namespace: &str, name: &str, wake: &Wake) -> Reading {
        let key = permitted(
            namespace,
            name,
            &wake.key().namespace,
            self.allowed.as_deref(),
        )?;
        let mut reading = {
            let mut followed = self.followed.lock();
            let entry = followed
                .entry(key)
                .or_insert_with_key(|key| self.follow(key));
            entry.latest.readers.lock().insert(wake.id(), wake.clone());
            entry.latest.reading.subscribe()
        };
        let first = reading
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|known| known.clone());
        first.unwrap_or_else(|| {
            Err(cloud::Error::transient(format!(
                "Secret {name} was not read yet"
            )))
        })
    }

    /// For a dry run: takes a Secret that is about to be applied for the one that exists.
    pub fn assume(&self, key: Key, secret: Secret) {
        let latest = Arc::new(Latest {
            reading: watch::Sender::new(Some(Ok(Some(Arc::new(secret))))),
            readers: Mutex::default(),
        });
        let watched = Watched {
            latest,
            _task: None,
        };
        self.followed.lock().insert(key, watched);
    }

    /// Stops following the Secrets for which `is_needed(secret, controller, reader)` never holds.
    pub(crate) fn retain(&self, is_needed: impl Fn(&Key, Controller, &Key) -> bool) {
        self.followed.lock().retain(|secret, followed| {
            let mut readers = followed.latest.readers.lock();
            readers.retain(|(controller, reader), _| is_needed(secret, *controller, reader));
            !readers.is_empty()
        });
    }

    fn follow(&self, key: &Key) -> Watched {
        let latest = Arc::new(Latest {
            reading: watch::Sender::new(None),
            readers: Mutex::default(),
        });
        let api = Api::namespaced(self.client.clone(), &key.namespace);
        let task = watch_or_poll(api, key.clone(), self.poll_interval, latest.clone());
        Watched {
            latest,
            _task: Some(AbortOnDropHandle::new(tokio::spawn(task))),
        }
    }
}

async fn watch_or_poll(
    api: Api<Guarded<Secret>>,
    key: Key,
    interval: Duration,
    latest: Arc<Latest>,
) {
    let mut listed = None;
    let on_event = |event| match event {
        Event::Init => listed = None,
        Event::InitApply(secret) => listed = Some(secret),
        Event::InitDone => latest.record(&key, Ok(listed.take())),
        Event::Apply(secret) => latest.record(&key, Ok(Some(secret))),
        Event::Delete(_) => latest.record(&key, Ok(None)),
    };
    let on_error = |error: Error| {
        if error.is_forbidden() {
            return ControlFlow::Break(());
        }
        latest.record(&key, Err(error));
        ControlFlow::Continue(())
    };
    let by_name = format!("metadata.name={}", key.name);
    super::watch::watch(&api, Some(by_name), on_event, on_error).await;
    debug!(secret = %key, "watching is forbidden: polling instead");
    loop {
        latest.record(&key, api.get_opt(&key.name).await.map_err(Error::from));
        tokio::time::sleep(interval).await;
    }
}

impl Latest {
    fn record(&self, key: &Key, answer: Result<Option<Guarded<Secret>>, Error>) {
        let new = answer.map(|secret| secret.map(trimmed)).map_err(|error| {
            let unreadable = format!("cannot read Secret {key}: {error}");
            if error.is_forbidden() {
                cloud::Error::waiting(unreadable)
            } else {
                cloud::Error::transient(unreadable)
            }
        });
        let outage = new
            .as_ref()
            .is_err_and(|error| error.class == cloud::Class::Transient);
        let mut was_known = false;
        let changed = self.reading.send_if_modified(|reading| {
            was_known = reading.is_some();
            // The last good reading outlives an outage of the API server.
            let keep = reading
                .as_ref()
                .is_some_and(|old| *old == new || (old.is_ok() && outage));
            if !keep {
                *reading = Some(new);
            }
            !keep
        });
        if changed && was_known {
            self.readers.lock().values().for_each(Wake::wake);
        }
    }
}

/// The API server validates a Secret, so only its `managedFields` can be unreadable.
fn trimmed(secret: Guarded<Secret>) -> Arc<Secret> {
    let mut secret = Arc::unwrap_or_clone(secret.object);
    secret.metadata.managed_fields = None;
    // kubectl keeps a second copy of the data here.
    if let Some(annotations) = &mut secret.metadata.annotations {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    Arc::new(secret)
}

/// Whoever may create a Machine could otherwise have any Secret sent to a server as user data.
fn permitted(
    namespace: &str,
    name: &str,
    own: &str,
    allowed: Option<&[String]>,
) -> cloud::Result<Key> {
    let key = Key::new(if namespace.is_empty() { own } else { namespace }, name);
    if !is_object_name(&key.namespace) || !is_object_name(&key.name) {
        return Err(cloud::Error::invalid(format!(
            "{:?} cannot name a Secret: use lower-case letters, digits, '-' and '.'",
            key.to_string()
        )));
    }
    if key.namespace != own && allowed.is_some_and(|listed| !listed.contains(&key.namespace)) {
        return Err(cloud::Error::waiting(format!(
            "Secret {key} is outside namespace {own}: copy it there, or start the operator with --secret-namespaces={}",
            key.namespace
        )));
    }
    Ok(key)
}

/// Such a name is safe in a URL path and in a field selector.
pub fn is_object_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 253
        && name.starts_with(plain)
        && name.chars().all(|c| plain(c) || c == '-' || c == '.')
}

#[cfg(test)]
mod tests {
    use cloud::Class;

    use super::*;

    #[test]
    fn a_machine_reaches_only_its_own_and_the_listed_namespaces() {
        let cases = [
            ("", "cloud", Ok("own/cloud")),
            ("own", "cloud", Ok("own/cloud")),
            ("shared", "cloud", Ok("shared/cloud")),
            ("kube-system", "cloud", Err(Class::Waiting)),
            ("", "../../kube-system/secrets/cloud", Err(Class::Invalid)),
            ("", "a,type=Opaque", Err(Class::Invalid)),
            ("..", "cloud", Err(Class::Invalid)),
            ("", "", Err(Class::Invalid)),
        ];
        for (namespace, name, expected) in cases {
            let got = permitted(namespace, name, "own", Some(&["shared".to_owned()]));
            let got = got.map(|key| key.to_string()).map_err(|error| error.class);
            assert_eq!(got, expected.map(String::from), "{namespace}/{name}");
        }
        assert!(permitted("kube-system", "cloud", "own", None).is_ok());
    }
}
