//! Why a Machine is not ready: the reasons of its `InstanceReady` condition.

use crate::{Class, Error};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub reason: Reason,
    pub message: String,
    pub request_id: Option<String>,
}

impl Wait {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            request_id: None,
        }
    }
}

impl From<Error> for Wait {
    fn from(error: Error) -> Self {
        let reason = match error.class {
            Class::Invalid | Class::Waiting | Class::Gone => Reason::WaitingForInput,
            Class::Quota => Reason::WaitingForQuota,
            Class::NoCapacity => Reason::NoCapacity,
            Class::Throttled => Reason::Throttled,
            Class::Transient => Reason::CloudUnavailable,
        };
        Self {
            reason,
            message: error.message,
            request_id: error.request_id,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Creating,
    Booting,
    JoiningPool,
    LeavingPool,
    /// The server is out of its pools, until its rebuild has led to a ready Node.
    Rebuilding,
    Deleting,
    /// A create may or may not have been carried out.
    Settling,
    /// A server went while it was building, and the next create waits.
    ServerVanished,
    BootOverdue,
    DeleteOverdue,
    WaitingForInput,
    WaitingForQuota,
    /// A rollout without surge has the Machine that this one replaces deleted first.
    WaitingForPredecessor,
    NoCapacity,
    Throttled,
    CloudUnavailable,
    /// Someone else's server has the Machine's name.
    NameTaken,
    ClaimRefused,
    ProviderIDChanged,
    /// The credentials may not be those of the project that holds the server.
    WrongProject,
    /// The cloud says that the server is gone, and something speaks against that.
    LossUnconfirmed,
    ServerNotRunning,
    ServerLocked,
    PortLost,
}

impl Reason {
    /// Whether this is the normal course of things, which needs nobody's attention.
    pub fn is_progress(self) -> bool {
        matches!(
            self,
            Self::WaitingForPredecessor
                | Self::Creating
                | Self::Booting
                | Self::JoiningPool
                | Self::LeavingPool
                | Self::Rebuilding
                | Self::Deleting
        )
    }

    /// The reason in conditions and metrics. These strings are part of the API.
    pub fn name(self) -> String {
        String::from(match self {
            Self::Creating => "Creating",
            Self::Booting => "Booting",
            Self::JoiningPool => "JoiningPool",
            Self::LeavingPool => "LeavingPool",
            Self::Rebuilding => "Rebuilding",
            Self::Deleting => "Deleting",
            Self::Settling => "Settling",
            Self::ServerVanished => "ServerVanished",
            Self::BootOverdue => "BootOverdue",
            Self::DeleteOverdue => "DeleteOverdue",
            Self::WaitingForInput => "WaitingForInput",
            Self::WaitingForQuota => "WaitingForQuota",
            Self::WaitingForPredecessor => "WaitingForPredecessor",
            Self::NoCapacity => "NoCapacity",
            Self::Throttled => "Throttled",
            Self::CloudUnavailable => "CloudUnavailable",
            Self::NameTaken => "NameTaken",
            Self::ClaimRefused => "ClaimRefused",
            Self::ProviderIDChanged => "ProviderIDChanged",
            Self::WrongProject => "WrongProject",
            Self::LossUnconfirmed => "LossUnconfirmed",
            Self::ServerNotRunning => "ServerNotRunning",
            Self::ServerLocked => "ServerLocked",
            Self::PortLost => "PortLost",
        })
    }
}
