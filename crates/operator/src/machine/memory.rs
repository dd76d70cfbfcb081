//! What the controller keeps of a Machine between reconciles. Losing it costs time, never safety.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use api::Machine;
use cloud::Purpose;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::runtime::{Backoff, Error, Key, Queue, Wake};

type Shared = Arc<tokio::sync::Mutex<Memory>>;

pub(super) struct Memories {
    queue: Queue,
    /// With the UID, since a successor of the same name starts afresh.
    by_key: Mutex<HashMap<Key, (Option<String>, Shared)>>,
}

impl Memories {
    pub(super) fn new(queue: Queue) -> Self {
        Self {
            queue,
            by_key: Mutex::default(),
        }
    }

    pub(super) fn of(&self, machine: &Machine) -> Shared {
        let (key, uid) = (Key::of(machine), &machine.metadata.uid);
        let mut by_key = self.by_key.lock();
        if let Some((_, memory)) = by_key.get(&key).filter(|(owner, _)| owner == uid) {
            return Arc::clone(memory);
        }
        let memory = Arc::new(tokio::sync::Mutex::new(Memory::new(
            self.queue.waker(key.clone()),
        )));
        by_key.insert(key, (uid.clone(), Arc::clone(&memory)));
        memory
    }

    /// Also ends the provider's polling for that Machine.
    pub(super) fn forget(&self, key: &Key) {
        self.by_key.lock().remove(key);
    }
}

pub(super) struct Memory {
    pub wake: Wake,
    /// The same, for providers, which hold it weakly.
    pub cloud_wake: cloud::Wake,
    /// The outcome of work, until it is stored. Were it lost, the next pass would have to wait
    /// out the settling time.
    pub unsaved: Option<Unsaved>,
    /// A hash of the spec whose warnings have been given.
    pub warned_of: Option<u64>,
    setbacks: HashMap<Purpose, Setback>,
}

pub(super) struct Unsaved {
    /// What was stored when the work began. The outcome holds only as long as that is unchanged.
    pub base: Option<Value>,
    pub record: Value,
}

/// Work that failed. Storing the failure wakes the Machine, so the queue's own backoff is no brake.
struct Setback {
    failures: u32,
    until: Instant,
    /// A hash of what might have caused it. When that changes, the pause is over.
    circumstances: u64,
}

impl Memory {
    fn new(wake: Wake) -> Self {
        let shared = wake.clone();
        Self {
            wake,
            cloud_wake: Arc::new(move || shared.wake()),
            unsaved: None,
            warned_of: None,
            setbacks: HashMap::new(),
        }
    }

    pub(super) fn has_failed(&self, purpose: Purpose) -> bool {
        self.setbacks.contains_key(&purpose)
    }

    /// How long work of this kind still has to wait.
    pub(super) fn pause(&self, purpose: Purpose, circumstances: u64) -> Option<Duration> {
        let setback = self
            .setbacks
            .get(&purpose)
            .filter(|it| it.circumstances == circumstances)?;
        setback
            .until
            .checked_duration_since(Instant::now())
            .filter(|left| !left.is_zero())
    }

    /// Returns the pause that follows.
    pub(super) fn failed(
        &mut self,
        purpose: Purpose,
        circumstances: u64,
        error: &cloud::Error,
        backoff: Backoff,
    ) -> Duration {
        let earlier = self
            .setbacks
            .get(&purpose)
            .map_or(0, |setback| setback.failures);
        let pause = backoff.delay(&Error::Cloud(error.clone()), earlier, rand::random());
        let setback = Setback {
            failures: earlier.saturating_add(1),
            until: Instant::now() + pause,
            circumstances,
        };
        self.setbacks.insert(purpose, setback);
        pause
    }

    pub(super) fn succeeded(&mut self, purpose: Purpose) {
        self.setbacks.remove(&purpose);
    }
}
