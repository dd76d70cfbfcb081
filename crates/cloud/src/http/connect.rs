//! Builds the underlying HTTP client.

use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, Identity, redirect};
use secrecy::{ExposeSecret, SecretSlice};
use url::{Host, Url};

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below Apache's default keep-alive of 5 s. A write that races the server's closing of an idle
/// connection has an unknown outcome, which costs a whole settling time.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Whom to trust, and who to be.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// PEM certificates that are trusted besides the system's.
    pub extra_ca: Vec<u8>,
    /// Accept any server certificate.
    pub insecure: bool,
    /// A client certificate and its key, as PEM.
    pub identity: Option<SecretSlice<u8>>,
}

pub(super) fn build(entry: &Url, tls: &Tls, timeout: Duration) -> Result<reqwest::Client> {
    // Fails only if a provider is installed already.
    #[expect(deprecated, reason = "the other provider needs a large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let roots = roots(tls)?;
    let identity = identity(tls)?;
    let builder = || {
        let mut builder = ClientBuilder::new()
            .user_agent(concat!("machinewright/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(reqwest::retry::never())
            .timeout(timeout)
            .connect_timeout(CONNECT_TIMEOUT.min(timeout / 2))
            .pool_idle_timeout(IDLE_TIMEOUT)
            .tls_danger_accept_invalid_certs(tls.insecure);
        if let Some(identity) = &identity {
            builder = builder.identity(identity.clone());
        }
        if is_loopback(entry) {
            builder = builder.no_proxy();
        }
        builder
    };
    builder()
        .tls_certs_merge(roots.clone())
        .build()
        // A system without a CA bundle can still reach a cloud that needs none.
        .or_else(|_| builder().tls_certs_only(roots).build())
        .map_err(|error| Error::waiting(format!("cannot set up TLS: {}", root_cause(&error))))
}

fn roots(tls: &Tls) -> Result<Vec<Certificate>> {
    if tls.insecure || tls.extra_ca.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    Certificate::from_pem_bundle(without_bom(&tls.extra_ca))
        .ok()
        .filter(|roots| !roots.is_empty())
        .ok_or_else(|| {
            Error::waiting(
                "the CA bundle holds no readable certificate; \
                 it must be PEM text with BEGIN CERTIFICATE blocks",
            )
        })
}

fn identity(tls: &Tls) -> Result<Option<Identity>> {
    let pem = tls.identity.as_ref();
    pem.map(|pem| Identity::from_pem(without_bom(pem.expose_secret())))
        .transpose()
        .map_err(|_| {
            Error::waiting("the client certificate and its key must both be unencrypted PEM text")
        })
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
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
