//! The Secrets behind join tokens. The operator may create and delete them, but never read one.

use api::Machine;
use bootstrap::Token;
use cloud::{Error, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};

use crate::runtime::{self, Context};

pub fn new_token_id() -> String {
    Token::new_id()
}

/// A dry run, so that a Machine waits for the Role before it holds anything in the cloud.
pub(super) async fn check_permission(context: &Context) -> Result<()> {
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let secret = Token::generate(&Token::new_id()).to_secret("", Timestamp::now());
    secrets(context)
        .create(&dry_run, &secret)
        .await
        .map(drop)
        .map_err(refusal)
}

pub(super) async fn issue(context: &Context, machine: &Machine, id: &str) -> Result<Token> {
    let token = Token::generate(id);
    let description = format!(
        "Joins Machine {}/{}",
        machine.namespace().unwrap_or_default(),
        machine.name_any()
    );
    let secret = token.to_secret(
        &description,
        cloud::after(Timestamp::now(), context.settings.join.token_ttl),
    );
    let create = async || {
        secrets(context)
            .create(&PostParams::default(), &secret)
            .await
    };
    match create().await {
        // An earlier attempt's, whose secret half is lost.
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            revoke(context, id).await?;
            create().await
        }
        outcome => outcome,
    }
    .map_err(refusal)?;
    Ok(token)
}

/// A token that does not exist counts as revoked.
pub async fn revoke(context: &Context, id: &str) -> Result<()> {
    // The ID was read from a status, and goes into a URL.
    if !Token::is_id(id) {
        return Ok(());
    }
    match secrets(context)
        .delete(&Token::secret_name(id), &DeleteParams::default())
        .await
    {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        outcome => outcome.map(drop).map_err(refusal),
    }
}

fn secrets(context: &Context) -> Api<Secret> {
    Api::namespaced(context.client.clone(), Token::NAMESPACE)
}

fn refusal(error: kube::Error) -> Error {
    match runtime::Error::from(error) {
        error if error.is_forbidden() => Error::waiting(format!(
            "the user data uses .Token, which needs Role kube-system/machinewright-join-tokens; apply config/rbac/join-tokens.yaml ({error})"
        )),
        error => Error::transient(format!("cannot write the join token: {error}")),
    }
}
