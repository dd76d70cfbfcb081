//! How much of its spec a server has, and what of that is ours to remove. No I/O.
//!
//! An edit in place goes in three moves. [`Applied::begin`] finds the keys that were edited.
//! [`Applied::diff`] compares each of their lists with the cloud, and records what is about to be
//! added. Once the cloud shows no difference, [`Applied::finish`] ends the edit. The record is stored
//! before anything is sent, so a crash or a revert at any point leads to the same comparison.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Digests;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The keys that no edit in place can change.
    made_from: Digests,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    matched_at: Option<Timestamp>,
    /// The other keys, as the cloud was last seen to have them.
    #[serde(default, skip_serializing_if = "Digests::is_empty")]
    edited_to: Digests,
    /// What the spec has put on each list of the cloud's, such as a port's security groups.
    #[serde(flatten)]
    owned: BTreeMap<String, BTreeSet<String>>,
}

/// What it takes to bring one list in line with the spec. Removals go first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diff {
    pub remove: Vec<String>,
    pub add: Vec<String>,
}

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.remove.is_empty() && self.add.is_empty()
    }

    pub fn apply_to(&self, mut list: Vec<String>) -> Vec<String> {
        list.retain(|it| !self.remove.contains(it) && !self.add.contains(it));
        list.extend_from_slice(&self.add);
        list
    }
}

impl Applied {
    pub fn new(made_from: Digests, edited_to: Digests) -> Self {
        Self {
            made_from,
            edited_to,
            ..Self::default()
        }
    }

    /// Whether a cloud's stored record has one. Those of release 4a32448 do not.
    pub fn is_in(record: &Value) -> bool {
        record.get("applied").is_some()
    }

    /// A `matched_at` that is new to the record vouches for the spec as it now is.
    pub fn follow_match(&mut self, matched_at: Option<Timestamp>, fixed: &Digests) {
        if matched_at > self.matched_at {
            (self.matched_at, self.made_from) = (matched_at, fixed.clone());
        }
    }

    /// The keys that only a new server would have as `fixed` has them.
    pub fn unapplied(&self, fixed: &Digests) -> Vec<String> {
        self.made_from.differing(fixed).map(Into::into).collect()
    }

