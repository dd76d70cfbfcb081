mod outages;
mod repairs;

use std::time::Duration;

use api::condition::{INSTANCE_EXISTS, INSTANCE_READY, REMEDIATION_ALLOWED, find};
use api::{Condition, MachineHealthCheck};
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use super::backoff::{self, Delays};
use super::decide::{Facts, Plan, decide};
use super::verdict::Recovery;
use crate::fleet::Member;
use crate::fleet::candidate::WAITS_FOR_ANNOTATION;
use crate::fleet::fixtures::{NOW, ago, booted, fresh, running};
use crate::join::Evidence;
use crate::repair::{Kind, Record, Stage};
use crate::rollout;

fn check(mut spec: Value) -> MachineHealthCheck {
    spec["unhealthyConditions"] = json!([
        { "type": "Ready", "status": "Unknown", "timeout": "5m" },
        { "type": "Ready", "status": "Unknown", "timeout": "1m" },
        { "type": "Absent", "status": "True" },
    ]);
    from_value(json!({ "metadata": { "name": "check" }, "spec": spec })).unwrap()
}

fn facts<'a>(check: &'a MachineHealthCheck, machines: &'a [Member]) -> Facts<'a, 'a> {
    let delays = Delays {
        first: Duration::from_secs(60),
        longest: Duration::from_secs(3600),
    };
    Facts {
        check,
        machines,
        evidence: &|_| Evidence::default(),
        replicas: &|_| None,
        delays,
        recovery: Recovery {
            since: ago(9000),
            grace: Duration::from_secs(60),
        },
        join_timeout: Duration::from_mins(3),
        now: NOW,
    }
}

fn actions(plan: &Plan<'_>) -> String {
    plan.findings
        .iter()
        .map(|it| format!("{:?} {}", it.action, it.member.name()))
        .join(", ")
}

fn allowed<'a>(plan: &'a Plan<'_>) -> &'a Condition {
    find(&plan.status.conditions, REMEDIATION_ALLOWED).unwrap()
}

fn dead(name: &str) -> Member {
    running(name).ready_is("Unknown", 60)
}

#[test]
fn a_candidate_does_not_use_up_max_unhealthy() {
    let machines = [dead("m"), booted("x", 9000).candidate_for(&running("n"))];
    let check = check(json!({ "maxUnhealthy": 1 }));
    assert_eq!(actions(&decide(&facts(&check, &machines))), "Delete m");
}

#[test]
fn verdicts() {
    let held = running("m").with(|it| rollout::hold(it, "pool")).deleted(1);
    let untouched = fresh("m").with(|it| it.status = None);
    for (member, healthy, expected, seconds_left) in [
        (running("m"), 1, "", None),
        (running("m").ready_is("False", 9999), 1, "", None),
        (running("m").ready_is("Unknown", 20), 0, "Watch m", Some(40)),
        (dead("m"), 0, "Delete m", None),
        (
            fresh("m").annotated(WAITS_FOR_ANNOTATION, "old"),
            0,
            "",
            None,
        ),
        (dead("m").ownerless(), 0, "Skip m", None),
        (dead("m").deleted(1), 0, "", None),
        (running("m").deleted(1), 0, "", None),
        (held, 1, "", None),
        (running("m").failed(0), 0, "Delete m", None),
        (running("m").node_gone(), 0, "Delete m", None),
        (untouched, 0, "", None),
        // These have `lastUpdated` now, which does not put the clock back.
        (fresh("m").aged(100), 0, "", Some(500)),
        (fresh("m").aged(600), 0, "Delete m", None),
        (booted("m", 100), 0, "", Some(500)),
        (booted("m", 600), 0, "Delete m", None),
    ] {
        let (check, machines) = (check(json!({})), [member]);
        let plan = decide(&facts(&check, &machines));
        assert_eq!(
            (plan.status.current_healthy, &*actions(&plan), plan.wake_at),
            (
                Some(healthy),
                expected,
                seconds_left.map(|left: i64| ago(-left))
            ),
            "{machines:?}"
        );
    }
}

