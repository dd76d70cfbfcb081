//! What every controller stands on.
//!
//! Watches feed one [`Store`] a kind. A controller subscribes to the stores that concern it, turns
//! each change into a [`Key`] on its [`Queue`], and reconciles that key with a [`Context`]:
//!
//! ```text
//! pub(crate) async fn run(context: Arc<Context>) {
//!     let queue = Queue::new(Controller::Drain);
//!     context.machines.on_change(queue.wake_changed());
//!     queue.run(context, reconcile).await;
//! }
//! ```

mod client;
mod context;
mod controller;
mod dry_run;
mod error;
mod events;
mod guarded;
mod installation;
mod key;
mod kinds;
pub(crate) mod leader;
mod metrics;
pub(crate) mod probes;
mod queue;
mod secrets;
mod settings;
pub(crate) mod standby;
mod store;
mod summary;
mod watch;

pub use client::connect;
pub(crate) use client::connect_as;
pub use context::Context;
pub use controller::{Controller, Controllers};
pub use error::{Error, Result};
pub use events::Events;
pub use guarded::Guarded;
pub use installation::Installation;
pub use key::Key;
pub use kinds::{Index, Kind};
pub(crate) use leader::host_name;
pub use metrics::Metrics;
pub(crate) use queue::{Backoff, Retries};
pub use queue::{Next, Queue, Wake};
pub use secrets::{Secrets, is_object_name};
pub use settings::{DropIn, Election, Settings, Timing, positive_duration};
pub use store::Store;
pub(crate) use store::{FIELD_MANAGER, WRITE_REFUSED};
pub(crate) use watch::watch;
