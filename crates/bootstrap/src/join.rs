//! Where a new node finds the API server, and how it knows that it is the right one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use ring::digest::{SHA256, digest};
use serde_json::Value;
use url::Url;
use x509_parser::pem::Pem;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Join {
    /// `host:port`.
    pub endpoint: String,
    /// PEM.
    pub ca_cert: String,
    /// kubeadm's pins, one for each certificate.
    pub ca_cert_hashes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the key kubeconfig must hold {0}")]
pub struct InvalidClusterInfo(&'static str);

impl Join {
    /// Reads the kubeconfig in the ConfigMap `cluster-info`.
    pub fn from_cluster_info(kubeconfig: &str) -> Result<Self, InvalidClusterInfo> {
        let config = api::document::parse(kubeconfig.as_bytes())
            .map_err(|_| InvalidClusterInfo("valid YAML"))?;
        let field = |key| {
            config
                .pointer(&format!("/clusters/0/cluster/{key}"))
                .and_then(Value::as_str)
        };
        let endpoint = field("server").and_then(Self::endpoint_of);
        let endpoint = endpoint.ok_or(InvalidClusterInfo("a cluster whose server is a URL"))?;
        let (ca_cert, ca_cert_hashes) = field("certificate-authority-data")
            .and_then(authority)
            .ok_or(InvalidClusterInfo(
                "a cluster with certificates in certificate-authority-data",
            ))?;
        Ok(Self {
            endpoint,
            ca_cert,
            ca_cert_hashes,
        })
    }

    /// `host:port` from an HTTPS URL, whose scheme may be left out.
    pub fn endpoint_of(server: &str) -> Option<String> {
        let rest = server.strip_prefix("https://").unwrap_or(server);
        let url = Url::parse(&format!("https://{rest}"))
            .ok()
            .filter(|_| !rest.contains("://"))?;
        Some(format!("{}:{}", url.host()?, url.port_or_known_default()?))
    }

    /// Stands in for a cluster in previews.
    pub fn placeholder() -> Self {
        Self {
            endpoint: "api.cluster.invalid:6443".to_owned(),
            ca_cert: "-----BEGIN CERTIFICATE-----\nxxxx\n-----END CERTIFICATE-----\n".to_owned(),
            ca_cert_hashes: vec![format!("sha256:{}", "0".repeat(64))],
        }
    }
}

fn authority(encoded: &str) -> Option<(String, Vec<String>)> {
    let pem = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
    let pins: Vec<_> = Pem::iter_from_buffer(pem.as_bytes())
        .map(|block| pin(&block.ok()?))
        .collect::<Option<_>>()?;
    (!pins.is_empty()).then_some((pem, pins))
}

/// Hashes the public key and not the certificate, so a renewed certificate keeps its pin.
fn pin(block: &Pem) -> Option<String> {
    let hash = digest(&SHA256, block.parse_x509().ok()?.public_key().raw);
    Some(format!("sha256:{:02x}", hash.as_ref().iter().format("")))
}

#[cfg(test)]
mod tests {
    use rcgen::PublicKeyData;

    use super::*;

    fn kubeconfig(server: &str, pem: &str) -> String {
        let data = STANDARD.encode(pem);
        format!(
            "clusters:\n- name: ''\n  cluster:\n    server: {server}\n    certificate-authority-data: {data}\n"
        )
    }

    #[test]
    fn pins_the_key_of_each_certificate() {
        let authorities = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
        let pem = authorities
            .iter()
            .map(|authority| authority.cert.pem())
            .join("");
        let pins = authorities.iter().map(|authority| {
            let hash = digest(&SHA256, &authority.signing_key.subject_public_key_info());
            format!("{hash:?}").replace("SHA256", "sha256")
        });
        let expected = Join {
            endpoint: "10.0.0.1:6443".into(),
            ca_cert: pem.clone(),
            ca_cert_hashes: pins.collect(),
        };
        assert_eq!(
            Join::from_cluster_info(&kubeconfig("https://10.0.0.1:6443", &pem)),
            Ok(expected)
        );
    }

    #[test]
    fn names_what_is_missing() {
        for (text, cause) in [
            ("a: [".to_owned(), "YAML"),
            ("clusters: []".to_owned(), "server"),
            (
                kubeconfig("https://api", "no certificate"),
                "certificate-authority-data",
            ),
        ] {
            assert!(
                Join::from_cluster_info(&text)
                    .unwrap_err()
                    .to_string()
                    .contains(cause),
                "{text}"
            );
        }
    }

    #[test]
    fn an_endpoint_always_has_a_port() {
        for (server, endpoint) in [
            ("https://api.example.com/", Some("api.example.com:443")),
            ("api.example.com:6443", Some("api.example.com:6443")),
            ("https://[fd00::1]:6443", Some("[fd00::1]:6443")),
            ("http://api.example.com", None),
            ("api:port", None),
            ("", None),
        ] {
            assert_eq!(Join::endpoint_of(server).as_deref(), endpoint, "{server}");
        }
    }
}
