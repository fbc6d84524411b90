//! The switch proxy, through `graff run`, between real sockets.

mod bodies;
mod canary;
mod equality;
mod failures;
mod modes;
mod protocols;
pub mod upstream;

use std::time::{Duration, Instant};

use bytes::Bytes;
use graff_tests::client::{Body, Reply, request, whole};
use graff_tests::local::{Local, route};
use graff_tests::wait::{seconds, until};
use graff_tests::{count, merged};
use http::{Request, Response};
use http_body_util::BodyExt;
use http_body_util::channel::{Channel, Sender};
use hyper::body::Incoming;
use serde_json::{Value, json};

use self::upstream::Upstream;

/// A switch between two upstreams. Its deadline is long, so that a busy machine changes no outcome.
pub fn spec(legacy: &Upstream, candidate: &Upstream, patch: Value) -> Value {
    let spec = json!({"legacy": legacy.side(), "candidate": candidate.side(), "mode": "Compare", "compare": {"deadline": "20s"}});
    merged(spec, patch)
}

async fn switch(legacy: &Upstream, candidate: &Upstream, patch: Value) -> Local {
    Local::start(spec(legacy, candidate, patch)).await
}

pub fn answer(status: u16, content_type: &str) -> http::response::Builder {
    Response::builder().status(status).header("content-type", content_type)
}

pub fn json_answer(body: impl Into<Bytes>) -> Response<Body> {
    answer(200, "application/json").body(whole(body)).unwrap()
}

/// A body of unknown length, and the way to feed it.
fn stream() -> (Sender<Bytes, std::io::Error>, Body) {
    let (sender, body) = Channel::new(4);
    (sender, body.boxed_unsync())
}

fn chunked(chunks: impl IntoIterator<Item = Bytes, IntoIter: Send> + Send + 'static) -> Body {
    let (mut sender, body) = stream();
    tokio::spawn(async move {
        for chunk in chunks {
            if sender.send_data(chunk).await.is_err() {
                break;
            }
        }
    });
    body
}

/// A body that breaks off after its first chunk.
fn breaking() -> Body {
    let (mut sender, body) = stream();
    tokio::spawn(async move {
        sender.send_data("[1,".into()).await.unwrap();
        seconds(0.1).await;
        sender.abort(std::io::Error::other("crash"));
    });
    body
}

fn fields(route: &Value) -> Vec<&str> {
    route["differences"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|found| found["path"].as_str().unwrap())
        .collect()
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    std::io::copy(
        &mut flate2::read::GzEncoder::new(plain, flate2::Compression::fast()),
        &mut packed,
    )
    .unwrap();
    packed
}
