//! Everything that a reconcile may use.

use std::sync::Arc;

use api::{Infrastructure, Machine, MachineHealthCheck, MachineSet, NodePool};
use cloud::Providers;
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, Resource, ResourceExt};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::installation::Installation;
use super::leader::Leadership;
use super::store::WithoutCrd;
use super::{Controller, Events, Guarded, Key, Kind, Metrics, Result, Secrets, Settings, Store};
use crate::credentials::ClusterCa;

/// Every store has been filled before a controller sees this.
pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub machines: Store<Machine>,
    pub nodes: Store<Node>,
    /// Empty unless a controller of Machines or MachineSets is on.
    pub machine_sets: Store<MachineSet>,
    /// Empty unless its controller is on.
    pub health_checks: Store<MachineHealthCheck>,
    /// Empty unless its controller is on, and the operator may list them.
    pub node_pools: Store<NodePool>,
    /// Empty unless its controller is on.
    pub csrs: Store<CertificateSigningRequest>,
    /// Empty outside OpenShift.
    pub infrastructures: Store<Infrastructure>,
    pub events: Events,
    pub secrets: Secrets,
    pub providers: Providers,
    pub(crate) cluster_ca: ClusterCa,
    pub metrics: Arc<Metrics>,
    /// Tells this cluster's cloud resources from another's.
    pub installation: Installation,
    /// When this replica began to run the controllers.
    pub started: Timestamp,
    /// Cancelled when no new work should begin.
    pub shutdown: CancellationToken,
    leadership: Leadership,
    /// Ends the watches when dropped.
    _watches: JoinSet<()>,
}

impl Context {
    /// Starts the watches, and returns once each has listed its kind.
    pub(crate) async fn start(
        client: Client,
        settings: Settings,
        providers: Providers,
        metrics: Arc<Metrics>,
        leadership: Leadership,
        shutdown: CancellationToken,
    ) -> Self {
        let events = Events::new(client.clone());
        let mut watches = Watches {
            client: &client,
            settings: &settings,
            events: &events,
            tasks: JoinSet::new(),
            filling: Vec::new(),
        };
        let of_sets = [
            // It asks whether a set is autoscaled.
            Controller::Machine,
            Controller::MachineSet,
            Controller::NodePool,
            Controller::Rollout,
            Controller::Capacity,
            Controller::Image,
        ];
        let machines = watches.namespaced(Controller::ALL, WithoutCrd::Wait);
        let nodes = watches.cluster_wide(Controller::ALL, WithoutCrd::Wait);
        let infrastructures: Store<Infrastructure> =
            watches.cluster_wide(Controller::ALL, WithoutCrd::Ignore);
        let machine_sets = watches.namespaced(&of_sets, WithoutCrd::Warn);
        let health_checks = watches.namespaced(&[Controller::HealthCheck], WithoutCrd::Warn);
        let node_pools = watches.namespaced(&[Controller::NodePool], WithoutCrd::Optional);
        let csrs = watches.cluster_wide(&[Controller::Csr], WithoutCrd::Wait);
        let Watches { tasks, filling, .. } = watches;
        futures::future::join_all(filling).await;

        // Its UID counts even if it is malformed.
        let mut all = infrastructures.list_with_malformed().into_iter();
        let infrastructure = all.find(|it| it.name_any() == Infrastructure::NAME);
        let installation = loop {
            match Installation::of(&client, infrastructure.as_deref(), settings.cloned_at).await {
                Ok(installation) => break installation,
                Err(error) => warn!("cannot read the cluster's ID: {error}"),
            }
            tokio::time::sleep(settings.timing.retry_min).await;
        };
        Self {
            installation,
            started: Timestamp::now(),
            secrets: Secrets::new(client.clone(), &settings),
            client,
            settings,
            providers,
            cluster_ca: ClusterCa::default(),
            machines,
            nodes,
            machine_sets,
            health_checks,
            node_pools,
            csrs,
            infrastructures,
            events,
            metrics,
            shutdown,
            leadership,
            _watches: tasks,
        }
    }

    pub fn infrastructure(&self) -> Option<Arc<Infrastructure>> {
        self.infrastructures
            .get(&Key::cluster(Infrastructure::NAME))
    }

    /// Whether this process may act at this instant. A lease fences nothing in the cloud, and a
    /// process may have been frozen since its reconcile began, so ask just before a write.
    pub fn is_leader(&self) -> bool {
        self.leadership.is_held()
    }

    /// For writes to a cloud, which may wait in its limiter for longer than the lease lasts.
    pub async fn while_leading<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.leadership.fence(work).await
    }
}

struct Watches<'a> {
    client: &'a Client,
    settings: &'a Settings,
    events: &'a Events,
    tasks: JoinSet<()>,
    filling: Vec<oneshot::Receiver<()>>,
}

impl Watches<'_> {
    fn namespaced<K>(&mut self, readers: &[Controller], without_crd: WithoutCrd) -> Store<K>
    where
        K: Kind + Resource<Scope = NamespaceResourceScope>,
    {
        let api = match &self.settings.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        self.store(api, readers, without_crd)
    }

    fn cluster_wide<K: Kind>(
        &mut self,
        readers: &[Controller],
        without_crd: WithoutCrd,
    ) -> Store<K> {
        self.store(Api::all(self.client.clone()), readers, without_crd)
    }

    /// The store stays empty, and needs no permission, unless one of its `readers` is on.
    fn store<K: Kind>(
        &mut self,
        api: Api<Guarded<K>>,
        readers: &[Controller],
        without_crd: WithoutCrd,
    ) -> Store<K> {
        let store = Store::new(self.client.clone(), self.events.clone());
        if readers
            .iter()
            .any(|reader| self.settings.controllers.has(*reader))
        {
            let (filled, filling) = oneshot::channel();
            self.filling.push(filling);
            self.tasks
                .spawn(store.clone().follow(api, without_crd, filled));
        }
        store
    }
}
