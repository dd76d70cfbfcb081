//! Which image a name means: the project's own, else one that is public or shared with it.

use api::provider_id::is_uuid;
use cloud::{Class, Error, Result};
use itertools::Itertools;

use super::lookup::Lookup;
use super::{At, Resolved, choose, selector};
use crate::client::image::Image;
use crate::spec::{Located, SELECTOR_KEY, Spec};

pub(super) async fn image(lookup: Lookup<'_>, spec: &Spec) -> Resolved<Image> {
    if let Some(wanted) = &spec.image_selector {
        return selector::image(lookup, wanted).await.at(SELECTOR_KEY);
    }
    let Located { path, value } = spec.boot_image();
    find(lookup, value, &spec.image_owner).await.at(path)
}

async fn find(lookup: Lookup<'_>, wanted: &str, owner: &str) -> Result<Image> {
    let mut matches = if owner.is_empty() {
        usable(lookup, lookup.images_named(wanted).await?).await?
    } else {
        let mut all = of_any_owner(lookup, wanted).await?;
        all.retain(|image| image.owner == owner);
        all
    };
    if matches.is_empty() && is_uuid(wanted) {
        matches.extend(lookup.image(wanted).await?);
    }
    match choose::image(matches)? {
        Some(image) => Ok(image),
        None => Err(missing(lookup, wanted).await),
    }
}

async fn of_any_owner(lookup: Lookup<'_>, name: &str) -> Result<Vec<Image>> {
    let lists = tokio::try_join!(lookup.images_named(name), lookup.community_images(name))?;
    let images = lists.0.into_iter().chain(lists.1);
    Ok(images.unique_by(|image| image.id.clone()).collect())
}

/// An administrator's list has every project's images.
async fn usable(lookup: Lookup<'_>, listed: Vec<Image>) -> Result<Vec<Image>> {
    let project = lookup.project_id();
    let (mut usable, others): (Vec<_>, Vec<_>) =
        listed.into_iter().partition(|image| image.owner == project);
    if usable.iter().any(|image| image.status == "active") {
        return Ok(usable);
    }
    for image in others {
        let is_usable = match image.visibility.as_str() {
            "private" | "community" => false,
            // This is the default, also of an image that is shared with nobody.
            "shared" => (lookup.image_members(&image.id).await?)
                .is_none_or(|members| members.iter().any(|member| member == project)),
            _ => true,
        };
        if is_usable {
            usable.push(image);
        }
    }
    Ok(usable)
}

/// Anybody may publish a community image under any name, so one is never taken unasked.
async fn missing(lookup: Lookup<'_>, wanted: &str) -> Error {
    let namesakes = of_any_owner(lookup, wanted).await.unwrap_or_default();
    let owners = choose::some_of(namesakes.iter().map(|image| image.owner.as_str()));
    if !owners.is_empty() {
        return Error::waiting(format!(
            "the images named {wanted:?} belong to the projects {owners}; \
             set imageOwner to the one that you trust, or give the image's ID"
        ));
    }
    let all = lookup.at_any_age().images().await.unwrap_or_default();
    let others = all.iter().filter(|image| image.name != wanted);
    choose::unknown(Class::Invalid, wanted, others)
}
