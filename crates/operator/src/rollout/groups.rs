//! A set's Machines, grouped by their role in a rollout.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use api::condition::INSTANCE_READY;
use api::names::{MAX_AGE_ANNOTATION, REVISION_ANNOTATION};
use api::{Condition, InvalidSet, Machine, MachineSet, ProviderStatus, condition};
use cloud::{Reason, after};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::SelectorExt;

use super::change::{Change, Method};
use super::decide::{Facts, Update};
use super::hooks;
use super::node_metadata::{self, NodeMetadata};
use super::rebuilding;
use super::settings::{Settings, Strategy};
use crate::fleet::edit::Edit;
use crate::fleet::{self, Member, candidate};
use crate::node;
use crate::rebuild::{self, Record, Refusal};

/// Ample time for an autoscaler that has marked a Machine to lower `replicas`.
const SCALE_DOWN_WAIT: Duration = Duration::from_secs(10);
/// The cluster autoscaler's, from before it drains a Node and marks its Machine. The value is a time.
const SCALE_DOWN_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

pub(super) struct Groups<'a, 'f> {
    pub(super) facts: &'f Facts<'a, 'f>,
    pub(super) set: &'a MachineSet,
    pub(super) settings: &'f Settings,
    pub(super) replicas: usize,
    /// The template's fingerprint.
    pub(super) template: u32,
    pub(super) node_metadata: NodeMetadata,
    /// What the cloud answered to a request to rebuild from this template.
    pub(super) refusal: Option<Refusal>,
    /// Most Nodes down at once is more often the cluster's fault than theirs.
    pub(super) is_outage: bool,
    /// Members that fit the template, and have proved themselves.
    pub(super) proved: Vec<&'a Member>,
    /// Members that fit the template, and have not.
    pub(super) pending: Vec<&'a Member>,
    /// Members that do not fit. Those that serve least come first, and then the oldest.
    pub(super) updates: Vec<Update<'a>>,
    /// What `InPlaceOnly` leaves undone. These members are in one of the groups above too.
    pub(super) unapplied: Vec<Update<'a>>,
    /// Those nearest to their proof come first.
    pub(super) candidates: Vec<&'a Member>,
    /// Candidates that could never become up-to-date members.
    pub(super) unfit: Vec<&'a Member>,
    /// Deleted, but kept serving by hooks. The first to be let go come first.
    pub(super) held: Vec<&'a Member>,
    /// Members and candidates that are being deleted, or that the set is about to delete.
    pub(super) leaving: Vec<&'a Member>,
}

/// A candidate, and the member that it is to replace.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) candidate: &'a Member,
    pub(super) old: &'a Member,
}

pub(super) struct Pairing<'a> {
    pub(super) pairs: Vec<Pair<'a>>,
    /// Members to replace that have no candidate.
    pub(super) unpaired: Vec<&'a Member>,
    /// Candidates that have nobody to replace.
    pub(super) spare: Vec<&'a Member>,
}

impl<'a, 'f> Groups<'a, 'f> {
    pub(super) fn new(
        set: &'a MachineSet,
        settings: &'f Settings,
        facts: &'f Facts<'a, 'f>,
    ) -> Result<Self, InvalidSet> {
        let (replicas, selector) = (set.replicas()?, set.selector()?);
        let is_selected =
            |it: &Member| selector.matches(candidate::with_all_labels(&it.machine).labels());
        let is_hooked = |it: &Member| hooks::holder(&it.machine) == Some(facts.name);
        let members = (facts.machines.iter())
            .filter(|it| it.machine.is_controlled_by(set) && is_selected(it))
            .sorted_by_key(|it| (it.is_ready(), it.is_available(set, facts.now), it.created()))
            .collect_vec();
        let candidates = facts.candidates().collect_vec();
        let staying = (members.iter()).filter(|it| !it.machine.is_deleting() || is_hooked(it));
        let template = fleet::template_fingerprint(set);
        let mut groups = Self {
            facts,
            set,
            settings,
            replicas,
            template,
            refusal: rebuilding::refused_request(set, &members, template),
            node_metadata: NodeMetadata::of(set, &[&members[..], &candidates].concat()),
            is_outage: is_outage(staying.copied()),
            proved: Vec::new(),
            pending: Vec::new(),
            updates: Vec::new(),
            unapplied: Vec::new(),
            candidates: Vec::new(),
            unfit: Vec::new(),
            held: Vec::new(),
            leaving: Vec::new(),
        };

        let has_surplus = members
            .iter()
            .filter(|it| !it.machine.is_deleting())
            .count()
            > replicas;
        let unswapped: HashSet<_> = candidates.iter().map(|it| it.name()).collect();
        for it in members {
            let successor = candidate::successor(&it.machine);
            let is_swapped = has_surplus && successor.is_some_and(|name| !unswapped.contains(name));
            let may_serve = !groups.is_down(it) || groups.is_outage && !it.has_failed();
            match it.machine.is_deleting() {
                true if is_hooked(it) && may_serve => groups.held.push(it),
                false if !is_swapped => groups.add_member(it),
                _ => groups.leaving.push(it),
            }
        }
        for it in candidates {
            let group = if it.machine.is_deleting() {
                &mut groups.leaving
            } else if !is_selected(it) || groups.method(it) > Some(Method::InPlace) {
                &mut groups.unfit
            } else {
                &mut groups.candidates
            };
            group.push(it);
        }
        (groups.candidates).sort_by_key(|it| (!it.is_ready(), it.is_pending(), it.created()));
        (groups.held).sort_by_key(|it| (it.is_ready(), it.machine.deleted_at()));
        Ok(groups)
    }

