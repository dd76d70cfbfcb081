//! What is bought for a workload, what stays after half of it has gone, and whether it then rests.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use itertools::Itertools;
use testbed::workload::{App, Flavor, Workload, least_cost};
use testbed::{Autoscaler, Bed, Call, Json, Kind, Object, json};
use tokio::time::sleep;

use super::pods::{Pods, deploy};
use super::stage::{Stage, ZONES};
use super::{Contestant, Figures};

/// Consolidation has ended once no Machine has come or gone for this long.
const QUIET: Duration = Duration::from_secs(15);
/// One that has not ended by then is measured as it stands.
const SHRINKING_LIMIT: Duration = Duration::from_secs(90);
/// With the times that bear on consolidation a thousandth of their defaults.
const DAY: Duration = Duration::from_millis(86_400);

pub(super) fn run(stage: Stage, workload: &Workload, has_day: bool) -> Figures {
    stage.run(async |bed| {
        let scaled = |app: &App| App {
            replicas: stage.setup.scaled(app.replicas),
            ..*app
        };
        let mut apps = workload.apps.iter().map(scaled).collect_vec();
        let count = |apps: &[App]| apps.iter().map(|it| it.replicas).sum();
        let (pods, mut deployments) = (Pods::follow(bed), Vec::new());
        for (index, app) in apps.iter().enumerate() {
            deployments.push(deploy(bed, &format!("app{index}"), *app, workload.is_spread).await);
        }
        // Each contestant sees the whole workload at its first look.
        pods.tried(count(&apps)).await;
        stage.line_up().await;
        let pools = stage.enter(bed, &ZONES).await;
        pods.placed().await;
        note_cost(&stage, bed, &pods, &apps, workload.name).await;

        for (app, deployment) in apps.iter_mut().zip(&deployments) {
            app.replicas /= 2;
            deployment.scale(app.replicas).await;
        }
        pods.tried(count(&apps)).await;
        consolidate(&stage, bed, &pools).await;
        let has_ended = tokio::time::timeout(SHRINKING_LIMIT, rest(bed, &pods))
            .await
            .is_ok();
        let case = format!("{}, half gone", workload.name);
        note_cost(&stage, bed, &pods, &apps, &case).await;
        stage.note(
            format!("{case}: came to rest in time"),
            f64::from(u8::from(has_ended)),
        );
        if has_day {
            steady_day(&stage, bed).await;
        }
    })
}

async fn note_cost(stage: &Stage<'_>, bed: &Bed, pods: &Pods, apps: &[App], case: &str) {
    let (mut servers, mut cost) = (0.0, 0.0);
    for set in bed.cluster.list(Kind::MACHINE_SET).await {
        let flavor = Flavor::named(set.text("/spec/template/spec/providerSpec/value/flavor"));
        let replicas = set["spec"]["replicas"].as_f64().expect("replicas");
        servers += replicas;
        cost += replicas * flavor.cost();
    }
    let total = |each: fn(&App) -> f64| apps.iter().map(|it| it.replicas as f64 * each(it)).sum();
    let bound = least_cost([
        total(|it| it.cpus),
        total(|it| it.gib),
        total(|it| it.gpus as f64),
    ]);
    stage.note(format!("{case}: cost"), cost);
    stage.note(format!("{case}: times the bound"), cost / bound);
    stage.note(format!("{case}: servers"), servers);
    stage.note(
        format!("{case}: pods without a Node"),
        pods.pending() as f64,
    );
}

/// Shortens the waits, which take hours by default, and changes no other setting.
async fn consolidate(stage: &Stage<'_>, bed: &Bed, pools: &[Object]) {
    if stage.contestant == Contestant::Autoscaler {
        // The Lease of the one before would hold it up.
        let flags = [&Autoscaler::SHORT_WAITS[..], &["--leader-elect=false"]].concat();
        return stage.start_autoscaler(bed, &flags).await;
    }
    restart_with(bed, ["500ms", "500ms", "3600ms"]).await;
    let disruption =
        json!({"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "1s"});
    for pool in pools {
        pool.patch(json!({"spec": {"disruption": disruption}}))
            .await;
    }
}

async fn restart_with(bed: &Bed, times: [&str; 3]) {
    let flags = [
        "--consolidation-interval",
        "--disruption-delay",
        "--swap-min-age",
    ];
    for (flag, time) in flags.into_iter().zip(times) {
        bed.operator.flag(flag, time);
    }
    bed.operator.stop().await;
    crate::runs::start(bed).await;
}

async fn rest(bed: &Bed, pods: &Pods) {
    let (mut before, mut since) = (BTreeSet::new(), Instant::now());
    while since.elapsed() < QUIET {
        let machines = bed.cluster.list(Kind::MACHINE).await;
        let names = machines.iter().map(|it| it.name().to_owned()).collect();
        if names != before || pods.pending() > 0 || machines.iter().any(Json::is_deleting) {
            (before, since) = (names, Instant::now());
        }
        sleep(Duration::from_secs(1)).await;
    }
}

async fn steady_day(stage: &Stage<'_>, bed: &Bed) {
    let changes = || bed.proxy.count(Call::CreateServer) + bed.proxy.count(Call::DeleteServer);
    let before = changes();
    let is_ours = stage.contestant == Contestant::Machinewright;
    if is_ours {
        restart_with(bed, ["10ms", "15ms", "3600ms"]).await;
    }
    sleep(DAY * stage.setup.percent as u32 / 100).await;
    stage.note(
        "A steady day: servers made or deleted",
        (changes() - before) as f64,
    );
    if is_ours {
        let metrics = bed.operator.metrics().await;
        let passes = r#"machinewright_reconcile_duration_seconds_count{controller="nodepool""#;
        stage.note(
            "A steady day: passes over the pools",
            crate::meters::sum_of(&metrics, passes),
        );
    }
}
