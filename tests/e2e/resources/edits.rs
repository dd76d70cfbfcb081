//! Edits of a running Machine. Others write to the same lists, and what is theirs stays.

use testbed::{Bed, Call, Json, Method, Object, Pattern, Value, json, until};

use super::{edit, only, part, texts};
use crate::scenario;

/// Each list of the Machine's server and first port, in words. The cluster's own tags are left out,
/// and must be there.
async fn lists(bed: &Bed, machine: &Object) -> Value {
    let server = bed.server(machine).await.raw;
    let path = format!("network/ports?device_id={}", server.text("/id"));
    let port = only(bed, &path).await;
    let mut groups = Vec::new();
    for id in texts(&port["security_groups"], "") {
        let path = format!("network/security-groups/{id}");
        let group = bed.openstack().get(&path).await;
        groups.push(group.text("/security_group/name").replace(&bed.id, ""));
    }
    groups.sort();
    let mut metadata = server["metadata"].as_object().unwrap().clone();
    assert!(metadata.contains_key("machinewright-mark"));
    metadata.retain(|key, _| !key.starts_with("machinewright-"));
    json!({
        "tags": own_tags(bed, &server),
        "metadata": metadata,
        "portTags": own_tags(bed, &port),
        "groups": groups.join(" "),
        "pairs": texts(&port["allowed_address_pairs"], "/ip_address").join(" "),
    })
}

fn own_tags(bed: &Bed, resource: &Value) -> String {
    let (mut tags, cluster) = (texts(&resource["tags"], ""), bed.cluster_tag());
    assert!(tags.contains(&&*cluster));
    tags.retain(|tag| ![&cluster, "cluster-api-provider-openstack"].contains(tag));
    tags.join(" ")
}

/// Edits the spec, and waits until the record says that the cloud has all of the edit.
async fn apply(machine: &Object, patch: Value) {
    const DIGESTS: &str = "/status/providerStatus/record/applied/editedTo";
    let before = machine.get().await;
    edit(machine, patch).await;
    let is_over =
        |it: &Value| it.text(DIGESTS) != before.text(DIGESTS) && !it.text(DIGESTS).contains('?');
    machine.until("has applied the edit", is_over).await;
}

/// Adds to each list, as a cloud controller or a network plugin would.
async fn meddle(bed: &Bed, machine: &Object, group: &str) {
    let cloud = bed.openstack();
    let mut port = part(bed, "network/ports", machine, "0").await;
    let server = format!("compute/servers/{}", port.text("/device_id"));
    let path = format!("network/ports/{}", port.text("/id"));
    let mut fields = json!({});
    for (key, item) in [
        ("security_groups", json!(group)),
        (
            "allowed_address_pairs",
            json!({"ip_address": "10.8.0.0/24"}),
        ),
    ] {
        port[key].as_array_mut().unwrap().push(item);
        fields[key] = port[key].take();
    }
    cloud.put(&path, json!({"port": fields})).await;
    for owner in [&server, &path] {
        let tag = format!("{owner}/tags/theirs");
        assert_eq!(cloud.send(Method::PUT, &tag, Value::Null).await.0, 201);
    }
    let metadata = json!({"metadata": {"theirs": "1"}});
    cloud.post(&format!("{server}/metadata"), metadata).await;
}

