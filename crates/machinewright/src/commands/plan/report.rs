//! What `plan` found, for people and as JSON.

use std::collections::{BTreeMap, HashMap};

use api::NodePool;
use itertools::Itertools;
use operator::nodepool::{Catalog, Forecast};
use planner::{OfferingId, PlannedNode, PodId, Purpose, Resources, Target, quantity};
use serde::Serialize;

use super::workload::{Group, Workload};
use crate::offerings::{self, OfferingRow};
use crate::output::{counted, escaped, table};

#[derive(Serialize)]
pub(super) struct Report {
    /// Every pod has room, and every pool reaches its size.
    pub(super) fits: bool,
    cost: f64,
    servers: Vec<Server>,
    workloads: Vec<WorkloadRow>,
    shortfalls: Vec<Shortfall>,
    offerings: Vec<OfferingRow>,
}

#[derive(Serialize)]
struct Server {
    pool: String,
    flavor: String,
    zone: Option<String>,
    cost: f64,
    /// `pods`, `headroom`, `minNodes` or `replicas`.
    purpose: &'static str,
    pods: Vec<Share>,
    requested: BTreeMap<String, String>,
    allocatable: BTreeMap<String, String>,
}

/// Some of an object's pods.
#[derive(Serialize)]
struct Share {
    object: String,
    namespace: String,
    count: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadRow {
    #[serde(flatten)]
    pods: Share,
    placed: usize,
    /// Those of `placed` that are on servers of pools with `replicas`.
    on_fixed_pools: usize,
    refusals: Vec<Refusal>,
}

#[derive(Serialize)]
struct Refusal {
    count: usize,
    reason: &'static str,
    message: String,
}

#[derive(Serialize)]
struct Shortfall {
    pool: String,
    message: String,
}

impl Report {
    pub(super) fn new(
        pools: &[(NodePool, Catalog)],
        workload: &Workload,
        forecast: &Forecast,
    ) -> Self {
        let (growth, groups) = (&forecast.growth, &workload.groups);
        let offered = || pools.iter().flat_map(|(_, it)| &it.offerings);
        let cost = |id: &OfferingId| offered().find(|it| it.id == *id).map_or(0.0, |it| it.cost);
        let group_of: HashMap<_, _> = (groups.iter().enumerate())
            .flat_map(|(index, it)| it.pods.iter().map(move |pod| (&pod.id, index)))
            .collect();
        let fixed = (forecast.fixed.iter()).map(|id| Server::new(id, cost(id), "replicas"));
        let planned = (growth.nodes.iter()).map(|it| Server::planned(it, groups, &group_of));
        let servers = (fixed.chain(planned))
            .sorted_by_cached_key(Server::cells)
            .collect_vec();

        let unmet = (growth.shortfalls.iter()).map(|it| (it.pool.clone(), it.to_string()));
        let shortfalls = (forecast.short.iter().cloned().chain(unmet))
            .map(|(pool, message)| Shortfall { pool, message })
            .collect_vec();
        let workloads = (groups.iter().map(|it| WorkloadRow::new(it, forecast))).collect_vec();
        Self {
            fits: shortfalls.is_empty() && workloads.iter().all(|it| it.placed == it.pods.count),
            cost: servers.iter().fold(0.0, |sum, it| sum + it.cost),
            servers,
            workloads,
            shortfalls,
            offerings: offered().map(OfferingRow::new).collect(),
        }
    }

