//! The rollout of a set of one, with the checks that hold however it is disturbed.

use testbed::{Bed, Call, Json, Object, Pattern, Request, USER_DATA, json, until};

use super::launches;
use super::life::has_token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rollout {
    Surge,
    NoSurge,
    InPlace,
    Rebuild,
}

impl Rollout {
    /// Gives the set at rest, and its member.
    pub(super) async fn begin(self, bed: &Bed) -> (Object, Object) {
        let mut set = bed.machine_set("pool", 1);
        if self == Self::NoSurge {
            set = set
                .annotate("machinewright/rollout-max-surge", "0")
                .annotate("machinewright/rollout-max-unavailable", "1");
        }
        let strategy = if self == Self::Rebuild {
            bed.secret(USER_DATA, json!({"userData": "#{{ .Token }}"}))
                .await;
            "Rebuild"
        } else {
            "RollingUpdate"
        };
        let set = set.annotate("machinewright/rollout", strategy).await;
        let old = bed.cluster.object_for(&set.runs(1).await[0]);
        set.condition("MachinesReady", "True").await;
        bed.machinewright(&["rollout", "status", &set.name])
            .await
            .success();
        (set, old)
    }

    /// Edits the template, and waits until the set says that it is up to date.
    pub(super) async fn complete(self, bed: &Bed, set: &Object, old: &Object) {
        let revision = (self != Self::InPlace).then_some("2");
        let template = json!({
            "metadata": {"annotations": {"machinewright/revision": revision}},
            "spec": {"metadata": {"labels": {"edited": "yes"}}},
        });
        set.patch(json!({"spec": {"template": template}})).await;
        set.until("is up to date", |set| {
            let condition = set.condition("UpToDate");
            condition["status"] == "True"
                && set
                    .annotation("machinewright/rollout-observed")
                    .starts_with("2 ")
        })
        .await;
        assert!(self.keeps_the_server() || old.find().await.is_none());
        let machine = bed.cluster.object_for(&set.runs(1).await[0]);
        let node = bed.node(&machine);
        node.until("has the label", |it| it.label("edited") == "yes")
            .await;
    }

    /// `was_deleted` tells that the test deleted the old Machine itself.
    pub(super) async fn assert_outcome(self, bed: &Bed, set: &Object, was_deleted: bool) {
        let machine = set.runs(1).await.remove(0);
        assert_eq!(machine.text("/metadata/ownerReferences/0/name"), set.name);
        assert_eq!(
            machine.annotation("machine.openshift.io/delete-machine"),
            ""
        );
        until("one server is left", async || {
            bed.cloud.servers().await.len() == 1
        })
        .await;
        until("no token is left", async || !has_token(bed).await).await;
        if was_deleted {
            return;
        }
        let launches = launches(bed);
        assert_eq!(launches.len(), if self.keeps_the_server() { 1 } else { 2 });
        let deletion = || bed.proxy.requests(Call::DeleteServer)[0].at;
        match self {
            Self::Surge => {
                let link = Pattern::writes()
                    .mentioning(machine.name())
                    .mentioning("nodeRef");
                assert!(bed.api().requests(link)[0].at < deletion());
            }
            Self::NoSurge => assert!(deletion() < launches[1].at),
            Self::InPlace => assert_eq!(bed.proxy.count(Call::DeleteServer), 0),
            Self::Rebuild => {
                let requests = bed.proxy.requests("^POST .*/action$");
                let accepted = requests
                    .iter()
                    .filter(|it| it.forwarded && !it.was_refused());
                assert_eq!(accepted.count(), 1);
                let node = bed.node(&bed.cluster.object_for(&machine)).get().await;
                assert_ne!(node["spec"]["unschedulable"], true);
                assert_eq!(machine.annotation("machinewright/revision"), "2");
            }
        }
    }

    fn keeps_the_server(self) -> bool {
        matches!(self, Self::InPlace | Self::Rebuild)
    }

    /// The other writes are those of any Machine's life, or of any rollout.
    pub(super) fn may_write(self, write: &Request) -> bool {
        let path = write.line.split('?').next().unwrap();
        let is_to_the_set = path.contains("/machinesets/");
        match self {
            Self::Rebuild => !is_to_the_set,
            _ => is_to_the_set || path.contains("/machines") && !path.ends_with("/status"),
        }
    }
}
