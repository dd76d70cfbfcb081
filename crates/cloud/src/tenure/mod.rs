//! Which server is a Machine's. Every cloud decides this in the same way, and without I/O.
//!
//! [`Tenure::judge`] weighs what the inventory sighted against what was recorded: it checks
//! claims, adopts, and waits out creates whose outcome is unknown. [`Tenure::follow`] and
//! [`Tenure::remove`] then take the server through boot and deletion.

mod claim;
mod course;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::course::{Course, Removal};
use crate::{Consent, Identity, Instance, Peers, Reason, Settling, Sightings, Slot, Timing, Wait};

/// The part of a provider's record that is about the server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tenure {
    /// Where the Machine's resources are. A "not found" from anywhere else means nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    pub server: Slot,
    /// The server is the Machine's for good, and is never replaced.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub provisioned: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    deletion: Option<course::Deletion>,
    /// The last server that went before its boot was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    forfeited: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    pub project: String,
    pub region: String,
}

impl Scope {
    /// Credentials for a cloud with one region need not name it.
    fn is_same_as(&self, other: &Self) -> bool {
        let is_unnamed = self.region.is_empty() || other.region.is_empty();
        self.project == other.project && (is_unnamed || self.region == other.region)
    }
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "project {:?} in region {:?}", self.project, self.region)
    }
}

/// A Machine's side of the case.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub identity: &'a Identity,
    /// The tag that all servers of the Machine's cluster carry.
    pub cluster_tag: &'a str,
    /// The server that `spec.providerID` names.
    pub claimed_id: Option<&'a str>,
    /// Where the current credentials lead.
    pub scope: &'a Scope,
    pub consent: &'a Consent,
    pub peers: &'a dyn Peers,
    pub timing: &'a Timing,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub standing: Standing,
    /// Further servers with this Machine's mark, from creates that outlived their settling time.
    pub surplus: Vec<Arc<Instance>>,
    /// Wrong with the Machine, but no reason to stop looking after its server.
    pub complaint: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Held(Arc<Instance>),
    /// Held from now on, although this Machine did not make it.
    Adopted(Arc<Instance>),
    /// No server exists, and none can still appear.
    Vacant,
    /// Vacant as of now: an attempt had its settling time, or a server vanished before it had
    /// booted. What was made for it is not fit for another attempt.
    Forfeited,
    /// The server that the Machine had for good is definitely gone.
    Lost,
    /// Vacant, but no server may be made while a namesake exists.
    Blocked(Wait),
    /// The Machine names a server that is not its to touch.
    Refused(String),
    /// Nothing can be concluded yet, so nothing may be made, deleted or given up.
    Undecided(Wait, Option<Timestamp>),
}

impl Tenure {
    /// The ID to look for.
    pub fn sought_id<'a>(&'a self, claim: &Claim<'a>) -> Option<&'a str> {
        self.server.id.as_deref().or(claim.claimed_id)
    }

    /// The server that the Machine had last. A Node may have registered for it unnoticed.
    pub fn last_id<'a>(&'a self, claim: &Claim<'a>) -> Option<&'a str> {
        self.sought_id(claim).or(self.forfeited.as_deref())
    }

    /// Whether the verdict depends on a fresh list of the servers that have the Machine's name.
    pub fn needs_namesakes(&self, claim: &Claim<'_>) -> bool {
        let has_begun = self.scope.is_some();
        self.sought_id(claim).is_none() && (!has_begun || self.server.is_due(claim.now))
    }

    /// Records where resources are about to be made. Call before the first create.
    pub fn settle_in(&mut self, scope: &Scope) {
        self.scope.get_or_insert_with(|| scope.clone());
    }

    pub fn judge(&mut self, claim: &Claim<'_>, sightings: &Sightings) -> Verdict {
        let standing = self.standing(claim, sightings);
        let surplus = match &standing {
            Standing::Refused(_) | Standing::Undecided(..) => Vec::new(),
            _ => {
                let is_surplus =
                    |server: &&Arc<Instance>| Some(&server.id) != self.server.id.as_ref();
                sightings
                    .marked
                    .iter()
                    .filter(is_surplus)
                    .cloned()
                    .collect()
            }
        };
        Verdict {
            standing,
            surplus,
            complaint: self.complaint(claim),
        }
    }

