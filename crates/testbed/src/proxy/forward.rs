//! The proxy's HTTP side: accepts a request, applies the fault that claims it, and forwards it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::rules::Fault;
use super::{Call, Proxy, Refusal, Reply, Request};
use crate::pki::Authority;

pub(super) async fn serve(proxy: Proxy, listener: TcpListener, authority: Option<Authority>) {
    let tls = authority.as_ref().map(acceptor);
    while let Ok((stream, _)) = listener.accept().await {
        let (proxy, tls) = (proxy.clone(), tls.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            match tls {
                Some(tls) => converse(proxy, tls.accept(stream).await?).await,
                None => converse(proxy, stream).await,
            }
        });
    }
}

fn acceptor(authority: &Authority) -> TlsAcceptor {
    let (certificate, key) = authority.serving();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let provider = CryptoProvider::get_default().expect("a provider").clone();
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("TLS versions")
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key);
    Arc::new(config.expect("a TLS configuration")).into()
}

async fn converse(proxy: Proxy, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let service = hyper::service::service_fn(|request: http::Request<Incoming>| async {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        // In a task of its own, a request goes on when its sender hangs up, as on a real network.
        let reply = tokio::spawn(proxy.clone().exchange(head, body)).await?;
        // Given an error, hyper closes the connection without a word.
        let reply = reply.ok_or(io::ErrorKind::ConnectionAborted)?;
        let mut response = http::Response::new(proxy.body(&reply));
        *response.status_mut() = reply.status.try_into().expect("an HTTP status");
        *response.headers_mut() = reply.headers;
        io::Result::Ok(response)
    });
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    connection.await.map_err(io::Error::other)
}

