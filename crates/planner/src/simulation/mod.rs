//! A cluster in which pods can be placed and taken away again, under kube-scheduler's filters.

mod counts;
mod filters;
mod problem;
mod rules;

use self::counts::{Prospect, Skew, Tally};
pub(crate) use self::filters::Obstacle;
pub(crate) use self::problem::{Class, Offer, Problem, Role};
use self::rules::{Domain, HOSTNAME, KeyId};
use crate::{Node, NodeState};

pub(crate) type ClassId = usize;
pub(crate) type ItemId = usize;
pub(crate) type OfferId = usize;
pub(crate) type SiteId = usize;
pub(crate) type SlotId = usize;

#[derive(Clone)]
pub(crate) struct Simulation<'a> {
    pub(crate) problem: &'a Problem<'a>,
    /// The cluster's Nodes, under the numbers of their sites, and then the added ones.
    pub(crate) slots: Vec<Slot>,
    tallies: Vec<Tally>,
    skews: Vec<Skew>,
}

/// A Node, with what is on it now.
#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) site: SiteId,
    pub(crate) state: NodeState,
    pub(crate) items: Vec<ItemId>,
    /// By dimension.
    pub(crate) free: Vec<i64>,
}

/// Lets a spread constraint be judged by where its pods can end up, and not by where they are.
/// Otherwise a new Node would seem to hold one pod, until the other zones had theirs.
pub(crate) struct Outlook(Vec<Prospect>);

impl<'a> Simulation<'a> {
    pub(crate) fn new(problem: &'a Problem<'a>) -> Self {
        let mut simulation = Self {
            problem,
            slots: Vec::new(),
            tallies: vec![Tally::default(); problem.rules.tallies.len()],
            skews: vec![Skew::default(); problem.rules.spreads.len()],
        };
        for site in 0..problem.node_count() {
            simulation.add_node(site);
        }
        simulation
    }