    /// Those of `keys` that the cloud may not have as `wanted` has them. They stay so until
    /// [`finish`](Self::finish), even if the spec is reverted.
    pub fn begin<'k>(&mut self, keys: &[&'k str], wanted: &Digests) -> Vec<&'k str> {
        let mut edited = keys.to_vec();
        edited.retain(|key| self.edited_to.differing(wanted).any(|it| it == *key));
        edited.iter().for_each(|key| self.edited_to.invalidate(key));
        edited
    }

    pub fn finish(&mut self, keys: &[&str], wanted: &Digests) {
        keys.iter().for_each(|key| self.edited_to.copy(key, wanted));
    }

    pub fn owned(&self, list: &str) -> BTreeSet<String> {
        self.owned.get(list).cloned().unwrap_or_default()
    }

    pub fn set_owned(&mut self, list: &str, items: impl IntoIterator<Item = String>) {
        self.owned.insert(list.into(), items.into_iter().collect());
        self.owned.retain(|_, items| !items.is_empty());
    }

    /// Gives a diff for each resource that is to have the list, from what is `present` on it. The
    /// others have what the first owns, as a trunk has the tags of its port. An item that somebody
    /// else has put there already stays theirs. `is_same` tells which items the cloud takes for one.
    pub fn diff(
        &mut self,
        list: &str,
        wanted: &[String],
        present: &[&[String]],
        is_same: fn(&str, &str) -> bool,
    ) -> Vec<Diff> {
        let others_list = format!("{list}/others");
        let (mut owned, mut others) = (self.owned(list), self.owned(&others_list));
        let diff = |(index, present): (usize, &&[String])| {
            let is_owned = |it: &String| owned.contains(it) || index > 0 && others.contains(it);
            let is_stale = |it: &String| is_owned(it) && !wanted.contains(it);
            let (remove, kept): (Vec<_>, Vec<_>) = present.iter().cloned().partition(is_stale);
            let mut add = wanted.to_vec();
            add.retain(|item| !kept.iter().any(|it| is_same(it, item)));
            Diff { remove, add }
        };
        let diffs: Vec<_> = present.iter().enumerate().map(diff).collect();

        let is_left =
            |it: &String| wanted.contains(it) || diffs.iter().any(|of| of.remove.contains(it));
        let mut added = diffs.iter().map(|it| it.add.clone());
        owned.extend(added.next().into_iter().flatten());
        others.extend(added.flatten().filter(|it| !owned.contains(it)));
        self.set_owned(list, owned.into_iter().filter(is_left));
        self.set_owned(&others_list, others.into_iter().filter(is_left));
        diffs
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde_json::json;

    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map_into().collect()
    }

    #[test]
    #[rustfmt::skip]
    fn only_what_was_put_there_is_removed() {
        for (case, owned, wanted, present, remove, add, owned_after) in [
            ("added", "", "a", "x", "", "a", "a"),
            ("changed", "a", "b", "a x", "a", "b", "a b"),
            ("done", "a b", "b", "b x", "", "", "b"),
            ("reverted before it was sent", "a b", "a", "a", "", "", "a"),
            ("reverted halfway", "a b", "a", "a b", "b", "", "a b"),
            ("another's already", "", "x", "x", "", "", ""),
            ("another's in other letters", "", "x", "X", "", "", ""),
            ("respelt", "A", "a", "A", "A", "a", "A a"),
        ] {
            let mut applied = Applied::default();
            applied.set_owned("l", words(owned));
            let diffs = applied.diff("l", &words(wanted), &[&words(present)], str::eq_ignore_ascii_case);
            assert_eq!(diffs, [Diff { remove: words(remove), add: words(add) }], "{case}");
            assert_eq!(applied.owned("l").iter().join(" "), owned_after, "{case}");
        }
    }

    #[test]
    fn a_rebuild_applies_the_edits_that_came_before_it() {
        let [old, new] = ["a", "b"].map(|it| Digests::of(json!({"image": it})));
        let mut applied = Applied::new(old.clone(), Digests::default());
        let at = Some(Timestamp::UNIX_EPOCH);
        for (matched_at, spec, unapplied) in [(None, &new, 1), (at, &new, 0), (at, &old, 1)] {
            applied.follow_match(matched_at, spec);
            assert_eq!(applied.unapplied(spec).len(), unapplied);
        }
    }

    #[test]
    fn what_was_added_to_a_trunk_alone_is_removed_from_it_alone() {
        let (mut applied, x) = (Applied::default(), words("x"));
        let diffs = applied.diff("l", &x, &[&x, &[]], |a, b| a == b);
        assert_eq!(diffs.iter().map(|it| it.add.len()).collect_vec(), [0, 1]);
        let diffs = applied.diff("l", &[], &[&x, &x], |a, b| a == b);
        assert_eq!(diffs.iter().map(|it| it.remove.len()).collect_vec(), [0, 1]);
        applied.diff("l", &[], &[&x, &[]], |a, b| a == b);
        assert_eq!(applied, Applied::default());
    }

    #[test]
    fn an_edit_that_has_begun_outlasts_its_revert() {
        let [old, new] = [1, 2].map(|it| Digests::of(json!({"a": it, "b": 1})));
        let (mut applied, keys) = (Applied::new(Digests::default(), old.clone()), ["a", "b"]);
        assert_eq!(applied.begin(&keys, &old), [""; 0]);
        assert_eq!(applied.begin(&keys, &new), ["a"]);
        assert_eq!(applied.begin(&keys, &old), ["a"]);
        applied.finish(&keys, &old);
        assert_eq!(applied.begin(&keys, &old), [""; 0]);
    }
}
