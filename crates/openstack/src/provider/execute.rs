//! Carries out effects, and notes in the record what came of each.

use std::sync::Arc;

use async_trait::async_trait;
use bootstrap::UserData;
use cloud::{
    Class, Done, Error, Identity, Instance, Note, Purpose, Result, Timing, Work, unless_gone,
};
use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::balancers::is_denied;
use super::effect::{Effect, MemberChange, NewPart};
use super::facts::Found;
use super::membership::Seat;
use super::project::Project;
use super::quota::Reservation;
use super::record::{Kind, Record};
use crate::client::Session;
use crate::client::compute::NewServer;
use crate::client::network::Taggable;
use crate::spec::GroupPolicy;

pub(super) struct Effects {
    pub effects: Vec<Effect>,
    pub executor: Executor,
    pub reservation: Option<Reservation>,
}

pub(super) struct Executor {
    pub purpose: Purpose,
    pub session: Session,
    pub project: Arc<Project>,
    pub identity: Identity,
    pub timing: Timing,
    pub record: Mutex<Record>,
    pub notes: Mutex<Vec<Note>>,
}

#[async_trait]
impl Work for Effects {
    fn purpose(&self) -> Purpose {
        self.executor.purpose
    }

    async fn run(self: Box<Self>, user_data: Option<UserData>) -> Done {
        let Self {
            effects,
            executor,
            reservation,
        } = *self;
        let runs = effects
            .into_iter()
            .map(|effect| executor.execute(effect, user_data.as_ref()));
        let error = join_all(runs).await.into_iter().find_map(Result::err);
        if let Some(reservation) = reservation.filter(|_| error.is_none()) {
            reservation.keep();
        }
        let mut record = executor.record.into_inner();
        if let (Some(error), Purpose::Prepare | Purpose::Launch) = (&error, executor.purpose) {
            match error.class {
                Class::Quota => {
                    let retry_at =
                        cloud::after(Timestamp::now(), executor.timing.full_list_interval);
                    record.refused_by_quota(error, retry_at);
                }
                // What was refused may have been replaced under its name.
                Class::Waiting => executor.session.forget_lookups(),
                _ => {}
            }
        }
        Done {
            record: record.to_value(),
            notes: executor.notes.into_inner(),
            error,
        }
    }
}

impl Executor {
    async fn execute(&self, effect: Effect, user_data: Option<&UserData>) -> Result<()> {
        let (nova, neutron) = (self.session.compute(), self.session.network());
        match effect {
            Effect::Create { name, part, tags } => self.create(&name, part, &tags).await,
            Effect::Tag { kind, id, tags } => self.tag(kind, &id, &tags).await,
            Effect::Redescribe {
                kind,
                id,
                description,
            } => match taggable(kind) {
                Some(kind) => neutron.set_description(kind, &id, &description).await,
                None => {
                    self.session
                        .volume()
                        .set_description(&id, &description)
                        .await
                }
            },
            Effect::Delete { kind, id } => self.delete(kind, &id).await,
            Effect::FreePort(port) => neutron.free_port(&port).await.map(drop),
            Effect::DeleteAttachment(id) => {
                unless_gone(self.session.volume().delete_attachment(&id).await).map(drop)
            }
            Effect::MoveFloatingIp { ip, port_id } => {
                neutron.move_floating_ip(&ip, port_id.as_deref()).await?;
                let verb = if port_id.is_some() {
                    "Attached"
                } else {
                    "Detached"
                };
                self.note(Note::normal(
                    "Updated",
                    format!("{verb} floating IP {}", ip.floating_ip_address),
                ));
                Ok(())
            }
            Effect::CreateServer {
                mut server,
                group_to_make,
            } => {
                server.user_data = user_data.map(|data| data.encoded().into());
                let reply = self.create_server(*server, group_to_make).await;
                self.record.lock().tenure.server.finish(reply)
            }
            Effect::MarkServer { id, metadata, tag } => {
                let marked = async {
                    if let Some(tag) = &tag {
                        nova.add_tag(&id, tag).await?;
                    }
                    nova.merge_metadata(&id, &metadata).await
                };
                let marked = marked.await;
                self.project.inventory.changed(&id);
                marked
            }
            Effect::DeleteServer { id, purge } => self.delete_server(&id, purge).await,
            Effect::ChangeMember {
                seat,
                balancer,
                change,
            } => {
                let result = self.change_member(&seat, change).await;
                self.project.balancers.unless_outrun(&balancer, result)
            }
        }
    }

    async fn create(&self, name: &str, new: NewPart, tags: &[String]) -> Result<()> {
        let (kind, neutron) = (new.kind(), self.session.network());
        let made: Result<Found> = match new {
            NewPart::Port(port) => neutron.create_port(&port).await.map(|port| (&port).into()),
            NewPart::Trunk {
                port_id,
                description,
            } => neutron
                .create_trunk(&port_id, name, &description)
                .await
                .map(|trunk| (&trunk).into()),
            NewPart::Volume(volume) => self
                .session
                .volume()
                .create(&volume)
                .await
                .map(|volume| (&volume).into()),
            NewPart::FloatingIp(ip) => neutron
                .create_floating_ip(&ip)
                .await
                .map(|ip| Found::floating_ip(name, &ip)),
        };
        let lacks_tags = made
            .as_ref()
            .is_ok_and(|made| tags.iter().any(|tag| !made.tags.contains(tag)));
        let id = made
            .as_ref()
            .map(|made| made.part.slot.id.clone().unwrap_or_default())
            .map_err(Error::clone);
        if let Some(part) = self.record.lock().part_mut(kind, name) {
            part.addresses = made.map(|made| made.part.addresses).unwrap_or_default();
            part.needs_tags = lacks_tags;
            part.slot.finish(id.clone())?;
        }
        if lacks_tags {
            self.tag(kind, &id?, tags).await
        } else {
            Ok(())
        }
    }

