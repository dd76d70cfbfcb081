//! A provider's answer: what to store, what to report and what to do next.

use std::sync::Arc;

use async_trait::async_trait;
use bootstrap::UserData;
use jiff::Timestamp;
use serde_json::Value;

use crate::{Error, Instance, Wait};

pub struct Decision {
    /// Stored before `work` runs. `None` while the Machine has begun nothing.
    pub record: Option<Value>,
    pub report: Report,
    pub work: Option<Box<dyn Work>>,
}

impl Decision {
    /// For a Machine that has begun nothing, and whose providerID is not this cloud's to judge.
    pub fn refused(why: String) -> Self {
        Self {
            record: None,
            report: State::Refused(why).into(),
            work: None,
        }
    }
}

/// How a Machine stands with its cloud.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub state: State,
    pub server: Option<Arc<Instance>>,
    /// Set once the server is the Machine's for good.
    pub provider_id: Option<String>,
    /// The providerID of the Machine's last server, once that is confirmed to be gone.
    pub gone: Option<String>,
    /// The ID of a server that went before it had booted, and not at our request.
    pub vanished: Option<String>,
    /// The IDs of further servers that were made for the Machine, and that the cloud is deleting.
    pub duplicates: Vec<String>,
    pub region: String,
    /// `k=v,k=v`: the Node's labels that the cloud's own controller would not simply derive from
    /// the server's flavor and zone.
    pub node_labels: Option<String>,
    /// The keys of the spec that were edited, and that only a new server can have.
    pub unapplied: Vec<String>,
    /// No edit at all can be applied.
    pub is_spec_unreadable: bool,
    /// When to decide again, if nothing wakes the Machine sooner.
    pub again_at: Option<Timestamp>,
    /// What this decision changed.
    pub events: Vec<Event>,
}

impl From<State> for Report {
    fn from(state: State) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    /// The work is expected to take a moment only, so there is nothing to explain.
    #[default]
    Working,
    Ready,
    /// Time, or a change that wakes the Machine, will end the wait.
    Waiting(Wait),
    /// Worth another try, with backoff.
    Retry(Error),
    /// No server will come of this Machine.
    Failed(Failure, Error),
    /// The server that the Machine had for good no longer exists.
    Lost,
    /// The server that the Machine names belongs to another.
    Refused(String),
    /// Nothing of the Machine is left in the cloud.
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    InvalidConfiguration,
    CreateError,
    InsufficientResources,
}

impl Failure {
    /// As `status.errorReason` spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidConfiguration => "InvalidConfiguration",
            Self::CreateError => "CreateError",
            Self::InsufficientResources => "InsufficientResources",
        }
    }
}

/// The effects that a decision chose, ready to be carried out.
#[async_trait]
pub trait Work: Send {
    fn purpose(&self) -> Purpose;

    /// Overrides [`Bootstrap`](crate::Bootstrap)'s, since it may depend on the credentials.
    fn provider_id_prefix(&self) -> String;

    /// `user_data` is given for [`Purpose::Launch`], if the spec names any.
    async fn run(self: Box<Self>, user_data: Option<UserData>) -> WorkResult;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Makes what a server needs, so the user data must be known to be usable.
    Prepare,
    /// Creates the server.
    Launch,
    /// Looks after a server that exists.
    Maintain,
    Remove,
}

/// How work went. Even work that failed may have changed the record.
#[derive(Debug)]
pub struct WorkResult {
    pub record: Value,
    pub events: Vec<Event>,
    pub error: Option<Error>,
}

/// Something that happened, to be published as a Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub reason: &'static str,
    pub message: String,
    pub is_warning: bool,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            is_warning: false,
        }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            is_warning: true,
        }
    }
}
