//! The tags of servers, ports and trunks.

use itertools::Itertools;
use ring::digest::{SHA256, digest};

/// On every server, whichever provider made it.
pub const PROVIDER_TAG: &str = "cluster-api-provider-openstack";

pub(super) const MAX_SERVER_TAGS: usize = 50;
pub(super) const MAX_SERVER_TAG_CHARS: usize = 60;

/// `<namespace>-<cluster>`. If Nova would refuse that, its start and a digest of the whole.
pub fn cluster_tag(namespace: &str, cluster: &str) -> String {
    let tag = format!("{namespace}-{cluster}");
    if is_server_tag(&tag) {
        return tag;
    }
    let hash: String = digest(&SHA256, tag.as_bytes())
        .as_ref()
        .iter()
        .take(4)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let start: String = tag
        .replace(['/', ','], "-")
        .chars()
        .take(MAX_SERVER_TAG_CHARS - 1 - hash.len())
        .collect();
    format!("{start}-{hash}")
}

pub(super) fn is_server_tag(tag: &str) -> bool {
    (1..=MAX_SERVER_TAG_CHARS).contains(&tag.chars().count()) && !tag.contains(['/', ','])
}

/// Keeps the first of tags that the cloud's database takes for equal: a pair that differs only in
/// case or in trailing spaces hangs a build for good.
pub fn distinct_tags<'a>(tags: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    tags.into_iter()
        .unique_by(|tag| folded(tag))
        .map(str::to_owned)
        .collect()
}

pub fn is_same_tag(one: &str, other: &str) -> bool {
    folded(one) == folded(other)
}

fn folded(tag: &str) -> String {
    tag.trim_end().to_lowercase()
}

impl super::Spec {
    /// The spec's tags, then ours, which keep their spelling because servers are listed by them.
    pub fn server_tags(&self, cluster_tag: &str) -> Vec<String> {
        let ours = distinct_tags([PROVIDER_TAG, cluster_tag]);
        let mut tags = distinct_tags(ours.iter().chain(&self.tags).map(String::as_str));
        tags.rotate_left(ours.len());
        tags
    }
}
