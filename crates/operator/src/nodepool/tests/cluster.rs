//! Plays the other controllers, the cloud, the kubelets and the scheduler, as simply as will do.

use std::sync::Arc;

use api::condition::{INSTANCE_EXISTS, INSTANCE_READY};
use api::{Condition, Machine, condition};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{self, Node};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use planner::{Interner, PodState};
use serde_json::{Value, json};

use super::World;
use crate::fixtures::object;
use crate::fleet::Member;
use crate::nodepool::stage;
use crate::nodepool::workload::Pod;
use crate::{new_machine, node};

impl World {
    /// Adds a pod of a ReplicaSet that the scheduler has found no room for.
    pub(super) fn add_pod(&mut self, millicores: u64, patch: Value) {
        let name = (0..)
            .map(|it| format!("p{it}"))
            .find(|it| self.pods.iter().all(|pod| pod.model.id.name != *it));
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r", "controller": true});
        let requests = json!({"cpu": format!("{millicores}m")});
        let base = json!({
            "metadata": {"name": name, "namespace": "ns", "labels": {"app": "a"}, "ownerReferences": [owner]},
            "spec": {"containers": [{"name": "c", "resources": {"requests": requests}}]},
            "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
        });
        let model = planner::Pod::new(&object::<v1::Pod>(base, patch), &mut Interner::default());
        let uid = format!("{}-{}", model.id, self.now);
        self.pods
            .push(Arc::new(Pod::new(uid, model, None, self.now)));
    }

    pub(super) fn add_pods(&mut self, count: usize, millicores: u64) {
        (0..count).for_each(|_| self.add_pod(millicores, json!({})));
    }

    pub(super) fn remove_pod(&mut self, index: usize) {
        let node = self.pods.remove(index).model.node().map(str::to_owned);
        self.pod_changes.extend(node.map(|it| (it, self.now)));
    }

    pub(super) fn set_state(&mut self, index: usize, state: PodState) {
        let old = &self.pods[index];
        let model = planner::Pod {
            state,
            ..old.model.clone()
        };
        self.pod_changes
            .extend(model.node().map(|it| (it.to_owned(), self.now)));
        let uid = format!("{}-{}", model.id, self.now);
        self.pods[index] = Arc::new(Pod::new(uid, model, None, self.now));
    }

    pub(super) fn pending(&self) -> usize {
        self.pods
            .iter()
            .filter(|it| it.pending_since.is_some())
            .count()
    }

    /// Goes by CPU alone, takes the emptiest Node, and tolerates nothing.
    pub(super) fn schedule(&mut self) {
        for index in self
            .pods
            .iter()
            .positions(|it| it.pending_since.is_some())
            .collect_vec()
        {
            let free = |node: &Node| {
                let bound = self
                    .pods
                    .iter()
                    .filter(|it| it.model.node() == node.metadata.name.as_deref());
                let used = bound
                    .chain([&self.pods[index]])
                    .map(|it| it.model.shape.requests.get("cpu"));
                let left = planner::Node::new(node)
                    .allocatable
                    .get("cpu")
                    .checked_sub(used.sum())?;
                (node::is_ready(node) && node::taints(node).is_empty())
                    .then(|| (left, node.name_any()))
            };
            let staying = self.members.iter().filter(|it| !it.machine.is_deleting());
            if let Some((_, node)) = staying.filter_map(|it| free(it.node.as_ref()?)).max() {
                self.set_state(index, PodState::Bound(node));
            }
        }
    }

    pub(super) fn scale_sets(&mut self) {
        for set in self.sets.clone() {
            let is_member =
                |it: &Member| it.machine.is_controlled_by(&set) && !it.machine.is_deleting();
            let (count, replicas) = (
                self.members.iter().filter(|it| is_member(it)).count(),
                set.replicas().unwrap(),
            );
            let own = self.members.iter().map(|it| &it.machine);
            let deleting = own.filter(|it| it.is_controlled_by(&set)).count() - count;
            let surge = set.replacement_surge().unwrap().unwrap_or(usize::MAX);
            for _ in count + deleting.saturating_sub(surge)..replicas {
                self.made += 1;
                let mut machine = new_machine(&set, &format!("m{}", self.made));
                machine.metadata.uid = machine.metadata.name.clone();
                machine.metadata.creation_timestamp = Some(Time(self.now));
                machine.status = Some(Default::default());
                self.members.push(Member::new(machine.into(), None));
            }
            let members = self.members.iter_mut().filter(|it| is_member(it));
            let in_order =
                members.sorted_by_key(|it| (!stage::is_marked(&it.machine), it.node.is_some()));
            for going in in_order.take(count.saturating_sub(replicas)) {
                assert!(
                    stage::is_marked(&going.machine) || going.node.is_none(),
                    "an unmarked Node goes"
                );
                Arc::make_mut(&mut going.machine)
                    .metadata
                    .deletion_timestamp = Some(Time(self.now));
            }
        }
    }

    /// Deleted Machines go, and their pods are made again.
    pub(super) fn drain(&mut self) {
        for gone in self
            .members
            .extract_if(.., |it| it.machine.is_deleting())
            .collect_vec()
        {
            for index in self
                .pods
                .iter()
                .positions(|it| it.model.node() == Some(gone.name()))
                .collect_vec()
            {
                self.set_state(index, PodState::Unschedulable);
            }
        }
    }

    /// A Machine gets its server in one step, and its Node in the next.
    pub(super) fn boot(&mut self) {
        let members = std::mem::take(&mut self.members).into_iter();
        self.members = members.map(|it| self.advanced(it)).collect();
    }

    fn advanced(&self, member: Member) -> Member {
        let (machine, now) = (member.machine.clone(), self.now);
        let is_stuck = machine
            .condition(INSTANCE_READY)
            .is_some_and(|it| !it.is_true());
        if machine.is_deleting() || machine.node_name().is_some() || is_stuck {
            return member;
        }
        if machine.provider_id().is_some() {
            return match &self.guest {
                Some(patch) => Member {
                    node: Some(self.node_of(&machine, patch.clone())),
                    ..member.ready_is("True", 0)
                },
                None => member,
            };
        }
        if self
            .full_zones
            .iter()
            .any(|it| machine.provider_spec().unwrap()["zone"] == *it)
        {
            return member
                .unmet(INSTANCE_READY, "InsufficientResources", "No valid host")
                .failed(0);
        }
        member.with(|it| {
            it.spec.provider_id = Some(format!("fake:///{}", it.name_any()));
            for type_ in [INSTANCE_EXISTS, INSTANCE_READY] {
                condition::set(
                    &mut it.status.as_mut().unwrap().conditions,
                    Condition::yes(type_),
                    now,
                );
            }
        })
    }

    fn node_of(&self, machine: &Machine, patch: Value) -> Arc<Node> {
        let size = self
            .cloud
            .size_of(machine.provider_spec().unwrap())
            .unwrap();
        let mut labels = machine.spec.metadata.labels.clone();
        labels.extend(
            size.zone
                .map(|it| (api::names::NODE_ZONE_LABEL.to_owned(), it)),
        );
        let base = json!({
            "metadata": {"name": machine.name_any(), "labels": labels, "creationTimestamp": self.now},
            "spec": {"providerID": machine.provider_id()},
            "status": {
                "allocatable": {"cpu": size.cpus, "memory": format!("{}Mi", size.memory_mib), "pods": 110},
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": self.now}],
            },
        });
        object(base, patch)
    }

    pub(super) fn edit_node(&mut self, name: &str, patch: Value) {
        let node = &mut self.member(name).node;
        *node = Some(object(json!(node), patch));
    }
}
