//! The seam between the operator and a cloud, and all that the providers share.
//!
//! The operator hands a [`Provider`] a [`Request`], stores the record of the [`Decision`] that
//! comes back, and only then runs its [`Work`]. Every provider decides through [`lifecycle`], finds
//! servers through an [`Inventory`], and sends its requests through [`http`].

mod attempt;
mod batch;
mod decision;
mod description;
mod error;
mod finding;
mod handover;
pub mod http;
mod identity;
mod images;
mod instance;
mod inventory;
pub mod lifecycle;
mod nodes;
mod offerings;
mod orphans;
mod provider;
mod providers;
mod rebuild;
mod server;
mod timing;
mod wait;

pub use attempt::{CreateAttempt, Settling};
pub use batch::{Batch, PerReader, Reader};
pub use decision::{Decision, Event, Failure, Purpose, Report, State, Work, WorkResult};
pub use description::{
    Bootstrap, CredentialsRef, PlannedResource, Preview, Problem, SecretRef, Size, Validation, Vips,
};
pub use error::{Class, Error, Result, unless_gone};
pub use finding::{Finding, Severity, Usage};
pub use handover::{Adoptable, CloudResource, Handover};
pub use identity::{Identity, Mark};
pub use images::{Image, Images};
pub use instance::{Address, Instance, InstanceState};
pub use inventory::{Inventory, Listing, Observed, Source};
pub use nodes::{Lookup, NodeInstance, NodeRef, Nodes};
pub use offerings::{Amounts, Flavor, Offerings, Quota, set_spec_key, spec_key};
pub use orphans::{Marked, MarkedResources, OrphanFilter};
pub use provider::{Consent, Credentials, Goal, Peers, Power, Provider, Request, ServerRef, Wake};
pub use providers::Providers;
pub use rebuild::{RebuildRequest, RebuildStatus, Rebuilds};
pub use server::{
    BootState, Ownership, OwnershipContext, Removal, Resolution, Scope, ServerRecord, Witnesses,
};
pub use timing::{Timing, after, backoff, between};
pub use wait::{Reason, Wait};
