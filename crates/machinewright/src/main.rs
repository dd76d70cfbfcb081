//! A Kubernetes operator that turns Machines into OpenStack and CloudStack servers.

fn main() {}
