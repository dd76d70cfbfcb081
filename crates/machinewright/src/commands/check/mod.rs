//! `machinewright check`: what is wrong with manifests, and what they would make.
//!
//! It asks the same providers as the controller, and changes nothing.

mod additions;
mod annotations;
mod control_plane;
mod offline;
mod pools;
mod report;
mod rules;

use std::path::PathBuf;

use cloud::{Problem, Validation, Vips};
use itertools::Itertools;

use super::Outcome;
use crate::local_credentials::LocalCredentials;
use crate::output::OutputFlag;
use crate::{clouds, files};
use offline::{Contents, Demand};
use report::{Place, Report, Severity};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A manifest in YAML or JSON, a directory of them, or - for standard input. May be repeated
    #[arg(short, long = "file", visible_alias = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Check the structure only, and ask no cloud
    #[arg(long)]
    offline: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    credentials: LocalCredentials,
    /// For manifests that name no namespace
    #[arg(short, long, default_value = "default")]
    namespace: String,
    #[command(flatten)]
    output: OutputFlag,
}

pub(super) async fn execute(args: &Args) -> anyhow::Result<Outcome> {
    let providers = clouds::for_commands();
    let mut report = Report::default();
    let mut contents = Contents::new(&providers, &args.namespace);
    for found in args.files.iter().flat_map(|path| files::find(path)) {
        match found {
            Ok(file) => contents.read(&file, &mut report),
            Err(it) => report.add(Severity::Error, Place::in_file(&it.name, None), it.cause),
        }
    }
    contents.check_user_data(&mut report);
    if report.checked == 0 && report.count(Severity::Error) == 0 {
        report.add(
            Severity::Error,
            Place::default(),
            "found no Machine, MachineSet, NodePool or MachineHealthCheck to check",
        );
    }
    if !args.offline {
        for demand in &contents.demands {
            let (local, vips) = (&args.credentials, &contents.vips);
            match &demand.pool {
                Some(pool) => {
                    pools::ask_cloud(demand, pool, (&providers, local), vips, &mut report).await;
                }
                None => ask_cloud(demand, local, vips, &mut report).await,
            }
        }
    }

    report.sort();
    args.output.print(&report, || report.to_text())?;
    let fails_strict = args.strict && report.count(Severity::Warning) > 0;
    Ok(Outcome::problems_if(
        report.count(Severity::Error) > 0 || fails_strict,
    ))
}

async fn ask_cloud(demand: &Demand, local: &LocalCredentials, vips: &Vips, report: &mut Report) {
    let Demand {
        provider,
        spec,
        identity,
        count,
        ..
    } = demand;
    let preview = match provider
        .credentials(spec)
        .and_then(|wanted| local.load(provider.kind(), &wanted.entry))
    {
        Ok(credentials) => {
            provider
                .preview(&credentials, spec, identity, vips, *count)
                .await
        }
        Err(error) => Err(vec![Problem::new(
            "",
            error.context("no credentials (--offline needs none)"),
        )]),
    };
    let mut validation = Validation::default();
    match preview {
        Ok(preview) => {
            report.plan(demand.origin.place(""), *count, preview.resources);
            validation.warnings = preview.warnings;
        }
        // An outage fails every look-up in the same words.
        Err(problems) => {
            validation.errors = problems
                .into_iter()
                .unique_by(|problem| problem.error.message.clone())
                .collect()
        }
    }
    demand.report(report, validation);
}
