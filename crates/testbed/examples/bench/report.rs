//! The figures of a run, as a table and as JSON.

use std::time::{Duration, Instant};

use itertools::Itertools;
use testbed::{Value, json};

use crate::meters;

/// One contestant with one fleet.
pub(crate) struct Run {
    pub(crate) contestant: &'static str,
    pub(crate) machines: usize,
    /// The seconds after which each Machine had its providerID, in order.
    pub(crate) ready: Vec<f64>,
    figures: Vec<(&'static str, f64)>,
}

impl Run {
    pub(crate) fn new(contestant: &'static str, machines: usize) -> Self {
        Self {
            contestant,
            machines,
            ready: Vec::new(),
            figures: Vec::new(),
        }
    }

    pub(crate) fn note(&mut self, measure: &'static str, figure: f64) {
        eprintln!("{}: {measure}: {}", self.title(), rounded(figure));
        self.figures.push((measure, figure));
    }

    pub(crate) fn note_count(&mut self, measure: &'static str, count: usize) {
        self.note(measure, count as f64);
    }

    pub(crate) fn note_share(&mut self, measure: &'static str, count: usize) {
        self.note(measure, count as f64 / self.machines as f64);
    }

    pub(crate) fn note_time(&mut self, measure: &'static str, time: Duration) {
        self.note(measure, time.as_secs_f64());
    }

    pub(crate) fn note_ready(&mut self, start: Instant, ready: impl Iterator<Item = Instant>) {
        self.ready = Vec::from_iter(ready.sorted().map(|at| (at - start).as_secs_f64()));
        self.note("All have a providerID, s", self.finish());
        self.note("Load average then, over a minute", meters::load_average());
    }

    pub(crate) fn finish(&self) -> f64 {
        self.ready.last().copied().unwrap_or_default()
    }

    pub(crate) fn to_json(&self) -> Value {
        json!({
            "contestant": self.contestant,
            "machines": self.machines,
            "figures": Value::from_iter(self.figures.iter().copied()),
            "readySeconds": self.ready,
        })
    }

    fn title(&self) -> String {
        format!("{} {}", self.contestant, self.machines)
    }

    fn cell(&self, measure: &str) -> String {
        let found = self.figures.iter().find(|(name, _)| *name == measure);
        found.map_or_else(String::new, |(_, figure)| rounded(*figure))
    }
}

pub(crate) fn rounded(figure: f64) -> String {
    ((figure * 100.0).round() / 100.0).to_string()
}

pub(crate) fn table(runs: &[Run]) -> String {
    let row = |label: &str, cell: &dyn Fn(&Run) -> String| {
        let cells = runs.iter().map(|run| format!("{:>20}", cell(run)));
        format!("{label:56}{}\n", cells.format(""))
    };
    let measures = runs.iter().flat_map(|run| &run.figures);
    let measures = measures.map(|(measure, _)| *measure).unique();
    let rows = measures.map(|measure| row(measure, &|run| run.cell(measure)));
    row("", &Run::title) + &rows.collect::<String>()
}
