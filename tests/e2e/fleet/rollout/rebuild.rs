//! `Rebuild` puts a new image on the same server, and can be taken back until the request.

use std::time::Duration;

use testbed::{Pattern, Request, State};

use super::*;

const RECORD: &str = "machinewright/rebuild";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

pub(super) fn rebuild_request() -> Pattern {
    Pattern::new("a rebuild", |it| {
        it.line.ends_with("/action") && it.json()["rebuild"].is_object()
    })
}

pub(super) fn rebuilds(bed: &Bed) -> Vec<Request> {
    bed.proxy.requests(rebuild_request())
}

impl<'a> Pool<'a> {
    pub(super) async fn rebuilding(bed: &'a Bed, size: usize, spec: Value) -> Self {
        let pool = Self::from(bed, bed.machine_set("pool", size).provider(spec)).await;
        pool.set.annotate(ROLLOUT, "Rebuild").await;
        pool
    }

    pub(super) fn machine(&self) -> Object {
        self.bed.cluster.object_for(&self.first[0])
    }

    /// Waits until the same Machines run on the same servers, each with a new Node.
    async fn assert_rebuilt(&self) {
        self.reaches("True").await;
        self.assert_kept().await;
        for (old, new) in self.first.iter().zip(self.set.machines().await) {
            for same in ["/spec/providerID", "/status/addresses"] {
                assert_eq!(old.pointer(same), new.pointer(same));
            }
            assert_ne!(new.condition("SpecApplied")["status"], "False");
            assert_ne!(
                old.text("/status/nodeRef/uid"),
                new.text("/status/nodeRef/uid")
            );
        }
        assert_eq!(self.bed.proxy.count(Call::DeleteServer), 0);
    }
}

#[test]
fn core_a_project_with_no_spare_quota_rebuilds_its_two_servers() {
    scenario().run(async |bed| {
        let tight = bed.openstack().project("tight").await;
        let pool = Pool::rebuilding(bed, 2, json!({"cloudName": "tight"})).await;
        let id = bed.server(&pool.machine()).await.id;
        let theirs = json!({"metadata": {"theirs": "kept"}});
        tight
            .post(&format!("compute/servers/{id}/metadata"), theirs)
            .await;
        let edit = json!({"image": "rhcos"});
        edit_provider_spec(&pool.set, edit).await;

        pool.assert_rebuilt().await;
        assert!(
            pool.set
                .machines()
                .await
                .iter()
                .all(|it| image(it) == "rhcos")
        );
        let rhcos = tight.id_of("image/images", "rhcos").await;
        for server in bed.cloud.servers().await {
            assert_eq!(server.raw.text("/image/id"), rhcos);
            assert_eq!(server.raw.text("/metadata/machinewright-rebuild"), "1");
        }
        assert_eq!(
            bed.server(&pool.machine())
                .await
                .raw
                .text("/metadata/theirs"),
            "kept"
        );
        assert_eq!(
            (rebuilds(bed).len(), bed.proxy.count(Call::CreateServer)),
            (2, 2)
        );
        let is_idle = |it: &Value| !it.annotation(RECORD).contains("stage");
        assert_eq!(pool.history.take(bed).await.range(is_idle).0, 1);
    });
}

