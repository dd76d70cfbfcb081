//! `machinewright doctor`: whether this cloud and this cluster will work. It changes nothing.

mod cluster;
mod join;
mod report;
mod rights;

use cloud::{Credentials, Finding, Provider, Providers, Severity};
use futures::future::join_all;
use operator::orphans::Account;

use self::cluster::Cluster;
use self::report::{Report, Section};
use super::Outcome;
use crate::clouds;
use crate::kube_flags::{ClusterFlags, NoCluster, namespace_name};
use crate::local_credentials::LocalCredentials;
use crate::output::OutputFlag;

const NAME_CREDENTIALS: &str = "name a file with --os-client-config-file or --cloudstack-config";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    credentials: LocalCredentials,
    /// Whose rights to check, in the namespace [default: the installed operator's, else your own]
    #[arg(long, value_name = "NAME", value_parser = namespace_name, conflicts_with = "all_namespaces")]
    service_account: Option<String>,
    /// As for `run` [default: the installed operator's, else from ConfigMap kube-public/cluster-info]
    #[arg(long, value_name = "HOST:PORT", value_parser = join::endpoint)]
    api_server_endpoint: Option<String>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: &Args) -> anyhow::Result<Outcome> {
    let providers = clouds::for_commands();
    let (cluster, in_cluster) = match Cluster::connect(&args.cluster).await {
        Ok(cluster) => {
            let section = cluster.diagnose(args).await;
            (Some(cluster), section)
        }
        Err(error) => (None, Section::new("Cluster", vec![unreachable(&error)])),
    };
    let mut sections = match &cluster {
        Some(cluster) if !args.credentials.names_any() => clouds_in_use(cluster, &providers).await,
        _ => Vec::new(),
    };
    if sections.is_empty() {
        sections = local_clouds(&args.credentials, &providers).await;
    }
    if sections.is_empty() {
        let mut missing = Finding::error("login", "no credentials were found", NAME_CREDENTIALS);
        // One half is worth checking alone. With neither, nothing is known to work.
        if cluster.is_some() {
            missing = missing.as_warning();
        }
        sections.push(Section::new("Cloud", vec![missing]));
    }
    sections.push(in_cluster);

    let report = Report::new(sections);
    args.output.print(&report, || report.to_text())?;
    Ok(Outcome::problems_if(report.count(Severity::Error) > 0))
}

fn unreachable(error: &anyhow::Error) -> Finding {
    if error.is::<NoCluster>() {
        return Finding::warning(
            "connection",
            "no cluster was found",
            "give --kubeconfig, or set KUBECONFIG",
        );
    }
    let remedy = "check the kubeconfig with `kubectl version`, or choose another with --kubeconfig or --context";
    Finding::error("connection", format!("{error:#}"), remedy)
}

/// With the Secrets that Machines and MachineSets name.
async fn clouds_in_use(cluster: &Cluster, providers: &Providers) -> Vec<Section> {
    let diagnose = async |account: Account| {
        let mut findings =
            match operator::fetch_credentials(&cluster.client, &account.location).await {
                Ok(credentials) => account.provider.diagnose(&credentials).await,
                Err(error) => {
                    let remedy = format!("make the Secret readable for you, or {NAME_CREDENTIALS}");
                    vec![Finding::error("login", error.to_string(), remedy)]
                }
            };
        let home = &account.location.namespace;
        if cluster.namespace.as_ref().is_some_and(|own| own != home) {
            let message = "the Secret is in another namespace than its Machines";
            let remedy = format!("move it, or run the operator with --secret-namespaces={home}");
            findings.push(Finding::warning("login", message, remedy));
        }
        Section::new(format!("Cloud in {account}"), findings)
    };
    match cluster.accounts(providers).await {
        Ok(accounts) => join_all(accounts.into_iter().map(diagnose)).await,
        Err(error) => {
            let message = format!("cannot tell which credentials the Machines use: {error}");
            let remedy =
                format!("get the right to list Machines and MachineSets, or {NAME_CREDENTIALS}");
            vec![Section::new(
                "Cloud",
                vec![Finding::warning("login", message, remedy)],
            )]
        }
    }
}

async fn local_clouds(local: &LocalCredentials, providers: &Providers) -> Vec<Section> {
    let mut sections = Vec::new();
    for provider in providers.iter() {
        match local.find(provider.kind()) {
            Ok(None) => {}
            Ok(Some(file)) => sections.extend(each_entry(&**provider, file).await),
            Err(error) => {
                let remedy = format!("correct the file, or {NAME_CREDENTIALS}");
                let unreadable = Finding::error("login", error.to_string(), remedy);
                sections.push(Section::new("Cloud", vec![unreadable]));
            }
        }
    }
    sections
}

async fn each_entry(provider: &dyn Provider, file: Credentials) -> Vec<Section> {
    let mut entries = provider.marked_resources().entries(&file);
    if entries.is_empty() {
        // The provider then says what is wrong with the file.
        entries.push(file.entry.clone());
    }
    let diagnose = async |entry: String| {
        let title = match entry.as_str() {
            "" => "Cloud".to_owned(),
            entry => format!("Cloud {entry:?}"),
        };
        let credentials = Credentials {
            entry,
            ..file.clone()
        };
        Section::new(title, provider.diagnose(&credentials).await)
    };
    join_all(entries.into_iter().map(diagnose)).await
}
