//! What the user chose at start-up.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use jiff::Timestamp;

use super::{Controllers, Key};
use crate::userdata::JoinSettings;

#[derive(Clone, Debug)]
pub struct Settings {
    /// `None` watches all namespaces.
    pub namespace: Option<String>,
    pub controllers: Controllers,
    /// Where a Machine may name Secrets, besides its own namespace.
    pub secret_namespaces: Vec<String>,
    pub election: Election,
    /// The first that can be bound serves the probes; none turns them off.
    pub health_addresses: Vec<SocketAddr>,
    pub metrics_addresses: Vec<SocketAddr>,
    /// How many Machines of one set, and in one state, are worked on at once.
    pub set_concurrency: NonZeroU16,
    pub timing: Timing,
    pub cloud_node: crate::CloudNodeSettings,
    pub join: JoinSettings,
    pub drop_in: Option<DropIn>,
    /// When this cluster was made from a backup of another, which lives on.
    pub cloned_at: Option<Timestamp>,
}

impl Settings {
    /// Whether the Machine came with the backup that this cluster was cloned from.
    pub(crate) fn is_the_originals(&self, machine: &api::Machine) -> bool {
        let created = machine.metadata.creation_timestamp.as_ref();
        (self.cloned_at.zip(created)).is_some_and(|(cloned_at, created)| created.0 < cloned_at)
    }
}

/// The process stands in for OpenShift's provider, and follows its rules where they differ.
#[derive(Clone, Copy, Debug, Default)]
pub struct DropIn {
    /// The feature gate `MachineAPIMigration`, under which a Machine can be paused.
    pub has_migration: bool,
}

#[derive(Clone, Debug)]
pub struct Election {
    /// Otherwise the process never takes the lease, and acts while nobody holds it.
    pub is_candidate: bool,
    pub lease: Key,
    /// How long the others wait for a silent leader.
    pub lease_duration: Duration,
    /// How long a leader acts without renewing. Shorter than the lease.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// Every interval and deadline of the controllers.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Timing (Go durations, such as 90s or 1h30m)")]
pub struct Timing {
    /// How often the cloud is asked for changes while any server is changing
    #[arg(long, default_value = "2s", value_name = "TIME", value_parser = positive_duration)]
    pub poll_interval: Duration,
    /// How often all servers are listed
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = positive_duration)]
    pub full_list_interval: Duration,
    /// How long a create with an unknown outcome is looked for before another is sent
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = positive_duration)]
    pub settling_time: Duration,
    /// How long the cloud must keep refusing a request before the Machine fails [default: a quarter
    /// of --settling-time]
    #[arg(long, value_name = "TIME", value_parser = api::duration::parse)]
    pub refusal_timeout: Option<Duration>,
    /// How long a server may take to build before it is reported as overdue. A bare number is
    /// minutes
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = minutes_or_duration,
        env = "CLUSTER_API_OPENSTACK_INSTANCE_CREATE_TIMEOUT")]
    pub create_timeout: Duration,
    /// How long a server may take to be deleted before it is reported as overdue
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = positive_duration)]
    pub delete_timeout: Duration,
    /// The first delay after an error, which then doubles, with jitter. Also the first pause of a
    /// set's circuit breaker, which has no jitter
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = positive_duration)]
    pub retry_min: Duration,
    /// The longest delay after repeated errors, and the longest pause of a set's circuit breaker
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = positive_duration)]
    pub retry_max: Duration,
    /// How long images, flavors and networks are remembered
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = positive_duration)]
    pub lookup_ttl: Duration,
    /// How long a Machine of an autoscaled set waits for quota before it fails
    #[arg(long, alias = "quota-patience", default_value = "2m", value_name = "TIME", value_parser = positive_duration)]
    pub quota_timeout: Duration,
    /// The first pause before a Machine is tried although the quota seems to be used up
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = positive_duration)]
    pub quota_trial_interval: Duration,
    /// How long a zone and flavor without capacity are passed over
    #[arg(long, alias = "capacity-memory", default_value = "3m", value_name = "TIME", value_parser = positive_duration)]
    pub capacity_ttl: Duration,
    /// The longest time for which a NodePool passes over a zone and flavor without capacity. The
    /// time doubles from --capacity-ttl
    #[arg(long, default_value = "30m", value_name = "TIME", value_parser = positive_duration)]
    pub capacity_ttl_max: Duration,
    /// How long a NodePool passes over a zone and flavor whose Machines are of no use
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = positive_duration)]
    pub broken_ttl: Duration,
    /// How long a NodePool waits for a Node to join, and then for it to be ready for pods
    #[arg(long, default_value = "15m", value_name = "TIME", value_parser = positive_duration)]
    pub node_startup_timeout: Duration,
    /// How long a NodePool waits for another unschedulable pod before it plans servers
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = positive_duration)]
    pub batch_idle: Duration,
    /// The longest time for which a NodePool gathers unschedulable pods before it plans servers
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = positive_duration)]
    pub batch_max: Duration,
    /// How often NodePools look for Nodes that can go, and for waits that have ended
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = positive_duration)]
    pub consolidation_interval: Duration,
    /// How long a Node is tainted before its NodePool decides for good to remove it
    #[arg(long, default_value = "15s", value_name = "TIME", value_parser = positive_duration)]
    pub disruption_delay: Duration,
    /// How old a Machine must be to be swapped for a cheaper one. Also the first pause after moving
    /// pods has led to no saving
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = positive_duration)]
    pub swap_min_age: Duration,
    /// How often a Secret is read where watching it is forbidden
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = positive_duration)]
    pub secret_poll_interval: Duration,
    /// How long changes to a set's or a check's Machines are gathered into one pass, for
    /// each 500 Machines
    #[arg(long, default_value = "100ms", value_name = "TIME", value_parser = positive_duration)]
    pub debounce: Duration,
    /// How long a step of a rolling replacement may take before it is reported as stalled
    #[arg(long, alias = "rollout-patience", default_value = "10m", value_name = "TIME", value_parser = positive_duration)]
    pub rollout_timeout: Duration,
    /// How long a Node that is not ready is tolerated: by a rollout, by a drain after a pod's grace
    /// period, and by a health check after an outage of the cloud. Also how long the API server may
    /// be silent before a health check's timeouts begin again
    #[arg(long, default_value = "1m", value_name = "TIME", value_parser = positive_duration)]
    pub node_grace: Duration,
    /// A health check's first pause when replacements keep breaking; it doubles with each round
    #[arg(long, default_value = "1m", value_name = "TIME", value_parser = positive_duration)]
    pub remediation_backoff: Duration,
    /// A health check's longest pause when replacements keep breaking. Only Machines that break
    /// below this age count towards the pause
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = positive_duration)]
    pub remediation_backoff_max: Duration,
    /// How often a draining Node's pods are looked at, and refused evictions repeated
    #[arg(long, default_value = "2s", value_name = "TIME", value_parser = positive_duration)]
    pub drain_interval: Duration,
    /// The longest pause of a drain or a repair that makes no progress
    #[arg(long, default_value = "1m", value_name = "TIME", value_parser = positive_duration)]
    pub drain_interval_max: Duration,
    /// How long a drained Node is kept for pods that came after the cordon and run to completion
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = api::duration::parse)]
    pub late_pod_timeout: Duration,
    /// How long a running server may have no Node, or a new Node may not be ready, before that is
    /// reported
    #[arg(long, default_value = "3m", value_name = "TIME", value_parser = positive_duration)]
    pub join_timeout: Duration,
    /// How long after its server came up a kubelet may join with a credential that servers share
    #[arg(long, default_value = "2h", value_name = "TIME", value_parser = positive_duration)]
    pub join_window: Duration,
    /// How often cloud resources that have lost their Machine are counted
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = positive_duration)]
    pub orphan_count_interval: Duration,
    /// How old a cloud resource without a Machine must be to count as an orphan
    #[arg(long, default_value = "10m", value_name = "TIME", value_parser = api::duration::parse)]
    pub orphan_grace: Duration,
    /// How long the API server may take to answer
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = positive_duration)]
    pub kube_timeout: Duration,
}

