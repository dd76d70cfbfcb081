//! The kinds that are stored: what is dropped from each, and how it is looked up.

use std::fmt::Debug;
use std::sync::Arc;

use api::{Infrastructure, Machine, MachineHealthCheck, MachineSet, NodePool, provider_id};
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::{Node, NodeAddress, NodeStatus};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::{Guarded, summary};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    /// Machines, in whatever namespace.
    Name,
    /// Machines, by `nodeRef`; pending kubelet CSRs, by the name that they ask for.
    NodeName,
    /// Machines and Nodes, by the last segment of the providerID.
    ServerId,
    /// Machines and Nodes, in the address's canonical form.
    InternalIp,
}

pub trait Kind:
    Resource<DynamicType = ()>
    + Clone
    + Debug
    + Default
    + PartialEq
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Drops what no controller reads. A list that is written must be kept whole.
    fn trim(&mut self) {}

    fn index_entries(&self) -> Vec<(Index, String)> {
        Vec::new()
    }

    /// Completes a status that is about to be written. See [`summary`].
    fn summarize(&mut self, _now: Timestamp) {}
}

/// A malformed object is in no index.
impl<K: Kind> Kind for Guarded<K> {
    fn trim(&mut self) {
        Arc::make_mut(&mut self.object).trim();
    }

    fn index_entries(&self) -> Vec<(Index, String)> {
        self.whole()
            .map(|object| object.index_entries())
            .unwrap_or_default()
    }
}

impl Kind for Machine {
    fn summarize(&mut self, now: Timestamp) {
        summary::machine(self, now);
    }

    fn index_entries(&self) -> Vec<(Index, String)> {
        let mut entries = server_entries(self.provider_id(), self.addresses());
        entries.push((Index::Name, self.name_any()));
        entries.extend(
            self.node_name()
                .map(|name| (Index::NodeName, name.to_owned())),
        );
        entries
    }
}

impl Kind for Node {
    /// Of the status, only addresses, conditions and allocatable resources stay.
    fn trim(&mut self) {
        self.status = self.status.take().map(|status| NodeStatus {
            addresses: status.addresses,
            conditions: status.conditions,
            allocatable: status.allocatable.map(|mut all| {
                all.retain(|_, quantity| quantity.0 != "0");
                all
            }),
            ..NodeStatus::default()
        });
    }

    fn index_entries(&self) -> Vec<(Index, String)> {
        server_entries(
            crate::node::cloud_provider_id(self),
            crate::node::addresses(self),
        )
    }
}

impl Kind for CertificateSigningRequest {
    fn trim(&mut self) {
        if let Some(status) = &mut self.status {
            status.certificate = None;
        }
    }

    fn index_entries(&self) -> Vec<(Index, String)> {
        Vec::from_iter(crate::csr::requested_node(self).map(|name| (Index::NodeName, name)))
    }
}

impl Kind for MachineSet {
    fn summarize(&mut self, now: Timestamp) {
        summary::machine_set(self, now);
    }
}

impl Kind for MachineHealthCheck {
    fn summarize(&mut self, now: Timestamp) {
        summary::health_check(self, now);
    }
}

impl Kind for NodePool {
    fn summarize(&mut self, now: Timestamp) {
        summary::node_pool(self, now);
    }
}

impl Kind for Infrastructure {}

fn server_entries(provider_id: Option<&str>, addresses: &[NodeAddress]) -> Vec<(Index, String)> {
    let server = provider_id.and_then(provider_id::server_id);
    let server = server.map(|id| (Index::ServerId, id.to_owned()));
    let ips = crate::node::internal_ips(addresses).map(|ip| (Index::InternalIp, ip.to_string()));
    server.into_iter().chain(ips).collect()
}
