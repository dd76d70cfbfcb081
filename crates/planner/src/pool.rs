//! What can be bought.

use std::collections::BTreeMap;
use std::fmt;

use crate::node::HOSTNAME_LABEL;
use crate::{Node, NodeState, Resources};

/// Limits or quota, under names that users know. In what remains, a missing name is unlimited.
pub type Amounts = BTreeMap<String, u64>;

/// Its members are the Nodes that name it and are not departing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pool {
    pub name: String,
    /// Heavier pools are tried first.
    pub weight: i32,
    pub min_nodes: usize,
    /// What remains of its limits.
    pub limits: Amounts,
    pub headroom: Option<Headroom>,
    /// How many more Nodes may start to go.
    pub budget: usize,
    /// Those that cannot be had now are listed too, so that a refusal can name them.
    pub offerings: Vec<Offering>,
}

/// Imaginary pods that must fit on the pool's Nodes. They tolerate its taints.
#[derive(Clone, Debug, PartialEq)]
pub struct Headroom {
    pub count: usize,
    pub requests: Resources,
}

/// A flavor in a zone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offering {
    pub flavor: String,
    pub zone: Option<String>,
    pub cost: f64,
    /// The Node as it will be once it has started. Its name, state and offering are ignored.
    pub node: Node,
    /// Resource names. If there are any, it is bought only for a pod that asks for one of them.
    pub gpus: Vec<String>,
    /// What one takes of its pool's limits.
    pub limits: Amounts,
    /// What one takes of the quota, which all pools share.
    pub quota: Amounts,
    /// Why it cannot be had now, such as "no host took a server".
    pub unavailable: Option<String>,
}

impl Offering {
    pub fn id(&self, pool: &str) -> OfferingId {
        OfferingId {
            pool: pool.into(),
            flavor: self.flavor.clone(),
            zone: self.zone.clone(),
        }
    }

    /// The Node of a Machine that is still to come.
    pub fn coming(&self, pool: &str, name: &str) -> Node {
        let mut node = Node {
            name: name.into(),
            state: NodeState::Coming,
            offering: Some(self.id(pool)),
            ..self.node.clone()
        };
        node.labels.insert(HOSTNAME_LABEL.into(), name.into());
        node
    }

    /// Whether it may be bought for a pod with these requests.
    pub(crate) fn is_meant_for(&self, requests: &Resources) -> bool {
        self.gpus.is_empty() || self.gpus.iter().any(|name| requests.get(name) > 0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OfferingId {
    pub pool: String,
    pub flavor: String,
    pub zone: Option<String>,
}

impl fmt::Display for OfferingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.zone {
            Some(zone) => write!(f, "{} in {zone}", self.flavor),
            None => f.write_str(&self.flavor),
        }
    }
}

/// The cost of a flavor that states none.
pub fn default_cost(vcpus: u64, memory_mib: u64, gpus: u64) -> f64 {
    vcpus as f64 + memory_mib as f64 / 4096.0 + 100.0 * gpus as f64
}
