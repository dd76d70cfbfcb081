//! Plays the same schedules on a NodePool, with pods that come and go in place of a set's size.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use testbed::{Json, Kind, Platform, Value, json, until};
use tokio::time::sleep;

use super::schedule::{Event, Lists, MAX_REPLICAS, Schedule};
use super::{Run, play_all, scenario_for};
use crate::proof::node_pool::{MARK, most_machines, most_replicas, purpose, writes};
use crate::proof::number;

/// In millicores. The first fills a small Node, and the second needs a large one.
const SIZES: [u64; 2] = [800, 3000];

/// What a seed stands for, besides its schedule.
#[derive(Clone, Copy, Debug)]
struct Bounds {
    limit: usize,
    quota: Option<usize>,
}

impl Bounds {
    fn of(seed: u64) -> Self {
        let (limit, quota) = match seed / 2 % 3 {
            0 => (MAX_REPLICAS, Some(MAX_REPLICAS - 1)),
            1 => (MAX_REPLICAS - 1, None),
            _ => (MAX_REPLICAS, None),
        };
        Self { limit, quota }
    }
}

/// A pod's time on a Node.
struct Stay {
    node: String,
    from: Instant,
    /// Until the test began to delete it.
    until: Option<Instant>,
}

/// Plays a ReplicaSet and the scheduler.
struct Workload<'a> {
    run: &'a Run<'a>,
    wanted: RefCell<Vec<u64>>,
    made: Cell<usize>,
    stays: RefCell<Vec<(String, Stay)>>,
}

impl Workload<'_> {
    /// Returns whether all the wanted pods, and no others, are on Nodes.
    async fn tend(&self) -> bool {
        let bed = self.run.bed;
        let (mut missing, mut pods) = (self.wanted.borrow().clone(), Vec::new());
        for pod in bed.cluster.list(Kind::POD).await {
            match missing.iter().position(|it| *it == millicores(&pod)) {
                _ if pod.is_deleting() => {}
                Some(index) => {
                    missing.swap_remove(index);
                    pods.push(pod);
                }
                None => self.delete(&pod).await,
            }
        }
        for size in &missing {
            let name = format!("pod{}", self.made.replace(self.made.get() + 1));
            let pod = bed.pending_pod(&name, &format!("{size}m"), "256Mi");
            let size = json!({"metadata": {"labels": {"size": size.to_string()}}});
            pods.push(pod.with(size).await.get().await);
        }
        let is_pending = |it: &Value| it.text("/spec/nodeName").is_empty();
        let is_served = !pods.iter().any(is_pending);
        for index in 0..pods.len() {
            if is_pending(&pods[index]) && pods[index].condition("PodScheduled").is_null() {
                bed.leave_pending(&bed.cluster.object(Kind::POD, pods[index].name()))
                    .await;
            }
            if is_pending(&pods[index]) {
                pods[index]["spec"]["nodeName"] = self.place(&pods[index], &pods).await.into();
            }
        }
        is_served
    }

    async fn delete(&self, pod: &Value) {
        for (name, stay) in self.stays.borrow_mut().iter_mut() {
            if name == pod.name() {
                stay.until = Some(Instant::now());
            }
        }
        self.run
            .bed
            .cluster
            .object(Kind::POD, pod.name())
            .delete()
            .await;
    }

    /// Binds the pod to the first Node with room, and gives that Node's name.
    async fn place(&self, pod: &Value, all: &[Value]) -> Option<String> {
        let bed = self.run.bed;
        let has_room = |node: &Value| {
            let bound = all
                .iter()
                .filter(|it| it.text("/spec/nodeName") == node.name());
            let used: u64 = bound.chain([pod]).map(millicores).sum();
            node.label("machinewright.io/nodepool") == self.run.set.name
                && node.condition("Ready")["status"] == "True"
                && node.items("/spec/taints").is_empty()
                && node["spec"]["unschedulable"] != true
                && used <= node.text("/status/allocatable/cpu").parse::<u64>().unwrap() * 1000
        };
        let nodes = bed.cluster.list(Kind::NODE).await;
        let node = nodes.into_iter().find(has_room)?.name().to_owned();
        bed.bind(&bed.cluster.object(Kind::POD, pod.name()), &node)
            .await;
        let stay = Stay {
            node: node.clone(),
            from: Instant::now(),
            until: None,
        };
        self.stays.borrow_mut().push((pod.name().to_owned(), stay));
        Some(node)
    }

    /// Never returns.
    async fn come_and_go(&self, seed: u64) {
        let random = &mut StdRng::seed_from_u64(seed);
        loop {
            let size = |random: &mut StdRng| SIZES[usize::from(random.random_ratio(1, 4))];
            let count = random.random_range(0..=5);
            self.wanted.borrow_mut().resize_with(count, || size(random));
            for _ in 0..random.random_range(2..15) {
                self.tend().await;
                sleep(Duration::from_millis(200)).await;
            }
        }
    }

    async fn check(&self, bounds: Bounds) -> Vec<Value> {
        let (bed, schedule) = (self.run.bed, self.run.schedule);
        let machines = self.run.check().await;
        let most = most_machines(bed);
        assert!(
            most <= bounds.limit as u64,
            "{most} Machines overshot the limit"
        );

        // A Machine that has lost its server takes no quota, and CloudStack's quota is in a list.
        let is_lie = |it| {
            matches!(
                it,
                Event::StaleLists(Lists::Others) | Event::EmptyLists(Lists::Others)
            )
        };
        let is_misled = schedule.platform == Platform::CloudStack && schedule.has(is_lie)
            || schedule.has(|it| matches!(it, Event::DestroyServer(_)));
        let room = bounds.quota.filter(|_| !is_misled).unwrap_or(bounds.limit);
        let most = most_replicas(bed);
        assert!(most <= room as u64, "{most} replicas overshot {bounds:?}");

        self.check_emptiness();
        machines
    }

    /// No Node is removed as empty with a pod that was on it before its taint.
    fn check_emptiness(&self) {
        let bed = self.run.bed;
        let mut taints = writes(bed, "nodes");
        taints.retain(|(_, write, _)| purpose(write) == Some("taint"));
        for (name, mark, body) in writes(bed, "machines") {
            if !body.annotation(MARK).contains("its Node is empty") {
                continue;
            }
            let taint = (taints.iter()).rfind(|(node, it, _)| *node == name && it.at < mark.at);
            let tainted = taint.expect("a taint before the mark").1.at;
            for (pod, stay) in self.stays.borrow().iter() {
                let stayed = stay.from < tainted && stay.until.is_none_or(|it| it > mark.at);
                assert!(
                    stay.node != name || !stayed,
                    "{name} was removed under {pod}"
                );
            }
        }
    }

    /// Waits until `pods` are on Nodes, and then for `holds`.
    async fn converge(&self, pods: &[u64], bounds: Bounds, holds: impl Fn(&[Value]) -> bool) {
        self.wanted.replace(pods.to_vec());
        until(&format!("the pool serves {pods:?}"), async || {
            let machines = self.check(bounds).await;
            self.run.remove_stale_nodes(&machines).await;
            self.tend().await && holds(&machines)
        })
        .await;
    }
}

