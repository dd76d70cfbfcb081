//! What a seed stands for. Making a schedule involves no I/O, so a seed always gives the same one.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use testbed::Platform;

use crate::proof::PLATFORMS;

pub(super) const MAX_REPLICAS: usize = 3;
const LENGTH: usize = 12;
/// One schedule in so many restores etcd, which takes a control plane of its own.
const RESTORES: u64 = 10;

#[derive(Debug, PartialEq)]
pub(super) struct Schedule {
    pub platform: Platform,
    /// Whether the Machines have one of everything.
    pub is_full: bool,
    pub replicas: usize,
    /// If so, the rollout has no surge.
    pub max_unavailable: usize,
    /// Whether the set's rollout is `Rebuild`.
    pub rebuilds: bool,
    /// Each is followed by a pause. A fault lasts for its own pause and the next.
    pub events: Vec<(Event, Duration)>,
}

/// A number picks among what exists at that moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    Scale(usize),
    /// Edits the template, which starts a rolling replacement.
    Edit,
    /// Edits the template's tags, which change in place.
    Retag,
    /// An edit whose Machines join, and never prove themselves.
    BadEdit,
    /// An edit that names what the cloud does not have.
    Misspell,
    /// Goes back to the last good template.
    Revert,
    Pause(bool),
    DeleteMachine(usize),
    DestroyServer(usize),
    RestartOperator,
    ExpireTokens,
    Cloud(Fault, Aim),
    Kubernetes(Fault),
    /// Lists repeat an earlier answer.
    StaleLists(Lists),
    /// Lists leave all out, as when a cell is down.
    EmptyLists(Lists),
    /// The compute service knows none of the servers, in lists or by ID.
    NoServers,
    /// Every other service says of whatever it is asked about that it does not exist.
    NotFound,
    /// This many Nodes fall silent together, and come back together.
    FailNodes(usize),
    /// The credentials are deleted, and made again.
    DeleteSecret,
    BackUpEtcd,
    RestoreEtcd,
    DropWatches,
    /// Watches end as too old, which forces a new list.
    ExpireWatches,
    /// What a client sees while the API server restarts.
    ApiServerDown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lists {
    Servers,
    Others,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Duplicate,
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

const FAULTS: [Fault; 12] = [
    Fault::Duplicate,
    Fault::Duplicate,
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
        let mut events: Vec<_> = (0..LENGTH).map(|_| next()).collect();
        if seed / 2 % RESTORES == RESTORES - 1 {
            events[random.random_range(0..4)].0 = Event::BackUpEtcd;
            events[random.random_range(5..LENGTH)].0 = Event::RestoreEtcd;
        }
        let has_no_surge = random.random_ratio(1, 3);
        let rebuilds = platform == Platform::OpenStack && random.random_ratio(1, 3);
        for (event, _) in &mut events {
            if *event == Event::Edit && random.random_ratio(1, 3) {
                *event = Event::Retag;
            }
        }
        Self {
            platform,
            is_full,
            replicas,
            max_unavailable: usize::from(has_no_surge || rebuilds),
            rebuilds,
            events,
        }
    }

    pub(super) fn has(&self, test: impl Fn(Event) -> bool) -> bool {
        self.events.iter().any(|(event, _)| test(*event))
    }
}

impl Event {
    /// Two of these at once are two witnesses that agree, which no client can see through.
    pub(super) fn is_untruth(self) -> bool {
        matches!(
            self,
            Self::StaleLists(_) | Self::EmptyLists(_) | Self::NoServers | Self::NotFound
        )
    }

    /// Whether it can leave something in the cloud that no record names.
    pub(super) fn outwits_records(self) -> bool {
        matches!(
            self,
            Self::Cloud(Fault::Duplicate, _) | Self::NotFound | Self::RestoreEtcd
        )
    }

    /// Others are used up after a request or two. Ending them early would spare the timeouts.
    pub(super) fn is_brief(self) -> bool {
        !matches!(
            self,
            Self::Cloud(Fault::Hang, _)
                | Self::Cloud(_, Aim::NextCreate)
                | Self::Kubernetes(Fault::Hang)
                | Self::ExpireWatches
        )
    }
}

fn event(random: &mut StdRng, platform: Platform) -> Event {
    let fault = *FAULTS.choose(random).unwrap();
    let aim = *[Aim::Everything, Aim::Writes, Aim::NextCreate]
        .choose(random)
        .unwrap();
    let pick = random.random_range(0..60);
    let is_openstack = u8::from(platform == Platform::OpenStack);
    let weighted = [
        (Event::Scale(pick % (MAX_REPLICAS + 1)), 4),
        (Event::Edit, 4),
        (Event::BadEdit, 2),
        (Event::Misspell, 1),
        (Event::Revert, 2),
        (Event::Pause(pick % 2 == 0), 2),
        (Event::DeleteMachine(pick), 3),
        (Event::DestroyServer(pick), 2),
        (Event::RestartOperator, 2),
        // CloudStack signs each request, and has no tokens.
        (Event::ExpireTokens, is_openstack),
        (Event::Cloud(fault, aim), 8),
        (Event::Kubernetes(fault), 3),
        (Event::StaleLists(Lists::Servers), 1),
        (Event::StaleLists(Lists::Others), 1),
        (Event::EmptyLists(Lists::Servers), 2),
        (Event::EmptyLists(Lists::Others), 2),
        (Event::NoServers, 2),
        // CloudStack reads everything with lists.
        (Event::NotFound, 2 * is_openstack),
        (Event::FailNodes(1 + pick % MAX_REPLICAS), 2),
        (Event::DeleteSecret, 1),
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
