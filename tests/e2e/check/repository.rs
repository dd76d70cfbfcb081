//! `check` as a step in a Git repository's CI.

use super::*;

const CONTROL_PLANE: &str = "\
apiVersion: machine.openshift.io/v1
kind: ControlPlaneMachineSet
metadata: {name: cluster, namespace: openshift-machine-api}
spec:
  replicas: 3
  template:
    machineType: machines_v1beta1_machine_openshift_io
    machines_v1beta1_machine_openshift_io:
      failureDomains:
        platform: OpenStack
        openstack:
          - {availabilityZone: az1, rootVolume: {volumeType: fast}}
          - {availabilityZone: az2}
      metadata:
        labels: {machine.openshift.io/cluster-api-cluster: demo}
      spec:
        providerSpec:
          value:
            cloudsSecret: {name: cloud}
            cloudName: openstack
            flavor: m1.small
            image: rhcos
            networks: [{filter: {name: machines}}]
            rootVolume: {diskSize: 10}
";

async fn offline(manifest: impl AsRef<[u8]>) -> Value {
    Desk::new().check(manifest, &["--offline"]).await
}

fn annotated(annotation: &str) -> String {
    POOL.replace("annotations: {}", &format!("annotations: {{{annotation}}}"))
}

#[tokio::test]
async fn a_directory_is_searched_for_manifests_only() {
    let desk = Desk::new();
    for dir in ["prod/eu", ".git", "chart/templates", "empty"] {
        std::fs::create_dir_all(desk.0.path().join(dir)).unwrap();
    }
    std::os::unix::fs::symlink("..", desk.0.path().join("prod/loop")).unwrap();
    let encrypted = "{apiVersion: v1, kind: Secret, data: {a: 'ENC[x]'}, sops: {version: '3'}}";
    desk.write("pool.yaml", POOL)
        .write("prod/eu/pool.YML", annotated("machinewright/rolout: x"))
        .write("prod/values.yaml", "replicas: 3")
        .write("prod/patch.json", r#"[{"op": "remove", "path": "/a"}]"#)
        .write("prod/secret.yaml", encrypted)
        .write("chart/Chart.yaml", "name: chart");
    for other in ["README.md", ".git/a.yaml", "chart/templates/a.yaml"] {
        desk.write(other, "{{- [");
    }
    let check = async |flags: &[&str]| {
        desk.run(&[&["check", "--offline"], flags].concat(), "")
            .await
    };

    let lax = check(&["-f", "."]).await;
    assert!(lax.stderr.contains("./chart: skipped"), "{lax:?}");
    let report = lax.success();
    assert!(
        report.starts_with("./prod/eu/pool.YML:5: warning: "),
        "{report}"
    );
    assert!(
        report.ends_with("2 objects checked: 0 errors, 1 warning\n"),
        "{report}"
    );
    let strict = check(&["--strict", "-f", "."]).await;
    assert_eq!((strict.code, strict.stdout), (Some(1), report));
    check(&["--strict", "-f", "pool.yaml"]).await.success();

    assert!(
        check(&["-f", "empty"])
            .await
            .stdout
            .contains("found no Machine")
    );
    desk.write("prod/broken.yaml", "a: [");
    assert_eq!(check(&["-f", "prod"]).await.code, Some(1));
}

#[tokio::test]
async fn the_examples_pass_a_strict_check() {
    let examples = testbed::repository().join("manifests");
    let arguments = [
        "check",
        "--offline",
        "--strict",
        "-f",
        examples.to_str().unwrap(),
    ];
    let output = Desk::new().run(&arguments, "").await;
    assert_eq!(output.code, Some(0), "{output:?}");
}

#[tokio::test]
async fn an_annotation_that_would_do_nothing_is_caught() {
    let in_template = |annotation: &str| {
        POOL.replace(
            "      labels:",
            &format!("      annotations: {{{annotation}}}\n      labels:"),
        )
    };
    let list = "capacity.cluster-autoscaler.kubernetes.io/labels";
    #[rustfmt::skip]
    let cases = [
        (annotated("machinewright/rolout: RollingUpdate"), "warning 5 metadata.annotations.machinewright/rolout: unknown annotation, ignored; did you mean machinewright/rollout?"),
        (annotated("machinewright.io/rollout: RollingUpdate"), "warning 5 metadata.annotations.machinewright.io/rollout: unknown annotation, ignored; did you mean machinewright/rollout?"),
        (annotated("machinewright/drain-timeout: 5m"), "warning 5 metadata.annotations.machinewright/drain-timeout: has no effect here; it belongs on a Machine, or in spec.template"),
        (in_template("machinewright/rollout: RollingUpdate"), "warning 12 spec.template.metadata.annotations.machinewright/rollout: has no effect here; it belongs on a MachineSet itself"),
        (in_template("machinewright/revison: a"), "warning 12 spec.template.metadata.annotations.machinewright/revison: unknown"),
        (annotated(&format!("{list}: a=b")), &format!("warning 5 metadata.annotations.{list}: the operator adds")),
    ];
    for (manifest, expected) in cases {
        assert_problems(&offline(manifest).await, &[expected]);
    }
    for manifest in [
        annotated("machinewright/next-serial: '3', example.com/rolout: a"),
        in_template("machinewright/drain-timeout: 5m"),
    ] {
        assert_problems(&offline(manifest).await, &[]);
    }
}

#[tokio::test]
async fn additions_are_a_warning_only_on_openshift() {
    let manifest = format!("{POOL}          FloatingIPNetwork: public\n");
    assert_problems(&offline(&manifest).await, &[]);
    let flags = ["--offline", "-n", "openshift-machine-api"];
    assert_problems(
        &Desk::new().check(&manifest, &flags).await,
        &[
            "warning 25 FloatingIPNetwork: only Machinewright knows this key, and OpenShift's converter",
        ],
    );
}

#[tokio::test]
async fn a_control_plane_template_is_checked_once_and_planned_for_each_domain() {
    let broken = CONTROL_PLANE.replace("flavor: m1.small", "imageOwner: p");
    assert_problems(
        &offline(broken).await,
        &[
            "error 18 flavor: required",
            "warning 21 imageOwner: only Machinewright knows this key, and OpenShift leaves it out",
        ],
    );

    let (_cloud, desk) = online::cloud().await;
    let report = desk.check(CONTROL_PLANE, &[]).await;
    assert_problems(&report, &[]);
    let plans = report.items("/plans").iter().map(|plan| {
        let text = plan.to_string();
        (
            plan["machines"].as_u64().unwrap(),
            text.contains("az1"),
            text.contains("fast"),
        )
    });
    assert_eq!(Vec::from_iter(plans), [(2, true, true), (1, false, false)]);
    let unknown = desk.check(CONTROL_PLANE.replace("az2", "az9"), &[]).await;
    assert_problems(&unknown, &["error 18 availabilityZone: "]);
}
