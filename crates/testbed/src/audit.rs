//! The promise that every scenario ends by checking: one server a Machine, nothing leaked,
//! nothing foreign touched, no secret shown.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::Value;

use crate::{Json, Request, Resource, Server};

/// What the test has said about resources that the operator did not make.
#[derive(Clone, Default)]
pub(crate) struct Declared {
    /// As they were when they were declared untouchable.
    pub(crate) protected: Vec<Resource>,
    /// IDs that the operator may change or delete.
    pub(crate) handed_over: HashSet<String>,
}

pub(crate) struct Evidence {
    pub(crate) namespace: String,
    pub(crate) machines: Vec<Value>,
    pub(crate) servers: Vec<Server>,
    pub(crate) resources: Vec<Resource>,
    pub(crate) declared: Declared,
    pub(crate) writes: Vec<Request>,
    pub(crate) secrets: Vec<String>,
    /// What users can read, by source.
    pub(crate) texts: Vec<(&'static str, String)>,
}

impl Evidence {
    pub(crate) fn violations(&self) -> Vec<String> {
        let made = self.made();
        self.twins()
            .chain(self.leaks(&made))
            .chain(self.trespasses(&made))
            .chain(self.damage())
            .chain(self.disclosures())
            .collect()
    }

    /// The IDs that the cloud gave in answer to the operator's creates.
    fn made(&self) -> HashSet<String> {
        let creates = self.writes.iter().filter(|write| write.call.creates());
        let replies = creates.filter_map(|write| write.reply.as_ref());
        let id = |reply: Value| {
            let id = reply.as_object()?.values().find_map(|v| v["id"].as_str())?;
            Some(id.to_owned())
        };
        replies.filter_map(|reply| id(reply.json())).collect()
    }

    fn twins(&self) -> impl Iterator<Item = String> {
        let servers = || self.servers.iter();
        let by_provider_id = servers().into_group_map_by(|it| it.provider_id.as_str());
        let ids: HashSet<_> = servers().map(|it| &it.id).collect();
        let by_mark = (self.resources.iter().filter(|it| ids.contains(&it.id)))
            .filter_map(|it| Some((it.mark.as_ref()?.uid.as_str(), &it.id)))
            .into_group_map();
        self.machines.iter().filter_map(move |machine| {
            let marked = by_mark.get(machine.text("/metadata/uid"));
            let named = by_provider_id.get(machine.text("/spec/providerID"));
            let named = named.into_iter().flatten().map(|it| &it.id);
            let owned = marked.into_iter().flatten().copied().chain(named);
            let count = owned.unique().count();
            (count > 1).then(|| format!("Machine {} has {count} servers", machine.name()))
        })
    }

    fn leaks(&self, made: &HashSet<String>) -> impl Iterator<Item = String> {
        let uids = self.machines.iter().map(|it| it.text("/metadata/uid"));
        let uids: HashSet<_> = uids.collect();
        let lives = move |uid: &str| uids.contains(uid);
        self.resources.iter().filter_map(move |resource| {
            let Resource { kind, id, name, .. } = resource;
            let declared = self.declared.handed_over.contains(id)
                || self.declared.protected.iter().any(|other| other.id == *id);
            let fault = match &resource.mark {
                _ if declared => return None,
                Some(mark) if mark.namespace == self.namespace && !lives(&mark.uid) => "Machine",
                None if made.contains(id) => "mark",
                _ => return None,
            };
            Some(format!("{kind} {name} ({id}) has no {fault}"))
        })
    }

    fn trespasses(&self, made: &HashSet<String>) -> impl Iterator<Item = String> {
        self.writes.iter().filter_map(|write| {
            let id = write.target.as_ref()?;
            let ours = made.contains(id) || self.declared.handed_over.contains(id);
            let why = "which the operator neither made nor was handed (`Bed::hand_over`)";
            (!ours).then(|| format!("`{}` touches {id}, {why}", write.line))
        })
    }

    fn damage(&self) -> impl Iterator<Item = String> {
        self.declared.protected.iter().filter_map(|before| {
            let now = self.resources.iter().find(|now| now.id == before.id);
            (now != Some(before)).then(|| format!("the foreign {before:?} became {now:?}"))
        })
    }

    fn disclosures(&self) -> impl Iterator<Item = String> {
        self.texts.iter().filter_map(|(source, text)| {
            let shows = |line: &&str| self.secrets.iter().any(|secret| line.contains(secret));
            let line = text.lines().find(shows)?;
            Some(format!("a secret shows in {source}: {line}"))
        })
    }
}
