//! What the lab cannot show. The rest is held to real OpenStack in `tests/e2e/conformance`.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Flavor, Image, OpenStack, Options};

struct Client {
    simulator: OpenStack,
    http: reqwest::Client,
    token: String,
    server: Value,
}

impl Client {
    /// On a cloud where nothing takes time.
    async fn of(user: &str) -> Self {
        #[expect(deprecated, reason = "the other provider needs a large C build")]
        rustls::crypto::ring::default_provider()
            .install_default()
            .ok();
        let options = Options {
            boot_time: Duration::ZERO,
            delete_time: Duration::ZERO,
            ..Options::default()
        };
        let simulator = OpenStack::start(options).await.unwrap();
        let server = json!({
            "name": "worker",
            "flavorRef": simulator.add_flavor(Flavor::named("flavor")),
            "imageRef": simulator.add_image(Image::named("image")),
            "networks": [{"uuid": simulator.add_network(user, json!({})).unwrap()}],
        });
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let mut client = Self {
            simulator,
            http,
            token: String::new(),
            server,
        };
        let named = json!({"name": user, "domain": {"id": "default"}});
        client.log_in(user, json!({"project": named})).await;
        client
    }

    async fn log_in(&mut self, user: &str, scope: Value) {
        self.simulator.set_password(user, "new").unwrap();
        let user = json!({"name": user, "password": "new", "domain": {"id": "default"}});
        let identity = json!({"methods": ["password"], "password": {"user": user}});
        let login = self
            .http
            .post(format!("{}/auth/tokens", self.simulator.auth_url()));
        let reply = login
            .json(&json!({"auth": {"identity": identity, "scope": scope}}))
            .send()
            .await
            .unwrap();
        self.token = reply.headers()["x-subject-token"]
            .to_str()
            .unwrap()
            .to_owned();
    }

    async fn nova(&self, version: &str, method: Method, path: &str, body: Value) -> (u16, Value) {
        let request = self.http.request(
            method,
            format!("{}/compute/v2.1/{path}", self.simulator.url()),
        );
        let request = request.header("x-auth-token", &self.token).json(&body);
        let reply = request
            .header("x-openstack-nova-api-version", version)
            .send()
            .await
            .unwrap();
        (
            reply.status().as_u16(),
            reply.json().await.unwrap_or_default(),
        )
    }

    async fn get(&self, path: &str) -> (u16, Value) {
        self.nova("2.60", Method::GET, path, Value::Null).await
    }

    async fn create(&self) -> String {
        let (_, reply) = self
            .nova(
                "2.60",
                Method::POST,
                "servers",
                json!({"server": self.server}),
            )
            .await;
        reply["server"]["id"].as_str().unwrap().to_owned()
    }

    async fn server(&self, id: &str) -> Value {
        self.get(&format!("servers/{id}")).await.1["server"].take()
    }

    /// The IDs on every page.
    async fn listed(&self) -> Vec<String> {
        let (mut ids, mut path) = (Vec::new(), "servers/detail".to_owned());
        loop {
            let (_, page) = self.get(&path).await;
            let servers = page["servers"].as_array().unwrap().iter();
            ids.extend(servers.map(|server| server["id"].as_str().unwrap().to_owned()));
            match page["servers_links"][0]["href"].as_str() {
                Some(next) => next.split_once("/v2.1/").unwrap().1.clone_into(&mut path),
                None => return ids,
            }
        }
    }
}

#[tokio::test]
async fn pages_show_every_server_once_and_the_newest_first() {
    let client = Client::of("demo").await;
    client
        .simulator
        .configure(|options| options.page_size = Some(3));
    let mut made = Vec::new();
    for _ in 0..6 {
        made.insert(0, client.create().await);
    }
    client.simulator.clear_requests();
    assert_eq!(client.listed().await, made);
    assert_eq!(
        client.simulator.requests().len(),
        3,
        "a full last page has a successor"
    );
}

#[tokio::test]
async fn an_accepted_server_can_be_in_no_list() {
    let client = Client::of("demo").await;
    client
        .simulator
        .configure(|options| options.unlisted_time = Duration::from_secs(3600));
    let id = client.create().await;
    assert_eq!(client.listed().await, [""; 0]);
    assert_eq!(client.server(&id).await["status"], "BUILD");
}

#[tokio::test]
async fn creates_that_pass_the_quota_together_all_fail() {
    let client = Client::of("tight").await;
    client.simulator.hold_builds();
    let ids = [
        client.create().await,
        client.create().await,
        client.create().await,
    ];
    client.simulator.release_builds();
    for id in ids {
        assert_eq!(client.server(&id).await["fault"]["code"], 413);
    }
}

#[tokio::test]
async fn a_cell_that_is_down_hides_its_servers() {
    let client = Client::of("demo").await;
    let (hidden, other) = (client.create().await, client.create().await);
    client.simulator.set_cell_down(&[&hidden]);
    let path = format!("servers/{hidden}");
    assert_eq!(client.listed().await, [other]);
    assert_eq!(client.get(&path).await.0, 500);
    let (_, partial) = client.nova("2.69", Method::GET, &path, Value::Null).await;
    assert_eq!(partial["server"]["status"], "UNKNOWN");
    client.simulator.set_cell_down(&[]);
    assert_eq!(client.server(&hidden).await["status"], "ACTIVE");
}

#[tokio::test]
async fn a_soft_deleted_server_stays_until_it_is_forced_out() {
    let client = Client::of("demo").await;
    client
        .simulator
        .configure(|options| options.soft_delete = true);
    let id = client.create().await;
    let path = format!("servers/{id}");
    client
        .nova("2.60", Method::DELETE, &path, Value::Null)
        .await;
    assert_eq!(client.listed().await, [""; 0]);
    assert_eq!(client.server(&id).await["status"], "SOFT_DELETED");
    client
        .nova(
            "2.60",
            Method::POST,
            &format!("{path}/action"),
            json!({"forceDelete": null}),
        )
        .await;
    assert_eq!(client.get(&path).await.0, 404);
}

#[tokio::test]
async fn a_trust_leads_to_the_trustors_project_until_tokens_expire() {
    let mut client = Client::of("demo").await;
    let id = client.create().await;
    let trust = client.simulator.add_trust("tight", "demo").unwrap();
    client
        .log_in("tight", json!({"OS-TRUST:trust": {"id": trust}}))
        .await;
    assert_eq!(client.listed().await, [id]);
    client.simulator.expire_tokens();
    assert_eq!(client.get("servers").await.0, 401);
}
