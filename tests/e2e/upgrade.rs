//! The last release begins something and is killed, and today's binary finishes it.

use std::time::Duration;

use testbed::{Bed, Call, Guest, Json, Object, Pattern, Platform, Resource, Value, json, until};

use crate::other_clouds::logins::{assert_old_machine_stays, name_another_project_beside_auth};

/// Makes a test for each simulated cloud, in which the release is the first to run.
macro_rules! from_the_release {
    ($($name:ident),+ $(,)?) => {
        from_the_release!(@openstack OpenStack $($name)+);
        from_the_release!(@cloudstack CloudStack $($name)+);
    };
    (@$cloud:ident $platform:ident $($name:ident)+) => {
        mod $cloud {
            $(#[test]
            #[ignore = "needs the release: make test-upgrade"]
            fn $name() {
                super::run(testbed::Platform::$platform, super::$name);
            })+
        }
    };
}

from_the_release!(
    sim_killed_before_the_reply_to_its_first_write,
    sim_killed_before_the_reply_to_the_servers_create,
    sim_killed_while_the_server_boots,
    sim_killed_at_rest,
    sim_killed_during_a_rollout,
    sim_killed_between_the_drain_and_the_deletion,
    sim_killed_before_the_reply_to_the_servers_deletion,
);

fn release() -> String {
    std::env::var("MACHINEWRIGHT_RELEASE").expect("the release's path, from `make test-upgrade`")
}

fn run(platform: Platform, test: impl AsyncFnOnce(&Bed, Value)) {
    let scenario = testbed::Scenario::new(release()).on(platform);
    scenario.run(async |bed| {
        assert!(is_the_release(bed).await);
        test(bed, everything(platform)).await;
        assert!(!is_the_release(bed).await);
    });
}

/// The Makefile puts the commit into the release's version.
async fn is_the_release(bed: &Bed) -> bool {
    let version = bed.machinewright(&["--version"]).await.success();
    version.contains("-4a32448")
}

/// A provider spec with every kind of resource that the release knew.
fn everything(platform: Platform) -> Value {
    match platform {
        Platform::OpenStack => json!({
            "trunk": true,
            "rootVolume": {"diskSize": 10},
            "additionalBlockDevices": [{"name": "data", "sizeGiB": 1, "storage": {"type": "Volume"}}],
            "serverGroupName": "workers",
            "floatingIPNetwork": "public",
            "loadBalancerPools": [{"name": "api-pool", "protocolPort": 80, "drainTimeout": "300ms"}],
        }),
        Platform::CloudStack => json!({
            "dataDisk": {"offering": "custom", "sizeGiB": 1},
            "tags": {"team": "web"},
        }),
    }
}

async fn upgrade(bed: &Bed) {
    bed.operator.launch_as(crate::binary(), &["run"]);
    bed.operator.restart().await;
}

async fn resources(bed: &Bed) -> Vec<Resource> {
    let mut resources = bed.cloud.resources().await;
    resources.sort_by(|a, b| a.id.cmp(&b.id));
    resources
}

/// Waits until the Machine runs and has all of its resources.
async fn ready(machine: &Object) -> Value {
    machine.running().await;
    machine.condition("InstanceReady", "True").await;
    machine.get().await
}

/// The Machine comes to run on the only server that was ever asked for, and leaves nothing behind.
async fn lives_out(bed: &Bed, machine: &Object) {
    let running = ready(machine).await;
    let server = bed.server(machine).await;
    assert_eq!(running.text("/spec/providerID"), server.provider_id);
    assert_eq!(bed.proxy.count(Call::DeleteServer), 0);
    machine.delete().await;
    goes(bed, machine).await;
}

async fn goes(bed: &Bed, machine: &Object) {
    machine.gone().await;
    bed.assert_nothing_left().await;
    assert!(bed.cloud.servers().await.is_empty());
    assert_eq!(bed.node(machine).find().await, None);
    assert_eq!(bed.proxy.count(Call::CreateServer), 1);
}

/// Upgrades once the cloud has carried out a request, and before the release has heard so.
async fn upgrade_during(
    bed: &Bed,
    request: Pattern,
    cause: impl AsyncFnOnce() -> Object,
) -> Object {
    let earlier = bed.proxy.count(request.clone());
    let held = bed.proxy.on(request.clone()).once().hold_reply();
    let machine = cause().await;
    until("the cloud has acted", async || {
        let requests = bed.proxy.requests(request.clone());
        requests.get(earlier).is_some_and(|it| it.reply.is_some())
    })
    .await;
    upgrade(bed).await;
    held.lift();
    machine
}

async fn sim_killed_before_the_reply_to_its_first_write(bed: &Bed, spec: Value) {
    let create = async || bed.machine("worker").provider(spec).await;
    let machine = upgrade_during(bed, Pattern::writes(), create).await;
    lives_out(bed, &machine).await;
}

async fn sim_killed_before_the_reply_to_the_servers_create(bed: &Bed, spec: Value) {
    let create = async || bed.machine("worker").provider(spec).await;
    let machine = upgrade_during(bed, Call::CreateServer.into(), create).await;
    lives_out(bed, &machine).await;
}

async fn sim_killed_while_the_server_boots(bed: &Bed, spec: Value) {
    bed.proxy.boot_time(Duration::MAX);
    let machine = bed.machine("worker").provider(spec).await;
    machine.waits_for("Booting").await;
    upgrade(bed).await;
    bed.proxy.boot_time(Duration::ZERO);
    lives_out(bed, &machine).await;
}

