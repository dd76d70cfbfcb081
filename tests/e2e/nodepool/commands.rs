//! `diff`, `rollout` and `status` on a pool.

use itertools::Itertools;
use testbed::{Bed, Call, Json, Value, json, merge};

use super::{names, reaches, sets};

on_every_cloud!(sim_is_forecast_paused_and_followed);

async fn forecast(bed: &Bed, manifest: &Value) -> Value {
    let file = bed.file("pool.json", manifest.to_string());
    let output = bed.machinewright(&["diff", "-f", &file, "-o=json"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    output.stdout.parse::<Value>().unwrap()["objects"][0].take()
}

fn to<'a>(action: &str, forecast: &'a Value) -> Vec<&'a str> {
    let machines = forecast.items("/machines").iter();
    let chosen = machines.filter(|it| it["action"] == action);
    chosen.map(|it| it.text("/name")).collect()
}

async fn sim_is_forecast_paused_and_followed(bed: &Bed) {
    let draft = bed.node_pool("pool").with(json!({"spec": {"replicas": 3}}));
    let mut manifest = draft.manifest;
    let new = forecast(bed, &manifest).await;
    assert_eq!(
        (&new["creates"], &new["preflight"]["passes"]),
        (&json!(3), &json!(true))
    );
    assert_eq!(bed.proxy.count(Call::CreateServer), 0);
    let pool = bed.apply(&manifest).await;
    let old = pool.runs(3).await;
    reaches(&pool, "NodesReady").await;

    let name = format!("nodepool/{}", pool.name);
    let tree = bed.machinewright(&["status"]).await.success();
    let lines = tree.lines().skip(1).collect_vec();
    assert!(
        lines[0].starts_with(&name) && lines[0].contains("3/3 ready"),
        "{tree}"
    );
    assert!(lines[2].starts_with("│  ") && lines.len() == 6, "{tree}");

    let rollout = async |verb, name: &str| bed.machinewright(&["rollout", verb, name]).await;
    let of_set = rollout("resume", sets(bed, &pool).await[0].name()).await;
    assert!(of_set.stderr.contains(&name), "{of_set:?}");
    rollout("pause", &name).await.success();
    let revision = json!({"metadata": {"annotations": {"machinewright/revision": "2"}}});
    merge(&mut manifest, json!({"spec": {"template": revision}}));
    assert!((forecast(bed, &manifest).await.text("/held")).contains("spec.update.paused"));
    rollout("resume", &name).await.success();
    let edit = forecast(bed, &manifest).await;
    assert_eq!(
        (to("replace", &edit), &edit["steps"]),
        (names(&old), &json!(3))
    );

    rollout("restart", &name).await.success();
    assert!(
        rollout("status", &name)
            .await
            .success()
            .contains("rolled out")
    );
    let new = pool.machines().await;
    assert!(names(&new).iter().all(|it| !names(&old).contains(it)));

    manifest["spec"]["template"]["metadata"]["annotations"] = json!({});
    manifest["spec"]["replicas"] = json!(2);
    let smaller = forecast(bed, &manifest).await;
    pool.scale(2).await;
    let left = pool.runs(2).await;
    let mut gone = names(&new);
    gone.retain(|it| !names(&left).contains(it));
    assert_eq!(to("delete", &smaller), gone);
}
