//! Leader election on a Lease.
//!
//! No two clocks are ever compared. A candidate takes a lease that it has itself seen unchanged
//! for the lease's duration. The leader stops acting a shorter time after it *sent* its last
//! successful renewal. Every write carries the resource version that was read.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Election, Error, Result};

/// Until when this process may act.
#[derive(Clone)]
pub(crate) enum Leadership {
    Unopposed,
    Until(Arc<Mutex<Instant>>),
    /// Without a lease, until another operator is seen to hold one.
    UntilCancelled(CancellationToken),
}

impl Leadership {
    pub(crate) fn is_held(&self) -> bool {
        match self {
            Self::Unopposed => true,
            Self::Until(deadline) => Instant::now() < *deadline.lock(),
            Self::UntilCancelled(token) => !token.is_cancelled(),
        }
    }

    /// Lets `work` advance only while the leadership lasts, and drops it afterwards.
    pub(crate) async fn fence<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = pin!(work);
        poll_fn(|task| {
            if self.is_held() {
                work.as_mut().poll(task).map(Ok)
            } else {
                Poll::Ready(Err(Error::other("this replica no longer holds the lease")))
            }
        })
        .await
    }
}

/// The lease as last read or written, and since when it has been like that.
#[derive(Default)]
pub(super) struct Observed(Option<(LeaseSpec, Instant)>);

impl Observed {
    /// A lease that was deleted under its holder still has to run out, so `None` changes nothing.
    pub(super) fn update(&mut self, current: Option<&Lease>) {
        if let Some(current) = current.and_then(|lease| lease.spec.as_ref())
            && self.0.as_ref().is_none_or(|(seen, _)| seen != current)
        {
            self.0 = Some((current.clone(), Instant::now()));
        }
    }

    /// Who holds the lease, unless it was released or has been seen to run out.
    pub(super) fn holder(&self) -> Option<&str> {
        let (lease, since) = self.0.as_ref()?;
        let seconds = lease.lease_duration_seconds?.unsigned_abs();
        let is_live = since.elapsed() < Duration::from_secs(seconds.into());
        let holder = lease.holder_identity.as_deref()?;
        (is_live && !holder.is_empty()).then_some(holder)
    }
}

pub(crate) struct Candidate {
    api: Api<Lease>,
    election: Election,
    identity: String,
    observed: Observed,
    deadline: Arc<Mutex<Instant>>,
}

/// In a cluster, it is the name of the operator's pod.
pub(crate) fn host_name() -> Option<String> {
    std::env::var("HOSTNAME").ok()
}

impl Candidate {
    pub(crate) fn new(client: Client, election: Election) -> Self {
        let host = host_name().unwrap_or_else(|| "machinewright".into());
        Self {
            api: Api::namespaced(client, &election.lease.namespace),
            election,
            identity: format!("{host}_{:016x}", rand::random::<u64>()),
            observed: Observed::default(),
            deadline: Arc::new(Mutex::new(Instant::now())),
        }
    }

    /// Waits for the lease. Calls `standing_by` whenever another replica is seen to hold it.
    pub(crate) async fn acquire(&mut self, standing_by: impl Fn()) -> Leadership {
        let lease = self.election.lease.clone();
        info!(%lease, identity = self.identity, "waiting for the lease");
        loop {
            match timeout(self.election.renew_deadline, self.claim()).await {
                Ok(Ok(true)) => break,
                Ok(Ok(false)) => standing_by(),
                Ok(Err(error)) if error.status().is_some_and(|status| status.code == 409) => {}
                Ok(Err(error)) => warn!(%lease, "cannot take the lease: {error}"),
                Err(_) => warn!(%lease, "cannot take the lease: no answer in time"),
            }
            sleep(self.election.retry_period).await;
        }
        info!(%lease, "leading");
        Leadership::Until(self.deadline.clone())
    }

    /// Renews the lease, and returns only when it is lost.
    pub(crate) async fn hold(&mut self) -> Error {
        let Election {
            lease,
            retry_period,
            renew_deadline,
            ..
        } = self.election.clone();
        loop {
            let deadline = *self.deadline.lock();
            let renewal = async {
                sleep(retry_period).await;
                // One request that hangs must leave time for another.
                let claim = timeout(renew_deadline / 2, self.claim()).await;
                claim.unwrap_or_else(|_| Err(Error::other("no answer in time")))
            };
            let why = match timeout_at(deadline, renewal).await {
                Ok(Ok(true)) => continue,
                Ok(Err(error)) => {
                    warn!(%lease, "cannot renew the lease: {error}");
                    continue;
                }
                Ok(Ok(false)) => "another replica holds it",
                Err(_) => "it could not be renewed in time",
            };
            *self.deadline.lock() = Instant::now();
            return Error::other(format!("lost the lease {lease}: {why}"));
        }
    }

