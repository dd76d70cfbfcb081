//! A rollout never has more than `rollout-max-unavailable` serving Machines taken without a proved
//! successor. This goes by the operator's requests, so no moment between two looks is missed, and
//! what users and faults take away does not count.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use testbed::{Bed, Json, Pattern, Request, Value};

use super::{BAD, REVISION};

/// A member was marked to go in favour of a candidate.
struct Swap {
    old: String,
    successor: String,
    at: Instant,
}

#[derive(Default)]
pub(super) struct Swaps {
    swaps: Vec<Swap>,
    /// By a Machine's name, the first time of each.
    joined: HashMap<String, Instant>,
    completed: HashMap<String, Instant>,
    deleted: HashMap<String, Instant>,
    /// The Machines of a bad template.
    bad: Vec<String>,
    unjoined: HashSet<String>,
    /// The Machines that their NodePool has marked to go.
    removed: HashSet<String>,
}

impl Swaps {
    pub(super) fn of(bed: &Bed) -> Self {
        let mut all = Self::default();
        let writes = bed
            .api()
            .requests(Pattern::writes().mentioning("/machines"));
        for write in writes.iter().filter(|it| it.forwarded && !it.was_refused()) {
            all.note(write, &write.json());
        }
        all
    }

    fn note(&mut self, write: &Request, body: &Value) {
        if body.annotation(REVISION) == BAD {
            self.bad.push(body.name().to_owned());
        }
        let Some((_, rest)) = write.line.split_once("/machines/") else {
            return;
        };
        let (name, at) = (rest.split(['/', '?']).next().unwrap(), write.at);
        for (times, has_happened) in [
            (&mut self.joined, body["status"]["nodeRef"].is_object()),
            (
                &mut self.completed,
                body.condition("InstanceReady")["status"] == "True",
            ),
            (&mut self.deleted, write.line.starts_with("DELETE")),
        ] {
            if has_happened {
                times.entry(name.to_owned()).or_insert(at);
            }
        }
        let mark = body.annotation("machine.openshift.io/delete-machine");
        if mark.contains("NodePool") {
            self.removed.insert(name.to_owned());
        }
        if let Some(successor) = mark.strip_prefix("replaced by ") {
            let (old, successor) = (name.to_owned(), successor.to_owned());
            self.swaps.push(Swap { old, successor, at });
        }
    }

    /// A restore can take a Machine back to before it had a Node.
    pub(super) fn forget_joins(&mut self, machines: &HashSet<String>) {
        self.unjoined.clone_from(machines);
    }

    pub(super) fn has_marked(&self, name: &str) -> bool {
        self.removed.contains(name) || self.swaps.iter().any(|it| it.old == name)
    }

    /// `may_go` tells of the Machines that somebody else took.
    pub(super) fn check(&self, max_unavailable: usize, may_go: impl Fn(&str) -> bool) {
        let before = |times: &HashMap<String, Instant>, name: &str, time| {
            times.get(name).is_some_and(|it| *it <= time)
        };
        let costs = |swap: &Swap, time| {
            let is_proved = before(&self.joined, &swap.successor, time)
                && before(&self.completed, &swap.successor, time)
                && !self.bad.contains(&swap.successor);
            before(&self.joined, &swap.old, swap.at)
                && !self.unjoined.contains(&swap.old)
                && !is_proved
        };
        for (index, swap) in self.swaps.iter().enumerate() {
            let earlier = self.swaps[..index].iter().filter(|it| {
                costs(it, swap.at)
                    // Both are about the same place in the set.
                    && ![&it.old, &it.successor].contains(&&swap.old)
                    && before(&self.deleted, &it.old, swap.at)
                    && !before(&self.deleted, &it.successor, swap.at)
                    && !may_go(&it.successor)
            });
            assert!(
                !costs(swap, swap.at) || earlier.count() < max_unavailable,
                "{} was taken before {} had proved itself",
                swap.old,
                swap.successor
            );
        }
    }
}
