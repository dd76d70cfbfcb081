//! Which Nodes can go, and which can be swapped for a cheaper one.

mod select;

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use self::select::Selection;
use crate::grow::fit::fit;
use crate::grow::market::{Allowance, Market};
use crate::simulation::{Problem, Simulation};
use crate::{Amounts, Cluster, Growth, NodeState, OfferingId, PodId, PodState, Pool, grow};

/// A Node that has been quiet for long enough, and whose pods' disruption budgets have room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub node: String,
    pub allow: Allow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allow {
    RemoveIfEmpty,
    Remove,
    RemoveOrSwap,
}

/// All of it can be done at once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shrinkage {
    pub removals: Vec<Removal>,
    pub swaps: Vec<Swap>,
    /// Every other candidate.
    pub kept: BTreeMap<String, Kept>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removal {
    pub node: String,
    /// The Node that has room for each of its pods.
    pub moves: BTreeMap<PodId, String>,
}

/// Nodes of one pool, for one that costs at least a fifth less than they do together. While the
/// new one comes, the old ones must be given as departing, so that it is kept for their pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Swap {
    pub old: Vec<String>,
    pub new: OfferingId,
    pub saving: f64,
}

/// Why a Node stays.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Kept {
    #[error("pods are waiting for Nodes, or a pool is growing")]
    Growing,
    #[error("it is not a ready Node of a pool")]
    NotReady,
    #[error("it runs pods")]
    NotEmpty,
    #[error("the pod {0} has no owner, so nothing would make it again")]
    Ownerless(PodId),
    #[error("the pod {0} has an annotation that forbids moving it")]
    DoNotDisrupt(PodId),
    #[error("the pod {0} {1}")]
    NotModelled(PodId, crate::Unmodelled),
    #[error("the pod {0} might find no room on another Node")]
    NoRoom(PodId),
    #[error("the headroom needs it")]
    Headroom,
    #[error("its pool would have fewer than minNodes")]
    MinNodes,
    #[error("as many Nodes of its pool are going as the budget allows")]
    Budget,
    #[error("another Node might have to be bought in its place")]
    BoughtBack,
}

/// Plans removals and swaps among the candidates. `quota` is what remains of it.
pub fn shrink(
    cluster: &Cluster,
    pools: &[Pool],
    quota: &Amounts,
    candidates: &[Candidate],
) -> Shrinkage {
    if candidates.is_empty() {
        return Shrinkage::default();
    }
    let before = grow(cluster, pools, quota);
    let mut pending = cluster
        .pods
        .iter()
        .filter(|it| it.state == PodState::Unschedulable);
    if !before.nodes.is_empty() || pending.any(|it| before.placements.contains_key(&it.id)) {
        return Shrinkage {
            kept: candidates
                .iter()
                .map(|it| (it.node.clone(), Kept::Growing))
                .collect(),
            ..Shrinkage::default()
        };
    }

    // The headroom and the pods of Nodes that are going already come first.
    let problem = Problem::new(cluster, pools);
    let wanted = problem.wanted.iter().copied();
    let wanted = wanted
        .filter(|&it| problem.class_of(it).unmodelled().is_none())
        .collect_vec();
    let mut start = Simulation::new(&problem);
    let market = Market::new(&mut start, &wanted);
    let start = fit(&start, &market, &wanted).simulation;
    let allowance = Allowance::new(&problem, quota);

    // `grow` packs in its own way. Do less until it agrees that nothing would be missed.
    let (mut most, mut barred) = (usize::MAX, HashSet::new());
    loop {
        let shrinkage =
            Selection::new(start.clone(), allowance.clone(), most).run(candidates, &barred);
        let steps = shrinkage.removals.len() + shrinkage.swaps.len();
        if steps == 0
            || is_content(
                &grow(&shrinkage.applied_to(cluster, pools), pools, quota),
                &before,
            )
        {
            return shrinkage;
        }
        if steps == 1 {
            barred.extend(shrinkage.leaving().cloned());
        }
        most = steps.div_ceil(2);
    }
}

fn is_content(after: &Growth, before: &Growth) -> bool {
    after.nodes.is_empty()
        && after
            .refusals
            .keys()
            .all(|pod| before.refusals.contains_key(pod))
        && after.shortfalls.len() <= before.shortfalls.len()
}

impl Shrinkage {
    /// The names of the Nodes that go.
    pub fn leaving(&self) -> impl Iterator<Item = &String> {
        let removed = self.removals.iter().map(|it| &it.node);
        removed.chain(self.swaps.iter().flat_map(|it| &it.old))
    }

    fn applied_to<'a>(&self, cluster: &Cluster<'a>, pools: &[Pool]) -> Cluster<'a> {
        let mut cluster = cluster.clone();
        let leaving: HashSet<_> = self.leaving().collect();
        for node in cluster
            .nodes
            .iter_mut()
            .filter(|it| leaving.contains(&it.name))
        {
            node.state = NodeState::Departing;
        }
        for (index, Swap { new, .. }) in self.swaps.iter().enumerate() {
            let mut offerings = pools
                .iter()
                .filter(|it| it.name == new.pool)
                .flat_map(|it| &it.offerings);
            let offering = offerings.find(|it| it.flavor == new.flavor && it.zone == new.zone);
            cluster
                .nodes
                .extend(offering.map(|it| it.coming(&new.pool, &format!("(new {index})"))));
        }
        cluster
    }
}
