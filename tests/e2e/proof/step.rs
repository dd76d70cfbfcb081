//! Names for the writes of a life, which stay the same from run to run.

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use testbed::{Bed, Pattern, Proxy, Request};

/// Versions, IDs and names.
static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(v\d.*|apis?|namespaces|kubernetes|.*\..*|[0-9a-f-]{32,}|t[0-9a-f]{6}(-.*)?|bootstrap-token-.*)$").unwrap()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    Create,
    Edit,
    Repair,
    Rollout,
    NodePool,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Api {
    Cloud,
    Kubernetes,
}

impl Api {
    pub(super) fn proxy(self, bed: &Bed) -> &Proxy {
        match self {
            Self::Cloud => &bed.proxy,
            Self::Kubernetes => bed.api(),
        }
    }
}

/// The `nth` write of one form within a stage, such as `Create/Cloud/POST:network:ports/1`.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub stage: Stage,
    pub api: Api,
    form: String,
    nth: usize,
}

impl Step {
    /// The steps among the writes so far that `belongs` selects, in their order.
    pub(super) fn record(bed: &Bed, stage: Stage, belongs: impl Fn(&Request) -> bool) -> Vec<Self> {
        let writes = [Api::Cloud, Api::Kubernetes].map(|api| {
            let writes = api.proxy(bed).requests(Pattern::writes()).into_iter();
            writes.map(move |write| (api, write))
        });
        let mut writes: Vec<_> = writes.into_iter().flatten().collect();
        // An Event changes nothing, and is sent at no particular moment.
        writes.retain(|(_, write)| {
            belongs(write) && !write.was_refused() && form(write) != "POST:events"
        });
        writes.sort_by_key(|(_, write)| write.at);
        let mut counts = HashMap::new();
        let step = |(api, write): (Api, Request)| {
            let nth = counts.entry(form(&write)).or_insert(0);
            *nth += 1;
            Self {
                stage,
                api,
                form: form(&write),
                nth: *nth,
            }
        };
        writes.into_iter().map(step).collect()
    }

    /// Selects every write of this form.
    pub(super) fn kin(&self) -> Pattern {
        let wanted = self.form.clone();
        Pattern::new(&self.form, move |request| {
            request.call.writes() && form(request) == wanted
        })
    }

    /// Selects this step, and later ones of its form. Call it when the stage begins.
    pub(super) fn pattern(&self, bed: &Bed) -> Pattern {
        let (proxy, kin) = (self.api.proxy(bed).clone(), self.kin());
        let count = move || {
            let writes = proxy.requests(kin.clone());
            writes.iter().filter(|write| !write.was_refused()).count()
        };
        let (kin, due) = (self.kin(), count() + self.nth);
        Pattern::new(&self.to_string(), move |request| {
            kin.matches(request) && count() >= due
        })
    }

    /// A reconcile that comes late tells several changes in one write.
    pub(super) fn may_be_skipped(&self) -> bool {
        self.api == Api::Kubernetes && self.nth > 1
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?}/{:?}/{}/{}",
            self.stage, self.api, self.form, self.nth
        )
    }
}

fn form(write: &Request) -> String {
    write.parameter("command").unwrap_or_else(|| {
        let words = write.line.split('?').next().unwrap().split([' ', '/']);
        let words: Vec<_> = words
            .filter(|word| !word.is_empty() && !INCIDENTAL.is_match(word))
            .chain(super::node_pool::purpose(write))
            .collect();
        words.join(":")
    })
}
