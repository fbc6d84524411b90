//! Apps, devices and servers for trying over-the-air updates.

pub mod app;
pub mod artifacts;
pub mod crowd;
pub mod server;
pub mod shop;

use serde_json::Value;

/// The phase and the percentage of a release, once its status is of its current generation.
pub fn standing(release: &Value) -> (&str, u64) {
    let rollout = &release["status"]["rollout"];
    match crate::local::health(release) {
        ("", ..) | (_, "Fetching" | "WaitingForServer" | "OriginUnavailable", _) => ("", 0),
        _ => (
            rollout["phase"].as_str().unwrap_or_default(),
            rollout["percent"].as_u64().unwrap_or(0),
        ),
    }
}
