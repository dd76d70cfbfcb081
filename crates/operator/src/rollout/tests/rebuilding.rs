//! `Rebuild` and `InPlaceOnly`.

use api::LifecycleHook;
use serde_json::from_value;

use super::*;
use crate::fleet::template_fingerprint;
use crate::rebuild::{Record, Stage};
use crate::rollout::progress;
use crate::rollout::settings::Settings;

fn rebuilds(replicas: i32, settings: &str) -> MachineSet {
    rolling(replicas, &format!("rollout=Rebuild;{settings}"))
}

fn stale(name: &str) -> Member {
    with_spec(running(name), json!({ "image": "rebuildable" }))
}

fn rebuilt(name: &str, seconds_ago: i64) -> Member {
    let record = Record {
        rebuilt_at: Some(ago(seconds_ago)),
        ..Record::default()
    };
    running(name).with(|it| record.put_on(it))
}

#[test]
fn one_machine_is_unavailable_by_default_and_none_is_a_mistake() {
    let unavailable = |text| Settings::of(&rebuilds(10, text), 10).map(|it| it.max_unavailable);
    assert_eq!(unavailable(""), Ok(1));
    assert_eq!(
        unavailable("rollout= rebuild\r\n;rollout-max-unavailable=5%"),
        Ok(1)
    );
    assert_eq!(unavailable("rollout-max-surge=0"), Ok(1));
    assert!(unavailable("rollout-max-unavailable=0").is_err());
}

#[test]
#[rustfmt::skip]
fn the_first_goes_alone_and_then_as_many_as_may_be_unavailable() {
    let rest = |first| vec![first, stale("b"), stale("c"), stale("d")];
    let set = rebuilds(4, "rollout-max-unavailable=2");
    assert_plans(&set, [
        (rest(stale("a")), "Progressing rebuild a"),
        (rest(stale("a").rebuilding(Stage::Draining, 9)), "Progressing"),
        (rest(stale("a").rebuilding(Stage::Drained, 9)), "Progressing approve a"),
        (rest(stale("a").rebuilding(Stage::Requested, 9)), "Progressing"),
        (rest(running("a").rebuilding(Stage::Rebuilding, 9)), "Progressing"),
        (rest(running("a").rebuilding(Stage::Booting, 9).unlinked()), "Progressing"),
        (rest(rebuilt("a", 9).unmet("InstanceReady", "JoiningPool", "")), "Progressing"),
        (rest(rebuilt("a", 9)), "Progressing rebuild b rebuild c"),
        (vec![rebuilt("a", 9), stale("b").rebuilding(Stage::Draining, 9), stale("c"), stale("d")], "Progressing rebuild c"),
        (vec![rebuilt("a", 9), stale("b").ready_is("Unknown", 9), stale("c"), stale("d")], "Progressing rebuild c"),
        (["a", "b", "c", "d"].map(|it| rebuilt(it, 9)).into(), "done"),
    ]);
    let because = "4 left to rebuild in 3 steps, because of spec.providerSpec.value.image";
    assert_eq!(message(&set, &rest(stale("a"))), because);
}

#[test]
fn a_revision_or_age_is_rebuilt_and_anything_else_is_replaced() {
    let revised = running("a").annotated("machinewright/revision", "1");
    assert_eq!(
        planned(&rebuilds(1, ""), &[revised]),
        "Progressing rebuild a"
    );
    assert_eq!(
        planned(&rebuilds(1, ""), &[old("a")]),
        "Progressing surge a"
    );
    let set = rebuilds(1, "max-age=10h");
    assert_eq!(planned(&set, &[running("a")]), "Progressing rebuild a");
    assert_eq!(planned(&set, &[rebuilt("a", 32_000)]), "done");
    assert_eq!(
        planned(&set, &[rebuilt("a", 36_000)]),
        "Progressing rebuild a"
    );
}

