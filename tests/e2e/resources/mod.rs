//! What a Machine has in OpenStack besides its server: ports, trunks, volumes, a server group and
//! a floating IP.

mod edits;
mod fallbacks;
mod floating_ips;
mod groups;
mod older_clouds;
mod ports;
mod volumes;

use itertools::Itertools;
use testbed::{Bed, Json, Object, Value, eventually, json};

use crate::scenario;

/// Waits until a list has exactly one item, and returns it.
async fn only(bed: &Bed, path: &str) -> Value {
    eventually(&format!("{path} has one item"), async || {
        bed.openstack()
            .list(path)
            .await
            .into_iter()
            .exactly_one()
            .ok()
    })
    .await
}

/// The port, trunk or volume called `<machine>-<suffix>`.
async fn part(bed: &Bed, collection: &str, machine: &Object, suffix: &str) -> Value {
    only(bed, &format!("{collection}?name={}-{suffix}", machine.name)).await
}

/// The addresses of one type in a Machine's status.
pub(crate) fn addresses<'a>(machine: &'a Value, kind: &str) -> Vec<&'a str> {
    let addresses = machine.items("/status/addresses").iter();
    addresses
        .filter(|it| it["type"] == kind)
        .map(|it| it.text("/address"))
        .collect()
}

/// The values of `key` in a list of objects, or with an empty key the list's own texts. Sorted.
fn texts<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.items("")
        .iter()
        .map(|item| item.text(key))
        .sorted()
        .collect()
}

fn root_volume() -> Value {
    json!({"diskSize": 1, "sourceUUID": "ubuntu"})
}

