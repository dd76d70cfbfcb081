//! Keeps each pool's catalog fresh in the background, so that planning never waits for a cloud.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use api::NodePool;
use cloud::{after, between};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::catalog::{self, Catalog};
use super::validate::{cloud_of, validate};
use crate::credentials;
use crate::fleet::Member;
use crate::runtime::{Context, Key, Next, Result, Wake};

/// The cloud's last word about a pool.
#[derive(Clone, Debug)]
pub(super) struct Reading {
    basis: Value,
    began: Timestamp,
    /// The last that could be read.
    pub(super) catalog: Option<Arc<Catalog>>,
    /// The UIDs of the Machines that had a server before that was read.
    pub(super) counted: Arc<HashSet<String>>,
    /// Why the latest try failed.
    pub(super) error: Option<cloud::Error>,
}

impl Reading {
    /// An outage keeps what the `previous` reading knew.
    pub(super) fn new(
        pool: &NodePool,
        previous: Option<Self>,
        counted: HashSet<String>,
        read: cloud::Result<Catalog>,
        began: Timestamp,
    ) -> Self {
        let error = match &read {
            Ok(catalog) => catalog.quota.as_ref().err().cloned(),
            Err(error) => Some(error.clone()),
        };
        // That no flavor is left is an answer, though it leaves no quota to read.
        let is_outage = error.is_some() && !read.as_ref().is_ok_and(|it| it.offerings.is_empty());
        let knew_quota = |it: &Self| it.catalog.iter().any(|it| it.quota.is_ok());
        match previous {
            Some(previous) if is_outage && (read.is_err() || knew_quota(&previous)) => Self {
                began,
                error,
                ..previous
            },
            _ => Self {
                basis: basis(pool),
                began,
                catalog: read.ok().map(Arc::new),
                counted: counted.into(),
                error,
            },
        }
    }

    pub(super) fn is_for(&self, pool: &NodePool) -> bool {
        self.basis == basis(pool)
    }
}

/// All that a catalog depends on.
fn basis(pool: &NodePool) -> Value {
    json!([
        pool.uid(),
        pool.provider_spec(),
        pool.spec.flavors,
        pool.spec.zones
    ])
}

/// Whether the cloud counts the Machine against the quota.
pub(super) fn has_server(machine: &Arc<api::Machine>) -> bool {
    !Member::new(machine.clone(), None).is_pending()
}

/// By pool. A cheap handle.
#[derive(Clone, Default)]
pub(super) struct Readings(Arc<Mutex<HashMap<Key, Reading>>>);

impl Readings {
    pub(super) fn all(&self) -> HashMap<Key, Reading> {
        self.0.lock().clone()
    }

    /// Reads the pool that `wake` stands for, and then calls `done`.
    pub(super) async fn refresh(
        self,
        context: Arc<Context>,
        wake: Wake,
        done: impl Fn(),
    ) -> Result<Next> {
        let (key, timing) = (wake.key(), &context.settings.timing);
        let pool = context.node_pools.get(key);
        let Some(pool) = pool.filter(|it| validate(it, &context.providers).errors.is_empty())
        else {
            self.0.lock().remove(key);
            return Ok(Next::Idle);
        };
        let previous = self
            .0
            .lock()
            .get(key)
            .filter(|it| it.is_for(&pool))
            .cloned();
        let began = Timestamp::now();
        let earliest = previous
            .as_ref()
            .map(|it| after(it.began, timing.poll_interval));
        if let Some(earliest) = earliest.filter(|it| *it > began) {
            return Ok(Next::After(between(began, earliest)));
        }
        let machines = context.machines.list().into_iter();
        let counted = machines
            .filter(has_server)
            .filter_map(|it| it.uid())
            .collect();
        let read = read(&context, &pool, &wake).await;
        let reading = Reading::new(&pool, previous, counted, read, began);
        // Without a first answer the pool can do nothing.
        let is_urgent = reading.catalog.is_none() && reading.error.iter().any(catalog::is_outage);
        self.0.lock().insert(key.clone(), reading);
        done();
        Ok(Next::After(match is_urgent {
            true => timing.poll_interval,
            false => timing.full_list_interval,
        }))
    }
}

pub(super) async fn read(
    context: &Context,
    pool: &NodePool,
    wake: &Wake,
) -> cloud::Result<Catalog> {
    let (provider, _, template) = cloud_of(pool, &context.providers)?;
    let location = credentials::locate(provider, template, &wake.key().namespace)?;
    let credentials = credentials::read(context, &location, wake).await?;
    Catalog::read(pool, provider, &credentials).await
}
