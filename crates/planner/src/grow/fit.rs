//! Places items on the Nodes that there are.

use std::cmp::Reverse;

use itertools::Itertools;

use super::market::Market;
use crate::simulation::{ClassId, ItemId, Outlook, Problem, Simulation, SlotId};

/// A simulation, and the items that found no place in it.
pub(crate) struct Packing<'a> {
    pub(crate) simulation: Simulation<'a>,
    pub(crate) unplaced: Vec<ItemId>,
}

impl Packing<'_> {
    /// Less is better. One pod outweighs any number of a lower priority.
    pub(super) fn loss(&self) -> Vec<i32> {
        let problem = self.simulation.problem;
        let priorities = self
            .unplaced
            .iter()
            .map(|&it| problem.class_of(it).shape.priority);
        priorities.sorted_by_key(|&it| Reverse(it)).collect()
    }
}

/// No single heuristic packs every mix well, and a miss costs a server. So three are tried.
pub(crate) fn fit<'a>(start: &Simulation<'a>, market: &Market, items: &[ItemId]) -> Packing<'a> {
    let attempt = |mut items: Vec<ItemId>, choice| {
        items.sort_by_key(|&it| Reverse(start.problem.class_of(it).shape.priority));
        let mut simulation = start.clone();
        let unplaced = Placer::new(start, choice).place_all(&mut simulation, items);
        Packing {
            simulation,
            unplaced,
        }
    };
    let hardest_first = market.hardest_first(items);
    let mut best = attempt(hardest_first.clone(), Choice::First);
    for (order, choice) in [
        (market.interleaved(items), Choice::First),
        (hardest_first, Choice::Emptiest),
    ] {
        if best.unplaced.is_empty() || best.unplaced.len() == items.len() {
            break;
        }
        best = std::cmp::min_by_key(best, attempt(order, choice), Packing::loss);
    }
    best
}

#[derive(Clone, Copy)]
pub(crate) enum Choice {
    First,
    /// As the scheduler chooses.
    Emptiest,
}

/// Valid for as long as items are only added to the simulation.
pub(crate) struct Placer {
    choice: Choice,
    slots: Vec<SlotId>,
    /// By class: how many of the first slots will never take it.
    skipped: Vec<usize>,
}

impl Placer {
    /// Ready Nodes come first, and then the roomiest. Names play no part among new Nodes, so a plan
    /// packs the same way once its Machines exist.
    pub(super) fn new(simulation: &Simulation, choice: Choice) -> Self {
        let key = |&id: &SlotId| {
            let slot = &simulation.slots[id];
            (
                slot.state,
                Reverse(&slot.free),
                &simulation.node(id).offering,
            )
        };
        let open = (0..simulation.slots.len()).filter(|&it| simulation.is_open(it));
        Self::among(
            simulation.problem,
            open.sorted_by_key(key).collect(),
            choice,
        )
    }

    pub(crate) fn among(problem: &Problem, slots: Vec<SlotId>, choice: Choice) -> Self {
        Self {
            choice,
            slots,
            skipped: vec![0; problem.classes.len()],
        }
    }

    pub(super) fn add(&mut self, slot: SlotId) {
        self.slots.push(slot);
    }

    pub(crate) fn find(
        &mut self,
        simulation: &Simulation,
        id: ClassId,
        outlook: Option<&Outlook>,
    ) -> Option<SlotId> {
        let class = &simulation.problem.classes[id];
        let skipped = &mut self.skipped[id];
        let is_useless = |slot: &&SlotId| simulation.check_lasting(class, **slot).is_err();
        *skipped += self.slots[*skipped..].iter().take_while(is_useless).count();

        let slots = self.slots[*skipped..].iter().copied();
        let mut slots = slots.filter(|&slot| class.fits(&simulation.slots[slot].free));
        let accepts = |slot| simulation.check(class, slot, outlook).is_ok();
        match self.choice {
            Choice::First => slots.find(|&slot| accepts(slot)),
            Choice::Emptiest => {
                let mut best = (None, f64::INFINITY);
                for slot in slots {
                    let load = simulation.load(slot, Some(class));
                    if load < best.1 && accepts(slot) {
                        best = (Some(slot), load);
                    }
                }
                best.0
            }
        }
    }

    /// Returns what found no place. Like the scheduler, it tries again after others were placed.
    fn place_all(&mut self, simulation: &mut Simulation, mut items: Vec<ItemId>) -> Vec<ItemId> {
        let problem = simulation.problem;
        let mut placed = 0_usize;
        // By class: how many items had been placed when it last failed.
        let mut failed_at = vec![None; problem.classes.len()];
        loop {
            let before = placed;
            items.retain(|&item| {
                let class = problem.items[item].class;
                let is_hopeless = failed_at[class]
                    .is_some_and(|at| at == placed || !problem.classes[class].depends_on_others());
                if !is_hopeless && let Some(slot) = self.find(simulation, class, None) {
                    simulation.place(item, slot);
                    placed += 1;
                    return false;
                }
                failed_at[class] = Some(placed);
                true
            });
            if placed == before {
                return items;
            }
        }
    }
}
