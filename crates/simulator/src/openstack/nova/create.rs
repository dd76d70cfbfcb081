//! `POST /servers`: everything that happens before the 202.

use itertools::Itertools;
use serde_json::{Value, json};

use super::server::{Disk, Server, Status};
use super::{build, ledger, schema};
use crate::openstack::cloud::{Cloud, count};
use crate::openstack::document::{Document, new_id};
use crate::openstack::http::{Answer, Refusal, Request, reply, require};
use crate::openstack::neutron::Kind;
use crate::openstack::{CreateTags, Flavor, cinder};

pub(super) fn create(cloud: &mut Cloud, request: &Request) -> Answer {
    let asked = request.payload("server")?;
    schema::server(asked, request.version)?;
    let tags = tags(cloud, asked)?;
    let metadata = schema::metadata(asked.at("metadata"))?;
    let project = &request.caller.project;
    let optional = |key| asked.at(key).as_str().map(str::to_owned);

    let flavor = asked.text("flavorRef");
    let Some(flavor) = cloud.nova.flavors.get(flavor).cloned() else {
        return Err(Refusal::invalid(format!(
            "Flavor {flavor} could not be found."
        )));
    };
    let zone = optional("availability_zone");
    require!(
        zone.as_ref()
            .is_none_or(|zone| cloud.nova.zones.contains_key(zone)),
        400,
        "The requested availability zone is not available"
    );
    check_disks(cloud, request, asked, &flavor)?;
    let most = cloud.quotas.limit(project, "metadata_items");
    require!(
        cloud
            .quotas
            .allows(project, "metadata_items", count(metadata.keys())),
        403,
        "Maximum number of metadata items exceeds {most}"
    );
    check_networks(cloud, request, asked.list("networks"))?;
    let key_name = optional("key_name");
    let owns = |name: &String| {
        cloud
            .nova
            .key_pairs
            .contains(&(request.caller.user.clone(), name.clone()))
    };
    require!(
        key_name.as_ref().is_none_or(owns),
        400,
        "Invalid key_name provided."
    );
    let group = request.body.at("os:scheduler_hints").at("group").as_str();
    if let Some(id) = group {
        let found = cloud
            .nova
            .groups
            .get(id)
            .is_some_and(|group| group.project == *project);
        require!(found, 400, "Instance group {id} could not be found.");
    }
    if let Some(excess) = cloud
        .nova
        .ledger
        .scheduled(project)
        .excess(cloud, project, &flavor)
    {
        return Err(Refusal::new(403, excess));
    }

    let id = new_id();
    let disks = reserve_volumes(cloud, &id, asked.list("block_device_mapping_v2"))?;
    // Nova makes this check last, and does not undo the reservations.
    if let Some(group) = group {
        check_room_in_group(cloud, project, count(cloud.nova.members(group)))?;
    }
    let server = Server {
        id: id.clone(),
        rank: cloud.nova.servers.len(),
        name: asked.text("name").to_owned(),
        owner: request.caller.clone(),
        flavor,
        image: optional("imageRef").filter(|image| !image.is_empty()),
        zone,
        host: None,
        group: group.map(str::to_owned),
        key_name,
        config_drive: asked.flag("config_drive"),
        description: optional("description"),
        user_data: optional("user_data"),
        tags,
        metadata,
        networks: asked.list("networks").to_vec(),
        ports: Vec::new(),
        disks,
        status: Status::Build,
        task: Some("scheduling"),
        scheduled: false,
        locked: false,
        access_ipv4: String::new(),
        fault: None,
        planned_fault: cloud.nova.next_faults.pop_front(),
        created: cloud.now,
        updated: cloud.now,
        launched_at: None,
        listed_from: cloud.time_in(cloud.options.unlisted_time),
    };
    build::start(cloud, server);
    let links = json!([{"rel": "self", "href": format!("{}/v2.1/servers/{id}", request.root)}]);
    reply(
        202,
        json!({"server": {"id": id, "links": links, "adminPass": "simulated"}}),
    )
}

fn tags(cloud: &Cloud, asked: &Value) -> Answer<Vec<String>> {
    let tags = asked.texts("tags").into_iter().unique().map(str::to_owned);
    match cloud.options.server_create_tags {
        CreateTags::Kept => Ok(tags.collect()),
        CreateTags::Dropped => Ok(Vec::new()),
        CreateTags::Refused => {
            schema::only("server", asked, |key| key != "tags").map(|()| Vec::new())
        }
    }
}

