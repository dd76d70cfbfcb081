//! Lets a Machine begin only if the project's quotas have room for all of it.
//!
//! Creates that pass Nova's check together can all fail afterwards, so they must not race for the
//! last of a quota. The cloud's own refusal stays the authority: what cannot be read counts as room,
//! and what is read is put to a [`trial`] now and then.

mod need;
mod offerings;
mod reservations;
#[cfg(test)]
mod tests;
mod trial;

use std::sync::Arc;
use std::time::Duration;

use cloud::{Class, Error, Reason, Result, Timing, Wait, Wake};
use futures::future::join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::time::Instant;

pub(super) use self::need::Need;
use self::need::{Resource, Section};
use self::reservations::{Denial, Reading, Reservations};
use crate::client::{Allowance, OptionalRead, Session};

pub(super) struct Quota {
    timing: Timing,
    reservations: Arc<Mutex<Reservations>>,
    /// Held while the cloud is read, so that all who wait share the reading.
    reading: tokio::sync::Mutex<()>,
}

impl Quota {
    pub(super) fn new(timing: Timing) -> Self {
        Self {
            timing,
            reservations: Arc::new(Mutex::new(Reservations::new(timing))),
            reading: tokio::sync::Mutex::default(),
        }
    }

    /// Sets `need` aside for this Machine, or says why it waits. `owner` shows that it still exists.
    pub(super) async fn admit(
        &self,
        session: &Session,
        uid: &str,
        need: &Need,
        owner: &Wake,
    ) -> Option<Wait> {
        self.refresh(session, need, self.timing.full_list_interval)
            .await;
        if self.reservations.lock().reserve(uid, need, owner) {
            return None;
        }
        // An old reading may let a Machine try, but not make it wait.
        self.refresh(session, need, self.timing.poll_interval).await;
        let admission = (self.reservations.lock()).reserve_or_try(uid, need, owner, Instant::now());
        admission.err().map(|denial| match denial {
            Denial::Short(shortages) => Wait::new(
                Reason::WaitingForQuota,
                format!("the project lacks quota: {}", shortages.iter().join("; ")),
            ),
            Denial::Untried => Wait::new(
                Reason::Creating,
                "the project seems to lack quota; another Machine is trying whether the cloud agrees",
            ),
        })
    }

    /// Says so if fewer than `count` Machines with this need would fit.
    pub(super) async fn forecast(
        &self,
        session: &Session,
        need: &Need,
        count: u32,
    ) -> Option<Error> {
        self.refresh(session, need, self.timing.poll_interval).await;
        let shortages = self.reservations.lock().shortages(need, count.into());
        let room = shortages.iter().map(|it| it.room).min()?;
        let causes = shortages.iter().join("; ");
        let mut message = format!("the project has quota for {room} of {count} Machines: {causes}");
        if shortages.iter().any(|it| it.limit == 0) {
            message += "; some clouds show 0 for a limit that is not set";
        }
        Some(Error::new(Class::Quota, message))
    }

    pub(super) fn reservation(&self, uid: &str) -> Reservation {
        Reservation {
            reservations: Some(Arc::clone(&self.reservations)),
            uid: uid.to_owned(),
        }
    }

    async fn refresh(&self, session: &Session, need: &Need, max_age: Duration) {
        let asked = Instant::now();
        let _reading = self.reading.lock().await;
        let is_stale = |section: &Section| {
            let read_at = self.reservations.lock().read_at(section, session.reader());
            read_at.is_none_or(|read_at| asked.saturating_duration_since(read_at) >= max_age)
        };
        let session = &session.in_lane(cloud::http::Lane::Poll);
        let sections = need.amounts.keys().map(Resource::section).unique();
        let stale = sections.filter(is_stale).collect_vec();
        join_all(stale.into_iter().map(|section| async move {
            let began = Instant::now();
            let allowances = read(session, &section).await.unwrap_or_else(|error| {
                tracing::debug!(%error, "going on without a quota reading");
                None
            });
            let allowances = allowances.ok_or(session.reader());
            self.reservations.lock().update(Reading {
                section,
                began,
                ended: Instant::now(),
                allowances,
            });
        }))
        .await;
    }
}

/// `None` if policy hides it.
async fn read(session: &Session, section: &Section) -> Result<Option<Vec<(Resource, Allowance)>>> {
    let (cloud, nova) = (session.capabilities(), session.compute());
    let compute_limits = || cloud.optional(OptionalRead::ComputeQuota, nova.limits());
    Ok(match section {
        Section::Compute => compute_limits().await?.map(|limits| {
            vec![
                (Resource::Instances, limits.instances),
                (Resource::Cores, limits.cores),
                (Resource::Ram, limits.ram_mib),
            ]
        }),
        Section::Group(name) => {
            let groups = cloud.optional(OptionalRead::ServerGroups, nova.server_groups());
            let (limits, groups) = futures::try_join!(compute_limits(), groups)?;
            limits.zip(groups).map(|(limits, groups)| {
                // Of namesakes the emptiest counts, so that a doubt holds no Machine back.
                let named = groups.iter().filter(|group| group.name == *name);
                let members = Allowance {
                    limit: limits.group_members,
                    used: named.map(|it| it.members.len() as u64).min().unwrap_or(0),
                };
                vec![(Resource::GroupMembers(name.clone()), members)]
            })
        }
        Section::Network => {
            let quotas = cloud.optional(OptionalRead::NetworkQuota, session.network().quotas());
            let names = [
                (Resource::Ports, "port"),
                (Resource::Trunks, "trunk"),
                (Resource::FloatingIps, "floatingip"),
            ];
            quotas.await?.map(|quotas| {
                let allowance = |(resource, name): (_, &str)| Some((resource, *quotas.get(name)?));
                names.into_iter().filter_map(allowance).collect()
            })
        }
        Section::Volume => {
            let limits = cloud.optional(OptionalRead::VolumeQuota, session.volume().limits());
            limits.await?.map(|limits| {
                vec![
                    (Resource::Volumes, limits.volumes),
                    (Resource::Gigabytes, limits.gigabytes),
                ]
            })
        }
    })
}

/// What is set aside for one Machine, if anything. It is given up on drop, so that work that fails
/// or is never run keeps no other Machine waiting.
pub(super) struct Reservation {
    reservations: Option<Arc<Mutex<Reservations>>>,
    uid: String,
}

impl Reservation {
    /// The Machine is on its way.
    pub(super) fn keep(mut self) {
        self.reservations = None;
    }

    /// The cloud has accepted the Machine's server.
    pub(super) fn accepted(mut self) {
        if let Some(reservations) = self.reservations.take() {
            reservations.lock().accepted(&self.uid, Instant::now());
        }
    }

    /// The cloud has refused the Machine for lack of quota.
    pub(super) fn refused(mut self) {
        if let Some(reservations) = self.reservations.take() {
            reservations.lock().refused(&self.uid, Instant::now());
        }
    }

    /// The Machine has its server, which readings from now on will count.
    pub(super) fn spend(mut self) {
        if let Some(reservations) = self.reservations.take() {
            let mut reservations = reservations.lock();
            // The reply to its create may have been lost.
            reservations.accepted(&self.uid, Instant::now());
            reservations.spend(&self.uid, Instant::now());
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(reservations) = &self.reservations {
            reservations.lock().release(&self.uid);
        }
    }
}
