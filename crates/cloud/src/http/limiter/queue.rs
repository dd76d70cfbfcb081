//! The order in which waiting requests are served.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

/// What a request is for. Earlier lanes go first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Reads that serve many Machines at once.
    #[default]
    Poll,
    Delete,
    Create(Turn),
}

/// A Machine's standing among those being made. Pools take turns, and within a pool the Machine
/// that began first gets all its requests through first, so that its server boots while the
/// others still queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    /// Usually a MachineSet.
    pub pool: Arc<str>,
    pub began: Timestamp,
    /// Orders Machines that began within one tick of the clock.
    pub machine: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    lane: Lane,
    arrival: u64,
}

struct Pool<T> {
    name: Arc<str>,
    waiting: BTreeMap<Ticket, T>,
}

pub(super) struct Queue<T> {
    arrivals: u64,
    /// Polls, then deletions.
    urgent: BTreeMap<Ticket, T>,
    /// In the order of their turns. None is empty.
    pools: VecDeque<Pool<T>>,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        Self {
            arrivals: 0,
            urgent: BTreeMap::new(),
            pools: VecDeque::new(),
        }
    }

    pub(super) fn push(&mut self, lane: &Lane, value: T) -> Ticket {
        self.arrivals += 1;
        let ticket = Ticket {
            lane: lane.clone(),
            arrival: self.arrivals,
        };
        let Lane::Create(turn) = lane else {
            self.urgent.insert(ticket.clone(), value);
            return ticket;
        };
        match self.pools.iter_mut().find(|pool| pool.name == turn.pool) {
            Some(pool) => drop(pool.waiting.insert(ticket.clone(), value)),
            None => self.pools.push_back(Pool {
                name: turn.pool.clone(),
                waiting: BTreeMap::from([(ticket.clone(), value)]),
            }),
        }
        ticket
    }

    pub(super) fn head(&self) -> Option<(&Ticket, &T)> {
        let urgent = self.urgent.first_key_value();
        urgent.or_else(|| self.pools.front()?.waiting.first_key_value())
    }

    /// Takes the head out, and ends its pool's turn.
    pub(super) fn serve(&mut self, head: &Ticket) {
        if matches!(head.lane, Lane::Create(_))
            && let Some(pool) = self.pools.pop_front()
        {
            self.pools.push_back(pool);
        }
        self.remove(head);
    }

    pub(super) fn remove(&mut self, ticket: &Ticket) {
        let Lane::Create(turn) = &ticket.lane else {
            self.urgent.remove(ticket);
            return;
        };
        self.pools.retain_mut(|pool| {
            if pool.name == turn.pool {
                pool.waiting.remove(ticket);
            }
            !pool.waiting.is_empty()
        });
    }
}
