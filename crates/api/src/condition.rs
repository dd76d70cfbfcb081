//! Conditions, as all our kinds carry them, and the names of their types.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema;

// On any kind, as kstatus defines them. Both are absent from an object that is as it should be.
/// True while the object is on its way. False beside [`STALLED`].
pub const RECONCILING: &str = "Reconciling";
/// True while waiting is unlikely to help. It is also a reason of [`UP_TO_DATE`].
pub const STALLED: &str = "Stalled";

// On a Machine.
pub const DRAINABLE: &str = "Drainable";
pub const DRAINED: &str = "Drained";
pub const INSTANCE_EXISTS: &str = "InstanceExists";
/// False, with the cause, for as long as a Machine waits for its server or has trouble with it.
pub const INSTANCE_READY: &str = "InstanceReady";
/// Present, and False, only while a server that is up is late to join.
pub const NODE_JOINED: &str = "NodeJoined";
/// Present, and False, only while something is wrong between the Machine and its Node.
pub const NODE_LINKED: &str = "NodeLinked";
pub const PAUSED: &str = "Paused";
/// Present, and False, only while a health check has the server rebooted or fenced.
pub const REPAIRED: &str = "Repaired";
/// Present, and False, only while the provider spec has an edit that the server cannot follow.
pub const SPEC_APPLIED: &str = "SpecApplied";
pub const TERMINABLE: &str = "Terminable";

// On a MachineSet.
/// Present, and False, only while a set holds creates back.
pub const CREATES_ALLOWED: &str = "CreatesAllowed";
/// False, with the cause, for as long as a set has fewer available Machines than it asks for.
pub const MACHINES_READY: &str = "MachinesReady";
/// False during a rolling replacement.
pub const UP_TO_DATE: &str = "UpToDate";

// On a MachineHealthCheck.
pub const REMEDIATION_ALLOWED: &str = "RemediationAllowed";
pub const REMEDIATION_REQUEST_AVAILABLE: &str = "ExternalRemediationRequestAvailable";
pub const REMEDIATION_TEMPLATE_AVAILABLE: &str = "ExternalRemediationTemplateAvailable";

/// The reason of a condition that only an edit can mend.
pub const INVALID_CONFIGURATION: &str = "InvalidConfiguration";

// The reasons of holds that have a metric.
pub const BACKING_OFF: &str = "BackingOff";
pub const MASS_FAILURE: &str = "MassFailure";
pub const TIMEOUT_RESTARTED: &str = "TimeoutRestarted";
pub const TOO_MANY_PENDING: &str = "TooManyPending";
pub const WAITING_FOR_DELETION: &str = "WaitingForDeletion";

/// One observation about an object.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What was observed, in CamelCase.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    #[schemars(with = "String")]
    pub status: ConditionStatus,
    /// How much a False status matters: Error, Warning or Info.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub severity: Option<Severity>,
    /// The cause, in CamelCase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The generation that was observed. Only UpToDate and a NodePool's conditions give it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status or its cause last changed.
    #[schemars(schema_with = "schema::time")]
    pub last_transition_time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
    /// Another writer's, kept as it is.
    #[serde(untagged)]
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Severity {
    Error,
    Warning,
    Info,
    /// Another writer's, kept as it is.
    #[serde(untagged)]
    Other(String),
}

/// The constructors leave the time to [`set`].
impl Condition {
    pub fn yes(type_: &str) -> Self {
        Self {
            type_: type_.to_owned(),
            status: ConditionStatus::True,
            severity: None,
            reason: None,
            message: None,
            observed_generation: None,
            last_transition_time: Timestamp::UNIX_EPOCH,
        }
    }

    pub fn no(type_: &str, severity: Severity, reason: &str, message: impl Into<String>) -> Self {
        Self {
            status: ConditionStatus::False,
            severity: Some(severity),
            reason: Some(reason.to_owned()),
            ..Self::yes(type_).with_message(message)
        }
    }

    pub fn unknown(type_: &str, reason: &str, message: impl Into<String>) -> Self {
        Self {
            status: ConditionStatus::Unknown,
            reason: Some(reason.to_owned()),
            ..Self::yes(type_).with_message(message)
        }
    }

    #[must_use]
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into()).filter(|message| !message.is_empty());
        self
    }

    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    pub fn is_false(&self) -> bool {
        self.status == ConditionStatus::False
    }

    pub fn has_reason(&self, reason: &str) -> bool {
        self.reason.as_deref() == Some(reason)
    }
}

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|it| it.type_ == type_)
}

/// Puts `condition` into a list sorted by type, and tells whether that changed the list.
/// The time moves only with the status, severity, reason or message.
pub fn set(conditions: &mut Vec<Condition>, mut condition: Condition, now: Timestamp) -> bool {
    if let Some(old) = find(conditions, &condition.type_) {
        condition.last_transition_time = old.last_transition_time;
        if *old == condition {
            return false;
        }
    }
    condition.last_transition_time = whole_seconds(now);
    remove(conditions, &condition.type_);
    conditions.push(condition);
    conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
    true
}

pub fn remove(conditions: &mut Vec<Condition>, type_: &str) {
    conditions.retain(|it| it.type_ != type_);
}

/// Other clients write times back without fractions, which would look like a change.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::new(second, 500).unwrap()
    }

    #[test]
    fn the_time_moves_only_with_the_cause() {
        let booting = |message| Condition::no(INSTANCE_READY, Severity::Info, "Booting", message);
        let mut list = Vec::new();
        for (second, condition, changed, stamp) in [
            (1, booting("a"), true, 1),
            (2, booting("a"), false, 1),
            (3, booting("b"), true, 3),
            (4, Condition::yes(INSTANCE_READY), true, 4),
        ] {
            assert_eq!(set(&mut list, condition, at(second)), changed);
            assert_eq!(list.len(), 1);
            assert_eq!(
                list[0].last_transition_time,
                Timestamp::from_second(stamp).unwrap()
            );
        }
    }

    #[test]
    fn the_list_stays_sorted() {
        let mut list = Vec::new();
        for type_ in [TERMINABLE, DRAINABLE, INSTANCE_EXISTS] {
            set(&mut list, Condition::yes(type_), at(0));
        }
        let types: Vec<_> = list.iter().map(|it| it.type_.as_str()).collect();
        assert_eq!(types, [DRAINABLE, INSTANCE_EXISTS, TERMINABLE]);
    }

    #[test]
    fn foreign_values_survive_a_round_trip() {
        let stored = json!({
            "type": "X", "status": "Maybe", "severity": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let condition: Condition = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(condition), stored);
    }
}
