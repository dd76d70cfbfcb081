//! Credentials from a Secret that holds a `clouds.yaml`.
//!
//! `entry` finds one cloud's settings, and `auth` makes a Keystone login of them. Neither reads a
//! file or the environment, since whoever writes a Secret must not get at the operator's own. The
//! command line has [`local`] copy those into the shape of a Secret first.
//!
//! Every error is of class `Waiting`, since a Secret can be mended, and none repeats a value.

mod auth;
mod entry;
pub mod local;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use cloud::http::Tls;
use cloud::{Error, Result};
use itertools::Itertools;
use ring::digest;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::client::Service;
pub(crate) use auth::Proof;
use entry::Entry;

/// The keys and values of a Secret.
pub type SecretData = BTreeMap<String, Vec<u8>>;

const CLOUDS: &str = "clouds.yaml";
const SECURE: &str = "secure.yaml";
const PUBLIC: &str = "clouds-public.yaml";

/// Equal for credentials that can share a token and connections.
pub(crate) type Fingerprint = Vec<u8>;

/// Everything needed to log in to one cloud. `Debug` shows no secret.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub(crate) identity_url: Url,
    pub(crate) proof: Proof,
    /// The password, token or application secret in `proof`.
    pub(crate) secret: SecretString,
    pub(crate) region: Option<String>,
    pub(crate) interface: &'static str,
    /// Used in place of the catalog's.
    pub(crate) endpoints: BTreeMap<Service, Url>,
    pub(crate) tls: Tls,
}

impl Credentials {
    /// `fallback_ca` is the cluster's CA bundle, trusted if the Secret brings none.
    pub fn from_secret(
        data: &SecretData,
        cloud_name: &str,
        fallback_ca: Option<&[u8]>,
    ) -> Result<Self> {
        let entry = Entry::find(data, cloud_name)?;
        let credentials = Self::from_entry(&entry, data, fallback_ca);
        credentials.map_err(|error| error.context(format!("{CLOUDS}: cloud {cloud_name:?}")))
    }

    fn from_entry(entry: &Entry, data: &SecretData, fallback_ca: Option<&[u8]>) -> Result<Self> {
        let identity_url = identity_url(entry)?;
        let (proof, secret) = auth::proof(entry)?;
        Ok(Self {
            identity_url,
            proof,
            secret,
            region: entry.text("region_name")?.map(str::to_owned),
            interface: interface(entry)?,
            endpoints: endpoint_overrides(entry)?,
            tls: tls(entry, data, fallback_ca)?,
        })
    }

    /// The region as the file names it.
    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let place = (self.identity_url.as_str(), &self.region, self.interface);
        let settings = format!("{place:?} {:?} {}", self.endpoints, self.tls.insecure);
        let proof = match &self.proof {
            Proof::Exchange(body) => body,
            Proof::ScopedToken => &self.secret,
        };
        let identity = self
            .tls
            .identity
            .as_ref()
            .map_or(&[][..], |pem| pem.expose_secret());
        let mut hash = digest::Context::new(&digest::SHA256);
        for part in [
            settings.as_bytes(),
            proof.expose_secret().as_bytes(),
            &self.tls.extra_ca,
            identity,
        ] {
            hash.update(&part.len().to_be_bytes());
            hash.update(part);
        }
        hash.finish().as_ref().to_vec()
    }
}

/// Keystone's v3 root, however `auth_url` is written.
fn identity_url(entry: &Entry) -> Result<Url> {
    let Some(mut url) = web_url(entry, "auth.auth_url")? else {
        return Err(Error::waiting(match entry.profile()? {
            Some(profile) => format!(
                "auth.auth_url is missing, and profile {profile:?} is not in {PUBLIC}; \
                 vendor profiles are neither built in nor downloaded"
            ),
            None => "auth.auth_url is missing".to_owned(),
        }));
    };
    let mut path = url
        .path()
        .split('/')
        .filter(|part| !part.is_empty())
        .collect_vec();
    if let Some(root) = path.strip_suffix(&["auth", "tokens"]) {
        path = root.to_vec();
    }
    match path.pop_if(|last| ["v2", "v2.0", "v3", "v3.0"].contains(last)) {
        Some("v2" | "v2.0") => Err(Error::waiting(
            "auth.auth_url names identity v2, which Keystone dropped in 2018 and which has no \
             domains or application credentials; end the URL in /v3 and set auth.user_domain_name",
        )),
        _ => {
            path.push("v3");
            let path = path.join("/");
            url.set_path(&path);
            Ok(url)
        }
    }
}

fn web_url(entry: &Entry, key: &str) -> Result<Option<Url>> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password()) == ("", None)
            && (url.query(), url.fragment()) == (None, None)
    };
    let parse = |text| {
        Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
            Error::waiting(format!(
                "{key} must be a URL that begins with https:// or http://, without user or query"
            ))
        })
    };
    entry.text(key)?.map(parse).transpose()
}

fn interface(entry: &Entry) -> Result<&'static str> {
    let written = entry.text("endpoint_type")?.or(entry.text("interface")?);
    let written = written.unwrap_or_default().trim().to_lowercase();
    Ok(match written.trim_end_matches("url") {
        "internal" => "internal",
        "admin" => "admin",
        _ => "public",
    })
}

fn endpoint_overrides(entry: &Entry) -> Result<BTreeMap<Service, Url>> {
    let mut endpoints = BTreeMap::new();
    for service in Service::ALL {
        for kind in service.types() {
            let key = format!("{}_endpoint_override", kind.replace('-', "_"));
            endpoints.extend(web_url(entry, &key)?.map(|url| (service, url)));
        }
    }
    Ok(endpoints)
}

fn tls(entry: &Entry, data: &SecretData, fallback_ca: Option<&[u8]>) -> Result<Tls> {
    let identity = match (pem(entry, data, "cert")?, pem(entry, data, "key")?) {
        (Some(cert), key) if !cert.is_empty() => {
            Some([cert, key.unwrap_or_default()].join(&b'\n').into())
        }
        _ => None,
    };
    Ok(Tls {
        extra_ca: pem(entry, data, "cacert")?
            .or(fallback_ca)
            .unwrap_or_default()
            .to_vec(),
        insecure: !entry.verifies()?,
        identity,
    })
}

/// The Secret's key of this name; else the setting, if it is PEM itself; else the Secret's key
/// that has the name of the file it points to.
fn pem<'a>(entry: &'a Entry, data: &'a SecretData, key: &str) -> Result<Option<&'a [u8]>> {
    let setting = entry.text(key)?.unwrap_or_default();
    let inline = is_pem(setting).then_some(setting.as_bytes());
    let stored = |name: &str| data.get(name).map(Vec::as_slice);
    Ok(stored(key)
        .or(inline)
        .or_else(|| stored(setting.rsplit('/').next()?)))
}

fn is_pem(setting: &str) -> bool {
    setting.contains("-----BEGIN ")
}
