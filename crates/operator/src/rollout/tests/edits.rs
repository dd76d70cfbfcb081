//! What needs no new server.

use api::condition::{INSTANCE_READY, UP_TO_DATE};
use api::{Condition, MachineSpec};
use cloud::Problem;
use serde_json::from_value;

use super::*;
use crate::fleet::edit::Edit;
use crate::fleet::template_fingerprint;
use crate::rollout::change::Method;
use crate::rollout::node_metadata::NodeMetadata;
use crate::rollout::preflight::new_unknown_keys;

fn pooled(member: Member) -> Member {
    with_spec(member, json!({ "image": "new", "pools": [] }))
}

fn edited(member: Member, set: &MachineSet, applied: bool, seconds_ago: i64) -> Member {
    let edit = Edit {
        template: template_fingerprint(set),
        generation: 2,
        at: ago(seconds_ago),
        watched: true,
        applied,
        ..Edit::default()
    };
    member.with(|it| edit.put_on(it))
}

fn spec(mut node: Value) -> MachineSpec {
    node["providerSpec"] = json!({ "value": { "image": "new" } });
    from_value(node).unwrap()
}

#[test]
#[rustfmt::skip]
fn an_edit_reaches_one_machine_and_then_the_rest_in_steps() {
    let set = rolling(4, "rollout-max-surge=2");
    let with = |a| vec![a, pooled(running("b")), pooled(running("c")), pooled(running("d"))];
    let a = |applied, seconds_ago| edited(running("a"), &set, applied, seconds_ago);
    let broken = |it: Member| it.unmet(INSTANCE_READY, "WaitingForInput", "no pool");
    let tried_another = edited(pooled(running("a")), &MachineSet::default(), true, 9);
    assert_plans(&set, [
        (with(pooled(running("a"))), "Progressing try a"),
        (with(a(false, 1)), "Progressing"),
        (with(a(true, 1)), "Progressing try b try c"),
        (with(broken(a(true, 1))), "Progressing"),
        (with(broken(a(true, 600))), "Stalled"),
        (with(broken(tried_another)), "Progressing try a"),
        (with(dark(pooled(running("a")))), "Progressing try b edit a"),
        (vec![up("x"), pooled(booting("y"))], "Progressing"),
        (vec![up("x"), pooled(up("y").failed(1))], "done"),
        (vec![old("a"), pooled(up("x")).replacing("a")], "Progressing edit x"),
        // Admission has undone the edit.
        (vec![pooled(a(true, 1))], "done"),
        (with(pooled(a(true, 1)).with(|it| it.metadata.generation = Some(3))), "Progressing try a"),
    ]);
}

#[test]
#[rustfmt::skip]
fn deleting_the_first_to_be_edited_lets_the_edit_go_no_further() {
    let set = rolling(2, "");
    let b = || pooled(running("b"));
    let broken = |it: Member| it.unmet(INSTANCE_READY, "WaitingForInput", "no pool");
    let lost = || broken(edited(running("a"), &set, true, 9)).deleted(1);
    assert_plans(&set, [
        (vec![lost(), b()], "Stalled"),
        (vec![b()], "Progressing"),
        (vec![b(), broken(up("x"))], "Progressing"),
        (vec![b(), broken(running("x"))], "Stalled"),
        (vec![b(), up("x")], "Progressing try b"),
        (vec![b(), pooled(running("c").failed(1))], "Progressing try b"),
    ]);

    // An autoscaler has removed it.
    let mut shrunk = after(&set, &[lost(), b()]);
    shrunk.spec.replicas = Some(1);
    assert_plans(&shrunk, [(vec![b()], "Stalled"), (vec![b(), up("x")], "Progressing try b")]);
    assert!(message(&shrunk, &[b()]).contains(crate::rollout::stall::ANNOTATION));
}

#[test]
#[rustfmt::skip]
fn min_ready_seconds_count_from_when_the_edit_took_effect() {
    let mut set = rolling(2, "");
    set.spec.min_ready_seconds = 30;
    let a = |seconds| edited(running("a"), &set, true, 90).server_is(Condition::yes(INSTANCE_READY), seconds);
    assert_plans(&set, [
        (vec![a(29), pooled(running("b"))], "Progressing"),
        (vec![a(30), pooled(running("b"))], "Progressing try b"),
    ]);
}

#[test]
#[rustfmt::skip]
fn outside_the_window_only_what_an_edit_may_have_broken_is_edited() {
    let a = || edited(pooled(running("a")), &MachineSet::default(), true, 3000);
    assert_plans(&rolling(1, "rollout-window=0 9 * * * 1h"), [
        (vec![a().ready_is("False", 2990)], "WaitingForWindow try a"),
        (vec![a().ready_is("False", 10)], "WaitingForWindow"),
    ]);
}

#[test]
fn the_first_must_stay_proved_for_min_ready_seconds_with_the_label_on_its_node() {
    let mut set = rolling(2, "");
    set.spec.min_ready_seconds = 30;
    set.spec.template.spec = spec(json!({ "metadata": { "labels": { "k": "v" } } }));
    for (seconds_ago, is_on_node, expected) in [
        (29, true, "Progressing"),
        (30, false, "Progressing"),
        (30, true, "Progressing try b"),
    ] {
        let mut a =
            running("a").with(|it| it.spec.metadata = set.spec.template.spec.metadata.clone());
        let node = std::sync::Arc::make_mut(a.node.as_mut().unwrap());
        (node.labels_mut()).extend(is_on_node.then(|| ("k".into(), "v".into())));
        let machines = [edited(a, &set, true, seconds_ago), running("b")];
        assert_eq!(planned(&set, &machines), expected);
    }
}

