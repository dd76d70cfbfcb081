//! Servers as lists and reads show them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use jiff::Timestamp;
use regex::{Regex, RegexBuilder};
use serde_json::{Value, json};

use super::schema;
use super::server::{Server, Status};
use crate::openstack::ServerSummary;
use crate::openstack::cloud::Cloud;
use crate::openstack::document::{Document, same_text, utc};
use crate::openstack::http::{Answer, Refusal, Request, reply, require};
use crate::openstack::neutron::Kind;

/// Filters that pass the check of 2.75. Those that `list` does not read are ignored.
const FILTERS: [&str; 14] = [
    "name",
    "status",
    "tags",
    "tags-any",
    "not-tags",
    "not-tags-any",
    "changes-since",
    "uuid",
    "metadata",
    "deleted",
    "flavor",
    "image",
    "ip",
    "project_id",
];

pub(super) fn list(cloud: &Cloud, request: &Request, detailed: bool) -> Answer {
    if let Some(key) = request.filters().find(|key| !FILTERS.contains(key)) {
        require!(
            request.version < 75,
            400,
            "Invalid input for query parameters: '{key}' was unexpected"
        );
    }
    let name = request.parameter("name").map(name_pattern).transpose()?;
    let since = request
        .parameter("changes-since")
        .map(parse_time)
        .transpose()?;
    let before = match request.parameter("marker") {
        None => usize::MAX,
        Some(id) => match cloud.nova.servers.get(id) {
            Some(marker) => marker.rank,
            None => return Err(Refusal::invalid(format!("marker [{id}] not found"))),
        },
    };
    let everyone = request.caller.admin && request.parameter("all_tenants").is_some();
    let status = request.parameter("status");
    let servers = (cloud.nova.servers.values())
        .filter(|server| match since {
            Some(since) => server.updated.as_second() >= since.as_second(),
            None => !matches!(server.status, Status::Deleted | Status::SoftDeleted),
        })
        .filter(|server| server.rank < before && server.listed_from <= cloud.now)
        .filter(|server| everyone || server.owner.project == request.caller.project)
        .filter(|server| !cloud.nova.unreachable.contains(&server.id))
        .filter(|server| name.as_ref().is_none_or(|name| name.is_match(&server.name)))
        .filter(|server| status.is_none_or(|status| same_text(server.shown_status(), status)))
        .filter(|server| request.version < 26 || request.selects_tags(&server.tags))
        .sorted_by_key(|server| Reverse(server.rank));
    let view = View::new(cloud, request);
    let show = |server: &Server| match detailed {
        true => view.detail(server, true),
        false => json!({"id": server.id, "name": server.name, "links": view.links(server)}),
    };
    request
        .page(servers.map(show), cloud.page_size(1000))
        .reply("servers", request)
}

/// Nova escapes `|` before the database sees the pattern.
fn name_pattern(pattern: &str) -> Answer<Regex> {
    let built = RegexBuilder::new(&pattern.replace('|', r"\|"))
        .case_insensitive(true)
        .build();
    built.map_err(|_| schema::invalid("name", pattern, "is not a 'regex'"))
}

fn parse_time(text: &str) -> Answer<Timestamp> {
    let parsed = text.parse().or_else(|_| format!("{text}Z").parse());
    parsed.map_err(|_| schema::invalid("changes-since", text, "is not a 'date-time'"))
}

pub(super) fn one(cloud: &Cloud, request: &Request, server: &Server, path: &[&str]) -> Answer {
    let body = match path {
        [] => document(cloud, request, server),
        ["tags"] => json!({"tags": server.tags}),
        ["metadata"] => json!({"metadata": server.metadata}),
        ["os-interface"] => {
            let interfaces = ports(cloud, server).map(|port| {
                let mut interface =
                    json!({"port_id": port.at("id"), "net_id": port.at("network_id")});
                interface.copy(port, &["fixed_ips"]);
                interface
            });
            json!({"interfaceAttachments": Value::from_iter(interfaces)})
        }
        _ => return Err(Refusal::no_route()),
    };
    reply(200, body)
}

pub(super) fn document(cloud: &Cloud, request: &Request, server: &Server) -> Value {
    json!({"server": View::new(cloud, request).detail(server, false)})
}

/// What Nova still knows of a server whose cell is down.
pub(super) fn unknown(server: &Server) -> Value {
    json!({
        "id": server.id,
        "status": "UNKNOWN",
        "tenant_id": server.owner.project,
        "created": utc(server.created),
        "OS-EXT-STS:power_state": 0,
    })
}

pub(in crate::openstack) fn summaries(cloud: &Cloud) -> Vec<ServerSummary> {
    let summary = |server: &Server| ServerSummary {
        id: server.id.clone(),
        name: server.name.clone(),
        project_id: server.owner.project.clone(),
        status: server.shown_status(),
        zone: server.zone.clone().unwrap_or_default(),
        flavor: server.flavor.name.clone(),
        addresses: ports(cloud, server)
            .flat_map(fixed_addresses)
            .map(str::to_owned)
            .collect(),
        tags: server.tags.clone(),
        metadata: server.metadata.clone(),
    };
    cloud
        .nova
        .live()
        .sorted_by_key(|server| server.rank)
        .map(summary)
        .collect()
}

