//! Every change that the provider can make to a cloud. A decision leaves no choice to its execution.

use std::collections::BTreeMap;

use super::membership::Seat;
use super::record::Kind;
use crate::client::balancer::{MemberUpdate, NewMember};
use crate::client::compute::NewServer;
use crate::client::network::{FloatingIp, NewFloatingIp, NewPort, Port};
use crate::client::volume::NewVolume;
use crate::spec::GroupPolicy;

/// The effects of one decision do not depend on each other, and run side by side.
#[derive(Debug)]
pub(super) enum Effect {
    /// Makes the part of this name, and tags it.
    Create {
        name: String,
        part: NewPart,
        tags: Vec<String>,
    },
    Tag {
        kind: Kind,
        id: String,
        tags: Vec<String>,
    },
    /// Puts this Machine's mark in place of an earlier one's.
    Redescribe {
        kind: Kind,
        id: String,
        description: String,
    },
    Delete {
        kind: Kind,
        id: String,
    },
    FreePort(Port),
    DeleteAttachment(String),
    /// Without a port, detaches it.
    MoveFloatingIp {
        ip: FloatingIp,
        port_id: Option<String>,
    },
    CreateServer {
        server: Box<NewServer>,
        group_to_make: Option<(String, GroupPolicy)>,
    },
    MarkServer {
        id: String,
        metadata: BTreeMap<String, String>,
        tag: Option<String>,
    },
    DeleteServer {
        id: String,
        purge: bool,
    },
    ChangeMember {
        seat: Seat,
        balancer: String,
        change: MemberChange,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum MemberChange {
    Create(NewMember),
    Update(String, MemberUpdate),
    Delete { id: String, is_broken: bool },
}

#[derive(Debug)]
pub(super) enum NewPart {
    Port(Box<NewPort>),
    Trunk {
        port_id: String,
        description: String,
    },
    Volume(NewVolume),
    FloatingIp(NewFloatingIp),
}

impl NewPart {
    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Port(_) => Kind::Port,
            Self::Trunk { .. } => Kind::Trunk,
            Self::Volume(_) => Kind::Volume,
            Self::FloatingIp(_) => Kind::FloatingIp,
        }
    }
}
