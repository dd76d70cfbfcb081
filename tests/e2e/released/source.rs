//! Names that no command lists. Each must be a string literal somewhere in the product's code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::Regex;
use testbed::{command, repository};

use super::assert_kept;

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
    let test_file = Regex::new(r"\b(simulator|testbed|tests|fixtures|corpus|fake)\b").unwrap();
    let test_module = r"^#\[cfg\(test\)\]\n[^\n]*\{\n.*?^\}";
    let not_code = Regex::new(&format!(r"(?ms){test_module}|^ *//[^\n]*")).unwrap();
    let crates = repository().join("crates");
    let ships = |path: &Path| {
        let path = path.strip_prefix(&crates).unwrap().to_string_lossy();
        // Being in the list of annotations does not show that one is used.
        path.ends_with(".rs") && !test_file.is_match(&path) && path != "api/src/annotations.rs"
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
    assert_kept(section, made_up, |name| {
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
