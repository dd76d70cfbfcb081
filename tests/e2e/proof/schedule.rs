//! What a seed stands for. Making a schedule involves no I/O, so a seed always gives the same one.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use testbed::Platform;

use super::PLATFORMS;

pub(super) const MAX_REPLICAS: usize = 3;
const LENGTH: usize = 12;

#[derive(Debug, PartialEq)]
pub(super) struct Schedule {
    pub platform: Platform,
    /// Whether the Machines have one of everything.
    pub is_full: bool,
    pub replicas: usize,
    /// Each is followed by a pause. A fault lasts for its own pause and the next.
    pub events: Vec<(Event, Duration)>,
}

/// A number picks among what exists at that moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    Scale(usize),
    /// Edits the template, which starts a rolling replacement.
    Edit,
    DeleteMachine(usize),
    DestroyServer(usize),
    RestartOperator,
    ExpireTokens,
    Cloud(Fault, Aim),
    Kubernetes(Fault),
    /// Lists of servers repeat an earlier answer.
    StaleLists,
    /// Lists of servers leave all out, as when a cell is down.
    EmptyLists,
    DropWatches,
    /// Watches end as too old, which forces a new list.
    ExpireWatches,
    /// What a client sees while the API server restarts.
    ApiServerDown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Refuse(u16),
    /// The request takes effect all the same.
    FailAfter(u16),
    LoseRequest,
    LoseReply,
    /// No answer ever comes, so the client times out.
    Hang,
    Truncate,
    NotJson,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Aim {
    Everything,
    Writes,
    /// Waits for the next create, however long that takes.
    NextCreate,
}

const FAULTS: [Fault; 10] = [
    Fault::Refuse(429),
    Fault::Refuse(500),
    Fault::Refuse(503),
    Fault::FailAfter(500),
    Fault::FailAfter(504),
    Fault::LoseRequest,
    Fault::LoseReply,
    Fault::Hang,
    Fault::Truncate,
    Fault::NotJson,
];

impl Schedule {
    pub(super) fn of(seed: u64) -> Self {
        let random = &mut StdRng::seed_from_u64(seed);
        let platform = PLATFORMS[seed as usize % PLATFORMS.len()];
        let (is_full, replicas) = (random.random(), random.random_range(1..=MAX_REPLICAS));
        let mut next = || {
            (
                event(random, platform),
                Duration::from_millis(random.random_range(100..900)),
            )
        };
        Self {
            platform,
            is_full,
            replicas,
            events: (0..LENGTH).map(|_| next()).collect(),
        }
    }
}

fn event(random: &mut StdRng, platform: Platform) -> Event {
    let fault = *FAULTS.choose(random).unwrap();
    let aim = *[Aim::Everything, Aim::Writes, Aim::NextCreate]
        .choose(random)
        .unwrap();
    let pick = random.random_range(0..60);
    let weighted = [
        (Event::Scale(pick % (MAX_REPLICAS + 1)), 4),
        (Event::Edit, 1),
        (Event::DeleteMachine(pick), 3),
        (Event::DestroyServer(pick), 2),
        (Event::RestartOperator, 2),
        // CloudStack signs each request, and has no tokens.
        (
            Event::ExpireTokens,
            u8::from(platform == Platform::OpenStack),
        ),
        (Event::Cloud(fault, aim), 8),
        (Event::Kubernetes(fault), 3),
        (Event::StaleLists, 1),
        (Event::EmptyLists, 2),
        (Event::DropWatches, 1),
        (Event::ExpireWatches, 1),
        (Event::ApiServerDown, 1),
    ];
    weighted
        .choose_weighted(random, |(_, weight)| *weight)
        .unwrap()
        .0
}

#[test]
fn a_seed_gives_one_schedule() {
    assert_eq!(Schedule::of(7), Schedule::of(7));
    assert_ne!(Schedule::of(7), Schedule::of(9));
}
