//! `machinewright run`: the operator.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use clap::ArgAction;
use operator::runtime::{
    Controller, Controllers, DropIn, Election, Key, Settings, Timing, positive_duration,
};
use operator::userdata::JoinSettings;
use prometheus_client::registry::Registry;

use super::{Outcome, WrongUsage};
use crate::kube_flags::{CloneFlag, KubeFlags, namespace_name};
use crate::logging::{self, LogFormat};
use crate::signals::until_signalled;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The controllers to run, such as machine,drain. Write all for every one, and all,-csr to leave
    /// one out. They are machine, drain, nodelink, machineset, rollout, capacity, image, healthcheck,
    /// nodepool, csr, orphans, cloudnode and credentials
    #[arg(
        long,
        default_value = "all",
        value_name = "LIST",
        allow_hyphen_values = true
    )]
    controllers: Controllers,
    /// Namespaces in which a Machine may name Secrets, besides its own
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = namespace_name)]
    secret_namespaces: Vec<String>,
    /// The most Machines of one set, and in one state, that are worked on at once. Twice as many
    /// may be without a server
    #[arg(long, default_value = "200", value_name = "N")]
    set_concurrency: NonZeroU16,
    /// Where /healthz and /readyz are served; 0 turns them off
    #[arg(long, default_value = ":9440", value_name = "[HOST]:PORT", value_parser = listen_address)]
    health_addr: ListenAddress,
    /// Where /metrics is served; 0 turns it off
    #[arg(long, default_value = ":8081", value_name = "[HOST]:PORT", value_parser = listen_address)]
    metrics_bind_address: ListenAddress,
    /// The level of the log: error, warn, info, debug or trace. RUST_LOG overrules it
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log_level: tracing::level_filters::LevelFilter,
    /// The form of the log
    #[arg(
        long,
        default_value = "text",
        value_name = "FORMAT",
        ignore_case = true
    )]
    log_format: LogFormat,
    #[command(flatten)]
    kube: KubeFlags,
    #[command(flatten)]
    clone: CloneFlag,
    #[command(flatten)]
    election: ElectionFlags,
    #[command(flatten)]
    cloud: CloudFlags,
    #[command(flatten)]
    pub(crate) timing: Timing,
    #[command(flatten)]
    cloud_node: operator::CloudNodeSettings,
    #[command(flatten)]
    join: JoinSettings,
    #[arg(skip)]
    pub(crate) drop_in: Option<DropIn>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Replicas")]
struct ElectionFlags {
    /// Act only while holding a Lease, so that several replicas may run. Without this, act only
    /// while nobody holds it
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_name = "BOOL",
        default_value = "false", default_missing_value = "true")]
    leader_elect: bool,
    /// The name of the Lease
    #[arg(long, default_value = "machinewright", value_name = "NAME")]
    leader_elect_resource_name: String,
    /// The namespace of the Lease [default: the Machines', or with -A the context's or the pod's]
    #[arg(long, value_name = "NAME", value_parser = namespace_name)]
    leader_elect_resource_namespace: Option<String>,
    /// How long the other replicas wait for a silent leader
    #[arg(long, default_value = "15s", value_name = "TIME", value_parser = positive_duration)]
    leader_elect_lease_duration: Duration,
    /// How long the leader acts without a renewal before it exits. It must be shorter than the
    /// lease duration
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = positive_duration)]
    leader_elect_renew_deadline: Duration,
    /// How often the Lease is renewed, tried for or read. It must be shorter than the renew deadline
    #[arg(long, default_value = "2s", value_name = "TIME", value_parser = positive_duration)]
    leader_elect_retry_period: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cloud")]
struct CloudFlags {
    /// The most requests a second to each service of a project
    #[arg(long, default_value = "20", value_name = "N")]
    cloud_rate: NonZeroU32,
    /// The most requests in flight to each service of a project
    #[arg(long, default_value = "16", value_name = "N")]
    cloud_concurrency: NonZeroU16,
    /// How long the cloud may take to answer
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = positive_duration)]
    cloud_timeout: Duration,
}

pub(super) async fn execute(args: Args) -> anyhow::Result<Outcome> {
    args.check()?;
    logging::init(args.log_format, args.log_level);
    let config = args.kube.config().await?;
    let namespace = args.kube.namespace(&config);
    let pace = args.cloud.pace();
    let settings = args.settings(namespace, &config.default_namespace);
    let mut registry = Registry::default();
    let metrics = cloud::http::Metrics::register(&mut registry);
    let timing = settings.timing.for_clouds();
    let providers = || crate::clouds::providers(pace, timing, &metrics);
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        cloud_rate = pace.rate,
        cloud_concurrency = pace.concurrency,
        cloud_timeout = ?pace.timeout,
        "starting"
    );
    until_signalled(async |shutdown| {
        operator::run(config, settings, providers, registry, shutdown).await
    })
    .await?;
    Ok(Outcome::Fine)
}