impl Proxy {
    fn body(&self, reply: &Reply) -> UnsyncBoxBody<Bytes, io::Error> {
        let Some(stream) = reply.stream.clone() else {
            let whole = Full::new(reply.body.clone());
            return whole.map_err(io::Error::other).boxed_unsync();
        };
        let state = (stream, self.0.hang_up.lock().clone());
        let frames = futures::stream::try_unfold(state, async |(stream, hang_up)| {
            let chunk = async { stream.lock().await.chunk().await };
            let chunk = hang_up.run_until_cancelled(chunk).await;
            let chunk = chunk.ok_or(io::ErrorKind::ConnectionAborted)?;
            let chunk = chunk.map_err(io::Error::other)?;
            io::Result::Ok(chunk.map(|chunk| (Frame::data(chunk), (stream, hang_up))))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn exchange(self, head: Parts, body: Bytes) -> Option<Reply> {
        let line = line(&head, &body);
        let request = Request {
            call: self.0.dialect.classify(&line),
            target: self.0.dialect.target(&line),
            line,
            headers: head.headers.clone(),
            body,
            at: Instant::now(),
            forwarded: false,
            is_duplicate: false,
            reply: None,
            replied_at: None,
        };
        let index = self.record(request.clone());
        let forward = self.forward(&head, &request, index);
        let rules = self.0.rules.lock().clone();
        let Some(rule) = rules.iter().find(|rule| rule.claims(&request)) else {
            return forward.await;
        };
        match &*rule.fault {
            Fault::Refuse(refusal) => Some(self.refusal(refusal)),
            Fault::RefuseAfter(refusal) => forward.await.map(|_| self.refusal(refusal)),
            Fault::Duplicate => {
                forward.await;
                let index = self.record(Request {
                    is_duplicate: true,
                    ..request.clone()
                });
                self.forward(&head, &request, index).await
            }
            Fault::LoseRequest => None,
            Fault::LoseReply => forward.await.and(None),
            Fault::HoldRequest => {
                rule.lifted.cancelled().await;
                forward.await
            }
            Fault::HoldReply => tokio::join!(forward, rule.lifted.cancelled()).0,
            Fault::Answer(answer) => {
                let (status, body) = answer(&request);
                let usual = self.refusal(&Refusal::new(status));
                Some(Reply { body, ..usual })
            }
            Fault::Delay(delay) => {
                let reply = forward.await;
                tokio::time::sleep(*delay).await;
                reply
            }
            Fault::Queue(each) => {
                let turn = each.lock().await;
                tokio::time::sleep(*turn).await;
                drop(turn);
                forward.await
            }
            Fault::Garble => forward.await.map(|reply| Reply {
                body: reply.body.slice(..reply.body.len() / 2),
                ..reply
            }),
            Fault::Replace(page) => forward.await.map(|reply| Reply {
                body: Bytes::from_static(page.as_bytes()),
                ..reply
            }),
            Fault::Edit(edit) => forward.await.map(|reply| edited(reply, edit)),
        }
    }

    /// Gives the request's place in the log.
    fn record(&self, request: Request) -> usize {
        let mut log = self.0.log.lock();
        log.push(request);
        log.len() - 1
    }

    async fn forward(&self, head: &Parts, request: &Request, index: usize) -> Option<Reply> {
        let name = head.uri.path().split('/').nth(1)?;
        let upstream = self.0.mounts.lock().get(name).cloned()?;
        let rest = head.uri.path_and_query()?.as_str().get(name.len() + 1..)?;
        let url = self.0.dialect.adjust_url(format!("{upstream}{rest}"));

        let latency = *self.0.latency.lock();
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        self.0.log.lock()[index].forwarded = true;
        let outgoing = self.0.http.request(head.method.clone(), url);
        let outgoing = outgoing.headers(end_to_end(&request.headers));
        let response = outgoing.body(request.body.clone()).send().await.ok()?;
        let mut reply = Reply {
            status: response.status().as_u16(),
            headers: end_to_end(response.headers()),
            body: Bytes::new(),
            stream: None,
        };
        if self.0.dialect.streams(&request.line) {
            reply.stream = Some(Arc::new(response.into()));
            return Some(reply);
        }
        reply.body = response.bytes().await.ok()?;
        let is_read = !request.call.writes() && request.call != Call::Login;
        if !(is_read && self.0.forgets_reads.load(Ordering::Relaxed)) {
            let logged = &mut self.0.log.lock()[index];
            (logged.reply, logged.replied_at) = (Some(reply.clone()), Some(Instant::now()));
        }

        let mount = format!("{}/{name}", self.0.url);
        Some(edited(reply, |json| {
            self.0.dialect.adjust_reply(self, request, json);
            relink(json, &upstream, &mount);
        }))
    }

    fn refusal(&self, refusal: &Refusal) -> Reply {
        let mut headers = HeaderMap::new();
        let json = HeaderValue::from_static("application/json");
        headers.insert(header::CONTENT_TYPE, json);
        headers.extend(refusal.retry_after.map(|s| (header::RETRY_AFTER, s.into())));
        let usual = || self.0.dialect.error(refusal.status);
        let body = refusal.body.clone().unwrap_or_else(usual);
        Reply {
            status: refusal.status,
            headers,
            body: body.to_string().into(),
            stream: None,
        }
    }
}

fn line(head: &Parts, body: &[u8]) -> String {
    let line = format!("{} {}", head.method, head.uri);
    match head.headers.get(header::CONTENT_TYPE) {
        Some(kind) if kind.as_bytes().starts_with(b"application/x-www-form") => {
            let separator = if line.contains('?') { '&' } else { '?' };
            format!("{line}{separator}{}", String::from_utf8_lossy(body))
        }
        _ => line,
    }
}

fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    for name in ["host", "connection", "content-length", "transfer-encoding"] {
        headers.remove(name);
    }
    headers
}

fn edited(mut reply: Reply, edit: impl FnOnce(&mut Value)) -> Reply {
    if let Ok(mut json) = serde_json::from_slice(&reply.body) {
        edit(&mut json);
        reply.body = json.to_string().into();
    }
    reply
}

/// Moves paging and discovery links from the cloud's address to the proxy's.
fn relink(json: &mut Value, from: &str, to: &str) {
    match json {
        Value::String(text) => {
            let rest = text.strip_prefix(from);
            if let Some(rest) = rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                *text = format!("{to}{rest}");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| relink(item, from, to)),
        Value::Object(fields) => fields.values_mut().for_each(|item| relink(item, from, to)),
        _ => {}
    }
}
