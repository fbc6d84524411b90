//! The admin port: settings in, vitals out, and archives both ways.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use crate::archive::backup::BackedUp;
pub use crate::flows::{FlowSummary, Letter};
use crate::problem::Problem;
use crate::store::{Import, Memo};
use crate::{Obstacle, Site, archive};

pub const VITALS: &str = "/vitals";
pub const EXPORT: &str = "/export";
/// Begins one, and answers [`Begun`]. Below it, `ID/NUMBER` takes a chunk, and `ID` takes a [`Word`] and answers [`Import`].
pub const IMPORTS: &str = "/imports";

/// Takes what to look for, or null for the latest, and answers each [`FlowSummary`].
pub const FLOWS: &str = "/flows";
/// Takes the id of a flow or a saga, and answers the flow's messages without their data.
pub const FLOW: &str = "/flow";
/// Answers each [`Letter`].
pub const DEAD_LETTERS: &str = "/dead-letters";
/// Takes a dead letter's id.
pub const RETRY: &str = "/retry";

/// Two versions run side by side in an upgrade, so this only gains fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    /// Since it started.
    pub requests: u64,
    pub failures: u64,
    /// Of its settings.
    pub revision: u64,
    pub obstacle: Option<Obstacle>,
    pub is_ready: bool,
    pub store: Option<StoreVitals>,
    pub backup: Option<BackedUp>,
    pub dead_letters: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoreVitals {
    pub engine: String,
    pub id: String,
    /// It has held a discussion.
    pub is_used: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Begun {
    pub id: Uuid,
    pub salt: String,
}

#[derive(Serialize, Deserialize)]
pub enum Word {
    Ask,
    /// All chunks have been sent.
    Apply,
    /// With the cause.
    Abort(String),
}

type Shared = State<Arc<Site>>;

fn answer<T>(outcome: Result<T, Problem>) -> Result<Json<T>, (StatusCode, String)> {
    outcome.map(Json).map_err(|problem| (StatusCode::CONFLICT, problem.detail))
}

impl Site {
    pub fn admin_routes(self: &Arc<Self>) -> Router {
        let chunk = async |site: Shared, Path((id, number)): Path<(Uuid, i64)>, body: Bytes| {
            answer(site.store.gate.has_room().map_err(Problem::from)).map(drop)?;
            answer(site.stage_chunk(id, number, &body).await)
        };
        let word = async |site: Shared, Path(id): Path<Uuid>, Json(word): Json<Word>| {
            answer::<Import>(site.steer_import(id, &word).await)
        };
        Router::new()
            .route(VITALS, post(async |site: Shared| Json(site.vitals().await)))
            .route(
                EXPORT,
                post(async |site: Shared| {
                    axum::body::Body::from_stream(archive::export::export(site.store.clone()))
                }),
            )
            .route(IMPORTS, post(async |site: Shared| answer(site.begin_import().await)))
            .route(&format!("{IMPORTS}/{{id}}"), post(word))
            .route(&format!("{IMPORTS}/{{id}}/{{number}}"), post(chunk))
            .route(
                FLOWS,
                post(async |site: Shared, Json(about): Json<Option<String>>| {
                    answer(site.find_flows(about).await)
                }),
            )
            .route(
                FLOW,
                post(async |site: Shared, Json(id): Json<String>| answer(site.flow(id).await)),
            )
            .route(DEAD_LETTERS, post(async |site: Shared| answer(site.dead_letters().await)))
            .route(
                RETRY,
                post(async |site: Shared, Json(id): Json<String>| answer(site.retry(&id).await)),
            )
            .with_state(self.clone())
            .merge(graff_runtime::admin::config_route(self.clone()))
    }

    pub async fn vitals(&self) -> Vitals {
        let ((requests, failures), settings) =
            (self.metrics.requests_and_failures(), self.settings());
        let mut vitals = Vitals {
            requests,
            failures,
            revision: settings.revision,
            is_ready: self.is_ready(),
            obstacle: self.obstacle(),
            dead_letters: self.metrics.dead_letters(),
            ..Vitals::default()
        };
        let ask_store = async {
            let id = self.readiness.store.get()?.clone();
            vitals.store = Some(StoreVitals {
                engine: self.store.engine().into(),
                id,
                is_used: self.is_used().await.ok()?,
            });
            settings.backup.as_ref()?;
            vitals.backup = self.store.recall(Memo::BACKUP).await.ok();
            Some(())
        };
        let _left_out =
            tokio::time::timeout(std::time::Duration::from_millis(500), ask_store).await;
        vitals
    }
}
