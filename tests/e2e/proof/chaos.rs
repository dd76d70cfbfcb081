//! Plays random schedules on a small MachineSet, while watching what must always hold.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

use testbed::{
    Bed, Call, Json, Kind, Mark, Object, Pattern, Platform, Refusal, Rule, Value, When, json, until,
};
use tokio::time::sleep;

use super::schedule::{Aim, Event, Fault, MAX_REPLICAS, Schedule};
use super::{everything, field, launches, number, scenario, side_by_side};

const REVISION: &str = "machinewright/revision";

struct Run<'a> {
    bed: &'a Bed,
    set: Object,
    /// The servers that were destroyed by hand.
    destroyed: RefCell<Vec<testbed::Server>>,
    /// The providerID, or nothing, of each Machine at the last look, by UID.
    seen: RefCell<HashMap<String, String>>,
}

impl Run<'_> {
    async fn play(&self, schedule: &Schedule) {
        let (mut all, mut ending) = (Vec::new(), None);
        for (position, (event, pause)) in schedule.events.iter().enumerate() {
            let rule = self.cause(*event, position).await;
            sleep(*pause).await;
            self.check().await;
            all.extend(rule.clone());
            let is_brief = !matches!(
                event,
                Event::Cloud(Fault::Hang, _)
                    | Event::Cloud(_, Aim::NextCreate)
                    | Event::Kubernetes(Fault::Hang)
                    | Event::ExpireWatches
            );
            let ended = std::mem::replace(&mut ending, rule.filter(|_| is_brief));
            ended.iter().for_each(Rule::lift);
        }
        ending.iter().for_each(Rule::lift);
        // What remains is used up after a request or two. Lifting it would spare the timeouts.
        self.converge().await;
        all.iter().for_each(Rule::lift);
    }

    async fn cause(&self, event: Event, position: usize) -> Option<Rule> {
        let (bed, api) = (self.bed, self.bed.api());
        match event {
            Event::Scale(replicas) => self.set.scale(replicas).await,
            Event::Edit => {
                let metadata = json!({"annotations": {REVISION: position.to_string()}});
                self.set
                    .patch(json!({"spec": {"template": {"metadata": metadata}}}))
                    .await;
            }
            Event::DeleteMachine(pick) => {
                let machine = choose(self.set.machines().await, pick)?;
                bed.cluster
                    .object(Kind::MACHINE, machine.name())
                    .delete()
                    .await;
            }
            Event::DestroyServer(pick) => {
                let mut servers = bed.cloud.servers().await;
                servers.retain(|server| server.name.starts_with(&self.set.name));
                let server = choose(servers, pick)?;
                let machine = bed
                    .cluster
                    .object(Kind::MACHINE, &server.name)
                    .find()
                    .await?;
                if has_unseen_disk(&machine) {
                    return None;
                }
                self.destroyed.borrow_mut().push(server.clone());
                bed.cloud.destroy(&server.id).await;
            }
            Event::RestartOperator => bed.operator.restart().await,
            Event::ExpireTokens => bed.openstack().simulator().expire_tokens(),
            Event::Cloud(fault, aim) => {
                let when = match aim {
                    Aim::Everything => bed.proxy.on(Pattern::any()),
                    Aim::Writes => bed.proxy.on(Pattern::writes()),
                    Aim::NextCreate => bed
                        .proxy
                        .on(Pattern::new("a create", |it| it.call.creates()))
                        .once(),
                };
                return Some(inject(when, fault));
            }
            Event::Kubernetes(fault) => return Some(inject(api.on(Pattern::writes()), fault)),
            Event::StaleLists => {
                let first = OnceLock::new();
                return Some(
                    bed.proxy
                        .on(polls())
                        .edit(move |reply| *reply = first.get_or_init(|| reply.clone()).clone()),
                );
            }
            Event::EmptyLists => {
                return Some(bed.proxy.on(polls()).edit(|reply| {
                    let lists = reply.as_object_mut().into_iter().flatten();
                    lists.for_each(|(_, list)| {
                        *list = if list.is_array() {
                            json!([])
                        } else {
                            json!({})
                        }
                    });
                }));
            }
            Event::DropWatches => api.drop_watches(),
            Event::ExpireWatches => {
                let status = json!({"status": "Failure", "reason": "Expired", "code": 410});
                let too_old = Refusal::new(200).body(json!({"type": "ERROR", "object": status}));
                api.drop_watches();
                return Some(api.on("/machines\\?.*watch=true").once().refuse(too_old));
            }
            Event::ApiServerDown => {
                api.drop_watches();
                return Some(api.on(Pattern::any()).lose_request());
            }
        }
        None
    }

    /// Checks what must hold at every moment, and returns the Machines.
    async fn check(&self) -> Vec<Value> {
        let machines = self.set.machines().await;
        let is_member = |machine: &&Value| !machine.is_deleting();
        assert!(
            machines.iter().filter(is_member).count() <= MAX_REPLICAS,
            "the set overshot"
        );
        let destroyed = |name: &str| {
            self.destroyed
                .borrow()
                .iter()
                .filter(|it| it.name == name)
                .count()
        };
        for machine in &machines {
            let (name, provider_id) = (machine.name(), machine.text("/spec/providerID"));
            assert!(
                machine.phase() != "Failed" || destroyed(name) > 0,
                "{name} failed without cause"
            );
            let uid = machine.text("/metadata/uid").to_owned();
            let before = self.seen.borrow_mut().insert(uid, provider_id.to_owned());
            assert!(
                before.is_none_or(|it| it.is_empty() || it == provider_id),
                "the providerID of {name} changed"
            );
        }

        // From the proxy's log, so that no twin slips through between two looks.
        let mut servers = HashMap::new();
        for create in launches(self.bed) {
            let name = field(&create, "/server/name", "name");
            let mark = field(
                &create,
                "/server/metadata/machinewright-mark",
                "displayname",
            );
            let count = servers.entry(Mark::ending(&mark).unwrap().uid).or_insert(0);
            *count += 1;
            assert!(
                *count <= 1 + destroyed(&name),
                "a second server was made for {name}"
            );
        }

        self.check_departed(&machines).await;
        machines
    }

    /// The cloud is listed after the Machines, so what shows has outlasted a finalizer.
    async fn check_departed(&self, machines: &[Value]) {
        let lives: HashSet<_> = machines.iter().map(|it| it.text("/metadata/uid")).collect();
        let mut departed = self.seen.take();
        self.seen.replace(
            departed
                .extract_if(|uid, _| lives.contains(&**uid))
                .collect(),
        );
        if departed.is_empty() {
            return;
        }
        for resource in self.bed.cloud.resources().await {
            let is_gone = |mark: &Mark| departed.contains_key(&mark.uid);
            assert!(
                !resource.mark.as_ref().is_some_and(is_gone),
                "{resource:?} outlasted its Machine"
            );
        }
    }

    /// As a cloud controller manager would: the Node of a server that came and went unseen holds
    /// the name that its successor needs.
    async fn remove_stale_nodes(&self, machines: &[Value]) {
        let destroyed = self.destroyed.borrow().clone();
        for server in destroyed {
            let has_successor = |machine: &Value| {
                machine.name() == server.name
                    && machine.phase() == "Provisioned"
                    && machine.text("/spec/providerID") != server.provider_id
            };
            let node = self.bed.cluster.object(Kind::NODE, &server.name);
            let is_stale = |node: Value| node.text("/spec/providerID") == server.provider_id;
            if machines.iter().any(has_successor) && node.find().await.is_some_and(is_stale) {
                node.delete().await;
            }
        }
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
                bed.cluster
                    .object(Kind::MACHINE, failed.name())
                    .delete()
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
                && servers.len() == machines.len()
                && machines.iter().all(|it| is_sound(it) && has_server(it))
        })
        .await;
    }
}

