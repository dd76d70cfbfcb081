//! Chooses new Nodes for the items that fit nowhere, one Node at a time.
//!
//! The hardest item that is left opens a Node. Every offer that could take it is filled on trial,
//! and the one that holds the most for its cost is bought. The trial takes a fair sample of the
//! pending items, and not those that would suit the offer best: the scheduler will fill the real
//! Node, and it does not sort pods by flavor.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use itertools::Itertools;

use super::fit::{Choice, Placer};
use super::market::{Allowance, Market, cost};
use crate::node::HOSTNAME_LABEL;
use crate::simulation::{ClassId, ItemId, OfferId, Outlook, Simulation};

/// A trial ends after this many items did not fit, which bounds the time of a large plan.
const MOST_MISSES: usize = 256;

/// The scheduler leaves a gap on each Node, of about this many standard deviations of the items'
/// values. Charging for it favours large Nodes when the items differ.
const GAP: f64 = 0.5;

/// What is to be used sparingly.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Cost,
    /// Not all fits: get the most out of the limits and the quota, for the highest priority first.
    Allowance,
}

/// How spread constraints are judged.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Horizon {
    /// As if all pending pods will get a place.
    Eventually,
    Now,
}

pub(super) fn buy<'a>(
    simulation: Simulation<'a>,
    market: &Market<'a>,
    allowance: Allowance<'a>,
    items: &[ItemId],
    goal: Goal,
    horizon: Horizon,
) -> Vec<OfferId> {
    let problem = simulation.problem;
    let affordable = |class: ClassId| {
        let offers = market.offers[class].iter().copied();
        offers
            .filter(|&it| allowance.allows(&problem.offers[it]))
            .collect_vec()
    };
    let mut buyer = Buyer {
        outlook: (horizon == Horizon::Eventually).then(|| simulation.outlook(items, affordable)),
        placer: Placer::new(&simulation, Choice::First),
        gap: GAP * deviation(items.iter().map(|&it| market.value(it))),
        simulation,
        market,
        allowance,
        goal,
        queues: Vec::new(),
        is_placed: vec![false; problem.items.len()],
        left: items.len(),
        flavors: HashMap::new(),
        bought: Vec::new(),
        shortcut: None,
    };
    let tier = |item| match goal {
        Goal::Cost => 0,
        Goal::Allowance => problem.class_of(item).shape.priority,
    };
    let weight = |item| {
        let pools = market.offers[market.class(item)]
            .iter()
            .map(|&it| problem.offers[it].pool);
        pools.map(|it| problem.pools[it].weight).max()
    };
    let mut items = market.hardest_first(items);
    items.sort_by_cached_key(|&item| Reverse((tier(item), weight(item))));
    for tier in items.chunk_by(|&a, &b| tier(a) == tier(b)) {
        buyer.serve(tier);
    }
    buyer.finish()
}

struct Buyer<'a, 'b> {
    simulation: Simulation<'a>,
    market: &'b Market<'a>,
    allowance: Allowance<'a>,
    goal: Goal,
    outlook: Option<Outlook>,
    placer: Placer,
    gap: f64,
    /// By offer: the items that it could take, interleaved. Placed ones are dropped when met.
    queues: Vec<VecDeque<ItemId>>,
    is_placed: Vec<bool>,
    left: usize,
    /// The flavor of each class that is spread over hostnames. Its Nodes must be alike, because
    /// the smallest would limit what the others take.
    flavors: HashMap<ClassId, &'a str>,
    bought: Vec<OfferId>,
    /// The cheapest list yet seen whose last Node holds all that the others leave.
    shortcut: Option<Vec<OfferId>>,
}

struct Trial {
    offer: OfferId,
    items: Vec<ItemId>,
    /// The first item keeps its spread constraints satisfiable for those that follow.
    is_even: bool,
}

impl Buyer<'_, '_> {
    fn serve(&mut self, items: &[ItemId]) {
        let problem = self.simulation.problem;
        self.queues = vec![VecDeque::new(); problem.offers.len()];
        for item in self.market.interleaved(items) {
            for &offer in &self.market.offers[self.market.class(item)] {
                self.queues[offer].push_back(item);
            }
        }
        // An item may have to wait for the one that it has an affinity for.
        let mut failed_at = vec![None; problem.classes.len()];
        loop {
            let before = self.left;
            for &item in items {
                let class = self.market.class(item);
                if !self.is_placed[item] && failed_at[class] != Some(self.left) && !self.house(item)
                {
                    failed_at[class] = Some(self.left);
                }
            }
            if self.left == before {
                return;
            }
        }
    }

