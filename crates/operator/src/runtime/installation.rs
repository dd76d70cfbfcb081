//! The ID that tells this cluster's cloud resources from another's.

use api::Infrastructure;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::{Error, Result};

/// For a command, which has no stores.
pub async fn fetch_installation(client: &Client) -> Result<String> {
    let found = Api::<Infrastructure>::all(client.clone())
        .list(&ListParams::default())
        .await;
    let infrastructures = match found.map_err(Error::from) {
        Err(error) if error.is_not_found() => Vec::new(),
        found => found?.items,
    };
    let own = infrastructures
        .iter()
        .find(|it| it.name_any() == Infrastructure::NAME);
    installation(client, own).await
}

pub(super) async fn installation(
    client: &Client,
    infrastructure: Option<&Infrastructure>,
) -> Result<String> {
    let uid = match infrastructure {
        Some(infrastructure) => infrastructure.uid(),
        None => Api::<Namespace>::all(client.clone())
            .get("kube-system")
            .await?
            .uid(),
    };
    Ok(uid.unwrap_or_default())
}
