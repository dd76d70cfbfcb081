//! What a check does about the Machines that it selects.

use std::collections::BTreeMap;
use std::time::Duration;

use api::condition::{BACKING_OFF, MASS_FAILURE, REMEDIATION_ALLOWED, TIMEOUT_RESTARTED};
use api::{Condition, MachineHealthCheck, MachineHealthCheckStatus, Severity, condition, names};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::SelectorExt;

use super::backoff::{self, Backoff, Delays};
use super::diagnosis::describe;
use super::outage::{self, Health, Outage, owner_of};
use super::remediation::{Remediation, Remedy};
use super::verdict::{Policy, Recovery, Symptom, Verdict};
use crate::fleet::{self, Member};
use crate::join::Evidence;
use crate::{node, repair};

pub(super) struct Facts<'a, 'f> {
    pub(super) check: &'a MachineHealthCheck,
    /// All those of the namespace.
    pub(super) machines: &'a [Member],
    pub(super) evidence: &'f dyn Fn(&Member) -> Evidence,
    /// Of the set with this name, if there is one.
    pub(super) replicas: &'f dyn Fn(&str) -> Option<usize>,
    pub(super) delays: Delays,
    pub(super) recovery: Recovery,
    /// How long a new Node may take to be ready without being reported.
    pub(super) join_timeout: Duration,
    pub(super) now: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Plan<'a> {
    pub(super) status: MachineHealthCheckStatus,
    pub(super) findings: Vec<Finding<'a>>,
    /// Their requests for external remediation are to be withdrawn.
    pub(super) healthy: Vec<&'a Member>,
    /// More Machines are unhealthy than `maxUnhealthy` allows.
    pub(super) is_short_circuited: bool,
    /// The value of [`backoff::ANNOTATION`].
    pub(super) streaks: Option<String>,
    /// The value of [`outage::ANNOTATION`].
    pub(super) outage: Option<String>,
    pub(super) wake_at: Option<Timestamp>,
}

#[derive(Debug)]
pub(super) struct Finding<'a> {
    pub(super) member: &'a Member,
    pub(super) cause: String,
    pub(super) action: Action,
    is_of_node: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Its timeout has not run out.
    Watch,
    /// Due, but the check's condition says why nothing is done.
    Postpone,
    /// Nobody would replace it.
    Skip,
    Delete,
    Repair(repair::Kind),
    RequestRemediation,
}

impl Action {
    /// Whether it takes the server down.
    pub(super) fn is_disruptive(self) -> bool {
        matches!(self, Self::Delete | Self::Repair(_))
    }
}

impl<'a> Plan<'a> {
    pub(super) fn those_to(&self, action: Action) -> impl Iterator<Item = &'a Member> {
        self.findings
            .iter()
            .filter(move |it| it.action == action)
            .map(|it| it.member)
    }

    pub(super) fn disrupted(&self) -> impl Iterator<Item = &'a Member> {
        let findings = self.findings.iter().filter(|it| it.action.is_disruptive());
        findings.map(|it| it.member)
    }

    /// Whether a Machine will be remediated unless it recovers.
    pub(super) fn is_waiting(&self) -> bool {
        self.wake_at.is_some() || self.those_to(Action::Postpone).next().is_some()
    }

    fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

