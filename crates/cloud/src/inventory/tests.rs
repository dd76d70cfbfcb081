use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::*;
use crate::{Consent, CreateAttempt, Error, Identity, Peers, Scope};

#[derive(Default)]
struct Cloud {
    servers: Mutex<Vec<Instance>>,
    /// As when a cell is down: lists skip the servers, and reading one fails.
    is_hiding: Mutex<bool>,
    /// As when a cell is silent: reading a server never ends.
    is_silent: Mutex<bool>,
    /// How long a list of changes takes.
    latency: Mutex<Duration>,
    requests: Mutex<Vec<&'static str>>,
}

impl Cloud {
    fn listing(&self, request: &'static str) -> Listing {
        self.requests.lock().push(request);
        let shown = if *self.is_hiding.lock() {
            Vec::new()
        } else {
            self.servers.lock().clone()
        };
        let instances = shown
            .into_iter()
            .map(|server| Instance {
                fault: None,
                ..server
            })
            .collect();
        Listing {
            instances,
            ..Listing::default()
        }
    }

    fn take_requests(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.requests.lock())
    }
}

#[async_trait]
impl Source for Cloud {
    fn reader(&self) -> Reader {
        Reader::default()
    }

    async fn list(&self, _: &[String]) -> Result<Listing> {
        Ok(self.listing("list"))
    }

    async fn changes(&self, _: Timestamp) -> Result<Option<Listing>> {
        let latency = *self.latency.lock();
        tokio::time::sleep(latency).await;
        Ok(Some(self.listing("changes")))
    }

    async fn get(&self, id: &str) -> Result<Option<Instance>> {
        self.requests.lock().push("get");
        if *self.is_silent.lock() {
            std::future::pending::<()>().await;
        }
        if *self.is_hiding.lock() {
            return Err(Error::transient("cell down"));
        }
        Ok(self
            .servers
            .lock()
            .iter()
            .find(|server| server.id == id)
            .cloned())
    }

    async fn named(&self, _: &str) -> Result<Vec<Instance>> {
        Ok(self.listing("named").instances)
    }
}

struct Nobody;

impl Peers for Nobody {
    fn holder_of(&self, _: &str) -> Option<String> {
        None
    }

    fn other_servers(&self) -> usize {
        0
    }
}

/// A cloud with the server `s`, and a Machine that has recorded it.
struct Scene {
    cloud: Arc<Cloud>,
    inventory: Arc<Inventory>,
    wake: Wake,
    wakes: Arc<AtomicUsize>,
}

impl Scene {
    async fn new() -> Self {
        let cloud = Arc::new(Cloud::default());
        cloud.servers.lock().push(Instance {
            id: "s".into(),
            tags: vec!["c".into()],
            ..Instance::default()
        });
        let wakes = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&wakes);
        let scene = Self {
            inventory: Inventory::new(cloud.clone(), Timing::default()),
            cloud,
            wake: Arc::new(move || _ = counter.fetch_add(1, Ordering::SeqCst)),
            wakes,
        };
        assert!(scene.by_id().await.unwrap().is_some());
        assert_eq!(scene.cloud.take_requests(), ["list"]);
        scene
    }

    async fn by_id(&self) -> Result<Option<Arc<Instance>>> {
        let mut record = ServerRecord::default();
        record.attempt = CreateAttempt::adopted("s");
        let context = OwnershipContext {
            identity: &Identity {
                uid: "u".into(),
                ..Identity::default()
            },
            cluster_tag: "c",
            claimed_id: None,
            scope: &Scope::default(),
            consent: &Consent::default(),
            peers: &Nobody,
            timing: &Timing::default(),
            now: Timestamp::UNIX_EPOCH,
        };
        let observed = self.inventory.observe(
            self.cloud.clone(),
            &record,
            &context,
            context.now,
            &self.wake,
        );
        Ok(observed.await?.by_id)
    }

    /// Lets paused time pass, and tells whether the Machine was woken meanwhile.
    async fn is_woken_within(&self, seconds: u64) -> bool {
        self.wakes.store(0, Ordering::SeqCst);
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        self.wakes.load(Ordering::SeqCst) > 0
    }
}