    fn add_member(&mut self, member: &'a Member) {
        let expires_at = self.settings.expires_at(member);
        let has_expired = expires_at.is_some_and(|time| time <= self.facts.now)
            && !(self.facts.is_malformed)(member);
        let strategy = self.settings.strategy;
        let age = has_expired.then(|| Change::new(strategy.for_new_disk(), MAX_AGE_ANNOTATION));
        let mut change = Change::sum(self.change(member).into_iter().chain(age));
        let mut refusal = None;
        if let Some(it) = change.as_mut().filter(|it| it.method == Method::Rebuild) {
            refusal = rebuilding::refusal(self, member);
            if refusal.is_some() {
                it.method = Method::Replace;
            }
        }
        let is_out_of_reach =
            |it: &mut Change| strategy == Strategy::InPlaceOnly && it.method > Method::InPlace;
        if let Some(whole) = change.take_if(is_out_of_reach) {
            change = whole.in_place_part().filter(|_| !self.is_edited(member));
            self.unapplied.push(Update {
                member,
                change: whole,
                refusal: None,
            });
        }
        // Nothing is applied to a failed Machine any more.
        match change.filter(|it| it.method > Method::InPlace || !member.has_failed()) {
            Some(change) => self.updates.push(Update {
                member,
                change,
                refusal,
            }),
            None if self.is_proved(member) => self.proved.push(member),
            None => self.pending.push(member),
        }
    }

    fn change(&self, member: &'a Member) -> Option<Change> {
        // What cannot be read cannot be found outdated.
        if (self.facts.is_malformed)(member) {
            return None;
        }
        let machine = &*member.machine;
        let of_spec = (self.facts.compare)(machine);
        let change = between(machine, self.set, of_spec, &self.node_metadata)?;
        (change.method > Method::InPlace || !self.is_edited(member)).then_some(change)
    }

    /// Admission may undo an edit, and repeating it would never end.
    fn is_edited(&self, member: &Member) -> bool {
        let generation = member.machine.metadata.generation;
        (self.edit(member)).is_some_and(|it| generation <= Some(it.generation))
    }

    pub(super) fn method(&self, member: &'a Member) -> Option<Method> {
        self.change(member).map(|it| it.method)
    }

    /// The edit that brought it the present template.
    pub(super) fn edit(&self, member: &Member) -> Option<Edit> {
        Edit::of(&member.machine).filter(|it| it.template == self.template)
    }

