//! NodePools, the pods that they answer, and the troubles that they meet, on either cloud.

use http::Method;
use serde_json::{Value, json};

use super::{Bed, Draft};
use crate::{Json, Kind, Object, eventually};

/// A NodePool watches every pod of a shared control plane, so a test's pods select its own Nodes.
const TEST_LABEL: &str = "test";

impl Bed {
    fn is_on_cloudstack(&self) -> bool {
        self.cloud.provider_spec()["kind"] == "CloudstackProviderSpec"
    }

    /// One with 1 CPU and 2 GiB, and one with 4 CPUs.
    pub fn flavors(&self) -> [&'static str; 2] {
        match self.is_on_cloudstack() {
            true => ["small", "Large Instance"],
            false => ["m1.small", "m1.large"],
        }
    }

    pub fn zones(&self) -> [&'static str; 2] {
        match self.is_on_cloudstack() {
            true => ["zone-a", "zone-b"],
            false => ["az1", "az2"],
        }
    }

    /// A patch for a provider spec. `None` removes the key.
    pub fn placement(&self, flavor: Option<&str>, zone: Option<&str>) -> Value {
        match self.is_on_cloudstack() {
            true => json!({"serviceOffering": flavor, "zone": zone}),
            false => json!({"flavor": flavor, "availabilityZone": zone}),
        }
    }

    /// A NodePool of up to ten Nodes, over [`Self::flavors`] and [`Self::zones`].
    pub fn node_pool(&self, short: &str) -> Draft<'_> {
        let mut template = self.template();
        template["spec"]["metadata"] = json!({"labels": {TEST_LABEL: self.id}});
        let spec = json!({
            "template": template,
            "flavors": {"names": self.flavors()},
            "zones": self.zones().map(|name| json!({"name": name})),
            "limits": {"nodes": 10},
        });
        (self.draft(Kind::NODE_POOL, short))
            .with(json!({"spec": spec}))
            .provider(self.placement(None, None))
    }

    /// Restarts the operator with short waits for NodePools.
    pub async fn hasten_pools(&self) {
        for flag in [
            "--batch-idle",
            "--consolidation-interval",
            "--disruption-delay",
        ] {
            self.operator.flag(flag, "300ms");
        }
        self.operator.restart().await;
    }

    /// A pod that only the Nodes of this test's pools can take.
    pub fn pending_pod(&self, short: &str, cpu: &str, memory: &str) -> Draft<'_> {
        let resources = json!({"requests": {"cpu": cpu, "memory": memory}});
        self.pod(short, "").with(json!({"spec": {
            "nodeSelector": {TEST_LABEL: self.id},
            "containers": [{"name": "app", "image": "app", "resources": resources}],
        }}))
    }

    /// Says what the scheduler would, where none runs.
    pub async fn leave_pending(&self, pod: &Object) {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        pod.patch_status(json!({"conditions": [condition]})).await;
    }

    /// Does what the scheduler would, where none runs.
    pub async fn bind(&self, pod: &Object, node: &str) {
        let binding = json!({"metadata": {"name": pod.name}, "target": {"name": node}});
        let bound = pod.send(Method::POST, "/binding", binding).await;
        bound.expect("a binding");
    }

    /// Waits for an Event of this test's pools on a pod. Other tests' pools may answer it too.
    pub async fn answer_to(&self, pod: &Object, reason: &str) -> String {
        let own = format!("{}/", self.namespace());
        eventually(&format!("pod {} is told {reason}", pod.name), async || {
            let mut events = pod.events().await.into_iter();
            let event =
                events.rfind(|it| it["reason"] == reason && it.text("/message").contains(&own))?;
            Some(event.text("/message").to_owned())
        })
        .await
    }

    /// Has no host of a simulated zone take a server, or take them again.
    pub fn fill_zone(&self, zone: &'static str, is_full: bool) {
        if self.is_on_cloudstack() {
            self.cloudstack().east.configure(|settings| {
                settings.full_zones.retain(|it| *it != zone);
                settings.full_zones.extend(is_full.then_some(zone));
            });
        } else {
            let filled =
                (self.openstack().simulator()).set_zone_capacity(zone, is_full.then_some(0));
            filled.expect("a zone");
        }
    }

    /// Sets the quota of a simulated project.
    pub async fn limit_servers(&self, servers: u32) {
        if self.is_on_cloudstack() {
            let east = &self.cloudstack().east;
            return east.configure(|it| it.vm_limit = Some(servers as usize));
        }
        assert!(
            crate::lab().is_none(),
            "other tests share the lab's project"
        );
        let cloud = self.openstack();
        let network = cloud.list("network/networks?name=machines").await.remove(0);
        let admin = cloud.admin().await;
        admin
            .limit_servers(network.text("/project_id"), servers)
            .await;
    }
}
