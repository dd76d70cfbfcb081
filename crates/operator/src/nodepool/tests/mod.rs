//! The decisions, played against a small model of a cluster on a clock of the test's own.

mod cloud;
mod cluster;
mod faults;
mod fixed;
mod growing;
mod misfits;
mod shrinking;
mod specs;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ::cloud::{Credentials, Providers, after};
use api::node_pool::{DISRUPTED_TAINT, OfferingState};
use api::{Condition, MachineSet, NodePool};
use clap::{Args, FromArgMatches};
use futures::FutureExt;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;
use planner::Storage;
use serde_json::{Value, json};

use self::cloud::Cloud;
use super::catalog::Catalog;
use super::decide::{Facts, Memory, Notice, Plan, decide};
use super::readings::{Reading, has_server};
use super::record::Record;
use super::stage;
use super::workload::{Budget, Pod, View, Workload};
use crate::fixtures::{NOW, object};
use crate::fleet::Member;
use crate::node;
use crate::runtime::{Key, Timing};

const MINUTE: u64 = 60;
const HOUR: u64 = 3600;

/// Up to ten Nodes of the flavors `small` and `large`, in the zones `a` and `b`.
fn pool(name: &str, spec: Value) -> NodePool {
    let base = json!({
        "metadata": {"name": name, "namespace": "ns", "uid": name, "generation": 1},
        "spec": {
            "template": {
                "metadata": {"labels": {api::names::CLUSTER_LABEL: "c"}},
                "spec": {"providerSpec": {"value": {"image": "old"}}},
            },
            "flavors": {"names": ["small", "large"]},
            "zones": [{"name": "a"}, {"name": "b"}],
            "limits": {"nodes": 10},
        },
    });
    NodePool::clone(&object(base, json!({"spec": spec})))
}

struct World {
    pools: Vec<NodePool>,
    sets: Vec<MachineSet>,
    members: Vec<Member>,
    pods: Vec<Arc<Pod>>,
    budgets: Vec<Arc<Budget>>,
    storage: Storage,
    pod_changes: HashMap<String, Timestamp>,
    cloud: Cloud,
    /// The project's quota.
    cores: Option<u64>,
    full_zones: Vec<&'static str>,
    /// A patch for each new Node. With `None`, servers never join.
    guest: Option<Value>,
    readings: HashMap<Key, Reading>,
    memory: Memory,
    timing: Timing,
    /// Each Event, as `reason: message`.
    events: Vec<String>,
    /// Counts the Machines that were made.
    made: usize,
    started: Timestamp,
    now: Timestamp,
}

impl World {
    fn new(spec: Value) -> Self {
        let flags = Timing::augment_args(clap::Command::new("run")).get_matches_from(["run"]);
        Self {
            pools: vec![pool("pool", spec)],
            sets: Vec::new(),
            members: Vec::new(),
            pods: Vec::new(),
            budgets: Vec::new(),
            storage: Storage::default(),
            pod_changes: HashMap::new(),
            cloud: Cloud::new(),
            cores: None,
            full_zones: Vec::new(),
            guest: Some(json!({})),
            readings: HashMap::new(),
            memory: Memory::default(),
            timing: Timing::from_arg_matches(&flags).unwrap(),
            events: Vec::new(),
            made: 0,
            started: NOW,
            now: NOW,
        }
    }

    fn edit(&mut self, spec: Value) {
        self.pools[0] = NodePool::clone(&object(json!(self.pools[0]), json!({"spec": spec})));
    }

    fn restart(&mut self) {
        (self.memory, self.started) = (Memory::default(), self.now);
        self.readings.clear();
        self.read_cloud();
    }

    fn wait(&mut self, seconds: u64) {
        self.now = after(self.now, Duration::from_secs(seconds));
    }

