//! Finds each service's URL in Keystone's catalog.

use std::collections::BTreeMap;

use cloud::http::printable;
use cloud::{Error, Result};
use itertools::Itertools;
use serde::Deserialize;
use url::Url;

use super::{code, wire};
use crate::credentials::Credentials;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Service {
    Compute,
    Network,
    Image,
    Volume,
    Balancer,
}

impl Service {
    pub(crate) const ALL: [Self; 5] = [
        Self::Compute,
        Self::Network,
        Self::Image,
        Self::Volume,
        Self::Balancer,
    ];

    /// As in metrics and messages.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Network => "network",
            Self::Image => "image",
            Self::Volume => "volume",
            Self::Balancer => "load-balancer",
        }
    }

    /// Its types in a catalog, best first.
    pub(crate) fn types(self) -> &'static [&'static str] {
        match self {
            Self::Compute => &["compute"],
            Self::Network => &["network"],
            Self::Image => &["image"],
            Self::Volume => &["volumev3", "block-storage", "volume"],
            Self::Balancer => &["load-balancer"],
        }
    }

    /// Where resource paths begin. Catalogs differ on whether they include the API version.
    fn root(self, endpoint: &Url) -> Url {
        let versioned = wire::version_root(endpoint);
        let (version, rest): (_, &[&str]) = match self {
            Self::Compute => ("v2.1", &[]),
            Self::Network => ("v2.0", &[]),
            Self::Image => ("v2", &[]),
            Self::Volume => ("v3", &[]),
            Self::Balancer => ("v2", &["lbaas"]),
        };
        match versioned {
            Some(_) => wire::join(endpoint, rest),
            None => wire::join(&wire::join(endpoint, &[version]), rest),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct CatalogEntry {
    #[serde(rename = "type", default, deserialize_with = "wire::or_default")]
    kind: String,
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region: Option<String>,
    region_id: Option<String>,
    url: String,
}

impl Endpoint {
    fn region(&self) -> &str {
        self.region_id
            .as_ref()
            .or(self.region.as_ref())
            .map_or("", String::as_str)
    }
}

/// The endpoints of one region and interface.
pub(super) struct Catalog {
    pub(super) region: String,
    interface: &'static str,
    roots: BTreeMap<Service, Url>,
}

impl Catalog {
    pub(super) fn new(entries: &[CatalogEntry], credentials: &Credentials) -> Result<Self> {
        let interface = credentials.interface;
        let endpoints = |service: Service| {
            let of_type = move |kind| entries.iter().filter(move |entry| entry.kind == kind);
            let entries = service.types().iter().copied().flat_map(of_type);
            entries.flat_map(|entry| &entry.endpoints)
        };
        let offered = || endpoints(Service::Compute).filter(|e| e.interface == interface);
        let region = match &credentials.region {
            Some(wanted) => offered()
                .map(Endpoint::region)
                .filter(|region| region.eq_ignore_ascii_case(wanted))
                .find_or_first(|region| region == wanted)
                .unwrap_or(wanted),
            None => offered().next().map_or("", Endpoint::region),
        };
        let root = |service| {
            let listed = || {
                endpoints(service)
                    .filter(|endpoint| endpoint.interface == interface)
                    .filter(|endpoint| [region, ""].contains(&endpoint.region()))
                    .find_map(|endpoint| Url::parse(endpoint.url.trim()).ok())
            };
            let endpoint = credentials
                .endpoints
                .get(&service)
                .cloned()
                .or_else(listed)?;
            Some((service, service.root(&endpoint)))
        };
        let catalog = Self {
            region: region.to_owned(),
            interface,
            roots: Service::ALL.into_iter().filter_map(root).collect(),
        };
        if let Err(mut error) = catalog.root(Service::Compute) {
            let choices = endpoints(Service::Compute);
            let choices = choices
                .map(|e| format!("{} in {}", e.interface, e.region()))
                .join(", ");
            if !choices.is_empty() {
                let choices = printable(&choices);
                error.message += &format!("; set interface and region_name to one of: {choices}");
            }
            return Err(error);
        }
        Ok(catalog)
    }

    pub(super) fn root(&self, service: Service) -> Result<&Url> {
        self.roots.get(&service).ok_or_else(|| Error {
            code: Some(code::NO_SERVICE.to_owned()),
            ..Error::waiting(format!(
                "the cloud's catalog has no {} service with a {} endpoint in region {:?}",
                service.name(),
                self.interface,
                self.region
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn roots_have_one_version_however_the_catalog_writes_them() {
        let cases = [
            (Service::Compute, "/compute/v2.1/", "/compute/v2.1"),
            (Service::Compute, "/v2/abc", "/v2/abc"),
            (Service::Compute, "/", "/v2.1"),
            (Service::Network, "/networking/", "/networking/v2.0"),
            (Service::Network, "/v2.0", "/v2.0"),
            (Service::Image, "", "/v2"),
            (Service::Volume, "/v3/abc", "/v3/abc"),
            (Service::Balancer, "/v2.0/", "/v2.0/lbaas"),
            (
                Service::Balancer,
                "/load-balancer",
                "/load-balancer/v2/lbaas",
            ),
        ];
        for (service, listed, root) in cases {
            let endpoint = format!("https://cloud.test{listed}").parse().unwrap();
            assert_eq!(service.root(&endpoint).path(), root);
        }
    }

    fn compute_host(keys: &str) -> Result<String> {
        let endpoint = |interface, region| {
            let url = format!("https://{interface}.{region}.test/v2.1");
            json!({"interface": interface, "region_id": region, "url": url})
        };
        let endpoints = [
            endpoint("public", "A"),
            endpoint("public", "B"),
            endpoint("internal", "B"),
        ];
        let entry = serde_json::from_value(json!({"type": "compute", "endpoints": endpoints}));
        let yaml =
            format!("clouds: {{c: {{auth: {{auth_url: 'https://id.test', token: t}}, {keys}}}}}");
        let data = [("clouds.yaml".to_owned(), yaml.into_bytes())].into();
        let catalog = Catalog::new(
            &[entry.unwrap()],
            &Credentials::from_secret(&data, "c", None)?,
        )?;
        Ok(catalog
            .root(Service::Compute)?
            .host_str()
            .unwrap()
            .to_owned())
    }

    #[test]
    fn chooses_by_region_and_interface() {
        let cases = [
            ("", "public.a.test"),
            ("region_name: B", "public.b.test"),
            ("region_name: b", "public.b.test"),
            ("interface: internal", "internal.b.test"),
            ("compute_endpoint_override: 'https://own.test'", "own.test"),
        ];
        for (keys, host) in cases {
            assert_eq!(compute_host(keys).unwrap(), host, "{keys}");
        }
    }

    #[test]
    fn a_wrong_region_is_told_the_right_ones() {
        let error = compute_host("region_name: C").unwrap_err();
        assert!(
            error
                .message
                .ends_with("one of: public in A, public in B, internal in B")
        );
    }
}
