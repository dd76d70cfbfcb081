//! Glance: reading images.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Image;
use super::cloud::Cloud;
use super::document::{Document, Table, utc};
use super::http::{Answer, Refusal, Request, reply, require};

#[derive(Default)]
pub(super) struct Glance {
    pub images: Table,
}

impl Glance {
    pub(super) fn add(&mut self, image: Image, now: Timestamp) -> String {
        let document = json!({
            "id": image.id,
            "name": image.name,
            "status": image.status,
            "visibility": image.visibility,
            "os_hidden": image.hidden,
            "min_disk": image.min_disk,
            "min_ram": image.min_ram,
            "size": 1 << 20,
            "virtual_size": 1 << 20,
            "disk_format": "raw",
            "container_format": "bare",
            "tags": [],
            "created_at": utc(now),
            "updated_at": utc(now),
        });
        self.images.insert(image.id.clone(), document);
        image.id
    }
}

pub(super) fn route(cloud: &Cloud, request: &Request, path: &[&str]) -> Answer {
    match (request.method.as_str(), path) {
        ("GET", ["images"]) => list(cloud, request),
        ("GET", ["images", id]) => match cloud.glance.images.get(*id) {
            Some(image) => reply(200, image.clone()),
            None => Err(Refusal::new(404, format!("No image found with ID {id}"))),
        },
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
        let visible = match (request.parameter("visibility"), image.text("visibility")) {
            (_, "shared") => request.parameter("member_status") == Some("all"),
            (None, visibility) => visibility != "community",
            (Some(wanted), visibility) => wanted == "all" || wanted == visibility,
        };
        visible
            && image.matches(
                "os_hidden",
                request.parameter("os_hidden").unwrap_or("false"),
            )
            && name.is_none_or(|name| image.matches("name", name))
            && (request.filters())
                .filter(|key| !["name", "visibility", "member_status"].contains(key))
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
