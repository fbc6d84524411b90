//! The HTTP service: its routes, and what every request and answer passes through.

mod assets;
mod comments;
mod discussions;
mod document;
mod extract;
mod measures;
mod moderation;
mod pages;
mod streams;
mod templates;
mod threads;
mod user;

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::response::{IntoResponse, Response};
pub use discussions::MAX_TITLE;
use graff_runtime::Task;
use graff_runtime::server::Workers;
use graff_runtime::trace::{self, Span};
use http::header::*;
use http::{Method, Request, StatusCode, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use tokio::net::TcpListener;
use tower_service::Service;
use utoipa::openapi::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::Site;
use crate::problem::Problem;

pub const PREFIX: &str = "/api/v1";
const MAX_TARGET: usize = 32 << 10;

type Routes = OpenApiRouter<Arc<Site>>;
type State = axum::extract::State<Arc<Site>>;

/// The other end of a request's connection.
#[derive(Clone, Copy)]
struct Peer(IpAddr);

fn operations() -> (Router<Arc<Site>>, OpenApi) {
    let parts = [
        discussions::routes(),
        comments::routes(),
        threads::routes(),
        user::routes(),
        streams::routes(),
        moderation::routes(),
        measures::routes(),
    ];
    let api = parts.into_iter().fold(Routes::new(), Routes::merge);
    Routes::new().nest(PREFIX, api).split_for_parts()
}

pub fn router(site: &Arc<Site>) -> Router {
    let (router, paths) = operations();
    router
        .merge(assets::routes(document::complete(paths)))
        .fallback(async || Problem::missing("path"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this path does not take that method")
        })
        .with_state(site.clone())
}

fn preflight() -> Response {
    let headers = [
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE"),
        (
            ACCESS_CONTROL_ALLOW_HEADERS,
            "authorization, content-type, idempotency-key, if-none-match, last-event-id, traceparent, tracestate",
        ),
        (ACCESS_CONTROL_MAX_AGE, "7200"),
    ];
    (StatusCode::NO_CONTENT, headers).into_response()
}

/// Whether a page of the service itself sent it.
fn is_own(origin: &HeaderValue, headers: &HeaderMap) -> bool {
    let host =
        origin.to_str().ok().and_then(|origin| origin.split_once("://")).map(|(_, host)| host);
    headers.get("sec-fetch-site").is_some_and(|it| it == "same-origin")
        || host.zip(headers.get(HOST)).is_some_and(|(a, b)| a == b)
}

impl Site {
    pub fn serve(self: Arc<Self>, workers: Workers, listener: TcpListener) -> Task {
        let (shared, drain) = ((router(&self), self.clone()), self.drain.clone());
        let service = move |address: SocketAddr, _| {
            // One count of references for each connection, which no other thread touches.
            let connection = Arc::new(shared.clone());
            service_fn(move |request| {
                let connection = connection.clone();
                // Boxed, since a connection keeps room for this for as long as its stream lasts.
                Box::pin(async move {
                    let (router, site) = &*connection;
                    Ok::<_, Infallible>(match trace::is_on() {
                        false => site.answer(router, request, address.ip(), Span::of_caller).await,
                        true => site.answer_traced(router, request, address.ip()).await,
                    })
                })
            })
        };
        Box::pin(workers.serve(listener, drain, service))
    }

    /// Boxed and apart, so that a site without a collector carries none of it.
    #[inline(never)]
    fn answer_traced<'a>(
        &'a self,
        router: &'a Router,
        request: Request<Incoming>,
        peer: IpAddr,
    ) -> Pin<Box<dyn Future<Output = Response> + Send + 'a>> {
        let route = templates::of(request.uri().path());
        let span = Span::server(request.method(), request.headers(), route);
        Box::pin(async move {
            let response =
                span.around(self.answer(router, request, peer, |_| Span::current())).await;
            span.answered(Some(response.status()));
            response
        })
    }

    /// `span` gives the one to work in. A page from memory needs none.
    async fn answer(
        &self,
        router: &Router,
        mut request: Request<Incoming>,
        peer: IpAddr,
        span: fn(&HeaderMap) -> Span,
    ) -> Response {
        let (began, is_write) = (Instant::now(), !request.method().is_safe());
        let (headers, reconnect) =
            (request.headers(), self.drain.has_begun() && request.version() < Version::HTTP_2);
        let origin = headers.get(ORIGIN).filter(|origin| !is_own(origin, headers));
        let allowed =
            origin.filter(|it| it.to_str().is_ok_and(|it| self.settings().allows(it))).cloned();
        let is_preflight = request.method() == Method::OPTIONS
            && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        let mut response = if origin.is_some() && allowed.is_none() && (is_write || is_preflight) {
            Problem::forbidden("this page's origin is not among the site's allowedOrigins")
                .into_response()
        } else if is_preflight {
            preflight()
        } else if !self.is_ready() {
            Problem::unavailable("the service is not ready; its status says why").into_response()
        } else if request.uri().path_and_query().is_some_and(|it| it.as_str().len() > MAX_TARGET) {
            Problem::invalid("URL", format!("it may have {MAX_TARGET} bytes")).into_response()
        } else if let Some(response) = pages::from_memory(self, &request) {
            response
        } else {
            request.extensions_mut().insert(Peer(peer));
            let routed = Box::pin(span(request.headers()).around(router.clone().call(request)));
            let Ok(response) = routed.await;
            response
        };
        let headers = response.headers_mut();
        headers.insert(VARY, HeaderValue::from_static("origin, accept-encoding, authorization"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        if let Some(origin) = allowed {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers.insert(
                ACCESS_CONTROL_EXPOSE_HEADERS,
                HeaderValue::from_static("etag, retry-after"),
            );
        }
        headers.extend(reconnect.then(|| (CONNECTION, HeaderValue::from_static("close"))));
        self.metrics.answered(is_write, response.status(), began);
        response
    }
}
