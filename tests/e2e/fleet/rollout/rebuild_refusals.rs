//! What cannot be rebuilt is replaced, and the set says why. `InPlaceOnly` does neither.

use simulator::openstack::Flavor;
use testbed::Platform;

use super::rebuild::{rebuild_request, rebuilds};
use super::*;

/// The old Machine keeps its Node, which is not left cordoned, until its successor has joined.
async fn assert_refused(pool: &Pool<'_>, why: &str) {
    let (bed, machine) = (pool.bed, pool.machine());
    pool.revise().await;
    let said = pool.set.says("is replaced and not rebuilt").await;
    let said = said.condition("UpToDate").text("/message").to_owned();
    assert!(said.contains(why), "{said}");
    pool.candidate().await;
    let is_open = |it: &Value| it["spec"]["unschedulable"] != true;
    bed.node(&machine).until("is not cordoned", is_open).await;
    pool.edit(json!({"metadata": {"annotations": {REVISION: null}}}))
        .await;
    pool.reaches("True").await;
    pool.assert_kept().await;
}

async fn pool(bed: &Bed, spec: Value) -> Pool<'_> {
    let pool = Pool::rebuilding(bed, 1, spec).await;
    let_only_present_members_join(bed, &pool.set).await;
    pool
}

#[test]
fn hooks_a_control_plane_and_an_unreachable_node() {
    scenario().flag("--node-grace", "1s").run(async |bed| {
        let pool = pool(bed, json!({})).await;
        let machine = pool.machine();
        let hooks = |hooks: Value| json!({"spec": {"lifecycleHooks": {"preDrain": hooks}}});
        machine.patch(hooks(json!([{"name": "backup", "owner": "test"}]))).await;
        assert_refused(&pool, "the hook backup").await;
        machine.patch(hooks(Value::Null)).await;

        let role = |value: Value| json!({"metadata": {"labels": {"machine.openshift.io/cluster-api-machine-role": value}}});
        machine.patch(role("master".into())).await;
        assert_refused(&pool, "control plane").await;
        machine.patch(role(Value::Null)).await;

        bed.guests.set(&machine.name, Guest::Unreachable);
        bed.node(&machine).condition("Ready", "Unknown").await;
        pool.revise().await;
        pool.set.says("its host may be down").await;
        bed.guests.set(&pool.candidate().await.name, Guest::Ready);
        pool.reaches("True").await;
        pool.assert_replaced().await;
        assert!(rebuilds(bed).is_empty());
    });
}

#[test]
fn sim_cloudstack() {
    scenario().on(Platform::CloudStack).run(async |bed| {
        assert_refused(&pool(bed, json!({})).await, "no server on this cloud").await;
    });
}

#[test]
fn sim_openshift() {
    let scenario = scenario().infrastructure(json!({}));
    scenario.run(async |bed| assert_refused(&pool(bed, json!({})).await, "OpenShift").await);
}

#[test]
fn sim_a_vtpm() {
    scenario().run(async |bed| {
        let extra_specs = [("hw:tpm_version".into(), "2.0".into())].into();
        bed.openstack().simulator().add_flavor(Flavor {
            extra_specs,
            ..Flavor::named("tpm")
        });
        assert_refused(&pool(bed, json!({"flavor": "tpm"})).await, "has a vTPM").await;
        assert!(rebuilds(bed).is_empty());
    });
}

#[test]
fn sim_a_root_volume_below_2_93() {
    scenario().without_operator().run(async |bed| {
        bed.openstack()
            .simulator()
            .configure(|it| it.max_microversion = 92);
        bed.operator.start().await;
        let pool = pool(bed, json!({"rootVolume": {"diskSize": 20}})).await;
        assert_refused(&pool, "root volume needs compute API version 2.93").await;
        assert!(rebuilds(bed).is_empty());
    });
}

#[test]
fn sim_a_lock_is_waited_for_and_a_refusal_by_nova_is_taken_back() {
    scenario().run(async |bed| {
        let pool = pool(bed, json!({})).await;
        let id = bed.server(&pool.machine()).await.id;
        bed.openstack().act(&id, "lock").await;
        pool.revise().await;
        pool.set.says("is locked; unlock it").await;
        assert_ne!(
            bed.node(&pool.machine()).get().await["spec"]["unschedulable"],
            true
        );

        let _refusal = bed.proxy.on(rebuild_request()).refuse(403);
        bed.openstack().act(&id, "unlock").await;
        assert_refused(&pool, "the cloud refused").await;
        assert_eq!(rebuilds(bed).len(), 1);
    });
}

#[test]
fn in_place_only_applies_what_it_can_and_names_the_rest() {
    scenario().run(async |bed| {
        let pool = Pool::new(bed, 1).await;
        pool.set.annotate(ROLLOUT, "InPlaceOnly").await;
        pool.edit(json!({"spec": {
            "metadata": {"labels": {"edited": "yes"}},
            "taints": [{"key": "gone", "effect": "NoExecute"}],
            "providerSpec": {"value": {"image": "rhcos", "floatingIPNetwork": "public"}},
        }}))
        .await;
        let said = pool.reaches("NeedsReplacement").await;
        let keys = "cannot apply spec.providerSpec.value.image, spec.taints.gone:NoExecute to 1 ";
        assert!(said.contains(keys), "{said}");
        assert_eq!(image(&pool.machine().get().await), "ubuntu");
        let node = bed.node(&pool.machine()).get().await;
        assert!(node.label("edited") == "yes" && !node["spec"].to_string().contains("gone"));
        assert_eq!(bed.marked("floating IP").await.len(), 1);
        assert_eq!(pool.counts().await, (1, 1, 1));

        pool.set.annotate(ROLLOUT, "RollingUpdate").await;
        pool.reaches("True").await;
        pool.assert_replaced().await;
    });
}
