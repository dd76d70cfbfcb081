//! Ports. They are made before the server, and never made again for one that has booted.

mod listed;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use cloud::lifecycle::Effect;
use cloud::{
    Address, Error, Instance, Mark, Marked, Purpose, Reason, Result, State, Wait, unless_gone,
};
use itertools::Itertools;

use self::listed::User;
pub(in crate::provider) use self::listed::{ListPorts, Listed};
use super::effects::{self, Delete, NewResource};
use super::{Attached, Found, Handler, Kind, Resource};
use crate::client::network::{NewPort, Port, Taggable, Trunk};
use crate::client::{Filter, Session, code};
use crate::provider::backend::{Connection, Decider, Executor, Step};
use crate::provider::create::roll_back;
use crate::provider::record::Progress;
use crate::resolve::{Plan, PlannedPort};
use crate::spec::Spec;

/// How the `device_owner` of a server's port starts.
const SERVERS_OWNER: &str = "compute:";

pub(super) struct Ports;

#[async_trait]
impl Handler for Ports {
    fn name(&self) -> &'static str {
        "port"
    }

    fn name_resources(&self, decider: &mut Decider<'_>, plan: &Plan) -> Step<()> {
        let listed = list_planned(decider, plan)?;
        for PlannedPort { request, .. } in &plan.ports {
            let is_it = |it: &&Port| it.name == request.name && it.network_id == request.network_id;
            let resource = match listed.leftovers(decider).find(is_it) {
                Some(port) => Found::from(port).to_resource(),
                None => Resource::planned(Kind::Port, &request.name),
            };
            decider.record.resources.push(resource);
        }
        Ok(())
    }

    fn create(&self, decider: &mut Decider<'_>, plan: &Plan) {
        for PlannedPort { request, .. } in &plan.ports {
            let marked = NewPort {
                description: effects::marked(decider, &request.description),
                ..request.clone()
            };
            effects::create(
                decider,
                Purpose::Prepare,
                &request.name,
                marked,
                &request.tags,
            );
        }
    }

    /// Ports that were not made just now may have been deleted or taken since.
    fn check(&self, decider: &mut Decider<'_>) -> Step {
        let record = &decider.record;
        let is_taken_over = |resource: &Resource| resource.attempt.number == 0;
        if record.server.attempt.number == 0 && !record.resources.iter().any(is_taken_over) {
            return Ok(None);
        }
        let listed = list_recorded(decider)?;
        if let Some(state) = await_unseen_server(decider, listed) {
            return Ok(Some(state));
        }
        for id in decider.record.ids(Kind::Port) {
            match listed.get(&id).map(|port| (port, listed.user(port))) {
                Some((_, User::Nobody)) => {}
                Some((port, User::Dead)) => decider.act(Purpose::Prepare, FreePort(port.clone())),
                Some((_, User::Other)) | None => return Ok(Some(roll_back(decider))),
            }
        }
        Ok(None)
    }

    /// Reports a port that the server has lost.
    fn maintain(&self, decider: &mut Decider<'_>, server: &Instance) -> Step {
        let shows = |ip: &String| server.addresses.contains(&Address::Internal(ip.clone()));
        let is_suspect =
            |it: &Resource| !it.addresses.is_empty() && !it.addresses.iter().any(shows);
        if !decider.record.resources.iter().any(is_suspect) {
            return Ok(None);
        }
        let listed = list_recorded(decider)?;
        for resource in decider
            .record
            .resources
            .iter_mut()
            .filter(|it| is_suspect(it))
        {
            let id = resource.id().unwrap_or_default();
            let fate = match listed.get(id) {
                None => "was deleted",
                Some(port) if port.device_id != server.id => "was detached",
                Some(port) => {
                    resource.addresses = Found::from(port).addresses;
                    continue;
                }
            };
            let name = &resource.name;
            let message = format!("port {name} ({id}) {fate}; replace the Machine to get it back");
            return Ok(Some(State::Waiting(Wait::new(Reason::PortLost, message))));
        }
        Ok(None)
    }

    fn adopt_leftovers(&self, decider: &mut Decider<'_>, spec: &Spec) -> Step<()> {
        for (port, _) in leftovers(decider, spec)? {
            decider.record.adopt(&port.into());
        }
        Ok(())
    }

    fn remove(&self, decider: &mut Decider<'_>) -> Step {
        let (ids, trunks) = (
            decider.record.ids(Kind::Port),
            decider.record.ids(Kind::Trunk),
        );
        if ids.is_empty() {
            return Ok(None);
        }
        let listed = list_recorded(decider)?;
        let mut servers = ids
            .iter()
            .filter_map(|id| listed.servers.get(&listed.get(id)?.device_id));
        if let Some(server) = servers.find(|server| decider.context.has_marked(server)) {
            // It was in no list, but it exists. Its port was the last chance to learn that.
            decider.record.server.attempt.succeed(&server.id);
            decider.record.progress = Progress::Forward;
            return Ok(Some(decider.decide_again()));
        }
        if let Some(state) = await_unseen_server(decider, listed) {
            return Ok(Some(state));
        }
        for id in ids {
            let Some(port) = listed.get(&id) else {
                decider.record.forget(&id);
                continue;
            };
            let is_own = |trunk: &Found| {
                let is_marked = trunk
                    .mark()
                    .is_some_and(|it| decider.context.identity.owns(&it));
                is_marked || trunks.contains(&trunk.id)
            };
            let trunk = listed.trunk_of(port).map(Found::from).filter(is_own);
            // One that the record has lost would hold its port for ever.
            trunk.iter().for_each(|trunk| decider.record.adopt(trunk));
            if listed.user(port) == User::Other {
                effects::leave(decider, Kind::Port, &id, &port.device_id);
                trunk.inspect(|it| effects::leave(decider, Kind::Trunk, &it.id, &port.device_id));
            } else if trunk.is_none() {
                // Neutron refuses to delete a trunk's parent.
                decider.act(Purpose::Remove, Delete(Kind::Port, id));
            }
        }
        Ok(None)
    }

    async fn find(&self, session: &Session, name: &str, _: &Mark) -> Result<Vec<Found>> {
        let ports = session.network().ports(&Filter::by("name", name)).await?;
        Ok(ports.iter().map_into().collect())
    }

    async fn find_attached(&self, server: &Attached<'_>) -> Result<Vec<Found>> {
        Ok(server.ports.iter().copied().map_into().collect())
    }

    async fn list_marked(&self, _: &Session, ports: &[Port]) -> Result<Vec<Marked>> {
        let marked = |port| Found::from(port).into_marked(servers_on(port)?);
        Ok(ports.iter().filter_map(marked).collect())
    }

    /// From 2026.2, policy refuses to delete a server's port, even if the server is gone.
    async fn delete(&self, session: &Session, id: &str, _: Option<&str>) -> Result<()> {
        let neutron = session.network();
        let refusal = match neutron.delete_port(id).await {
            Err(error) if error.has_code(code::FORBIDDEN) => error,
            other => return other,
        };
        let port = neutron.port(id).await?;
        let server = port.device_id.as_str();
        if !port.device_owner.starts_with(SERVERS_OWNER)
            || (!server.is_empty()
                && unless_gone(session.compute().server(server).await)?.is_some())
        {
            return Err(refusal);
        }
        neutron.free_port(&port).await?;
        neutron.delete_port(id).await
    }

    fn in_neutron(&self) -> Option<Taggable> {
        Some(Taggable::Port)
    }
}

