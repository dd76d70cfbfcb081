//! Tags, which no create call takes: they follow in a job of their own.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::refusal::{Refusal, Reply};
use super::request::Params;
use super::state::State;

pub(super) fn rows(tags: &BTreeMap<String, String>) -> Vec<Value> {
    tags.iter()
        .map(|(key, value)| json!({"key": key, "value": value}))
        .collect()
}

impl State {
    pub(super) fn create_tags(&mut self, params: &Params) -> Reply {
        let id = params.required("resourceids")?.to_owned();
        let kind = params.required("resourcetype")?.to_lowercase();
        let new = (params.maps("tags")?.iter())
            .map(|tag| match (tag.get("key"), tag.get("value")) {
                (Some(key), Some(value)) if !value.is_empty() => {
                    Ok((key.to_string(), value.to_string()))
                }
                _ => Err(Refusal::parameter(
                    "Value for the key is either null or empty",
                )),
            })
            .collect::<Reply<Vec<_>>>()?;

        let job = self.submit(None, Duration::ZERO, move |state| {
            let tags = state.tags_of(&kind, &id)?;
            if let Some((key, _)) = new.iter().find(|(key, _)| tags.contains_key(key)) {
                return Err(Refusal::internal(format!(
                    "tag {key} already on {kind} with id {id}"
                )));
            }
            tags.extend(new);
            Ok(json!({"success": true}))
        });
        Ok(json!({"jobid": job}))
    }

    /// Without any key, it removes every tag.
    pub(super) fn delete_tags(&mut self, params: &Params) -> Reply {
        let id = params.required("resourceids")?.to_owned();
        let kind = params.required("resourcetype")?.to_lowercase();
        let keys: Vec<_> = (params.maps("tags")?.iter())
            .filter_map(|tag| Some(tag.get("key")?.to_lowercase()))
            .collect();
        let job = self.submit(None, Duration::ZERO, move |state| {
            let tags = state.tags_of(&kind, &id)?;
            let before = tags.len();
            tags.retain(|key, _| !keys.is_empty() && !keys.contains(&key.to_lowercase()));
            if tags.len() == before {
                return Err(Refusal::parameter(
                    "Unable to find any tags which conform to specified delete parameters.",
                ));
            }
            Ok(json!({"success": true}))
        });
        Ok(json!({"jobid": job}))
    }

    fn tags_of(&mut self, kind: &str, id: &str) -> Reply<&mut BTreeMap<String, String>> {
        let tags = match kind {
            "uservm" => (self.vms.iter_mut())
                .find(|vm| vm.id == id)
                .map(|vm| &mut vm.tags),
            "volume" => (self.volumes.iter_mut())
                .find(|disk| disk.id == id)
                .map(|disk| &mut disk.tags),
            _ => None,
        };
        tags.ok_or_else(|| Refusal::parameter(format!("Unable to find resource by id {id}")))
    }
}
