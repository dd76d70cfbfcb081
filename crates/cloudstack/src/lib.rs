//! Machines and Nodes on CloudStack.
//!
//! `credentials` opens a `session` for each environment, whose `client` signs the calls and whose
//! `catalog` turns names into IDs. On these stand `provider`, for Machines of the kind in `spec`,
//! `nodes`, for Nodes with or without a Machine, and `orphans`.

mod catalog;
mod client;
mod credentials;
mod instance;
mod nodes;
mod orphans;
mod plan;
mod provider;
mod provider_id;
mod session;
mod spec;

pub use provider::CloudStack;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
