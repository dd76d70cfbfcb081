//! Waiting for conditions, never for fixed times.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How long a wait may last: `MACHINEWRIGHT_PATIENCE` seconds, else what suits the cloud.
pub(crate) fn patience() -> Duration {
    let default = if crate::lab().is_some() { 400 } else { 90 };
    let seconds = std::env::var("MACHINEWRIGHT_PATIENCE").map_or(default, |text| {
        text.parse().expect("MACHINEWRIGHT_PATIENCE is in seconds")
    });
    Duration::from_secs(seconds)
}

thread_local! {
    /// Whether this thread's scenario is one of many that share the processor.
    pub(crate) static IS_CROWDED: Cell<bool> = const { Cell::new(false) };
}

/// The pause between two looks at the cloud.
pub(crate) fn beat() -> Duration {
    Duration::from_millis(match (crate::lab(), IS_CROWDED.get()) {
        (Some(_), _) => 2000,
        (None, true) => 400,
        (None, false) => 150,
    })
}

/// Waits until `look` finds something, and fails the test if it never does.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + patience();
    let mut pause = Duration::from_millis(if IS_CROWDED.get() { 100 } else { 10 });
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(pause).await;
        pause = beat().min(pause * 2);
    }
}

/// Waits until `holds` says so, and fails the test if it never does.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}
