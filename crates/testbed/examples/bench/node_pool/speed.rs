//! How soon pending pods get servers, with and without an obstacle.

use std::ops::Range;
use std::time::{Duration, Instant};

use testbed::workload::App;
use testbed::{Bed, Call, Json, Kind, eventually, json, until};
use tokio::time::sleep;

use super::Figures;
use super::pods::{Pods, deploy};
use super::stage::{Stage, ZONES};
use crate::meters::load_average;

const TRIES: usize = 20;
/// They fill two large servers, and leave no room for a later pod.
const TEN_PODS: App = App::new(10, 3.0, 5.0);

/// Two clusters share the tries, which halves the time that the autoscaler's take.
pub(super) fn latency(stage: Stage) -> Figures {
    let (twin, each) = (stage.twin(), stage.setup.scaled(TRIES / 2));
    let mut seconds = std::thread::scope(|scope| {
        let others = scope.spawn(move || tries(&twin, each..2 * each));
        [
            tries(&stage, 0..each),
            others.join().expect("the other tries"),
        ]
        .concat()
    });
    seconds.sort_by(f64::total_cmp);
    let percentile = |percent: usize| seconds[(seconds.len() * percent).div_ceil(100) - 1];
    stage.note(
        "From ten unschedulable pods to the last create, 95th percentile, s",
        percentile(95),
    );
    stage.note("The same, median, s", percentile(50));
    stage.note("Load average then, over a minute", load_average());
    stage.figures()
}

fn tries(stage: &Stage, numbers: Range<usize>) -> Vec<f64> {
    let mut seconds = Vec::new();
    stage.run(async |bed| {
        let pods = Pods::follow(bed);
        stage.enter(bed, &ZONES).await;
        stage.line_up().await;
        for number in numbers {
            // Tries must not fall into step with a contestant's timers.
            sleep(Duration::from_millis(130) * number as u32).await;
            let name = format!("try{number:02}");
            deploy(bed, &name, TEN_PODS, false).await;
            pods.tried((seconds.len() + 1) * TEN_PODS.replicas).await;
            assert_eq!(pods.placed().await, 0, "pods stay pending");

            let times = pods.times();
            let own = times.iter().filter(|(pod, _)| pod.starts_with(&name));
            let first = own.filter_map(|(_, it)| it.unschedulable).min();
            let last = bed
                .proxy
                .requests(Call::CreateServer)
                .pop()
                .expect("a create");
            seconds.push((last.at - first.expect("an unschedulable pod")).as_secs_f64());
        }
    });
    seconds
}

/// The zone that is full is the one that the contestant asks first.
pub(super) fn full_zone(stage: Stage) -> Figures {
    stage.run(async |bed| {
        stage.enter(bed, &ZONES).await;
        stage.line_up().await;
        let simulator = bed.openstack().simulator();
        simulator.hold_builds();
        let fill = async {
            let first = async || bed.proxy.requests(Call::CreateServer).into_iter().next();
            let first = eventually("a server is asked for", first).await.json();
            let zone = first.text("/server/availability_zone");
            simulator.set_zone_capacity(zone, Some(0)).expect("a zone");
            simulator.release_builds();
        };
        tokio::join!(
            fill,
            time_until_placed(&stage, bed, "A full zone", TEN_PODS)
        );
    })
}

/// The pod is cheapest on `2x8`, and wastes least there. The quota has memory only for `4x4`.
/// The autoscaler expects a new Node to lose a tenth of a core to kube-proxy.
pub(super) fn quota(stage: Stage) -> Figures {
    stage.run(async |bed| {
        let cloud = bed.openstack();
        let project = cloud.simulator().project_id("demo").expect("a project");
        let path = format!("compute/os-quota-sets/{project}");
        cloud
            .admin()
            .await
            .put(&path, json!({"quota_set": {"ram": 6 << 10}}))
            .await;
        stage.enter(bed, &ZONES[..1]).await;
        stage.line_up().await;
        time_until_placed(&stage, bed, "Too little quota", App::new(1, 1.875, 3.0)).await;
    })
}

async fn time_until_placed(stage: &Stage<'_>, bed: &Bed, case: &str, app: App) {
    let pods = Pods::follow(bed);
    deploy(bed, "web", app, false).await;
    until("the pods exist", async || {
        pods.times().len() == app.replicas
    })
    .await;
    let left = pods.placed().await;
    let mut sets = bed.cluster.list(Kind::MACHINE_SET).await;
    sets.retain(|it| it["spec"]["replicas"] != 0 || it["metadata"]["generation"] != 1);
    stage.note(
        format!("{case}: offerings that were tried"),
        sets.len() as f64,
    );
    let times = pods.times();
    let first = times.values().filter_map(|it| it.unschedulable).min();
    let last = times
        .values()
        .map(|it| it.bound.unwrap_or_else(Instant::now))
        .max();
    let time = last.expect("pods") - first.expect("an unschedulable pod");
    stage.note(
        format!("{case}: until all pods have a Node or time is up, s"),
        time.as_secs_f64(),
    );
    stage.note(format!("{case}: pods without a Node by then"), left as f64);
}
