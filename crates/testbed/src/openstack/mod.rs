//! OpenStack under test: a simulator of the test's own, or the lab that all tests share.

mod dialect;
mod project_audit;
mod release;
mod session;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};
use simulator::openstack::{OpenStack as Simulator, Options};
use tokio::sync::{MutexGuard, OnceCell};

use self::dialect::OpenStackDialect;
pub use self::project_audit::ProjectAudit;
pub use self::release::Release;
pub(crate) use self::release::lab_ca;
pub use self::session::Session;
use crate::{CREDENTIALS, Call, Cloud, Json, Mark, Proxy, Resource, Server, State, USER_DATA};

/// What a Machine can own, apart from pool members, in the order in which it can be deleted.
const COLLECTIONS: [(&str, &str); 5] = [
    ("server", "compute/servers/detail"),
    ("floating IP", "network/floatingips"),
    ("trunk", "network/trunks"),
    ("port", "network/ports"),
    ("volume", "volumev3/volumes/detail"),
];
const SETTINGS: [&str; 6] = [
    "description",
    "tags",
    "metadata",
    "port_id",
    "weight",
    "locked",
];

/// Dereferences to a [`Session`] in the project of the cloud `openstack`.
pub struct OpenStack {
    main: Session,
    projects: Mutex<BTreeMap<String, Session>>,
    simulator: Option<Arc<Simulator>>,
    proxy: Proxy,
    /// Text that shows in the name or mark of whatever belongs to this test.
    scope: String,
    /// IDs of what belongs to it all the same, such as a floating IP that has lost its mark.
    claimed: Mutex<Vec<String>>,
    turn: OnceCell<MutexGuard<'static, ()>>,
}

/// The lab's project `tight` has room for the servers of one test at a time.
static TIGHT: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

impl OpenStack {
    pub(crate) async fn start(id: &str, tls: bool) -> (Arc<dyn Cloud>, Proxy) {
        let (simulator, scope) = if crate::lab().is_some() {
            (None, id)
        } else {
            let simulator = Simulator::start(Options::default()).await;
            (Some(Arc::new(simulator.expect("a simulator"))), "")
        };
        let proxy = Proxy::start(OpenStackDialect::default(), tls).await;
        let main = log_in(simulator.clone(), "openstack").await;
        let cloud = Self {
            projects: Mutex::new([("openstack".to_owned(), main.clone())].into()),
            main,
            simulator,
            proxy: proxy.clone(),
            scope: scope.to_owned(),
            claimed: Mutex::default(),
            turn: OnceCell::new(),
        };
        (Arc::new(cloud), proxy)
    }

    /// The simulator's controls. Tests that use them are named `sim_*`.
    pub fn simulator(&self) -> &Simulator {
        let simulator = self.simulator.as_deref();
        simulator.expect("this test needs the simulator, so its name must start with `sim_`")
    }

    /// Logs in to another cloud of `clouds.yaml`, such as `tight`. From now on, the guests and
    /// the audit cover its project too.
    pub async fn project(&self, cloud: &str) -> Session {
        if cloud == "tight" && self.simulator.is_none() {
            self.turn.get_or_init(|| TIGHT.lock()).await;
        }
        let session = log_in(self.simulator.clone(), cloud).await;
        self.projects.lock().insert(cloud.into(), session.clone());
        session
    }

    /// Logs in as the administrator, whose project stays out of the audit.
    pub async fn admin(&self) -> Session {
        log_in(self.simulator.clone(), "admin").await
    }

    /// The `auth` section of a cloud of `clouds.yaml`, which leads past the proxy.
    pub fn auth(&self, cloud: &str) -> Value {
        clouds(self.simulator.as_deref())[cloud]["auth"].take()
    }

