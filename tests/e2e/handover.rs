//! `machinewright adopt` and `release`.

use std::process::Stdio;

use testbed::{
    Bed, CREDENTIALS, Call, Json, Kind, Object, Output, Pattern, State, Value, command, json,
};

const RELEASE: &str = "machinewright/release";

on_every_cloud!(
    core_a_server_is_adopted_and_released_as_it_runs,
    sim_adopt_takes_nothing_that_is_in_doubt,
    sim_a_release_can_be_killed_at_every_write,
    sim_a_release_waits_for_the_operator_to_let_go,
    sim_a_set_replaces_a_member_whose_release_is_unfinished_and_never_deletes_it,
);

async fn adopt(bed: &Bed, more: &[&str]) -> Output {
    let is_on_openstack = bed.cloud.provider_spec()["cloudName"].is_string();
    let entry = if is_on_openstack { "openstack" } else { "east" };
    let flags = [
        "adopt",
        "--cluster",
        &bed.id,
        "--secret",
        CREDENTIALS,
        "--entry",
        entry,
    ];
    bed.machinewright(&[&flags, more].concat()).await
}

async fn release(bed: &Bed, machine: &Object, more: &[&str]) -> Output {
    let flags = ["release", &machine.name, "--poll-interval=300ms"];
    bed.machinewright(&[&flags, more].concat()).await
}

/// A Machine with one of each kind of resource that can carry a mark, but for a pool member.
async fn full_machine(bed: &Bed) -> Object {
    let parts = match bed.cloud.provider_spec()["cloudName"].is_string() {
        true => {
            json!({"trunk": true, "floatingIPNetwork": "public", "rootVolume": {"diskSize": 10}})
        }
        false => json!({"dataDisk": {"offering": "20GB"}}),
    };
    let machine = bed.machine("worker").provider(parts).await;
    machine.running().await;
    machine.condition("InstanceReady", "True").await;
    machine
}

/// The IDs of what has the Machine's mark. The audit is told that they may outlast it.
async fn hand_over_all(bed: &Bed, machine: &Object) -> Vec<String> {
    let uid = machine.get().await.text("/metadata/uid").to_owned();
    let resources = bed.cloud.resources().await.into_iter();
    let own = resources.filter(|it| it.mark.iter().any(|mark| mark.uid == uid));
    own.map(|it| it.id)
        .inspect(|id| bed.hand_over(id))
        .inspect(|id| bed.cloud.claim(id))
        .collect()
}

async fn assert_released(bed: &Bed, machine: &Object, ids: &[String]) {
    machine.gone().await;
    let resources = bed.cloud.resources().await;
    for id in ids {
        let resource = resources.iter().find(|it| it.id == *id).expect("it stays");
        let settings = resource.settings.to_string();
        let settings = settings.replace(&format!("cluster {}", bed.cluster_tag()), "");
        let is_ours = settings.contains("machinewright") || settings.contains(&bed.cluster_tag());
        assert!(resource.mark.is_none() && !is_ours, "{resource:?}");
    }
    assert_eq!(bed.server(machine).await.state, State::Running);
    let orphans = ["orphans", "--grace=0", "--secret", CREDENTIALS];
    assert_eq!(bed.machinewright(&orphans).await.success(), "");
    assert_eq!(bed.proxy.count(Call::DeleteServer), 0);
}

async fn core_a_server_is_adopted_and_released_as_it_runs(bed: &Bed) {
    let name = bed.name("terraform");
    let id = bed.cloud.launch(&name).await;
    bed.hand_over(&id);
    bed.server_reaches(&id, State::Running).await;
    let asked = adopt(bed, &[&name]).await;
    assert!(
        asked.code == Some(1) && asked.stdout.contains(&id),
        "{asked:?}"
    );
    assert_eq!(bed.cluster.list(Kind::MACHINE).await.len(), 0);

    adopt(bed, &[&name, "--yes"]).await.success();
    let adopted = bed.cluster.object(Kind::MACHINE, &name);
    let manifest = bed.file("adopted.json", adopted.running().await.to_string());
    let check = ["check", "--offline", "-f", &manifest];
    bed.machinewright(&check).await.success();
    testbed::until("it is marked", async || {
        bed.marked("server").await.len() == 1
    })
    .await;
    assert!(adopt(bed, &[&id, "--yes"]).await.stderr.contains("already"));
    release(bed, &adopted, &["--yes"]).await.success();
    assert_released(bed, &adopted, &[id]).await;
    assert_eq!(bed.proxy.count(Call::CreateServer), 0);

    // One of our own goes the other way round, and its Node stays throughout.
    let machine = full_machine(bed).await;
    let ids = hand_over_all(bed, &machine).await;
    let node = bed.node(&machine).get().await;
    let asked = release(bed, &machine, &[]).await;
    assert!(ids.iter().all(|id| asked.stdout.contains(id)), "{asked:?}");
    assert_eq!(
        (asked.code, machine.get().await.annotation(RELEASE)),
        (Some(1), "")
    );
    release(bed, &machine, &["--yes"]).await.success();
    assert_released(bed, &machine, &ids).await;
    adopt(bed, &[&machine.name, "--yes"]).await.success();
    machine.running().await;
    let same = bed.node(&machine).get().await;
    assert_eq!(same["metadata"]["uid"], node["metadata"]["uid"]);
    assert_eq!(bed.proxy.count(Call::CreateServer), 1);
}

