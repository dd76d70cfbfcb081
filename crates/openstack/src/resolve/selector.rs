//! Which image an `imageSelector` means.

use api::names::IMAGE_PIN_ANNOTATION;
use cloud::{Error, Result};
use jiff::Timestamp;

use super::choose;
use super::lookup::Lookup;
use crate::client::image::Image;
use crate::spec::ImageSelector;

pub(super) async fn image(lookup: Lookup<'_>, selector: &ImageSelector) -> Result<Image> {
    if !selector.id.is_empty() {
        return pinned(&selector.id, lookup.image(&selector.id).await?);
    }
    let matches = lookup.images_matching(selector).await?;
    newest(selector, matches, lookup.project_id(), Timestamp::now())
}

/// The Machine waits, since its set may yet pin a newer image.
fn pinned(id: &str, found: Option<Image>) -> Result<Image> {
    let state = match found {
        Some(image) if image.status == "active" => return Ok(image),
        Some(image) => image.status,
        None => "gone".to_owned(),
    };
    Err(Error::waiting(format!(
        "the pinned image {id:?} is {state}; to take the newest match even if it is older, remove \
         the annotation {IMAGE_PIN_ANNOTATION} from the set or the lone Machine"
    )))
}

/// `matches` are the active images with the selector's name, tags and properties.
fn newest(
    selector: &ImageSelector,
    matches: Vec<Image>,
    project: &str,
    now: Timestamp,
) -> Result<Image> {
    // Anybody may publish a community image, or share one, under any name.
    let is_trusted = |image: &Image| match selector.owner.as_str() {
        "" => image.owner == project || image.visibility == "public",
        owner => image.owner == owner,
    };
    let (trusted, others): (Vec<_>, Vec<_>) = matches.into_iter().partition(is_trusted);
    let ripe_at =
        |image: &Image| cloud::after(image.created.unwrap_or_default(), selector.min_age());
    // The cloud's clock may be ahead of ours.
    let is_ripe = |image: &&Image| selector.min_age().is_zero() || ripe_at(image) <= now;
    let ripe = trusted.iter().filter(is_ripe);
    if let Some(image) = ripe.max_by_key(|image| (image.created, &image.id)) {
        return Ok(image.clone());
    }
    let owners = choose::some_of(others.iter().map(|image| image.owner.as_str()));
    Err(Error::waiting(match trusted.iter().map(ripe_at).min() {
        Some(time) => format!("every match is younger than minAge; the first is taken at {time}"),
        None if owners.is_empty() => "no active image matches".to_owned(),
        None => format!(
            "only images of the projects {owners} match; set owner to the one that you trust"
        ),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_image_is_taken_that_is_trusted_and_old_enough() {
        let hour = |hour: i64| Timestamp::constant(hour * 3600, 0);
        let images = [
            ("own", "us", "private", 1),
            ("public", "cloud", "public", 5),
            ("shared", "friend", "shared", 7),
            ("community", "stranger", "community", 8),
            ("from the future", "cloud", "public", 11),
        ];
        let images = images.map(|(id, owner, visibility, created)| Image {
            id: id.into(),
            owner: owner.into(),
            visibility: visibility.into(),
            created: Some(hour(created)),
            ..Image::default()
        });
        for (owner, min_age, expected) in [
            ("", "", "from the future"),
            ("", "1h", "public"),
            ("", "5h", "public"),
            ("", "6h", "own"),
            ("", "10h", "the first is taken at 1970-01-01T11:00:00Z"),
            ("us", "", "own"),
            ("friend", "", "shared"),
            ("stranger", "", "community"),
            ("nobody", "", "cloud, friend, stranger, us match; set owner"),
        ] {
            let selector = ImageSelector {
                owner: owner.into(),
                min_age: min_age.into(),
                ..ImageSelector::default()
            };
            match newest(&selector, images.to_vec(), "us", hour(10)) {
                Ok(image) => assert_eq!(image.id, expected),
                Err(error) => assert!(error.message.contains(expected), "{error}"),
            }
        }
    }
}
