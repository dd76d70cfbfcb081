//! Selectors of pods and of Nodes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Matches nothing.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Requirement {
    pub(crate) key: String,
    pub(crate) operator: Operator,
    pub(crate) values: Vec<String>,
}

impl Requirement {
    fn parse(key: &str, operator: &str, values: Option<&Vec<String>>) -> Self {
        Self {
            key: key.into(),
            operator: match operator {
                "In" => Operator::In,
                "NotIn" => Operator::NotIn,
                "Exists" => Operator::Exists,
                "DoesNotExist" => Operator::DoesNotExist,
                "Gt" => Operator::Gt,
                "Lt" => Operator::Lt,
                _ => Operator::Unknown,
            },
            values: values.cloned().unwrap_or_default(),
        }
    }

    pub(crate) fn one_of(key: &str, values: Vec<String>) -> Self {
        Self {
            key: key.into(),
            operator: Operator::In,
            values,
        }
    }

    pub(crate) fn accepts(&self, value: Option<&String>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.contains(value));
        let numbers = || {
            let number = |text: &String| text.parse::<i64>().ok();
            number(value?).zip(number(self.values.first()?))
        };
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
            Operator::Unknown => false,
        }
    }
}

/// Requirements that must all hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Selector(pub(crate) Vec<Requirement>);

impl Selector {
    pub(crate) fn new(selector: &LabelSelector) -> Self {
        let mut all = Self::of_labels(selector.match_labels.as_ref());
        let expressions = selector.match_expressions.iter().flatten();
        all.0.extend(
            expressions.map(|it| Requirement::parse(&it.key, &it.operator, it.values.as_ref())),
        );
        all
    }

    pub(crate) fn of_labels(labels: Option<&Labels>) -> Self {
        let labels = labels.into_iter().flatten();
        Self(
            labels
                .map(|(key, value)| Requirement::one_of(key, vec![value.clone()]))
                .collect(),
        )
    }

    fn of_node(requirements: Option<&Vec<core::NodeSelectorRequirement>>) -> Self {
        let requirements = requirements.into_iter().flatten();
        Self(
            requirements
                .map(|it| Requirement::parse(&it.key, &it.operator, it.values.as_ref()))
                .collect(),
        )
    }

    /// Applies `matchLabelKeys` or `mismatchLabelKeys`. Keys that the pod lacks are ignored.
    pub(crate) fn compare_with(
        &mut self,
        own: &Labels,
        keys: Option<&Vec<String>>,
        operator: Operator,
    ) {
        for key in keys.into_iter().flatten() {
            self.0.extend(own.get(key).map(|value| Requirement {
                key: key.clone(),
                operator,
                values: vec![value.clone()],
            }));
        }
    }

    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|it| it.accepts(labels.get(&it.key)))
    }
}

/// One alternative of a node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeTerm {
    pub(crate) labels: Selector,
    /// `matchFields`, whose only field is the Node's name.
    pub(crate) name: Selector,
}

impl NodeTerm {
    pub(crate) fn new(term: &core::NodeSelectorTerm) -> Self {
        Self {
            labels: Selector::of_node(term.match_expressions.as_ref()),
            name: Selector::of_node(term.match_fields.as_ref()),
        }
    }

    pub(crate) fn all(selector: &core::NodeSelector) -> Vec<Self> {
        selector.node_selector_terms.iter().map(Self::new).collect()
    }

    /// Unlike an empty selector, an empty term matches nothing.
    pub(crate) fn matches(&self, node: &crate::Node) -> bool {
        !(self.labels.0.is_empty() && self.name.0.is_empty())
            && self.labels.matches(&node.labels)
            && self.name.0.iter().all(|it| it.accepts(Some(&node.name)))
    }
}
