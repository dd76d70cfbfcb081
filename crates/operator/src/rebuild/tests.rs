//! The decision's tables. The old guest's Node has the UID `old`, and the request the serial 1.

use std::time::Duration;

use api::condition::INSTANCE_READY;
use cloud::{Instance, InstanceState, RebuildStatus};
use serde_json::{Value, from_value, json};

use super::record::{OldNode, Request};
use super::*;
use crate::fleet::fixtures::{NOW, ago, running};

impl Member {
    /// In a rebuild that began, and if need be was requested, so many seconds ago.
    pub(crate) fn rebuilding(self, stage: Stage, seconds_ago: i64) -> Self {
        let request = Request {
            serial: 1,
            at: ago(seconds_ago),
            launched_at: Some(ago(9000)),
            old_node: Some(OldNode {
                uid: "old".into(),
                ..OldNode::default()
            }),
            error: None,
        };
        let is_accepted = stage.is_committed() && stage != Stage::Requested;
        let record = Record {
            rebuilt_at: is_accepted.then(|| ago(seconds_ago)),
            refusal: None,
            rebuild: Some(Rebuild {
                stage,
                began: ago(seconds_ago),
                request: stage.is_committed().then_some(request),
                ..Rebuild::default()
            }),
        };
        self.with(|it| record.put_on(it))
    }

    pub(crate) fn unlinked(self) -> Self {
        (self.node_gone()).with(|it| it.status.as_mut().unwrap().node_ref = None)
    }

    fn node_uid(mut self, uid: &str) -> Self {
        Arc::make_mut(self.node.as_mut().unwrap()).metadata.uid = Some(uid.into());
        self.with(|it| {
            it.status.as_mut().unwrap().node_ref.as_mut().unwrap().uid = Some(uid.into())
        })
    }
}

fn at(stage: Stage) -> Member {
    running("m").node_uid("old").rebuilding(stage, 10)
}

fn withdrawn(stage: Stage) -> Member {
    at(stage).unmet(INSTANCE_READY, "Rebuilding", "")
}

fn server(
    state: InstanceState,
    serial: u32,
    change: impl FnOnce(&mut RebuildStatus),
) -> RebuildStatus {
    let mut status = RebuildStatus {
        server: Instance {
            id: "s".into(),
            state,
            ..Instance::default()
        },
        serial,
        launched_at: Some(ago(9000)),
        ..RebuildStatus::default()
    };
    change(&mut status);
    status
}

fn untouched() -> RebuildStatus {
    server(InstanceState::Running, 0, |_| ())
}

