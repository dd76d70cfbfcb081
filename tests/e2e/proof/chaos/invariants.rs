//! What must hold at every moment of a schedule.

use std::collections::{HashMap, HashSet};

use testbed::{Call, Json, Mark, Request, State, Value};

use super::schedule::{Event, MAX_REPLICAS};
use super::swaps::Swaps;
use super::{Run, rebuilds};
use crate::proof::{field, launches};

/// What has been asked of the set, and done to it.
#[derive(Default)]
pub(super) struct History {
    /// The Machines at the last look, by UID.
    seen: HashMap<String, Value>,
    /// How many Machines the set has been asked to give up, and has not yet.
    pub scaled_down: usize,
    /// The names of those that a user deleted, or whose Node met the health check's condition.
    may_go: HashSet<String>,
    /// By a Machine's name, how many of its servers went by no fault of the operator's.
    replaced: HashMap<String, usize>,
    /// The UIDs of Machines that a restore brought back after their deletion had begun.
    revived: HashSet<String>,
    /// The UIDs of Machines that a restore left without a record. They can leave orphans.
    unrecorded: HashSet<String>,
    /// The names of Machines that a restore left without a Node.
    unjoined: HashSet<String>,
}

impl History {
    pub(super) fn may_go(&mut self, name: &str) {
        self.may_go.insert(name.to_owned());
    }

    pub(super) fn destroyed(&mut self, name: &str) {
        self.may_go(name);
        *self.replaced.entry(name.to_owned()).or_default() += 1;
    }

    pub(super) fn replaced(&self, name: &str) -> usize {
        self.replaced.get(name).copied().unwrap_or_default()
    }

    fn check_machine(&self, machine: &Value, deletions: &[Request], duplicates: &[Request]) {
        let (name, provider_id) = (machine.name(), machine.text("/spec/providerID"));
        let before = self
            .seen
            .get(uid(machine))
            .map_or("", |it| it.text("/spec/providerID"));
        assert!(
            before.is_empty() || before == provider_id,
            "the providerID of {name} changed"
        );
        if machine.is_deleting() || self.revived.contains(uid(machine)) {
            return;
        }
        // A duplicated create leaves its server in error, and only a true list shows why.
        let is_spoilt = duplicates
            .iter()
            .any(|it| it.json().text("/server/name") == name);
        assert!(
            machine.phase() != "Failed" || self.replaced(name) > 0 || is_spoilt,
            "{name} failed without cause"
        );
        let mut deleted = deletions.iter().filter_map(|it| it.target.as_ref());
        assert!(
            !deleted.any(|id| provider_id.ends_with(id)),
            "the server of {name} was deleted under it"
        );
    }

    /// No member with a ready Node goes unless a user, a swap or the health check asked for it.
    fn check_going(&mut self, before: &Value, swaps: &Swaps) {
        let serves = before.phase() == "Running" && is_member(before);
        let is_asked_for = self.may_go.contains(before.name())
            || self.revived.contains(uid(before))
            || swaps.has_marked(before.name());
        if serves && !is_asked_for {
            assert!(self.scaled_down > 0, "{} went unasked", before.name());
            self.scaled_down -= 1;
        }
    }

    /// From the proxy's log, so that no second server slips through between two looks.
    fn check_launches(&self, launches: &[Request], duplicates: &[Request]) {
        let mut servers = HashMap::new();
        for create in launches {
            let name = field(create, "/server/name", "name");
            let mark = field(create, "/server/metadata/machinewright-mark", "displayname");
            let uid = Mark::ending(&mark).unwrap().uid;
            // Both servers of a duplicated create may be unfit.
            let is_its = |it: &&Request| field(it, "/server/name", "name") == name;
            let allowed = 1
                + self.replaced(&name)
                + usize::from(self.revived.contains(&uid))
                + duplicates.iter().filter(is_its).count();
            let count = servers.entry(uid).or_insert(0);
            *count += usize::from(!create.is_duplicate);
            assert!(*count <= allowed, "a second server was made for {name}");
        }
    }
}

