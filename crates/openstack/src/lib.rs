//! Machines on OpenStack.

pub mod spec;
