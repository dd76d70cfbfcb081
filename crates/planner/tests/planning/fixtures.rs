//! A cluster and its pools, written as Kubernetes objects.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use planner::*;

pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(crate) const GPU: &str = "example.com/gpu";
pub(crate) const DRIVER: &str = "disks.example.com";
pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(crate) fn typed<T: DeserializeOwned>(object: &Value) -> T {
    T::deserialize(object).unwrap()
}

/// Objects are merged, and all else is replaced.
pub(crate) fn merged(mut base: Value, patch: Value) -> Value {
    match (base.as_object_mut(), patch) {
        (Some(fields), Value::Object(patch)) => {
            for (key, value) in patch {
                let old = fields.remove(&key).unwrap_or_default();
                fields.insert(key, merged(old, value));
            }
            base
        }
        (_, patch) => patch,
    }
}

pub(crate) fn container(name: &str, requests: Value) -> Value {
    json!({"name": name, "image": "none", "resources": {"requests": requests}})
}

/// A pod spec.
pub(crate) fn asks(cores: f64, gib: f64) -> Value {
    let requests = json!({"cpu": cores.to_string(), "memory": format!("{gib}Gi")});
    json!({"containers": [container("main", requests)]})
}

pub(crate) fn asks_gpu(cores: f64, gib: f64) -> Value {
    let mut spec = asks(cores, gib);
    let resources = &mut spec["containers"][0]["resources"];
    resources["requests"][GPU] = json!("1");
    resources["limits"] = json!({GPU: "1"});
    spec
}

pub(crate) fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

pub(crate) fn beside(term: Value) -> Value {
    json!({"affinity": {"podAffinity": {REQUIRED: [term]}}})
}

pub(crate) fn apart_from(term: Value) -> Value {
    json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
}

pub(crate) fn spread(app: &str, key: &str, more: Value) -> Value {
    let constraint = merged(
        term(app, key),
        json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}),
    );
    json!({"topologySpreadConstraints": [merged(constraint, more)]})
}

pub(crate) fn mounts(claims: &[&str]) -> Value {
    let volume = |name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
    json!({"volumes": claims.iter().map(volume).collect::<Vec<_>>()})
}

pub(crate) fn taint(key: &str, effect: &str) -> Taint {
    Taint {
        key: key.into(),
        value: String::new(),
        effect: effect.into(),
    }
}

pub(crate) fn amounts(amounts: &[(&str, u64)]) -> Amounts {
    amounts
        .iter()
        .map(|&(name, amount)| (name.into(), amount))
        .collect()
}

/// Named after its size, such as `4x16`, with `g` and a number if it has GPUs.
pub(crate) fn offering(cores: u64, gib: u64, gpus: u64, zone: &str) -> Offering {
    let flavor = match gpus {
        0 => format!("{cores}x{gib}"),
        _ => format!("{cores}x{gib}g{gpus}"),
    };
    let allocatable = [
        ("cpu", cores * 1000),
        ("memory", gib << 30),
        ("pods", 110),
        (GPU, gpus),
    ];
    let labels = [
        (ZONE, zone.into()),
        ("flavor", flavor.clone()),
        ("cores", cores.to_string()),
    ];
    Offering {
        zone: Some(zone.into()),
        cost: default_cost(cores, gib << 10, gpus),
        node: Node {
            labels: labels
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
            allocatable: allocatable.into_iter().collect(),
            attach_limits: amounts(&[(DRIVER, 3)]),
            ..Node::default()
        },
        gpus: if gpus > 0 {
            vec![GPU.into()]
        } else {
            Vec::new()
        },
        limits: amounts(&[("nodes", 1), ("cpu", cores)]),
        quota: amounts(&[("instances", 1), ("cores", cores)]),
        unavailable: None,
        flavor,
    }
}

pub(crate) fn pool(name: &str, sizes: &[(u64, u64, u64)], zones: &[&str]) -> Pool {
    let offerings = sizes.iter().flat_map(|&(cores, gib, gpus)| {
        zones
            .iter()
            .map(move |zone| offering(cores, gib, gpus, zone))
    });
    Pool {
        name: name.into(),
        budget: usize::MAX,
        offerings: offerings.collect(),
        ..Pool::default()
    }
}

#[derive(Clone, Default)]
pub(crate) struct World {
    /// Part of the names of new Nodes.
    pub(crate) seed: u64,
    pub(crate) pools: Vec<Pool>,
    pub(crate) quota: Amounts,
    pub(crate) nodes: Vec<Node>,
    pub(crate) pods: Vec<Value>,
    pub(crate) daemon_sets: Vec<Value>,
    /// Claims, volumes and classes.
    pub(crate) storage: Vec<Value>,
}

impl World {
    /// The namespaces, each with the value of its label `team`.
    pub(crate) const TEAMS: [(&str, &str); 2] = [("one", "red"), ("two", "blue")];

    /// One pool, with three flavors in three zones.
    pub(crate) fn new() -> Self {
        Self::of([pool(
            "main",
            &[(2, 8, 0), (4, 16, 0), (16, 64, 0)],
            &["a", "b", "c"],
        )])
    }

