//! A [`Context`] for a command that asks the controllers what they would do.

use std::sync::Arc;

use api::{Machine, MachineSet};
use cloud::Providers;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client, Config};
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::leader::Leadership;
use super::{Context, Error, Installation, Kind, Metrics, Result, Settings, connect};

impl Context {
    /// Its client sends no write but a dry run, so not even an Event is left behind.
    pub async fn for_dry_run(
        config: Config,
        settings: Settings,
        providers: Providers,
    ) -> Result<Self> {
        let client = without_writes(connect(config, settings.timing.kube_timeout)?);
        // A controller waits for these rights, and a command must not.
        let namespace = settings.namespace.as_deref().unwrap_or_default();
        tokio::try_join!(
            may_list(Api::<Machine>::namespaced(client.clone(), namespace)),
            may_list(Api::<MachineSet>::namespaced(client.clone(), namespace)),
            may_list(Api::<Node>::all(client.clone())),
            Installation::fetch(&client, None),
        )?;
        let metrics = Arc::new(Metrics::new(Registry::default()));
        let (leadership, stop) = (Leadership::Unopposed, CancellationToken::new());
        Ok(Self::start(client, settings, providers, metrics, leadership, stop).await)
    }
}

async fn may_list<K: Kind>(api: Api<K>) -> Result<()> {
    let listed = api.list_metadata(&ListParams::default().limit(1)).await;
    listed.map(drop).map_err(|error| {
        let (kind, error) = (K::plural(&()), Error::from(error));
        Error::other(format!("cannot list {kind}: {error}"))
    })
}

fn without_writes(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let guarded = tower::service_fn(move |request| {
        let client = client.clone();
        async move { send(&client, request).await }
    });
    Client::new(guarded, namespace)
}

async fn send(
    client: &Client,
    request: http::Request<kube::client::Body>,
) -> Result<http::Response<kube::client::Body>, BoxError> {
    let mut query = request.uri().query().unwrap_or_default().split('&');
    if !request.method().is_safe() && !query.any(|it| it == "dryRun=All") {
        return Err("a dry run changes nothing".into());
    }
    Ok(client.send(request).await?)
}
