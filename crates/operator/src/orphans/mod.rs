//! The count of cloud resources that have lost their Machine, as a metric.

mod account;

use std::collections::BTreeMap;
use std::sync::Arc;

use cloud::OrphanFilter;
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::sleep;
use tracing::warn;

pub use self::account::Account;
use crate::credentials;
use crate::runtime::{Context, Controller, Queue};

/// Counts until shutdown. Deleting is left to a person, with `machinewright orphans`.
pub(crate) async fn count(context: Arc<Context>) {
    let gauges = Family::<[(&str, &str); 1], Gauge>::default();
    context
        .metrics
        .register(api::metrics::ORPHANS, gauges.clone());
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
        let resources = account.provider.marked_resources();
        // A changed Secret is no reason to count early, so this queue is never run.
        let wake = Queue::new(Controller::Orphans).waker(account.named_by.clone());
        let read = async {
            resources
                .marked(&credentials::read(context, &account.location, &wake).await?)
                .await
        };
        match read.await {
            Ok(found) => marked.extend(found),
            Err(error) => warn!(%error, "cannot count the orphans of {account}"),
        }
    }
    let machines = context.machines.list_with_malformed();
    let filter = OrphanFilter {
        installations: &context.installation.ids(),
        namespace: context.settings.namespace.as_deref(),
        machines: &borrowed(&machines),
        grace: context.settings.timing.orphan_grace,
        now: Timestamp::now(),
    };
    filter.orphans(&marked)
}

fn borrowed<K>(objects: &[Arc<K>]) -> Vec<&K> {
    objects.iter().map(Arc::as_ref).collect()
}