pub(super) fn decide<'a>(facts: &Facts<'a, '_>) -> Plan<'a> {
    let Facts {
        check,
        machines,
        now,
        ..
    } = *facts;
    let mut plan = Plan {
        status: check.status.clone().unwrap_or_default(),
        streaks: check.annotations().get(backoff::ANNOTATION).cloned(),
        outage: check.annotations().get(outage::ANNOTATION).cloned(),
        ..Plan::default()
    };
    let policy = match Policy::of(check) {
        Ok(policy) => policy,
        Err(problem) => {
            let invalid = Condition::no(
                REMEDIATION_ALLOWED,
                Severity::Error,
                "InvalidConfiguration",
                problem,
            );
            condition::set(&mut plan.status.conditions, invalid, now);
            plan.status.remediations_allowed = Some(0);
            return plan;
        }
    };

    let selected = machines
        .iter()
        .filter(|it| policy.selector.matches(it.machine.labels()))
        // A stalled rollout must not use up `maxUnhealthy`, and so stop the repair of members.
        .filter(|it| !crate::fleet::candidate::is_candidate(&it.machine))
        .collect_vec();
    let is_complete = |owner: &str| is_complete(facts, owner);
    let health = health(facts, &policy, &selected, &is_complete);
    let (mut outage, since) = if check
        .annotations()
        .contains_key(outage::OVERRIDE_ANNOTATION)
    {
        (Outage::default(), Timestamp::MIN)
    } else {
        let outage = Outage::of(check, &health, now);
        let since = outage
            .ended
            .unwrap_or(Timestamp::MIN)
            .max(facts.recovery.since);
        (outage, since)
    };
    let (due, restarted) = examine(facts, &policy, &selected, since, &mut plan);

    let (limit, unhealthy) = (health.max_unhealthy, selected.len() - plan.healthy.len());
    plan.status.expected_machines = selected.len().try_into().ok();
    plan.status.current_healthy = plan.healthy.len().try_into().ok();
    plan.status.remediations_allowed = Some(
        limit
            .saturating_sub(unhealthy)
            .try_into()
            .unwrap_or(i32::MAX),
    );
    // Machines that merely come and go count, but restrict nothing while all the others are well.
    let has_findings = !due.is_empty() || !plan.findings.is_empty();
    plan.is_short_circuited = unhealthy > limit && has_findings;
    let allowed = if plan.is_short_circuited {
        let example = due
            .first()
            .map(|it| format!(". {}: {}", it.member.name(), it.cause));
        let message = format!(
            "{unhealthy} of {} Machines are not healthy, and maxUnhealthy allows {limit}{}",
            selected.len(),
            example.unwrap_or_default()
        );
        plan.healthy.clear();
        plan.findings.extend(due);
        Condition::no(
            REMEDIATION_ALLOWED,
            Severity::Warning,
            "TooManyUnhealthy",
            message,
        )
    } else {
        let backoff = Backoff::of(check, facts.delays, outage.began, now);
        let postponed = remediate(facts, &policy.remediation, &backoff, due, &mut plan);
        let paced = pace(facts, &health, &mut outage, &mut plan);
        plan.streaks = backoff.annotation_after(plan.those_to(Action::Delete));
        (paced.or(restarted).or(postponed)).unwrap_or(Condition::yes(REMEDIATION_ALLOWED))
    };
    plan.outage = outage.annotation();
    condition::set(&mut plan.status.conditions, allowed, now);
    plan
}

/// The verdict by the Machine's own clock, whatever outages there were.
fn own_verdict(facts: &Facts<'_, '_>, policy: &Policy<'_>, member: &Member) -> Verdict {
    policy.verdict(
        member,
        Recovery {
            since: Timestamp::MIN,
            ..facts.recovery
        },
    )
}

fn health<'a>(
    facts: &Facts<'_, '_>,
    policy: &Policy<'_>,
    selected: &'a [&'a Member],
    is_complete: &'a dyn Fn(&str) -> bool,
) -> Health<'a> {
    let mut health = Health {
        selected,
        healthy: Vec::new(),
        down: Vec::new(),
        leaving: Vec::new(),
        is_complete,
        has_symptoms: false,
        max_unhealthy: policy.max_unhealthy(selected.len()),
    };
    for &member in selected {
        match own_verdict(facts, policy, member) {
            Verdict::Healthy => health.healthy.push(member),
            Verdict::Leaving(symptom) if symptom.is_of_node() => health.leaving.push(member),
            Verdict::Leaving(_) | Verdict::LeftAlone => {}
            Verdict::Unhealthy { due, symptom } => {
                health.has_symptoms = true;
                let has_started = due.min(starting_until(member, facts.join_timeout)) <= facts.now;
                if symptom.is_of_node() && has_started {
                    health.down.push(member);
                }
            }
        }
    }
    health
}