    /// The `clouds.yaml` of the credentials Secret: `openstack`, `appcred` and `tight`, by way of
    /// the proxy.
    pub fn clouds_yaml(&self) -> Value {
        let clouds = clouds(self.simulator.as_deref());
        let entry = |name: &str| {
            let mut entry = clouds[name].clone();
            let url = dialect::mount(&self.proxy, "identity", entry.text("/auth/auth_url"));
            entry["auth"]["auth_url"] = url.into();
            // The lab's own CA is for the proxy to trust.
            crate::merge(&mut entry, json!({"cacert": null}));
            (name.to_owned(), entry)
        };
        let entries = ["openstack", "appcred", "tight"].map(entry);
        json!({"clouds": Value::from_iter(entries)})
    }

    /// This test's items of a collection, in every project, each with the session that sees it.
    async fn ours(&self, path: &str) -> Vec<(Session, Value)> {
        let filter = match path {
            "compute/servers/detail" if !self.scope.is_empty() => format!("?name={}", self.scope),
            _ => String::new(),
        };
        let sessions = self.projects.lock().values().cloned().collect_vec();
        let mut found = Vec::new();
        for session in sessions.iter().filter(|session| session.offers(path)) {
            let items = session.list(&format!("{path}{filter}")).await.into_iter();
            let ours = items.filter(|item| self.owns(item));
            found.extend(ours.map(|item| (session.clone(), item)));
        }
        found
    }

    fn owns(&self, item: &Value) -> bool {
        let texts = ["name", "description", "tags"].map(|key| item[key].to_string());
        texts.iter().any(|text| text.contains(&self.scope))
            || self.claimed.lock().iter().any(|id| item["id"] == *id)
    }

    /// Each resource with its kind, its path and the session that sees it.
    async fn inventory(&self) -> Vec<(&'static str, String, Session, Value)> {
        let mut all = Vec::new();
        let pools = "load-balancer/pools";
        if self.offers(pools) {
            for pool in self.list(pools).await {
                let path = format!("{pools}/{}/members", pool.text("/id"));
                // Another test may just have deleted its pool.
                let (_, reply) = self.send(Method::GET, &path, Value::Null).await;
                let members = reply.items("/members").iter().filter(|m| self.owns(m));
                all.extend(members.map(|m| ("member", path.clone(), self.main.clone(), m.clone())));
            }
        }
        for (kind, path) in COLLECTIONS {
            let items = self.ours(path).await.into_iter();
            let path = path.trim_end_matches("/detail");
            all.extend(items.map(|(session, item)| (kind, path.to_owned(), session, item)));
        }
        all
    }

    async fn session_of(&self, server: &str) -> Session {
        let mut servers = self.ours("compute/servers/detail").await.into_iter();
        let found = servers.find(|(_, item)| item["id"] == server);
        found.expect("a server of this test").0
    }
}

impl Deref for OpenStack {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.main
    }
}

#[async_trait(?Send)]
impl Cloud for OpenStack {
    fn provider_spec(&self) -> Value {
        json!({
            "apiVersion": "machine.openshift.io/v1alpha1",
            "kind": "OpenstackProviderSpec",
            "cloudName": "openstack",
            "cloudsSecret": {"name": CREDENTIALS},
            "userDataSecret": {"name": USER_DATA},
            "flavor": "m1.small",
            "image": "ubuntu",
            "networks": [{"filter": {"name": "machines"}}],
        })
    }

    fn credentials(&self) -> Value {
        let mut data = json!({"clouds.yaml": self.clouds_yaml().to_string()});
        crate::merge(&mut data, json!({"cacert": self.proxy.ca()}));
        data
    }

    fn secrets(&self) -> Vec<String> {
        let logins = self.proxy.requests(Call::Login);
        let tokens = logins.iter().filter_map(|login| {
            let token = login.reply.as_ref()?.headers.get("x-subject-token")?;
            token.to_str().ok()
        });
        let given = [
            "/openstack/auth/password",
            "/tight/auth/password",
            "/appcred/auth/application_credential_secret",
        ];
        let clouds = clouds(self.simulator.as_deref());
        let given = given.into_iter().map(|pointer| clouds.text(pointer));
        given.chain(tokens).map(str::to_owned).collect()
    }