/// The Machine is in a set that would replace it, if it now seemed to be outdated.
async fn sim_killed_at_rest(bed: &Bed, spec: Value) {
    let (set, old) = rolling_set(bed, 1, spec).await;
    let machine = bed.cluster.object_for(&old[0]);
    let state = async || {
        let machine = machine.get().await;
        let mut stored = machine["status"]["providerStatus"].clone();
        // The two keys that the upgrade adds. They are checked below.
        testbed::merge(
            &mut stored,
            json!({"server": null, "record": {"applied": null}}),
        );
        json!({
            "spec": machine["spec"],
            "stored": stored,
            "addresses": machine["status"]["addresses"],
            "members": set.machines().await.len(),
            "writes": bed.proxy.count(Pattern::writes()),
        })
    };
    ready(&machine).await;
    until("the release is at rest", async || {
        let before = state().await;
        bed.let_operator_look().await;
        before == state().await
    })
    .await;
    let before = (state().await, resources(bed).await);

    upgrade(bed).await;
    bed.let_operator_look().await;

    assert_eq!((state().await, resources(bed).await), before);
    let stored = &machine.get().await["status"]["providerStatus"];
    assert_eq!(stored["server"]["id"], bed.marked("server").await[0].id);
    assert_eq!(stored["server"]["state"], "Running");
    assert!(stored["record"]["applied"]["madeFrom"].is_string());
    set.scale(0).await;
    goes(bed, &machine).await;
}

async fn rolling_set(bed: &Bed, size: usize, spec: Value) -> (Object, Vec<Value>) {
    let set = bed.machine_set("pool", size).provider(spec);
    let set = set.annotate("machinewright/rollout", "RollingUpdate").await;
    let machines = set.runs(size).await;
    set.condition("UpToDate", "True").await;
    (set, machines)
}

async fn sim_killed_during_a_rollout(bed: &Bed, spec: Value) {
    const REVISION: &str = "machinewright/revision";
    let (set, old) = rolling_set(bed, 2, spec).await;
    bed.guests.set(&set.name, Guest::Absent);
    for machine in &old {
        bed.guests.set(machine.name(), Guest::Ready);
    }
    let template = json!({"metadata": {"annotations": {REVISION: "2"}}});
    set.patch(json!({"spec": {"template": template}})).await;
    until("a replacement has booted", async || {
        let machines = set.machines().await;
        machines.iter().any(|it| it.phase() == "Provisioned")
    })
    .await;

    upgrade(bed).await;
    bed.let_operator_look().await;
    // The replacement has not joined, so both of the old ones must still serve.
    for machine in &old {
        let node = bed.node(&bed.cluster.object_for(machine)).get().await;
        assert_ne!(node["spec"]["unschedulable"], true);
    }
    assert_eq!(bed.cloud.servers().await.len(), 3);

    bed.guests.set(&set.name, Guest::Ready);
    for machine in &old {
        bed.cluster.object_for(machine).gone().await;
    }
    let new = set.runs(2).await;
    assert!(new.iter().all(|it| it.annotation(REVISION) == "2"));
    set.condition("UpToDate", "True").await;
    assert_eq!(bed.cloud.servers().await.len(), 2);
    assert_eq!(bed.proxy.count(Call::CreateServer), 4);
}

async fn sim_killed_between_the_drain_and_the_deletion(bed: &Bed, spec: Value) {
    let hooks = |hooks: Value| json!({"spec": {"lifecycleHooks": {"preTerminate": hooks}}});
    let backup = hooks(json!([{"name": "backup", "owner": "test"}]));
    let machine = bed.machine("worker").provider(spec).with(backup).await;
    ready(&machine).await;
    machine.delete().await;
    machine.condition("Drained", "True").await;

    upgrade(bed).await;
    machine.patch(hooks(Value::Null)).await;
    goes(bed, &machine).await;
}

async fn sim_killed_before_the_reply_to_the_servers_deletion(bed: &Bed, spec: Value) {
    let machine = bed.machine("worker").provider(spec).await;
    ready(&machine).await;
    let delete = async || {
        machine.delete().await;
        machine
    };
    let machine = upgrade_during(bed, Call::DeleteServer.into(), delete).await;
    goes(bed, &machine).await;
}

/// The release ignored a project beside `auth`, which now wins.
#[test]
#[ignore = "needs the release: make test-upgrade"]
fn sim_a_machine_stays_in_its_project_when_clouds_yaml_now_names_another() {
    run(Platform::OpenStack, async |bed, spec| {
        let other = name_another_project_beside_auth(bed).await;
        let old = bed.machine("old").provider(spec).await;
        ready(&old).await;

        upgrade(bed).await;
        assert_old_machine_stays(bed, &old, &other).await;
    });
}

/// What the snapshot lists is what the release really had.
mod snapshot {
    #[test]
    #[ignore = "needs the release: make test-upgrade"]
    fn sim_the_release_has_all_of_it() {
        let release = crate::released::Build {
            binary: &super::release(),
            lists: "tests/released/4a32448.yaml",
        };
        crate::released::assert_command_lines(release);
        crate::released::assert_crd_fields(release);
        crate::released::assert_spec_keys(release);
        crate::released::assert_json_fields(release);
        crate::released::assert_metrics(release);
    }
}
