//! Plays random schedules on a small MachineSet, while watching what must always hold.

mod events;
mod invariants;
mod pods;
mod rebuilds;
mod schedule;
mod swaps;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Duration;

use regex::Regex;
use testbed::{Backup, Bed, Json, Kind, Object, Platform, Rule, Scenario, Value, json, until};
use tokio::time::sleep;

use self::invariants::History;
use self::schedule::{Event, Fault, Schedule};
use super::{everything, number, scenario, side_by_side};

const REVISION: &str = "machinewright/revision";
/// The revision of a bad template, and the key of its label.
const BAD: &str = "bad";

struct Run<'a> {
    bed: &'a Bed,
    /// Or a NodePool.
    set: Object,
    schedule: &'a Schedule,
    good_revision: Cell<Option<usize>>,
    history: RefCell<History>,
    backup: RefCell<Option<Backup>>,
}

impl<'a> Run<'a> {
    /// Gives the set a health check.
    async fn new(bed: &'a Bed, set: Object, schedule: &'a Schedule) -> Self {
        let silent = json!({"type": "Ready", "status": "Unknown", "timeout": "1s"});
        let check = bed.draft(Kind::HEALTH_CHECK, "check");
        check
            .with(json!({"spec": {"unhealthyConditions": [silent]}}))
            .await;
        Self {
            bed,
            set,
            schedule,
            good_revision: Cell::default(),
            history: RefCell::default(),
            backup: RefCell::default(),
        }
    }

    async fn play(&self) {
        let lasting = self.play_events().await;
        self.revert().await;
        self.pause(false).await;
        self.converge().await;
        for (event, rules) in lasting {
            self.end(event, rules).await;
        }
    }

    /// Gives the faults that have yet to be ended.
    async fn play_events(&self) -> Vec<(Event, Vec<Rule>)> {
        let (mut lasting, mut ending) = (Vec::new(), None::<(Event, _)>);
        for (position, &(event, pause)) in self.schedule.events.iter().enumerate() {
            // etcd takes longer than any fault may last.
            let must_end = |(earlier, _): &mut (Event, _)| match event {
                Event::BackUpEtcd | Event::RestoreEtcd => true,
                _ => earlier.is_untruth() && event.is_untruth(),
            };
            if let Some((earlier, rules)) = ending.take_if(must_end) {
                self.end(earlier, rules).await;
            }
            let rules = self.cause(event, position).await;
            sleep(pause).await;
            self.check().await;
            if let Some((earlier, rules)) = ending.take() {
                self.end(earlier, rules).await;
            }
            if event.is_brief() {
                ending = Some((event, rules));
            } else {
                lasting.push((event, rules));
            }
        }
        if let Some((event, rules)) = ending {
            self.end(event, rules).await;
        }
        lasting
    }

    fn machine(&self, machine: &Value) -> Object {
        self.bed.cluster.object(Kind::MACHINE, machine.name())
    }

    fn has_restored(&self) -> bool {
        self.schedule.has(|event| event == Event::RestoreEtcd)
    }

    /// As a cloud controller manager would: the Node of a server that came and went unseen holds
    /// the name that its successor needs.
    async fn remove_stale_nodes(&self, machines: &[Value]) {
        for machine in machines.iter().filter(|it| it.phase() == "Provisioned") {
            let node = self.bed.cluster.object(Kind::NODE, machine.name());
            let is_stale =
                |node: Value| node["spec"]["providerID"] != machine["spec"]["providerID"];
            let had_another = self.history.borrow().replaced(machine.name()) > 0
                || self
                    .schedule
                    .has(|it| matches!(it, Event::Cloud(Fault::Duplicate, _)));
            if (had_another || self.has_restored()) && node.find().await.is_some_and(is_stale) {
                node.delete().await;
            }
        }
    }

    /// What the manual tells an administrator to do after a restore.
    async fn recover(&self, machines: &[Value]) {
        for machine in machines {
            let message = machine.condition("InstanceReady").text("/message");
            if let Some((_, installation)) = message.split_once("machinewright/adopt-from=") {
                let consent = json!({"machinewright/adopt-from": installation});
                let patch = json!({"metadata": {"annotations": consent}});
                // It may have gone since.
                let _ = self
                    .machine(machine)
                    .send(testbed::Method::PATCH, "", patch)
                    .await;
            }
        }
        let delete = [
            "orphans",
            "--grace=0s",
            "--poll-interval=400ms",
            "--delete",
            "--yes",
        ];
        self.bed.machinewright(&delete).await;
    }

