//! Agrees on a microversion with Nova, once for a set of credentials.

use std::fmt;

use cloud::{Class, Error, Result};
use http::Method;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::call::Call;
use super::{Service, Session, code};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Microversion(pub(super) u16, pub(super) u16);

/// Lists flavors with their extra specs. Later versions bring nothing that is used here.
const PREFERRED: Microversion = Microversion(2, 61);
/// For clouds that hide their version document.
const ASSUMED: Microversion = Microversion(2, 60);
const OLDEST: Microversion = Microversion(2, 1);

impl Microversion {
    fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once('.')?;
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }

    pub(super) fn require(self, needed: Self, feature: &str) -> Result<()> {
        if self >= needed {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{feature} needs compute API version {needed}, but this cloud offers at most {self}"
        )))
    }
}

impl fmt::Display for Microversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[derive(Default)]
pub(super) struct Negotiation(OnceCell<Microversion>);

impl Negotiation {
    pub(super) async fn get(&self, session: &Session) -> Result<Microversion> {
        if let Some(version) = self.0.get() {
            return Ok(*version);
        }
        // The cache has callers share a failure, where the cell would try for each in turn.
        let version = session.cached("compute version", discover).await?;
        Ok(*self.0.get_or_init(async || version).await)
    }
}

async fn discover(session: Session) -> Result<Microversion> {
    let call = Call::new(&session, Service::Compute, "get_version", Method::GET, &[]);
    match call.whole::<Value>().await {
        Ok(document) => Ok(choose(&document)),
        Err(error) if is_hidden(&error) => Ok(ASSUMED),
        Err(error) => Err(error),
    }
}

fn choose(document: &Value) -> Microversion {
    match document.pointer("/version/version").and_then(Value::as_str) {
        // The legacy API leaves it empty.
        Some(newest) => Microversion::parse(newest).unwrap_or(OLDEST).min(PREFERRED),
        None => ASSUMED,
    }
}

fn is_hidden(error: &Error) -> bool {
    error.class == Class::Invalid
        || [code::FORBIDDEN, code::WRONG_PATH]
            .iter()
            .any(|code| error.has_code(code))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_version_document_yields_a_version() {
        let newest = |version| json!({"version": {"version": version}});
        let cases = [
            (newest("2.100"), "2.61"),
            (newest("2.9"), "2.9"),
            (newest(""), "2.1"),
            (json!({"versions": []}), "2.60"),
        ];
        for (document, chosen) in cases {
            assert_eq!(choose(&document).to_string(), chosen);
        }
    }
}
