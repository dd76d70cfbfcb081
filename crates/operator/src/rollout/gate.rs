//! Writes the condition `UpToDate`, and says which version of the set it is about.
//!
//! `kubectl wait` goes by the condition's `observedGeneration`. OpenShift's CRDs drop that field,
//! and settings raise no generation, so an annotation says it too.

use std::sync::Arc;

use api::condition::{self, STALLED, UP_TO_DATE};
use api::{Condition, MachineSet};
use jiff::Timestamp;
use kube::ResourceExt;

use super::settings::settings_fingerprint;
use crate::fleet;
use crate::image::Pin;
use crate::runtime::{Context, Result};

const OBSERVED_ANNOTATION: &str = "machinewright/rollout-observed";

/// The condition `UpToDate`, provided that it is about the set's present spec, settings and image.
pub fn current_condition(set: &MachineSet) -> Option<&Condition> {
    let is_observed = set.annotations().get(OBSERVED_ANNOTATION) == Some(&version(set));
    set.condition(UP_TO_DATE).filter(|_| is_observed)
}

pub(super) fn is_from_an_earlier_release(set: &MachineSet) -> bool {
    (set.condition(UP_TO_DATE)).is_some_and(|it| it.observed_generation.is_none())
        && !set.annotations().contains_key(OBSERVED_ANNOTATION)
}

fn version(set: &MachineSet) -> String {
    let generation = set.metadata.generation.unwrap_or_default();
    let image = Pin::of(set).map_or(0, |it| fleet::fingerprint(&it.image.id));
    format!("{generation} {:08x}", settings_fingerprint(set) ^ image)
}

/// `None` removes the condition.
pub(super) async fn write(
    context: &Context,
    set: Arc<MachineSet>,
    new: Option<&Condition>,
) -> Result<()> {
    let sets = &context.machine_sets;
    let written = sets.update_status(&set, &with_condition(&set, new)).await?;
    let was_rolling = set.condition(UP_TO_DATE).is_some_and(|it| !it.is_true());
    match new {
        Some(it) if it.is_true() && was_rolling => {
            (context.events).normal(&*set, "RolloutComplete", "Every Machine fits the template");
        }
        Some(it) if it.has_reason(STALLED) => {
            let message = it.message.clone().unwrap_or_default();
            context.events.warning(&*set, "RolloutStalled", message);
        }
        _ => {}
    }

    // Last, so that it never vouches for an older condition.
    let mut observed = (*written).clone();
    fleet::annotate(
        &mut observed,
        OBSERVED_ANNOTATION,
        new.map(|_| version(&set)),
    );
    sets.update(&written, &observed).await.map(drop)
}

fn with_condition(set: &MachineSet, new: Option<&Condition>) -> MachineSet {
    let mut changed = set.clone();
    let Some(new) = new else {
        if let Some(status) = &mut changed.status {
            condition::remove(&mut status.conditions, UP_TO_DATE);
        }
        return changed;
    };
    // Where the generation is dropped, its absence must not look like a change.
    let new = Condition {
        observed_generation: set
            .condition(UP_TO_DATE)
            .and_then(|it| it.observed_generation),
        ..new.clone()
    };
    let conditions = &mut changed.status.get_or_insert_default().conditions;
    if condition::set(conditions, new, Timestamp::now()) || current_condition(set).is_none() {
        for it in conditions.iter_mut().filter(|it| it.type_ == UP_TO_DATE) {
            it.observed_generation = set.metadata.generation;
        }
    }
    changed
}