/// Gives the state to report while Nova has bound a port to a server that it does not show.
fn await_unseen_server(decider: &mut Decider<'_>, listed: &Listed) -> Option<State> {
    let ids = decider.record.ids(Kind::Port);
    let wait = (ids.iter().filter_map(|id| listed.get(id)))
        .filter(|port| listed.user(port) == User::Dead && !port.device_owner.is_empty())
        .find_map(|port| {
            let (server, name) = (&decider.record.server, format!("port {}", port.id));
            server.unjudged_loss(decider.context, &port.device_id, &name)
        })?;
    Some(decider.wait(wait, Some(decider.next_list())))
}

pub(super) fn list_planned<'a>(decider: &Decider<'a>, plan: &Plan) -> Step<&'a Arc<Listed>> {
    let names = plan.ports.iter().map(|port| port.request.name.clone());
    decider.ask(ListPorts("name", names.collect()))
}

pub(in crate::provider) fn list_recorded<'a>(decider: &Decider<'a>) -> Step<&'a Arc<Listed>> {
    decider.ask(ListPorts("id", decider.record.ids(Kind::Port)))
}

/// The unused ports that an earlier provider made for this Machine, each with its trunk.
pub(super) fn leftovers<'a>(
    decider: &Decider<'a>,
    spec: &Spec,
) -> Step<Vec<(&'a Port, Option<&'a Trunk>)>> {
    let names = spec.possible_port_names(&decider.context.identity.name);
    let listed = decider.ask(ListPorts("name", names.clone()))?;
    let own = listed
        .leftovers(decider)
        .filter(|it| names.contains(&it.name));
    Ok(own.map(|port| (port, listed.trunk_of(port))).collect())
}

