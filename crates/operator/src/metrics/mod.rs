//! The metrics about Machines and MachineSets, mostly under the names that OpenShift's alerts know.

mod history;
mod holds;
mod pools;

use std::fmt;
use std::sync::Arc;

use api::condition::INSTANCE_READY;
use api::metrics::Descriptor;
use api::{Machine, MachineHealthCheck, MachineSet, MachineSetStatus, NodePool, Phase};
use itertools::Itertools;
use kube::{Resource, ResourceExt};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::runtime::{Context, Key, Store};

type Labels = Vec<(&'static str, String)>;

pub(crate) fn register(context: &Context) {
    history::register(context);
    context.metrics.register_collector(Gauges {
        machines: context.machines.clone(),
        sets: context.machine_sets.clone(),
        checks: context.health_checks.clone(),
        pools: context.node_pools.clone(),
        lists_objects: context.settings.drop_in.is_none(),
    });
}

/// Counted at each scrape, so that a series ends with its object.
struct Gauges {
    machines: Store<Machine>,
    sets: Store<MachineSet>,
    checks: Store<MachineHealthCheck>,
    pools: Store<NodePool>,
    /// On OpenShift, its own operator does that.
    lists_objects: bool,
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut gauge = |descriptor: Descriptor, series: Vec<(Labels, i64)>| {
            let Descriptor { name, help, .. } = descriptor;
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            series.iter().try_for_each(|(labels, value)| {
                ConstGauge::new(*value).encode(family.encode_family(labels)?)
            })
        };
        let machines = self.machines.list();
        gauge(api::metrics::MACHINES_WAITING, waits(&machines))?;
        let sets = self.sets.list();
        gauge(
            api::metrics::SET_HELD,
            sets.iter().flat_map(|it| holds::of_set(it)).collect(),
        )?;
        let checks = self.checks.list();
        gauge(
            api::metrics::CHECK_HELD,
            checks.iter().flat_map(|it| holds::of_check(it)).collect(),
        )?;
        for (descriptor, series) in pools::gauges(&self.pools.list()) {
            gauge(descriptor, series)?;
        }
        if !self.lists_objects {
            return Ok(());
        }
        let items = [
            (api::metrics::MACHINE_ITEMS, machines.len()),
            (api::metrics::SET_ITEMS, sets.len()),
        ];
        for (descriptor, count) in items {
            gauge(descriptor, vec![(Vec::new(), number(count))])?;
        }
        let up = items.map(|(kind, _)| (vec![("kind", kind.name.to_owned())], 1));
        gauge(api::metrics::COLLECTOR_UP, up.into())?;
        let births = machines
            .iter()
            .filter_map(|machine| machine_birth(machine))
            .collect();
        gauge(api::metrics::MACHINE_CREATED, births)?;
        let births = sets.iter().map(|set| birth(&**set)).collect();
        gauge(api::metrics::SET_CREATED, births)?;

        let mut replicas = |descriptor: Descriptor, count: fn(&MachineSetStatus) -> i32| {
            let series = sets.iter().map(|set| {
                (
                    name_labels(&Key::of(&**set)),
                    set.status.as_ref().map_or(0, count).into(),
                )
            });
            gauge(descriptor, series.collect())
        };
        replicas(api::metrics::SET_REPLICAS, |status| {
            status.replicas.unwrap_or(0)
        })?;
        replicas(api::metrics::SET_READY_REPLICAS, |status| {
            status.ready_replicas
        })?;
        replicas(api::metrics::SET_AVAILABLE_REPLICAS, |status| {
            status.available_replicas
        })
    }
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gauges").finish_non_exhaustive()
    }
}

fn waits(machines: &[Arc<Machine>]) -> Vec<(Labels, i64)> {
    let live = machines
        .iter()
        .filter(|machine| machine.phase() != Some(Phase::Failed));
    let reasons = live.filter_map(|machine| machine.condition(INSTANCE_READY)?.reason.as_deref());
    let counts = reasons.counts().into_iter().sorted();
    counts
        .map(|(reason, count)| (vec![("reason", escaped(reason))], number(count)))
        .collect()
}

fn machine_birth(machine: &Machine) -> Option<(Labels, i64)> {
    let (mut labels, time) = birth(machine);
    labels.extend([
        ("phase", machine.phase()?.to_string()),
        (
            "spec_provider_id",
            escaped(machine.provider_id().unwrap_or_default()),
        ),
        ("node", escaped(machine.node_name().unwrap_or_default())),
    ]);
    Some((labels, time))
}

fn birth<K: Resource<DynamicType = ()>>(object: &K) -> (Labels, i64) {
    let mut labels = name_labels(&Key::of(object));
    labels.push(("api_version", K::api_version(&()).into_owned()));
    (
        labels,
        object
            .creation_timestamp()
            .map_or(0, |time| time.0.as_second()),
    )
}

fn name_labels(key: &Key) -> Labels {
    vec![
        ("name", key.name.clone()),
        ("namespace", key.namespace.clone()),
    ]
}

/// The encoder writes a label's value as it is, and a user's quote would spoil the whole page.
fn escaped(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}

fn number(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
