//! The order in which waiting requests are served.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

/// What a request is for. Polls go first. Deletions and creates then take turns, so that a large
/// scale-down holds up no new server, and a rollout does not move in waves.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Reads that serve many Machines at once.
    #[default]
    Poll,
    Delete,
    Create(Priority),
}

/// A Machine's priority among those being made. Sets take turns, and within a set the Machine
/// that began first gets all its requests through first, so that its server boots while the
/// others still queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    /// Usually a MachineSet.
    pub set: Arc<str>,
    pub began: Timestamp,
    /// Orders Machines that began within one tick of the clock.
    pub machine: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    lane: Lane,
    arrival: u64,
}

struct SetQueue<T> {
    name: Arc<str>,
    waiting: BTreeMap<Ticket, T>,
}

pub(super) struct Queue<T> {
    arrivals: u64,
    polls: BTreeMap<Ticket, T>,
    deletions: BTreeMap<Ticket, T>,
    is_turn_of_creates: bool,
    /// In the order of their turns. None is empty.
    sets: VecDeque<SetQueue<T>>,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        Self {
            arrivals: 0,
            polls: BTreeMap::new(),
            deletions: BTreeMap::new(),
            is_turn_of_creates: false,
            sets: VecDeque::new(),
        }
    }

    pub(super) fn push(&mut self, lane: &Lane, value: T) -> Ticket {
        self.arrivals += 1;
        let ticket = Ticket {
            lane: lane.clone(),
            arrival: self.arrivals,
        };
        let Lane::Create(priority) = lane else {
            self.outside_sets(lane).insert(ticket.clone(), value);
            return ticket;
        };
        match self.sets.iter_mut().find(|set| set.name == priority.set) {
            Some(set) => drop(set.waiting.insert(ticket.clone(), value)),
            None => self.sets.push_back(SetQueue {
                name: priority.set.clone(),
                waiting: BTreeMap::from([(ticket.clone(), value)]),
            }),
        }
        ticket
    }

    /// The first in order of those that are ready.
    pub(super) fn head(&self, is_ready: impl Fn(&T) -> bool) -> Option<(&Ticket, &T)> {
        let is_ready = |(_, value): &(&Ticket, &T)| is_ready(value);
        let deletion = || self.deletions.iter().find(is_ready);
        let create = || self.sets.iter().flat_map(|set| &set.waiting).find(is_ready);
        (self.polls.iter().find(is_ready)).or_else(|| match self.is_turn_of_creates {
            true => create().or_else(deletion),
            false => deletion().or_else(create),
        })
    }

    /// Takes the head out, and ends the turn of its lane and of its set.
    pub(super) fn serve(&mut self, head: &Ticket) {
        if head.lane != Lane::Poll {
            self.is_turn_of_creates = head.lane == Lane::Delete;
        }
        if let Lane::Create(priority) = &head.lane
            && let Some(index) = self.sets.iter().position(|set| set.name == priority.set)
            && let Some(set) = self.sets.remove(index)
        {
            self.sets.push_back(set);
        }
        self.remove(head);
    }

    pub(super) fn remove(&mut self, ticket: &Ticket) {
        let Lane::Create(priority) = &ticket.lane else {
            self.outside_sets(&ticket.lane).remove(ticket);
            return;
        };
        self.sets.retain_mut(|set| {
            if set.name == priority.set {
                set.waiting.remove(ticket);
            }
            !set.waiting.is_empty()
        });
    }

    fn outside_sets(&mut self, lane: &Lane) -> &mut BTreeMap<Ticket, T> {
        match lane {
            Lane::Delete => &mut self.deletions,
            _ => &mut self.polls,
        }
    }
}
