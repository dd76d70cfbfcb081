//! NodePools beside the real cluster autoscaler, on the same pods and the same simulated cloud.
//!
//! Runs mostly wait, so those of one phase overlap, each with a control plane of its own. Runs that
//! are timed never overlap with those that keep the processor busy.

mod cost;
mod planning;
mod pods;
mod size;
mod speed;
mod stage;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use testbed::workload::Workload;
use testbed::{Value, json};

use self::stage::Stage;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Row {
    All,
    /// From unschedulable pods to their servers' creates
    Latency,
    FullZone,
    Quota,
    /// No NodePool exists
    Unused,
    /// What is bought for this workload, and what stays after half of its pods have gone
    Uniform,
    /// The same, and then a day of steady load
    Mixed,
    Memory,
    Spread,
    Gpus,
    /// The planner alone, with 30,000 pods
    Planning,
    /// The operator's memory, with 30,000 pods
    Size,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Contestant {
    Machinewright,
    Autoscaler,
}

/// What every run is told.
#[derive(Clone, Copy)]
pub(crate) struct Setup<'a> {
    pub(crate) binary: &'a Path,
    /// Of the full numbers of pods, Nodes, tries and hours.
    pub(crate) percent: usize,
}

impl Setup<'_> {
    fn scaled(self, full: usize) -> usize {
        (full * self.percent).div_ceil(100)
    }
}

/// Measures, each with its figure.
type Figures = Vec<(String, f64)>;

type Measure = fn(Stage) -> Figures;

struct Job<'a> {
    contestant: Contestant,
    run: Box<dyn FnOnce(Stage<'a>) -> Figures + Send + 'a>,
}

impl<'a> Job<'a> {
    fn new(contestant: Contestant, run: impl FnOnce(Stage<'a>) -> Figures + Send + 'a) -> Self {
        Self {
            contestant,
            run: Box::new(run),
        }
    }
}

/// Prints a Markdown table, and writes `node-pool.json`.
pub(crate) fn run(setup: Setup, rows: &[Row], out: &Path) -> std::io::Result<()> {
    assert_eq!(testbed::lab(), None, "only the simulator takes --node-pool");
    let mut contestants = vec![Contestant::Machinewright];
    match std::env::var_os("MACHINEWRIGHT_AUTOSCALER") {
        Some(_) => contestants.push(Contestant::Autoscaler),
        None => eprintln!("SKIPPED: the autoscaler. Set MACHINEWRIGHT_AUTOSCALER to its binary."),
    }
    let (began, mut results, mut failures) = (Instant::now(), Vec::new(), 0);
    for jobs in phases(rows, &contestants) {
        for (contestant, outcome) in overlap(setup, jobs) {
            failures += usize::from(outcome.is_none());
            results.extend(
                outcome
                    .into_iter()
                    .flatten()
                    .map(|(measure, figure)| (measure, contestant, figure)),
            );
        }
    }
    let seconds = began.elapsed().as_secs();
    println!("At {}% of the full size, in {seconds} s:\n", setup.percent);
    print!("{}", table(&results));
    let each = results.iter().map(|(measure, contestant, figure)| {
        json!({"measure": measure, "contestant": format!("{contestant:?}"), "figure": figure})
    });
    let all = json!({"percent": setup.percent, "failedRuns": failures, "figures": Value::from_iter(each)});
    std::fs::write(out.join("node-pool.json"), format!("{all:#}\n"))?;
    match failures {
        0 => Ok(()),
        _ => Err(std::io::Error::other(format!("{failures} runs failed"))),
    }
}

fn phases<'a>(rows: &[Row], contestants: &[Contestant]) -> [Vec<Job<'a>>; 4] {
    let wants = |row| rows.contains(&row) || rows.contains(&Row::All);
    let ours = |row, run: Measure| {
        Vec::from_iter(wants(row).then(|| Job::new(Contestant::Machinewright, run)))
    };

    let mut timed = Vec::new();
    let runs: [(Row, Measure); 3] = [
        (Row::Latency, speed::latency),
        (Row::FullZone, speed::full_zone),
        (Row::Quota, speed::quota),
    ];
    for (_, run) in runs.into_iter().filter(|(row, _)| wants(*row)) {
        timed.extend(contestants.iter().map(|&it| Job::new(it, run)));
    }
    timed.extend(ours(Row::Unused, size::unused));

    let mut costs = Vec::new();
    let rows = [
        Row::Uniform,
        Row::Mixed,
        Row::Memory,
        Row::Spread,
        Row::Gpus,
    ];
    for (row, workload) in rows
        .into_iter()
        .zip(&Workload::ALL)
        .filter(|(row, _)| wants(*row))
    {
        let run = move |stage: Stage| cost::run(stage, workload, row == Row::Mixed);
        costs.extend(contestants.iter().map(|&it| Job::new(it, run)));
    }
    [
        ours(Row::Planning, planning::run),
        timed,
        costs,
        ours(Row::Size, size::large),
    ]
}

/// A run that failed has no figures.
fn overlap<'a>(setup: Setup<'a>, jobs: Vec<Job<'a>>) -> Vec<(Contestant, Option<Figures>)> {
    let starting = Arc::new(());
    std::thread::scope(|scope| {
        let start = |Job { contestant, run }| {
            let stage = Stage::new(setup, contestant, starting.clone());
            (contestant, scope.spawn(move || run(stage)))
        };
        let threads = jobs.into_iter().map(start).collect_vec();
        drop(starting);
        threads
            .into_iter()
            .map(|(contestant, it)| (contestant, it.join().ok()))
            .collect()
    })
}

fn table(results: &[(String, Contestant, f64)]) -> String {
    let row = |measure: &String| {
        let cell = |contestant| {
            let found = results
                .iter()
                .find(|it| it.0 == *measure && it.1 == contestant);
            found.map_or_else(String::new, |it| crate::report::rounded(it.2))
        };
        let (ours, theirs) = (
            cell(Contestant::Machinewright),
            cell(Contestant::Autoscaler),
        );
        format!("| {measure} | {ours} | {theirs} |\n")
    };
    let rows = results.iter().map(|it| &it.0).unique().map(row);
    "| Measure | Machinewright | Autoscaler |\n|---|---|---|\n".to_owned()
        + &rows.collect::<String>()
}
