//! Empties the least used Nodes, one after another.
//!
//! Pods are moved as the scheduler might at its worst: the smallest first, each to the emptiest
//! Node. A Node that could be emptied only by clever packing stays.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::{Allow, Candidate, Kept, Removal, Shrinkage, Swap};
use crate::grow::fit::{Choice, Placer};
use crate::grow::market::{Allowance, cost};
use crate::simulation::{ItemId, Offer, Simulation, SlotId};
use crate::{NodeState, Owner, Pod};

/// The most that a new Node may cost, as a share of those that it replaces.
const SWAP_PRICE: f64 = 0.8;
const MOST_NODES_IN_A_SWAP: usize = 3;
/// Only this many of the least used Nodes are tried, which bounds the time of a large plan.
const MOST_SWAP_CANDIDATES: usize = 30;

pub(super) struct Selection<'a> {
    simulation: Simulation<'a>,
    allowance: Allowance<'a>,
    /// How many more removals and swaps may be chosen.
    steps: usize,
    /// By pool: how many Nodes were chosen to go.
    leaving: Vec<usize>,
    /// The Nodes that moved pods rely on.
    destinations: HashSet<SlotId>,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    slot: SlotId,
    pool: usize,
    /// None if its flavor is no longer offered.
    offer: Option<&'a Offer<'a>>,
    allow: Allow,
}

/// Items, each with its slot.
type Places = Vec<(ItemId, SlotId)>;

impl<'a> Selection<'a> {
    pub(super) fn new(simulation: Simulation<'a>, allowance: Allowance<'a>, steps: usize) -> Self {
        Self {
            leaving: vec![0; simulation.problem.pools.len()],
            simulation,
            allowance,
            steps,
            destinations: HashSet::new(),
        }
    }

    pub(super) fn run(mut self, candidates: &[Candidate], barred: &HashSet<String>) -> Shrinkage {
        let mut kept = BTreeMap::new();
        let mut members = Vec::new();
        for candidate in candidates.iter().unique_by(|it| &it.node) {
            match self.member(candidate) {
                Ok(_) if barred.contains(&candidate.node) => {
                    kept.extend([(candidate.node.clone(), Kept::BoughtBack)])
                }
                Ok(member) => members.push(member),
                Err(why) => kept.extend([(candidate.node.clone(), why)]),
            }
        }
        members.sort_by_cached_key(|it| self.rank(it));

        let (mut removed, mut swappable) = (Vec::new(), Vec::new());
        for member in members {
            match self.remove(member) {
                Ok(()) => removed.push(member.slot),
                Err(why) => {
                    kept.insert(self.name(member.slot), why);
                    swappable.push(member);
                }
            }
        }
        let removals = self.removals(&removed);
        // A removal cannot wait for a swap's new Node, so its pods' destinations stay.
        swappable
            .retain(|it| it.allow == Allow::RemoveOrSwap && !self.destinations.contains(&it.slot));
        swappable.truncate(MOST_SWAP_CANDIDATES);
        let swaps = self.swaps(swappable);
        for node in swaps.iter().flat_map(|it| &it.old) {
            kept.remove(node);
        }
        Shrinkage {
            removals,
            swaps,
            kept,
        }
    }

    fn name(&self, slot: SlotId) -> String {
        self.simulation.node(slot).name.clone()
    }

    /// The Node's own movable pods, each with its item.
    fn pods(&self, slot: SlotId) -> impl Iterator<Item = (ItemId, &'a Pod)> + use<'a> {
        let problem = self.simulation.problem;
        let residents = problem.sites[slot].residents.iter();
        residents
            .filter_map(|&item| Some((item, problem.items[item].pod.filter(|it| it.is_movable())?)))
    }

    fn member(&self, candidate: &Candidate) -> Result<Member<'a>, Kept> {
        let problem = self.simulation.problem;
        let nodes = &problem.sites[..problem.node_count()];
        let slot = nodes
            .binary_search_by(|it| it.node.name.cmp(&candidate.node))
            .map_err(|_| Kept::NotReady)?;
        let node = self.simulation.node(slot);
        let pool = problem
            .pools
            .iter()
            .position(|it| Some(it.name.as_str()) == node.pool());
        let (Some(pool), NodeState::Ready) = (pool, node.state) else {
            return Err(Kept::NotReady);
        };
        for (item, pod) in self.pods(slot) {
            let id = || pod.id.clone();
            if candidate.allow == Allow::RemoveIfEmpty {
                return Err(Kept::NotEmpty);
            } else if pod.do_not_disrupt {
                return Err(Kept::DoNotDisrupt(id()));
            } else if pod.owner == Owner::None {
                return Err(Kept::Ownerless(id()));
            } else if let Some(why) = problem.class_of(item).unmodelled() {
                return Err(Kept::NotModelled(id(), why.clone()));
            }
        }
        let offer = problem.offer_of(node).map(|it| &problem.offers[it]);
        Ok(Member {
            slot,
            pool,
            offer,
            allow: candidate.allow,
        })
    }

