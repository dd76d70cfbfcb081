//! OpenStack and CloudStack over real HTTP, for tests.

pub mod cloudstack;
pub mod openstack;
mod server;
