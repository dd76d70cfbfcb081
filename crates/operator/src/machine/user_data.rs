//! The stage that checks and renders the user data, and looks after its join token.

use api::Phase;
use bootstrap::UserData;
use cloud::{Class, Goal, Purpose};

use super::local_state::LocalState;
use super::reconcile::Reconcile;
use super::status::Observation;
use crate::fleet::candidate;
use crate::runtime::Result;
use crate::{rebuild, userdata};

impl Reconcile<'_> {
    /// Checks the user data before anything is made, and renders it for the server's create.
    pub(super) async fn user_data(
        &mut self,
        purpose: Purpose,
        provider_id_prefix: String,
        local: &LocalState,
    ) -> Result<Option<UserData>> {
        if !matches!(purpose, Purpose::Prepare | Purpose::Launch) {
            return Ok(None);
        }
        let spec = &crate::image::pinned_spec(self.provider, &self.machine).into_owned();
        let Some(mut wanted) = self.provider.bootstrap(spec)? else {
            return Ok(None);
        };
        wanted.provider_id_prefix = provider_id_prefix;
        let machine = candidate::with_all_labels(&self.machine).into_owned();
        let prepared = userdata::prepare(self.context, &machine, &wanted, &local.wake).await?;
        let lacks_token_id = prepared.needs_token() && self.stored.join_token.is_none();
        if lacks_token_id {
            self.stored.join_token = Some(userdata::new_token_id());
        }
        if purpose == Purpose::Prepare {
            return Ok(None);
        }
        if lacks_token_id {
            // Recorded before it exists, so that a crash cannot leak it.
            self.write_status(Observation::None).await?;
        }
        let token_id = self.stored.join_token.as_deref();
        Ok(Some(
            prepared.issue(self.context, &machine, token_id).await?,
        ))
    }

    pub(super) async fn revoke_spent_token(&mut self) -> Result<()> {
        let machine = &self.machine;
        let is_spent = machine.node_ref().is_some() && !rebuild::needs_token(machine)
            || self.goal != Goal::Run
            || machine.phase() == Some(Phase::Failed);
        let Some(token_id) = self.stored.join_token.take_if(|_| is_spent) else {
            return Ok(());
        };
        match userdata::revoke(self.context, &token_id).await {
            // Without the right to delete it, it was never made or is left to expire.
            Err(error) if error.class != Class::Waiting => Err(error.into()),
            _ => Ok(()),
        }
    }
}
