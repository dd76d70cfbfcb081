//! The life of one create, which has three outcomes: made, refused and unknown.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Result, after};

/// The stored state of a resource that is to exist exactly once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Slot {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The number of the latest attempt; 0 for a resource that was adopted.
    pub attempt: u32,
    /// The latest attempt may have been sent, and its outcome is not known.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    open: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    settles_at: Option<Timestamp>,
}

/// Where an attempt whose resource has not shown up stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settling {
    /// It may still show up.
    Until(Timestamp),
    /// It had its time.
    Over,
}

impl Slot {
    pub fn holding(id: impl Into<String>) -> Self {
        Self {
            id: Some(id.into()),
            ..Self::default()
        }
    }

    /// Numbers a new attempt. The slot must be stored before the request is sent.
    pub fn begin(&mut self) {
        *self = Self {
            attempt: self.attempt.saturating_add(1),
            open: true,
            ..Self::default()
        };
    }

    /// Takes in the reply to the attempt, and passes an error on.
    pub fn finish(&mut self, reply: Result<String>) -> Result<()> {
        match reply {
            Ok(id) => self.fill(id),
            Err(error) if error.outcome_unknown => return Err(error),
            Err(error) => {
                self.clear();
                return Err(error);
            }
        }
        Ok(())
    }

    pub fn fill(&mut self, id: impl Into<String>) {
        *self = Self {
            attempt: self.attempt,
            ..Self::holding(id)
        };
    }

    /// For when the resource is known not to exist.
    pub fn clear(&mut self) {
        *self = Self {
            attempt: self.attempt,
            ..Self::default()
        };
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Neither holds a resource nor may come to.
    pub fn is_empty(&self) -> bool {
        self.id.is_none() && !self.open
    }

    /// Whether the look that follows `now` is the open attempt's last.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.settles_at.is_some_and(|end| end <= now)
    }

    /// Call with an open attempt whose resource a look begun after `now` did not find.
    ///
    /// The clock starts here and not at the request, which may have sat in a queue until just
    /// before a crash.
    pub fn settle(&mut self, now: Timestamp, settling_time: Duration) -> Settling {
        if self.is_due(now) {
            self.clear();
            return Settling::Over;
        }
        Settling::Until(*self.settles_at.get_or_insert(after(now, settling_time)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    fn begun() -> Slot {
        let mut slot = Slot::default();
        slot.begin();
        slot
    }

    #[test]
    fn only_an_unknown_outcome_leaves_the_attempt_open() {
        let lost = Error {
            outcome_unknown: true,
            ..Error::transient("timed out")
        };
        for (reply, id, open) in [
            (Ok("a".to_owned()), Some("a"), false),
            (Err(Error::invalid("no")), None, false),
            (Err(lost), None, true),
        ] {
            let mut slot = begun();
            assert_eq!(slot.finish(reply.clone()).is_ok(), reply.is_ok());
            assert_eq!(
                (slot.id.as_deref(), slot.is_open(), slot.attempt),
                (id, open, 1)
            );
        }
    }

    #[test]
    fn the_settling_time_runs_from_the_first_look() {
        let at = |second| Timestamp::constant(second, 0);
        let minute = Duration::from_mins(1);
        let mut slot = begun();
        assert_eq!(slot.settle(at(1000), minute), Settling::Until(at(1060)));
        assert_eq!(slot.settle(at(1059), minute), Settling::Until(at(1060)));
        assert_eq!(slot.settle(at(1060), minute), Settling::Over);
        assert!(slot.is_empty());
    }
}
