//! Counts an update over the whole pool. Every set gets a new template at once, so new Machines
//! are up to date, but the rollouts of all sets except one are paused. No I/O.

use api::condition::{STALLED, UP_TO_DATE};
use api::names::{
    IMAGE_UPDATES_ANNOTATION, MAX_AGE_ANNOTATION, ROLLOUT_ANNOTATION, ROLLOUT_MAX_SURGE_ANNOTATION,
    ROLLOUT_MAX_UNAVAILABLE_ANNOTATION, ROLLOUT_PAUSED_ANNOTATION, ROLLOUT_WINDOW_ANNOTATION,
};
use api::{Condition, MachineSet, NodePool, Severity};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;

use super::policy::REBUILD;
use super::pool::{Pool, Set, lacking, times_within};
use super::sets::template_fingerprint;
use super::stage::PoolMachine;
use crate::fleet::annotate;
use crate::rollout::{self, NEEDS_REPLACEMENT};

const IN_PLACE_ONLY: &str = "InPlaceOnly";

pub(super) fn strategy(pool: &NodePool) -> &str {
    pool.spec
        .update
        .strategy
        .as_deref()
        .unwrap_or("RollingUpdate")
}

pub(super) fn has_turn(set: &MachineSet) -> bool {
    rollout::is_enabled(set) && !rollout::is_paused(set)
}

/// Gives a set the settings that all sets share, and has it wait for its turn.
pub(super) fn pass_on(pool: &NodePool, set: &mut MachineSet) {
    let update = &pool.spec.update;
    annotate(set, ROLLOUT_ANNOTATION, Some(strategy(pool).to_owned()));
    annotate(set, ROLLOUT_WINDOW_ANNOTATION, update.window.clone());
    annotate(set, MAX_AGE_ANNOTATION, update.max_age.clone());
    annotate(set, IMAGE_UPDATES_ANNOTATION, update.image_updates.clone());
    set_turn(pool, set, None);
}

/// What the set whose turn it is may do.
#[derive(Clone, Copy)]
struct Turn {
    surge: usize,
    unavailable: usize,
}

fn set_turn(pool: &NodePool, set: &mut MachineSet, turn: Option<Turn>) {
    let [surge, unavailable] = [turn.map(|it| it.surge), turn.map(|it| it.unavailable)]
        .map(|count| count.map(|it| it.to_string()));
    // Only a number that was asked for lets a replacement delete first.
    let is_default = strategy(pool) == REBUILD && pool.spec.update.max_unavailable.is_none();
    let unavailable = unavailable.filter(|_| !is_default);
    annotate(set, ROLLOUT_MAX_SURGE_ANNOTATION, surge);
    annotate(set, ROLLOUT_MAX_UNAVAILABLE_ANNOTATION, unavailable);
    annotate(
        set,
        ROLLOUT_PAUSED_ANNOTATION,
        turn.is_none().then(|| "true".to_owned()),
    );
}

/// What the whole pool may do at once.
fn allowance(pool: &Pool) -> Turn {
    let size = pool
        .object
        .spec
        .replicas
        .map_or(pool.replicas(), |it| it as usize);
    let surge = pool.policy.max_surge.rounded_up(size.max(1));
    let needs_one = surge == 0 || strategy(&pool.object) == REBUILD;
    Turn {
        surge,
        unavailable: pool
            .policy
            .max_unavailable
            .rounded_down(size)
            .max(needs_one.into()),
    }
}

