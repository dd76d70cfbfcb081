//! The cloud, the kubelets and the two contestants.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use itertools::iproduct;
use testbed::workload::Flavor;
use testbed::{Autoscaler, Bed, Json, Kind, Object, Scenario, Server, State, Value, json, until};
use tokio::time::sleep;

use super::{Contestant, Figures, Setup};
use crate::runs;

pub(super) const ZONES: [&str; 3] = ["az1", "az2", "az3"];
pub(super) const GPU: &str = "nvidia.com/gpu";
/// Of a pool, and of each of the autoscaler's sets. No run comes near it.
const MOST_NODES: usize = 500;

pub(super) struct Stage<'a> {
    pub(super) setup: Setup<'a>,
    pub(super) contestant: Contestant,
    /// Each run of a phase holds this until it is ready, or has failed.
    starting: RefCell<Option<Arc<()>>>,
    autoscaler: RefCell<Option<Autoscaler>>,
    figures: RefCell<Figures>,
}

impl<'a> Stage<'a> {
    pub(super) fn new(setup: Setup<'a>, contestant: Contestant, starting: Arc<()>) -> Self {
        Self {
            setup,
            contestant,
            starting: Some(starting).into(),
            autoscaler: RefCell::default(),
            figures: RefCell::default(),
        }
    }

    /// For another run of the same contestant in the same phase.
    pub(super) fn twin(&self) -> Self {
        let starting = self
            .starting
            .borrow()
            .clone()
            .expect("a run that has not begun");
        Self::new(self.setup, self.contestant, starting)
    }

    pub(super) fn note(&self, measure: impl Into<String>, figure: f64) {
        let measure = measure.into();
        eprintln!("{:?}: {measure}: {figure:.2}", self.contestant);
        self.figures.borrow_mut().push((measure, figure));
    }

    pub(super) fn figures(&self) -> Figures {
        self.figures.take()
    }

    pub(super) fn scenario(&self) -> Scenario {
        let plain = Scenario::new(self.setup.binary).with_default_flags();
        plain
            .namespace("machinewright")
            .without_guests()
            .without_operator()
    }

    /// Runs `work` with the real scheduler, the benchmark's flavors and a ready operator.
    pub(super) fn run(&self, work: impl AsyncFnOnce(&Bed)) -> Figures {
        self.scenario().with_controllers().run(async |bed| {
            stock(bed);
            runs::start(bed).await;
            tokio::select! {
                () = work(bed) => {}
                () = kubelets(bed) => {}
            }
            self.autoscaler.take();
        });
        self.figures()
    }

    /// Waits until the other runs of the phase have started, which keeps the processor busy.
    pub(super) async fn line_up(&self) {
        let others = Arc::downgrade(&self.starting.take().expect("one start"));
        until("all runs have started", async || others.strong_count() == 0).await;
    }

    /// Gives the contestant every flavor in these zones, and waits until it is at work. Flavors with
    /// a GPU are tainted. Returns the NodePools.
    pub(super) async fn enter(&self, bed: &Bed, zones: &[&str]) -> Vec<Object> {
        if self.contestant == Contestant::Autoscaler {
            let sets = iproduct!(Flavor::ALL, zones);
            join_all(sets.map(|(flavor, zone)| machine_set(bed, flavor, zone))).await;
            self.start_autoscaler(bed, &[]).await;
            return Vec::new();
        }
        join_all([false, true].map(|has_gpu| node_pool(bed, has_gpu, zones))).await
    }

    /// Ends the one that runs, if any, and waits for the new one's first loop.
    pub(super) async fn start_autoscaler(&self, bed: &Bed, flags: &[&str]) {
        self.autoscaler.take();
        let status = bed
            .cluster
            .object(Kind("v1", "ConfigMap"), "cluster-autoscaler-status");
        status.delete().await;
        // It asks for each set's size many times in a loop. At its default of five requests a
        // second, one loop over these sets takes more than a minute.
        let rate = ["--kube-client-qps=1000", "--kube-client-burst=1000"];
        let autoscaler = Autoscaler::start(bed, &[&rate, flags].concat()).await;
        self.autoscaler.replace(Some(autoscaler));
        let has_looked = |it: &Value| {
            it.text("/data/status")
                .contains("autoscalerStatus: Running")
        };
        status.until("has looked once", has_looked).await;
    }
}

