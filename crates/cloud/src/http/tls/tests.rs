use http::Method;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::Class;
use crate::http::{Client, Lane, Limiter, Metrics, Request, Settings};

type Party = CertifiedIssuer<'static, KeyPair>;

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// What `openssl req -x509` makes.
fn authority(mut params: CertificateParams) -> Party {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    Party::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn issue(name: &str, issuer: &Party) -> Party {
    Party::signed_by(params(name), KeyPair::generate().unwrap(), issuer).unwrap()
}

fn trusting(party: &Party) -> Tls {
    Tls {
        extra_ca: format!("\u{feff}{}", party.pem().replace('\n', "\r\n")).into(),
        ..Tls::default()
    }
}

async fn connect(tls: &Tls, server: &Party, clients_of: Option<&Party>) -> Result<()> {
    let clients = clients_of.map_or_else(WebPkiClientVerifier::no_client_auth, |issuer| {
        let roots = root_store(vec![issuer.der().clone()]).into();
        WebPkiClientVerifier::builder_with_provider(roots, provider())
            .build()
            .unwrap()
    });
    let key = server.key().serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![server.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap())
        .parse()
        .unwrap();
    tokio::spawn(async move {
        let mut stream = acceptor.accept(listener.accept().await?.0).await?;
        let _ = stream.read(&mut [0; 4096]).await?;
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?;
        stream.shutdown().await
    });
    let settings = Settings::default();
    let client = Client::new(&url, tls, &settings, Metrics::default())?;
    let request = Request::new("compute", "try", Method::POST, url);
    client
        .send(&Limiter::new(&settings), &Lane::Poll, &request, |_| Ok(()))
        .await
}

#[tokio::test]
async fn trusts_what_the_bundle_vouches_for_and_nothing_else() {
    let ca = authority(params("ca.test"));
    let server = issue("127.0.0.1", &ca);
    let misnamed = issue("other.test", &ca);
    let self_signed = authority(params("127.0.0.1"));
    let mut old = params("127.0.0.1");
    old.not_after = date_time_ymd(2001, 1, 1);
    let expired = authority(old);
    let insecure = Tls {
        insecure: true,
        ..Tls::default()
    };
    let cases = [
        (trusting(&ca), &server, true),
        (trusting(&server), &server, true),
        (trusting(&self_signed), &self_signed, true),
        (insecure, &expired, true),
        (Tls::default(), &server, false),
        (trusting(&ca), &misnamed, false),
        (trusting(&ca), &self_signed, false),
        (trusting(&ca), &ca, false),
        (trusting(&expired), &expired, false),
    ];
    for (case, (tls, server, trusted)) in cases.iter().enumerate() {
        let refusal = connect(tls, server, None).await.err();
        let expected = (!trusted).then_some((Class::Waiting, false));
        assert_eq!(
            refusal.map(|error| (error.class, error.outcome_unknown)),
            expected,
            "{case}"
        );
    }
}

#[tokio::test]
async fn presents_a_client_certificate() {
    let ca = authority(params("ca.test"));
    let (server, client) = (issue("127.0.0.1", &ca), issue("client.test", &ca));
    let mut tls = trusting(&ca);
    assert!(connect(&tls, &server, Some(&ca)).await.is_err());
    tls.identity = Some(
        (client.pem() + &client.key().serialize_pem())
            .into_bytes()
            .into(),
    );
    assert_eq!(connect(&tls, &server, Some(&ca)).await, Ok(()));
    tls.identity = Some(
        (client.pem() + &ca.key().serialize_pem())
            .into_bytes()
            .into(),
    );
    assert!(tls.config().unwrap_err().message.contains("must be a pair"));
}

#[test]
fn a_bundle_that_is_not_pem_is_reported() {
    let tls = Tls {
        extra_ca: b"/etc/ssl/ca.crt".into(),
        ..Tls::default()
    };
    assert!(
        tls.config()
            .unwrap_err()
            .message
            .starts_with("the CA bundle holds no")
    );
}
