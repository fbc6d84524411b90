//! Plans what each resource needs, and applies it to a cluster.
//!
//! A reconcile observes, plans, reports and applies. Planning does no I/O, so `graff run` shares it.

pub mod bundles;
mod children;
mod cluster;
pub mod comments;
mod decisions;
mod events;
mod expose;
mod gray;
pub mod health;
mod ledger;
mod metrics;
pub mod operator;
mod own_pods;
mod policy;
mod secrets;
pub mod settings;
pub mod switch;

pub use cluster::credentials::entries as secret_entries;
pub use own_pods::{ADMIN_FOLDER, ADMIN_PORT, HTTP_PORT, METRICS_PORT};
