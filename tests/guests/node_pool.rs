//! A pending pod brings a server from zero, and the server goes when the pod does.

use testbed::{Json, Kind, Value, eventually, json, until};

use crate::lab::Lab;
use crate::{nodes, workers};

pub(crate) async fn follows_a_pod(lab: &Lab) {
    lab.step("make a NodePool, which has no server");
    let [mut set, _] = lab.example("general");
    let mut template = set["spec"]["template"].take();
    let unset = json!({
        "metadata": {"labels": {"machine.openshift.io/cluster-api-machineset": null}},
        "spec": {"providerSpec": {"value": {"flavor": null}}},
    });
    testbed::merge(&mut template, unset);
    let pool = lab.cluster.create(json!({
        "apiVersion": "machinewright.io/v1alpha1",
        "kind": "NodePool",
        "metadata": {"name": "general"},
        "spec": {
            "template": template,
            "flavors": {"pattern": "guest.*"},
            "limits": {"nodes": 2},
            "disruption": {"consolidateAfter": "10s"},
        },
    }));
    pool.await.condition("Ready", "True").await;
    assert_eq!(machines(lab).await, [Value::Null; 0]);

    lab.step("run a pod that is too large for the smaller flavor");
    workers::create_deployment(lab, 0).await;
    lab.sh("kubectl set resources deployment web --requests=memory=950Mi")
        .await;
    lab.sh("kubectl scale deployment web --replicas=1").await;
    let machine = eventually("a Machine is made", async || machines(lab).await.pop());
    let machine = lab.cluster.object_for(&machine.await);
    let running = machine.running().await;
    let node = nodes::has_joined(lab, &running).await;
    assert_eq!(
        node.label("node.kubernetes.io/instance-type"),
        "guest.medium"
    );
    let pod = workers::pod_on(lab, &running).await;
    let names_it = |event: &Value| event.text("/message").contains(&machine.name);
    let mut events = pod.events().await.into_iter();
    assert!(events.any(|it| it["reason"] == "Nominated" && names_it(&it)));

    lab.step("delete the pod");
    lab.sh("kubectl delete deployment web").await;
    machine.gone().await;
    assert_eq!(lab.server_status(&running).await, None);
    until("no Node is left", async || {
        lab.cluster.list(Kind::NODE).await.is_empty()
    })
    .await;
    assert_eq!(lab.events("SuccessfulCreate").await.len(), 1);
}

async fn machines(lab: &Lab) -> Vec<Value> {
    lab.cluster.list(Kind::MACHINE).await
}
