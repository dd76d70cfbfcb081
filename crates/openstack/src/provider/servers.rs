//! Nova's servers, as the inventory reads them.

use std::collections::BTreeMap;
use std::time::Duration;

use api::names::{ATTEMPT_KEY, MACHINE_KEY, MARK_KEY};
use async_trait::async_trait;
use cloud::{
    Address, Error, Identity, Instance, InstanceState, Listing, Mark, Reader, Result, Source,
    unless_gone,
};
use itertools::Itertools;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::client::Session;
use crate::client::compute::{self, Server, ServerList};

pub(super) const OPENSHIFT_CLUSTER_KEY: &str = "openshiftClusterID";
/// The image that a root volume was rebuilt from, which Nova does not show.
pub(super) const IMAGE_KEY: &str = "machinewright-image";

/// Nova stamps a change before it commits it, and its hosts' clocks differ.
const CURSOR_OVERLAP: Duration = Duration::from_secs(10);

/// The metadata that marks a server as this Machine's.
pub(super) fn mark_metadata(identity: &Identity) -> BTreeMap<String, String> {
    [
        (MARK_KEY.to_owned(), identity.mark().to_string()),
        (MACHINE_KEY.to_owned(), identity.name.clone()),
    ]
    .into()
}

pub(super) struct Servers(pub Session);

#[async_trait]
impl Source for Servers {
    fn reader(&self) -> Reader {
        self.0.reader()
    }

    async fn list(&self, cluster_tags: &[String]) -> Result<Listing> {
        let began = Instant::now();
        let list = self.0.compute().servers_tagged(cluster_tags).await?;
        Ok(listing(list, began.elapsed()))
    }

    async fn changes(&self, since: Timestamp) -> Result<Option<Listing>> {
        let began = Instant::now();
        let list = self.0.compute().servers_changed_since(since).await?;
        Ok(Some(listing(list, began.elapsed())))
    }

    async fn get(&self, id: &str) -> Result<Option<Instance>> {
        found(id, self.0.compute().server(id).await)
    }

    async fn get_unlisted(&self, id: &str) -> Result<Option<Instance>> {
        found(id, self.0.compute().unlisted_server(id).await)
    }

    async fn named(&self, prefix: &str) -> Result<Vec<Instance>> {
        let list = self.0.compute().servers_with_prefix(prefix).await?;
        Ok(listing(list, Duration::ZERO).instances)
    }
}

fn found(id: &str, reply: Result<Server>) -> Result<Option<Instance>> {
    match unless_gone(reply)? {
        Some(server) if is_unreachable(&server) => Err(Error::transient(format!(
            "Nova cannot reach the cell of server {id}"
        ))),
        server => Ok(server.filter(|server| !is_deleted(server)).map(instance)),
    }
}

fn is_deleted(server: &Server) -> bool {
    server.status == "DELETED"
}

/// The stub that stands for a server in a cell that is down.
fn is_unreachable(server: &Server) -> bool {
    server.status == "UNKNOWN" && server.name.is_empty()
}

/// A reply is dated when it leaves. If Nova has waited for a silent cell, what the others said is
/// nearly as old as the list `took`.
fn listing(list: ServerList, took: Duration) -> Listing {
    let (deleted, present): (Vec<_>, Vec<_>) = list.servers.into_iter().partition(is_deleted);
    let listed_at = list.listed_at.unwrap_or_else(Timestamp::now);
    Listing {
        instances: present
            .into_iter()
            .filter(|server| !is_unreachable(server))
            .map(instance)
            .collect(),
        deleted: deleted.into_iter().map(|server| server.id).collect(),
        cursor: listed_at
            .checked_sub(took + CURSOR_OVERLAP)
            .unwrap_or(listed_at),
    }
}

pub(super) fn instance(mut server: Server) -> Instance {
    let state = match (server.status.as_str(), server.task_state.as_deref()) {
        ("SOFT_DELETED", _) => InstanceState::Recoverable,
        (_, Some("deleting" | "soft-deleting")) => InstanceState::Deleting,
        ("BUILD" | "REBUILD", _) => InstanceState::Building,
        ("ACTIVE", _) => InstanceState::Running,
        ("SHUTOFF", _) => InstanceState::Stopped,
        ("ERROR", _) => InstanceState::Broken,
        ("UNKNOWN", _) => InstanceState::Unknown,
        _ => InstanceState::Other,
    };
    let mut metadata = |key: &str| server.metadata.remove(key);
    let tagged_clusters = server
        .tags
        .iter()
        .filter_map(|tag| tag.strip_prefix(OPENSHIFT_CLUSTER_KEY)?.strip_prefix('='));
    let rebuilt_from = metadata(IMAGE_KEY).unwrap_or_default();
    Instance {
        mark: metadata(MARK_KEY).and_then(|mark| Mark::find(&mark)),
        attempt: metadata(ATTEMPT_KEY).and_then(|number| number.parse().ok()),
        machine_name: metadata(MACHINE_KEY).or_else(|| metadata("KopsName")),
        clusters: tagged_clusters
            .map(str::to_owned)
            .chain(metadata(OPENSHIFT_CLUSTER_KEY))
            .chain(metadata("k8s"))
            .unique()
            .collect(),
        addresses: server.addresses.into_values().flat_map(addresses).collect(),
        hides_addresses: false,
        fault: if state == InstanceState::Broken {
            server.fault.as_ref().map(compute::Fault::to_error)
        } else {
            None
        },
        created: server.created.unwrap_or_default(),
        id: server.id,
        name: server.name,
        state,
        status: server.status,
        zone: server.availability_zone,
        flavor: server.flavor.original_name,
        image: if server.image.is_empty() {
            rebuilt_from
        } else {
            server.image
        },
        locked: server.locked,
        has_task: server.task_state.is_some(),
        tags: server.tags,
    }
}

/// Those of one network, IPv4 first.
fn addresses(on_network: Vec<compute::Address>) -> impl Iterator<Item = Address> {
    on_network
        .into_iter()
        .sorted_by_key(|address| address.version)
        .filter_map(|address| match address.kind.as_str() {
            "fixed" => Some(Address::Internal(address.addr)),
            "floating" => Some(Address::External(address.addr)),
            _ => None,
        })
}

#[cfg(test)]
mod tests {
    use api::ServerState;

    use super::*;

    #[test]
    fn a_slow_list_misses_no_change_that_came_while_it_ran() {
        let list = ServerList {
            servers: Vec::new(),
            listed_at: Some(Timestamp::constant(100, 0)),
        };
        assert_eq!(listing(list, Duration::from_mins(1)).cursor.as_second(), 30);
    }

    #[test]
    fn a_server_is_in_maintenance_only_while_somebody_works_on_it() {
        for (status, expected) in [
            ("MIGRATING", ServerState::Maintenance),
            ("VERIFY_RESIZE", ServerState::Maintenance),
            ("RESCUE", ServerState::Maintenance),
            ("SHUTOFF", ServerState::Stopped),
            ("UNKNOWN", ServerState::Other),
            ("ERROR", ServerState::Other),
        ] {
            let server = Server {
                status: status.into(),
                ..Server::default()
            };
            assert_eq!(instance(server).server_state(), expected, "{status}");
        }
    }
}