    /// Empty Nodes come first, then the least used, and among equals the dearest.
    fn rank(&self, member: &Member) -> impl Ord + use<> {
        let is_used = self.pods(member.slot).next().is_some();
        let load = if is_used {
            self.simulation.load(member.slot, None)
        } else {
            0.0
        };
        (
            is_used,
            load.max(0.0).to_bits(),
            std::cmp::Reverse(member.offer.map_or(0.0, cost).to_bits()),
            member.slot,
        )
    }

    /// Whether `going` Nodes may leave the pool while `coming` join it.
    fn check_pool(&self, index: usize, going: usize, coming: usize) -> Result<(), Kept> {
        let (pool, leaving) = (
            &self.simulation.problem.pools[index],
            self.leaving[index] + going,
        );
        if self.allowance.members(index) + coming < pool.min_nodes + leaving {
            Err(Kept::MinNodes)
        } else if leaving > pool.budget {
            Err(Kept::Budget)
        } else if self.steps == 0 {
            Err(Kept::BoughtBack)
        } else {
            Ok(())
        }
    }

    fn remove(&mut self, member: Member) -> Result<(), Kept> {
        self.check_pool(member.pool, 1, 0)?;
        let (_, moved) = drain(&mut self.simulation, &[member.slot], None)?;
        self.record(&[member], &moved);
        Ok(())
    }

    fn record(&mut self, members: &[Member], moved: &Places) {
        let items = &self.simulation.problem.items;
        let pods = moved.iter().filter(|(item, _)| items[*item].pod.is_some());
        self.destinations.extend(pods.map(|&(_, slot)| slot));
        self.steps -= 1;
        for member in members {
            self.leaving[member.pool] += 1;
        }
    }

    /// A pod may have been moved more than once, so its last place is looked up.
    fn removals(&self, removed: &[SlotId]) -> Vec<Removal> {
        let slots = self.destinations.iter().flat_map(|&slot| {
            self.simulation.slots[slot]
                .items
                .iter()
                .map(move |&it| (it, slot))
        });
        let places: BTreeMap<_, _> = slots.collect();
        let moves = |slot| {
            self.pods(slot)
                .filter_map(|(item, pod)| Some((pod.id.clone(), self.name(*places.get(&item)?))))
        };
        removed
            .iter()
            .map(|&slot| Removal {
                node: self.name(slot),
                moves: moves(slot).collect(),
            })
            .collect()
    }

    fn swaps(&mut self, mut members: Vec<Member<'a>>) -> Vec<Swap> {
        let mut swaps = Vec::new();
        while let Some(&first) = members.first() {
            let group = members.iter().copied().filter(|it| it.pool == first.pool);
            let group = group.take(MOST_NODES_IN_A_SWAP).collect_vec();
            swaps.extend((1..=group.len()).find_map(|count| self.swap(&group[..count])));
            members.remove(0);
            members.retain(|it| {
                self.simulation.is_open(it.slot) && !self.destinations.contains(&it.slot)
            });
        }
        swaps
    }

    /// By dimension: what is requested by those pods of `slots` that are too large for every other
    /// Node. A smaller offer is not worth a trial.
    fn stranded(&self, slots: &[SlotId]) -> Vec<i64> {
        let Simulation {
            problem,
            slots: all,
            ..
        } = &self.simulation;
        let mut total = vec![0_i64; problem.dimensions.len()];
        for (item, _) in slots.iter().flat_map(|&slot| self.pods(slot)) {
            let class = problem.class_of(item);
            let mut roomy = all.iter().positions(|it| class.fits(&it.free));
            if roomy.all(|it| slots.contains(&it)) {
                for &(dimension, amount) in &class.requests {
                    total[dimension] = total[dimension].saturating_add(amount);
                }
            }
        }
        total
    }

