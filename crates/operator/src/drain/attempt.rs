//! One look at a cordoned Node: evict its pods, then wait for late pods and for volumes.

use std::collections::HashSet;
use std::time::Duration;

use api::condition::{self, DRAINED};
use api::{Condition, Machine, Severity, names};
use cloud::after;
use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, EvictParams, Preconditions};
use kube::{Api, ResourceExt};

use super::pods::{self, Action, Kubelet, PodFilter, Progress};
use super::{Outcome, decide, own_pod};
use crate::runtime::{Context, Error, Key, Result};
use crate::volumes::Volumes;
use crate::{fleet, node, pod};

/// Unless the Machine's annotation says otherwise.
const VOLUME_DETACH_TIMEOUT: Duration = Duration::from_mins(5);

pub(super) struct Attempt<'a> {
    pub(super) context: &'a Context,
    /// `None` leaves the wait for them to the caller.
    pub(super) volumes: Option<&'a Volumes>,
    pub(super) machine: &'a Machine,
    pub(super) node: &'a Node,
    pub(super) started: Timestamp,
    pub(super) now: Timestamp,
}

impl Attempt<'_> {
    pub(super) async fn run(&self) -> Result<Outcome> {
        let deadline = decide::deadline(self.machine, self.started);
        let is_overdue = deadline.is_some_and(|deadline| deadline <= self.now);
        // An error may hide attached volumes, so it is given their time too.
        let last_chance = deadline.map(|deadline| after(deadline, self.volume_timeout()));
        let is_too_late = last_chance.is_some_and(|time| time <= self.now);
        let outcome = match self.empty_node(is_overdue).await {
            Err(error) if error.is_conflict() => return Err(error),
            Err(error) if is_too_late => Outcome::done(self.give_up(&error.to_string()), None),
            Err(error) => Outcome::failed(&error),
            Ok(outcome) => outcome,
        };
        Ok(outcome.again_by(deadline.filter(|deadline| *deadline > self.now)))
    }

    async fn empty_node(&self, is_overdue: bool) -> Result<Outcome> {
        let pods = pod::list(&self.context.client, self.node).await?;
        if let Some(hold) = own_pod::hold(self.context, &pods) {
            return Ok(Outcome::waiting(hold));
        }
        let filter = self.filter(&pods).await?;
        let evicted = self.evict(&filter, &pods).await.condition();
        let remaining = evicted.message.clone().unwrap_or_default();
        let done = match (evicted.is_true(), is_overdue) {
            (true, _) => Outcome::done(remaining, Some("DrainSucceeded")),
            (false, true) => Outcome::done(self.give_up(&remaining), None),
            (false, false) => return Ok(Outcome::waiting(evicted)),
        };
        // Nothing would unmount its volumes, so waiting would only delay the failover.
        if filter.kubelet == Kubelet::Unreachable {
            return Ok(done);
        }

        let late = pods
            .iter()
            .filter(|it| filter.action(it) == Action::LetFinish);
        let late = late.map(Key::of).collect_vec();
        let clock = names::PODS_EVICTED_ANNOTATION;
        let until = after(
            self.since(clock),
            self.context.settings.timing.late_pod_timeout,
        );
        if !late.is_empty() && !is_overdue && self.now < until {
            let message = format!(
                "Waiting until {until} for {}, which came after the cordon, to finish.",
                pod::names(late.iter())
            );
            return self.wait(clock, until, "Draining", message).await;
        }

        let Some(volumes) = self.volumes else {
            return Ok(done);
        };
        let attached = volumes.attached(self.node, &pods).await?;
        if attached.is_empty() {
            return Ok(done);
        }
        let attached = pod::names(attached.iter());
        let (clock, timeout) = (names::VOLUMES_AWAITED_ANNOTATION, self.volume_timeout());
        let until = after(self.since(clock), timeout);
        if self.now < until {
            let message = format!("Waiting until {until} for volumes to be detached: {attached}.");
            return self.wait(clock, until, "WaitingForVolumes", message).await;
        }
        let message = format!(
            "Going on after {}, although volumes are still attached: {attached}.",
            api::duration::format(timeout)
        );
        let events = &self.context.events;
        events.warning(self.machine, "VolumeDetachTimedOut", &message);
        Ok(Outcome::done(message, None))
    }

    fn volume_timeout(&self) -> Duration {
        let timeout = decide::timeout(self.machine, names::VOLUME_DETACH_TIMEOUT_ANNOTATION);
        timeout.ok().flatten().unwrap_or(VOLUME_DETACH_TIMEOUT)
    }

    /// When the wait began whose start the Node's annotation `clock` holds.
    fn since(&self, clock: &str) -> Timestamp {
        decide::time_of(self.node, clock)
            .filter(|since| *since >= self.started)
            .unwrap_or(condition::whole_seconds(self.now).max(self.started))
    }

    /// Keeps the wait's start on the Node, so that a restart does not begin it again.
    async fn wait(
        &self,
        clock: &str,
        until: Timestamp,
        reason: &str,
        message: String,
    ) -> Result<Outcome> {
        let mut annotated = self.node.clone();
        fleet::annotate(&mut annotated, clock, Some(self.since(clock).to_string()));
        self.context.nodes.update(self.node, &annotated).await?;
        let waiting = Condition::no(DRAINED, Severity::Info, reason, message);
        Ok(Outcome::waiting(waiting).again_by(Some(until)))
    }

    fn give_up(&self, remaining: &str) -> String {
        let limit = decide::timeout(self.machine, names::DRAIN_TIMEOUT_ANNOTATION);
        let limit = api::duration::format(limit.ok().flatten().unwrap_or_default());
        let message = format!("Given up after {limit}. {remaining}");
        let events = &self.context.events;
        events.warning(self.machine, "DrainTimedOut", &message);
        message
    }

    async fn filter(&self, pods: &[Pod]) -> Result<PodFilter> {
        let existing = pods.iter().filter_map(pods::daemon_set).unique();
        let existing = existing.map(async |key| {
            let api = Api::<DaemonSet>::namespaced(self.context.client.clone(), &key.namespace);
            Ok::<_, Error>(api.get_metadata_opt(&key.name).await?.map(|_| key))
        });
        let daemon_sets: HashSet<_> = try_join_all(existing)
            .await?
            .into_iter()
            .flatten()
            .collect();
        Ok(PodFilter {
            started: self.started,
            now: self.now,
            kubelet: if node::is_unreachable(self.node) {
                Kubelet::Unreachable
            } else if node::is_ready(self.node) {
                Kubelet::Ready
            } else {
                Kubelet::NotReady
            },
            node_grace: self.context.settings.timing.node_grace,
            daemon_sets,
        })
    }

    async fn evict(&self, filter: &PodFilter, pods: &[Pod]) -> Progress {
        let outcomes = pods.iter().map(async |pod| match filter.action(pod) {
            Action::Leave | Action::LetFinish => None,
            Action::Await => Some((Key::of(pod), Ok(()))),
            Action::Evict => Some((Key::of(pod), self.send_eviction(pod, filter).await)),
        });
        join_all(outcomes).await.into_iter().flatten().collect()
    }

    async fn send_eviction(&self, pod: &Pod, filter: &PodFilter) -> Result<()> {
        let params = EvictParams {
            delete_options: Some(DeleteParams {
                grace_period_seconds: filter.grace_seconds(),
                // A StatefulSet's next pod has the same name, and may be on another Node by now.
                preconditions: Some(Preconditions {
                    uid: pod.uid(),
                    resource_version: None,
                }),
                ..DeleteParams::default()
            }),
            ..EvictParams::default()
        };
        let key = Key::of(pod);
        let api = Api::<Pod>::namespaced(self.context.client.clone(), &key.namespace);
        match api.evict(&key.name, &params).await.map_err(Error::from) {
            Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }
}
