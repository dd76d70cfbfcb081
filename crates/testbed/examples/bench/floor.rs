//! The floor: the three bare calls that a server needs, under the default limiter, and its boot.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use testbed::{Bed, Json, Value, json, until};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Interval, interval, sleep};

use crate::Work;
use crate::report::Run;

/// The defaults of `--cloud-rate` and `--cloud-concurrency`.
const RATE: u32 = 20;
const CONCURRENCY: usize = 16;

/// One service's limiter. It makes up for all lost time, which can only lower the floor.
struct Gate {
    slots: Semaphore,
    pace: Mutex<Interval>,
    latency: Duration,
}

impl Gate {
    fn new(latency: Duration) -> Self {
        Self {
            slots: Semaphore::new(CONCURRENCY),
            pace: Mutex::new(interval(Duration::from_secs(1) / RATE)),
            latency,
        }
    }

    async fn send(&self, request: impl Future<Output = Value>) -> Value {
        let _slot = self.slots.acquire().await;
        self.pace.lock().await.tick().await;
        sleep(self.latency).await;
        request.await
    }
}

pub(crate) async fn run(bed: &Bed, work: Work, run: &mut Run) {
    let cloud = bed.openstack();
    let flavor = cloud.id_of("compute/flavors", "m1.small").await;
    let image = cloud.id_of("image/images", "ubuntu").await;
    let network = cloud.id_of("network/networks", "machines").await;
    let (nova, neutron) = (Gate::new(work.latency), Gate::new(work.latency));
    let create = async |number| {
        let name = bed.name(&format!("bare-{number}"));
        let port = json!({"port": {"name": name, "network_id": network}});
        let port = neutron.send(cloud.post("network/ports", port)).await;
        let port = port.text("/port/id");
        let path = format!("network/ports/{port}/tags");
        let tags = json!({"tags": [bed.id]});
        neutron.send(cloud.put(&path, tags)).await;
        let server = json!({"server": {
            "name": name,
            "flavorRef": flavor,
            "imageRef": image,
            "networks": [{"port": port}],
            "tags": [bed.id],
        }});
        nova.send(cloud.post("compute/servers", server)).await;
        Instant::now() + work.boot
    };

    let start = Instant::now();
    let creates = stream::iter(0..work.machines).map(create);
    let mut ready: Vec<_> = creates.buffer_unordered(2 * CONCURRENCY).collect().await;
    // A real cloud may need longer than the boot time, and then that counts.
    let last = ready.last_mut().expect("a server");
    tokio::time::sleep_until((*last).into()).await;
    let active = format!("compute/servers?status=ACTIVE&tags={}", bed.id);
    until("every server is active", async || {
        let is_done = cloud.list(&active).await.len() == work.machines;
        if !is_done {
            *last = Instant::now();
        }
        is_done
    })
    .await;
    run.note_ready(start, ready.into_iter());
}
