//! The health of one Machine.

use std::time::Duration;

use api::{
    MachineHealthCheck, MaxUnhealthy, ProviderStatus, ServerState, condition, duration, labels,
};
use cloud::after;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::Selector;

use super::remediation::Remediation;
use crate::fleet::{Member, candidate};
use crate::repair::{Record, Stage};
use crate::{node, rebuild, rollout};

const STRATEGY_ANNOTATION: &str = "machine.openshift.io/remediation-strategy";
const EXTERNAL_REMEDIATION_ANNOTATION: &str = "host.metal3.io/external-remediation";

/// A check's spec, read and with its defaults.
pub(super) struct Policy<'a> {
    pub(super) selector: Selector,
    pub(super) remediation: Remediation,
    max_unhealthy: Limit,
    /// Zero turns it off.
    startup_timeout: Duration,
    /// Type, status and timeout.
    conditions: Vec<(&'a str, &'a str, Duration)>,
}

/// What an outage does to timeouts.
#[derive(Clone, Copy)]
pub(super) struct Recovery {
    /// No timeout begins before this.
    pub(super) since: Timestamp,
    /// After an outage of the cloud, a kubelet that joined meanwhile needs a moment to be approved
    /// and linked.
    pub(super) grace: Duration,
}

enum Limit {
    Count(usize),
    Percent(usize),
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Healthy,
    /// Not healthy, and nothing is to be done about it.
    LeftAlone,
    /// Unhealthy, and being deleted already.
    Leaving(Symptom),
    Unhealthy {
        due: Timestamp,
        symptom: Symptom,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum Symptom {
    Failed,
    NoNode(Duration),
    NodeGone,
    /// As `Type=Status`, with its timeout.
    NodeCondition(String, Duration),
    /// The server is stopped and the Node not ready, with the timeout for that.
    Stopped(Duration),
    /// With the timeout of each stage.
    UnderRepair(Stage, Duration),
}

impl Symptom {
    /// Whether an outage of the cluster looks the same, while the server may still be serving.
    pub(super) fn is_of_node(&self) -> bool {
        !matches!(self, Self::Failed | Self::NoNode(_))
    }
}

impl<'a> Policy<'a> {
    pub(super) fn of(check: &'a MachineHealthCheck) -> Result<Self, String> {
        // Deleting instead would destroy what the user wanted rebooted.
        if check
            .annotations()
            .get(STRATEGY_ANNOTATION)
            .is_some_and(|it| it == "external-baremetal")
        {
            return Err(format!(
                "annotation {STRATEGY_ANNOTATION}: external-baremetal is not supported; \
                 use spec.remediationTemplate"
            ));
        }
        let spec = &check.spec;
        let time = |field: &str, text| {
            duration::parse(text).map_err(|error| format!("spec.{field}: {error}"))
        };
        let conditions = spec
            .unhealthy_conditions
            .iter()
            .enumerate()
            .map(|(index, it)| {
                let field = format!("unhealthyConditions[{index}].timeout");
                Ok((
                    &*it.type_,
                    &*it.status,
                    time(&field, it.timeout.as_deref().unwrap_or("0"))?,
                ))
            });
        Ok(Self {
            selector: labels::selector(&spec.selector).map_err(|error| error.to_string())?,
            remediation: Remediation::of(check)?,
            max_unhealthy: Limit::of(spec.max_unhealthy.as_ref())
                .ok_or("spec.maxUnhealthy must be a number or a percentage, such as 2 or 40%")?,
            startup_timeout: time(
                "nodeStartupTimeout",
                spec.node_startup_timeout.as_deref().unwrap_or("10m"),
            )?,
            conditions: conditions.collect::<Result<_, String>>()?,
        })
    }

    pub(super) fn max_unhealthy(&self, selected: usize) -> usize {
        match self.max_unhealthy {
            Limit::Count(count) => count,
            Limit::Percent(percent) => percent.saturating_mul(selected) / 100,
        }
    }

    pub(super) fn verdict(&self, member: &Member, recovery: Recovery) -> Verdict {
        let machine = &member.machine;
        // A Machine that a rollout holds is still serving.
        let leaving = machine.is_deleting() && rollout::holder(machine).is_none();
        match self.symptom(member, recovery) {
            Some((_, symptom)) if machine.is_deleting() => Verdict::Leaving(symptom),
            Some((due, symptom)) => Verdict::Unhealthy { due, symptom },
            None if leaving
                || machine.node_name().is_none()
                || machine
                    .annotations()
                    .contains_key(EXTERNAL_REMEDIATION_ANNOTATION) =>
            {
                Verdict::LeftAlone
            }
            None => Verdict::Healthy,
        }
    }

    fn symptom(&self, member: &Member, recovery: Recovery) -> Option<(Timestamp, Symptom)> {
        if member.has_failed() {
            return Some((Timestamp::MIN, Symptom::Failed));
        }
        if member.machine.node_name().is_none() || rebuild::has_no_guest(&member.machine) {
            let timeout = Some(self.startup_timeout).filter(|timeout| !timeout.is_zero())?;
            let due = after(startup_began(member)?.max(recovery.since), timeout);
            let recovered = after(server_in_sight_since(member)?, recovery.grace.min(timeout));
            return Some((due.max(recovered), Symptom::NoNode(timeout)));
        }
        if member.node.is_none() {
            return Some((Timestamp::MIN, Symptom::NodeGone));
        }
        if self.remediation.repairs()
            && !member.is_ready()
            && let Some(repair) = Record::of(&member.machine).repair
        {
            let timeout = self.remediation.reboot_timeout;
            let due = match repair.stage {
                Stage::Fenced => Timestamp::MIN,
                // Without an operator, a repair makes no progress.
                _ => after(repair.since.max(recovery.since), timeout),
            };
            return Some((due, Symptom::UnderRepair(repair.stage, timeout)));
        }
        let matches = self
            .conditions
            .iter()
            .filter_map(|&(type_, status, timeout)| {
                let found = member
                    .node_condition(type_)
                    .filter(|it| it.status == status)?;
                let since = found
                    .last_transition_time
                    .as_ref()
                    .map_or(member.created(), |time| time.0);
                Some((
                    after(since.max(recovery.since), timeout),
                    Symptom::NodeCondition(format!("{type_}={status}"), timeout),
                ))
            });
        matches
            .chain(self.stopped(member, recovery))
            .min_by_key(|(due, _)| *due)
    }

    fn stopped(&self, member: &Member, recovery: Recovery) -> Option<(Timestamp, Symptom)> {
        let timeout = self.remediation.fence_stopped_after?;
        let server = member.machine.server_status()?;
        let down_since = node::ready_changed(member.node.as_ref()?).unwrap_or(server.since);
        let due = after(server.since.max(down_since).max(recovery.since), timeout);
        (server.state == ServerState::Stopped && !member.is_ready())
            .then_some((due, Symptom::Stopped(timeout)))
    }
}

/// The clock starts with the Machine, and once more with its server and with a rebuild: a changing
/// message does not put it back. It never starts for a Machine that no controller has taken up.
fn startup_began(member: &Member) -> Option<Timestamp> {
    let machine = &member.machine;
    machine.status.as_ref()?.last_updated?;
    // A rollout without surge keeps it waiting for as long as its predecessor's drain takes.
    let created = candidate::awaited(machine)
        .is_none()
        .then(|| member.created());
    let began = ProviderStatus::server_first_seen(machine).or(created);
    began.max(rebuild::last_start(machine))
}

/// `None` while the cloud cannot be asked about the Machine's server.
fn server_in_sight_since(member: &Member) -> Option<Timestamp> {
    match member.machine.condition(condition::INSTANCE_EXISTS) {
        None => Some(Timestamp::MIN),
        Some(it) => (it.is_true() || it.is_false()).then_some(it.last_transition_time),
    }
}

impl Limit {
    fn of(written: Option<&MaxUnhealthy>) -> Option<Self> {
        match written {
            None => Some(Self::Percent(100)),
            Some(MaxUnhealthy::Count(count)) => {
                Some(Self::Count(usize::try_from(*count).unwrap_or(0)))
            }
            Some(MaxUnhealthy::Text(text)) => match text.strip_suffix('%') {
                Some(percent) => percent.parse().ok().map(Self::Percent),
                None => text.parse().ok().map(Self::Count),
            },
        }
    }
}
