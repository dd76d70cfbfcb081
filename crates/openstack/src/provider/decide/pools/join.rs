//! Which members a running Machine should have.

use std::net::Ipv4Addr;

use cloud::{Address, Error, Instance, State};
use itertools::Itertools;

use crate::provider::decide::{Decider, Step, Stop, ask};
use crate::provider::facts::Question;
use crate::provider::membership::{Membership, Seat};
use crate::provider::record::Kind;
use crate::resolve::PoolWish;

impl Decider<'_> {
    /// Gives a state if there is something to wait for.
    pub(in crate::provider::decide) fn keep_pools(
        &mut self,
        server: &Instance,
    ) -> Step<Option<State>> {
        let Ok(spec) = self.situation.spec else {
            return Ok(None);
        };
        if spec.load_balancer_pools.is_empty() && self.out.record.pools.members.is_empty() {
            return Ok(None);
        }
        // Nothing tells of a member that was removed by hand.
        self.look_again(Some(self.next_beat()));
        let (mut wanted, mut problem) = (Vec::new(), None);
        for wish in ask(&self.facts.pool_wishes, || Question::PoolWishes)? {
            match wish
                .clone()
                .map_err(Stop::Trouble)
                .and_then(|wish| self.enlist(server, wish))
            {
                Ok(seat) => wanted.push(seat),
                Err(Stop::Trouble(error)) => problem = problem.or(Some(error)),
                Err(question) => return Err(question),
            }
        }
        // An entry that could not be resolved may mean any of the recorded members.
        if problem.is_none() {
            self.begin_exits(|membership| !wanted.contains(&membership.seat))?;
        }
        let state = self.tend_members()?;
        Ok(problem.map(|error| State::Waiting(error.into())).or(state))
    }

    fn enlist(&mut self, server: &Instance, wish: PoolWish) -> Step<Seat> {
        let fulfils = |known: &&Membership| {
            (&known.seat.pool, known.seat.port, &known.network)
                == (&wish.pool_id, wish.port, &wish.network_id)
                && server
                    .addresses
                    .contains(&Address::Internal(known.seat.address.clone()))
        };
        let (address, subnet) = match self.out.record.pools.members.iter().find(fulfils) {
            Some(known) => (known.seat.address.clone(), known.subnet.clone()),
            None => self.fixed_ip(server, &wish.network_id)?,
        };
        let seat = Seat {
            pool: wish.pool_id,
            address,
            port: wish.port,
        };
        let mut membership = Membership {
            seat: seat.clone(),
            balancer: wish.balancer_id,
            network: wish.network_id,
            subnet,
            weight: wish.weight,
            drain_timeout: wish.drain_timeout,
            ..Membership::default()
        };
        let pools = &mut self.out.record.pools;
        match pools.get_mut(&seat) {
            Some(known) => {
                (membership.slot, membership.setback) = (known.slot.clone(), known.setback);
                *known = membership;
            }
            None => pools.members.push(membership),
        }
        Ok(seat)
    }

    /// The server's first address on that network, or on any, and its subnet. IPv4 is preferred.
    fn fixed_ip(&self, server: &Instance, network_id: &str) -> Step<(String, Option<String>)> {
        let listed = ask(&self.facts.ports_of_server, || {
            Question::PortsOfServer(server.id.clone())
        })?;
        let recorded = self.out.record.ids(Kind::Port);
        let port = (listed.ports.iter())
            .filter(|port| port.device_id == server.id && !port.fixed_ips.is_empty())
            .filter(|port| network_id.is_empty() || port.network_id == network_id)
            .min_by_key(|port| {
                (
                    recorded
                        .iter()
                        .position(|id| *id == port.id)
                        .unwrap_or(usize::MAX),
                    port.created_at,
                )
            });
        let ips = port.into_iter().flat_map(|port| &port.fixed_ips);
        let ips = ips.filter_map(|ip| Some((ip.ip_address.clone()?, ip.subnet_id.clone())));
        { ips }
            .find_or_first(|(address, _)| address.parse::<Ipv4Addr>().is_ok())
            .ok_or_else(|| {
                let place = if network_id.is_empty() {
                    String::new()
                } else {
                    format!(" on network {network_id}")
                };
                Stop::Trouble(Error::waiting(format!(
                    "loadBalancerPools: the server has no fixed address{place}"
                )))
            })
    }
}
