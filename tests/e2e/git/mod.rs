//! What people see who keep their manifests in Git: no drift, health, and `kubectl get`.

mod health;
mod schema;

use itertools::Itertools;
use testbed::{Bed, Draft, Guest, Json, Kind, Object, Value, json};

use crate::scenario;

const ROLLOUT: &str = "machinewright/rollout";
const REVISION: &str = "machinewright/revision";

fn health_check(bed: &Bed) -> Draft<'_> {
    let unready = json!({"type": "Ready", "status": "Unknown", "timeout": "1h"});
    (bed.draft(Kind::HEALTH_CHECK, "check"))
        .with(json!({"spec": {"selector": {}, "unhealthyConditions": [unready]}}))
}

fn fixed_pool(bed: &Bed) -> Draft<'_> {
    bed.node_pool("nodes")
        .with(json!({"spec": {"replicas": 1}}))
}

/// Waits until the present spec is carried out.
async fn settled(object: &Object) -> Value {
    let is_settled = |it: &Value| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && it.condition("Reconciling").is_null()
    };
    object.until("has settled", is_settled).await
}

#[test]
fn server_side_apply_meets_no_conflict_and_no_drift() {
    scenario().run(async |bed| {
        let for_node = json!({
            "metadata": {"labels": {"tier": "web"}},
            "taints": [{"key": "web", "effect": "PreferNoSchedule"}],
        });
        let bounds = "machine.openshift.io/cluster-api-autoscaler-node-group";
        let set = (bed
            .machine_set("pool", 1)
            .annotate(ROLLOUT, "RollingUpdate"))
        .annotate(&format!("{bounds}-min-size"), "0")
        .annotate(&format!("{bounds}-max-size"), "3")
        .annotate("capacity.cluster-autoscaler.kubernetes.io/memory", "1Gi")
        .with(json!({"spec": {"replicas": null, "template": {"spec": for_node}}}));
        let machine = bed.machine("single").with(json!({"spec": for_node}));
        let mut manifests =
            [set, machine, health_check(bed), fixed_pool(bed)].map(|it| it.manifest);
        let objects = manifests.each_ref().map(|it| bed.cluster.object_for(it));
        let kubectl = async |verb: &str, manifests: &[Value]| {
            let file = bed.file("git.yaml", manifests.iter().join("\n"));
            let arguments = [verb, "--server-side", "--field-manager=git", "-f", &file];
            bed.kubectl(&arguments).await
        };

        for revision in ["1", "2"] {
            manifests[0]["spec"]["template"]["metadata"]["annotations"][REVISION] = revision.into();
            assert_eq!(kubectl("diff", &manifests).await.code, Some(1));
            kubectl("apply", &manifests).await.success();
            // As the autoscaler would.
            objects[0].scale(2).await;
            let mut before = Vec::new();
            for object in &objects {
                before.push(settled(object).await);
            }
            let is_annotated = |it: &Value| !it.annotation("machinewright/capacity").is_empty();
            objects[0].until("has its capacity", is_annotated).await;

            // A status that changes between its two requests would show as a difference.
            let is_same = async || kubectl("diff", &manifests).await.code == Some(0);
            testbed::until("nothing differs", is_same).await;
            kubectl("apply", &manifests).await.success();
            for (object, before) in objects.iter().zip(before) {
                let after = object.get().await;
                assert_eq!(after["spec"], before["spec"]);
                assert_eq!(
                    after["metadata"]["generation"],
                    before["metadata"]["generation"]
                );
            }
        }
    });
}

#[test]
fn kubectl_get_shows_why_a_machine_waits_and_whether_a_set_is_up_to_date() {
    scenario().run(async |bed| {
        let get = async |what: &str, format: &str| {
            let arguments = ["get", what, "--no-headers", "-o", format];
            bed.kubectl(&arguments).await.success()
        };
        let set = bed
            .machine_set("pool", 1)
            .annotate(ROLLOUT, "RollingUpdate")
            .await;
        settled(&set).await;
        assert!(get("ms", "").await.trim().ends_with(" True"));

        bed.guests.set(&set.name, Guest::Absent);
        bed.guests.set(set.machines().await[0].name(), Guest::Ready);
        let revised = json!({"metadata": {"annotations": {REVISION: "2"}}});
        set.patch(json!({"spec": {"template": revised}})).await;
        set.says("waiting to join").await;
        let row = get("ms", "").await;
        assert_eq!(
            row.split_whitespace().tail(2).join(" "),
            "False Progressing"
        );
        assert!(get("ma", "").await.contains(" WaitingToJoin\n"));
        assert!(get("ma", "wide").await.contains("its Node has not joined"));

        let (check, pool) = (health_check(bed).await, fixed_pool(bed).await);
        settled(&pool).await;
        assert!(get("np", "").await.trim().ends_with(" True"));
        let (ours, all) = (get("machinewright", "name").await, get("all", "name").await);
        for name in [&set.name, &check.name, &pool.name] {
            assert!(ours.contains(name) && !all.contains(name), "{ours}{all}");
        }
    });
}

/// Fails if a write of a Machine's status changed only what kstatus reads.
fn assert_no_write_of_its_own(bed: &Bed) {
    let mut writes = bed.api().requests("^PATCH .*/machines/.*/status");
    writes.retain(|it| !it.was_refused());
    assert!(!writes.is_empty());
    for writes in writes.iter().into_group_map_by(|it| &it.line).values() {
        let mut known = Vec::new();
        for write in writes {
            let patch = write.json();
            let mut keys = patch["status"].as_object().unwrap().keys();
            let has_more = keys.any(|it| it != "observedGeneration" && it != "conditions");
            let mut conditions = patch.items("/status/conditions").to_vec();
            conditions.retain(|it| it["type"] != "Reconciling" && it["type"] != "Stalled");
            let is_news = !conditions.is_empty() && conditions != known;
            assert!(has_more || is_news, "{patch}");
            if is_news {
                known = conditions;
            }
        }
    }
}

async fn lives_without_further_writes(bed: &Bed) {
    let check = health_check(bed).await;
    let set = bed
        .machine_set("pool", 2)
        .annotate(ROLLOUT, "RollingUpdate")
        .await;
    let first = set.runs(2).await;
    let revised = json!({"metadata": {"annotations": {REVISION: "2"}}});
    set.patch(json!({"spec": {"template": revised}})).await;
    for machine in &first {
        bed.cluster.object_for(machine).gone().await;
    }
    set.condition("UpToDate", "True").await;
    check
        .until("finds all well", |it| it["status"]["currentHealthy"] == 2)
        .await;
    assert_no_write_of_its_own(bed);

    // A restart has everything reconciled again.
    let writes = || bed.api().count("^PATCH .*/status");
    testbed::until("a restart writes no status", async || {
        let before = writes();
        bed.operator.restart().await;
        bed.let_operator_look().await;
        bed.let_operator_look().await;
        writes() == before
    })
    .await;
}

#[test]
fn health_costs_no_write() {
    scenario().api_proxy().run(lives_without_further_writes);
}

mod corpus {
    use super::*;

    #[test]
    #[ignore = "needs the corpus: make test-corpus"]
    fn health_costs_no_write_where_the_generation_is_dropped() {
        scenario()
            .upstream_crds()
            .api_proxy()
            .run(lives_without_further_writes);
    }
}
