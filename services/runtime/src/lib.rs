//! What every Graff service shares: admin port, config swap, metrics, logs, traces, drain and breaker.

pub mod admin;
pub mod breaker;
pub mod client;
pub mod clock;
pub mod config;
pub mod drain;
pub mod fingerprint;
pub mod headers;
pub mod logging;
pub mod observability;
pub mod schema;
pub mod sendfile;
pub mod server;
pub mod socket;
pub mod thinner;
pub mod tls;
pub mod trace;

/// What a service's entry point gives. An `async fn` would be compiled again in each crate that calls it, with that
/// crate's settings, and so would all that it spawns.
pub type Task<T = ()> = std::pin::Pin<Box<dyn Future<Output = T> + Send>>;

/// An error with all its causes, on one line.
pub fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let mut parts: Vec<String> = chain.map(ToString::to_string).collect();
    parts.dedup_by(|cause, outer| outer.contains(cause.as_str()));
    parts.join(": ")
}
