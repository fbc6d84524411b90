//! Sends a request to one side, and knows when it is safe to send it again.

mod dial;
mod pool;
mod traced;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use graff_runtime::server::worker;
use graff_runtime::trace;
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderValue, Request, Response, StatusCode, Uri, Version};
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::TrySendError;

use self::dial::Dialer;
use self::pool::Pool;
pub(crate) use self::traced::Sides;
use crate::body::{Body, Gathered, gather};
use crate::compare::Answer;
use crate::config::{self, Invalid};
use crate::request::{Head, Kind, Replay, is_stream, strip_hop_by_hop};
use crate::tally::Skip;

/// A write can't be retried, so it avoids connections that a server might be closing as idle.
const MAX_IDLE_FOR_WRITES: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect")]
    Connect(#[from] io::Error),
    #[error("the exchange broke off")]
    Exchange(#[from] hyper::Error),
}

impl Failure {
    /// The client's own body broke off, which counts against nobody.
    pub fn is_the_clients(&self) -> bool {
        matches!(self, Self::Exchange(error) if error.is_user())
    }
}

/// A failure, with the request if the upstream is sure to have seen none of it.
pub struct Undelivered {
    pub failure: Failure,
    pub unsent: Option<(Head, Body)>,
}

/// Why a side's whole answer is not at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoAnswer {
    #[error("could not be reached, or broke off")]
    Unreachable,
    #[error("gave no answer in time")]
    Timeout,
    #[error("gave an answer that can't be compared")]
    Unfit(Skip, StatusCode),
}

/// The status of an answer, even of one whose body is not at hand.
pub fn status_of(answer: &Result<Answer, NoAnswer>) -> Option<StatusCode> {
    match answer {
        Ok(Answer { status, .. }) | Err(NoAnswer::Unfit(_, status)) => Some(*status),
        Err(NoAnswer::Unreachable | NoAnswer::Timeout) => None,
    }
}

pub struct Upstream {
    pub config: config::Upstream,
    scheme: Scheme,
    authority: Authority,
    prefix: String,
    host: Option<HeaderValue>,
    dialer: Dialer,
    /// By [`worker`].
    pools: Box<[Arc<Pool>]>,
}

impl Upstream {
    pub fn new(config: &config::Upstream, workers: usize) -> Result<Self, Invalid> {
        let url: Uri = config.url.parse().map_err(|error| Invalid::new("url", error))?;
        let dialer = Dialer::new(&url, config.ca_bundle.as_deref())?;
        let (Some(scheme), Some(authority), None) = (url.scheme(), url.authority(), url.query())
        else {
            return Err(Invalid::new("url", "must have no query"));
        };
        let host = config.host.as_deref().map(HeaderValue::from_str).transpose();
        Ok(Self {
            config: config.clone(),
            scheme: scheme.clone(),
            authority: authority.clone(),
            prefix: url.path().trim_end_matches('/').to_owned(),
            host: host.map_err(|error| Invalid::new("host", error))?,
            dialer,
            pools: (0..=workers).map(|_| Arc::new(Pool::new(config.max_connection_age))).collect(),
        })
    }

    pub async fn reach(&self) -> io::Result<()> {
        self.dialer.dial(self.config.http2).await.map(drop)
    }

    /// Sends a read. If a pooled connection turns out to be closed, it is sent again on a new one.
    pub async fn read(
        &self,
        request: &Replay,
        now: Instant,
    ) -> Result<Response<Incoming>, Failure> {
        if trace::is_on() && traced::is_wanted() {
            return self.read_traced(request, now).await;
        }
        let again = || self.address(request.outgoing(), request.body.clone().into());
        let pool = &self.pools[worker()];
        if self.speaks_http2(request.head.kind) {
            if let Ok(response) = Box::pin(self.send_multiplexed(again())).await {
                return Ok(response);
            }
        } else if let Some(connection) = pool.take(now, Duration::MAX)
            && let Ok(response) = exchange(pool, connection, again()).await
        {
            return Ok(response);
        }
        Box::pin(self.send_fresh(again())).await.map_err(|failed| failed.0)
    }

    /// Sends a request that must arrive at most once.
    pub async fn write(
        &self,
        head: Head,
        body: Body,
        now: Instant,
    ) -> Result<Response<Incoming>, Box<Undelivered>> {
        if trace::is_on() && traced::is_wanted() {
            return self.write_traced(head, body, now).await;
        }
        let (kind, target) = (head.kind, head.target.clone());
        let host = head.headers.get(HOST).cloned();
        let request = self.address(head, body);
        let pool = &self.pools[worker()];
        let pooled = if self.speaks_http2(kind) {
            Box::pin(self.send_multiplexed(request)).await
        } else if let Some(connection) = pool.take(now, MAX_IDLE_FOR_WRITES) {
            exchange(pool, connection, request).await
        } else {
            Box::pin(self.send_fresh(request)).await
        };
        let failed = match pooled.map_err(|failed| *failed) {
            Ok(response) => return Ok(response),
            Err((Failure::Exchange(_), Some(unsent))) => {
                match Box::pin(self.send_fresh(unsent)).await {
                    Ok(response) => return Ok(response),
                    Err(failed) => *failed,
                }
            }
            Err(failed) => failed,
        };
        let unsent = failed.1.map(|request| {
            let (mut parts, body) = request.into_parts();
            parts.headers.extend(host.map(|host| (HOST, host)));
            (Head { method: parts.method, target, headers: parts.headers, kind }, body)
        });
        Err(Box::new(Undelivered { failure: failed.0, unsent }))
    }

