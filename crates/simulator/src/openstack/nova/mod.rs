//! Nova: its state, its routes, and the small resources around servers.

mod build;
mod create;
mod groups;
mod ledger;
mod read;
mod rebuild;
mod schema;
mod server;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::{Value, json};

pub(super) use self::build::release_builds;
use self::groups::Group;
use self::ledger::Ledger;
pub(super) use self::read::summaries;
use self::server::Server;
use super::Flavor;
use super::cloud::{Cloud, count};
use super::document::Document;
use super::http::{Answer, Refusal, Request, empty, reply, require};

const QUOTAS: [&str; 6] = [
    "instances",
    "cores",
    "ram",
    "metadata_items",
    "server_groups",
    "server_group_members",
];

#[derive(Default)]
pub(super) struct Nova {
    /// Deleted servers stay, as in Nova's database.
    pub servers: BTreeMap<String, Server>,
    pub flavors: BTreeMap<String, Flavor>,
    pub zones: BTreeMap<String, Zone>,
    /// User and name.
    pub key_pairs: BTreeSet<(String, String)>,
    /// The servers whose cell is down.
    pub unreachable: BTreeSet<String>,
    /// While builds are held: the servers that wait.
    pub held: Option<Vec<String>>,
    pub next_faults: VecDeque<String>,
    /// How many rebuilds the scheduler has yet to refuse.
    pub refusals_ahead: usize,
    groups: BTreeMap<String, Group>,
    ledger: Ledger,
}

pub(super) struct Zone {
    pub hosts: Vec<String>,
    pub capacity: Option<i64>,
}

impl Nova {
    fn live(&self) -> impl Iterator<Item = &Server> {
        self.servers.values().filter(|server| server.exists())
    }

    /// Every change to a server passes through `take` and `put`, which keep the ledger.
    fn take(&mut self, id: &str) -> Option<Server> {
        self.servers
            .remove(id)
            .inspect(|server| self.ledger.book(server, -1))
    }

    fn put(&mut self, server: Server) {
        self.ledger.book(&server, 1);
        self.servers.insert(server.id.clone(), server);
    }
}

pub(super) fn route(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Answer {
    match (request.method.as_str(), path) {
        ("POST", ["servers"]) => create::create(cloud, request),
        ("GET", ["servers"]) => read::list(cloud, request, false),
        ("GET", ["servers", "detail"]) => read::list(cloud, request, true),
        (_, ["servers", id, rest @ ..]) => server::route(cloud, request, id, rest),
        (_, ["os-server-groups", rest @ ..]) => groups::route(cloud, request, rest),
        (_, ["os-keypairs", rest @ ..]) => key_pairs(&mut cloud.nova, request, rest),
        ("GET", ["flavors", rest @ ..]) => flavors(cloud, request, rest),
        ("GET", ["os-availability-zone"]) => zones(cloud.nova.zones.keys()),
        ("GET", ["os-availability-zone", "detail"]) => {
            require!(
                request.caller.admin,
                403,
                "Policy doesn't allow os_compute_api:os-availability-zone:detail to be performed."
            );
            zones(cloud.nova.zones.keys())
        }
        ("GET", ["limits"]) => limits(cloud, &request.caller.project),
        ("GET" | "PUT", ["os-quota-sets", project]) => {
            cloud.quotas.serve(request, project, "quota_set", &QUOTAS)
        }
        _ => Err(Refusal::no_route()),
    }
}

/// The list of zones, which Cinder shapes alike.
pub(super) fn zones<'a>(names: impl Iterator<Item = &'a String>) -> Answer {
    let zones = names.map(|name| json!({"zoneName": name, "zoneState": {"available": true}}));
    reply(
        200,
        json!({"availabilityZoneInfo": Value::from_iter(zones)}),
    )
}

