//! Glance: reading images.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Image;
use super::cloud::Cloud;
use super::document::{Document, Table, utc};
use super::http::{Answer, Refusal, Request, reply, require};

#[derive(Default)]
pub(super) struct Glance {
    pub images: Table,
    /// By image, the projects that have accepted it.
    members: HashMap<String, Vec<String>>,
}

impl Glance {
    pub(super) fn add(&mut self, image: Image, now: Timestamp) -> String {
        let mut document = json!({
            "id": image.id,
            "name": image.name,
            "status": image.status,
            "visibility": image.visibility,
            "owner": image.owner,
            "os_hidden": image.hidden,
            "min_disk": image.min_disk,
            "min_ram": image.min_ram,
            "size": 1 << 20,
            "virtual_size": 1 << 20,
            "disk_format": "raw",
            "container_format": "bare",
            "tags": image.tags,
            "created_at": utc(now - image.age),
            "updated_at": utc(now),
        });
        for (key, value) in image.properties {
            document.set(key, value);
        }
        self.images.insert(image.id.clone(), document);
        self.members.insert(image.id.clone(), image.members);
        image.id
    }

    fn members(&self, id: &str) -> &[String] {
        self.members.get(id).map_or(&[], Vec::as_slice)
    }
}

pub(super) fn route(cloud: &Cloud, request: &Request, path: &[&str]) -> Answer {
    match (request.method.as_str(), path) {
        ("GET", ["images"]) => list(cloud, request),
        ("GET", ["images", id]) => match cloud.glance.images.get(*id) {
            Some(image) => reply(200, image.clone()),
            None => Err(Refusal::new(404, format!("No image found with ID {id}"))),
        },
        ("GET", ["images", id, "members"]) => {
            let members = cloud.glance.members(id).iter();
            let members = members.map(|id| json!({"member_id": id, "status": "accepted"}));
            reply(200, json!({"members": Value::from_iter(members)}))
        }
        _ => Err(Refusal::no_route()),
    }
}

fn list(cloud: &Cloud, request: &Request) -> Answer {
    let name = match request
        .parameter("name")
        .and_then(|name| name.split_once(':'))
    {
        Some((operator, name)) => {
            require!(
                operator == "eq",
                400,
                "Unable to filter by unknown operator '{operator}'."
            );
            Some(name)
        }
        None => request.parameter("name"),
    };
    let selected = |image: &&Value| {
        // glance db/sqlalchemy/api.py: _select_images_query, and then image_get_all
        let (caller, visibility) = (&request.caller, image.text("visibility"));
        let may_see = caller.may_see(image.text("owner"))
            || ["public", "community"].contains(&visibility)
            || cloud
                .glance
                .members(image.text("id"))
                .contains(&caller.project);
        let is_asked_for = match request.parameter("visibility") {
            None => visibility != "community" || image.text("owner") == caller.project,
            Some(wanted) => wanted == "all" || wanted == visibility,
        };
        may_see
            && is_asked_for
            && image.matches(
                "os_hidden",
                request.parameter("os_hidden").unwrap_or("false"),
            )
            && name.is_none_or(|name| image.matches("name", name))
            && (request.parameters("tag")).all(|tag| image.matches("tags", tag))
            && (request.filters())
                .filter(|key| !["name", "tag", "visibility", "member_status"].contains(key))
                .all(|key| {
                    request
                        .parameters(key)
                        .any(|wanted| image.matches(key, wanted))
                })
    };
    let images = cloud.glance.images.values().filter(selected);
    let images = images.filter(|image| request.is_past_marker(image.text("id")));
    let usual = if request.parameter("limit").is_some() {
        1000
    } else {
        25
    };
    let page = request.page(images.cloned(), cloud.page_size(usual));
    let mut body = json!({"images": page.items, "first": "/v2/images"});
    if let Some(next) = page.next {
        body.set("next", next);
    }
    reply(200, body)
}
