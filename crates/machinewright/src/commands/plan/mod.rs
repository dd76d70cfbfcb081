//! `machinewright plan`: the servers that NodePools would make for a workload.
//!
//! It asks the cloud and no cluster, so the pools are taken to be empty.

mod report;
mod volumes;
mod workload;

use std::path::PathBuf;

use anyhow::{Context as _, bail, ensure};
use api::NodePool;
use cloud::{Problem, Providers};
use itertools::Itertools;
use operator::nodepool::{self, Catalog};
use operator::runtime::{Key, is_object_name};

use self::report::Report;
use self::workload::Workload;
use super::Outcome;
use crate::clouds;
use crate::kube_flags::namespace_name;
use crate::local_credentials::LocalCredentials;
use crate::manifest::{self, Object};
use crate::output::{OutputFlag, note};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 everything has room, 1 something has not, or an error.")]
pub(crate) struct Args {
    /// NodePools and workloads in YAML or JSON, a directory of them, or - for standard input. May be repeated
    #[arg(short, long = "file", visible_alias = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    credentials: LocalCredentials,
    /// For manifests that name no namespace
    #[arg(short, long, default_value = "default", value_parser = namespace_name)]
    namespace: String,
    #[command(flatten)]
    output: OutputFlag,
}

pub(super) async fn execute(args: &Args) -> anyhow::Result<Outcome> {
    let objects = manifest::read_objects(&args.files)?;
    let identity = |it: &&Object| (it.title(), it.key(&args.namespace));
    let named = (objects.iter()).filter(|it| !it.key(&args.namespace).name.is_empty());
    if let Some(twice) = named.duplicates_by(identity).next() {
        bail!("{} is in the files twice; remove one", twice.title());
    }
    let (manifests, others): (Vec<_>, Vec<_>) = objects.iter().partition(|it| it.is::<NodePool>());
    ensure!(
        !manifests.is_empty(),
        "found no NodePool; give one with -f, such as manifests/node-pool.yaml"
    );
    let workload = Workload::read(&others, &args.namespace)?;
    let (providers, mut pools) = (clouds::for_commands(), Vec::new());
    for object in manifests {
        let pool = read_pool(object, args, &providers).await;
        pools.push(pool.with_context(|| object.title())?);
    }

    let forecast = nodepool::forecast(pools.clone(), workload.cluster());
    let report = Report::new(&pools, &workload, &forecast);
    args.output.print(&report, || report.to_text())?;
    Ok(Outcome::problems_if(!report.fits))
}

async fn read_pool(
    object: &Object,
    args: &Args,
    providers: &Providers,
) -> anyhow::Result<(NodePool, Catalog)> {
    let mut pool: NodePool = decode(object)?;
    let Key { namespace, name } = object.key(&args.namespace);
    ensure!(
        is_object_name(&name),
        "metadata.name: required, in lower-case letters, digits, '-' and '.'"
    );
    pool.metadata.namespace = Some(namespace);
    let validation = nodepool::validate(&pool, providers);
    if !validation.errors.is_empty() {
        bail!(Problem::summarize(validation.errors));
    }
    let (provider, credentials) = args.credentials.for_pool(&pool, providers)?;
    let catalog = Catalog::read(&pool, provider, &credentials).await?;
    if catalog.offerings.is_empty() {
        bail!(Problem::summarize(catalog.problems));
    }
    for problem in validation.warnings.iter().chain(&catalog.problems) {
        warn(object, cloud::Error::from(problem.clone()));
    }
    if let Err(error) = &catalog.quota {
        warn(object, format!("the quota is not counted: {error}"));
    }
    Ok((pool, catalog))
}

/// A misspelt key would change the plan unnoticed.
fn decode<T: serde::de::DeserializeOwned>(object: &Object) -> anyhow::Result<T> {
    let decoded = object.decode()?;
    (decoded.unknown_keys.iter()).for_each(|key| warn(object, key));
    Ok(decoded.value)
}

fn warn(object: &Object, what: impl std::fmt::Display) {
    note(format!("warning: {}: {what}", object.title()));
}
