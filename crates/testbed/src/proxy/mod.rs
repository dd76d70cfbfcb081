//! Stands between the operator and a cloud, or the API server: logs every request, injects faults, adds boot time.
//!
//! Each service is mounted under a name, so a request reads `POST /compute/v2.1/servers`.

mod forward;
mod rules;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use url::form_urlencoded;

pub use self::rules::{Pattern, Refusal, Rule, When};
use crate::pki::Authority;
use crate::until;

/// What a request does, in words that fit every cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Login,
    ListServers,
    ReadServer,
    /// Any other request that changes nothing.
    Read,
    CreateServer,
    /// Makes anything but a server.
    Create,
    DeleteServer,
    /// Any other change or deletion.
    Change,
}

impl Call {
    pub fn creates(self) -> bool {
        matches!(self, Self::CreateServer | Self::Create)
    }

    pub fn writes(self) -> bool {
        self.creates() || matches!(self, Self::DeleteServer | Self::Change)
    }
}

/// What the proxy needs to know of a cloud's API.
pub(crate) trait Dialect: Send + Sync {
    fn classify(&self, line: &str) -> Call;
    /// The ID of the existing resource that a write changes.
    fn target(&self, line: &str) -> Option<String>;
    /// The body with which the cloud would give this status.
    fn error(&self, status: u16) -> Value;
    /// Points the URLs in a reply at the proxy, and hides that a server has booted.
    fn adjust_reply(&self, proxy: &Proxy, request: &Request, reply: &mut Value);
    fn adjust_url(&self, url: String) -> String {
        url
    }
    /// Whether the reply has no end, and so is passed on as it comes.
    fn streams(&self, _line: &str) -> bool {
        false
    }
    fn client(&self) -> reqwest::Client {
        crate::http_client()
    }
}

/// A parameter in the query of a [`Request::line`].
pub(crate) fn parameter(line: &str, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(line.split_once('?')?.1.as_bytes());
    Some(pairs.find(|(key, _)| key == name)?.1.into_owned())
}

#[derive(Clone, Debug)]
pub struct Request {
    pub call: Call,
    /// The method, a space, the path and the query. A form's fields count as the query.
    pub line: String,
    /// The ID of the existing resource that it is about.
    pub target: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
    /// Whether it was passed to the cloud.
    pub forwarded: bool,
    /// Whether it is the proxy's own copy of the request before.
    pub is_duplicate: bool,
    /// What the cloud answered, even if the client was told something else.
    pub reply: Option<Reply>,
    pub replied_at: Option<Instant>,
}

impl Request {
    pub fn parameter(&self, name: &str) -> Option<String> {
        parameter(&self.line, name)
    }

    /// Whether it was answered, and with an error.
    pub fn was_refused(&self) -> bool {
        (self.reply.as_ref()).is_some_and(|reply| reply.status >= 400)
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Takes the place of `body` in a reply that has no end.
    stream: Option<Arc<tokio::sync::Mutex<reqwest::Response>>>,
}

impl Reply {
    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Proxy(Arc<Shared>);

struct Shared {
    url: String,
    ca: Option<String>,
    dialect: Box<dyn Dialect>,
    http: reqwest::Client,
    mounts: Mutex<HashMap<String, String>>,
    rules: Mutex<Vec<Rule>>,
    log: Mutex<Vec<Request>>,
    boots: Mutex<Boots>,
    /// Ends the streams that are open now.
    hang_up: Mutex<CancellationToken>,
    latency: Mutex<Duration>,
    forgets_reads: AtomicBool,
}

#[derive(Default)]
struct Boots {
    time: Duration,
    counts_from_create: bool,
    /// When each server was first seen running, or `None` once it was shown to run.
    since: HashMap<String, Option<Instant>>,
}

impl Proxy {
    pub(crate) async fn start(dialect: impl Dialect + 'static, tls: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let address = listener.local_addr().expect("an address");
        let authority = tls.then(|| Authority::new("cloud"));
        let proxy = Self(Arc::new(Shared {
            url: format!("{}://{address}", if tls { "https" } else { "http" }),
            ca: authority.as_ref().map(Authority::certificate_pem),
            http: dialect.client(),
            dialect: Box::new(dialect),
            mounts: Mutex::default(),
            rules: Mutex::default(),
            log: Mutex::default(),
            boots: Mutex::default(),
            hang_up: Mutex::default(),
            latency: Mutex::default(),
            forgets_reads: AtomicBool::default(),
        }));
        tokio::spawn(forward::serve(proxy.clone(), listener, authority));
        proxy
    }

    /// Serves `upstream` under `/name`, and returns the URL that stands for it.
    pub fn mount(&self, name: &str, upstream: &str) -> String {
        let upstream = upstream.trim_end_matches('/').to_owned();
        self.0.mounts.lock().insert(name.to_owned(), upstream);
        format!("{}/{name}", self.0.url)
    }

    /// The CA that signed the proxy's certificate, as PEM, if it speaks TLS.
    pub fn ca(&self) -> Option<&str> {
        self.0.ca.as_deref()
    }

    /// Begins a fault rule. Of the rules that match a request, the oldest applies.
    pub fn on(&self, pattern: impl Into<Pattern>) -> When {
        When::new(self.clone(), pattern.into())
    }

    pub fn requests(&self, pattern: impl Into<Pattern>) -> Vec<Request> {
        let (pattern, log) = (pattern.into(), self.0.log.lock());
        log.iter().filter(|r| pattern.matches(r)).cloned().collect()
    }

    pub fn count(&self, pattern: impl Into<Pattern>) -> usize {
        let (pattern, log) = (pattern.into(), self.0.log.lock());
        log.iter().filter(|r| pattern.matches(r)).count()
    }

    /// Waits for `count` more requests of this pattern.
    pub async fn sees(&self, count: usize, pattern: impl Into<Pattern>) {
        let pattern = pattern.into();
        let wanted = self.count(pattern.clone()) + count;
        let what = format!("the cloud gets {count} more of {pattern}");
        until(&what, async || self.count(pattern.clone()) >= wanted).await;
    }

    /// Breaks the connection of every open watch.
    pub fn drop_watches(&self) {
        std::mem::take(&mut *self.0.hang_up.lock()).cancel();
    }

    /// Shows servers as booting for this much longer than they do. `Duration::MAX` holds them
    /// there, until a later call with `Duration::ZERO`.
    pub fn boot_time(&self, time: Duration) {
        self.0.boots.lock().time = time;
    }

    /// Like [`Self::boot_time`], but counted from the create, however long the real boot takes.
    pub fn boot_time_in_all(&self, time: Duration) {
        let mut boots = self.0.boots.lock();
        (boots.time, boots.counts_from_create) = (time, true);
    }

    /// Delays every request.
    pub fn latency(&self, time: Duration) {
        *self.0.latency.lock() = time;
    }

    /// Logs reads without their replies, which for a large fleet come to gigabytes.
    pub fn forget_reads(&self) {
        self.0.forgets_reads.store(true, Ordering::Relaxed);
    }

    pub(crate) fn server_created(&self, id: &str) {
        let mut boots = self.0.boots.lock();
        if boots.counts_from_create {
            boots.since.insert(id.to_owned(), Some(Instant::now()));
        }
    }

    /// Whether a server that in truth runs is still to be shown as booting.
    pub(crate) fn is_booting(&self, id: &str) -> bool {
        let Boots { time, since, .. } = &mut *self.0.boots.lock();
        let since = since.entry(id.to_owned()).or_insert(Some(Instant::now()));
        since.take_if(|since| since.elapsed() >= *time);
        since.is_some()
    }
}
