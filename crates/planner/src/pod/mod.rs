//! Pods, reduced to what bears on scheduling.

mod requests;
mod shape;
pub(crate) mod terms;

use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use k8s_openapi::api::{apps::v1 as apps, core::v1 as core};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use self::shape::Shape;
use self::shape::Source;
use crate::Labels;

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub id: PodId,
    pub labels: Arc<Labels>,
    pub shape: Arc<Shape>,
    /// The names of its PersistentVolumeClaims, those of ephemeral volumes included.
    pub claims: Vec<String>,
    pub state: PodState,
    pub owner: Owner,
    pub is_terminating: bool,
    /// An annotation says that it must not be moved.
    pub do_not_disrupt: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for PodId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodState {
    /// It is gated, or the scheduler has not tried it yet.
    Waiting,
    Unschedulable,
    Nominated(String),
    Bound(String),
    Finished,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    None,
    Controller,
    DaemonSet(String),
    /// It is a static pod.
    Node,
}

impl Pod {
    pub fn new(pod: &core::Pod, interner: &mut Interner) -> Self {
        let (meta, no_spec) = (&pod.metadata, core::PodSpec::default());
        let spec = pod.spec.as_ref().unwrap_or(&no_spec);
        let source = Source::Pod(pod.status.as_ref());
        Self {
            state: state(spec, pod.status.as_ref()),
            owner: owner(meta),
            is_terminating: meta.deletion_timestamp.is_some(),
            ..Self::build(id(meta), meta, spec, source, interner)
        }
    }

    /// The unschedulable pod that a controller would make of the template.
    pub fn from_template(
        id: PodId,
        template: &core::PodTemplateSpec,
        interner: &mut Interner,
    ) -> Self {
        let (no_meta, no_spec) = Default::default();
        let meta = template.metadata.as_ref().unwrap_or(&no_meta);
        let spec = template.spec.as_ref().unwrap_or(&no_spec);
        Self::build(id, meta, spec, Source::Template, interner)
    }

    fn build(
        id: PodId,
        meta: &ObjectMeta,
        spec: &core::PodSpec,
        source: Source,
        interner: &mut Interner,
    ) -> Self {
        let labels = meta.labels.clone().unwrap_or_default();
        let shape = Shape::new(&id.namespace, &labels, spec, source);
        let claims = spec.volumes.iter().flatten().filter_map(|volume| {
            match (&volume.persistent_volume_claim, &volume.ephemeral, source) {
                (Some(claim), ..) => Some(claim.claim_name.clone()),
                (_, Some(_), Source::Pod(_)) => Some(format!("{}-{}", id.name, volume.name)),
                _ => None,
            }
        });
        let says =
            |key, value| annotation(meta, key).is_some_and(|it| it.eq_ignore_ascii_case(value));
        Self {
            labels: interner.labels.share(labels),
            shape: interner.shapes.share(shape),
            claims: claims.collect(),
            id,
            state: PodState::Unschedulable,
            owner: Owner::Controller,
            is_terminating: false,
            do_not_disrupt: says("karpenter.sh/do-not-disrupt", "true")
                || says("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        }
    }

    /// The Node that it is bound to.
    pub fn node(&self) -> Option<&str> {
        match &self.state {
            PodState::Bound(node) => Some(node),
            _ => None,
        }
    }

    /// Whether a drain would evict it.
    pub fn is_movable(&self) -> bool {
        self.state != PodState::Finished
            && !self.is_terminating
            && matches!(self.owner, Owner::None | Owner::Controller)
    }
}

fn id(meta: &ObjectMeta) -> PodId {
    PodId {
        namespace: meta.namespace.clone().unwrap_or_else(|| "default".into()),
        name: meta.name.clone().unwrap_or_default(),
    }
}

fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a String> {
    meta.annotations.as_ref()?.get(key)
}

fn state(spec: &core::PodSpec, status: Option<&core::PodStatus>) -> PodState {
    let stated = |name: Option<&String>| name.filter(|it| !it.is_empty()).cloned();
    let phase = status.and_then(|it| it.phase.as_deref());
    let mut conditions = status
        .and_then(|it| it.conditions.as_ref())
        .into_iter()
        .flatten();
    if matches!(phase, Some("Succeeded" | "Failed")) {
        PodState::Finished
    } else if let Some(node) = stated(spec.node_name.as_ref()) {
        PodState::Bound(node)
    } else if let Some(node) = stated(status.and_then(|it| it.nominated_node_name.as_ref())) {
        PodState::Nominated(node)
    } else if conditions.any(|it| {
        it.type_ == "PodScheduled"
            && it.status == "False"
            && it.reason.as_deref() == Some("Unschedulable")
    }) {
        PodState::Unschedulable
    } else {
        PodState::Waiting
    }
}

fn owner(meta: &ObjectMeta) -> Owner {
    let mut owners = meta.owner_references.iter().flatten();
    match owners.find(|it| it.controller == Some(true)) {
        _ if annotation(meta, "kubernetes.io/config.mirror").is_some() => Owner::Node,
        Some(owner) if owner.kind == "DaemonSet" => Owner::DaemonSet(owner.name.clone()),
        Some(owner) if owner.kind == "Node" => Owner::Node,
        Some(_) => Owner::Controller,
        None => Owner::None,
    }
}

/// The pod that a DaemonSet puts on each Node that suits it.
#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet(pub(crate) Pod);

impl DaemonSet {
    pub fn new(set: &apps::DaemonSet) -> Self {
        let no_template = core::PodTemplateSpec::default();
        let template = set.spec.as_ref().map_or(&no_template, |it| &it.template);
        let id = id(&set.metadata);
        Self(Pod {
            owner: Owner::DaemonSet(id.name.clone()),
            ..Pod::from_template(id, template, &mut Interner::default())
        })
    }
}

/// Lets equal pods share their labels and shapes.
#[derive(Debug, Default)]
pub struct Interner {
    labels: Shared<Labels>,
    shapes: Shared<Shape>,
}

#[derive(Debug, Default)]
struct Shared<T> {
    values: HashSet<Arc<T>>,
    /// How many were in use when the unused ones were last dropped.
    used: usize,
}

impl<T: Eq + Hash> Shared<T> {
    fn share(&mut self, value: T) -> Arc<T> {
        if let Some(shared) = self.values.get(&value) {
            return shared.clone();
        }
        if self.values.len() > 2 * self.used {
            self.values.retain(|it| Arc::strong_count(it) > 1);
            self.used = self.values.len();
        }
        let shared = Arc::new(value);
        self.values.insert(shared.clone());
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_shared_and_unused_ones_dropped() {
        let mut shared = Shared::default();
        let kept = shared.share(0);
        for value in 1..1000 {
            shared.share(value);
        }
        assert!(Arc::ptr_eq(&kept, &shared.share(0)));
        assert!(shared.values.len() <= 3);
    }
}