#[test]
fn each_refusal_is_explained_and_leads_to_a_replacement() {
    let set = rebuilds(1, "");
    let hook = LifecycleHook {
        name: "backup".into(),
        owner: "them".into(),
    };
    let refused = |template| {
        let record = json!({ "refusal": { "template": template, "why": "it has a vTPM" } });
        stale("a").annotated("machinewright/rebuild", &record.to_string())
    };
    let role = "machine.openshift.io/cluster-api-machine-role";
    for (member, why) in [
        (stale("a").labelled(role, "master"), "control plane"),
        (
            stale("a").with(|it| it.spec.lifecycle_hooks.pre_terminate.push(hook)),
            "hook backup",
        ),
        (dark(stale("a")), "unreachable"),
        (stale("a").node_gone(), "unreachable"),
        (refused(template_fingerprint(&set)), "since it has a vTPM"),
    ] {
        let machines = [member];
        assert_eq!(planned(&set, &machines), "Progressing surge a", "{why}");
        assert!(message(&set, &machines).contains(why), "{why}");
    }
    assert_eq!(planned(&set, &[refused(7)]), "Progressing rebuild a");
    assert_eq!(
        planned(&set, &[stale("a").ready_is("Unknown", 9)]),
        "Progressing"
    );

    let machines = [stale("a")];
    let plan = decide(&Facts {
        cannot_rebuild: Some("this is OpenShift"),
        ..facts(Some(&set), &machines)
    });
    assert_eq!(outline(&plan), "Progressing surge a");
    assert_eq!(
        plan.updates[0].refusal.as_deref(),
        Some("this is OpenShift")
    );
}

#[test]
#[rustfmt::skip]
fn until_the_request_a_revert_a_pause_or_a_bad_template_cancels() {
    let at = |stage| vec![stale("a").rebuilding(stage, 9)];
    assert_plans(&rebuilds(1, "rollout-paused="), [
        (at(Stage::Draining), "Paused cancel a"),
        (at(Stage::Approved), "Paused cancel a"),
        (at(Stage::Cancelling), "Paused"),
        (at(Stage::Requested), "Paused"),
    ]);
    assert_plans(&rebuilds(1, ""), [
        (vec![running("a").rebuilding(Stage::Drained, 9)], "Progressing cancel a"),
        (vec![dark(stale("a")).rebuilding(Stage::Draining, 9)], "Progressing cancel a"),
        (at(Stage::Approved), "Progressing approve a"),
        (vec![stale("a").rebuilding(Stage::Draining, 600)], "Stalled"),
    ]);
    assert_plans(&rebuilds(1, "rollout-window=0 9 * * * 1h"), [
        (vec![stale("a")], "WaitingForWindow"),
        (at(Stage::Drained), "WaitingForWindow approve a"),
        (vec![stale("a").rebuilding(Stage::Draining, 600)], "Stalled cancel a"),
    ]);
    let (set, machines) = (rebuilds(1, ""), at(Stage::Drained));
    for (preflight, expected) in [
        (Verdict::Due, "Progressing"),
        (Verdict::Failed(progress::progressing(String::new())), "Progressing"),
        (Verdict::Failed(progress::invalid(String::new())), "InvalidConfiguration cancel a"),
    ] {
        assert_eq!(outline(&decide(&Facts { preflight, ..facts(Some(&set), &machines) })), expected);
    }
}

#[test]
#[rustfmt::skip]
fn the_first_failure_stalls_and_a_revert_rebuilds_that_machine_back() {
    let set = rebuilds(3, "rollout-max-unavailable=2");
    let (failed, late) = (
        |it: Member| it.rebuilding(Stage::Failed, 9),
        |it: Member| it.rebuilding(Stage::Booting, 600).unlinked(),
    );
    assert_plans(&set, [
        (vec![rebuilt("a", 900), failed(running("b")), stale("c")], "Stalled"),
        (vec![rebuilt("a", 900), late(running("b")), stale("c")], "Stalled"),
        (vec![rebuilt("a", 900), failed(running("b")), stale("c").rebuilding(Stage::Drained, 9)], "Stalled cancel c"),
        (vec![rebuilt("a", 900), rebuilt("c", 900), failed(running("b"))], "Stalled"),
    ]);
    // The stall outlasts a health check's deletion of the Machine.
    let stalled = after(&set, &[rebuilt("a", 900), failed(running("b")), stale("c")]);
    assert_eq!(planned(&stalled, &[rebuilt("a", 900), stale("c")]), "Stalled");

    assert_plans(&rebuilds(2, "rollout-max-surge=0"), [
        (vec![running("a"), failed(stale("b"))], "Progressing rebuild b"),
        (vec![running("a"), late(stale("b"))], "Progressing rebuild b"),
        (vec![running("a"), stale("b").ready_is("False", 9).rebuilding(Stage::Booting, 9)], "Progressing rebuild b"),
        (vec![running("a"), stale("b").rebuilding(Stage::Rebuilding, 9)], "Progressing"),
        (vec![running("a"), failed(old("b"))], "Progressing break b"),
    ]);
    assert_eq!(planned(&set, &[stale("a"), late(stale("b")), stale("c")]), "Progressing rebuild b");
}