fn choose<T>(mut items: Vec<T>, pick: usize) -> Option<T> {
    let index = pick.checked_rem(items.len())?;
    Some(items.swap_remove(index))
}

/// A stated limit: only its VM leads to a CloudStack data disk that is not yet recorded.
fn has_unseen_disk(machine: &Value) -> bool {
    let disk = &machine["status"]["providerStatus"]["record"]["dataDisk"];
    disk.is_object() && disk["id"].is_null()
}

/// The inventory's lists. A search by name that lies for a whole settling time is a stated limit.
fn polls() -> Pattern {
    Pattern::new("a poll", |request| {
        let is_search = ["name", "keyword"]
            .iter()
            .any(|key| request.parameter(key).is_some());
        request.call == Call::ListServers && !is_search
    })
}

fn inject(when: When, fault: Fault) -> Rule {
    match fault {
        Fault::Refuse(status) => when.refuse(status),
        Fault::FailAfter(status) => when.refuse_after(status),
        Fault::LoseRequest => when.lose_request(),
        Fault::LoseReply => when.lose_reply(),
        Fault::Hang => when.once().hold_reply(),
        Fault::Truncate => when.garble(),
        Fault::NotJson => when.replace("<html><body>Please log in to the proxy</body></html>"),
    }
}

fn play(seed: u64) {
    let schedule = Schedule::of(seed);
    if number("SEED").is_some() {
        println!("{schedule:#?}");
    }
    let scenario = scenario(schedule.platform)
        .flag("--cloud-timeout", "4s")
        .flag("--kube-timeout", "4s")
        .flag("--settling-time", "3s");
    scenario.run(async |bed| {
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
        let run = Run {
            bed,
            set: set.annotate("machinewright/rollout", "RollingUpdate").await,
            destroyed: RefCell::default(),
            seen: RefCell::default(),
        };
        run.play(&schedule).await;

        run.set.scale(0).await;
        run.set.runs(0).await;
        run.check().await;
        assert_eq!(bed.cloud.resources().await, before);
    });
}

fn play_all(seeds: Range<u64>) {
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
    play_all(0..4);
}

#[test]
#[ignore = "takes minutes: make chaos"]
fn sim_many_schedules() {
    let first = number("FIRST_SEED").unwrap_or(0);
    play_all(first..first + number("SCHEDULES").unwrap_or(200));
}
