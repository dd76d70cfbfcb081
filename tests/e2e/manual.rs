//! The manual: its generated pages are current, and its links lead somewhere.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::Regex;
use testbed::{command, repository};

/// `README.md` and `docs/*.md`.
fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(repository().join("docs")).unwrap();
    docs.map(|entry| entry.unwrap().path())
        .filter(|path| is_page(path))
        .chain([repository().join("README.md")])
        .sorted()
        .collect()
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "md")
}

/// The page without its blocks of code, whose comments look like headings.
fn prose(page: &Path) -> String {
    let block = Regex::new(r"(?ms)^ *```.*?^ *```").unwrap();
    let text = fs::read_to_string(page).unwrap();
    block.replace_all(&text, "").into_owned()
}

/// Each relative link as its file and its anchor, either of which may be empty.
fn links(page: &Path) -> Vec<(String, String)> {
    let span = Regex::new(r"`[^`\n]*`").unwrap();
    let link = Regex::new(r"\]\(([^)#\s]*)#?([^)\s]*)\)").unwrap();
    let text = span.replace_all(&prose(page), "").into_owned();
    link.captures_iter(&text)
        .map(|found| (found[1].to_owned(), found[2].to_owned()))
        .filter(|(file, _)| !file.contains(':'))
        .collect()
}

/// The anchors that GitHub gives the headings. It numbers those that repeat.
fn anchors(page: &Path) -> Vec<String> {
    let heading = Regex::new(r"(?m)^#+ (.*)$").unwrap();
    let dropped = Regex::new(r"\]\([^)]*\)|[^\w -]").unwrap();
    let text = prose(page);
    let mut anchors = Vec::new();
    let mut seen = HashMap::<String, usize>::new();
    for found in heading.captures_iter(&text) {
        let words = dropped.replace_all(found[1].trim(), "");
        let anchor = words.to_lowercase().replace(' ', "-");
        let earlier = seen.entry(anchor.clone()).or_default();
        anchors.push(match *earlier {
            0 => anchor,
            count => format!("{anchor}-{count}"),
        });
        *earlier += 1;
    }
    anchors
}

#[test]
fn the_generated_pages_are_current() {
    for name in ["flags", "annotations", "reasons", "metrics"] {
        let mut reference = command(crate::binary());
        let output = reference.args(["reference", name]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let page = format!("docs/{name}.md");
        let committed = fs::read(repository().join(&page)).unwrap_or_default();
        assert!(
            committed == output.stdout,
            "{page} is out of date: run `make generate`"
        );
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut headings = HashMap::<PathBuf, Vec<String>>::new();
    let mut broken = Vec::new();
    for page in pages() {
        for (file, anchor) in links(&page) {
            let target = match file.as_str() {
                "" => page.clone(),
                file => page.parent().unwrap().join(file),
            };
            let resolves = if target.is_file() && is_page(&target) && !anchor.is_empty() {
                let known = headings.entry(target.clone());
                known.or_insert_with(|| anchors(&target)).contains(&anchor)
            } else {
                target.exists()
            };
            if !resolves {
                broken.push(format!("{}: {file}#{anchor}", page.display()));
            }
        }
    }
    assert!(!headings.is_empty(), "no link to a heading was found");
    assert!(broken.is_empty(), "broken links: {broken:#?}");
}

#[test]
fn the_index_links_to_every_page() {
    let linked = links(&repository().join("docs/README.md"));
    let mut missing = pages();
    missing.retain(|page| {
        let name = page.file_name().unwrap().to_str().unwrap();
        name != "README.md" && !linked.iter().any(|(file, _)| file == name)
    });
    assert!(missing.is_empty(), "docs/README.md lacks {missing:#?}");
}
