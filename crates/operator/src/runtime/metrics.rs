//! What `/metrics` shows.

use std::time::Duration;

use api::metrics::{Descriptor, LEADER, QUEUE_DEPTH, RECONCILE_DURATION};
use parking_lot::RwLock;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::Controller;

type Labels = [(&'static str, &'static str); 2];

pub struct Metrics {
    process: Registry,
    /// Emptied when the controllers stop, since they register again at their next start.
    controllers: RwLock<Registry>,
    reconciles: Family<Labels, Histogram>,
    depths: Family<[(&'static str, &'static str); 1], Gauge>,
    pub(crate) leader: Gauge,
}

impl Metrics {
    pub(crate) fn new(registry: Registry) -> Self {
        let mut metrics = Self {
            process: registry,
            controllers: RwLock::default(),
            reconciles: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 9))
            }),
            depths: Family::default(),
            leader: Gauge::default(),
        };
        metrics.process.register(
            RECONCILE_DURATION.name,
            RECONCILE_DURATION.help,
            metrics.reconciles.clone(),
        );
        metrics
            .process
            .register(QUEUE_DEPTH.name, QUEUE_DEPTH.help, metrics.depths.clone());
        metrics
            .process
            .register(LEADER.name, LEADER.help, metrics.leader.clone());
        metrics
    }

    /// Adds a controller's own metric.
    pub fn register(&self, descriptor: Descriptor, metric: impl Metric) {
        let Descriptor { name, help, .. } = descriptor;
        self.controllers.write().register(name, help, metric);
    }

    /// Adds series that are computed at each scrape.
    pub(crate) fn register_collector(&self, collector: impl Collector) {
        self.controllers
            .write()
            .register_collector(Box::new(collector));
    }

    pub(crate) fn unregister_controllers(&self) {
        *self.controllers.write() = Registry::default();
    }

    pub(super) fn depth(&self, controller: Controller) -> Gauge {
        self.depths
            .get_or_create_owned(&[("controller", controller.name())])
    }

    pub(super) fn reconciled(&self, controller: Controller, result: &'static str, took: Duration) {
        self.reconciles
            .get_or_create(&[("controller", controller.name()), ("result", result)])
            .observe(took.as_secs_f64());
    }

    pub(super) fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut page = String::new();
        text::encode_registry(&mut page, &self.process)?;
        text::encode_registry(&mut page, &self.controllers.read())?;
        text::encode_eof(&mut page)?;
        Ok(page)
    }
}
