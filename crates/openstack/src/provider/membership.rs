//! What is stored of a Machine's places in load balancer pools.

use std::net::IpAddr;
use std::time::Duration;

use cloud::Slot;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::is_default;
use crate::client::balancer::Member;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Pools {
    pub members: Vec<Membership>,
    /// Since when the deletion of the server has been waiting for them.
    #[serde(skip_serializing_if = "is_default")]
    pub leaving_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Membership {
    #[serde(flatten)]
    pub seat: Seat,
    #[serde(flatten)]
    pub slot: Slot,
    pub balancer: String,
    /// The ID of the network that the spec names, if any.
    #[serde(skip_serializing_if = "is_default")]
    pub network: String,
    #[serde(skip_serializing_if = "is_default")]
    pub subnet: Option<String>,
    pub weight: u16,
    pub drain_timeout: Duration,
    /// Somebody else registered it for this server, so it is drained but left in place.
    #[serde(skip_serializing_if = "is_default")]
    pub is_foreign: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub exit: Option<Exit>,
    #[serde(skip_serializing_if = "is_default")]
    pub setback: Option<Setback>,
}

/// Octavia allows one member for each, so a create that is repeated cannot make a second.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Seat {
    pub pool: String,
    pub address: String,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "camelCase")]
pub(super) enum Exit {
    /// On its way to weight 0. `connections` are the load balancer's, from before that.
    Closing {
        connections: Option<u64>,
    },
    Draining {
        connections: Option<u64>,
        until: Timestamp,
    },
    Drained,
}

/// A member that keeps ending in `ERROR` is tried ever more slowly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Setback {
    pub failures: u32,
    pub retry_at: Timestamp,
}

impl Pools {
    pub(super) fn get_mut(&mut self, seat: &Seat) -> Option<&mut Membership> {
        self.members
            .iter_mut()
            .find(|membership| membership.seat == *seat)
    }

    pub(super) fn forget(&mut self, seat: &Seat) {
        self.members.retain(|membership| membership.seat != *seat);
    }
}

impl Seat {
    pub(super) fn is_taken_by(&self, member: &Member) -> bool {
        member.protocol_port == self.port && is_same_address(&member.address, &self.address)
    }
}

impl std::fmt::Display for Seat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "member {} port {} of pool {}",
            self.address, self.port, self.pool
        )
    }
}

/// An IPv6 address has many spellings.
pub(super) fn is_same_address(one: &str, other: &str) -> bool {
    one.parse::<IpAddr>()
        .is_ok_and(|one| other.parse() == Ok(one))
}
