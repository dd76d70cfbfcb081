//! What a pool knows about an offering. It is an annotation of the offering's set, so it survives a
//! restart, and changes in the same write as `replicas`.

use std::collections::BTreeMap;

use api::MachineSet;
use cloud::Amounts;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fleet;

const ANNOTATION: &str = "machinewright/offering";

/// How many Machines in a row break an offering.
const STRIKES: usize = 2;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    pub(super) flavor: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) zone: Option<String>,
    /// What one Machine takes of the limits. It still counts when the flavor has disappeared.
    pub(super) size: Amounts,
    /// A fingerprint of the pool's template, for which the strikes and the Node hold.
    pub(super) template: u32,
    /// The `replicas` that the set's controller may still be making Machines for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lowered_from: Option<usize>,
    /// The surge that the set's rollout may still be acting on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) surge: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) bar: Option<Bar>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) strikes: Option<Strikes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) node: Option<ReportedNode>,
}

/// The cloud had no room. After `until`, one Machine at a time probes it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Bar {
    pub(super) lacks: Lack,
    /// How many times in a row.
    pub(super) count: u32,
    pub(super) until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Lack {
    Host,
    Quota,
}

/// The latest Machines in a row that were of no use.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strikes {
    /// By name, so that none counts twice.
    pub(super) machines: Vec<String>,
    pub(super) cause: String,
    pub(super) last: Timestamp,
    pub(super) until: Timestamp,
}

/// The least that the offering's real Nodes have reported.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReportedNode {
    pub(super) allocatable: BTreeMap<String, u64>,
    pub(super) labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) attach_limits: BTreeMap<String, u64>,
}

impl Record {
    pub(super) fn of(set: &MachineSet) -> Option<Self> {
        fleet::stored(set, ANNOTATION)
    }

    pub(super) fn put_on(&self, set: &mut MachineSet) {
        fleet::annotate(set, ANNOTATION, Some(serde_json::json!(self).to_string()));
    }

    /// The strikes, if they are enough to break the offering.
    pub(super) fn breakage(&self) -> Option<&Strikes> {
        (self.strikes.as_ref()).filter(|it| it.machines.len() >= STRIKES)
    }
}

#[test]
fn a_stored_record_is_read_whole() {
    let stored = serde_json::json!({
        "flavor": "m1.small", "zone": "az1", "template": 7, "loweredFrom": 3, "surge": 1,
        "size": {"cpu": 1, "gpu": 0, "memory MiB": 2048, "nodes": 1},
        "bar": {"lacks": "Host", "count": 2, "until": "2027-01-01T00:06:00Z"},
        "strikes": {
            "machines": ["a"], "cause": "no Node joined",
            "last": "2027-01-01T00:00:00Z", "until": "2027-01-01T01:00:00Z",
        },
        "node": {
            "allocatable": {"cpu": 900}, "labels": {"kubernetes.io/arch": "arm64"},
            "attachLimits": {"cinder.csi.openstack.org": 25},
        },
    });
    let record: Record = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::json!(record), stored);
}
