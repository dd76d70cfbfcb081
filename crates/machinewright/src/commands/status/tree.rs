//! The report as a tree in columns.

use itertools::Itertools;
use jiff::Timestamp;

use super::report::{Heading, MachineRow, PoolRow, Report, SetRow};
use crate::output::{age, table};

struct Row<'a> {
    heading: &'a Heading,
    kind: &'static str,
    /// The phase, the server and the Node.
    cells: [String; 3],
    why: String,
    below: Vec<Row<'a>>,
}

pub(super) fn draw(report: &Report, with_namespaces: bool, now: Timestamp) -> String {
    let (mut sets, mut roots) = (report.machine_sets.iter().collect_vec(), Vec::new());
    for pool in &report.node_pools {
        let Heading {
            namespace, name, ..
        } = &pool.heading;
        let is_own = |it: &mut &SetRow| {
            it.heading.namespace == *namespace && it.node_pool.as_ref() == Some(name)
        };
        roots.push(Row::of_pool(pool, sets.extract_if(.., is_own)));
    }
    roots.extend(sets.into_iter().map(Row::of_set));
    roots.extend(report.machines.iter().map(Row::of_machine));
    if roots.is_empty() {
        return "No MachineSets or Machines found.".to_owned();
    }
    let mut lines = Vec::new();
    for root in roots {
        let Heading {
            namespace, name, ..
        } = root.heading;
        let title = match with_namespaces {
            true => format!("{namespace}/{}{name}", root.kind),
            false => format!("{}{name}", root.kind),
        };
        root.add_to(&mut lines, title, "", now);
    }
    table(["NAME", "PHASE", "SERVER", "NODE", "AGE", "WHY"], lines)
}

impl<'a> Row<'a> {
    fn of_pool(pool: &'a PoolRow, sets: impl Iterator<Item = &'a SetRow>) -> Self {
        let rollout = pool.rollout.iter().map(|it| format!("rollout {it}"));
        let limit = pool.limit.map(|it| format!("at most {it}"));
        let count = format!("{}/{} ready", pool.ready, pool.desired);
        // The pool pauses its sets in turn, and tells of their rollouts itself.
        let below = sets.map(|it| Self {
            why: it.shortfall.clone().unwrap_or_default(),
            ..Self::of_set(it)
        });
        Self {
            heading: &pool.heading,
            kind: "nodepool/",
            cells: [count, String::new(), limit.unwrap_or_default()],
            why: pool.problems.iter().cloned().chain(rollout).join("; "),
            below: below.collect(),
        }
    }

    fn of_set(set: &'a SetRow) -> Self {
        // The rows below tell the members' waits, and a rollout's message repeats them.
        let rollout = set.rollout.as_ref().map(|it| format!("rollout {it}"));
        let count = format!("{}/{} available", set.available, set.desired);
        Self {
            heading: &set.heading,
            kind: "",
            cells: [count, String::new(), String::new()],
            why: rollout.or(set.shortfall.clone()).unwrap_or_default(),
            below: set.machines.iter().map(Self::of_machine).collect(),
        }
    }

    fn of_machine(machine: &'a MachineRow) -> Self {
        let phase = machine.phase.map(|phase| phase.to_string());
        Self {
            heading: &machine.heading,
            kind: "",
            cells: [phase, machine.server.clone(), machine.node.clone()]
                .map(|cell| cell.unwrap_or("-".into())),
            why: machine.message.clone().unwrap_or_default(),
            below: Vec::new(),
        }
    }

    /// `indent` begins the lines below it.
    fn add_to(self, lines: &mut Vec<[String; 6]>, title: String, indent: &str, now: Timestamp) {
        let age = self.heading.created.map(|created| age(created, now));
        let [phase, server, node] = self.cells;
        lines.push([
            title,
            phase,
            server,
            node,
            age.unwrap_or_default(),
            self.why,
        ]);
        let count = self.below.len();
        for (index, row) in self.below.into_iter().enumerate() {
            let (branch, trunk) = if index + 1 == count {
                ('└', ' ')
            } else {
                ('├', '│')
            };
            let title = format!("{indent}{branch}─ {}", row.heading.name);
            row.add_to(lines, title, &format!("{indent}{trunk}  "), now);
        }
    }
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
                &[],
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
