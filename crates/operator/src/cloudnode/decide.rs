//! What becomes of a Node, given what the cloud said. No I/O.

use api::labels;
use api::names::UNINITIALIZED_TAINT;
use cloud::{Error, Lookup, NodeInstance, Result};
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;

use super::addresses;
use crate::node;

pub(super) const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
/// The project or account in which the instance was last found. Absence counts only there.
pub(super) const SEEN_IN: &str = "machinewright/seen-in";

pub(super) struct Facts {
    pub lookup: Lookup,
    /// From DNS.
    pub host_names: Vec<String>,
    pub has_machine: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Write(Box<Node>),
    Delete,
}

pub(super) fn decide(node: &Node, facts: &Facts) -> Result<Step> {
    let instance = match &facts.lookup {
        Lookup::Found(instance) => instance,
        Lookup::Missing { searched, named } => {
            return missing(node, searched, named.as_deref());
        }
    };
    let mut new = node.clone();
    if wants_addresses(node) {
        // The kubelet asks for a certificate for each, and a Machine vouches for its own name only.
        let own_name = [node.name_any()];
        let host_names: &[_] = if facts.has_machine {
            &own_name
        } else {
            &facts.host_names
        };
        addresses::set(&mut new, &instance.addresses, host_names)?;
    }
    if is_uninitialized(node) {
        initialize(&mut new, instance);
    }
    if node::provider_id(&new).is_some() {
        new.annotations_mut()
            .insert(SEEN_IN.into(), instance.place.clone());
    }
    if !is_ready(node) && instance.is_shut_down.clone()? && !has_taint(node, SHUTDOWN) {
        let taint = Taint {
            key: SHUTDOWN.into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        };
        new.spec
            .get_or_insert_default()
            .taints
            .get_or_insert_default()
            .push(taint);
    }
    Ok(Step::Write(Box::new(new)))
}

fn missing(node: &Node, searched: &[String], named: Option<&str>) -> Result<Step> {
    if is_ready(node) {
        return Err(Error::waiting(
            "the Node is Ready, but the credentials show no instance for it",
        ));
    }
    let home = seen_in(node).or(named);
    let is_definite = home.is_some_and(|home| searched.iter().any(|place| place == home));
    is_definite.then_some(Step::Delete).ok_or_else(|| {
        Error::waiting(
            "the credentials show no instance for this Node, but may be for the wrong project; \
             restore the right ones, or delete the Node if its instance is gone",
        )
    })
}

fn initialize(node: &mut Node, instance: &NodeInstance) {
    if node::provider_id(node).is_none() {
        node.spec.get_or_insert_default().provider_id = Some(instance.provider_id.clone());
    }
    for (keys, value) in [
        (
            [
                "node.kubernetes.io/instance-type",
                "beta.kubernetes.io/instance-type",
            ],
            &instance.instance_type,
        ),
        (
            [
                "topology.kubernetes.io/zone",
                "failure-domain.beta.kubernetes.io/zone",
            ],
            &instance.zone,
        ),
        (
            [
                "topology.kubernetes.io/region",
                "failure-domain.beta.kubernetes.io/region",
            ],
            &instance.region,
        ),
    ] {
        let value = labels::value(value);
        if !value.is_empty() {
            node.labels_mut()
                .extend(keys.map(|key| (key.into(), value.clone())));
        }
    }
    remove_taint(node, UNINITIALIZED_TAINT);
}

pub(super) fn without_stale_taint(node: &Node) -> Node {
    let mut new = node.clone();
    if is_ready(node) {
        remove_taint(&mut new, SHUTDOWN);
    }
    new
}

/// Whether a change bears on this controller.
pub(super) fn differ(old: &Node, new: &Node) -> bool {
    let chosen_by_others = |node: &Node| {
        let mut annotations = node.annotations().clone();
        annotations.remove(SEEN_IN);
        (node.uid(), node.labels().clone(), annotations)
    };
    is_ready(old) != is_ready(new)
        || old.spec != new.spec
        || chosen_by_others(old) != chosen_by_others(new)
}

/// A Node that is down keeps its last addresses, and costs no DNS look-ups.
pub(super) fn wants_addresses(node: &Node) -> bool {
    is_uninitialized(node) || is_ready(node)
}

fn seen_in(node: &Node) -> Option<&str> {
    node.annotations().get(SEEN_IN).map(String::as_str)
}

pub(super) fn is_ready(node: &Node) -> bool {
    node::condition(node, "Ready").is_some_and(|ready| ready.status == "True")
}

pub(super) fn is_uninitialized(node: &Node) -> bool {
    has_taint(node, UNINITIALIZED_TAINT)
}

fn has_taint(node: &Node, key: &str) -> bool {
    node::taints(node).iter().any(|taint| taint.key == key)
}

fn remove_taint(node: &mut Node, key: &str) {
    if let Some(taints) = node.spec.as_mut().and_then(|spec| spec.taints.as_mut()) {
        taints.retain(|taint| taint.key != key);
    }
}
