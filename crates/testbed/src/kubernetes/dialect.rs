//! What the proxy knows of the Kubernetes API.

use serde_json::{Value, json};

use crate::proxy::Dialect;
use crate::{Call, Proxy, Request};

pub(super) struct KubernetesDialect {
    pub(super) ca: String,
}

impl Dialect for KubernetesDialect {
    fn classify(&self, line: &str) -> Call {
        if line.starts_with("GET ") || line.contains("dryRun=") {
            Call::Read
        } else {
            Call::Change
        }
    }

    fn target(&self, _: &str) -> Option<String> {
        None
    }

    fn error(&self, status: u16) -> Value {
        json!({"kind": "Status", "status": "Failure", "code": status, "message": "Injected fault"})
    }

    fn adjust_reply(&self, _: &Proxy, _: &Request, _: &mut Value) {}

    fn streams(&self, line: &str) -> bool {
        line.contains("watch=true")
    }

    /// Without a timeout, which would end watches.
    fn client(&self) -> reqwest::Client {
        let ca = reqwest::Certificate::from_pem(self.ca.as_bytes()).expect("PEM");
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([ca]);
        client.build().expect("an HTTP client")
    }
}