/// The server that a port is bound to, if any. `None` if something else, such as a router, uses it.
fn servers_on(port: &Port) -> Option<Vec<String>> {
    let is_servers = port.device_owner.is_empty() || port.device_owner.starts_with(SERVERS_OWNER);
    is_servers.then(|| Vec::from_iter((!port.device_id.is_empty()).then(|| port.device_id.clone())))
}

/// The servers that use what hangs on a port. `None` if it is somebody else's port, and so theirs.
pub(super) fn servers_through(ports: &[Port]) -> impl Fn(&str) -> Option<Vec<String>> + Send {
    let by_id: HashMap<_, _> = ports.iter().map(|port| (port.id.as_str(), port)).collect();
    move |id| {
        let port = by_id.get(id)?;
        servers_on(port).filter(|it| !it.is_empty() || Mark::find(&port.description).is_some())
    }
}

impl From<&Port> for Found {
    fn from(port: &Port) -> Self {
        Self {
            kind: Kind::Port,
            id: port.id.clone(),
            name: port.name.clone(),
            description: port.description.clone(),
            tags: port.tags.clone(),
            created: port.created_at,
            addresses: port
                .fixed_ips
                .iter()
                .filter_map(|ip| ip.ip_address.clone())
                .collect(),
        }
    }
}

impl NewResource for NewPort {
    const KIND: Kind = Kind::Port;

    async fn send(&self, session: &Session) -> Result<Found> {
        let port = session.network().create_port(self).await;
        Ok(Found::from(&port.map_err(with_remedy)?))
    }
}

/// Neutron's policy names an attribute of its own. On a network of another project, it keeps most
/// of these to the network's owner.
fn with_remedy(mut error: Error) -> Error {
    const REMEDIES: [(&str, &str); 6] = [
        (
            "allowed_address_pairs",
            "remove allowedAddressPairs, or for the cluster's virtual IPs set noAllowedAddressPairs",
        ),
        ("binding:profile", "remove profile"),
        ("fixed_ips:ip_address", "remove fixedIPs[].ipAddress"),
        ("mac_address", "remove macAddress"),
        ("port_security_enabled", "remove portSecurity"),
        ("trusted", "remove profile.trusted"),
    ];
    let is_named = |(rule, _): &&(&str, _)| error.message.contains(&format!("create_port:{rule}"));
    let remedies = REMEDIES.iter().filter(is_named).map(|it| it.1).join("; ");
    if error.has_code(code::FORBIDDEN) && !remedies.is_empty() {
        error.message += &format!("; ask for the right, or {remedies}");
    }
    error
}

#[derive(Debug)]
struct FreePort(Port);

impl Effect<Connection> for FreePort {
    async fn run(self, executor: &Executor) -> Result<()> {
        let neutron = executor.backend.session.network();
        neutron.free_port(&self.0).await.map(drop)
    }
}
