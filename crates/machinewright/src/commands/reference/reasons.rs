//! The page of the reasons of conditions and Events.

use api::reasons::{ALL, Reason};

use super::markdown::{code, opening, table};

const HEADER: [&str; 4] = ["Reason", "Appears on", "Meaning", "What to do"];

pub(super) fn page() -> Vec<String> {
    let mut blocks = opening(
        "Reasons",
        "This page explains every reason that Machinewright gives in a condition or an Event, \
         and says what to do about it. `machinewright status` and `kubectl describe` show them.",
        "crates/api/src/reasons.rs",
    );
    let mut object = "";
    for group in ALL {
        if group.object != object {
            object = group.object;
            blocks.push(format!("## {object}"));
        }
        blocks.push(format!("### {}", group.topic));
        blocks.push(group.introduction.to_owned());
        blocks.push(table(HEADER, group.reasons.iter().map(row)));
    }
    blocks
}

fn row(reason: &Reason) -> [String; 4] {
    [
        code(reason.name),
        reason.on.to_owned(),
        reason.meaning.to_owned(),
        reason.action.to_owned(),
    ]
}
