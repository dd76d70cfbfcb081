//! What Keystone offers to those who have a token.

use serde_json::{Value, json};

use super::{Keystone, catalog, describe, hex_id};
use crate::openstack::cloud::Cloud;
use crate::openstack::document::Document;
use crate::openstack::http::{Answer, Refusal, Request, empty, reply, require};

pub(in crate::openstack) fn route(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Answer {
    let caller = &request.caller;
    let subject = request.header("x-subject-token").unwrap_or_default();
    let unknown = || Refusal::new(404, "Could not recognize Fernet token");
    match (request.method.as_str(), path) {
        ("GET", ["auth", "tokens"]) => {
            let token = cloud.keystone.tokens.get(subject).ok_or_else(unknown)?;
            reply(200, json!({"token": describe(cloud, request, token)}))
        }
        ("DELETE", ["auth", "tokens"]) => {
            cloud.keystone.tokens.remove(subject).ok_or_else(unknown)?;
            empty(204)
        }
        ("GET", ["auth", "catalog"]) => reply(
            200,
            json!({"catalog": catalog(cloud, &request.origin, &caller.project)}),
        ),
        (_, ["projects" | "roles", ..]) => administer(&mut cloud.keystone, request, path),
        ("POST", ["users", user, "application_credentials"]) if *user == caller.user => {
            let asked = request.payload("application_credential")?;
            let name = asked.text("name");
            let secret = asked
                .at("secret")
                .as_str()
                .map_or_else(hex_id, str::to_owned);
            let id = cloud.keystone.add_credential(caller.clone(), name, &secret);
            reply(
                201,
                json!({"application_credential": {"id": id, "name": name, "secret": secret}}),
            )
        }
        ("DELETE", ["users", user, "application_credentials", id]) if *user == caller.user => {
            cloud.keystone.revoke_credential(id);
            empty(204)
        }
        _ => Err(Refusal::no_route()),
    }
}

/// Enough for a test to get a project of its own.
fn administer(keystone: &mut Keystone, request: &Request, path: &[&str]) -> Answer {
    require!(
        request.caller.admin,
        403,
        "You are not authorized to perform the requested action."
    );
    match (request.method.as_str(), path) {
        ("GET", ["roles"]) => reply(200, json!({"roles": [{"id": "member", "name": "member"}]})),
        ("GET", ["projects"]) => {
            let projects: Value = (keystone.accounts.iter())
                .map(|account| json!({"id": account.member.project, "name": account.name}))
                .filter(|it| {
                    request
                        .parameters("name")
                        .all(|name| it.matches("name", name))
                })
                .collect();
            reply(200, json!({"projects": projects}))
        }
        ("POST", ["projects"]) => {
            let name = request.payload("project")?.text("name");
            let id = keystone.add_project(name, &hex_id()).project;
            reply(201, json!({"project": {"id": id, "name": name}}))
        }
        ("PUT", ["projects", project, "users", user, "roles", _]) => {
            keystone
                .grants
                .insert(((*user).to_owned(), (*project).to_owned()));
            empty(204)
        }
        ("DELETE", ["projects", id]) => {
            keystone
                .accounts
                .retain(|account| account.member.project != *id);
            keystone
                .tokens
                .retain(|_, token| token.caller.project != *id);
            empty(204)
        }
        _ => Err(Refusal::no_route()),
    }
}
