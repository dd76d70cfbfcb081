//! Machines on OpenStack.

pub mod spec;

pub mod client;
pub mod credentials;
