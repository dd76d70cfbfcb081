//! One reconcile of a Machine. It repeats these stages until a plan has no work:
//!
//! 1. [`plan`](super::plan) finds the credentials and asks the provider for a decision.
//! 2. [`user_data`](super::user_data) checks or renders the user data, if the work needs it.
//! 3. [`Reconcile::write_status`] stores the record, with a precondition.
//! 4. [`execute`](super::execute) has the work run, and backs off if it fails.
//!
//! [`Reconcile::conclude`] then writes the last report, or has [`finish`] let the Machine go.

use std::sync::Arc;

use api::{Machine, ProviderStatus};
use cloud::{Class, Event, Failure, Goal, Provider, Report, State};
use jiff::Timestamp;

use super::finish;
use super::local_state::LocalState;
use super::status::{self, Observation, Operation};
use crate::fleet;
use crate::runtime::{Context, Error, Next, Result};

pub(super) struct Reconcile<'a> {
    pub context: &'a Context,
    pub provider: &'a dyn Provider,
    /// As the API server last gave it.
    pub machine: Arc<Machine>,
    pub goal: Goal,
    /// Goes out with the next status write.
    pub stored: ProviderStatus,
    /// Another controller may have made something for this Machine that no record tells of.
    is_inherited: bool,
}

impl<'a> Reconcile<'a> {
    pub(super) fn new(
        context: &'a Context,
        provider: &'a dyn Provider,
        machine: Arc<Machine>,
        goal: Goal,
    ) -> Self {
        let stored = ProviderStatus::of(&machine).ok().flatten();
        let is_inherited =
            stored.is_none() && (machine.phase().is_some() || machine.provider_id().is_some());
        let mut stored = stored.unwrap_or_else(|| ProviderStatus::new(&machine, provider.kind()));
        provider.kind().clone_into(&mut stored.kind);
        Self {
            context,
            provider,
            machine,
            goal,
            stored,
            is_inherited,
        }
    }

    pub(super) async fn reject(mut self, message: String) -> Result<Next> {
        self.write_status(Observation::Rejected(&message)).await?;
        Ok(Next::Idle)
    }

    /// Keeps the status true, and leaves the cloud alone.
    pub(super) async fn rest(&mut self) -> Result<Next> {
        self.revoke_spent_token().await?;
        self.write_status(Observation::None).await?;
        Ok(Next::Idle)
    }

    /// Like [`rest`](Self::rest), and keeps up with the server.
    pub(super) async fn observe(mut self, local: &mut LocalState) -> Result<Next> {
        local.restore_unsaved(&mut self.stored.record);
        // First, so that a cloud that does not answer holds up no drain.
        self.rest().await?;
        let (decision, _) = self.plan(local).await?;
        self.write_status(Observation::Observed(&decision.report))
            .await?;
        Ok(Next::Idle)
    }

    pub(super) async fn converge(mut self, local: &mut LocalState) -> Result<Next> {
        local.restore_unsaved(&mut self.stored.record);
        self.warn_of_spec(local);
        self.revoke_spent_token().await?;
        let mut round = 0;
        loop {
            round += 1;
            let (decision, inputs) = match self.plan(local).await {
                Ok(planned) => planned,
                Err(error) => return self.report_unreachable(error).await,
            };
            let (record, mut report) = (decision.record, decision.report);
            self.confirm_failure(&mut report, None, local);
            self.note_vanished(&report).await?;
            if self.goal == Goal::Remove && report.gone.is_some() {
                // What else is left in the cloud must not pin the Node's pods.
                finish::delete_nodes(self.context, &self.machine, report.gone.as_deref()).await?;
            }
            finish::delete_nodes_of(self.context, &report.duplicates).await?;
            let Some(work) = decision.work else {
                local.replace_unsaved(record.as_ref());
                self.stored.record = record;
                return self.conclude(report).await;
            };
            let purpose = work.purpose();
            if let Some((wait, until)) = self.delay_of(purpose) {
                (report.state, report.again_at) = (State::Waiting(wait), until);
                return self.conclude(report).await;
            }
            if local.has_failed(purpose) {
                // The condition keeps showing the error until a retry gets past it.
                report.state = State::Working;
            }
            if let Some(pause) = local.backoff(purpose, inputs) {
                self.write_status(Observation::Report(&report)).await?;
                return Ok(Next::After(pause));
            }
            let user_data = self.user_data(purpose, work.provider_id_prefix(), local);
            let user_data = match user_data.await {
                Err(Error::Cloud(error)) => return self.conclude(State::Retry(error).into()).await,
                other => other?,
            };

            // Stored first: whoever runs next will know what may have been sent.
            self.stored.record = record;
            self.write_status(Observation::Report(&report)).await?;
            self.publish(std::mem::take(&mut report.events));
            if let Some((state, retry_at)) =
                self.execute(work, user_data, round, inputs, local).await?
            {
                (report.state, report.again_at) = (state, Some(retry_at));
                self.confirm_failure(&mut report, Some(purpose), local);
                return self.conclude(report).await;
            }
        }
    }