    /// Waits for as many up-to-date, running Machines as the set asks for, with one server each.
    async fn converge(&self) {
        let (bed, set) = (self.bed, self.set.get().await);
        let revision = set["spec"]["template"].annotation(REVISION);
        let is_sound = |machine: &Value| {
            machine.phase() == "Running"
                && !machine.is_deleting()
                && machine.annotation(REVISION) == revision
                && machine.condition("InstanceReady")["status"] == "True"
        };
        until("the fleet has converged", async || {
            let machines = self.check().await;
            self.remove_stale_nodes(&machines).await;
            // As a user or a health check would.
            for failed in machines.iter().filter(|it| it.phase() == "Failed") {
                self.machine(failed).delete().await;
            }
            if self.has_restored() {
                self.recover(&machines).await;
            }
            let up_to_date = self.set.get().await.condition("UpToDate").clone();
            if up_to_date
                .text("/message")
                .contains("remove the annotation")
            {
                let stall = json!({"machinewright/rollout-stalled": null});
                self.set
                    .patch(json!({"metadata": {"annotations": stall}}))
                    .await;
            }
            let mut servers = bed.cloud.servers().await;
            servers.retain(|server| server.name.starts_with(&self.set.name));
            let has_server = |machine: &Value| {
                servers
                    .iter()
                    .any(|it| it.provider_id == machine.text("/spec/providerID"))
            };
            set["spec"]["replicas"] == machines.len()
                && up_to_date["status"] == "True"
                && servers.len() == machines.len()
                && machines.iter().all(|it| is_sound(it) && has_server(it))
        })
        .await;
        // A restore takes a Machine's record back to before the edits that its server has had.
        if !self.has_restored() {
            self.assert_tags(&set).await;
        }
    }

    /// Each server has the template's last tag, and none from before.
    async fn assert_tags(&self, set: &Value) {
        let tags = |it: &Value| {
            let (tag, text) = (Regex::new(r"edit-\d+").unwrap(), it["tags"].to_string());
            Vec::from_iter(tag.find_iter(&text).map(|it| it.as_str().to_owned()))
        };
        let wanted = tags(&set["spec"]["template"]["spec"]["providerSpec"]["value"]);
        for server in self.bed.cloud.servers().await {
            if server.name.starts_with(&self.set.name) {
                assert_eq!(tags(&server.raw), wanted, "the tags of {}", server.name);
            }
        }
    }
}

fn scenario_for(schedule: &Schedule) -> Scenario {
    if number("SEED").is_some() {
        println!("{schedule:#?}");
    }
    let mut scenario = scenario(schedule.platform)
        .flag("--cloud-timeout", "4s")
        .flag("--kube-timeout", "4s")
        .flag("--settling-time", "3s")
        .flag("--refusal-timeout", "15s");
    if schedule.has(|event| event == Event::RestoreEtcd) {
        scenario = scenario.private();
    }
    scenario
}

fn play(seed: u64) {
    let schedule = Schedule::of(seed);
    scenario_for(&schedule).run(async |bed| {
        if schedule.platform == Platform::OpenStack {
            let simulator = bed.openstack().simulator();
            simulator.configure(|options| options.unlisted_time = Duration::from_millis(200));
        }
        bed.stranger(&bed.name("bystander")).await;
        let before = bed.cloud.resources().await;
        let spec = if schedule.is_full {
            everything(schedule.platform)
        } else {
            json!({})
        };
        let set = bed.machine_set("pool", schedule.replicas).provider(spec);
        let (surge, unavailable) = (1 - schedule.max_unavailable, schedule.max_unavailable);
        let set = set
            .annotate("machinewright/rollout-max-surge", &surge.to_string())
            .annotate(
                "machinewright/rollout-max-unavailable",
                &unavailable.to_string(),
            );
        let strategy = if schedule.rebuilds {
            "Rebuild"
        } else {
            "RollingUpdate"
        };
        let set = set.annotate("machinewright/rollout", strategy).await;
        let run = Run::new(bed, set, &schedule).await;
        run.play().await;

        run.scale(0).await;
        run.set.runs(0).await;
        run.check().await;
        if run.has_restored() {
            run.recover(&[]).await;
        }
        assert_eq!(bed.cloud.resources().await, before);
    });
}

fn play_all(seeds: Range<u64>, play: fn(u64)) {
    let seeds: Vec<_> = number("SEED")
        .map_or(seeds, |seed| seed..seed + 1)
        .collect();
    side_by_side(
        &seeds,
        |seed| format!("make chaos SEED={seed}"),
        |seed| play(*seed),
    );
    println!("{} schedules passed", seeds.len());
}

#[test]
fn sim_a_few_schedules() {
    play_all(0..4, play);
}

#[test]
#[ignore = "takes minutes: make chaos"]
fn sim_many_schedules() {
    let first = number("FIRST_SEED").unwrap_or(0);
    play_all(first..first + number("SCHEDULES").unwrap_or(500), play);
}
