//! Why a pod gets no Node. Each reason reads as a sentence about the pod, without a subject.

use thiserror::Error;

use crate::resources::quantity;
use crate::{BadQuantity, OfferingId, Taint};

#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Refusal {
    #[error(transparent)]
    NotModelled(Unmodelled),
    #[error("has no NodePool that offers a flavor")]
    NoOfferings,
    /// The offering is the one that came nearest.
    #[error("{miss} (the nearest is {offering}, of the pool {})", offering.pool)]
    NothingFits { offering: OfferingId, miss: Miss },
    #[error("would fit {offering}, of the pool {}, which is unavailable: {why}", offering.pool)]
    Unavailable { offering: OfferingId, why: String },
    #[error("would fit {offering}, but the pool {} is at its limit of {shortage}", offering.pool)]
    Limit {
        offering: OfferingId,
        shortage: Shortage,
    },
    #[error("would fit {offering}, but the project lacks quota for {shortage}")]
    Quota {
        offering: OfferingId,
        shortage: Shortage,
    },
}

impl Refusal {
    /// The reason of an Event or condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NotModelled(_) => "NotModelled",
            Self::NoOfferings | Self::NothingFits { .. } => "NothingFits",
            Self::Unavailable { .. } => "OfferingUnavailable",
            Self::Limit { .. } => "LimitReached",
            Self::Quota { .. } => "QuotaExceeded",
        }
    }
}

/// What makes it impossible to say whether a new Node would help.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Error)]
pub enum Unmodelled {
    #[error("has the resource claim {0}, and claimed devices cannot be planned for")]
    ResourceClaim(String),
    #[error("is placed by the scheduler {0}, whose rules are unknown")]
    Scheduler(String),
    #[error("has a toleration with the operator {0}, which cannot be planned for")]
    Toleration(String),
    #[error("names the disk of its volume {0} directly; use a PersistentVolumeClaim")]
    InlineDisk(String),
    #[error("has a request that cannot be read: {0}")]
    Quantity(BadQuantity),
    #[error("has more than {0} kinds of resource, or affinity terms and spread constraints")]
    TooLarge(usize),
    #[error("needs the PersistentVolumeClaim {0}, which does not exist")]
    MissingClaim(String),
    #[error(
        "waits for the PersistentVolumeClaim {0} to be bound, which a new Node would not bring about"
    )]
    UnboundClaim(String),
    #[error(
        "needs the PersistentVolumeClaim {0}, which is ReadWriteOncePod and taken by another pod"
    )]
    ClaimInUse(String),
}

/// What keeps a pod off a new Node of one offering.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Miss {
    #[error("does not tolerate the taint {0}")]
    Taint(Taint),
    #[error("has a node selector or node affinity that no new Node would match")]
    NodeSelector,
    #[error("has a volume that no new Node could reach")]
    Volume,
    /// What is available is what DaemonSets leave.
    #[error("needs {} of {name}, and a new Node has {} free", quantity(name, *needed), quantity(name, *available))]
    Resource {
        name: String,
        needed: u64,
        available: u64,
    },
    #[error("needs the host port {0}, which a DaemonSet takes")]
    HostPort(i32),
    #[error("has more volumes of {0} than a new Node could attach")]
    AttachLimit(String),
    #[error("has a pod affinity that no new Node would satisfy")]
    Affinity,
    #[error("is kept from every new Node by a pod anti-affinity")]
    AntiAffinity,
    #[error("has a topology spread over {0} that no new Node would satisfy")]
    Spread(String),
    #[error("fits only flavors with a GPU, and asks for none")]
    Gpu,
    #[error("depends on where other pending pods go, and is planned for once they have Nodes")]
    OtherPods,
}

/// Of a limit or a quota.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[error("{name} ({needed} needed, {left} left)")]
pub struct Shortage {
    pub name: String,
    pub needed: u64,
    pub left: u64,
}
