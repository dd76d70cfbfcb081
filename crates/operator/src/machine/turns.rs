//! Bounds how many Machines of one set are being worked on at once.
//!
//! A Machine that waits here holds no memory, has no request queued ahead of other sets' and has no
//! attempt on record that a crash would leave in doubt.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use api::Machine;
use api::condition::INSTANCE_READY;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// Machines queue only behind those of their set that are in the same state, so that one whose
/// server has booted does not wait for those that have yet to begin.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Cohort {
    owner: Option<String>,
    is_deleting: bool,
    state: Option<(bool, Option<String>)>,
}

impl Cohort {
    pub(super) fn of(machine: &Machine) -> Self {
        let owner = machine.controller().map(|set| set.uid.clone());
        let ready = machine.condition(INSTANCE_READY);
        Self {
            owner: owner.or_else(|| machine.uid()),
            is_deleting: machine.is_deleting(),
            state: ready.map(|ready| (ready.is_true(), ready.reason.clone())),
        }
    }
}

pub(super) struct Turns {
    width: usize,
    lines: Mutex<HashMap<Cohort, Weak<Line>>>,
}

struct Line {
    free: Semaphore,
    /// Ended turns are passed on this many at a time, so that their takers share look-ups.
    group: usize,
    ended: Mutex<usize>,
}

/// Ends on drop.
pub(super) struct Turn(Arc<Line>);

impl Turns {
    pub(super) fn new(width: usize) -> Self {
        Self {
            width,
            lines: Mutex::default(),
        }
    }

    pub(super) async fn take(&self, cohort: Cohort) -> Turn {
        let line = self.line(cohort);
        // The semaphore is never closed.
        if let Ok(permit) = line.free.acquire().await {
            permit.forget();
        }
        Turn(line)
    }

    fn line(&self, cohort: Cohort) -> Arc<Line> {
        let mut lines = self.lines.lock();
        if let Some(line) = lines.get(&cohort).and_then(Weak::upgrade) {
            return line;
        }
        // Forget instead of growing.
        if lines.len() == lines.capacity() {
            lines.retain(|_, line| line.strong_count() > 0);
        }
        let line = Arc::new(Line {
            free: Semaphore::new(self.width),
            group: self.width.div_ceil(2),
            ended: Mutex::default(),
        });
        lines.insert(cohort, Arc::downgrade(&line));
        line
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut ended = self.0.ended.lock();
        *ended += 1;
        if *ended >= self.0.group {
            self.0.free.add_permits(std::mem::take(&mut ended));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn turns_are_passed_on_in_groups_and_within_a_cohort() {
        let turns = Turns::new(4);
        let take = |owner: &str| {
            let cohort = Cohort {
                owner: Some(owner.into()),
                ..Cohort::of(&Machine::default())
            };
            turns.take(cohort).now_or_never()
        };
        let take_all = || Vec::from_iter(std::iter::from_fn(|| take("large")));
        let mut held = take_all();
        assert_eq!(held.len(), 4);
        assert!(take("small").is_some());
        held.pop();
        assert_eq!(take_all().len(), 0);
        held.pop();
        assert_eq!(take_all().len(), 2);
    }
}
