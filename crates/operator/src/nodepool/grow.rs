//! Gathers pending pods into batches, adds the Machines that the planner chose, and tells each pod
//! what is done for it. No I/O.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use cloud::{Event, after};
use itertools::Itertools;
use jiff::Timestamp;
use planner::{Growth, OfferingId, PodId, Purpose, Target};

use super::decide::{Facts, Notice};
use super::model::name_of;
use super::pool::{Pool, Set};
use super::stage::{PoolMachine, Stage};
use super::workload::{Pod, Workload};
use crate::runtime::Key;

const DID_NOT_FIT: &str = "DidNotFit";
/// More would hold up the Events of Machines. The rest follow in later passes.
const MOST_EVENTS: usize = 200;
/// The API server keeps an Event for an hour.
const REPEAT_AFTER: Duration = Duration::from_mins(30);

/// What is remembered about pending pods. Losing it repeats an Event, or a server that was of no use.
#[derive(Default)]
pub(super) struct Pending {
    /// Pods that became unschedulable up to this time have had their batch.
    batched: Timestamp,
    /// By the pod's UID.
    answers: HashMap<String, (Answer, Timestamp)>,
}

#[derive(Clone, Debug, PartialEq)]
enum Answer {
    /// Under the planner's name for it.
    Machine(String),
    /// A ready Node has room for it, so the scheduler is expected to place it.
    Fits,
    /// The scheduler has not, so it knows something that we do not.
    Stuck(String),
    /// It gets no server for a time.
    GivenUp,
    Refused(&'static str),
}

/// A pool's Machine, by the planner's name for it.
type Machines<'a> = HashMap<&'a str, (&'a Set, &'a PoolMachine)>;

impl Pending {
    /// When the batch closes, while one is open.
    pub(super) fn batch_end(&mut self, facts: &Facts, workload: &Workload) -> Option<Timestamp> {
        let times = workload.pending().filter_map(|it| it.pending_since);
        let (first, last) = times
            .filter(|it| *it > self.batched)
            .minmax()
            .into_option()?;
        let end = after(last, facts.timing.batch_idle).min(after(first, facts.timing.batch_max));
        if end <= facts.now {
            self.batched = facts.now;
        }
        (end > facts.now).then_some(end)
    }

    /// Whether the pod is left out of plans, since a server has not helped it.
    pub(super) fn is_given_up(&self, pod: &Pod) -> bool {
        matches!(self.answers.get(&pod.uid), Some((Answer::GivenUp, _)))
    }

    /// The Machine that the pod was told of, under the planner's name for it.
    pub(super) fn machine_for(&self, pod: &Pod) -> Option<&str> {
        match self.answers.get(&pod.uid)? {
            (Answer::Machine(name), _) => Some(name),
            _ => None,
        }
    }

    /// The Node that has had room for the pod, and that the scheduler has not used.
    pub(super) fn unused_node(&self, pod: &Pod) -> Option<&str> {
        match self.answers.get(&pod.uid)? {
            (Answer::Stuck(name), _) => Some(name),
            _ => None,
        }
    }

    pub(super) fn give_up(&mut self, pod: &Pod, why: &str, facts: &Facts) -> Notice {
        (self.answers).insert(pod.uid.clone(), (Answer::GivenUp, facts.now));
        let until = after(facts.now, facts.timing.broken_ttl);
        let message =
            format!("No Machine is coming until {until:.0}: {why}; see the scheduler's Events");
        Notice::about(&pod.stub(), Event::warning(DID_NOT_FIT, message))
    }

