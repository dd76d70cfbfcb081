//! From manifests to the pods that their controllers would make.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context as _, ensure};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use operator::runtime::Key;
use planner::{Cluster, Interner, Labels, Owner, PodId};

use super::volumes::Volumes;
use super::{decode, warn};
use crate::manifest::Object;
use crate::output::note;

const MOST_PODS: usize = 100_000;
/// Others that make pods.
const UNPLANNED_KINDS: [&str; 3] = ["CronJob", "ReplicationController", "DeploymentConfig"];

#[derive(Default)]
pub(super) struct Workload {
    pub(super) groups: Vec<Group>,
    daemon_sets: Vec<planner::DaemonSet>,
    volumes: Volumes,
    namespaces: BTreeMap<String, Labels>,
}

/// The pods of one object.
pub(super) struct Group {
    /// Such as `Deployment/web`.
    pub(super) object: String,
    pub(super) namespace: String,
    pub(super) pods: Vec<planner::Pod>,
}

/// What an object asks for.
struct Replicas {
    metadata: ObjectMeta,
    count: i32,
    template: PodTemplateSpec,
    /// Each pod gets one of each.
    claims: Vec<PersistentVolumeClaim>,
}

impl Workload {
    /// `default` is for an object that names no namespace.
    pub(super) fn read(objects: &[&Object], default: &str) -> anyhow::Result<Self> {
        let mut workload = Self::default();
        // Volumes come first, since pods name them.
        for object in objects {
            let added = workload.add_setting(object, object.key(default).namespace);
            added.with_context(|| object.title())?;
        }
        let present: HashSet<_> = (objects.iter())
            .map(|it| (it.kind(), it.key(default)))
            .collect();
        let (mut interner, mut total) = (Interner::default(), 0);
        for object in objects {
            let namespace = object.key(default).namespace;
            let Some(replicas) = Replicas::of(object).with_context(|| object.title())? else {
                continue;
            };
            // A dump holds a Deployment, its ReplicaSets and their pods.
            let mut owners = replicas.metadata.owner_references.iter().flatten();
            if owners.any(|it| present.contains(&(&*it.kind, Key::new(&namespace, &it.name)))) {
                continue;
            }
            let count = replicas.count(object).with_context(|| object.title())?;
            total += count;
            ensure!(
                total <= MOST_PODS,
                "{}: a plan holds at most {MOST_PODS} pods; lower the replicas",
                object.title()
            );
            workload.add_group(object, namespace, &replicas, count, &mut interner);
        }
        if workload.groups.is_empty() {
            note("The files hold no pods, so only minNodes, headroom and replicas count.");
        }
        Ok(workload)
    }

    /// Takes in what bears on where pods go.
    fn add_setting(&mut self, object: &Object, namespace: String) -> anyhow::Result<()> {
        if object.is::<DaemonSet>() {
            let mut set: DaemonSet = decode(object)?;
            set.metadata.namespace = Some(namespace);
            self.daemon_sets.push(planner::DaemonSet::new(&set));
        } else if object.is::<Namespace>() {
            let it: Namespace = decode(object)?;
            self.labels_of(it.name_any()).extend(it.labels().clone());
        } else {
            self.volumes.add(object, namespace)?;
        }
        Ok(())
    }

    /// The API server gives every namespace a label with its name.
    fn labels_of(&mut self, namespace: String) -> &mut Labels {
        let own = ("kubernetes.io/metadata.name".to_owned(), namespace.clone());
        (self.namespaces.entry(namespace)).or_insert_with(|| [own].into())
    }

