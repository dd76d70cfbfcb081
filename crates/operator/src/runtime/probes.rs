//! The HTTP endpoints: `/healthz`, `/readyz` and `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tracing::{error, info};

use super::{Error, Metrics, Result, Settings};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves until it is dropped.
pub(crate) struct Probes {
    ready: Arc<AtomicBool>,
    servers: JoinSet<()>,
}

impl Probes {
    pub(crate) async fn serve(settings: &Settings, metrics: Arc<Metrics>) -> Result<Self> {
        let mut probes = Self {
            ready: Arc::default(),
            servers: JoinSet::new(),
        };
        let health = health_routes(probes.ready.clone());
        let metrics = metrics_routes(metrics);
        // Health comes last, so that a healthy process serves both.
        probes
            .listen(
                "--metrics-bind-address",
                &settings.metrics_addresses,
                metrics,
            )
            .await?;
        probes
            .listen("--health-addr", &settings.health_addresses, health)
            .await?;
        Ok(probes)
    }

    pub(crate) fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Relaxed);
    }

    async fn listen(&mut self, flag: &str, addresses: &[SocketAddr], routes: Router) -> Result<()> {
        let Some(wanted) = addresses.last() else {
            return Ok(());
        };
        let failed = |error| Error::other(format!("{flag}: cannot listen on {wanted}: {error}"));
        let listener = TcpListener::bind(addresses).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        info!(flag, %address, "listening");
        self.servers.spawn(async move {
            if let Err(error) = axum::serve(listener, routes).await {
                error!(%address, %error, "stopped listening");
            }
        });
        Ok(())
    }
}

fn health_routes(ready: Arc<AtomicBool>) -> Router {
    let readyz = async move || {
        if ready.load(Ordering::Relaxed) {
            (StatusCode::OK, "ok\n")
        } else {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "waiting for the API server: see the log\n",
            )
        }
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readyz))
}

fn metrics_routes(metrics: Arc<Metrics>) -> Router {
    let page = async move || match metrics.encode() {
        Ok(page) => Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], page)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    Router::new().route("/metrics", get(page))
}
