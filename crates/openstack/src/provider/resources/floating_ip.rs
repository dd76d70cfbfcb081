//! Floating IPs. The Machine allocates one once its server has booted, or attaches the user's own.

use std::sync::Arc;

use async_trait::async_trait;
use cloud::lifecycle::{Effect, Query};
use cloud::{
    Address, Error, Event, Instance, Mark, Marked, Problem, Purpose, Request, Result, State,
    unless_gone,
};
use futures::future::try_join_all;

use super::effects::{self, Delete, NewResource, Tag};
use super::{Attached, Found, Handler, Kind, Resource, port, settle};
use crate::client::network::{FloatingIp, NewFloatingIp, Port, Taggable};
use crate::client::{Extension, Filter, OptionalRead, Session};
use crate::provider::backend::{Connection, Decider, Executor, Step};
use crate::provider::project::Term;
use crate::resolve::{self, DesiredFloatingIp, Plan};

pub(super) struct FloatingIps;

#[async_trait]
impl Handler for FloatingIps {
    fn name(&self) -> &'static str {
        "floating IP"
    }

    fn name_resources(&self, _: &mut Decider<'_>, _: &Plan) -> Step<()> {
        Ok(())
    }

    fn create(&self, _: &mut Decider<'_>, _: &Plan) {}

    fn maintain(&self, decider: &mut Decider<'_>, server: &Instance) -> Step {
        // A lost port is the real news, and leaves nothing to attach to.
        let (Ok(spec), None) = (&decider.inputs.spec, port::Ports.maintain(decider, server)?)
        else {
            return Ok(None);
        };
        let borrowed = decider.record.borrowed_ip.clone();
        if let Some(address) = borrowed.filter(|address| *address != spec.floating_ip) {
            return give_back(decider, server, address).map(Some);
        }
        let name = &decider.context.identity.name;
        let is_wanted = !spec.floating_ip.is_empty() || !spec.floating_ip_network.is_empty();
        if !is_wanted && decider.record.resource(Kind::FloatingIp, name).is_none() {
            return Ok(None);
        }
        if let Some(state) = settle(decider)? {
            return Ok(Some(state));
        }
        // Attaching and detaching leave no trace in Nova's list of changes.
        decider.requeue(Some(decider.next_list()));
        let desired = decider.ask(ResolveFloatingIp)?.as_ref();
        let own_id = decider.record.ids(Kind::FloatingIp).pop();
        let existing = match (&own_id, desired) {
            (Some(id), _) => decider.ask(ReadFloatingIp("id", id.clone()))?,
            (None, Some(DesiredFloatingIp::Address(address))) => {
                by_address(decider, address.clone())?
            }
            (None, _) => &None,
        };
        match (existing, desired, own_id) {
            (Some(ip), Some(desired), own_id) if fulfils(ip, desired) => {
                attach(decider, server, ip)?;
                decider.record.borrowed_ip =
                    own_id.is_none().then(|| ip.floating_ip_address.clone());
            }
            (_, _, Some(id)) => {
                delete_unless_moved(decider, Purpose::Maintain, id)?;
                return Ok(Some(decider.decide_again()));
            }
            (_, Some(desired), None) => allocate(decider, server, desired)?,
            (_, None, None) => decider
                .record
                .resources
                .retain(|it| it.kind != Kind::FloatingIp),
        }
        Ok(None)
    }

    fn remove(&self, decider: &mut Decider<'_>) -> Step {
        for id in decider.record.ids(Kind::FloatingIp) {
            delete_unless_moved(decider, Purpose::Remove, id)?;
        }
        Ok(None)
    }

    /// It has no name, so its whole description is the mark.
    async fn find(&self, session: &Session, name: &str, mark: &Mark) -> Result<Vec<Found>> {
        let ips = session
            .network()
            .floating_ips(&Filter::by("description", mark))
            .await?;
        Ok(ips.iter().map(|ip| found(name, ip)).collect())
    }

    /// Floating IPs are taken over only from an earlier Machine of ours.
    async fn find_attached(&self, server: &Attached<'_>) -> Result<Vec<Found>> {
        if !server.is_marked {
            return Ok(Vec::new());
        }
        let ports = server.ports.iter().map(|port| &port.id);
        let terms = ports.clone().map(|id| ("port_id", id.clone()));
        let ips = list(server.cloud, terms.collect());
        let ips = if_routed(&server.cloud.session, ips).await?;
        let is_own = |ip: &&FloatingIp| ports.clone().any(|id| ip.port_id.as_ref() == Some(id));
        let own = ips.iter().filter(is_own);
        Ok(own.map(|ip| found(server.machine_name, ip)).collect())
    }

    async fn list_marked(&self, session: &Session, ports: &[Port]) -> Result<Vec<Marked>> {
        let own = session.own_project();
        let ips = if_routed(session, session.network().floating_ips(&own)).await?;
        let users = port::servers_through(ports);
        let marked = |ip: &FloatingIp| {
            let users = ip.port_id.as_deref().map_or(Some(Vec::new()), &users)?;
            found(&ip.floating_ip_address, ip).into_marked(users)
        };
        Ok(ips.iter().filter_map(marked).collect())
    }

    async fn delete(&self, session: &Session, id: &str, _: Option<&str>) -> Result<()> {
        session.network().delete_floating_ip(id).await
    }

    fn in_neutron(&self) -> Option<Taggable> {
        Some(Taggable::FloatingIp)
    }
}

