//! `BundleRelease` and `BundleServer`: the pure planners, and the exchange with an origin.
//!
//! A release's state is in its origin, not in its status, so that it outlives the cluster.

pub(crate) mod driver;
mod gate;
mod lines;
mod release_status;
pub(crate) mod server;
mod wish;

pub use lines::{Lines, Origin, Wanted};
pub use server::{Stores, admit, origin_away, settings};
pub use wish::{server_of, validate};

pub use crate::cluster::links::Link;

/// Selects a server's origin.
pub fn origin_selector(name: &str) -> String {
    format!(
        "{}={name},{}={}",
        server::OWNER_LABEL,
        crate::children::PART_LABEL,
        server::ORIGIN.part
    )
}

/// The name of the Secret that holds a server's admin credentials.
pub fn credentials_name(name: &str) -> String {
    crate::children::child_name(name, server::CREDENTIALS.part)
}