    /// Lets the next replica in without waiting for the lease to run out.
    pub(crate) async fn release(self) {
        *self.deadline.lock() = Instant::now();
        let name = &self.election.lease.name;
        let release = async {
            let mut lease = self.api.get(name).await?;
            let spec = lease.spec.get_or_insert_default();
            if spec
                .holder_identity
                .take_if(|holder| *holder == self.identity)
                .is_some()
            {
                self.api
                    .replace(name, &PostParams::default(), &lease)
                    .await?;
            }
            Ok::<_, Error>(())
        };
        if !matches!(
            timeout(self.election.renew_deadline, release).await,
            Ok(Ok(()))
        ) {
            warn!(lease = %self.election.lease, "cannot release the lease: it will run out");
        }
    }

    /// Takes or renews the lease, unless it is somebody else's.
    async fn claim(&mut self) -> Result<bool> {
        let name = &self.election.lease.name;
        let current = self.api.get_opt(name).await?;
        self.observed.update(current.as_ref());
        if self
            .observed
            .holder()
            .is_some_and(|holder| holder != self.identity)
        {
            return Ok(false);
        }

        let sent = Instant::now();
        let exists = current.is_some();
        let mut lease = current.unwrap_or_default();
        lease.metadata.name = Some(name.clone());
        let spec = lease.spec.get_or_insert_default();
        take(
            spec,
            &self.identity,
            self.election.lease_duration,
            Timestamp::now(),
        );
        let written = if exists {
            self.api
                .replace(name, &PostParams::default(), &lease)
                .await?
        } else {
            self.api.create(&PostParams::default(), &lease).await?
        };
        self.observed = Observed(written.spec.map(|spec| (spec, sent)));
        *self.deadline.lock() = sent + self.election.renew_deadline;
        Ok(true)
    }
}

fn take(lease: &mut LeaseSpec, identity: &str, duration: Duration, now: Timestamp) {
    if lease.holder_identity.as_deref() != Some(identity) {
        lease.holder_identity = Some(identity.to_owned());
        lease.acquire_time = Some(MicroTime(now));
        lease.lease_transitions = Some(lease.lease_transitions.map_or(0, |n| n.saturating_add(1)));
    }
    lease.renew_time = Some(MicroTime(now));
    let seconds = duration.as_millis().div_ceil(1000);
    lease.lease_duration_seconds = Some(seconds.try_into().unwrap_or(i32::MAX));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held_by(holder: &str) -> LeaseSpec {
        let mut lease = LeaseSpec::default();
        take(
            &mut lease,
            holder,
            Duration::from_millis(14_500),
            Timestamp::UNIX_EPOCH,
        );
        lease
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_must_be_seen_to_run_out_whatever_its_timestamps_say() {
        let mut renewed = held_by("other");
        renewed.renew_time = Some(MicroTime(Timestamp::MAX));
        let mut observed = Observed::default();
        for (seconds_later, spec, holder) in [
            (0, None, None),
            (0, Some(held_by("other")), Some("other")),
            (14, Some(held_by("other")), Some("other")),
            (1, Some(held_by("other")), None),
            (0, Some(renewed), Some("other")),
            (14, None, Some("other")),
            (1, None, None),
            (0, Some(held_by("third")), Some("third")),
            (0, Some(held_by("")), None),
        ] {
            tokio::time::advance(Duration::from_secs(seconds_later)).await;
            let lease = spec.map(|spec| Lease {
                spec: Some(spec),
                ..Lease::default()
            });
            observed.update(lease.as_ref());
            assert_eq!(observed.holder(), holder, "{lease:?}");
        }
    }

    #[test]
    fn only_a_new_holder_is_a_transition() {
        let mut lease = held_by("other");
        for _ in 0..2 {
            take(&mut lease, "me", Duration::from_secs(15), Timestamp::MAX);
            assert_eq!(lease.lease_transitions, Some(1));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn leadership_ends_by_the_clock_alone() {
        let term = Duration::from_secs(10);
        let leadership = Leadership::Until(Arc::new(Mutex::new(Instant::now() + term)));
        assert!(leadership.is_held());
        tokio::time::advance(term).await;
        assert!(!leadership.is_held());
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_waited_past_the_lease_goes_no_further() {
        let term = Duration::from_secs(10);
        let leadership = Leadership::Until(Arc::new(Mutex::new(Instant::now() + term)));
        let mut sent = 0;
        let queued = async {
            for _ in 0..3 {
                sleep(Duration::from_secs(4)).await;
                sent += 1;
            }
        };
        assert!(leadership.fence(queued).await.is_err());
        assert_eq!(sent, 2);
    }
}
