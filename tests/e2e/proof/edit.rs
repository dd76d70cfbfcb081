//! An edit in place that adds to, and removes from, every list that a spec can change.

use testbed::{Bed, Json, Object, Platform, Value, json, until};

/// Makes the Machine.
pub(super) async fn begin(bed: &Bed, platform: Platform) -> Object {
    let spec = match platform {
        Platform::OpenStack => json!({
            "trunk": true,
            "floatingIPNetwork": "public",
            "tags": ["old"],
            "serverMetadata": {"old": "1"},
            "networks": null,
            "ports": ports(bed, "10.9.0.1").await,
        }),
        Platform::CloudStack => json!({"tags": {"old": "1", "team": "old"}}),
    };
    bed.machine("worker").provider(spec).await
}

/// Edits it, and checks the cloud at the moment when the record says that the edit is over.
pub(super) async fn complete(bed: &Bed, platform: Platform, machine: &Object) {
    let edited_to = |it: &Value| {
        it.text("/status/providerStatus/record/applied/editedTo")
            .to_owned()
    };
    let before = edited_to(&machine.get().await);
    let spec = match platform {
        Platform::OpenStack => json!({
            "tags": ["new"],
            "serverMetadata": {"old": null, "new": "1"},
            "securityGroups": [{"name": "workers"}],
            "ports": ports(bed, "10.9.0.2").await,
        }),
        Platform::CloudStack => json!({"tags": {"old": null, "team": "new"}}),
    };
    let patch = json!({"spec": {"providerSpec": {"value": spec}}});
    machine.patch(patch).await;
    until("the edit is over", async || {
        let now = edited_to(&machine.get().await);
        now != before && !now.contains('?')
    })
    .await;

    let server = bed.server(machine).await.raw;
    let mut lists = vec![server["tags"].clone()];
    if platform == Platform::OpenStack {
        let cloud = bed.openstack();
        let path = format!("network/ports?device_id={}", server.text("/id"));
        let port = cloud.list(&path).await.remove(0);
        let workers = cloud.id_of("network/security-groups", "workers").await;
        assert_eq!(port["security_groups"], json!([workers]));
        assert_eq!(port.items("/allowed_address_pairs").len(), 1);
        assert_eq!(port.text("/allowed_address_pairs/0/ip_address"), "10.9.0.2");
        for kind in ["trunks", "floatingips"] {
            let path = format!("network/{kind}?port_id={}", port.text("/id"));
            lists.push(cloud.list(&path).await[0]["tags"].take());
        }
        lists.extend([port["tags"].clone(), server["metadata"].clone()]);
    }
    for list in lists.iter().map(Value::to_string) {
        assert!(
            list.contains("\"new\"") && !list.contains("\"old\""),
            "{list}"
        );
    }
    machine.condition("InstanceReady", "True").await;
}

async fn ports(bed: &Bed, pair: &str) -> Value {
    let network = bed.openstack().id_of("network/networks", "machines").await;
    json!([{"networkID": network, "allowedAddressPairs": [{"ipAddress": pair}]}])
}