fn with_facts<T>(member: &Member, read: impl FnOnce(Facts<'_>) -> T) -> T {
    read(Facts {
        machine: &member.machine,
        node: member.node.as_deref(),
        rebuild: &Record::of(&member.machine).rebuild.unwrap(),
        is_tended: true,
        is_wanted: true,
        settling_time: Duration::from_secs(60),
        retry_delay: Duration::from_secs(5),
        now: NOW,
    })
}

/// For a Node that has no pods.
#[track_caller]
fn assert_steps<const N: usize>(rows: [(Member, RebuildStatus, &str); N]) {
    for (row, (member, status, expected)) in rows.iter().enumerate() {
        let step = with_facts(member, |facts| {
            let drained = || {
                facts
                    .needs_drain()
                    .then(|| facts.once_drained(&[].into()))?
            };
            (facts.by_cluster().or_else(drained)).unwrap_or_else(|| facts.by_server(status))
        });
        assert!(
            format!("{step:?}").contains(expected),
            "row {row}: {step:?}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn the_request_comes_after_the_check_the_drain_the_pools_and_the_approval() {
    use InstanceState::{Broken, Other, Running, Stopped};
    assert_steps([
        (at(Stage::Checking), untouched(), "Enter(Draining)"),
        (at(Stage::Checking), server(Running, 0, |it| it.refusal = Some("vTPM".into())), "Refuse(\"vTPM"),
        (at(Stage::Checking), server(Running, 0, |it| it.server.locked = true), "unlock it"),
        (at(Stage::Draining), untouched(), "Enter(Detaching)"),
        (at(Stage::Detaching), untouched(), "leave its pools"),
        (withdrawn(Stage::Detaching), untouched(), "Enter(Drained)"),
        (withdrawn(Stage::Drained), untouched(), "check its template"),
        (withdrawn(Stage::Approved), untouched(), "Request { serial: 1"),
        (withdrawn(Stage::Approved), server(Stopped, 4, |_| ()), "Request { serial: 5"),
        (withdrawn(Stage::Approved), server(Broken, 4, |_| ()), "Request { serial: 5"),
        (withdrawn(Stage::Approved), server(Other, 0, |_| ()), "busy"),
        (withdrawn(Stage::Approved), server(Running, 0, |it| it.server.has_task = true), "busy"),
        (withdrawn(Stage::Approved).ready_is("Unknown", 1), untouched(), "unreachable"),
        (withdrawn(Stage::Approved).node_gone(), untouched(), "unreachable"),
        (at(Stage::Cancelling), untouched(), "Undo"),
    ]);
}

#[test]
fn volumes_hold_the_request_however_long_they_take() {
    for stage in [Stage::Detaching, Stage::Drained, Stage::Approved] {
        let member = withdrawn(stage).rebuilding(stage, 80_000);
        let step = with_facts(&member, |it| it.once_drained(&["pv".into()].into()));
        let wait = Step::Wait("Waiting for volumes to be detached: pv".into());
        assert_eq!(step, Some(wait));
    }
}

#[test]
fn an_approval_does_not_outlast_a_pause_or_an_edit() {
    let step = with_facts(&withdrawn(Stage::Approved), |facts| {
        let facts = Facts {
            is_wanted: false,
            ..facts
        };
        facts.by_server(&untouched())
    });
    assert!(matches!(step, Step::Wait(_)), "{step:?}");
}

#[test]
fn without_a_rollout_only_what_was_requested_goes_on() {
    let step = |stage| {
        with_facts(&at(stage), |facts| {
            Facts {
                is_tended: false,
                ..facts
            }
            .by_cluster()
        })
    };
    assert_eq!(step(Stage::Approved), Some(Step::Enter(Stage::Cancelling)));
    assert_eq!(step(Stage::Requested), None);
}

#[test]
#[rustfmt::skip]
fn a_request_is_repeated_only_if_its_serial_never_shows() {
    let accepted = || server(InstanceState::Running, 1, |it| it.launched_at = Some(ago(1)));
    let again = |seconds, error: Option<&str>| {
        withdrawn(Stage::Requested).rebuilding(Stage::Requested, seconds).with(|machine| {
            Record::change(machine, |it| {
                it.stage = Stage::Approved;
                it.request.as_mut().unwrap().error = error.map(Into::into);
            });
        })
    };
    assert_steps([
        (at(Stage::Requested), untouched(), "whether the cloud got"),
        (at(Stage::Requested), accepted(), "Accept"),
        (at(Stage::Requested), server(InstanceState::Running, 2, |_| ()), "Accept"),
        (at(Stage::Requested).rebuilding(Stage::Requested, 60), untouched(), "Enter(Approved)"),
        (at(Stage::Requested).rebuilding(Stage::Requested, 60), accepted(), "Accept"),
        (again(60, None), accepted(), "Accept"),
        (again(60, None), untouched(), "Request { serial: 1"),
        (again(4, Some("no such key")), untouched(), "Report(\"no such key"),
        (again(5, Some("no such key")), untouched(), "Request { serial: 1"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_node_goes_once_the_old_guest_is_off_and_only_a_later_launch_is_success() {
    use InstanceState::{Broken, Building, Running, Stopped};
    let working = |is_wiped| server(Building, 1, |it| (it.server.has_task, it.is_wiped) = (true, is_wiped));
    let launched = |state| server(state, 1, |it| it.launched_at = Some(ago(1)));
    let member = || at(Stage::Rebuilding);
    assert_steps([
        (member(), working(false), "being rebuilt"),
        (member().node_uid("late"), working(false), "NoteNode"),
        (member(), working(true), "DeleteNode"),
        (member(), launched(Running), "DeleteNode"),
        (member().node_gone(), working(true), "Unlink"),
        (member().unlinked(), working(true), "being rebuilt"),
        (member().unlinked(), launched(Stopped), "Start"),
        (member().unlinked(), launched(Running), "Enter(Booting)"),
        (member().node_uid("new"), launched(Running), "Enter(Booting)"),
        (member(), server(Broken, 1, |_| ()), "Enter(Failed)"),
        (member(), server(Running, 1, |_| ()), "Enter(Failed)"),
        (at(Stage::Failed), server(Broken, 1, |_| ()), "Report(\"The rebuild of server s failed"),
        (at(Stage::Failed).unlinked(), launched(Running), "Enter(Booting)"),
        (at(Stage::Booting).unlinked(), untouched(), "to join"),
        (at(Stage::Booting).ready_is("False", 1).node_uid("new"), untouched(), "to be ready"),
        (at(Stage::Booting).node_uid("new"), untouched(), "Finish"),
    ]);
}

#[test]
fn the_token_lives_from_the_approval_until_the_new_node_is_linked() {
    for (member, expected) in [
        (running("m"), false),
        (at(Stage::Draining), false),
        (at(Stage::Approved), true),
        (at(Stage::Requested), true),
        (at(Stage::Booting).unlinked(), true),
        (at(Stage::Booting).node_uid("new"), false),
        (at(Stage::Cancelling), false),
    ] {
        assert_eq!(
            needs_token(&member.machine),
            expected,
            "{:?}",
            stage(&member.machine)
        );
    }
}

#[test]
fn format_1_opens_whole() {
    let file = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../tests/format-1/annotations.json"
    );
    let stored: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let stored = &stored["machinewright/rebuild"];
    assert_eq!(
        json!(from_value::<Record>(stored.clone()).unwrap()),
        *stored
    );
}
