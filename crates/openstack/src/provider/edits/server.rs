//! The server's metadata, and its tags, which its floating IP has too.

use std::collections::BTreeMap;

use api::names::{ATTEMPT_KEY, MACHINE_KEY, MARK_KEY};
use cloud::lifecycle::{Applied, Diff, Effect, Query};
use cloud::{Purpose, Request, Result};
use itertools::Itertools;

use super::{Edit, EditTags, Progress, without_cluster_tags};
use crate::client::compute::Server;
use crate::client::network::{FloatingIp, Taggable};
use crate::provider::backend::{Connection, Decider, Executor, Step};
use crate::provider::resources::Kind;
use crate::provider::resources::floating_ip::ReadFloatingIp;
use crate::spec::edited::{METADATA, TAGS};
use crate::spec::{Spec, is_same_tag};

pub(super) fn record(decider: &Decider<'_>, spec: &Spec, applied: &mut Applied) {
    applied.set_owned(TAGS, without_cluster_tags(decider, &spec.tags));
    // The spec of an adopted server has not been validated.
    let is_mark = |key: &&String| [MARK_KEY, MACHINE_KEY, ATTEMPT_KEY].contains(&key.as_str());
    let keys = spec.server_metadata.keys().filter(|key| !is_mark(key));
    applied.set_owned(METADATA, keys.cloned());
}

pub(super) fn edit(decider: &mut Decider<'_>, edit: &mut Edit<'_>) -> Step<Progress> {
    let server = decider.ask(ReadServer(edit.server.id.clone()))?;
    let mut change = EditServer {
        id: server.id.clone(),
        ..EditServer::default()
    };
    let mut progress = Progress::Done;
    if edit.keys.contains(&TAGS) {
        let ip = tagged_floating_ip(decider)?;
        let present = [&*server.tags].into_iter().chain(ip.map(|it| &*it.tags));
        let wanted = without_cluster_tags(decider, &edit.spec.tags);
        let diffs = (edit.applied).diff(TAGS, &wanted, &present.collect_vec(), is_same_tag);
        let mut diffs = diffs.into_iter();
        change.tags = diffs.next().unwrap_or_default();
        if let Some((ip, diff)) = ip.zip(diffs.find(|it| !it.is_empty())) {
            let effect = EditTags(Taggable::FloatingIp, ip.id.clone(), diff);
            decider.act(Purpose::Maintain, effect);
            progress = Progress::Sending;
        }
    }
    if edit.keys.contains(&METADATA) {
        change.set = edit.spec.server_metadata.clone();
        (change.set).retain(|key, value| server.metadata.get(key) != Some(value));
        // A key whose value is about to be ours counts as one that we add.
        let present = (server.metadata.keys()).filter(|key| !change.set.contains_key(*key));
        let wanted = edit.spec.server_metadata.keys().cloned().collect_vec();
        let present = present.cloned().collect_vec();
        let diffs = (edit.applied).diff(METADATA, &wanted, &[&present], |a, b| a == b);
        change.unset = diffs.into_iter().flat_map(|it| it.remove).collect();
    }
    if !(change.tags.is_empty() && change.set.is_empty() && change.unset.is_empty()) {
        decider.act(Purpose::Maintain, change);
        progress = Progress::Sending;
    }
    Ok(progress)
}

/// The one that the Machine has allocated, where Neutron has tags.
fn tagged_floating_ip<'a>(decider: &Decider<'a>) -> Step<Option<&'a FloatingIp>> {
    match decider.record.ids(Kind::FloatingIp).pop() {
        Some(id) if super::ports::has_tags(decider)? => {
            Ok(decider.ask(ReadFloatingIp("id", id))?.as_ref())
        }
        _ => Ok(None),
    }
}

/// Afresh: the inventory keeps no metadata, and Nova's list of changes misses those of tags.
#[derive(Debug, PartialEq)]
struct ReadServer(String);

impl Query<Connection> for ReadServer {
    type Answer = Server;

    async fn fetch(&self, cloud: &Connection, _: &Request) -> Result<Server> {
        cloud.session.compute().server(&self.0).await
    }
}

/// Nova has no precondition, so each request names only what it changes.
#[derive(Debug, Default)]
struct EditServer {
    id: String,
    tags: Diff,
    unset: Vec<String>,
    set: BTreeMap<String, String>,
}

impl Effect<Connection> for EditServer {
    async fn run(self, executor: &Executor) -> Result<()> {
        let (nova, id) = (executor.backend.session.compute(), &self.id);
        let tags = async {
            for tag in &self.tags.remove {
                nova.remove_tag(id, tag).await?;
            }
            for tag in &self.tags.add {
                nova.add_tag(id, tag).await?;
            }
            Result::<()>::Ok(())
        };
        let metadata = async {
            for key in &self.unset {
                nova.remove_metadata(id, key).await?;
            }
            if !self.set.is_empty() {
                nova.merge_metadata(id, &self.set).await?;
            }
            Result::<()>::Ok(())
        };
        let tags = tags.await.map_err(|it| it.context(TAGS));
        let metadata = metadata.await.map_err(|it| it.context(METADATA));
        executor.backend.project.inventory.changed(id);
        tags.and(metadata)
    }
}