/// It goes by `replicas`, since a set may be slow to make a replacement.
fn is_complete(facts: &Facts<'_, '_>, owner: &str) -> bool {
    let mut owned = facts.machines.iter().filter(|it| owner_of(it) == owner);
    let has_joined = |it: &&Member| it.machine.node_name().is_some() && !it.machine.is_deleting();
    match (facts.replicas)(owner) {
        Some(wanted) => owned.filter(has_joined).count() >= wanted,
        // An owner of another kind does not say how many it wants.
        None => owner.is_empty() || owned.next().is_none(),
    }
}

/// Puts into `plan` the Machines that are not due, with timeouts that begin no sooner than
/// `since`. Gives those that are, and a condition about the first that otherwise would be.
fn examine<'a>(
    facts: &Facts<'a, '_>,
    policy: &Policy<'_>,
    selected: &[&'a Member],
    since: Timestamp,
    plan: &mut Plan<'a>,
) -> (Vec<Finding<'a>>, Option<Condition>) {
    let (now, mut due, mut restarted) = (facts.now, Vec::new(), None);
    for &member in selected {
        let (at, symptom) = match policy.verdict(
            member,
            Recovery {
                since,
                ..facts.recovery
            },
        ) {
            Verdict::Unhealthy { due, symptom } => (due, symptom),
            Verdict::Leaving(_) | Verdict::LeftAlone => continue,
            Verdict::Healthy => {
                plan.healthy.push(member);
                continue;
            }
        };
        let finding = |action| Finding {
            member,
            cause: describe(member, &symptom, facts.machines, facts.evidence),
            action,
            is_of_node: symptom.is_of_node(),
        };
        if at <= now {
            due.push(finding(Action::Postpone));
            continue;
        }
        let own_at = match own_verdict(facts, policy, member) {
            Verdict::Unhealthy { due, .. } => due,
            _ => at,
        };
        let starting_until = starting_until(member, facts.join_timeout);
        if own_at <= now {
            plan.wake_by(at);
            plan.findings.push(finding(Action::Postpone));
            restarted.get_or_insert_with(|| timeout_restarted(facts.check, member, since, at));
        } else if matches!(symptom, Symptom::NoNode(_) | Symptom::UnderRepair(..)) {
            // Every Machine starts without a Node, and a repair reports for itself.
            plan.wake_by(own_at);
        } else if starting_until > now {
            plan.wake_by(own_at.min(starting_until));
        } else {
            plan.wake_by(own_at);
            plan.findings.push(finding(Action::Watch));
        }
    }
    (due, restarted)
}

fn timeout_restarted(
    check: &MachineHealthCheck,
    member: &Member,
    since: Timestamp,
    until: Timestamp,
) -> Condition {
    let message = format!(
        "{} has until {until:.0} to recover. Timeouts began again at {since:.0}, after the operator \
         was not running, the API server did not answer, or too many Nodes were down",
        member.name()
    );
    outage_hold(check, TIMEOUT_RESTARTED, &message)
}

/// During a mass failure, postpones the remediations for which the next round has no room.
fn pace(
    facts: &Facts<'_, '_>,
    health: &Health<'_>,
    outage: &mut Outage,
    plan: &mut Plan<'_>,
) -> Option<Condition> {
    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    for finding in &mut plan.findings {
        let acts = finding.action.is_disruptive() || finding.action == Action::RequestRemediation;
        if acts && finding.is_of_node && outage.needs_round(finding.member) {
            let owner = owner_of(finding.member);
            by_owner.entry(owner).or_default().push(finding);
        }
    }
    let mut is_held = false;
    for (owner, findings) in by_owner {
        let due = findings.iter().map(|it| it.member);
        let size = outage.begin_round(owner, due, health, facts.now);
        for finding in findings.into_iter().skip(size) {
            (finding.action, is_held) = (Action::Postpone, true);
        }
    }
    is_held.then(|| {
        let message = format!(
            "Many Nodes went down at once, so they are remediated a few at a time. The other {} wait \
             until {} or as many new Machines have a ready Node",
            outage.down,
            outage.awaited(),
        );
        outage_hold(facts.check, MASS_FAILURE, &message)
    })
}

