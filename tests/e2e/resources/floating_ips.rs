use testbed::{Bed, Json, Object, Value, json, until};

use super::{addresses, edit, only, part};
use crate::scenario;

const FLOATING_IPS: &str = "network/floatingips";

/// Allocates a floating IP as a user would, on a port or on none.
async fn allocate(bed: &Bed, port: &Value) -> Value {
    let cloud = bed.openstack();
    let public = cloud.id_of("network/networks", "public").await;
    let asked =
        json!({"floating_network_id": public, "description": bed.id, "port_id": port["id"]});
    cloud.post(FLOATING_IPS, json!({"floatingip": asked})).await["floatingip"].take()
}

fn path(floating: &Value) -> String {
    format!("{FLOATING_IPS}/{}", floating.text("/id"))
}

async fn detach(bed: &Bed, floating: &Value) {
    bed.openstack()
        .put(&path(floating), json!({"floatingip": {"port_id": null}}))
        .await;
}

/// Waits until the cloud and the Machine's status agree that it has this floating IP.
async fn gets(bed: &Bed, machine: &Object, floating: &Value) {
    let port = part(bed, "network/ports", machine, "0").await;
    until("the floating IP is attached", async || {
        bed.openstack().get(&path(floating)).await["floatingip"]["port_id"] == port["id"]
    })
    .await;
    let address = floating.text("/floating_ip_address");
    machine
        .until("shows the address", |it| {
            addresses(it, "ExternalIP") == [address]
        })
        .await;
}

/// Waits for the floating IP that the operator has allocated to a Machine.
async fn allocated(bed: &Bed, machine: &Object) -> Value {
    let port = part(bed, "network/ports", machine, "0").await;
    only(bed, &format!("{FLOATING_IPS}?port_id={}", port.text("/id"))).await
}

#[test]
fn a_named_floating_ip_is_attached_whenever_it_is_free_and_never_released() {
    scenario().run(async |bed| {
        let machine = bed.machine("worker").await;
        machine.running().await;
        let floating = allocate(bed, &Value::Null).await;
        bed.hand_over(floating.text("/id"));

        edit(
            &machine,
            json!({"floatingIP": floating["floating_ip_address"]}),
        )
        .await;
        gets(bed, &machine, &floating).await;
        detach(bed, &floating).await;
        gets(bed, &machine, &floating).await;

        machine.remove().await;
        let kept = bed.openstack().get(&path(&floating)).await;
        assert_eq!(kept["floatingip"]["port_id"], Value::Null);
    });
}

#[test]
fn a_named_floating_ip_is_not_taken_from_another_port() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        let network = cloud.id_of("network/networks", "machines").await;
        let other = json!({"port": {"name": bed.name("other"), "network_id": network}});
        let other = cloud.post("network/ports", other).await;
        let floating = allocate(bed, &other["port"]).await;
        let address = floating.text("/floating_ip_address");

        let machine = bed
            .machine("worker")
            .provider(json!({"floatingIP": address}))
            .await;
        machine.running().await;
        machine.says(address).await;
        assert_eq!(bed.proxy.count("^PUT .*/floatingips/"), 0);

        bed.hand_over(floating.text("/id"));
        detach(bed, &floating).await;
        gets(bed, &machine, &floating).await;
    });
}

#[test]
fn an_allocated_floating_ip_follows_the_spec_and_outlasts_meddling() {
    scenario().run(async |bed| {
        let machine = bed.machine("worker").await;
        machine.running().await;
        edit(&machine, json!({"floatingIPNetwork": "public"})).await;
        let first = allocated(bed, &machine).await;
        gets(bed, &machine, &first).await;

        detach(bed, &first).await;
        gets(bed, &machine, &first).await;

        bed.openstack().delete(&path(&first)).await;
        let second = allocated(bed, &machine).await;
        gets(bed, &machine, &second).await;

        edit(&machine, json!({"floatingIPNetwork": null})).await;
        machine
            .until("drops the address", |it| {
                addresses(it, "ExternalIP").is_empty()
            })
            .await;
        assert_eq!(bed.marked("floating IP").await, []);
    });
}

#[test]
fn a_lost_reply_allocates_no_second_floating_ip() {
    scenario().run(async |bed| {
        bed.proxy.on("^POST .*/floatingips").once().lose_reply();
        let machine = bed
            .machine("worker")
            .provider(json!({"floatingIPNetwork": "public"}))
            .await;
        gets(bed, &machine, &allocated(bed, &machine).await).await;
        assert_eq!(bed.proxy.count("^POST .*/floatingips"), 1);
        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn sim_f5_a_subnet_without_a_router_costs_one_floating_ip_at_most() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        let spec =
            json!({"networks": [{"filter": {"name": "storage"}}], "floatingIPNetwork": "public"});
        let machine = bed.machine("worker").provider(spec).await;
        machine.running().await;
        machine.says("is not reachable from subnet").await;
        bed.proxy.sees(5, "^(POST|PUT) .*/floatingips").await;

        let router = cloud.id_of("network/routers", "router").await;
        let subnet = json!({"subnet_id": cloud.id_of("network/subnets", "storage-v4").await});
        cloud
            .put(
                &format!("network/routers/{router}/add_router_interface"),
                subnet,
            )
            .await;
        gets(bed, &machine, &allocated(bed, &machine).await).await;
        let posts = bed.proxy.requests("^POST .*/floatingips");
        let granted = posts
            .iter()
            .filter(|post| post.reply.as_ref().is_some_and(|it| it.status == 201));
        assert_eq!(granted.count(), 1);
    });
}
