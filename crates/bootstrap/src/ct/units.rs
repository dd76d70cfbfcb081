//! The units of systemd and networkd that the user wrote.

use std::collections::BTreeSet;

use super::shape::{Rule, Shape, Shape::*, is_on, require, text};

/// The systemd that Container Linux has cuts longer lines.
const MAX_LINE: usize = 2047;

pub(super) const SYSTEMD: Shape = Fields(&[("units", List(&SYSTEMD_UNIT))]);
pub(super) const NETWORKD: Shape = Fields(&[("units", List(&NETWORKD_UNIT))]);

const SYSTEMD_UNIT: Shape = Finished(
    &Fields(&[
        (
            "name",
            Checked(|name| {
                let types = "service socket device mount automount swap target path timer snapshot slice scope";
                require(
                    has_suffix(name, types),
                    "must end in the type of a unit, such as .service",
                )
            }),
        ),
        ("enable", Flag),
        ("enabled", Optional(&Flag)),
        ("mask", Flag),
        ("contents", CONTENTS),
        ("dropins", List(&DROP_IN)),
    ]),
    |unit| {
        let sections = sections(text(unit, "contents"))?;
        let enabled = is_on(unit, "enable") || is_on(unit, "enabled");
        let installs = sections.is_empty() || sections.contains("Install");
        require(
            !enabled || installs,
            "is enabled, so its contents need an [Install] section",
        )
    },
);

const NETWORKD_UNIT: Shape = Fields(&[
    (
        "name",
        Checked(|name| {
            require(
                has_suffix(name, "link netdev network"),
                "must end in .link, .netdev or .network",
            )
        }),
    ),
    ("contents", CONTENTS),
    ("dropins", List(&DROP_IN)),
]);

const DROP_IN: Shape = Fields(&[
    (
        "name",
        Checked(|name| require(has_suffix(name, "conf"), "must end in .conf")),
    ),
    ("contents", CONTENTS),
]);

const CONTENTS: Shape = Checked(|contents| sections(contents).map(drop));

fn has_suffix(name: &str, suffixes: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, suffix)| suffixes.split(' ').any(|known| known == suffix))
}

/// The sections of a unit file that hold an option.
fn sections(contents: &str) -> Rule<BTreeSet<&str>> {
    let mut sections = BTreeSet::new();
    let mut current = None;
    let mut continued = false;
    for line in contents.lines() {
        require(line.len() <= MAX_LINE, "has a line of more than 2047 bytes")?;
        let line = line.trim();
        let is_continuation = std::mem::replace(&mut continued, line.ends_with('\\'));
        if is_continuation || line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = line.strip_prefix('[') {
            current = Some(
                header
                    .strip_suffix(']')
                    .ok_or("has a section header that does not end in ]")?,
            );
        } else if let Some(section) = current {
            require(
                line.contains('='),
                "has a line that is neither a [Section] nor Key=value",
            )?;
            sections.insert(section);
        }
    }
    Ok(sections)
}