    pub(super) fn to_text(&self) -> String {
        let mut parts = vec![offerings::as_table(&self.offerings)];
        if !self.servers.is_empty() {
            let alike = self.servers.iter().map(Server::cells).dedup_with_count();
            let rows = alike.map(|(count, [pool, flavor, zone, cpu, memory, what])| {
                [count.to_string(), pool, flavor, zone, cpu, memory, what]
            });
            let header = [
                "SERVERS", "POOL", "FLAVOR", "ZONE", "CPU", "MEMORY", "EACH FOR",
            ];
            parts.push(table(header, rows));
        }
        let mut lines = self
            .workloads
            .iter()
            .flat_map(WorkloadRow::lines)
            .collect_vec();
        let shortfalls = self.shortfalls.iter();
        lines.extend(shortfalls.map(|it| format!("NodePool {}: {}", it.pool, it.message)));
        let sum = |count: fn(&WorkloadRow) -> usize| self.workloads.iter().map(count).sum();
        lines.push(format!(
            "{}, at a cost of {}, with room for {} of {}",
            counted(self.servers.len(), "server"),
            offerings::cost_text(self.cost),
            sum(|it| it.placed),
            counted(sum(|it| it.pods.count), "pod"),
        ));
        parts.push(lines.iter().map(|it| escaped(it)).join("\n"));
        parts.join("\n\n")
    }
}

impl Server {
    fn new(id: &OfferingId, cost: f64, purpose: &'static str) -> Self {
        Self {
            pool: id.pool.clone(),
            flavor: id.flavor.clone(),
            zone: id.zone.clone(),
            cost,
            purpose,
            pods: Vec::new(),
            requested: BTreeMap::new(),
            allocatable: BTreeMap::new(),
        }
    }

    fn planned(node: &PlannedNode, groups: &[Group], group_of: &HashMap<&PodId, usize>) -> Self {
        let purpose = match node.purpose {
            Purpose::Pods => "pods",
            Purpose::Headroom => "headroom",
            Purpose::MinNodes => "minNodes",
        };
        let quantities = |resources: &Resources| {
            let written = |(name, amount): (&str, u64)| (name.to_owned(), quantity(name, amount));
            resources.iter().map(written).collect()
        };
        let indices = node.pods.iter().filter_map(|it| group_of.get(it));
        let shares = (indices.sorted().dedup_with_count())
            .filter_map(|(count, index)| Some(Share::of(groups.get(*index)?, count)));
        Self {
            pods: shares.collect(),
            requested: quantities(&node.requested),
            allocatable: quantities(&node.allocatable),
            ..Self::new(&node.offering, node.cost, purpose)
        }
    }

    fn cells(&self) -> [String; 6] {
        let used = |name: &str| match self.allocatable.get(name) {
            Some(all) => format!("{} of {all}", self.requested.get(name).map_or("0", |it| it)),
            None => "-".to_owned(),
        };
        let share = |it: &Share| format!("{} of {}", counted(it.count, "pod"), it.object);
        let what = match self.pods.as_slice() {
            [] => format!("the pool's {}", self.purpose),
            pods => pods.iter().map(share).join(", "),
        };
        [
            self.pool.clone(),
            self.flavor.clone(),
            self.zone.clone().unwrap_or("-".into()),
            used("cpu"),
            used("memory"),
            what,
        ]
    }
}

impl Share {
    fn of(group: &Group, count: usize) -> Self {
        Self {
            object: group.object.clone(),
            namespace: group.namespace.clone(),
            count,
        }
    }
}

impl WorkloadRow {
    fn new(group: &Group, Forecast { growth, .. }: &Forecast) -> Self {
        let ids = || group.pods.iter().map(|it| &it.id);
        let targets = || ids().filter_map(|id| growth.placements.get(id));
        let refusals = (ids().filter_map(|id| growth.refusals.get(id)))
            .map(|it| (it.reason(), it.to_string()))
            .sorted()
            .dedup_with_count();
        Self {
            pods: Share::of(group, group.pods.len()),
            placed: targets().count(),
            on_fixed_pools: targets().filter(|it| matches!(it, Target::Node(_))).count(),
            refusals: refusals
                .map(|(count, (reason, message))| Refusal {
                    count,
                    reason,
                    message,
                })
                .collect(),
        }
    }

    fn lines(&self) -> Vec<String> {
        let object = &self.pods.object;
        let fixed = (self.on_fixed_pools > 0).then(|| {
            let pods = counted(self.on_fixed_pools, "pod");
            format!("{object}: the pools that have replicas hold {pods}")
        });
        let refused = self.refusals.iter().map(|it| {
            let pods = counted(it.count, "pod");
            format!("{object}: no server for {pods}: each {}", it.message)
        });
        fixed.into_iter().chain(refused).collect()
    }
}