#[test]
fn after_an_outage_a_node_gets_a_moment_to_be_linked() {
    let seen_again = |exists: Condition, seconds_ago| {
        booted("m", 9999).with(|it| {
            let mut stored = api::ProviderStatus::new(it, "K");
            stored.note_server(it);
            let status = it.status.as_mut().unwrap();
            status.provider_status = Some(stored.to_value());
            status.conditions.clear();
            api::condition::set(&mut status.conditions, exists, ago(seconds_ago));
        })
    };
    let exists = || Condition::yes(INSTANCE_EXISTS);
    for (member, started, expected, seconds_left) in [
        (booted("m", 9999), 10, "Postpone m", Some(590)),
        (booted("m", 9999), 600, "Delete m", None),
        (running("m").failed(0), 10, "Delete m", None),
        (
            seen_again(Condition::unknown(INSTANCE_EXISTS, "", ""), 9000),
            9000,
            "",
            None,
        ),
        (seen_again(exists(), 10), 9000, "", Some(50)),
        (seen_again(exists(), 60), 9000, "Delete m", None),
    ] {
        let (check, machines) = (check(json!({})), [member]);
        let mut facts = facts(&check, &machines);
        facts.recovery.since = ago(started);
        let plan = decide(&facts);
        assert_eq!(
            (&*actions(&plan), plan.wake_at),
            (expected, seconds_left.map(|left: i64| ago(-left))),
            "{machines:?}"
        );
    }
}

#[test]
fn the_spec_narrows_and_redirects() {
    let machines = [
        booted("a", 9999),
        dead("b").ownerless().labelled("pool", "b"),
    ];
    for (spec, expected) in [
        (json!({ "nodeStartupTimeout": "0" }), "Skip b"),
        (
            json!({ "selector": { "matchLabels": { "pool": "a" } } }),
            "Delete a",
        ),
        (
            json!({ "remediationTemplate": {} }),
            "RequestRemediation a, RequestRemediation b",
        ),
    ] {
        assert_eq!(actions(&decide(&facts(&check(spec), &machines))), expected);
    }
}

#[test]
fn max_unhealthy_counts_the_booting_and_rounds_down() {
    let machines = [
        dead("a"),
        fresh("b").aged(1),
        running("c"),
        running("d"),
        running("e"),
    ];
    for (limit, expected, left) in [
        (json!("100%"), "Delete a", 3),
        (json!("40%"), "Delete a", 0),
        (json!("39%"), "Postpone a", 0),
        (json!("3"), "Delete a", 1),
        (json!(1), "Postpone a", 0),
        (json!(-5), "Postpone a", 0),
        (json!(1_i64 << 40), "Delete a", i32::MAX),
    ] {
        let check = check(json!({ "maxUnhealthy": limit }));
        let plan = decide(&facts(&check, &machines));
        assert_eq!(
            (&*actions(&plan), plan.status.remediations_allowed),
            (expected, Some(left))
        );
        let open = expected == "Delete a";
        assert_eq!(
            (allowed(&plan).is_true(), plan.healthy.is_empty()),
            (open, !open)
        );
    }
}

#[test]
fn a_check_that_cannot_be_read_does_nothing_and_names_the_field() {
    let mut bare_metal = check(json!({}));
    let strategy = "machine.openshift.io/remediation-strategy";
    bare_metal
        .annotations_mut()
        .insert(strategy.into(), "external-baremetal".into());
    for (check, field) in [
        (
            check(json!({ "nodeStartupTimeout": "0 minutes" })),
            "spec.nodeStartupTimeout",
        ),
        (check(json!({ "maxUnhealthy": "few" })), "spec.maxUnhealthy"),
        (
            check(json!({ "selector": { "matchExpressions": [{ "key": "k" }] } })),
            "spec.selector",
        ),
        (bare_metal, strategy),
    ] {
        let machines = [dead("a")];
        let plan = decide(&facts(&check, &machines));
        assert_eq!(actions(&plan), "");
        assert!(allowed(&plan).message.as_ref().unwrap().contains(field));
    }
}

#[test]
fn the_control_plane_loses_one_at_a_time_and_never_without_a_quorum() {
    let master =
        |it: Member| it.labelled("machine.openshift.io/cluster-api-machine-role", "master");
    for (machines, expected) in [
        (vec![dead("a")], "Postpone a"),
        (vec![dead("a"), running("b"), running("c")], "Delete a"),
        (
            vec![dead("a"), dead("b"), running("c")],
            "Postpone a, Postpone b",
        ),
        (
            vec![dead("a"), running("b"), running("c").deleted(1)],
            "Postpone a",
        ),
        (
            vec![
                dead("a"),
                dead("b"),
                running("c"),
                running("d"),
                running("e"),
            ],
            "Delete a, Postpone b",
        ),
    ] {
        let machines = machines.into_iter().map(master).collect_vec();
        assert_eq!(
            actions(&decide(&facts(&check(json!({})), &machines))),
            expected
        );
    }
}

