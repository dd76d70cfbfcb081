//! Attachments: Nova's hold on a volume, from `reserved` to `in-use` and back.

use serde_json::{Value, json};

use super::{Cinder, about_volumes, volumes};
use crate::openstack::cloud::Cloud;
use crate::openstack::document::{Document, new_id};
use crate::openstack::http::{Answer, Refusal, Request, reply, require};
use crate::openstack::keystone::Caller;

pub(super) fn route(cloud: &mut Cloud, request: &Request, path: &[&str]) -> Answer {
    let cinder = &cloud.cinder;
    match (request.method.as_str(), path) {
        ("GET", [] | ["detail"]) => {
            let mut found = about_volumes(cinder, &cinder.attachments, "volume_id", request);
            let server = request.parameter("instance_id");
            found.retain(|attachment| server.is_none_or(|id| attachment.text("instance") == id));
            reply(200, json!({"attachments": found}))
        }
        ("DELETE", [id]) => {
            let missing =
                || Refusal::new(404, format!("Volume attachment {id} could not be found."));
            let attachment = cinder.attachments.get(*id).ok_or_else(missing)?.clone();
            let (volume, server) = (attachment.text("volume_id"), attachment.text("instance"));
            cinder.volume(&request.caller, volume)?;
            require!(
                !cloud
                    .nova
                    .servers
                    .get(server)
                    .is_some_and(|server| server.exists()),
                409,
                "ConflictNovaUsingAttachment: Detach volume from instance {server} using the Compute API"
            );
            release(cloud, volume, server, false);
            reply(200, json!({"attachments": []}))
        }
        _ => Err(Refusal::no_route()),
    }
}

pub(in crate::openstack) fn reserve(cloud: &mut Cloud, volume: &str, server: &str) -> Answer<()> {
    let cinder = &mut cloud.cinder;
    let free = cinder.volumes.get(volume).is_some_and(|volume| {
        volume.text("status") == "available"
            || (volume.flag("multiattach") && volume.text("status") == "in-use")
    });
    require!(
        free,
        400,
        "Invalid volume: Volume {volume} status must be available or downloading to reserve."
    );
    let id = new_id();
    let attachment =
        json!({"id": id, "status": "reserved", "instance": server, "volume_id": volume});
    cinder.attachments.insert(id, attachment);
    cinder.reflect_attachments(volume);
    Ok(())
}

/// Makes and reserves the volume that an entry of `block_device_mapping_v2` describes.
pub(in crate::openstack) fn make_for_server(
    cloud: &mut Cloud,
    owner: &Caller,
    server: &str,
    mapping: &Value,
) -> Answer<String> {
    let asked = json!({
        "name": "",
        "description": "",
        "size": mapping.at("volume_size"),
        "volume_type": mapping.at("volume_type"),
        "imageRef": mapping.at("uuid"),
    });
    let id = volumes::add(cloud, owner, &asked)?;
    volumes::finish(cloud, &id);
    reserve(cloud, &id, server)?;
    Ok(id)
}

/// Completes all of a server's reservations.
pub(in crate::openstack) fn attach(cloud: &mut Cloud, server: &str) {
    let mut volumes = Vec::new();
    for attachment in cloud
        .cinder
        .attachments
        .values_mut()
        .filter(|it| it.text("instance") == server)
    {
        attachment.set("status", "attached");
        volumes.push(attachment.text("volume_id").to_owned());
    }
    volumes
        .iter()
        .for_each(|volume| cloud.cinder.reflect_attachments(volume));
}

pub(in crate::openstack) fn release(cloud: &mut Cloud, volume: &str, server: &str, delete: bool) {
    let attachments = &mut cloud.cinder.attachments;
    attachments.retain(|_, it| (it.text("volume_id"), it.text("instance")) != (volume, server));
    cloud.cinder.reflect_attachments(volume);
    if delete {
        // Nova only logs a refusal, so a volume with a snapshot stays.
        volumes::delete(cloud, volume, false).ok();
    }
}

impl Cinder {
    /// Derives a volume's status. Its `attachments` leave out mere reservations.
    fn reflect_attachments(&mut self, id: &str) {
        let (attached, reserved): (Vec<_>, Vec<_>) = (self.attachments.values())
            .filter(|attachment| attachment.text("volume_id") == id)
            .partition(|attachment| attachment.text("status") == "attached");
        let Some(volume) = self.volumes.get_mut(id) else {
            return;
        };
        let status = match (attached.is_empty(), reserved.is_empty()) {
            (false, _) => "in-use",
            (true, false) => "reserved",
            (true, true) => "available",
        };
        let shown = attached.iter().map(|it| {
            json!({"id": id, "volume_id": id, "attachment_id": it.at("id"), "server_id": it.at("instance")})
        });
        volume.set("status", status);
        volume.set("attachments", Value::from_iter(shown));
    }
}
