//! Everything in a project that carries a mark.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use cloud::{Credentials, Error, Mark, Marked, Result, Sweep, unless_gone};

use crate::OpenStack;
use crate::client::network::Port;
use crate::client::{Filter, Session};
use crate::provider::{instance, is_denied};

const MEMBER: &str = "member";
const FLOATING_IP: &str = "floating IP";
const TRUNK: &str = "trunk";
const PORT: &str = "port";
const VOLUME: &str = "volume";

#[async_trait]
impl Sweep for OpenStack {
    fn entries(&self, credentials: &Credentials) -> Vec<String> {
        let file = credentials
            .data
            .get("clouds.yaml")
            .and_then(|file| api::document::parse(file).ok());
        let clouds = file
            .as_ref()
            .and_then(|file| file.get("clouds")?.as_object());
        clouds
            .into_iter()
            .flat_map(|clouds| clouds.keys().cloned())
            .collect()
    }

    async fn marked(&self, credentials: &Credentials) -> Result<Vec<Marked>> {
        let session = self.session(credentials).await?;
        let servers = session.compute().servers_with_prefix("").await?.servers;
        let listed: HashSet<_> = servers.iter().map(|server| server.id.clone()).collect();
        let mut marked = members(&session).await?;
        marked.extend(servers.into_iter().map(instance).filter_map(|server| {
            Some(Marked {
                kind: Marked::SERVER,
                mark: server.mark?,
                marked_in: "metadata",
                id: server.id,
                name: server.machine_name.unwrap_or(server.name),
                created: Some(server.created),
                users: Vec::new(),
                parent: None,
            })
        }));
        marked.extend(network(&session).await?);
        marked.extend(volumes(&session).await?);

        // Ports and volumes may still point at a server that is gone.
        let users = marked.iter().flat_map(|resource| &resource.users);
        let mut gone = HashSet::new();
        for id in users
            .filter(|id| !listed.contains(*id))
            .collect::<HashSet<_>>()
        {
            if unless_gone(session.compute().server(id).await)?.is_none() {
                gone.insert(id.clone());
            }
        }
        marked
            .iter_mut()
            .for_each(|resource| resource.users.retain(|id| !gone.contains(id)));
        Ok(marked)
    }

    async fn discard(&self, credentials: &Credentials, resource: &Marked) -> Result<()> {
        let (session, id) = (self.session(credentials).await?, resource.id.as_str());
        let deleted = match (resource.kind, &resource.parent) {
            (MEMBER, Some(pool)) => session.balancer().delete_member(pool, id).await,
            (Marked::SERVER, _) => session.compute().delete_server(id).await,
            (FLOATING_IP, _) => session.network().delete_floating_ip(id).await,
            (TRUNK, _) => session.network().delete_trunk(id).await,
            (PORT, _) => session.network().delete_port(id).await,
            (VOLUME, _) => delete_volume(&session, id).await,
            (kind, _) => Err(Error::invalid(format!("OpenStack has no {kind}"))),
        };
        unless_gone(deleted).map(drop)
    }
}

/// Octavia and Cinder are optional, and so is the right to use them.
fn if_offered<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(error) if is_denied(&error) => Ok(T::default()),
        other => other,
    }
}

async fn members(session: &Session) -> Result<Vec<Marked>> {
    let mut marked = Vec::new();
    let pools = if_offered(session.balancer().pools(&own(session)).await)?;
    for pool in pools.iter().filter(|pool| !pool.member_ids.is_empty()) {
        let members = unless_gone(session.balancer().members(&pool.id).await)?;
        marked.extend(members.into_iter().flatten().filter_map(|member| {
            Some(Marked {
                kind: MEMBER,
                mark: member.tags.iter().find_map(|tag| Mark::find(tag))?,
                marked_in: "tags",
                id: member.id,
                name: member.name,
                created: member.created_at,
                users: Vec::new(),
                parent: Some(pool.id.clone()),
            })
        }));
    }
    Ok(marked)
}

/// An administrator's lists would span all projects.
fn own(session: &Session) -> Filter {
    Filter::by("project_id", &session.account().project_id)
}

async fn network(session: &Session) -> Result<Vec<Marked>> {
    let (neutron, own) = (session.network(), own(session));
    let ports = neutron.ports(&own).await?;
    let by_id: HashMap<_, _> = ports.iter().map(|port| (port.id.as_str(), port)).collect();
    // What hangs on somebody else's port is theirs to use.
    let through = |port_id: &str| {
        let port = by_id.get(port_id)?;
        servers_on(port)
            .filter(|servers| !servers.is_empty() || Mark::find(&port.description).is_some())
    };

    let mut marked = Vec::new();
    for ip in neutron.floating_ips(&own).await? {
        let users = ip.port_id.as_deref().map_or(Some(Vec::new()), through);
        marked.extend(described(
            FLOATING_IP,
            &ip.id,
            &ip.floating_ip_address,
            &ip.description,
            ip.created_at,
            users,
        ));
    }
    // Without trunks, Neutron may not even know the word.
    if ports.iter().any(|port| port.trunk_details.is_some()) {
        for trunk in neutron.trunks(&own).await? {
            let users = through(&trunk.port_id);
            marked.extend(described(
                TRUNK,
                &trunk.id,
                &trunk.name,
                &trunk.description,
                trunk.created_at,
                users,
            ));
        }
    }
    for port in &ports {
        marked.extend(described(
            PORT,
            &port.id,
            &port.name,
            &port.description,
            port.created_at,
            servers_on(port),
        ));
    }
    Ok(marked)
}

/// `None` if something other than a server uses the port.
fn servers_on(port: &Port) -> Option<Vec<String>> {
    let is_servers = port.device_owner.is_empty() || port.device_owner.starts_with("compute:");
    is_servers.then(|| {
        Some(port.device_id.clone())
            .into_iter()
            .filter(|id| !id.is_empty())
            .collect()
    })
}

async fn volumes(session: &Session) -> Result<Vec<Marked>> {
    let volumes = if_offered(session.volume().list(&Filter::default()).await)?;
    let marked = volumes.iter().filter_map(|volume| {
        let users = volume
            .attachments
            .iter()
            .filter_map(|attached| attached.server_id.clone());
        described(
            VOLUME,
            &volume.id,
            &volume.name,
            &volume.description,
            volume.created_at,
            Some(users.collect()),
        )
    });
    Ok(marked.collect())
}

/// `None` without a mark, and for what is in some other use than by the servers in `users`.
fn described(
    kind: &'static str,
    id: &str,
    name: &str,
    description: &str,
    created: Option<jiff::Timestamp>,
    users: Option<Vec<String>>,
) -> Option<Marked> {
    Some(Marked {
        kind,
        id: id.into(),
        name: name.into(),
        mark: Mark::find(description)?,
        marked_in: "description",
        created,
        users: users?,
        parent: None,
    })
}

/// A create that was refused may have left a reservation, which blocks the deletion.
async fn delete_volume(session: &Session, id: &str) -> Result<()> {
    let cinder = session.volume();
    if cinder.get(id).await?.status == "reserved" {
        for attachment in cinder.attachments(id).await? {
            let Some(server) = &attachment.server_id else {
                continue;
            };
            if unless_gone(session.compute().server(server).await)?.is_none() {
                unless_gone(cinder.delete_attachment(&attachment.id).await)?;
            }
        }
    }
    cinder.delete(id).await
}
