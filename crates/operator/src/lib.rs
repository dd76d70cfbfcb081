//! The controllers, one folder each, and the [`runtime`] that they share. No cloud is known by name.

mod amount;
mod capacity;
mod cloudnode;
mod credentials;
mod credentials_copy;
mod csr;
mod drain;
#[cfg(test)]
mod fixtures;
pub mod fleet;
mod healthcheck;
pub mod image;
mod join;
mod machine;
mod machineset;
mod metrics;
mod node;
mod nodelink;
pub mod nodepool;
pub mod orphans;
mod ownership;
mod pod;
mod rebuild;
mod repair;
pub mod rollout;
mod run;
pub mod runtime;
pub mod userdata;
mod volumes;

pub use cloudnode::CloudNodeSettings;
pub use credentials::fetch_credentials;
pub use machine::release_obstacle;
pub use machineset::new_machine;
pub use run::run;
