//! The scheduler's filters once more, slow and plain, for the pods that the generator makes. It
//! shares no code with the planner.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::fixtures::*;
use planner::{Node, NodeState, PodId};

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn id(pod: &Value) -> PodId {
    let text = |key| pod["metadata"][key].as_str().unwrap().into();
    PodId {
        namespace: text("namespace"),
        name: text("name"),
    }
}

/// In cores, GiB or pieces.
pub(crate) fn request(pod: &Value, name: &str) -> f64 {
    let number = |it: &Value| {
        it[name]
            .as_str()
            .map(|it| it.trim_end_matches("Gi").parse::<f64>().unwrap())
    };
    let of = |it: &Value| number(&it["resources"]["requests"]);
    let spec = &pod["spec"];
    let (mut sidecars, mut peak) = (0.0, 0.0_f64);
    for container in items(&spec["initContainers"]) {
        peak = peak.max(sidecars + of(container).unwrap_or(0.0));
        if container["restartPolicy"] == "Always" {
            sidecars += of(container).unwrap_or(0.0);
        }
    }
    let containers = peak.max(sidecars + of(&spec["containers"][0]).unwrap_or(0.0));
    of(spec).unwrap_or(containers) + number(&spec["overhead"]).unwrap_or(0.0)
}

fn selects(spec: &Value, node: &Node) -> bool {
    let term_matches = |term: &Value| {
        let rule = &term["matchExpressions"][0];
        let (own, given) = (
            &node.labels[rule["key"].as_str().unwrap()],
            rule["values"][0].as_str().unwrap(),
        );
        match rule["operator"].as_str().unwrap() {
            "In" => own == given,
            "NotIn" => own != given,
            _ => own.parse::<u32>().unwrap() > given.parse().unwrap(),
        }
    };
    let terms = items(&spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    let mut selector = spec["nodeSelector"].as_object().into_iter().flatten();
    selector.all(|(key, value)| *value == node.labels[key])
        && (terms.is_empty() || terms.iter().any(term_matches))
}

fn tolerates(spec: &Value, node: &Node) -> bool {
    node.taints.iter().all(|taint| {
        items(&spec["tolerations"]).iter().any(|it| {
            (it["key"].is_null() || it["key"] == taint.key)
                && (it["operator"] == "Exists" || it["value"] == taint.value)
        })
    })
}

/// The pods that DaemonSets put on the Node.
pub(crate) fn daemons(world: &World, node: &Node) -> Vec<Value> {
    let templates = world.daemon_sets.iter().map(|it| &it["spec"]["template"]);
    templates
        .filter(|it| selects(&it["spec"], node) && tolerates(&it["spec"], node))
        .cloned()
        .collect()
}

fn has_room(world: &World, pod: &Value, node: &Node) -> bool {
    let daemons = daemons(world, node);
    let others = world
        .pods
        .iter()
        .filter(|it| it["spec"]["nodeName"] == node.name);
    let others: Vec<_> = others.chain(&daemons).collect();
    let all = || others.iter().copied().chain([pod]);
    let port = |pod: &Value| {
        items(&pod["spec"]["containers"][0]["ports"])
            .first()
            .map(|it| it["protocol"] == "UDP")
    };
    let fits = |(name, unit): (&str, u64)| {
        all().map(|it| request(it, name)).sum::<f64>() * unit as f64
            <= node.allocatable.get(name) as f64
    };
    [("cpu", 1000), ("memory", 1 << 30), (GPU, 1)]
        .into_iter()
        .all(fits)
        && all().count() as u64 <= node.allocatable.get("pods")
        && all()
            .map(|it| items(&it["spec"]["volumes"]).len() as u64)
            .sum::<u64>()
            <= node.attach_limits[DRIVER]
        && (port(pod).is_none() || others.iter().all(|it| port(it) != port(pod)))
}

fn reaches_volumes(world: &World, pod: &Value, node: &Node) -> bool {
    items(&pod["spec"]["volumes"]).iter().all(|mount| {
        let is_volume = |it: &&Value| it["kind"] == "PersistentVolume" && it["metadata"]["name"] == mount["name"];
        let zones = match world.storage.iter().find(is_volume) {
            Some(volume) => &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"],
            None => &world.storage[0]["allowedTopologies"][0]["matchLabelExpressions"],
        };
        items(&zones[0]["values"]).contains(&json!(node.labels[ZONE]))
    })
}

/// Whether a term of `owner` means `other`.
fn means(term: &Value, owner: &Value, other: &Value) -> bool {
    let namespace = &other["metadata"]["namespace"];
    let in_namespace = match (
        &term["namespaces"],
        &term["namespaceSelector"]["matchLabels"]["team"],
    ) {
        (Value::Array(names), _) => names.contains(namespace),
        (_, Value::String(team)) => World::TEAMS.contains(&(namespace.as_str().unwrap(), team)),
        _ => *namespace == owner["metadata"]["namespace"],
    };
    let label = |pod: &Value, key: &Value| pod["metadata"]["labels"][key.as_str().unwrap()].clone();
    in_namespace
        && other["metadata"]["labels"]["app"] == term["labelSelector"]["matchLabels"]["app"]
        && items(&term["matchLabelKeys"])
            .iter()
            .all(|key| label(owner, key) == label(other, key))
}

fn suits_other_pods(world: &World, pod: &Value, node: &Node) -> bool {
    let nodes = || {
        world
            .nodes
            .iter()
            .filter(|it| it.state != NodeState::Departing)
    };
    let bound = world.pods.iter().filter_map(|other| {
        Some((
            other,
            nodes().find(|it| other["spec"]["nodeName"] == it.name)?,
        ))
    });
    let bound: Vec<_> = bound.collect();
    let domain =
        |term: &Value, node: &Node| node.labels[term["topologyKey"].as_str().unwrap()].clone();
    let is_near = |term, host| domain(term, host) == domain(term, node);
    let terms = |pod, kind| {
        items(
            Value::pointer(pod, &format!("/spec/affinity/{kind}/{REQUIRED}"))
                .unwrap_or(&Value::Null),
        )
    };
    let repels = |owner, other, host| {
        terms(owner, "podAntiAffinity")
            .iter()
            .any(|it| means(it, owner, other) && is_near(it, host))
    };

    let is_apart = bound
        .iter()
        .all(|&(other, host)| !repels(pod, other, host) && !repels(other, pod, host));
    let is_beside = terms(pod, "podAffinity").iter().all(|term| {
        let meant: Vec<_> = bound
            .iter()
            .filter(|(other, _)| means(term, pod, other))
            .collect();
        meant.iter().any(|(_, host)| is_near(term, host))
            || (meant.is_empty() && means(term, pod, pod))
    });
    let is_spread = items(&pod["spec"]["topologySpreadConstraints"])
        .iter()
        .all(|rule| {
            let mut counts = BTreeMap::new();
            for it in nodes() {
                if (rule["nodeAffinityPolicy"] == "Ignore" || selects(&pod["spec"], it))
                    && (rule["nodeTaintsPolicy"] == "Ignore" || tolerates(&pod["spec"], it))
                {
                    let here = bound
                        .iter()
                        .filter(|(other, host)| host.name == it.name && means(rule, pod, other));
                    *counts.entry(domain(rule, it)).or_insert(0) += here.count() as u64;
                }
            }
            let has_enough = counts.len() as u64 >= rule["minDomains"].as_u64().unwrap();
            let least = if has_enough {
                *counts.values().min().unwrap()
            } else {
                0
            };
            counts[&domain(rule, node)] + 1 - least <= rule["maxSkew"].as_u64().unwrap()
        });
    is_apart && is_beside && is_spread
}

/// Whether the scheduler could put one more pod on the Node.
pub(crate) fn accepts(world: &World, pod: &Value, node: &Node) -> bool {
    selects(&pod["spec"], node)
        && tolerates(&pod["spec"], node)
        && reaches_volumes(world, pod, node)
        && has_room(world, pod, node)
        && suits_other_pods(world, pod, node)
}

/// Binds each pod to its Node as soon as the filters allow, and returns the order. Fails if they
/// never do.
pub(crate) fn bind_all(world: &mut World, targets: &BTreeMap<PodId, String>) -> Vec<PodId> {
    let mut waiting: Vec<_> = (0..world.pods.len())
        .filter(|&it| targets.contains_key(&id(&world.pods[it])))
        .collect();
    for &pod in &waiting {
        world.pods[pod]["spec"]["nodeName"].take();
    }
    let mut order = Vec::new();
    loop {
        let before = order.len();
        waiting.retain(|&index| {
            let pod = &world.pods[index];
            let node = world
                .nodes
                .iter()
                .find(|it| it.name == targets[&id(pod)])
                .unwrap();
            let is_accepted = node.state != NodeState::Departing && accepts(world, pod, node);
            if is_accepted {
                order.push(id(pod));
                world.pods[index]["spec"]["nodeName"] = json!(node.name);
            }
            !is_accepted
        });
        match waiting.first() {
            None => return order,
            Some(&pod) => assert!(
                order.len() > before,
                "its Node does not take {}",
                world.pods[pod]
            ),
        }
    }
}
