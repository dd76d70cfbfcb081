//! From a spec's reference to the credentials that a provider is handed.

use std::sync::Arc;

use api::CredentialsLocation;
use cloud::{Credentials, Error, Provider};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::warn;

use crate::runtime::{Context, Wake};

/// Where the credentials of `spec` are, for an object in `namespace`.
pub(crate) fn locate(
    provider: &dyn Provider,
    spec: &Value,
    namespace: &str,
) -> cloud::Result<CredentialsLocation> {
    let named = provider.credentials(spec)?;
    Ok(CredentialsLocation {
        namespace: named
            .secret
            .namespace
            .unwrap_or_else(|| namespace.to_owned()),
        name: named.secret.name,
        entry: named.entry,
    })
}

/// Reads credentials, and has `wake` called when they change.
pub(crate) async fn read(
    context: &Context,
    location: &CredentialsLocation,
    wake: &Wake,
) -> cloud::Result<Credentials> {
    let CredentialsLocation {
        namespace,
        name,
        entry,
    } = location;
    let secret = context
        .secrets
        .get(namespace, name, wake)
        .await?
        .ok_or_else(|| {
            Error::waiting(format!(
                "Secret {namespace}/{name} does not exist; create it with the cloud's credentials"
            ))
        })?;
    let data = secret
        .data
        .iter()
        .flatten()
        .map(|(key, value)| (key.clone(), value.0.clone()));
    Ok(Credentials {
        data: Arc::new(data.collect()),
        entry: entry.clone(),
        fallback_ca: context.cluster_ca.get(context).await,
    })
}

type Bundle = Option<Arc<[u8]>>;

/// The CA bundle that OpenShift keeps for its cloud.
#[derive(Default)]
pub(crate) struct ClusterCa(Mutex<Option<(Instant, Bundle)>>);

impl ClusterCa {
    async fn get(&self, context: &Context) -> Bundle {
        context.infrastructure()?;
        let mut held = self.0.lock().await;
        let max_age = context.settings.timing.secret_poll_interval;
        let last = match held.clone() {
            Some((read_at, bundle)) if read_at.elapsed() < max_age => return bundle,
            stale => stale.and_then(|(_, bundle)| bundle),
        };
        let config_maps = Api::<ConfigMap>::namespaced(context.client.clone(), "openshift-config");
        let bundle = match config_maps.get_opt("cloud-provider-config").await {
            Ok(found) => found
                .and_then(|found| found.data?.remove("ca-bundle.pem"))
                .map(|pem| pem.into_bytes().into()),
            Err(error) => {
                warn!(
                    "cannot read the cluster's CA bundle for its cloud: {}",
                    crate::runtime::Error::from(error)
                );
                last
            }
        };
        *held = Some((Instant::now(), bundle.clone()));
        bundle
    }
}