/// A Neutron with provider networks only has no floating IPs.
async fn if_routed<T: Default>(
    session: &Session,
    list: impl Future<Output = Result<T>>,
) -> Result<T> {
    let capabilities = session.capabilities();
    if !capabilities.network().await?.has(Extension::Router) {
        return Ok(T::default());
    }
    let listed = capabilities
        .optional(OptionalRead::FloatingIps, list)
        .await?;
    Ok(listed.unwrap_or_default())
}

fn by_address<'a>(decider: &Decider<'a>, address: String) -> Step<&'a Option<FloatingIp>> {
    decider.ask(ReadFloatingIp("floating_ip_address", address))
}

fn is_own_port(decider: &Decider<'_>, id: &String) -> bool {
    decider.record.ids(Kind::Port).contains(id)
}

fn delete_unless_moved(decider: &mut Decider<'_>, purpose: Purpose, id: String) -> Step<()> {
    let ip = decider.ask(ReadFloatingIp("id", id.clone()))?;
    match ip.as_ref().map(|ip| &ip.port_id) {
        None => decider.record.forget(&id),
        Some(Some(port)) if !is_own_port(decider, port) => {
            effects::leave(decider, Kind::FloatingIp, &id, port)
        }
        Some(_) => decider.act(purpose, Delete(Kind::FloatingIp, id)),
    }
    Ok(())
}

/// Detaches the user's own, which the spec no longer names.
fn give_back(decider: &mut Decider<'_>, server: &Instance, address: String) -> Step<State> {
    match by_address(decider, address.clone())? {
        // Its ID is not recorded, so Nova is the second witness.
        None if server
            .addresses
            .contains(&Address::External(address.clone())) =>
        {
            let message =
                format!("Neutron does not list floating IP {address}, which the server has");
            return Err(Error::transient(message).into());
        }
        Some(ip) if ip.port_id.iter().any(|port| is_own_port(decider, port)) => {
            decider.act(Purpose::Maintain, MoveFloatingIp(ip.clone(), None));
        }
        _ => decider.record.borrowed_ip = None,
    }
    Ok(decider.decide_again())
}

fn allocate(decider: &mut Decider<'_>, server: &Instance, desired: &DesiredFloatingIp) -> Step<()> {
    let network = match desired {
        DesiredFloatingIp::Network(id) => id,
        DesiredFloatingIp::Address(address) => {
            let message =
                format!("floatingIP: the project has no floating IP {address}; allocate it");
            return Err(Error::waiting(message).into());
        }
    };
    let identity = decider.context.identity;
    let request = NewFloatingIp {
        floating_network_id: network.clone(),
        description: identity.mark().to_string(),
        port: Some(primary_port(decider)?),
    };
    if decider
        .record
        .resource(Kind::FloatingIp, &identity.name)
        .is_none()
    {
        let planned = Resource::planned(Kind::FloatingIp, &identity.name);
        decider.record.resources.push(planned);
    }
    effects::create(
        decider,
        Purpose::Maintain,
        &identity.name,
        request,
        &server.tags,
    );
    Ok(())
}

