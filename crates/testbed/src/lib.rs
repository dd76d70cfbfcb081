//! Runs the built operator against a real control plane and a cloud, for tests and the demo.
//!
//! ```text
//!            kube-apiserver + etcd <--- operator ---> Proxy ---> simulator, or real OpenStack
//!                 ^          ^                          ^           ^          ^
//!    bed.cluster -+          |               bed.proxy -+           |          +- bed.cloud
//!                            +------------- Guests -----------------+
//! ```
//!
//! A test is a [`Scenario`], which lends a [`Bed`] to a closure and then audits the result:
//!
//! ```ignore
//! #[test]
//! fn a_lost_reply_makes_one_server() {
//!     scenario().run(async |bed| {
//!         bed.proxy.on(Call::CreateServer).once().lose_reply();
//!         let machine = bed.machine("worker").provider(json!({"keyName": "demo"})).await;
//!         machine.running().await;
//!         assert_eq!(bed.proxy.count(Call::CreateServer), 1);
//!         machine.remove().await;
//!     });
//! }
//! ```
//!
//! Everything here speaks JSON and shares no type with the product, so that the two cannot be
//! wrong together. `docs/testing.md` has the conventions.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a panic is how a test fails"
)]

mod audit;
mod autoscaler;
mod bed;
mod cloud;
mod cloudstack;
mod guests;
mod json;
mod kubernetes;
mod openstack;
mod operator;
mod peer;
mod pki;
mod process;
mod profile;
mod proxy;
mod scenario;
mod wait;
mod watch;
pub mod workload;

use std::path::{Path, PathBuf};

pub use bytes::Bytes;
pub use http::Method;
pub use serde_json::{Value, json};

pub use crate::autoscaler::Autoscaler;
pub use crate::bed::{Bed, CREDENTIALS, Draft, USER_DATA};
pub use crate::cloud::{Cloud, Mark, Resource, Server, State};
pub use crate::cloudstack::CloudStack;
pub use crate::guests::{Guest, Guests};
pub use crate::json::{Json, documents, merge};
pub use crate::kubernetes::{
    Backup, Cluster, ControlPlane, Kind, Object, has_controllers, program,
};
pub use crate::openstack::{OpenStack, ProjectAudit, Release, Session};
pub use crate::operator::Operator;
pub use crate::peer::Peer;
pub use crate::pki::http_client;
pub use crate::process::{Output, Process, command, free_port, scratch_dir};
pub use crate::profile::Profile;
pub use crate::proxy::{Call, Pattern, Proxy, Refusal, Reply, Request, Rule, When};
pub use crate::scenario::{Platform, Scenario};
pub use crate::wait::{eventually, until};
pub use crate::watch::watch;

/// The root of the repository.
pub fn repository() -> &'static Path {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    root.expect("the crate is in crates/")
}

/// The directory that holds the corpus, from `MACHINEWRIGHT_SHARED`.
pub fn shared() -> PathBuf {
    let path = std::env::var_os("MACHINEWRIGHT_SHARED");
    repository().join(path.expect("MACHINEWRIGHT_SHARED is set, as by `make test-corpus`"))
}

/// The directory of the real OpenStack to use instead of a simulator, from `MACHINEWRIGHT_LAB`.
pub fn lab() -> Option<PathBuf> {
    std::env::var_os("MACHINEWRIGHT_LAB").map(PathBuf::from)
}

/// Random hexadecimal digits.
fn unique(length: usize) -> String {
    let digit = || format!("{:x}", rand::random::<u8>() % 16);
    std::iter::repeat_with(digit).take(length).collect()
}