#[test]
fn a_machine_that_an_autoscaler_is_removing_is_neither_swapped_nor_rebuilt() {
    let tainted = |mut member: Member, seconds| {
        let since = ago(seconds).as_second().to_string();
        let taint = json!({ "key": "ToBeDeletedByClusterAutoscaler", "value": since, "effect": "NoSchedule" });
        std::sync::Arc::make_mut(member.node.as_mut().unwrap()).spec =
            from_value(json!({ "taints": [taint] })).unwrap();
        member
    };
    let pair = |seconds| vec![tainted(old("a"), seconds), old("b"), up("x").replacing("a")];
    assert_plans(
        &rolling(2, ""),
        [
            (vec![tainted(old("a"), 5), old("b")], "Progressing surge b"),
            (pair(599), "Progressing"),
            (pair(600), "Progressing swap x>a"),
            (pair(-9000), "Progressing swap x>a"),
        ],
    );
    let machines = [tainted(stale("a"), 5), stale("b")];
    assert_eq!(
        planned(&rebuilds(2, ""), &machines),
        "Progressing rebuild b"
    );
}

#[test]
#[rustfmt::skip]
fn in_place_only_edits_what_it_can_and_names_the_rest() {
    let set = rolling(1, "rollout=InPlaceOnly");
    let both = || with_spec(running("a"), json!({ "image": "old", "tags": ["t"] }));
    assert_plans(&set, [
        (vec![running("a")], "done"),
        (vec![old("a")], "NeedsReplacement"),
        (vec![old("a").failed(9)], "NeedsReplacement"),
        (vec![both()], "Progressing try a"),
        (vec![old("a"), up("x").replacing("a")], "Progressing withdraw x"),
    ]);
    let said = message(&set, &[old("a")]);
    assert!(said.starts_with("InPlaceOnly cannot apply spec.providerSpec.value.image to 1 "), "{said}");
    assert!(message(&rolling(1, "rollout=InPlaceOnly;max-age=1h"), &[running("a")]).contains("max-age"));

    let machines = [both()];
    let change = &decide(&facts(Some(&set), &machines)).unapplied[0].change;
    let edited = change.edit_in_place(machines[0].machine.provider_spec().unwrap(), set.provider_spec().unwrap(), |_| true);
    assert_eq!(edited, json!({ "image": "old" }));
}

#[test]
fn a_replacement_deletes_first_only_if_that_was_asked_for() {
    let machines = [old("a"), old("b"), old("c").deleted(1)];
    assert_eq!(planned(&rebuilds(2, ""), &machines), "Progressing");
    let no_surge = rebuilds(2, "rollout-max-surge=0");
    assert_eq!(planned(&no_surge, &machines[..2]), "Stalled");
    let asked = rebuilds(2, "rollout-max-unavailable=1");
    assert_eq!(planned(&asked, &machines), "Progressing break a");
}

#[test]
fn a_refused_request_spares_the_other_members_a_drain() {
    let mut set = rebuilds(2, "");
    let refusal = json!({ "template": template_fingerprint(&set), "why": "no", "ofRequest": true });
    let record = json!({ "refusal": refusal }).to_string();
    let machines = [
        stale("a").annotated("machinewright/rebuild", &record),
        stale("b"),
    ];
    let plan = decide(&facts(Some(&set), &machines));
    assert_eq!(outline(&plan), "Progressing surge a");

    let stored = json!(plan.refusal).to_string();
    (set.annotations_mut()).insert("machinewright/rebuild-refused".into(), stored);
    assert_eq!(planned(&set, &[up("x"), stale("b")]), "Progressing surge b");
    assert_eq!(
        decide(&facts(Some(&set), &[up("x"), up("y")])).refusal,
        None
    );
}

#[test]
fn a_set_whose_pin_was_removed_is_not_up_to_date_and_keeps_its_candidates() {
    let (set, machines) = (rolling(1, ""), [running("a"), up("x").replacing("a")]);
    let facts = Facts {
        awaits_pin: true,
        ..facts(Some(&set), &machines)
    };
    assert_eq!(outline(&decide(&facts)), "Progressing");
}
