//! Which pods each affinity term and spread constraint counts, and over which Nodes.

use std::collections::{HashMap, HashSet};

use super::problem::Site;
use crate::node::HOSTNAME_LABEL;
use crate::pod::terms::{Identity, PodTerm, Spread};
use crate::{Pod, Shape};

/// The number of a topology key. The hostname has the first.
pub(super) type KeyId = usize;
pub(super) const HOSTNAME: KeyId = 0;

/// The number of a value of one topology key, such as a zone.
pub(crate) type Domain = usize;

#[derive(Default)]
pub(super) struct Rules<'a> {
    /// The key of each tally. A tally counts some pods in each domain.
    pub(super) tallies: Vec<KeyId>,
    pub(super) spreads: Vec<SpreadRule<'a>>,
    /// By site, and then by key.
    pub(super) domains: Vec<Vec<Option<Domain>>>,
}

pub(super) struct SpreadRule<'a> {
    pub(super) spread: &'a Spread,
    pub(super) key: KeyId,
    /// By site: whether the Node and its pods count.
    pub(super) includes: Vec<bool>,
}

/// How one class takes part in the rules.
#[derive(Default)]
pub(super) struct Links {
    /// Tallies that must be above zero in its domain.
    pub(super) joins: Vec<usize>,
    /// It matches its own affinity, so the first of its kind may go anywhere.
    pub(super) may_lead: bool,
    /// Tallies that must be zero in its domain, by its own anti-affinity or by others'.
    pub(super) avoids: Vec<usize>,
    /// Its spread constraints, each with whether it matches the selector itself.
    pub(super) obeys: Vec<(usize, bool)>,
    /// The tallies and the spread constraints that count it.
    pub(super) tallies: Vec<usize>,
    pub(super) spreads: Vec<usize>,
}

/// One pod of each class, or None for headroom, which no selector sees.
type Classes<'a, 'b> = [Option<(&'a Pod, Identity<'b>)>];

impl<'a> Rules<'a> {
    pub(super) fn new<'b>(classes: &Classes<'a, 'b>, sites: &'b [Site]) -> (Self, Vec<Links>) {
        let mut builder = Builder {
            rules: Self::default(),
            keys: vec![HOSTNAME_LABEL],
            labels: (sites.iter().flat_map(|it| it.node.labels.keys()))
                .map(String::as_str)
                .chain([HOSTNAME_LABEL])
                .collect(),
            links: classes.iter().map(|_| Links::default()).collect(),
            pods: classes
                .iter()
                .enumerate()
                .filter_map(|(class, it)| it.map(|(pod, identity)| (class, pod, identity)))
                .collect(),
        };
        builder.add_affinities();
        builder.add_anti_affinities();
        builder.add_spreads(sites);

        let mut numbers = vec![HashMap::new(); builder.keys.len()];
        for site in sites {
            let domains = builder.keys.iter().zip(&mut numbers).map(|(key, numbers)| {
                let next = numbers.len();
                Some(*numbers.entry(site.node.labels.get(*key)?).or_insert(next))
            });
            builder.rules.domains.push(domains.collect());
        }
        (builder.rules, builder.links)
    }
}

struct Builder<'a, 'b> {
    rules: Rules<'a>,
    keys: Vec<&'a str>,
    /// The keys that any Node has.
    labels: HashSet<&'b str>,
    links: Vec<Links>,
    /// With the number of their class.
    pods: Vec<(usize, &'a Pod, Identity<'b>)>,
}

impl<'a> Builder<'a, '_> {
    fn key(&mut self, name: &'a str) -> KeyId {
        // The keys that no Node has are all alike.
        let name = if self.labels.contains(name) { name } else { "" };
        self.keys
            .iter()
            .position(|it| *it == name)
            .unwrap_or_else(|| {
                self.keys.push(name);
                self.keys.len() - 1
            })
    }

    fn tally(&mut self, term: &'a PodTerm) -> usize {
        let key = self.key(&term.key);
        self.rules.tallies.push(key);
        self.rules.tallies.len() - 1
    }

    /// Only a pod that matches all of the terms counts for any of them.
    fn add_affinities(&mut self) {
        let mut known: HashMap<&[PodTerm], Vec<usize>> = HashMap::new();
        for (class, pod, identity) in self.pods.clone() {
            let terms = pod.shape.affinity.as_slice();
            let matches = |pod| terms.iter().all(|term| term.matches(pod));
            let tallies = known.entry(terms).or_insert_with(|| {
                let tallies: Vec<_> = terms.iter().map(|term| self.tally(term)).collect();
                for &(other, ..) in self.pods.iter().filter(|(.., other)| matches(*other)) {
                    self.links[other].tallies.extend(&tallies);
                }
                tallies
            });
            self.links[class].joins.clone_from(tallies);
            self.links[class].may_lead = matches(identity);
        }
    }

    /// A term keeps its owners from the pods that it matches, and those from its owners.
    fn add_anti_affinities(&mut self) {
        let mut known = HashMap::new();
        for (class, pod, _) in self.pods.clone() {
            for term in &pod.shape.anti_affinity {
                let (owners, matched) = *known.entry(term).or_insert_with(|| {
                    let (owners, matched) = (self.tally(term), self.tally(term));
                    for &(other, ..) in self.pods.iter().filter(|(.., other)| term.matches(*other))
                    {
                        self.links[other].tallies.push(matched);
                        self.links[other].avoids.push(owners);
                    }
                    (owners, matched)
                });
                self.links[class].tallies.push(owners);
                self.links[class].avoids.push(matched);
            }
        }
    }

    fn add_spreads(&mut self, sites: &[Site]) {
        let mut known = HashMap::new();
        for (class, pod, _) in self.pods.clone() {
            for spread in &pod.shape.spreads {
                let matches = |other: &Pod| {
                    other.id.namespace == pod.id.namespace
                        && spread
                            .selector
                            .as_ref()
                            .is_some_and(|it| it.matches(&other.labels))
                };
                let rule = *known
                    .entry((&pod.id.namespace, &pod.shape, spread))
                    .or_insert_with(|| {
                        let (rule, key) = (self.rules.spreads.len(), self.key(&spread.key));
                        let includes = sites
                            .iter()
                            .map(|site| includes(&pod.shape, spread, site))
                            .collect();
                        self.rules.spreads.push(SpreadRule {
                            spread,
                            key,
                            includes,
                        });
                        for &(other, ..) in self
                            .pods
                            .iter()
                            .filter(|(_, other, _)| !other.is_terminating && matches(other))
                        {
                            self.links[other].spreads.push(rule);
                        }
                        rule
                    });
                self.links[class].obeys.push((rule, matches(pod)));
            }
        }
    }
}

fn includes(shape: &Shape, spread: &Spread, Site { node, .. }: &Site) -> bool {
    shape
        .spreads
        .iter()
        .all(|it| node.labels.contains_key(&it.key))
        && (!spread.honours_affinity || shape.selects(node))
        && (!spread.honours_taints || shape.barring_taint(node).is_none())
}
