//! Annotates MachineSets so that the cluster autoscaler can grow them from zero.

mod decide;

use std::sync::Arc;

use api::MachineSet;
use cloud::{Class, Provider, Size};
use kube::ResourceExt;
use serde_json::Value;

use self::decide::decide;
use crate::credentials;
use crate::runtime::{Context, Controller, Key, Next, Queue, Result, Wake};

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::debounced(Controller::Capacity, context.settings.timing.debounce);
    let waker = queue.clone();
    context.machine_sets.on_change(move |old, new| {
        let same = |old: &MachineSet, new: &MachineSet| {
            old.spec.template == new.spec.template && old.annotations() == new.annotations()
        };
        if let Some(new) = new.filter(|new| !old.is_some_and(|old| same(old, new))) {
            waker.wake(Key::of(new));
        }
    });
    queue
        .run(context, |context, key| reconcile(context, queue.waker(key)))
        .await;
}

async fn reconcile(context: Arc<Context>, wake: Wake) -> Result<Next> {
    let Some(set) = context
        .machine_sets
        .get(wake.key())
        .filter(|set| !set.is_deleting())
    else {
        return Ok(Next::Idle);
    };
    let spec = set.provider_spec();
    let Some((spec, provider)) = spec.zip(spec.and_then(|spec| context.providers.for_spec(spec)))
    else {
        return Ok(Next::Idle);
    };
    let size = match size(&context, &**provider, spec, &wake).await {
        Ok(size) => size,
        Err(error) => {
            let message = format!(
                "Cannot annotate the set for scaling from zero: {}",
                error.message
            );
            context.events.warning(&*set, "ReconcileError", message);
            // Even a definite answer may change: the flavor can still be created.
            return match error.class {
                Class::Invalid => Ok(Next::After(context.settings.timing.lookup_ttl)),
                _ => Err(error.into()),
            };
        }
    };
    // The look-up took time, in which the set's status has probably been written.
    let current = context.machine_sets.get(wake.key());
    if let Some(set) = current.filter(|it| it.provider_spec() == Some(spec)) {
        let mut annotated = (*set).clone();
        *annotated.annotations_mut() = decide(&set, &size);
        context.machine_sets.update(&set, &annotated).await?;
    }
    Ok(Next::Idle)
}

async fn size(
    context: &Context,
    provider: &dyn Provider,
    spec: &Value,
    wake: &Wake,
) -> cloud::Result<Size> {
    let location = credentials::locate(provider, spec, &wake.key().namespace)?;
    let credentials = credentials::read(context, &location, wake).await?;
    provider.size(&credentials, spec).await
}
