//! What only a resource's pods know: samples, plots, flows and dead letters.

use anyhow::Context;
use axum::Json;
use axum::extract::Query;
use graff_api::bundles::BundleRelease;
use graff_api::switch::GraffSwitch;
use graff_bundles::origin::adoption;
use graff_comments::admin::{DEAD_LETTERS, FLOW, FLOWS, RETRY};
use graff_controller::bundles::{credentials_name, origin_selector, server_of};
use graff_messaging::flow_log::Flow;
use graff_runtime::admin::Connection;
use graff_switch::admin::{HISTORY_PATH, SAMPLES_PATH, Sample};
use graff_switch::history::{self, Point, Series};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::resource::Focus;
use super::{Answer, State};
use crate::comments::admin_port;
use crate::diff::fetch::{ask_proxies, base_url};
use crate::diff::render::curl;
use crate::kind::{Found, Kind};
use crate::state_dir::key;

/// The commonest are shown.
const MOST_SAMPLES: usize = 50;

pub async fn traffic(console: State, found: Found, Query(Focus { route }): Query<Focus>) -> Answer {
    let switch: GraffSwitch = found.typed()?;
    let series = &route.clone().map_or(Series::AllRoutes, Series::Route);
    let ask = |mut proxy: Connection| async move {
        let samples: Vec<Sample> = proxy.call(SAMPLES_PATH, &()).await?;
        // The differences are worth showing without the plots.
        let plot: Vec<Point> = proxy.call(HISTORY_PATH, series).await.unwrap_or_default();
        let canary: Vec<Point> =
            proxy.call(HISTORY_PATH, &Series::Canary).await.unwrap_or_default();
        Ok((samples, [plot, canary]))
    };
    let (heard, problems) = ask_proxies(&console.target, &switch, ask).await?;
    let (samples, plots): (Vec<_>, Vec<_>) = heard.into_iter().unzip();
    let [plot, canary] =
        [0, 1].map(|which| history::merged(plots.iter().flat_map(|it| &it[which]).copied()));
    let mut samples = crate::diff::merged(samples.concat());
    samples.retain(|it| route.as_ref().is_none_or(|route| it.route == *route));
    samples.sort_by_key(|it| std::cmp::Reverse(it.count));
    let base_url = base_url(&console.target, &switch);
    let shown = |it: &Sample| json!({"sample": it, "curl": curl(&it.request, &base_url)});
    let shown: Vec<_> = samples.iter().take(MOST_SAMPLES).map(shown).collect();
    Ok(Json(json!({
        "step": history::STEP, "plot": plot, "canary": canary, "samples": shown, "fields": samples.len(), "problems": problems,
    })))
}

pub async fn adoption(console: State, found: Found) -> Answer {
    let release: BundleRelease = found.typed()?;
    let (namespace, name) =
        server_of(&release.namespace().unwrap_or_default(), release.spec.server.as_ref());
    let server = console.target.get(Kind::Server, &namespace, &name).await?.object;
    let mut ports = console
        .target
        .admin_ports(&server, &credentials_name(&name), &origin_selector(&name))
        .await?;
    let origin = ports.pop().with_context(|| format!("the origin of {name} is not running"))?;
    Ok(Json(origin.connect().await?.call(adoption::PATH, &key(&release)).await?))
}

async fn site(console: &State, found: &Found) -> anyhow::Result<Connection> {
    admin_port(&console.target, &found.typed()?).await?.connect().await
}

#[derive(Deserialize)]
pub struct Search {
    about: Option<String>,
}

pub async fn flows(console: State, found: Found, Query(Search { about }): Query<Search>) -> Answer {
    Ok(Json(site(&console, &found).await?.call(FLOWS, &about).await?))
}

pub async fn dead_letters(console: State, found: Found) -> Answer {
    Ok(Json(site(&console, &found).await?.call(DEAD_LETTERS, &()).await?))
}

#[derive(Deserialize)]
pub struct Id {
    id: String,
}

/// Each message comes after its cause.
pub async fn flow(console: State, found: Found, Query(Id { id }): Query<Id>) -> Answer {
    let flow = Flow(site(&console, &found).await?.call(FLOW, &id).await?);
    Ok(Json(
        flow.outline().into_iter().map(|(_, message)| Value::from(message.attributes())).collect(),
    ))
}

pub async fn retry(console: State, found: Found, Json(Id { id }): Json<Id>) -> Answer {
    Ok(Json(site(&console, &found).await?.call(RETRY, &id).await?))
}
