//! The series of NodePools. They come from the status, so they show again right after a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::NodePool;
use api::condition::{STALLED, UP_TO_DATE};
use api::metrics::Descriptor;
use api::node_pool::{OfferingState, READY};

use super::{Labels, name_labels, number};
use crate::nodepool::Policy;
use crate::runtime::Key;

type Series = Vec<(Labels, i64)>;

/// Each gauge's descriptor and series.
pub(super) fn gauges(pools: &[Arc<NodePool>]) -> [(Descriptor, Series); 5] {
    let by = |label: &'static str, values: &dyn Fn(&NodePool) -> Vec<(String, i64)>| -> Series {
        let series = pools.iter().flat_map(|pool| {
            values(pool).into_iter().map(move |(value, count)| {
                let mut labels = name_labels(&Key::of(&**pool));
                labels.push((label, value));
                (labels, count)
            })
        });
        series.collect()
    };
    [
        (api::metrics::POOL_MACHINES, by("state", &machines)),
        (
            api::metrics::POOL_USAGE,
            by("resource", &|it| {
                it.status
                    .iter()
                    .flat_map(|it| amounts(&it.resources))
                    .collect()
            }),
        ),
        (
            api::metrics::POOL_LIMIT,
            by("resource", &|it| amounts(&Policy::limits_of(&it.spec))),
        ),
        (api::metrics::POOL_OFFERINGS, by("state", &offerings)),
        (api::metrics::POOL_HELD, by("reason", &holds)),
    ]
}

fn machines(pool: &NodePool) -> Vec<(String, i64)> {
    let counts =
        (pool.status.iter()).flat_map(|it| [("wanted", it.replicas), ("ready", it.ready_replicas)]);
    counts
        .map(|(state, count)| (state.to_owned(), count.unwrap_or(0).into()))
        .collect()
}

/// Only known names become labels, since anybody who may write the status could put others there.
fn amounts(quantities: &BTreeMap<String, String>) -> Vec<(String, i64)> {
    let amount = |name: &str| {
        let text = quantities.get(name)?;
        let amount = match text.strip_suffix("Mi") {
            Some(mib) => mib.parse::<i64>().ok()?.saturating_mul(1 << 20),
            None => text.parse().ok()?,
        };
        Some((name.to_owned(), amount))
    };
    ["nodes", "cpu", "memory", "gpu"]
        .into_iter()
        .filter_map(amount)
        .collect()
}

fn offerings(pool: &NodePool) -> Vec<(String, i64)> {
    let count = |state: OfferingState| {
        let all = pool.status.iter().flat_map(|it| &it.offerings);
        (
            state.to_string(),
            number(all.filter(|it| it.state == Some(state)).count()),
        )
    };
    OfferingState::ALL.map(count).into()
}

fn holds(pool: &NodePool) -> Vec<(String, i64)> {
    let holds = [
        (
            "NotReady",
            pool.condition(READY).is_some_and(|it| !it.is_true()),
        ),
        (
            STALLED,
            pool.condition(UP_TO_DATE)
                .is_some_and(|it| it.has_reason(STALLED)),
        ),
    ];
    holds
        .map(|(reason, is_held)| (reason.to_owned(), is_held.into()))
        .into()
}
