//! The connection to the API server.

use std::sync::Arc;
use std::time::Duration;

use kube::{Client, Config};
use tokio::sync::Semaphore;
use tower::BoxError;

use super::Result;
use super::leader::Leadership;

/// Each request in flight holds a connection, and reconciles are not limited in number.
const MAX_IN_FLIGHT: usize = 32;

/// Longer than the silence of a healthy watch, which the API server ends within five minutes.
const READ_TIMEOUT: Duration = Duration::from_secs(330);

/// A client that never repeats a request by itself, and waits at most `timeout` for an answer.
pub fn connect(config: Config, timeout: Duration) -> Result<Client> {
    connect_as(Leadership::Unopposed, config, timeout)
}

/// Like [`connect`], for a client that sends nothing once the leadership has ended.
pub(crate) fn connect_as(
    leadership: Leadership,
    mut config: Config,
    timeout: Duration,
) -> Result<Client> {
    // A repeated create can happen twice, and a disruption budget's 429 is an answer.
    config.default_retry = false;
    config.read_timeout = Some(READ_TIMEOUT);
    config.reset_reader_on_write = true;
    let namespace = config.default_namespace.clone();
    let direct = Client::try_from(config)?;
    let permits = Arc::new(Semaphore::new(MAX_IN_FLIGHT));
    let limited = tower::service_fn(move |request| {
        let (direct, permits, leadership) = (direct.clone(), permits.clone(), leadership.clone());
        async move {
            let _permit = permits.acquire().await?;
            if !leadership.is_held() {
                return Err("this replica no longer holds the lease".into());
            }
            let response = tokio::time::timeout(timeout, direct.send(request))
                .await
                .map_err(|_| format!("no answer within {timeout:?}"))?;
            Ok::<_, BoxError>(response?)
        }
    });
    Ok(Client::new(limited, namespace))
}
