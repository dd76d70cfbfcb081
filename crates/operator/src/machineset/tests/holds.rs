//! The circuit breaker, and the limit on Machines without a server.

use api::condition::INSTANCE_EXISTS;

use super::*;
use crate::fleet::breaker::{self, Breaker};
use crate::fleet::vanished::Vanished;
use crate::machineset::failures;

/// One pass, `seconds` from now. Gives the number of creates and the reason of the hold.
fn pass(
    set: &mut MachineSet,
    machines: &[Member],
    failures: Failures,
    seconds: i64,
) -> (usize, String) {
    let limits = Limits { failures, ..LIMITS };
    let decision = crate::machineset::decide::decide(set, machines, limits, ago(-seconds)).unwrap();
    let allowance = decision.allowance;
    crate::fleet::annotate(set, breaker::ANNOTATION, allowance.breaker.annotation());
    let creates = match decision.step {
        Step::Create(names) => names.len(),
        _ => 0,
    };
    (
        creates,
        allowance.hold.and_then(|it| it.reason).unwrap_or_default(),
    )
}

fn left(machines: usize) -> Failures {
    Failures {
        machines,
        servers: 0,
    }
}

fn vanished(name: &str, seconds_ago: i64) -> Member {
    fresh(name).with(|it| *it = Vanished::after(None, "s", ago(seconds_ago)).put_on(it))
}

#[test]
fn an_hour_of_machines_that_leave_at_once_costs_few_creates_at_any_size() {
    for (replicas, expected) in [(1, 24), (50, 69)] {
        let (mut set, mut last, mut total) = (set(replicas), 0, 0);
        for second in 0..3600 {
            last = pass(&mut set, &[], left(last), second).0;
            total += last;
        }
        assert_eq!(total, expected);
    }
}

#[test]
fn an_open_breaker_holds_only_what_failed_and_only_while_that_is_in_doubt() {
    type Edit = fn(&mut MachineSet);
    let veteran = || running("old").joined(9000);
    let cases: [(Edit, _, _); 6] = [
        (|_| {}, vec![veteran()], (0, "BackingOff")),
        // An autoscaler must get its Machines, and see them fail.
        (
            |set| set.spec.replicas = Some(9),
            vec![veteran()],
            (2, "BackingOff"),
        ),
        (|_| {}, vec![veteran().deleted(0)], (1, "BackingOff")),
        (|_| {}, vec![running("new").joined(0)], (6, "")),
        (
            |set| set.spec.template.spec.provider_spec.value = None,
            vec![veteran()],
            (6, ""),
        ),
        (|set| set.spec.replicas = Some(1), vec![veteran()], (0, "")),
    ];
    for (edit, machines, expected) in cases {
        let mut set = set(7);
        assert_eq!(pass(&mut set, &[veteran()], left(6), 0).0, 0);
        edit(&mut set);
        let (creates, reason) = pass(&mut set, &machines, left(0), 0);
        assert_eq!((creates, &*reason), expected);
    }
}

#[test]
fn shrinking_is_no_failure() {
    let mut set = set(1);
    pass(&mut set, &[fresh("a")], left(50), 0);
    assert_eq!(Breaker::of(&set), Breaker::default());
}

#[test]
fn members_whose_servers_vanish_get_another_in_turn() {
    let (mut set, machines) = (
        set(3),
        [vanished("a", 1), vanished("b", 3), vanished("c", 2)],
    );
    for (second, servers, expected) in [
        (0, 4, "a b c"),
        (0, 1, ""),
        (1, 0, "b"),
        (2, 0, "b"),
        (3, 0, "b c"),
        (7, 0, "a b c"),
    ] {
        pass(
            &mut set,
            &machines,
            Failures {
                machines: 0,
                servers,
            },
            second,
        );
        let may_go_on =
            |it: &&Member| !Breaker::of(&set).holds(&Vanished::of(&it.machine).unwrap());
        assert_eq!(
            machines
                .iter()
                .filter(may_go_on)
                .map(Member::name)
                .join(" "),
            expected
        );
    }
}

#[test]
fn what_counts_as_a_failed_create() {
    for (old, new, expected) in [
        (fresh("m"), None, (1, 0)),
        (booted("m", 1), Some(booted("m", 1).deleted(0)), (1, 0)),
        (booted("m", 1), Some(booted("m", 1).ownerless()), (1, 0)),
        (fresh("m"), Some(vanished("m", 0)), (0, 1)),
        (vanished("m", 0), Some(vanished("m", 0)), (0, 0)),
        (fresh("m"), Some(fresh("m").failed(0)), (0, 0)),
        (fresh("m").deleted(1), None, (0, 0)),
        (running("m"), None, (0, 0)),
    ] {
        let found = failures::between(&old.machine, new.as_ref().map(|it| &*it.machine));
        assert_eq!((found.machines, found.servers), expected, "{old:?} {new:?}");
    }
}

#[test]
fn machines_without_a_server_are_limited() {
    let building = || {
        fresh("m").with(|it| {
            it.status
                .as_mut()
                .unwrap()
                .conditions
                .push(api::Condition::yes(INSTANCE_EXISTS))
        })
    };
    for (replicas, count, member, own_limit, expected) in [
        (1_000_000, 400, fresh("m"), None, (0, "TooManyPending")),
        (
            1_000_000,
            400,
            building().failed(1),
            None,
            (0, "TooManyPending"),
        ),
        (1_000_000, 300, fresh("m"), None, (0, "TooManyPending")),
        (1_000_000, 200, fresh("m"), None, (100, "")),
        (1_000_000, 400, fresh("m"), Some("800"), (200, "")),
        (1_000_000, 0, fresh("m"), Some("1"), (1, "")),
        (400, 399, fresh("m"), None, (1, "")),
        (400, 400, fresh("m"), None, (0, "")),
        // Growth waits for servers only, never for a boot or a Node.
        (5000, 2000, building(), None, (400, "")),
        (5000, 2000, booted("m", 9000), None, (400, "")),
    ] {
        let mut set = set(replicas);
        crate::fleet::annotate(
            &mut set,
            api::names::MAX_PENDING_ANNOTATION,
            own_limit.map(Into::into),
        );
        let (creates, reason) = pass(&mut set, &vec![member; count], left(0), 0);
        assert_eq!((creates, &*reason), expected, "{count} of {replicas}");
    }
}

#[test]
fn a_replacement_surge_has_creates_wait_for_deletions() {
    for (replicas, surge, expected) in [
        (3, None, (2, "")),
        (3, Some("2"), (2, "")),
        (3, Some("1"), (1, "WaitingForDeletion")),
        (3, Some("0"), (0, "WaitingForDeletion")),
        (5, Some("0"), (2, "WaitingForDeletion")),
        (1, Some("0"), (0, "")),
    ] {
        let mut set = set(replicas);
        let key = api::names::REPLACEMENT_SURGE_ANNOTATION;
        crate::fleet::annotate(&mut set, key, surge.map(Into::into));
        let machines = [
            running("a"),
            running("b").deleted(0),
            running("c").deleted(0),
        ];
        let (creates, reason) = pass(&mut set, &machines, left(0), 0);
        assert_eq!((creates, &*reason), expected, "{replicas} {surge:?}");
    }
}
