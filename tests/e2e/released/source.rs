//! Names that no command lists. Each must be a string literal somewhere in the product's code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::Regex;
use testbed::{command, repository};

use super::today;

/// Every file below `dir`, with its text.
pub(super) fn files(dir: &Path) -> Vec<(PathBuf, String)> {
    let read = |path: PathBuf| {
        if path.is_dir() {
            return files(&path);
        }
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
        vec![(path, text)]
    };
    let entries = fs::read_dir(dir).unwrap();
    entries.flat_map(|it| read(it.unwrap().path())).collect()
}

/// The code that ships, without tests and comments.
fn product_code() -> String {
    product_code_in(&[""])
}

/// The part of it whose path below `crates/` begins with one of `prefixes`.
fn product_code_in(prefixes: &[&str]) -> String {
    let test_file = Regex::new(r"\b(simulator|testbed|tests|fixtures|corpus|fake)\b").unwrap();
    let test_module = r"^#\[cfg\(test\)\]\n[^\n]*\{\n.*?^\}";
    let not_code = Regex::new(&format!(r"(?ms){test_module}|^ *//[^\n]*")).unwrap();
    let crates = repository().join("crates");
    let ships = |path: &Path| {
        let path = path.strip_prefix(&crates).unwrap().to_string_lossy();
        // Being in a list does not show that a name is used.
        let is_list = path == "api/src/annotations.rs" || path == "api/src/reasons.rs";
        let is_wanted = prefixes.iter().any(|it| path.starts_with(*it));
        path.ends_with(".rs") && is_wanted && !test_file.is_match(&path) && !is_list
    };
    (files(&crates).iter())
        .filter(|(path, _)| ships(path))
        .map(|(_, text)| not_code.replace_all(text, ""))
        .join("\n")
}

/// Looks in the binary too, which lacks a constant that nothing uses any more.
#[track_caller]
fn assert_literals(section: &str, made_up: &str) {
    let code = product_code();
    today().assert_kept(section, made_up, |name| {
        let mut grep = command("grep");
        grep.args(["-qF", name, crate::binary()]);
        code.contains(&format!("\"{name}\"")) && grep.status().unwrap().success()
    });
}

#[test]
fn condition_types() {
    assert_literals("conditionTypes", "InstanceRead");
}

#[test]
fn reasons() {
    assert_literals("reasons", "WaitingFor");
}

#[test]
fn annotations_labels_and_marks() {
    assert_literals("keys", "machinewright/drain");
}

#[test]
fn the_list_of_annotations_is_in_step_with_the_code() {
    let not_annotations = [
        "machinewright/credentials-copy",
        "machinewright/withheld-machineset",
        "machinewright.io/disrupted",
        "machinewright.io/v1alpha1",
    ];
    let (code, key) = (
        product_code(),
        Regex::new(r#""machinewright(\.io)?/[a-z0-9-]+""#).unwrap(),
    );
    let used = key.find_iter(&code).map(|it| it.as_str().trim_matches('"'));
    let used: BTreeSet<_> = used.filter(|it| !not_annotations.contains(it)).collect();
    let listed = api::annotations::ALL.iter().map(|it| it.key).collect();
    let odd = used.symmetric_difference(&listed).collect_vec();
    assert!(
        odd.is_empty(),
        "mend crates/api/src/annotations.rs: {odd:?}"
    );
}

/// The first group of each match.
fn captured(pattern: &str, code: &str) -> BTreeSet<String> {
    let pattern = Regex::new(pattern).unwrap();
    let found = pattern.captures_iter(code);
    found.map(|it| it[1].to_owned()).collect()
}

/// Reasons are plain strings, so this takes every CamelCase word that could be one.
fn possible_reasons() -> BTreeSet<String> {
    let with_literals = product_code_in(&[
        "operator/",
        "api/src/condition.rs",
        "cloud/src/decision.rs",
        "cloud/src/wait.rs",
        "planner/src/refusal.rs",
    ]);
    // The names of these enums' variants are written as reasons.
    let with_variants = product_code_in(&[
        "api/src/node_pool/status.rs",
        "operator/src/rebuild/record.rs",
    ]);
    let mut words = captured(r#""([A-Z]+[a-z][A-Za-z]*)""#, &with_literals);
    words.extend(captured(r"(?m)^    ([A-Z]\w+),$", &with_variants));
    let event = r#"Event::(?:normal|warning)\(\s*"(\w+)""#;
    words.extend(captured(event, &product_code()));
    words
}

/// It compares names only, and cannot tell whether a reason is listed under the right object.
#[test]
fn the_list_of_reasons_is_in_step_with_the_code() {
    let not_reasons = "Available BeingUpdated Conflict DaemonSet Denied Drain ExternalDNS \
        ExternalIP Gauges Gi Host Hostname InPlaceOnly InternalDNS InternalIP Joining Ki \
        LackingLabelsOrTaints MachineAPI Mi Never NoExecute NoSchedule Node Normal OnFailure Placed \
        PreferNoSchedule Rebuild Repair Replace RollingUpdate Secret String Succeeded Template \
        Terminate Ti ToBeDeletedByClusterAutoscaler True Unknown WaitingToSeeThatItsNodeStaysReady \
        Warning";
    let all = || api::reasons::ALL.iter().flat_map(|group| group.reasons);
    let listed: BTreeSet<String> = all().map(|it| it.name.to_owned()).collect();
    let conditions = captured(r"`(\w+)`", &all().map(|it| it.on).join(" "));
    let used = possible_reasons();

    let unused = listed.difference(&used).collect_vec();
    assert!(
        unused.is_empty(),
        "remove from crates/api/src/reasons.rs: {unused:?}"
    );
    let mut unlisted = used.difference(&listed).collect_vec();
    unlisted.retain(|word| {
        !conditions.contains(word.as_str()) && !not_reasons.split(' ').any(|it| it == word.as_str())
    });
    assert!(
        unlisted.is_empty(),
        "add to crates/api/src/reasons.rs, or to `not_reasons` here: {unlisted:?}"
    );
}