fn ports<'a>(cloud: &'a Cloud, server: &'a Server) -> impl Iterator<Item = &'a Value> {
    server
        .ports
        .iter()
        .filter_map(|port| cloud.neutron.bound_port(&port.id, &server.id))
}

fn fixed_addresses(port: &Value) -> impl DoubleEndedIterator<Item = &str> {
    port.list("fixed_ips")
        .iter()
        .map(|fixed| fixed.text("ip_address"))
}

struct View<'a> {
    cloud: &'a Cloud,
    request: &'a Request,
    /// Floating addresses by port.
    floating: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> View<'a> {
    fn new(cloud: &'a Cloud, request: &'a Request) -> Self {
        let floating = (cloud.neutron.all(Kind::FloatingIp))
            .map(|floating| {
                (
                    floating.text("port_id"),
                    floating.text("floating_ip_address"),
                )
            })
            .into_group_map();
        Self {
            cloud,
            request,
            floating,
        }
    }

    fn links(&self, server: &Server) -> Value {
        json!([{"rel": "self", "href": format!("{}/v2.1/servers/{}", self.request.root, server.id)}])
    }

    fn detail(&self, server: &Server, in_list: bool) -> Value {
        let version = self.request.version;
        let (status, vm_state) = (server.shown_status(), server.status.names().1);
        let volumes = server.disks.iter().filter_map(|disk| {
            let deleted_too = disk.mapping.flag("delete_on_termination");
            Some(json!({"id": disk.volume.as_ref()?, "delete_on_termination": deleted_too}))
        });
        let flavor = &server.flavor;
        let flavor = match version {
            ..47 => json!({"id": flavor.id}),
            _ => json!({
                "original_name": flavor.name, "vcpus": flavor.vcpus, "ram": flavor.ram, "swap": 0,
                "disk": flavor.disk, "ephemeral": flavor.ephemeral, "extra_specs": flavor.extra_specs,
            }),
        };
        let mut document = json!({
            "id": server.id,
            "name": server.name,
            "status": status,
            "tenant_id": server.owner.project,
            "user_id": server.owner.user,
            "metadata": server.metadata,
            "hostId": server.host.as_deref().unwrap_or_default(),
            "created": utc(server.created),
            "updated": utc(server.updated),
            "key_name": server.key_name,
            "accessIPv4": server.access_ipv4,
            "config_drive": if server.config_drive { "True" } else { "" },
            "OS-EXT-AZ:availability_zone": server.zone.as_deref().unwrap_or_default(),
            "OS-EXT-STS:task_state": server.task,
            "OS-EXT-STS:vm_state": vm_state,
        });
        document.set("flavor", flavor);
        let launched_at = server
            .launched_at
            .map(|it| format!("{it:.6}").replace('Z', ""));
        document.set("OS-SRV-USG:launched_at", launched_at);
        document.set(
            "image",
            server
                .image
                .as_ref()
                .map_or(json!(""), |id| json!({"id": id})),
        );
        document.set("addresses", self.addresses(server));
        document.set("links", self.links(server));
        document.set(
            "os-extended-volumes:volumes_attached",
            Value::from_iter(volumes),
        );
        if self.request.caller.admin && version >= 3 {
            document.set("OS-EXT-SRV-ATTR:user_data", server.user_data.clone());
        }
        if version >= 9 {
            document.set("locked", server.locked);
        }
        if version >= 19 {
            document.set("description", server.description.clone());
        }
        if version >= 26 {
            document.set("tags", server.tags.clone());
        }
        if version >= 71 && !in_list {
            document.set("server_groups", Value::from_iter(server.group.clone()));
        }
        if let Some(fault) = server
            .fault
            .as_ref()
            .filter(|fault| fault.listed || !in_list)
        {
            let created = utc(fault.created);
            document.set(
                "fault",
                json!({"code": fault.code, "message": fault.message, "created": created}),
            );
        }
        document
    }

    fn addresses(&self, server: &Server) -> Value {
        let mut networks = BTreeMap::<&str, Vec<Value>>::new();
        for port in ports(self.cloud, server) {
            let network = self
                .cloud
                .neutron
                .get(Kind::Network, port.text("network_id"));
            // Nova promises no order, so the awkward one it is: IPv6 first.
            let fixed = fixed_addresses(port).sorted_by_key(|address| !address.contains(':'));
            let floating = self.floating.get(port.text("id")).into_iter().flatten();
            let typed = fixed
                .map(|it| (it, "fixed"))
                .chain(floating.map(|it| (*it, "floating")));
            let name = network.map_or("", |network| network.text("name"));
            networks
                .entry(name)
                .or_default()
                .extend(typed.map(|(address, kind)| {
                    json!({
                        "version": if address.contains(':') { 6 } else { 4 },
                        "addr": address,
                        "OS-EXT-IPS:type": kind,
                        "OS-EXT-IPS-MAC:mac_addr": port.at("mac_address"),
                    })
                }));
        }
        Value::from_iter(networks)
    }
}
