//! Which Machines are a set's, and what it takes to have as many as it asks for. No I/O.

use std::collections::HashSet;
use std::sync::Arc;

use api::{DeletePolicy, InvalidSet, MachineSet};
use kube::ResourceExt;
use kube::core::SelectorExt;

use super::owner;
use crate::fleet::Member;
use crate::nodepool;

#[derive(Debug, Default)]
pub(crate) struct Scaling<'a> {
    /// With those to adopt, and those to delete.
    pub(crate) members: Vec<&'a Member>,
    pub(crate) adopt: Vec<&'a Member>,
    pub(crate) release: Vec<&'a Member>,
    pub(crate) creates: usize,
    /// In the order in which they go.
    pub(crate) deletes: Vec<&'a Member>,
}

/// `machines` are all those of the set's namespace.
pub(crate) fn scaling<'a>(
    set: &MachineSet,
    machines: &'a [Member],
) -> Result<Scaling<'a>, InvalidSet> {
    let (replicas, selector) = (set.replicas()?, set.selector()?);
    let mut scaling = Scaling::default();
    for it in machines.iter().filter(|it| !it.machine.is_deleting()) {
        // Deleting one that `machinewright release` is at work on would leave marks on its server.
        let belongs = selector.matches(it.machine.labels()) && !it.machine.is_released();
        match (belongs, it.machine.is_controlled_by(set)) {
            (true, true) => scaling.members.push(it),
            (true, false) if it.machine.controller().is_none() => {
                scaling.members.push(it);
                scaling.adopt.push(it);
            }
            (false, true) => scaling.release.push(it),
            _ => {}
        }
    }
    scaling.creates = replicas.saturating_sub(scaling.members.len());
    if scaling.members.len() > replicas {
        let policy = set.spec.delete_policy.unwrap_or_default();
        scaling.deletes = scaling.members.clone();
        (scaling.deletes).sort_by_cached_key(|it| deletion_order(it, policy));
        scaling.deletes.truncate(scaling.members.len() - replicas);
    }
    Ok(scaling)
}

impl Scaling<'_> {
    /// What is left of `machines` once the set has adopted and deleted.
    pub(crate) fn outcome(&self, set: &MachineSet, machines: &[Member]) -> Vec<Member> {
        let [adopted, deleted] = [&self.adopt, &self.deletes]
            .map(|members| members.iter().map(|it| it.name()).collect::<HashSet<_>>());
        let mut left = machines.to_vec();
        left.retain(|it| !deleted.contains(it.name()));
        for it in left.iter_mut().filter(|it| adopted.contains(it.name())) {
            let owners = Arc::make_mut(&mut it.machine).owner_references_mut();
            owners.extend(owner(set));
        }
        left
    }
}

/// The lowest goes first.
fn deletion_order(member: &Member, policy: DeletePolicy) -> impl Ord + use<> {
    let machine = &member.machine;
    let failed = member.has_failed() || machine.error_message().is_some();
    let by_age = match policy {
        DeletePolicy::Oldest => member.created().as_second(),
        DeletePolicy::Newest => -member.created().as_second(),
        DeletePolicy::Random => 0,
    };
    // A UID is random, yet the same in every pass.
    (
        // A pool has chosen the Node that it can spare, whatever others have marked.
        !nodepool::is_marked(machine),
        !member.is_marked_to_go(),
        !failed,
        machine.node_name().is_some(),
        member.is_ready(),
        by_age,
        machine.uid(),
    )
}
