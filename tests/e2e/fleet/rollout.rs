//! Rolling replacement never takes a pool below its size.

use testbed::{Bed, Json, Object, Value, json, until};

use super::history::History;
use super::{edit_provider_spec, let_only_present_members_join, member, names};
use crate::scenario;

const ROLLOUT: &str = "machinewright/rollout";

on_every_cloud!(a_new_revision_turns_the_pool_over);

/// It has a Node, which is not being drained.
fn serves(machine: &Value) -> bool {
    let held = !machine.items("/spec/lifecycleHooks/preDrain").is_empty();
    !machine.text("/status/nodeRef/name").is_empty() && (held || !machine.is_deleting())
}

fn image(machine: &Value) -> &str {
    machine.text("/spec/providerSpec/value/image")
}

async fn pool(bed: &Bed, size: usize) -> (Object, Vec<Value>, History) {
    let set = bed
        .machine_set("pool", size)
        .annotate(ROLLOUT, "RollingUpdate")
        .await;
    let machines = set.runs(size).await;
    set.condition("UpToDate", "True").await;
    (set, machines, History::record(bed).await)
}

async fn a_new_revision_turns_the_pool_over(bed: &Bed) {
    let (set, _, history) = pool(bed, 4).await;
    set.annotate("machinewright/rollout-max-surge", "2").await;
    let revision = json!({"metadata": {"annotations": {"machinewright/revision": "2"}}});
    set.patch(json!({"spec": {"template": revision}})).await;

    set.event("RolloutComplete").await;
    assert!(
        set.runs(4)
            .await
            .iter()
            .all(|it| it.annotation("machinewright/revision") == "2")
    );
    let history = history.take(bed).await;
    assert_eq!(
        (
            history.range(serves).0,
            history.range(|_| true).1,
            history.distinct()
        ),
        (4, 6, 8)
    );
}

#[test]
fn core_a_new_image_turns_the_pool_over_through_a_kill() {
    scenario().run(async |bed| {
        let (set, _, history) = pool(bed, 2).await;
        edit_provider_spec(&set, json!({"image": "rhcos"})).await;
        member(bed, &set, "has the new image", |it| image(it) == "rhcos").await;
        bed.operator.restart().await;

        set.condition("UpToDate", "True").await;
        assert!(set.runs(2).await.iter().all(|it| image(it) == "rhcos"));
        let history = history.take(bed).await;
        assert_eq!(
            (
                history.range(serves).0,
                history.range(|_| true).1,
                history.distinct()
            ),
            (2, 3, 4)
        );
    });
}

mod corpus {
    #[test]
    #[ignore = "needs the corpus: make test-corpus"]
    fn a_pool_turns_over_under_upstreams_crds() {
        crate::scenario()
            .upstream_crds()
            .run(super::a_new_revision_turns_the_pool_over);
    }
}

#[test]
fn a_missing_image_stalls_and_its_revert_recovers() {
    scenario().run(async |bed| {
        let (set, before, history) = pool(bed, 3).await;
        edit_provider_spec(&set, json!({"image": "ubuntuu"})).await;
        let first = member(bed, &set, "has the new image", |it| image(it) == "ubuntuu").await;
        let message = set.event("RolloutStalled").await;
        assert!(
            message.contains("1 failed: ") && message.contains("ubuntuu"),
            "{message}"
        );
        member(bed, &set, "is a second try", |it| {
            image(it) == "ubuntuu" && it.name() != first.name
        })
        .await;
        set.condition("UpToDate", "Stalled").await;

        edit_provider_spec(&set, json!({"image": "ubuntu"})).await;
        set.condition("UpToDate", "True").await;
        let after = set.runs(3).await;
        assert_eq!(
            names(&before)
                .iter()
                .filter(|it| names(&after).contains(it))
                .count(),
            2
        );
        assert_eq!(
            set.get().await.annotation("machinewright/rollout-stalled"),
            ""
        );
        assert_eq!(history.take(bed).await.range(serves).0, 3);
    });
}

#[test]
fn an_image_that_never_joins_stalls_until_the_rollout_is_called_off() {
    scenario()
        .flag("--rollout-patience", "2s")
        .run(async |bed| {
            let (set, _, history) = pool(bed, 2).await;
            let_only_present_members_join(bed, &set).await;
            edit_provider_spec(&set, json!({"image": "rhcos"})).await;
            set.until("stalls", |set| {
                let message = set.condition("UpToDate").text("/message");
                message.contains("1 waiting to join. A Machine of this template did not come up")
            })
            .await;
            let history = history.take(bed).await;
            assert_eq!((history.range(serves), history.distinct()), ((2, 2), 3));

            set.patch(json!({"metadata": {"annotations": {ROLLOUT: null}}}))
                .await;
            until("the held Machine is gone", async || {
                set.machines().await.len() == 2
            })
            .await;
            set.until("has no rollout", |set| set.condition("UpToDate").is_null())
                .await;
        });
}

#[test]
fn what_needs_no_new_server_replaces_nothing() {
    scenario().run(async |bed| {
        let (set, _, history) = pool(bed, 1).await;
        let unrolled = bed.machine_set("unrolled", 1).await;
        unrolled.runs(1).await;
        edit_provider_spec(&unrolled, json!({"image": "rhcos"})).await;

        edit_provider_spec(&set, json!({"flavor": ""})).await;
        let message = set.condition("UpToDate", "InvalidConfiguration").await;
        assert!(message.contains("flavor"), "{message}");
        let harmless = json!({"flavor": "m1.small", "trunk": false, "fallbacks": [{"availabilityZone": "az2"}]});
        edit_provider_spec(&set, harmless).await;
        set.condition("UpToDate", "True").await;
        let (template, members) = (set.get().await, set.machines().await);
        assert_eq!(members[0]["spec"]["providerSpec"], template["spec"]["template"]["spec"]["providerSpec"]);
        let history = history.take(bed).await;
        assert_eq!((history.range(Json::is_deleting), history.distinct()), ((0, 0), 2));
    });
}
