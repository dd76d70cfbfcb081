//! Turns a set over to a new image. The floor is the boots alone, one after another in each slot.

use std::time::Instant;

use testbed::{Bed, Json, Pattern, Value, json};

use crate::meters::{cpu_time, load_average, peak_mib};
use crate::report::Run;
use crate::timeline::{Nodes, Timeline};
use crate::{Work, runs};

pub(crate) async fn run(bed: &Bed, work: Work, percent: usize, run: &mut Run) {
    let timeline = Timeline::follow(bed, Nodes::Join);
    runs::start(bed).await;
    let set = bed
        .machine_set("workers", work.machines)
        .annotate("machinewright/rollout", "RollingUpdate")
        .annotate("machinewright/rollout-max-surge", &format!("{percent}%"))
        .await;
    let is_complete = |set: &Value| {
        let condition = set.condition("UpToDate");
        set["status"]["availableReplicas"] == work.machines
            && condition["status"] == "True"
            && condition["observedGeneration"] == set["metadata"]["generation"]
    };
    set.until("is at its size", is_complete).await;
    let old = timeline.lives().clone();

    let surge = (work.machines * percent).div_ceil(100);
    let process = bed.operator.process_id();
    let (requests, cpu) = (bed.proxy.count(Pattern::any()), cpu_time(process));
    let began = Instant::now();
    let template = json!({"spec": {"providerSpec": {"value": {"image": "rhcos"}}}});
    set.patch(json!({"spec": {"template": template}})).await;
    set.until("has turned over", |set| {
        let lives = timeline.lives();
        let running = lives.values().filter(|it| it.is_running).count();
        assert!(running >= work.machines, "only {running} Machines run");
        assert!(
            lives.len() <= work.machines + surge,
            "the surge is exceeded"
        );
        is_complete(set)
    })
    .await;
    let time = began.elapsed();
    timeline.counts(work.machines, "are left", |_| true).await;
    assert!(timeline.lives().keys().all(|it| !old.contains_key(it)));

    let boots = 1 + (work.machines - 1).div_ceil(surge);
    let floor = work.boot.mul_f64(boots as f64);
    run.note_time("The rollout is complete, s", time);
    run.note_time("Its floor, s", floor);
    run.note("Times the floor", time.div_duration_f64(floor));
    run.note("Load average then, over a minute", load_average());
    run.note_time("CPU time to roll, s", cpu_time(process) - cpu);
    let requests = bed.proxy.count(Pattern::any()) - requests;
    run.note_share("Cloud requests to replace one", requests);
    run.note("Peak memory, MiB", peak_mib(process));
    bed.operator.stop().await;
}