    /// Lets everything happen that would in this time, in steps of five seconds.
    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds.div_ceil(5) {
            self.step(5);
        }
    }

    fn step(&mut self, seconds: u64) {
        self.wait(seconds);
        self.boot();
        self.drain();
        self.schedule();
        self.read_cloud();
        self.pass();
        self.scale_sets();
    }

    fn read_cloud(&mut self) {
        let servers = self
            .members
            .iter()
            .map(|it| &it.machine)
            .filter(|it| has_server(it));
        let cores = |spec| self.cloud.size_of(spec).map_or(0, |it| u64::from(it.cpus));
        let used: u64 = servers
            .clone()
            .filter_map(|it| it.provider_spec())
            .map(cores)
            .sum();
        self.cloud.0.lock().free_cores = self.cores.map(|it| it.checked_sub(used).unwrap());
        for pool in &self.pools {
            let key = Key::of(pool);
            let read = Catalog::read(pool, &self.cloud, &Credentials::default()).now_or_never();
            let previous = self.readings.remove(&key).filter(|it| it.is_for(pool));
            let counted = servers.clone().filter_map(|it| it.uid()).collect();
            let reading = Reading::new(pool, previous, counted, read.unwrap(), self.now);
            self.readings.insert(key, reading);
        }
    }

    fn providers(&self) -> Providers {
        Providers::new(vec![Arc::new(self.cloud.clone())])
    }

    fn plan(&mut self) -> Plan {
        let mut workload = Workload::of(self.pods.clone());
        workload.budgets = [("ns".to_owned(), self.budgets.clone())].into();
        workload.storage = self.storage.clone();
        (workload.changes, workload.watched_since) = (self.pod_changes.clone(), self.started);
        let nodes = self.members.iter().filter_map(|it| it.node.clone());
        let facts = Facts {
            pools: self.pools.iter().cloned().map(Arc::new).collect(),
            readings: self.readings.clone(),
            sets: self.sets.iter().cloned().map(Arc::new).collect(),
            members: self.members.clone(),
            nodes: nodes.sorted_by_key(|it| it.name_any()).collect(),
            workload: View::Ready(Box::new(workload)),
            providers: self.providers(),
            timing: self.timing.clone(),
            started: self.started,
            now: self.now,
        };
        decide(&facts, &mut self.memory)
    }

    fn pass(&mut self) {
        let plan = self.plan();
        self.write_marks(&plan);
        self.write_the_rest(plan);
    }

    fn write_marks(&mut self, plan: &Plan) {
        for mark in plan
            .pools
            .iter()
            .flat_map(|it| &it.sets)
            .flat_map(|it| &it.marks)
        {
            let member = self.member(&mark.machine.name_any());
            stage::mark(Arc::make_mut(&mut member.machine), &mark.why);
        }
    }

    fn write_the_rest(&mut self, plan: Plan) {
        for (node, is_on) in plan.taints {
            let node = Arc::make_mut(self.member(&node.name_any()).node.as_mut().unwrap());
            let taints = node
                .spec
                .get_or_insert_default()
                .taints
                .get_or_insert_default();
            taints.retain(|it| it.key != DISRUPTED_TAINT);
            let taint = json!({"key": DISRUPTED_TAINT, "effect": "NoSchedule"});
            taints.extend(is_on.then(|| serde_json::from_value::<Taint>(taint).unwrap()));
        }
        let mut events = plan
            .notices
            .into_iter()
            .map(|Notice(_, it)| it)
            .collect_vec();
        for planned in plan.pools {
            let pool = self
                .pools
                .iter_mut()
                .find(|it| it.uid() == planned.pool.uid());
            pool.unwrap().status = Some(planned.status);
            for change in planned.sets {
                let old = change.old.map(|it| it.name_any());
                self.sets.retain(|it| Some(it.name_any()) != old);
                self.sets.extend(change.new.map(|mut set| {
                    set.metadata.uid = set.metadata.name.clone();
                    set
                }));
                events.extend(change.events);
            }
        }
        (self.events).extend(
            events
                .iter()
                .map(|it| format!("{}: {}", it.reason, it.message)),
        );
    }

    fn member(&mut self, name: &str) -> &mut Member {
        self.members
            .iter_mut()
            .find(|it| it.name() == name)
            .unwrap()
    }

    /// What the sets ask for, as `2 small a, 1 large b`.
    fn sizes(&self) -> String {
        let size = |set: &MachineSet| {
            let (record, replicas) = (Record::of(set)?, set.replicas().ok()?);
            let words = format!(
                "{replicas} {} {}",
                record.flavor,
                record.zone.unwrap_or_default()
            );
            (replicas > 0).then(|| words.trim().to_owned())
        };
        self.sets
            .iter()
            .sorted_by_key(|it| it.name_any())
            .filter_map(size)
            .join(", ")
    }

    fn replicas(&self) -> usize {
        self.sets.iter().map(|it| it.replicas().unwrap()).sum()
    }

    fn tainted(&self) -> usize {
        let nodes = self.members.iter().filter_map(|it| it.node.as_deref());
        nodes
            .flat_map(node::taints)
            .filter(|it| it.key == DISRUPTED_TAINT)
            .count()
    }

    fn told(&self, words: &str) -> usize {
        self.events.iter().filter(|it| it.contains(words)).count()
    }

    fn condition(&self, type_: &str) -> &Condition {
        self.pools[0].condition(type_).unwrap()
    }

    fn state(&self, flavor: &str, zone: &str) -> Option<OfferingState> {
        let mut offerings = self.pools[0].status.iter().flat_map(|it| &it.offerings);
        offerings
            .find(|it| it.flavor == flavor && it.zone.as_deref() == Some(zone))?
            .state
    }
}
