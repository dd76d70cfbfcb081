//! The series of health checks, under the names that OpenShift's alerts know.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::decide::Plan;
use crate::runtime::{Key, Metrics};

type Labels = [(&'static str, String); 2];

/// A cheap handle.
#[derive(Clone, Default)]
pub(super) struct Series {
    covered: Family<Labels, Gauge>,
    short_circuit: Family<Labels, Gauge>,
    deletions: Family<Labels, Counter>,
}

impl Series {
    pub(super) fn register(metrics: &Metrics) -> Self {
        let series = Self::default();
        metrics.register(api::metrics::CHECK_COVERED, series.covered.clone());
        metrics.register(
            api::metrics::CHECK_SHORT_CIRCUIT,
            series.short_circuit.clone(),
        );
        metrics.register(api::metrics::CHECK_DELETIONS, series.deletions.clone());
        series
    }

    pub(super) fn observe(&self, check: &Key, plan: &Plan<'_>) {
        let (labels, covered) = (labels(check), plan.status.expected_machines.unwrap_or(0));
        self.covered.get_or_create(&labels).set(covered);
        self.short_circuit
            .get_or_create(&labels)
            .set(plan.is_short_circuited.into());
    }

    pub(super) fn count_deletion(&self, check: &Key) {
        self.deletions.get_or_create(&labels(check)).inc();
    }

    pub(super) fn forget(&self, check: &Key) {
        self.covered.remove(&labels(check));
        self.short_circuit.remove(&labels(check));
        self.deletions.remove(&labels(check));
    }
}

fn labels(check: &Key) -> Labels {
    [
        ("name", check.name.clone()),
        ("namespace", check.namespace.clone()),
    ]
}