#[test]
fn core_edits_reach_the_cloud_and_spare_what_others_put_there() {
    scenario().run(async |bed| {
        let (cloud, groups) = (bed.openstack(), "network/security-groups");
        let group = json!({"security_group": {"name": bed.name("theirs")}});
        let theirs = cloud.post(groups, group).await;
        let theirs = theirs.text("/security_group/id");
        let network = cloud.id_of("network/networks", "machines").await;
        let ports = |tag: &str, pair: &str| {
            json!([{"networkID": network, "tags": [tag], "allowedAddressPairs": [{"ipAddress": pair}]}])
        };
        let mut first = json!({
            "trunk": true,
            "floatingIPNetwork": "public",
            "tags": ["blue"],
            "serverMetadata": {"role": "a", "old": "1"},
            "securityGroups": null,
            "networks": null,
            "ports": ports("front", "10.9.0.1"),
        });
        let machine = bed.machine("worker").provider(first.clone()).await;
        machine.running().await;
        machine.condition("InstanceReady", "True").await;
        meddle(bed, &machine, theirs).await;
        let before = lists(bed, &machine).await;
        assert_eq!(before["groups"], "-theirs default");

        // It also names a tag and a group that are there already, which stay theirs.
        let second = json!({
            "tags": ["Blue", "green", "theirs"],
            "serverMetadata": {"role": "b", "old": null, "new": ""},
            "securityGroups": [{"name": "workers"}, {"uuid": theirs}],
            "ports": ports("example.com/back", "10.9.0.2"),
        });
        apply(&machine, second).await;
        let after = json!({
            "tags": "Blue green theirs",
            "metadata": {"role": "b", "new": "", "theirs": "1"},
            "portTags": "Blue example.com/back green theirs",
            "groups": "-theirs workers",
            "pairs": "10.8.0.0/24 10.9.0.2",
        });
        assert_eq!(lists(bed, &machine).await, after);
        let trunk = part(bed, "network/trunks", &machine, "0").await;
        assert_eq!(own_tags(bed, &trunk), after["portTags"]);
        let floating = format!("network/floatingips?port_id={}", trunk.text("/port_id"));
        assert_eq!(own_tags(bed, &only(bed, &floating).await), after["tags"]);

        first["serverMetadata"]["new"] = Value::Null;
        apply(&machine, first).await;
        assert_eq!(lists(bed, &machine).await, before);
        let trunk = part(bed, "network/trunks", &machine, "0").await;
        assert_eq!(own_tags(bed, &trunk), "blue front");
        assert_eq!(own_tags(bed, &only(bed, &floating).await), "blue");
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
        machine.remove().await;
        cloud.delete(&format!("{groups}/{theirs}")).await;
    });
}

#[test]
fn sim_a_machine_says_which_edits_it_has_not_applied() {
    scenario().run(async |bed| {
        // Without a rollout, a set leaves its members' specs alone.
        let set = bed.machine_set("pool", 1).await;
        let machine = bed.cluster.object_for(&set.runs(1).await[0]);
        let original = machine.get().await["spec"]["providerSpec"]["value"].take();

        let edited = json!({"flavor": "m1.large", "keyName": "demo", "tags": ["blue"]});
        apply(&machine, edited).await;
        let message = machine.condition("SpecApplied", "NeedsNewServer").await;
        assert!(message.contains("flavor, keyName needs"), "{message}");
        assert_eq!(lists(bed, &machine).await["tags"], "blue");
        machine.condition("InstanceReady", "True").await;

        edit(&machine, json!({"securityGroups": [{"name": "wrkers"}]})).await;
        let message = machine.waits_for("WaitingForInput").await;
        assert!(message.contains("securityGroups[0]"), "{message}");
        edit(&machine, json!({"tags": 7})).await;
        machine
            .condition("SpecApplied", "InvalidConfiguration")
            .await;

        let keys = ["flavor", "keyName", "tags", "securityGroups"];
        let reverted = keys.map(|key| (key, original[key].clone()));
        apply(&machine, Value::from_iter(reverted)).await;
        let is_well = |it: &Value| {
            it.condition("SpecApplied").is_null()
                && it.condition("InstanceReady")["status"] == "True"
        };
        machine.until("has nothing to say", is_well).await;
        let after = lists(bed, &machine).await;
        assert_eq!([&after["tags"], &after["groups"]], ["", "default"]);
    });
}

#[test]
fn sim_what_others_add_during_an_edit_stays() {
    scenario().run(async |bed| {
        let machine = bed.machine("worker").await;
        machine.running().await;
        let group = json!({"security_group": {"name": "theirs"}});
        let theirs = bed.openstack().post("network/security-groups", group).await;

        let write = bed.proxy.on("^PUT .*/ports/").once().hold_request();
        edit(&machine, json!({"securityGroups": [{"name": "workers"}]})).await;
        write.hit(1).await;
        meddle(bed, &machine, theirs.text("/security_group/id")).await;
        write.lift();
        machine.event("Updated").await;
        assert_eq!(lists(bed, &machine).await["groups"], "theirs workers");
    });
}

