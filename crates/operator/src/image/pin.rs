//! The image that a selector stands for, kept in an annotation of a set or a Machine. No I/O.

use std::borrow::Cow;

use api::names::{IMAGE_ANNOTATION, IMAGE_PIN_ANNOTATION, IMAGE_UPDATES_ANNOTATION};
use api::{Machine, MachineSet};
use cloud::{Image, Provider};
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fleet::{self, Member};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Pin {
    #[serde(flatten)]
    pub image: Image,
    /// The [`selection`] that found it.
    pub(super) selection: u32,
}

/// What a newer image does to the Machines that a set has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Updates {
    NewMachinesOnly,
    Replace,
}

impl Pin {
    /// It may be of a selector that the object no longer has.
    pub fn of(object: &impl Resource) -> Option<Self> {
        fleet::stored(object, IMAGE_PIN_ANNOTATION)
    }

    pub(super) fn matching(object: &impl Resource, selection: u32) -> Option<Self> {
        Self::of(object).filter(|pin| pin.selection == selection)
    }

    /// The pin of the set's present template.
    pub(crate) fn current(provider: &dyn Provider, set: &MachineSet) -> Option<Self> {
        Self::matching(set, selection(provider, set.provider_spec()?)?)
    }

    /// A pin moves to an older image only when the selection has changed.
    pub(super) fn next(old: Option<Self>, selection: u32, newest: Image) -> Self {
        let holds = |old: &Self| {
            let is_same = old.image.id == newest.id;
            old.selection == selection && (is_same || old.image.created > newest.created)
        };
        old.filter(holds).unwrap_or(Self {
            image: newest,
            selection,
        })
    }

    pub(crate) fn put_on(&self, object: &mut impl Resource) {
        fleet::annotate(object, IMAGE_PIN_ANNOTATION, Some(json!(self).to_string()));
    }
}

/// The fingerprint of the spec's selector and credentials, since another project or region has
/// other images. `None` without a selector.
pub(crate) fn selection(provider: &dyn Provider, spec: &Value) -> Option<u32> {
    let selector = provider.images()?.selector(spec)?;
    let cloud::CredentialsRef { secret, entry } = provider.credentials(spec).ok()?;
    let all = json!([selector, secret.namespace, secret.name, entry]);
    Some(fleet::fingerprint(&all.to_string()))
}

impl Updates {
    pub(crate) fn of(set: &MachineSet) -> Result<Self, String> {
        let written = set.annotations().get(IMAGE_UPDATES_ANNOTATION);
        match written.map(|it| it.trim().to_lowercase()).as_deref() {
            None | Some("newmachinesonly") => Ok(Self::NewMachinesOnly),
            Some("replace") => Ok(Self::Replace),
            Some(_) => Err(format!(
                "annotation {IMAGE_UPDATES_ANNOTATION} must be NewMachinesOnly or Replace"
            )),
        }
    }
}

fn with_image<'a>(provider: &dyn Provider, spec: &'a Value, id: Option<&str>) -> Cow<'a, Value> {
    match provider.images().zip(id) {
        Some((images, id)) => Cow::Owned(images.pinned(spec, id)),
        None => Cow::Borrowed(spec),
    }
}

/// The provider spec that a Machine's server is made from.
pub(crate) fn pinned_spec<'a>(provider: &dyn Provider, machine: &'a Machine) -> Cow<'a, Value> {
    let spec = machine.provider_spec().unwrap_or_default();
    let pin = Pin::of(machine).filter(|_| selection(provider, spec).is_some());
    with_image(provider, spec, pin.as_ref().map(|it| it.image.id.as_str()))
}

/// The provider spec that a set's next server would be made from.
pub(crate) fn pinned_template<'a>(provider: &dyn Provider, set: &'a MachineSet) -> Cow<'a, Value> {
    let pin = Pin::current(provider, set);
    let spec = set.provider_spec().unwrap_or_default();
    with_image(provider, spec, pin.as_ref().map(|it| it.image.id.as_str()))
}

/// The ID of the image that a Machine is pinned to, or else that it booted.
pub(crate) fn of_machine(machine: &Machine) -> Option<String> {
    let booted = || machine.annotations().get(IMAGE_ANNOTATION).cloned();
    Pin::of(machine).map(|pin| pin.image.id).or_else(booted)
}

/// Whether the set's pin was removed, so that it cannot be told which members are outdated.
pub(crate) fn awaits_pin(provider: &dyn Provider, set: &MachineSet, machines: &[Member]) -> bool {
    let is_pinned =
        |it: &Member| it.machine.is_controlled_by(set) && Pin::of(&*it.machine).is_some();
    Updates::of(set) == Ok(Updates::Replace)
        && Pin::of(set).is_none()
        && (set.provider_spec()).is_some_and(|spec| selection(provider, spec).is_some())
        && machines.iter().any(is_pinned)
}

/// A member's spec and the template, with their images pinned wherever a difference between those
/// is to count. `image` is the member's, by [`of_machine`], and `resolved` the template's, if known.
pub(crate) fn comparable<'a>(
    provider: &dyn Provider,
    (spec, image): (&'a Value, Option<&str>),
    (set, resolved): (&'a MachineSet, Option<&str>),
) -> [Cow<'a, Value>; 2] {
    let template = set.provider_spec().unwrap_or_default();
    let selector = |spec| provider.images().and_then(|it| it.selector(spec));
    let (own, wanted) = (selector(spec), selector(template));
    if own.is_some() && wanted.is_none() && image.is_some() && image == resolved {
        return [spec, template].map(|it| with_image(provider, it, image));
    }
    let counts = match own == wanted {
        true => Updates::of(set) == Ok(Updates::Replace),
        false => true,
    };
    if counts && image.is_some() && Pin::current(provider, set).is_some() {
        [
            with_image(provider, spec, image),
            pinned_template(provider, set),
        ]
    } else {
        [spec, template].map(Cow::Borrowed)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn a_pin_goes_back_only_for_another_selection() {
        let image = |id: &str, second| Image {
            id: id.into(),
            name: "node".into(),
            created: Timestamp::constant(second, 0),
        };
        let old = Pin::next(None, 1, image("pinned", 5));
        for (selection, newest, expected) in [
            (1, image("newer", 6), "newer"),
            (1, image("older", 4), "pinned"),
            (2, image("older", 4), "older"),
        ] {
            let next = Pin::next(Some(old.clone()), selection, newest);
            assert_eq!(
                (next.image.id.as_str(), next.selection),
                (expected, selection)
            );
        }
    }

    #[test]
    fn format_1_opens_whole() {
        let file = include_str!("../../../../tests/format-1/annotations.json");
        let stored = file.parse::<Value>().unwrap()[IMAGE_PIN_ANNOTATION].take();
        assert_eq!(json!(Pin::deserialize(&stored).unwrap()), stored);
    }
}
