//! A pool's spec, with its quantities read and its defaults filled in.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use api::NodePoolSpec;
use api::node_pool::Bounds;
use cloud::{Amounts, Problem};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use planner::{Headroom, Resources};

use crate::amount::Amount;

// What limits are counted in.
pub(super) const NODES: &str = "nodes";
pub(super) const CPU: &str = "cpu";
pub(super) const MEMORY: &str = "memory MiB";
pub(super) const GPU: &str = "gpu";

pub(super) const REBUILD: &str = "Rebuild";
const CONSOLIDATE_AFTER: Duration = Duration::from_mins(10);

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub(super) limits: Amounts,
    pub(super) headroom: Option<Headroom>,
    pub(super) reserved: Resources,
    /// The extended resources that are stated for a flavor.
    pub(super) resources: BTreeMap<String, Resources>,
    pub(super) consolidate_after: Duration,
    pub(super) budget: Amount,
    pub(super) max_surge: Amount,
    pub(super) max_unavailable: Amount,
    names: Vec<String>,
    pattern: Option<String>,
    millicores: RangeInclusive<u64>,
    bytes: RangeInclusive<u64>,
}

impl Policy {
    pub(super) fn of(spec: &NodePoolSpec) -> Result<Self, Vec<Problem>> {
        let mut read = Reader::default();
        let (limits, flavors, update) = (&spec.limits, &spec.flavors, &spec.update);
        let mut limit = |name: &str, written: &Option<Quantity>| {
            read.quantity(&format!("spec.limits.{name}"), name, written.as_ref()?)
        };
        let limits = [
            (NODES, limits.nodes.map(u64::from)),
            (CPU, limit("cpu", &limits.cpu).map(|milli| milli / 1000)),
            (MEMORY, limit("memory", &limits.memory).map(|it| it >> 20)),
            (GPU, limit("gpu", &limits.gpu)),
        ];
        let overrides = flavors.overrides.iter().enumerate();
        let rebuilds = update.strategy.as_deref() == Some(REBUILD);
        let policy = Self {
            limits: (limits.into_iter())
                .filter_map(|(name, limit)| Some((name.to_owned(), limit?)))
                .collect(),
            headroom: spec.headroom.as_ref().map(|it| Headroom {
                count: it.count as usize,
                requests: read.resources("spec.headroom.requests", &it.requests),
            }),
            reserved: read.resources("spec.reserved", &spec.reserved),
            resources: overrides
                .map(|(index, it)| {
                    let path = format!("spec.flavors.overrides[{index}].resources");
                    (it.name.clone(), read.resources(&path, &it.resources))
                })
                .collect(),
            consolidate_after: (spec.disruption.consolidate_after.as_ref())
                .and_then(|it| {
                    read.at("spec.disruption.consolidateAfter", api::duration::parse(it))
                })
                .unwrap_or(CONSOLIDATE_AFTER),
            budget: (read.amount("spec.disruption.budget", &spec.disruption.budget))
                .unwrap_or(Amount::Percent(10)),
            max_surge: (read.amount("spec.update.maxSurge", &update.max_surge))
                .unwrap_or(Amount::Count(1)),
            max_unavailable: (read.amount("spec.update.maxUnavailable", &update.max_unavailable))
                .unwrap_or(Amount::Count(rebuilds.into())),
            names: flavors.names.clone(),
            pattern: flavors.pattern.clone(),
            millicores: read.bounds("cpu", &flavors.cpu),
            bytes: read.bounds("memory", &flavors.memory),
        };
        match read.problems.is_empty() {
            true => Ok(policy),
            false => Err(read.problems),
        }
    }

    /// The limits of a pool whose spec can be read, by the names and in the units of its status.
    pub(crate) fn limits_of(spec: &NodePoolSpec) -> BTreeMap<String, String> {
        Self::of(spec).map_or_else(|_| BTreeMap::new(), |it| as_quantities(&it.limits))
    }

    pub(super) fn selects(&self, flavor: &str, cpus: u64, memory_mib: u64) -> bool {
        match &self.pattern {
            Some(pattern) => {
                matches(pattern, flavor)
                    && self.millicores.contains(&cpus.saturating_mul(1000))
                    && self.bytes.contains(&memory_mib.saturating_mul(1 << 20))
            }
            None => self.names.iter().any(|name| name == flavor),
        }
    }
}

pub(super) fn as_quantities(amounts: &Amounts) -> BTreeMap<String, String> {
    let quantity = |(name, amount): (&String, &u64)| match name.as_str() {
        MEMORY => ("memory".to_owned(), format!("{amount}Mi")),
        _ => (name.clone(), amount.to_string()),
    };
    amounts.iter().map(quantity).collect()
}

/// Only `*` is special.
fn matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = name.strip_prefix(parts.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty();
    };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// Gathers every problem, so that one round of edits can mend a spec.
#[derive(Default)]
struct Reader {
    problems: Vec<Problem>,
}

impl Reader {
    fn at<T>(&mut self, path: &str, read: Result<T, impl ToString>) -> Option<T> {
        let note = |error: &_| {
            self.problems
                .push(Problem::invalid(path, ToString::to_string(error)))
        };
        read.inspect_err(note).ok()
    }

    fn resources(&mut self, path: &str, written: &BTreeMap<String, Quantity>) -> Resources {
        self.at(path, Resources::parse(written)).unwrap_or_default()
    }

    fn quantity(&mut self, path: &str, name: &str, written: &Quantity) -> Option<u64> {
        let parsed = Resources::parse(&[(name.to_owned(), written.clone())].into());
        Some(self.at(path, parsed)?.get(name))
    }

    fn bounds(&mut self, name: &str, written: &Bounds) -> RangeInclusive<u64> {
        let path = format!("spec.flavors.{name}");
        let [min, max] =
            [&written.min, &written.max].map(|it| self.quantity(&path, name, it.as_ref()?));
        let bounds = min.unwrap_or(0)..=max.unwrap_or(u64::MAX);
        if bounds.is_empty() {
            (self.problems).push(Problem::invalid(path, "min must not exceed max"));
        }
        bounds
    }

    fn amount(&mut self, path: &str, written: &Option<IntOrString>) -> Option<Amount> {
        self.at(path, amount_text(written.as_ref()?).parse())
    }
}

pub(super) fn amount_text(written: &IntOrString) -> String {
    match written {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.trim().to_owned(),
    }
}

#[test]
fn a_pattern_matches_whole_names_and_only_its_star_is_special() {
    for (pattern, name, expected) in [
        ("m1.*", "m1.small", true),
        ("m1.*", "m1xsmall", false),
        ("m1.*", "bm1.small", false),
        ("m1", "m1.small", false),
        ("m1", "m1", true),
        ("*-ssd", "c2-ssd", true),
        ("*-ssd", "c2-ssd-win", false),
        ("a*b*a", "aba", true),
        ("ab*ba", "aba", false),
        ("(?[*", "(?[x", true),
    ] {
        assert_eq!(matches(pattern, name), expected, "{pattern} {name}");
    }
}
