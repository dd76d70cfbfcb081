//! What a running scenario has at hand.

mod ending;
mod manifests;
mod node_pools;

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::manifests::{CREDENTIALS, Draft, USER_DATA};
use crate::audit::Declared;
use crate::guests::Kubelets;
use crate::kubernetes::install;
use crate::operator::Launch;
use crate::{
    Call, Cloud, CloudStack, Cluster, ControlPlane, Guest, Guests, Kind, Object, OpenStack,
    Operator, Output, Proxy, Resource, Server, State, command, documents, eventually, program,
    unique, until,
};

/// The operator's kubeconfig, in the scratch directory, that leads through no proxy.
pub(crate) const DIRECT_KUBECONFIG: &str = "operator.kubeconfig";

pub struct Bed {
    /// Unique to this test. It is the cluster label, and starts every [`Self::name`].
    pub id: String,
    /// An administrator's client, in the test's namespace.
    pub cluster: Cluster,
    pub cloud: Arc<dyn Cloud>,
    pub proxy: Proxy,
    pub guests: Arc<Guests>,
    pub operator: Arc<Operator>,
    pub plane: Arc<ControlPlane>,
    pub(crate) api: Option<Proxy>,
    operators: Mutex<Vec<Arc<Operator>>>,
    declared: Mutex<Declared>,
    canaries: Mutex<Vec<String>>,
    /// The namespace that the shipped RBAC is written for.
    rbac_home: String,
    dir: TempDir,
}

impl Bed {
    pub(crate) async fn new(
        id: String,
        plane: Arc<ControlPlane>,
        cluster: Cluster,
        kubelets: &Kubelets,
        launch: Launch,
        rbac_home: &str,
        dir: TempDir,
    ) -> Self {
        let operator = Arc::new(Operator::new(launch, dir.path().join("operator.log")));
        let bed = Self {
            id,
            cluster,
            cloud: kubelets.cloud.clone(),
            proxy: kubelets.proxy.clone(),
            guests: kubelets.guests.clone(),
            operators: vec![operator.clone()].into(),
            operator,
            plane,
            api: None,
            declared: Mutex::default(),
            canaries: Mutex::default(),
            rbac_home: rbac_home.to_owned(),
            dir,
        };
        bed.create_secrets().await;
        bed
    }

    pub fn namespace(&self) -> &str {
        self.cluster.namespace()
    }

    /// The tag that this cluster has on its OpenStack resources.
    pub fn cluster_tag(&self) -> String {
        format!("{}-{}", self.namespace(), self.id)
    }

    /// The proxy between [`Self::operator`] and the API server.
    pub fn api(&self) -> &Proxy {
        self.api.as_ref().expect("a scenario with `api_proxy()`")
    }

    /// `short` made unique. Nodes and a real cloud are shared, so whatever goes there needs it.
    pub fn name(&self, short: &str) -> String {
        format!("{}-{short}", self.id)
    }

    /// The Node that the guest of this Machine registers.
    pub fn node(&self, machine: &Object) -> Object {
        self.cluster.object(Kind::NODE, &machine.name)
    }

    pub fn openstack(&self) -> &OpenStack {
        self.cloud_as()
    }

    pub fn cloudstack(&self) -> &CloudStack {
        self.cloud_as()
    }

    pub fn cloud_as<T: Cloud>(&self) -> &T {
        let cloud: &dyn Any = &*self.cloud;
        cloud.downcast_ref().expect("the scenario's kind of cloud")
    }

    /// Waits until exactly one server has the Machine's name, and returns it.
    pub async fn server(&self, machine: &Object) -> Server {
        eventually(&format!("{} has one server", machine.name), async || {
            let mut servers = self.cloud.servers().await;
            servers.retain(|server| server.name == machine.name);
            servers.pop().filter(|_| servers.is_empty())
        })
        .await
    }

    /// Waits until a server is in this state, and returns it.
    pub async fn server_reaches(&self, id: &str, state: State) -> Server {
        eventually(&format!("server {id} is {state:?}"), async || {
            let mut servers = self.cloud.servers().await.into_iter();
            servers.find(|server| server.id == id && server.state == state)
        })
        .await
    }

    /// The resources of one kind, such as `port`, that carry this namespace's mark.
    pub async fn marked(&self, kind: &str) -> Vec<Resource> {
        let mut resources = self.cloud.resources().await;
        resources.retain(|resource| resource.kind == kind && self.has_marked(resource));
        resources
    }

    /// Fails if anything in the cloud carries this namespace's mark. Unlike the audit it does not
    /// wait, so it shows that nothing outlasted a finalizer.
    pub async fn assert_nothing_left(&self) {
        let mut left = self.cloud.resources().await;
        left.retain(|resource| self.has_marked(resource));
        assert_eq!(left, [], "the cloud is not empty");
    }

    fn has_marked(&self, resource: &Resource) -> bool {
        (resource.mark.as_ref()).is_some_and(|mark| mark.namespace == self.namespace())
    }

    /// Starts somebody else's server, which must stay as it is. It registers no Node.
    pub async fn stranger(&self, name: &str) -> Server {
        let id = self.cloud.launch(name).await;
        self.guests.set(&id, Guest::Absent);
        let server = self.server_reaches(&id, State::Running).await;
        self.protect(&id).await;
        server
    }

