//! The series that count what happens to Machines: changes of phase, and failures.

use std::collections::{HashMap, HashSet};

use api::condition::INSTANCE_READY;
use api::{Machine, Phase};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

use super::{Labels, escaped, name_labels};
use crate::machine::{Operation, new_error};
use crate::runtime::{Context, Key};

const AGE_BUCKETS: [u16; 13] = [5, 10, 20, 30, 60, 90, 120, 180, 240, 300, 360, 480, 600];

struct History {
    ages: Family<Labels, Histogram>,
    failures: HashMap<Operation, Family<Labels, Counter>>,
    /// The series of each Machine, to be ended with it.
    series: Mutex<HashMap<Key, HashSet<Labels>>>,
}

pub(super) fn register(context: &Context) {
    let metrics = &context.metrics;
    let ages =
        Family::new_with_constructor((|| Histogram::new(AGE_BUCKETS.map(f64::from))) as fn() -> _);
    metrics.register(api::metrics::PHASE_TRANSITION, ages.clone());
    let failures = [
        (Operation::Create, api::metrics::CREATE_FAILED),
        (Operation::Update, api::metrics::UPDATE_FAILED),
        (Operation::Delete, api::metrics::DELETE_FAILED),
    ]
    .map(|(operation, descriptor)| {
        let family = Family::default();
        metrics.register(descriptor, family.clone());
        (operation, family)
    });
    let history = History {
        ages,
        failures: failures.into(),
        series: Mutex::default(),
    };
    context
        .machines
        .on_change(move |old, new| match (old, new) {
            (Some(old), Some(new)) => history.observe(old, new),
            (Some(gone), None) => history.forget(&Key::of(gone)),
            (None, _) => {}
        });
}

impl History {
    fn observe(&self, old: &Machine, new: &Machine) {
        let reached = new
            .phase()
            .filter(|phase| old.phase() != Some(*phase) && *phase != Phase::Deleting);
        if let (Some(phase), Some(born)) = (reached, new.creation_timestamp()) {
            let age = cloud::between(born.0, Timestamp::now());
            self.ages
                .get_or_create(&vec![("phase", phase.to_string())])
                .observe(age.as_secs_f64());
        }
        let ready = new_error(old, new).and(new.condition(INSTANCE_READY));
        if let (Some(ready), Some(counters)) = (ready, self.failures.get(&Operation::of(new))) {
            let key = Key::of(new);
            let mut labels = name_labels(&key);
            labels.push((
                "reason",
                escaped(ready.reason.as_deref().unwrap_or_default()),
            ));
            counters.get_or_create(&labels).inc();
            self.series.lock().entry(key).or_default().insert(labels);
        }
    }

    fn forget(&self, machine: &Key) {
        for labels in self.series.lock().remove(machine).unwrap_or_default() {
            for counters in self.failures.values() {
                counters.remove(&labels);
            }
        }
    }
}
