use bootstrap::ToValue;
use proptest::prelude::*;
use serde_json::json;

use super::*;

/// A valid spec, with the keys of the YAML mapping `changes` replaced.
fn value(changes: &str) -> Value {
    let mut value = json!({
        "cloudsSecret": {"name": "cloud"}, "cloudName": "openstack",
        "flavor": "m1.small", "image": "rhcos", "networks": [{"filter": {"name": "machines"}}],
    });
    let changes = api::document::parse(format!("{{{changes}}}").as_bytes()).unwrap();
    value
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    value
}

pub(crate) fn spec(changes: &str) -> Spec {
    Spec::decode(&value(changes)).unwrap().value
}

fn paths(problems: &[Problem]) -> Vec<&str> {
    problems
        .iter()
        .map(|problem| problem.path.as_str())
        .collect()
}

#[test]
fn each_rule_names_its_key() {
    let tags = |count| format!("tags: {:?}", Vec::from_iter(0..count));
    let long = "x".repeat(256);
    let disk = |keys| {
        format!(
            "additionalBlockDevices: [{{name: a, sizeGiB: 1, storage: {{type: local}}}}, {{{keys}}}]"
        )
    };
    let port = |keys| format!("ports: [{{networkID: n, {keys}}}]");
    let pool = |keys| format!("loadBalancerPools: [{{name: a, protocolPort: 80}}, {{{keys}}}]");
    assert_eq!(validate(&value(&tags(48))), cloud::Validation::default());
    for (changes, path) in [
        ("cloudsSecret: null", "cloudsSecret.name"),
        ("cloudName: ''", "cloudName"),
        ("userDataSecret: {}", "userDataSecret.name"),
        ("flavor: null", "flavor"),
        ("image: null, rootVolume: {diskSize: 9}", "image"),
        ("tags: [a/b]", "tags[0]"),
        ("tags: [a, '']", "tags[1]"),
        (&format!("tags: [{}]", "x".repeat(61)), "tags[0]"),
        (&tags(49), "tags"),
        ("serverMetadata: {a/b: c}", "serverMetadata.a/b"),
        ("serverMetadata: {a: 🚀}", "serverMetadata.a"),
        (
            &format!("serverMetadata: {{a: {long}}}"),
            "serverMetadata.a",
        ),
        (
            "serverMetadata: {machinewright-mark: a}",
            "serverMetadata.machinewright-mark",
        ),
        (
            "serverMetadata: {osVolumeBoot: true, osVolumeSize: 20G}",
            "serverMetadata.osVolumeSize",
        ),
        ("serverGroupPolicy: affinity", "serverGroupPolicy"),
        (
            "serverGroupName: g, serverGroupPolicy: apart",
            "serverGroupPolicy",
        ),
        ("fallbacks: [{}]", "fallbacks[0]"),
        ("rootVolume: {diskSize: -1}", "rootVolume.diskSize"),
        (
            &disk("name: root, sizeGiB: 1, storage: {type: Volume}"),
            "additionalBlockDevices[1].name",
        ),
        (
            &disk("name: A, sizeGiB: 1, storage: {type: Volume}"),
            "additionalBlockDevices[1].name",
        ),
        (
            &disk("name: b, storage: {type: Volume}"),
            "additionalBlockDevices[1].sizeGiB",
        ),
        (
            &disk("name: b, sizeGiB: 1"),
            "additionalBlockDevices[1].storage.type",
        ),
        ("networks: [{filter: {shared: true}}]", "networks"),
        (
            "networks: [{subnets: [{filter: {ipVersion: 5}}]}]",
            "networks[0].subnets[0].filter.ipVersion",
        ),
        (
            "networks: [{uuid: n, portTags: ['']}]",
            "networks[0].portTags[0]",
        ),
        (
            &format!("securityGroups: [{}]", "{name: a},".repeat(65)),
            "securityGroups",
        ),
        ("securityGroups: [a]", "securityGroups[0]"),
        ("ports: [{nameSuffix: a}]", "ports[0].networkID"),
        (&port("macAddress: zz"), "ports[0].macAddress"),
        (&port("securityGroups: ['']"), "ports[0].securityGroups[0]"),
        (
            &port("fixedIPs: [{ipAddress: 10.0.0}]"),
            "ports[0].fixedIPs[0].ipAddress",
        ),
        (
            &port("allowedAddressPairs: [{ipAddress: 10.0.0.0/8}, {}]"),
            "ports[0].allowedAddressPairs[1].ipAddress",
        ),
        ("floatingIP: public", "floatingIP"),
        (
            "floatingIP: 203.0.113.1, floatingIPNetwork: public",
            "floatingIPNetwork",
        ),
        (&pool("protocolPort: 80"), "loadBalancerPools[1]"),
        (&pool("name: a, protocolPort: 80"), "loadBalancerPools[1]"),
        (&pool("id: b"), "loadBalancerPools[1].protocolPort"),
        (
            &pool("id: b, protocolPort: 80, weight: 257"),
            "loadBalancerPools[1].weight",
        ),
        (
            &pool("id: b, protocolPort: 80, drainTimeout: 20"),
            "loadBalancerPools[1].drainTimeout",
        ),
    ] {
        assert_eq!(
            paths(&validate(&value(changes)).errors),
            [path],
            "{changes}"
        );
    }
}

