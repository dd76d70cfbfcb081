//! Builds the underlying HTTP client.

use std::time::Duration;

use reqwest::{ClientBuilder, redirect};
use url::{Host, Url};

use super::Tls;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below Apache's default keep-alive of 5 s. A write that races the server's closing of an idle
/// connection has an unknown outcome, which costs a whole settling time.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) fn build(entry: &Url, tls: &Tls, timeout: Duration) -> Result<reqwest::Client> {
    let mut builder = ClientBuilder::new()
        .user_agent(concat!("machinewright/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(reqwest::retry::never())
        .timeout(timeout)
        .connect_timeout(CONNECT_TIMEOUT.min(timeout / 2))
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tls_backend_preconfigured(tls.config()?);
    if is_loopback(entry) {
        builder = builder.no_proxy();
    }
    let client = builder.build();
    client.map_err(|error| Error::transient(format!("cannot set up HTTP: {}", root_cause(&error))))
}

/// A proxy's loopback is not ours, so the proxy variables cannot be meant for such a cloud.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The innermost error, which is the telling one and never holds the URL's query.
pub(super) fn root_cause(error: &reqwest::Error) -> String {
    std::iter::successors(std::error::Error::source(error), |cause| cause.source())
        .last()
        .map_or_else(|| "the request failed".to_owned(), ToString::to_string)
}