    /// Writes a report that calls for no further work, and lets the Machine go if that is due.
    pub(super) async fn conclude(mut self, mut report: Report) -> Result<Next> {
        self.limit_quota_wait(&mut report);
        if self.goal == Goal::Remove && matches!(report.state, State::Removed | State::Refused(_)) {
            self.revoke_spent_token().await?;
            if report.state == State::Removed {
                finish::delete_nodes(self.context, &self.machine, None).await?;
            }
            finish::remove_finalizer(self.context, &self.machine).await?;
            self.publish(report.events);
            return Ok(Next::Idle);
        }
        self.write_status(Observation::Report(&report)).await?;
        self.publish(report.events);
        // After the status, which a rollout then takes for the outcome of its edit. While the
        // provider is still working, the status is that of the old spec.
        if report.state != State::Working
            && let Some(applied) = fleet::edit::marked_applied(&self.machine)
        {
            self.context
                .machines
                .update(&self.machine, &applied)
                .await?;
        }
        match report.state {
            State::Retry(error) => Err(error.into()),
            _ => Ok(fleet::next(report.again_at)),
        }
    }

    /// For when the server could not even be looked for.
    async fn report_unreachable(mut self, error: cloud::Error) -> Result<Next> {
        let is_fresh = self.stored.record.is_none() && self.machine.provider_id().is_none();
        let names_no_credentials =
            self.stored.credentials.is_none() && error.class == Class::Invalid;
        if is_fresh && names_no_credentials {
            let state = match self.goal {
                Goal::Run => State::Failed(Failure::InvalidConfiguration, error),
                Goal::Observe | Goal::Remove => State::Removed,
            };
            return self.conclude(state.into()).await;
        }
        self.write_status(Observation::Unreachable(&error)).await?;
        Err(error.into())
    }

    /// Writes whatever `observation` and the stored record change, and raises an Event for a new error.
    pub(super) async fn write_status(&mut self, observation: Observation<'_>) -> Result<()> {
        let annotation = self.provider.server_id_annotation();
        let mut new = status::describe(
            &self.machine,
            self.goal,
            observation,
            annotation,
            Timestamp::now(),
        );
        fleet::keep_selected_labels(self.context, &self.machine, &mut new);
        self.stored.note_server(&new);
        if let Observation::Report(report) | Observation::Observed(report) = observation {
            let old = self.stored.server.take();
            self.stored.server = status::server_status(&new, old, report, Timestamp::now());
        }
        // A status without a record says that nothing was made, which needs to be known.
        let knows_all =
            !self.is_inherited || self.stored.record.is_some() || self.stored.server.is_some();
        if knows_all && !matches!(observation, Observation::Rejected(_)) {
            new.status.get_or_insert_default().provider_status = Some(self.stored.to_value());
        }
        // The providerID goes first, so that no phase speaks of one that is not there yet.
        let machines = &self.context.machines;
        let updated = machines.update(&self.machine, &new).await?;
        status::observe_generation(&updated, &mut new, observation);
        let updated = machines.update_status(&updated, &new).await?;
        let old = std::mem::replace(&mut self.machine, updated);

        if let Some(message) = status::new_error(&old, &new) {
            let reason = match (observation, Operation::of(&new)) {
                (Observation::Rejected(_), _) => "FailedValidate",
                (_, Operation::Create) => "FailedCreate",
                (_, Operation::Update) => "FailedUpdate",
                (_, Operation::Delete) => "FailedDelete",
            };
            self.context.events.warning(&*self.machine, reason, message);
        }
        Ok(())
    }

    pub(super) fn publish(&self, events: Vec<Event>) {
        let (publisher, machine) = (&self.context.events, &*self.machine);
        for event in events {
            if event.is_warning {
                publisher.warning(machine, event.reason, event.message);
            } else {
                publisher.normal(machine, event.reason, event.message);
            }
        }
    }
}
