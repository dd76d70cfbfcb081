//! Pins the image that a selector stands for, so that a set's Machines agree on it.
//!
//! The pin is an annotation, since the template may belong to a GitOps tool. Each Machine takes
//! its set's pin before its server is made, so it does not matter which controller made the Machine.

mod pin;

use std::sync::Arc;

use api::names::IMAGE_PIN_ANNOTATION;
use api::{Machine, MachineSet, condition};
use cloud::{Class, Image, Provider, Reason};
use serde_json::Value;

pub use self::pin::Pin;
pub(crate) use self::pin::{
    Updates, awaits_pin, comparable, of_machine, pinned_spec, pinned_template, selection,
};
use crate::runtime::{Context, Controller, Error, Key, Next, Queue, Result, Wake};
use crate::{credentials, fleet};

/// A set's status is written all the time while it grows.
const MOST_CONFLICTS: usize = 5;

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::new(Controller::Image);
    let waker = queue.clone();
    context.machine_sets.on_change(move |old, new| {
        let is_news = |new: &&MachineSet| {
            old.is_none_or(|old| {
                old.spec.template != new.spec.template || Pin::of(old) != Pin::of(*new)
            })
        };
        if let Some(new) = new.filter(is_news) {
            waker.wake(Key::of(new));
        }
    });
    let reconcile = |context, key| reconcile(context, queue.waker(key));
    queue.run(context, reconcile).await;
}

async fn reconcile(context: Arc<Context>, wake: Wake) -> Result<Next> {
    let set = context.machine_sets.get(wake.key());
    let Some(set) = set.filter(|set| !set.is_deleting() && !set.is_paused()) else {
        return Ok(Next::Idle);
    };
    let again = Next::After(context.settings.timing.lookup_ttl);
    match refresh(&context, &set, &wake).await {
        Ok(Some(_)) => Ok(again),
        Ok(None) => Ok(Next::Idle),
        Err(Error::Cloud(error)) => {
            let pin = Selection::of_set(&context, &set).and_then(|it| it.pin_of(&*set));
            let outcome = match pin {
                Some(pin) => format!("The set keeps the image {}", pin.image.id),
                None => "New Machines wait for an image".to_owned(),
            };
            let message = format!("{outcome}: {}", error.message);
            context.events.warning(&*set, "ImageNotSelected", message);
            match error.class {
                Class::Throttled | Class::Transient => Err(error.into()),
                _ => Ok(again),
            }
        }
        Err(error) => Err(error),
    }
}

/// A spec that has a selector.
struct Selection<'a> {
    provider: &'a dyn Provider,
    spec: &'a Value,
    fingerprint: u32,
}

impl<'a> Selection<'a> {
    fn of(context: &'a Context, spec: &'a Value) -> Option<Self> {
        let provider = &**context.providers.for_spec(spec)?;
        Some(Self {
            provider,
            spec,
            fingerprint: selection(provider, spec)?,
        })
    }

    fn of_set(context: &'a Context, set: &'a MachineSet) -> Option<Self> {
        Self::of(context, set.provider_spec()?)
    }

    fn is_that_of(&self, set: &MachineSet) -> bool {
        let spec = set.provider_spec().unwrap_or_default();
        selection(self.provider, spec) == Some(self.fingerprint)
    }

    fn pin_of(&self, object: &impl kube::Resource) -> Option<Pin> {
        Pin::matching(object, self.fingerprint)
    }

    async fn newest(&self, context: &Context, wake: &Wake) -> cloud::Result<Image> {
        let location = credentials::locate(self.provider, self.spec, &wake.key().namespace)?;
        let credentials = credentials::read(context, &location, wake).await?;
        let images = self.provider.images();
        let images = images.ok_or(cloud::Error::invalid("this cloud selects no images"))?;
        images.newest(&credentials, self.spec).await
    }
}

/// The pin that [`refresh`] would give the set. Writes nothing.
pub(crate) async fn next_pin(context: &Context, set: &MachineSet, wake: &Wake) -> Option<Pin> {
    let selection = Selection::of_set(context, set)?;
    let old = selection.pin_of(set);
    match selection.newest(context, wake).await {
        Ok(newest) => Some(Pin::next(old, selection.fingerprint, newest)),
        Err(_) => old,
    }
}

