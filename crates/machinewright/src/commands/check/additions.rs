//! Our additions to the provider spec, where OpenShift's own controllers would drop them.
//!
//! Its converter to Cluster API and its ControlPlaneMachineSet operator both decode the spec into
//! the Go provider's type, and go on without the keys that this lacks.

use cloud::{Problem, Provider};
use serde_json::Value;

use super::control_plane;
use crate::manifest::Object;

/// The converter reads no other namespace.
const OPENSHIFT_NAMESPACE: &str = "openshift-machine-api";

/// Paths start at the provider spec. `namespace` is for an object that names none.
pub(super) fn warnings(
    object: &Object,
    namespace: &str,
    provider: &dyn Provider,
    spec: &Value,
) -> Vec<Problem> {
    let consequence = if control_plane::is_one(object) {
        "OpenShift leaves it out of the Machines of a ControlPlaneMachineSet; remove it"
    } else if object.key(namespace).namespace == OPENSHIFT_NAMESPACE {
        "OpenShift's converter to Cluster API would drop it; remove it before you migrate"
    } else {
        return Vec::new();
    };
    let keys = spec.as_object().into_iter().flatten();
    keys.filter(|(key, value)| {
        let mut added = provider.added_keys().iter();
        !value.is_null() && added.any(|it| it.eq_ignore_ascii_case(key))
    })
    .map(|(key, _)| {
        Problem::invalid(
            key,
            format!("only Machinewright knows this key, and {consequence}"),
        )
    })
    .collect()
}