pub(super) fn give_turn(pool: &mut Pool, now: Timestamp) {
    let (whole, room) = (allowance(pool), pool.room(|it| it.replicas));
    for set in &mut pool.sets {
        set.surge = surge_in_force(set);
        set_turn(&pool.object, &mut set.wanted, None);
        // Limits that leave no room for a candidate need not hold up what is edited in place.
        if whole.unavailable == 0 && lacking(&room, &set.record.size).is_some() {
            annotate(
                &mut set.wanted,
                ROLLOUT_ANNOTATION,
                Some(IN_PLACE_ONLY.to_owned()),
            );
        }
    }
    if pool.object.spec.update.paused {
        return;
    }
    let waiting = pool
        .sets
        .iter()
        .enumerate()
        .filter(|(_, it)| wants_turn(it) && window_opens_at(it, now).is_none());
    let next = waiting
        .sorted_by_key(|(_, it)| (!had_turn(it), !it.machines.iter().any(|it| it.is_candidate)))
        .find_map(|(index, set)| Some((index, share(pool, set, whole)?)));
    if let Some((index, turn)) = next
        && let Some(set) = pool.sets.get_mut(index)
    {
        set_turn(&pool.object, &mut set.wanted, Some(turn));
        if !is_in_place_only(set) {
            set.surge = set.surge.max(turn.surge);
        }
    }
}

/// The rollout may act on an earlier surge until it has seen the present one.
fn surge_in_force(set: &Set) -> usize {
    let earlier = set.record.surge.unwrap_or(0);
    match (set.stored.as_deref()).filter(|it| rollout::current_condition(it).is_some()) {
        Some(stored) => {
            let written = stored.annotations().get(ROLLOUT_MAX_SURGE_ANNOTATION);
            earlier.min(written.and_then(|it| it.parse().ok()).unwrap_or(0))
        }
        None => earlier,
    }
}

/// For a set that has nothing under way, and a closed window. A turn would take room from pods.
fn window_opens_at(set: &Set, now: Timestamp) -> Option<Timestamp> {
    let is_under_way = |it: &PoolMachine| it.is_candidate || it.is_in_rebuild;
    let is_idle = !set.machines.iter().any(is_under_way) && set.unavailable() == 0;
    rollout::window_opens_at(&set.wanted, now).filter(|_| is_idle || !had_turn(set))
}

/// For a preview: each set as it will be when its turn comes.
pub(super) fn give_every_turn(pool: &mut Pool, now: Timestamp) {
    give_turn(pool, now);
    // The turn that was just given will be over by then.
    pool.sets.iter_mut().for_each(|it| it.surge = 0);
    let whole = (!pool.object.spec.update.paused).then(|| allowance(pool));
    let turn = |set| whole.map(|whole| share(pool, set, whole).unwrap_or(whole));
    let turns = pool.sets.iter().map(turn).collect_vec();
    for (set, turn) in pool.sets.iter_mut().zip(turns) {
        set_turn(&pool.object, &mut set.wanted, turn);
    }
}

fn had_turn(set: &Set) -> bool {
    set.stored.as_deref().is_some_and(has_turn)
        && set
            .stored
            .iter()
            .any(|it| api::controller_of(&**it).is_some())
}

/// A set keeps its turn until its rollout has said that it is done.
fn wants_turn(set: &Set) -> bool {
    let is_left = |it: &Condition| !it.is_true() && !it.has_reason(NEEDS_REPLACEMENT);
    let said = set.stored.as_deref().and_then(rollout::current_condition);
    set.offering.is_some() && !set.wanted.is_deleting() && said.map_or(had_turn(set), is_left)
}

fn is_in_place_only(set: &Set) -> bool {
    (set.wanted.annotations().get(ROLLOUT_ANNOTATION)).is_some_and(|it| it == IN_PLACE_ONLY)
}

