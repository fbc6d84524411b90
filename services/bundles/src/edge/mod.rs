//! The edge: it answers devices from a catalogue in memory, and keeps nothing that it can't fetch again.

mod answer;
mod blobs;
mod cache;
mod code_push;
mod expo;
mod feed;
mod index;
mod metrics;
mod openapi;
mod packages;
mod sightings;
mod vitals;

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

pub use feed::OriginLink;
use graff_runtime::Task;
use graff_runtime::drain::Drain;
use graff_runtime::observability::Registry;
use graff_runtime::sendfile::FileQueue;
use graff_runtime::server::Workers;
use graff_runtime::trace::{self, Span};
use http::header::CONNECTION;
use http::{HeaderMap, HeaderValue, Request, StatusCode, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tokio::sync::watch;
pub use vitals::{VITALS_PATH, Vitals};

use self::answer::{Answer, Refusal};
use self::index::Index;
use crate::catalogue::{Cursor, Head, redis};
use crate::sighting::Network;
use crate::storage::Storage;

pub struct Backing {
    /// The BundleServer's `NAMESPACE/NAME`.
    pub server: String,
    pub origin: OriginLink,
    /// Without it, blobs come from the origin.
    pub storage: Option<Storage>,
    pub redis: Option<redis::Client>,
}

pub struct Edge {
    backing: Backing,
    index: RwLock<Index>,
    sightings: sightings::Outbox,
    cache: cache::Cache,
    metrics: metrics::Metrics,
    /// How far its catalogue is.
    cursor: watch::Sender<Cursor>,
}

/// The other end of a connection.
#[derive(Clone)]
struct Peer {
    address: IpAddr,
    files: FileQueue,
}

impl Peer {
    fn network(&self, headers: &HeaderMap, head: &Head) -> Network {
        graff_runtime::client::address(self.address, headers, &head.trusted_proxies).into()
    }
}

impl Edge {
    pub fn new(backing: Backing, registry: &Registry) -> Arc<Self> {
        Arc::new(Self {
            backing,
            index: RwLock::default(),
            sightings: sightings::Outbox::default(),
            cache: cache::Cache::new(),
            metrics: metrics::Metrics::new(registry),
            cursor: watch::Sender::default(),
        })
    }

    /// Whether it has a catalogue.
    pub fn is_ready(&self) -> bool {
        self.index.read().is_whole
    }

    /// Waits up to a second for the catalogue to be at `cursor`.
    pub async fn reach(&self, cursor: Cursor) {
        let mut reached = self.cursor.subscribe();
        let _late =
            tokio::time::timeout(Duration::from_secs(1), reached.wait_for(|it| *it >= cursor))
                .await;
    }

    /// Follows the origin, and tells it of devices, until it is dropped.
    pub fn run(self: Arc<Self>) -> Task {
        Box::pin(async move {
            tokio::join!(self.follow(), self.report());
        })
    }

    pub fn serve(self: Arc<Self>, workers: Workers, listener: TcpListener, drain: Drain) -> Task {
        let shared = (self, drain.clone());
        let service = move |address: SocketAddr, files: FileQueue| {
            // One count of references for each connection, which no other thread touches.
            let connection = Arc::new((shared.clone(), Peer { address: address.ip(), files }));
            service_fn(move |request: Request<Incoming>| {
                let connection = connection.clone();
                async move {
                    let ((edge, drain), peer) = &*connection;
                    let reconnect = drain.has_begun() && request.version() < Version::HTTP_2;
                    let answer = match trace::is_on() {
                        false => edge.answer(request, peer, Span::of_caller).await,
                        true => edge.answer_traced(request, peer).await,
                    };
                    let mut answer = answer.unwrap_or_else(|refusal| {
                        edge.metrics.refused(refusal.0);
                        refusal.into()
                    });
                    if reconnect {
                        answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    Ok::<_, Infallible>(answer)
                }
            })
        };
        Box::pin(workers.serve(listener, drain, service))
    }

    /// Boxed and apart, so that an edge without a collector carries none of it.
    #[inline(never)]
    fn answer_traced<'a>(
        &'a self,
        request: Request<Incoming>,
        peer: &'a Peer,
    ) -> Pin<Box<dyn Future<Output = Result<Answer, Refusal>> + Send + 'a>> {
        let route = self.template(request.uri().path());
        let span = Span::server(request.method(), request.headers(), route);
        Box::pin(async move {
            let answer = span.around(self.answer(request, peer, |_| Span::current())).await;
            span.answered(Some(answer.as_ref().map_or_else(|refusal| refusal.0, Answer::status)));
            answer
        })
    }

    /// What names the span of a request for `path`.
    fn template(&self, path: &str) -> Option<&'static str> {
        Some(match code_push::report_kind(path) {
            _ if code_push::check_spelling(path).is_some() => "/{*prefix}/update_check",
            _ if expo::app_of(path).is_some() => "/expo/{app}/manifest",
            None if self.index.read().alias(path).is_some() => "/{*alias}",
            _ if path.starts_with(crate::blob::PATH) => "/blobs/{hash}",
            _ if path.starts_with(packages::PATH) => "/packages/v1/{*operation}",
            Some(code_push::Report::Deploy) => "/{*prefix}/report_status/deploy",
            Some(code_push::Report::Download) => "/{*prefix}/report_status/download",
            None => return None,
        })
    }

    /// `span` gives the one in which to fetch a blob, as nothing else here logs.
    async fn answer(
        &self,
        request: Request<Incoming>,
        peer: &Peer,
        span: fn(&HeaderMap) -> Span,
    ) -> Result<Answer, Refusal> {
        let path = request.uri().path();
        {
            let index = self.index.read();
            if !index.is_whole {
                return Err(Refusal::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "this edge has no catalogue yet",
                ));
            } else if let Some(spelling) = code_push::check_spelling(path) {
                return self.code_push_check(&index, spelling, &request, peer);
            } else if let Some(app) = expo::app_of(path)
                .or_else(|| index.alias(path).filter(|_| code_push::report_kind(path).is_none()))
            {
                return self.expo_manifest(&index, app, &request, peer);
            }
        }
        // Boxed, so that the checks above don't carry the state of these.
        if path.starts_with(crate::blob::PATH) {
            let blob =
                Box::pin(span(request.headers()).around(self.blob(request.into_parts().0, peer)));
            blob.await
        } else if path.starts_with(packages::PATH) {
            Box::pin(self.packages(request, peer)).await
        } else if let Some(report) = code_push::report_kind(path) {
            Box::pin(self.code_push_report(report, request, peer)).await
        } else {
            Err(Refusal::new(StatusCode::NOT_FOUND, "no such path"))
        }
    }
}
