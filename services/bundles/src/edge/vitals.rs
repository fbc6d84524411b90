//! What an edge tells the operator, which judges a canary by it.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use graff_runtime::causes;
use serde::{Deserialize, Serialize};

use super::Edge;
use crate::blob::Hash;

pub const VITALS_PATH: &str = "/vitals";

#[derive(Clone, Serialize, Deserialize)]
pub struct Vitals {
    /// Since it started. A failure is a 503, the only error that is not the client's.
    pub requests: u64,
    pub failures: u64,
    /// What it can't reach of the origin and the storage.
    pub unreached: Option<String>,
}

impl Edge {
    pub fn admin_routes(self: Arc<Self>) -> Router {
        Router::new().route(VITALS_PATH, post(async move || Json(self.vitals().await)))
    }

    async fn vitals(&self) -> Vitals {
        let mut unreached =
            (self.metrics.origin_up.get() == 0).then(|| "it can't reach the origin".to_owned());
        if let Some(storage) = &self.backing.storage {
            let probe = tokio::time::timeout(
                Duration::from_millis(800),
                storage.size(Hash([0; 32]).into()),
            )
            .await;
            let cause = probe.map_or(Some("no answer in time".into()), |size| {
                size.err().map(|error| causes(&error))
            });
            unreached =
                unreached.or(cause.map(|cause| format!("it can't reach the storage: {cause}")));
        }
        let (requests, failures) = self.metrics.requests_and_failures();
        Vitals { requests, failures, unreached }
    }
}