#[test]
fn all_problems_come_at_once() {
    let errors = validate(&json!({})).errors;
    assert_eq!(
        paths(&errors),
        [
            "cloudsSecret.name",
            "cloudName",
            "flavor",
            "image",
            "networks"
        ]
    );
}

#[test]
fn what_is_probably_not_meant_is_a_warning() {
    for (changes, path) in [
        ("flavour: a", "flavour"),
        ("rootVolume: {diskSize: 9, sourceUUID: other}", "image"),
        ("rootVolume: {volumeType: fast}", "rootVolume.diskSize"),
        ("networks: [{uuid: a}, {}]", "networks[1]"),
        (
            "networks: [{uuid: a, fixedIp: 10.0.0.1}]",
            "networks[0].fixedIp",
        ),
        (
            "networks: [{subnets: [{filter: null}]}]",
            "networks[0].subnets[0].filter",
        ),
        ("securityGroups: [{filter: {}}]", "securityGroups[0]"),
    ] {
        let validation = validate(&value(changes));
        assert_eq!(
            (paths(&validation.warnings), validation.errors.len()),
            (vec![path], 0),
            "{changes}"
        );
    }
}

#[test]
fn only_what_shapes_the_server_outdates_it() {
    for (changes, same) in [
        (
            "floatingIPNetwork: public, fallbacks: [{flavor: a}], loadBalancerPools: [{name: a}]",
            true,
        ),
        (
            "floatingIP: 203.0.113.1, kind: OpenstackProviderSpec, metadata: {creationTimestamp: null}",
            true,
        ),
        (
            "trunk: 'false', configDrive: false, tags: [], unknown: 1, flavor: null, FLAVOR: m1.small",
            true,
        ),
        ("imageOwner: p", true),
        ("image: fcos", false),
        ("serverMetadata: {a: b}", true),
        ("userDataSecret: {name: other}", false),
    ] {
        assert_eq!(same_server(&spec(""), &spec(changes)), same, "{changes}");
    }
}

#[test]
fn a_fallback_is_completed_from_the_spec() {
    let spec = spec("availabilityZone: az1, fallbacks: [{availabilityZone: az2}, {flavor: big}]");
    let placements = (0..).map_while(|index| spec.placement(index));
    assert_eq!(
        Vec::from_iter(placements.map(|placement| (placement.flavor.value, placement.zone.value))),
        [("m1.small", "az1"), ("m1.small", "az2"), ("big", "az1")]
    );
}

#[test]
fn our_tags_come_last_and_keep_their_spelling() {
    let tags = spec("tags: [blue, NS-demo, Blue, 'blue ', red]").server_tags("ns-demo");
    assert_eq!(tags, ["blue", "red", PROVIDER_TAG, "ns-demo"]);
}