#[test]
fn replacing_in_vain_slows_down_and_is_forgotten_in_time() {
    let (mut check, machines) = (
        check(json!({})),
        [fresh("a").failed(0), fresh("b").failed(0)],
    );
    let (mut now, mut rounds) = (NOW, Vec::new());
    while rounds.len() < 10 {
        let plan = decide(&Facts {
            now,
            ..facts(&check, &machines)
        });
        if let Some(until) = plan.wake_at {
            assert!(allowed(&plan).has_reason("BackingOff"));
            now = until;
        } else {
            assert_eq!(actions(&plan), "Delete a, Delete b");
            rounds.push(now.as_second() / 60);
        }
        let streaks = plan.streaks.unwrap();
        check
            .annotations_mut()
            .insert(backoff::ANNOTATION.into(), streaks);
    }
    let minutes_between = rounds
        .iter()
        .tuple_windows()
        .map(|(a, b)| b - a)
        .collect_vec();
    assert_eq!(minutes_between, [0, 1, 2, 4, 8, 16, 32, 60, 60]);

    let veteran = [dead("c")];
    assert_eq!(
        actions(&decide(&Facts {
            now,
            ..facts(&check, &veteran)
        })),
        "Delete c"
    );
    let now = now + Duration::from_secs(7200);
    assert_eq!(
        decide(&Facts {
            now,
            ..facts(&check, &[])
        })
        .streaks,
        None
    );
}

#[test]
fn a_machine_that_never_joined_gets_a_likely_cause() {
    let (nothing, lonely) = (Evidence::default(), || vec![booted("m", 600)]);
    let stopped = booted("m", 600).unmet(INSTANCE_READY, "ServerNotRunning", "SHUTOFF");
    for (machines, evidence, expected) in [
        (lonely(), nothing, "suspect the image"),
        (
            vec![booted("m", 600), running("earlier").aged(90_000)],
            nothing,
            "may only be slow. Otherwise suspect the image",
        ),
        (
            vec![booted("m", 600), running("later").aged(700)],
            nothing,
            "suspect this server",
        ),
        (
            lonely(),
            Evidence {
                lacks_user_data: true,
                ..nothing
            },
            "no user data",
        ),
        (
            lonely(),
            Evidence {
                has_namesake: true,
                ..nothing
            },
            "not linked",
        ),
        (
            lonely(),
            Evidence {
                awaits_certificate: true,
                ..nothing
            },
            "kubectl get csr",
        ),
        (vec![stopped], nothing, "server not running: SHUTOFF"),
    ] {
        let (check, evidence) = (check(json!({ "maxUnhealthy": 0 })), move |_: &Member| {
            evidence
        });
        let plan = decide(&Facts {
            evidence: &evidence,
            ..facts(&check, &machines)
        });
        let message = allowed(&plan).message.as_ref().unwrap();
        assert!(message.contains(expected), "{message}");
    }
}

fn annotated(annotations: Value) -> MachineHealthCheck {
    let mut check = check(json!({}));
    let annotations = annotations.as_object().unwrap().iter();
    for (key, value) in annotations {
        let value = value.as_str().unwrap().to_owned();
        check
            .annotations_mut()
            .insert(format!("machinewright/{key}"), value);
    }
    check
}

fn on_server(member: Member, state: &str) -> Member {
    member
        .annotated(api::names::INSTANCE_STATE_ANNOTATION, "SHUTOFF")
        .with(|it| {
            let server = json!({"id": "s", "state": state, "since": ago(30)});
            let stored = json!({"machineUID": it.uid(), "server": server});
            it.status.as_mut().unwrap().provider_status = Some(stored);
        })
}

#[test]
fn a_new_node_that_is_not_ready_yet_is_no_finding() {
    let mut check = check(json!({}));
    check.spec.unhealthy_conditions[0].status = "False".into();
    for (age, expected, seconds_left) in
        [(10, "", 170), (180, "Watch m", 120), (300, "Delete m", 0)]
    {
        let mut member = running("m").ready_is("False", age);
        let node = std::sync::Arc::make_mut(member.node.as_mut().unwrap());
        node.metadata.creation_timestamp = from_value(json!(ago(age))).unwrap();
        let machines = [member];
        let plan = decide(&facts(&check, &machines));
        assert_eq!(
            (&*actions(&plan), plan.wake_at.unwrap_or(NOW)),
            (expected, ago(-seconds_left))
        );
    }
}

#[test]
fn replacing_one_machine_restricts_nothing() {
    let check = check(json!({"maxUnhealthy": 1}));
    let machines = [
        dead("old").deleted(1),
        fresh("new").aged(1),
        running("other"),
    ];
    let plan = decide(&facts(&check, &machines));
    assert!(allowed(&plan).is_true());
    assert_eq!(plan.status.remediations_allowed, Some(0));
}

#[test]
fn a_stopped_server_is_named_as_the_cause() {
    let (check, machines) = (check(json!({})), [on_server(dead("m"), "Stopped")]);
    let plan = decide(&facts(&check, &machines));
    assert!(
        plan.findings[0]
            .cause
            .starts_with("its server is SHUTOFF, and its Node")
    );
}
