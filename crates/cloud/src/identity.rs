//! Who a Machine is to the cloud, and the mark that says so on every resource.

use std::fmt;

/// A Machine's place in the world.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Tells this cluster from a copy of it that has the same name.
    pub installation: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The value of the Machine's cluster label.
    pub cluster: String,
}

impl Identity {
    /// Whether the mark is this Machine's, under any ID that the installation has had.
    pub fn owns(&self, mark: &Mark) -> bool {
        mark.uid == self.uid
    }

    pub fn mark(&self) -> Mark {
        Mark {
            installation: self.installation.clone(),
            namespace: self.namespace.clone(),
            uid: self.uid.clone(),
        }
    }
}

/// Proof of ownership, sent in the very request that creates a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub installation: String,
    pub namespace: String,
    pub uid: String,
}

const PREFIX: &str = "machinewright";

/// Both clouds cut or refuse descriptions longer than this.
const DESCRIPTION_LIMIT: usize = 255;

impl Mark {
    /// Reads the mark that ends `text`.
    pub fn find(text: &str) -> Option<Self> {
        // From the end, since a description or a namespace may read like the prefix.
        let mut fields = text.rsplitn(4, ':').map(str::to_owned);
        let (uid, namespace, installation) = (fields.next()?, fields.next()?, fields.next()?);
        let is_whole = fields.next()?.ends_with(PREFIX) && !uid.is_empty() && !uid.contains(' ');
        is_whole.then_some(Self {
            installation,
            namespace,
            uid,
        })
    }

    /// `text` without the mark that ends it.
    pub fn strip(text: &str) -> &str {
        let unmarked = Self::find(text).and_then(|old| text.strip_suffix(&old.to_string()));
        unmarked.map_or(text, str::trim_end)
    }

    /// `description` with this mark at its end, in place of any other. The description gives way
    /// if both do not fit.
    pub fn append_to(&self, description: &str) -> String {
        let unmarked = Self::strip(description);
        let mark = self.to_string();
        let room = DESCRIPTION_LIMIT.saturating_sub(mark.len() + 1);
        let kept: String = unmarked.trim_end().chars().take(room).collect();
        if kept.is_empty() {
            mark
        } else {
            format!("{kept} {mark}")
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{PREFIX}:{}:{}:{}",
            self.installation, self.namespace, self.uid
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(uid: &str) -> Mark {
        Mark {
            installation: "here".into(),
            namespace: PREFIX.into(),
            uid: uid.into(),
        }
    }

    #[test]
    fn a_mark_survives_any_description() {
        for description in ["", "uplink", "machinewright: rocks", &"é".repeat(400)] {
            let marked = mark("1").append_to(description);
            assert_eq!(Mark::find(&marked), Some(mark("1")), "{marked}");
            assert!(marked.chars().count() <= DESCRIPTION_LIMIT);
        }
    }

    #[test]
    fn a_new_mark_replaces_the_old() {
        let remarked = mark("2").append_to(&mark("1").append_to("uplink"));
        assert_eq!(remarked, "uplink machinewright:here:machinewright:2");
    }

    #[test]
    fn only_a_whole_mark_at_the_end_counts() {
        for text in [
            "machinewright:a:b",
            "machinewright:a:b:",
            "machinewright:a:b:c copy",
            "x",
        ] {
            assert_eq!(Mark::find(text), None, "{text}");
        }
    }
}
