//! The switch: a proxy that compares an old and a new service, and moves traffic between them.
//!
//! Its first duty is to be invisible. Unless a route is in Candidate, a slow, dead or wrong
//! candidate never changes what a client gets.

pub mod admin;
mod body;
pub mod check;
pub mod compare;
pub mod config;
pub mod endpoint;
pub mod history;
mod journal;
mod metrics;
mod noise;
mod notebook;
pub mod privacy;
pub mod probe;
mod proxy;
pub mod redact;
mod request;
mod routing;
mod table;
pub mod tally;
mod upstream;

pub use proxy::Switch;
pub use routing::Router;
pub use table::validate;
