//! The metrics about Machines and MachineSets, mostly under the names that OpenShift's alerts know.

mod history;
mod holds;
mod pools;

use std::fmt;
use std::sync::Arc;

use api::condition::INSTANCE_READY;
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
        let mut gauge = |name: &str, help: &str, series: Vec<(Labels, i64)>| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            series.iter().try_for_each(|(labels, value)| {
                ConstGauge::new(*value).encode(family.encode_family(labels)?)
            })
        };
        let machines = self.machines.list();
        gauge(
            "machinewright_machines_waiting",
            "Machines that are not ready, by reason",
            waits(&machines),
        )?;
        let sets = self.sets.list();
        gauge(
            "machinewright_machineset_held",
            "1 while the set holds back creates or its rollout, by reason",
            sets.iter().flat_map(|it| holds::of_set(it)).collect(),
        )?;
        let checks = self.checks.list();
        gauge(
            "machinewright_healthcheck_held",
            "1 while the check holds back a remediation because of an outage, by reason",
            checks.iter().flat_map(|it| holds::of_check(it)).collect(),
        )?;
        for (name, help, series) in pools::gauges(&self.pools.list()) {
            gauge(name, help, series)?;
        }
        if !self.lists_objects {
            return Ok(());
        }
        let items = [
            ("mapi_machine_items", machines.len()),
            ("mapi_machineset_items", sets.len()),
        ];
        for (name, count) in items {
            gauge(
                name,
                "How many there are",
                vec![(Vec::new(), number(count))],
            )?;
        }
        let up = items.map(|(kind, _)| (vec![("kind", kind.to_owned())], 1));
        gauge(
            "mapi_mao_collector_up",
            "1 while the objects are being counted",
            up.into(),
        )?;
        let births = machines
            .iter()
            .filter_map(|machine| machine_birth(machine))
            .collect();
        gauge(
            "mapi_machine_created_timestamp_seconds",
            "When the Machine was created",
            births,
        )?;
        let births = sets.iter().map(|set| birth(&**set)).collect();
        gauge(
            "mapi_machineset_created_timestamp_seconds",
            "When the set was created",
            births,
        )?;

        let mut replicas = |suffix: &str, count: fn(&MachineSetStatus) -> i32| {
            let series = sets.iter().map(|set| {
                (
                    name_labels(&Key::of(&**set)),
                    set.status.as_ref().map_or(0, count).into(),
                )
            });
            gauge(
                &format!("mapi_machine_set_status_replicas{suffix}"),
                "From the set's status",
                series.collect(),
            )
        };
        replicas("", |status| status.replicas.unwrap_or(0))?;
        replicas("_ready", |status| status.ready_replicas)?;
        replicas("_available", |status| status.available_replicas)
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