    /// Tells each pod once, and again only if the answer changes. Returns whether some had to wait.
    pub(super) fn answer(
        &mut self,
        pools: &[Pool],
        growth: &Growth,
        facts: &Facts,
        workload: &Workload,
        notices: &mut Vec<Notice>,
    ) -> bool {
        let sets = pools.iter().flat_map(|it| &it.sets);
        let machines: Machines<'_> = sets
            .flat_map(|set| set.machines.iter().map(move |it| (name_of(it), (set, it))))
            .collect();
        let (mut before, mut told) = (std::mem::take(&mut self.answers), 0);
        for pod in workload.pending() {
            let earlier = before.remove(&pod.uid).filter(|(answer, since)| {
                *answer != Answer::GivenUp || facts.now < after(*since, facts.timing.broken_ttl)
            });
            let news = news(&pod.model.id, earlier.as_ref(), growth, &machines, facts);
            told += usize::from(news.as_ref().is_some_and(|(_, event)| event.is_some()));
            let answer = match news {
                Some((answer, event)) if told <= MOST_EVENTS => {
                    notices.extend(event.map(|it| Notice::about(&pod.stub(), it)));
                    Some((answer, facts.now))
                }
                _ => earlier,
            };
            self.answers.extend(answer.map(|it| (pod.uid.clone(), it)));
        }
        told > MOST_EVENTS
    }
}

fn news(
    pod: &PodId,
    earlier: Option<&(Answer, Timestamp)>,
    growth: &Growth,
    machines: &Machines<'_>,
    facts: &Facts,
) -> Option<(Answer, Option<Event>)> {
    let (said, since) = earlier.map(|(said, since)| (said, *since)).unzip();
    let has_lasted = |time| since.is_some_and(|since| after(since, time) <= facts.now);
    if let Some(refusal) = growth.refusals.get(pod) {
        let answer = Answer::Refused(refusal.reason());
        let event = Event::warning(
            refusal.reason(),
            format!("No Machine is coming: the pod {refusal}"),
        );
        return (said != Some(&answer) || has_lasted(REPEAT_AFTER))
            .then_some((answer, Some(event)));
    }
    // A Machine that is only planned has no name yet.
    let Target::Node(node) = growth.placements.get(pod)? else {
        return None;
    };
    let coming = |name: &str| {
        machines
            .get(name)
            .filter(|(_, it)| it.stage == Stage::Coming)
    };
    if let Some((set, machine)) = coming(node) {
        // Plans differ in which of several Machines they put a pod on.
        let is_known = matches!(said, Some(Answer::Machine(it)) if coming(it).is_some());
        let message = format!(
            "Machine {} is coming for this pod: {} of NodePool {}",
            machine.member.name(),
            set.id,
            set.id.pool
        );
        let event = Event::normal("Nominated", message);
        return (!is_known).then(|| (Answer::Machine(node.clone()), Some(event)));
    }
    let exists = facts
        .nodes
        .binary_search_by(|it| it.metadata.name.as_ref().cmp(&Some(node)));
    match said {
        _ if exists.is_err() => None,
        Some(Answer::Fits) if !has_lasted(facts.timing.node_grace) => None,
        Some(Answer::Stuck(_)) if !has_lasted(REPEAT_AFTER) => None,
        Some(Answer::Fits | Answer::Stuck(_)) => {
            let message = format!(
                "No Machine is coming: as far as a NodePool can tell the pod fits on Node {node}, \
                 so another would not help; see the scheduler's Events"
            );
            Some((
                Answer::Stuck(node.clone()),
                Some(Event::warning("FitsExistingNode", message)),
            ))
        }
        _ => Some((Answer::Fits, None)),
    }
}

/// Whether the planner could find anything to do.
pub(super) fn has_demand(pools: &[Pool], workload: &Workload) -> bool {
    let is_short = |pool: &Pool| {
        let min_nodes = pool.object.spec.min_nodes.unwrap_or(0) as usize;
        pool.policy.headroom.is_some() || pool.ready() < min_nodes
    };
    let has_pods = |it: &PoolMachine| it.node_name().is_some_and(|node| !workload.is_empty(node));
    workload.pending().next().is_some()
        || pools.iter().any(is_short)
        || (pools.iter().flat_map(Pool::machines))
            .any(|it| it.stage == Stage::Departing && has_pods(it))
}

pub(super) fn apply(pools: &mut [Pool], growth: &Growth) {
    let by_offering = growth.nodes.iter().into_group_map_by(|it| &it.offering);
    for (id, nodes) in by_offering.into_iter().sorted_by_key(|(id, _)| *id) {
        let why = match nodes.iter().map(|it| it.pods.len()).sum() {
            0 if nodes.iter().any(|it| it.purpose == Purpose::Headroom) => {
                "for the headroom".to_owned()
            }
            0 => "to reach minNodes".to_owned(),
            1_usize => "for 1 pod".to_owned(),
            pods => format!("for {pods} pods"),
        };
        add(pools, id, nodes.len(), &why);
    }
    for pool in pools {
        let name = Key::of(&*pool.object).to_string();
        if let Some(it) = growth.shortfalls.iter().find(|it| it.pool == name) {
            pool.shortfall = Some((it.refusal.reason(), it.to_string()));
        }
    }
}

pub(super) fn add(pools: &mut [Pool], id: &OfferingId, count: usize, why: &str) {
    if let Some(set) = pools
        .iter_mut()
        .flat_map(|it| &mut it.sets)
        .find(|it| it.id == *id)
    {
        set.replicas += count;
        set.announce_growth(count, why);
    }
}

/// How many pending pods have room coming, and how many were refused for each reason.
pub(super) fn outcomes(
    growth: &Growth,
    pending: &Pending,
    workload: &Workload,
) -> BTreeMap<&'static str, usize> {
    let outcome = |pod: &Pod| match growth.refusals.get(&pod.model.id) {
        Some(refusal) => Some(refusal.reason()),
        None if pending.is_given_up(pod) => Some(DID_NOT_FIT),
        None => growth
            .placements
            .contains_key(&pod.model.id)
            .then_some("Placed"),
    };
    workload
        .pending()
        .filter_map(outcome)
        .counts()
        .into_iter()
        .collect()
}
