//! Where to look for cloud resources that have lost their Machine, and their count as a metric.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::{CredentialsLocation, Machine, MachineSet, ProviderStatus};
use cloud::{Estate, Provider, Providers};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::sleep;
use tracing::warn;

use crate::credentials;
use crate::runtime::{Context, Controller, Key, Queue};

/// Credentials that lead to some of a cluster's resources.
#[derive(Clone)]
pub struct Account {
    pub provider: Arc<dyn Provider>,
    pub location: CredentialsLocation,
    /// One of the objects that name them.
    pub named_by: Key,
}

impl Account {
    /// What was recorded wins over the spec, which may have been spoilt since.
    pub fn of_machine(providers: &Providers, machine: &Machine) -> Option<Self> {
        let recorded = ProviderStatus::of(machine)
            .ok()
            .flatten()
            .and_then(|stored| {
                let provider = Arc::clone(providers.of_kind(&stored.kind)?);
                Some(Self {
                    provider,
                    location: stored.credentials?,
                    named_by: Key::of(machine),
                })
            });
        recorded.or_else(|| Self::of_spec(providers, machine.provider_spec()?, Key::of(machine)))
    }

    fn of_spec(providers: &Providers, spec: &serde_json::Value, named_by: Key) -> Option<Self> {
        let provider = Arc::clone(providers.for_spec(spec)?);
        let location = credentials::locate(&*provider, spec, &named_by.namespace).ok()?;
        Some(Self {
            provider,
            location,
            named_by,
        })
    }

    /// Each that some Machine or set names, once.
    pub fn all(providers: &Providers, machines: &[&Machine], sets: &[&MachineSet]) -> Vec<Self> {
        let of_set = |set: &&MachineSet| {
            let spec = set.spec.template.spec.provider_spec.value.as_ref()?;
            Self::of_spec(providers, spec, Key::new(set.namespace()?, set.name_any()))
        };
        let of_machines = machines
            .iter()
            .filter_map(|machine| Self::of_machine(providers, machine));
        of_machines
            .chain(sets.iter().filter_map(of_set))
            .unique_by(ToString::to_string)
            .collect()
    }
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let CredentialsLocation {
            namespace,
            name,
            entry,
        } = &self.location;
        write!(f, "Secret {namespace}/{name}")?;
        if entry.is_empty() {
            Ok(())
        } else {
            write!(f, ", entry {entry:?}")
        }
    }
}

/// Counts until shutdown. Deleting is left to a person, with `machinewright orphans`.
pub(crate) async fn count(context: Arc<Context>) {
    let gauges = Family::<[(&str, &str); 1], Gauge>::default();
    let help = "Cloud resources with this cluster's mark and no Machine, at the last count";
    context
        .metrics
        .register("machinewright_orphans", help, gauges.clone());
    let mut counts = BTreeMap::from([(cloud::Marked::SERVER, 0)]);
    let round = async || {
        sleep(context.settings.timing.orphan_count_interval).await;
        find(&context).await
    };
    while let Some(orphans) = context.shutdown.run_until_cancelled(round()).await {
        counts.values_mut().for_each(|count| *count = 0);
        orphans
            .iter()
            .for_each(|orphan| *counts.entry(orphan.kind).or_default() += 1);
        for (kind, count) in &counts {
            gauges.get_or_create(&[("kind", kind)]).set(*count);
        }
    }
}

async fn find(context: &Context) -> Vec<cloud::Marked> {
    let (machines, sets) = (context.machines.list(), context.machine_sets.list());
    let accounts = Account::all(&context.providers, &borrowed(&machines), &borrowed(&sets));
    let mut marked = Vec::new();
    for account in accounts {
        let census = account.provider.census();
        // A changed Secret is no reason to count early, so this queue is never run.
        let wake = Queue::new(Controller::Orphans).waker(account.named_by.clone());
        let read = async {
            census
                .marked(&credentials::read(context, &account.location, &wake).await?)
                .await
        };
        match read.await {
            Ok(found) => marked.extend(found),
            Err(error) => warn!(%error, "cannot count the orphans of {account}"),
        }
    }
    let machines = context.machines.list();
    let estate = Estate {
        installation: &context.installation,
        namespace: context.settings.namespace.as_deref(),
        machines: &borrowed(&machines),
        grace: context.settings.timing.orphan_grace,
        now: Timestamp::now(),
    };
    estate.orphans(&marked)
}

fn borrowed<K>(objects: &[Arc<K>]) -> Vec<&K> {
    objects.iter().map(Arc::as_ref).collect()
}
