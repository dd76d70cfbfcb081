//! The operator's memory and requests, with many pods and with no NodePool.

use std::time::{Duration, Instant};

use futures::StreamExt;
use testbed::workload::App;
use testbed::{Bed, Call, Kind, Pattern, eventually, json};
use tokio::time::sleep;

use super::Figures;
use super::pods::template;
use super::stage::Stage;
use crate::meters::peak_mib;
use crate::runs;
use crate::timeline::{Nodes, Timeline};

pub(super) const NODES: usize = 1000;
pub(super) const PODS_A_NODE: usize = 30;

/// As the first of the other runs: 20 Machines, here with pods on their Nodes.
pub(super) fn unused(stage: Stage) -> Figures {
    const MACHINES: usize = 20;
    stage.scenario().api_proxy().run(async |bed| {
        let timeline = Timeline::follow(bed, Nodes::Join);
        runs::start(bed).await;
        bed.machine_set("workers", MACHINES).await;
        timeline.counts(MACHINES, "run", |it| it.is_running).await;
        fill(bed, &timeline, stage.setup.scaled(MACHINES * PODS_A_NODE)).await;
        stage.line_up().await;
        // The last polls for changes belong to the growth.
        sleep(Duration::from_secs(5)).await;
        let requests = bed.proxy.count(Pattern::any());
        sleep(Duration::from_mins(1)).await;
        let requests = bed.proxy.count(Pattern::any()) - requests;
        let reads = |resource| bed.api().count(format!(r"GET .*/{resource}\b").as_str());
        assert!(reads("nodes") > 0, "the proxy sees no read");
        stage.note(
            "No NodePool: lists and watches of pods",
            reads("pods") as f64,
        );
        stage.note(
            "No NodePool: cloud requests a minute at rest",
            requests as f64,
        );
        stage.note(
            "No NodePool: peak memory with 20 Machines, MiB",
            peak_mib(bed.operator.process_id()),
        );
    });
    stage.figures()
}

/// The operator starts on a full cluster in which one pod in a hundred needs a new Node.
pub(super) fn large(stage: Stage) -> Figures {
    let nodes = stage.setup.scaled(NODES);
    let pending = (nodes * PODS_A_NODE).div_ceil(100);
    stage.scenario().run(async |bed| {
        bed.proxy.forget_reads();
        let timeline = Timeline::follow(bed, Nodes::Join);
        bed.operator.flag("--cloud-rate", "200");
        runs::start(bed).await;
        let spec = json!({
            "flavors": {"names": ["m1.large"]},
            "zones": [{"name": "az1"}],
            "minNodes": nodes,
            "limits": {"nodes": 2 * nodes},
            "disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized"},
        });
        bed.node_pool("pool").with(json!({"spec": spec})).await;
        timeline.counts(nodes, "run", |it| it.is_running).await;
        bed.operator.stop().await;
        bed.operator.unflag("--cloud-rate");

        fill(bed, &timeline, nodes * PODS_A_NODE - pending).await;
        for index in 0..pending {
            let pod = bed.draft(Kind::POD, &format!("pending-{index}"));
            let pod = pod
                .with(template("pending", App::new(1, 1.0, 1.0), false))
                .await;
            bed.leave_pending(&pod).await;
        }
        let began = Instant::now();
        runs::start(bed).await;
        let first = async || {
            bed.proxy
                .requests(Call::CreateServer)
                .get(nodes)
                .map(|it| it.at)
        };
        let first = eventually("a server is asked for", first).await;
        stage.note(
            "30,000 pods: from the operator's start to a create, s",
            (first - began).as_secs_f64(),
        );
        // The passes that follow plan again, while the new Nodes join.
        sleep(Duration::from_secs(10)).await;
        stage.note(
            "30,000 pods: the operator's peak memory, MiB",
            peak_mib(bed.operator.process_id()),
        );
        bed.operator.stop().await;
    });
    stage.figures()
}

/// Binds pods of 300 kinds to the Nodes, in turn. Thirty leave a Node half a core.
async fn fill(bed: &Bed, timeline: &Timeline, count: usize) {
    let nodes = Vec::from_iter(timeline.lives().keys().cloned());
    let pods = nodes.iter().cycle().take(count).enumerate().map(|(index, node)| {
        let name = format!("app{}", index % 300);
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
        bed.draft(Kind::POD, &format!("{name}-{index}"))
            .with(template(&name, App::new(1, 0.25, 1.0), false))
            .with(json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": node}}))
            .into_future()
    });
    futures::stream::iter(pods)
        .buffer_unordered(16)
        .count()
        .await;
}
