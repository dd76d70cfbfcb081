//! A rollout takes a serving Machine only when its successor has proved itself.

mod bad_edits;
mod cluster;
mod commands;
mod diff;
mod images;
mod in_place;
mod no_room;
mod rebuild;
mod rebuild_refusals;

use base64::prelude::{BASE64_STANDARD, Engine};
use simulator::openstack::Image;
use testbed::{Bed, Call, Draft, Guest, Json, Kind, Object, USER_DATA, Value, json, until};

use super::history::History;
use super::{edit_provider_spec, let_only_present_members_join, member, names};
use crate::scenario;

const ROLLOUT: &str = "machinewright/rollout";
const MAX_SURGE: &str = "machinewright/rollout-max-surge";
const SET_LABEL: &str = "machine.openshift.io/cluster-api-machineset";
const REVISION: &str = "machinewright/revision";

on_every_cloud!(
    a_new_revision_turns_the_pool_over,
    a_selector_with_only_the_cluster_label_adopts_no_candidate,
);

fn is_candidate(machine: &Value) -> bool {
    machine.text("/metadata/ownerReferences/0/kind") == "Machine"
}

/// It is a member with a Node, which is not being drained.
fn serves(machine: &Value) -> bool {
    !machine.text("/status/nodeRef/name").is_empty()
        && !machine.is_deleting()
        && !is_candidate(machine)
}

fn image(machine: &Value) -> &str {
    machine.text("/spec/providerSpec/value/image")
}

/// A set at rest, with the history of its Machines from then on.
struct Pool<'a> {
    bed: &'a Bed,
    set: Object,
    first: Vec<Value>,
    history: History,
}

impl<'a> Pool<'a> {
    async fn new(bed: &'a Bed, size: usize) -> Self {
        Self::from(bed, bed.machine_set("pool", size)).await
    }

    async fn from(bed: &'a Bed, draft: Draft<'_>) -> Self {
        let size = draft.manifest["spec"]["replicas"].as_u64().unwrap();
        let set = draft.annotate(ROLLOUT, "RollingUpdate").await;
        let first = set.runs(size as usize).await;
        let is_available = |set: &Value| set["status"]["availableReplicas"] == size;
        set.until("is available", is_available).await;
        set.condition("UpToDate", "True").await;
        let history = History::record(bed).await;
        Self {
            bed,
            set,
            first,
            history,
        }
    }

    async fn edit(&self, template: Value) {
        self.set
            .patch(json!({"spec": {"template": template}}))
            .await;
    }

    async fn revise(&self) {
        self.edit(json!({"metadata": {"annotations": {REVISION: "2"}}}))
            .await;
    }

    /// Waits until `UpToDate` has this status or reason for the present generation.
    async fn reaches(&self, wanted: &str) -> String {
        let what = format!("has UpToDate: {wanted}");
        let set = self.set.until(&what, |set| {
            let (condition, generation) =
                (set.condition("UpToDate"), &set["metadata"]["generation"]);
            (condition["status"] == wanted || condition["reason"] == wanted)
                && (set.annotation("machinewright/rollout-observed"))
                    .starts_with(&format!("{generation} "))
        });
        set.await.condition("UpToDate").text("/message").to_owned()
    }

    async fn candidate(&self) -> Object {
        member(self.bed, &self.set, "is a candidate", is_candidate).await
    }

    /// The fewest Machines that served, the most that existed, and how many there were in all.
    async fn counts(&self) -> (usize, usize, usize) {
        let history = self.history.take(self.bed).await;
        (
            history.range(serves).0,
            history.range(|_| true).1,
            history.distinct(),
        )
    }

    /// For the moment at which `UpToDate` is true.
    async fn assert_replaced(&self) -> Vec<Value> {
        let machines = self.set.machines().await;
        assert_eq!(machines.len(), self.first.len());
        assert!(
            machines
                .iter()
                .all(|it| serves(it) && !names(&self.first).contains(&it.name()))
        );
        machines
    }

    async fn assert_kept(&self) {
        assert_eq!(
            names(&self.set.runs(self.first.len()).await),
            names(&self.first)
        );
    }
}

