//! A cluster and its pools, written as Kubernetes objects.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::*;

pub(super) const ZONE: &str = "topology.kubernetes.io/zone";
pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(super) const GPU: &str = "example.com/gpu";
pub(super) const DRIVER: &str = "disks.example.com";
pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(super) fn typed<T: DeserializeOwned>(object: &Value) -> T {
    T::deserialize(object).unwrap()
}

/// Objects are merged, and all else is replaced.
pub(super) fn merged(mut base: Value, patch: Value) -> Value {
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

pub(super) fn container(name: &str, requests: Value) -> Value {
    json!({"name": name, "image": "none", "resources": {"requests": requests}})
}

/// A pod spec.
pub(super) fn asks(cores: f64, gib: f64) -> Value {
    let requests = json!({"cpu": cores.to_string(), "memory": format!("{gib}Gi")});
    json!({"containers": [container("main", requests)]})
}

pub(super) fn asks_gpu(cores: f64, gib: f64) -> Value {
    let mut spec = asks(cores, gib);
    let resources = &mut spec["containers"][0]["resources"];
    resources["requests"][GPU] = json!("1");
    resources["limits"] = json!({GPU: "1"});
    spec
}

pub(super) fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

pub(super) fn beside(term: Value) -> Value {
    json!({"affinity": {"podAffinity": {REQUIRED: [term]}}})
}

pub(super) fn apart_from(term: Value) -> Value {
    json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
}

pub(super) fn spread(app: &str, key: &str, more: Value) -> Value {
    let constraint = merged(
        term(app, key),
        json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}),
    );
    json!({"topologySpreadConstraints": [merged(constraint, more)]})
}

pub(super) fn mounts(claims: &[&str]) -> Value {
    let volume = |name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
    json!({"volumes": claims.iter().map(volume).collect::<Vec<_>>()})
}

pub(super) fn taint(key: &str, effect: &str) -> Taint {
    Taint {
        key: key.into(),
        value: String::new(),
        effect: effect.into(),
    }
}

pub(super) fn amounts(amounts: &[(&str, u64)]) -> Amounts {
    amounts
        .iter()
        .map(|&(name, amount)| (name.into(), amount))
        .collect()
}

/// Named after its size, such as `4x16`, with `g` and a number if it has GPUs.
pub(super) fn offering(cores: u64, gib: u64, gpus: u64, zone: &str) -> Offering {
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

pub(super) fn pool(name: &str, sizes: &[(u64, u64, u64)], zones: &[&str]) -> Pool {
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
pub(super) struct World {
    pub(super) pools: Vec<Pool>,
    pub(super) quota: Amounts,
    pub(super) nodes: Vec<Node>,
    pub(super) pods: Vec<Value>,
    pub(super) daemon_sets: Vec<Value>,
    /// Claims, volumes and classes.
    pub(super) storage: Vec<Value>,
}

impl World {
    /// The namespaces, each with the value of its label `team`.
    pub(super) const TEAMS: [(&str, &str); 2] = [("one", "red"), ("two", "blue")];

    /// One pool, with three flavors in three zones.
    pub(super) fn new() -> Self {
        Self::of([pool(
            "main",
            &[(2, 8, 0), (4, 16, 0), (16, 64, 0)],
            &["a", "b", "c"],
        )])
    }

    pub(super) fn of(pools: impl Into<Vec<Pool>>) -> Self {
        Self {
            pools: pools.into(),
            ..Self::default()
        }
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub(super) fn with_offerings(mut self, change: impl Fn(&mut Offering)) -> Self {
        self.pools
            .iter_mut()
            .flat_map(|it| &mut it.offerings)
            .for_each(change);
        self
    }

    /// Unschedulable pods `app-0`, `app-1` and so on, with the label `app` and all of these specs.
    pub(super) fn pods<const N: usize>(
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
    pub(super) fn patched(mut self, patch: Value) -> Self {
        let pod = self.pods.pop().unwrap();
        self.pods.push(merged(pod, patch));
        self
    }

    /// A ready Node of the pool that offers the flavor.
    pub(super) fn node(mut self, name: &str, flavor: &str, zone: &str) -> Self {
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
    pub(super) fn state(mut self, state: NodeState) -> Self {
        self.nodes.last_mut().unwrap().state = state;
        self
    }

    /// Binds pods to the last Node.
    pub(super) fn running<const N: usize>(
        self,
        app: &str,
        count: usize,
        specs: [Value; N],
    ) -> Self {
        let node = json!({"nodeName": self.nodes.last().unwrap().name});
        self.pods(app, count, [specs.into_iter().fold(node, merged)])
    }

    pub(super) fn daemon_set(mut self, name: &str, spec: Value) -> Self {
        self.daemon_sets.push(json!({
            "metadata": {"namespace": "one", "name": name},
            "spec": {"selector": {}, "template": {"metadata": {"labels": {"app": name}}, "spec": spec}},
        }));
        self
    }

    pub(super) fn claim(mut self, namespace: &str, name: &str, patch: Value) -> Self {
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
    pub(super) fn volume(mut self, namespace: &str, name: &str, zone: &str) -> Self {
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

    pub(super) fn as_cluster<T>(&self, look: impl FnOnce(&Cluster) -> T) -> T {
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

    pub(super) fn grow(&self) -> Growth {
        self.as_cluster(|cluster| grow(cluster, &self.pools, &self.quota))
    }
}
