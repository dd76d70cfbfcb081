//! From the stores' objects to a [`Pool`], adoptions included. No I/O.

use std::collections::HashMap;
use std::sync::Arc;

use api::condition::INVALID_CONFIGURATION;
use api::{MachineSet, NodePool};
use cloud::{Event, Problem, Wait};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::catalog::Catalog;
use super::decide::{Facts, Notice};
use super::policy::Policy;
use super::pool::{Pool, Set};
use super::record::Record;
use super::sets::{
    asks_for_adoption, claim, follow, is_controlled_by, offering_to_adopt, template_fingerprint,
};
use super::stage::{PoolMachine, Stage, Startup};
use super::validate::{cloud_of, validate};
use crate::fleet::{self, Member};
use crate::node;
use crate::runtime::Key;

/// Why nothing can be decided for a pool.
pub(super) enum Inactive {
    /// The cloud has yet to answer for its present spec.
    Loading,
    /// The reason and the message of its condition.
    Stuck(String, String),
}

/// Lists that every pool looks into.
pub(super) struct Observer<'a> {
    facts: &'a Facts,
    by_set: HashMap<Key, Vec<Member>>,
    by_server: HashMap<&'a str, &'a Arc<Node>>,
}

impl<'a> Observer<'a> {
    pub(super) fn new(facts: &'a Facts) -> Self {
        let members = facts.members.iter();
        let nodes = facts.nodes.iter();
        Self {
            facts,
            by_set: (members.filter_map(|it| Some((fleet::set_of(&it.machine)?, it.clone()))))
                .into_group_map(),
            by_server: nodes
                .filter_map(|it| Some((node::server_id(it)?, it)))
                .collect(),
        }
    }

    pub(super) fn pool(
        &self,
        object: &Arc<NodePool>,
        notices: &mut Vec<Notice>,
    ) -> Result<Pool, Inactive> {
        let invalid = |problems| {
            let message = Problem::summarize(problems).message;
            Inactive::Stuck(INVALID_CONFIGURATION.to_owned(), message)
        };
        let errors = validate(object, &self.facts.providers).errors;
        if !errors.is_empty() {
            return Err(invalid(errors));
        }
        let policy = Policy::of(&object.spec).map_err(invalid)?;
        let reading = self.facts.readings.get(&Key::of(&**object));
        let reading = reading
            .filter(|it| it.is_for(object))
            .ok_or(Inactive::Loading)?;
        let catalog = match (&reading.catalog, &reading.error) {
            (Some(catalog), _) => catalog.clone(),
            (None, Some(error)) => {
                let Wait {
                    reason, message, ..
                } = error.clone().into();
                return Err(Inactive::Stuck(reason.name(), message));
            }
            (None, None) => return Err(Inactive::Loading),
        };
        let sets = (self.facts.sets.iter())
            .filter_map(|stored| self.set(object, &catalog, stored, notices))
            .collect();
        let mut pool = Pool::new(object.clone(), policy, catalog, sets);
        pool.counted = reading.counted.clone();
        pool.outage.clone_from(&reading.error);
        for set in &mut pool.sets {
            let key = Key::of(&set.wanted);
            set.is_name_taken =
                set.stored.is_none() && self.facts.sets.iter().any(|it| Key::of(&**it) == key);
            self.add_machines(object, set);
        }
        Ok(pool)
    }

    fn set(
        &self,
        pool: &NodePool,
        catalog: &Catalog,
        stored: &Arc<MachineSet>,
        notices: &mut Vec<Notice>,
    ) -> Option<Set> {
        let is_own = is_controlled_by(stored, pool);
        if !is_own && !asks_for_adoption(stored, pool) {
            return None;
        }
        // One with a record of this template was the pool's, and may have lost its owner in a restore.
        let is_known =
            |it: &Record| is_own || it.template == template_fingerprint(pool, it.zone.as_deref());
        let offering = match Record::of(stored).filter(is_known) {
            Some(_) => catalog.offering_of(stored),
            None => {
                let (provider, ..) = cloud_of(pool, &self.facts.providers).ok()?;
                let members = self.members(stored);
                let found = offering_to_adopt(pool, catalog, provider, stored, members);
                let refuse = |why: &String| {
                    let (pool_name, name) = (pool.name_any(), stored.name_any());
                    let message =
                        format!("NodePool {pool_name} does not adopt MachineSet {name}: {why}");
                    let event = Event::warning("NotAdopted", message);
                    notices.push(Notice::about(&**stored, event));
                };
                Some(found.inspect_err(refuse).ok()?)
            }
        };
        let mut wanted = (**stored).clone();
        match offering {
            Some(offering) => follow(pool, offering, &mut wanted),
            None => claim(pool, &mut wanted),
        }
        let mut set = Set::new(pool, offering, Some(stored.clone()), wanted);
        if !is_own {
            let message = format!("Adopted MachineSet {} as {}", stored.name_any(), set.id);
            set.events.push(Event::normal("Adopted", message));
        }
        Some(set)
    }

    fn members(&self, set: &MachineSet) -> &[Member] {
        self.by_set.get(&Key::of(set)).map_or(&[], Vec::as_slice)
    }

    fn add_machines(&self, pool: &NodePool, set: &mut Set) {
        let startup = Startup {
            taints: &pool.spec.startup_taints,
            offering: set.offering.as_ref(),
            timeout: self.facts.timing.node_startup_timeout,
            now: self.facts.now,
        };
        if set.wanted.is_deleting() {
            set.replicas = 0;
        }
        for member in self.members(&set.wanted) {
            let unlinked = member
                .machine
                .server_id()
                .and_then(|id| self.by_server.get(id));
            let mut machine = PoolMachine::new(member.clone(), unlinked.copied().cloned(), startup);
            // Those of a deleted set count until the garbage collector has removed them.
            let has_set = machine.is_candidate || member.machine.is_controlled_by(&set.wanted);
            if !has_set || set.wanted.is_deleting() {
                machine.stage = Stage::Departing;
            }
            set.machines.push(machine);
        }
        set.shrink_to_marks();
    }
}