#[tokio::test(start_paused = true)]
async fn polls_quickly_only_while_something_is_in_flux() {
    let scene = Scene::new().await;
    assert!(!scene.is_woken_within(61).await);
    assert_eq!(scene.cloud.take_requests(), ["list", "list"]);

    scene.inventory.set_in_flux("u", true);
    scene.cloud.servers.lock()[0].state = InstanceState::Running;
    assert!(scene.is_woken_within(3).await);
    assert_eq!(
        scene.by_id().await.unwrap().unwrap().state,
        InstanceState::Running
    );
    assert_eq!(scene.cloud.take_requests(), ["changes"]);
}

#[tokio::test(start_paused = true)]
async fn a_polls_own_time_counts_towards_half_of_the_interval() {
    // The first poll begins after 2 s, and the later ones every 2 s or every 4 s.
    for (latency, polls) in [(900, 11), (3_000, 5)] {
        let scene = Scene::new().await;
        *scene.cloud.latency.lock() = Duration::from_millis(latency);
        scene.inventory.set_in_flux("u", true);
        tokio::time::sleep(Duration::from_secs(23)).await;
        assert_eq!(scene.cloud.take_requests(), vec!["changes"; polls]);
    }
}

#[tokio::test(start_paused = true)]
async fn missing_from_a_list_is_not_gone() {
    let scene = Scene::new().await;
    *scene.cloud.is_hiding.lock() = true;
    assert!(scene.is_woken_within(31).await);
    assert_eq!(scene.by_id().await, Err(Error::transient("cell down")));

    *scene.cloud.is_hiding.lock() = false;
    scene.cloud.servers.lock().clear();
    assert_eq!(scene.by_id().await, Ok(None));
    assert_eq!(scene.cloud.take_requests(), ["list", "get", "get"]);
}

#[tokio::test(start_paused = true)]
async fn few_machines_wait_for_a_silent_part_of_the_cloud() {
    let scene = Scene::new().await;
    *scene.cloud.is_silent.lock() = true;
    let find = async |id: String| {
        let read = scene.inventory.find(&*scene.cloud, &id);
        tokio::time::timeout(Duration::from_secs(45), read).await
    };
    let reads = futures::future::join_all((0..100).map(|it| find(it.to_string()))).await;
    let (ended, hanging): (Vec<_>, Vec<_>) = reads.into_iter().partition_result();
    assert_eq!(hanging.len(), 8);
    assert!(ended.iter().all(Result::is_err));
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_lists_omit_is_read_once() {
    let scene = Scene::new().await;
    let fault = Some(Error::transient("no valid host"));
    scene.cloud.servers.lock()[0].state = InstanceState::Broken;
    scene.cloud.servers.lock()[0].fault = fault.clone();
    for is_news in [true, false] {
        assert_eq!(scene.is_woken_within(31).await, is_news);
        assert_eq!(scene.by_id().await.unwrap().unwrap().fault, fault);
    }
    assert_eq!(scene.cloud.take_requests(), ["list", "get", "list"]);
}

#[tokio::test(start_paused = true)]
async fn polling_ends_with_the_last_machine() {
    let Scene { cloud, wake, .. } = Scene::new().await;
    drop(wake);
    tokio::time::sleep(Duration::from_mins(5)).await;
    assert_eq!(cloud.take_requests(), [] as [&str; 0]);
}

#[test]
fn a_tag_is_listed_only_while_a_machine_has_it() {
    let (mut cache, stays, leaves): (_, Wake, Wake) =
        (Cache::default(), Arc::new(|| ()), Arc::new(|| ()));
    cache.watch("stays", "old", None, &stays);
    cache.watch("leaves", "other", None, &leaves);
    let tags = cache.begin_full_list();
    assert_eq!(tags, ["old", "other"]);
    cache.update_all(Listing::default(), tags, Instant::now());

    cache.watch("stays", "new", None, &stays);
    drop(leaves);
    cache.keep_watched();
    assert_eq!(cache.begin_full_list(), ["new"]);
    assert!(!cache.is_current("other"));
}

#[test]
fn machines_made_together_share_a_prefix() {
    let names = ["pool-a-x7k2p", "worker-10", "node7", "42", "a.b"];
    assert_eq!(
        names.map(family_prefix),
        ["pool-a-", "worker-", "node", "42", "a.b"]
    );
}
