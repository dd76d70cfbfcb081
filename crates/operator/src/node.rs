//! Reading a Node, whose every field is optional.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Node, NodeAddress};

pub(crate) fn provider_id(node: &Node) -> Option<&str> {
    let provider_id = node.spec.as_ref()?.provider_id.as_deref();
    provider_id.filter(|id| !id.is_empty())
}

pub(crate) fn addresses(node: &Node) -> &[NodeAddress] {
    let addresses = node
        .status
        .as_ref()
        .and_then(|status| status.addresses.as_deref());
    addresses.unwrap_or_default()
}

/// Parsed, since one IPv6 address has many spellings.
pub(crate) fn internal_ips(addresses: &[NodeAddress]) -> impl Iterator<Item = IpAddr> {
    let internal = addresses
        .iter()
        .filter(|address| address.type_ == "InternalIP");
    internal.filter_map(|address| address.address.parse().ok())
}