    fn swap(&mut self, old: &[Member<'a>]) -> Option<Swap> {
        let (problem, pool) = (self.simulation.problem, old.first()?.pool);
        self.check_pool(pool, old.len(), 1).ok()?;
        let price: f64 = old.iter().map(|it| it.offer.map(cost)).sum::<Option<_>>()?;
        let slots = old.iter().map(|it| it.slot).collect_vec();
        let pods = slots.iter().flat_map(|&slot| self.pods(slot)).collect_vec();
        let stranded = self.stranded(&slots);
        let offers = problem.offers.iter().filter(|offer| {
            let mut amounts = stranded.iter().zip(&problem.sites[offer.site].allocatable);
            offer.pool == pool
                && amounts.all(|(needed, allocatable)| needed <= allocatable)
                && cost(offer) <= SWAP_PRICE * price
                && self.allowance.allows(offer)
                && (offer.offering.gpus.is_empty()
                    || pods
                        .iter()
                        .any(|(_, pod)| offer.offering.is_meant_for(&pod.shape.requests)))
        });
        // A swap within a zone keeps the zones as even as they are.
        let is_elsewhere = |offer: &Offer| {
            old.iter()
                .all(|it| it.offer.is_none_or(|it| it.id.zone != offer.id.zone))
        };
        let mut offers = offers.sorted_by_key(|it| {
            (
                cost(it).to_bits(),
                is_elsewhere(it),
                self.allowance.neighbours(it),
            )
        });
        let offer = offers.find(|offer| {
            self.simulation.try_node(offer.site, |simulation, new| {
                let outcome = drain(simulation, &slots, Some(new));
                outcome
                    .map(|(evicted, moved)| undo(simulation, &slots, &evicted, &moved))
                    .is_ok()
            })
        })?;

        // On trial the new Node was no domain of any spread, so this can still fail.
        let mut simulation = self.simulation.clone();
        let new = simulation.add_node(offer.site);
        let (_, moved) = drain(&mut simulation, &slots, Some(new)).ok()?;
        self.simulation = simulation;
        self.allowance.spend(offer);
        self.record(old, &moved);
        Some(Swap {
            old: slots.iter().map(|&it| self.name(it)).collect(),
            new: offer.id.clone(),
            saving: price - cost(offer),
        })
    }
}

/// Moves what is on `slots` to ready Nodes or to `new`. Returns where the items were and where
/// they are, or changes nothing.
fn drain(
    simulation: &mut Simulation,
    slots: &[SlotId],
    new: Option<SlotId>,
) -> Result<(Places, Places), Kept> {
    let problem = simulation.problem;
    let places = slots.iter().flat_map(|&slot| {
        simulation.slots[slot]
            .items
            .iter()
            .map(move |&it| (it, slot))
    });
    let evicted = places.filter(|&(item, _)| problem.items[item].pod.is_none_or(Pod::is_movable));
    let key = |&(item, _): &(ItemId, SlotId)| {
        (
            problem.items[item].pod.is_none(),
            &problem.class_of(item).requests,
            item,
        )
    };
    let evicted = evicted.sorted_by_key(key).collect_vec();
    for &slot in slots {
        simulation.set_draining(slot, true);
    }
    for &(item, slot) in &evicted {
        simulation.remove(item, slot);
    }

    let ready = with_room(simulation, &evicted);
    let mut placer = Placer::among(problem, ready.chain(new).collect(), Choice::Emptiest);
    let mut moved = Vec::new();
    for &(item, _) in &evicted {
        let Some(slot) = placer.find(simulation, problem.items[item].class, None) else {
            undo(simulation, slots, &evicted, &moved);
            return Err(problem.items[item]
                .pod
                .map_or(Kept::Headroom, |pod| Kept::NoRoom(pod.id.clone())));
        };
        simulation.place(item, slot);
        moved.push((item, slot));
    }
    Ok((evicted, moved))
}

/// The ready Nodes that may have the CPU and memory for one of the items. In a full cluster they are
/// few, and the search for each item need not pass the others.
fn with_room<'b>(
    simulation: &'b Simulation,
    items: &Places,
) -> impl Iterator<Item = SlotId> + use<'b> {
    let least = [0, 1].map(|dimension| {
        let amounts = items
            .iter()
            .map(|&(item, _)| simulation.problem.class_of(item).request(dimension));
        amounts.min().unwrap_or(0)
    });
    simulation.slots.iter().positions(move |slot| {
        let mut amounts = least.iter().zip(&slot.free);
        slot.state == NodeState::Ready && amounts.all(|(&least, &free)| least <= free.max(0))
    })
}

fn undo(simulation: &mut Simulation, slots: &[SlotId], evicted: &Places, moved: &Places) {
    for &(item, slot) in moved {
        simulation.remove(item, slot);
    }
    for &(item, slot) in evicted {
        simulation.place(item, slot);
    }
    for &slot in slots {
        simulation.set_draining(slot, false);
    }
}
