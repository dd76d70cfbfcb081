//! kube-scheduler's filters.

use itertools::Itertools;

use super::rules::HOSTNAME;
use super::{Class, Outlook, Role, Simulation, SlotId};
use crate::{Node, Taint};

/// What keeps an item off a Node.
#[derive(Clone, Copy)]
pub(crate) enum Obstacle<'a> {
    /// Headroom stays in its own pool.
    OtherPool,
    Taint(&'a Taint),
    NodeSelector,
    Volume,
    Resources,
    HostPort(i32),
    AttachLimit(&'a str),
    AntiAffinity,
    Affinity,
    /// With the topology key.
    Spread(&'a str),
}

type Verdict<'a> = Result<(), Obstacle<'a>>;

fn require(holds: bool, obstacle: Obstacle<'_>) -> Verdict<'_> {
    if holds { Ok(()) } else { Err(obstacle) }
}

impl Class<'_> {
    /// The filters that look at the Node alone.
    pub(crate) fn check_node<'n>(&self, node: &'n Node) -> Verdict<'n> {
        if let Role::Headroom(pool) = self.role {
            require(node.pool() == Some(&pool.name), Obstacle::OtherPool)?;
        }
        require(self.shape.selects(node), Obstacle::NodeSelector)?;
        if let Some(taint) = self.shape.barring_taint(node) {
            return Err(Obstacle::Taint(taint));
        }
        require(
            self.volumes.reaches.iter().all(|it| it.includes(node)),
            Obstacle::Volume,
        )
    }

    pub(crate) fn fits(&self, free: &[i64]) -> bool {
        self.requests
            .iter()
            .all(|&(dimension, amount)| amount <= free[dimension])
    }

    /// Whether placing other pods can make a Node acceptable to it.
    pub(crate) fn depends_on_others(&self) -> bool {
        !self.links.joins.is_empty() || !self.links.obeys.is_empty()
    }
}

impl<'a> Simulation<'a> {
    pub(crate) fn check(
        &self,
        class: &Class<'a>,
        slot: SlotId,
        outlook: Option<&Outlook>,
    ) -> Verdict<'a> {
        self.check_lasting(class, slot)?;
        self.check_company(class, slot, outlook)
    }

    /// The filters that go on failing however many pods are added.
    pub(crate) fn check_lasting(&self, class: &Class<'a>, slot: SlotId) -> Verdict<'a> {
        require(class.fits(&self.slots[slot].free), Obstacle::Resources)?;
        class.check_node(self.node(slot))?;
        self.check_host_ports(class, slot)?;
        self.check_attach_limits(class, slot)?;
        let is_clear = |&tally: &usize| self.count(tally, slot).unwrap_or(0) == 0;
        require(
            class.links.avoids.iter().all(is_clear),
            Obstacle::AntiAffinity,
        )
    }

    /// The filters that may pass once other pods are placed.
    pub(crate) fn check_company(
        &self,
        class: &Class<'a>,
        slot: SlotId,
        outlook: Option<&Outlook>,
    ) -> Verdict<'a> {
        let links = &class.links;
        let is_first = links.may_lead && links.joins.iter().all(|&it| self.tallies[it].total == 0);
        let is_met = |&tally: &usize| self.count(tally, slot).is_some_and(|it| it > 0 || is_first);
        require(links.joins.iter().all(is_met), Obstacle::Affinity)?;

        for &(index, counts_itself) in &links.obeys {
            let (rule, skew) = (&self.problem.rules.spreads[index], &self.skews[index]);
            let is_even = self
                .domain(slot, rule.key)
                .is_some_and(|domain| match outlook {
                    Some(Outlook(prospects)) if counts_itself && rule.key != HOSTNAME => {
                        skew.allows_eventually(rule.spread, domain, &prospects[index])
                    }
                    _ => skew.allows(rule.spread, domain, counts_itself),
                });
            require(is_even, Obstacle::Spread(&rule.spread.key))?;
        }
        Ok(())
    }

    /// None if the Node lacks the tally's topology key.
    fn count(&self, tally: usize, slot: SlotId) -> Option<u32> {
        let domain = self.domain(slot, self.problem.rules.tallies[tally])?;
        Some(self.tallies[tally].get(domain))
    }

    fn classes_on(&self, slot: SlotId) -> impl Iterator<Item = &'a Class<'a>> {
        self.slots[slot]
            .items
            .iter()
            .map(|&item| self.problem.class_of(item))
    }

    fn check_host_ports(&self, class: &Class, slot: SlotId) -> Verdict<'a> {
        for port in &class.shape.host_ports {
            let mut taken = self.classes_on(slot).flat_map(|it| &it.shape.host_ports);
            require(
                !taken.any(|it| it.conflicts_with(port)),
                Obstacle::HostPort(port.number),
            )?;
        }
        Ok(())
    }

    fn check_attach_limits(&self, class: &Class<'a>, slot: SlotId) -> Verdict<'a> {
        let wanted = &class.volumes.attachments;
        for attachment in wanted {
            let Some(&limit) = self.node(slot).attach_limits.get(attachment.driver) else {
                continue;
            };
            let attached = || self.classes_on(slot).flat_map(|it| &it.volumes.attachments);
            if attachment.shared.is_some() && attached().contains(attachment) {
                continue;
            }
            let all = || {
                attached()
                    .chain(wanted)
                    .filter(|it| it.driver == attachment.driver)
            };
            let own = all().filter(|it| it.shared.is_none()).count();
            let shared = all().filter_map(|it| it.shared).unique().count();
            require(
                (own + shared) as u64 <= limit,
                Obstacle::AttachLimit(attachment.driver),
            )?;
        }
        Ok(())
    }
}
