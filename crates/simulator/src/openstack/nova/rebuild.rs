//! The action `rebuild`: what happens before the 202, and then on the scheduler and the host.

use serde_json::Value;

use super::server::{Fault, Server, Status};
use super::{build, create, read, schema};
use crate::openstack::cloud::Cloud;
use crate::openstack::document::Document;
use crate::openstack::http::{Answer, Request, reply, require};

/// The fields of the action, and the microversion that brought each.
const FIELDS: [(&str, u32); 5] = [
    ("imageRef", 1),
    ("adminPass", 1),
    ("metadata", 1),
    ("key_name", 54),
    ("user_data", 57),
];

pub(super) fn rebuild(cloud: &mut Cloud, request: &Request, server: &mut Server) -> Answer {
    let asked = request.payload("rebuild")?;
    let is_known = |key: &str| (FIELDS.iter()).any(|it| it.0 == key && request.version >= it.1);
    schema::only("rebuild", asked, is_known)?;
    let metadata = asked.get("metadata").map(schema::metadata).transpose()?;
    // Null removes, and absence keeps.
    let given = |key| Some(asked.get(key)?.as_str().map(str::to_owned));
    require!(
        !server.flavor.extra_specs.contains_key("hw:tpm_version"),
        400,
        "Operation 'rebuild' not supported for vTPM-enabled instance ({}).",
        server.id
    );
    server.require_unlocked(&request.caller)?;
    server.require_status("rebuild", &[Status::Active, Status::Shutoff, Status::Error])?;
    server.require_no_task("rebuild")?;
    if let Some(Some(name)) = given("key_name") {
        let key = (request.caller.user.clone(), name);
        require!(
            cloud.nova.key_pairs.contains(&key),
            400,
            "Invalid key_name provided."
        );
    }
    let image = asked.text("imageRef").to_owned();
    require!(
        cloud.glance.images.contains_key(&image),
        400,
        "Cannot find image for rebuild"
    );
    let root = root_volume(cloud, request, server)?;
    let (old_image, size) = match root {
        Some(root) => (root.at("volume_image_metadata").text("image_id"), i64::MAX),
        None => (
            server.image.as_deref().unwrap_or_default(),
            server.flavor.disk,
        ),
    };
    let (is_new_image, reimages) = (old_image != image, request.version >= 93);
    require!(
        root.is_none() || !is_new_image || reimages,
        400,
        "Image {image} is unacceptable: Unable to rebuild with a different image for a \
         volume-backed server."
    );
    create::check_image(cloud, &image, &server.flavor, size, "Flavor's disk")?;

    let job = Job {
        volume: root.filter(|_| reimages).map(|it| it.text("id").to_owned()),
        old_image: server.image.clone(),
        is_refused: is_new_image && cloud.nova.refusals_ahead > 0,
        fault: cloud.nova.next_faults.pop_front(),
        image: image.clone(),
    };
    cloud.nova.refusals_ahead -= usize::from(job.is_refused);
    server.task = Some("rebuilding");
    server.image = server.image.is_some().then_some(image);
    server.metadata = metadata.unwrap_or(server.metadata.clone());
    server.key_name = given("key_name").unwrap_or(server.key_name.clone());
    server.user_data = given("user_data").unwrap_or(server.user_data.clone());
    let (id, delay) = (server.id.clone(), cloud.options.scheduling_time);
    cloud.after(delay, move |cloud| {
        build::change(cloud, &id, |cloud, server| job.schedule(cloud, server));
    });
    reply(202, read::document(cloud, request, server))
}

fn root_volume<'a>(
    cloud: &'a Cloud,
    request: &Request,
    server: &Server,
) -> Answer<Option<&'a Value>> {
    let mut disks = server.disks.iter();
    let root = disks.find(|it| it.mapping.number("boot_index") == Some(0));
    let id = root.and_then(|it| it.volume.as_ref());
    id.map(|id| cloud.cinder.volume(&request.caller, id))
        .transpose()
}

struct Job {
    image: String,
    old_image: Option<String>,
    /// The root volume, if it is to be wiped.
    volume: Option<String>,
    is_refused: bool,
    fault: Option<String>,
}

impl Job {
    fn schedule(self, cloud: &mut Cloud, server: &mut Server) {
        if server.task != Some("rebuilding") {
            return;
        }
        if self.is_refused {
            // The image is put back, but not the metadata. The old guest runs on.
            server.image = self.old_image;
            let why = "No valid host was found. There are not enough hosts available.";
            return fail(cloud, server, why.to_owned());
        }
        server.task = Some("rebuild_spawning");
        let (id, options) = (server.id.clone(), &cloud.options);
        let rest = options.boot_time.saturating_sub(options.scheduling_time);
        cloud.after(rest, move |cloud| {
            build::change(cloud, &id, |cloud, server| self.spawn(cloud, server));
        });
    }

    fn spawn(self, cloud: &mut Cloud, server: &mut Server) {
        if server.task != Some("rebuild_spawning") {
            return;
        }
        if let Some(message) = self.fault {
            return fail(cloud, server, message);
        }
        if let Some(volume) = &self.volume {
            cloud.cinder.reimage(volume, &self.image);
        }
        if server.status != Status::Shutoff {
            server.status = Status::Active;
        }
        (server.task, server.fault) = (None, None);
        server.launched_at = Some(cloud.now);
    }
}

fn fail(cloud: &Cloud, server: &mut Server, message: String) {
    (server.status, server.task) = (Status::Error, None);
    server.fault = Some(Fault {
        code: 500,
        message,
        created: cloud.now,
        listed: true,
    });
}
