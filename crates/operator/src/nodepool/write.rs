//! Writes a pool's sets, so that no write lands that the plan has not counted.
//!
//! Each write is conditional on the version of its set. That alone does not protect a limit over
//! several sets: a write of a killed process, or one that got no reply, may still land on one set
//! after the next plan has given its room to another. So after such a doubt all sets are fenced,
//! by a write that changes their version, and a set is created empty.

use std::sync::Arc;

use api::MachineSet;
use futures::future::join_all;
use jiff::Timestamp;
use kube::ResourceExt;

use super::record::Record;
use super::update::has_turn;
use crate::fleet::annotate;
use crate::runtime::{Context, Error, Key, Result};

const FENCE_ANNOTATION: &str = "machinewright/fence";
/// How often a write is tried that meets only other controllers' changes.
const TRIES: usize = 3;

/// A set that has this value was written since the last doubt.
pub(super) struct Fence(String);

impl Default for Fence {
    fn default() -> Self {
        Self(Timestamp::now().to_string())
    }
}

impl Fence {
    pub(super) async fn put_on(&self, context: &Context, sets: &[Arc<MachineSet>]) -> Result<()> {
        worst(join_all(sets.iter().map(|it| self.put_on_one(context, it))).await)
    }

    async fn put_on_one(&self, context: &Context, old: &MachineSet) -> Result<()> {
        match update(context, old, &self.on(old)).await {
            // It takes no other write either, and must not hold up other pools.
            Err(error) if error.is_refusal() => Ok(()),
            written => written,
        }
    }

    fn on(&self, set: &MachineSet) -> MachineSet {
        let mut set = set.clone();
        annotate(&mut set, FENCE_ANNOTATION, Some(self.0.clone()));
        set
    }

    pub(super) async fn create(&self, context: &Context, new: &MachineSet) -> Result<()> {
        let mut empty = self.on(new);
        empty.spec.replicas = Some(0);
        let created = context.machine_sets.create(&empty).await?;
        let mut sized = MachineSet::clone(&created);
        sized.spec.replicas = new.spec.replicas;
        update(context, &created, &sized).await
    }
}

pub(super) async fn update(context: &Context, old: &MachineSet, new: &MachineSet) -> Result<()> {
    let (sets, mut tries) = (&context.machine_sets, 1..TRIES);
    loop {
        let error = match sets.update(&current(context, old), new).await {
            Err(error) if error.is_conflict() => error,
            written => return written.map(drop),
        };
        // Also for the next plan, which must not rest on the same old version.
        let latest = sets.fetch(&Key::of(old)).await?;
        if tries.next().is_none() || !latest.is_some_and(|it| is_as_planned(&it, old)) {
            return Err(error);
        }
    }
}

pub(super) async fn delete(context: &Context, old: &MachineSet) -> Result<()> {
    let current = current(context, old);
    context.machine_sets.delete_unchanged(&current).await
}

/// The set as it was planned from, under its latest version if that is as good.
fn current(context: &Context, old: &MachineSet) -> MachineSet {
    let mut current = old.clone();
    let latest = context.machine_sets.get(&Key::of(old));
    if let Some(latest) = latest.filter(|it| is_as_planned(it, old)) {
        current.metadata.resource_version = latest.resource_version();
    }
    current
}

/// The status and other controllers' annotations change all the time while a set grows.
fn is_as_planned(latest: &MachineSet, old: &MachineSet) -> bool {
    let ours = |it: &MachineSet| {
        let settings = (has_turn(it), it.replacement_surge().ok(), Record::of(it));
        (it.uid(), it.metadata.generation, settings)
    };
    ours(latest) == ours(old) && latest.owner_references() == old.owner_references()
}

/// Whether a write that failed so may have happened all the same, or may yet.
pub(super) fn is_in_doubt(error: &Error) -> bool {
    !error.is_conflict() && !error.is_refusal()
}

/// Of several errors, one that leaves a doubt must not be lost.
pub(super) fn worst(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let errors = outcomes.into_iter().filter_map(Result::err);
    errors.max_by_key(is_in_doubt).map_or(Ok(()), Err)
}
