//! What a pod demands of other pods.

use k8s_openapi::api::core::v1 as core;

use super::shape::Source;
use crate::Labels;
use crate::selector::{Operator, Selector};

/// A pod, as selectors see it.
#[derive(Clone, Copy)]
pub(crate) struct Identity<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) namespace_labels: &'a Labels,
    pub(crate) labels: &'a Labels,
}

/// A required term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodTerm {
    pub(crate) key: String,
    /// None matches no pod.
    pub(crate) selector: Option<Selector>,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
}

impl PodTerm {
    pub(super) fn new(
        term: &core::PodAffinityTerm,
        namespace: &str,
        labels: &Labels,
        source: Source,
    ) -> Self {
        let mut selector = term.label_selector.as_ref().map(Selector::new);
        // For a real pod the API server has done this, with the labels that it had then.
        if let (Some(selector), Source::Template) = (&mut selector, source) {
            selector.compare_with(labels, term.match_label_keys.as_ref(), Operator::In);
            selector.compare_with(labels, term.mismatch_label_keys.as_ref(), Operator::NotIn);
        }
        let mut namespaces = term.namespaces.clone().unwrap_or_default();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(namespace.into());
        }
        Self {
            key: term.topology_key.clone(),
            selector,
            namespaces,
            namespace_selector: term.namespace_selector.as_ref().map(Selector::new),
        }
    }

    pub(crate) fn matches(&self, pod: Identity) -> bool {
        let selects = |selector: &Option<Selector>, labels| {
            selector.as_ref().is_some_and(|it| it.matches(labels))
        };
        (self.namespaces.iter().any(|it| it == pod.namespace)
            || selects(&self.namespace_selector, pod.namespace_labels))
            && selects(&self.selector, pod.labels)
    }
}

/// A topology spread constraint with `DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spread {
    pub(crate) key: String,
    /// None matches no pod. Here, so does an empty selector.
    pub(crate) selector: Option<Selector>,
    pub(crate) max_skew: u32,
    pub(crate) min_domains: u32,
    pub(crate) honours_affinity: bool,
    pub(crate) honours_taints: bool,
}

impl Spread {
    /// None for a constraint that is only a preference.
    pub(super) fn new(
        constraint: &core::TopologySpreadConstraint,
        labels: &Labels,
    ) -> Option<Self> {
        if constraint.when_unsatisfiable != "DoNotSchedule" {
            return None;
        }
        let mut selector = constraint.label_selector.as_ref().map(Selector::new);
        if let Some(selector) = &mut selector {
            selector.compare_with(labels, constraint.match_label_keys.as_ref(), Operator::In);
        }
        Some(Self {
            key: constraint.topology_key.clone(),
            selector: selector.filter(|it| !it.0.is_empty()),
            max_skew: constraint.max_skew.max(1).unsigned_abs(),
            min_domains: constraint.min_domains.unwrap_or(1).max(1).unsigned_abs(),
            honours_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
        })
    }
}