#[test]
#[rustfmt::skip]
fn only_what_a_template_put_there_is_removed_and_only_no_execute_replaces() {
    let label = |key: &str| json!({ "metadata": { "labels": { key: "v" } } });
    let taint = |effect: &str, value: &str| json!({ "taints": [{ "key": "k", "effect": effect, "value": value }] });
    for (earlier, present, wanted, method, result) in [
        (json!({}), json!({}), label("k"), Some(Method::InPlace), label("k")),
        (label("k"), label("k"), json!({}), Some(Method::InPlace), json!({})),
        (json!({}), label("own"), json!({}), None, label("own")),
        (json!({}), json!({}), taint("NoSchedule", ""), Some(Method::InPlace), taint("NoSchedule", "")),
        (json!({}), json!({}), taint("NoExecute", ""), Some(Method::Replace), taint("NoExecute", "")),
        (json!({}), taint("NoExecute", "1"), taint("NoExecute", "2"), Some(Method::Replace), taint("NoExecute", "2")),
        (taint("NoExecute", ""), taint("NoExecute", ""), json!({}), Some(Method::InPlace), json!({})),
    ] {
        let (mut set, mut present) = (rolling(1, ""), spec(present));
        let member = running("a").with(|it| it.spec = present.clone());
        set.spec.template.spec = spec(earlier);
        let mut set = after(&set, std::slice::from_ref(&member));
        set.spec.template.spec = spec(wanted);
        let (record, template) = (NodeMetadata::of(&set, &[&member]), &set.spec.template.spec);
        assert_eq!(record.change(&present, template).map(|it| it.method), method);
        record.apply(&mut present, template, &[]);
        assert_eq!(present, spec(result));
    }
}

#[test]
fn differences_that_exist_at_the_upgrade_wait_for_the_next_edit() {
    let (mut set, machines) = (rolling(1, ""), [running("a")]);
    set.spec.template.spec = spec(json!({ "taints": [{ "key": "k", "effect": "NoExecute" }] }));
    assert_eq!(planned(&set, &machines), "Progressing surge a");

    set.status.get_or_insert_default().conditions = vec![Condition::yes(UP_TO_DATE)];
    assert_eq!(planned(&set, &machines), "done");
    let mut set = after(&set, &machines);
    set.spec.replicas = Some(2);
    assert_eq!(planned(&set, &machines), "done");
    (set.spec.template.spec.metadata.labels).insert("k".into(), "v".into());
    assert_eq!(planned(&set, &machines), "Progressing surge a");
}

#[test]
fn only_the_keys_that_need_a_new_server_are_blamed_for_one() {
    let change = |method, key| {
        Some(Change::new(
            method,
            format!("spec.providerSpec.value.{key}"),
        ))
    };
    for (spec, expected) in [
        (json!({ "image": "new", "metadata": null }), None),
        (
            json!({ "image": "new", "kind": "K" }),
            change(Method::InPlace, "kind"),
        ),
        (
            json!({ "image": "old", "kind": "K" }),
            change(Method::Replace, "image"),
        ),
        (json!({}), change(Method::Replace, "image")),
    ] {
        let costliest = compare(&spec).map(|it| (it.method, it.keys));
        assert_eq!(costliest, expected.map(|it| (it.method, it.keys)));
    }
}

#[test]
fn an_unknown_key_is_new_unless_every_member_has_it() {
    let unknown = |path| Problem::invalid(path, api::lenient::UNKNOWN_KEY);
    for (template, members, expected) in [
        (unknown("tag"), vec![vec![]], 1),
        (unknown("tag"), vec![vec![unknown("tag")], vec![]], 1),
        (unknown("tag"), vec![vec![unknown("tag")]], 0),
        (unknown("ports[1].x"), vec![vec![unknown("ports[0].x")]], 0),
        (Problem::invalid("image", "is ignored"), vec![vec![]], 0),
    ] {
        assert_eq!(
            new_unknown_keys(vec![template], members.into_iter()).len(),
            expected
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
    let (edit, node) = (
        &stored["machinewright/edit"],
        &stored["machinewright/rollout-node-metadata"],
    );
    assert_eq!(json!(from_value::<Edit>(edit.clone()).unwrap()), *edit);
    assert_eq!(
        json!(from_value::<NodeMetadata>(node.clone()).unwrap()),
        *node
    );
}

#[test]
fn an_edit_that_may_cut_a_node_off_is_proved_only_after_the_nodes_grace() {
    let with = |seconds_ago| {
        let set = rolling(2, "");
        let first = edited(running("a"), &set, true, seconds_ago).with(|it| {
            let edit = Edit::of(it).unwrap();
            Edit {
                risky: true,
                ..edit
            }
            .put_on(it);
        });
        vec![first, pooled(running("b"))]
    };
    let set = rolling(2, "");
    assert_plans(
        &set,
        [(with(59), "Progressing"), (with(60), "Progressing try b")],
    );
    assert!(message(&set, &with(59)).contains("its node stays ready"));
}

#[test]
fn a_server_whose_spec_is_not_on_record_yet_is_not_edited() {
    let of_go = pooled(running("a")).annotated("machine.openshift.io/instance-state", "ACTIVE");
    let of_go = of_go.with(|it| it.status.as_mut().unwrap().conditions.clear());
    assert_eq!(planned(&rolling(1, ""), &[of_go]), "Progressing");
}
