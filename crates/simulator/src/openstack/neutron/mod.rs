//! Neutron: what all its resources share. Each is a document, which the module of its kind checks.

mod addresses;
mod floating;
mod kind;
mod list;
mod ports;
mod topology;
mod trunks;

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde_json::{Value, json};

use self::addresses::Pool;
pub(super) use self::kind::Kind;
pub(super) use self::ports::bind;
pub(super) use self::topology::add_router_interface;
use super::cloud::Cloud;
use super::document::{Document, Table, given_or_new_id, keys, unstorable, utc};
use super::http::{Answer, Refusal, Request, empty, reply, require};
use super::keystone::Caller;

#[derive(Default)]
pub(super) struct Neutron {
    tables: BTreeMap<Kind, Table>,
    /// By subnet.
    pools: HashMap<String, Pool>,
    /// How many resources there are, by project and kind.
    used: BTreeMap<(String, Kind), i64>,
}

impl Neutron {
    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.tables.get(&kind).into_iter().flat_map(Table::values)
    }

    pub(super) fn get(&self, kind: Kind, id: &str) -> Option<&Value> {
        self.tables.get(&kind)?.get(id)
    }

    pub(super) fn find(&self, kind: Kind, caller: &Caller, id: &str) -> Answer<&Value> {
        self.get(kind, id)
            .filter(|found| visible(found, caller))
            .ok_or_else(|| kind.not_found(id))
    }

    pub(super) fn bound_port(&self, id: &str, server: &str) -> Option<&Value> {
        self.get(Kind::Port, id)
            .filter(|port| port.text("device_id") == server)
    }

    fn insert(&mut self, kind: Kind, document: Value) {
        *self
            .used
            .entry((document.text("project_id").to_owned(), kind))
            .or_default() += 1;
        self.tables
            .entry(kind)
            .or_default()
            .insert(document.text("id").to_owned(), document);
    }

    fn forget(&mut self, kind: Kind, id: &str) {
        if let Some(document) = self.tables.entry(kind).or_default().remove(id) {
            *self
                .used
                .entry((document.text("project_id").to_owned(), kind))
                .or_default() -= 1;
        }
    }

    fn used(&self, project: &str, kind: Kind) -> i64 {
        self.used
            .get(&(project.to_owned(), kind))
            .copied()
            .unwrap_or_default()
    }

    fn having<'a>(
        &'a self,
        kind: Kind,
        key: &'a str,
        value: &'a str,
    ) -> impl Iterator<Item = &'a Value> {
        self.all(kind)
            .filter(move |document| document.text(key) == value)
    }

    fn ids_having(&self, kind: Kind, key: &str, value: &str) -> Vec<String> {
        self.having(kind, key, value)
            .map(|document| document.text("id").to_owned())
            .collect()
    }
}

fn visible(document: &Value, caller: &Caller) -> bool {
    caller.may_see(document.text("project_id"))
        || document.flag("shared")
        || document.flag("router:external")
}