#[test]
fn core_every_attribute_reaches_the_cloud() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        let storage = cloud.id_of("network/networks", "storage").await;
        let storage_v4 = cloud.id_of("network/subnets", "storage-v4").await;
        let machine = bed.machine("full").provider(json!({
            "flavor": "m1.large",
            "availabilityZone": "az1",
            "keyName": "demo",
            "configDrive": true,
            "tags": ["blue"],
            "serverMetadata": {"role": "worker"},
            "securityGroups": [{"name": "workers"}],
            "trunk": true,
            "networks": [{"filter": {"name": "machines"}, "portTags": ["front"]}],
            "ports": [{
                "networkID": storage,
                "nameSuffix": "storage",
                "description": "For Ceph",
                "fixedIPs": [{"subnetID": storage_v4}],
                "allowedAddressPairs": [{"ipAddress": "10.1.0.5"}],
                "trunk": false,
            }],
            "rootVolume": {"diskSize": 10, "sourceUUID": "rhcos", "volumeType": "fast"},
            "additionalBlockDevices": [{
                "name": "etcd",
                "sizeGiB": 2,
                "storage": {"type": "Volume", "volume": {"availabilityZone": "az2"}},
            }],
            "serverGroupName": bed.name("group"),
            "serverGroupPolicy": "anti-affinity",
            "floatingIPNetwork": "public",
        }));
        let machine = machine.await;
        machine.running().await;
        let status = machine
            .until("has an external address", |it| {
                !addresses(it, "ExternalIP").is_empty()
            })
            .await;

        let server = bed.server(&machine).await.raw;
        let cluster = bed.cluster_tag();
        let tags = ["blue", "cluster-api-provider-openstack", &cluster];
        assert_eq!(server["flavor"]["original_name"], "m1.large");
        assert_eq!(server["OS-EXT-AZ:availability_zone"], "az1");
        assert_eq!(server["key_name"], "demo");
        assert_eq!(server["config_drive"], "True");
        assert_eq!(server["metadata"]["role"], "worker");
        assert_eq!(server["image"], "");
        assert_eq!(texts(&server["tags"], ""), tags);

        let front = part(bed, "network/ports", &machine, "0").await;
        let back = part(bed, "network/ports", &machine, "storage").await;
        let workers = cloud.id_of("network/security-groups", "workers").await;
        for port in [&front, &back] {
            assert_eq!(port["device_id"], server["id"]);
            assert_eq!(port["security_groups"], json!([workers]));
        }
        assert_eq!(
            front["network_id"],
            cloud.id_of("network/networks", "machines").await
        );
        assert_eq!(
            texts(&front["tags"], ""),
            [tags[0], tags[1], "front", tags[2]]
        );
        assert_eq!(texts(&back["tags"], ""), tags);
        assert_eq!(texts(&back["fixed_ips"], "/subnet_id"), [&storage_v4]);
        assert_eq!(
            texts(&back["allowed_address_pairs"], "/ip_address"),
            ["10.1.0.5"]
        );
        assert!(back.text("/description").starts_with("For Ceph"));
        let trunk = part(bed, "network/trunks", &machine, "0").await;
        assert_eq!(trunk["port_id"], front["id"]);
        assert_eq!(texts(&trunk["tags"], ""), texts(&front["tags"], ""));
        assert_eq!(back["trunk_details"], Value::Null);

        let root = part(bed, "volumev3/volumes/detail", &machine, "root").await;
        let etcd = part(bed, "volumev3/volumes/detail", &machine, "etcd").await;
        let settings = |it: &Value| {
            json!([
                it["size"],
                it["volume_type"],
                it["availability_zone"],
                it["bootable"]
            ])
        };
        assert_eq!(settings(&root), json!([10, "fast", "az1", "true"]));
        assert_eq!(settings(&etcd), json!([2, "__DEFAULT__", "az2", "false"]));
        assert_eq!(
            root["volume_image_metadata"]["image_id"],
            cloud.id_of("image/images", "rhcos").await
        );
        for volume in [&root, &etcd] {
            assert_eq!(volume["attachments"][0]["server_id"], server["id"]);
        }

        let group = cloud
            .id_of("compute/os-server-groups", &bed.name("group"))
            .await;
        let group = cloud
            .get(&format!("compute/os-server-groups/{group}"))
            .await;
        assert_eq!(group["server_group"]["policies"], json!(["anti-affinity"]));
        assert_eq!(group["server_group"]["members"], json!([server["id"]]));

        let floating = only(
            bed,
            &format!("network/floatingips?port_id={}", front.text("/id")),
        )
        .await;
        assert_eq!(
            addresses(&status, "ExternalIP"),
            [floating.text("/floating_ip_address")]
        );
        let fixed = [&front, &back]
            .map(|port| texts(&port["fixed_ips"], "/ip_address"))
            .concat();
        assert_eq!(
            addresses(&status, "InternalIP")
                .iter()
                .sorted()
                .collect_vec(),
            fixed.iter().sorted().collect_vec()
        );

        machine.remove().await;
        bed.assert_nothing_left().await;
    });
}

#[test]
fn sim_f11_deletion_needs_nothing_that_the_spec_names() {
    scenario().run(async |bed| {
        let (cloud, groups) = (bed.openstack(), "compute/os-server-groups");
        let spec =
            json!({"serverGroupName": "workers", "trunk": true, "rootVolume": root_volume()});
        let machine = bed.machine("worker").provider(spec).await;
        machine.running().await;

        edit(
            &machine,
            json!({"networks": [{"filter": {"name": "nowhere"}}]}),
        )
        .await;
        cloud
            .simulator()
            .remove_image(&cloud.id_of("image/images", "ubuntu").await);
        cloud
            .delete(&format!(
                "{groups}/{}",
                cloud.id_of(groups, "workers").await
            ))
            .await;
        bed.cluster
            .object(testbed::Kind::SECRET, testbed::USER_DATA)
            .remove()
            .await;
        // A restart empties every cache.
        bed.operator.restart().await;
        let creates = || {
            bed.proxy
                .count(testbed::Pattern::new("a create", |it| it.call.creates()))
        };
        let before = creates();

        machine.remove().await;
        bed.assert_nothing_left().await;
        assert_eq!(creates(), before);
    });
}

/// Merges into a Machine's provider spec.
async fn edit(machine: &Object, patch: Value) {
    machine
        .patch(json!({"spec": {"providerSpec": {"value": patch}}}))
        .await;
}