fn limits(cloud: &Cloud, project: &str) -> Answer {
    let limit = |resource: &str| match cloud.options.unregistered_limits.contains(&resource) {
        true => 0,
        false => cloud.quotas.limit(project, resource),
    };
    let used = cloud.nova.ledger.scheduled(project);
    let absolute = json!({
        "maxTotalInstances": limit("instances"),
        "maxTotalCores": limit("cores"),
        "maxTotalRAMSize": limit("ram"),
        "maxServerMeta": limit("metadata_items"),
        "maxServerGroups": limit("server_groups"),
        "maxServerGroupMembers": limit("server_group_members"),
        "totalInstancesUsed": used.instances,
        "totalCoresUsed": used.cores(cloud),
        "totalRAMUsed": used.ram,
        "totalServerGroupsUsed": count(cloud.nova.groups_of(project)),
    });
    reply(200, json!({"limits": {"rate": [], "absolute": absolute}}))
}

fn flavors(cloud: &Cloud, request: &Request, path: &[&str]) -> Answer {
    let detail = |flavor: &Flavor| {
        let mut document = json!({
            "id": flavor.id,
            "name": flavor.name,
            "vcpus": flavor.vcpus,
            "ram": flavor.ram,
            "disk": flavor.disk,
            "swap": if request.version < 75 { json!("") } else { json!(0) },
            "OS-FLV-EXT-DATA:ephemeral": flavor.ephemeral,
            "OS-FLV-DISABLED:disabled": false,
            "os-flavor-access:is_public": true,
        });
        if request.version >= 61 && !cloud.options.hide_extra_specs {
            document.set("extra_specs", json!(flavor.extra_specs));
        }
        document
    };
    let list = |show: &dyn Fn(&Flavor) -> Value| {
        let flavors = cloud
            .nova
            .flavors
            .values()
            .filter(|it| request.is_past_marker(&it.id));
        request
            .page(flavors.map(show), cloud.page_size(1000))
            .reply("flavors", request)
    };
    let find = |id: &str| {
        let missing = || Refusal::new(404, format!("Flavor {id} could not be found."));
        cloud.nova.flavors.get(id).ok_or_else(missing)
    };
    match path {
        [] => list(&|flavor| json!({"id": flavor.id, "name": flavor.name})),
        ["detail"] => list(&detail),
        [id] => reply(200, json!({"flavor": detail(find(id)?)})),
        [_, "os-extra_specs"] if cloud.options.hide_extra_specs => Err(Refusal::new(
            403,
            "Policy doesn't allow os_compute_api:os-flavor-extra-specs:index to be performed.",
        )),
        [id, "os-extra_specs"] => reply(200, json!({"extra_specs": find(id)?.extra_specs})),
        _ => Err(Refusal::no_route()),
    }
}

fn key_pairs(nova: &mut Nova, request: &Request, path: &[&str]) -> Answer {
    let user = &request.caller.user;
    let key = |name: &str| (user.clone(), name.to_owned());
    let show = |name: &str| json!({"keypair": {"name": name, "type": "ssh", "user_id": user}});
    match (request.method.as_str(), path) {
        ("GET", []) => {
            let owned = nova.key_pairs.iter().filter(|(owner, _)| owner == user);
            reply(
                200,
                json!({"keypairs": Value::from_iter(owned.map(|(_, name)| show(name)))}),
            )
        }
        ("POST", []) => {
            let name = request.payload("keypair")?.text("name");
            require!(
                nova.key_pairs.insert(key(name)),
                409,
                "Key pair '{name}' already exists."
            );
            reply(201, show(name))
        }
        (_, [name]) if !nova.key_pairs.contains(&key(name)) => Err(Refusal::new(
            404,
            format!("Keypair {name} not found for user {user}"),
        )),
        ("GET", [name]) => reply(200, show(name)),
        ("DELETE", [name]) => {
            nova.key_pairs.remove(&key(name));
            empty(204)
        }
        _ => Err(Refusal::no_route()),
    }
}
