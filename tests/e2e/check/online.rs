use simulator::openstack::{OpenStack, Options};
use testbed::json;

use super::*;

/// A cloud, and a desk where its `clouds.yaml` is found without any flag.
pub(super) async fn cloud() -> (OpenStack, Desk) {
    let cloud = OpenStack::start(Options::default()).await.unwrap();
    let desk = Desk::new();
    desk.write("clouds.yaml", cloud.clouds_yaml());
    (cloud, desk)
}

#[tokio::test]
async fn it_prints_the_plan_and_only_reads() {
    let (cloud, desk) = cloud().await;
    let infrastructure = "{apiVersion: config.openshift.io/v1, kind: Infrastructure, status: {platformStatus: {openstack: {ingressIPs: [10.0.0.7]}}}}";
    let manifest = format!(
        "{POOL}          serverGroupName: g\n          floatingIPNetwork: public\n---\n{infrastructure}"
    );
    let expected = "\
MachineSet/pool: 3 Machines, each with
  server pool-xxxxx
    disks: volume pool-xxxxx-root
    flavor: m1.small (1 vCPU, 2048 MiB)
    image: rhcos
    image ID: ID
    server group: g
    tags: cluster-api-provider-openstack, pools-demo
  server group g
    policy: soft-anti-affinity
  port pool-xxxxx-0
    address pairs: 10.0.0.7
    network: machines
  volume pool-xxxxx-root
    image: rhcos
    size: 10 GiB
  floating IP (new)
    network: public
1 object checked: 0 errors, 0 warnings
";
    let output = desk
        .run(&["check", "-n", "pools", "-f", "-"], &manifest)
        .await;
    let id = regex::Regex::new("[0-9a-f-]{36}").unwrap();
    assert_eq!(id.replace(&output.success(), "ID"), expected);
    let writes = cloud
        .requests()
        .into_iter()
        .filter(|request| request.method != "GET");
    assert_eq!(
        Vec::from_iter(writes.map(|request| request.path)),
        ["/v3/auth/tokens"]
    );
}

#[tokio::test]
async fn every_wrong_name_is_found_on_its_line() {
    let (_cloud, desk) = cloud().await;
    let manifest = POOL
        .replace("rhcos", "rhcoss")
        .replace("name: machines", "name: machine")
        + "          fallbacks: [{flavor: m1.larg}]";
    assert_problems(
        &desk.check(manifest, &[]).await,
        &[
            r#"error 22 image: no image has the name or ID "rhcoss"; nearest: rhcos"#,
            r#"error 23 networks[0].filter: no network has name "machine"; nearest: machines"#,
            r#"error 25 fallbacks[0].flavor: no flavor has the name or ID "m1.larg"; nearest: m1.large"#,
        ],
    );
}

#[tokio::test]
async fn a_set_cannot_share_one_address() {
    let (_cloud, desk) = cloud().await;
    let manifest = format!("{POOL}          floatingIP: 198.18.0.9");
    assert_problems(
        &desk.check(&manifest, &[]).await,
        &["warning 25 floatingIP: only one Machine"],
    );
    assert_problems(
        &desk
            .check(manifest.replace("replicas: 3", "replicas: 1"), &[])
            .await,
        &[],
    );
}

#[tokio::test]
async fn however_the_files_were_saved_the_plan_is_the_same() {
    let (cloud, desk) = cloud().await;
    cloud.set_password("demo", "0123456").unwrap();
    let clouds = cloud.clouds_yaml().replace("\"0123456\"", "0123456");
    desk.write("clouds.yaml", &clouds);
    let clean = desk.check(POOL, &[]).await;
    assert_eq!(
        (clean.items("/plans").len(), &clean["problems"]),
        (1, &json!([]))
    );
    for (manifest, clouds) in saved_forms(POOL).into_iter().zip(saved_forms(&clouds)) {
        assert_eq!(
            desk.write("clouds.yaml", clouds).check(manifest, &[]).await,
            clean
        );
    }
    desk.write("clouds.yaml", clouds.replace("version: 3", "version: '3'"));
    assert_eq!(
        desk.check(POOL.replace("diskSize: 10", "DiskSize: '10'"), &[])
            .await,
        clean
    );
}

#[tokio::test]
async fn credentials_are_chosen_by_flag_or_by_the_spec() {
    let (cloud, desk) = cloud().await;
    let other = POOL.replace("cloudName: openstack", "cloudName: other");
    let refusal = problems(&desk.check(&other, &[]).await).concat();
    assert!(
        refusal.contains("no credentials") && refusal.contains("appcred"),
        "{refusal}"
    );
    assert_problems(&desk.check(&other, &["--os-cloud", "appcred"]).await, &[]);

    let elsewhere = Desk::new();
    elsewhere.write("mine.yaml", cloud.clouds_yaml());
    assert_problems(
        &elsewhere
            .check(POOL, &["--os-client-config-file", "mine.yaml"])
            .await,
        &[],
    );
    cloud.set_password("demo", "changed").unwrap();
    let refusal = problems(&desk.check(POOL, &[]).await).concat();
    assert!(
        refusal.starts_with("error") && !refusal.contains("simulated-password"),
        "{refusal}"
    );
}

#[tokio::test]
async fn what_the_cloud_will_not_honour_is_a_warning() {
    let (cloud, desk) = cloud().await;
    cloud.configure(|options| options.balancer_provider = "ovn");
    let manifest = POOL.replace("diskSize: 10", "diskSize: 10, availabilityZone: az3")
        + "          loadBalancerPools: [{name: api-pool, protocolPort: 80, weight: 5}]";
    assert_problems(
        &desk.check(manifest, &[]).await,
        &[
            "warning 24 rootVolume.availabilityZone: no volume zone",
            "warning 25 loadBalancerPools[0].weight: has no effect",
        ],
    );
}
