//! What `status` has to say. Its JSON form is this, field for field.

use std::collections::HashMap;
use std::sync::Arc;

use api::node_pool::{NODES_READY, OFFERINGS_AVAILABLE, OfferingStatus, READY};
use api::{Machine, MachineSet, NodePool, Phase, condition, names};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};
use operator::fleet::{Member, candidate};
use operator::image::Pin;
use operator::runtime::Key;
use serde::Serialize;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub(super) node_pools: Vec<PoolRow>,
    /// With those of the pools.
    pub(super) machine_sets: Vec<SetRow>,
    /// Those that are in no set.
    pub(super) machines: Vec<MachineRow>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Heading {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) created: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct PoolRow {
    #[serde(flatten)]
    pub(super) heading: Heading,
    pub(super) desired: i32,
    pub(super) ready: i32,
    /// The most Nodes that it may have.
    pub(super) limit: Option<u32>,
    /// Why it cannot work, is short, or cannot have an offering.
    pub(super) problems: Vec<String>,
    pub(super) rollout: Option<String>,
    pub(super) offerings: Vec<OfferingStatus>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SetRow {
    #[serde(flatten)]
    pub(super) heading: Heading,
    /// The name of the pool that controls it.
    pub(super) node_pool: Option<String>,
    pub(super) desired: i32,
    pub(super) available: i32,
    /// The ID of the image that its selector stands for.
    pub(super) image: Option<String>,
    /// Why the set is short.
    pub(super) shortfall: Option<String>,
    /// How far a rolling replacement is.
    pub(super) rollout: Option<String>,
    pub(super) machines: Vec<MachineRow>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct MachineRow {
    #[serde(flatten)]
    pub(super) heading: Heading,
    pub(super) phase: Option<Phase>,
    /// The server's state, in its cloud's words.
    pub(super) server: Option<String>,
    /// The ID of the image that it booted.
    pub(super) image: Option<String>,
    pub(super) node: Option<String>,
    pub(super) reason: Option<String>,
    pub(super) message: Option<String>,
}

impl Report {
    /// `nodes` is `None` if they may not be read.
    pub(super) fn new(
        pools: &[Arc<NodePool>],
        sets: &[Arc<MachineSet>],
        machines: Vec<Arc<Machine>>,
        nodes: Option<Vec<Arc<Node>>>,
    ) -> Self {
        let nodes = nodes.map(|nodes| nodes.into_iter().map(|it| (it.name_any(), it)).collect());
        let mut by_owner = (machines.into_iter())
            .sorted_by_cached_key(|it| Key::of(&**it))
            .map(|it| (owner_uid(&it, sets), MachineRow::new(it, nodes.as_ref())))
            .into_group_map();
        let machine_sets = (sets.iter())
            .sorted_by_cached_key(|it| Key::of(&***it))
            .map(|set| SetRow::new(set, by_owner.remove(&set.uid()).unwrap_or_default()))
            .collect();
        let rest = by_owner.into_values().flatten();
        let machines = rest
            .sorted_by_cached_key(|it| Key::new(&it.heading.namespace, &it.heading.name))
            .collect();
        let pools = pools.iter().sorted_by_cached_key(|it| Key::of(&***it));
        Self {
            node_pools: pools.map(|it| PoolRow::new(it)).collect(),
            machine_sets,
            machines,
        }
    }
}

/// A candidate is shown under its set, which does not own it yet.
fn owner_uid(machine: &Machine, sets: &[Arc<MachineSet>]) -> Option<String> {
    let Some(name) = candidate::set_name(machine) else {
        return machine.controller().map(|owner| owner.uid.clone());
    };
    let key = Key::new(machine.namespace()?, name);
    sets.iter().find(|set| Key::of(&***set) == key)?.uid()
}

impl Heading {
    fn of(object: &impl Resource) -> Self {
        let Key { namespace, name } = Key::of(object);
        Self {
            namespace,
            name,
            created: object.creation_timestamp().map(|time| time.0),
        }
    }
}

impl PoolRow {
    fn new(pool: &NodePool) -> Self {
        let unmet = |type_| pool.condition(type_).filter(|it| !it.is_true());
        let problems = [READY, NODES_READY, OFFERINGS_AVAILABLE].into_iter();
        let status = pool.status.clone().unwrap_or_default();
        let fixed = pool.spec.replicas.and_then(|it| it.try_into().ok());
        Self {
            heading: Heading::of(pool),
            desired: fixed.or(status.replicas).unwrap_or_default(),
            ready: status.ready_replicas.unwrap_or_default(),
            limit: pool.spec.limits.nodes,
            problems: (problems
                .filter_map(|it| unmet(it)?.message.clone())
                .unique())
            .collect(),
            rollout: unmet(condition::UP_TO_DATE).and_then(progress),
            offerings: status.offerings,
        }
    }
}

fn progress(condition: &api::Condition) -> Option<String> {
    let (reason, message) = (condition.reason.as_ref()?, condition.message.as_ref()?);
    Some(format!("{reason}: {message}"))
}

impl SetRow {
    fn new(set: &MachineSet, machines: Vec<MachineRow>) -> Self {
        let unmet = |type_| set.condition(type_).filter(|it| !it.is_true());
        Self {
            heading: Heading::of(set),
            node_pool: api::controller_of(set)
                .filter(|it| it.kind == NodePool::kind(&()))
                .map(|it| it.name.clone()),
            desired: set.spec.replicas.unwrap_or_default(),
            available: set
                .status
                .as_ref()
                .map_or(0, |status| status.available_replicas),
            image: Pin::of(set).map(|pin| pin.image.id),
            shortfall: unmet(condition::MACHINES_READY).and_then(|it| it.message.clone()),
            rollout: unmet(condition::UP_TO_DATE).and_then(progress),
            machines,
        }
    }
}

impl MachineRow {
    fn new(machine: Arc<Machine>, nodes: Option<&HashMap<String, Arc<Node>>>) -> Self {
        let node = machine
            .node_name()
            .and_then(|name| nodes?.get(name))
            .cloned();
        let member = Member::new(machine, node);
        let obstacle = if nodes.is_some() {
            member.obstacle()
        } else {
            member.own_obstacle()
        };
        let machine = &*member.machine;
        Self {
            heading: Heading::of(machine),
            phase: machine.phase(),
            server: machine
                .annotations()
                .get(names::INSTANCE_STATE_ANNOTATION)
                .cloned(),
            image: machine.annotations().get(names::IMAGE_ANNOTATION).cloned(),
            node: machine.node_name().map(str::to_owned),
            message: obstacle.as_ref().map(ToString::to_string),
            reason: obstacle.map(|it| it.reason),
        }
    }
}
