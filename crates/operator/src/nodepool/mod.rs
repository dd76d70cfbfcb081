//! NodePools. Each makes one ordinary MachineSet for each flavor and zone, and sizes it.
//!
//! ```text
//!  the cloud ──► readings ──┐             ┌ observe  sets, Machines and adoptions
//!  pods ───────► workload ──┼─► decide ───┤ faults   bars, and Machines that are of no use
//!  the stores ──────────────┘     │       │ update   whose turn it is to roll
//!                                 ▼       │ fixed    pools that have replicas
//!                                act      └ grow, shrink   the rest, through the planner
//! ```
//!
//! One pass covers all pools. It asks no cloud, and plans off the async runtime.

mod act;
mod catalog;
mod decide;
mod faults;
mod fixed;
mod grow;
mod metrics;
mod misfits;
mod model;
mod observe;
mod policy;
mod pool;
mod preview;
mod quota;
mod readings;
mod record;
mod replace;
mod sets;
mod shrink;
mod stage;
mod status;
#[cfg(test)]
mod tests;
mod update;
mod validate;
mod workload;
mod write;

use std::sync::Arc;
use std::time::Duration;

use api::node_pool::POOL_KEY;
use api::{Machine, NodePool};
use cloud::between;
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::catalog::{Catalog, Offering};
use self::decide::{Facts, Memory, decide};
pub use self::decide::{Forecast, forecast};
use self::metrics::Meters;
pub(crate) use self::policy::Policy;
pub use self::preview::preview;
use self::readings::Readings;
pub use self::sets::{follow, machine_set};
pub(crate) use self::stage::is_marked;
pub use self::validate::{example_sets, validate};
use self::workload::{Change, View, Watcher};
use self::write::Fence;
use crate::runtime::{Context, Controller, Error, Key, Next, Queue, Result, Store};
use crate::{fleet, node};

/// Changes that are not urgent wait this many times as long as a pass takes.
const IDLE_SHARE: u32 = 4;

/// What one pass hands to the next.
#[derive(Default)]
struct State {
    memory: Memory,
    watcher: Option<Arc<Watcher>>,
    /// A write failed, and may have happened all the same.
    is_in_doubt: bool,
    fence: Fence,
}

struct Shared {
    alarm: Alarm,
    readers: Queue,
    readings: Readings,
    meters: Meters,
    state: tokio::sync::Mutex<State>,
}

/// Asks for a pass. A cheap handle.
#[derive(Clone)]
struct Alarm {
    queue: Queue,
    pools: Store<NodePool>,
    debounce: Duration,
    last_pass: Arc<Mutex<Duration>>,
}

impl Alarm {
    fn after(&self, delay: Duration) {
        self.queue.wake_after(Key::cluster("all"), delay);
    }

    fn ring(&self, change: Change) {
        if self.pools.count() > 0 {
            self.after(match change {
                Change::Urgent => self.debounce,
                Change::Other => self.debounce.max(*self.last_pass.lock() * IDLE_SHARE),
            });
        }
    }
}

pub(crate) async fn run(context: Arc<Context>) {
    let shared = Arc::new(Shared {
        alarm: Alarm {
            queue: Queue::new(Controller::NodePool),
            pools: context.node_pools.clone(),
            debounce: context.settings.timing.debounce,
            last_pass: Arc::default(),
        },
        readers: Queue::new(Controller::NodePool),
        readings: Readings::default(),
        meters: Meters::register(&context.metrics),
        state: tokio::sync::Mutex::default(),
    });
    subscribe(&context, &shared);
    // Even without a pool, there may be taints to lift.
    shared.alarm.after(Duration::ZERO);
    let read = |context, key| {
        let (alarm, wake) = (shared.alarm.clone(), shared.readers.waker(key));
        (shared.readings.clone()).refresh(context, wake, move || alarm.ring(Change::Other))
    };
    tokio::join!(
        shared.readers.run(context.clone(), read),
        (shared.alarm.queue).run(context.clone(), |context, _| pass(context, shared.clone())),
    );
}

