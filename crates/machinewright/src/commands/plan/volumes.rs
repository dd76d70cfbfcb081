//! What the files tell of where pods' volumes can be used.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use operator::runtime::Key;
use planner::Storage;

use super::decode;
use crate::manifest::Object;

const DEFAULT_CLASS_ANNOTATION: &str = "storageclass.kubernetes.io/is-default-class";

#[derive(Default)]
pub(super) struct Volumes {
    pub(super) storage: Storage,
    claims: HashMap<Key, PersistentVolumeClaim>,
    volumes: HashSet<String>,
    /// The classes that make a volume where its pod is.
    classes: HashSet<String>,
    default_class: Option<String>,
    /// The claims whose volume an earlier pod will have made.
    taken: HashSet<Key>,
}

impl Volumes {
    pub(super) fn add(&mut self, object: &Object, namespace: String) -> anyhow::Result<()> {
        if object.is::<PersistentVolumeClaim>() {
            let claim: PersistentVolumeClaim = decode(object)?;
            self.add_claim_like(Key::new(namespace, claim.name_any()), &claim);
        } else if object.is::<PersistentVolume>() {
            let volume: PersistentVolume = decode(object)?;
            self.storage.add_volume(&volume);
            self.volumes.insert(volume.name_any());
        } else if object.is::<StorageClass>() {
            let class: StorageClass = decode(object)?;
            self.storage.add_class(&class);
            if (class.annotations().get(DEFAULT_CLASS_ANNOTATION)).is_some_and(|it| it == "true") {
                self.default_class = Some(class.name_any());
            }
            if class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer") {
                self.classes.insert(class.name_any());
            }
        }
        Ok(())
    }

    /// A claim of that name that exists already stays.
    pub(super) fn add_claim_like(&mut self, key: Key, template: &PersistentVolumeClaim) {
        let mut claim = template.clone();
        claim.metadata.namespace = Some(key.namespace.clone());
        claim.metadata.name = Some(key.name.clone());
        self.claims.entry(key).or_insert(claim);
    }

    /// Leaves the pod the claims whose place can be told, and says whether it had others. In a
    /// cluster those would be bound in time, and here they would keep it pending.
    pub(super) fn settle(&mut self, pod: &mut planner::Pod) -> bool {
        let (before, namespace) = (pod.claims.len(), &pod.id.namespace);
        (pod.claims).retain(|name| self.is_known(Key::new(namespace, name)));
        pod.claims.len() < before
    }

    fn is_known(&mut self, key: Key) -> bool {
        let Some(claim) = self.claims.get_mut(&key) else {
            return false;
        };
        let spec = claim.spec.get_or_insert_default();
        spec.storage_class_name = (spec.storage_class_name.take()).or(self.default_class.clone());
        let is_known = match (&spec.volume_name, &spec.storage_class_name) {
            (Some(volume), _) if self.volumes.contains(volume) => {
                let bound = "pv.kubernetes.io/bind-completed".to_owned();
                claim.annotations_mut().insert(bound, "yes".into());
                true
            }
            (None, Some(class)) => self.classes.contains(class) && self.taken.insert(key),
            _ => false,
        };
        self.storage.add_claim(claim);
        is_known
    }
}
