//! A pool as one pass sees it. Each step of the pass changes this, and the difference from what is
//! stored becomes the writes. No I/O.

use std::collections::HashSet;
use std::sync::Arc;

use api::node_pool::OfferingState;
use api::{Machine, MachineSet, NodePool};
use cloud::{Amounts, Event};
use jiff::Timestamp;
use kube::ResourceExt;
use planner::OfferingId;

use super::catalog::{Catalog, Offering, offering_id};
use super::policy::{CPU, MEMORY, Policy};
use super::record::{Lack, Record};
use super::sets::machine_set;
use super::stage::{PoolMachine, Stage};

/// So many broken offerings point to the template, and not to a flavor or a zone.
const MOST_BROKEN: usize = 2;

pub(super) struct Pool {
    pub(super) object: Arc<NodePool>,
    pub(super) policy: Policy,
    pub(super) catalog: Arc<Catalog>,
    /// The UIDs of the Machines that had a server before the quota was read.
    pub(super) counted: Arc<HashSet<String>>,
    /// Why the cloud cannot be read at present.
    pub(super) outage: Option<cloud::Error>,
    /// At least one for each offering. The first of an offering is the one that grows.
    pub(super) sets: Vec<Set>,
    /// Why it has fewer Machines than it is to have whatever pods there are.
    pub(super) shortfall: Option<(&'static str, String)>,
}

pub(super) struct Set {
    pub(super) id: OfferingId,
    /// `None` if the cloud or the pool no longer has its flavor or zone.
    pub(super) offering: Option<Offering>,
    /// `None` until it is first needed.
    pub(super) stored: Option<Arc<MachineSet>>,
    pub(super) wanted: MachineSet,
    pub(super) record: Record,
    pub(super) replicas: usize,
    /// The most that its controller may take `replicas` to be, before this pass is written.
    asked: usize,
    /// A MachineSet of another owner has the name that it needs.
    pub(super) is_name_taken: bool,
    /// How many servers its rollout may add.
    pub(super) surge: usize,
    pub(super) machines: Vec<PoolMachine>,
    pub(super) marks: Vec<Mark>,
    /// For the pool, once the set is written.
    pub(super) events: Vec<Event>,
}

/// A Machine that is to go.
#[derive(Debug)]
pub(super) struct Mark {
    pub(super) machine: Arc<Machine>,
    pub(super) why: String,
    /// The UIDs of the pods on its Node, if the decision rests on there being no others.
    pub(super) pods: Option<HashSet<String>>,
}

impl Pool {
    pub(super) fn new(
        object: Arc<NodePool>,
        policy: Policy,
        catalog: Arc<Catalog>,
        mut sets: Vec<Set>,
    ) -> Self {
        for offering in &catalog.offerings {
            if sets.iter().all(|it| it.id != offering.id) {
                let wanted = machine_set(&object, offering);
                sets.push(Set::new(&object, Some(offering), None, wanted));
            }
        }
        // In the order of the spec, which breaks ties.
        sets.sort_by_cached_key(|set| {
            let place = catalog.offerings.iter().position(|it| it.id == set.id);
            place.unwrap_or(usize::MAX)
        });
        Self {
            object,
            policy,
            catalog,
            counted: Arc::default(),
            outage: None,
            sets,
            shortfall: None,
        }
    }

    /// Whether it answers pending pods.
    pub(super) fn is_autoscaled(&self) -> bool {
        self.object.spec.replicas.is_none()
    }

    pub(super) fn replicas(&self) -> usize {
        self.sets.iter().map(|it| it.replicas).sum()
    }

    pub(super) fn machines(&self) -> impl Iterator<Item = &PoolMachine> {
        self.sets.iter().flat_map(|it| &it.machines)
    }

    pub(super) fn ready(&self) -> usize {
        self.machines().filter(|it| it.serves()).count()
    }

    pub(super) fn has_any_coming(&self) -> bool {
        self.sets.iter().any(|it| it.uncreated() > 0)
            || self
                .machines()
                .any(|it| it.stays() && it.stage == Stage::Coming)
    }

    /// How many more Nodes may begin to go.
    pub(super) fn budget(&self) -> usize {
        let going = self
            .machines()
            .filter(|it| it.stage == Stage::Departing && it.node.is_some());
        let going = going.count();
        let allowed = self.policy.budget.rounded_up(self.replicas() + going);
        allowed.saturating_sub(going)
    }

