//! The facts of one plan, numbered so that the search touches no names.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::rules::{Links, Rules};
use super::{ClassId, ItemId, OfferId, SiteId};
use crate::pod::terms::Identity;
use crate::resources::{CPU, MEMORY, PODS};
use crate::storage::Volumes;
use crate::{
    Cluster, Labels, Node, NodeState, Offering, OfferingId, Owner, Pod, PodState, Pool, Shape,
    Unmodelled,
};

/// No real Node has this name, so no selector names it.
const NEW_NODE: &str = "(new)";
/// Beyond so many dimensions, the resources that no Node has share one, under this name.
const MOST_DIMENSIONS: usize = 32;
const UNKNOWN_RESOURCE: &str = "a resource that no Node has";

pub(crate) struct Problem<'a> {
    pub(crate) pools: &'a [Pool],
    /// The resources that any pod requests. CPU, memory and the pod count come first.
    pub(crate) dimensions: Vec<&'a str>,
    /// The resources that any Node or offering has.
    offered: HashSet<&'a str>,
    pub(crate) classes: Vec<Class<'a>>,
    pub(crate) items: Vec<Item<'a>>,
    /// The cluster's Nodes but the departing ones, by name, and then a new Node of each offer.
    pub(crate) sites: Vec<Site<'a>>,
    pub(crate) offers: Vec<Offer<'a>>,
    /// What needs a place: unschedulable pods, the pods of departing Nodes, and headroom.
    pub(crate) wanted: Vec<ItemId>,
    pub(super) rules: Rules<'a>,
}

/// A pod, or one unit of headroom.
pub(crate) struct Item<'a> {
    pub(crate) pod: Option<&'a Pod>,
    pub(crate) class: ClassId,
}

/// Items that the scheduler cannot tell apart.
pub(crate) struct Class<'a> {
    pub(crate) shape: Cow<'a, Shape>,
    pub(crate) volumes: Volumes<'a>,
    pub(crate) role: Role<'a>,
    /// By dimension, without zeros.
    pub(crate) requests: Vec<(usize, i64)>,
    pub(super) links: Links,
}

#[derive(Clone, Copy)]
pub(crate) enum Role<'a> {
    /// Any one pod of the class.
    Pod(&'a Pod),
    Headroom(&'a Pool),
}

impl Class<'_> {
    pub(crate) fn request(&self, dimension: usize) -> i64 {
        let found = self.requests.iter().find(|it| it.0 == dimension);
        found.map_or(0, |it| it.1)
    }

    pub(crate) fn unmodelled(&self) -> Option<&Unmodelled> {
        self.shape
            .unmodelled
            .as_ref()
            .or(self.volumes.unmodelled.as_ref())
    }
}

/// What never changes about a Node.
pub(crate) struct Site<'a> {
    pub(crate) node: Cow<'a, Node>,
    /// By dimension.
    pub(crate) allocatable: Vec<i64>,
    /// Its pods, and those that DaemonSets have yet to put there.
    pub(crate) residents: Vec<ItemId>,
}

/// An offering of a pool.
pub(crate) struct Offer<'a> {
    pub(crate) id: OfferingId,
    pub(crate) pool: usize,
    pub(crate) offering: &'a Offering,
    pub(crate) site: SiteId,
}

impl<'a> Problem<'a> {
    pub(crate) fn new(cluster: &'a Cluster<'a>, pools: &'a [Pool]) -> Self {
        let planned = pools.iter().flat_map(|it| &it.offerings).map(|it| &it.node);
        let offered = (cluster.nodes.iter().chain(planned)).flat_map(|it| it.allocatable.iter());
        let mut problem = Self {
            pools,
            offered: offered.map(|(name, _)| name).collect(),
            dimensions: vec![CPU, MEMORY, PODS],
            classes: Vec::new(),
            items: Vec::new(),
            sites: Vec::new(),
            offers: Vec::new(),
            wanted: Vec::new(),
            rules: Rules::default(),
        };
        problem.add_pods(cluster);
        let daemons = problem.add_daemon_sets(cluster);
        problem.add_headroom();
        problem.add_sites(cluster, &daemons);

        let no_labels = Labels::new();
        let identities = problem.classes.iter().map(|class| match class.role {
            Role::Pod(pod) => Some((
                pod,
                Identity {
                    namespace: &pod.id.namespace,
                    namespace_labels: cluster
                        .namespaces
                        .get(&pod.id.namespace)
                        .unwrap_or(&no_labels),
                    labels: &pod.labels,
                },
            )),
            Role::Headroom(_) => None,
        });
        let (rules, links) = Rules::new(&identities.collect_vec(), &problem.sites);
        problem.rules = rules;
        for (class, links) in problem.classes.iter_mut().zip(links) {
            class.links = links;
        }
        problem
    }

