//! Picks what a name means among what the cloud has, or says why it cannot. No I/O.

use std::collections::BTreeMap;

use api::suggest;
use cloud::{Class, Error, Result};
use itertools::Itertools;

use crate::client::compute::{Flavor, ServerGroup};
use crate::client::image::Image;
use crate::client::volume::VolumeType;

/// How many names or IDs a message lists.
const LISTED: usize = 5;

/// Ends a message about a name that does not exist.
pub(super) fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let names = suggest::ranked(
        wanted,
        names.into_iter().filter(|name| !name.is_empty()),
        LISTED,
    );
    match names.as_slice() {
        [] => String::new(),
        names => format!(
            "; nearest: {}",
            names.iter().map(|name| name.escape_debug()).format(", ")
        ),
    }
}

pub(super) fn unknown<'a>(
    class: Class,
    kind: &str,
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Error {
    Error::new(
        class,
        format!(
            "no {kind} has the name or ID {wanted:?}{}",
            nearest(wanted, names)
        ),
    )
}

/// The only one of `matches`, if there is any.
pub(super) fn at_most_one<T>(
    kind: &str,
    mut matches: Vec<T>,
    id: fn(&T) -> &str,
) -> Result<Option<T>> {
    if matches.len() > 1 {
        let ids = matches.iter().map(id).sorted().take(LISTED).join(", ");
        return Err(Error::invalid(format!(
            "{} {kind}s match, among them {ids}; narrow it down, or give an ID",
            matches.len()
        )));
    }
    Ok(matches.pop())
}

/// A name beats an ID: flavors' IDs are free text.
pub(super) fn by_name_or_id<T: Clone>(
    kind: &str,
    wanted: &str,
    all: &[T],
    name: fn(&T) -> &str,
    id: fn(&T) -> &str,
) -> Result<Option<T>> {
    let named = all
        .iter()
        .filter(|item| name(item) == wanted)
        .cloned()
        .collect();
    Ok(at_most_one(kind, named, id)?
        .or_else(|| all.iter().find(|item| id(item) == wanted).cloned()))
}

pub(super) fn flavor(wanted: &str, all: &[Flavor]) -> Result<Flavor> {
    by_name_or_id(
        "flavor",
        wanted,
        all,
        |flavor| &flavor.name,
        |flavor| &flavor.id,
    )?
    .ok_or_else(|| {
        unknown(
            Class::Invalid,
            "flavor",
            wanted,
            all.iter().map(|flavor| &*flavor.name),
        )
    })
}

pub(super) fn server_group(wanted: &str, all: &[ServerGroup]) -> Result<Option<ServerGroup>> {
    by_name_or_id(
        "server group",
        wanted,
        all,
        |group| &group.name,
        |group| &group.id,
    )
}

/// Gives the type's name. Cinder itself ignores letter case.
pub(super) fn volume_type(wanted: &str, all: &[VolumeType]) -> Result<String> {
    let found = by_name_or_id(
        "volume type",
        wanted,
        all,
        |kind| &kind.name,
        |kind| &kind.id,
    )?;
    let found = found.as_ref().or_else(|| {
        all.iter()
            .find(|kind| kind.name.eq_ignore_ascii_case(wanted))
    });
    found.map(|kind| kind.name.clone()).ok_or_else(|| {
        unknown(
            Class::Waiting,
            "volume type",
            wanted,
            all.iter().map(|kind| &*kind.name),
        )
    })
}

/// Of images with one name, those that cannot boot do not count against the one that can.
pub(super) fn image(matches: Vec<Image>) -> Result<Option<Image>> {
    let (active, unusable): (Vec<_>, Vec<_>) = matches
        .into_iter()
        .partition(|image| image.status == "active");
    let is_coming = |image: &&Image| {
        matches!(
            image.status.as_str(),
            "queued" | "saving" | "uploading" | "importing"
        )
    };
    match (
        at_most_one("image", active, |image| &image.id)?,
        unusable.iter().find(is_coming),
        unusable.first(),
    ) {
        (None, Some(Image { name, status, .. }), _) => Err(Error::waiting(format!(
            "the image {name:?} is {status}, and boots only once it is active"
        ))),
        (None, None, Some(Image { name, status, .. })) => Err(Error::invalid(format!(
            "the image {name:?} is {status}; name an active one"
        ))),
        (active, ..) => Ok(active),
    }
}

pub(super) fn zone(service: &str, wanted: &str, all: &BTreeMap<String, bool>) -> Result<()> {
    match all.get(wanted) {
        Some(true) => Ok(()),
        Some(false) => Err(Error::new(
            Class::NoCapacity,
            format!("the {service} zone {wanted:?} is out of service"),
        )),
        None => Err(Error::invalid(format!(
            "no {service} zone has the name {wanted:?}{}",
            nearest(wanted, all.keys().map(String::as_str))
        ))),
    }
}