#[test]
fn sim_a_revert_undoes_an_edit_that_a_crash_cut_short() {
    scenario().run(async |bed| {
        let machine = bed.machine("worker").await;
        machine.running().await;
        let before = lists(bed, &machine).await;

        let _replies = bed.proxy.on("^PUT .*/ports/[^/]*$").once().hold_reply();
        let edited = json!({"tags": ["blue"], "securityGroups": [{"name": "workers"}]});
        edit(&machine, edited).await;
        until("half of it is done", async || {
            let now = lists(bed, &machine).await;
            now["groups"] == "workers" && now["tags"] == "blue"
        })
        .await;
        bed.operator.kill();
        edit(&machine, json!({"tags": null, "securityGroups": null})).await;
        bed.operator.start().await;
        until("it is undone", async || {
            lists(bed, &machine).await == before
        })
        .await;
    });
}

#[test]
fn sim_an_upgrade_or_an_adoption_changes_nothing_until_the_next_edit() {
    // The first is a record of release 4a32448. Without any, the server is adopted.
    for record in [json!({"applied": null}), Value::Null] {
        scenario().run(async |bed| {
            let spec = json!({"tags": ["blue"], "securityGroups": [{"name": "workers"}]});
            let machine = bed.machine("worker").provider(spec).await;
            machine.running().await;
            let before = lists(bed, &machine).await;
            bed.operator.kill();
            let status = json!({"providerStatus": {"record": record}});
            machine.patch_status(status).await;
            edit(&machine, json!({"serverMetadata": {"ignored": "1"}})).await;
            let requests = || {
                let edits = [Pattern::writes(), "security-groups".into()];
                edits.map(|it| bed.proxy.count(it))
            };
            let sent = requests();
            bed.operator.start().await;
            let has_noted =
                |it: &Value| it["status"]["providerStatus"]["record"]["applied"].is_object();
            machine.until("has noted its spec", has_noted).await;
            bed.let_operator_look().await;
            assert_eq!(requests(), sent);
            assert_eq!(lists(bed, &machine).await, before);

            apply(&machine, json!({"tags": null, "securityGroups": null})).await;
            let after = lists(bed, &machine).await;
            assert_eq!([&after["portTags"], &after["groups"]], ["", "default"]);
            assert_eq!(after["metadata"], json!({}));
        });
    }
}

#[test]
fn sim_a_set_changes_its_floating_ip_and_its_pool_in_place() {
    scenario().run(async |bed| {
        let cloud = bed.openstack();
        let public = cloud.id_of("network/networks", "public").await;
        let own = json!({"floatingip": {"floating_network_id": public}});
        let own = cloud.post("network/floatingips", own).await["floatingip"].take();
        bed.hand_over(own.text("/id"));
        let pool = crate::pools::Pool::named(bed, "api-pool").await;
        let set = bed.machine_set("pool", 1);
        let set = set.annotate("machinewright/rollout", "RollingUpdate").await;
        set.runs(1).await;

        let (network, address) = ("floatingIPNetwork", "floatingIP");
        let at = |port| json!([{"name": "api-pool", "protocolPort": port, "drainTimeout": "0s"}]);
        // With the spec, the ports of the pool's members, and whether each attached IP is the user's.
        for (spec, pools, expected) in [
            (json!({network: "public"}), at(80), json!([[80], [false]])),
            (
                json!({network: null, address: own["floating_ip_address"]}),
                at(81),
                json!([[81], [true]]),
            ),
            (
                json!({network: "public", address: null}),
                at(81),
                json!([[81], [false]]),
            ),
            (json!({network: null}), Value::Null, json!([[], []])),
        ] {
            let mut template = json!({"spec": {"providerSpec": {"value": spec}}});
            template["spec"]["providerSpec"]["value"]["loadBalancerPools"] = pools;
            set.patch(json!({"spec": {"template": template}})).await;
            let status = bed.machinewright(&["rollout", "status", &set.name]).await;
            status.success();

            let members = pool.list().await.into_iter();
            let ports = Value::from_iter(members.map(|mut it| it["protocol_port"].take()));
            let ips = cloud.list("network/floatingips").await;
            let attached = ips.iter().filter(|it| it["port_id"].is_string());
            let attached = Value::from_iter(attached.map(|it| it["id"] == own["id"]));
            assert_eq!(json!([ports, attached]), expected);
        }
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
    });
}
