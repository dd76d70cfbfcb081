//! The files that a path stands for.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::report::{Place, Report, Severity};
use crate::{manifest, output};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub(super) struct File {
    pub(super) path: PathBuf,
    /// One that was only found in a directory need not be a manifest.
    pub(super) was_named: bool,
}

pub(super) fn find(path: &Path, report: &mut Report) -> Vec<File> {
    if path == Path::new("-") || !path.is_dir() {
        return vec![File {
            path: path.to_owned(),
            was_named: true,
        }];
    }
    let mut files = Vec::new();
    let entries = WalkDir::new(path).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|it| !is_hidden(it) && !is_chart(it)) {
        match entry {
            Ok(entry) if is_manifest(entry.path()) => files.push(File {
                path: entry.into_path(),
                was_named: false,
            }),
            Ok(_) => {}
            Err(error) => {
                let file = manifest::file_name(error.path().unwrap_or(path));
                let message = error
                    .io_error()
                    .map_or(error.to_string(), |it| it.to_string());
                report.add(Severity::Error, Place::in_file(&file, None), message);
            }
        }
    }
    files
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

/// Its templates are no YAML.
fn is_chart(entry: &DirEntry) -> bool {
    let is_chart = entry.path().join("Chart.yaml").is_file();
    if is_chart {
        output::note(format!(
            "{}: skipped, since it is a Helm chart; check the output of `helm template`",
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
