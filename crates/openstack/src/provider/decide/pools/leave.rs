//! Taking a server out of every pool before it is deleted.

use cloud::{Address, Instance, Lifecycle, Mark, Note, Removal, Slot, State};

use crate::client::balancer::Member;
use crate::provider::balancers::is_denied;
use crate::provider::decide::{Decider, Step, Stop, ask};
use crate::provider::facts::Question;
use crate::provider::membership::{Exit, Membership, Seat, is_same_address};
use crate::spec::DEFAULT_DRAIN_TIMEOUT;

impl Decider<'_> {
    /// Gives the state to report while the server has to stay.
    pub(in crate::provider::decide) fn leave_pools(
        &mut self,
        server: &Instance,
    ) -> Step<Option<State>> {
        let record = &self.out.record;
        let is_going = matches!(
            server.lifecycle,
            Lifecycle::Deleting | Lifecycle::Recoverable
        );
        if is_going || !record.tenure.provisioned {
            return Ok(None);
        }
        if record.pools.leaving_since.is_none()
            && record.tenure.remove(self.claim, server) == Removal::Request
        {
            self.enlist_foreign_members(server)?;
        }
        // A locked server goes on serving.
        let pools = &mut self.out.record.pools;
        let Some(longest_drain) = pools
            .members
            .iter()
            .map(|it| it.drain_timeout)
            .max()
            .filter(|_| !server.locked)
        else {
            return Ok(None);
        };
        let since = *pools.leaving_since.get_or_insert(self.claim.now);
        let deadline = cloud::after(
            since,
            longest_drain.saturating_add(self.claim.timing.delete_timeout),
        );
        if self.claim.now >= deadline {
            if self.skip_drains() {
                self.note(Note::warning(
                    "PoolDrainSkipped",
                    "Deleting the server, although its pools have not let it go in time",
                ));
            }
            return Ok(None);
        }
        self.begin_exits(|_| true)?;
        let state = self.tend_members()?;
        self.look_again(state.is_some().then_some(deadline));
        Ok(state)
    }

    /// For a Machine whose server is gone. Gives the state to report while any member is left.
    pub(in crate::provider::decide) fn remove_members(&mut self) -> Step<Option<State>> {
        self.out.record.pools.members.retain(|it| !it.is_foreign);
        self.skip_drains();
        self.tend_members()
    }

    pub(super) fn begin_exits(&mut self, is_due: impl Fn(&Membership) -> bool) -> Step<()> {
        let mut members = self.out.record.pools.members.clone();
        for membership in members
            .iter_mut()
            .filter(|it| it.exit.is_none() && is_due(it))
        {
            let connections = self.connections(&membership.balancer)?;
            membership.exit = Some(Exit::Closing { connections });
        }
        self.out.record.pools.members = members;
        Ok(())
    }

    /// Says whether that changed anything.
    fn skip_drains(&mut self) -> bool {
        let members = self.out.record.pools.members.iter_mut();
        members
            .map(|it| it.exit.replace(Exit::Drained))
            .filter(|exit| *exit != Some(Exit::Drained))
            .count()
            > 0
    }

    /// Records the members that point at this very server, and are not recorded yet.
    fn enlist_foreign_members(&mut self, server: &Instance) -> Step<()> {
        let scan = match ask(&self.facts.pool_scan, || Question::PoolScan) {
            Err(Stop::Trouble(error)) => {
                if !is_denied(&error) {
                    self.note(Note::warning(
                        "PoolDrainSkipped",
                        format!("Cannot look for this server in load balancers: {error}"),
                    ));
                }
                return Ok(());
            }
            scan => scan?,
        };
        let own_drain = self
            .out
            .record
            .pools
            .members
            .iter()
            .map(|it| it.drain_timeout)
            .max();
        for (pool, members) in scan.iter() {
            let Some(balancer) = pool.balancer_ids.first() else {
                continue;
            };
            for member in members
                .iter()
                .filter(|member| has_address(server, &member.address))
            {
                let is_recorded = |known: &Membership| {
                    known.seat.pool == pool.id && known.seat.is_taken_by(member)
                };
                let is_ours = mark_of(member) == Some(self.claim.identity.mark());
                let is_new = !self.out.record.pools.members.iter().any(is_recorded);
                if is_new
                    && (is_ours || (member.weight > 0 && self.is_named_after(server, member)?))
                {
                    self.out.record.pools.members.push(Membership {
                        seat: Seat {
                            pool: pool.id.clone(),
                            address: member.address.clone(),
                            port: member.protocol_port,
                        },
                        slot: Slot::holding(&member.id),
                        balancer: balancer.clone(),
                        drain_timeout: own_drain.unwrap_or(DEFAULT_DRAIN_TIMEOUT),
                        is_foreign: !is_ours,
                        ..Membership::default()
                    });
                }
            }
        }
        Ok(())
    }

    /// An address alone proves nothing: another network may use the same range.
    fn is_named_after(&self, server: &Instance, member: &Member) -> Step<bool> {
        if server.is_named(&member.name) {
            return Ok(true);
        }
        let group = ask(&self.facts.kops_group, || {
            Question::KopsGroup(server.id.clone())
        })?;
        Ok(group.as_ref() == Some(&member.name))
    }
}

pub(super) fn mark_of(member: &Member) -> Option<Mark> {
    member.tags.iter().find_map(|tag| Mark::find(tag))
}

fn has_address(server: &Instance, address: &str) -> bool {
    let is_it =
        |(Address::Internal(own) | Address::External(own)): &Address| is_same_address(own, address);
    server.addresses.iter().any(is_it)
}
