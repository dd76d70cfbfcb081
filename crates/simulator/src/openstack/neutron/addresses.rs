//! Handing out the addresses of subnets.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{Kind, Neutron};
use crate::openstack::document::Document;
use crate::openstack::http::{Answer, Refusal, require};

pub(super) struct Pool {
    range: IpNet,
    taken: HashSet<IpAddr>,
    /// Goes round, so that a freed address is not reused at once.
    cursor: u32,
}

impl Pool {
    pub(super) fn new(range: IpNet) -> Self {
        // Low addresses are the ones that people pick by hand.
        Self {
            range,
            taken: HashSet::new(),
            cursor: 256,
        }
    }

    pub(super) fn gateway(&self) -> IpAddr {
        self.nth(u32::from(self.range.addr().is_ipv4()))
    }

    fn nth(&self, offset: u32) -> IpAddr {
        match self.range.network() {
            IpAddr::V4(base) => Ipv4Addr::from_bits(base.to_bits() | offset).into(),
            IpAddr::V6(base) => Ipv6Addr::from_bits(base.to_bits() | u128::from(offset)).into(),
        }
    }

    fn take_any(&mut self) -> Option<IpAddr> {
        let host_bits = (self.range.max_prefix_len() - self.range.prefix_len()).min(24);
        // Neither network, gateway nor broadcast.
        let usable = (1_u32 << host_bits).saturating_sub(3);
        (0..usable).find_map(|_| {
            self.cursor += 1;
            let address = self.nth(2 + self.cursor % usable);
            self.taken.insert(address).then_some(address)
        })
    }
}

impl Neutron {
    /// Takes the `fixed_ips` asked for, or without them one address of each family.
    pub(super) fn allocate(&mut self, network: &str, asked: &Value) -> Answer<Vec<Value>> {
        let subnets = self
            .get(Kind::Network, network)
            .map(|network| network.texts("subnets"));
        let subnets: Vec<_> = subnets.into_iter().flatten().map(str::to_owned).collect();
        let wishes: Vec<(Vec<String>, &Value)> = match asked.as_array() {
            Some(wishes) => wishes.iter().map(|wish| (subnets.clone(), wish)).collect(),
            None => {
                let is_v4 =
                    |id: &String| self.pools.get(id).is_some_and(|it| it.gateway().is_ipv4());
                let (v4, v6): (Vec<_>, Vec<_>) = subnets.into_iter().partition(is_v4);
                [v4, v6]
                    .into_iter()
                    .filter(|ids| !ids.is_empty())
                    .map(|ids| (ids, asked))
                    .collect()
            }
        };
        let mut fixed = Vec::new();
        for (subnets, wish) in wishes {
            let taken = self
                .take(network, subnets, wish)
                .inspect_err(|_| self.free(&fixed))?;
            fixed.push(taken);
        }
        Ok(fixed)
    }

    fn take(&mut self, network: &str, mut subnets: Vec<String>, wish: &Value) -> Answer<Value> {
        if let Some(id) = wish.at("subnet_id").as_str() {
            require!(self.pools.contains_key(id), Kind::Subnet.not_found(id));
            subnets.retain(|subnet| subnet == id);
            require!(
                !subnets.is_empty(),
                400,
                InvalidInput,
                "Failed to create port on network {network}, because fixed_ips included invalid subnet {id}"
            );
        }
        let wanted = wish.at("ip_address").as_str().map(parse).transpose()?;
        for id in subnets {
            let Some(pool) = self.pools.get_mut(&id) else {
                continue;
            };
            let address = match wanted {
                None => pool.take_any(),
                Some(address) if pool.range.contains(&address) => {
                    require!(
                        pool.taken.insert(address),
                        409,
                        IpAddressAlreadyAllocated,
                        "IP address {address} already allocated in subnet {id}"
                    );
                    Some(address)
                }
                Some(_) => None,
            };
            if let Some(address) = address {
                return Ok(json!({"subnet_id": id, "ip_address": address}));
            }
        }
        Err(match wanted {
            None => Refusal::named(
                409,
                "IpAddressGenerationFailure",
                format!("No more IP addresses available on network {network}."),
            ),
            Some(address) => Refusal::named(
                400,
                if wish.has("subnet_id") {
                    "InvalidIpForSubnet"
                } else {
                    "InvalidIpForNetwork"
                },
                format!("IP address {address} is not a valid IP for any of the subnets."),
            ),
        })
    }

    pub(super) fn free(&mut self, fixed_ips: &[Value]) {
        for fixed in fixed_ips {
            let pool = self.pools.get_mut(fixed.text("subnet_id"));
            if let (Some(pool), Ok(address)) = (pool, fixed.text("ip_address").parse()) {
                pool.taken.remove(&address);
            }
        }
    }
}

fn parse(text: &str) -> Answer<IpAddr> {
    let invalid =
        |_| format!("Invalid input for fixed_ips. Reason: '{text}' is not a valid IP address.");
    text.parse().map_err(invalid).map_err(Refusal::invalid)
}