    pub(super) fn to_update(&self, method: Method) -> impl Iterator<Item = &'a Member> {
        let updates = self
            .updates
            .iter()
            .filter(move |it| it.change.method == method);
        updates.map(|it| it.member)
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &'a Member> {
        let fitting = self.proved.iter().chain(&self.pending).copied();
        fitting.chain(self.updates.iter().map(|it| it.member))
    }

    /// When it has been available for long enough, by what the cloud and the Node last said about
    /// its present spec.
    pub(super) fn proved_at(&self, member: &Member) -> Option<Timestamp> {
        let machine = &*member.machine;
        if is_being_rebuilt(member) {
            return None;
        }
        let is_complete = match machine.condition(INSTANCE_READY) {
            Some(ready) => ready.is_true(),
            // Another provider gives no such condition.
            None => machine.server_status().is_none(),
        };
        let stable_at = match Edit::of(machine) {
            Some(edit) if !edit.applied => return None,
            // An edit has taken effect when the server is complete again.
            Some(edit) => {
                let since = member.server_changed().unwrap_or(edit.at).max(edit.at);
                let grace = edit.risky.then_some(self.facts.node_grace);
                after(since, self.min_ready().max(grace.unwrap_or_default()))
            }
            None => Timestamp::MIN,
        };
        let available_at = member.available_at(self.set)?;
        (is_complete && node_metadata::is_on_node(member)).then_some(available_at.max(stable_at))
    }

    pub(super) fn is_proved(&self, member: &Member) -> bool {
        (self.proved_at(member)).is_some_and(|time| time <= self.facts.now)
    }

    pub(super) fn is_available(&self, member: &Member) -> bool {
        member.is_available(self.set, self.facts.now) && !is_being_rebuilt(member)
    }

    pub(super) fn down_at(&self, member: &Member) -> Option<Timestamp> {
        member.down_at(self.facts.node_grace, self.facts.started)
    }

    pub(super) fn is_down(&self, member: &Member) -> bool {
        (self.down_at(member)).is_some_and(|time| time <= self.facts.now)
    }

    /// When its boot, its edit, its recovery or its deletion has taken too long. The wait for a
    /// predecessor does not count.
    pub(super) fn overdue_at(&self, member: &Member) -> Option<Timestamp> {
        let machine = &*member.machine;
        if let Some(deleted_at) = machine.deleted_at() {
            return Some(after(deleted_at, self.facts.timeout));
        }
        let rebuild = Record::of(machine).rebuild;
        if let Some(draining) = rebuild.filter(|it| !it.stage.is_committed()) {
            return Some(after(draining.began, self.facts.timeout));
        }
        let ready = machine.condition(INSTANCE_READY);
        if ready.is_some_and(|it| it.has_reason(&Reason::WaitingForPredecessor.name())) {
            return None;
        }
        let began = if machine.node_name().is_some() && !candidate::is_candidate(machine) {
            Some(member.last_changed())
        } else if waits(member) {
            ProviderStatus::server_first_seen(machine).or(member.server_changed())
        } else {
            None
        };
        let edited_at = self.edit(member).map_or(Timestamp::MIN, |it| it.at);
        let earliest = edited_at.max(rebuild::installed_at(member));
        Some(self.proof_due_at(began.unwrap_or(earliest).max(earliest)))
    }

    fn proof_due_at(&self, began: Timestamp) -> Timestamp {
        after(after(began, self.min_ready()), self.facts.timeout)
    }

    pub(super) fn is_overdue(&self, member: &Member) -> bool {
        (self.overdue_at(member)).is_some_and(|time| time <= self.facts.now)
    }

    /// Whether its last edit may be why it is not proved. Trouble that began long after is not.
    pub(super) fn may_be_broken_by_edit(&self, member: &Member) -> bool {
        let edit = Edit::of(&member.machine).filter(|it| it.watched);
        edit.is_some_and(|it| member.last_changed() < self.proof_due_at(it.at))
            && !self.is_proved(member)
    }

    /// Whether further edits wait for this pending member. Until the template is proved, they also
    /// wait for one that was made from it, which may stand in for the first to be edited.
    pub(super) fn holds_edits_back(&self, member: &'a Member) -> bool {
        match self.edit(member) {
            Some(edit) => edit.watched,
            None => {
                self.proved.is_empty()
                    && self.method(member).is_none()
                    && !(self.facts.is_malformed)(member)
            }
        }
    }

    /// How many members the set has yet to create.
    pub(super) fn missing(&self) -> usize {
        self.replicas.saturating_sub(self.members().count())
    }

    /// Until when a swap is put off. If an autoscaler is removing the old Machine, a swap would make
    /// two too many, with only one marked.
    pub(super) fn swap_held_until(&self, pair: Pair<'_>) -> Option<Timestamp> {
        let proved_at = self.proved_at(pair.candidate).unwrap_or(Timestamp::MIN);
        let end = after(
            proved_at.max(pair.candidate.last_changed()),
            SCALE_DOWN_WAIT,
        );
        let is_marked = candidate::has_foreign_mark(&pair.old.machine) && end > self.facts.now;
        is_marked.then_some(end).max(self.scale_down_ends(pair.old))
    }

    /// Until when an autoscaler that has tainted the Node is given to remove its Machine.
    pub(super) fn scale_down_ends(&self, member: &Member) -> Option<Timestamp> {
        let mut taints = node::taints(member.node.as_deref()?).iter();
        let since = taints
            .find(|it| it.key == SCALE_DOWN_TAINT)?
            .value
            .as_ref()?;
        let since = Timestamp::from_second(since.parse().ok()?).ok()?;
        let (now, timeout) = (self.facts.now, self.facts.timeout);
        // A kubelet may register its Node with any taint.
        let end = after(since, timeout);
        (now < end && since < after(now, timeout)).then_some(end)
    }

    fn min_ready(&self) -> Duration {
        Duration::from_secs(self.set.spec.min_ready_seconds.try_into().unwrap_or(0))
    }

    /// A paused Machine is in other hands, and is waited for.
    pub(super) fn may_touch(&self, member: &Member) -> bool {
        let paused = member.machine.condition(condition::PAUSED);
        !paused.is_some_and(Condition::is_true) && !(self.facts.is_malformed)(member)
    }

    /// The held Machines without which the set would be below its size.
    pub(super) fn still_needed(&self) -> &[&'a Member] {
        // The set is about to delete its surplus, which may be serving.
        if self.members().count() > self.replicas {
            return &self.held;
        }
        let serving = self.members().filter(|it| self.is_available(it)).count();
        let shortfall = self.replicas.saturating_sub(serving);
        let (_, needed) = self
            .held
            .split_at(self.held.len().saturating_sub(shortfall));
        needed
    }

    /// A candidate whose predecessor needs it no more gets another, rather than being wasted.
    pub(super) fn pairing(&self) -> Pairing<'a> {
        let outdated = || {
            self.to_update(Method::Replace)
                .filter(|it| self.may_touch(it))
                .sorted_by_key(|it| {
                    candidate::has_foreign_mark(&it.machine) || self.scale_down_ends(it).is_some()
                })
        };
        let mut free: HashMap<_, _> = outdated().map(|it| (it.name(), it)).collect();
        let own = (self.candidates.iter())
            .map(|it| free.remove(candidate::predecessor(&it.machine)?))
            .collect_vec();
        let mut unpaired = outdated().filter(|it| free.contains_key(it.name()));
        let (mut pairs, mut spare) = (Vec::new(), Vec::new());
        for (&candidate, own) in self.candidates.iter().zip(own) {
            let old = match own {
                None if !waits(candidate) => unpaired.next(),
                own => own,
            };
            match old {
                Some(old) => pairs.push(Pair { candidate, old }),
                None => spare.push(candidate),
            }
        }
        Pairing {
            pairs,
            unpaired: unpaired.collect(),
            spare,
        }
    }

    /// The servers that the set has, or is about to have, beyond `replicas`.
    pub(super) fn extra_servers(&self) -> usize {
        let leaving: BTreeSet<_> = self.leaving.iter().map(|it| it.name()).collect();
        let awaited = (self.pending.iter()).filter_map(|it| candidate::awaited(&it.machine));
        let without_server = awaited.filter(|name| leaving.contains(name)).count();
        let candidates = self.candidates.iter().chain(&self.unfit);
        let extra = self.members().count().saturating_sub(self.replicas)
            + candidates.filter(|it| !waits(it)).count()
            + self.held.len()
            + self.leaving.len();
        extra.saturating_sub(without_server)
    }
}

