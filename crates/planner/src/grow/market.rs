//! What each offer is worth to each class, and what is left to spend.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use crate::simulation::{ClassId, ItemId, Offer, OfferId, Problem, Simulation};
use crate::{Amounts, Refusal, Shortage};

/// Keeps ratios finite when a flavor is free.
const LEAST_COST: f64 = 1e-9;

pub(crate) fn cost(offer: &Offer) -> f64 {
    offer.offering.cost.max(LEAST_COST)
}

/// Covers only the classes of the items that it was made for.
pub(crate) struct Market<'a> {
    problem: &'a Problem<'a>,
    /// By class: the offers that may be bought for it, and whose empty Node would hold it.
    pub(super) offers: Vec<Vec<OfferId>>,
    /// By class: what its share of a Node costs on the offer that suits it best.
    pub(super) values: Vec<f64>,
}

impl<'a> Market<'a> {
    pub(crate) fn new(simulation: &mut Simulation<'a>, items: &[ItemId]) -> Self {
        let problem = simulation.problem;
        let classes = items
            .iter()
            .map(|&it| problem.items[it].class)
            .unique()
            .collect_vec();
        let mut offers = vec![Vec::new(); problem.classes.len()];
        let mut values = vec![None::<f64>; problem.classes.len()];
        for (id, offer) in problem.offers.iter().enumerate() {
            let free = simulation.try_node(offer.site, |it, slot| it.slots[slot].free.clone());
            for &index in &classes {
                let class = &problem.classes[index];
                if class.fits(&free)
                    && offer.offering.is_meant_for(&class.shape.requests)
                    && class.check_node(&problem.sites[offer.site].node).is_ok()
                {
                    let shares = class
                        .requests
                        .iter()
                        .map(|&(dimension, amount)| amount as f64 / free[dimension] as f64);
                    let value = cost(offer) * shares.fold(0.0, f64::max);
                    offers[index].push(id);
                    values[index] = Some(values[index].map_or(value, |it| it.min(value)));
                }
            }
        }
        let values = values.into_iter().map(Option::unwrap_or_default).collect();
        Self {
            problem,
            offers,
            values,
        }
    }

    pub(super) fn class(&self, item: ItemId) -> ClassId {
        self.problem.items[item].class
    }

    pub(super) fn value(&self, item: ItemId) -> f64 {
        self.values[self.class(item)]
    }

    /// Those with the fewest offers come first, and among those the largest.
    pub(super) fn hardest_first(&self, items: &[ItemId]) -> Vec<ItemId> {
        let key = |&item: &ItemId| {
            let class = self.class(item);
            // The bits of floats that are not negative sort as the floats do.
            let size = (
                self.values[class].to_bits(),
                &self.problem.classes[class].requests,
            );
            (self.offers[class].len(), Reverse(size), class, item)
        };
        items.iter().copied().sorted_by_key(key).collect()
    }

    /// An order in which every stretch is a fair sample of the whole.
    pub(super) fn interleaved(&self, items: &[ItemId]) -> Vec<ItemId> {
        const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
        let items = self.hardest_first(items);
        let mut positions = Vec::with_capacity(items.len());
        for (rank, class) in items
            .chunk_by(|&a, &b| self.class(a) == self.class(b))
            .enumerate()
        {
            // Steps of the golden ratio scatter the small classes evenly.
            let offset = (0.5 + rank as f64 * GOLDEN_RATIO).fract();
            let position = |index| (index as f64 + offset) / class.len() as f64;
            positions.extend(
                class
                    .iter()
                    .enumerate()
                    .map(|(index, &item)| (position(index), item)),
            );
        }
        positions.sort_by(|a, b| a.0.total_cmp(&b.0));
        positions.into_iter().map(|(_, item)| item).collect()
    }
}

/// What remains of the limits and the quota, and how many members each pool has.
#[derive(Clone)]
pub(crate) struct Allowance<'a> {
    /// By pool.
    limits: Vec<Amounts>,
    quota: Amounts,
    /// By pool, and then by zone.
    members: Vec<BTreeMap<Option<&'a str>, usize>>,
}

impl<'a> Allowance<'a> {
    pub(crate) fn new(problem: &'a Problem<'a>, quota: &Amounts) -> Self {
        let members = problem.pools.iter().map(|pool| {
            let offerings = problem.sites[..problem.node_count()]
                .iter()
                .filter_map(|it| it.node.offering.as_ref());
            let zones = offerings
                .filter(|it| it.pool == pool.name)
                .map(|it| it.zone.as_deref());
            zones.counts().into_iter().collect()
        });
        Self {
            limits: problem.pools.iter().map(|it| it.limits.clone()).collect(),
            quota: quota.clone(),
            members: members.collect(),
        }
    }

    pub(crate) fn allows(&self, offer: &Offer) -> bool {
        offer.offering.unavailable.is_none()
            && self.demands(offer).all(|(_, needed, left)| needed <= left)
    }

    /// Why the offer cannot be bought.
    pub(super) fn refusal(&self, offer: &Offer) -> Option<Refusal> {
        let shortage = |needs, left| {
            let (name, needed, left) =
                demands(needs, left).find(|(_, needed, left)| needed > left)?;
            Some(Shortage {
                name: name.clone(),
                needed,
                left,
            })
        };
        let offering = offer.id.clone();
        if let Some(why) = offer.offering.unavailable.clone() {
            Some(Refusal::Unavailable { offering, why })
        } else if let Some(shortage) = shortage(&offer.offering.limits, &self.limits[offer.pool]) {
            Some(Refusal::Limit { offering, shortage })
        } else {
            shortage(&offer.offering.quota, &self.quota)
                .map(|shortage| Refusal::Quota { offering, shortage })
        }
    }

    /// The largest part that the offer takes of anything that is left.
    pub(super) fn share(&self, offer: &Offer) -> f64 {
        let shares = self
            .demands(offer)
            .map(|(_, needed, left)| needed as f64 / left.max(1) as f64);
        shares.fold(LEAST_COST, f64::max)
    }

    pub(crate) fn spend(&mut self, offer: &'a Offer) {
        let accounts = [
            (&offer.offering.limits, &mut self.limits[offer.pool]),
            (&offer.offering.quota, &mut self.quota),
        ];
        for (needs, left) in accounts {
            for (name, left) in left {
                *left = left.saturating_sub(needs.get(name).copied().unwrap_or(0));
            }
        }
        *self.members[offer.pool]
            .entry(offer.id.zone.as_deref())
            .or_default() += 1;
    }

    pub(crate) fn members(&self, pool: usize) -> usize {
        self.members[pool].values().sum()
    }

    /// The members of the offer's pool in its zone.
    pub(crate) fn neighbours(&self, offer: &Offer) -> usize {
        let mut zones = self.members[offer.pool].iter();
        zones
            .find(|(zone, _)| **zone == offer.id.zone.as_deref())
            .map_or(0, |(_, count)| *count)
    }

    fn demands<'b>(&'b self, offer: &'b Offer) -> impl Iterator<Item = (&'b String, u64, u64)> {
        demands(&offer.offering.limits, &self.limits[offer.pool])
            .chain(demands(&offer.offering.quota, &self.quota))
    }
}

/// For each limited thing: its name, what is needed and what is left.
fn demands<'a>(
    needs: &'a Amounts,
    left: &'a Amounts,
) -> impl Iterator<Item = (&'a String, u64, u64)> {
    needs
        .iter()
        .filter_map(|(name, &needed)| Some((name, needed, *left.get(name)?)))
}
