//! What `check` found, for people and as JSON.

use cloud::PlannedResource;
use itertools::Itertools;
use serde::Serialize;

use crate::manifest::Object;
use crate::offerings::{self, OfferingRow};
use crate::output::{counted, escaped};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Severity {
    Error,
    Warning,
}

/// A place in a file. All but the file may be unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct Place {
    pub(super) file: String,
    pub(super) line: Option<usize>,
    /// Such as `MachineSet/workers`.
    pub(super) object: String,
    pub(super) path: String,
}

impl Place {
    pub(super) fn in_file(file: &str, line: Option<usize>) -> Self {
        Self {
            file: file.to_owned(),
            line,
            ..Self::default()
        }
    }

    pub(super) fn in_object(file: &str, object: &Object, path: &str) -> Self {
        Self {
            object: object.title(),
            path: path.to_owned(),
            ..Self::in_file(file, Some(object.line(path)))
        }
    }

    fn position(&self) -> String {
        self.line
            .map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
struct Finding {
    severity: Severity,
    #[serde(flatten)]
    place: Place,
    message: String,
}

#[derive(Debug, Serialize)]
struct Planned {
    file: String,
    object: String,
    /// How many Machines get these resources.
    machines: u32,
    resources: Vec<PlannedResource>,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Report {
    /// Machines, sets, pools and health checks.
    pub(super) checked: usize,
    problems: Vec<Finding>,
    plans: Vec<Planned>,
    /// What the NodePools can buy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) offerings: Vec<OfferingRow>,
}

impl Report {
    pub(super) fn add(&mut self, severity: Severity, place: Place, message: impl Into<String>) {
        self.problems.push(Finding {
            severity,
            place,
            message: message.into(),
        });
    }

    pub(super) fn plan(&mut self, place: Place, machines: u32, resources: Vec<PlannedResource>) {
        self.plans.push(Planned {
            file: place.file,
            object: place.object,
            machines,
            resources,
        });
    }

    pub(super) fn count(&self, severity: Severity) -> usize {
        self.problems
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    }

    /// Also drops repeats, as when a template is checked once for each failure domain.
    pub(super) fn sort(&mut self) {
        self.problems = self.problems.drain(..).unique().collect();
        self.problems.sort_by(|a, b| a.place.cmp(&b.place));
    }

    pub(super) fn to_text(&self) -> String {
        let mut lines = Vec::new();
        if !self.offerings.is_empty() {
            lines.push(offerings::as_table(&self.offerings));
        }
        let mut line = |text: String| lines.push(escaped(&text));
        for plan in &self.plans {
            line(format!(
                "{}: {}, each with",
                plan.object,
                counted(plan.machines as usize, "Machine")
            ));
            for resource in &plan.resources {
                line(format!("  {} {}", resource.kind, resource.name));
                for (key, value) in &resource.details {
                    line(format!("    {key}: {value}"));
                }
            }
        }
        for Finding {
            severity,
            place,
            message,
        } in &self.problems
        {
            let severity = if *severity == Severity::Error {
                "error"
            } else {
                "warning"
            };
            let parts = [
                &place.position(),
                severity,
                &place.object,
                &place.path,
                message,
            ];
            line(parts.into_iter().filter(|part| !part.is_empty()).join(": "));
        }
        line(format!(
            "{} checked: {}, {}",
            counted(self.checked, "object"),
            counted(self.count(Severity::Error), "error"),
            counted(self.count(Severity::Warning), "warning"),
        ));
        lines.join("\n")
    }
}