    fn standing(&mut self, claim: &Claim<'_>, sightings: &Sightings) -> Standing {
        if let Some(recorded) = self
            .scope
            .as_ref()
            .filter(|scope| !scope.is_same_as(claim.scope))
        {
            let message = format!(
                "the credentials are for {}, but this Machine lives in {recorded}; \
                 restore the right credentials",
                claim.scope
            );
            return Standing::Undecided(Wait::new(Reason::WrongProject, message), None);
        }
        if let Some(id) = self.sought_id(claim).map(str::to_owned) {
            // A providerID may have been written just before a crash that lost the record.
            let is_claimed = claim.claimed_id == Some(&id);
            return match &sightings.sought {
                Some(server) => self.hold(claim, server, is_claimed),
                None => self.miss(claim, &id, is_claimed, sightings.shows_cluster),
            };
        }
        // One that turns up after its attempt has settled has lost its ports: it is surplus.
        let is_awaited = |server: &&Arc<Instance>| match self.server.attempt {
            0 => true,
            latest => self.server.is_open() && server.attempt.is_none_or(|own| own == latest),
        };
        let awaited = sightings.marked.iter().filter(is_awaited);
        if let Some(oldest) = awaited.min_by_key(|server| (server.created, &server.id)) {
            return self.hold(claim, oldest, false);
        }
        if self.server.is_open() {
            return self.wait_for_attempt(claim);
        }
        match claim.choose_namesake(&sightings.namesakes) {
            Ok(Some(server)) => self.hold(claim, server, false),
            Ok(None) => Standing::Vacant,
            Err(message) => Standing::Blocked(Wait::new(Reason::NameTaken, message)),
        }
    }

    fn hold(&mut self, claim: &Claim<'_>, server: &Arc<Instance>, is_claimed: bool) -> Standing {
        let is_recorded = self.server.id.is_some();
        if let Err(refusal) = claim.check(server, is_recorded) {
            return Standing::Refused(refusal);
        }
        let is_own_make = self.server.is_open() && claim.has_marked(server);
        self.settle_in(claim.scope);
        self.server.fill(&server.id);
        self.provisioned |= is_claimed;
        if is_recorded || is_own_make {
            return Standing::Held(Arc::clone(server));
        }
        self.provisioned = true;
        Standing::Adopted(Arc::clone(server))
    }

    fn miss(
        &mut self,
        claim: &Claim<'_>,
        id: &str,
        is_claimed: bool,
        shows_cluster: bool,
    ) -> Standing {
        if self.server.id.is_none()
            && let Err(refusal) = claim.check_peers(id)
        {
            return Standing::Refused(refusal);
        }
        let is_vouched_for = claim.consent.server_gone.as_deref() == Some(id);
        if self.scope.is_none() && !shows_cluster && !is_vouched_for {
            let message = format!(
                "server {id} is not in {}, and neither is any other of this cluster, so the \
                 credentials may be for the wrong project; if the server is really gone, annotate \
                 the Machine with {}={id}",
                claim.scope,
                api::names::SERVER_GONE_ANNOTATION,
            );
            return Standing::Undecided(Wait::new(Reason::WrongProject, message), None);
        }
        // An open attempt must settle, but earns no second server for a Machine with a providerID.
        if self.server.is_open()
            && let unsettled @ Standing::Undecided(..) = self.wait_for_attempt(claim)
        {
            return unsettled;
        }
        if self.provisioned || is_claimed {
            return Standing::Lost;
        }
        self.server.clear();
        self.deletion = None;
        self.forfeited = Some(id.to_owned());
        Standing::Forfeited
    }

    fn wait_for_attempt(&mut self, claim: &Claim<'_>) -> Standing {
        match self.server.settle(claim.now, claim.timing.settling_time) {
            Settling::Over => Standing::Forfeited,
            Settling::Until(end) => {
                let message = format!(
                    "attempt {} to create the server got no definite answer; looking for that \
                     server until {end:.0}",
                    self.server.attempt
                );
                Standing::Undecided(Wait::new(Reason::Settling, message), Some(end))
            }
        }
    }

    fn complaint(&self, claim: &Claim<'_>) -> Option<Wait> {
        let (own, claimed) = (self.server.id.as_deref()?, claim.claimed_id?);
        (own != claimed).then(|| {
            let message = format!(
                "spec.providerID names server {claimed:?}, but this Machine's server is {own}; \
                 the change is ignored, so put the old value back"
            );
            Wait::new(Reason::ProviderIDChanged, message)
        })
    }
}
