//! The flags that choose a cluster and a namespace, as kubectl has them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Api, Client, Config, Resource};
use operator::runtime::{connect, positive_duration};

#[derive(Debug, thiserror::Error)]
#[error("no cluster to talk to: give --kubeconfig, set KUBECONFIG, or run in a pod")]
pub(crate) struct NoCluster;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct KubeFlags {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of the Machines [default: the context's, or the pod's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
    /// Machines in all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

#[derive(clap::Args)]
pub(crate) struct CloneFlag {
    /// When this cluster was cloned from another that lives on, such as 2026-01-31T12:00:00Z. Older
    /// Machines, and all that the original makes, are left alone
    #[arg(long, value_name = "TIMESTAMP", value_parser = past_time, help_heading = "Cluster")]
    pub cloned_at: Option<Timestamp>,
}

fn past_time(text: &str) -> Result<Timestamp, &'static str> {
    match text.trim().parse() {
        Ok(time) if time <= Timestamp::now() => Ok(time),
        Ok(_) => Err("must not be in the future"),
        Err(_) => Err("must be a time with its zone, such as 2026-01-31T12:00:00Z"),
    }
}

impl KubeFlags {
    /// For [`operator::runtime::connect`].
    pub(crate) async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let loaded = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        let chosen = self.kubeconfig.is_some()
            || self.context.is_some()
            || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        match loaded {
            Ok(kubeconfig) => Config::from_custom_kubeconfig(kubeconfig, &options)
                .await
                .map_err(unusable),
            Err(KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)) if !chosen => {
                Config::incluster().ok().context(NoCluster)
            }
            Err(error) => Err(unusable(error)),
        }
    }

    /// `None` means all namespaces.
    pub(crate) fn namespace(&self, config: &Config) -> Option<String> {
        let namespace = self.namespace.as_ref().unwrap_or(&config.default_namespace);
        (!self.all_namespaces).then(|| namespace.clone())
    }
}

/// For commands that ask a cluster and end.
#[derive(clap::Args)]
pub(crate) struct ClusterFlags {
    #[command(flatten)]
    kube: KubeFlags,
    /// How long the API server may take to answer
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = positive_duration)]
    pub(crate) kube_timeout: Duration,
}

impl ClusterFlags {
    /// Also gives the namespace, where `None` means all.
    pub(crate) async fn config(&self) -> anyhow::Result<(Config, Option<String>)> {
        let config = self.kube.config().await?;
        let namespace = self.kube.namespace(&config);
        Ok((config, namespace))
    }

    /// Like [`Self::config`].
    pub(crate) async fn connect(&self) -> anyhow::Result<(Client, Option<String>)> {
        let (config, namespace) = self.config().await?;
        Ok((connect(config, self.kube_timeout)?, namespace))
    }
}

pub(crate) fn within<K>(client: &Client, namespace: Option<&str>) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    }
}

fn unusable(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser quotes the lines around the fault, and they may hold a token.
        KubeconfigError::Parse(_) => {
            anyhow!("the kubeconfig is not valid: `kubectl config view` shows where")
        }
        error => anyhow!("{error}"),
    }
}

pub(crate) fn namespace_name(text: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if (1..=63).contains(&text.len()) && text.chars().all(allowed) {
        Ok(text.to_owned())
    } else {
        Err("a namespace is named with 1 to 63 lower-case letters, digits and '-'".into())
    }
}
