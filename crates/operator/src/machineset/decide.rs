//! What a set does next, and what its status says.

use std::collections::HashSet;

use api::{
    Condition, InvalidSet, Machine, MachineSet, MachineSetStatus, MachineSpec, Severity, condition,
};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use super::holds::{Allowance, Limits, allowance};
use super::names;
use super::scaling::{Scaling, scaling};
use crate::fleet::{Member, Obstacle, candidate};

/// Changes in one pass over a small set. The next pass reads `replicas` again, so a mistyped
/// number can be undone.
const BURST: usize = 63;

#[derive(Debug)]
pub(super) enum Step<'a> {
    Rest,
    /// Membership is settled before anything is counted on it.
    Claim {
        adopt: Vec<&'a Member>,
        release: Vec<&'a Member>,
    },
    Create(Vec<String>),
    Delete(Vec<&'a Member>),
}

#[derive(Debug)]
pub(super) struct Decision<'a> {
    pub(super) step: Step<'a>,
    /// When a member becomes available, or a create is due, by the passing of time alone.
    pub(super) wake_at: Option<Timestamp>,
    /// The first serial number whose Machine has not been seen.
    pub(super) serial: u64,
    pub(super) allowance: Allowance,
    members: Vec<&'a Member>,
    missing: usize,
    selector: String,
}

/// `machines` are all those of the set's namespace.
pub(super) fn decide<'a>(
    set: &MachineSet,
    machines: &'a [Member],
    limits: Limits,
    now: Timestamp,
) -> Result<Decision<'a>, InvalidSet> {
    let Scaling {
        members,
        adopt,
        release,
        creates: missing,
        mut deletes,
    } = scaling(set, machines)?;
    // Each pass that changes anything lists the members first, so a large set takes larger steps.
    let burst = BURST.max(members.len() / 2);
    let is_candidate =
        |it: &&Member| candidate::set_name(&it.machine) == set.metadata.name.as_deref();
    let candidates = machines.iter().filter(is_candidate).collect_vec();
    let is_deleting = |it: &&Member| it.machine.is_deleting() && it.machine.is_controlled_by(set);
    let deleting = machines.iter().filter(is_deleting).count();
    let allowance = allowance(set, &members, &candidates, deleting, burst, limits, now)?;
    let taken: HashSet<_> = machines.iter().map(Member::name).collect();
    let mut free = names::upcoming(set)
        .filter(|(_, name)| !taken.contains(name.as_str()))
        .peekable();
    let serial = free.peek().map_or(0, |(serial, _)| *serial);
    let step = if !adopt.is_empty() || !release.is_empty() {
        Step::Claim { adopt, release }
    } else if allowance.creates > 0 {
        Step::Create(free.take(allowance.creates).map(|(_, name)| name).collect())
    } else if !deletes.is_empty() {
        deletes.truncate(burst);
        Step::Delete(deletes)
    } else {
        Step::Rest
    };
    let available_at = members.iter().filter_map(|it| it.available_at(set));
    let wake_at = available_at
        .filter(|time| *time > now)
        .chain(allowance.wake_at)
        .min();
    Ok(Decision {
        step,
        wake_at,
        serial,
        allowance,
        members,
        missing,
        selector: set.selector()?.to_string(),
    })
}

/// Whether the set had all its Machines when it was last counted, so that a new one replaces one.
pub(super) fn was_complete(set: &MachineSet) -> bool {
    let counted = set.status.as_ref().and_then(|status| status.replicas);
    counted
        .and_then(|count| usize::try_from(count).ok())
        .zip(set.replicas().ok())
        .is_some_and(|(counted, wanted)| counted >= wanted)
}

