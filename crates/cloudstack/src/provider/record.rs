//! What a Machine's status remembers of CloudStack. It is enough to delete everything.

use cloud::ServerRecord;
use cloud::lifecycle::{self, Applied};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The keys keep the spelling of format 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    #[serde(rename = "tenure")]
    pub server: ServerRecord,
    /// Without one, the VM is the account's own.
    #[serde(default, rename = "projectID", skip_serializing_if = "Option::is_none")]
    pub project_id: Option<String>,
    /// Kept until the VM has booted, since only the job knows why a deploy failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deploy_job: Option<String>,
    /// The cloud's words for a deploy that it broke off before there was a job. That may leave a VM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deploy_error: Option<String>,
    /// Set from before the deploy, if that asks for a data disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_disk: Option<DataDisk>,
    /// The latest job that tags or destroys.
    #[serde(default, rename = "chore", skip_serializing_if = "Option::is_none")]
    pub last_job: Option<StartedJob>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DataDisk {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// It has its mark, or is not there to be marked.
    pub settled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StartedJob {
    #[serde(rename = "job")]
    pub id: String,
    pub started: Timestamp,
}

impl lifecycle::Record for Record {
    fn server(&mut self) -> &mut ServerRecord {
        &mut self.server
    }

    fn has_begun(&self) -> bool {
        self.server.scope.is_some()
    }
}

impl Record {
    pub(super) fn disk_id(&self) -> Option<&str> {
        self.data_disk.as_ref()?.id.as_deref()
    }

    pub(super) fn follow(&mut self, id: String) {
        let started = Timestamp::now();
        self.last_job = Some(StartedJob { id, started });
    }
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

    /// Between them they have every key.
    fn format_1() -> Vec<Value> {
        let file = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../tests/format-1/cloudstack-records.json"
        );
        serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
    }

    #[test]
    fn format_1_opens_whole_and_no_other_does() {
        for mut stored in format_1() {
            assert_eq!(Record::open(Some(&stored)).unwrap().to_value(), stored);
            stored["version"] = json!(2);
            assert!(Record::open(Some(&stored)).is_err());
        }
    }

    proptest! {
        #[test]
        fn damage_is_refused_or_survives_being_stored(
            pointer in "(/(version|tenure(/scope|/server(/id|/attempt)?)?|projectID|dataDisk(/id|/settled)?|chore(/started)?))?",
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
