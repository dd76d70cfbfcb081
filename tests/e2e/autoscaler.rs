//! The real cluster autoscaler, with the flags, environment and RBAC of the shipped manifest.

use testbed::{Autoscaler, Bed, Json, Object, Value, json};

/// An empty set that the autoscaler may grow. Left to itself, it would shrink by its newest Machine.
async fn pool(bed: &Bed, name: &str, flavor: &str, zone: &str) -> Object {
    Autoscaler::bound(bed.machine_set(name, 0), 3)
        .provider(json!({"flavor": flavor, "availabilityZone": zone}))
        .with(json!({"spec": {"deletePolicy": "Newest"}}))
        .await
}

/// Starts a pod that needs a Node to itself, and returns it with that Node's name.
async fn run_pod(bed: &Bed, name: &str) -> (Object, String) {
    let container = json!({
        "name": "app",
        "image": "app",
        "ports": [{"containerPort": 80, "hostPort": 80}],
        "resources": {"requests": {"cpu": "500m", "memory": "512Mi"}},
    });
    let pod = bed
        .pod(name, "")
        .with(json!({"spec": {"containers": [container]}}))
        .await;
    let running = pod.until("runs", |pod| pod.phase() == "Running").await;
    (pod, running.text("/spec/nodeName").to_owned())
}

mod cluster {
    use super::*;

    #[test]
    #[ignore = "needs the cluster autoscaler in MACHINEWRIGHT_AUTOSCALER: make test-cluster"]
    fn sim_grows_from_zero_past_a_failing_set_and_removes_its_choice() {
        crate::scenario()
            .namespace("machinewright")
            .with_controllers()
            .run(async |bed| {
                bed.openstack()
                    .simulator()
                    .set_zone_capacity("az2", Some(0))
                    .unwrap();
                // The smaller flavor wastes less, so the autoscaler tries it first.
                let failing = pool(bed, "failing", "m1.small", "az2").await;
                let working = pool(bed, "working", "m1.large", "az1").await;
                let autoscaler = Autoscaler::start(bed, &Autoscaler::SHORT_WAITS).await;

                let (first, older) = run_pod(bed, "first").await;
                assert!(older.starts_with(&working.name), "{older}");
                let events = first.events().await;
                let tried = |event: &Value| {
                    event["reason"] == "TriggeredScaleUp"
                        && event.text("/message").contains(&failing.name)
                };
                assert!(events.iter().any(tried), "{events:?}");
                failing.runs(0).await;

                let (second, newer) = run_pod(bed, "second").await;
                working.runs(2).await;
                first.remove().await;
                assert_eq!(working.runs(1).await[0].name(), newer);

                second.remove().await;
                working.runs(0).await;
                bed.assert_nothing_left().await;
                assert!(
                    !autoscaler.log().contains("forbidden"),
                    "the shipped RBAC falls short"
                );
            });
    }
}
