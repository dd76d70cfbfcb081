//! The annotations from which the cluster autoscaler pictures a Node of an empty set.

use std::collections::BTreeMap;

use api::names::{
    CAPACITY_MEMORY_ANNOTATION, NODE_INSTANCE_TYPE_LABEL, NODE_REGION_LABEL, NODE_ZONE_LABEL,
};
use api::{MachineSet, labels};
use cloud::Size;
use itertools::Itertools;
use kube::ResourceExt;

use super::memory::{self, Learnt};

type Annotations = BTreeMap<String, String>;

/// What was last worked out here. A value or list entry that is not in it is the user's.
const RECORD: &str = "machinewright/capacity";

const CPU: &str = "capacity.cluster-autoscaler.kubernetes.io/cpu";
const DISK: &str = "capacity.cluster-autoscaler.kubernetes.io/ephemeral-disk";
const GPU_COUNT: &str = "capacity.cluster-autoscaler.kubernetes.io/gpu-count";
const GPU_TYPE: &str = "capacity.cluster-autoscaler.kubernetes.io/gpu-type";
const LABELS: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";
const TAINTS: &str = "capacity.cluster-autoscaler.kubernetes.io/taints";
const OLD_CPU: &str = "machine.openshift.io/vCPU";
const OLD_GPU_COUNT: &str = "machine.openshift.io/GPU";
const OLD_MEMORY: &str = "machine.openshift.io/memoryMb";

/// The autoscaler takes these as allocatable. Promised more than a Node has, it adds server
/// after server for a pod that never fits.
pub(crate) const USABLE_MEMORY_PERCENT: u64 = 90;
pub(crate) const USABLE_DISK_PERCENT: u64 = 80;

/// All of the set's annotations, as they should be.
pub(super) fn decide(set: &MachineSet, size: &Size, learnt: Option<&Learnt>) -> Annotations {
    let mut annotations = set.annotations().clone();
    let record = annotations
        .get(RECORD)
        .and_then(|text| serde_json::from_str(text).ok());
    let (before, ours): (Annotations, _) =
        (record.unwrap_or_default(), worked_out(set, size, learnt));
    for key in before.keys().chain(ours.keys()).unique() {
        let [current, before, ours] =
            [set.annotations(), &before, &ours].map(|it| it.get(key).map(String::as_str));
        let value = match key.as_str() {
            LABELS | TAINTS => merged(current, before, ours),
            _ if current == before => ours.map(str::to_owned),
            _ => current.or(ours).map(str::to_owned),
        };
        match value {
            Some(value) => annotations.insert(key.clone(), value),
            None => annotations.remove(key),
        };
    }
    // The Go provider wrote these two, so a value found there is not the user's.
    annotations.insert(OLD_CPU.to_owned(), size.cpus.to_string());
    annotations.insert(OLD_MEMORY.to_owned(), size.memory_mib.to_string());
    annotations.insert(RECORD.to_owned(), serde_json::json!(ours).to_string());
    match learnt {
        Some(learnt) => annotations.insert(
            memory::RECORD.to_owned(),
            serde_json::json!(learnt).to_string(),
        ),
        None => annotations.remove(memory::RECORD),
    };
    annotations
}

fn worked_out(set: &MachineSet, size: &Size, learnt: Option<&Learnt>) -> Annotations {
    let usable = |mib: u64, percent| format!("{}Mi", mib.saturating_mul(percent) / 100);
    let memory = match learnt {
        Some(learnt) => format!("{}Mi", learnt.mib),
        None => usable(size.memory_mib, USABLE_MEMORY_PERCENT),
    };
    let gpus = (size.gpus > 0).then(|| size.gpus.to_string());
    let disk_mib = size
        .disk_gib
        .filter(|gib| *gib > 0)
        .map(|gib| gib.saturating_mul(1024));
    let taints = set.spec.template.spec.taints.iter().map(|taint| {
        format!(
            "{}={}:{}",
            taint.key,
            taint.value.as_deref().unwrap_or_default(),
            taint.effect
        )
    });
    [
        (CPU, Some(size.cpus.to_string())),
        (CAPACITY_MEMORY_ANNOTATION, Some(memory)),
        (DISK, disk_mib.map(|mib| usable(mib, USABLE_DISK_PERCENT))),
        (GPU_TYPE, gpus.as_ref().map(|_| "nvidia.com/gpu".to_owned())),
        (GPU_COUNT, gpus.clone()),
        (OLD_GPU_COUNT, gpus),
        (
            LABELS,
            list(
                node_labels(set, size)
                    .iter()
                    .map(|(key, value)| format!("{key}={value}")),
            ),
        ),
        (TAINTS, list(taints)),
    ]
    .into_iter()
    .filter_map(|(key, value)| Some((key.to_owned(), value?)))
    .collect()
}