    fn add_group(
        &mut self,
        object: &Object,
        namespace: String,
        replicas: &Replicas,
        count: usize,
        interner: &mut Interner,
    ) {
        self.labels_of(namespace.clone());
        // Two kinds may share a name, and generated names are not known yet.
        let id = |index| PodId {
            namespace: namespace.clone(),
            name: format!("{}-{index}", self.groups.len()),
        };
        let ids: Vec<_> = (0..count).map(id).collect();
        let (mut pods, mut has_unknown_volume) = (Vec::new(), false);
        for (index, id) in ids.into_iter().enumerate() {
            let mut pod = planner::Pod::from_template(id, &replicas.template, interner);
            for template in &replicas.claims {
                let set = replicas.metadata.name.as_deref().unwrap_or_default();
                let key = Key::new(&namespace, format!("{}-{set}-{index}", template.name_any()));
                pod.claims.push(key.name.clone());
                self.volumes.add_claim_like(key, template);
            }
            has_unknown_volume |= self.volumes.settle(&mut pod);
            pods.push(pod);
        }
        if has_unknown_volume {
            let what = "its volumes are taken to be usable in every zone; to know better, add \
                        their claims and StorageClass to the files";
            warn(object, what);
        }
        self.groups.push(Group {
            object: object.title(),
            namespace,
            pods,
        });
    }

    pub(super) fn cluster(&self) -> Cluster<'_> {
        Cluster {
            pods: self.groups.iter().flat_map(|it| &it.pods).collect(),
            nodes: Vec::new(),
            daemon_sets: self.daemon_sets.iter().collect(),
            storage: self.volumes.storage.clone(),
            namespaces: self.namespaces.clone(),
        }
    }
}

impl Replicas {
    /// `None` for an object that needs no room of its own.
    fn of(object: &Object) -> anyhow::Result<Option<Self>> {
        let new = |metadata, count: Option<i32>, template| Self {
            metadata,
            count: count.unwrap_or(1),
            template,
            claims: Vec::new(),
        };
        Ok(if object.is::<Deployment>() {
            let Deployment { metadata, spec, .. } = decode(object)?;
            let spec = spec.unwrap_or_default();
            Some(new(metadata, spec.replicas, spec.template))
        } else if object.is::<ReplicaSet>() {
            let ReplicaSet { metadata, spec, .. } = decode(object)?;
            let spec = spec.unwrap_or_default();
            let template = spec.template.unwrap_or_default();
            Some(new(metadata, spec.replicas, template))
        } else if object.is::<StatefulSet>() {
            let StatefulSet { metadata, spec, .. } = decode(object)?;
            let spec = spec.unwrap_or_default();
            Some(Self {
                claims: spec.volume_claim_templates.unwrap_or_default(),
                ..new(metadata, spec.replicas, spec.template)
            })
        } else if object.is::<Job>() {
            let Job { metadata, spec, .. } = decode(object)?;
            let spec = spec.unwrap_or_default();
            let at_once = (spec.parallelism.unwrap_or(1)).min(spec.completions.unwrap_or(i32::MAX));
            let is_idle = spec.suspend == Some(true)
                || object.value.pointer("/status/completionTime").is_some();
            (!is_idle).then(|| new(metadata, Some(at_once), spec.template))
        } else if object.is::<Pod>() {
            let pod: Pod = decode(object)?;
            let owner = planner::Pod::new(&pod, &mut Interner::default()).owner;
            let phase = object.value.pointer("/status/phase");
            let has_ended = phase.is_some_and(|it| it == "Succeeded" || it == "Failed");
            let template = PodTemplateSpec {
                metadata: Some(pod.metadata.clone()),
                spec: pod.spec,
            };
            (!has_ended && matches!(owner, Owner::None | Owner::Controller))
                .then(|| new(pod.metadata, None, template))
        } else {
            if UNPLANNED_KINDS.contains(&object.kind())
                || object
                    .value
                    .pointer("/spec/template/spec/containers")
                    .is_some()
                    && !object.is::<DaemonSet>()
            {
                warn(object, "its pods are left out; give them as a Deployment");
            }
            None
        })
    }

    fn count(&self, object: &Object) -> anyhow::Result<usize> {
        let containers = self.template.spec.iter().flat_map(|it| &it.containers);
        ensure!(
            containers.clone().count() > 0,
            "its pods have no containers"
        );
        let of_pod = self.template.spec.iter().map(|it| &it.resources);
        let mut resources = containers.map(|it| &it.resources).chain(of_pod).flatten();
        if !resources.any(|it| {
            it.requests
                .iter()
                .chain(&it.limits)
                .any(|it| !it.is_empty())
        }) {
            warn(
                object,
                "its pods request nothing, so only maxPods limits them",
            );
        }
        (self.count.try_into().ok()).context("the number of pods must be 0 or more")
    }
}
