//! What in the cluster would act on an adopted server: its Node, MachineSets and health checks.

use std::fmt::Debug;

use anyhow::{Context as _, bail, ensure};
use api::{Machine, MachineHealthCheck, MachineSet};
use cloud::{Address, Instance};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, Resource, ResourceExt};
use operator::runtime::Error;
use serde::de::DeserializeOwned;

use crate::output::note;

pub(super) struct Surroundings {
    nodes: Vec<Node>,
    sets: Vec<MachineSet>,
    checks: Vec<MachineHealthCheck>,
}

impl Surroundings {
    pub(super) async fn read(client: &Client, namespace: &str) -> anyhow::Result<Self> {
        Ok(Self {
            nodes: list(Api::all(client.clone())).await?,
            sets: list(Api::namespaced(client.clone(), namespace)).await?,
            checks: list(Api::namespaced(client.clone(), namespace)).await?,
        })
    }

    /// A Node that is older than its Machine, and does not name the server in its providerID, is
    /// linked only to a namesake. Without the link the server would be deleted undrained.
    pub(super) fn name_for(
        &self,
        server: &Instance,
        asked: Option<&str>,
    ) -> anyhow::Result<String> {
        let names_it = |node: &Node| provider_id(node).ends_with(&format!("/{}", server.id));
        if !self.nodes.iter().any(names_it) {
            match self.nodes.iter().find(|it| has_address_of(it, server)) {
                Some(node) => {
                    let name = node.name_any();
                    ensure!(
                        asked.is_none_or(|it| it == name),
                        "its Node {name} is linked only to a Machine of that name; leave out --name"
                    );
                    return Ok(name);
                }
                None => note(format!(
                    "Server {} has no Node in this cluster, so deleting its Machine drains nothing.",
                    server.name
                )),
            }
        }
        Ok(asked.map_or_else(|| machine_name(&server.name), str::to_owned))
    }

    pub(super) fn check(&self, machine: &Machine) -> anyhow::Result<()> {
        let selects = |selector: Selector| selector.matches(machine.labels());
        if let Some(set) = (self.sets.iter()).find(|it| it.selector().is_ok_and(selects)) {
            bail!(
                "MachineSet {} selects every Machine of this cluster, and would delete one to keep \
                 its size; adopt into another namespace that an operator watches",
                set.name_any()
            );
        }
        for check in &self.checks {
            if Selector::try_from(check.spec.selector.clone()).is_ok_and(selects) {
                note(format!(
                    "Health check {} will cover Machine {}, and may reboot it if it is unhealthy.",
                    check.name_any(),
                    machine.name_any()
                ));
            }
        }
        Ok(())
    }
}

/// Empty where the cluster lacks the kind.
async fn list<K>(api: Api<K>) -> anyhow::Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    match api.list(&ListParams::default()).await.map_err(Error::from) {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        list => Ok(list
            .with_context(|| format!("cannot list {}s", K::kind(&())))?
            .items),
    }
}

fn provider_id(node: &Node) -> &str {
    let id = node.spec.as_ref().and_then(|it| it.provider_id.as_deref());
    id.unwrap_or_default()
}

/// k3s and RKE2 put the Node's own name into its providerID. Any other names another server.
fn has_address_of(node: &Node, server: &Instance) -> bool {
    let id = provider_id(node);
    let mut addresses = node
        .status
        .iter()
        .flat_map(|it| it.addresses.iter().flatten());
    (id.is_empty() || id.ends_with(&format!("://{}", node.name_any())))
        && addresses.any(|it| {
            server
                .addresses
                .contains(&Address::Internal(it.address.clone()))
        })
}

fn machine_name(server: &str) -> String {
    let words = server.split(|it: char| !it.is_ascii_alphanumeric());
    let mut words = words.filter(|it| !it.is_empty());
    words.join("-").to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_machine_gets_the_name_under_which_its_node_is_linked() {
        let server = Instance {
            id: "s".into(),
            name: "Worker_1".into(),
            addresses: vec![Address::Internal("10.0.0.1".into())],
            ..Instance::default()
        };
        for (provider_id, asked, expected) in [
            ("", None, Some("w1.example.com")),
            ("k3s://w1.example.com", None, Some("w1.example.com")),
            ("", Some("other"), None),
            ("openstack:///s", Some("other"), Some("other")),
            ("openstack:///earlier", None, Some("worker-1")),
        ] {
            let node = json!({
                "metadata": {"name": "w1.example.com"},
                "spec": {"providerID": provider_id},
                "status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.1"}]},
            });
            let surroundings = Surroundings {
                nodes: vec![serde_json::from_value(node).unwrap()],
                sets: Vec::new(),
                checks: Vec::new(),
            };
            let name = surroundings.name_for(&server, asked).ok();
            assert_eq!(name.as_deref(), expected, "{provider_id}");
        }
    }
}