/// Asks the cloud, and moves the set's pin if that is due. `None` for a set without a selector,
/// or one whose selector has changed meanwhile.
pub(crate) async fn refresh(
    context: &Context,
    set: &MachineSet,
    wake: &Wake,
) -> Result<Option<Pin>> {
    let Some(selection) = Selection::of_set(context, set) else {
        return Ok(None);
    };
    let newest = selection.newest(context, wake).await?;
    let (sets, key) = (&context.machine_sets, Key::of(set));
    let mut conflicts = 0;
    while let Some(set) = sets.get(&key).filter(|it| selection.is_that_of(it)) {
        let (old, mut new) = (Pin::of(&*set), (*set).clone());
        let pin = Pin::next(old.clone(), selection.fingerprint, newest.clone());
        pin.put_on(&mut new);
        match sets.update(&set, &new).await {
            Err(error) if error.is_conflict() && conflicts < MOST_CONFLICTS => {
                conflicts += 1;
                sets.fetch(&key).await?;
            }
            written => {
                written?;
                announce(context, &set, old.as_ref(), &pin, &newest);
                return Ok(Some(pin));
            }
        }
    }
    Ok(None)
}

fn announce(context: &Context, set: &MachineSet, old: Option<&Pin>, pin: &Pin, newest: &Image) {
    let Image { id, name, .. } = &pin.image;
    if *id != newest.id {
        let command = fleet::annotate_command(set, &format!("{IMAGE_PIN_ANNOTATION}-"));
        let message = format!(
            "The set keeps the image {id}, which no longer matches, since the newest match is \
             older. To go back to {}: {command}",
            newest.id
        );
        context.events.warning(set, "ImageNotSelected", message);
    } else if old.is_none_or(|old| old.image.id != *id) {
        let message = format!("New Machines boot the image {name:?} ({id})");
        context.events.normal(set, "ImagePinned", message);
    }
}

/// The Machine with a pin for its selector, if it needs another. Until it `has_begun` to make
/// things it follows its set's, and a lone Machine resolves its selector once.
pub(crate) async fn pin_machine(
    context: &Context,
    machine: &Machine,
    has_begun: bool,
    wake: &Wake,
) -> Result<Option<Arc<Machine>>> {
    let exists = machine.condition(condition::INSTANCE_EXISTS);
    if machine.provider_id().is_some() || exists.is_some_and(|it| it.is_true()) {
        return Ok(None);
    }
    let Some(selection) = (machine.provider_spec()).and_then(|it| Selection::of(context, it))
    else {
        return Ok(None);
    };
    let set = fleet::set_of(machine).and_then(|key| context.machine_sets.get(&key));
    let own = selection.pin_of(machine);
    let of_set = set.as_deref().and_then(|set| selection.pin_of(set));
    // No create is on its way while the image, or anything else, is missing.
    let ready = machine.condition(condition::INSTANCE_READY);
    let is_stuck = ready.is_some_and(|it| it.has_reason(&Reason::WaitingForInput.name()));
    let mut pin = if has_begun && !is_stuck {
        own.or(of_set)
    } else {
        of_set.or(own)
    };
    if let Some(set) = set.filter(|set| pin.is_none() && selection.is_that_of(set)) {
        pin = refresh(context, &set, wake).await?;
    }
    let pin = match pin {
        Some(pin) => pin,
        None => Pin::next(
            None,
            selection.fingerprint,
            selection.newest(context, wake).await?,
        ),
    };
    let mut pinned = machine.clone();
    pin.put_on(&mut pinned);
    context.machines.update(machine, &pinned).await.map(Some)
}

/// For a Machine that takes its image from its set's template.
pub(crate) fn inherit(context: &Context, machine: &mut Machine, set: &MachineSet) {
    match Selection::of_set(context, set).and_then(|it| it.pin_of(set)) {
        Some(pin) => pin.put_on(machine),
        None => fleet::annotate(machine, IMAGE_PIN_ANNOTATION, None),
    }
}

pub(crate) fn selector(context: &Context, machine: &Machine) -> Option<Value> {
    let spec = machine.provider_spec()?;
    context.providers.for_spec(spec)?.images()?.selector(spec)
}
