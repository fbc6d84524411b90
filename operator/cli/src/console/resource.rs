//! What the API server knows of one resource, and decisions on it.

use std::sync::Arc;

use anyhow::anyhow;
use axum::Json;
use axum::extract::{FromRequestParts, Path};
use graff_api::switch::GraffSwitch;
use graff_controller::switch::samples_for_a_pass;
use graff_rollout::Decision;
use http::request::Parts;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::overview::{Row, stopped};
use super::{Answer, Console, State, Trouble};
use crate::decide::Order;
use crate::kind::{Found, Kind};
use crate::target::{Target, refusal};

impl FromRequestParts<Arc<Console>> for Found {
    type Rejection = Trouble;

    async fn from_request_parts(
        parts: &mut Parts,
        console: &Arc<Console>,
    ) -> Result<Self, Trouble> {
        let Path((kind, namespace, name)) =
            Path::<(String, String, String)>::from_request_parts(parts, console).await?;
        // They become part of a URL at the API server.
        let is_name = |text: &str| {
            !text.starts_with('.')
                && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it))
        };
        let kind = Kind::ALL
            .into_iter()
            .find(|it| it.resource().kind == kind && is_name(&namespace) && is_name(&name));
        Ok(console
            .target
            .get(kind.ok_or(anyhow!("this address names no resource"))?, &namespace, &name)
            .await?)
    }
}

/// A decision as it was offered. It is refused if it would now mean something else.
#[derive(Serialize, Deserialize)]
pub struct Choice {
    verb: Verb,
    route: Option<String>,
    words: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Verb {
    Promote,
    Abort,
    Retry,
    RetrySync,
}

impl Verb {
    fn order(self, found: &Found, route: Option<&str>) -> anyhow::Result<Order> {
        let decision = match self {
            Self::Promote => Decision::Promote,
            Self::Abort => Decision::Abort,
            Self::Retry => Decision::Retry,
            Self::RetrySync => {
                // It makes the target follow a drop, so it is offered only once status tells of one.
                let is_dropped =
                    found.condition().is_some_and(|it| it.reason == "CollectionDropped");
                anyhow::ensure!(is_dropped && route.is_none(), "its sync has lost no collection");
                return Ok(Order::retry_sync());
            }
        };
        Order::new(decision, found, route, false)
    }
}

#[derive(Deserialize)]
pub struct Focus {
    pub route: Option<String>,
}

pub async fn show(console: State, mut found: Found, focus: axum::extract::Query<Focus>) -> Answer {
    let mut choices = Vec::new();
    for route in std::iter::once(None).chain(focus.route.as_deref().map(Some)) {
        choices.extend(
            [Verb::Promote, Verb::Abort, Verb::Retry, Verb::RetrySync].into_iter().filter_map(
                |verb| {
                    Some(Choice {
                        verb,
                        route: route.map(Into::into),
                        words: verb.order(&found, route).ok()?.words,
                    })
                },
            ),
        );
    }
    let switch = found.typed::<GraffSwitch>().ok().filter(|_| found.kind == Kind::Switch);
    let samples = switch.as_ref().map(|it| samples_for_a_pass(&it.spec.gate));
    let suggestions = switch.as_ref().map(crate::diff::suggestions).filter(|it| !it.is_null());
    let suggestions = suggestions.map(|it| graff_api::yaml::to_string(&it)).transpose()?;
    let problem = match &console.target {
        Target::Local(state, _) => stopped(state).await,
        Target::Cluster(_) => None,
    };
    choices.retain(|_| problem.is_none());
    found.tidy();
    let data = &found.object.data;
    Ok(Json(json!({
        "row": Row::of(&found), "spec": data["spec"], "status": data["status"], "choices": choices,
        "suggestions": suggestions, "samplesForAPass": samples, "problem": problem,
    })))
}

pub async fn decide(console: State, found: Found, Json(choice): Json<Choice>) -> Answer {
    let order = choice.verb.order(&found, choice.route.as_deref())?;
    if order.words != choice.words {
        return Err(
            anyhow!("it has changed, and this would now {}; look again", order.words).into()
        );
    }
    order.give(&console.target, &found).await?;
    Ok(Json(Value::Null))
}

/// The latest first. A `graff run` has its events only in its log, and gives null.
pub async fn events(console: State, found: Found) -> Answer {
    let Target::Cluster(client) = &console.target else { return Ok(Json(Value::Null)) };
    let api =
        Api::<Event>::namespaced(client.clone(), &found.object.namespace().unwrap_or_default());
    let about = format!("involvedObject.uid={}", found.object.uid().unwrap_or_default());
    let mut events = api.list(&ListParams::default().fields(&about)).await.map_err(refusal)?.items;
    let time = |it: &Event| {
        let latest = it
            .series
            .as_ref()
            .and_then(|it| it.last_observed_time.as_ref())
            .or(it.event_time.as_ref());
        latest.map(|it| it.0).or(it.last_timestamp.as_ref().map(|it| it.0))
    };
    events.sort_by_key(|it| std::cmp::Reverse(time(it)));
    let shown = |it: &Event| json!({"time": time(it), "type": it.type_, "reason": it.reason, "message": it.message});
    Ok(Json(events.iter().take(100).map(shown).collect()))
}
