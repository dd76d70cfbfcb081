//! Plays the kubelet of every running server: registers its Node, and starts and ends its pods.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kubernetes::unless;
use crate::{Cloud, Cluster, Json, Kind, Proxy, Server, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guest {
    Ready,
    /// `Ready` is `False`. Pods still end.
    NotReady,
    /// `Ready` is `Unknown`, and evicted pods stay. A server that stops or goes does this too.
    Unreachable,
    /// Registers no Node.
    Absent,
}

const LAUNCHED_AT: &str = "OS-SRV-USG:launched_at";

type Shape = Box<dyn Fn(&mut Value) + Send>;

/// The test's orders to the guests. By default each is [`Guest::Ready`].
#[derive(Default)]
pub struct Guests {
    orders: Mutex<Vec<(String, Guest)>>,
    shapes: Mutex<Vec<Shape>>,
    is_restarting: AtomicBool,
}

impl Guests {
    /// Directs the servers, present and future, whose name starts with `prefix` or whose ID it is.
    /// The latest order wins.
    pub fn set(&self, prefix: &str, guest: Guest) {
        self.orders.lock().push((prefix.to_owned(), guest));
    }

    /// Edits every Node that is registered from now on.
    pub fn shape(&self, edit: impl Fn(&mut Value) + Send + 'static) {
        self.shapes.lock().push(Box::new(edit));
    }

    /// Restarts the kubelets, which register again if their Node is missing.
    pub fn restart(&self) {
        self.is_restarting.store(true, Ordering::SeqCst);
    }

    fn order(&self, server: &Server) -> Guest {
        let orders = self.orders.lock();
        let applies = |key: &str| server.name.starts_with(key) || server.id == key;
        let order = orders.iter().rfind(|(key, _)| applies(key));
        order.map_or(Guest::Ready, |(_, guest)| *guest)
    }
}

pub(crate) struct Kubelets {
    pub(crate) guests: Arc<Guests>,
    pub(crate) cloud: Arc<dyn Cloud>,
    pub(crate) proxy: Proxy,
    /// Pods are looked after in this client's namespace.
    pub(crate) cluster: Cluster,
}

/// A guest registers its Node once: one that is deleted stays away, as with a real kubelet.
struct Registered {
    name: String,
    uid: String,
    /// Tells the guest from the one that follows a rebuild.
    launched_at: Value,
    /// `None` after a restart.
    shown: Option<Guest>,
}

impl Registered {
    fn is_on(&self, server: &Server) -> bool {
        self.launched_at == server.raw[LAUNCHED_AT]
    }

    fn of(node: &Value, server: &Server, shown: Option<Guest>) -> Self {
        Self {
            name: node.name().to_owned(),
            uid: node.text("/metadata/uid").to_owned(),
            launched_at: server.raw[LAUNCHED_AT].clone(),
            shown,
        }
    }
}

impl Kubelets {
    pub(crate) async fn run(self) {
        let mut nodes = HashMap::new();
        loop {
            if self.guests.is_restarting.swap(false, Ordering::SeqCst) {
                nodes = self.registered().await;
            }
            self.tend_nodes(&mut nodes).await;
            if !nodes.is_empty() {
                self.tend_pods(&nodes).await;
            }
            tokio::time::sleep(crate::wait::beat()).await;
        }
    }

    /// The Nodes that exist, by the ID of their server.
    async fn registered(&self) -> HashMap<String, Registered> {
        let nodes = self.cluster.list(Kind::NODE).await;
        let registered = |server: Server| {
            let node =
                (nodes.iter()).find(|it| it.text("/spec/providerID") == server.provider_id)?;
            Some((server.id.clone(), Registered::of(node, &server, None)))
        };
        let servers = self.cloud.servers().await;
        servers.into_iter().filter_map(registered).collect()
    }

    async fn tend_nodes(&self, nodes: &mut HashMap<String, Registered>) {
        let mut servers = self.cloud.servers().await;
        servers.retain(|s| s.state == State::Running && !self.proxy.is_booting(&s.id));
        for server in &servers {
            let guest = self.guests.order(server);
            let can_join = guest != Guest::Absent && !server.addresses.is_empty();
            let has_joined = nodes.get(&server.id).is_some_and(|it| it.is_on(server));
            if can_join && !has_joined {
                let node = self.register(server, guest).await;
                nodes.extend(node.map(|node| (server.id.clone(), node)));
            }
        }
        for (id, node) in nodes {
            let server = servers.iter().find(|it| it.id == *id && node.is_on(it));
            let guest = server.map_or(Guest::Unreachable, |server| self.guests.order(server));
            if node.shown.replace(guest) != Some(guest) {
                let status = json!({"conditions": [ready(guest)]});
                let patch = json!({"metadata": {"uid": node.uid}, "status": status});
                let object = self.cluster.object(Kind::NODE, &node.name);
                // The Node may be gone, or a successor's.
                let _ = object.send(Method::PATCH, "/status", patch).await;
            }
        }
    }

    async fn register(&self, server: &Server, shown: Guest) -> Option<Registered> {
        let address = |kind, address| json!({"type": kind, "address": address});
        let ips = server.addresses.iter().map(|ip| address("InternalIP", ip));
        let addresses: Vec<_> = ips.chain([address("Hostname", &server.name)]).collect();
        let memory = format!("{}Mi", server.memory_mib);
        let room = json!({"cpu": server.cpus.to_string(), "memory": memory, "pods": "110"});
        let mut node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": server.name, "labels": {
                "kubernetes.io/hostname": server.name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
            }},
            "spec": {"providerID": server.provider_id},
            "status": {
                "addresses": addresses,
                "capacity": room,
                "allocatable": room,
                "conditions": [ready(shown)],
            },
        });
        for shape in self.guests.shapes.lock().iter() {
            shape(&mut node);
        }
        let node = self.cluster.send(Method::POST, "/api/v1/nodes", &node);
        let node = unless(409, node.await)?;
        Some(Registered::of(&node, server, Some(shown)))
    }

    async fn tend_pods(&self, nodes: &HashMap<String, Registered>) {
        for pod in self.cluster.list(Kind::POD).await {
            let hosts = |node: &Registered| {
                node.name == pod.text("/spec/nodeName")
                    && matches!(node.shown, Some(Guest::Ready | Guest::NotReady))
            };
            if !nodes.values().any(hosts) {
                continue;
            }
            let home = self.cluster.in_namespace(pod.text("/metadata/namespace"));
            let object = home.object(Kind::POD, pod.name());
            // A request that loses a race is made again on the next round, if still needed.
            if pod.is_deleting() {
                let uid = &pod["metadata"]["uid"];
                let now = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                let _ = object.send(Method::DELETE, "", now).await;
            } else if pod.phase() == "Pending" {
                let patch = json!({
                    "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
                    "status": {"phase": "Running", "conditions": [ready(Guest::Ready)]},
                });
                let _ = object.send(Method::PATCH, "/status", patch).await;
            }
        }
    }
}

fn ready(guest: Guest) -> Value {
    let status = match guest {
        Guest::Ready => "True",
        Guest::NotReady => "False",
        Guest::Unreachable | Guest::Absent => "Unknown",
    };
    let now = format!("{:.0}", jiff::Timestamp::now());
    json!({"type": "Ready", "status": status, "lastTransitionTime": now})
}
