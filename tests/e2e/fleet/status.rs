//! The commands `status` and `crds`.

use testbed::{Bed, Json, Process, Value, command, json, until};

on_every_cloud!(status_shows_the_fleet_and_follows_it);

async fn status_shows_the_fleet_and_follows_it(bed: &Bed) {
    let empty = bed.machinewright(&["status"]).await.success();
    assert_eq!(empty, "No MachineSets or Machines found.\n");

    let mut watch = command(crate::binary());
    watch
        .args(["status", "--watch", "-o", "json"])
        .env("KUBECONFIG", bed.kubeconfig());
    let watch = Process::spawn(&mut watch, bed.file("watch.log", "").into());
    until("the watch prints", async || !watch.log().is_empty()).await;

    let set = bed.machine_set("pool", 1).await;
    let single = bed
        .machine("single")
        .provider(json!({"userDataSecret": {"name": "absent"}}))
        .await;
    let member = set.runs(1).await.remove(0);
    set.condition("MachinesReady", "True").await;
    single.waits_for("WaitingForInput").await;

    let state = member.annotation("machine.openshift.io/instance-state");
    assert!(["ACTIVE", "Running"].contains(&state));
    let tree = bed.machinewright(&["status"]).await.success();
    let rows: Vec<Vec<_>> = tree
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(rows[1][..3], [&*set.name, "1/1", "available"], "{tree}");
    assert_eq!(
        rows[2][..5],
        ["└─", member.name(), "Running", state, member.name()],
        "{tree}"
    );
    assert!(
        rows[3].join(" ").contains("waiting for input: ") && tree.contains("absent"),
        "{tree}"
    );

    let json = bed.machinewright(&["status", "-o", "json"]).await.success();
    let report: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(report.text("/machineSets/0/machines/0/node"), member.name());
    assert_eq!(report.text("/machines/0/reason"), "WaitingForInput");
    until("the watch shows the same", async || {
        let last = watch
            .log()
            .lines()
            .last()
            .map(serde_json::from_str::<Value>);
        last.is_some_and(|last| last.is_ok_and(|last| last == report))
    })
    .await;
}

#[test]
fn crds_prints_the_installed_file() {
    let printed = command(crate::binary()).arg("crds").output().unwrap();
    let installed = std::fs::read(testbed::repository().join("config/crd/crds.yaml")).unwrap();
    assert!(printed.status.success() && printed.stdout == installed);
}
