//! End-to-end tests: the built binary, a real API server and a cloud. See `docs/testing.md`.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

/// Makes a test for each cloud out of each `async fn name(bed: &Bed)` of the calling module.
macro_rules! on_every_cloud {
    ($($name:ident),+ $(,)?) => {
        on_every_cloud!(@openstack OpenStack $($name)+);
        on_every_cloud!(@cloudstack CloudStack $($name)+);
    };
    (@$cloud:ident $platform:ident $($name:ident)+) => {
        mod $cloud {
            $(#[test]
            fn $name() {
                crate::scenario().on(testbed::Platform::$platform).run(super::$name);
            })+
        }
    };
}

mod audit_trail;
mod autoscaler;
mod certificates;
mod check;
mod cloudstack;
mod conformance;
mod console;
mod doctor;
mod drain;
mod examples;
mod false_replies;
mod fleet;
mod git;
mod handover;
mod harness;
mod machine;
mod manual;
mod neighbours;
mod nodelink;
mod nodepool;
mod orphans;
mod other_clouds;
mod outages;
mod pools;
mod process;
mod proof;
mod proxy_variables;
mod quota;
mod released;
mod replicas;
mod resources;
mod security;
mod shipping;
mod terminal;
mod upgrade;
mod user_data;

fn binary() -> &'static str {
    env!("CARGO_BIN_EXE_machinewright")
}

fn scenario() -> testbed::Scenario {
    testbed::Scenario::new(std::env::var("MACHINEWRIGHT_BINARY").unwrap_or(binary().into()))
}
