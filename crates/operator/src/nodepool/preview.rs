//! What the controllers would do about a new version of a pool. Changes nothing.
//!
//! No pod is read, so what depends on pods is left out.

use std::sync::Arc;

use api::NodePool;
use api::node_pool::POOL_KEY;
use cloud::Problem;
use jiff::Timestamp;
use kube::ResourceExt;

use super::decide::Facts;
use super::observe::{Inactive, Observer};
use super::pool::{Pool, Set};
use super::quota::Quotas;
use super::readings::{self, Reading, Readings};
use super::sets::is_controlled_by;
use super::workload::{View, Workload};
use super::{fixed, grow, model, update};
use crate::rollout::forecast::{self, Action, Check, Effect, Forecast};
use crate::runtime::{Context, Controller, Key, Queue, Result};

/// `pool` is as it would be stored.
pub async fn preview(context: &Context, pool: NodePool) -> Result<Forecast> {
    let (pool, mut all) = (Arc::new(pool), Forecast::default());
    let facts = facts(context, &pool).await;
    let mut pool = match Observer::new(&facts).pool(&pool, &mut Vec::new()) {
        Ok(pool) => pool,
        Err(Inactive::Loading) => return Ok(all),
        Err(Inactive::Stuck(_, why)) => {
            all.preflight = Some(Check::unless(Some(why)));
            return Ok(all);
        }
    };
    let problems = &pool.catalog.problems;
    let problem = (!problems.is_empty()).then(|| Problem::summarize(problems.clone()).message);
    all.preflight = Some(Check::unless(problem));
    resize(&mut pool, &facts);
    all.quota = (pool.shortfall.take()).map(|(_, why)| Check::unless(Some(why)));
    update::give_every_turn(&mut pool, facts.now);
    for set in &pool.sets {
        if set.replicas > 0 || !set.machines.is_empty() {
            all.add(of_set(context, &pool, set).await?);
        }
    }
    if all.held.is_some() && pool.object.spec.update.paused {
        all.held = Some("Paused: to go on, remove spec.update.paused".to_owned());
    }
    (all.machines).sort_by(|a, b| (a.action, &a.name).cmp(&(b.action, &b.name)));
    Ok(all)
}

async fn facts(context: &Context, pool: &Arc<NodePool>) -> Facts {
    let key = Key::of(&**pool);
    let wake = Queue::new(Controller::NodePool).waker(key.clone());
    let with_server = context
        .machines
        .list()
        .into_iter()
        .filter(readings::has_server);
    let counted = with_server.filter_map(|it| it.uid()).collect();
    let read = readings::read(context, pool, &wake).await;
    let reading = Reading::new(pool, None, counted, read, Timestamp::now());
    Facts {
        readings: [(key, reading)].into(),
        workload: View::Ready(Box::default()),
        ..super::observe(context, vec![pool.clone()], &Readings::default(), None)
    }
}

fn resize(pool: &mut Pool, facts: &Facts) {
    let mut quotas = Quotas::of(std::slice::from_ref(pool));
    if pool.is_autoscaled() {
        let (pools, no_pods) = (std::slice::from_mut(pool), Workload::default());
        let cluster = model::cluster(pools, &facts.nodes, &no_pods);
        let planned = model::pools(pools, &quotas, facts.now);
        grow::apply(pools, &planner::grow(&cluster, &planned, &quotas.remaining));
    } else {
        fixed::shrink(pool, &facts.workload);
        fixed::grow(pool, &mut quotas, facts.now);
    }
}

async fn of_set(context: &Context, pool: &Pool, set: &Set) -> Result<Forecast> {
    let effects = |names: &[String], action, keys: &[&str]| {
        let effect = |name: &String| Effect {
            name: name.clone(),
            action,
            keys: keys.iter().map(ToString::to_string).collect(),
            why_not_rebuilt: None,
        };
        Vec::from_iter(names.iter().map(effect))
    };
    let going = Vec::from_iter(set.marks.iter().map(|it| it.machine.name_any()));
    let staying = set.machines.iter().filter(|it| it.stays());
    let staying = Vec::from_iter(staying.map(|it| it.member.name().to_owned()));

    let mut found = Forecast::default();
    if pool.has_dropped(set) {
        let action = match pool.is_autoscaled() {
            true => Action::Skip,
            false => Action::Replace,
        };
        found.machines = effects(&staying, action, &["spec.flavors", "spec.zones"]);
    } else if set.offering.is_some() {
        // The pool has chosen who goes, so the set must not choose again.
        let mut wanted = set.wanted.clone();
        wanted.spec.replicas = (set.replicas + going.len()).try_into().ok();
        found = forecast::of_set(context, set.stored.as_deref(), wanted).await?;
        found.machines.retain(|it| !going.contains(&it.name));
    }
    (found.machines).extend(effects(&going, Action::Delete, &["spec.replicas"]));
    if set
        .stored
        .iter()
        .any(|it| !is_controlled_by(it, &pool.object))
    {
        (found.machines).extend(effects(&staying, Action::Adopt, &[POOL_KEY]));
    }
    Ok(found)
}
