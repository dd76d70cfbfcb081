//! The controllers, one folder each, and the [`runtime`] that they share. No cloud is known by name.

mod capacity;
mod credentials;
pub mod fleet;
mod healthcheck;
mod machine;
mod machineset;
mod node;
mod rollout;
mod run;
pub mod runtime;
mod userdata;

pub use run::run;
