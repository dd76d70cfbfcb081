//! Decides which Nodes to buy for pending pods, and which Nodes can go.
//!
//! The crate does no I/O, reads no clock and names no cloud. Equal input gives an equal plan, in
//! whatever order the pods and Nodes are listed.
//!
//! ```text
//!  Pod, Node, Storage     small models of Kubernetes objects
//!  Pool, Offering         what can be bought
//!          │
//!     simulation/         sorts pods into classes, and mirrors kube-scheduler's filters
//!          │
//!     grow/               fits pods on the Nodes there are, and buys for the rest
//!          │
//!     shrink/             empties Nodes, and asks `grow` whether it would buy them back
//! ```

mod cluster;
#[expect(clippy::indexing_slicing, reason = "the problem hands out every index")]
mod grow;
mod node;
mod pod;
mod pool;
mod refusal;
mod resources;
mod selector;
#[expect(clippy::indexing_slicing, reason = "the problem hands out every index")]
mod shrink;
#[expect(clippy::indexing_slicing, reason = "the problem hands out every index")]
mod simulation;
mod storage;

pub use cluster::Cluster;
pub use grow::{Growth, PlannedNode, Purpose, Shortfall, Target, grow};
pub use node::{HOSTNAME_LABEL, Node, NodeState, Taint};
pub use pod::{DaemonSet, Interner, Owner, Pod, PodId, PodState, Shape};
pub use pool::{Amounts, Headroom, Offering, OfferingId, Pool, default_cost};
pub use refusal::{Miss, Refusal, Shortage, Unmodelled};
pub use resources::{BadQuantity, Resources, quantity};
pub use selector::Labels;
pub use shrink::{Allow, Candidate, Kept, Removal, Shrinkage, Swap, shrink};
pub use storage::Storage;
