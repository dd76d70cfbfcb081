//! Holds the simulator and real OpenStack to the same answers: `make test` runs these cases on
//! the one, `make test-openstack` on the other. Where the releases differ, a case states both
//! answers.
//!
//! The real cloud is slow, so each case asks many questions, and reports all differences at once.

mod cinder;
mod edits;
mod flavors;
mod glance;
mod keystone;
mod neutron;
mod nova;
mod octavia;
mod ports;
mod project;
mod quota;
mod rebuild;

use std::cell::RefCell;
use std::panic::Location;

use testbed::{Bed, Json, Release, Session, Value, eventually, http_client, json, merge};

/// An ID that nothing has.
const NOTHING: &str = "00000000-0000-4000-8000-000000000000";

fn conform(case: impl AsyncFnOnce(&Probe)) {
    crate::scenario().without_operator().run(async |bed| {
        let differences = RefCell::default();
        let probe = Probe {
            bed,
            release: Release::of_run(),
            session: Session::clone(bed.openstack()),
            headers: Vec::new(),
            differences: &differences,
        };
        case(&probe).await;
        let differences = differences.take();
        assert!(
            differences.is_empty(),
            "{} answers differ",
            differences.len()
        );
    });
}

/// Asks the cloud, and notes each answer that is not the expected one.
#[derive(Clone)]
struct Probe<'a> {
    bed: &'a Bed,
    release: Release,
    session: Session,
    headers: Vec<(&'static str, String)>,
    differences: &'a RefCell<Vec<String>>,
}

struct Answer {
    body: Value,
    token: String,
}

