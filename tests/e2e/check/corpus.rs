//! Real manifests, each held to a stated outcome on a cloud that has what they name.

use itertools::Itertools;
use simulator::openstack::{Flavor, Image, OpenStack};
use testbed::json;

use super::*;

struct Outcome {
    file: &'static str,
    /// The kinds of what would be made, in order. Empty if there is no plan.
    made: &'static str,
    /// Each is `kind, key: value` of a planned resource.
    details: &'static [&'static str],
    /// Each starts a problem, after its severity and line. There are no others.
    problems: &'static [&'static str],
}

const TRUNKED: &str = "server, port, trunk";
const GROUPED: &str = "server, server group, port, trunk";
const OLD_API: &str = "apiVersion: must be machine.openshift.io/v1beta1";
const NO_CLUSTER: &str = "metadata.labels: needs machine.openshift.io/cluster-api-cluster";
const NO_CLOUD: &str = "cloudName: required";
const NO_SECRET: &str = "cloudsSecret.name: required";
const VERSIONS: &str = "spec.versions: unknown key";

const fn plan(file: &'static str, made: &'static str, details: &'static [&'static str]) -> Outcome {
    Outcome {
        file,
        made,
        details,
        problems: &[],
    }
}

const fn refusal(file: &'static str, problems: &'static [&'static str]) -> Outcome {
    Outcome {
        file,
        made: "",
        details: &[],
        problems,
    }
}

const OUTCOMES: [Outcome; 16] = [
    plan(
        "docs-infra-taint",
        TRUNKED,
        &[
            "server, zone: az1",
            "server, server group: given (exists, affinity)",
        ],
    ),
    Outcome {
        problems: &["image: ignored, because rootVolume.sourceUUID"],
        ..plan(
            "docs-root-volume-zones",
            "server, server group, port, trunk, volume",
            &[
                "server, zone: az0",
                "volume, image: rhcos-4.12",
                "volume, zone: nova",
                "volume, type: fast-0",
            ],
        )
    },
    plan(
        "docs-sriov-ports-only",
        "server, port, port",
        &[
            "port, address pairs: 192.0.2.5, 192.0.2.7",
            "port, security groups: given",
            "port, port security: false",
        ],
    ),
    plan(
        "docs-sriov",
        "server, port, trunk, port, trunk, port, trunk",
        &[
            "port, fixed IPs: demo-x7k2p-nodes",
            "port, own tags: radio, sriov",
            "port, vNIC type: direct",
            "server, config drive: true",
        ],
    ),
    plan(
        "docs-worker",
        TRUNKED,
        &[
            "port, fixed IPs: demo-x7k2p-nodes",
            "port, security groups: demo-x7k2p-worker",
            "server, tags: openshiftClusterID=demo-x7k2p, cluster-api-provider-openstack, openshift-machine-api-demo-x7k2p",
        ],
    ),
    plan(
        "dual-stack-master",
        GROUPED,
        &[
            "port, fixed IPs: v4, v6",
            "port, security groups: ostest-h8q6h-master, second",
        ],
    ),
    refusal(
        "hive-misindented-filter",
        &[
            "networks[0].subnets[0].filter: is empty",
            "networks[0].subnets[0].filter: 15 subnets match",
            "networks[0].subnets[0].name: unknown key",
            "networks[0].subnets[0].tags: unknown key",
        ],
    ),
    plan(
        "installer-etcd-local-disk",
        GROUPED,
        &["server, disks: root (local, 20 GiB), etcd (local, 10 GiB)"],
    ),
    plan(
        "installer-root-volume-no-source",
        "server, server group, port, trunk, volume",
        &["volume, image: ocp1-2g2xs-rhcos", "volume, size: 30 GiB"],
    ),
    plan(
        "installer-vgpu",
        GROUPED,
        &[
            "server, flavor: g1.xlarge (1 vCPU, 2048 MiB)",
            "server group, policy: soft-anti-affinity",
        ],
    ),
    plan(
        "lab-zero-replicas",
        "server, port",
        &["port, fixed IPs: wg9lh-ocp-subnet"],
    ),
    refusal(
        "legacy-docs-multi-network",
        &[
            OLD_API,
            NO_CLUSTER,
            NO_CLOUD,
            NO_SECRET,
            "flavor: required",
            "image: required",
            "networks[0]: names neither",
            "networks[0].filters: unknown key, ignored; did you mean filter?",
            "networks[2]: names neither",
            "networks[2].subnet_id: unknown key",
        ],
    ),
    refusal(
        "legacy-machinelist",
        &[OLD_API, NO_CLUSTER, NO_CLOUD, NO_SECRET, VERSIONS],
    ),
    refusal(
        "legacy-string-groups",
        &[
            OLD_API,
            NO_CLUSTER,
            "securityGroups[0]: must be a mapping with keys such as uuid",
            VERSIONS,
        ],
    ),
    plan(
        "live-dump-2019",
        TRUNKED,
        &["port, fixed IPs: osc-c5r5c-nodes"],
    ),
    Outcome {
        problems: &["spec.template.spec.versions: unknown key"],
        ..plan("perf-infra-list", TRUNKED, &["server, image: rhcos"])
    },
];

/// The corpus fills placeholders with IDs that differ only in their end.
fn id(end: u32) -> String {
    format!("5e1f0000-0000-4000-8000-{end:012}")
}

fn seed(cloud: &OpenStack) {
    let group = |group| cloud.add_security_group("demo", group).unwrap();
    let subnet = |subnet| cloud.add_subnet("demo", subnet).unwrap();
    let network = |network| cloud.add_network("demo", network).unwrap();
    let clusters = [
        "demo-x7k2p",
        "refarch-lv7q9",
        "ostest-h8q6h",
        "clc-auto-psi-fh6rg",
        "ocp1-2g2xs",
        "osc-c5r5c",
    ];
    for (cluster, first) in clusters.into_iter().zip([10, 50, 60, 70, 80, 90]) {
        let tags = [format!("openshiftClusterID={cluster}")];
        let network = network(json!({"id": id(first), "name": cluster}));
        subnet(
            json!({"id": id(first + 1), "network_id": network, "name": format!("{cluster}-nodes"), "cidr": "192.0.2.0/24", "tags": tags}),
        );
        group(json!({"name": format!("{cluster}-worker")}));
        group(json!({"name": format!("{cluster}-master")}));
        cloud.add_image(Image::named(&format!("{cluster}-rhcos")));
    }
    for first in [20, 30, 40] {
        subnet(
            json!({"id": id(first + 1), "network_id": network(json!({"id": id(first)})), "cidr": "10.7.0.0/24"}),
        );
    }
    let dual = network(json!({"name": "hostonly"}));
    subnet(
        json!({"id": "db333b56-1fb1-4fd6-a74c-65dfb9a49137", "network_id": dual, "name": "v4", "cidr": "10.8.0.0/24"}),
    );
    subnet(
        json!({"id": "f4e1fe8c-2230-44dc-b57d-c126a857261c", "network_id": dual, "name": "v6", "cidr": "fd08::/64"}),
    );
    subnet(json!({"network_id": dual, "name": "wg9lh-ocp-subnet", "cidr": "10.9.0.0/24"}));
    group(json!({"id": id(2), "name": "given"}));
    group(json!({"id": "32f60fe4-5260-4489-a36c-aaaa3fb24215", "name": "second"}));
    group(json!({"name": "wg9lh-worker_sg"}));
    cloud
        .add_server_group(
            "demo",
            json!({"id": id(1), "name": "given", "policy": "affinity"}),
        )
        .unwrap();
    for name in ["m1.xlarge", "g1.xlarge", "4c16g30d", "m1.openshift"] {
        cloud.add_flavor(Flavor {
            ephemeral: 10,
            ..Flavor::named(name)
        });
    }
    for (image, zone, volume_type) in [
        ("rhcos-4.12", "az0", "fast-0"),
        ("rhcos-ocp46", "nova", "performance"),
    ] {
        cloud.add_image(Image::named(image));
        cloud.add_zone(zone, 1);
        cloud.add_volume_type(volume_type, false);
    }
}

#[tokio::test]
#[ignore = "needs the corpus: make test-corpus"]
async fn every_manifest_has_its_stated_outcome() {
    let directory = testbed::shared().join("corpus/machines");
    let files = directory
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    assert_eq!(
        files.sorted().collect_vec(),
        OUTCOMES.map(|outcome| format!("{}.yaml", outcome.file))
    );

    let (cloud, desk) = online::cloud().await;
    seed(&cloud);
    for Outcome {
        file,
        made,
        details,
        problems: stated,
    } in OUTCOMES
    {
        let report = desk
            .check(
                std::fs::read(directory.join(format!("{file}.yaml"))).unwrap(),
                &[],
            )
            .await;
        let found = problems(&report)
            .into_iter()
            .map(|problem| problem.splitn(3, ' ').last().unwrap().to_owned());
        let found = found.unique().collect_vec();
        let is_found = |start: &&str| found.iter().any(|problem| problem.starts_with(start));
        assert!(
            found.len() == stated.len() && stated.iter().all(is_found),
            "{file}: {found:#?}"
        );

        let resources = report.items("/plans/0/resources");
        assert_eq!(
            resources
                .iter()
                .map(|resource| resource.text("/kind"))
                .join(", "),
            made,
            "{file}"
        );
        let planned = resources.iter().flat_map(|resource| {
            let details = resource["details"].as_object().unwrap().iter();
            details.map(|(key, value)| {
                format!("{}, {key}: {}", resource.text("/kind"), value.text(""))
            })
        });
        let planned = planned.collect_vec();
        assert!(
            details
                .iter()
                .all(|detail| planned.iter().any(|line| line == detail)),
            "{file}: {planned:#?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the corpus: make test-corpus"]
async fn render_prints_what_go_does() {
    let path = |file: &str| {
        testbed::shared()
            .join("corpus")
            .join(file)
            .display()
            .to_string()
    };
    let arguments = [
        "render",
        "-f",
        &path("machines/dual-stack-master.yaml"),
        "--user-data",
        &path("userdata/go-features.txt.tmpl"),
    ];
    assert_eq!(
        Desk::new().run(&arguments, "").await.success(),
        std::fs::read_to_string(path("userdata/go-features.txt")).unwrap()
    );
}