pub(super) fn route(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Answer {
    let extensions = &cloud.options.neutron_extensions;
    let extension = |alias: &str| json!({"alias": alias, "name": alias});
    match (request.method.as_str(), path) {
        ("GET", ["extensions"]) => reply(
            200,
            json!({"extensions": Value::from_iter(extensions.iter().map(|it| extension(it)))}),
        ),
        ("GET", ["extensions", alias]) if extensions.contains(*alias) => {
            reply(200, json!({"extension": extension(alias)}))
        }
        ("GET" | "PUT", ["quotas", project]) => {
            cloud
                .quotas
                .serve(request, project, "quota", &Kind::ALL.map(Kind::singular))
        }
        ("GET", ["quotas", project, "details" | "details.json"])
            if extensions.contains("quota_details") =>
        {
            quota_details(cloud, request, project)
        }
        (_, ["trunks", ..]) if !extensions.contains("trunk") => Err(Refusal::no_route()),
        (_, [_, _, "tags", ..]) if !extensions.contains("standard-attr-tag") => {
            Err(Refusal::no_route())
        }
        (_, [collection, rest @ ..]) => {
            let kind = Kind::of_collection(collection).ok_or_else(Refusal::no_route)?;
            match (request.method.as_str(), rest) {
                ("GET", []) => list::list(cloud, request, kind),
                ("POST", []) => create(cloud, request, kind),
                (_, [id, rest @ ..]) => member(cloud, request, kind, id, rest),
                _ => Err(Refusal::no_route()),
            }
        }
        _ => Err(Refusal::no_route()),
    }
}

fn member(cloud: &mut Cloud, request: &Request, kind: Kind, id: &str, path: &[&str]) -> Answer {
    let current = cloud.neutron.find(kind, &request.caller, id)?.clone();
    if let Some(wanted) = request
        .header("if-match")
        .and_then(|it| it.strip_prefix("revision_number="))
    {
        require!(
            current.matches("revision_number", wanted),
            412,
            RevisionNumberConstraintFailed,
            "Constrained to {wanted}, but current revision is {}",
            current.at("revision_number")
        );
    }
    let old_tags = current.texts("tags");
    match (request.method.as_str(), kind, path) {
        ("GET", _, []) => show(cloud, 200, kind, id),
        ("GET", _, ["tags"]) => reply(200, json!({"tags": old_tags})),
        ("GET", Kind::Trunk, ["get_subports"]) => {
            reply(200, json!({"sub_ports": current.at("sub_ports")}))
        }
        _ if !request.caller.may_see(current.text("project_id")) => Err(forbidden(kind.singular())),
        ("PUT", _, []) => {
            update(
                cloud,
                &request.caller,
                kind,
                &current,
                request.payload(kind.singular())?,
            )?;
            show(cloud, 200, kind, id)
        }
        ("DELETE", Kind::Port, [])
            if cloud.options.protect_server_ports
                && !request.caller.admin
                && current.text("device_owner").starts_with("compute:") =>
        {
            Err(forbidden("delete_port"))
        }
        ("DELETE", _, []) => remove(cloud, kind, id).and(empty(204)),
        ("PUT", _, ["tags"]) => {
            let tags = request.body.texts("tags");
            set_tags(cloud, kind, id, &tags).and(reply(200, json!({"tags": tags})))
        }
        ("PUT", _, ["tags", tag]) => {
            let tags = old_tags.into_iter().chain([*tag]).unique().collect_vec();
            set_tags(cloud, kind, id, &tags).and(empty(201))
        }
        ("DELETE", _, ["tags", gone @ ..]) => {
            if let [tag] = gone {
                require!(
                    old_tags.contains(tag),
                    404,
                    TagNotFound,
                    "Tag {tag} could not be found."
                );
            }
            let kept = old_tags
                .into_iter()
                .filter(|old| gone.iter().any(|tag| tag != old));
            set_tags(cloud, kind, id, &kept.collect_vec()).and(empty(204))
        }
        ("PUT", Kind::Router, [action]) => topology::change_router(cloud, request, id, action),
        ("PUT", Kind::Trunk, [action]) => trunks::change_subports(cloud, request, &current, action),
        _ => Err(Refusal::no_route()),
    }
}

fn show(cloud: &Cloud, status: u16, kind: Kind, id: &str) -> Answer {
    reply(
        status,
        json!({kind.singular(): cloud.neutron.get(kind, id)}),
    )
}

fn create(cloud: &mut Cloud, request: &Request, kind: Kind) -> Answer {
    if kind == Kind::Port && request.body.has("ports") {
        return ports::create_several(cloud, request);
    }
    let id = accept(
        cloud,
        &request.caller,
        kind,
        request.payload(kind.singular())?,
    )?;
    show(cloud, 201, kind, &id)
}

/// Makes a resource from a request, which may say less than a seed.
fn accept(cloud: &mut Cloud, caller: &Caller, kind: Kind, asked: &Value) -> Answer<String> {
    let is_refused = |key: &&str| match *key {
        "tags" if cloud.options.refuse_port_tags => true,
        "trusted"
            if !cloud
                .options
                .neutron_extensions
                .contains("port-trusted-vif") =>
        {
            true
        }
        key => !kind.accepts(key),
    };
    match keys(asked).find(is_refused) {
        Some(key @ ("tags" | "id")) => {
            return Err(Refusal::invalid(format!(
                "Attribute '{key}' not allowed in POST"
            )));
        }
        Some(key) => {
            return Err(Refusal::invalid(format!(
                "Unrecognized attribute(s) '{key}'"
            )));
        }
        None => {}
    }
    let mut owner = caller.clone();
    if let Some(project) = asked
        .at("project_id")
        .as_str()
        .or(asked.at("tenant_id").as_str())
    {
        require!(
            caller.may_see(project),
            Refusal::invalid(
                "Specifying 'project_id' other than authenticated requires admin privileges"
            )
        );
        project.clone_into(&mut owner.project);
    }
    let mut asked = asked.clone();
    if !cloud
        .options
        .neutron_extensions
        .contains("tag-ports-during-bulk-creation")
    {
        asked.set("tags", Value::Null);
    }
    add(cloud, kind, &owner, &asked)
}

/// Makes a resource and returns its ID.
pub(super) fn add(cloud: &mut Cloud, kind: Kind, owner: &Caller, asked: &Value) -> Answer<String> {
    check_texts(asked)?;
    check_tags(cloud, &asked.texts("tags"))?;
    let (resource, project) = (kind.singular(), &owner.project);
    let total = cloud.neutron.used(project, kind) + 1;
    require!(
        cloud.quotas.allows(project, resource, total),
        409,
        OverQuota,
        "Quota exceeded for resources: ['{resource}']."
    );
    let id = given_or_new_id(asked);
    let mut document = match kind {
        Kind::Network => topology::network(cloud, owner, asked)?,
        Kind::Subnet => topology::subnet(cloud, owner, &id, asked)?,
        Kind::Router => {
            json!({"status": "ACTIVE", "external_gateway_info": asked.at("external_gateway_info")})
        }
        Kind::SecurityGroup => {
            json!({"shared": asked.flag("shared"), "stateful": true, "security_group_rules": []})
        }
        Kind::Port => ports::make(cloud, owner, asked)?,
        Kind::Trunk => trunks::make(cloud, owner, &id, asked)?,
        Kind::FloatingIp => floating::make(cloud, owner, asked)?,
    };
    if kind.accepts("name") {
        document.set("name", asked.text("name"));
    }
    document.set("id", id.as_str());
    if !cloud
        .options
        .without_descriptions
        .contains(&kind.plural().as_str())
    {
        document.set("description", asked.text("description"));
    }
    document.set("tags", asked.texts("tags"));
    document.set("project_id", project.as_str());
    document.set("tenant_id", project.as_str());
    document.set("revision_number", 1);
    document.set("created_at", utc(cloud.now));
    document.set("updated_at", utc(cloud.now));
    cloud.neutron.insert(kind, document);
    Ok(id)
}

fn update(
    cloud: &mut Cloud,
    caller: &Caller,
    kind: Kind,
    current: &Value,
    asked: &Value,
) -> Answer<()> {
    check_texts(asked)?;
    if let Some(key) = keys(asked).find(|&key| !kind.accepts(key) || key == "tags") {
        return Err(Refusal::invalid(format!(
            "Cannot update read-only attribute {key}"
        )));
    }
    let mut changed = current.clone();
    keys(asked).for_each(|key| changed.set(key, asked.at(key).clone()));
    match kind {
        Kind::Port => ports::update(cloud, caller, current, asked, &mut changed)?,
        Kind::FloatingIp if asked.get("port_id").is_some() => {
            floating::associate(&cloud.neutron, caller, asked, &mut changed)?;
        }
        _ => {}
    }
    edit(cloud, kind, current.text("id"), |document| {
        *document = changed
    });
    Ok(())
}

/// Changes a resource, if it exists, and raises its revision.
fn edit(cloud: &mut Cloud, kind: Kind, id: &str, change: impl FnOnce(&mut Value)) {
    if let Some(document) = cloud.neutron.tables.entry(kind).or_default().get_mut(id) {
        change(document);
        document.set(
            "revision_number",
            document.number("revision_number").unwrap_or_default() + 1,
        );
        document.set("updated_at", utc(cloud.now));
    }
}

pub(super) fn remove(cloud: &mut Cloud, kind: Kind, id: &str) -> Answer<()> {
    let document = cloud
        .neutron
        .get(kind, id)
        .ok_or_else(|| kind.not_found(id))?
        .clone();
    match kind {
        Kind::Port => ports::unmake(cloud, &document)?,
        Kind::Trunk => trunks::unmake(cloud, &document)?,
        Kind::FloatingIp => floating::unmake(&mut cloud.neutron, &document),
        _ => topology::unmake(cloud, kind, &document)?,
    }
    cloud.neutron.forget(kind, id);
    Ok(())
}

fn set_tags(cloud: &mut Cloud, kind: Kind, id: &str, tags: &[&str]) -> Answer<()> {
    check_tags(cloud, tags)?;
    edit(cloud, kind, id, |document| document.set("tags", tags));
    Ok(())
}

fn check_tags(cloud: &Cloud, tags: &[&str]) -> Answer<()> {
    let longest = cloud.options.longest_network_tag;
    require!(
        tags.iter().all_unique(),
        400,
        InvalidInput,
        "Invalid input for operation: Duplicate items in the list."
    );
    require!(
        tags.iter().all(|tag| tag.chars().count() <= longest),
        400,
        InvalidInput,
        "Invalid input for operation: a tag exceeds maximum length of {longest}."
    );
    // The real one retries for minutes before it says so.
    require!(
        tags.iter().map(|tag| tag.to_lowercase()).all_unique(),
        409,
        NeutronDbObjectDuplicateEntry,
        "Failed to create a duplicate Tag"
    );
    Ok(())
}

fn check_texts(asked: &Value) -> Answer<()> {
    for key in ["name", "description"] {
        let text = asked.text(key);
        require!(
            text.chars().count() <= 255,
            400,
            HTTPBadRequest,
            "Invalid input for {key}. Reason: '{text}' exceeds maximum length of 255."
        );
        require!(
            !unstorable(text),
            500,
            HTTPInternalServerError,
            "Request Failed: internal server error while processing your request."
        );
    }
    Ok(())
}

fn forbidden(rule: &str) -> Refusal {
    Refusal::named(
        403,
        "PolicyNotAuthorized",
        format!("(rule:{rule}) is disallowed by policy"),
    )
}

fn quota_details(cloud: &Cloud, request: &Request, project: &str) -> Answer {
    require!(request.caller.may_see(project), forbidden("get_quota"));
    let details = Kind::ALL.map(|kind| {
        let limit = cloud.quotas.limit(project, kind.singular());
        let used = cloud.neutron.used(project, kind);
        (
            kind.singular(),
            json!({"limit": limit, "used": used, "reserved": 0}),
        )
    });
    reply(200, json!({"quota": Value::from_iter(details)}))
}
