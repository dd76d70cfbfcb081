//! Cinder: its state, its routes, and the small resources around volumes.

mod attachments;
mod volumes;

use std::collections::BTreeSet;

use serde_json::{Value, json};

pub(super) use self::attachments::{attach, make_for_server, release, reserve};
use super::cloud::{Cloud, count};
use super::document::{Document, Table, new_id};
use super::http::{Answer, Refusal, Request, empty, reply};
use super::keystone::Caller;
use super::nova;

pub(super) const MAX_MICROVERSION: u32 = 70;
const OWNER: &str = "os-vol-tenant-attr:tenant_id";

#[derive(Default)]
pub(super) struct Cinder {
    pub zones: BTreeSet<String>,
    pub failures_ahead: usize,
    types: Table,
    volumes: Table,
    attachments: Table,
    snapshots: Table,
    messages: Table,
}

impl Cinder {
    pub(super) fn add_type(&mut self, name: &str, multiattach: bool) -> String {
        let id = new_id();
        let specs = if multiattach {
            json!({"multiattach": "<is> True"})
        } else {
            json!({})
        };
        self.types.insert(
            id.clone(),
            json!({"id": id, "name": name, "is_public": true, "extra_specs": specs}),
        );
        id
    }

    pub(super) fn volume(&self, caller: &Caller, id: &str) -> Answer<&Value> {
        let found = self
            .volumes
            .get(id)
            .filter(|volume| caller.may_see(volume.text(OWNER)));
        found.ok_or_else(|| Refusal::new(404, format!("Volume {id} could not be found.")))
    }

    pub(super) fn reimage(&mut self, id: &str, image: &str) {
        if let Some(volume) = self.volumes.get_mut(id) {
            volume.set("volume_image_metadata", json!({"image_id": image}));
        }
    }

    fn set_status(&mut self, id: &str, status: &str) {
        if let Some(volume) = self.volumes.get_mut(id) {
            volume.set("status", status);
        }
    }

    /// Volumes and GiB.
    fn usage(&self, project: &str) -> (i64, i64) {
        let owned = || {
            self.volumes
                .values()
                .filter(|volume| volume.text(OWNER) == project)
        };
        (
            count(owned()),
            owned().filter_map(|volume| volume.number("size")).sum(),
        )
    }
}

pub(super) fn route(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Answer {
    let cinder = &mut cloud.cinder;
    match (request.method.as_str(), path) {
        (_, ["volumes", rest @ ..]) => volumes::route(cloud, request, rest),
        (_, ["attachments", rest @ ..]) if request.version >= 27 => {
            attachments::route(cloud, request, rest)
        }
        ("GET", ["types"]) => reply(
            200,
            json!({"volume_types": Value::from_iter(cinder.types.values().cloned())}),
        ),
        ("GET", ["os-availability-zone"]) => nova::zones(cinder.zones.iter()),
        ("GET", ["messages"]) if request.version >= 3 => reply(
            200,
            json!({"messages": about_volumes(cinder, &cinder.messages, "resource_uuid", request)}),
        ),
        ("GET", ["snapshots"] | ["snapshots", "detail"]) => reply(
            200,
            json!({"snapshots": about_volumes(cinder, &cinder.snapshots, "volume_id", request)}),
        ),
        ("POST", ["snapshots"]) => {
            let asked = request.payload("snapshot")?;
            let volume = cinder
                .volume(&request.caller, asked.text("volume_id"))?
                .text("id");
            let id = new_id();
            let snapshot = json!({"id": id, "name": asked.at("name"), "volume_id": volume, "status": "available"});
            cinder.snapshots.insert(id, snapshot.clone());
            reply(202, json!({"snapshot": snapshot}))
        }
        (method @ ("GET" | "DELETE"), ["snapshots", id]) => {
            let missing = || Refusal::new(404, format!("Snapshot {id} could not be found."));
            match method {
                "GET" => reply(
                    200,
                    json!({"snapshot": cinder.snapshots.get(*id).ok_or_else(missing)?}),
                ),
                _ => cinder
                    .snapshots
                    .remove(*id)
                    .ok_or_else(missing)
                    .and(empty(202)),
            }
        }
        ("GET", ["limits"]) => limits(cloud, &request.caller.project),
        ("GET" | "PUT", ["os-quota-sets", project]) => cloud.quotas.serve(
            request,
            project,
            "quota_set",
            &["volumes", "gigabytes", "snapshots"],
        ),
        _ => Err(Refusal::no_route()),
    }
}

/// The documents whose `key` names one of the caller's volumes, or the one that the query names.
fn about_volumes(cinder: &Cinder, table: &Table, key: &str, request: &Request) -> Vec<Value> {
    (table.values())
        .filter(|document| cinder.volume(&request.caller, document.text(key)).is_ok())
        .filter(|document| {
            request
                .parameter(key)
                .is_none_or(|id| document.text(key) == id)
        })
        .cloned()
        .collect()
}

fn limits(cloud: &Cloud, project: &str) -> Answer {
    let (volumes, gigabytes) = cloud.cinder.usage(project);
    let absolute = json!({
        "maxTotalVolumes": cloud.quotas.limit(project, "volumes"),
        "maxTotalVolumeGigabytes": cloud.quotas.limit(project, "gigabytes"),
        "totalVolumesUsed": volumes,
        "totalGigabytesUsed": gigabytes,
    });
    reply(200, json!({"limits": {"rate": [], "absolute": absolute}}))
}
