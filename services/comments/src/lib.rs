//! Nested comments with live notifications. `docs/comments-api.md` is the manual of what it serves.
//!
//! A [`Site`] is one process's part of a CommentCluster: the API, the workers behind it, or all of them.

pub mod admin;
mod api;
pub mod archive;
mod article;
mod cache;
mod causes;
mod change;
pub mod config;
mod flows;
pub mod import;
mod limits;
mod listeners;
pub mod login;
pub mod markdown;
mod messages;
mod metrics;
mod moderation;
mod parity;
mod peers;
mod posts;
mod problem;
mod readiness;
mod sagas;
mod site;
pub mod store;
pub mod time;
mod views;
mod workers;

pub use readiness::Obstacle;
pub use site::{Backing, Invalid, Site, validate};
