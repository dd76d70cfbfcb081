//! What exists for the sake of a server. Each kind has one file, which implements [`Handler`].

mod effects;
pub(super) mod floating_ip;
pub(super) mod leftover_volumes;
pub(super) mod member;
pub(super) mod port;
mod sweep;
mod tracking;
mod trunk;
pub(super) mod volume;

use async_trait::async_trait;
use cloud::{CreateAttempt, Error, Event, Instance, Mark, Marked, Problem, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[cfg(test)]
pub(super) use self::sweep::FindUnused;
pub(super) use self::sweep::{MarkedByKind, sweep};
#[cfg(test)]
pub(super) use self::tracking::FindMarked;
pub(super) use self::tracking::{discover, remove_all, settle};
use super::backend::{Connection, Decider, Step};
use super::record::is_default;
use crate::client::Session;
use crate::client::network::{Port, Taggable};
use crate::resolve::Plan;
use crate::spec::Spec;

/// Makes the enum and its list from one table, so that no kind can be left out of the list.
macro_rules! kinds {
    ($($(#[$attribute:meta])* $kind:ident => $handler:expr,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub(super) enum Kind {
            $($(#[$attribute])* $kind,)+
        }

        impl Kind {
            pub(super) const ALL: &[Self] = &[$(Self::$kind),+];

            pub(super) fn handler(self) -> &'static dyn Handler {
                match self {
                    $(Self::$kind => &$handler,)+
                }
            }
        }
    };
}

// A kind comes after those that it builds on. The names are stored in records.
kinds! {
    Port => port::Ports,
    Trunk => trunk::Trunks,
    #[serde(rename = "floatingIP")]
    FloatingIp => floating_ip::FloatingIps,
    Volume => volume::Volumes,
    Member => member::Members,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.handler().name())
    }
}

/// The life of one kind of resource. Methods that take a [`Decider`] do no I/O, and return
/// `Some(state)` while there is something to wait for. No method has a default if a kind could
/// not be made, or would leak, without it.
#[async_trait]
pub(super) trait Handler: Sync {
    /// In messages, and in the output of `orphans`.
    fn name(&self) -> &'static str;

    /// Records each resource that is to be made before the server, or that is taken over for it.
    fn name_resources(&self, decider: &mut Decider<'_>, plan: &Plan) -> Step<()>;

    /// Has those made, through [`effects::create`].
    fn create(&self, decider: &mut Decider<'_>, plan: &Plan);

    /// Whether those that exist are fit for the server to be created.
    fn check(&self, _: &mut Decider<'_>) -> Step {
        Ok(None)
    }

    /// Makes, changes or removes them as the spec wants, once the server has booted.
    fn maintain(&self, decider: &mut Decider<'_>, server: &Instance) -> Step;

    /// Takes them out of service, before the server is deleted.
    fn release(&self, _: &mut Decider<'_>, _server: &Instance) -> Step {
        Ok(None)
    }

    /// Records what an earlier provider left behind for a Machine that is being deleted.
    fn adopt_leftovers(&self, _: &mut Decider<'_>, _: &Spec) -> Step<()> {
        Ok(())
    }

    /// Has the recorded ones deleted, once the server is gone.
    fn remove(&self, decider: &mut Decider<'_>) -> Step;

    /// False spares the [`sweep`] of such a Machine a service that it never used.
    fn may_exist(&self, _: &Spec) -> bool {
        true
    }

    /// Sees to the deletion of one that the [`sweep`] found.
    fn reclaim(&self, decider: &mut Decider<'_>, kind: Kind, found: &Marked) {
        decider
            .record
            .resources
            .push(Resource::existing(kind, found));
    }

    /// Those of this name, after a create that got no answer. The caller checks the mark.
    async fn find(&self, session: &Session, name: &str, mark: &Mark) -> Result<Vec<Found>>;

    /// Those that an adopted server uses. The caller checks whose they are.
    async fn find_attached(&self, server: &Attached<'_>) -> Result<Vec<Found>>;

    /// All that carry a mark, for `orphans` and the [`sweep`]. `ports` are the project's.
    async fn list_marked(&self, session: &Session, ports: &[Port]) -> Result<Vec<Marked>>;

    /// `parent` is [`Marked::parent`].
    async fn delete(&self, session: &Session, id: &str, parent: Option<&str>) -> Result<()>;

    /// Its collection in Neutron, where it has tags and a description.
    fn in_neutron(&self) -> Option<Taggable> {
        None
    }

    async fn set_description(&self, session: &Session, id: &str, text: &str) -> Result<()> {
        let lacking = || Error::invalid(format!("a {} has no description", self.name()));
        let kind = self.in_neutron().ok_or_else(lacking)?;
        session.network().set_description(kind, id, text).await
    }
}

/// Tells of a key of the spec that this cloud may not honour.
pub(super) fn warn(decider: &mut Decider<'_>, problem: &Problem) {
    let message = Error::from(problem.clone()).message;
    decider.event(Event::warning("FeatureUnavailable", message));
}

/// An adopted server.
pub(super) struct Attached<'a> {
    pub cloud: &'a Connection,
    pub machine_name: &'a str,
    pub id: &'a str,
    /// An earlier Machine of ours made it.
    pub is_marked: bool,
    /// In the order of its interfaces.
    pub ports: Vec<&'a Port>,
    pub listed: &'a port::Listed,
}

/// One resource, as a Machine's record holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resource {
    pub kind: Kind,
    /// A trunk has the name of its port, and a floating IP that of its Machine.
    pub name: String,
    #[serde(flatten)]
    pub attempt: CreateAttempt,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_tags: bool,
    /// A port's fixed IPs. While the server shows one, the port need not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
}

impl Resource {
    pub(super) fn planned(kind: Kind, name: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            attempt: CreateAttempt::default(),
            needs_tags: false,
            addresses: Vec::new(),
        }
    }

    fn existing(kind: Kind, found: &Marked) -> Self {
        Self {
            attempt: CreateAttempt::adopted(&found.id),
            ..Self::planned(kind, &found.name)
        }
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.attempt.id()
    }
}

/// One resource, as the cloud shows it.
#[derive(Clone, Debug)]
pub(super) struct Found {
    pub kind: Kind,
    pub id: String,
    pub name: String,
    /// It ends with the mark.
    pub description: String,
    pub tags: Vec<String>,
    pub created: Option<Timestamp>,
    pub addresses: Vec<String>,
}

impl Found {
    fn mark(&self) -> Option<Mark> {
        Mark::find(&self.description)
    }

    pub(super) fn to_resource(&self) -> Resource {
        Resource {
            attempt: CreateAttempt::adopted(&self.id),
            addresses: self.addresses.clone(),
            ..Resource::planned(self.kind, &self.name)
        }
    }

    /// Whether an earlier provider made it for this cluster. The Go provider tags a port only after
    /// making it, but describes it from the start.
    fn is_leftover(&self, decider: &Decider<'_>) -> bool {
        self.is_leftover_of(decider.context.identity)
    }

    pub(super) fn is_leftover_of(&self, identity: &cloud::Identity) -> bool {
        let tag = crate::spec::cluster_tag(&identity.namespace, &identity.cluster);
        let is_clusters = self.tags.contains(&tag)
            || self.description == crate::resolve::default_description(identity);
        self.mark().is_none() && is_clusters
    }

    /// `None` without a mark. `users` are the servers that use it.
    fn into_marked(self, users: Vec<String>) -> Option<Marked> {
        Some(Marked {
            kind: self.kind.handler().name(),
            mark: self.mark()?,
            marked_in: "description",
            id: self.id,
            name: self.name,
            created: self.created,
            users,
            parent: None,
        })
    }
}
