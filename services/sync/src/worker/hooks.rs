//! Takes the messages of the old service's hooks, and logs the ids in them.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use graff_runtime::Task;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, DateTime, Document, Uuid};
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::Worker;
use crate::mapping::Key;
use crate::report::{Phase, clipped};
use crate::target::Target;

pub const HOOKS_PATH: &str = "/hooks";
const MAX_BODY: usize = 16 << 20;
const MAX_DOCUMENTS: usize = 10_000;
const KINDS: [&str; 4] = ["model_insert", "model_update", "model_update_ignore", "model_delete"];

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type")]
    kind: String,
    data: BTreeMap<String, Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(rename = "_id")]
    id: Bson,
}

/// Every id that JSON could have made into `id`.
fn readings(id: Bson) -> Vec<Bson> {
    let mut all = Vec::new();
    if let Bson::String(text) = &id {
        all.extend(ObjectId::parse_str(text).ok().map(Bson::from));
        all.extend(text.parse::<i64>().ok().map(Bson::from));
        all.extend(Uuid::parse_str(text).ok().map(Bson::from));
        all.extend(DateTime::parse_rfc3339_str(text).ok().map(Bson::from));
    }
    all.push(id);
    // What no `_id` can be would fail the query, again and again.
    all.retain(|id| {
        Key::of_value(id).is_some_and(|key| {
            (key.is_hashed() && id.as_str().is_some()) || key.to_id(None).is_some()
        })
    });
    all
}

type Refusal = (StatusCode, String);

fn too_large() -> Refusal {
    (
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("a message may have 16 MiB and {MAX_DOCUMENTS} documents\n"),
    )
}

impl Worker {
    /// Serves until it is dropped.
    pub fn serve_hooks(self: Arc<Self>, listener: tokio::net::TcpListener) -> Task {
        Box::pin(async move {
            let (worker, turns) = (self, Arc::new(Semaphore::new(4)));
            let take = async move |headers: HeaderMap, body: Body| {
                worker.authenticate(&headers)?;
                let _turn = turns.acquire().await;
                let take = async {
                    worker
                        .take_message(&to_bytes(body, MAX_BODY).await.map_err(|_| too_large())?)
                        .await
                };
                let late = |_| {
                    (
                        StatusCode::SERVICE_UNAVAILABLE,
                        "the message was not logged in time; send it again\n".to_owned(),
                    )
                };
                tokio::time::timeout(std::time::Duration::from_secs(30), take)
                    .await
                    .map_err(late)?
            };
            if let Err(error) =
                axum::serve(listener, Router::new().route(HOOKS_PATH, post(take))).await
            {
                tracing::error!(%error, "the port for hooks stopped");
            }
        })
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let given =
            headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        match self
            .secrets
            .token
            .as_deref()
            .map(str::trim)
            .filter(|token| !token.is_empty())
            .zip(given)
        {
            Some((token, given)) if verify_slices_are_equal(token.as_bytes(), given).is_ok() => {
                Ok(())
            }
            _ => Err((
                StatusCode::UNAUTHORIZED,
                "send Authorization: Bearer and the token of spec.sync.hooks\n".into(),
            )),
        }
    }

    pub(super) async fn take_message(&self, body: &[u8]) -> Result<StatusCode, Refusal> {
        let body = Some(body).filter(|body| body.len() <= MAX_BODY).ok_or_else(too_large)?;
        let message: Message = serde_json::from_slice(body)
            .map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
        if !KINDS.contains(&&*message.kind) {
            return Err((
                StatusCode::BAD_REQUEST,
                format!("type must be one of {}\n", KINDS.join(", ")),
            ));
        } else if message.data.keys().any(|name| name.contains('\0')) {
            return Err((StatusCode::BAD_REQUEST, "no collection has a NUL in its name\n".into()));
        } else if message.data.values().map(Vec::len).sum::<usize>() > MAX_DOCUMENTS {
            return Err(too_large());
        } else if self.report.lock().phase == Phase::Stopped {
            return Err((
                StatusCode::GONE,
                "writes have moved to the candidate, and the sync has stopped\n".into(),
            ));
        }
        let summary = message
            .data
            .iter()
            .take(100)
            .map(|(name, documents)| format!("{}: {}", clipped(name), documents.len()));
        let summary = summary.collect::<Vec<_>>().join(", ");
        let ids = |documents: Vec<Named>| {
            Bson::Array(documents.into_iter().flat_map(|it| readings(it.id)).collect())
        };
        let ids: Document =
            message.data.into_iter().map(|(name, documents)| (name, ids(documents))).collect();
        // An idle connection may have been closed, so a new one gets the second try.
        let idle = self.log.lock().pop();
        let mut outcome = Ok(());
        for known in idle.map(Some).into_iter().chain([None]) {
            let log = async {
                let mut target = match known {
                    Some(target) => target,
                    None => Target::open_for_messages(&self.secrets.target).await?,
                };
                target
                    .log_message(&message.kind, &summary, &ids)
                    .await
                    .map(|()| self.log.lock().push(target))
            };
            outcome = log.await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome.map(|()| StatusCode::ACCEPTED).map_err(|_| {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "the message can't be logged now; send it again\n".into(),
            )
        })
    }
}