fn is_member(machine: &Value) -> bool {
    !machine.is_deleting() && machine.text("/metadata/ownerReferences/0/kind") == "MachineSet"
}

fn uid(machine: &Value) -> &str {
    machine.text("/metadata/uid")
}

impl Run<'_> {
    /// Returns the Machines.
    pub(super) async fn check(&self) -> Vec<Value> {
        let deletions = self.bed.proxy.requests(Call::DeleteServer);
        let machines = self.set.machines().await;
        let mut swaps = Swaps::of(self.bed);
        swaps.forget_joins(&self.history.borrow().unjoined);
        let members = (machines.iter()).filter(|it| is_member(it) && !swaps.has_marked(it.name()));
        assert!(members.count() <= MAX_REPLICAS, "the set overshot");
        let mut duplicates = self.bed.proxy.requests(Call::CreateServer);
        duplicates.retain(|it| it.is_duplicate);

        let departed = {
            let mut history = self.history.borrow_mut();
            // A restore takes successors away without a trace.
            let may_go = |name: &str| self.has_restored() || history.may_go.contains(name);
            swaps.check(self.schedule.max_unavailable, may_go);
            rebuilds::check(self.bed, self.schedule.max_unavailable, may_go);
            history.check_launches(&launches(self.bed), &duplicates);
            machines
                .iter()
                .for_each(|it| history.check_machine(it, &deletions, &duplicates));
            let now = machines.iter().map(|it| (uid(it).to_owned(), it.clone()));
            let mut before = std::mem::replace(&mut history.seen, now.collect());
            for (uid, machine) in &before {
                if history.seen.get(uid).is_none_or(Json::is_deleting) {
                    history.check_going(machine, &swaps);
                }
            }
            before.retain(|uid, _| {
                !history.seen.contains_key(uid) && !history.unrecorded.contains(uid)
            });
            before
        };
        if !departed.is_empty() {
            // The cloud is listed after the Machines, so what shows has outlasted a finalizer.
            let servers = self.bed.cloud.servers().await;
            let was_denied = self
                .schedule
                .has(|it| matches!(it, Event::NoServers | Event::NotFound));
            for resource in self.bed.cloud.resources().await {
                let is_gone = |mark: &Mark| departed.contains_key(&mark.uid);
                // A stated limit: a build that failed without a port has no second witness.
                let has_no_witness = servers.iter().any(|it| {
                    it.id == resource.id && it.state == State::Error && it.addresses.is_empty()
                });
                if was_denied && has_no_witness && resource.mark.as_ref().is_some_and(is_gone) {
                    println!("left as an orphan: server {}", resource.name);
                    self.bed.destroy(&resource.id).await;
                    continue;
                }
                assert!(
                    !resource.mark.as_ref().is_some_and(is_gone),
                    "{resource:?} outlasted its Machine"
                );
            }
        }
        machines
    }

    /// `before` are the Machines just before the restore.
    pub(super) async fn note_restore(&self, before: &[Value]) {
        let restored = self.set.machines().await;
        let deletions = self.bed.proxy.requests(Call::DeleteServer);
        let mut history = self.history.borrow_mut();
        history.seen.clear();
        // The number of replicas goes back too.
        history.scaled_down += MAX_REPLICAS;
        for machine in &restored {
            let is_deleted = |it: &Value| {
                let mut deleted = deletions.iter().filter_map(|it| it.target.as_ref());
                it.is_deleting() || deleted.any(|id| it.to_string().contains(id))
            };
            if before
                .iter()
                .find(|it| uid(it) == uid(machine))
                .is_none_or(is_deleted)
            {
                history.revived.insert(uid(machine).to_owned());
            }
            if machine["status"]["nodeRef"].is_null() {
                history.unjoined.insert(machine.name().to_owned());
            }
            if machine["status"]["providerStatus"]["record"].is_null() {
                history.unrecorded.insert(uid(machine).to_owned());
            }
        }
    }
}
