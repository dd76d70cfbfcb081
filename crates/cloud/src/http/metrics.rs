//! Counts and times the requests to every cloud.

use std::time::Duration;

use api::metrics::{CLOUD_REQUEST_DURATION, CLOUD_REQUESTS};
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Request;
use crate::Class;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Call {
    service: &'static str,
    operation: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Outcome {
    service: &'static str,
    operation: &'static str,
    result: &'static str,
}

/// Clones share their counts. The default is registered nowhere, which suits the command line.
#[derive(Clone, Debug)]
pub struct Metrics {
    requests: Family<Outcome, Counter>,
    durations: Family<Call, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.025, 2.0, 12))
            }),
        }
    }
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            CLOUD_REQUESTS.name,
            CLOUD_REQUESTS.help,
            metrics.requests.clone(),
        );
        registry.register(
            CLOUD_REQUEST_DURATION.name,
            CLOUD_REQUEST_DURATION.help,
            metrics.durations.clone(),
        );
        metrics
    }

    pub(super) fn record(&self, request: &Request, failure: Option<Class>, took: Duration) {
        let (service, operation) = (request.service, request.operation);
        let result = match failure {
            None => "success",
            Some(Class::Invalid) => "invalid",
            Some(Class::Waiting) => "waiting",
            Some(Class::Quota) => "quota",
            Some(Class::NoCapacity) => "no_capacity",
            Some(Class::Throttled) => "throttled",
            Some(Class::Transient) => "transient",
            Some(Class::Gone) => "gone",
        };
        tracing::debug!(service, operation, result, ?took, "cloud request");
        let outcome = Outcome {
            service,
            operation,
            result,
        };
        self.requests.get_or_create(&outcome).inc();
        let call = Call { service, operation };
        self.durations
            .get_or_create(&call)
            .observe(took.as_secs_f64());
    }
}
