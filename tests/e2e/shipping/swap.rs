//! Beside OpenShift's real controllers, taking the place of the real Go provider and giving it back.

use testbed::{Call, Json, Peer, Value, json, until};

use super::{drop_in, with_openshifts_rights};
use crate::scenario;

#[test]
#[ignore = "needs MACHINEWRIGHT_PEERS: make test-swap"]
fn the_go_provider_hands_over_and_takes_back() {
    let platform = json!({"type": "OpenStack", "openstack": {"apiServerInternalIPs": ["10.0.0.5"], "ingressIPs": ["10.0.0.7"]}});
    let scenario = with_openshifts_rights(scenario()).upstream_crds();
    scenario
        .infrastructure(json!({"platformStatus": platform}))
        .run(async |bed| {
            let before = bed.cloud.resources().await;
            let _sets = Peer::named(bed, "machineset").await;
            let _links = Peer::named(bed, "nodelink-controller").await;
            let go_provider = || Peer::named(bed, "machine-controller-manager");

            let theirs = go_provider().await;
            let secret = json!({"name": testbed::CREDENTIALS, "namespace": bed.namespace()});
            let set = bed
                .machine_set("pool", 2)
                .provider(json!({"cloudsSecret": secret, "trunk": true}))
                .await;
            let first = provider_ids(&set.runs(2).await);
            drop(theirs);

            drop_in(bed, "MachineAPIMigration=false");
            bed.operator.start().await;
            let marks = async || bed.marked("server").await.len() == 2;
            until("both servers are taken over", marks).await;
            assert_eq!(provider_ids(&set.runs(2).await), first);
            assert_eq!(bed.proxy.count(Call::CreateServer), 2);

            set.scale(4).await;
            set.runs(4).await;
            // The oldest is one of theirs, so each provider deletes what the other made.
            set.patch(json!({"spec": {"deletePolicy": "Oldest", "replicas": 3}}))
                .await;
            let kept = provider_ids(&set.runs(3).await);
            assert_eq!(kept.iter().filter(|id| first.contains(id)).count(), 1);
            assert!(bed.operator.stop().await.success());

            let _theirs = go_provider().await;
            set.scale(4).await;
            let all = provider_ids(&set.runs(4).await);
            assert!(kept.iter().all(|id| all.contains(id)));
            assert_eq!(bed.proxy.count(Call::CreateServer), 5);
            set.scale(0).await;
            set.runs(0).await;
            assert_eq!(bed.cloud.resources().await, before);
        });
}

fn provider_ids(machines: &[Value]) -> Vec<String> {
    machines
        .iter()
        .map(|machine| machine.text("/spec/providerID").to_owned())
        .collect()
}
