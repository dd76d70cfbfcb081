//! A server, and the requests that concern one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{build, read, rebuild, schema};
use crate::openstack::Flavor;
use crate::openstack::cloud::Cloud;
use crate::openstack::document::{Document, keys, same_text};
use crate::openstack::http::{Answer, Refusal, Request, empty, reply, require};
use crate::openstack::keystone::Caller;

pub(in crate::openstack) struct Server {
    pub(super) id: String,
    /// Its place in the order of creation.
    pub(super) rank: usize,
    pub(super) name: String,
    pub(super) owner: Caller,
    pub(super) flavor: Flavor,
    pub(super) image: Option<String>,
    pub(super) zone: Option<String>,
    pub(super) host: Option<String>,
    pub(super) group: Option<String>,
    pub(super) key_name: Option<String>,
    pub(super) config_drive: bool,
    pub(super) description: Option<String>,
    pub user_data: Option<String>,
    pub(super) tags: Vec<String>,
    pub(super) metadata: BTreeMap<String, String>,
    /// As requested.
    pub(super) networks: Vec<Value>,
    pub(super) ports: Vec<Port>,
    pub(super) disks: Vec<Disk>,
    pub(super) status: Status,
    pub(super) task: Option<&'static str>,
    pub(super) scheduled: bool,
    pub(super) locked: bool,
    pub(super) access_ipv4: String,
    pub(super) fault: Option<Fault>,
    pub(super) planned_fault: Option<String>,
    pub(super) created: Timestamp,
    pub(super) updated: Timestamp,
    pub(super) launched_at: Option<Timestamp>,
    pub(super) listed_from: Timestamp,
}

pub(super) struct Port {
    pub id: String,
    pub made_by_nova: bool,
}

pub(super) struct Disk {
    /// Its entry in `block_device_mapping_v2`.
    pub mapping: Value,
    /// `None` until Nova has made it.
    pub volume: Option<String>,
}

pub(super) struct Fault {
    pub code: u16,
    pub message: String,
    pub created: Timestamp,
    pub listed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Build,
    Active,
    Shutoff,
    Error,
    SoftDeleted,
    Deleted,
}

impl Status {
    /// `status` and `vm_state`.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Build => ("BUILD", "building"),
            Self::Active => ("ACTIVE", "active"),
            Self::Shutoff => ("SHUTOFF", "stopped"),
            Self::Error => ("ERROR", "error"),
            Self::SoftDeleted => ("SOFT_DELETED", "soft-delete"),
            Self::Deleted => ("DELETED", "deleted"),
        }
    }
}

impl Server {
    pub(in crate::openstack) fn exists(&self) -> bool {
        self.status != Status::Deleted
    }

    /// What the API shows as `status`.
    pub(super) fn shown_status(&self) -> &'static str {
        match self.is_rebuilding() {
            true => "REBUILD",
            false => self.status.names().0,
        }
    }

    fn is_rebuilding(&self) -> bool {
        self.task.is_some_and(|task| task.starts_with("rebuild"))
    }

    pub(super) fn require_no_task(&self, action: &str) -> Answer<()> {
        let (id, task) = (&self.id, self.task.unwrap_or_default());
        require!(
            self.task.is_none(),
            409,
            "Cannot '{action}' instance {id} while it is in task_state {task}"
        );
        Ok(())
    }

    pub(super) fn require_status(&self, action: &str, allowed: &[Status]) -> Answer<()> {
        let (id, (_, state)) = (&self.id, self.status.names());
        require!(
            allowed.contains(&self.status),
            409,
            "Cannot '{action}' instance {id} while it is in vm_state {state}"
        );
        Ok(())
    }

    pub(super) fn require_unlocked(&self, caller: &Caller) -> Answer<()> {
        require!(
            !self.locked || caller.admin,
            409,
            "Instance {} is locked",
            self.id
        );
        Ok(())
    }
}

const SETTLED: &[Status] = &[Status::Active, Status::Shutoff];

pub(super) fn route(cloud: &mut Cloud, request: &Request, id: &str, path: &[&str]) -> Answer {
    let missing = || Refusal::new(404, format!("Instance {id} could not be found."));
    let visible =
        |server: &&Server| server.exists() && request.caller.may_see(&server.owner.project);
    let server = cloud
        .nova
        .servers
        .get(id)
        .filter(visible)
        .ok_or_else(missing)?;
    let method = request.method.as_str();
    if cloud.nova.unreachable.contains(id) {
        let partial = method == "GET" && path.is_empty() && request.version >= 69;
        require!(
            partial,
            500,
            "Unexpected API Error. <class 'nova.exception.NovaException'>"
        );
        return reply(200, json!({"server": read::unknown(server)}));
    }
    if method == "GET" {
        return read::one(cloud, request, server, path);
    }
    let mut server = cloud.nova.take(id).ok_or_else(missing)?;
    let answer = write(cloud, request, &mut server, path);
    if answer.is_ok() && path.first() != Some(&"tags") {
        server.updated = cloud.now;
    }
    cloud.nova.put(server);
    answer
}

