//! Networks, subnets, routers and security groups.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::addresses::Pool;
use super::{Kind, Neutron, add, edit, remove};
use crate::openstack::cloud::Cloud;
use crate::openstack::document::Document;
use crate::openstack::http::{Answer, Refusal, Request, reply, require};
use crate::openstack::keystone::Caller;

const ROUTER_INTERFACE: &str = "network:router_interface";

pub(super) fn network(cloud: &mut Cloud, owner: &Caller, asked: &Value) -> Answer<Value> {
    // A project's default security group comes with its first network.
    if cloud
        .neutron
        .having(Kind::Network, "project_id", &owner.project)
        .next()
        .is_none()
    {
        add(
            cloud,
            Kind::SecurityGroup,
            owner,
            &json!({"name": "default"}),
        )?;
    }
    let mut network = json!({
        "status": "ACTIVE",
        "admin_state_up": true,
        "shared": false,
        "router:external": false,
        "port_security_enabled": true,
        "mtu": 1450,
        "subnets": [],
    });
    network.copy(
        asked,
        &[
            "admin_state_up",
            "shared",
            "router:external",
            "port_security_enabled",
            "mtu",
        ],
    );
    Ok(network)
}

pub(super) fn subnet(cloud: &mut Cloud, owner: &Caller, id: &str, asked: &Value) -> Answer<Value> {
    let (network_id, cidr) = (asked.text("network_id"), asked.text("cidr"));
    let shared = cloud
        .neutron
        .find(Kind::Network, owner, network_id)?
        .flag("shared");
    let invalid = |_| {
        Refusal::invalid(format!(
            "Invalid input for cidr. Reason: '{cidr}' is not a valid IP subnet."
        ))
    };
    let range: IpNet = cidr.parse().map_err(invalid)?;
    let pool = Pool::new(range);
    let mut subnet = json!({
        "network_id": network_id,
        "cidr": cidr,
        "ip_version": if range.addr().is_ipv4() { 4 } else { 6 },
        "gateway_ip": pool.gateway(),
        "enable_dhcp": true,
        "ipv6_address_mode": asked.at("ipv6_address_mode"),
        "ipv6_ra_mode": asked.at("ipv6_ra_mode"),
        "subnetpool_id": asked.at("subnetpool_id"),
        "shared": shared,
    });
    subnet.copy(asked, &["gateway_ip", "enable_dhcp"]);
    cloud.neutron.pools.insert(id.to_owned(), pool);
    edit(cloud, Kind::Network, network_id, |network| {
        network.set("subnets", [network.list("subnets"), &[json!(id)]].concat());
    });
    Ok(subnet)
}

pub(super) fn unmake(cloud: &mut Cloud, kind: Kind, document: &Value) -> Answer<()> {
    let id = document.text("id");
    let uses = |port: &Value| match kind {
        Kind::Network => port.text("network_id") == id,
        Kind::Subnet => is_on(port, id),
        Kind::Router => port.text("device_id") == id,
        _ => port.matches("security_groups", id),
    };
    if cloud.neutron.all(Kind::Port).any(uses) {
        let exception = match kind {
            Kind::Network => "NetworkInUse",
            Kind::Subnet => "SubnetInUse",
            Kind::Router => "RouterInUse",
            _ => "SecurityGroupInUse",
        };
        return Err(Refusal::named(
            409,
            exception,
            format!("{id} is still in use by one or more ports."),
        ));
    }
    for subnet in document.texts("subnets") {
        remove(cloud, Kind::Subnet, subnet)?;
    }
    if cloud.neutron.pools.remove(id).is_some() {
        edit(
            cloud,
            Kind::Network,
            document.text("network_id"),
            |network| {
                let others = network
                    .list("subnets")
                    .iter()
                    .filter(|subnet| *subnet != id);
                network.set("subnets", Value::from_iter(others.cloned()));
            },
        );
    }
    Ok(())
}

pub(super) fn change_router(
    cloud: &mut Cloud,
    request: &Request,
    router: &str,
    action: &str,
) -> Answer {
    let subnet = request.body.text("subnet_id");
    let port = match action {
        "add_router_interface" => add_router_interface(cloud, &request.caller, router, subnet)?,
        "remove_router_interface" => remove_router_interface(cloud, router, subnet)?,
        _ => return Err(Refusal::no_route()),
    };
    reply(
        200,
        json!({"id": router, "subnet_id": subnet, "port_id": port}),
    )
}

/// Returns the ID of the new port.
pub(in crate::openstack) fn add_router_interface(
    cloud: &mut Cloud,
    owner: &Caller,
    router: &str,
    subnet_id: &str,
) -> Answer<String> {
    let subnet = cloud.neutron.find(Kind::Subnet, owner, subnet_id)?;
    let port = json!({
        "network_id": subnet.at("network_id"),
        "fixed_ips": [{"subnet_id": subnet_id, "ip_address": subnet.at("gateway_ip")}],
        "device_id": router,
        "device_owner": ROUTER_INTERFACE,
        "port_security_enabled": false,
    });
    add(cloud, Kind::Port, owner, &port)
}

fn remove_router_interface(cloud: &mut Cloud, router: &str, subnet: &str) -> Answer<String> {
    let neutron = &cloud.neutron;
    let port = neutron
        .having(Kind::Port, "device_id", router)
        .find(|port| is_on(port, subnet));
    let missing = format!("Router {router} has no interface on subnet {subnet}");
    let port =
        port.ok_or_else(|| Refusal::named(404, "RouterInterfaceNotFoundForSubnet", missing))?;
    let port = port.text("id").to_owned();
    require!(
        !(neutron.having(Kind::FloatingIp, "router_id", router))
            .filter_map(|floating| neutron.get(Kind::Port, floating.text("port_id")))
            .any(|port| is_on(port, subnet)),
        409,
        RouterInterfaceInUseByFloatingIP,
        "Router interface for subnet {subnet} is required by one or more floating IPs."
    );
    remove(cloud, Kind::Port, &port)?;
    Ok(port)
}

/// The router that joins a subnet to an external network.
pub(super) fn router_between(neutron: &Neutron, subnet: &str, external: &str) -> Option<String> {
    (neutron.having(Kind::Port, "device_owner", ROUTER_INTERFACE))
        .filter(|port| is_on(port, subnet))
        .filter_map(|port| neutron.get(Kind::Router, port.text("device_id")))
        .find(|router| router.at("external_gateway_info").text("network_id") == external)
        .map(|router| router.text("id").to_owned())
}

fn is_on(port: &Value, subnet: &str) -> bool {
    port.list("fixed_ips")
        .iter()
        .any(|fixed| fixed.text("subnet_id") == subnet)
}
