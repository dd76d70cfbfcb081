//! Nodes, their taints, and what tolerates those.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::storage::v1::CSINode;

use crate::{Labels, OfferingId, Resources, resources};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// Includes `pods`.
    pub allocatable: Resources,
    /// By CSI driver. A driver that is missing has no limit.
    pub attach_limits: BTreeMap<String, u64>,
    pub state: NodeState,
    /// None for a Node of no pool.
    pub offering: Option<OfferingId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeState {
    #[default]
    Ready,
    /// Its Machine is booting. Pods may be planned on it.
    Coming,
    /// It keeps its pods, and takes no more.
    Unready,
    /// Its movable pods need room elsewhere.
    Departing,
}

impl Node {
    /// Ready or unready, and of no pool.
    pub fn new(node: &core::Node) -> Self {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let taints = spec.and_then(|it| it.taints.as_ref()).into_iter().flatten();
        let mut taints: Vec<_> = taints.map(Taint::from).collect();
        // The scheduler reads the field, and does not wait for the taint that follows it.
        if spec.is_some_and(|it| it.unschedulable == Some(true)) {
            taints.push(Taint {
                key: CORDON_TAINT.into(),
                value: String::new(),
                effect: "NoSchedule".into(),
            });
        }
        let mut conditions = status
            .and_then(|it| it.conditions.as_ref())
            .into_iter()
            .flatten();
        let is_ready = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
        let allocatable = status
            .and_then(|it| it.allocatable.as_ref())
            .into_iter()
            .flatten();
        Self {
            name: node.metadata.name.clone().unwrap_or_default(),
            labels: node.metadata.labels.clone().unwrap_or_default(),
            taints,
            allocatable: allocatable
                .filter_map(|(name, it)| Some((name, resources::parse(name, &it.0)?)))
                .collect(),
            attach_limits: BTreeMap::new(),
            state: if is_ready {
                NodeState::Ready
            } else {
                NodeState::Unready
            },
            offering: None,
        }
    }

    #[must_use]
    pub fn with_attach_limits(mut self, csi_node: &CSINode) -> Self {
        for driver in &csi_node.spec.drivers {
            if let Some(count) = driver.allocatable.as_ref().and_then(|it| it.count) {
                self.attach_limits
                    .insert(driver.name.clone(), count.try_into().unwrap_or(0));
            }
        }
        self
    }

    pub(crate) fn pool(&self) -> Option<&str> {
        self.offering.as_ref().map(|it| it.pool.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    pub(crate) fn is_preference(&self) -> bool {
        self.effect == "PreferNoSchedule"
    }
}

impl From<&core::Taint> for Taint {
    fn from(taint: &core::Taint) -> Self {
        Self {
            key: taint.key.clone(),
            value: taint.value.clone().unwrap_or_default(),
            effect: taint.effect.clone(),
        }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// A part that is `None` matches anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Toleration {
    key: Option<String>,
    value: Option<String>,
    effect: Option<String>,
}

impl Toleration {
    /// None for an operator other than `Equal` and `Exists`.
    pub(crate) fn new(toleration: &core::Toleration) -> Option<Self> {
        let stated = |part: &Option<String>| part.clone().filter(|it| !it.is_empty());
        Some(Self {
            key: stated(&toleration.key),
            value: match stated(&toleration.operator).as_deref() {
                None | Some("Equal") => Some(toleration.value.clone().unwrap_or_default()),
                Some("Exists") => None,
                Some(_) => return None,
            },
            effect: stated(&toleration.effect),
        })
    }

    pub(crate) fn of(taint: &Taint) -> Self {
        Self {
            key: Some(taint.key.clone()),
            value: Some(taint.value.clone()),
            effect: Some(taint.effect.clone()),
        }
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        let agrees = |own: &Option<String>, its| own.as_ref().is_none_or(|own| own == its);
        agrees(&self.key, &taint.key)
            && agrees(&self.value, &taint.value)
            && agrees(&self.effect, &taint.effect)
    }
}
