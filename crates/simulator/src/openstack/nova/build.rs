//! What happens to a server behind the API: scheduling, plugging, booting and tearing down.

use itertools::Itertools;
use serde_json::json;

use super::server::{Fault, Port, Server, Status};
use crate::openstack::cinder;
use crate::openstack::cloud::Cloud;
use crate::openstack::document::Document;
use crate::openstack::http::{Answer, Refusal, require};
use crate::openstack::neutron::{self, Kind};

const HOST_VCPUS: i64 = 1000;
const HOST_GPUS: usize = 8;

pub(super) fn start(cloud: &mut Cloud, server: Server) {
    let id = server.id.clone();
    // The conductor fails on the duplicate key, and tells nobody.
    let hangs = !server
        .tags
        .iter()
        .map(|tag| tag.to_lowercase())
        .all_unique();
    cloud.nova.put(server);
    if hangs {
        return;
    }
    match &mut cloud.nova.held {
        Some(held) => held.push(id),
        None => {
            let options = &cloud.options;
            let delay = options.unlisted_time + options.scheduling_time.min(options.boot_time);
            cloud.after(delay, move |cloud| advance(cloud, &id, schedule));
        }
    }
}

pub(in crate::openstack) fn release_builds(cloud: &mut Cloud) {
    for id in cloud.nova.held.take().unwrap_or_default() {
        advance(cloud, &id, schedule);
    }
}

/// Takes one step of a build, unless the server is on its way out. A refusal becomes its fault.
fn advance(cloud: &mut Cloud, id: &str, step: fn(&mut Cloud, &mut Server) -> Answer<()>) {
    change(cloud, id, |cloud, server| {
        if server.status != Status::Build || server.task == Some("deleting") {
            return;
        }
        if let Err(Refusal {
            status, message, ..
        }) = step(cloud, server)
        {
            // Without a host the server lands in cell 0, whose faults the list does not join.
            let listed = server.host.is_some() || status == 413;
            server.fault = Some(Fault {
                code: status,
                message,
                created: cloud.now,
                listed,
            });
            (server.status, server.task, server.host) = (Status::Error, None, None);
            unplug(cloud, server);
        }
    });
}

/// Lends a server out of the table, so that `work` can change it along with the rest of the cloud.
pub(super) fn change(cloud: &mut Cloud, id: &str, work: impl FnOnce(&mut Cloud, &mut Server)) {
    if let Some(mut server) = cloud.nova.take(id) {
        work(cloud, &mut server);
        server.updated = cloud.now;
        cloud.nova.put(server);
    }
}

fn schedule(cloud: &mut Cloud, server: &mut Server) -> Answer<()> {
    server.scheduled = true;
    let no_host = "No valid host was found. There are not enough hosts available.";
    let (zone, host) = place(cloud, server).ok_or_else(|| Refusal::new(500, no_host))?;
    // The second look at the quota counts rivals that the first did not, so they all fail.
    let project = &server.owner.project;
    let rivals = cloud.nova.ledger.accepted(project);
    if let Some(excess) = rivals.excess(cloud, project, &server.flavor) {
        // Of an exception that is not its own, Nova records only the name: compute/utils.py.
        require!(!cloud.options.unified_limits, 500, "ProjectOverLimit");
        return Err(Refusal::new(413, excess));
    }
    (server.zone, server.host, server.task) = (Some(zone), Some(host), Some("spawning"));
    plug(cloud, server)?;
    let id = server.id.clone();
    let rest = cloud
        .options
        .boot_time
        .saturating_sub(cloud.options.scheduling_time);
    cloud.after(rest, move |cloud| advance(cloud, &id, boot));
    Ok(())
}

/// The emptiest zone and host that can take the server.
fn place(cloud: &Cloud, server: &Server) -> Option<(String, String)> {
    let nova = &cloud.nova;
    let has_gpu = |server: &Server| server.flavor.extra_specs.contains_key("resources:VGPU");
    let load = |host: &String| nova.ledger.load(host);
    let group = server
        .group
        .as_deref()
        .and_then(|id| Some((id, nova.groups.get(id)?)));
    let obeys_group = |host: &String| {
        let Some((id, group)) = group else {
            return true;
        };
        let mut taken = nova.members(id).filter_map(|member| member.host.as_ref());
        match group.policy.as_str() {
            "affinity" => taken.all(|taken| taken == host),
            "anti-affinity" => taken.all(|taken| taken != host),
            _ => true,
        }
    };
    let gpus = |host| {
        nova.live()
            .filter(|it| it.host.as_ref() == Some(host) && has_gpu(it))
            .count()
    };
    (nova.zones.iter())
        .filter(|(name, _)| server.zone.as_ref().is_none_or(|wanted| wanted == *name))
        .filter(|(_, zone)| {
            zone.capacity
                .is_none_or(|most| zone.hosts.iter().map(load).sum::<i64>() < most)
        })
        .flat_map(|(name, zone)| zone.hosts.iter().map(move |host| (name, host)))
        .filter(|(_, host)| server.flavor.vcpus <= HOST_VCPUS && obeys_group(host))
        .filter(|(_, host)| !has_gpu(server) || gpus(host) < HOST_GPUS)
        .min_by_key(|(_, host)| load(host))
        .map(|(zone, host)| (zone.clone(), host.clone()))
}

