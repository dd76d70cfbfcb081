//! The report as a tree in columns.

use itertools::{Itertools, Position};
use jiff::Timestamp;

use super::report::{Heading, MachineRow, Report};
use crate::output::{age, table};

pub(super) fn draw(report: &Report, with_namespaces: bool, now: Timestamp) -> String {
    let title = |heading: &Heading| match with_namespaces {
        true => format!("{}/{}", heading.namespace, heading.name),
        false => heading.name.clone(),
    };
    let age = |heading: &Heading| {
        heading
            .created
            .map(|created| age(created, now))
            .unwrap_or_default()
    };
    let machine_row = |title: String, it: &MachineRow| {
        let phase = it.phase.map(|phase| phase.to_string());
        let [phase, server, node] =
            [&phase, &it.server, &it.node].map(|cell| cell.as_deref().unwrap_or("-").to_owned());
        [
            title,
            phase,
            server,
            node,
            age(&it.heading),
            it.message.clone().unwrap_or_default(),
        ]
    };

    let mut rows = Vec::new();
    for set in &report.machine_sets {
        // The rows below tell the members' waits, and a rollout's message repeats them.
        let note = set
            .rollout
            .as_ref()
            .map(|it| format!("rollout {it}"))
            .or(set.shortfall.clone());
        let count = format!("{}/{} available", set.available, set.desired);
        rows.push([
            title(&set.heading),
            count,
            String::new(),
            String::new(),
            age(&set.heading),
            note.unwrap_or_default(),
        ]);
        for (position, machine) in set.machines.iter().with_position() {
            let branch = if matches!(position, Position::Last | Position::Only) {
                '└'
            } else {
                '├'
            };
            rows.push(machine_row(
                format!("{branch}─ {}", machine.heading.name),
                machine,
            ));
        }
    }
    rows.extend(
        report
            .machines
            .iter()
            .map(|it| machine_row(title(&it.heading), it)),
    );
    if rows.is_empty() {
        return "No MachineSets or Machines found.".to_owned();
    }
    table(["NAME", "PHASE", "SERVER", "NODE", "AGE", "WHY"], rows)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn sets_hold_their_machines_and_text_stays_text() {
        let created = "2026-01-01T00:00:00Z";
        let owner = json!([{ "uid": "u", "controller": true }]);
        let set = json!({
            "metadata": { "name": "pool", "uid": "u", "creationTimestamp": created },
            "spec": { "replicas": 2 },
            "status": { "availableReplicas": 1, "conditions": [{
                "type": "MachinesReady", "status": "False", "message": "1 failed", "lastTransitionTime": created,
            }]},
        });
        let machines = json!([
            { "metadata": { "name": "single" } },
            {
                "metadata": { "name": "pool-b", "ownerReferences": owner },
                "status": { "phase": "Failed", "errorMessage": "no\n\u{1b}[2Jhost" },
            },
            {
                "metadata": {
                    "name": "pool-a", "ownerReferences": owner, "creationTimestamp": created,
                    "annotations": { "machine.openshift.io/instance-state": "ACTIVE" },
                },
                "status": { "phase": "Running", "nodeRef": { "name": "node-a" } },
            },
        ]);
        let draw = |nodes| {
            let report = Report::new(
                &[from_value(set.clone()).unwrap()],
                from_value(machines.clone()).unwrap(),
                nodes,
            );
            draw(&report, false, "2026-01-01T03:00:00Z".parse().unwrap())
        };
        assert_eq!(
            draw(None).lines().collect_vec(),
            [
                r"NAME       PHASE          SERVER  NODE    AGE  WHY",
                r"pool       1/2 available                  3h   1 failed",
                r"├─ pool-a  Running        ACTIVE  node-a  3h",
                r"└─ pool-b  Failed         -       -            failed: no\n\u{1b}[2Jhost",
                r"single     -              -       -            waiting for the server",
            ]
        );
        assert!(draw(Some(Vec::new())).contains("3h   lost: the Node is gone"));
    }
}
