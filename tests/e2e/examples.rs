//! The examples in `manifests/` for OpenStack's provider spec do what their comments say.

use itertools::Itertools;
use testbed::{Bed, Json, Object, Value, json};

use crate::resources::addresses;
use crate::scenario;

async fn apply(bed: &Bed, file: &str) -> Object {
    bed.apply(&bed.example(file)[0]).await
}

async fn port(bed: &Bed, machine: &Object, suffix: &str) -> Value {
    let path = format!("network/ports?name={}-{suffix}", machine.name);
    bed.openstack().list(&path).await.remove(0)
}

async fn remove(bed: &Bed, machine: Object) {
    machine.remove().await;
    bed.assert_nothing_left().await;
}

#[test]
fn volumes() {
    scenario().run(async |bed| {
        let machine = apply(bed, "volumes.yaml").await;
        machine.running().await;
        for (suffix, size, bootable) in [("root", 10, "true"), ("data", 5, "false")] {
            let path = format!("volumev3/volumes/detail?name={}-{suffix}", machine.name);
            let volume = bed.openstack().list(&path).await.remove(0);
            assert_eq!(
                json!([volume["size"], volume["bootable"], volume["status"]]),
                json!([size, bootable, "in-use"])
            );
            assert_eq!(volume["volume_type"] == "fast", suffix == "root");
        }
        remove(bed, machine).await;
    });
}

#[test]
fn dual_stack() {
    scenario().run(async |bed| {
        let machine = apply(bed, "dual-stack.yaml").await;
        let running = machine.running().await;
        let port = port(bed, &machine, "0").await;
        let fixed = port
            .items("/fixed_ips")
            .iter()
            .map(|ip| ip.text("/ip_address"));
        let v4_first = fixed
            .sorted_by_key(|address| address.contains(':'))
            .collect_vec();
        assert!(
            matches!(v4_first[..], [v4, v6] if v4.contains('.') && v6.contains(':')),
            "{port}"
        );
        assert_eq!(addresses(&running, "InternalIP"), v4_first);
        remove(bed, machine).await;
    });
}

#[test]
fn sim_sriov() {
    scenario().run(async |bed| {
        let machine = apply(bed, "sriov.yaml").await;
        machine.running().await;
        let (first, second) = (
            port(bed, &machine, "0").await,
            port(bed, &machine, "sriov").await,
        );
        assert_eq!(first.items("/security_groups").len(), 1);
        assert_eq!(
            json!([
                second["binding:vnic_type"],
                second["port_security_enabled"],
                second["security_groups"],
                second["device_id"]
            ]),
            json!(["direct", false, [], bed.server(&machine).await.id])
        );
        assert!(second.items("/tags").contains(&json!("sriov")));
        remove(bed, machine).await;
    });
}

#[test]
fn floating_ip() {
    scenario().run(async |bed| {
        let machine = apply(bed, "floating-ip.yaml").await;
        let shown = machine
            .until("has an external address", |it| {
                !addresses(it, "ExternalIP").is_empty()
            })
            .await;
        let path = format!(
            "network/floatingips?port_id={}",
            port(bed, &machine, "0").await.text("/id")
        );
        let attached = bed.openstack().list(&path).await;
        assert_eq!(
            addresses(&shown, "ExternalIP"),
            [attached[0].text("/floating_ip_address")]
        );
        remove(bed, machine).await;
    });
}

#[test]
fn sim_server_group() {
    scenario().run(async |bed| {
        apply(bed, "server-group.yaml").await.runs(2).await;
        let groups = bed.openstack().list("compute/os-server-groups").await;
        let [group] = &groups[..] else {
            panic!("{groups:?}")
        };
        assert_eq!(
            (group.text("/name"), group.items("/members").len()),
            ("spread", 2)
        );
        assert!(group.to_string().contains("\"anti-affinity\""), "{group}");
    });
}

#[test]
fn sim_fallbacks() {
    scenario().run(async |bed| {
        let cloud = bed.openstack().simulator();
        cloud.set_zone_capacity("az1", Some(0)).unwrap();
        apply(bed, "fallbacks.yaml").await.runs(1).await;
        let servers = cloud
            .servers()
            .into_iter()
            .map(|server| [server.zone, server.flavor]);
        assert_eq!(servers.collect_vec(), [["az2", "m1.large"]]);
    });
}