fn write(cloud: &mut Cloud, request: &Request, server: &mut Server, path: &[&str]) -> Answer {
    match (request.method.as_str(), path) {
        ("DELETE", []) => {
            server.require_unlocked(&request.caller)?;
            build::delete(cloud, server, false);
            empty(204)
        }
        ("PUT", []) => {
            if let Some(name) = request.payload("server")?.at("name").as_str() {
                name.clone_into(&mut server.name);
            }
            if let Some(address) = request.payload("server")?.at("accessIPv4").as_str() {
                address.clone_into(&mut server.access_ipv4);
            }
            read::one(cloud, request, server, &[])
        }
        ("POST", ["action"]) => act(cloud, request, server),
        (_, ["tags", rest @ ..]) if request.version >= 26 => tags(request, server, rest),
        (_, ["metadata", rest @ ..]) => metadata(request, server, rest),
        _ => Err(Refusal::no_route()),
    }
}

fn tags(request: &Request, server: &mut Server, path: &[&str]) -> Answer {
    server.require_status("update tag", SETTLED)?;
    match (request.method.as_str(), path) {
        ("PUT", []) => {
            let tags = request.body.texts("tags");
            schema::tags(&tags)?;
            server.tags = tags.into_iter().map(str::to_owned).collect();
            reply(200, json!({"tags": server.tags}))
        }
        ("PUT", [tag]) if server.tags.iter().any(|old| same_text(old, tag)) => empty(204),
        ("PUT", [tag]) => {
            schema::tags(&[tag])?;
            require!(
                server.tags.len() < 50,
                400,
                "The number of tags exceeded the per-server limit 50"
            );
            server.tags.push((*tag).to_owned());
            empty(201)
        }
        ("DELETE", [] | [_]) => {
            server
                .tags
                .retain(|old| path.iter().any(|tag| !same_text(old, tag)));
            empty(204)
        }
        _ => Err(Refusal::no_route()),
    }
}

fn metadata(request: &Request, server: &mut Server, path: &[&str]) -> Answer {
    server.require_unlocked(&request.caller)?;
    server.require_status("update metadata", SETTLED)?;
    if server.is_rebuilding() {
        server.require_no_task("update metadata")?;
    }
    match (request.method.as_str(), path) {
        ("POST", []) => server
            .metadata
            .extend(schema::metadata(request.payload("metadata")?)?),
        ("PUT", []) => server.metadata = schema::metadata(request.payload("metadata")?)?,
        ("DELETE", [key]) => {
            require!(
                server.metadata.remove(*key).is_some(),
                404,
                "Metadata item was not found"
            );
            return empty(204);
        }
        _ => return Err(Refusal::no_route()),
    }
    reply(200, json!({"metadata": server.metadata}))
}

fn act(cloud: &mut Cloud, request: &Request, server: &mut Server) -> Answer {
    let action = keys(&request.body).next().unwrap_or_default();
    let mut power = |from, to| {
        server.require_unlocked(&request.caller)?;
        server.require_status(action.trim_start_matches("os-"), &[from])?;
        if server.is_rebuilding() {
            server.require_no_task(action.trim_start_matches("os-"))?;
        }
        server.status = to;
        Ok(())
    };
    match action {
        "os-stop" => power(Status::Active, Status::Shutoff)?,
        "os-start" => power(Status::Shutoff, Status::Active)?,
        "restore" => power(Status::SoftDeleted, Status::Active)?,
        "lock" | "unlock" => server.locked = action == "lock",
        "forceDelete" => {
            server.require_unlocked(&request.caller)?;
            build::delete(cloud, server, true);
        }
        "os-resetState" => {
            require!(
                request.caller.admin,
                403,
                "Policy doesn't allow reset_state to be performed."
            );
            let failed = request.body.at(action).text("state") == "error";
            server.status = if failed {
                Status::Error
            } else {
                Status::Active
            };
        }
        "rebuild" => return rebuild::rebuild(cloud, request, server),
        "os-getConsoleOutput" => return console(server, request.body.at(action).number("length")),
        _ => {
            return Err(Refusal::invalid(format!(
                "There is no such action: {action}"
            )));
        }
    }
    empty(202)
}

fn console(server: &Server, length: Option<i64>) -> Answer {
    require!(
        server.host.is_some(),
        409,
        "Instance {} is not ready",
        server.id
    );
    let lines = ["FAKE CONSOLE OUTPUT", "ANOTHER", "LAST LINE"];
    let length = length
        .and_then(|length| usize::try_from(length).ok())
        .unwrap_or(usize::MAX);
    let last: Vec<_> = lines
        .into_iter()
        .skip(lines.len().saturating_sub(length))
        .collect();
    reply(200, json!({"output": last.join("\n")}))
}
