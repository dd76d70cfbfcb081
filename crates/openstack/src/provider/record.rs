//! What is stored of a Machine's resources. The keys keep the spelling of format 1.

use cloud::lifecycle::{self, Applied};
use cloud::{Error, ServerRecord};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::resources::member::record::Pools;
use super::resources::{Found, Kind, Resource};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    #[serde(flatten)]
    pub server: ServerRecord,
    /// Ports are in the order of the server's interfaces.
    #[serde(rename = "parts", skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Resource>,
    /// Identifies the spec that the resources were named for. Empty if they were adopted.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub spec_digest: String,
    /// The image of the root volume, which Nova does not show.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub root_image: String,
    /// 0 for the spec's own zone and flavor, else the number of the fallback.
    #[serde(skip_serializing_if = "is_default")]
    pub placement: usize,
    #[serde(rename = "isScrapped", skip_serializing_if = "is_default")]
    pub progress: Progress,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota_refusal: Option<QuotaRefusal>,
    #[serde(rename = "needsSurvey", skip_serializing_if = "is_default")]
    pub discovery: Discovery,
    /// A create was given up on, so a resource that is not recorded could exist after all.
    #[serde(rename = "mayHaveStrays", skip_serializing_if = "is_default")]
    pub may_have_untracked: bool,
    /// The IDs of resources that have to stay behind, although they have the Machine's mark.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<String>,
    /// Another provider's unused volumes were recorded. One that is then kept is not taken again.
    #[serde(rename = "hasGatheredVolumes", skip_serializing_if = "is_default")]
    pub has_adopted_volumes: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub pools: Pools,
    /// The user's own floating IP, which is detached when the spec no longer names it.
    #[serde(rename = "borrowedIP", skip_serializing_if = "Option::is_none")]
    pub borrowed_ip: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_busy_since: Option<Timestamp>,
    /// The server lacked its tags, and they were sent once more.
    #[serde(skip_serializing_if = "is_default")]
    pub was_tagged_again: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
}

/// An enum that format 1 stores as `false` or `true`.
macro_rules! stored_as_bool {
    ($(#[$doc:meta])* $name:ident { $no:ident, $yes:ident }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(from = "bool", into = "bool")]
        pub(in crate::provider) enum $name {
            #[default]
            $no,
            $yes,
        }

        impl From<bool> for $name {
            fn from(stored: bool) -> Self {
                if stored { Self::$yes } else { Self::$no }
            }
        }

        impl From<$name> for bool {
            fn from(value: $name) -> Self {
                value == $name::$yes
            }
        }
    };
}
pub(super) use stored_as_bool;

stored_as_bool! {
    /// During a rollback, everything that was made is removed before the next attempt.
    Progress { Forward, RollingBack }
}

stored_as_bool! {
    /// Whether the resources of an adopted server have been recorded.
    Discovery { Done, Pending }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QuotaRefusal {
    pub message: String,
    #[serde(rename = "requestID", default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    pub retry_at: Timestamp,
}

impl lifecycle::Record for Record {
    fn server(&mut self) -> &mut ServerRecord {
        &mut self.server
    }

    fn has_begun(&self) -> bool {
        !is_default(self)
    }

    fn roll_back(&mut self) {
        self.progress = Progress::RollingBack;
    }

    fn is_rolling_back(&self) -> bool {
        self.progress == Progress::RollingBack
    }
}

impl Record {
    pub(super) fn resource(&self, kind: Kind, name: &str) -> Option<&Resource> {
        (self.resources.iter()).find(|it| it.kind == kind && it.name == name)
    }

    pub(super) fn resource_mut(&mut self, kind: Kind, name: &str) -> Option<&mut Resource> {
        (self.resources.iter_mut()).find(|it| it.kind == kind && it.name == name)
    }

    pub(super) fn resource_by_id(&mut self, id: &str) -> Option<&mut Resource> {
        self.resources.iter_mut().find(|it| it.id() == Some(id))
    }

    pub(super) fn ids(&self, kind: Kind) -> Vec<String> {
        let of_kind = self.resources.iter().filter(|it| it.kind == kind);
        of_kind.filter_map(Resource::id).map(Into::into).collect()
    }

    /// Records a resource that exists, unless it is recorded already.
    pub(super) fn adopt(&mut self, found: &Found) {
        if self.resource_by_id(&found.id).is_none() {
            self.resources.push(found.to_resource());
        }
    }

    pub(super) fn forget(&mut self, id: &str) {
        self.resources.retain(|it| it.id() != Some(id));
    }

    /// Like [`Self::forget`], for one that still exists.
    pub(super) fn keep(&mut self, id: &str) {
        self.forget(id);
        self.kept.push(id.to_owned());
    }

    /// A Machine that waits for quota holds nothing meanwhile.
    pub(super) fn refused_by_quota(&mut self, error: &Error, retry_at: Timestamp) {
        self.progress = Progress::RollingBack;
        self.quota_refusal = Some(QuotaRefusal {
            message: error.message.clone(),
            request_id: error.request_id.clone(),
            retry_at,
        });
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For fuzzing: the record as it would be stored again.
pub fn reopen_record(stored: &serde_json::Value) -> Option<serde_json::Value> {
    let record = <Record as lifecycle::Record>::open(Some(stored));
    record.as_ref().map(lifecycle::Record::to_value).ok()
}

#[cfg(test)]
mod tests {
    use cloud::lifecycle::Record as _;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    /// The first has every key.
    fn format_1() -> Vec<Value> {
        let file = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../tests/format-1/openstack-records.json"
        );
        serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
    }

    #[test]
    fn format_1_opens_whole() {
        for stored in format_1() {
            assert_eq!(Record::open(Some(&stored)).unwrap().to_value(), stored);
        }
    }

    #[test]
    fn a_record_that_cannot_be_trusted_is_not_taken_for_an_empty_one() {
        for (stored, cause) in [
            (json!({"version": 2}), "later release"),
            (json!({"parts": 3}), "damaged"),
        ] {
            assert!(
                Record::open(Some(&stored))
                    .unwrap_err()
                    .message
                    .contains(cause)
            );
        }
    }

    proptest! {
        #[test]
        fn damage_is_refused_or_survives_being_stored(
            pointer in "(/(version|scope|server(/id|/attempt)?|deletion(/lastRequest)?|parts(/1(/kind|/open|/settlesAt)?)?|placement|quotaRefusal(/retryAt)?|pools(/members(/0(/port|/exit|/drainTimeout/secs)?)?)?))?",
            value in r#"null|true|-?[1-9][0-9]{0,20}|"[a-z]{0,3}"|"[0-9]{4}-01-02T03:04:05Z"|\[(null|1|\{\})?\]|\{\}"#,
        ) {
            let mut stored = format_1().remove(0);
            *stored.pointer_mut(&pointer).unwrap() = value.parse().unwrap();
            if let Ok(record) = Record::open(Some(&stored)) {
                prop_assert_eq!(Record::open(Some(&record.to_value())), Ok(record));
            }
        }
    }
}
