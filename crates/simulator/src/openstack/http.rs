//! Requests, replies and refusals, as the services see them.

use axum::http::{HeaderMap, Method};
use serde_json::{Value, json};
use url::form_urlencoded;

use super::document::{Document, same_text};
use super::keystone::Caller;

pub(super) type Answer<T = Reply> = Result<T, Refusal>;

pub(super) struct Request {
    pub method: Method,
    /// Scheme, host and port, as the caller reached them.
    pub origin: String,
    /// The service's root URL.
    pub root: String,
    /// The path below the root.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Value,
    pub caller: Caller,
    /// The minor part of the microversion.
    pub version: u32,
}

impl Request {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Of a repeated key, the last counts.
    pub(super) fn parameter<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.parameters(key).last()
    }

    pub(super) fn parameters<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.query
            .iter()
            .filter(move |(name, _)| name == key)
            .map(|(_, value)| value.as_str())
    }

    /// The keys of the query that say what to list, rather than how.
    pub(super) fn filters(&self) -> impl Iterator<Item = &str> {
        const PRESENTATION: [&str; 8] = [
            "limit",
            "marker",
            "fields",
            "sort",
            "sort_key",
            "sort_dir",
            "page_reverse",
            "all_tenants",
        ];
        self.query
            .iter()
            .map(|(key, _)| key.as_str())
            .filter(|key| !PRESENTATION.contains(key))
    }

    /// The object that the body wraps in `key`.
    pub(super) fn payload(&self, key: &str) -> Answer<&Value> {
        let missing = || Refusal::invalid(format!("'{key}' is a required property"));
        Some(self.body.at(key))
            .filter(|payload| payload.is_object())
            .ok_or_else(missing)
    }

    /// Applies `tags`, `tags-any`, `not-tags` and `not-tags-any`.
    pub(super) fn selects_tags(&self, tags: &[impl AsRef<str>]) -> bool {
        let has = |wanted: &str| tags.iter().any(|tag| same_text(tag.as_ref(), wanted));
        let all = |key| self.parameter(key).map(|list| list.split(',').all(has));
        let any = |key| self.parameter(key).map(|list| list.split(',').any(has));
        all("tags") != Some(false)
            && any("tags-any") != Some(false)
            && all("not-tags") != Some(true)
            && any("not-tags-any") != Some(true)
    }

    /// Cuts a page from the documents that follow the marker.
    pub(super) fn page(&self, documents: impl Iterator<Item = Value>, longest: usize) -> Page {
        let asked = self.parameter("limit").and_then(|limit| limit.parse().ok());
        let size = longest.min(asked.unwrap_or(usize::MAX));
        let items: Vec<_> = documents.take(size).collect();
        // A full page has a successor even when nothing follows.
        let next = items.last().filter(|_| items.len() == size).map(|last| {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(self.query.iter().filter(|(key, _)| key != "marker"))
                .append_pair("marker", last.text("id"))
                .finish();
            format!("{}?{query}", self.path)
        });
        Page { items, next }
    }

    /// Whether `id` belongs on a page of a list that is ordered by ID.
    pub(super) fn is_past_marker(&self, id: &str) -> bool {
        self.parameter("marker").is_none_or(|marker| id > marker)
    }
}

pub(super) struct Page {
    pub items: Vec<Value>,
    /// Path and query of the next page, below the service's root.
    pub next: Option<String>,
}

impl Page {
    /// `{"things": [...], "things_links": [...]}`
    pub(super) fn reply(self, plural: &str, request: &Request) -> Answer {
        let mut body = json!({});
        body.set(plural, self.items);
        if let Some(next) = self.next {
            let link = json!({"rel": "next", "href": format!("{}{next}", request.root)});
            body.set(&format!("{plural}_links"), vec![link]);
        }
        reply(200, body)
    }
}

pub(super) struct Reply {
    pub status: u16,
    /// Null for none.
    pub body: Value,
    pub headers: Vec<(&'static str, String)>,
}

pub(super) fn reply(status: u16, body: Value) -> Answer {
    Ok(Reply {
        status,
        body,
        headers: Vec::new(),
    })
}

pub(super) fn empty(status: u16) -> Answer {
    reply(status, Value::Null)
}

/// An error, before its service gives it a shape.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    /// The exception's name, which only Neutron shows.
    pub kind: &'static str,
    pub message: String,
}

impl Refusal {
    pub(super) const NO_ROUTE: &str = "HTTPNotFound";

    pub(super) fn new(status: u16, message: impl Into<String>) -> Self {
        Self::named(status, "", message)
    }

    pub(super) fn named(status: u16, kind: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            kind,
            message: message.into(),
        }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::named(400, "HTTPBadRequest", message)
    }

    pub(super) fn no_route() -> Self {
        Self::named(404, Self::NO_ROUTE, "The resource could not be found.")
    }

    pub(super) fn unauthorized() -> Self {
        Self::new(401, "The request you have made requires authentication.")
    }
}

/// Returns the refusal unless the condition holds.
macro_rules! require {
    ($condition:expr, $status:literal, $kind:ident, $($message:tt)+) => {
        $crate::openstack::http::require!($condition, $crate::openstack::http::Refusal::named($status, stringify!($kind), format!($($message)+)))
    };
    ($condition:expr, $status:literal, $($message:tt)+) => {
        $crate::openstack::http::require!($condition, $crate::openstack::http::Refusal::new($status, format!($($message)+)))
    };
    ($condition:expr, $refusal:expr) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($refusal);
        }
    }};
}
pub(super) use require;
