//! `machinewright init`.

use std::os::unix::fs::MetadataExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use testbed::{Call, Json, Kind, Output, command, documents, json, scratch_dir};

use crate::scenario;

#[test]
fn core_what_init_writes_runs() {
    scenario().run(async |bed| {
        let clouds = bed.file("clouds.yaml", bed.openstack().clouds_yaml().to_string());
        let user_data = bed.file("user-data", "#cloud-config\n");
        let name = bed.name("first");
        let init = async |more: &[&str]| {
            let place = [
                "init",
                "--name",
                &name,
                "-n",
                bed.namespace(),
                "--cluster",
                &bed.id,
            ];
            let files = [
                "--os-client-config-file",
                &clouds,
                "--os-cloud",
                "openstack",
                "--user-data",
                &user_data,
            ];
            bed.machinewright(&[&place[..], &files, more].concat())
                .await
        };

        let misspelt = init(&["--flavor", "m1.smal"]).await;
        assert_eq!((misspelt.code, misspelt.stdout.as_str()), (Some(1), ""));
        assert!(misspelt.stderr.contains("m1.small"), "{}", misspelt.stderr);

        let written = init(&[]).await;
        assert!(
            written.stderr.contains("--network: chose machines"),
            "{}",
            written.stderr
        );
        let file = bed.file("first.yaml", written.success());
        bed.kubectl(&["apply", "-f", &file]).await.success();
        let set = bed.cluster.object_for(documents(&file).last().unwrap());
        let machines = set.runs(1).await;
        assert_eq!(
            machines[0].label("machine.openshift.io/instance-type"),
            "m1.small"
        );
        set.scale(0).await;
        set.runs(0).await;
    });
}

#[test]
fn sim_each_kind_joins_and_only_the_credentials_file_is_secret() {
    let scenario = scenario().private().rbac("config/rbac/join-tokens.yaml");
    scenario
        .flag("--api-server-endpoint", "api:6443")
        .run(async |bed| {
            let clouds = bed.file("clouds.yaml", bed.openstack().clouds_yaml().to_string());
            let root_ca = bed
                .draft(Kind("v1", "ConfigMap"), "")
                .named("kube-root-ca.crt");
            let root_ca = root_ca.with(json!({"data": {"ca.crt": bed.plane.ca()}}));
            bed.cluster
                .in_namespace("kube-public")
                .create(root_ca.manifest)
                .await;
            let init = async |line: String| {
                let files = [
                    "--os-client-config-file",
                    &clouds,
                    "--os-cloud",
                    "openstack",
                ];
                let place = ["init", "-n", bed.namespace(), "--cluster", &bed.id];
                let words = Vec::from_iter(line.split(' '));
                bed.machinewright(&[&place[..], &files, &words].concat())
                    .await
            };
            for (line, code, complaint) in [
                ("--kind nodepool".into(), 2, "add --join"),
                ("--zone az1 --zone az2".into(), 2, "one flavor and one zone"),
                (
                    "--kind NodePool --join k3s --zone az1 --zone az9".into(),
                    1,
                    "az9",
                ),
                (
                    format!("--credentials-file {clouds}"),
                    1,
                    "holds something else",
                ),
            ] {
                let output = init(line).await;
                assert_eq!((output.code, &*output.stdout), (Some(code), ""));
                assert!(output.stderr.contains(complaint), "{output:?}");
            }

            let flavors = "--kind NodePool --flavor m1.large --flavor m1.small --zone az2";
            for (join, more) in [
                ("kubeadm", flavors),
                ("k3s", "--config-drive"),
                ("rke2", flavors),
            ] {
                let (name, secret) = (bed.name(join), format!("{clouds}.{join}"));
                let line =
                    format!("--name {name} --join {join} --credentials-file {secret} {more}");
                init(line.clone()).await.success();
                let output = init(line).await.success();
                assert!(!output.contains("clouds.yaml"), "{output}");
                assert_eq!(std::fs::metadata(&secret).unwrap().mode() & 0o777, 0o600);
                let file = bed.file("pool.yaml", output);
                let [user_data, pool] = <[_; 2]>::try_from(documents(&file)).unwrap();
                let shipped = documents(format!("manifests/{join}-user-data.yaml")).remove(0);
                assert_eq!(user_data["stringData"], shipped["stringData"]);

                bed.kubectl(&["apply", "-f", &secret, "-f", &file])
                    .await
                    .success();
                let machine = &bed.cluster.object_for(&pool).runs(1).await[0];
                assert_eq!(
                    machine.label("machine.openshift.io/instance-type"),
                    "m1.small"
                );
                let sent = bed.proxy.requests(Call::CreateServer).pop().unwrap().json();
                let sent = BASE64_STANDARD
                    .decode(sent.text("/server/user_data"))
                    .unwrap();
                let sent = String::from_utf8(sent).unwrap();
                assert!(
                    sent.contains(join) && sent.contains(machine.name()),
                    "{sent}"
                );
            }
        });
}

#[tokio::test]
async fn an_openrc_file_is_to_be_sourced() {
    let dir = scratch_dir();
    let openrc = dir.path().join("openrc.sh");
    let url = "export OS_AUTH_URL=http://127.0.0.1:1/v3\r\n";
    for text in [
        url.into(),
        format!("#!/bin/sh\n{url}echo \"Password for $USER: \"\nread -sr A: b\n"),
    ] {
        std::fs::write(&openrc, text).unwrap();
        let mut init = command(crate::binary());
        init.args(["init", "--os-client-config-file"]).arg(&openrc);
        let output = Output::of(init, "").await;
        assert!(output.stderr.contains("source it"), "{output:?}");
    }
}

#[tokio::test]
async fn kubectl_runs_it_as_a_plugin() {
    let dir = scratch_dir();
    std::os::unix::fs::symlink(crate::binary(), dir.path().join("kubectl-machinewright")).unwrap();
    let mut kubectl = command(testbed::program("kubectl"));
    kubectl
        .args(["machinewright", "status", "--help"])
        .env("PATH", dir.path());
    let help = Output::of(kubectl, "").await.success();
    assert!(
        help.contains("Usage: kubectl machinewright status"),
        "{help}"
    );
}
