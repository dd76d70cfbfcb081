//! OpenStack and CloudStack over real HTTP, for tests.

pub mod openstack;