    pub(crate) fn class_of(&self, item: ItemId) -> &Class<'a> {
        &self.classes[self.items[item].class]
    }

    pub(crate) fn offer_of(&self, node: &Node) -> Option<OfferId> {
        let id = node.offering.as_ref()?;
        self.offers.binary_search_by(|offer| offer.id.cmp(id)).ok()
    }

    /// How many of the sites are Nodes of the cluster.
    pub(crate) fn node_count(&self) -> usize {
        self.sites.len() - self.offers.len()
    }

    fn add_pods(&mut self, cluster: &'a Cluster<'a>) {
        let states: HashMap<_, _> = cluster
            .nodes
            .iter()
            .map(|it| (it.name.as_str(), it.state))
            .collect();
        let state = |pod| states.get(host(pod)?).copied();
        let is_resident = |pod| state(pod).is_some_and(|it| it != NodeState::Departing);
        let is_wanted = |pod: &'a Pod| match pod.state {
            PodState::Unschedulable => pod.is_movable(),
            // Nothing makes a pod without an owner again.
            PodState::Bound(_) => {
                state(pod) == Some(NodeState::Departing)
                    && pod.is_movable()
                    && pod.owner != Owner::None
            }
            _ => false,
        };
        let mut pods = cluster.pods.clone();
        pods.retain(|pod| is_resident(pod) || is_wanted(pod));
        pods.sort_by_key(|pod| (pod.node().is_none(), &pod.id));

        // A StatefulSet's pods differ in labels that mostly no selector reads.
        let read_keys = read_keys(
            pods.iter()
                .copied()
                .chain(cluster.daemon_sets.iter().map(|it| &it.0)),
        );
        let mut classes = HashMap::new();
        for (&pod, volumes) in pods.iter().zip(cluster.storage.resolve(&pods)) {
            let labels = pod
                .labels
                .iter()
                .filter(|(key, _)| read_keys.contains(key.as_str()));
            let key = (
                &pod.id.namespace,
                &pod.shape,
                labels.collect_vec(),
                pod.is_terminating,
                volumes,
            );
            let class = *classes.entry(key).or_insert_with_key(|(.., volumes)| {
                self.add_class(Role::Pod(pod), Cow::Borrowed(&pod.shape), volumes.clone())
            });
            let item = self.add_item(Some(pod), class);
            if !is_resident(pod) {
                self.wanted.push(item);
            }
        }
    }

    fn add_daemon_sets(&mut self, cluster: &'a Cluster<'a>) -> Vec<(ItemId, &'a Pod)> {
        let pods = cluster
            .daemon_sets
            .iter()
            .map(|it| &it.0)
            .sorted_by_key(|it| &it.id);
        pods.map(|pod| {
            let class = self.add_class(
                Role::Pod(pod),
                Cow::Borrowed(&pod.shape),
                Volumes::default(),
            );
            (self.add_item(Some(pod), class), pod)
        })
        .collect()
    }

    fn add_headroom(&mut self) {
        for pool in self.pools.iter().sorted_by_key(|it| &it.name) {
            let Some(headroom) = &pool.headroom else {
                continue;
            };
            let shape = Cow::Owned(Shape::of_headroom(headroom, pool));
            let class = self.add_class(Role::Headroom(pool), shape, Volumes::default());
            for _ in 0..headroom.count {
                let item = self.add_item(None, class);
                self.wanted.push(item);
            }
        }
    }

    fn add_class(
        &mut self,
        role: Role<'a>,
        shape: Cow<'a, Shape>,
        volumes: Volumes<'a>,
    ) -> ClassId {
        let stated = match role {
            Role::Pod(pod) => Some(&pod.shape.requests),
            Role::Headroom(pool) => pool.headroom.as_ref().map(|it| &it.requests),
        };
        let stated = stated.into_iter().flat_map(|it| it.iter());
        let requests = stated
            .filter(|&(name, amount)| amount > 0 && name != PODS)
            .chain([(PODS, 1)]);
        let requests = requests.map(|(name, amount)| {
            let is_named = self.dimensions.len() < MOST_DIMENSIONS || self.offered.contains(name);
            let name = if is_named { name } else { UNKNOWN_RESOURCE };
            let dimension = self
                .dimensions
                .iter()
                .position(|it| *it == name)
                .unwrap_or_else(|| {
                    self.dimensions.push(name);
                    self.dimensions.len() - 1
                });
            (dimension, signed(amount))
        });
        let requests = requests.collect();
        self.classes.push(Class {
            shape,
            volumes,
            role,
            requests,
            links: Links::default(),
        });
        self.classes.len() - 1
    }

    fn add_item(&mut self, pod: Option<&'a Pod>, class: ClassId) -> ItemId {
        self.items.push(Item { pod, class });
        self.items.len() - 1
    }

    fn add_sites(&mut self, cluster: &'a Cluster<'a>, daemons: &[(ItemId, &'a Pod)]) {
        let mut residents: HashMap<&str, Vec<ItemId>> = HashMap::new();
        for (id, item) in self.items.iter().enumerate() {
            if let Some(node) = item.pod.and_then(host) {
                residents.entry(node).or_default().push(id);
            }
        }
        let nodes = cluster
            .nodes
            .iter()
            .filter(|it| it.state != NodeState::Departing);
        for node in nodes.sorted_by_key(|it| &it.name) {
            let residents = residents.remove(node.name.as_str()).unwrap_or_default();
            self.add_site(Cow::Borrowed(node), residents, daemons);
        }
        let pools = self.pools.iter().enumerate();
        let offerings: BTreeMap<_, _> = pools
            .flat_map(|(index, pool)| {
                pool.offerings
                    .iter()
                    .map(move |it| (it.id(&pool.name), (index, it)))
            })
            .collect();
        for (id, (pool, offering)) in offerings {
            let site = self.add_site(
                Cow::Owned(offering.coming(&id.pool, NEW_NODE)),
                Vec::new(),
                daemons,
            );
            self.offers.push(Offer {
                id,
                pool,
                offering,
                site,
            });
        }
    }

    fn add_site(
        &mut self,
        node: Cow<'a, Node>,
        mut residents: Vec<ItemId>,
        daemons: &[(ItemId, &'a Pod)],
    ) -> SiteId {
        for &(item, daemon) in daemons {
            let mut pods = residents.iter().filter_map(|&it| self.items[it].pod);
            if daemon.shape.selects(&node)
                && daemon.shape.barring_taint(&node).is_none()
                && !pods
                    .any(|pod| pod.owner == daemon.owner && pod.id.namespace == daemon.id.namespace)
            {
                residents.push(item);
            }
        }
        let allocatable = self
            .dimensions
            .iter()
            .map(|name| signed(node.allocatable.get(name)))
            .collect();
        self.sites.push(Site {
            node,
            allocatable,
            residents,
        });
        self.sites.len() - 1
    }
}

/// The Node on which the pod takes room.
fn host(pod: &Pod) -> Option<&str> {
    match &pod.state {
        PodState::Bound(node) | PodState::Nominated(node) => Some(node),
        _ => None,
    }
}

/// The keys of the pod labels that these pods' selectors read.
fn read_keys<'a>(pods: impl Iterator<Item = &'a Pod>) -> HashSet<&'a str> {
    let selectors = pods.flat_map(|pod| {
        let terms = pod.shape.affinity.iter().chain(&pod.shape.anti_affinity);
        terms
            .map(|it| &it.selector)
            .chain(pod.shape.spreads.iter().map(|it| &it.selector))
    });
    selectors
        .flatten()
        .flat_map(|it| &it.0)
        .map(|it| it.key.as_str())
        .collect()
}

fn signed(amount: u64) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}
