//! Server groups. Their names may repeat, and no filter finds them.

use serde_json::{Value, json};

use super::server::Server;
use super::{Nova, schema};
use crate::openstack::cloud::{Cloud, count};
use crate::openstack::document::{Document, given_or_new_id};
use crate::openstack::http::{Answer, Refusal, Request, empty, reply, require};
use crate::openstack::keystone::Caller;

pub(super) struct Group {
    id: String,
    name: String,
    pub project: String,
    pub policy: String,
    /// Lists show the oldest first.
    rank: usize,
}

impl Nova {
    pub(in crate::openstack) fn add_group(
        &mut self,
        owner: &Caller,
        fields: &Value,
        policy: &str,
    ) -> String {
        let id = given_or_new_id(fields);
        let group = Group {
            id: id.clone(),
            name: fields.text("name").to_owned(),
            project: owner.project.clone(),
            policy: policy.to_owned(),
            rank: self
                .groups
                .values()
                .map(|group| group.rank + 1)
                .max()
                .unwrap_or_default(),
        };
        self.groups.insert(id.clone(), group);
        id
    }

    pub(super) fn groups_of(&self, project: &str) -> impl Iterator<Item = &Group> {
        self.groups
            .values()
            .filter(move |group| group.project == project)
    }

    pub(super) fn members(&self, group: &str) -> impl Iterator<Item = &Server> {
        self.live()
            .filter(move |server| server.group.as_deref() == Some(group))
    }
}

pub(super) fn route(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Answer {
    match (request.method.as_str(), path) {
        ("POST", []) => {
            let id = create(cloud, request)?;
            read(&cloud.nova, request, &id)
        }
        ("GET", []) => {
            let mut groups: Vec<_> = cloud.nova.groups_of(&request.caller.project).collect();
            groups.sort_by_key(|group| group.rank);
            // This list pages by offset, and gives no links.
            let offset = request
                .parameter("offset")
                .and_then(|offset| offset.parse().ok());
            let groups = groups.into_iter().skip(offset.unwrap_or(0));
            let page = request.page(groups.map(|it| show(&cloud.nova, request, it)), 1000);
            reply(200, json!({"server_groups": page.items}))
        }
        ("GET", [id]) => read(&cloud.nova, request, id),
        ("DELETE", [id]) => {
            read(&cloud.nova, request, id)?;
            cloud.nova.groups.remove(*id);
            empty(204)
        }
        _ => Err(Refusal::no_route()),
    }
}

fn create(cloud: &mut Cloud, request: &Request) -> Answer<String> {
    let asked = request.payload("server_group")?;
    let (key, policy) = match request.version {
        ..64 => (
            "policies",
            asked.texts("policies").first().copied().unwrap_or_default(),
        ),
        _ => ("policy", asked.text("policy")),
    };
    schema::only("server_group", asked, |found| {
        found == "name" || found == key
    })?;
    let known = match policy {
        "affinity" | "anti-affinity" => true,
        "soft-affinity" | "soft-anti-affinity" => request.version >= 15,
        _ => false,
    };
    require!(
        known,
        schema::invalid(key, policy, "is not one of the policies")
    );
    let project = &request.caller.project;
    let total = count(cloud.nova.groups_of(project)) + 1;
    require!(
        cloud.quotas.allows(project, "server_groups", total),
        403,
        "Quota exceeded, too many server groups."
    );
    Ok(cloud.nova.add_group(&request.caller, asked, policy))
}

fn read(nova: &Nova, request: &Request, id: &str) -> Answer {
    match nova
        .groups
        .get(id)
        .filter(|group| request.caller.may_see(&group.project))
    {
        Some(group) => reply(200, json!({"server_group": show(nova, request, group)})),
        None => Err(Refusal::new(
            404,
            format!("Instance group {id} could not be found."),
        )),
    }
}

fn show(nova: &Nova, request: &Request, group: &Group) -> Value {
    let members: Vec<_> = nova.members(&group.id).map(|server| &server.id).collect();
    let mut document = json!({"id": group.id, "name": group.name, "project_id": group.project, "members": members});
    match request.version {
        ..64 => document.set("policies", json!([group.policy])),
        _ => document.set("policy", group.policy.as_str()),
    }
    document
}