/// What is left of the `whole` pool's allowance for this set, if that is anything.
fn share(pool: &Pool, set: &Set, whole: Turn) -> Option<Turn> {
    if is_in_place_only(set) {
        return Some(whole);
    }
    let is_it = |it: &Set| std::ptr::eq(it, set);
    // The rollout counts its own set's extra and unavailable Machines.
    let room = pool.room(|it| if is_it(it) { it.replicas } else { it.servers() });
    let fitting = times_within(&room, &set.record.size).map_or(usize::MAX, |(times, _)| times);
    let others = || pool.sets.iter().filter(|it| !is_it(it));
    let candidates = others()
        .flat_map(|it| &it.machines)
        .filter(|it| it.is_candidate);
    let turn = Turn {
        surge: whole.surge.saturating_sub(candidates.count()).min(fitting),
        unavailable: whole
            .unavailable
            .saturating_sub(others().map(Set::unavailable).sum()),
    };
    let may_surge = turn.surge > 0 && strategy(&pool.object) != REBUILD;
    (may_surge || turn.unavailable > 0).then_some(turn)
}

/// `None` while a set's rollout has yet to look at its latest change.
pub(super) fn condition(pool: &Pool, now: Timestamp) -> Option<Condition> {
    let no = |severity, reason: &str, message: String| {
        Some(Condition::no(UP_TO_DATE, severity, reason, message))
    };
    let (offered, gone): (Vec<_>, Vec<_>) = (pool.sets.iter())
        .filter(|it| !it.machines.is_empty())
        .filter_map(|it| Some((it, it.stored.as_deref()?)))
        .partition(|(it, _)| it.offering.is_some());
    let mut outdated = Vec::new();
    for (set, stored) in offered {
        let said = rollout::current_condition(stored)?;
        let is_changing =
            |key: &&str| stored.annotations().get(*key) != set.wanted.annotations().get(*key);
        let settings = [
            ROLLOUT_ANNOTATION,
            MAX_AGE_ANNOTATION,
            IMAGE_UPDATES_ANNOTATION,
        ];
        if stored.spec.template != set.wanted.spec.template || settings.iter().any(is_changing) {
            return None;
        }
        outdated.extend((!said.is_true()).then_some((stored, said)));
    }
    let is_behind = |set: &Set| {
        pool.has_dropped(set)
            || set.record.template != template_fingerprint(&pool.object, set.id.zone.as_deref())
    };
    let quote = |set: &MachineSet, said: &Condition| {
        format!(
            "MachineSet {}: {}",
            set.name_any(),
            said.message.as_deref().unwrap_or_default()
        )
    };
    let unapplied = outdated
        .iter()
        .all(|(_, it)| it.has_reason(NEEDS_REPLACEMENT));
    match outdated
        .iter()
        .find(|(set, _)| has_turn(set))
        .or(outdated.first())
    {
        None => match gone.iter().find(|(set, _)| is_behind(set)) {
            None => Some(Condition::yes(UP_TO_DATE)),
            Some((set, _)) => {
                let message = format!(
                    "{} is not offered, so its Machines are not updated: see the condition \
                     OfferingsAvailable, or delete them",
                    set.id
                );
                no(Severity::Warning, "NotOffered", message)
            }
        },
        Some(_) if pool.object.spec.update.paused => no(
            Severity::Info,
            "Paused",
            "To go on, remove spec.update.paused".to_owned(),
        ),
        Some(_) if unapplied && strategy(&pool.object) != IN_PLACE_ONLY => {
            let message = "The limits leave no room for an extra server. Raise them, or set \
                           spec.update.maxUnavailable";
            no(Severity::Warning, STALLED, message.to_owned())
        }
        Some((set, said)) if unapplied || has_turn(set) => {
            let mut message = quote(set, said);
            if message.contains(ROLLOUT_ANNOTATION) {
                message += ". The set's rollout settings come from the pool's spec.update";
            }
            Some(Condition::clone(said).with_message(message))
        }
        Some((set, _)) if let Some(time) = rollout::window_opens_at(set, now) => no(
            Severity::Info,
            "WaitingForWindow",
            format!("The window opens at {time}"),
        ),
        Some(_) => {
            let message = format!(
                "{} of the pool's sets wait for their turn, which needs room within the limits \
                 and within spec.update.maxUnavailable",
                outdated.len()
            );
            no(Severity::Info, "Progressing", message)
        }
    }
}
