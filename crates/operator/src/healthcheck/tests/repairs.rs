//! Repairs that come before a replacement.

use super::*;

/// Rebooted so many seconds ago, the last time as far as `stage`.
fn rebooted(times: &[i64], stage: Option<Stage>) -> Member {
    let begin = |record: Record, seconds: &i64| record.begin(Kind::Reboot, ago(*seconds));
    let mut record = times.iter().fold(Record::default(), begin);
    match (stage, &mut record.repair) {
        (Some(stage), Some(repair)) => repair.stage = stage,
        (_, repair) => *repair = None,
    }
    on_server(dead("m"), "Running").with(|it| *it = record.put_on(it))
}

#[test]
#[rustfmt::skip]
fn a_repair_comes_before_replacement_where_it_is_asked_for() {
    let (both, reboot) = (json!({"remediation": " reboot, Replace"}), json!({"remediation": "Reboot"}));
    let fence = json!({"fence-stopped-after": "10s"});
    let down = |seconds, state| on_server(running("m").ready_is("False", seconds), state);
    for (annotations, member, expected) in [
        (&json!({}), on_server(dead("m"), "Stopped"), "Delete m"),
        (&both, on_server(dead("m"), "Running"), "Repair(Reboot) m"),
        (&both, on_server(dead("m"), "Stopped").ownerless(), "Repair(Reboot) m"),
        (&both, on_server(dead("m"), "Maintenance"), "Postpone m"),
        (&both, on_server(dead("m"), "Gone"), "Delete m"),
        (&both, on_server(booted("m", 9999), "Running"), "Delete m"),
        (&both, rebooted(&[299], Some(Stage::Stopping)), ""),
        (&both, rebooted(&[300], Some(Stage::Stopping)), "Delete m"),
        (&both, rebooted(&[300], Some(Stage::Booting)), "Delete m"),
        (&both, rebooted(&[9000], None), "Repair(Reboot) m"),
        (&both, rebooted(&[9000, 8000], None), "Delete m"),
        (&both, rebooted(&[86_400, 8000], None), "Repair(Reboot) m"),
        (&json!({"remediation": "Reboot", "reboot-limit": "3"}), rebooted(&[9000, 8000], None), "Repair(Reboot) m"),
        (&reboot, rebooted(&[300], Some(Stage::Booting)), "Repair(Reboot) m"),
        (&reboot, rebooted(&[300], Some(Stage::Stopping)), "Postpone m"),
        (&reboot, rebooted(&[900, 300], Some(Stage::Booting)), "Postpone m"),
        (&reboot, running("m").failed(0), "Postpone m"),
        (&fence, down(9, "Stopped"), "Watch m"),
        (&fence, down(10, "Stopped"), "Repair(Fence) m"),
        (&fence, down(10, "Running"), ""),
        (&fence, on_server(running("m"), "Stopped"), ""),
        (&fence, on_server(dead("m"), "Running"), "Delete m"),
        (&fence, rebooted(&[1], Some(Stage::Fenced)), "Delete m"),
    ] {
        let (check, machines) = (annotated(annotations.clone()), [member]);
        assert_eq!(actions(&decide(&facts(&check, &machines))), expected, "{annotations} {machines:?}");
    }
}

#[test]
fn the_limits_of_replacement_hold_for_repairs() {
    let mut check = annotated(json!({"remediation": "Reboot"}));
    let master = on_server(dead("a"), "Stopped")
        .labelled("machine.openshift.io/cluster-api-machine-role", "master");
    let machines = [master, on_server(dead("b"), "Stopped")];
    assert_eq!(
        actions(&decide(&facts(&check, &machines))),
        "Postpone a, Repair(Reboot) b"
    );
    check.spec.max_unhealthy = Some(api::MaxUnhealthy::Count(1));
    assert_eq!(
        actions(&decide(&facts(&check, &machines))),
        "Postpone a, Postpone b"
    );
}

#[test]
fn a_misspelt_setting_of_repairs_stops_the_check() {
    for (key, value) in [
        ("remediation", "Replace,Reboot"),
        ("reboot-limit", "twice"),
        ("reboot-timeout", "0"),
        ("fence-stopped-after", "5"),
    ] {
        let (check, machines) = (annotated(json!({key: value})), [dead("a")]);
        let plan = decide(&facts(&check, &machines));
        assert_eq!(actions(&plan), "");
        assert!(allowed(&plan).message.as_ref().unwrap().contains(key));
    }
}
