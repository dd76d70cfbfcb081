//! The one step that cannot be taken back: fresh user data, a stored request, and then the cloud.

use std::sync::Arc;

use api::{Machine, ProviderStatus};
use bootstrap::UserData;
use cloud::{Class, Identity, RebuildRequest};
use jiff::Timestamp;
use kube::ResourceExt;

use super::act::{Cloud, Pass};
use super::record::{Request, Stage};
use crate::runtime::{Error, Key, Result};
use crate::{image, userdata};

impl Pass<'_> {
    pub(super) async fn request(&self, serial: u32, launched_at: Option<Timestamp>) -> Result<()> {
        let Some(target) = &self.rebuild.target else {
            let stored = self.store(self.machine, |_, it| it.enter(Stage::Drained));
            return stored.await.map(drop);
        };
        let (cloud, old_node) = (self.cloud().await?, self.linked_node().await?);
        let mut wanted = self.machine.clone();
        target.apply(&mut wanted);
        let (machine, user_data) = self.user_data(&cloud, &wanted).await?;

        let request = Request {
            serial,
            at: Timestamp::now(),
            launched_at,
            old_node,
            error: None,
        };
        let stored = self.store(&machine, |_, record| {
            record.enter(Stage::Requested);
            (record.rebuild.iter_mut()).for_each(|it| it.request = Some(request.clone()));
        });
        let machine = match stored.await {
            Ok(stored) => stored,
            Err(error) => {
                // A deletion or a cancellation may have revoked the token before it existed.
                if let Some(id) = token_id(&machine).filter(|_| error.is_conflict()) {
                    userdata::revoke(self.context, &id).await?;
                }
                return Err(error);
            }
        };

        let (identity, spec) = (self.identity(), image::pinned_spec(cloud.provider, &wanted));
        let reply = cloud.rebuilds.rebuild(RebuildRequest {
            credentials: &cloud.credentials,
            server: &cloud.server,
            identity: &identity,
            spec: &spec,
            user_data,
            serial,
        });
        match self.send(reply).await? {
            Ok(()) => self.accept(&self.latest(machine)).await,
            Err(error) if error.outcome_unknown => Err(error.into()),
            // A request that reached the cloud twice was refused only the second time.
            Err(_) if self.status().await?.serial == serial => {
                self.accept(&self.latest(machine)).await
            }
            Err(error) => self.note_refusal(&self.latest(machine), error).await,
        }
    }

    /// Other controllers write to the Machine while the cloud answers. None of them touches a
    /// rebuild that has been requested.
    fn latest(&self, machine: Arc<Machine>) -> Arc<Machine> {
        let latest = self.context.machines.get(self.wake.key());
        latest
            .filter(|it| it.uid() == machine.uid())
            .unwrap_or(machine)
    }

    async fn note_refusal(&self, machine: &Machine, error: cloud::Error) -> Result<()> {
        if error.class == Class::Invalid {
            let why = format!("the cloud refused: {}", error.message);
            return self.refuse(machine, why).await;
        }
        let stored = self.store(machine, |_, record| {
            record.enter(Stage::Approved);
            if let Some(request) = record.rebuild.as_mut().and_then(|it| it.request.as_mut()) {
                (request.at, request.error) = (Timestamp::now(), Some(error.message));
            }
        });
        stored.await.map(drop)
    }

    /// Also gives the Machine as it then is, with the ID of its new token.
    async fn user_data(
        &self,
        cloud: &Cloud<'_>,
        wanted: &Machine,
    ) -> Result<(Arc<Machine>, Option<UserData>)> {
        let mut machine = Arc::new(self.machine.clone());
        let spec = image::pinned_spec(cloud.provider, wanted);
        let Some(bootstrap) = cloud.provider.bootstrap(&spec)? else {
            return Ok((machine, None));
        };
        let prepared = userdata::prepare(self.context, wanted, &bootstrap, self.wake).await?;
        if prepared.needs_token() && token_id(&machine).is_none() {
            // Recorded before it exists, so that a crash cannot leak it.
            let stored = ProviderStatus::of(&machine).ok().flatten();
            let mut stored = stored.ok_or_else(|| Error::other("the Machine has no status"))?;
            stored.join_token = Some(userdata::new_token_id());
            let mut recorded = self.machine.clone();
            recorded.status.get_or_insert_default().provider_status = Some(stored.to_value());
            machine = (self.context.machines.update_status(&machine, &recorded)).await?;
        }
        let token_id = token_id(&machine);
        let user_data = prepared.issue(self.context, wanted, token_id.as_deref());
        let user_data = user_data.await?;
        Ok((machine, Some(user_data)))
    }

    fn identity(&self) -> Identity {
        let Key { namespace, name } = Key::of(self.machine);
        Identity {
            installation: self.context.installation.id.clone(),
            namespace,
            name,
            uid: self.machine.uid().unwrap_or_default(),
            cluster: self.machine.cluster().unwrap_or_default().to_owned(),
        }
    }
}

fn token_id(machine: &Machine) -> Option<String> {
    ProviderStatus::of(machine).ok()??.join_token
}