#[test]
fn sim_the_steps_come_in_order_and_the_new_guest_gets_a_new_token() {
    let scenario = scenario().rbac("config/rbac/join-tokens.yaml");
    scenario.run(async |bed| {
        bed.secret(USER_DATA, json!({"userData": "#{{ .Token }}"})).await;
        let pools = json!([{"name": "api-pool", "protocolPort": 80, "drainTimeout": "100ms"}]);
        let pool = Pool::rebuilding(bed, 1, json!({"loadBalancerPools": pools})).await;
        let (machine, node) = (pool.machine(), bed.node(&pool.machine()));
        let labelled = json!({"metadata": {"labels": {"app": "web"}}});
        let pod = bed.pod("web", &node.name).with(labelled).await;
        pod.until("runs", |it| it.phase() == "Running").await;
        let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}});
        let budget = bed.draft(Kind("policy/v1", "PodDisruptionBudget"), "budget");
        let budget = budget.with(json!({"spec": spec})).await;
        let status = json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 0});
        budget.patch_status(status).await;
        let attachment = bed.attachment("data", &node.name).await;
        machine.annotate("machinewright/volume-detach-timeout", "1ms").await;
        bed.guests.set(&machine.name, Guest::Ready);
        pool.edit(json!({"spec": {
            "metadata": {"labels": {"edited": "yes"}},
            "providerSpec": {"value": {"keyName": "demo"}},
        }}))
        .await;

        pool.set.says(&pod.name).await;
        assert_eq!(node.get().await.annotation(SCALE_DOWN_DISABLED), "true");
        assert_eq!(bed.proxy.count("^(PUT|DELETE) .*/members"), 0);
        budget.remove().await;
        machine.says(&format!("volumes to be detached: {}", attachment.name)).await;
        assert!(pod.find().await.is_none());
        bed.let_operator_look().await;
        assert!(bed.marked("member").await.is_empty() && rebuilds(bed).is_empty());

        let held = bed.proxy.on(rebuild_request()).hold_request();
        attachment.remove().await;
        held.hit(1).await;
        bed.guests.set(&machine.name, Guest::Absent);
        assert!(node.find().await.is_some());
        held.lift();
        node.gone().await;
        machine.condition("Rebuilt", "Booting").await;
        machine.reaches("Provisioned").await;
        let (create, rebuild) = (bed.proxy.requests(Call::CreateServer)[0].json(), &rebuilds(bed)[0]);
        assert_eq!(rebuild.headers["openstack-api-version"], "compute 2.57");
        let sent = rebuild.json()["rebuild"].take();
        assert_eq!(sent["key_name"], "demo");
        assert_ne!(sent["user_data"], create["server"]["user_data"]);
        let token = String::from_utf8(BASE64_STANDARD.decode(sent.text("/user_data")).unwrap()).unwrap();
        let (id, secret) = token.trim_start_matches('#').split_once('.').unwrap();
        bed.keep_secret(secret);
        let stored = bed.cluster.in_namespace("kube-system");
        let stored = stored.object(Kind::SECRET, &format!("bootstrap-token-{id}"));
        assert_eq!(stored.get().await.text("/data/token-secret"), BASE64_STANDARD.encode(secret));
        assert_eq!(machine.get().await.text("/status/providerStatus/joinToken"), id);
        assert!(bed.marked("member").await.is_empty());

        bed.guests.set(&machine.name, Guest::Ready);
        pool.assert_rebuilt().await;
        assert_eq!(bed.marked("member").await.len(), 1);
        assert_eq!(node.get().await.label("edited"), "yes");
        stored.gone().await;
        machine.until("has no condition left", |it| {
            it.condition("Rebuilt").is_null() && it.condition("SpecApplied").is_null()
        })
        .await;
    });
}

#[test]
fn before_the_request_a_pause_or_a_revert_costs_nothing_and_deletion_wins() {
    scenario().run(async |bed| {
        let pool = Pool::rebuilding(bed, 1, json!({})).await;
        let (machine, node) = (pool.machine(), bed.node(&pool.machine()));
        let attachment = bed.attachment("data", &node.name).await;
        let waits = async || machine.says("volumes to be detached").await;
        let is_restored = async || {
            machine
                .until("is not rebuilt", |it| it.condition("Rebuilt").is_null())
                .await;
            let node = node.get().await;
            assert_ne!(node["spec"]["unschedulable"], true);
            assert_eq!(node.annotation(SCALE_DOWN_DISABLED), "");
        };
        edit_provider_spec(&pool.set, json!({"image": "rhcos"})).await;
        waits().await;
        pool.set
            .annotate("machinewright/rollout-paused", "true")
            .await;
        is_restored().await;
        pool.set
            .annotate("machinewright/rollout-paused", "false")
            .await;
        waits().await;
        edit_provider_spec(&pool.set, json!({"image": "ubuntu"})).await;
        is_restored().await;
        pool.reaches("True").await;
        assert_eq!(machine.get().await["spec"], pool.first[0]["spec"]);

        pool.revise().await;
        waits().await;
        machine.delete().await;
        machine.condition("Drained", "WaitingForVolumes").await;
        attachment.remove().await;
        pool.reaches("True").await;
        pool.assert_replaced().await;
        assert!(rebuilds(bed).is_empty());
    });
}