    pub(crate) fn node(&self, slot: SlotId) -> &'a Node {
        &self.problem.sites[self.slots[slot].site].node
    }

    pub(crate) fn add_node(&mut self, site: SiteId) -> SlotId {
        let slot = self.push(site);
        self.count_node(slot, 1, |_| true);
        slot
    }

    /// Runs `trial` with one more Node, which then goes with all that was put on it.
    pub(crate) fn try_node<T>(
        &mut self,
        site: SiteId,
        trial: impl FnOnce(&mut Self, SlotId) -> T,
    ) -> T {
        let slot = self.push(site);
        let outcome = trial(self, slot);
        for item in std::mem::take(&mut self.slots[slot].items) {
            self.account(item, slot, -1);
        }
        self.slots.pop();
        outcome
    }

    fn push(&mut self, site: SiteId) -> SlotId {
        let (slot, facts) = (self.slots.len(), &self.problem.sites[site]);
        self.slots.push(Slot {
            site,
            state: facts.node.state,
            items: Vec::new(),
            free: facts.allocatable.clone(),
        });
        for &item in &facts.residents {
            self.place(item, slot);
        }
        slot
    }

    /// Taints a Node or lifts the taint. Until it is deleted, it stays a domain of those spread
    /// constraints that ignore taints.
    pub(crate) fn set_draining(&mut self, slot: SlotId, is_draining: bool) {
        let (state, change) = if is_draining {
            (NodeState::Departing, -1)
        } else {
            (self.node(slot).state, 1)
        };
        self.slots[slot].state = state;
        self.count_node(slot, change, |rule| rule.spread.honours_taints);
    }

    fn count_node(
        &mut self,
        slot: SlotId,
        change: i32,
        applies: impl Fn(&rules::SpreadRule) -> bool,
    ) {
        for (index, rule) in self.problem.rules.spreads.iter().enumerate() {
            if applies(rule)
                && let Some(domain) = self.spread_domain(slot, index)
            {
                self.skews[index].add_nodes(domain, change);
            }
        }
    }

    pub(crate) fn place(&mut self, item: ItemId, slot: SlotId) {
        self.slots[slot].items.push(item);
        self.account(item, slot, 1);
    }

    pub(crate) fn remove(&mut self, item: ItemId, slot: SlotId) {
        self.slots[slot].items.retain(|&it| it != item);
        self.account(item, slot, -1);
    }

    fn account(&mut self, item: ItemId, slot: SlotId, change: i32) {
        let class = self.problem.class_of(item);
        for &(dimension, amount) in &class.requests {
            let free = &mut self.slots[slot].free[dimension];
            *free = free.saturating_sub(amount * i64::from(change));
        }
        for &tally in &class.links.tallies {
            if let Some(domain) = self.domain(slot, self.problem.rules.tallies[tally]) {
                self.tallies[tally].add(domain, change);
            }
        }
        for &rule in &class.links.spreads {
            if let Some(domain) = self.spread_domain(slot, rule) {
                self.skews[rule].add_pods(domain, change);
            }
        }
    }

    fn domain(&self, slot: SlotId, key: KeyId) -> Option<Domain> {
        // Added Nodes of one offer share a site, but not a hostname.
        if key == HOSTNAME && slot >= self.problem.node_count() {
            return Some(self.problem.offers.len() + slot);
        }
        self.problem.rules.domains[self.slots[slot].site][key]
    }

    /// None if the constraint leaves the Node out.
    fn spread_domain(&self, slot: SlotId, rule: usize) -> Option<Domain> {
        let rule = &self.problem.rules.spreads[rule];
        if rule.includes[self.slots[slot].site] {
            self.domain(slot, rule.key)
        } else {
            None
        }
    }

    /// The share of CPU or of memory, whichever is larger, that would be requested with one more
    /// item of `class`. The scheduler's two default scores for resources together favour the least.
    pub(crate) fn load(&self, slot: SlotId, class: Option<&Class>) -> f64 {
        let Slot { site, free, .. } = &self.slots[slot];
        let mut left = [free[0], free[1]];
        for &(dimension, amount) in class.map_or(&[][..], |it| &it.requests) {
            if let Some(left) = left.get_mut(dimension) {
                *left = left.saturating_sub(amount);
            }
        }
        let allocatable = &self.problem.sites[*site].allocatable;
        let share =
            |dimension: usize| left[dimension] as f64 / allocatable[dimension].max(1) as f64;
        1.0 - share(0).min(share(1))
    }

    /// `offers` gives those that could be bought for a class.
    pub(crate) fn outlook(
        &self,
        pending: &[ItemId],
        offers: impl Fn(ClassId) -> Vec<OfferId>,
    ) -> Outlook {
        let Problem {
            rules,
            classes,
            items,
            ..
        } = self.problem;
        let prospect = |skew: &Skew| Prospect {
            total: skew.pods.total,
            growing: Vec::new(),
        };
        let mut prospects: Vec<_> = self.skews.iter().map(prospect).collect();
        let mut is_seen = vec![false; classes.len()];
        for &item in pending {
            let id = items[item].class;
            let class = &classes[id];
            for &rule in &class.links.spreads {
                prospects[rule].total += 1;
            }
            if std::mem::replace(&mut is_seen[id], true) {
                continue;
            }
            for &(rule, _) in class
                .links
                .obeys
                .iter()
                .filter(|it| rules.spreads[it.0].key != HOSTNAME)
            {
                let slots = (0..self.slots.len())
                    .filter(|&slot| self.is_open(slot) && self.check_lasting(class, slot).is_ok());
                let new_sites = offers(id)
                    .into_iter()
                    .map(|offer| self.problem.offers[offer].site);
                let sites = slots.map(|slot| self.slots[slot].site).chain(new_sites);
                let growing = &mut prospects[rule].growing;
                growing
                    .extend(sites.filter_map(|site| rules.domains[site][rules.spreads[rule].key]));
                growing.sort_unstable();
                growing.dedup();
            }
        }
        Outlook(prospects)
    }

    pub(crate) fn is_open(&self, slot: SlotId) -> bool {
        matches!(self.slots[slot].state, NodeState::Ready | NodeState::Coming)
    }
}
