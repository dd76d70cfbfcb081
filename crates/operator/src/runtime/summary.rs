//! The conditions `Reconciling` and `Stalled`, which sum up the others for kstatus, and so for Flux
//! and Helm. No I/O.
//!
//! They follow from the rest of the object, and the store puts them into each write of a status.
//! So they need no write of their own. An object that is as it should be has neither.

use api::condition::{
    self, CREATES_ALLOWED, DRAINABLE, DRAINED, INSTANCE_READY, MACHINES_READY, NODE_JOINED,
    NODE_LINKED, PAUSED, RECONCILING, REMEDIATION_ALLOWED, REMEDIATION_REQUEST_AVAILABLE,
    REMEDIATION_TEMPLATE_AVAILABLE, REPAIRED, SPEC_APPLIED, STALLED, TERMINABLE, UP_TO_DATE,
};
use api::node_pool::{NODES_READY, READY};
use api::{
    Condition, ConditionStatus, Machine, MachineHealthCheck, MachineSet, NodePool, Phase, Severity,
};
use cloud::Reason;
use jiff::Timestamp;

use crate::rebuild::REBUILT;
use crate::rollout::{self, PROGRESSING};

/// Why an object is not yet as its spec says.
#[derive(Debug, PartialEq)]
struct Cause {
    /// Waiting is unlikely to help.
    is_stalled: bool,
    reason: Option<String>,
    message: Option<String>,
}

impl Cause {
    fn of(condition: &Condition, is_stalled: bool) -> Self {
        Self {
            is_stalled,
            reason: condition.reason.clone(),
            message: condition.message.clone(),
        }
    }

    fn waiting(reason: &str, message: &str) -> Self {
        Self {
            is_stalled: false,
            reason: Some(reason.to_owned()),
            message: Some(message.to_owned()),
        }
    }
}

pub(super) fn machine(machine: &mut Machine, now: Timestamp) {
    // Another controller is in charge of its conditions.
    if machine.condition(PAUSED).is_some_and(Condition::is_true) {
        return;
    }
    let cause = machine_cause(machine);
    if let Some(status) = &mut machine.status {
        show(&mut status.conditions, cause, now);
    }
}

fn machine_cause(machine: &Machine) -> Option<Cause> {
    let waiting_for = |types: &[&str]| {
        let first = unmet(machine.conditions(), types).next();
        first.map(|it| Cause::of(it, false))
    };
    let ready = machine.condition(INSTANCE_READY);
    match machine.phase() {
        Some(Phase::Failed) => {
            let reason = (machine.status.as_ref()?.error_reason.clone())
                .or(ready.and_then(|it| it.reason.clone()));
            Some(Cause {
                is_stalled: true,
                reason,
                message: machine.error_message().map(str::to_owned),
            })
        }
        // It may be another provider's, whose changes would leave the summary behind.
        _ if ready.is_none() => None,
        Some(Phase::Deleting) => waiting_for(&[DRAINABLE, DRAINED, TERMINABLE, INSTANCE_READY])
            .or(Some(Cause::waiting("Deleting", "it is being deleted"))),
        phase => waiting_for(&[REPAIRED, REBUILT, INSTANCE_READY, NODE_LINKED, NODE_JOINED])
            .or_else(|| {
                let unapplied = unmet(machine.conditions(), &[SPEC_APPLIED]).next();
                unapplied.map(|it| Cause::of(it, true))
            })
            .or_else(|| {
                let message = "the server is up, and its Node has not joined";
                (phase != Some(Phase::Running)).then(|| Cause::waiting("WaitingToJoin", message))
            }),
    }
}

pub(super) fn machine_set(set: &mut MachineSet, now: Timestamp) {
    let (has_rollout, generation) = (rollout::is_enabled(set), set.metadata.generation);
    if let Some(status) = &mut set.status {
        let types = [UP_TO_DATE, CREATES_ALLOWED, MACHINES_READY];
        let mut cause = gravest(&status.conditions, &types);
        if has_rollout {
            cause = unless_outdated(cause, &status.conditions, generation);
        }
        show(&mut status.conditions, cause, now);
    }
}

