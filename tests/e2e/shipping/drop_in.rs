//! Under the name `machine-controller-manager`, with what the Go provider leaves behind.

use testbed::{Bed, Call, Guest, Json, Kind, Object, State, Value, json};

use super::{drop_in, with_openshifts_rights};
use crate::scenario;

const FINALIZER: &str = "machine.machine.openshift.io";

fn on_openshift(test: impl AsyncFnOnce(&Bed)) {
    let scenario = with_openshifts_rights(scenario()).infrastructure(json!({}));
    scenario.run(test);
}

#[test]
fn it_has_the_go_providers_lease_and_loops_and_honours_the_pause() {
    on_openshift(async |bed| {
        allow_authority(bed).await;
        drop_in(bed, "MachineAPIMigration=true");
        bed.operator.start().await;
        assert_eq!(bed.operator.probe("/readyz").await, Some(200));

        let set = bed.machine_set("pool", 1).await;
        let one_node = json!({"spec": {"minNodes": 1}});
        bed.node_pool("unserved").with(one_node).await;
        let paused = bed
            .machine("paused")
            .with(json!({"spec": {"authoritativeAPI": "ClusterAPI"}}))
            .await;
        let machine = bed.machine("worker").await;
        machine.reaches("Provisioned").await;
        paused.condition("Paused", "True").await;
        let has_size = |set: &Value| set.annotation("machine.openshift.io/vCPU") == "1";
        set.until("its size is known", has_size).await;
        bed.cluster
            .object(Kind::LEASE, "cluster-api-provider-openstack-leader")
            .get()
            .await;

        // Scaling, linking and counting are OpenShift's own.
        bed.let_operator_look().await;
        assert_eq!(set.machines().await.len(), 0);
        assert_eq!(bed.cluster.list(Kind::MACHINE_SET).await.len(), 1);
        assert_eq!(machine.get().await.phase(), "Provisioned");
        // So is the Secret, of which no copy is made.
        assert_eq!(bed.cluster.list(Kind::SECRET).await.len(), 2);
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
        let metrics = bed.operator.metrics().await;
        assert!(
            metrics
                .contains(r#"mapi_machine_phase_transition_seconds_count{phase="Provisioned"} 1"#)
        );
        assert!(!metrics.contains("mapi_machine_items"));

        paused
            .patch_status(json!({"authoritativeAPI": "MachineAPI"}))
            .await;
        paused.reaches("Provisioned").await;
    });
}

/// OpenShift's preview CRDs have these two fields.
async fn allow_authority(bed: &Bed) {
    let root = "/spec/versions/0/schema/openAPIV3Schema/properties";
    let add = |part| json!({"op": "add", "path": format!("{root}/{part}/properties/authoritativeAPI"), "value": {"type": "string"}});
    let patch = json!([add("spec"), add("status")]).to_string();
    bed.kubectl(&[
        "patch",
        "crd",
        "machines.machine.openshift.io",
        "--type=json",
        "-p",
        &patch,
    ])
    .await
    .success();
    let probe = bed
        .machine("probe")
        .with(json!({"spec": {"authoritativeAPI": "ClusterAPI"}}));
    let path = format!(
        "/apis/machine.openshift.io/v1beta1/namespaces/{}/machines?dryRun=All",
        bed.namespace()
    );
    testbed::until("the new schema is served", async || {
        let stored = bed
            .cluster
            .send(testbed::Method::POST, &path, &probe.manifest)
            .await;
        stored.is_ok_and(|stored| stored["spec"]["authoritativeAPI"].is_string())
    })
    .await;
}

#[test]
fn machines_of_every_generation_are_taken_over_and_leave_nothing() {
    on_openshift(async |bed| {
        let cloud = bed.openstack();
        let before = bed.cloud.resources().await;
        let subnet = cloud.id_of("network/subnets", "machines-v4").await;
        let mut machines = Vec::new();
        for (short, suffix) in [
            ("current", "-0".to_owned()),
            ("old", format!("-{subnet}")),
            ("oldest", String::new()),
        ] {
            let name = bed.name(short);
            let port = go_port(bed, &format!("{name}{suffix}")).await;
            let server = cloud
                .launch(
                    json!({"name": name, "networks": [{"port": port}], "tags": [bed.cluster_tag()]}),
                )
                .await;
            bed.hand_over(&server);
            bed.guests.set(&name, Guest::Absent);
            bed.server_reaches(&server, State::Running).await;
            // The oldest was cut off before it had written the providerID.
            let provider_id = (short != "oldest").then(|| format!("openstack:///{server}"));
            machines.push(inherit(bed, short, json!({"providerID": provider_id}), json!({})).await);
        }

        // Two that got as far as a port and a volume: one goes on, and one is deleted first.
        let volume = json!({"rootVolume": {"diskSize": 10, "sourceUUID": "ubuntu"}});
        for short in ["half", "abandoned"] {
            machines.push(inherit(bed, short, json!({}), volume.clone()).await);
            go_port(bed, &format!("{}-0", bed.name(short))).await;
            go_volume(bed, &bed.name(short)).await;
        }
        let abandoned = machines.pop().unwrap();
        abandoned.delete().await;

        drop_in(bed, "MachineAPIMigration=false");
        bed.operator.start().await;
        abandoned.gone().await;
        for machine in &machines {
            machine.condition("InstanceReady", "True").await;
        }
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
        assert_eq!(bed.proxy.count("^POST .*/(ports|volumes)$"), 0);
        futures::future::join_all(machines.iter().map(Object::remove)).await;
        assert_eq!(bed.cloud.resources().await, before);
    });
}

async fn inherit(bed: &Bed, short: &str, spec: Value, provider: Value) -> Object {
    let machine = bed.machine(short).provider(provider);
    let machine = machine
        .with(json!({"metadata": {"finalizers": [FINALIZER]}, "spec": spec}))
        .await;
    machine.patch_status(json!({"phase": "Provisioning"})).await;
    machine
}

async fn go_port(bed: &Bed, name: &str) -> String {
    let cloud = bed.openstack();
    let network = cloud.id_of("network/networks", "machines").await;
    let port = cloud
        .post(
            "network/ports",
            json!({"port": {"name": name, "network_id": network}}),
        )
        .await;
    let id = port.text("/port/id");
    cloud
        .put(
            &format!("network/ports/{id}/tags"),
            json!({"tags": [bed.cluster_tag()]}),
        )
        .await;
    bed.hand_over(id);
    id.to_owned()
}

async fn go_volume(bed: &Bed, machine: &str) {
    let cloud = bed.openstack();
    let volume = json!({
        "name": format!("{machine}-root"),
        "description": format!("Root volume for {machine}"),
        "size": 10,
        "imageRef": cloud.id_of("image/images", "ubuntu").await,
    });
    bed.hand_over(
        cloud
            .post("volumev3/volumes", json!({"volume": volume}))
            .await
            .text("/volume/id"),
    );
}

#[test]
fn a_volume_that_was_detached_to_be_kept_outlasts_its_machine() {
    on_openshift(async |bed| {
        let before = bed.cloud.resources().await;
        let name = bed.name("worker");
        let port = go_port(bed, &format!("{name}-0")).await;
        let server =
            json!({"name": name, "networks": [{"port": port}], "tags": [bed.cluster_tag()]});
        let server = bed.openstack().launch(server).await;
        bed.hand_over(&server);
        bed.server_reaches(&server, State::Running).await;
        let spec = json!({"providerID": format!("openstack:///{server}")});
        let volume = json!({"rootVolume": {"diskSize": 10, "sourceUUID": "ubuntu"}});
        let machine = inherit(bed, "worker", spec, volume).await;
        go_volume(bed, &name).await;

        drop_in(bed, "MachineAPIMigration=false");
        bed.operator.start().await;
        machine.condition("InstanceReady", "True").await;
        machine.remove().await;
        let mut left = bed.cloud.resources().await;
        left.retain(|it| !before.contains(it));
        assert_eq!(Vec::from_iter(left.iter().map(|it| it.kind)), ["volume"]);
    });
}

#[test]
fn settings_come_from_a_config_map_and_a_wrong_one_is_named() {
    on_openshift(async |bed| {
        let data =
            json!({"controllers": "-rollout\n", "cloud-concurrency": "7", "log-format": "json"});
        let draft = bed
            .draft(Kind("v1", "ConfigMap"), "")
            .named("machinewright");
        let settings = draft.with(json!({"data": data})).await;
        drop_in(bed, "MachineAPIMigration=false");
        bed.operator.start().await;
        bed.machine("worker").await.reaches("Provisioned").await;
        let log = bed.operator.log();
        let controllers = r#""controllers":"machine,drain,capacity,image""#;
        assert!(
            log.contains(r#""cloud_concurrency":7"#) && log.contains(controllers),
            "{log}"
        );

        let binary = std::path::PathBuf::from(bed.file("placeholder", ""));
        for (key, value, complaint) in [
            (
                "cloud-rat",
                "1",
                "a similar argument exists: '--cloud-rate'",
            ),
            ("cloned-at", "yesterday", "must be a time"),
            ("controllers", "all", "to switch off"),
            ("leader-elect", "false", "is for machine-api-operator"),
        ] {
            settings.patch(json!({"data": {key: value}})).await;
            let mut start = testbed::command(binary.with_file_name("machine-controller-manager"));
            start.arg("-kubeconfig").arg(bed.kubeconfig());
            let output = testbed::Output::of(start, "").await;
            let error = output.stderr.lines().last().unwrap();
            let names_key = error.contains(&format!("/machinewright: {key}: "));
            assert!(names_key && error.contains(complaint), "{output:?}");
            settings.patch(json!({"data": {key: null}})).await;
        }
    });
}
