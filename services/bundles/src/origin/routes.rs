//! What an origin answers on its admin port.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use graff_runtime::causes;
use http::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Origin, Service, adoption, protocol};
use crate::{catalogue, sighting, storage};

impl Service {
    pub fn routes(self: Arc<Self>) -> Router {
        let piece = |origin: Arc<Origin>, piece| async move {
            let bytes = origin.storage.piece(piece).await.map_err(|error| causes(&error))?;
            Ok(bytes.map(|bytes| BASE64_STANDARD.encode(bytes)))
        };
        let routes = route(protocol::PATH, true, Origin::sync)
            .merge(route(catalogue::PATH, false, Origin::await_changes))
            .merge(route(sighting::PATH, true, Origin::take_sightings))
            .merge(route(adoption::DOWNLOADS_PATH, true, Origin::take_downloads))
            .merge(route(adoption::PATH, false, Origin::adoption))
            .merge(route(storage::PATH, false, piece));
        routes.with_state(self)
    }
}

fn route<M, A, F>(path: &str, writes: bool, answer: fn(Arc<Origin>, M) -> F) -> Router<Arc<Service>>
where
    M: DeserializeOwned + Send + 'static,
    A: Serialize + 'static,
    F: Future<Output = Result<A, String>> + Send + 'static,
{
    let handler = move |State(service): State<Arc<Service>>, Json(message): Json<M>| async move {
        let unavailable = |cause| (StatusCode::SERVICE_UNAVAILABLE, cause);
        let origin =
            service.origin.read().clone().filter(|origin| !(writes && origin.over.is_cancelled()));
        let origin = origin.ok_or_else(|| unavailable(service.cause.read().clone()))?;
        answer(origin, message).await.map(Json).map_err(unavailable)
    };
    Router::new().route(path, post(handler))
}