impl Probe<'_> {
    /// What this cloud's release answers.
    fn by_release<T>(&self, zed: T, current: T) -> T {
        match self.release {
            Release::Zed => zed,
            Release::Current => current,
        }
    }

    fn with(&self, header: &'static str, value: &str) -> Self {
        let mut probe = self.clone();
        probe.headers.push((header, value.to_owned()));
        probe
    }

    /// At a microversion such as `compute 2.69`, instead of `compute 2.60`.
    fn at(&self, version: &str) -> Self {
        self.with("openstack-api-version", version)
    }

    async fn logged_in(&self, auth: Value) -> Self {
        Self {
            session: Session::open(move || auth.clone()).await,
            ..self.clone()
        }
    }

    /// Sends `METHOD SERVICE/PATH`, and expects the status and, somewhere in the body, the text.
    async fn ask(&self, line: &str, body: Value, status: u16, text: &str) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let mut headers = std::collections::BTreeMap::from([
            ("accept", "application/json".to_owned()),
            ("x-openstack-nova-api-version", "2.60".to_owned()),
            ("x-auth-token", self.session.token()),
        ]);
        headers.extend(self.headers.clone());
        let mut request = http_client().request(method.parse().unwrap(), self.session.url(path));
        for (name, value) in headers.iter().filter(|(_, value)| !value.is_empty()) {
            request = request.header(*name, value);
        }
        if !body.is_null() {
            request = request.json(&body);
        }
        let reply = request.send().await.unwrap();
        let header = |name| {
            reply
                .headers()
                .get(name)
                .map_or("", |value| value.to_str().unwrap())
        };
        // The cursor of `changes-since` comes from the date. The current release runs under uWSGI,
        // which sends none.
        let needs_date = path.starts_with("compute/servers") && self.release == Release::Zed;
        let dated = header("date").ends_with("GMT") || !needs_date;
        let labelled = dated && header("x-openstack-request-id").starts_with("req-");
        let (found, token) = (
            reply.status().as_u16(),
            header("x-subject-token").to_owned(),
        );
        let raw = reply.text().await.unwrap();
        let body: Value = serde_json::from_str(&raw).unwrap_or_else(|_| raw.into());
        let shown = body.to_string();
        if found != status || !shown.contains(text) {
            self.differs(format!(
                "{line:.150}: expected {status} {text:?}, got {found} {shown:.400}"
            ));
        } else if !labelled && found < 300 && path != "compute/" {
            self.differs(format!("{line}: no request ID or date"));
        }
        Answer { body, token }
    }

    async fn get(&self, path: &str) -> Value {
        self.ask(&format!("GET {path}"), Value::Null, 200, "")
            .await
            .body
    }

    /// A request without a body.
    async fn send(&self, line: &str, status: u16, text: &str) -> Value {
        self.ask(line, Value::Null, status, text).await.body
    }

    /// Makes a resource, and returns it without its wrapper.
    async fn make(&self, path: &str, status: u16, body: Value) -> Value {
        let reply = self
            .ask(&format!("POST {path}"), body, status, "")
            .await
            .body;
        unwrapped(&reply)
    }

    /// Expects the names that a list gives, in any order.
    async fn lists(&self, path: &str, expected: &[&str]) {
        let page = self.get(path).await;
        let fields = page.as_object().into_iter().flatten();
        let items = fields
            .filter(|(key, _)| !key.ends_with("links"))
            .flat_map(|(_, it)| it.items(""));
        let mut names: Vec<_> = items.map(|item| item.text("/name")).collect();
        let mut expected = expected.to_vec();
        names.sort_unstable();
        expected.sort_unstable();
        if names != expected {
            self.differs(format!("GET {path}: expected {expected:?}, got {names:?}"));
        }
    }

    /// Waits until a resource has all of `fields`, and returns it.
    async fn becomes(&self, path: &str, fields: Value) -> Value {
        eventually(&format!("{path} has {fields}"), async || {
            let resource = unwrapped(&self.session.get(path).await);
            includes(&resource, &fields).then_some(resource)
        })
        .await
    }

    async fn vanishes(&self, path: &str) {
        testbed::until(&format!("{path} is gone"), async || {
            self.session
                .send(testbed::Method::GET, path, Value::Null)
                .await
                .0
                == 404
        })
        .await;
    }

    #[track_caller]
    fn shows(&self, actual: &Value, fields: Value) {
        if !includes(actual, &fields) {
            let (place, actual) = (Location::caller(), actual.to_string());
            self.differs(format!("{place}: expected {fields}, got {actual:.2500}"));
        }
    }

    fn differs(&self, difference: String) {
        eprintln!("DIFFERS {difference}");
        self.differences.borrow_mut().push(difference);
    }

    async fn port(&self, name: &str, network: &str, fields: Value) -> Value {
        let network = self
            .bed
            .openstack()
            .id_of("network/networks", network)
            .await;
        let port = merged(
            &json!({"name": self.bed.name(name), "network_id": network}),
            fields,
        );
        self.make("network/ports", 201, json!({"port": port})).await
    }

    /// A request for a small server without a network.
    async fn server_request(&self, name: &str) -> Value {
        json!({
            "name": self.bed.name(name),
            "flavorRef": self.session.id_of("compute/flavors", "m1.small").await,
            "imageRef": self.session.id_of("image/images", "ubuntu").await,
            "networks": "none",
        })
    }

    /// Returns the path of a new server.
    async fn launch(&self, name: &str, fields: Value) -> String {
        let server = merged(&self.server_request(name).await, fields);
        let made = self
            .make("compute/servers", 202, json!({"server": server}))
            .await;
        format!("compute/servers/{}", made.text("/id"))
    }

    /// Returns the path of a new volume of 1 GiB, once it is available.
    async fn volume(&self, name: &str, fields: Value) -> String {
        let volume = merged(&json!({"name": self.bed.name(name), "size": 1}), fields);
        let made = self
            .make("volumev3/volumes", 202, json!({"volume": volume}))
            .await;
        self.shows(&made, json!({"status": "creating", "bootable": "false"}));
        let path = format!("volumev3/volumes/{}", made.text("/id"));
        self.becomes(&path, json!({"status": "available"})).await;
        path
    }

    async fn remove(&self, path: &str, status: u16) {
        self.send(&format!("DELETE {path}"), status, "").await;
        self.vanishes(path).await;
    }
}

fn merged(base: &Value, fields: Value) -> Value {
    let mut merged = base.clone();
    merge(&mut merged, fields);
    merged
}

fn unwrapped(reply: &Value) -> Value {
    let inner = reply.as_object().and_then(|fields| fields.values().next());
    inner.cloned().unwrap_or_default()
}

fn id_in(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// Objects may have more keys than expected. Arrays have the expected items, in any order.
fn includes(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(key, value)| includes(&actual[key], value)),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len()
                && wanted
                    .iter()
                    .all(|one| items.iter().any(|item| includes(item, one)))
        }
        _ => actual == expected,
    }
}

/// Boots the request's image from a local disk, with one more device.
fn with_device(server: &Value, device: Value) -> Value {
    let image = json!({"source_type": "image", "destination_type": "local", "uuid": server["imageRef"], "boot_index": 0});
    json!({"block_device_mapping_v2": [image, device]})
}

/// An entry of `block_device_mapping_v2`.
fn mapping(volume: &str, boot_index: i32, deleted_with_server: bool) -> Value {
    json!({
        "source_type": "volume",
        "destination_type": "volume",
        "uuid": id_in(volume),
        "boot_index": boot_index,
        "delete_on_termination": deleted_with_server,
    })
}
