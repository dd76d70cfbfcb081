//! The dashboard and the alerts ask only for what `/metrics` has.

use itertools::Itertools;
use regex::Regex;
use testbed::{Json, Value, documents, json, repository, until};

use crate::scenario;

fn alerts() -> Vec<Value> {
    documents("config/monitoring/rules.yaml")[0]
        .items("/groups/0/rules")
        .to_vec()
}

/// The reference takes types and labels from the descriptors, so they must be those that are served.
fn assert_as_described(page: &str) {
    let label = Regex::new(r#"[{,](\w+)=""#).unwrap();
    let mut expected = Vec::new();
    for line in page.lines() {
        if let Some(declared) = line.strip_prefix("# TYPE ") {
            let (name, type_) = declared.split_once(' ').unwrap();
            let metric = api::metrics::ALL.iter().find(|it| it.name == name);
            let metric = metric.unwrap_or_else(|| panic!("{name} has no descriptor"));
            assert_eq!(metric.type_.name(), type_, "{name}");
            expected = metric.labels.iter().copied().sorted().collect_vec();
        } else if !line.starts_with('#') {
            let labels = label
                .captures_iter(line)
                .map(|it| it.get(1).unwrap().as_str());
            let labels = labels.filter(|it| *it != "le").sorted().collect_vec();
            assert_eq!(labels, expected, "{line}");
        }
    }
}

#[test]
fn every_query_names_series_and_labels_that_exist() {
    scenario()
        .flag("--orphan-count-interval", "500ms")
        .run(async |bed| {
            bed.apply(&bed.example("machine-set.yaml")[1]).await;
            bed.machine_set("pool", 1).await.runs(1).await;
            bed.node_pool("general").await;
            let waiting = bed
                .machine("keyless")
                .provider(json!({"keyName": "absent"}))
                .await;
            waiting.waits_for("WaitingForInput").await;

            let dashboard =
                std::fs::read(repository().join("config/monitoring/dashboard.json")).unwrap();
            let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
            let alerts = alerts();
            let panels = dashboard
                .items("/panels")
                .iter()
                .map(|panel| panel.text("/targets/0/expr"));
            let series = Regex::new(r"\b(?:mapi|machinewright)_\w+").unwrap();
            let labels = Regex::new(r"by \(([^)]*)\)|(\w+)(?:=|!~)").unwrap();
            for query in panels.chain(alerts.iter().map(|alert| alert.text("/expr"))) {
                let name = series.find(query).expect("a series of ours").as_str();
                let named = labels
                    .captures_iter(query)
                    .filter_map(|found| found.get(1).or(found.get(2)));
                let named: Vec<_> = named.flat_map(|list| list.as_str().split(", ")).collect();
                let answers = |line: &str| {
                    line.split(['{', ' ']).next() == Some(name)
                        && named
                            .iter()
                            .all(|label| line.contains(&format!("{label}=\"")))
                };
                until(query, async || {
                    bed.operator.metrics().await.lines().any(answers)
                })
                .await;
            }

            let metrics = bed.operator.metrics().await;
            assert_as_described(&metrics);
            let failure = format!(
                "mapi_instance_create_failed_total{{name=\"{}\"",
                waiting.name
            );
            for expected in [
                r#"machinewright_machines_waiting{reason="WaitingForInput"} 1"#,
                "mapi_machineset_items 1",
                &failure,
            ] {
                assert!(
                    metrics.contains(expected),
                    "{expected} is not in\n{metrics}"
                );
            }
            waiting.remove().await;
            let has_ended = async || !bed.operator.metrics().await.contains(&waiting.name);
            until("its series end with the Machine", has_ended).await;
        });
}

#[test]
fn every_alert_has_a_test_and_a_runbook_entry() {
    let read = |path| std::fs::read_to_string(repository().join(path)).unwrap();
    let (tests, runbook) = (
        read("config/monitoring/rules.test.yaml"),
        read("docs/monitoring.md"),
    );
    for alert in alerts() {
        let name = alert.text("/alert");
        assert!(tests.contains(name), "{name} has no test");
        assert!(
            runbook.contains(&format!("| `{name}` |")),
            "{name} has no runbook entry"
        );
    }
}