fn attach(decider: &mut Decider<'_>, server: &Instance, ip: &FloatingIp) -> Step<()> {
    let address = Address::External(ip.floating_ip_address.clone());
    // An adopted server's ports need not be the cluster's, and so not recorded.
    let ports = decider.record.ids(Kind::Port);
    let is_attached = (ip.port_id.iter()).any(|port| {
        ports.contains(port) || (ports.is_empty() && server.addresses.contains(&address))
    });
    // Neutron knows better than Nova, whose copy lags. Last, so that the order stays when it catches up.
    if let Some(shown) = &mut decider.report.server {
        let addresses = &mut Arc::make_mut(shown).addresses;
        addresses.retain(|it| *it != address);
        addresses.extend(is_attached.then_some(address));
    }
    if decider
        .record
        .resource_by_id(&ip.id)
        .is_some_and(|it| it.needs_tags)
    {
        let tag = Tag(Kind::FloatingIp, ip.id.clone(), server.tags.clone());
        decider.act(Purpose::Maintain, tag);
    }
    match &ip.port_id {
        Some(_) if is_attached => {}
        Some(port) => {
            let address = &ip.floating_ip_address;
            let message =
                format!("floating IP {address} is attached to port {port}; detach it there");
            return Err(Error::waiting(message).into());
        }
        None => decider.act(
            Purpose::Maintain,
            MoveFloatingIp(ip.clone(), Some(primary_port(decider)?)),
        ),
    }
    Ok(())
}

fn primary_port(decider: &Decider<'_>) -> Step<Port> {
    let first = decider.record.ids(Kind::Port).into_iter().next();
    let port = match first {
        Some(id) => port::list_recorded(decider)?.get(&id).cloned(),
        None => None,
    };
    let remedy = "the server has no port of this cluster for a floating IP; attach one by hand";
    Ok(port.ok_or_else(|| Error::waiting(remedy))?)
}

fn fulfils(ip: &FloatingIp, desired: &DesiredFloatingIp) -> bool {
    match desired {
        DesiredFloatingIp::Address(address) => ip.floating_ip_address == *address,
        DesiredFloatingIp::Network(id) => ip.floating_network_id == *id,
    }
}

fn found(name: &str, ip: &FloatingIp) -> Found {
    Found {
        kind: Kind::FloatingIp,
        id: ip.id.clone(),
        name: name.to_owned(),
        description: ip.description.clone(),
        tags: ip.tags.clone(),
        created: ip.created_at,
        addresses: Vec::new(),
    }
}

impl NewResource for NewFloatingIp {
    const KIND: Kind = Kind::FloatingIp;

    async fn send(&self, session: &Session) -> Result<Found> {
        let ip = session.network().create_floating_ip(self).await?;
        Ok(found(&ip.floating_ip_address, &ip))
    }
}

/// To this port. Without one, it is detached.
#[derive(Debug)]
struct MoveFloatingIp(FloatingIp, Option<Port>);

impl Effect<Connection> for MoveFloatingIp {
    async fn run(self, executor: &Executor) -> Result<()> {
        let (Self(ip, port), network) = (self, executor.backend.session.network());
        network.move_floating_ip(&ip, port.as_ref()).await?;
        let verb = port.map_or("Detached", |_| "Attached");
        let message = format!("{verb} floating IP {}", ip.floating_ip_address);
        executor.event(Event::normal("Updated", message));
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
pub(in crate::provider) struct ResolveFloatingIp;

impl Query<Connection> for ResolveFloatingIp {
    type Answer = Option<DesiredFloatingIp>;

    async fn fetch(&self, cloud: &Connection, _: &Request) -> Result<Self::Answer> {
        let desired = resolve::floating_ip(&cloud.session, cloud.spec()?).await;
        desired.map_err(Problem::summarize)
    }
}

/// The one whose field has this value.
#[derive(Debug, PartialEq)]
pub(in crate::provider) struct ReadFloatingIp(pub &'static str, pub String);

impl Query<Connection> for ReadFloatingIp {
    type Answer = Option<FloatingIp>;

    async fn fetch(&self, cloud: &Connection, _: &Request) -> Result<Self::Answer> {
        let listed = list(cloud, vec![(self.0, self.1.clone())]).await?;
        let is_it = |ip: &&FloatingIp| ip.id == self.1 || ip.floating_ip_address == self.1;
        // Two external networks may have the same range, and an administrator sees both.
        let is_foreign = |ip: &&FloatingIp| ip.project_id != cloud.session.account().project_id;
        match (listed.iter().filter(is_it).min_by_key(is_foreign), self.0) {
            // Missing from a list is not gone.
            (None, "id") => unless_gone(cloud.session.network().floating_ip(&self.1).await),
            (found, _) => Ok(found.cloned()),
        }
    }
}

/// Machines share the request, so others come too.
async fn list(cloud: &Connection, terms: Vec<Term>) -> Result<Arc<Vec<FloatingIp>>> {
    let network = cloud.session.network();
    let fetch = |terms| async move {
        let filters = Filter::any_of(terms);
        let lists = try_join_all(filters.iter().map(|it| network.floating_ips(it))).await?;
        Ok(lists.concat())
    };
    cloud.project.floating_ips.load(terms, fetch).await
}
