use super::*;

fn names(plan: &Plan) -> Vec<&str> {
    plan.ports
        .iter()
        .map(|port| port.request.name.as_str())
        .collect()
}

fn detail(plan: &Plan, key: &str) -> Vec<String> {
    let ports = plan
        .resources()
        .into_iter()
        .filter(|resource| resource.kind == "port");
    ports
        .map(|port| port.details.get(key).cloned().unwrap_or_default())
        .collect()
}

#[tokio::test]
async fn a_plain_machine_gets_the_names_and_tags_of_the_go_provider() {
    let plan = World::new()
        .await
        .plan("tags: [zed, Zed], securityGroups: [{name: workers}, {filter: {name: workers}}]")
        .await;
    assert_eq!(
        plan.server.tags,
        ["zed", "cluster-api-provider-openstack", "ns-demo"]
    );
    assert_eq!(plan.server.image_id.as_ref(), Some(&plan.image.id));
    let port = &plan.ports[0].request;
    assert_eq!(port.name, "m-0");
    assert_eq!(
        port.description,
        "Created by cluster-api-provider-openstack cluster ns-demo"
    );
    assert_eq!(
        port.tags,
        ["cluster-api-provider-openstack", "ns-demo", "zed"]
    );
    assert_eq!(detail(&plan, "security groups"), ["workers"]);
    assert_eq!(detail(&plan, "address pairs"), ["10.0.0.5, fd10::5"]);
}

#[tokio::test]
async fn a_named_network_gives_one_port_and_bare_subnets_one_each() {
    let subnets = "subnets: [{filter: {ipVersion: 4, name: machines-v4}, portTags: [a]}, {filter: {cidr: 'fd10::/64'}, portTags: [b]}]";
    let world = World::new().await;
    let plan = world.plan(&format!("networks: [{{filter: {{name: machines}}, {subnets}}}, {{{subnets}, noAllowedAddressPairs: true}}]")).await;
    assert_eq!(names(&plan), ["m-0", "m-1", "m-2"]);
    assert_eq!(
        detail(&plan, "fixed IPs"),
        ["machines-v4, machines-v6", "machines-v4", "machines-v6"]
    );
    assert_eq!(detail(&plan, "own tags"), ["a, b", "a", "b"]);
    assert_eq!(
        detail(&plan, "address pairs"),
        ["10.0.0.5, fd10::5", "", ""]
    );
}

#[tokio::test]
async fn ports_follow_networks_and_override_the_machine() {
    let world = World::new().await;
    world
        .cloud
        .add_security_group("demo", json!({"name": "own"}))
        .unwrap();
    let plan = world.plan(
        "trunk: true, securityGroups: [{name: workers}], ports: [
            {networkID: storage, fixedIPs: [{}, {ipAddress: 10.1.0.9}], securityGroups: [own], trunk: false, nameSuffix: a},
            {fixedIPs: [{subnetID: storage-v4}], allowedAddressPairs: [{ipAddress: 10.9.0.0/16}], nameSuffix: A},
            {networkID: storage, portSecurity: false, allowedAddressPairs: [{ipAddress: 10.9.0.1}], nameSuffix: 0,
             profile: {capabilities: '[\"switchdev\"]', trusted: true, vlan: 7}},
            {networkID: storage, profile: {trusted: false}}]",
    ).await;
    assert_eq!(names(&plan), ["m-0", "m-a", "m-A-2", "m-0-3", "m-4"]);
    assert_eq!(
        detail(&plan, "network"),
        ["machines", "storage", "storage", "storage", "storage"]
    );
    assert_eq!(
        detail(&plan, "fixed IPs"),
        ["", "storage-v4, 10.1.0.9", "storage-v4", "", ""]
    );
    assert_eq!(
        detail(&plan, "security groups"),
        ["workers", "own", "workers", "", "workers"]
    );
    assert_eq!(
        detail(&plan, "address pairs")[1..],
        ["", "10.9.0.0/16", "", ""]
    );
    assert_eq!(
        detail(&plan, "profile")[3..],
        [r#"capabilities=["switchdev"], trusted=true, vlan="7""#, ""]
    );
    assert_eq!(
        plan.ports.iter().map(|port| port.trunk).collect_vec(),
        [true, false, true, true, true]
    );
}

