//! What the controllers of many Machines at once have in common.

pub(crate) mod breaker;
pub mod candidate;
pub(crate) mod edit;
#[cfg(test)]
pub(crate) mod fixtures;
mod member;
mod selected_labels;
pub(crate) mod vanished;

use std::sync::Arc;

use api::{Condition, Machine, MachineSet, condition};
use cloud::between;
pub(crate) use cloud::lifecycle::fingerprint;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

pub use self::member::{Member, Obstacle};
pub(crate) use self::selected_labels::keep_selected_labels;
use crate::node;
use crate::runtime::{Context, Controller, Index, Key, Next, Queue, Result};

const MACHINES_PER_DEBOUNCE: usize = 500;
/// Half of what the API server is sent at once, which leaves room for everybody else.
const LARGEST_BATCH: usize = 16;

/// The Machines of a namespace, in name order.
pub(crate) fn members(context: &Context, namespace: &str) -> Vec<Member> {
    let machines = context.machines.list().into_iter();
    machines
        .filter(|machine| machine.metadata.namespace.as_deref() == Some(namespace))
        .map(|machine| member(context, machine))
        .collect()
}

/// With the malformed ones, which a set must count: their servers run on.
pub(crate) fn members_with_malformed(context: &Context, namespace: &str) -> Vec<Member> {
    let machines = context.machines.list_with_malformed().into_iter();
    machines
        .filter(|machine| machine.metadata.namespace.as_deref() == Some(namespace))
        .map(|machine| member(context, machine))
        .collect()
}

pub(crate) fn member(context: &Context, machine: Arc<Machine>) -> Member {
    let node = machine
        .node_name()
        .and_then(|name| context.nodes.get(&Key::cluster(name)));
    Member::new(machine, node)
}

/// For a condition that exists only while something is wrong.
pub(crate) fn with_condition(machine: &Machine, type_: &str, new: Option<Condition>) -> Machine {
    let mut machine = machine.clone();
    if let Some(status) = &mut machine.status {
        match new {
            Some(new) => drop(condition::set(
                &mut status.conditions,
                new,
                Timestamp::now(),
            )),
            None => condition::remove(&mut status.conditions, type_),
        }
    }
    machine
}

/// Brings a set and its members up to date in the stores. A lagging watch is good enough to find
/// that there is nothing to do, but not to count on before making or deleting a Machine.
pub(crate) async fn refresh_set(context: &Context, key: &Key) -> Result<()> {
    // The set first: the autoscaler marks a Machine, and only then lowers `replicas`.
    let set = context.machine_sets.fetch(key).await?;
    match set.and_then(|set| set.selector().ok()) {
        Some(selector) => {
            context
                .machines
                .fetch_selected(&key.namespace, &selector)
                .await
        }
        None => Ok(()),
    }
}

/// Wakes the keys that each version of a Machine `concerns`, when it or its Node changes.
pub(crate) fn on_member_change(
    context: &Context,
    queue: &Queue,
    concerns: impl Fn(&Machine) -> Vec<Key> + Send + Sync + 'static,
) {
    let wake_soon = wake_soon(context, queue);
    let wake =
        Arc::new(move |machine: &Machine| concerns(machine).into_iter().for_each(&wake_soon));
    let (by_node, machines) = (wake.clone(), context.machines.clone());
    context
        .machines
        .on_change(move |old, new| old.into_iter().chain(new).for_each(&*wake));
    context.nodes.on_change(move |old: Option<&Node>, new| {
        if (old.zip(new)).is_some_and(|(old, new)| node::is_mere_heartbeat(old, new)) {
            return;
        }
        let name = new.or(old).map(ResourceExt::name_any).unwrap_or_default();
        for machine in machines.find(Index::NodeName, &name) {
            by_node(&machine);
        }
    });
}

