//! Annotations that will not do what their writer meant.

use api::annotations::{self, Kind, Writer};
use api::{Machine, MachineHealthCheck, MachineSet, NodePool};
use cloud::Problem;
use itertools::Itertools;
use serde_json::Value;

use super::control_plane;
use crate::manifest::Object;

/// The operator adds its own entries to these.
const SHARED_LISTS: [(&str, &str); 2] = [
    (
        "capacity.cluster-autoscaler.kubernetes.io/labels",
        "spec.template.spec.metadata.labels",
    ),
    (
        "capacity.cluster-autoscaler.kubernetes.io/taints",
        "spec.template.spec.taints",
    ),
];

/// Paths start at the object.
pub(super) fn warnings(object: &Object) -> Vec<Problem> {
    let mut found = Vec::new();
    for (owner, kind) in annotated_parts(object) {
        let path = format!("{owner}.metadata.annotations");
        let written = object.value.pointer(&path.replace('.', "/"));
        for key in written
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
            .map(|it| it.0)
        {
            let problem =
                warning(key, kind).map(|it| Problem::invalid(format!("{path}.{key}"), it));
            found.extend(problem);
        }
    }
    found
}

/// Each part that has `metadata`, and the kind of object that gets its annotations.
fn annotated_parts(object: &Object) -> Vec<(String, Kind)> {
    let machine = |at: &str| {
        vec![
            (at.to_owned(), Kind::Machine),
            (format!("{at}.spec"), Kind::Node),
        ]
    };
    let with_template = |kind| [vec![(String::new(), kind)], machine(".spec.template")].concat();
    if object.is::<Machine>() {
        machine("")
    } else if object.is::<MachineSet>() {
        with_template(Kind::MachineSet)
    } else if object.is::<NodePool>() && object.api_version().starts_with("machinewright.io/") {
        with_template(Kind::NodePool)
    } else if object.is::<MachineHealthCheck>() {
        vec![(String::new(), Kind::MachineHealthCheck)]
    } else if control_plane::is_one(object) {
        machine(&format!(".{}", control_plane::TEMPLATE))
    } else {
        Vec::new()
    }
}

fn warning(key: &str, kind: Kind) -> Option<String> {
    let shared = SHARED_LISTS.iter().find(|(list, _)| *list == key);
    if let (Some((_, source)), Kind::MachineSet) = (shared, kind) {
        return Some(format!(
            "the operator adds to this list, which server-side apply takes for a conflict; \
             put the entries in {source} instead"
        ));
    }
    match annotations::find(key) {
        Some(known) if known.written_by == Writer::User && !known.on.contains(&kind) => {
            let place = known.on.iter().map(|it| place_for(*it)).join(" or ");
            Some(format!("has no effect here; it belongs on {place}"))
        }
        None if annotations::is_meant_for_us(key) => Some(match annotations::nearest(key) {
            Some(nearest) => format!("unknown annotation, ignored; did you mean {nearest}?"),
            None => "unknown annotation, ignored".to_owned(),
        }),
        _ => None,
    }
}

fn place_for(kind: Kind) -> &'static str {
    match kind {
        Kind::Machine => "a Machine, or in spec.template.metadata.annotations",
        Kind::MachineSet => "a MachineSet itself",
        Kind::MachineHealthCheck => "a MachineHealthCheck",
        Kind::NodePool => "a NodePool itself",
        Kind::Node => "a Node",
    }
}