pub(super) fn node_pool(pool: &mut NodePool, now: Timestamp) {
    if let Some(status) = &mut pool.status {
        let cause = gravest(&status.conditions, &[READY, UP_TO_DATE, NODES_READY]);
        let cause = unless_outdated(cause, &status.conditions, pool.metadata.generation);
        show(&mut status.conditions, cause, now);
    }
}

/// A check that holds remediation back is doing its job, so only an error counts.
pub(super) fn health_check(check: &mut MachineHealthCheck, now: Timestamp) {
    if let Some(status) = &mut check.status {
        let types = [
            REMEDIATION_ALLOWED,
            REMEDIATION_TEMPLATE_AVAILABLE,
            REMEDIATION_REQUEST_AVAILABLE,
        ];
        let error = unmet(&status.conditions, &types).find(|it| is_error(it));
        let cause = error.map(|it| Cause::of(it, true));
        show(&mut status.conditions, cause, now);
    }
}

fn is_error(condition: &Condition) -> bool {
    condition.severity == Some(Severity::Error)
}

fn unmet<'a>(
    conditions: &'a [Condition],
    types: &'a [&str],
) -> impl Iterator<Item = &'a Condition> {
    let present = (types.iter()).filter_map(|type_| condition::find(conditions, type_));
    present.filter(|it| !it.is_true())
}

fn gravest(conditions: &[Condition], types: &[&str]) -> Option<Cause> {
    let first = |test: fn(&Condition) -> bool| unmet(conditions, types).find(|it| test(it));
    // A rollout that is under way may be the very edit that mends what the warning is about.
    let is_rolling = unmet(conditions, &[UP_TO_DATE]).any(|it| it.has_reason(PROGRESSING));
    let warning = first(|it| it.severity == Some(Severity::Warning)).filter(|_| !is_rolling);
    let stall = (first(is_error).or(warning)).map(|it| Cause::of(it, !is_outage(it)));
    stall.or(first(|_| true).map(|it| Cause::of(it, false)))
}

fn is_outage(condition: &Condition) -> bool {
    [Reason::CloudUnavailable, Reason::Throttled]
        .iter()
        .any(|it| condition.has_reason(&it.name()))
}

/// `UpToDate` may follow `observedGeneration` by a write. Meanwhile a new template must not look
/// rolled out, nor a mended one stalled.
fn unless_outdated(
    cause: Option<Cause>,
    conditions: &[Condition],
    generation: Option<i64>,
) -> Option<Cause> {
    // OpenShift's CRDs drop the condition's generation.
    let is_current = condition::find(conditions, UP_TO_DATE)
        .is_some_and(|it| it.observed_generation.is_none() || it.observed_generation == generation);
    if is_current {
        return cause;
    }
    // While the spec is invalid, no new `UpToDate` may come.
    let error = unmet(conditions, &[READY, MACHINES_READY]).find(|it| is_error(it));
    let message = "the Machines have not yet been compared with the template";
    Some(error.map_or(Cause::waiting(PROGRESSING, message), |it| {
        Cause::of(it, true)
    }))
}

/// `Reconciling` keeps the cause while it is `False`, since `kubectl get` can show only one condition.
fn show(conditions: &mut Vec<Condition>, cause: Option<Cause>, now: Timestamp) {
    let Some(cause) = cause else {
        condition::remove(conditions, RECONCILING);
        return condition::remove(conditions, STALLED);
    };
    let with_cause = |type_| Condition {
        reason: cause.reason.clone(),
        message: cause.message.clone(),
        ..Condition::yes(type_)
    };
    let mut reconciling = with_cause(RECONCILING);
    if cause.is_stalled {
        reconciling.status = ConditionStatus::False;
        condition::set(conditions, with_cause(STALLED), now);
    } else {
        condition::remove(conditions, STALLED);
    }
    condition::set(conditions, reconciling, now);
}

#[cfg(test)]
mod tests {
    use serde::Serialize;
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    /// Each is `Type=Status`, and then perhaps a reason, a severity and a generation.
    fn conditions(all: &[&str]) -> Value {
        let one = |text: &&str| {
            let words = Vec::from_iter(text.split(['=', ' ']));
            json!({
                "type": words[0], "status": words[1], "reason": words.get(2), "severity": words.get(3),
                "observedGeneration": words.get(4).map(|it| it.parse::<i64>().unwrap()),
                "lastTransitionTime": Timestamp::UNIX_EPOCH,
            })
        };
        all.iter().map(one).collect()
    }

