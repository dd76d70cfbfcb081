//! What has a rollout: a MachineSet or a NodePool.

use anyhow::ensure;
use api::condition::{INVALID_CONFIGURATION, UP_TO_DATE};
use api::names::{ROLLOUT_ANNOTATION, ROLLOUT_PAUSED_ANNOTATION};
use api::node_pool::READY;
use api::{Condition, MachineSet, NodePool};
use k8s_openapi::NamespaceResourceScope;
use kube::{Resource, ResourceExt};
use operator::rollout;
use operator::runtime::Kind;
use serde_json::{Value, json};

pub(super) trait Subject: Kind + Resource<Scope = NamespaceResourceScope> {
    fn require_rollout(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// The NodePool that would undo an edit.
    fn pool(&self) -> Option<&str> {
        None
    }

    fn is_paused(&self) -> bool;

    fn pause_patch(is_paused: bool) -> Value;

    /// `None` until the operator has seen the latest change.
    fn progress(&self) -> Option<&Condition>;

    /// How many Machines are available, and how many are wanted.
    fn counts(&self) -> (i32, i32);
}

impl Subject for MachineSet {
    fn require_rollout(&self) -> anyhow::Result<()> {
        ensure!(
            rollout::is_enabled(self),
            "MachineSet {} has no rollout; give it the annotation {ROLLOUT_ANNOTATION}=RollingUpdate",
            self.name_any()
        );
        Ok(())
    }

    fn pool(&self) -> Option<&str> {
        let owner = api::controller_of(self)?;
        (owner.kind == NodePool::kind(&())).then_some(&owner.name)
    }

    fn is_paused(&self) -> bool {
        rollout::is_paused(self)
    }

    fn pause_patch(is_paused: bool) -> Value {
        json!({"metadata": {"annotations": {ROLLOUT_PAUSED_ANNOTATION: is_paused.then_some("true")}}})
    }

    fn progress(&self) -> Option<&Condition> {
        rollout::current_condition(self)
    }

    fn counts(&self) -> (i32, i32) {
        let available = self.status.as_ref().map_or(0, |it| it.available_replicas);
        (available, self.spec.replicas.unwrap_or_default())
    }
}

impl Subject for NodePool {
    fn is_paused(&self) -> bool {
        self.spec.update.paused
    }

    fn pause_patch(is_paused: bool) -> Value {
        json!({"spec": {"update": {"paused": is_paused.then_some(true)}}})
    }

    /// A pool that cannot work does not get as far as its update, and `Ready` says why.
    fn progress(&self) -> Option<&Condition> {
        let current = |type_| {
            (self.condition(type_)).filter(|it| it.observed_generation == self.metadata.generation)
        };
        let unready = current(READY).filter(|it| !it.is_true());
        let invalid = unready.filter(|it| it.has_reason(INVALID_CONFIGURATION));
        invalid.or(current(UP_TO_DATE)).or(unready)
    }

    fn counts(&self) -> (i32, i32) {
        let status = self.status.as_ref();
        (
            status.and_then(|it| it.ready_replicas).unwrap_or_default(),
            status.and_then(|it| it.replicas).unwrap_or_default(),
        )
    }
}