    async fn tag(&self, kind: Kind, id: &str, tags: &[String]) -> Result<()> {
        if let Some(kind) = taggable(kind) {
            // One that has vanished is noticed when it is needed.
            unless_gone(self.session.network().set_tags(kind, id, tags).await)?;
        }
        if let Some(part) = self.record.lock().part_by_id(id) {
            part.needs_tags = false;
        }
        Ok(())
    }

    async fn delete(&self, kind: Kind, id: &str) -> Result<()> {
        let neutron = self.session.network();
        unless_gone(match kind {
            Kind::Port => neutron.delete_port(id).await,
            Kind::Trunk => neutron.delete_trunk(id).await,
            Kind::FloatingIp => neutron.delete_floating_ip(id).await,
            Kind::Volume => return self.delete_volume(id).await,
        })?;
        self.record.lock().forget(id);
        Ok(())
    }

    /// The volume stays recorded until it is seen to be gone, since Cinder deletes at leisure.
    async fn delete_volume(&self, id: &str) -> Result<()> {
        let cinder = self.session.volume();
        let refusal = match unless_gone(cinder.delete(id).await) {
            Err(error) if error.message.contains("snapshot") => error,
            other => return other.map(drop),
        };
        // One refusal stands for every cause. For a volume that is free, it is the user's snapshot.
        if unless_gone(cinder.get(id).await)?.is_some_and(|volume| volume.status == "available") {
            self.note(Note::warning(
                "ResourceKept",
                format!("The volume {id} stays behind: {refusal}"),
            ));
            self.record.lock().forget(id);
        }
        Ok(())
    }

    async fn create_server(
        &self,
        mut server: NewServer,
        group_to_make: Option<(String, GroupPolicy)>,
    ) -> Result<String> {
        if let Some((name, policy)) = group_to_make {
            server.server_group_id = Some(
                self.project
                    .server_group(&self.session, &name, policy)
                    .await?,
            );
        }
        let id = self.session.compute().create_server(&server).await?;
        self.note(Note::normal("Created", format!("Created server {id}")));
        self.project.inventory.created(Instance {
            id: id.clone(),
            name: server.name,
            status: "BUILD".into(),
            created: Timestamp::now(),
            mark: Some(self.identity.mark()),
            ..Instance::default()
        });
        Ok(id)
    }

    async fn delete_server(&self, id: &str, purge: bool) -> Result<()> {
        let (nova, inventory) = (self.session.compute(), &self.project.inventory);
        let reply = if purge {
            nova.force_delete_server(id).await
        } else {
            nova.delete_server(id).await
        };
        match reply {
            Ok(()) => inventory.deleting(id),
            // Gone, locked or in another state than we thought.
            Err(_) => inventory.changed(id),
        }
        unless_gone(reply)?;
        let tenure = &mut self.record.lock().tenure;
        if tenure.server.id.as_deref() == Some(id) {
            tenure.deletion_accepted(Timestamp::now());
        }
        Ok(())
    }

    /// The next list of the pool shows what came of it, or that member or pool is gone.
    async fn change_member(&self, seat: &Seat, change: MemberChange) -> Result<()> {
        let (octavia, pool) = (self.session.balancer(), &seat.pool);
        let reply = match &change {
            MemberChange::Create(member) => octavia
                .create_member(pool, member)
                .await
                .map(|made| made.id),
            MemberChange::Update(id, update) => octavia
                .update_member(pool, id, update)
                .await
                .map(|()| id.clone()),
            MemberChange::Delete { id, .. } => {
                octavia.delete_member(pool, id).await.map(|()| id.clone())
            }
        };
        let pools = &mut self.record.lock().pools;
        let Some(membership) = pools.get_mut(seat) else {
            return Ok(());
        };
        let result = match (change, reply) {
            (MemberChange::Create(_), reply) => membership.slot.finish(reply).inspect(|()| {
                self.note(Note::normal("Updated", format!("Created the {seat}")));
            }),
            (_, Err(error)) if is_denied(&error) && membership.exit.is_some() => {
                self.note(Note::warning(
                    "ResourceKept",
                    format!("The {seat} stays behind: {error}"),
                ));
                pools.forget(seat);
                Ok(())
            }
            (_, reply) => reply.map(drop),
        };
        unless_gone(result).map(drop)
    }

    fn note(&self, note: Note) {
        self.notes.lock().push(note);
    }
}

fn taggable(kind: Kind) -> Option<Taggable> {
    match kind {
        Kind::Port => Some(Taggable::Port),
        Kind::Trunk => Some(Taggable::Trunk),
        Kind::FloatingIp => Some(Taggable::FloatingIp),
        Kind::Volume => None,
    }
}
