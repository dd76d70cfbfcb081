//! The files that a path stands for.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::{manifest, output};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub(crate) struct File {
    pub(crate) path: PathBuf,
    was_named: bool,
}

impl File {
    /// A file that was only found in a directory need not be a manifest.
    pub(crate) fn skips(&self, document: &Value) -> bool {
        !self.was_named && !may_hold_objects(document)
    }
}

/// A part of a directory that could not be listed.
pub(crate) struct Unreadable {
    pub(crate) name: String,
    pub(crate) cause: String,
}

pub(crate) fn find(path: &Path) -> Vec<Result<File, Unreadable>> {
    if path == Path::new("-") || !path.is_dir() {
        return vec![Ok(File {
            path: path.to_owned(),
            was_named: true,
        })];
    }
    let found = |entry: DirEntry| File {
        path: entry.into_path(),
        was_named: false,
    };
    let unreadable = |error: walkdir::Error| Unreadable {
        name: manifest::file_name(error.path().unwrap_or(path)),
        cause: (error.io_error()).map_or(error.to_string(), |it| it.to_string()),
    };
    (WalkDir::new(path).sort_by_file_name().into_iter())
        .filter_entry(|it| !is_hidden(it) && !is_chart(it))
        .filter_ok(|it| is_manifest(it.path()))
        .map(|it| it.map(found).map_err(unreadable))
        .collect()
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

/// Its templates are no YAML.
fn is_chart(entry: &DirEntry) -> bool {
    let is_chart = entry.path().join("Chart.yaml").is_file();
    if is_chart {
        output::note(format!(
            "{}: skipped, since it is a Helm chart; use the output of `helm template`",
            entry.path().display()
        ));
    }
    is_chart
}

/// A link that leads nowhere counts, so that it is reported. A pipe would block.
fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS
        .iter()
        .any(|it| extension.eq_ignore_ascii_case(it))
        && (path.is_file() || !path.exists())
}

/// A directory may also hold Helm values, JSON patches and other YAML.
fn may_hold_objects(document: &Value) -> bool {
    match document {
        Value::Array(items) => items.iter().any(may_hold_objects),
        Value::Object(keys) => keys.iter().any(|(key, value)| {
            key.eq_ignore_ascii_case("apiVersion")
                || key.eq_ignore_ascii_case("kind")
                || key == "items" && may_hold_objects(value)
        }),
        _ => false,
    }
}
