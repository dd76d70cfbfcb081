//! Wire types, well-known names and the readers for what users write.

pub mod document;
pub mod lenient;
pub mod suggest;

pub mod annotations;
pub mod condition;
mod crd;
pub mod duration;
mod health_check;
mod infrastructure;
pub mod json_schema;
pub mod labels;
mod machine;
mod machine_set;
pub mod metrics;
pub mod names;
pub mod node_pool;
pub mod provider_id;
mod provider_status;
pub mod reasons;
mod schema;
mod server_status;

pub use condition::{Condition, ConditionStatus, Severity};
pub use crd::{crds, crds_yaml};
pub use health_check::{
    MachineHealthCheck, MachineHealthCheckSpec, MachineHealthCheckStatus, MaxUnhealthy,
    UnhealthyCondition,
};
pub use infrastructure::Infrastructure;
pub use machine::{
    LastOperation, LifecycleHook, LifecycleHooks, Machine, MachineSpec, MachineStatus, Metadata,
    Phase, ProviderSpec, controller_of,
};
pub use machine_set::{
    DeletePolicy, InvalidSet, MachineSet, MachineSetSpec, MachineSetStatus, MachineTemplate,
};
pub use node_pool::{NodePool, NodePoolSpec, NodePoolStatus};
pub use provider_status::{CredentialsLocation, ProviderStatus, UnreadableStatus};
pub use server_status::{ServerState, ServerStatus};