impl Decision<'_> {
    /// `refusal` is why this pass could not carry out its step.
    pub(super) fn status(
        &self,
        set: &MachineSet,
        refusal: Option<&str>,
        now: Timestamp,
    ) -> MachineSetStatus {
        let count = |test: &dyn Fn(&Member) -> bool| {
            i32::try_from(self.members.iter().filter(|it| test(it)).count()).unwrap_or(i32::MAX)
        };
        let wanted_labels = &set.spec.template.metadata.labels;
        let mut status = MachineSetStatus {
            replicas: Some(count(&|_| true)),
            fully_labeled_replicas: count(&|it| {
                wanted_labels
                    .iter()
                    .all(|(key, value)| it.machine.labels().get(key) == Some(value))
            }),
            ready_replicas: count(&Member::is_ready),
            available_replicas: count(&|it| it.is_available(set, now)),
            label_selector: Some(self.selector.clone()),
            error_reason: None,
            error_message: None,
            ..observed(set)
        };
        condition::set(
            &mut status.conditions,
            self.readiness(set, refusal, now),
            now,
        );
        match self.allowance.hold.clone() {
            Some(hold) => drop(condition::set(&mut status.conditions, hold, now)),
            None => condition::remove(&mut status.conditions, condition::CREATES_ALLOWED),
        }
        status
    }

    fn readiness(&self, set: &MachineSet, refusal: Option<&str>, now: Timestamp) -> Condition {
        let unavailable = self.members.iter().filter(|it| !it.is_available(set, now));
        let held = (self.allowance.hold.as_ref()).map(|_| "see the condition CreatesAllowed");
        let obstacles = unavailable
            .map(|it| {
                it.obstacle()
                    .unwrap_or(Obstacle::new("WaitingOutMinReadySeconds", None))
            })
            .map(|obstacle| (obstacle, 1))
            .chain([(Obstacle::new("NotCreated", refusal.or(held)), self.missing)]);
        let has_error = refusal.is_some() || self.members.iter().any(|it| it.has_failed());
        let severity = if has_error {
            Severity::Warning
        } else {
            Severity::Info
        };
        match Obstacle::summary(obstacles) {
            Some((reason, message)) => {
                Condition::no(condition::MACHINES_READY, severity, &reason, message)
            }
            None => Condition::yes(condition::MACHINES_READY),
        }
    }
}

/// The counts stay as they were, since nothing can be counted.
pub(super) fn invalid_status(
    set: &MachineSet,
    problem: &InvalidSet,
    now: Timestamp,
) -> MachineSetStatus {
    let mut status = MachineSetStatus {
        error_reason: Some(condition::INVALID_CONFIGURATION.to_owned()),
        error_message: Some(problem.to_string()),
        ..observed(set)
    };
    let invalid = Condition::no(
        condition::MACHINES_READY,
        Severity::Error,
        condition::INVALID_CONFIGURATION,
        problem.to_string(),
    );
    condition::set(&mut status.conditions, invalid, now);
    condition::remove(&mut status.conditions, condition::CREATES_ALLOWED);
    status
}

fn observed(set: &MachineSet) -> MachineSetStatus {
    MachineSetStatus {
        observed_generation: set.metadata.generation.unwrap_or_default(),
        ..set.status.clone().unwrap_or_default()
    }
}

/// The member of this name that a set would create.
pub fn new_machine(set: &MachineSet, name: &str) -> Machine {
    let template = set.spec.template.clone();
    Machine {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            generate_name: Some(format!("{}-", set.name_any())),
            namespace: set.namespace(),
            labels: Some(template.metadata.labels),
            annotations: Some(template.metadata.annotations),
            owner_references: Some(Vec::from_iter(owner(set))),
            ..ObjectMeta::default()
        },
        // One server cannot belong to every member.
        spec: MachineSpec {
            provider_id: None,
            ..template.spec
        },
        status: None,
    }
}

pub(crate) fn owner(set: &MachineSet) -> Option<OwnerReference> {
    Some(OwnerReference {
        block_owner_deletion: Some(true),
        ..set.controller_owner_ref(&())?
    })
}
