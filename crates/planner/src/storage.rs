//! Claims, volumes and storage classes: where a pod's volumes let it run.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::selector::{NodeTerm, Operator, Requirement, Selector};
use crate::{Node, Pod, Unmodelled};

/// The labels by which old volumes state their place, each with the label that replaced it.
const PLACE_LABELS: [[&str; 2]; 2] = [
    [
        "failure-domain.beta.kubernetes.io/zone",
        "topology.kubernetes.io/zone",
    ],
    [
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/region",
    ],
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Storage {
    /// By namespace, and then by name.
    claims: BTreeMap<String, BTreeMap<String, Claim>>,
    volumes: BTreeMap<String, Backing>,
    /// Only the classes that make a volume once its pod has a Node.
    classes: BTreeMap<String, Backing>,
    /// Each bound claim as `namespace/name`, by its volume.
    claimants: BTreeMap<String, String>,
    /// Volumes, by the values that their affinity asks of a Node.
    by_place: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Claim {
    binding: Binding,
    /// `ReadWriteOncePod`.
    is_exclusive: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Binding {
    Volume(String),
    /// It is not bound, and has this class.
    Class(String),
    /// It is being bound or deleted.
    Changing,
}

/// A volume, or the class that will make one.
#[derive(Clone, Debug, PartialEq)]
struct Backing {
    driver: Option<String>,
    reach: Reach,
}

/// The Nodes that can use a volume.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Reach {
    affinity: Option<Vec<NodeTerm>>,
    labels: Vec<Requirement>,
}

impl Reach {
    fn places(&self) -> impl Iterator<Item = &String> {
        (self.affinity.iter().flatten())
            .flat_map(|term| term.labels.0.iter().chain(&term.name.0))
            .filter(|it| it.operator == Operator::In)
            .flat_map(|it| &it.values)
    }

    pub(crate) fn includes(&self, node: &Node) -> bool {
        let has_place = || {
            PLACE_LABELS
                .iter()
                .flatten()
                .any(|key| node.labels.contains_key(*key))
        };
        let agrees = |label: &Requirement| {
            let newer = || {
                node.labels
                    .get(PLACE_LABELS.iter().find(|[old, _]| *old == label.key)?[1])
            };
            label.accepts(node.labels.get(&label.key).or_else(newer))
        };
        self.affinity
            .as_ref()
            .is_none_or(|terms| terms.iter().any(|it| it.matches(node)))
            && (self.labels.iter().all(agrees) || !has_place())
    }
}

/// A pod's volumes. Pods that differ only in the names of claims of their own have equal ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Volumes<'a> {
    pub(crate) reaches: Vec<&'a Reach>,
    pub(crate) attachments: Vec<Attachment<'a>>,
    pub(crate) unmodelled: Option<Unmodelled>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Attachment<'a> {
    pub(crate) driver: &'a str,
    /// Set if several pods use the claim. A Node attaches it once for all of them.
    pub(crate) shared: Option<ClaimId<'a>>,
}

/// A namespace and a name.
type ClaimId<'a> = (&'a str, &'a str);

impl Storage {
    pub fn add_claim(&mut self, claim: &PersistentVolumeClaim) {
        let (meta, spec) = (&claim.metadata, claim.spec.as_ref());
        let volume = spec
            .and_then(|it| it.volume_name.clone())
            .filter(|it| !it.is_empty());
        let class = annotation(meta, "volume.beta.kubernetes.io/storage-class")
            .or_else(|| spec?.storage_class_name.clone());
        let binding = match volume {
            _ if meta.deletion_timestamp.is_some() => Binding::Changing,
            Some(volume) if annotation(meta, "pv.kubernetes.io/bind-completed").is_some() => {
                Binding::Volume(volume)
            }
            None if annotation(meta, "volume.kubernetes.io/selected-node").is_none() => {
                Binding::Class(class.unwrap_or_default())
            }
            _ => Binding::Changing,
        };
        let mut modes = spec
            .and_then(|it| it.access_modes.as_ref())
            .into_iter()
            .flatten();
        let is_exclusive = modes.any(|it| it == "ReadWriteOncePod");
        let namespace = meta.namespace.clone().unwrap_or_else(|| "default".into());
        if let Binding::Volume(volume) = &binding {
            let claim = format!("{namespace}/{}", name(meta));
            self.claimants.insert(volume.clone(), claim);
        }
        self.claims.entry(namespace).or_default().insert(
            name(meta),
            Claim {
                binding,
                is_exclusive,
            },
        );
    }

    pub fn add_volume(&mut self, volume: &PersistentVolume) {
        let (meta, spec) = (&volume.metadata, volume.spec.as_ref());
        let affinity = spec.and_then(|it| it.node_affinity.as_ref()?.required.as_ref());
        let labels = PLACE_LABELS.iter().flatten().filter_map(|key| {
            let values = meta.labels.as_ref()?.get(*key)?.split("__");
            Some(Requirement::one_of(key, values.map(Into::into).collect()))
        });
        let csi_driver = spec.and_then(|it| Some(it.csi.as_ref()?.driver.clone()));
        let backing = Backing {
            driver: csi_driver.or_else(|| annotation(meta, "pv.kubernetes.io/migrated-to")),
            reach: Reach {
                affinity: affinity.map(NodeTerm::all),
                labels: labels.collect(),
            },
        };
        for place in backing.reach.places() {
            let volumes = self.by_place.entry(place.clone()).or_default();
            volumes.push(name(meta));
        }
        self.volumes.insert(name(meta), backing);
    }

    pub fn add_class(&mut self, class: &StorageClass) {
        if class.volume_binding_mode.as_deref() != Some("WaitForFirstConsumer")
            || class.provisioner == "kubernetes.io/no-provisioner"
        {
            return;
        }
        let terms = class.allowed_topologies.iter().flatten().map(|term| {
            let labels = term.match_label_expressions.iter().flatten();
            NodeTerm {
                labels: Selector(
                    labels
                        .map(|it| Requirement::one_of(&it.key, it.values.clone()))
                        .collect(),
                ),
                name: Selector::default(),
            }
        });
        let backing = Backing {
            driver: Some(class.provisioner.clone()),
            reach: Reach {
                affinity: Some(terms.collect_vec()).filter(|it| !it.is_empty()),
                labels: Vec::new(),
            },
        };
        self.classes.insert(name(&class.metadata), backing);
    }

    /// Whether the pod has a volume that only some Nodes can use, such as those of one zone.
    pub fn ties(&self, pod: &Pod) -> bool {
        pod.claims.iter().any(|name| {
            let binding = self.claim((&pod.id.namespace, name)).map(|it| &it.binding);
            matches!(binding, Some(Binding::Volume(volume))
                if self.volumes.get(volume).is_some_and(|it| it.reach != Reach::default()))
        })
    }

    /// A claim whose volume is on this host. Each driver of local volumes names the host under a
    /// label of its own, so only the value is compared.
    pub fn local_claim(&self, host: &str) -> Option<&String> {
        let mut volumes = self.by_place.get(host)?.iter();
        volumes.find_map(|it| self.claimants.get(it))
    }

    fn claim(&self, (namespace, name): ClaimId) -> Option<&Claim> {
        self.claims.get(namespace)?.get(name)
    }

    /// The volumes of each pod. Where only one pod can have a claim, the first in the list does.
    pub(crate) fn resolve<'a>(&'a self, pods: &[&'a Pod]) -> Vec<Volumes<'a>> {
        let claims = |pod: &'a Pod| {
            pod.claims
                .iter()
                .unique()
                .map(|name| (pod.id.namespace.as_str(), name.as_str()))
        };
        let users = pods.iter().flat_map(|pod| claims(pod)).counts();
        let mut first_users = HashMap::new();
        let each = pods.iter().map(|&pod| {
            let mut volumes = Volumes::default();
            for id in claims(pod) {
                let is_first = *first_users.entry(id).or_insert(&pod.id) == &pod.id;
                match self.backing(id, is_first) {
                    Ok(backing) => {
                        volumes.reaches.push(&backing.reach);
                        volumes
                            .attachments
                            .extend(backing.driver.as_deref().map(|driver| Attachment {
                                driver,
                                shared: (users.get(&id) > Some(&1)).then_some(id),
                            }));
                    }
                    Err(why) => volumes.unmodelled = Some(why),
                }
            }
            volumes
        });
        each.collect()
    }

    fn backing(&self, id: ClaimId, is_first_user: bool) -> Result<&Backing, Unmodelled> {
        let name = || id.1.to_owned();
        let claim = self
            .claim(id)
            .ok_or_else(|| Unmodelled::MissingClaim(name()))?;
        let backing = match &claim.binding {
            _ if claim.is_exclusive && !is_first_user => {
                return Err(Unmodelled::ClaimInUse(name()));
            }
            Binding::Volume(volume) => self.volumes.get(volume),
            // The first user's Node decides where the volume is made.
            Binding::Class(class) if is_first_user => self.classes.get(class),
            _ => None,
        };
        backing.ok_or_else(|| Unmodelled::UnboundClaim(name()))
    }
}

fn name(meta: &ObjectMeta) -> String {
    meta.name.clone().unwrap_or_default()
}

fn annotation(meta: &ObjectMeta, key: &str) -> Option<String> {
    meta.annotations.as_ref()?.get(key).cloned()
}