/// Wakes a set that changed. New counts in its status are no more urgent than their cause.
pub(crate) fn on_set_change(context: &Context, queue: &Queue) {
    let (wake_now, wake_soon) = (queue.wake_changed(), wake_soon(context, queue));
    context
        .machine_sets
        .on_change(move |old, new| match old.zip(new) {
            Some((old, new)) if old.spec == new.spec && old.status != new.status => {
                wake_soon(Key::of(new));
            }
            _ => wake_now(old, new),
        });
}

/// A pass looks at every Machine, so the more there are, the longer changes are gathered.
pub(crate) fn wake_soon(context: &Context, queue: &Queue) -> impl Fn(Key) + Clone + use<> {
    let (queue, machines) = (queue.clone(), context.machines.clone());
    let debounce = context.settings.timing.debounce;
    move |key| {
        let steps = machines.count().div_ceil(MACHINES_PER_DEBOUNCE).max(1);
        let steps = u32::try_from(steps).unwrap_or(u32::MAX);
        queue.wake_after(key, debounce.saturating_mul(steps));
    }
}

/// The set that controls a Machine, or whose candidate it is.
pub(crate) fn set_of(machine: &Machine) -> Option<Key> {
    let name = match machine.controller() {
        Some(owner) if owner.kind == MachineSet::kind(&()) => &owner.name,
        _ => candidate::set_name(machine)?,
    };
    Some(Key::new(machine.namespace()?, name))
}

/// Stands for the Machines that take their turn together: those of one set, or of another owner.
pub(crate) fn group_of(machine: &Machine) -> String {
    let owner = || machine.controller().map(|it| it.uid.clone());
    let set = set_of(machine).map(|key| key.to_string());
    set.or_else(owner).or(machine.uid()).unwrap_or_default()
}

/// For a Machine about to be created. The API server ignores a finalizer that arrives while it is
/// deleting the object.
pub(crate) fn add_finalizer(context: &Context, machine: &mut Machine) {
    let spec = machine.provider_spec().unwrap_or_default();
    if context.settings.controllers.has(Controller::Machine)
        && context.providers.for_spec(spec).is_some()
    {
        machine.finalizers_mut().push(api::names::FINALIZER.into());
    }
}

/// Works in batches of 1, 2, 4 and so on, so that what is always refused is tried only once.
pub(crate) async fn slow_start<'a, T, F>(
    context: &Context,
    mut items: &'a [T],
    work: impl Fn(&'a T) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let mut size = 1;
    while !items.is_empty() && context.is_leader() {
        let (batch, rest) = items.split_at(size.min(items.len()));
        join_all(batch.iter().map(&work))
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        (items, size) = (rest, LARGEST_BATCH.min(size * 2));
    }
    Ok(())
}

/// Sets an annotation, or with `None` removes it.
pub(crate) fn annotate(object: &mut impl Resource, key: &str, value: Option<String>) {
    match value {
        Some(value) => object.annotations_mut().insert(key.to_owned(), value),
        None => object.annotations_mut().remove(key),
    };
}

/// The JSON in an annotation. One that cannot be read counts as absent.
pub(crate) fn stored<T: DeserializeOwned>(object: &impl Resource, key: &str) -> Option<T> {
    serde_json::from_str(object.annotations().get(key)?).ok()
}

/// The command that changes an annotation, for a condition that says how to go on.
pub(crate) fn annotate_command<K: Resource<DynamicType = ()>>(object: &K, change: &str) -> String {
    let Key { namespace, name } = Key::of(object);
    let kind = K::kind(&()).to_lowercase();
    format!("kubectl -n {namespace} annotate --overwrite {kind} {name} {change}")
}

pub(crate) fn next(wake_at: Option<Timestamp>) -> Next {
    wake_at.map_or(Next::Idle, |time| {
        Next::After(between(Timestamp::now(), time))
    })
}

/// A newly pinned image makes it another template.
pub(crate) fn template_fingerprint(set: &MachineSet) -> u32 {
    let image = crate::image::Pin::of(set).map(|pin| pin.image.id);
    fingerprint(&(serde_json::json!(set.spec.template).to_string() + &image.unwrap_or_default()))
}
