//! What a pool's status says. No I/O.

use api::condition;
use api::node_pool::{
    NODES_READY, OFFERINGS_AVAILABLE, OfferingState, OfferingStatus, POOL_KEY, READY,
};
use api::{Condition, NodePool, NodePoolStatus, Severity};
use cloud::Wait;
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;

use super::decide::Facts;
use super::policy::as_quantities;
use super::pool::{Pool, Set, lacking};
use super::quota::Quotas;
use super::stage::{PoolMachine, Stage};
use super::update;
use super::workload::View;
use crate::fleet::Obstacle;

/// How many causes a message gives.
const MOST_CAUSES: usize = 3;

pub(super) fn of(pool: &Pool, quotas: &Quotas, facts: &Facts) -> NodePoolStatus {
    let (object, now) = (&*pool.object, facts.now);
    let offerings = pool.sets.iter().unique_by(|it| &it.id);
    let mut status = NodePoolStatus {
        replicas: Some(number(pool.replicas())),
        ready_replicas: Some(number(pool.ready())),
        resources: as_quantities(&pool.usage(Set::servers)),
        offerings: offerings
            .map(|it| offering(pool, it, quotas, now))
            .collect(),
        ..observed(object)
    };
    let conditions = [
        Some(ready(pool, &facts.workload)),
        Some(nodes_ready(pool)),
        Some(offerings_available(pool, &status.offerings)),
        update::condition(pool, now),
    ];
    for condition in conditions.into_iter().flatten() {
        set(&mut status, condition, now);
    }
    status
}

/// The counts stay as they were, since nothing can be counted.
pub(super) fn of_stuck(
    pool: &NodePool,
    reason: &str,
    message: String,
    now: Timestamp,
) -> NodePoolStatus {
    let mut status = observed(pool);
    set_unready(&mut status, reason, message, now);
    status
}

pub(super) fn set_unready(
    status: &mut NodePoolStatus,
    reason: &str,
    message: String,
    now: Timestamp,
) {
    set(
        status,
        Condition::no(READY, Severity::Error, reason, message),
        now,
    );
}

fn observed(pool: &NodePool) -> NodePoolStatus {
    NodePoolStatus {
        observed_generation: pool.metadata.generation.unwrap_or_default(),
        label_selector: Some(format!("{POOL_KEY}={}", pool.name_any())),
        ..pool.status.clone().unwrap_or_default()
    }
}

/// A new generation alone does not move the condition's time.
fn set(status: &mut NodePoolStatus, mut new: Condition, now: Timestamp) {
    let (type_, conditions) = (new.type_.clone(), &mut status.conditions);
    new.observed_generation =
        condition::find(conditions, &type_).and_then(|it| it.observed_generation);
    condition::set(conditions, new, now);
    for it in conditions.iter_mut().filter(|it| it.type_ == type_) {
        it.observed_generation = Some(status.observed_generation);
    }
}

fn offering(pool: &Pool, set: &Set, quotas: &Quotas, now: Timestamp) -> OfferingStatus {
    let short = lacking(&quotas.remaining, &quotas.need(pool, set));
    let short = short.map(|it| {
        (
            OfferingState::OutOfQuota,
            format!("the quota of {it} has no room"),
        )
    });
    let (state, message) = set.hindrance(now).or(short).unzip();
    let sets = pool.sets.iter().filter(|it| it.id == set.id);
    OfferingStatus {
        flavor: set.id.flavor.clone(),
        zone: set.id.zone.clone(),
        state: Some(state.unwrap_or(OfferingState::Available)),
        message,
        replicas: number(sets.map(|it| it.replicas).sum()),
    }
}

fn ready(pool: &Pool, workload: &View) -> Condition {
    let no = |reason: &str, message: String| Condition::no(READY, Severity::Error, reason, message);
    if pool.catalog.offerings.is_empty() {
        let problems = pool.catalog.problems.iter().cloned();
        no(
            "NoOfferings",
            causes(problems.map(|it| cloud::Error::from(it).message)),
        )
    } else if let Some(message) = pool.breakage() {
        no("OfferingsBroken", message)
    } else if let (View::Forbidden(why), true) = (workload, pool.is_autoscaled()) {
        no(
            "PodsUnreadable",
            format!("{why}. Apply this release's config/rbac/operator.yaml"),
        )
    } else if let Some(error) = &pool.outage {
        let Wait {
            reason, message, ..
        } = error.clone().into();
        no(
            &reason.name(),
            format!("Nothing shrinks while the cloud cannot be read: {message}"),
        )
    } else {
        Condition::yes(READY)
    }
}

fn nodes_ready(pool: &Pool) -> Condition {
    let obstacle = |it: &PoolMachine| {
        let starting = Obstacle::new("Starting", it.lacks.as_deref());
        (it.member.obstacle()).or((it.stage == Stage::Coming).then_some(starting))
    };
    let uncreated = pool.sets.iter().map(Set::uncreated).sum();
    let obstacles = (pool.machines().filter(|it| it.stays()).filter_map(obstacle))
        .map(|it| (it, 1))
        .chain([(Obstacle::new("NotCreated", None), uncreated)]);
    let wanted = pool
        .object
        .spec
        .replicas
        .or(pool.object.spec.min_nodes)
        .unwrap_or(0);
    match (&pool.shortfall, Obstacle::summary(obstacles)) {
        (Some((reason, why)), waits) => {
            let mut sentences = [why.clone()].into_iter().chain(waits.map(|(_, text)| text));
            Condition::no(NODES_READY, Severity::Warning, reason, sentences.join("; "))
        }
        (None, Some((reason, text))) => Condition::no(NODES_READY, Severity::Info, &reason, text),
        (None, None) if pool.ready() < wanted as usize => Condition::no(
            NODES_READY,
            Severity::Info,
            "NotCreated",
            "more are yet to be planned",
        ),
        (None, None) => Condition::yes(NODES_READY),
    }
}

fn offerings_available(pool: &Pool, offerings: &[OfferingStatus]) -> Condition {
    let problems = (pool.catalog.problems.iter().cloned())
        .map(|it| (OfferingState::NotOffered, cloud::Error::from(it).message));
    let hindered = offerings.iter().filter_map(|it| {
        let state = it.state.filter(|it| *it != OfferingState::NotOffered)?;
        let name = [&it.flavor].into_iter().chain(&it.zone).join(" in ");
        Some((state, format!("{name}: {}", it.message.as_ref()?)))
    });
    let (states, messages): (Vec<_>, Vec<_>) = hindered.chain(problems).unzip();
    match states.first() {
        Some(state) => {
            let message = causes(messages.into_iter());
            Condition::no(
                OFFERINGS_AVAILABLE,
                Severity::Warning,
                &state.to_string(),
                message,
            )
        }
        None => Condition::yes(OFFERINGS_AVAILABLE),
    }
}

fn causes(all: impl ExactSizeIterator<Item = String>) -> String {
    let more = all.len().saturating_sub(MOST_CAUSES);
    let more = (more > 0).then(|| format!("And {more} more"));
    all.take(MOST_CAUSES).chain(more).join(". ")
}

fn number(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}
