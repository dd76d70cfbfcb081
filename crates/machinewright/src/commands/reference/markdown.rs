//! The Markdown that the pages share. A page is a list of blocks, such as headings and tables.

use std::fmt::Display;

use itertools::Itertools;

/// The first blocks of a page. `source` is where its texts are edited.
pub(super) fn opening(title: &str, purpose: &str, source: &str) -> Vec<String> {
    vec![
        format!("# {title}"),
        purpose.to_owned(),
        format!("<!-- `make generate` writes this page from {source}. Do not edit it. -->"),
    ]
}

pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut lines = vec![
        format!("| {} |", header.join(" | ")),
        format!("|{}", "---|".repeat(N)),
    ];
    for row in rows {
        let cells = row.map(|cell| cell.replace('|', r"\|"));
        lines.push(format!("| {} |", cells.join(" | ")));
    }
    lines.join("\n")
}

pub(super) fn code(text: impl Display) -> String {
    format!("`{text}`")
}

pub(super) fn code_list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(code).join(", ")
}

/// Plain text as one line of Markdown that ends with a full stop.
pub(super) fn sentence(text: &str) -> String {
    let line = text.split_whitespace().join(" ");
    let line = line.replace('<', "&lt;").replace('*', r"\*");
    format!("{}.", line.trim_end_matches('.'))
}