fn check_networks(cloud: &Cloud, request: &Request, networks: &[Value]) -> Answer<()> {
    for network in networks {
        if let Some(id) = network.at("port").as_str() {
            let port = cloud.neutron.find(Kind::Port, &request.caller, id);
            let port =
                port.map_err(|_| Refusal::invalid(format!("Port id {id} could not be found.")))?;
            require!(
                port.text("device_id").is_empty(),
                409,
                "Port {id} is still in use."
            );
            require!(
                !cloud.options.ports_request_bandwidth || request.version >= 72,
                400,
                "Creating servers with ports having resource requests, like a port with a QoS \
                 minimum bandwidth policy, is not supported until microversion 2.72."
            );
        } else {
            let found = cloud
                .neutron
                .find(Kind::Network, &request.caller, network.text("uuid"));
            found.map_err(|refusal| Refusal::invalid(refusal.message))?;
        }
    }
    Ok(())
}

fn check_disks(cloud: &Cloud, request: &Request, asked: &Value, flavor: &Flavor) -> Answer<()> {
    let devices = asked.list("block_device_mapping_v2");
    let boots = |device: &Value| device.number("boot_index") == Some(0);
    match asked.text("imageRef") {
        "" => require!(devices.iter().any(boots), 400, "Missing imageRef attribute"),
        image if flavor.disk == 0 => {
            check_image(cloud, image, flavor, i64::MAX, "Flavor's disk")?;
            require!(
                request.caller.admin,
                403,
                "Only volume-backed servers are allowed for flavors with zero disk."
            );
        }
        image => check_image(cloud, image, flavor, flavor.disk, "Flavor's disk")?,
    }
    require!(
        devices.is_empty() || devices.iter().any(boots),
        400,
        "Block Device Mapping is Invalid: Boot sequence for the instance and image/block device \
         mapping combination is not valid."
    );
    let mut ephemeral = 0;
    for device in devices {
        let (id, size) = (
            device.text("uuid"),
            device.number("volume_size").unwrap_or_default(),
        );
        match (device.text("source_type"), device.text("destination_type")) {
            (_, "local") if !cloud.options.local_disks => {
                return Err(schema::invalid(
                    "destination_type",
                    "local",
                    "is not one of ['volume']",
                ));
            }
            ("image", "volume") => check_image(cloud, id, flavor, size, "Volume")?,
            ("blank", "local") => ephemeral += size,
            ("volume", _) => {
                let volume = cloud.cinder.volume(&request.caller, id).map_err(|_| {
                    Refusal::invalid(format!(
                        "Block Device Mapping is Invalid: failed to get volume {id}."
                    ))
                })?;
                require!(
                    !boots(device) || volume.flag("bootable"),
                    400,
                    "Block Device {id} is not bootable."
                );
                require!(
                    !volume.flag("multiattach") || request.version >= 60,
                    400,
                    "Multiattach volumes are only supported starting with compute API version 2.60."
                );
            }
            _ => {}
        }
    }
    require!(
        ephemeral <= flavor.ephemeral,
        400,
        "Ephemeral disks requested are larger than the instance type allows."
    );
    Ok(())
}

pub(super) fn check_image(
    cloud: &Cloud,
    id: &str,
    flavor: &Flavor,
    gib: i64,
    disk: &str,
) -> Answer<()> {
    let image = cloud.glance.images.get(id);
    let image = image.ok_or_else(|| Refusal::invalid("Can not find requested image"))?;
    require!(
        image.text("status") == "active",
        400,
        "Image {id} is not active."
    );
    require!(
        Some(gib) >= image.number("min_disk"),
        400,
        "{disk} is smaller than the minimum size specified in image metadata."
    );
    require!(
        Some(flavor.ram) >= image.number("min_ram"),
        400,
        "Flavor's memory is too small for requested image."
    );
    Ok(())
}

fn reserve_volumes(cloud: &mut Cloud, server: &str, devices: &[Value]) -> Answer<Vec<Disk>> {
    let mut disks = Vec::new();
    for device in devices
        .iter()
        .filter(|device| device.text("destination_type") == "volume")
    {
        let volume =
            (device.text("source_type") == "volume").then(|| device.text("uuid").to_owned());
        if let Some(volume) = &volume {
            cinder::reserve(cloud, volume, server)?;
        }
        disks.push(Disk {
            mapping: device.clone(),
            volume,
        });
    }
    Ok(disks)
}

fn check_room_in_group(cloud: &Cloud, project: &str, members: i64) -> Answer<()> {
    let resource = "server_group_members";
    if cloud.quotas.allows(project, resource, members + 1) {
        return Ok(());
    }
    let message = if cloud.options.unified_limits {
        // This limit is the whole cloud's, so Nova names no project.
        let limit = cloud.quotas.limit(project, resource);
        ledger::over_a_limit("None", [(resource, limit, members, 1)])
    } else {
        "Quota exceeded, too many servers in group".to_owned()
    };
    Err(Refusal::new(403, message))
}
