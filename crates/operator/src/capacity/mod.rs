//! Annotates MachineSets so that the cluster autoscaler can grow them from zero.

mod decide;
mod memory;

use std::sync::Arc;

use api::{Machine, MachineSet};
use cloud::{Class, Provider, Size};
use kube::ResourceExt;
use serde_json::Value;

use self::decide::decide;
pub(crate) use self::decide::{USABLE_DISK_PERCENT, USABLE_MEMORY_PERCENT, node_labels};
use crate::runtime::{Context, Controller, Index, Key, Next, Queue, Result, Wake};
use crate::{credentials, fleet};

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
    wake_on_new_memory(&context, &queue);
    queue
        .run(context, |context, key| reconcile(context, queue.waker(key)))
        .await;
}

/// Other changes to members are many, and none is worth a look-up of the flavor.
fn wake_on_new_memory(context: &Context, queue: &Queue) {
    let wake_soon = fleet::wake_soon(context, queue);
    let wake = move |machine: &Machine| {
        if let Some(set) = fleet::set_of(machine) {
            wake_soon(set);
        }
    };
    let (wake_by_node, machines) = (wake.clone(), context.machines.clone());
    context.machines.on_change(move |old, new| {
        if let Some(new) = new
            && new.node_ref() != old.and_then(Machine::node_ref)
        {
            wake(new);
        }
    });
    context.nodes.on_change(move |old, new| {
        if let Some(new) = new
            && memory::allocatable_mib(new) != old.and_then(memory::allocatable_mib)
        {
            for machine in machines.find(Index::NodeName, &new.name_any()) {
                wake_by_node(&machine);
            }
        }
    });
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
        let members = fleet::members(&context, &wake.key().namespace);
        let learnt = memory::learn(&set, &size, &members, |own| provider.same_server(own, spec));
        let mut annotated = (*set).clone();
        *annotated.annotations_mut() = decide(&set, &size, learnt.as_ref());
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
