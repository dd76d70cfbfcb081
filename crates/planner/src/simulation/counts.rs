//! Pods counted by topology domain.

use std::collections::BTreeMap;

use super::rules::Domain;
use crate::pod::terms::Spread;

#[derive(Clone, Default)]
pub(super) struct Tally {
    by_domain: Vec<u32>,
    pub(super) total: u32,
}

impl Tally {
    pub(super) fn get(&self, domain: Domain) -> u32 {
        self.by_domain.get(domain).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, domain: Domain, change: i32) {
        if self.by_domain.len() <= domain {
            self.by_domain.resize(domain + 1, 0);
        }
        self.by_domain[domain] = self.by_domain[domain].saturating_add_signed(change);
        self.total = self.total.saturating_add_signed(change);
    }
}

/// The state of one spread constraint. A domain exists while it has a Node.
#[derive(Clone, Default)]
pub(super) struct Skew {
    pub(super) pods: Tally,
    nodes: Tally,
    domains: u32,
    /// How many domains have each number of pods, which gives the least without a search.
    levels: BTreeMap<u32, u32>,
}

impl Skew {
    pub(super) fn add_pods(&mut self, domain: Domain, change: i32) {
        self.leave_level(domain);
        self.pods.add(domain, change);
        self.enter_level(domain);
    }

    pub(super) fn add_nodes(&mut self, domain: Domain, change: i32) {
        self.leave_level(domain);
        self.nodes.add(domain, change);
        self.enter_level(domain);
    }

    fn exists(&self, domain: Domain) -> bool {
        self.nodes.get(domain) > 0
    }

    fn enter_level(&mut self, domain: Domain) {
        if self.exists(domain) {
            self.domains += 1;
            *self.levels.entry(self.pods.get(domain)).or_default() += 1;
        }
    }

    fn leave_level(&mut self, domain: Domain) {
        let level = self.pods.get(domain);
        if self.exists(domain)
            && let Some(domains) = self.levels.get_mut(&level)
        {
            self.domains -= 1;
            *domains -= 1;
            if *domains == 0 {
                self.levels.remove(&level);
            }
        }
    }

    /// The scheduler's rule. `domain` counts as existing, since its Node may be only on trial.
    pub(super) fn allows(&self, spread: &Spread, domain: Domain, counts_itself: bool) -> bool {
        let here = self.pods.get(domain);
        let least = match self.levels.first_key_value() {
            _ if self.domains + u32::from(!self.exists(domain)) < spread.min_domains => 0,
            Some((&least, _)) => least.min(here),
            None => here,
        };
        here + u32::from(counts_itself) - least <= spread.max_skew
    }

    /// Whether one more pod in `domain` leaves enough pods for the other domains to catch up.
    pub(super) fn allows_eventually(
        &self,
        spread: &Spread,
        domain: Domain,
        prospect: &Prospect,
    ) -> bool {
        let floor = (self.pods.get(domain) + 1).saturating_sub(spread.max_skew);
        let existing = (0..self.nodes.by_domain.len()).filter(|&it| self.exists(it));
        let unopened = prospect
            .growing
            .iter()
            .copied()
            .filter(|&it| !self.exists(it));
        let (mut domains, mut lacking) = (0, 0);
        for other in existing.chain(unopened) {
            let lacks = floor.saturating_sub(self.pods.get(other));
            if lacks > 0 && !prospect.growing.contains(&other) {
                return false;
            }
            domains += 1;
            lacking += lacks;
        }
        floor == 0 || (domains >= spread.min_domains && self.pods.total + lacking < prospect.total)
    }
}

/// What is to come for one spread constraint.
#[derive(Clone, Default)]
pub(super) struct Prospect {
    /// The pods that it will count once all are placed.
    pub(super) total: u32,
    /// The domains that have room, or can get some.
    pub(super) growing: Vec<Domain>,
}