#[test]
fn sim_a_failed_rebuild_stalls_and_a_revert_gets_out() {
    scenario().run(async |bed| {
        let pool = Pool::rebuilding(bed, 2, json!({})).await;
        let cloud = bed.openstack().simulator();
        for (round, cause) in [(0, "No valid host"), (1, "the disk is full")] {
            match round {
                0 => cloud.refuse_next_rebuild(),
                _ => cloud.fail_next_build(cause),
            }
            edit_provider_spec(&pool.set, json!({"image": "rhcos"})).await;
            pool.set.says(cause).await;
            pool.reaches("Stalled").await;
            bed.let_operator_look().await;
            assert_eq!(rebuilds(bed).len(), 2 * round + 1);
            // The scheduler's refusal leaves the old guest running.
            let failed = member(bed, &pool.set, "failed", |it| image(it) == "rhcos").await;
            assert!(round > 0 || bed.node(&failed).find().await.is_some());

            edit_provider_spec(&pool.set, json!({"image": "ubuntu"})).await;
            pool.reaches("True").await;
            pool.assert_kept().await;
            assert_eq!(rebuilds(bed).len(), 2 * round + 2);
        }
    });
}

#[test]
fn sim_a_request_is_repeated_only_if_nova_has_not_got_it() {
    scenario().run(async |bed| {
        let pool = Pool::rebuilding(bed, 1, json!({})).await;
        let once = || bed.proxy.on(rebuild_request()).once();
        for (round, requests) in [1, 3, 5, 7].into_iter().enumerate() {
            let _rule = match round {
                0 => once().lose_reply(),
                1 => once().duplicate(),
                2 => once().lose_request(),
                _ => once().refuse(409),
            };
            let revision = json!({REVISION: round.to_string()});
            pool.edit(json!({"metadata": {"annotations": revision}}))
                .await;
            pool.assert_rebuilt().await;
            assert_eq!(rebuilds(bed).len(), requests);
            let server = bed.server(&pool.machine()).await.raw;
            assert_eq!(
                server["metadata"]["machinewright-rebuild"],
                (round + 1).to_string()
            );
        }
    });
}

#[test]
fn sim_a_root_volume_is_wiped_a_data_volume_is_kept_and_a_stopped_server_is_started() {
    scenario().run(async |bed| {
        let data = json!([{"name": "data", "sizeGiB": 1, "storage": {"type": "Volume"}}]);
        let spec = json!({"rootVolume": {"diskSize": 20}, "additionalBlockDevices": data});
        let pool = Pool::rebuilding(bed, 1, spec).await;
        let (id, volumes) = (
            bed.server(&pool.machine()).await.id,
            bed.marked("volume").await,
        );
        let held = bed.proxy.on(rebuild_request()).hold_request();
        edit_provider_spec(&pool.set, json!({"image": "rhcos"})).await;
        held.hit(1).await;
        bed.cloud.stop(&id).await;
        held.lift();

        pool.assert_rebuilt().await;
        assert_eq!(
            rebuilds(bed)[0].headers["openstack-api-version"],
            "compute 2.93"
        );
        assert_eq!(bed.server(&pool.machine()).await.state, State::Running);
        assert_eq!(bed.marked("volume").await, volumes);
        let rhcos = bed.openstack().id_of("image/images", "rhcos").await;
        let listed = bed.openstack().list("volumev3/volumes/detail").await;
        let is_wiped = |it: &&Value| it.text("/volume_image_metadata/image_id") == rhcos;
        assert_eq!(listed.iter().filter(is_wiped).count(), 1);
    });
}