pub(crate) fn node_labels(set: &MachineSet, size: &Size) -> Annotations {
    let from_cloud = [
        ("kubernetes.io/arch", size.architecture.as_ref()),
        (NODE_INSTANCE_TYPE_LABEL, Some(&size.instance_type)),
        (NODE_REGION_LABEL, size.region.as_ref()),
        (NODE_ZONE_LABEL, size.zone.as_ref()),
    ];
    (from_cloud.into_iter())
        .chain(size.csi_zone_label.map(|key| (key, size.zone.as_ref())))
        .filter_map(|(key, value)| Some((key.to_owned(), labels::value(value?))))
        .filter(|(_, value)| !value.is_empty())
        .chain(set.spec.template.spec.metadata.labels.clone())
        .collect()
}

/// The user's entries, and those of ours whose key the user has not taken.
fn merged<'a>(
    current: Option<&'a str>,
    before: Option<&'a str>,
    ours: Option<&'a str>,
) -> Option<String> {
    let entries = |text: Option<&'a str>| {
        text.unwrap_or_default()
            .split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty())
    };
    // A label goes by its key, a taint by its key and effect.
    let identity = |entry: &&'a str| {
        (
            entry.split(['=', ':']).next(),
            entry.split_once(':').map(|it| it.1),
        )
    };
    let users = entries(current).filter(|entry| !entries(before).contains(entry));
    list(
        users
            .chain(entries(ours))
            .unique_by(identity)
            .sorted()
            .map(str::to_owned),
    )
}

fn list(mut entries: impl Iterator<Item = String>) -> Option<String> {
    Some(entries.join(",")).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::fleet::fixtures::set;

    fn small() -> Size {
        Size {
            instance_type: "2 cores".into(),
            cpus: 2,
            memory_mib: 4096,
            ..Size::default()
        }
    }

    fn large() -> Size {
        Size {
            instance_type: "g1".into(),
            cpus: 8,
            memory_mib: 1000,
            disk_gib: Some(10),
            gpus: 2,
            architecture: Some("arm64".into()),
            zone: Some("az1".into()),
            region: None,
            csi_zone_label: Some("topology.csi/zone"),
        }
    }

    /// Annotates the set, and sees that doing so again changes nothing.
    fn annotate(set: &mut MachineSet, size: &Size) -> Annotations {
        *set.annotations_mut() = decide(set, size, None);
        assert_eq!(&decide(set, size, None), set.annotations());
        set.annotations().clone()
    }

    #[test]
    fn describes_the_whole_node() {
        let mut set = set(0);
        set.spec.template.spec = from_value(json!({
            "metadata": { "labels": { "role": "" } },
            "taints": [{ "key": "gpu", "effect": "NoSchedule" }, { "key": "gpu", "value": "x", "effect": "NoExecute" }],
        }))
        .unwrap();
        let mut annotations = annotate(&mut set, &large());
        annotations.remove(RECORD);
        let expected = json!({
            CPU: "8", OLD_CPU: "8", CAPACITY_MEMORY_ANNOTATION: "900Mi", OLD_MEMORY: "1000", DISK: "8192Mi",
            GPU_COUNT: "2", OLD_GPU_COUNT: "2", GPU_TYPE: "nvidia.com/gpu",
            LABELS: "kubernetes.io/arch=arm64,node.kubernetes.io/instance-type=g1,role=,topology.csi/zone=az1,topology.kubernetes.io/zone=az1",
            TAINTS: "gpu=:NoSchedule,gpu=x:NoExecute",
        });
        assert_eq!(json!(annotations), expected);
    }

    #[test]
    fn a_new_flavor_leaves_nothing_of_the_old() {
        let mut changed = set(0);
        annotate(&mut changed, &large());
        assert_eq!(
            annotate(&mut changed, &small()),
            annotate(&mut set(0), &small())
        );
    }

    #[test]
    fn what_the_user_wrote_stays() {
        let mut set = set(0);
        let written = json!({
            CPU: "1500m", OLD_CPU: "99", LABELS: "team=a, kubernetes.io/arch=s390x", TAINTS: "a=b:NoSchedule",
        });
        set.metadata.annotations = from_value(written).unwrap();
        annotate(&mut set, &large());
        set.annotations_mut()
            .insert(GPU_TYPE.into(), "amd.com/gpu".into());
        let annotations = annotate(&mut set, &small());
        assert_eq!(
            [CPU, OLD_CPU, GPU_TYPE, LABELS, TAINTS].map(|key| annotations[key].as_str()),
            [
                "1500m",
                "2",
                "amd.com/gpu",
                "kubernetes.io/arch=s390x,node.kubernetes.io/instance-type=2-cores,team=a",
                "a=b:NoSchedule",
            ]
        );
    }
}
