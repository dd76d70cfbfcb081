//! The page of annotations.

use api::annotations::{ALL, Writer};
use itertools::Itertools;

use super::markdown::{code, opening, table};

pub(super) fn page() -> Vec<String> {
    let mut blocks = opening(
        "Annotations",
        "This page lists Machinewright's own annotations: the settings that you write, \
         and the records that the operator keeps.",
        "crates/api/src/annotations.rs",
    );
    blocks.extend([
        "## Settings".to_owned(),
        "A duration is written as in Go, such as `90s` or `1h30m`. To annotate the Machines of a \
         set or a NodePool, use `spec.template.metadata.annotations`. `machinewright check` warns \
         of a key that is misspelt or on the wrong object."
            .to_owned(),
        written_by(Writer::User),
        "## Records".to_owned(),
        "The operator and its commands write these. Leave them out of your manifests, and change \
         one only where the manual says so."
            .to_owned(),
        written_by(Writer::Operator),
    ]);
    blocks
}

fn written_by(writer: Writer) -> String {
    let rows = ALL.iter().filter(|it| it.written_by == writer).map(|it| {
        let on = it.on.iter().map(|kind| format!("{kind:?}")).join(", ");
        [code(it.key), on, it.meaning.to_owned()]
    });
    table(["Annotation", "On", "Meaning"], rows)
}
