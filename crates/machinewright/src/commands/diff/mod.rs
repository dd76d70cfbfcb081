//! `machinewright diff`: what applying manifests would do to the live fleet.

mod apply;
mod report;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, bail, ensure};
use api::{Machine, MachineSet, NodePool};
use k8s_openapi::api::core::v1::Secret;
use operator::rollout::forecast;
use operator::runtime::{Context, Key};

use self::apply::ApplyFlags;
use self::report::{Entry, Report};
use super::{Outcome, run};
use crate::clouds;
use crate::kube_flags::{ClusterFlags, namespace_name};
use crate::manifest::{self, Object};
use crate::output::{OutputFlag, note};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 no differences, 1 differences, 2 an error.")]
pub(crate) struct Args {
    /// A manifest in YAML or JSON, a directory of them, or - for standard input. May be repeated
    #[arg(short, long = "file", visible_alias = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// As the operator was started with
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = namespace_name)]
    secret_namespaces: Vec<String>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    apply: ApplyFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: &Args) -> Outcome {
    let printed = async {
        let report = compare(args).await?;
        args.output.print(&report, || report.to_text())?;
        anyhow::Ok(report.differs)
    };
    match printed.await {
        Ok(false) => Outcome::Fine,
        Ok(true) => Outcome::Problems,
        Err(error) => {
            crate::output::error(&error);
            Outcome::NoAnswer
        }
    }
}

async fn compare(args: &Args) -> anyhow::Result<Report> {
    let objects = manifest::read_objects(&args.files)?;
    let (config, default) = args.cluster.config().await?;
    let Some(default) = default else {
        bail!("a manifest is applied to one namespace: give -n, not -A");
    };
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    let mut secrets = Vec::new();
    for object in &objects {
        let key = object.key(&default);
        if object.is::<Machine>() || object.is::<MachineSet>() || object.is::<NodePool>() {
            let namespace = namespace_name(&key.namespace).map_err(anyhow::Error::msg);
            let namespace = namespace.with_context(|| object.title())?;
            by_namespace.entry(namespace).or_default().push(object);
        } else if object.is::<Secret>() {
            secrets.push((key, object.secret().with_context(|| object.title())?));
        } else {
            note(format!("{} is not compared", object.title()));
        }
    }
    ensure!(
        !by_namespace.is_empty(),
        "found no Machine, MachineSet or NodePool to compare"
    );

    let mut entries = Vec::new();
    for (namespace, objects) in by_namespace {
        let mut settings = run::settings_for_dry_run(&namespace)?;
        settings.secret_namespaces = args.secret_namespaces.clone();
        settings.timing.kube_timeout = args.cluster.kube_timeout;
        let context = Context::for_dry_run(config.clone(), settings, clouds::for_commands());
        let context = context.await?;
        for (key, secret) in &secrets {
            context.secrets.assume(key.clone(), secret.clone());
        }
        for object in objects {
            let entry = entry(&context, &args.apply, object.key(&namespace), object).await;
            entries.push(entry.with_context(|| object.title())?);
        }
    }
    Ok(Report::new(entries))
}

async fn entry(
    context: &Context,
    apply: &ApplyFlags,
    key: Key,
    object: &Object,
) -> anyhow::Result<Entry> {
    let (client, manifest) = (&context.client, &object.value);
    if object.is::<Machine>() {
        let it = apply.dry_run::<Machine>(client, &key, manifest).await?;
        let forecast = forecast::of_machine(context, it.live.as_ref(), &it.new, &it.keys).await;
        Ok(Entry::new(key, it, forecast))
    } else if object.is::<NodePool>() {
        let it = apply.dry_run::<NodePool>(client, &key, manifest).await?;
        let forecast = operator::nodepool::preview(context, it.new.clone()).await?;
        Ok(Entry::new(key, it, forecast))
    } else {
        let it = apply.dry_run::<MachineSet>(client, &key, manifest).await?;
        let forecast = forecast::of_set(context, it.live.as_ref(), it.new.clone()).await?;
        Ok(Entry::new(key, it, forecast))
    }
}
