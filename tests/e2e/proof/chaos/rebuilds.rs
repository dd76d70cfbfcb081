//! Rebuilds take no more Machines down than `rollout-max-unavailable`, and wipe no disk twice.

use std::collections::HashSet;

use testbed::{Bed, Json, Pattern, Request, Value};

fn accepted(requests: Vec<Request>) -> impl Iterator<Item = Request> {
    (requests.into_iter()).filter(|it| it.forwarded && !it.was_refused() && !it.is_duplicate)
}

/// `may_go` tells of the Machines that somebody else took.
pub(super) fn check(bed: &Bed, max_unavailable: usize, may_go: impl Fn(&str) -> bool) {
    let mut down = HashSet::new();
    let writes = Pattern::writes().mentioning("/machines/");
    for write in accepted(bed.api().requests(writes)) {
        let (_, rest) = write.line.split_once("/machines/").unwrap_or_default();
        let name = rest.split(['/', '?']).next().unwrap().to_owned();
        let record = write.json().annotation("machinewright/rebuild").to_owned();
        let record = record.parse::<Value>().ok();
        let is_removed = write.json()["metadata"]["annotations"].get("machinewright/rebuild")
            == Some(&Value::Null);
        match record.as_ref().map(|it| it.text("/rebuild/stage")) {
            Some("Draining") if !may_go(&name) => drop(down.insert(name)),
            Some("" | "Cancelling") => drop(down.remove(&name)),
            None if is_removed || write.line.starts_with("DELETE") => drop(down.remove(&name)),
            _ => {}
        }
        assert!(down.len() <= max_unavailable, "{down:?} were down at once");
    }

    let mut serials = HashSet::new();
    for request in accepted(bed.proxy.requests("^POST .*/action$")) {
        let serial = request.json()["rebuild"]["metadata"]["machinewright-rebuild"].take();
        assert!(
            serial.is_null() || serials.insert((request.line.clone(), serial)),
            "a rebuild was repeated: {}",
            request.line
        );
    }
}