/// How a Machine differs from its set's template, given how its provider spec does.
pub(super) fn between(
    machine: &Machine,
    set: &MachineSet,
    of_spec: Option<Change>,
    node_metadata: &NodeMetadata,
) -> Option<Change> {
    let revision = (machine.annotations().get(REVISION_ANNOTATION) != set.revision()).then(|| {
        Change::new(
            Strategy::of(set).for_new_disk(),
            format!("the annotation {REVISION_ANNOTATION}"),
        )
    });
    let of_node = node_metadata.change(&machine.spec, &set.spec.template.spec);
    Change::sum([revision, of_spec, of_node].into_iter().flatten())
}

/// Whether it was made to get its server only after its predecessor has gone.
pub(super) fn waits(member: &Member) -> bool {
    candidate::awaited(&member.machine).is_some()
}

pub(super) fn is_being_rebuilt(member: &Member) -> bool {
    rebuild::stage(&member.machine).is_some()
}

fn is_outage<'a>(machines: impl Iterator<Item = &'a Member>) -> bool {
    let joined = machines.filter(|it| it.machine.node_name().is_some() && !it.has_failed());
    let joined = joined.filter(|it| !is_being_rebuilt(it));
    let (ready, down): (Vec<_>, Vec<_>) = joined.partition(|it| it.is_ready());
    down.len() > ready.len().max(1)
}