    /// Returns whether the item got a place.
    fn house(&mut self, item: ItemId) -> bool {
        let (problem, class) = (self.simulation.problem, self.market.class(item));
        let (slot, items) = if let Some(slot) =
            self.placer
                .find(&self.simulation, class, self.outlook.as_ref())
        {
            (slot, vec![item])
        } else if let Some(Trial { offer, items, .. }) = self.best_trial(item) {
            let slot = self.simulation.add_node(problem.offers[offer].site);
            self.placer.add(slot);
            self.allowance.spend(&problem.offers[offer]);
            self.bought.push(offer);
            if problem.classes[class]
                .shape
                .spreads
                .iter()
                .any(|it| it.key == HOSTNAME_LABEL)
            {
                self.flavors.insert(class, &problem.offers[offer].id.flavor);
            }
            (slot, items)
        } else {
            return false;
        };
        for item in items {
            self.simulation.place(item, slot);
            self.is_placed[item] = true;
            self.left -= 1;
        }
        true
    }

    fn best_trial(&mut self, item: ItemId) -> Option<Trial> {
        let (problem, class) = (self.simulation.problem, self.market.class(item));
        let offers = self.market.offers[class].iter().copied();
        let offers = offers
            .filter(|&it| self.allowance.allows(&problem.offers[it]))
            .collect_vec();
        let trials = offers
            .into_iter()
            .filter_map(|offer| self.trial(offer, item))
            .collect_vec();

        let trials = trials.into_iter().max_set_by_key(|trial| {
            let offer = &problem.offers[trial.offer];
            let is_alike = self.flavors.get(&class) == Some(&offer.id.flavor.as_str());
            (problem.pools[offer.pool].weight, trial.is_even, is_alike)
        });
        let tie_break = |trial: &Trial| {
            let offer = &problem.offers[trial.offer];
            let site = &problem.sites[offer.site];
            let preference = problem.classes[class].shape.preference(&site.node);
            (
                preference,
                Reverse((
                    self.allowance.neighbours(offer),
                    &site.allocatable,
                    trial.offer,
                )),
            )
        };
        let price = |trial: &Trial| Reverse(cost(&problem.offers[trial.offer]).to_bits());

        let complete = trials.iter().filter(|it| it.items.len() == self.left);
        let shortcut = complete
            .max_by_key(|it| (price(it), tie_break(it)))
            .map(|it| [&self.bought[..], &[it.offer]].concat());
        let best = trials.into_iter().max_by_key(|trial| {
            let offer = &problem.offers[trial.offer];
            let value: f64 = trial.items.iter().map(|&it| self.market.value(it)).sum();
            let spent = match self.goal {
                Goal::Cost => cost(offer) + self.gap,
                Goal::Allowance => self.allowance.share(offer),
            };
            (
                rounded(value / spent),
                rounded(value),
                price(trial),
                tie_break(trial),
            )
        });
        self.shortcut = self
            .shortcut
            .take()
            .into_iter()
            .chain(shortcut)
            .min_by_key(|it| self.total(it));
        best
    }

    /// None if a new Node of the offer would not take `first`.
    fn trial(&mut self, offer: OfferId, first: ItemId) -> Option<Trial> {
        let problem = self.simulation.problem;
        let (queue, outlook) = (&mut self.queues[offer], self.outlook.as_ref());
        self.simulation
            .try_node(problem.offers[offer].site, |simulation, slot| {
                let class = problem.class_of(first);
                simulation.check(class, slot, None).ok()?;
                let is_even = simulation.check_company(class, slot, outlook).is_ok();
                simulation.place(first, slot);

                let (mut items, mut seen, mut misses) = (vec![first], Vec::new(), 0);
                while misses < MOST_MISSES
                    && let Some(item) = queue.pop_front()
                {
                    if self.is_placed[item] {
                        continue;
                    }
                    seen.push(item);
                    if item != first
                        && simulation
                            .check(problem.class_of(item), slot, outlook)
                            .is_ok()
                    {
                        simulation.place(item, slot);
                        items.push(item);
                    } else {
                        misses += 1;
                    }
                }
                for item in seen.into_iter().rev() {
                    queue.push_front(item);
                }
                Some(Trial {
                    offer,
                    items,
                    is_even,
                })
            })
    }

    fn total(&self, offers: &[OfferId]) -> u64 {
        rounded(
            offers
                .iter()
                .map(|&it| cost(&self.simulation.problem.offers[it]))
                .sum(),
        )
    }

    /// The best Node at each step can make a worse whole: two small ones where a larger is cheaper.
    fn finish(self) -> Vec<OfferId> {
        match &self.shortcut {
            Some(shortcut) if self.left > 0 || self.total(shortcut) <= self.total(&self.bought) => {
                shortcut.clone()
            }
            _ => self.bought,
        }
    }
}

/// A key for sorting, in which numbers that differ only by rounding errors mostly tie.
pub(super) fn rounded(number: f64) -> u64 {
    (number as f32).to_bits().into()
}

fn deviation(values: impl ExactSizeIterator<Item = f64> + Clone) -> f64 {
    let count = values.len().max(1) as f64;
    let mean = values.clone().sum::<f64>() / count;
    (values.map(|it| (it - mean).powi(2)).sum::<f64>() / count).sqrt()
}
