use std::time::Duration;

use testbed::{Json, Value, json};

use super::{conform, id_in, merged};

/// On a load balancer of its own, since a change to a shared one would lock others out.
#[test]
fn members() {
    conform(async |probe| {
        if testbed::lab().is_none() {
            // Long enough for the next request to find the load balancer busy.
            let simulator = probe.bed.openstack().simulator();
            simulator.configure(|options| options.balancer_time = Duration::from_secs(2));
        }
        let (id, active) = (&probe.bed.id, json!({"provisioning_status": "ACTIVE"}));
        let subnet = probe.session.id_of("network/subnets", "storage-v4").await;
        let balancer = json!({"loadbalancer": {"name": id, "vip_subnet_id": subnet}});
        let balancer = probe
            .make("load-balancer/loadbalancers", 201, balancer)
            .await;
        let balancer = format!("load-balancer/loadbalancers/{}", balancer.text("/id"));
        let idle = async || probe.becomes(&balancer, active.clone()).await;
        idle().await;
        let pool = json!({"name": id, "loadbalancer_id": id_in(&balancer), "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"});
        let pool = probe
            .make("load-balancer/pools", 201, json!({"pool": pool}))
            .await;
        probe.shows(&idle().await, json!({"pools": [{"id": pool["id"]}]}));
        let found = probe.get(&format!("load-balancer/pools?name={id}")).await;
        probe.shows(
            &found,
            json!({"pools": [{"loadbalancers": [{"id": id_in(&balancer)}], "members": []}]}),
        );
        probe.shows(
            &probe.get(&format!("{balancer}/stats")).await,
            json!({"stats": {"active_connections": 0}}),
        );

        let members = format!("load-balancer/pools/{}/members", pool.text("/id"));
        let post = format!("POST {members}");
        let asked = json!({"name": "one", "address": "10.1.0.9", "protocol_port": 80, "weight": 5, "subnet_id": subnet, "tags": ["a/b:c"]});
        let body = |fields| json!({"member": merged(&asked, fields)});
        let member = probe.make(&members, 201, body(json!({}))).await;
        probe
            .ask(
                &post,
                body(json!({})),
                409,
                "is immutable and cannot be updated",
            )
            .await;
        probe.shows(
            &member,
            merged(&asked, json!({"provisioning_status": "PENDING_CREATE"})),
        );
        probe.shows(&idle().await, active.clone());
        probe
            .ask(
                &post,
                body(json!({})),
                409,
                "Another member on this pool is already using ip",
            )
            .await;
        probe
            .ask(&post, body(json!({"weight": 257})), 400, "weight")
            .await;
        probe
            .lists(&format!("{members}?tags=a/b:c"), &["one"])
            .await;
        probe.lists(&format!("{members}?tags=other"), &[]).await;
        probe
            .lists(
                &format!("{members}?address=10.1.0.9&protocol_port=80"),
                &["one"],
            )
            .await;
        probe
            .send(&format!("GET {members}?colour=red"), 400, "")
            .await;

        let path = format!("{members}/{}", member.text("/id"));
        let (put, change) = (
            format!("PUT {path}"),
            |fields: Value| json!({"member": fields}),
        );
        probe
            .ask(&put, change(json!({"address": "10.1.0.8"})), 400, "address")
            .await;
        probe
            .ask(&put, change(json!({"weight": 0})), 200, "PENDING_UPDATE")
            .await;
        idle().await;
        probe.shows(
            &probe.get(&path).await["member"],
            merged(&active, json!({"weight": 0})),
        );
        probe.remove(&path, 204).await;
        idle().await;
        probe
            .send(&format!("DELETE {balancer}?cascade=true"), 204, "")
            .await;
        probe.vanishes(&balancer).await;
    });
}
