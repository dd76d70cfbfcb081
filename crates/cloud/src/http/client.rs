//! Sends a request: waits its turn, reads the reply, and retries where that is safe.

use std::time::Duration;

use http::StatusCode;
use tokio::time::{Instant, sleep};
use url::Url;

use super::connect::{self, root_cause};
use super::{Effect, Lane, Limiter, Metrics, Reply, Request, Settings, Tls, printable};
use crate::{Class, Error, Result};

pub(super) const MAX_REPLY_MIB: usize = 32;
/// Enough to ride out a dropped connection or one sick backend. Longer waits are the caller's.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

/// Cheap to clone. Follows no redirect, and obeys `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
#[derive(Clone, Debug)]
pub struct Client {
    inner: reqwest::Client,
    metrics: Metrics,
}

struct Failure {
    error: Error,
    worth_retrying: bool,
}

impl Client {
    /// A client for the cloud whose API starts at `entry`.
    pub fn new(entry: &Url, tls: &Tls, settings: &Settings, metrics: Metrics) -> Result<Self> {
        let inner = connect::build(entry, tls, settings.timeout)?;
        Ok(Self { inner, metrics })
    }

    /// Sends `request`, and has `interpret` say what the reply means, whatever its status.
    ///
    /// The class of its error counts. `Throttled` slows the limiter. `Transient`, for a write that
    /// got a 2xx or 5xx, sets `outcome_unknown`; any other class stands for a definite refusal.
    pub async fn send<T>(
        &self,
        limiter: &Limiter,
        lane: &Lane,
        request: &Request,
        interpret: impl Fn(&Reply) -> Result<T>,
    ) -> Result<T> {
        let mut delays = RETRY_DELAYS.into_iter();
        let mut outcome_unknown = false;
        loop {
            let failure = match self.attempt(limiter, lane, request, &interpret).await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            outcome_unknown |= failure.error.outcome_unknown;
            match delays.next() {
                Some(delay) if failure.worth_retrying && request.effect != Effect::Write => {
                    sleep(delay).await;
                }
                _ => {
                    return Err(Error {
                        outcome_unknown,
                        ..failure.error
                    });
                }
            }
        }
    }

    async fn attempt<T>(
        &self,
        limiter: &Limiter,
        lane: &Lane,
        request: &Request,
        interpret: impl Fn(&Reply) -> Result<T>,
    ) -> Result<T, Failure> {
        let permit = limiter.acquire(request.service, lane).await;
        let permit = permit.map_err(|error| Failure {
            error,
            worth_retrying: false,
        })?;
        let started = Instant::now();
        let mut result = match self.exchange(request).await {
            Ok(reply) => interpret(&reply).map_err(|error| refused(request, &reply, error)),
            Err(failure) => Err(failure),
        };
        let class = result.as_ref().err().map(|failure| failure.error.class);
        self.metrics.record(request, class, started.elapsed());
        if let Err(Failure { error, .. }) = &mut result
            && (error.class == Class::Throttled || error.retry_after.is_some())
        {
            error.retry_after = Some(permit.throttled(error.retry_after));
        }
        result
    }

    async fn exchange(&self, request: &Request) -> Result<Reply, Failure> {
        let lost = |error| unanswered(request, &error);
        let mut builder = self
            .inner
            .request(request.method.clone(), request.url.clone())
            .headers(request.headers.clone());
        if !request.body.is_empty() {
            builder = builder.body(request.body.clone());
        }
        let mut response = builder.send().await.map_err(lost)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if body.len() + chunk.len() > MAX_REPLY_MIB << 20 {
                return Err(oversize(request));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: body.into(),
        })
    }
}

fn refused(request: &Request, reply: &Reply, mut error: Error) -> Failure {
    let status = reply.status;
    if status == StatusCode::TOO_MANY_REQUESTS {
        error.class = Class::Throttled;
    }
    let throttled = error.class == Class::Throttled;
    let transient = error.class == Class::Transient;
    if throttled || status == StatusCode::SERVICE_UNAVAILABLE {
        error.retry_after = reply.retry_after().or(error.retry_after);
    }
    error.outcome_unknown |=
        request.effect != Effect::Read && transient && !status.is_client_error();
    Failure {
        error,
        worth_retrying: throttled || (transient && matches!(status.as_u16(), 502..=504)),
    }
}

fn unanswered(request: &Request, error: &reqwest::Error) -> Failure {
    let place = format!(
        "{} at {}",
        request.service,
        request.url.origin().ascii_serialization()
    );
    let cause = printable(&root_cause(error));
    if cause.contains("invalid peer certificate") {
        return Failure {
            error: Error::waiting(format!(
                "cannot trust {place}: {cause}; add the cloud's CA certificate to the credentials"
            )),
            worth_retrying: false,
        };
    }
    let never_left = error.is_connect() || error.is_builder();
    let message = if never_left {
        format!("cannot reach {place}: {cause}")
    } else if error.is_timeout() {
        format!("{place} did not answer in time")
    } else {
        format!("lost the connection to {place}: {cause}")
    };
    Failure {
        error: Error {
            outcome_unknown: request.effect != Effect::Read && !never_left,
            ..Error::transient(message)
        },
        worth_retrying: !error.is_timeout(),
    }
}

fn oversize(request: &Request) -> Failure {
    let message = format!(
        "the reply of {} is over {MAX_REPLY_MIB} MiB",
        request.service
    );
    Failure {
        error: Error {
            outcome_unknown: request.effect != Effect::Read,
            ..Error::transient(message)
        },
        worth_retrying: false,
    }
}