#[test]
fn sim_a_health_check_gives_the_new_guest_a_fresh_startup_timeout() {
    scenario().run(async |bed| {
        let pool = Pool::rebuilding(bed, 1, json!({})).await;
        let machine = pool.machine();
        let cloud = bed.openstack().simulator();
        cloud.configure(|it| {
            (it.scheduling_time, it.boot_time) = (Duration::from_secs(1), Duration::from_secs(2))
        });
        let unknown = json!({"type": "Ready", "status": "Unknown", "timeout": "0s"});
        let spec = json!({"unhealthyConditions": [unknown], "nodeStartupTimeout": "1h"});
        let check = bed
            .draft(Kind::HEALTH_CHECK, "check")
            .with(json!({"spec": spec}))
            .await;
        let long_ago = json!({"serverFirstSeen": "2020-01-02T03:04:05Z"});
        machine
            .patch_status(json!({"providerStatus": long_ago}))
            .await;
        pool.revise().await;
        machine.condition("Rebuilt", "Rebuilding").await;
        bed.guests.set(&machine.name, Guest::Absent);
        machine.condition("Rebuilt", "Booting").await;
        check
            .until("counts it as booting", |it| {
                it["status"]["currentHealthy"] == 0
            })
            .await;
        bed.let_operator_look().await;
        assert!(!machine.get().await.is_deleting());

        check
            .patch(json!({"spec": {"nodeStartupTimeout": "3s"}}))
            .await;
        machine.gone().await;
        check.remove().await;
    });
}

/// The test does what a kubelet does that finds a Node of its name.
#[test]
fn sim_a_node_that_the_new_guest_took_over_is_kept() {
    scenario().run(async |bed| {
        let pool = Pool::rebuilding(bed, 1, json!({})).await;
        let node = bed.node(&pool.machine());
        let booted = |id| json!({"nodeInfo": {"bootID": id}});
        node.patch_status(booted("old")).await;
        let held = bed.proxy.on(rebuild_request()).hold_request();
        pool.revise().await;
        held.hit(1).await;
        node.patch_status(booted("new")).await;
        held.lift();
        pool.machine().condition("Rebuilt", "Booting").await;
        bed.guests.restart();

        pool.reaches("True").await;
        let node = node.get().await;
        assert_eq!(
            node.text("/metadata/uid"),
            pool.first[0].text("/status/nodeRef/uid")
        );
        assert_ne!(node["spec"]["unschedulable"], true);
    });
}

/// A Machine's creation time cannot be set back, but the time of its last rebuild can.
#[test]
fn a_machine_that_has_reached_its_max_age_is_rebuilt_once_or_replaced() {
    scenario().run(async |bed| {
        let pool = Pool::rebuilding(bed, 1, json!({})).await;
        let machine = pool.machine();
        let age = async || {
            machine
                .annotate(RECORD, r#"{"rebuiltAt":"2020-01-02T03:04:05Z"}"#)
                .await
        };
        pool.set.annotate("machinewright/max-age", "1h").await;
        age().await;
        machine.event("Rebuilt").await;
        pool.assert_rebuilt().await;
        assert_eq!(rebuilds(bed).len(), 1);

        pool.set.annotate(ROLLOUT, "RollingUpdate").await;
        age().await;
        machine.gone().await;
        pool.reaches("True").await;
        pool.assert_replaced().await;
    });
}

#[test]
fn sim_a_revert_gets_past_an_edit_that_the_cloud_refuses_and_takes_its_metadata_back() {
    scenario().run(async |bed| {
        let pool = Pool::rebuilding(bed, 1, json!({})).await;
        let _refusal = bed.proxy.on("^POST .*/floatingips").refuse(403);
        let edit =
            json!({"image": "rhcos", "floatingIPNetwork": "public", "serverMetadata": {"a": "b"}});
        edit_provider_spec(&pool.set, edit).await;
        pool.machine().event("Rebuilt").await;
        let metadata = async || bed.server(&pool.machine()).await.raw["metadata"].take();
        until("it has the metadata", async || metadata().await["a"] == "b").await;

        let revert = json!({"image": "ubuntu", "floatingIPNetwork": null, "serverMetadata": null});
        edit_provider_spec(&pool.set, revert).await;
        pool.assert_rebuilt().await;
        assert_eq!(rebuilds(bed).len(), 2);
        assert!(metadata().await["a"].is_null());
    });
}
