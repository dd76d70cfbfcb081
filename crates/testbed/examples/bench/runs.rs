//! What the contestants are put through.

use std::path::Path;
use std::time::{Duration, Instant};

use itertools::Itertools;
use testbed::{Bed, Call, Json, Pattern, Peer, eventually, json, until};
use tokio::time::sleep;

use crate::meters::{cpu_time, kubernetes_writes, peak_mib};
use crate::report::Run;
use crate::timeline::{Nodes, Timeline};
use crate::{Part, Work, nodes};

/// What is written for a Machine, and all that the operator can write but its Lease.
const FOR_MACHINES: &str = "machines|nodes|events";
const ALL_BUT_LEASES: &str = "machines?[a-z]*|nodes|events|secrets|pods|certificatesigningrequests";

const REST: Duration = Duration::from_mins(1);
/// Longer than the interval between two full lists.
const AFTER_RESTART: Duration = Duration::from_secs(35);

pub(crate) async fn machinewright(
    bed: &Bed,
    work: Work,
    wants: impl Fn(Part) -> bool,
    run: &mut Run,
) {
    let timeline = Timeline::follow(bed, Nodes::Join);
    start(bed).await;
    let writes = kubernetes_writes(bed, FOR_MACHINES).await;
    let began = Instant::now();
    let set = bed.machine_set("workers", work.machines);
    let set = set.provider(work.provider_spec()).await;
    measure_growth(bed, work, &timeline, began, run).await;
    timeline
        .counts(work.machines, "run", |it| it.is_running)
        .await;
    let available = json!(work.machines);
    let is_counted = |set: &testbed::Value| set["status"]["availableReplicas"] == available;
    set.until("has counted them", is_counted).await;
    run.note_time("CPU time to create, s", cpu_time(bed.operator.process_id()));
    let writes = kubernetes_writes(bed, FOR_MACHINES).await - writes;
    run.note_share("Kubernetes writes a Machine", writes);

    let mut peak = peak_mib(bed.operator.process_id());
    run.note("Peak memory until Running, MiB", peak);
    if wants(Part::Rest) {
        measure_rest(bed, &timeline, run).await;
        peak = peak_mib(bed.operator.process_id());
        measure_restart(bed, run).await;
        measure_drift(bed, &timeline, run).await;
    }
    if wants(Part::Deletion) {
        measure_deletion(bed, &timeline, set.scale(0), run).await;
    }
    let peak = peak.max(peak_mib(bed.operator.process_id()));
    run.note("Peak memory, MiB", peak);
    bed.operator.stop().await;
}

/// A peer has no controller for sets or Nodes, so it gets bare Machines, and no Node joins.
pub(crate) async fn peer(bed: &Bed, work: Work, program: &Path, run: &mut Run) {
    let peer = Peer::start(bed, program, &Peer::NO_LISTENERS).await;

    let timeline = Timeline::follow(bed, Nodes::StayAway);
    let began = Instant::now();
    let mut machines = Vec::new();
    for number in 0..work.machines {
        let machine = bed.machine(&format!("workers-{number:05}"));
        machines.push(machine.provider(work.provider_spec()).await);
    }
    measure_growth(bed, work, &timeline, began, run).await;
    run.note_time("CPU time to create, s", cpu_time(peer.process_id()));
    let delete = async {
        for machine in &machines {
            machine.delete().await;
        }
    };
    measure_deletion(bed, &timeline, delete, run).await;
    run.note("Peak memory, MiB", peak_mib(peer.process_id()));
}

/// Asks for one Machine and one deletion while a large set is halfway to its size.
pub(crate) async fn fairness(bed: &Bed, work: Work, run: &mut Run) {
    let timeline = Timeline::follow(bed, Nodes::Join);
    start(bed).await;
    let old = bed.machine("old").await;
    timeline.counts(1, "runs", |it| it.is_running).await;
    let set = bed.machine_set("workers", work.machines);
    set.provider(work.provider_spec()).await;
    let half = work.machines / 2;
    until("the set is growing", async || timeline.lives().len() > half).await;

    let began = Instant::now();
    let single = bed.machine_set("single", 1).await;
    old.delete().await;
    let wait_for = async |pattern: Pattern| {
        let first = async || bed.proxy.requests(pattern.clone()).first().map(|it| it.at);
        eventually(&format!("the cloud gets {pattern}"), first).await - began
    };
    let create = wait_for(Pattern::from(Call::Create).mentioning(&single.name)).await;
    run.note_time("While it grows: another set's first create, s", create);
    let delete = wait_for(Call::DeleteServer.into()).await;
    run.note_time("While it grows: a drain and then a delete, s", delete);
    run.note("Load average then", crate::meters::load_average());
    old.gone().await;
    bed.operator.stop().await;
}

