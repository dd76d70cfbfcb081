//! Flags from a ConfigMap, since machine-api-operator owns the Deployment and nobody can pass any.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use operator::runtime::{Error, Key};

use crate::output::note;

pub(super) const NAME: &str = "machinewright";

/// Probes, Services and the hand-over to the Go provider depend on these.
const OPENSHIFTS_OWN: [&str; 9] = [
    "all-namespaces",
    "context",
    "feature-gates",
    "health-addr",
    "help",
    "kubeconfig",
    "metrics-bind-address",
    "namespace",
    "version",
];

/// Waits for the API server, since the defaults may be just what the user has ruled out.
pub(super) async fn read(client: Client, key: &Key, pause: Duration) -> BTreeMap<String, String> {
    let api = Api::<ConfigMap>::namespaced(client, &key.namespace);
    loop {
        match api.get_opt(&key.name).await.map_err(Error::from) {
            Ok(found) => return found.and_then(|it| it.data).unwrap_or_default(),
            Err(error) => {
                note(format!("warning: cannot read ConfigMap {key}: {error}"));
                if error.is_forbidden() {
                    return BTreeMap::new();
                }
            }
        }
        tokio::time::sleep(pause).await;
    }
}

/// Each key is the name of a flag of `run`.
pub(super) fn flag(key: &str, value: &str) -> Result<String, String> {
    let name = key.trim_start_matches('-').to_ascii_lowercase();
    if OPENSHIFTS_OWN.contains(&name.as_str()) || name.starts_with("leader-elect") {
        return Err("is for machine-api-operator to set; remove the key".to_owned());
    }
    if super::IGNORED.contains(&name.as_str()) {
        return Err("has no effect; for the level of the log, use the key log-level".to_owned());
    }
    Ok(format!("--{name}={}", value.trim()))
}