    /// Sends a read and gathers its whole answer.
    pub async fn ask(
        &self,
        request: &Replay,
        limit: usize,
        now: Instant,
    ) -> Result<Answer, NoAnswer> {
        let response = self.read(request, now).await.map_err(|_| NoAnswer::Unreachable)?;
        let (head, body) = response.into_parts();
        let status = head.status;
        let is_stream = is_stream(&head.headers);
        let answer = |body| Answer { status, headers: head.headers, body };
        if is_stream {
            // Its head is all that can be compared, and enough to differ from an answer that is no stream.
            return Ok(answer(bytes::Bytes::new()));
        }
        match gather(body, limit, std::future::pending()).await {
            Gathered::Whole(body) => Ok(answer(body)),
            Gathered::Unfit(_, Skip::Broken) | Gathered::Slow(..) => Err(NoAnswer::Unreachable),
            Gathered::Unfit(_, why) => Err(NoAnswer::Unfit(why, status)),
        }
    }

    /// [`Self::ask`], with a time-out.
    pub async fn ask_within(
        &self,
        request: &Replay,
        limit: usize,
        patience: Duration,
    ) -> Result<Answer, NoAnswer> {
        let asked = tokio::time::timeout(patience, self.ask(request, limit, Instant::now()));
        asked.await.unwrap_or(Err(NoAnswer::Timeout))
    }

    fn speaks_http2(&self, kind: Kind) -> bool {
        kind == Kind::Grpc || (self.config.http2 && kind != Kind::Upgrade)
    }

    /// Makes the request that this upstream's protocol, prefix and host call for.
    fn address(&self, head: Head, body: Body) -> Request<Body> {
        let Head { method, mut target, mut headers, kind } = head;
        if !self.prefix.is_empty() {
            target = PathAndQuery::try_from(format!("{}{target}", self.prefix)).unwrap_or(target);
        }
        if let Some(host) = &self.host {
            headers.insert(HOST, host.clone());
        }
        let mut uri = http::uri::Parts::default();
        uri.path_and_query = Some(target);
        let version = if self.speaks_http2(kind) {
            let host = headers.remove(HOST).and_then(|host| host.as_bytes().try_into().ok());
            uri.authority = Some(host.unwrap_or_else(|| self.authority.clone()));
            uri.scheme = Some(self.scheme.clone());
            Version::HTTP_2
        } else {
            if !headers.contains_key(HOST) {
                headers.extend(self.authority.as_str().parse().ok().map(|host| (HOST, host)));
            }
            // Without this, hyper drops the body of a GET whose length is unknown.
            if body.size_hint().exact().is_none() && !headers.contains_key(CONTENT_LENGTH) {
                headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
            Version::HTTP_11
        };
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = Uri::from_parts(uri).expect("scheme and authority come together");
        *request.headers_mut() = headers;
        *request.version_mut() = version;
        request
    }

    async fn send_fresh(&self, request: Request<Body>) -> Sent {
        if request.version() == Version::HTTP_2 {
            return self.send_multiplexed(request).await;
        }
        let pool = &self.pools[worker()];
        match pool.open(&self.dialer).await {
            Ok(connection) => exchange(pool, connection, request).await,
            Err(failure) => Err(Box::new((failure, Some(request)))),
        }
    }

    async fn send_multiplexed(&self, request: Request<Body>) -> Sent {
        let pool = &self.pools[worker()];
        let (mut sender, opened) = match pool.multiplexed(&self.dialer).await {
            Ok(connection) => connection,
            Err(failure) => return Err(Box::new((failure, Some(request)))),
        };
        let sent = sender.try_send_request(request).await;
        if sent.as_ref().is_err_and(|error| !error.error().is_user()) {
            pool.retire_multiplexed(opened).await;
        }
        sent.map_err(broke_off)
    }
}

/// An answer, or a failure with the request if it never left.
type Sent = Result<Response<Incoming>, Box<(Failure, Option<Request<Body>>)>>;

/// No `async fn`, whose future would have room for the request three times, and be copied with it.
fn exchange(
    pool: &Arc<Pool>,
    mut connection: pool::Connection,
    request: Request<Body>,
) -> impl Future<Output = Sent> {
    connection.sender.try_send_request(request).map(move |sent| {
        let mut response = sent.map_err(broke_off)?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            pool.give_back(connection);
            strip_hop_by_hop(response.headers_mut());
        }
        Ok(response)
    })
}

fn broke_off(mut error: TrySendError<Request<Body>>) -> Box<(Failure, Option<Request<Body>>)> {
    let unsent = error.take_message();
    Box::new((error.into_error().into(), unsent))
}