async fn sim_adopt_takes_nothing_that_is_in_doubt(bed: &Bed) {
    let free = bed.stranger(&bed.name("free")).await;
    let own = bed.machine("own").await;
    own.running().await;
    let refused = async |arguments: &[&str], why: &str| {
        let output = adopt(bed, &[arguments, &["--yes"]].concat()).await;
        assert!(
            output.code == Some(1) && output.stderr.contains(why),
            "{output:?}"
        );
    };
    refused(&[&free.name, "absent"], "no server has the name or ID").await;
    refused(&[&free.name, "--name", &own.name], "is taken").await;

    // A set that selects on the cluster's label alone.
    bed.operator.kill();
    let by_set = json!({"machine.openshift.io/cluster-api-machineset": null});
    let selector = json!({"spec": {"selector": {"matchLabels": by_set}}});
    let set = bed.machine_set("all", 0).with(selector).await;
    refused(&[&free.name], "would delete one").await;
    set.remove().await;

    hand_over_all(bed, &own).await;
    own.patch(json!({"metadata": {"finalizers": null}})).await;
    own.remove().await;
    refused(&[&own.name], "has the mark of a Machine").await;
    assert_eq!(bed.cluster.list(Kind::MACHINE).await.len(), 0);
}

async fn sim_a_release_can_be_killed_at_every_write(bed: &Bed) {
    let machine = full_machine(bed).await;
    if bed.cloud.provider_spec()["cloudName"].is_string() {
        let pool = json!({"spec": {"providerSpec": {"value": crate::pools::in_api_pool()}}});
        machine.patch(pool).await;
        crate::pools::Pool::named(bed, "api-pool")
            .await
            .member_of(&machine)
            .await;
    }
    bed.let_operator_look().await;
    let ids = hand_over_all(bed, &machine).await;
    let mut kills = 0;
    loop {
        let held = bed.proxy.on(Pattern::writes()).once().hold_reply();
        let mut release = tokio::process::Command::from(command(crate::binary()));
        release.args(["release", &machine.name, "--yes", "--poll-interval=300ms"]);
        release.env("KUBECONFIG", bed.kubeconfig());
        let mut child = release
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        tokio::select! {
            status = child.wait() => break assert!(status.unwrap().success()),
            () = held.hit(1) => child.kill().await.unwrap(),
        }
        held.lift();
        kills += 1;
        bed.operator.restart().await;
        let orphans = ["orphans", "--grace=0"];
        assert_eq!(bed.machinewright(&orphans).await.success(), "");
    }
    assert!(kills >= ids.len(), "{kills} writes for {ids:?}");
    assert_released(bed, &machine, &ids).await;
}

async fn sim_a_release_waits_for_the_operator_to_let_go(bed: &Bed) {
    // A copy of the annotation releases nothing.
    let machine = bed.machine("worker").annotate(RELEASE, "another").await;
    machine.running().await;
    bed.let_operator_look().await;
    bed.operator.kill();
    let writes = bed.proxy.count(Pattern::writes());
    let output = release(bed, &machine, &["--yes", "--timeout=1s"]).await;
    assert!(output.stderr.contains("has not let go"), "{output:?}");
    assert_eq!(bed.proxy.count(Pattern::writes()), writes);
    let kept = machine.get().await;
    assert!(!kept.is_deleting() && kept.annotation(RELEASE).is_empty());

    machine.delete().await;
    let output = release(bed, &machine, &["--yes"]).await;
    assert!(output.stderr.contains("is being deleted"), "{output:?}");
    bed.operator.start().await;
    machine.gone().await;
    bed.assert_nothing_left().await;
}

async fn sim_a_set_replaces_a_member_whose_release_is_unfinished_and_never_deletes_it(bed: &Bed) {
    let set = bed.machine_set("pool", 1).await;
    let member = set.runs(1).await.remove(0);
    let machine = bed.cluster.object_for(&member);
    let ids = hand_over_all(bed, &machine).await;
    machine
        .annotate(RELEASE, member.text("/metadata/uid"))
        .await;
    assert!(machine.event("Releasing").await.contains("run it again"));
    let is_free = |it: &Value| it.items("/metadata/ownerReferences").is_empty();
    machine.until("has left its set", is_free).await;

    release(bed, &machine, &["--yes"]).await.success();
    assert_released(bed, &machine, &ids).await;
    assert_ne!(set.runs(1).await[0].name(), machine.name);
}

#[test]
fn sim_a_locked_server_is_not_released_and_another_clusters_is_not_adopted() {
    crate::scenario().run(async |bed| {
        let tag = format!("openshiftClusterID={}", bed.id);
        let machine = bed.machine("worker").provider(json!({"tags": [tag]})).await;
        machine.running().await;
        let ids = hand_over_all(bed, &machine).await;
        let (cloud, id) = (bed.openstack(), bed.server(&machine).await.id);
        cloud.act(&id, "lock").await;
        let writes = bed.proxy.count(Pattern::writes());
        let refused = release(bed, &machine, &["--yes"]).await;
        assert!(refused.stderr.contains("unlock it"), "{refused:?}");
        assert_eq!(bed.proxy.count(Pattern::writes()), writes);

        cloud.act(&id, "unlock").await;
        release(bed, &machine, &["--yes"]).await.success();
        assert_released(bed, &machine, &ids).await;
        let path = format!("compute/servers/{id}/tags");
        assert!(!cloud.get(&path).await.items("/tags").contains(&json!(tag)));

        let tags = json!({"tags": ["openshiftClusterID=other"]});
        cloud.put(&path, tags).await;
        let refused = adopt(bed, &[&id, "--yes"]).await;
        assert!(refused.stderr.contains("the cluster other"), "{refused:?}");
    });
}