impl Timing {
    /// The pause of a drain or a repair that has made no progress for so long.
    pub(crate) fn pause_when_blocked(&self, blocked_for: Duration) -> Duration {
        (blocked_for / 10)
            .min(self.drain_interval_max)
            .max(self.drain_interval)
    }

    /// The part that providers work by.
    pub fn for_clouds(&self) -> cloud::Timing {
        cloud::Timing {
            poll_interval: self.poll_interval,
            full_list_interval: self.full_list_interval,
            settling_time: self.settling_time,
            create_timeout: self.create_timeout,
            delete_timeout: self.delete_timeout,
            retry_min: self.retry_min,
            retry_max: self.retry_max,
            lookup_ttl: self.lookup_ttl,
            capacity_ttl: self.capacity_ttl,
            quota_trial_interval: self.quota_trial_interval,
        }
    }
}

/// Far beyond any use, and small enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads a flag's Go duration.
pub fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = api::duration::parse(text).map_err(|error| error.to_string())?;
    if duration.is_zero() || duration > LONGEST {
        return Err("must be more than zero and at most 8760h".into());
    }
    Ok(duration)
}

/// The Go provider's variable holds whole minutes.
fn minutes_or_duration(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<u32>() {
        Ok(minutes) => positive_duration(&format!("{minutes}m")),
        Err(_) => positive_duration(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_drain_slows_down() {
        use clap::{Args, FromArgMatches};
        let defaults = Timing::augment_args(clap::Command::new("run")).get_matches_from(["run"]);
        let timing = Timing::from_arg_matches(&defaults).unwrap();
        let pause = |seconds| timing.pause_when_blocked(Duration::from_secs(seconds));
        assert_eq!(
            [0, 20, 100, 86_400].map(|it| pause(it).as_secs()),
            [2, 2, 10, 60]
        );
    }

    #[test]
    fn the_create_timeout_is_minutes_or_a_duration() {
        assert_eq!(minutes_or_duration("10"), Ok(Duration::from_secs(600)));
        assert_eq!(minutes_or_duration("10s"), Ok(Duration::from_secs(10)));
        assert!(minutes_or_duration("0").is_err());
    }
}
