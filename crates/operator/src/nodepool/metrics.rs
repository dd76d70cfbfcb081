//! The series that only a pass knows. Those of a pool's status are in [`crate::metrics`].

use std::collections::BTreeMap;

use api::{MachineSet, NodePool};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::decide::SetChange;
use crate::runtime::{Key, Metrics};

const OUTCOMES: [&str; 7] = [
    "Placed",
    "NotModelled",
    "NothingFits",
    "DidNotFit",
    "OfferingUnavailable",
    "LimitReached",
    "QuotaExceeded",
];
const CHANGES: [&str; 2] = ["added", "removed"];

type Labels = [(&'static str, String); 3];

#[derive(Default)]
pub(super) struct Meters {
    pending: Family<[(&'static str, &'static str); 1], Gauge>,
    changes: Family<Labels, Counter>,
}

impl Meters {
    pub(super) fn register(metrics: &Metrics) -> Self {
        let meters = Self::default();
        metrics.register(api::metrics::PENDING_PODS, meters.pending.clone());
        metrics.register(api::metrics::POOL_SCALED_MACHINES, meters.changes.clone());
        meters
    }

    /// `None` ends the series.
    pub(super) fn show_pending(&self, outcomes: Option<&BTreeMap<&'static str, usize>>) {
        let Some(outcomes) = outcomes else {
            return self.pending.clear();
        };
        for outcome in OUTCOMES.into_iter().chain(outcomes.keys().copied()) {
            let count = outcomes.get(outcome).copied().unwrap_or_default();
            let gauge = self.pending.get_or_create(&[("outcome", outcome)]);
            gauge.set(count.try_into().unwrap_or(i64::MAX));
        }
    }

    pub(super) fn count(&self, pool: &NodePool, change: &SetChange) {
        let size =
            |set: Option<&MachineSet>| set.and_then(|it| it.replicas().ok()).unwrap_or(0) as u64;
        let (old, new) = (size(change.old.as_deref()), size(change.new.as_ref()));
        self.add(pool, [new.saturating_sub(old), old.saturating_sub(new)]);
    }

    /// The Machines that were added, and those that were removed.
    pub(super) fn add(&self, pool: &NodePool, counts: [u64; 2]) {
        for (change, count) in CHANGES.into_iter().zip(counts) {
            self.changes
                .get_or_create(&labels(pool, change))
                .inc_by(count);
        }
    }

    pub(super) fn forget(&self, pool: &NodePool) {
        for change in CHANGES {
            self.changes.remove(&labels(pool, change));
        }
    }
}

fn labels(pool: &NodePool, change: &str) -> Labels {
    let Key { namespace, name } = Key::of(pool);
    [
        ("name", name),
        ("namespace", namespace),
        ("change", change.to_owned()),
    ]
}
