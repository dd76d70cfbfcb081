//! A pool of two gets a new image and then the old one back, under a Deployment with a budget.

use testbed::{Json, Kind, Object, Process, Value, json, until};

use crate::lab::Lab;
use crate::{nodes, workers};

const PODS: usize = 3;
const MIN_AVAILABLE: usize = 2;
const KEEPSAKE: &str = "/var/lib/keepsake";

pub(crate) async fn roll_and_rebuild(lab: &Lab) {
    lab.step("make a pool of two, and a Deployment with a budget");
    let [mut set, mut check] = lab.example("pool");
    set["spec"]["replicas"] = json!(2);
    // Far shorter than a rebuild, which must not count as a failure.
    check["spec"]["unhealthyConditions"][1] =
        json!({"type": "Ready", "status": "Unknown", "timeout": "20s"});
    let set = lab.cluster.create(set).await;
    let first = have_joined(lab, &set).await;
    lab.cluster.create(check).await;
    nodes::leave_client_certificates_to_the_operator(lab).await;
    let available = watch_a_deployment(lab).await;

    lab.step("roll it to node-next");
    let rolled = update(lab, &set, "node-next").await;
    for machine in &first {
        assert_eq!(lab.server_status(machine).await, None);
    }
    for machine in &rolled {
        lab.in_guest(machine, &format!("touch {KEEPSAKE}")).await;
    }

    lab.step("rebuild it with node");
    set.annotate("machinewright/rollout", "Rebuild").await;
    let rebuilt = update(lab, &set, "node").await;
    for (before, after) in rolled.iter().zip(&rebuilt) {
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
        assert_eq!(after["spec"]["providerID"], before["spec"]["providerID"]);
        assert_eq!(after["status"]["addresses"], before["status"]["addresses"]);
        lab.in_guest(after, &format!("test ! -e {KEEPSAKE}")).await;
    }

    let counts = || available.log().lines().map(count).collect::<Vec<_>>();
    until("all pods are back", async || counts().last() == Some(&PODS)).await;
    lab.step(&format!("available pods, over time: {:?}", counts()));
    assert_eq!(counts().into_iter().min(), Some(MIN_AVAILABLE));
    nodes::assert_no_event(lab, "MachineDeleted").await;

    lab.sh("kubectl delete deployment,pdb web").await;
    set.scale(0).await;
    set.runs(0).await;
}

async fn have_joined(lab: &Lab, set: &Object) -> Vec<Value> {
    let machines = set.runs(2).await;
    for machine in &machines {
        nodes::has_joined(lab, machine).await;
    }
    machines
}

/// Gives a process that prints the number of available pods whenever the Deployment changes.
async fn watch_a_deployment(lab: &Lab) -> Process {
    workers::create_deployment(lab, PODS).await;
    let deployment = lab.cluster.in_namespace("default");
    let deployment = deployment.object(Kind("apps/v1", "Deployment"), "web");
    let is_available = |it: &Value| it["status"]["availableReplicas"] == PODS;
    deployment.until("is available", is_available).await;
    let budget = "kubectl create pdb web --selector=app=web --min-available";
    lab.sh(&format!("{budget}={MIN_AVAILABLE}")).await;
    lab.spawn(
        r#"kubectl get deployment web --watch -o jsonpath='{.status.availableReplicas}{"\n"}'"#,
    )
}

/// Kubernetes leaves a zero out.
fn count(line: &str) -> usize {
    format!("0{line}").parse().unwrap()
}

/// Returns the Machines, once each has booted `image` and joined.
async fn update(lab: &Lab, set: &Object, image: &str) -> Vec<Value> {
    let template = json!({"spec": {"providerSpec": {"value": {"image": image}}}});
    set.patch(json!({"spec": {"template": template}})).await;
    let mut status = lab.spawn(&format!(
        "machinewright rollout status -n machinewright {}",
        set.name
    ));
    // One wait for each Machine, since a boot can take most of the patience.
    for count in 1..=2 {
        let what = format!("{count} Machines run {image}");
        until(&what, async || booted(lab, set, image).await >= count).await;
    }
    until("the rollout ends", async || status.exit_status().is_some()).await;
    assert!(status.exit_status().unwrap().success(), "{}", status.log());
    assert_eq!(booted(lab, set, image).await, 2);
    have_joined(lab, set).await
}

/// How many of the running Machines have a server with this image.
async fn booted(lab: &Lab, set: &Object, image: &str) -> usize {
    let image = lab.project.id_of("image/images", image).await;
    let (machines, servers) = (
        set.machines().await,
        lab.project.list("compute/servers/detail").await,
    );
    let has_it =
        |name: &str| (servers.iter()).any(|it| it["name"] == name && it["image"]["id"] == image);
    let running = machines.iter().filter(|it| it.phase() == "Running");
    running.filter(|it| has_it(it.name())).count()
}
