//! While OpenShift migrates to the Cluster API, each Machine says which of the two is in charge.

use api::condition::{self, PAUSED};
use api::{Condition, Machine, Severity};
use jiff::Timestamp;

const MACHINE_API: &str = "MachineAPI";

/// The Machine with its pause on show, and whether it must be left alone, even if it is deleting.
pub(super) fn consider(machine: &Machine, now: Timestamp) -> (Machine, bool) {
    let mut machine = machine.clone();
    let wanted = machine
        .spec
        .authoritative_api
        .as_deref()
        .filter(|api| !api.is_empty());
    let status = machine.status.get_or_insert_default();
    status.authoritative_api.take_if(|api| api.is_empty());
    let authority = status
        .authoritative_api
        .get_or_insert_with(|| wanted.unwrap_or(MACHINE_API).to_owned());
    let (is_paused, message) = (
        authority != MACHINE_API,
        format!("the authoritative API is {authority}"),
    );
    let paused = if is_paused {
        Condition {
            reason: Some("AuthoritativeAPINotMachineAPI".into()),
            ..Condition::yes(PAUSED).with_message(message)
        }
    } else {
        Condition::no(
            PAUSED,
            Severity::Info,
            "AuthoritativeAPIMachineAPI",
            message,
        )
    };
    condition::set(&mut status.conditions, paused, now);
    (machine, is_paused)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_status_decides_and_starts_from_the_spec() {
        for (spec, status, expected) in [
            (None, None, false),
            (Some("ClusterAPI"), None, true),
            (Some("ClusterAPI"), Some(MACHINE_API), false),
            (Some(MACHINE_API), Some("Migrating"), true),
            (None, Some("SomethingNew"), true),
        ] {
            let machine =
                json!({"spec": {"authoritativeAPI": spec}, "status": {"authoritativeAPI": status}});
            let (shown, is_paused) = consider(
                &serde_json::from_value(machine).unwrap(),
                Timestamp::UNIX_EPOCH,
            );
            assert_eq!(is_paused, expected, "{spec:?} {status:?}");
            assert_eq!(shown.condition(PAUSED).unwrap().is_true(), expected);
            assert_eq!(consider(&shown, Timestamp::MAX).0, shown);
        }
    }
}