    /// What the sets take of the limits, if each has `count` servers.
    pub(super) fn usage(&self, count: impl Fn(&Set) -> usize) -> Amounts {
        let mut usage = Amounts::new();
        for set in &self.sets {
            for (name, amount) in &set.record.size {
                let sum = usage.entry(name.clone()).or_default();
                *sum = sum.saturating_add(amount.saturating_mul(count(set) as u64));
            }
        }
        usage
    }

    /// What remains of the limits, if each set has `count` servers.
    pub(super) fn room(&self, count: impl Fn(&Set) -> usize) -> Amounts {
        let mut room = self.policy.limits.clone();
        subtract(&mut room, &self.usage(count), 1);
        room
    }

    /// Why it has stopped making servers, if it has.
    pub(super) fn breakage(&self) -> Option<String> {
        let offered = self.sets.iter().filter(|it| it.offering.is_some());
        let broken = offered.filter_map(|it| it.record.breakage());
        let broken: Vec<_> = broken.collect();
        let latest = broken.iter().max_by_key(|it| it.last)?;
        (broken.len() >= MOST_BROKEN).then(|| {
            format!(
                "{} offerings are broken, so the pool makes no server until its template changes \
                 or they expire. The last cause: {}",
                broken.len(),
                latest.cause
            )
        })
    }

    /// Whether a set's flavor or zone has been taken out of the spec.
    pub(super) fn has_dropped(&self, set: &Set) -> bool {
        let amount = |name| set.record.size.get(name).copied().unwrap_or_default();
        let mut zones = super::catalog::zones(&self.object).into_iter();
        !zones.any(|zone| zone.map(|it| &it.name) == set.id.zone.as_ref())
            || !self
                .policy
                .selects(&set.id.flavor, amount(CPU), amount(MEMORY))
    }
}

impl Set {
    pub(super) fn new(
        pool: &NodePool,
        offering: Option<&Offering>,
        stored: Option<Arc<MachineSet>>,
        wanted: MachineSet,
    ) -> Self {
        let mut record = Record::of(&wanted).unwrap_or_default();
        let observed = (wanted.status.as_ref()).map_or(0, |it| it.observed_generation);
        if observed >= wanted.metadata.generation.unwrap_or(0) {
            record.lowered_from = None;
        }
        let replicas = wanted.replicas().unwrap_or(0);
        Self {
            id: offering_id(pool, &record.flavor, record.zone.as_deref()),
            offering: offering.cloned(),
            replicas,
            asked: replicas.max(record.lowered_from.unwrap_or(0)),
            is_name_taken: false,
            stored,
            wanted,
            record,
            surge: 0,
            machines: Vec::new(),
            marks: Vec::new(),
            events: Vec::new(),
        }
    }

    fn count(&self, test: impl Fn(&PoolMachine) -> bool) -> usize {
        self.machines.iter().filter(|it| test(it)).count()
    }

    /// Machines that `replicas` asks for, and that the set has yet to make.
    pub(super) fn uncreated(&self) -> usize {
        self.replicas.saturating_sub(self.count(PoolMachine::stays))
    }

    pub(super) fn unavailable(&self) -> usize {
        self.replicas
            .saturating_sub(self.count(PoolMachine::serves))
    }

    /// The most servers that it has, or may come to have with no further word from the pool.
    pub(super) fn servers(&self) -> usize {
        let to_come = self.uncreated().max(self.under_way());
        (self.machines.len() + to_come).max(self.replicas + self.surge)
    }

    /// Machines that its controller may be making, even if `replicas` has been lowered since.
    fn under_way(&self) -> usize {
        self.asked
            .saturating_sub(self.count(PoolMachine::is_member))
    }

    pub(super) fn deleting(&self) -> usize {
        self.count(|it| !it.is_candidate && it.member.machine.is_deleting())
    }

    /// Brings `wanted` in line with what the pass has decided.
    pub(super) fn finish(&mut self) {
        let is_withdrawn = self.replicas < self.asked && self.under_way() > 0;
        self.record.lowered_from = is_withdrawn.then_some(self.asked);
        self.wanted.spec.replicas = Some(i32::try_from(self.replicas).unwrap_or(i32::MAX));
        self.record.surge = Some(self.surge).filter(|it| *it > 0);
        self.record.put_on(&mut self.wanted);
    }

