//! What a decision may ask about the cloud, beyond the servers that are always sighted.
//!
//! A decision that lacks a fact stops with a [`Question`]. The answer is added to the [`Facts`],
//! and the decision starts over. So it alone says what is read, and yet does no I/O.

use std::collections::HashMap;
use std::sync::Arc;

use cloud::{Instance, Result};

use super::balancers::{Each, Scan};
use super::quota::Need;
use super::record::{Kind, Part};
use crate::client::balancer::Member;
use crate::client::network::{FloatingIp, Port, Trunk};
use crate::client::volume::Volume;
use crate::resolve::{FloatingIpWish, Plan, PoolWish};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Question {
    Plan {
        placement: usize,
    },
    PortsNamed(Vec<String>),
    PortsById(Vec<String>),
    Volumes(Vec<String>),
    /// The unused volumes that the Go provider made for this very Machine.
    VolumesLeft,
    /// Which resources of these kinds and names carry the Machine's mark.
    Marked(Vec<(Kind, String)>),
    /// What hangs on this adopted server.
    Survey(String),
    FloatingIpWish,
    /// The floating IP that a query parameter picks out.
    FloatingIp(&'static str, String),
    /// Whether the quotas have room for this. If so, it is set aside.
    Admission(Need),
    PortsOfServer(String),
    PoolWishes,
    PoolMembers(Vec<String>),
    PoolScan,
    /// Which of these load balancers this Machine may change now.
    Turns(Vec<String>),
    Connections(Vec<String>),
    /// The name that kOps gives to this server's pool members.
    KopsGroup(String),
}

/// `None` has not been asked.
pub(super) type Answer<T> = Option<Result<T>>;

#[derive(Default)]
pub(super) struct Facts {
    pub plan: Answer<Plan>,
    /// These two may hold other Machines' ports as well.
    pub ports_named: Answer<Arc<Ports>>,
    pub ports_by_id: Answer<Arc<Ports>>,
    /// Those that still exist, by ID.
    pub volumes: Answer<HashMap<String, VolumeState>>,
    pub volumes_left: Answer<Vec<Volume>>,
    pub marked: Answer<Vec<Part>>,
    pub survey: Answer<Vec<Found>>,
    pub floating_ip_wish: Answer<Option<FloatingIpWish>>,
    /// By the value that was asked for.
    pub floating_ips: HashMap<String, Answer<Option<FloatingIp>>>,
    pub admission: Answer<()>,
    /// May hold other servers' ports as well.
    pub ports_of_server: Answer<Arc<Ports>>,
    pub pool_wishes: Answer<Vec<Result<PoolWish>>>,
    pub pool_members: Answer<Arc<Each<Vec<Member>>>>,
    pub pool_scan: Answer<Arc<Scan>>,
    pub turns: Answer<Each<bool>>,
    pub connections: Answer<Arc<Each<u64>>>,
    pub kops_group: Answer<Option<String>>,
}

#[derive(Debug, Default)]
pub(super) struct Ports {
    pub ports: Vec<Port>,
    /// Those whose parents are among `ports`.
    pub trunks: Vec<Trunk>,
    /// The servers that `ports` are bound to and that exist, by ID.
    pub holders: HashMap<String, Arc<Instance>>,
}

/// Who has a port.
#[derive(Debug, PartialEq)]
pub(super) enum Holder<'a> {
    Nobody,
    /// A server that no longer exists. Nova refuses the port until it is freed.
    Dead,
    Server(&'a Instance),
    /// A router or the like.
    Device,
}

impl Ports {
    pub(super) fn get(&self, id: &str) -> Option<&Port> {
        self.ports.iter().find(|port| port.id == id)
    }

    pub(super) fn trunk_of(&self, port: &Port) -> Option<&Trunk> {
        self.trunks.iter().find(|trunk| trunk.port_id == port.id)
    }

    pub(super) fn holder(&self, port: &Port) -> Holder<'_> {
        match self.holders.get(&port.device_id) {
            _ if port.device_id.is_empty() => Holder::Nobody,
            Some(server) => Holder::Server(server),
            None if is_bound_to_server(port) => Holder::Dead,
            None => Holder::Device,
        }
    }
}

pub(super) fn is_bound_to_server(port: &Port) -> bool {
    let owner = &port.device_owner;
    !port.device_id.is_empty() && (owner.is_empty() || owner.starts_with("compute:"))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum VolumeState {
    Available,
    /// With Cinder's explanation.
    Failed(String),
    /// On its way to another state, with Cinder's word for it.
    Busy(String),
    /// Reserved for servers that do not exist, through these attachments.
    Stranded(Vec<String>),
    /// In use by this server.
    Attached(String),
}

/// A resource, with what tells whose it is.
#[derive(Clone, Debug)]
pub(super) struct Found {
    pub part: Part,
    pub description: String,
    pub tags: Vec<String>,
}

impl From<&Port> for Found {
    fn from(port: &Port) -> Self {
        let addresses = port
            .fixed_ips
            .iter()
            .filter_map(|ip| ip.ip_address.clone())
            .collect();
        let part = Part {
            addresses,
            ..Part::existing(Kind::Port, &port.name, &port.id)
        };
        Self {
            part,
            description: port.description.clone(),
            tags: port.tags.clone(),
        }
    }
}

impl From<&Trunk> for Found {
    fn from(trunk: &Trunk) -> Self {
        let part = Part::existing(Kind::Trunk, &trunk.name, &trunk.id);
        Self {
            part,
            description: trunk.description.clone(),
            tags: trunk.tags.clone(),
        }
    }
}

impl From<&Volume> for Found {
    fn from(volume: &Volume) -> Self {
        let part = Part::existing(Kind::Volume, &volume.name, &volume.id);
        Self {
            part,
            description: volume.description.clone(),
            tags: Vec::new(),
        }
    }
}

impl Found {
    pub(super) fn floating_ip(machine_name: &str, ip: &FloatingIp) -> Self {
        let part = Part::existing(Kind::FloatingIp, machine_name, &ip.id);
        Self {
            part,
            description: ip.description.clone(),
            tags: ip.tags.clone(),
        }
    }
}