fn plug(cloud: &mut Cloud, server: &mut Server) -> Answer<()> {
    let aborted = format!(
        "Build of instance {} aborted: Failed to allocate the network(s), not rescheduling.",
        server.id
    );
    let owner = format!("compute:{}", server.zone.as_deref().unwrap_or_default());
    for network in &server.networks {
        let made_by_nova = !network.has("port");
        let id = if made_by_nova {
            let port = json!({"network_id": network.text("uuid")});
            let made = neutron::add(cloud, Kind::Port, &server.owner, &port);
            made.map_err(|_| Refusal::new(500, &aborted))?
        } else {
            network.text("port").to_owned()
        };
        let port = cloud
            .neutron
            .find(Kind::Port, &server.owner, &id)
            .map_err(|_| {
                let cause = format!("Last exception: Port id {id} could not be found.");
                Refusal::new(500, format!("Exceeded maximum number of retries. {cause}"))
            })?;
        if !port.text("device_id").is_empty() {
            // The loser of a race for a port cleans up, and so takes it from the winner.
            neutron::bind(cloud, &id, "", "");
            return Err(Refusal::new(500, aborted));
        }
        neutron::bind(cloud, &id, &server.id, &owner);
        server.ports.push(Port { id, made_by_nova });
    }
    Ok(())
}

fn unplug(cloud: &mut Cloud, server: &mut Server) {
    for port in std::mem::take(&mut server.ports) {
        if port.made_by_nova {
            neutron::remove(cloud, Kind::Port, &port.id).ok();
        } else if cloud.neutron.bound_port(&port.id, &server.id).is_some() {
            neutron::bind(cloud, &port.id, "", "");
        }
    }
}

fn boot(cloud: &mut Cloud, server: &mut Server) -> Answer<()> {
    if let Some(message) = server.planned_fault.take() {
        return Err(Refusal::new(500, message));
    }
    let aborted = |refusal: Refusal| {
        Refusal::new(
            500,
            format!(
                "Build of instance {} aborted: {}",
                server.id, refusal.message
            ),
        )
    };
    for disk in server.disks.iter_mut().filter(|disk| disk.volume.is_none()) {
        let made = cinder::make_for_server(cloud, &server.owner, &server.id, &disk.mapping);
        disk.volume = Some(made.map_err(aborted)?);
    }
    cinder::attach(cloud, &server.id);
    (server.status, server.task) = (Status::Active, None);
    server.launched_at = Some(cloud.now);
    Ok(())
}

/// Starts a deletion. Unless forced, a cloud with soft delete keeps a server that has booted.
pub(super) fn delete(cloud: &mut Cloud, server: &mut Server, force: bool) {
    let booted = matches!(
        server.status,
        Status::Active | Status::Shutoff | Status::SoftDeleted
    );
    let soft = cloud.options.soft_delete && booted && !force;
    server.task = Some(if soft { "soft-deleting" } else { "deleting" });
    let id = server.id.clone();
    cloud.after(cloud.options.delete_time, move |cloud| {
        change(cloud, &id, |cloud, server| match (server.status, soft) {
            (Status::Deleted, _) => {}
            (_, true) => (server.status, server.task) = (Status::SoftDeleted, None),
            (_, false) => destroy(cloud, server),
        });
    });
}

fn destroy(cloud: &mut Cloud, server: &mut Server) {
    unplug(cloud, server);
    for disk in std::mem::take(&mut server.disks) {
        if let Some(volume) = &disk.volume {
            cinder::release(
                cloud,
                volume,
                &server.id,
                disk.mapping.flag("delete_on_termination"),
            );
        }
    }
    server.tags.clear();
    server.metadata.clear();
    (server.status, server.task, server.host) = (Status::Deleted, None, None);
}
