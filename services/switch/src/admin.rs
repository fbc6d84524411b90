//! The switch's admin port: config, counts, probes, samples and history.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use graff_runtime::admin::Credentials;

use crate::Switch;
use crate::history::{Point, Series};
pub use crate::journal::{Cursors, Read, Report};
pub use crate::notebook::Sample;
use crate::probe::{Results, Run};

/// Takes a [`Read`] and gives a [`Report`].
pub const REPORT_PATH: &str = "/report";
/// Takes a [`Run`] and gives its [`Results`].
pub const PROBE_PATH: &str = "/probe";

/// Takes nothing and gives a list of [`Sample`]s.
pub const SAMPLES_PATH: &str = "/samples";
/// Takes a [`Series`] and gives its [`Point`]s.
pub const HISTORY_PATH: &str = "/history";

/// Takes from another pod the clients that have just written.
pub(crate) const WRITERS_PATH: &str = "/writers";

/// `credentials` are those of the admin ports of all its pods.
pub fn routes(switch: &Arc<Switch>, credentials: &Credentials) -> Router {
    switch.writers.credentials.get_or_init(|| credentials.clone());
    Router::new()
        .route(WRITERS_PATH, post(writers))
        .route(REPORT_PATH, post(report))
        .route(PROBE_PATH, post(probe))
        .route(SAMPLES_PATH, post(samples))
        .route(HISTORY_PATH, post(history))
        .with_state(switch.clone())
        .merge(graff_runtime::admin::config_route(switch.clone()))
}

async fn report(State(switch): State<Arc<Switch>>, Json(read): Json<Read>) -> Json<Report> {
    Json(switch.report(&read))
}

async fn probe(State(switch): State<Arc<Switch>>, Json(run): Json<Run>) -> Json<Results> {
    Json(switch.probe(run).await)
}

async fn samples(State(switch): State<Arc<Switch>>) -> Json<Vec<Sample>> {
    Json(switch.table().map(|table| table.samples()).unwrap_or_default())
}

async fn history(
    State(switch): State<Arc<Switch>>,
    Json(series): Json<Series>,
) -> Json<Vec<Point>> {
    Json(switch.table().map(|table| table.history.lock().points(&series)).unwrap_or_default())
}

async fn writers(State(switch): State<Arc<Switch>>, Json(names): Json<Vec<u64>>) -> Json<()> {
    let window = switch.table().and_then(|table| Some(table.sync.as_ref()?.window));
    window.into_iter().for_each(|window| switch.writers.note(&names, window));
    Json(())
}
