//! A server, in the terms that every cloud shares.

use api::ServerState;
use jiff::Timestamp;

use crate::{Error, Mark};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    pub name: String,
    pub state: InstanceState,
    /// The cloud's own word for the state, such as `ACTIVE`.
    pub status: String,
    /// In the order in which a Machine shows them.
    pub addresses: Vec<Address>,
    /// Its networks get their addresses from elsewhere, so the cloud may never show one.
    pub hides_addresses: bool,
    pub zone: String,
    pub flavor: String,
    /// The ID of the image that it booted. Empty where that is not known.
    pub image: String,
    pub created: Timestamp,
    /// Why it is [`InstanceState::Broken`], where the cloud says.
    pub fault: Option<Error>,
    pub locked: bool,
    /// The cloud is carrying out a request on it, and takes no other meanwhile.
    pub has_task: bool,
    pub mark: Option<Mark>,
    /// The number of the attempt that made it, where the cloud has room to note that.
    pub attempt: Option<u32>,
    /// The name of the Machine that it says it was made for, which outlives a renaming.
    pub machine_name: Option<String>,
    pub tags: Vec<String>,
    /// The clusters that installers other than ours say it belongs to.
    pub clusters: Vec<String>,
}

impl Instance {
    pub fn is_named(&self, machine_name: &str) -> bool {
        self.name == machine_name || self.machine_name.as_deref() == Some(machine_name)
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    pub fn server_state(&self) -> ServerState {
        match self.state {
            _ if self.locked => ServerState::Maintenance,
            InstanceState::Other => ServerState::Maintenance,
            InstanceState::Running => ServerState::Running,
            InstanceState::Stopped if !self.has_task => ServerState::Stopped,
            _ => ServerState::Other,
        }
    }

    pub fn is_running_or_stopped(&self) -> bool {
        matches!(self.state, InstanceState::Running | InstanceState::Stopped)
    }

    pub fn is_going(&self) -> bool {
        matches!(
            self.state,
            InstanceState::Deleting | InstanceState::Recoverable
        )
    }

    /// Whether a Machine can take it as its server for good.
    pub fn has_booted(&self) -> bool {
        self.state == InstanceState::Running && (self.hides_addresses || !self.addresses.is_empty())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstanceState {
    #[default]
    Building,
    Running,
    Stopping,
    Stopped,
    Broken,
    Deleting,
    /// Deleted, but kept by the cloud for recovery until it is purged.
    Recoverable,
    /// The cloud has lost touch with its host.
    Unknown,
    /// Rebooting, migrating, paused, or a state that we do not know.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Internal(String),
    External(String),
}