fn outage_hold(check: &MachineHealthCheck, reason: &str, message: &str) -> Condition {
    let command = fleet::annotate_command(check, &format!("{}=true", outage::OVERRIDE_ANNOTATION));
    let message = format!("{message}. To go on now: {command}");
    Condition::no(REMEDIATION_ALLOWED, Severity::Warning, reason, message)
}

/// Every kubelet is not ready for its first moments.
fn starting_until(member: &Member, join_timeout: Duration) -> Timestamp {
    let node = member.node.as_ref().filter(|it| !node::is_unreachable(it));
    let created = node.and_then(|it| it.creation_timestamp());
    created.map_or(Timestamp::MIN, |time| cloud::after(time.0, join_timeout))
}

/// Chooses an action for each finding that is due. The condition tells of the first postponed.
fn remediate<'a>(
    facts: &Facts<'a, '_>,
    remediation: &Remediation,
    backoff: &Backoff,
    due: Vec<Finding<'a>>,
    plan: &mut Plan<'a>,
) -> Option<Condition> {
    let mut first_postponed = None;
    for mut finding in due {
        let member = finding.member;
        let mut postpone = |reason, why: String| {
            let message = format!(
                "{} is not replaced {why}. It is unhealthy: {}",
                member.name(),
                finding.cause
            );
            first_postponed.get_or_insert(Condition::no(
                REMEDIATION_ALLOWED,
                Severity::Warning,
                reason,
                message,
            ));
            Action::Postpone
        };
        let remedy = remediation.remedy(member, facts.now);
        finding.action = if facts.check.spec.remediation_template.is_some() {
            Action::RequestRemediation
        } else if remedy == Remedy::AwaitMaintenance {
            let why =
                "or rebooted while its server is locked, migrating, paused, shelved or in rescue";
            postpone("ServerInMaintenance", why.to_owned())
        } else if let Remedy::Exhausted(until) = remedy {
            until.into_iter().for_each(|time| plan.wake_by(time));
            let why = format!(
                "because the annotation {} allows only reboots",
                names::REMEDIATION_ANNOTATION
            );
            postpone("ReplacementDisabled", why)
        } else if remedy == Remedy::Replace && member.machine.controller().is_none() {
            Action::Skip
        } else if member.is_control_plane()
            && !control_plane_can_spare(member, facts.machines, plan)
        {
            let why = "until most of the control plane is ready and none of it is being deleted";
            postpone("ControlPlaneAtRisk", why.to_owned())
        } else if let Some((rounds, until)) = backoff.holds(member) {
            plan.wake_by(until);
            postpone(
                BACKING_OFF,
                format!("before {until}, since {rounds} rounds of replacement have not helped"),
            )
        } else if let Remedy::Repair(kind) = remedy {
            Action::Repair(kind)
        } else {
            Action::Delete
        };
        plan.findings.push(finding);
    }
    first_postponed
}

/// Replacing a member is no cure for etcd without a quorum, and destroys a copy of its data.
fn control_plane_can_spare(member: &Member, machines: &[Member], plan: &Plan<'_>) -> bool {
    let others = machines
        .iter()
        .filter(|it| it.is_control_plane() && it.name() != member.name())
        .collect_vec();
    let ready = others.iter().filter(|it| it.is_ready()).count();
    ready * 2 > others.len() + 1
        && !others.iter().any(|it| it.machine.is_deleting())
        && !plan.disrupted().any(Member::is_control_plane)
}