    /// The summary's true condition and its reason. A later look must change nothing.
    fn summed_up<K: DeserializeOwned + Serialize>(
        sum: fn(&mut K, Timestamp),
        raw: Value,
    ) -> String {
        let mut object: K = serde_json::from_value(raw).unwrap();
        let [first, second] = [1, 2].map(|second| {
            sum(&mut object, Timestamp::from_second(second).unwrap());
            json!(object)
        });
        assert_eq!(first, second);
        let all = first["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        all.filter(|it| {
            it["status"] == "True" && (it["type"] == RECONCILING || it["type"] == STALLED)
        })
        .map(|it| format!("{} {}", it["type"], it["reason"]).replace('"', ""))
        .collect()
    }

    #[test]
    fn a_machine_is_reconciling_until_it_runs() {
        const UP: &str = "InstanceReady=True";
        #[rustfmt::skip]
        let cases: [(_, &[_], _); 10] = [
            ("Provisioning", &["InstanceReady=False WaitingForQuota Warning"], "Reconciling WaitingForQuota"),
            ("Provisioned", &[UP], "Reconciling WaitingToJoin"),
            ("Provisioned", &[UP, "NodeJoined=False JoinOverdue"], "Reconciling JoinOverdue"),
            ("Running", &[UP, "Drainable=False HookPresent", "Reconciling=True Old", "Stalled=True Old"], ""),
            ("Running", &[UP, "SpecApplied=False NeedsNewServer"], "Stalled NeedsNewServer"),
            ("Failed", &["InstanceReady=False InstanceMissing", "Reconciling=True Old"], "Stalled InstanceMissing"),
            ("Deleting", &[UP, "Drained=False EvictionRefused"], "Reconciling EvictionRefused"),
            ("Deleting", &[UP], "Reconciling Deleting"),
            ("Provisioned", &[], ""),
            ("Provisioned", &[UP, "Paused=True"], ""),
        ];
        for (phase, given, expected) in cases {
            let raw = json!({"status": {"phase": phase, "conditions": conditions(given)}});
            assert_eq!(summed_up(machine, raw), expected, "{phase} {given:?}");
        }
    }

    #[test]
    fn a_set_with_a_rollout_is_judged_only_by_a_current_condition() {
        const WHOLE: &str = "MachinesReady=True";
        #[rustfmt::skip]
        let cases: [(_, &[_], _); 11] = [
            (true, &["MachinesReady=False Failed Warning", "UpToDate=False Progressing Info 2"], "Reconciling Progressing"),
            (false, &["MachinesReady=False CloudUnavailable Error"], "Reconciling CloudUnavailable"),
            (false, &[WHOLE], ""),
            (false, &["MachinesReady=False Booting Info"], "Reconciling Booting"),
            (false, &["MachinesReady=False Failed Warning"], "Stalled Failed"),
            (true, &[WHOLE, "UpToDate=True - Info 2"], ""),
            (true, &[WHOLE, "UpToDate=True - Info 1"], "Reconciling Progressing"),
            (true, &[WHOLE, "UpToDate=False Stalled Warning 1"], "Reconciling Progressing"),
            (true, &["MachinesReady=False Booting Info", "UpToDate=False Stalled Warning 2"], "Stalled Stalled"),
            (true, &["MachinesReady=False InvalidConfiguration Error"], "Stalled InvalidConfiguration"),
            // As on OpenShift.
            (true, &["UpToDate=True"], ""),
        ];
        for (has_rollout, given, expected) in cases {
            let annotations =
                has_rollout.then(|| json!({"machinewright/rollout": "RollingUpdate"}));
            let raw = json!({
                "metadata": {"generation": 2, "annotations": annotations},
                "status": {"conditions": conditions(given)},
            });
            assert_eq!(summed_up(machine_set, raw), expected, "{given:?}");
        }
    }

    #[test]
    fn a_health_check_is_stalled_only_by_an_error() {
        for (given, expected) in [
            ("RemediationAllowed=False TooManyUnhealthy Warning", ""),
            ("RemediationAllowed=False Invalid Error", "Stalled Invalid"),
        ] {
            let raw = json!({"status": {"conditions": conditions(&[given])}});
            assert_eq!(summed_up(health_check, raw), expected);
        }
    }
}