    pub(crate) fn of(pools: impl Into<Vec<Pool>>) -> Self {
        Self {
            pools: pools.into(),
            ..Self::default()
        }
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub(crate) fn with_offerings(mut self, change: impl Fn(&mut Offering)) -> Self {
        self.pools
            .iter_mut()
            .flat_map(|it| &mut it.offerings)
            .for_each(change);
        self
    }

    /// Unschedulable pods `app-0`, `app-1` and so on, with the label `app` and all of these specs.
    pub(crate) fn pods<const N: usize>(
        mut self,
        app: &str,
        count: usize,
        specs: [Value; N],
    ) -> Self {
        let spec = specs.into_iter().fold(json!({}), merged);
        let first = self
            .pods
            .iter()
            .filter(|it| it["metadata"]["labels"]["app"] == app)
            .count();
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": "1", "controller": true});
        self.pods.extend((first..first + count).map(|index| json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": "one", "name": format!("{app}-{index}"), "labels": {"app": app}, "ownerReferences": [owner]},
            "spec": spec,
            "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
        })));
        self
    }

    /// Patches the last pod.
    pub(crate) fn patched(mut self, patch: Value) -> Self {
        let pod = self.pods.pop().unwrap();
        self.pods.push(merged(pod, patch));
        self
    }

    /// A ready Node of the pool that offers the flavor.
    pub(crate) fn node(mut self, name: &str, flavor: &str, zone: &str) -> Self {
        let mut offerings = self
            .pools
            .iter()
            .flat_map(|pool| pool.offerings.iter().map(move |it| (pool, it)));
        let (pool, offering) = offerings
            .find(|(_, it)| it.flavor == flavor && it.zone.as_deref() == Some(zone))
            .unwrap();
        self.nodes.push(Node {
            state: NodeState::Ready,
            ..offering.coming(&pool.name, name)
        });
        self
    }

    /// Sets the state of the last Node.
    pub(crate) fn state(mut self, state: NodeState) -> Self {
        self.nodes.last_mut().unwrap().state = state;
        self
    }

    /// Binds pods to the last Node.
    pub(crate) fn running<const N: usize>(
        self,
        app: &str,
        count: usize,
        specs: [Value; N],
    ) -> Self {
        let node = json!({"nodeName": self.nodes.last().unwrap().name});
        self.pods(app, count, [specs.into_iter().fold(node, merged)])
    }

    pub(crate) fn daemon_set(mut self, name: &str, spec: Value) -> Self {
        self.daemon_sets.push(json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"namespace": "one", "name": name},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": spec}},
        }));
        self
    }

    pub(crate) fn claim(mut self, namespace: &str, name: &str, patch: Value) -> Self {
        let claim = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        });
        self.storage.push(merged(claim, patch));
        self
    }

    /// A claim that is bound to a volume of the same name.
    pub(crate) fn volume(mut self, namespace: &str, name: &str, zone: &str) -> Self {
        let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
        self.storage.push(json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "csi": {"driver": DRIVER, "volumeHandle": name},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
            },
        }));
        let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}});
        self.claim(namespace, name, bound)
    }

    pub(crate) fn as_cluster<T>(&self, look: impl FnOnce(&Cluster) -> T) -> T {
        let mut interner = Interner::default();
        let pods: Vec<_> = self
            .pods
            .iter()
            .map(|it| Pod::new(&typed(it), &mut interner))
            .collect();
        let daemon_sets: Vec<_> = self
            .daemon_sets
            .iter()
            .map(|it| DaemonSet::new(&typed(it)))
            .collect();
        let mut storage = Storage::default();
        for object in &self.storage {
            match object["kind"].as_str() {
                Some("PersistentVolumeClaim") => storage.add_claim(&typed(object)),
                Some("PersistentVolume") => storage.add_volume(&typed(object)),
                _ => storage.add_class(&typed(object)),
            }
        }
        look(&Cluster {
            pods: pods.iter().collect(),
            nodes: self.nodes.clone(),
            daemon_sets: daemon_sets.iter().collect(),
            storage,
            namespaces: Self::TEAMS
                .map(|(name, team)| (name.into(), Labels::from([("team".into(), team.into())])))
                .into(),
        })
    }

    pub(crate) fn grow(&self) -> Growth {
        self.as_cluster(|cluster| grow(cluster, &self.pools, &self.quota))
    }

    /// With every Node as a candidate.
    pub(crate) fn shrink(&self, allow: Allow) -> Shrinkage {
        let candidates: Vec<_> = self
            .nodes
            .iter()
            .map(|it| Candidate {
                node: it.name.clone(),
                allow,
            })
            .collect();
        self.as_cluster(|cluster| shrink(cluster, &self.pools, &self.quota, &candidates))
    }

    /// Adds a Node that is still to come, and takes what it needs from the limits and the quota.
    pub(crate) fn buy(&mut self, id: &OfferingId, name: &str) {
        let pool = self.pools.iter_mut().find(|it| it.name == id.pool).unwrap();
        let offering = pool
            .offerings
            .iter()
            .find(|it| it.id(&pool.name) == *id)
            .unwrap();
        assert_eq!(offering.unavailable, None, "{id} was bought");
        for (needs, left) in [
            (&offering.limits, &mut pool.limits),
            (&offering.quota, &mut self.quota),
        ] {
            for (name, left) in left {
                *left = left
                    .checked_sub(needs[name])
                    .unwrap_or_else(|| panic!("{name} is overshot"));
            }
        }
        self.nodes.push(offering.coming(&id.pool, name));
    }

    /// Buys the planned Nodes, and returns the name of each pod's Node.
    pub(crate) fn carry_out(&mut self, growth: &Growth) -> BTreeMap<PodId, String> {
        let (seed, first) = (self.seed, self.nodes.len());
        // Names in the order of the plan would hide a dependence on that order.
        let name = |index| format!("new-{seed}-{}", 9999 - first - index);
        for (index, node) in growth.nodes.iter().enumerate() {
            self.buy(&node.offering, &name(index));
        }
        let target = |target: &Target| match target {
            Target::Node(node) => node.clone(),
            Target::Planned(index) => name(*index),
        };
        growth
            .placements
            .iter()
            .map(|(pod, it)| (pod.clone(), target(it)))
            .collect()
    }
}
