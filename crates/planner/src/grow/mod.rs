//! Which Nodes to buy.

mod buy;
mod explain;
pub(crate) mod fit;
pub(crate) mod market;
mod search;

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use itertools::Itertools;

use self::explain::explain;
use self::market::{Allowance, Market, cost};
use self::search::{Search, Solution, planned_on};
use crate::resources::PODS;
use crate::simulation::{ItemId, Offer, Problem, Role, Simulation, SlotId};
use crate::{Amounts, Cluster, OfferingId, PodId, Pool, Refusal, Resources};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Growth {
    pub nodes: Vec<PlannedNode>,
    /// Where there is room for each pod. The scheduler may choose otherwise.
    pub placements: BTreeMap<PodId, Target>,
    pub refusals: BTreeMap<PodId, Refusal>,
    pub shortfalls: Vec<Shortfall>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedNode {
    pub offering: OfferingId,
    pub cost: f64,
    pub purpose: Purpose,
    pub pods: Vec<PodId>,
    /// By its pods, DaemonSets and headroom.
    pub requested: Resources,
    pub allocatable: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Pods,
    Headroom,
    MinNodes,
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pods => "pending pods",
            Self::Headroom => "headroom",
            Self::MinNodes => "minNodes",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A Node that is ready or still to come.
    Node(String),
    /// An index into [`Growth::nodes`].
    Planned(usize),
}

/// A pool's headroom or `minNodes` that cannot be met.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{purpose} {refusal}")]
pub struct Shortfall {
    pub pool: String,
    pub purpose: Purpose,
    pub refusal: Refusal,
}

/// Plans Nodes for unschedulable pods, the pods of departing Nodes, headroom and `minNodes`.
/// `quota` is what remains of it.
pub fn grow(cluster: &Cluster, pools: &[Pool], quota: &Amounts) -> Growth {
    let problem = Problem::new(cluster, pools);
    let wanted = problem.wanted.iter();
    let (items, unmodelled): (Vec<ItemId>, Vec<_>) =
        wanted.partition(|&&it| problem.class_of(it).unmodelled().is_none());
    let mut start = Simulation::new(&problem);
    let search = Search {
        market: &Market::new(&mut start, &items),
        start: &start,
        allowance: &Allowance::new(&problem, quota),
        items: &items,
    };
    let mut solution = search.run();
    solution.packing.unplaced.extend(unmodelled);

    let mut growth = Growth::default();
    growth.add_placements(&solution);
    growth.add_refusals(&mut solution);
    growth.add_missing_members(&problem, &solution.allowance);
    growth
}

impl Growth {
    fn add_placements(&mut self, solution: &Solution) {
        let simulation = &solution.packing.simulation;
        let problem = simulation.problem;
        for slot in 0..simulation.slots.len() {
            let target = match slot.checked_sub(problem.node_count()) {
                Some(index) => {
                    self.nodes.push(planned_node(
                        simulation,
                        slot,
                        &problem.offers[solution.bought[index]],
                    ));
                    Target::Planned(index)
                }
                None => Target::Node(simulation.node(slot).name.clone()),
            };
            self.placements
                .extend(pods_planned_on(simulation, slot).map(|pod| (pod, target.clone())));
        }
    }

    fn add_refusals(
        &mut self,
        Solution {
            packing, allowance, ..
        }: &mut Solution,
    ) {
        let problem = packing.simulation.problem;
        let mut refusals = HashMap::new();
        for &item in packing.unplaced.iter().sorted() {
            let (item, class) = (&problem.items[item], problem.class_of(item));
            let refusal = refusals.entry(item.class).or_insert_with(|| {
                let refusal = explain(&mut packing.simulation, allowance, class);
                if let Role::Headroom(pool) = class.role {
                    self.shortfalls.push(Shortfall {
                        pool: pool.name.clone(),
                        purpose: Purpose::Headroom,
                        refusal: refusal.clone(),
                    });
                }
                refusal
            });
            self.refusals
                .extend(item.pod.map(|pod| (pod.id.clone(), refusal.clone())));
        }
    }

    fn add_missing_members(&mut self, problem: &Problem, allowance: &Allowance) {
        for (index, pool) in problem
            .pools
            .iter()
            .enumerate()
            .sorted_by_key(|(_, it)| &it.name)
        {
            if allowance.members(index) < pool.min_nodes {
                let offers = problem.offers.iter().filter(|it| it.pool == index);
                let cheapest = offers.min_by(|a, b| cost(a).total_cmp(&cost(b)));
                self.shortfalls.push(Shortfall {
                    pool: pool.name.clone(),
                    purpose: Purpose::MinNodes,
                    refusal: cheapest
                        .and_then(|it| allowance.refusal(it))
                        .unwrap_or(Refusal::NoOfferings),
                });
            }
        }
    }
}

fn pods_planned_on(simulation: &Simulation, slot: SlotId) -> impl Iterator<Item = PodId> {
    let pods = planned_on(simulation, slot)
        .iter()
        .filter_map(|&it| simulation.problem.items[it].pod);
    pods.map(|pod| pod.id.clone()).sorted()
}

fn planned_node(simulation: &Simulation, slot: SlotId, offer: &Offer) -> PlannedNode {
    let items = &simulation.slots[slot].items;
    let mut requested = Resources::default().with(PODS, items.len() as u64);
    for &item in items {
        requested.add(&simulation.problem.class_of(item).shape.requests);
    }
    let pods = pods_planned_on(simulation, slot).collect_vec();
    PlannedNode {
        offering: offer.id.clone(),
        cost: offer.offering.cost,
        purpose: match planned_on(simulation, slot) {
            [] => Purpose::MinNodes,
            _ if pods.is_empty() => Purpose::Headroom,
            _ => Purpose::Pods,
        },
        pods,
        requested,
        allocatable: offer.offering.node.allocatable.clone(),
    }
}
