//! Machines on OpenStack.

pub mod resolve;
pub mod spec;

pub mod client;
pub mod credentials;