    /// What `replicas` has to be for the marked Machines to go, and no other. Being absolute, it
    /// is right whether or not an earlier pass got as far as lowering `replicas`.
    pub(super) fn size_without_marked(&self) -> Option<usize> {
        let marked = self.count(|it| it.is_member() && it.is_marked);
        (marked > 0).then(|| self.count(PoolMachine::is_member) - marked)
    }

    /// Has the Machine at `index` go, and the set shrink by it.
    pub(super) fn remove(&mut self, index: usize, why: &str, pods: Option<HashSet<String>>) {
        if let Some(going) = self.machines.get_mut(index).filter(|it| !it.is_marked) {
            (going.is_marked, going.stage) = (true, Stage::Departing);
            let message = format!("Removing Machine {}: {why}", going.member.name());
            self.events.push(Event::normal("RemovingMachine", message));
            self.marks.push(Mark {
                machine: going.member.machine.clone(),
                why: why.to_owned(),
                pods,
            });
        }
        self.shrink_to_marks();
    }

    pub(super) fn shrink_to_marks(&mut self) {
        self.replicas = self
            .replicas
            .min(self.size_without_marked().unwrap_or(usize::MAX));
    }

    pub(super) fn announce_growth(&mut self, count: usize, why: &str) {
        // Otherwise it cannot grow yet, and a later pass adds them.
        if self.size_without_marked().is_none() {
            let message = format!("Adding {count} of {} {why}", self.id);
            self.events.push(Event::normal("AddingMachines", message));
        }
    }

    /// Why no Machine can be added. The words follow "… is unavailable:".
    pub(super) fn hindrance(&self, now: Timestamp) -> Option<(OfferingState, String)> {
        if self.offering.is_none() || self.wanted.is_deleting() {
            let why = match self.offering {
                Some(_) => "its MachineSet is being deleted",
                None => "the pool or the cloud no longer offers it",
            };
            return Some((OfferingState::NotOffered, why.to_owned()));
        }
        if self.is_name_taken {
            let name = self.wanted.name_any();
            let why = format!("the MachineSet {name} exists and is not the pool's; delete it");
            return Some((OfferingState::NotOffered, why));
        }
        if let Some(strikes) = self.record.breakage() {
            let why = format!(
                "two Machines in a row were of no use ({}); it is tried again when the template \
                 changes, or at {:.0}",
                strikes.cause, strikes.until
            );
            return Some((OfferingState::Broken, why));
        }
        let bar = self.record.bar.as_ref()?;
        let (state, cause) = match bar.lacks {
            Lack::Host => (OfferingState::Barred, "no host took a server"),
            Lack::Quota => (
                OfferingState::OutOfQuota,
                "the cloud had no quota for a server",
            ),
        };
        let with_server = self.count(|it| it.stays() && it.member.machine.provider_id().is_some());
        if now < bar.until {
            Some((
                state,
                format!("{cause}; it is tried again at {:.0}", bar.until),
            ))
        } else {
            (self.replicas > with_server)
                .then(|| (state, format!("{cause}; one Machine is trying again")))
        }
    }
}

/// Takes `times` the `amounts` from what is limited.
pub(super) fn subtract(room: &mut Amounts, amounts: &Amounts, times: usize) {
    for (name, left) in room {
        let amount = amounts.get(name).copied().unwrap_or_default();
        *left = left.saturating_sub(amount.saturating_mul(times as u64));
    }
}

/// How many times `amounts` fits, and the name of what runs out first. `None` if nothing does.
pub(super) fn times_within<'a>(room: &'a Amounts, amounts: &Amounts) -> Option<(usize, &'a str)> {
    let times = |(name, left): (&'a String, &u64)| {
        let times = left.checked_div(*amounts.get(name)?)?;
        Some((usize::try_from(times).unwrap_or(usize::MAX), name.as_str()))
    };
    room.iter().filter_map(times).min()
}

/// The name of what leaves no room for `amounts`.
pub(super) fn lacking<'a>(room: &'a Amounts, amounts: &Amounts) -> Option<&'a str> {
    let (times, name) = times_within(room, amounts)?;
    (times == 0).then_some(name)
}
