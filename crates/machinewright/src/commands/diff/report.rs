//! What `diff` found, for people and as JSON.

use itertools::Itertools;
use kube::Resource;
use operator::rollout::forecast::{Action, Check, Forecast};
use operator::runtime::Key;
use serde::Serialize;

use super::apply::Versions;
use crate::output::{counted, escaped, some_of};

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) differs: bool,
    objects: Vec<Entry>,
}

#[derive(Serialize)]
pub(super) struct Entry {
    kind: String,
    namespace: String,
    name: String,
    change: Change,
    /// The paths at which the object changes. Never their values, which may be secret.
    keys: Vec<String>,
    #[serde(flatten)]
    forecast: Forecast,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Created,
    Configured,
    Unchanged,
}

impl Report {
    pub(super) fn new(objects: Vec<Entry>) -> Self {
        Self {
            differs: objects.iter().any(|it| it.change != Change::Unchanged),
            objects,
        }
    }

    pub(super) fn to_text(&self) -> String {
        let lines = self.objects.iter().flat_map(Entry::lines);
        lines.map(|line| escaped(&line)).join("\n")
    }
}

impl Entry {
    pub(super) fn new<K>(key: Key, versions: Versions<K>, forecast: Forecast) -> Self
    where
        K: Resource<DynamicType = ()>,
    {
        let change = match versions.live {
            None => Change::Created,
            Some(_) if versions.keys.is_empty() => Change::Unchanged,
            Some(_) => Change::Configured,
        };
        Self {
            kind: K::kind(&()).into(),
            namespace: key.namespace,
            name: key.name,
            change,
            keys: versions.keys,
            forecast,
        }
    }

    fn lines(&self) -> Vec<String> {
        let details = details(&self.forecast);
        let change = match self.change {
            Change::Created => "would be created",
            Change::Configured => "would be configured",
            Change::Unchanged if details.is_empty() => "is unchanged",
            Change::Unchanged => "is unchanged, and this is still to come",
        };
        let keys = self.keys.iter().map(|key| format!("~ {key}"));
        let title = format!("{}/{} {change}", self.kind, self.name);
        let indented = keys.chain(details).map(|line| format!("  {line}"));
        [title].into_iter().chain(indented).collect()
    }
}

fn details(forecast: &Forecast) -> Vec<String> {
    let mut lines = Vec::new();
    let image = forecast.image.as_ref();
    lines.extend(image.map(|it| format!("image: {} ({})", it.name, it.id)));
    if forecast.creates > 0 {
        lines.push(format!("create {}", counted(forecast.creates, "Machine")));
    }
    let groups = (forecast.machines.iter())
        .map(|it| ((it.action, &it.keys, &it.why_not_rebuilt), it.name.as_str()));
    for ((action, keys, why_not_rebuilt), names) in groups.into_group_map().into_iter().sorted() {
        let (machines, keys) = (counted(names.len(), "Machine"), keys.join(", "));
        let what = match action {
            Action::Adopt => format!("adopt {machines}, because of {keys}"),
            Action::Release => format!("release {machines}, because of {keys}"),
            Action::Edit => format!("edit {machines} in place, because of {keys}"),
            Action::Rebuild => format!("rebuild {machines}, because of {keys}"),
            Action::Replace => format!("replace {machines}, because of {keys}"),
            Action::Delete => format!("delete {machines}, because of {keys}"),
            Action::Skip => format!("cannot apply {keys} to {machines}"),
        };
        lines.push(format!("{what}: {}", some_of(&names)));
        lines.extend((why_not_rebuilt.iter()).map(|why| format!("  not rebuilt, since {why}")));
    }
    if forecast.new_machines_only {
        lines.push("only new Machines get the new template".to_owned());
    }
    if forecast.steps > 0 {
        lines.push(format!("rollout: {}", counted(forecast.steps, "step")));
    }
    lines.extend(forecast.held.iter().map(|why| format!("held back: {why}")));
    let verdict = |check: &Check, yes: &str, no: &str| {
        let word = if check.passes { yes } else { no };
        [word]
            .into_iter()
            .chain(check.message.as_deref())
            .join(": ")
    };
    let (preflight, quota) = (forecast.preflight.as_ref(), forecast.quota.as_ref());
    lines.extend(preflight.map(|it| verdict(it, "preflight: passes", "preflight: fails")));
    lines.extend(quota.map(|it| verdict(it, "quota: suffices", "quota: falls short")));
    lines
}