fn millicores(pod: &Value) -> u64 {
    pod.label("size").parse().unwrap()
}

/// Leaves out what only a set's user does, and the restore, after which limits cannot hold.
fn schedule(seed: u64) -> Schedule {
    use Event::{BackUpEtcd, BadEdit, Misspell, Pause, RestoreEtcd, Revert, Scale};
    let mut schedule = Schedule::of(seed);
    (schedule.max_unavailable, schedule.rebuilds) = (0, false);
    schedule.events.retain_mut(|(event, pause)| {
        // A Node takes some time to come, and to go.
        *pause *= 2;
        !matches!(
            event,
            Scale(_) | BadEdit | Misspell | Revert | Pause(_) | BackUpEtcd | RestoreEtcd
        )
    });
    schedule
}

fn play(seed: u64) {
    let (schedule, bounds) = (schedule(seed), Bounds::of(seed));
    let scenario = scenario_for(&schedule).flag("--broken-ttl", "3s");
    scenario.run(async |bed| {
        bed.hasten_pools().await;
        if let Some(quota) = bounds.quota {
            bed.limit_servers(quota as u32).await;
        }
        let before = bed.cloud.resources().await;
        let spec = json!({
            "limits": {"nodes": bounds.limit},
            "disruption": {"consolidateAfter": "1s", "budget": "100%"},
        });
        let pool = bed.node_pool("pool").with(json!({"spec": spec})).await;
        let run = Run::new(bed, pool, &schedule).await;
        let workload = Workload {
            run: &run,
            wanted: RefCell::default(),
            made: Cell::default(),
            stays: RefCell::default(),
        };
        let small = [SIZES[0]];
        workload.converge(&small, bounds, |_| true).await;
        let lasting = tokio::select! {
            lasting = run.play_events() => lasting,
            () = workload.come_and_go(seed) => unreachable!(),
        };

        // Whatever it has come to, the pool gives it all up, and then serves pods as it should.
        workload.converge(&[], bounds, <[_]>::is_empty).await;
        workload.converge(&SIZES, bounds, |_| true).await;
        workload.converge(&[], bounds, <[_]>::is_empty).await;
        for (event, rules) in lasting {
            run.end(event, rules).await;
        }
        assert_eq!(bed.cloud.resources().await, before);
    });
}

#[test]
fn sim_a_few_schedules() {
    play_all(0..2, play);
}

#[test]
#[ignore = "takes minutes: make chaos"]
fn sim_many_schedules() {
    let first = number("FIRST_SEED").unwrap_or(0);
    play_all(
        first..first + number("SCHEDULES").unwrap_or(500).div_ceil(5),
        play,
    );
}