fn subscribe(context: &Context, shared: &Arc<Shared>) {
    // A store keeps its subscribers, and `shared` holds a store.
    let weak = Arc::downgrade(shared);
    context.node_pools.on_change(move |old, new| {
        let version = |it: &NodePool| it.metadata.generation;
        if let Some((shared, pool)) = weak.upgrade().zip(new.or(old))
            && old.map(version) != new.map(version)
        {
            match new {
                Some(pool) => shared.meters.add(pool, [0, 0]),
                None => shared.meters.forget(pool),
            }
            shared.readers.wake(Key::of(pool));
            shared.alarm.after(Duration::ZERO);
        }
    });
    let alarm = shared.alarm.clone();
    context
        .machine_sets
        .on_change(move |_, _| alarm.ring(Change::Other));
    let alarm = shared.alarm.clone();
    context.nodes.on_change(move |old, new| {
        let has_pools = alarm.pools.count() > 0;
        if has_pools
            && !old
                .zip(new)
                .is_some_and(|(old, new)| node::is_mere_heartbeat(old, new))
        {
            alarm.ring(Change::Other);
        }
    });
    let (alarm, readers) = (shared.alarm.clone(), shared.readers.clone());
    context.machines.on_change(move |old, new| {
        alarm.ring(Change::Other);
        // A server that has come or gone has changed the quota.
        let server = |it: &Machine| it.provider_id().is_some();
        if new.is_none() || old.is_some_and(server) != new.is_some_and(server) {
            (alarm.pools.list().iter()).for_each(|it| readers.wake(Key::of(&**it)));
        }
    });
}

async fn pass(context: Arc<Context>, shared: Arc<Shared>) -> Result<Next> {
    let mut state = shared.state.lock().await;
    if state.is_in_doubt {
        refresh(&context).await?;
        state.fence = Fence::default();
    }
    let mut pools = context.node_pools.list();
    pools.retain(|it| !it.is_deleting());
    if pools.is_empty() {
        state.watcher = None;
        shared.meters.show_pending(None);
    } else if state.watcher.is_none() {
        let alarm = shared.alarm.clone();
        let watcher = Watcher::start(&context.client, move |change| alarm.ring(change));
        state.watcher = Some(Arc::new(watcher));
    }

    let (began, before) = (Instant::now(), state.memory.disruptions.clone());
    let (mut memory, watcher) = (std::mem::take(&mut state.memory), state.watcher.clone());
    let (observed, readings) = (context.clone(), shared.readings.clone());
    let planning = tokio::task::spawn_blocking(move || {
        let facts = observe(&observed, pools, &readings, watcher.as_deref());
        (decide(&facts, &mut memory), memory)
    });
    let failed = |error| Error::other(format!("planning failed: {error}"));
    let (plan, memory) = planning.await.map_err(failed)?;
    state.memory = memory;
    *shared.alarm.last_pass.lock() = began.elapsed();

    if let Some(time) = plan.wake_at {
        shared.alarm.after(between(Timestamp::now(), time));
    }
    if plan.wants_quota {
        (plan.pools.iter()).for_each(|it| shared.readers.wake(Key::of(&*it.pool)));
    }
    if let Some(outcomes) = plan.outcomes.as_ref().filter(|_| state.watcher.is_some()) {
        shared.meters.show_pending(Some(outcomes));
    }
    let actor = act::Actor {
        context: &context,
        meters: &shared.meters,
        fence: &state.fence,
    };
    let outcome = act::perform(actor, &plan).await;
    state.is_in_doubt = outcome.as_ref().is_err_and(write::is_in_doubt);
    // A round is taken up again, unless that would only meet the same refusal.
    if outcome.as_ref().is_err_and(|it| !it.is_refusal()) {
        state.memory.disruptions = before;
    }
    outcome.map(|()| Next::Idle)
}

fn observe(
    context: &Context,
    pools: Vec<Arc<NodePool>>,
    readings: &Readings,
    watcher: Option<&Watcher>,
) -> Facts {
    let now = Timestamp::now();
    // Pods come first. A pod that is seen pending for too long finds room on the Node that it is
    // really on, whereas one that is seen on a Node that is not listed yet would take up none.
    let has_node = |name: &str| context.nodes.get(&Key::cluster(name)).is_some();
    let workload = watcher.map_or(View::Loading, |it| it.view(has_node));
    let (readings, sets) = (readings.all(), context.machine_sets.list());
    let machines = context.machines.list_with_malformed().into_iter();
    Facts {
        pools,
        readings,
        sets,
        members: machines.map(|it| fleet::member(context, it)).collect(),
        nodes: context.nodes.list(),
        workload,
        providers: context.providers.clone(),
        timing: context.settings.timing.clone(),
        started: context.started,
        now,
    }
}

/// The stores hold the reply to every write. After one that got none, a lagging watch could hide
/// Machines that were added or marked.
async fn refresh(context: &Context) -> Result<()> {
    let pools = context.node_pools.list();
    let selector = kube::core::Expression::Exists(POOL_KEY.into()).into();
    for namespace in pools
        .iter()
        .filter_map(|it| it.namespace())
        .unique()
        .collect_vec()
    {
        context
            .machine_sets
            .fetch_selected(&namespace, &selector)
            .await?;
    }
    for set in context.machine_sets.list() {
        if set.labels().contains_key(POOL_KEY) {
            fleet::refresh_set(context, &Key::of(&*set)).await?;
        }
    }
    Ok(())
}