#[test]
fn templates_see_go_names() {
    let bootstrap::Value::Struct(fields) = spec("rootVolume: {diskSize: 30}").to_value() else {
        panic!("not a struct")
    };
    let field = |wanted| &fields.iter().find(|(name, _)| *name == wanted).unwrap().1;
    assert_eq!(field("Flavor"), &"m1.small".to_value());
    assert_eq!(field("ConfigDrive"), &bootstrap::Value::Pointer(None));
    assert!(format!("{:?}", field("RootVolume")).contains(r#"("Size", Int(30))"#));
}

proptest! {
    #[test]
    fn any_value_under_any_key_is_explained_or_reads_back(
        key in prop::sample::select(all_keys()),
        leaf in r#"null|true|-?[1-9][0-9]{0,20}|"[a-z0-9./:é ]{0,9}"|\[(null|1|""|\{\})?\]|\{\}"#,
    ) {
        let nest = |inner, step: &str| match step.strip_suffix("[]") {
            Some(list) => json!({list: [inner]}),
            None => json!({step: inner}),
        };
        let change = key.rsplit('.').fold(leaf.parse::<Value>().unwrap(), nest).to_string();
        let damaged = value(&format!("<<: {change}"));
        let errors = validate(&damaged).errors;
        match Spec::decode(&damaged) {
            Ok(decoded) => {
                let written = json!(decoded.value);
                prop_assert_eq!(json!(Spec::decode(&written).unwrap().value), written);
            }
            Err(_) => prop_assert!(!errors.is_empty() && !paths(&errors).contains(&"")),
        }
    }

    #[test]
    fn cluster_tags_are_valid_and_distinct(length in 0..64_usize, a: u16, b: u16) {
        let namespace = "n".repeat(length);
        let tag = |cluster: u16| cluster_tag(&namespace, &cluster.to_string());
        prop_assert!(tags::is_server_tag(&tag(a)));
        prop_assert_eq!(tag(a) == tag(b), a == b);
        prop_assert!(length > 54 || tag(a) == [namespace.clone(), a.to_string()].join("-"));
    }
}

#[test]
fn literal_addresses_cannot_be_shared() {
    let spec = spec(
        "floatingIP: 203.0.113.1, ports: [{macAddress: a, fixedIPs: [{subnetID: s}, {ipAddress: b}]}]",
    );
    assert_eq!(
        paths(&spec.unshareable()),
        [
            "floatingIP",
            "ports[0].macAddress",
            "ports[0].fixedIPs[1].ipAddress"
        ]
    );
}

/// Collects the keys below `pointer`, after opening each absent mapping and empty list of them.
fn collect_keys(root: &Value, pointer: &str, path: &str, keys: &mut Vec<String>) {
    for key in root.pointer(pointer).unwrap().as_object().unwrap().keys() {
        keys.push(format!("{path}{key}"));
        let pointer = format!("{pointer}/{key}");
        for (opened, step, mark) in [(json!({}), "", "."), (json!([{}]), "/0", "[].")] {
            let mut attempt = root.clone();
            *attempt.pointer_mut(&pointer).unwrap() = opened;
            if let Ok(decoded) = Spec::decode(&attempt) {
                collect_keys(
                    &json!(decoded.value),
                    &format!("{pointer}{step}"),
                    &format!("{path}{key}{mark}"),
                    keys,
                );
            }
        }
    }
}

fn all_keys() -> Vec<String> {
    let mut keys = Vec::new();
    collect_keys(&json!(Spec::default()), "", "", &mut keys);
    keys
}

#[test]
fn the_reference_has_every_key() {
    let reference = include_str!("../../../../docs/openstack-spec.md");
    let keys = all_keys();
    assert!(
        keys.iter()
            .any(|key| key == "additionalBlockDevices[].storage.volume.type")
    );
    // All filters share one table.
    let entries = keys.iter().map(|key| {
        key.rfind("filter.")
            .map_or(key.as_str(), |at| key.split_at(at).1)
    });
    let missing = Vec::from_iter(entries.filter(|entry| {
        ![format!("`{entry}`"), format!("`{entry}[]`")]
            .iter()
            .any(|cell| reference.contains(cell))
    }));
    assert!(
        missing.is_empty(),
        "missing from docs/openstack-spec.md: {missing:?}"
    );
}
