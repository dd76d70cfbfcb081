//! The planner's rules as examples, its properties on seeded clusters, and the real scheduler's verdict.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod checker;
mod cluster;
mod constraints;
mod cost;
mod fixtures;
mod generator;
mod growing;
mod properties;
mod shrinking;