#[tokio::test]
async fn an_id_serves_for_any_name() {
    let world = World::new().await;
    let cloud = &world.cloud;
    let image = cloud.add_image(sim::Image {
        hidden: true,
        ..sim::Image::named("hidden")
    });
    let flavor = cloud.add_flavor(sim::Flavor::named("f"));
    let network = cloud.add_network("demo", json!({"name": "n"})).unwrap();
    let security = cloud
        .add_security_group("demo", json!({"name": "s"}))
        .unwrap();
    let group = cloud
        .add_server_group("demo", json!({"name": "g", "policy": "affinity"}))
        .unwrap();
    let kind = cloud.add_volume_type("t", false);
    let plan = world.plan(&format!(
        "image: {image}, flavor: {flavor}, networks: [{{filter: {{name: {network}}}}}], securityGroups: [{{name: {security}}}],
         serverGroupName: {group}, rootVolume: {{diskSize: 1, volumeType: {kind}}}"
    )).await;
    assert_eq!((&*plan.image.name, &*plan.flavor.name), ("hidden", "f"));
    assert_eq!(
        [detail(&plan, "network"), detail(&plan, "security groups")],
        [["n"], ["s"]]
    );
    assert_eq!(
        plan.group,
        Some(Group::Existing {
            id: group,
            name: "g".into(),
            policy: "affinity".into()
        })
    );
    assert_eq!(plan.volumes[0].volume_type.as_deref(), Some("t"));
}

#[tokio::test]
async fn disks_keep_their_order_and_name_their_volumes() {
    let world = World::new().await;
    world.cloud.add_flavor(sim::Flavor {
        ephemeral: 5,
        ..sim::Flavor::named("e")
    });
    let plan = world.plan(
        "flavor: e, availabilityZone: az1, rootVolume: {diskSize: 10}, additionalBlockDevices: [
            {name: etcd, sizeGiB: 5, storage: {type: Local}},
            {name: data, sizeGiB: 7, storage: {type: Volume, volume: {type: Fast, availabilityZone: az2}}}]",
    ).await;
    let disks = plan.disks.iter().map(|Disk { mapping, volume }| {
        (
            mapping.source_type,
            mapping.boot_index,
            mapping.tag.as_deref(),
            volume.as_deref(),
        )
    });
    assert_eq!(
        disks.collect_vec(),
        [
            ("volume", 0, None, Some("m-root")),
            ("blank", -1, Some("etcd"), None),
            ("volume", -1, Some("data"), Some("m-data"))
        ]
    );
    assert_eq!(plan.server.image_id, None);
    assert_eq!(
        json!(plan.volumes),
        json!([
            {"name": "m-root", "description": "Root volume for m", "size": 10, "imageRef": plan.image.id, "volume_type": null, "availability_zone": "az1", "metadata": {}},
            {"name": "m-data", "description": "Additional block device for m", "size": 7, "imageRef": null, "volume_type": "fast", "availability_zone": "az2", "metadata": {}},
        ])
    );
}

#[test]
fn a_volume_does_not_follow_its_server_to_a_zone_that_cinder_lacks() {
    let spec = spec("availabilityZone: az1, rootVolume: {diskSize: 10}");
    let plan = build::plan(
        &spec,
        &identity(),
        &vips(),
        &spec.placement(0).unwrap(),
        facts::Facts::default(),
    );
    assert_eq!(plan.unwrap().volumes[0].availability_zone, None);
}

#[tokio::test]
async fn a_kops_boot_volume_is_sized_by_metadata_then_image_then_flavor() {
    let world = World::new().await;
    for (changes, sizes) in [
        (
            "serverMetadata: {osVolumeBoot: enabled, osVolumeSize: 33}",
            &[33][..],
        ),
        ("serverMetadata: {osVolumeBoot: true}", &[10]),
        ("serverMetadata: {osVolumeBoot: true}, image: ubuntu", &[20]),
        (
            "serverMetadata: {osVolumeBoot: false, osVolumeSize: x}",
            &[],
        ),
    ] {
        let plan = world.plan(changes).await;
        assert_eq!(plan.volume_sizes().collect_vec(), sizes, "{changes}");
        assert_eq!(
            (plan.volumes.len(), plan.server.image_id.is_some()),
            (0, sizes.is_empty())
        );
    }
}

#[tokio::test]
async fn a_fallback_moves_the_server_and_its_volumes() {
    let world = World::new().await;
    let spec = spec(
        "availabilityZone: az1, rootVolume: {diskSize: 10}, fallbacks: [{availabilityZone: az2, flavor: m1.large}]",
    );
    let plan = resolve(&world.session, &spec, &identity(), &vips(), 1)
        .await
        .unwrap();
    assert_eq!(plan.flavor.name, "m1.large");
    assert_eq!(
        [
            plan.server.availability_zone.as_deref(),
            plan.volumes[0].availability_zone.as_deref()
        ],
        [Some("az2"); 2]
    );
}

#[tokio::test]
async fn a_missing_server_group_is_to_be_made() {
    let plan = World::new()
        .await
        .plan("serverGroupName: g, serverGroupPolicy: anti-affinity")
        .await;
    assert_eq!(
        plan.group,
        Some(Group::New {
            name: "g".into(),
            policy: crate::spec::GroupPolicy::AntiAffinity
        })
    );
}