/// The defaults of an operator that only rolls out the sets of one namespace.
pub(super) fn settings_for_dry_run(namespace: &str) -> anyhow::Result<Settings> {
    let command = <Args as clap::Args>::augment_args(clap::Command::new("run"));
    let flags = command.try_get_matches_from(["run", "--controllers=rollout"])?;
    let args = <Args as clap::FromArgMatches>::from_arg_matches(&flags)?;
    Ok(args.settings(Some(namespace.to_owned()), namespace))
}

impl Args {
    /// A client, and the namespace of the Machines or else the process's own.
    pub(crate) async fn connect(&self) -> anyhow::Result<(kube::Client, String)> {
        let config = self.kube.config().await?;
        let namespace = (self.kube.namespace(&config)).unwrap_or(config.default_namespace.clone());
        let client = operator::runtime::connect(config, self.timing.kube_timeout)?;
        Ok((client, namespace))
    }

    /// `default` is the namespace of the context or the pod.
    fn settings(self, namespace: Option<String>, default: &str) -> Settings {
        Settings {
            election: self
                .election
                .settings(namespace.as_deref().unwrap_or(default)),
            namespace,
            controllers: self.controllers,
            secret_namespaces: self.secret_namespaces,
            health_addresses: self.health_addr.0,
            metrics_addresses: self.metrics_bind_address.0,
            set_concurrency: self.set_concurrency,
            timing: self.timing,
            cloud_node: self.cloud_node,
            join: self.join,
            drop_in: self.drop_in,
            cloned_at: self.clone.cloned_at,
        }
    }

    fn check(&self) -> Result<(), WrongUsage> {
        let election = &self.election;
        let problem = if self.timing.retry_min > self.timing.retry_max {
            "--retry-min must not exceed --retry-max"
        } else if election.leader_elect_renew_deadline >= election.leader_elect_lease_duration {
            "--leader-elect-renew-deadline must be shorter than --leader-elect-lease-duration"
        } else if election.leader_elect_retry_period >= election.leader_elect_renew_deadline {
            "--leader-elect-retry-period must be shorter than --leader-elect-renew-deadline"
        } else if self.cloud_node.secret.is_none()
            && self.controllers.iter().eq([Controller::CloudNode])
        {
            "--controllers=cloudnode needs --cloud-node-secret"
        } else {
            return Ok(());
        };
        Err(WrongUsage(problem.into()))
    }
}

impl CloudFlags {
    fn pace(&self) -> cloud::http::Settings {
        cloud::http::Settings {
            rate: self.cloud_rate.get(),
            concurrency: self.cloud_concurrency.get().into(),
            timeout: self.cloud_timeout,
        }
    }
}

impl ElectionFlags {
    fn settings(self, namespace: &str) -> Election {
        let namespace = self
            .leader_elect_resource_namespace
            .as_deref()
            .unwrap_or(namespace);
        Election {
            is_candidate: self.leader_elect,
            lease: Key::new(namespace, self.leader_elect_resource_name),
            lease_duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        }
    }
}

/// Alternatives, best first.
#[derive(Clone)]
struct ListenAddress(Vec<SocketAddr>);

fn listen_address(text: &str) -> Result<ListenAddress, String> {
    let addresses = match text.strip_prefix(':').map(str::parse::<u16>) {
        _ if text == "0" => Vec::new(),
        Some(Ok(port)) => vec![
            (Ipv6Addr::UNSPECIFIED, port).into(),
            (Ipv4Addr::UNSPECIFIED, port).into(),
        ],
        _ => text
            .to_socket_addrs()
            .map_err(|error| format!("{error}: write :PORT, HOST:PORT or 0"))?
            .collect(),
    };
    Ok(ListenAddress(addresses))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listen_addresses_are_written_as_in_go() {
        let parse = |text| listen_address(text).map(|address| format!("{:?}", address.0));
        assert_eq!(parse(":9440").unwrap(), "[[::]:9440, 0.0.0.0:9440]");
        assert_eq!(parse("127.0.0.1:0").unwrap(), "[127.0.0.1:0]");
        assert_eq!(parse("0").unwrap(), "[]");
        assert!(parse("9440").unwrap_err().contains("write :PORT"));
    }
}
