//! `machinewright init`.

use testbed::{Json, documents};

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
