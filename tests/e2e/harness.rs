//! The testbed itself: every other test trusts its guests, its proxy and its audit.

use std::time::Duration;

use testbed::{Bed, Call, Guest, Json, Kind, Method, Refusal, State, Value, json};

use crate::scenario;

on_every_cloud!(guests_follow_their_servers);

async fn guests_follow_their_servers(bed: &Bed) {
    let name = bed.name("guest");
    let id = bed.cloud.launch(&name).await;
    let node = bed.cluster.object(Kind::NODE, &name);
    node.condition("Ready", "True").await;

    let pod = bed.pod("app", &name).await;
    pod.until("runs", |pod| pod.phase() == "Running").await;
    pod.remove().await;

    bed.guests.set(&name, Guest::NotReady);
    node.condition("Ready", "False").await;
    bed.cloud.stop(&id).await;
    node.condition("Ready", "Unknown").await;
}

/// Stands in for an operator: it logs in, and talks to Nova through the proxy.
struct Client {
    nova: String,
    token: String,
}

impl Client {
    async fn log_in(bed: &Bed) -> Self {
        let auth = &bed.openstack().clouds_yaml()["clouds"]["appcred"]["auth"];
        let identity = json!({
            "methods": ["application_credential"],
            "application_credential": {
                "id": auth["application_credential_id"],
                "secret": auth["application_credential_secret"],
            },
        });
        let login = testbed::http_client().post(format!("{}/auth/tokens", auth.text("/auth_url")));
        let login = login.json(&json!({"auth": {"identity": identity}}));
        let reply = login.send().await.unwrap();
        let token = reply.headers()["x-subject-token"].to_str().unwrap().into();
        let body: Value = reply.json().await.unwrap();
        let mut catalog = body.items("/token/catalog").iter();
        let nova = catalog.find(|service| service["type"] == "compute");
        let nova = nova.unwrap().text("/endpoints/0/url").into();
        Self { nova, token }
    }

    async fn send(&self, method: Method, path: &str) -> Option<(u16, Value)> {
        let request = testbed::http_client().request(method, format!("{}/{path}", self.nova));
        let reply = request
            .header("x-auth-token", &self.token)
            .send()
            .await
            .ok()?;
        Some((
            reply.status().as_u16(),
            reply.json().await.unwrap_or_default(),
        ))
    }
}

#[test]
fn sim_the_proxy_injects_each_fault() {
    scenario().without_operator().run(async |bed| {
        let client = Client::log_in(bed).await;
        let list = async || client.send(Method::GET, "servers").await;
        let next = || bed.proxy.on(Call::ListServers).once();

        next().refuse(Refusal::new(429).body(json!("slow down")));
        assert_eq!(list().await, Some((429, json!("slow down"))));
        next().refuse_after(503);
        assert_eq!(list().await.unwrap().0, 503);
        next().lose_request();
        assert_eq!(list().await, None);
        next().lose_reply();
        assert_eq!(list().await, None);
        next().garble();
        assert_eq!(list().await, Some((200, Value::Null)));
        next().skip(1).edit(|reply| *reply = json!("edited"));
        assert_eq!(list().await, Some((200, json!({"servers": []}))));
        assert_eq!(list().await, Some((200, json!("edited"))));

        let forwarded = || {
            let requests = bed.proxy.requests(Call::ListServers);
            requests.iter().map(|r| r.forwarded).collect::<Vec<_>>()
        };
        assert_eq!(forwarded(), [false, true, false, true, true, true, true]);

        let held = next().hold_request();
        tokio::select! {
            reply = list() => panic!("a held request was answered: {reply:?}"),
            () = held.hit(1) => assert!(!forwarded()[7]),
        }
        held.lift();
        testbed::until("the request arrives late", async || forwarded()[7]).await;
    });
}

#[test]
fn sim_the_proxy_adds_boot_time() {
    scenario().without_operator().run(async |bed| {
        let client = Client::log_in(bed).await;
        bed.proxy.boot_time(Duration::MAX);
        let id = bed.cloud.launch(&bed.name("slow")).await;
        bed.server_reaches(&id, State::Running).await;
        let read = async || client.send(Method::GET, &format!("servers/{id}")).await;

        assert_eq!(read().await.unwrap().1["server"]["status"], "BUILD");
        bed.proxy.boot_time(Duration::ZERO);
        assert_eq!(read().await.unwrap().1["server"]["status"], "ACTIVE");
    });
}

#[test]
#[should_panic = "the audit failed"]
fn sim_a_broken_promise_fails_the_scenario() {
    scenario().without_operator().run(async |bed| {
        let client = Client::log_in(bed).await;
        let machine = bed.machine("worker").await;
        let uid = machine.get().await.text("/metadata/uid").to_owned();
        let stranger = bed.stranger(&bed.name("stranger")).await;
        bed.keep_secret("hunter2");
        assert_eq!(bed.violations().await, [""; 0]);

        for (name, uid) in [("twin", &*uid), ("twin", &uid), ("leak", "dead")] {
            let mark = format!("machinewright:installation:{}:{uid}", bed.namespace());
            let server = json!({"name": name, "metadata": {"machinewright-mark": mark}});
            bed.openstack().launch(server).await;
        }
        let path = format!("servers/{}", stranger.id);
        client.send(Method::DELETE, &path).await;
        machine
            .patch_status(json!({"errorMessage": "hunter2"}))
            .await;

        let expected = [
            "has 2 servers",
            "has no Machine",
            "neither made nor was handed",
            "the foreign",
            "a secret shows in a status",
        ];
        testbed::until("the audit finds each violation", async || {
            let found = bed.violations().await;
            found.len() == 5 && found.iter().zip(expected).all(|(a, b)| a.contains(b))
        })
        .await;
    });
}
