//! What the cloud offers: zones, projects, templates, offerings, networks, key pairs and groups.

use serde_json::{Value, json};

use super::refusal::{Refusal, Reply};
use super::request::Params;
use super::state::{State, Vm, new_id};

pub(super) const ACCOUNT: &str = "machinewright";
pub(super) const DOMAIN: &str = "domain-1";

pub(super) struct Entry {
    /// The key that holds such entries in a list.
    pub item: &'static str,
    pub id: String,
    pub name: String,
    /// Further fields. Without `zoneid` or `projectid`, the entry is in every zone or project.
    pub fields: Value,
}

impl Entry {
    pub(super) fn new(item: &'static str, name: &str, fields: Value) -> Self {
        Self {
            item,
            id: new_id(),
            name: name.into(),
            fields,
        }
    }

    pub(super) fn number(&self, field: &str) -> Option<u64> {
        self.fields.get(field)?.as_u64()
    }

    pub(super) fn is(&self, field: &str) -> bool {
        self.fields.get(field) == Some(&Value::Bool(true))
    }

    pub(super) fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field)?.as_str()
    }

    fn row(&self) -> Value {
        let mut row = self.fields.as_object().cloned().unwrap_or_default();
        row.insert("id".into(), json!(self.id));
        row.insert("name".into(), json!(self.name));
        row.into()
    }
}

pub(super) fn seed() -> Vec<Entry> {
    let zone = |name| {
        let fields = json!({"allocationstate": "Enabled", "networktype": "Advanced", "securitygroupsenabled": true});
        Entry::new("zone", name, fields)
    };
    let template = |name, ready| {
        Entry::new(
            "template",
            name,
            json!({"isready": ready, "size": 8_u64 << 30, "arch": "x86_64"}),
        )
    };
    let offering = |name, cpus, memory| {
        let fields =
            json!({"cpunumber": cpus, "cpuspeed": 1000, "memory": memory, "iscustomized": false});
        Entry::new("serviceoffering", name, fields)
    };
    let network = |name, cidr, services: &[&str]| {
        let services: Vec<_> = services.iter().map(|name| json!({"name": name})).collect();
        Entry::new(
            "network",
            name,
            json!({"type": "Shared", "cidr": cidr, "service": services}),
        )
    };
    vec![
        Entry::new(
            "account",
            ACCOUNT,
            json!({"state": "enabled", "domainid": DOMAIN}),
        ),
        zone("zone-a"),
        zone("zone-b"),
        Entry::new("project", "kubernetes", json!({"state": "Active"})),
        Entry::new("project", "other", json!({"state": "Active"})),
        template("ubuntu-24.04", true),
        template("flatcar", true),
        template("downloading", false),
        offering("small", 1, 2048),
        offering("medium", 2, 4096),
        offering("Large Instance", 4, 8192),
        Entry::new("serviceoffering", "custom", json!({"iscustomized": true})),
        Entry::new(
            "diskoffering",
            "20GB",
            json!({"disksize": 20, "iscustomized": false}),
        ),
        Entry::new(
            "diskoffering",
            "custom",
            json!({"disksize": 0, "iscustomized": true}),
        ),
        network("nodes", "10.1.0.0/16", &["Dhcp", "UserData"]),
        network("storage", "10.2.0.0/16", &["Dhcp"]),
        Entry::new(
            "network",
            "layer-2",
            json!({"type": "L2", "service": [{"name": "UserData"}]}),
        ),
        Entry::new("sshkeypair", "admin", json!({})),
        Entry::new(
            "affinitygroup",
            "spread",
            json!({"type": "host anti-affinity"}),
        ),
        Entry::new("securitygroup", "workers", json!({})),
    ]
}

impl State {
    /// The entry that an ID in `parameter` stands for.
    pub(super) fn entry(&self, item: &str, parameter: &str, id: &str) -> Reply<&Entry> {
        (self.catalog.iter())
            .find(|entry| entry.item == item && entry.id == id)
            .ok_or_else(|| Refusal::unknown_id(parameter, id))
    }

    pub(super) fn named(&self, item: &str, name: &str) -> Option<&Entry> {
        self.catalog
            .iter()
            .find(|entry| entry.item == item && entry.name == name)
    }

    /// Tells whether a resource of the given project falls within the call's `projectid`.
    pub(super) fn scope<'a>(
        &self,
        params: &'a Params,
    ) -> Reply<impl Fn(Option<&str>) -> bool + use<'a>> {
        let asked = params.get("projectid");
        if let Some(id) = asked.filter(|id| *id != "-1") {
            self.entry("project", "projectid", id)?;
        }
        Ok(move |owner: Option<&str>| match asked {
            Some("-1") => owner.is_some(),
            _ => owner == asked,
        })
    }

    pub(super) fn list_catalog(&self, item: &str, params: &Params) -> Reply {
        if item == "template" {
            params.required("templatefilter")?;
        }
        let in_scope = self.scope(params)?;
        let zone = params.get("zoneid");
        zone.map(|id| self.entry("zone", "zoneid", id))
            .transpose()?;
        let id = params.get("id");
        id.map(|id| self.entry(item, "id", id)).transpose()?;
        // Networks learnt the `name` filter late, and an unknown parameter is ignored.
        let name = params.get("name").filter(|_| item != "network");

        let rows = (self.catalog.iter())
            .filter(|entry| entry.item == item && id.is_none_or(|id| id == entry.id))
            .filter(|entry| name.is_none_or(|name| name.eq_ignore_ascii_case(&entry.name)))
            .filter(|entry| {
                entry
                    .text("projectid")
                    .is_none_or(|owner| in_scope(Some(owner)))
            })
            .filter(|entry| {
                entry
                    .text("zoneid")
                    .zip(zone)
                    .is_none_or(|(has, asked)| has == asked)
            })
            .map(|entry| self.row_with_limit(entry));
        params.page(item, rows.collect(), self.settings.page_size)
    }

    fn row_with_limit(&self, entry: &Entry) -> Value {
        let mut row = entry.row();
        if let (Some(limit), "project", Some(fields)) =
            (self.settings.vm_limit, entry.item, row.as_object_mut())
        {
            let is_its = |vm: &&Vm| vm.is_present() && vm.project_id.as_ref() == Some(&entry.id);
            fields.insert("vmlimit".into(), json!(limit.to_string()));
            fields.insert(
                "vmtotal".into(),
                json!(self.vms.iter().filter(is_its).count()),
            );
        }
        row
    }
}
