//! The whole state, its clock and its quotas.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::cinder::Cinder;
use super::document::{Document, keys};
use super::glance::Glance;
use super::http::{Answer, Request, reply, require};
use super::keystone::Keystone;
use super::neutron::Neutron;
use super::nova::{Nova, Zone};
use super::octavia::Octavia;
use super::{LoggedRequest, Options};

type Event = Box<dyn FnOnce(&mut Cloud) + Send>;

#[derive(Default)]
pub(super) struct Cloud {
    pub options: Options,
    /// The time of the request or event in hand.
    pub now: Timestamp,
    pub log: Vec<LoggedRequest>,
    pub keystone: Keystone,
    pub nova: Nova,
    pub neutron: Neutron,
    pub glance: Glance,
    pub cinder: Cinder,
    pub octavia: Octavia,
    pub quotas: Quotas,
    agenda: BTreeMap<Timestamp, Vec<Event>>,
}

impl Cloud {
    /// Runs the events that are due, each at its own time, and sets the clock.
    pub(super) fn catch_up(&mut self) {
        let now = Timestamp::now();
        while let Some(entry) = self
            .agenda
            .first_entry()
            .filter(|entry| *entry.key() <= now)
        {
            let (due, events) = entry.remove_entry();
            self.now = due;
            events.into_iter().for_each(|event| event(self));
        }
        self.now = now;
    }

    pub(super) fn after(
        &mut self,
        delay: Duration,
        event: impl FnOnce(&mut Self) + Send + 'static,
    ) {
        self.agenda
            .entry(self.time_in(delay))
            .or_default()
            .push(Box::new(event));
    }

    pub(super) fn time_in(&self, delay: Duration) -> Timestamp {
        self.now.checked_add(delay).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn page_size(&self, usual: usize) -> usize {
        self.options.page_size.unwrap_or(usual)
    }

    pub(super) fn add_zone(&mut self, name: &str, hosts: usize) {
        let hosts = (1..=hosts)
            .map(|number| format!("{name}-{number}"))
            .collect();
        self.nova.zones.insert(
            name.to_owned(),
            Zone {
                hosts,
                capacity: None,
            },
        );
        self.cinder.zones.insert(name.to_owned());
    }
}

/// Limits by project and resource, whose names are unique across services. -1 is unlimited.
#[derive(Default)]
pub(super) struct Quotas(HashMap<(String, String), i64>);

impl Quotas {
    pub(super) fn limit(&self, project: &str, resource: &str) -> i64 {
        let usual = match resource {
            "instances"
            | "server_groups"
            | "server_group_members"
            | "volumes"
            | "snapshots"
            | "router"
            | "security_group" => 10,
            "cores" => 20,
            "floatingip" => 50,
            "network" | "subnet" => 100,
            "metadata_items" => 128,
            "port" => 500,
            "gigabytes" => 1000,
            "ram" => 51_200,
            _ => -1,
        };
        self.0
            .get(&(project.to_owned(), resource.to_owned()))
            .copied()
            .unwrap_or(usual)
    }

    pub(super) fn allows(&self, project: &str, resource: &str, total: i64) -> bool {
        let limit = self.limit(project, resource);
        limit < 0 || total <= limit
    }

    pub(super) fn set(&mut self, project: &str, limits: &Value) {
        for resource in keys(limits) {
            if let Some(limit) = limits.number(resource) {
                self.0
                    .insert((project.to_owned(), resource.to_owned()), limit);
            }
        }
    }

    /// Serves the GET and PUT of a project's limits, which every service wraps in its own `key`.
    pub(super) fn serve(
        &mut self,
        request: &Request,
        project: &str,
        key: &str,
        resources: &[&str],
    ) -> Answer {
        let reading = request.method == "GET";
        let allowed = request.caller.admin || (reading && request.caller.project == project);
        require!(
            allowed,
            403,
            PolicyNotAuthorized,
            "Policy doesn't allow this to be performed."
        );
        if !reading {
            self.set(project, request.payload(key)?);
        }
        let limits = resources
            .iter()
            .map(|&resource| (resource, self.limit(project, resource)));
        reply(200, json!({key: Value::from_iter(limits)}))
    }
}

/// How many items there are, in the unit of quotas.
pub(super) fn count<T>(items: impl Iterator<Item = T>) -> i64 {
    items.map(|_| 1).sum()
}