    async fn servers(&self) -> Vec<Server> {
        let servers = self.ours("compute/servers/detail").await;
        servers.into_iter().map(|(_, raw)| server(raw)).collect()
    }

    async fn resources(&self) -> Vec<Resource> {
        let all = self.inventory().await.into_iter();
        all.map(|(kind, _, _, item)| resource(kind, &item))
            .collect()
    }

    async fn launch(&self, name: &str) -> String {
        self.main.launch(json!({"name": name})).await
    }

    async fn stop(&self, id: &str) {
        self.session_of(id).await.act(id, "os-stop").await;
    }

    async fn destroy(&self, id: &str) {
        // The operator may be deleting it at this moment.
        let sessions = self.projects.lock().values().cloned().collect_vec();
        for session in sessions {
            let path = format!("compute/servers/{id}");
            let (status, reply) = session.send(Method::DELETE, &path, Value::Null).await;
            assert!(matches!(status, 204 | 404), "DELETE {path}: {reply}");
        }
    }

    fn claim(&self, id: &str) {
        self.claimed.lock().push(id.to_owned());
    }

    async fn clean_up(&self) {
        if self.simulator.is_some() {
            return;
        }
        // What is refused while something else still holds it goes on a later round.
        crate::until("the lab is clean", async || {
            let left = self.inventory().await;
            for (_, path, session, item) in &left {
                let path = format!("{path}/{}", item.text("/id"));
                if item["locked"] == true {
                    session.act(item.text("/id"), "unlock").await;
                }
                session.send(Method::DELETE, &path, Value::Null).await;
            }
            left.is_empty()
        })
        .await;
        let groups = "compute/os-server-groups";
        for (session, group) in self.ours(groups).await {
            session
                .delete(&format!("{groups}/{}", group.text("/id")))
                .await;
        }
    }
}

/// The entries of `clouds.yaml`, with the passwords that hold at this moment.
fn clouds(simulator: Option<&Simulator>) -> Value {
    let mut file: Value = match simulator {
        Some(simulator) => serde_saphyr::from_str(&simulator.clouds_yaml()).expect("YAML"),
        None => crate::documents(crate::lab().expect("a lab").join("clouds.yaml")).remove(0),
    };
    file["clouds"].take()
}

async fn log_in(simulator: Option<Arc<Simulator>>, cloud: &str) -> Session {
    let cloud = cloud.to_owned();
    Session::open(move || clouds(simulator.as_deref())[&cloud]["auth"].take()).await
}

fn server(raw: Value) -> Server {
    let networks = raw["addresses"].as_object().into_iter().flatten();
    let addresses = networks.flat_map(|(_, addresses)| addresses.items(""));
    let fixed = addresses.filter(|address| address["OS-EXT-IPS:type"] == "fixed");
    let fixed = fixed.sorted_by_key(|address| address["version"].as_u64());
    Server {
        id: raw.text("/id").to_owned(),
        name: raw.text("/name").to_owned(),
        state: match raw.text("/status") {
            "ACTIVE" => State::Running,
            "BUILD" => State::Booting,
            "ERROR" => State::Error,
            _ => State::Stopped,
        },
        provider_id: format!("openstack:///{}", raw.text("/id")),
        addresses: fixed.map(|address| address.text("/addr").into()).collect(),
        cpus: raw["flavor"]["vcpus"].as_u64().unwrap_or_default(),
        memory_mib: raw["flavor"]["ram"].as_u64().unwrap_or_default(),
        raw,
    }
}

fn resource(kind: &'static str, item: &Value) -> Resource {
    let tags = item.items("/tags").iter().map(|tag| tag.text(""));
    let texts = ["/metadata/machinewright-mark", "/description"].map(|at| item.text(at));
    Resource {
        kind,
        id: item.text("/id").to_owned(),
        name: item.text("/name").to_owned(),
        mark: texts.into_iter().chain(tags).find_map(Mark::ending),
        settings: SETTINGS
            .iter()
            .map(|key| (*key, item[key].clone()))
            .collect(),
    }
}
