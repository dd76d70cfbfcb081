//! A mutating admission webhook, served on loopback for as long as the tests run.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::crypto::CryptoProvider;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use testbed::{Bed, Json, Method, Value, json, until};

pub(super) const KEY: &str = "demo";

/// Returns once the API server gives each new Machine the key pair.
pub(super) async fn give_new_machines_a_key(bed: &Bed) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let provider = Arc::clone(CryptoProvider::get_default().unwrap());
    let tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let tls = Arc::new(
        tls.with_single_cert(vec![identity.cert.der().clone()], key)
            .unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let tls = Arc::clone(&tls);
            std::thread::spawn(move || answer(connection, tls));
        }
    });

    let configuration = json!({"metadata": {"name": "keys"}, "webhooks": [{
        "name": "keys.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
        "rules": [{
            "apiGroups": ["machine.openshift.io"], "apiVersions": ["v1beta1"],
            "operations": ["CREATE"], "resources": ["machines"],
        }],
    }]});
    let path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    bed.cluster
        .send(Method::POST, path, &configuration)
        .await
        .unwrap();

    let namespace = bed.namespace();
    let path =
        format!("/apis/machine.openshift.io/v1beta1/namespaces/{namespace}/machines?dryRun=All");
    until("the webhook is in force", async || {
        let admitted = bed
            .cluster
            .send(Method::POST, &path, &bed.machine("sample").manifest)
            .await;
        admitted.unwrap().text("/spec/providerSpec/value/keyName") == KEY
    })
    .await;
}

fn answer(connection: TcpStream, tls: Arc<ServerConfig>) -> io::Result<()> {
    let session = ServerConnection::new(tls).map_err(io::Error::other)?;
    let mut stream = BufReader::new(StreamOwned::new(session, connection));
    let mut length = 0;
    for line in stream.by_ref().lines() {
        let line = line?.to_lowercase();
        if let Some(number) = line.strip_prefix("content-length: ") {
            length = number.parse().map_err(io::Error::other)?;
        } else if line.is_empty() {
            break;
        }
    }
    let review: Value = serde_json::from_reader(stream.by_ref().take(length))?;
    let patch = json!([{"op": "add", "path": "/spec/providerSpec/value/keyName", "value": KEY}]);
    let reply =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
            "uid": review["request"]["uid"],
            "allowed": true,
            "patchType": "JSONPatch",
            "patch": BASE64_STANDARD.encode(patch.to_string()),
        }})
        .to_string();
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
    let stream = stream.get_mut();
    write!(
        stream,
        "{head}\r\ncontent-length: {}\r\n\r\n{reply}",
        reply.len()
    )?;
    stream.flush()
}
