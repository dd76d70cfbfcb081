//! The task that keeps an inventory current for as long as any Machine watches it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::{Inventory, Source};
use crate::{Class, Result};

pub(super) async fn run(inventory: Arc<Inventory>) {
    let timing = inventory.timing;
    let mut full_list_at = Instant::now() + timing.full_list_interval;
    let (mut failures, mut took) = (0, Duration::ZERO);
    loop {
        // While polls fail they come ever more slowly, up to the interval of the full list.
        let interval = crate::backoff(timing.poll_interval, timing.retry_max, failures);
        // The last poll counts towards it, but a slow cloud still gets half of it to rest.
        let pause = interval.saturating_sub(took).max(interval / 2);
        let flux = async {
            while !inventory.cache.lock().is_in_flux() {
                inventory.in_flux.notified().await;
            }
            sleep(pause).await;
        };
        let is_full = tokio::select! {
            biased;
            () = sleep_until(full_list_at) => true,
            () = flux => false,
        };
        if !inventory.cache.lock().keep_watched() {
            return;
        }
        let began = Instant::now();
        let polled = poll(&inventory, is_full).await;
        took = began.elapsed();
        if is_full {
            full_list_at = Instant::now() + timing.full_list_interval;
        }
        failures = match polled {
            Ok(()) => 0,
            Err(error) => {
                tracing::warn!(%error, "could not list servers");
                // A single failure is not worth a write to every Machine.
                if failures > 0 {
                    inventory.cache.lock().mark_stale();
                }
                failures + 1
            }
        };
    }
}

/// Credentials that are refused must not blind the Machines that have others.
async fn poll(inventory: &Inventory, is_full: bool) -> Result<()> {
    let mut source = Arc::clone(&inventory.source.lock());
    if let Err(error) = list(inventory, &*source, is_full).await {
        let is_refused = error.class == Class::Waiting;
        let is_other = |it: &Arc<dyn Source>| is_refused && it.reader() != source.reader();
        let proven = inventory.proven_source.lock().clone().filter(is_other);
        source = proven.ok_or(error)?;
        list(inventory, &*source, is_full).await?;
        *inventory.source.lock() = Arc::clone(&source);
    }
    *inventory.proven_source.lock() = Some(source);
    Ok(())
}

async fn list(inventory: &Inventory, source: &dyn Source, is_full: bool) -> Result<()> {
    let asked_at = Instant::now();
    let cursor = inventory.cache.lock().cursor();
    let changes = match cursor {
        Some(since) if !is_full => source.changes(since).await?,
        _ => None,
    };
    match changes {
        Some(listing) => inventory.cache.lock().update_changed(listing, asked_at),
        None => inventory.list_all(source).await?,
    }
    Ok(())
}