fn stock(bed: &Bed) {
    bed.proxy.forget_reads();
    let simulator = bed.openstack().simulator();
    for zone in ZONES {
        simulator.add_zone(zone, 10);
    }
    for flavor in Flavor::ALL {
        let gpus = (flavor.gpus > 0).then(|| ("resources:VGPU".into(), flavor.gpus.to_string()));
        simulator.add_flavor(simulator::openstack::Flavor {
            vcpus: flavor.cpus.cast_signed(),
            ram: flavor.gib.cast_signed() << 10,
            extra_specs: gpus.into_iter().collect(),
            ..simulator::openstack::Flavor::named(&flavor.name())
        });
    }
}

/// A patch for a pool or a set. The label has the autoscaler wait for the device plugin.
fn template(has_gpu: bool) -> Value {
    let machine = match has_gpu {
        true => json!({
            "metadata": {"labels": {"cluster-api/accelerator": "nvidia"}},
            "taints": [{"key": GPU, "effect": "NoSchedule"}],
        }),
        false => json!({}),
    };
    json!({"spec": {"template": {"spec": machine}}})
}

async fn node_pool(bed: &Bed, has_gpu: bool, zones: &[&str]) -> Object {
    let flavors = Flavor::ALL
        .into_iter()
        .filter(|it| (it.gpus > 0) == has_gpu);
    let spec = json!({
        "flavors": {"names": Value::from_iter(flavors.map(Flavor::name))},
        "zones": Value::from_iter(zones.iter().map(|name| json!({"name": name}))),
        "limits": {"nodes": MOST_NODES},
    });
    let pool = bed.node_pool(if has_gpu { "gpu" } else { "general" });
    let pool = pool
        .with(json!({"spec": spec}))
        .with(template(has_gpu))
        .await;
    pool.condition("Ready", "True").await;
    pool
}

async fn machine_set(bed: &Bed, flavor: Flavor, zone: &str) {
    let name = flavor.name();
    let set = Autoscaler::bound(bed.machine_set(&format!("{name}-{zone}"), 0), MOST_NODES);
    let set = set
        .provider(bed.placement(Some(&name), Some(zone)))
        .with(template(flavor.gpus > 0))
        .await;
    let is_sized = |it: &Value| {
        !it.annotation("capacity.cluster-autoscaler.kubernetes.io/cpu")
            .is_empty()
    };
    set.until("states its capacity", is_sized).await;
}

/// Registers a Node for each server that runs. Pods have no grace period, and so need no kubelet.
async fn kubelets(bed: &Bed) {
    let mut registered = HashSet::new();
    loop {
        let mut servers = bed.cloud.servers().await;
        servers.retain(|it| it.state == State::Running && registered.insert(it.id.clone()));
        join_all(servers.iter().map(|it| bed.cluster.create(node(it)))).await;
        sleep(Duration::from_millis(500)).await;
    }
}

/// As a kubelet and a cloud controller would leave it together.
fn node(server: &Server) -> Value {
    let flavor = Flavor::named(server.raw.text("/flavor/original_name"));
    let bytes = (flavor.gib << 30) / 100 * Flavor::USABLE_MEMORY_PERCENT;
    let mut room =
        json!({"cpu": flavor.cpus.to_string(), "memory": bytes.to_string(), "pods": "110"});
    if flavor.gpus > 0 {
        room[GPU] = json!(flavor.gpus.to_string());
    }
    let now = format!("{:.0}", jiff::Timestamp::now());
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": server.name, "labels": {
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/hostname": server.name,
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": flavor.name(),
            "topology.kubernetes.io/zone": server.raw["OS-EXT-AZ:availability_zone"],
        }},
        "spec": {
            "providerID": server.provider_id,
            "taints": template(flavor.gpus > 0).items("/spec/template/spec/taints"),
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now}],
        },
    })
}
