//! Trunks and their subports.

use serde_json::{Value, json};

use super::{Kind, Neutron, edit};
use crate::openstack::cloud::Cloud;
use crate::openstack::document::Document;
use crate::openstack::http::{Answer, Refusal, Request, reply, require};
use crate::openstack::keystone::Caller;

pub(super) fn make(cloud: &mut Cloud, owner: &Caller, id: &str, asked: &Value) -> Answer<Value> {
    let port_id = asked.text("port_id");
    let port = cloud.neutron.find(Kind::Port, owner, port_id)?;
    require!(
        !port.has("trunk_details") && !is_bound(port),
        409,
        ParentPortInUse,
        "Port {port_id} is currently in use and is not eligible for use as a parent port."
    );
    let sub_ports = asked.list("sub_ports");
    edit(cloud, Kind::Port, port_id, |port| {
        port.set(
            "trunk_details",
            json!({"trunk_id": id, "sub_ports": sub_ports}),
        );
    });
    Ok(
        json!({"port_id": port_id, "sub_ports": sub_ports, "status": "DOWN", "admin_state_up": true}),
    )
}

pub(super) fn unmake(cloud: &mut Cloud, trunk: &Value) -> Answer<()> {
    let (id, port_id) = (trunk.text("id"), trunk.text("port_id"));
    let bound = cloud.neutron.get(Kind::Port, port_id).is_some_and(is_bound);
    require!(!bound, 409, TrunkInUse, "Trunk {id} is currently in use.");
    edit(cloud, Kind::Port, port_id, |port| {
        port.as_object_mut()
            .and_then(|fields| fields.remove("trunk_details"));
    });
    Ok(())
}

pub(super) fn change_subports(
    cloud: &mut Cloud,
    request: &Request,
    trunk: &Value,
    action: &str,
) -> Answer {
    let (id, named) = (trunk.text("id"), request.body.list("sub_ports"));
    for sub_port in named {
        cloud
            .neutron
            .find(Kind::Port, &request.caller, sub_port.text("port_id"))?;
    }
    let mut sub_ports = trunk.list("sub_ports").to_vec();
    match action {
        "add_subports" => sub_ports.extend_from_slice(named),
        "remove_subports" => sub_ports.retain(|old| !includes(named, old.text("port_id"))),
        _ => return Err(Refusal::no_route()),
    }
    edit(cloud, Kind::Port, trunk.text("port_id"), |port| {
        port.set(
            "trunk_details",
            json!({"trunk_id": id, "sub_ports": sub_ports}),
        );
    });
    edit(cloud, Kind::Trunk, id, |trunk| {
        trunk.set("sub_ports", sub_ports)
    });
    reply(200, json!(cloud.neutron.get(Kind::Trunk, id)))
}

pub(super) fn require_unused(neutron: &Neutron, port: &Value) -> Answer<()> {
    let (id, trunk) = (port.text("id"), port.at("trunk_details").text("trunk_id"));
    require!(
        trunk.is_empty(),
        409,
        PortInUseAsTrunkParent,
        "Port {id} is currently a parent port for trunk {trunk}."
    );
    require!(
        !neutron
            .all(Kind::Trunk)
            .any(|trunk| includes(trunk.list("sub_ports"), id)),
        409,
        PortInUseAsSubPort,
        "Port {id} is currently a subport of a trunk."
    );
    Ok(())
}

fn includes(sub_ports: &[Value], port: &str) -> bool {
    sub_ports
        .iter()
        .any(|sub_port| sub_port.text("port_id") == port)
}

/// Only Nova binds a port to a host. A `device_id` set by hand does not.
fn is_bound(port: &Value) -> bool {
    port.text("status") == "ACTIVE"
}
