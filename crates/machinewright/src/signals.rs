//! Shutdown: the first signal drains, the second aborts.

use anyhow::bail;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

/// Runs `work`, whose token is cancelled at SIGINT or SIGTERM.
pub(crate) async fn until_signalled<E>(
    work: impl AsyncFnOnce(CancellationToken) -> Result<(), E>,
) -> anyhow::Result<()>
where
    anyhow::Error: From<E>,
{
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut next_signal = async || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let shutdown = CancellationToken::new();
    let second_signal = async {
        next_signal().await;
        info!("finishing the work in progress: signal again to abort");
        shutdown.cancel();
        next_signal().await;
    };
    tokio::select! {
        outcome = work(shutdown.clone()) => Ok(outcome?),
        () = second_signal => bail!("aborted by a second signal"),
    }
}
