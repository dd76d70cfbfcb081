//! The cluster's endpoint and CA, as kubeadm publishes them.

use bootstrap::{Join, Needs};
use cloud::{Error, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use crate::runtime::{self, Context};

const WHAT: &str = "ConfigMap kube-public/cluster-info";

/// Asks the API server only for what the template uses and no flag gives.
pub(super) async fn read(context: &Context, needs: Needs) -> Result<Join> {
    let chosen = context.settings.join.api_server_endpoint.clone();
    let published = if needs.authority || (needs.endpoint && chosen.is_none()) {
        fetch(context).await?
    } else {
        Join::default()
    };
    Ok(Join {
        endpoint: chosen.unwrap_or(published.endpoint),
        ..published
    })
}

async fn fetch(context: &Context) -> Result<Join> {
    let api = Api::<ConfigMap>::namespaced(context.client.clone(), "kube-public");
    let map = api.get("cluster-info").await.map_err(|error| match runtime::Error::from(error) {
        error if error.is_not_found() => Error::waiting(format!(
            "the user data needs the cluster's endpoint or CA, but {WHAT} does not exist; create it as kubeadm does, or write the values into the template"
        )),
        error if error.is_forbidden() => Error::waiting(format!(
            "the operator may not read {WHAT}; bind it to Role kube-public/machinewright-cluster-info (config/rbac/operator.yaml)"
        )),
        error => Error::transient(format!("cannot read {WHAT}: {error}")),
    })?;
    let kubeconfig = map.data.as_ref().and_then(|data| data.get("kubeconfig"));
    Join::from_cluster_info(kubeconfig.map_or("", String::as_str))
        .map_err(|error| Error::waiting(format!("{WHAT}: {error}")))
}
