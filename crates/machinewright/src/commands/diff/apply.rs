//! `kubectl apply`, as a dry run: the object as it would be stored.

use anyhow::{Context as _, ensure};
use itertools::Itertools;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, Resource};
use operator::runtime::{Error, Key, is_object_name};
use serde_json::{Value, json};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(clap::Args)]
#[command(next_help_heading = "How it would be applied")]
pub(super) struct ApplyFlags {
    /// As `kubectl apply --server-side` would
    #[arg(long)]
    server_side: bool,
    /// The manager that would apply it, such as kustomize-controller
    #[arg(
        long,
        default_value = "kubectl",
        value_name = "NAME",
        requires = "server_side"
    )]
    field_manager: String,
    /// Take over fields that others manage
    #[arg(long, requires = "server_side")]
    force_conflicts: bool,
}

/// An object before and after.
pub(super) struct Versions<K> {
    pub(super) live: Option<K>,
    pub(super) new: K,
    /// The paths at which they differ.
    pub(super) keys: Vec<String>,
}

impl ApplyFlags {
    pub(super) async fn dry_run<K>(
        &self,
        client: &Client,
        key: &Key,
        manifest: &Value,
    ) -> anyhow::Result<Versions<K>>
    where
        K: Resource<DynamicType = ()> + serde::de::DeserializeOwned,
    {
        let name = &key.name;
        ensure!(
            is_object_name(name),
            "metadata.name: required, in lower-case letters, digits, '-' and '.'"
        );
        let resource = ApiResource::erase::<K>(&());
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &key.namespace, &resource);
        let live = api.get_opt(name).await.map_err(Error::from)?;
        let live = live.map(|it| json!(it));
        let params = PatchParams::default().dry_run().validation_strict();
        let new = match &live {
            Some(live) if !self.server_side => {
                let patch = Patch::Merge(merge_patch(live, manifest));
                api.patch(name, &params, &patch).await
            }
            // For a new object, both ways come to the same.
            _ => {
                let params = PatchParams {
                    force: self.force_conflicts,
                    field_manager: Some(self.field_manager.clone()),
                    ..params
                };
                api.patch(name, &params, &Patch::Apply(manifest)).await
            }
        };
        let new = json!(new.map_err(Error::from)?);
        let keys = (live.as_ref()).map_or_else(Vec::new, |live| differing_keys(live, &new));
        let read = |value| serde_json::from_value(value).context("it cannot be read");
        Ok(Versions {
            live: live.map(read).transpose()?,
            new: read(new)?,
            keys,
        })
    }
}

/// kubectl removes what the last applied manifest had, and this one lacks.
fn merge_patch(live: &Value, manifest: &Value) -> Value {
    let last = live.pointer("/metadata/annotations");
    let last = last.and_then(|it| it.get(LAST_APPLIED)?.as_str()?.parse::<Value>().ok());
    let mut patch = manifest.clone();
    if let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut) {
        // kubectl always sends its own annotation, so it never removes them all.
        let annotations = metadata.entry("annotations").or_insert(Value::Null);
        if annotations.is_null() {
            *annotations = json!({});
        }
        // What it recorded has the namespace, whether the file named it or not.
        metadata.extend(
            live.pointer("/metadata/namespace")
                .map(|it| ("namespace".into(), it.clone())),
        );
    }
    add_removals(&mut patch, &last.unwrap_or_default());
    patch
}

fn add_removals(patch: &mut Value, last: &Value) {
    if let (Value::Object(patch), Value::Object(last)) = (patch, last) {
        for (key, last) in last {
            add_removals(patch.entry(key).or_insert(Value::Null), last);
        }
    }
}

fn differing_keys(live: &Value, new: &Value) -> Vec<String> {
    let parts = ["metadata.labels", "metadata.annotations", "spec"];
    let mut keys = Vec::new();
    for part in parts {
        let pointer = format!("/{}", part.replace('.', "/"));
        let [live, new] = [live, new].map(|it| it.pointer(&pointer).unwrap_or(&Value::Null));
        compare(part.to_owned(), live, new, &mut keys);
    }
    keys.retain(|key| !key.ends_with(LAST_APPLIED));
    keys.sort();
    keys
}

fn compare(path: String, old: &Value, new: &Value, keys: &mut Vec<String>) {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if is_map(old) && is_map(new) {
        let maps = [old, new].into_iter().filter_map(Value::as_object);
        for key in maps.flat_map(|it| it.keys()).unique() {
            let [old, new] = [old, new].map(|it| it.get(key).unwrap_or(&Value::Null));
            compare(format!("{path}.{key}"), old, new, keys);
        }
    } else if old != new {
        keys.push(path);
    }
}