async fn a_new_revision_turns_the_pool_over(bed: &Bed) {
    let pool = Pool::from(bed, bed.machine_set("pool", 4).annotate(MAX_SURGE, "2")).await;
    pool.revise().await;

    pool.reaches("True").await;
    let machines = pool.assert_replaced().await;
    assert!(machines.iter().all(|it| it.annotation(REVISION) == "2"));
    assert_eq!(pool.counts().await, (4, 6, 8));
    pool.set.event("RolloutComplete").await;
}

async fn a_selector_with_only_the_cluster_label_adopts_no_candidate(bed: &Bed) {
    let labels = json!({SET_LABEL: null});
    let template = json!({"metadata": {"labels": labels}});
    let selector = json!({"spec": {"selector": {"matchLabels": labels}, "template": template}});
    let draft = bed
        .machine_set("pool", 1)
        .with(selector)
        .annotate(MAX_SURGE, "2");
    let pool = Pool::from(bed, draft).await;
    let_only_present_members_join(bed, &pool.set).await;
    pool.revise().await;
    let candidate = pool.candidate().await;
    assert!(is_candidate(&candidate.reaches("Provisioned").await));
    assert_eq!(pool.set.get().await["status"]["replicas"], 1);

    bed.guests.set(&pool.set.name, Guest::Ready);
    pool.reaches("True").await;
    assert_eq!(pool.counts().await, (1, 2, 2));
}

