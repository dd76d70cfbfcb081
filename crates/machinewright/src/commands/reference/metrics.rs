//! The page of metrics.

use api::metrics::{ALL, Descriptor, Type};

use super::markdown::{code, code_list, opening, sentence, table};

pub(super) fn page() -> Vec<String> {
    let mut blocks = opening(
        "Metrics",
        "This page lists every metric that the operator serves at `/metrics`. \
         [Monitoring](monitoring.md) explains how to collect them, and lists the alerts.",
        "crates/api/src/metrics.rs",
    );
    blocks.extend([
        "Only the leader has series about Machines, sets, pools and checks. A series that names an \
         object ends when that object is deleted."
            .to_owned(),
        "## Machinewright's own metrics".to_owned(),
        "The values of their labels come from fixed lists, apart from the names and namespaces of \
         sets, pools and checks. [Reasons](reasons.md) explains the values of `reason`."
            .to_owned(),
        with_prefix("machinewright_"),
        "## Metrics with OpenShift's names".to_owned(),
        "These have the names and labels that OpenShift's alerts know. When the operator runs as \
         `machine-controller-manager`, it leaves out `mapi_machine_items` and the rows below it, \
         because OpenShift's own operator serves them."
            .to_owned(),
        with_prefix("mapi_"),
    ]);
    blocks
}

fn with_prefix(prefix: &str) -> String {
    let metrics = ALL.iter().filter(|it| it.name.starts_with(prefix));
    table(["Metric", "Type", "Labels", "Meaning"], metrics.map(row))
}

fn row(metric: &Descriptor) -> [String; 4] {
    let suffix = match metric.type_ {
        Type::Counter => "_total",
        Type::Gauge | Type::Histogram => "",
    };
    [
        code(format!("{}{suffix}", metric.name)),
        metric.type_.name().to_owned(),
        code_list(metric.labels),
        sentence(metric.help),
    ]
}
