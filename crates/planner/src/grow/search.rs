//! Alternates between fitting and buying until the list of new Nodes stands.
//!
//! The last step is always a fit from the start, on the cluster with the new Nodes. The next plan
//! begins with that same fit, and so buys nothing more while those Nodes boot.

use std::collections::HashSet;
use std::iter::{once, once_with};

use itertools::Itertools;

use super::buy::{Goal, Horizon, buy, rounded};
use super::fit::{Packing, fit};
use super::market::{Allowance, Market, cost};
use crate::simulation::{ItemId, Offer, OfferId, Simulation, SlotId};

/// Most plans stand after two rounds.
const MOST_ROUNDS: usize = 12;

pub(super) struct Search<'a, 'b> {
    pub(super) start: &'b Simulation<'a>,
    pub(super) market: &'b Market<'a>,
    pub(super) allowance: &'b Allowance<'a>,
    pub(super) items: &'b [ItemId],
}

pub(super) struct Solution<'a> {
    /// The new Nodes, in the order of their slots.
    pub(super) bought: Vec<OfferId>,
    pub(super) packing: Packing<'a>,
    /// What is left afterwards.
    pub(super) allowance: Allowance<'a>,
}

impl<'a> Search<'a, '_> {
    pub(super) fn run(&self) -> Solution<'a> {
        let cheap = self.settle(Goal::Cost);
        let could_help = |&item: &ItemId| !self.market.offers[self.market.class(item)].is_empty();
        if cheap.bought.is_empty() || !cheap.packing.unplaced.iter().any(could_help) {
            return cheap;
        }
        std::cmp::min_by_key(cheap, self.settle(Goal::Allowance), |it| self.rank(it))
    }

    /// Less is better.
    fn rank(&self, solution: &Solution) -> (Vec<i32>, u64) {
        let offers = &self.start.problem.offers;
        (
            solution.packing.loss(),
            rounded(solution.bought.iter().map(|&it| cost(&offers[it])).sum()),
        )
    }

    fn settle(&self, goal: Goal) -> Solution<'a> {
        let mut tried = HashSet::new();
        let mut solution = self.solve(Vec::new());
        loop {
            let next = self
                .proposals(&solution, goal)
                .filter(|more| !more.is_empty())
                .map(|more| {
                    solution
                        .bought
                        .iter()
                        .copied()
                        .chain(more)
                        .sorted()
                        .collect_vec()
                })
                .find(|next| tried.len() < MOST_ROUNDS && tried.insert(next.clone()));
            match next {
                Some(next) => solution = self.solve(next),
                None => return solution,
            }
        }
    }

    /// Lists of Nodes to add, the best first.
    ///
    /// The first can come to nothing: a spread pod may count on others that get no place, and pods
    /// that exclude each other may take each other's Nodes. The later ones assume less.
    fn proposals(&self, solution: &Solution<'a>, goal: Goal) -> impl Iterator<Item = Vec<OfferId>> {
        let Solution {
            packing, allowance, ..
        } = solution;
        let unplaced = &packing.unplaced;
        let more = move |items: &[ItemId], horizon| {
            buy(
                packing.simulation.clone(),
                self.market,
                allowance.clone(),
                items,
                goal,
                horizon,
            )
        };
        let cautious =
            once_with(move || more(unplaced, Horizon::Now)).filter(|all| !all.is_empty());
        let cautious = cautious.flat_map(move |all| {
            let items = self.market.hardest_first(unplaced);
            let classes = items.chunk_by(|&a, &b| self.market.class(a) == self.market.class(b));
            let classes = classes.map(<[_]>::to_vec).collect_vec();
            once(all).chain(classes.into_iter().map(move |it| more(&it, Horizon::Now)))
        });
        once_with(move || more(unplaced, Horizon::Eventually))
            .chain(cautious)
            .chain(once_with(|| self.for_min_nodes(allowance.clone())))
    }

    /// Fits the items on the cluster with these new Nodes, but for those that would stay idle.
    fn solve(&self, mut bought: Vec<OfferId>) -> Solution<'a> {
        let problem = self.start.problem;
        loop {
            let (mut simulation, mut allowance) = (self.start.clone(), self.allowance.clone());
            for &offer in &bought {
                simulation.add_node(problem.offers[offer].site);
                allowance.spend(&problem.offers[offer]);
            }
            let packing = fit(&simulation, self.market, self.items);

            let pools = problem.pools.iter().enumerate();
            let mut spare = pools
                .map(|(index, pool)| allowance.members(index).saturating_sub(pool.min_nodes))
                .collect_vec();
            let slots = (problem.node_count()..).zip(&bought);
            let needed = slots.filter(|&(slot, &offer)| {
                let offer = &problem.offers[offer];
                let can_go = spare[offer.pool] > 0 && is_idle(&packing.simulation, slot, offer);
                spare[offer.pool] -= usize::from(can_go);
                !can_go
            });
            let needed = needed.map(|(_, &offer)| offer).collect_vec();
            if needed.len() == bought.len() {
                return Solution {
                    bought,
                    packing,
                    allowance,
                };
            }
            bought = needed;
        }
    }

    fn for_min_nodes(&self, mut allowance: Allowance<'a>) -> Vec<OfferId> {
        let problem = self.start.problem;
        let mut bought = Vec::new();
        let pools = problem.pools.iter().enumerate();
        for (index, pool) in pools.sorted_by_key(|(_, it)| (std::cmp::Reverse(it.weight), &it.name))
        {
            while allowance.members(index) < pool.min_nodes {
                let offers = problem
                    .offers
                    .iter()
                    .enumerate()
                    .filter(|(_, it)| it.pool == index && allowance.allows(it));
                let key = |it: &Offer| {
                    (
                        !it.offering.gpus.is_empty(),
                        rounded(cost(it)),
                        allowance.neighbours(it),
                    )
                };
                let Some((id, offer)) = offers.min_by_key(|(_, it)| key(it)) else {
                    break;
                };
                allowance.spend(offer);
                bought.push(id);
            }
        }
        bought
    }
}

/// What a new Node holds beside its DaemonSets.
pub(super) fn planned_on<'b>(simulation: &'b Simulation, slot: SlotId) -> &'b [ItemId] {
    let slot = &simulation.slots[slot];
    &slot.items[simulation.problem.sites[slot.site].residents.len()..]
}

fn is_idle(simulation: &Simulation, slot: SlotId, offer: &Offer) -> bool {
    let mut items = planned_on(simulation, slot).iter();
    !items.any(|&it| {
        offer
            .offering
            .is_meant_for(&simulation.problem.class_of(it).shape.requests)
    })
}