#[test]
fn core_a_new_image_turns_the_pool_over_through_a_kill() {
    scenario().run(async |bed| {
        let pool = Pool::new(bed, 2).await;
        edit_provider_spec(&pool.set, json!({"image": "rhcos"})).await;
        member(bed, &pool.set, "has the new image", |it| {
            image(it) == "rhcos"
        })
        .await;
        bed.operator.restart().await;

        pool.reaches("True").await;
        assert!(
            pool.assert_replaced()
                .await
                .iter()
                .all(|it| image(it) == "rhcos")
        );
        assert_eq!(pool.counts().await, (2, 3, 4));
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
fn sim_a_new_image_under_the_old_name_is_booted() {
    scenario().flag("--lookup-ttl", "1h").run(async |bed| {
        let cloud = bed.openstack().simulator();
        let earlier = cloud.add_image(Image::named("node"));
        let draft = bed
            .machine_set("pool", 1)
            .provider(json!({"image": "node"}));
        let pool = Pool::from(bed, draft).await;
        // As a provider does: the old image lives on, under another name.
        cloud.add_image(Image {
            id: earlier,
            ..Image::named("node (2026-01)")
        });
        let later = cloud.add_image(Image::named("node"));
        pool.revise().await;

        pool.reaches("True").await;
        let creates = bed.proxy.requests(Call::CreateServer);
        assert_eq!(creates.len(), 2);
        assert_eq!(creates[1].json().text("/server/imageRef"), later);
    });
}

#[test]
fn sim_a_candidate_proves_itself_only_with_its_floating_ip_and_in_its_pool() {
    scenario().run(async |bed| {
        let pools = json!([{"name": "api-pool", "protocolPort": 80, "drainTimeout": "100ms"}]);
        let spec = json!({"floatingIPNetwork": "public", "loadBalancerPools": pools});
        let pool = Pool::from(bed, bed.machine_set("pool", 1).provider(spec)).await;
        for (round, write) in ["^POST .*/members", "^(POST|PUT) .*/floatingips"]
            .iter()
            .enumerate()
        {
            let refusal = bed.proxy.on(*write).refuse(503);
            pool.edit(json!({"metadata": {"annotations": {REVISION: round.to_string()}}}))
                .await;
            let candidate = pool.candidate().await;
            refusal.hit(3).await;
            bed.let_operator_look().await;
            assert!(is_candidate(&candidate.get().await));
            refusal.lift();
            pool.reaches("True").await;
        }

        // The same test decides what is available.
        let _refusal = bed.proxy.on("^POST .*/members").refuse(503);
        pool.set.scale(2).await;
        let set = pool
            .set
            .until("has two ready", |it| it["status"]["readyReplicas"] == 2);
        assert_eq!(set.await["status"]["availableReplicas"], 1);
    });
}

#[test]
fn sim_a_candidate_boots_as_a_member_would_and_stays_selected() {
    scenario().run(async |bed| {
        let user_data = format!("#{{{{ index .Machine.Labels {SET_LABEL:?} }}}}");
        bed.secret(USER_DATA, json!({"userData": user_data})).await;
        // The server's real type would take it out of the set.
        let labels = json!({"machine.openshift.io/instance-type": "worker"});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        let pool = Pool::from(bed, bed.machine_set("pool", 1).with(json!({"spec": spec}))).await;
        pool.revise().await;
        pool.reaches("True").await;
        assert_eq!(pool.counts().await, (1, 2, 2));
        let create = bed.proxy.requests(Call::CreateServer)[1].json();
        let sent = BASE64_STANDARD.decode(create.text("/server/user_data")).unwrap();
        assert_eq!(sent, format!("#{}", pool.set.name).as_bytes());
    });
}

/// The test does what the autoscaler does: it goes by the owner references to find the set.
#[test]
fn a_set_that_is_scaled_both_ways_keeps_serving() {
    scenario().run(async |bed| {
        let pool = Pool::new(bed, 2).await;
        let_only_present_members_join(bed, &pool.set).await;
        pool.revise().await;
        let candidate = pool.candidate().await;
        let owners = candidate.get().await["metadata"]["ownerReferences"].take();
        assert_eq!(candidate.get().await.label(SET_LABEL), "");
        assert!(owners.items("").iter().all(|it| it["kind"] != "MachineSet"));

        pool.set.scale(3).await;
        let is_added = |it: &Value| !is_candidate(it) && it.annotation(REVISION) == "2";
        let added = member(bed, &pool.set, "was added", is_added).await;
        added
            .annotate("machine.openshift.io/delete-machine", "now")
            .await;
        pool.set.scale(2).await;
        added.gone().await;
        assert_eq!(pool.counts().await.0, 2);

        let predecessor = bed.cluster.object(Kind::MACHINE, owners.text("/0/name"));
        predecessor
            .annotate("machine.openshift.io/delete-machine", "now")
            .await;
        pool.set.scale(1).await;
        predecessor.gone().await;
        bed.guests.set(&pool.set.name, Guest::Ready);
        pool.reaches("True").await;
        assert_eq!(names(&pool.set.machines().await), [&candidate.name]);
    });
}

#[test]
fn a_rollout_that_the_last_release_began_is_carried_to_its_end() {
    scenario().run(async |bed| {
        let pool = Pool::new(bed, 2).await;
        let_only_present_members_join(bed, &pool.set).await;
        bed.operator.kill();
        pool.revise().await;
        let owner = format!("machineset/{}", pool.set.name);
        let hook = json!([{"name": ROLLOUT, "owner": owner}]);
        let hooks = json!({"lifecycleHooks": {"preDrain": hook, "preTerminate": hook}});
        let held = bed.cluster.object_for(&pool.first[0]);
        held.patch(json!({"spec": hooks})).await;
        held.delete().await;
        bed.operator.start().await;

        pool.set.says("1 waiting to join").await;
        assert_ne!(bed.node(&held).get().await["spec"]["unschedulable"], true);
        bed.guests.set(&pool.set.name, Guest::Ready);
        pool.reaches("True").await;
        pool.assert_replaced().await;
        assert_eq!(pool.counts().await, (1, 3, 4));
    });
}

#[test]
fn a_closed_window_holds_the_rollout_and_no_repair() {
    const WINDOW: &str = "machinewright/rollout-window";
    scenario().run(async |bed| {
        let pool = Pool::new(bed, 2).await;
        pool.set.annotate(WINDOW, "at night").await;
        pool.revise().await;
        assert!(pool.reaches("InvalidConfiguration").await.contains(WINDOW));
        pool.set
            .annotate(WINDOW, "0 0 29 2 * 1s Pacific/Auckland")
            .await;
        pool.reaches("WaitingForWindow").await;
        assert_eq!(pool.counts().await, (2, 2, 2));

        bed.cluster.object_for(&pool.first[0]).remove().await;
        until("the deleted one is replaced", async || {
            pool.set
                .machines()
                .await
                .iter()
                .filter(|it| serves(it))
                .count()
                == 2
        })
        .await;
        assert!(
            pool.reaches("WaitingForWindow")
                .await
                .contains("The window opens at")
        );
        pool.set.annotate(WINDOW, "* * * * * 2m").await;
        pool.reaches("True").await;
        pool.assert_replaced().await;
    });
}
