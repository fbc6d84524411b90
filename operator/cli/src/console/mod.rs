//! `graff console`: a web console on loopback, which acts with its caller's rights.

mod assets;
mod guard;
mod overview;
mod pods;
mod resource;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use graff_runtime::drain::stop_signal;
use http::StatusCode;
use serde_json::Value;

use self::overview::Overview;
use crate::target::{Target, TargetArgs};
use crate::{BadInput, print};

#[derive(clap::Args)]
pub struct Args {
    /// An address on loopback
    #[arg(long, default_value = "127.0.0.1:8484", value_name = "ADDR")]
    listen: SocketAddr,
}

struct Console {
    target: Target,
    overview: Overview,
}

type State = axum::extract::State<Arc<Console>>;

/// The page shows it in place of what it asked for.
struct Trouble(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Trouble {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, graff_runtime::causes(self.0.as_ref())).into_response()
    }
}

type Answer = Result<Json<Value>, Trouble>;

pub async fn run(Args { listen }: Args, target: TargetArgs) -> anyhow::Result<()> {
    if !listen.ip().is_loopback() {
        let why = "whoever reaches the console has your rights, so it listens on loopback only";
        return Err(BadInput(format!("--listen: {why}; from another machine, use `ssh -L`")).into());
    }
    let (stop, namespace) = (stop_signal()?, target.namespace.clone());
    let target = target.open().await?;
    let listener = tokio::net::TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen}; choose another with --listen"))?;
    let console = Console { overview: Overview::start(&target, namespace), target };
    let of_one = Router::new()
        .route("/", get(resource::show))
        .route("/events", get(resource::events))
        .route("/decisions", post(resource::decide))
        .route("/traffic", get(pods::traffic))
        .route("/adoption", get(pods::adoption))
        .route("/flows", get(pods::flows))
        .route("/dead-letters", get(pods::dead_letters))
        .route("/flow", get(pods::flow))
        .route("/retries", post(pods::retry));
    let routes = assets::routes()
        .route("/api/resources", get(overview::list))
        .nest("/api/{kind}/{namespace}/{name}", of_one)
        .layer(axum::middleware::from_fn(guard::guard))
        .with_state(Arc::new(console));
    print(&format!("The console is at http://{}/\n", listener.local_addr()?))?;
    tokio::select! {
        ended = axum::serve(listener, routes).into_future() => Ok(ended?),
        () = stop => Ok(()),
    }
}