pub(crate) async fn start(bed: &Bed) {
    bed.operator.start().await;
    let is_ready = async || bed.operator.probe("/readyz").await == Some(200);
    until("the operator is ready", is_ready).await;
}

async fn measure_growth(bed: &Bed, work: Work, timeline: &Timeline, began: Instant, run: &mut Run) {
    let what = "have a providerID";
    timeline
        .counts(work.machines, what, |it| it.provisioned_at.is_some())
        .await;
    let lives = timeline.lives();
    run.note_ready(began, lives.values().filter_map(|it| it.provisioned_at));
    let requests = bed.proxy.count(Pattern::any());
    run.note_share("Cloud requests to create one", requests);
    run.note_count("Logins", bed.proxy.count(Call::Login));

    // A server shows `BUILD` for the boot time from when the cloud answers its create.
    let lag = |create: testbed::Request| {
        let life = lives.get(create.json().text("/server/name"))?;
        Some(life.provisioned_at? - (create.replied_at? + work.boot))
    };
    let creates = bed.proxy.requests(Call::CreateServer).into_iter();
    let lags = creates.filter_map(lag).sorted().collect_vec();
    let lag = lags[(lags.len() * 95).div_ceil(100) - 1];
    run.note_time("From ACTIVE to providerID, 95th percentile, s", lag);
}

async fn measure_rest(bed: &Bed, timeline: &Timeline, run: &mut Run) {
    // The last polls for changes, and the last Events, belong to the growth.
    sleep(Duration::from_secs(5)).await;
    let process = bed.operator.process_id();
    let writes = kubernetes_writes(bed, ALL_BUT_LEASES).await;
    let (requests, cpu) = (bed.proxy.count(Pattern::any()), cpu_time(process));
    let names = timeline.lives().keys().cloned().collect();
    let _ = tokio::time::timeout(REST, nodes::beat(bed, names)).await;
    let share = (cpu_time(process) - cpu).div_duration_f64(REST);
    run.note("At rest: percent of a core", 100.0 * share);
    let requests = bed.proxy.count(Pattern::any()) - requests;
    run.note_count("At rest: cloud requests a minute", requests);
    let writes = kubernetes_writes(bed, ALL_BUT_LEASES).await - writes;
    run.note_count("At rest: Kubernetes writes but the Lease", writes);
}

async fn measure_restart(bed: &Bed, run: &mut Run) {
    bed.operator.stop().await;
    let requests = bed.proxy.count(Pattern::any());
    let writes =
        async || bed.proxy.count(Pattern::writes()) + kubernetes_writes(bed, ALL_BUT_LEASES).await;
    let before = writes().await;
    start(bed).await;
    sleep(AFTER_RESTART).await;
    let requests = bed.proxy.count(Pattern::any()) - requests;
    run.note_count("Restart: cloud requests in 35 s", requests);
    run.note_count("Restart: writes but the Lease", writes().await - before);
}

/// Strikes just after a full list, which is the worst moment.
async fn measure_drift(bed: &Bed, timeline: &Timeline, run: &mut Run) {
    bed.proxy.sees(1, Call::ListServers).await;
    sleep(Duration::from_secs(1)).await;
    let victims = timeline.lives().values().cloned().next_tuple();
    let (stopped, deleted) = victims.expect("two Machines");
    let (cloud, began) = (bed.openstack(), Instant::now());
    cloud.act(&stopped.server_id, "os-stop").await;
    let path = format!("compute/servers/{}", deleted.server_id);
    cloud.delete(&path).await;
    timeline.counts(2, "notice", |it| !it.is_server_ready).await;
    run.note_time("A stop and a deletion are noticed, s", began.elapsed());
}

async fn measure_deletion(bed: &Bed, timeline: &Timeline, delete: impl Future, run: &mut Run) {
    let (requests, began) = (bed.proxy.count(Pattern::any()), Instant::now());
    delete.await;
    timeline.counts(0, "are left", |_| true).await;
    run.note_time("All are deleted, s", began.elapsed());
    let requests = bed.proxy.count(Pattern::any()) - requests;
    run.note_share("Cloud requests to delete one", requests);
}
