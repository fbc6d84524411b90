//! Keeps other web pages from driving the console or reading from it, and bounds each request in time.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderValue, Method, StatusCode};

/// Longer than one pod is waited for, so that the others' answers still count.
const PATIENCE: Duration = Duration::from_secs(15);
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// A page can point any other name at loopback. The port may be that of a tunnel.
fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    })
}

fn refusal(request: &Request) -> Option<&'static str> {
    let header = |name: &str| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
    let Some(host) = header(HOST.as_str()).filter(|host| is_loopback(host)) else {
        return Some("the console answers only to localhost and loopback addresses");
    };
    // A link may lead to the page, which holds nothing until its own script asks.
    let is_link = request.method() == Method::GET && request.uri().path() == "/";
    let is_foreign = header(ORIGIN.as_str())
        .is_some_and(|it| it.strip_prefix("http://") != Some(host))
        || header("sec-fetch-site")
            .is_some_and(|it| !matches!(it, "same-origin" | "none") && !is_link);
    is_foreign.then_some("the console answers only to its own page")
}

pub async fn guard(request: Request, next: Next) -> Response {
    let mut response = match refusal(&request) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => tokio::time::timeout(PATIENCE, next.run(request))
            .await
            .unwrap_or_else(|_| (StatusCode::GATEWAY_TIMEOUT, "no answer in time").into_response()),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
