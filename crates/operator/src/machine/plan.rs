//! The stage that finds a Machine's credentials, and asks its provider for a decision.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use api::{CredentialsLocation, Machine, Phase, names};
use cloud::{
    Class, Consent, Decision, Goal, Identity, Peers, Reason, Request, ServerRef, State, Vips,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use super::local_state::LocalState;
use super::reconcile::Reconcile;
use crate::ownership::seniority;
use crate::runtime::{Error, Index, Key, Store};
use crate::{credentials, fleet, image, rebuild};

impl Reconcile<'_> {
    /// Decides with the spec's credentials. Where those are of no use, the last that led to the
    /// Machine's resources stand in: a spoilt spec must not strand a server.
    ///
    /// Also gives a hash of every input that could make work that failed succeed.
    pub(super) async fn plan(&mut self, local: &LocalState) -> cloud::Result<(Decision, u64)> {
        if self.context.settings.is_the_originals(&self.machine) {
            let why = "this Machine is older than --cloned-at, so its server is the original \
                       cluster's; delete it, which leaves the server alone";
            let refusal = Decision {
                record: self.stored.record.clone(),
                ..Decision::refused(why.into())
            };
            return Ok((refusal, 0));
        }
        if self.goal == Goal::Run {
            self.pin_image(local).await?;
        }
        let spec = self.machine.provider_spec().unwrap_or_default();
        let named = credentials::locate(self.provider, spec, &local.wake.key().namespace);
        let planned = match &named {
            Ok(location) => self.plan_with(location, local).await,
            Err(error) => Err(error.clone()),
        };
        let has_worked = match planned.as_ref().map(|(it, _)| &it.report.state) {
            Ok(State::Waiting(wait)) => wait.reason != Reason::WrongProject,
            other => other.is_ok(),
        };
        if has_worked || self.stored.record.is_none() {
            self.stored.credentials = named.ok();
            return planned;
        }
        match (&self.stored.credentials, named) {
            // While the Machine runs, it is better to say what is wrong with the new ones.
            (Some(last), Ok(named)) if self.goal == Goal::Run || named == *last => planned,
            (Some(last), _) => self.plan_with(last, local).await.or(planned),
            (None, _) => planned,
        }
    }

    async fn pin_image(&mut self, local: &LocalState) -> cloud::Result<()> {
        let has_begun = self.stored.record.is_some();
        match image::pin_machine(self.context, &self.machine, has_begun, &local.wake).await {
            Ok(Some(pinned)) => self.machine = pinned,
            Ok(None) => {}
            // A cloud's refusal must not pass for a spec that names no credentials.
            Err(Error::Cloud(error)) if error.class != Class::Invalid => return Err(error),
            Err(error) => return Err(cloud::Error::transient(error.to_string())),
        }
        Ok(())
    }

    async fn plan_with(
        &self,
        location: &CredentialsLocation,
        local: &LocalState,
    ) -> cloud::Result<(Decision, u64)> {
        let (machine, identity) = (&self.machine, self.identity());
        let credentials = credentials::read(self.context, location, &local.wake).await?;
        let inputs = hash((
            machine.metadata.generation,
            machine.is_deleting(),
            &credentials,
        ));
        let annotation = |key| Some(machine.annotations().get(key)?.trim().to_owned());
        let vips = self.context.infrastructure().map(|it| it.vips());
        let now = Timestamp::now();
        let request = Request {
            set: fleet::group_of(machine),
            identity,
            goal: self.goal,
            spec: rebuild::spec_to_apply(
                self.provider,
                machine,
                image::pinned_spec(self.provider, machine).into_owned(),
            ),
            server: ServerRef {
                provider_id: machine.provider_id().map(str::to_owned),
                record: self.stored.record.clone(),
            },
            credentials,
            vips: Vips {
                addresses: vips.unwrap_or_default(),
            },
            consent: Consent {
                adopt_from: annotation(names::ADOPT_FROM_ANNOTATION),
                server_gone: annotation(names::SERVER_GONE_ANNOTATION),
            },
            machine_created: machine.creation_timestamp().map_or(now, |time| time.0),
            matched_at: (rebuild::Record::of(machine).rebuilt_at)
                .max(fleet::edit::matched_at(machine)),
            peers: Arc::new(OtherMachines {
                machines: self.context.machines.clone(),
                machine: Arc::clone(machine),
            }),
            wake: Arc::clone(&local.cloud_wake),
            now,
        };
        let mut decision = self.provider.decide(&request).await?;
        rebuild::explain(machine, &mut decision.report);
        Ok((decision, inputs))
    }

    /// Once for a new Machine and once for each edit, but not again after a restart.
    pub(super) fn warn_of_spec(&self, local: &mut LocalState) {
        let spec = self.machine.provider_spec().unwrap_or_default();
        let is_new = match local.warned_of.replace(hash(spec)) {
            Some(warned_of) => Some(warned_of) != local.warned_of,
            None => self.stored.credentials.is_none(),
        };
        if is_new {
            for warning in self.provider.validate(spec, &self.identity()).warnings {
                let message = cloud::Error::from(warning).to_string();
                self.context
                    .events
                    .warning(&*self.machine, "UnknownKey", message);
            }
        }
    }

    pub(super) fn identity(&self) -> Identity {
        let Key { namespace, name } = Key::of(&*self.machine);
        Identity {
            installation: self.context.installation.id.clone(),
            namespace,
            name,
            uid: self.machine.uid().unwrap_or_default(),
            cluster: self.machine.cluster().unwrap_or_default().to_owned(),
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

struct OtherMachines {
    machines: Store<Machine>,
    machine: Arc<Machine>,
}

impl Peers for OtherMachines {
    fn holder_of(&self, server_id: &str) -> Option<String> {
        let claimants = self.machines.find(Index::ServerId, server_id);
        let holder = claimants
            .iter()
            .min_by_key(|claimant| seniority(claimant))?;
        (holder.uid() != self.machine.uid()).then(|| Key::of(&**holder).to_string())
    }

    fn other_servers(&self) -> usize {
        fn credentials(machine: &Machine) -> Option<&Value> {
            machine
                .status
                .as_ref()?
                .provider_status
                .as_ref()?
                .get("credentials")
        }
        let counts_on_server = |other: &&Arc<Machine>| {
            other.metadata.uid != self.machine.metadata.uid
                && other.provider_id().is_some()
                && !other.is_deleting()
                && other.phase() != Some(Phase::Failed)
                && credentials(other) == credentials(&self.machine)
        };
        self.machines.list().iter().filter(counts_on_server).count()
    }
}
