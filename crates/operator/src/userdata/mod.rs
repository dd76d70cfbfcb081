//! A Machine's user data, from its Secret to what the server boots from.
//!
//! [`prepare`] finds every fault before anything is made. [`Prepared::issue`] is called just before the
//! server's create, because a join token's life starts there.

mod cluster_info;
mod token;

use std::sync::Arc;
use std::time::Duration;

use api::Machine;
use bootstrap::{Inputs, Join, Source, Token, UserData};
use cloud::{Bootstrap, Error, Result};
use tokio::sync::Semaphore;

use crate::runtime::{Context, Key, Wake, positive_duration};

pub use token::{new_token_id, revoke};

/// One rendering is bounded in time and memory. This bounds their sum.
static RENDERINGS: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Joining")]
pub struct JoinSettings {
    /// How long the token in a server's user data is valid, unless it is revoked before
    #[arg(long, default_value = "60m", value_name = "TIME", value_parser = positive_duration)]
    pub token_ttl: Duration,
    /// Where new servers reach the API server. k3s and RKE2 need it [default: from
    /// ConfigMap kube-public/cluster-info]
    #[arg(long, value_name = "HOST:PORT", value_parser = endpoint)]
    pub api_server_endpoint: Option<String>,
}

fn endpoint(text: &str) -> Result<String, &'static str> {
    Join::endpoint_of(text).ok_or("must be a host and a port, such as api.example.com:6443")
}

/// User data that is known to render and to fit.
pub struct Prepared(Arc<Template>);

struct Template {
    secret: Key,
    source: Source,
    join: Join,
    wanted: Bootstrap,
}

/// Writes nothing. `wake` is woken when the Secret changes.
pub async fn prepare(
    context: &Context,
    machine: &Machine,
    wanted: &Bootstrap,
    wake: &Wake,
) -> Result<Prepared> {
    let namespace = wanted
        .secret
        .namespace
        .as_deref()
        .unwrap_or(&wake.key().namespace);
    let key = Key::new(namespace, &wanted.secret.name);
    let Some(secret) = context.secrets.get(&key.namespace, &key.name, wake).await? else {
        return Err(Error::waiting(format!(
            "the user-data Secret {key} does not exist; create it with the key userData"
        )));
    };
    let source = off_thread(move || {
        Source::from_secret(secret.data.as_ref().unwrap_or(&Default::default()))
    });
    let source = source.await?.map_err(|error| faulty(&key, error))?;
    let prepared = Prepared(Arc::new(Template {
        join: cluster_info::read(context, source.needs()).await?,
        secret: key,
        source,
        wanted: wanted.clone(),
    }));
    prepared.render(machine, Some(Token::placeholder())).await?;
    if prepared.needs_token() {
        token::check_permission(context).await?;
    }
    Ok(prepared)
}

impl Prepared {
    pub fn needs_token(&self) -> bool {
        self.0.source.needs().token
    }

    /// Makes the token, if one is needed, and renders with it. The caller has recorded `token_id`.
    pub async fn issue(
        &self,
        context: &Context,
        machine: &Machine,
        token_id: Option<&str>,
    ) -> Result<UserData> {
        let token = match token_id {
            _ if !self.needs_token() => None,
            Some(id) => Some(token::issue(context, machine, id).await?),
            None => return Err(Error::transient("no ID is recorded for the join token")),
        };
        self.render(machine, token).await
    }

    async fn render(&self, machine: &Machine, token: Option<Token>) -> Result<UserData> {
        let (recipe, machine) = (self.0.clone(), machine.clone());
        off_thread(move || recipe.render(&machine, token.as_ref())).await?
    }
}

impl Template {
    fn render(&self, machine: &Machine, token: Option<&Token>) -> Result<UserData> {
        let inputs = Inputs {
            machine,
            machine_spec: &self.wanted.machine_spec,
            provider_id_prefix: &self.wanted.provider_id_prefix,
            token,
            join: &self.join,
        };
        let data = self
            .source
            .render(&inputs)
            .map_err(|error| faulty(&self.secret, error))?;
        data.fit(self.wanted.limits)
            .map_err(|error| faulty(&self.secret, error))
    }
}

/// The Secret can be mended, so the Machine waits rather than fails.
fn faulty(secret: &Key, error: bootstrap::Error) -> Error {
    Error::waiting(format!("user-data Secret {secret}: {error}"))
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let permit = RENDERINGS.acquire().await;
    let running = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    });
    running
        .await
        .map_err(|_| Error::transient("rendering the user data was cut short"))
}
