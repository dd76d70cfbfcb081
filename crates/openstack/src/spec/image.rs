//! `imageSelector`, which stands in for `image`.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Spec;
use super::rules::Rules;

pub const SELECTOR_KEY: &str = "imageSelector";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ImageSelector {
    // Its fingerprint is stored, so a key that is not used must not show.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
    /// A project's ID.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub owner: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub min_age: String,
    /// The pin: this image is taken, whatever the other keys say.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
}

impl ImageSelector {
    pub fn min_age(&self) -> Duration {
        api::duration::parse(&self.min_age).unwrap_or_default()
    }
}

/// The raw spec with `imageSelector.id` set. Keys may be written in any letter case.
pub fn pinned(spec: &Value, id: &str) -> Value {
    let mut spec = spec.as_object().cloned().unwrap_or_default();
    let written = (spec.keys()).find(|key| key.eq_ignore_ascii_case(SELECTOR_KEY));
    let key = written.cloned().unwrap_or(SELECTOR_KEY.into());
    let mut selector = match spec.remove(&key) {
        Some(Value::Object(selector)) => selector,
        _ => Map::new(),
    };
    selector.retain(|key, _| !key.eq_ignore_ascii_case("id"));
    selector.insert("id".into(), id.into());
    spec.insert(key, selector.into());
    spec.into()
}

impl Spec {
    /// For comparing: a pinned selector is written as the `image` that it stands for.
    pub(super) fn with_pin_as_image(&self) -> Self {
        let mut spec = self.clone();
        if let Some(selector) = spec.image_selector.take_if(|it| !it.id.is_empty()) {
            (spec.image, spec.image_owner) = (selector.id, String::new());
            (spec.root_volume.iter_mut()).for_each(|root| root.source_uuid.clear());
        }
        spec
    }

    pub(super) fn check_image(&self, rules: &mut Rules) {
        let named = self.boot_image();
        let Some(selector) = &self.image_selector else {
            let remedy = "required: an image's name or ID, unless there is an imageSelector";
            return rules.refuse_if(named.value.is_empty(), "image", remedy);
        };
        rules.refuse_if(
            !named.value.is_empty(),
            named.path,
            "cannot be combined with imageSelector; keep one of them",
        );
        rules.refuse_if(
            !self.image_owner.is_empty(),
            "imageOwner",
            "cannot be combined with imageSelector; use imageSelector.owner",
        );
        let is_empty = selector.name.is_empty()
            && selector.tags.is_empty()
            && selector.properties.is_empty()
            && selector.id.is_empty();
        rules.refuse_if(
            is_empty,
            SELECTOR_KEY,
            "needs name, tags or properties, or it would select any image; are its keys indented?",
        );
        rules.each("imageSelector.tags", &selector.tags, |rules, path, tag| {
            rules.refuse_if(tag.is_empty(), path, "must not be empty");
        });
        rules.refuse_if(
            !selector.min_age.is_empty() && api::duration::parse(&selector.min_age).is_err(),
            "imageSelector.minAge",
            "must be a duration in hours or less, such as 168h for 7 days",
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::spec::{same_server, validate};

    fn spec(keys: Value) -> Value {
        let mut spec = json!({
            "flavor": "f", "cloudName": "c", "cloudsSecret": {"name": "s"}, "networks": [{"uuid": "n"}],
        });
        (spec.as_object_mut().unwrap()).extend(keys.as_object().unwrap().clone());
        spec
    }

    #[test]
    fn a_selector_that_could_select_what_was_not_meant_is_refused() {
        let named = json!({"name": "node"});
        #[rustfmt::skip]
        let cases = [
            (json!({"imageSelector": named}), vec![]),
            (json!({"ImageSelector": {"Properties": {"v": 24}, "minage": "1h"}}), vec![]),
            (json!({"imageSelector": {"owner": "p"}}), vec!["imageSelector"]),
            (json!({"imageSelector": {"name": "node", "tag": ["a"]}}), vec!["imageSelector.tag"]),
            (json!({"imageSelector": {"tags": [""]}}), vec!["imageSelector.tags[0]"]),
            (json!({"imageSelector": {"name": "node", "minAge": "7d"}}), vec!["imageSelector.minAge"]),
            (json!({"imageSelector": named, "image": "a", "imageOwner": "p"}), vec!["image", "imageOwner"]),
            (json!({"imageSelector": named, "rootVolume": {"sourceUUID": "a"}}), vec!["rootVolume.sourceUUID"]),
        ];
        for (keys, blamed) in cases {
            let errors = validate(&spec(keys)).errors;
            assert_eq!(Vec::from_iter(errors.iter().map(|it| &it.path)), blamed);
        }
    }

    #[test]
    fn pinned_specs_differ_only_by_the_image_that_they_boot() {
        let pin = |keys, id| Spec::decode(&pinned(&spec(keys), id)).unwrap().value;
        let template = pin(json!({"imageSelector": {"name": "node"}}), "1");
        for keys in [
            json!({"imageselector": {"tags": ["a"], "ID": "0"}}),
            json!({"image": "node", "imageOwner": "p"}),
        ] {
            assert!(same_server(&pin(keys.clone(), "1"), &template));
            assert!(!same_server(&pin(keys, "2"), &template));
        }
    }
}