    /// Has the audit check that a resource is still as it is now.
    pub async fn protect(&self, id: &str) {
        let resource = self
            .cloud
            .resources()
            .await
            .into_iter()
            .find(|r| r.id == id);
        let resource = resource.expect("a resource with this test's ID in its name");
        self.declared.lock().protected.push(resource);
    }

    /// Allows the operator to change or delete a resource that it did not make, such as an
    /// adopted server and its ports. The audit objects to any other such write.
    pub fn hand_over(&self, id: &str) {
        self.declared.lock().handed_over.insert(id.to_owned());
    }

    /// Has the audit check that `secret` shows in no log, Event or status.
    pub fn keep_secret(&self, secret: &str) {
        self.canaries.lock().push(secret.to_owned());
    }

    /// Everything that must show nowhere.
    pub fn secrets(&self) -> Vec<String> {
        [self.cloud.secrets(), self.canaries.lock().clone()].concat()
    }

    /// Waits until the operator has listed the servers three more times, and fails the test if it
    /// never does. Follow it with a check that something has not happened.
    pub async fn let_operator_look(&self) {
        self.proxy.sees(3, Call::ListServers).await;
    }

    /// Like [`Self::let_operator_look`], for a lone Machine about which the cloud is not asked.
    /// Of two reconciles, the first may have begun before the call, but the second cannot have.
    pub async fn let_operator_reconcile(&self, machine: &Object) {
        let reconciles = async || -> u64 {
            let metrics = self.operator.metrics().await;
            (metrics.lines())
                .filter(|line| line.starts_with("machinewright_reconcile_duration_seconds_count"))
                .filter(|line| line.contains(r#"controller="machine""#))
                .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
                .sum()
        };
        for _ in 0..2 {
            let before = reconciles().await;
            machine.annotate("test/wake", &unique(8)).await;
            until("the Machine is reconciled", async || {
                reconciles().await > before
            })
            .await;
        }
    }

    /// Starts a second operator with the flags of the first. It reaches the API server directly.
    pub async fn replica(&self) -> Arc<Operator> {
        let log = self.dir.path().join(format!("replica-{}.log", unique(4)));
        let replica = Arc::new(self.operator.replica(log));
        let direct = self.dir.path().join(DIRECT_KUBECONFIG);
        replica.flag("--kubeconfig", &direct.display().to_string());
        self.operators.lock().push(replica.clone());
        replica.start().await;
        replica
    }

    /// Grants the operator more shipped RBAC, from a path within the repository.
    pub async fn grant(&self, path: &str) {
        install::rbac(&self.cluster, &self.rbac_home, documents(path)).await;
    }

    /// Starts another control plane with this namespace and its Secrets, and the operator on it.
    pub async fn move_operator(&self) -> (ControlPlane, Cluster) {
        let plane = ControlPlane::start().await;
        let cluster = plane.connect(self.namespace());
        install::crds(&cluster, documents("config/crd")).await;
        let namespace = self.draft(Kind::NAMESPACE, "").named(self.namespace());
        cluster.create(namespace.manifest).await;
        for name in [CREDENTIALS, USER_DATA] {
            let data = self.cluster.object(Kind::SECRET, name).get().await["data"].take();
            let secret = self.draft(Kind::SECRET, "").named(name);
            cluster
                .create(secret.with(json!({"data": data})).manifest)
                .await;
        }
        let kubeconfig = plane.kubeconfig(plane.admin_token(), self.namespace());
        (self.operator).flag("--kubeconfig", &self.file("other.kubeconfig", kubeconfig));
        self.operator.start().await;
        (plane, cluster)
    }

    /// Gives a private cluster an Infrastructure object, which changes the installation's ID.
    pub async fn add_infrastructure(&self) {
        let status = json!({"infrastructureName": self.id});
        install::infrastructure(&self.cluster, status).await;
    }

    /// Writes a scratch file, and returns its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.dir.path().join(name);
        std::fs::write(&path, contents).expect("a scratch file");
        path.display().to_string()
    }

    /// The path of an administrator's kubeconfig for the test's namespace.
    pub fn kubeconfig(&self) -> PathBuf {
        let path = self.dir.path().join("kubeconfig");
        if !path.exists() {
            let token = self.plane.admin_token();
            self.file("kubeconfig", self.plane.kubeconfig(token, self.namespace()));
        }
        path
    }

    /// Runs another command of the binary, as an administrator in the test's namespace.
    pub async fn machinewright(&self, arguments: &[&str]) -> Output {
        self.run(self.operator.binary(), arguments, "").await
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> Output {
        self.run(program("kubectl"), arguments, "").await
    }

    /// Pipes a manifest into `kubectl apply`, and returns a handle to the object.
    pub async fn apply(&self, manifest: &Value) -> Object {
        let (kubectl, text) = (program("kubectl"), manifest.to_string());
        self.run(kubectl, &["apply", "-f", "-"], &text)
            .await
            .success();
        self.cluster.object_for(manifest)
    }

    async fn run(&self, program: PathBuf, arguments: &[&str], input: &str) -> Output {
        let mut command = command(program);
        command.args(arguments).env("KUBECONFIG", self.kubeconfig());
        Output::of(command, input).await
    }

    /// Destroys a server behind the operator's back, and waits until it is gone.
    pub async fn destroy(&self, id: &str) {
        self.cloud.destroy(id).await;
        until(&format!("server {id} is gone"), async || {
            self.cloud.servers().await.iter().all(|s| s.id != id)
        })
        .await;
    }
}
