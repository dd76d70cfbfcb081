//! The labels, annotations and taints that a template wants on its Nodes.

use std::collections::{BTreeMap, BTreeSet};

use api::{MachineSet, MachineSpec};
use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::change::{Change, Method};
use super::gate;
use crate::fleet::{self, Member};
use crate::node;

pub(super) const ANNOTATION: &str = "machinewright/rollout-node-metadata";

const LABELS: &str = "spec.metadata.labels";
const ANNOTATIONS: &str = "spec.metadata.annotations";
const TAINTS: &str = "spec.taints";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeMetadata {
    /// The keys that the template has or had. Any other on a Machine is somebody else's, and stays.
    keys: BTreeSet<String>,
    /// The fingerprint of a template whose differences release 4a32448 had ignored. An upgrade must
    /// change no Node, so they wait for the next edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    ignored_template: Option<u32>,
}

impl NodeMetadata {
    /// `machines` are the set's.
    pub(super) fn of(set: &MachineSet, machines: &[&Member]) -> Self {
        let (template, fingerprint) = (&set.spec.template.spec, fleet::template_fingerprint(set));
        let mut record: Self = fleet::stored(set, ANNOTATION).unwrap_or_default();
        if !record.keys.is_empty() {
            let present = machines
                .iter()
                .flat_map(|it| entries(&it.machine.spec).into_keys());
            record.keys = present.filter(|key| record.keys.contains(key)).collect();
        }
        record.keys.extend(entries(template).into_keys());
        record.ignored_template.take_if(|it| *it != fingerprint);
        let differs = |it: &&Member| record.change(&it.machine.spec, template).is_some();
        if gate::is_from_an_earlier_release(set) && machines.iter().any(differs) {
            record.ignored_template = Some(fingerprint);
        }
        record
    }

    /// The value of [`ANNOTATION`].
    pub(super) fn annotation(&self) -> Option<String> {
        (*self != Self::default()).then(|| serde_json::json!(self).to_string())
    }

    pub(super) fn change(&self, spec: &MachineSpec, template: &MachineSpec) -> Option<Change> {
        if self.ignored_template.is_some() {
            return None;
        }
        let (present, wanted) = (entries(spec), entries(template));
        let evicts = |key: &String| {
            let mut taints = template.taints.iter();
            taints.any(|it| it.effect == "NoExecute" && taint_key(it) == *key)
        };
        let differing = (self.keys.iter()).filter(|key| present.get(*key) != wanted.get(*key));
        // A taint that evicts would ignore disruption budgets, which a drain respects.
        Change::sum(differing.map(|key| match evicts(key) {
            true => Change::new(Method::Replace, key),
            false => Change::new(Method::InPlace, key),
        }))
    }

    /// The taints with the `withheld` keys stay as they are.
    pub(super) fn apply(
        &self,
        spec: &mut MachineSpec,
        template: &MachineSpec,
        withheld: &[String],
    ) {
        if self.ignored_template.is_some() {
            return;
        }
        let (present, wanted) = (&mut spec.metadata, &template.metadata);
        for (field, present, wanted) in [
            (LABELS, &mut present.labels, &wanted.labels),
            (ANNOTATIONS, &mut present.annotations, &wanted.annotations),
        ] {
            present.retain(|name, _| !self.keys.contains(&key(field, name)));
            present.extend(wanted.clone());
        }
        let follows = |it: &Taint| !withheld.contains(&taint_key(it));
        (spec.taints).retain(|it| !self.keys.contains(&taint_key(it)) || !follows(it));
        (spec.taints).extend(template.taints.iter().filter(|it| follows(it)).cloned());
    }
}

/// Whether the Node has its Machine's labels and taints. It asks no more than OpenShift's node link
/// does, which never changes the value of a taint.
pub(super) fn is_on_node(member: &Member) -> bool {
    let spec = &member.machine.spec;
    member.node.as_ref().is_some_and(|node| {
        let has_taint = |wanted: &Taint| {
            let mut present = node::taints(node).iter();
            present.any(|it| it.key == wanted.key && it.effect == wanted.effect)
        };
        let mut labels = spec.metadata.labels.iter();
        labels.all(|(name, value)| node.labels().get(name) == Some(value))
            && spec.taints.iter().all(has_taint)
    })
}

fn entries(spec: &MachineSpec) -> BTreeMap<String, &str> {
    let maps = [
        (LABELS, &spec.metadata.labels),
        (ANNOTATIONS, &spec.metadata.annotations),
    ];
    let named = maps.into_iter().flat_map(|(field, map)| {
        map.iter()
            .map(move |(name, value)| (key(field, name), value.as_str()))
    });
    let taints = (spec.taints.iter()).map(|it| (taint_key(it), it.value.as_deref().unwrap_or("")));
    named.chain(taints).collect()
}

fn key(field: &str, name: &str) -> String {
    format!("{field}.{name}")
}

fn taint_key(taint: &Taint) -> String {
    key(TAINTS, &format!("{}:{}", taint.key, taint.effect))
}
