//! A cloud that can be reached only through the proxy that the environment names.

use simulator::openstack::{OpenStack, Options};
use tokio::process::Command;

#[tokio::test]
async fn sim_requests_go_through_http_proxy() {
    // The simulator answers under any host name, so it can be its own proxy.
    let cloud = OpenStack::start(Options::default()).await.unwrap();
    let clouds_yaml = tempfile::NamedTempFile::new().unwrap();
    let unresolvable = cloud
        .clouds_yaml()
        .replace(cloud.url(), "http://cloud.invalid");
    std::fs::write(&clouds_yaml, unresolvable).unwrap();

    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/../../manifests/machine.yaml");
    let mut check = Command::new(crate::binary());
    check.args(["check", "-f", manifest, "--os-client-config-file"]);
    check
        .arg(clouds_yaml.path())
        .env_clear()
        .env("HTTP_PROXY", cloud.url());
    let output = check.output().await.unwrap();

    assert!(output.status.success(), "{output:?}");
    assert!(
        cloud
            .requests()
            .iter()
            .any(|request| request.path.ends_with("/flavors/detail"))
    );
}
