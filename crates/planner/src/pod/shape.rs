//! What a pod demands of its Node.

use k8s_openapi::api::core::v1 as core;

use super::requests::{self, is_sidecar};
use super::terms::{PodTerm, Spread};
use crate::node::Toleration;
use crate::resources::{CPU, MEMORY};
use crate::selector::{NodeTerm, Selector};
use crate::{Headroom, Labels, Node, Pool, Resources, Taint, Unmodelled};

/// Each costs memory for every Node, and anybody can write a pod.
const MOST_TERMS: usize = 32;

/// The replicas of a workload have the same shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub requests: Resources,
    pub priority: i32,
    node_selector: Selector,
    node_affinity: Option<Vec<NodeTerm>>,
    /// With their weights.
    preferences: Vec<(i32, NodeTerm)>,
    tolerations: Vec<Toleration>,
    pub(crate) host_ports: Vec<HostPort>,
    pub(crate) affinity: Vec<PodTerm>,
    pub(crate) anti_affinity: Vec<PodTerm>,
    pub(crate) spreads: Vec<Spread>,
    pub(crate) unmodelled: Option<Unmodelled>,
}

/// A template has not been through the API server's defaulting.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Pod(Option<&'a core::PodStatus>),
    Template,
}

impl Shape {
    pub(super) fn new(
        namespace: &str,
        labels: &Labels,
        spec: &core::PodSpec,
        source: Source,
    ) -> Self {
        let affinity = spec.affinity.as_ref();
        let nodes = affinity.and_then(|it| it.node_affinity.as_ref());
        let required = nodes.and_then(|it| {
            it.required_during_scheduling_ignored_during_execution
                .as_ref()
        });
        let preferred = nodes.and_then(|it| {
            it.preferred_during_scheduling_ignored_during_execution
                .as_ref()
        });
        let together = affinity.and_then(|it| it.pod_affinity.as_ref());
        let apart = affinity.and_then(|it| it.pod_anti_affinity.as_ref());
        let terms = |terms: Option<&Vec<core::PodAffinityTerm>>| {
            let terms = terms.into_iter().flatten();
            terms
                .map(|term| PodTerm::new(term, namespace, labels, source))
                .collect()
        };
        let spreads = spec.topology_spread_constraints.iter().flatten();
        let (requests, bad_quantity) = match requests::of_pod(spec, source) {
            Ok(requests) => (requests, None),
            Err(error) => (Resources::default(), Some(Unmodelled::Quantity(error))),
        };
        let shape = Self {
            requests,
            priority: spec.priority.unwrap_or(0),
            node_selector: Selector::of_labels(spec.node_selector.as_ref()),
            node_affinity: required.map(NodeTerm::all),
            preferences: preferred
                .into_iter()
                .flatten()
                .map(|it| (it.weight, NodeTerm::new(&it.preference)))
                .collect(),
            tolerations: spec
                .tolerations
                .iter()
                .flatten()
                .filter_map(Toleration::new)
                .collect(),
            host_ports: host_ports(spec),
            affinity: terms(together.and_then(|it| {
                it.required_during_scheduling_ignored_during_execution
                    .as_ref()
            })),
            anti_affinity: terms(apart.and_then(|it| {
                it.required_during_scheduling_ignored_during_execution
                    .as_ref()
            })),
            spreads: spreads.filter_map(|it| Spread::new(it, labels)).collect(),
            unmodelled: bad_quantity.or_else(|| unmodelled(spec)),
        };
        let terms = shape.affinity.len() + shape.anti_affinity.len() + shape.spreads.len();
        if terms.max(shape.requests.iter().count()) <= MOST_TERMS {
            return shape;
        }
        let keep = |kept: Resources, name| kept.with(name, shape.requests.get(name));
        Self {
            requests: [CPU, MEMORY].into_iter().fold(Resources::default(), keep),
            unmodelled: Some(Unmodelled::TooLarge(MOST_TERMS)),
            ..Self::default()
        }
    }

    pub(crate) fn of_headroom(headroom: &Headroom, pool: &Pool) -> Self {
        let mut tolerations = Vec::new();
        for taint in pool.offerings.iter().flat_map(|it| &it.node.taints) {
            let toleration = Toleration::of(taint);
            if !tolerations.contains(&toleration) {
                tolerations.push(toleration);
            }
        }
        Self {
            requests: headroom.requests.clone(),
            priority: i32::MIN,
            tolerations,
            ..Self::default()
        }
    }

    /// Whether the node selector and the required node affinity match.
    pub(crate) fn selects(&self, node: &Node) -> bool {
        self.node_selector.matches(&node.labels)
            && self
                .node_affinity
                .as_ref()
                .is_none_or(|terms| terms.iter().any(|it| it.matches(node)))
    }

    /// A taint that keeps the pod off the Node.
    pub(crate) fn barring_taint<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        node.taints
            .iter()
            .find(|it| !it.is_preference() && !self.tolerates(it))
    }

    /// Greater for a Node that the pod prefers. The scheduler weighs taints above node affinity.
    pub(crate) fn preference(&self, node: &Node) -> (i64, i64) {
        let disliked = node.taints.iter().filter(|it| !self.tolerates(it));
        let liked = self
            .preferences
            .iter()
            .filter(|(_, term)| term.matches(node));
        (
            disliked.map(|_| -1).sum(),
            liked.map(|(weight, _)| i64::from(*weight)).sum(),
        )
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|it| it.tolerates(taint))
    }
}

fn unmodelled(spec: &core::PodSpec) -> Option<Unmodelled> {
    if let Some(claim) = spec.resource_claims.iter().flatten().next() {
        return Some(Unmodelled::ResourceClaim(claim.name.clone()));
    }
    if let Some(name) = &spec.scheduler_name
        && !["", "default-scheduler"].contains(&name.as_str())
    {
        return Some(Unmodelled::Scheduler(name.clone()));
    }
    if let Some(odd) = spec
        .tolerations
        .iter()
        .flatten()
        .find(|it| Toleration::new(it).is_none())
    {
        return Some(Unmodelled::Toleration(
            odd.operator.clone().unwrap_or_default(),
        ));
    }
    // The scheduler has rules of its own for the disks that a pod names without a claim.
    let disk = spec.volumes.iter().flatten().find(|it| {
        it.iscsi.is_some()
            || it.rbd.is_some()
            || it.cinder.is_some()
            || it.aws_elastic_block_store.is_some()
            || it.azure_disk.is_some()
            || it.gce_persistent_disk.is_some()
    });
    disk.map(|it| Unmodelled::InlineDisk(it.name.clone()))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    pub(crate) number: i32,
    protocol: String,
    /// None for every address.
    address: Option<String>,
}

impl HostPort {
    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        self.number == other.number
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

fn host_ports(spec: &core::PodSpec) -> Vec<HostPort> {
    let sidecars = spec
        .init_containers
        .iter()
        .flatten()
        .filter(|it| is_sidecar(it));
    let ports = sidecars
        .chain(&spec.containers)
        .flat_map(|it| it.ports.iter().flatten());
    ports
        .filter_map(|port| {
            let number = match port.host_port {
                Some(number @ 1..) => number,
                _ if spec.host_network == Some(true) => port.container_port,
                _ => return None,
            };
            Some(HostPort {
                number,
                protocol: port
                    .protocol
                    .clone()
                    .filter(|it| !it.is_empty())
                    .unwrap_or_else(|| "TCP".into()),
                address: port
                    .host_ip
                    .clone()
                    .filter(|it| !["", "0.0.0.0"].contains(&it.as_str())),
            })
        })
        .collect()
}
