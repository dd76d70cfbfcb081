//! A set replaces a deleted Machine by itself, while the old server is still there. That must not
//! take the pool beyond its limits, so each set needs leave to do so. No I/O.

use api::names::REPLACEMENT_SURGE_ANNOTATION;

use super::pool::{Pool, Set, subtract, times_within};
use crate::fleet::annotate;

/// Shares out what is left of the limits. Leave that a set has is not taken back, since its
/// controller may be acting on it.
pub(super) fn allow(pool: &mut Pool) {
    let mut room = pool.room(|it| (it.servers() - waiting(it)).max(it.replicas + it.surge));
    for set in &mut pool.sets {
        let fitting = times_within(&room, &set.record.size).map_or(usize::MAX, |(times, _)| times);
        let held = waiting(set).saturating_sub(fitting);
        subtract(&mut room, &set.record.size, waiting(set) - held);
        let surge = match set.uncreated() {
            0 => 0,
            _ => set.deleting() - held,
        };
        let surge = (!pool.policy.limits.is_empty()).then(|| surge.to_string());
        annotate(&mut set.wanted, REPLACEMENT_SURGE_ANNOTATION, surge);
    }
}

/// How many of the Machines that the set lacks are not coming for now.
pub(super) fn held(set: &Set) -> usize {
    let is_bounded = matches!(set.wanted.replacement_surge(), Ok(Some(_)));
    if is_bounded { waiting(set) } else { 0 }
}

/// How many Machines the set may not make until others have gone.
fn waiting(set: &Set) -> usize {
    let surge = set.wanted.replacement_surge().ok().flatten().unwrap_or(0);
    set.uncreated().min(set.deleting().saturating_sub(surge))
}
