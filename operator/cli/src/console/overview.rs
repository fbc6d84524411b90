//! One row for each resource, with what needs attention first. In a cluster, watches keep them current.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use axum::Json;
use futures::StreamExt;
use graff_api::status::{READY, STALLED, Time};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Answer, State};
use crate::kind::{Found, Kind};
use crate::state_dir::{ADMIN_ANNOTATION, StateDir, key};
use crate::target::{Target, refusal};

/// A watch whose connection has died without a word is begun anew after so long.
const WATCH_SECONDS: u32 = 30;
/// How the reasons for an outage end.
const OUTAGES: [&str; 3] = ["Unavailable", "Unreachable", "Degraded"];

/// The most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Attention {
    Stalled,
    /// Something that it depends on does not answer.
    Impaired,
    /// For a person's decision.
    Waiting,
    /// It serves, but its evidence has turned something up.
    Differs,
    Unmanaged,
    Working,
    Ready,
}

#[derive(Clone, Serialize)]
pub struct Row {
    attention: Attention,
    kind: String,
    namespace: String,
    name: String,
    reason: String,
    message: String,
    since: Option<Time>,
    /// What its kind is judged by.
    gist: Value,
}

impl Row {
    pub fn of(found: &Found) -> Self {
        let status = &found.object.data["status"];
        let is_taken_up = status["observedGeneration"].as_i64() == found.object.metadata.generation;
        let condition = found.condition().filter(|_| is_taken_up);
        let routes = || status["routes"].as_array().into_iter().flatten();
        let failing = routes().filter(|it| it["verdict"] == "Fail").count();
        let waits = [&status["rollout"], &status["proxy"]].iter().any(|it| it["phase"] == "Paused")
            || routes().any(|it| it["auto"]["awaitingApproval"] == true)
            || status["deadLetters"].is_number();
        let attention = match condition.as_ref().map(|it| it.type_.as_str()) {
            None => Attention::Unmanaged,
            Some(STALLED) => Attention::Stalled,
            _ if condition
                .as_ref()
                .is_some_and(|it| OUTAGES.iter().any(|end| it.reason.ends_with(end))) =>
            {
                Attention::Impaired
            }
            _ if waits => Attention::Waiting,
            _ if failing > 0 => Attention::Differs,
            Some(READY) => Attention::Ready,
            Some(_) => Attention::Working,
        };
        let gist = match found.kind {
            Kind::Switch => {
                json!({"mode": status["mode"], "compared": status["compared"], "failing": failing, "sync": status["sync"]["phase"]})
            }
            Kind::Release => {
                json!({"percent": status["rollout"]["percent"], "running": status["devices"]["running"]})
            }
            Kind::Server => json!({"releases": status["releases"]}),
            Kind::Comments => {
                json!({"engine": status["store"]["engine"], "deadLetters": status["deadLetters"]})
            }
        };
        let unmanaged = ("".into(), "its latest spec has not been taken up yet".into(), None);
        let (reason, message, since) = condition
            .map_or(unmanaged, |it| (it.reason, it.message, Some(it.last_transition_time)));
        let (namespace, name) =
            (found.object.namespace().unwrap_or_default(), found.object.name_any());
        Self {
            attention,
            kind: found.kind.resource().kind,
            namespace,
            name,
            reason,
            message,
            since,
            gist,
        }
    }
}

/// Of one kind.
#[derive(Default)]
struct Seen {
    rows: HashMap<String, Row>,
    /// Its first list has ended, well or not.
    is_known: bool,
    /// Why it has only one namespace.
    limit: Option<String>,
    problem: Option<String>,
}

pub struct Overview(Vec<watch::Receiver<Seen>>);

impl Overview {
    pub fn start(target: &Target, namespace: Option<String>) -> Self {
        let Target::Cluster(client) = target else { return Self(Vec::new()) };
        let start = |kind| {
            let (sender, receiver) = watch::channel(Seen::default());
            tokio::spawn(follow(client.clone(), kind, namespace.clone(), sender));
            receiver
        };
        Self(Kind::ALL.map(start).into())
    }
}

/// Without `namespace` it follows all, or the context's if it may not.
async fn follow(
    client: Client,
    kind: Kind,
    mut namespace: Option<String>,
    seen: watch::Sender<Seen>,
) {
    let (resource, mut listed) = (kind.resource(), HashMap::new());
    'scope: loop {
        let api = match &namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        let mut events = pin!(
            watcher::watcher(api, watcher::Config::default().timeout(WATCH_SECONDS))
                .default_backoff()
        );
        loop {
            // A watch that has come back says nothing until something changes. One that still fails says so again.
            let Ok(Some(event)) =
                tokio::time::timeout(Duration::from_secs(120), events.next()).await
            else {
                seen.send_modify(|seen| seen.problem = None);
                continue;
            };
            let row = |object| (key(&object), Row::of(&Found { kind, object }));
            let problem = match event {
                Ok(Event::Init) => {
                    listed.clear();
                    continue;
                }
                Ok(Event::InitApply(object)) => {
                    listed.extend([row(object)]);
                    continue;
                }
                Ok(event) => {
                    seen.send_modify(|seen| match event {
                        Event::Apply(object) => seen.rows.extend([row(object)]),
                        Event::Delete(object) => _ = seen.rows.remove(&key(&object)),
                        _ => seen.rows = std::mem::take(&mut listed),
                    });
                    None
                }
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if status.code == 403 && namespace.is_none() =>
                {
                    let own = namespace.insert(client.default_namespace().into());
                    let limit = format!(
                        "You may not list every namespace, so this is {own} alone. Choose another with -n."
                    );
                    seen.send_modify(|seen| seen.limit = Some(limit));
                    continue 'scope;
                }
                Err(
                    watcher::Error::InitialListFailed(error @ kube::Error::Api(_))
                    | watcher::Error::WatchStartFailed(error @ kube::Error::Api(_)),
                ) => Some(refusal(error).to_string()),
                // It tries again, and each request finds out for itself whether the cluster answers.
                Err(_) => continue,
            };
            seen.send_modify(|seen| (seen.is_known, seen.problem) = (true, problem));
        }
    }
}

/// Says so if the `graff run` that wrote `state` has ended.
pub async fn stopped(state: &StateDir) -> Option<String> {
    let one = [Kind::Switch, Kind::Server, Kind::Comments]
        .into_iter()
        .find_map(|kind| state.all(kind, None).ok()?.pop())?;
    let refused = tokio::net::TcpStream::connect(one.object.annotations().get(ADMIN_ANNOTATION)?)
        .await
        .is_err();
    refused.then(|| "This `graff run` has ended. What you see is the last that it stored.".into())
}

pub async fn list(console: State) -> Answer {
    let (mut rows, mut problems) = (Vec::new(), Vec::new());
    match &console.target {
        Target::Local(state, _) => {
            rows.extend(console.target.list(false).await?.iter().map(Row::of));
            problems.extend(stopped(state).await);
        }
        Target::Cluster(client) => {
            let answer =
                tokio::time::timeout(Duration::from_secs(5), client.apiserver_version()).await;
            answer.context("the cluster does not answer")?.map_err(refusal)?;
        }
    }
    for mut kind in console.overview.0.clone() {
        let seen = kind.wait_for(|seen| seen.is_known).await?;
        rows.extend(seen.rows.values().cloned());
        problems.extend(seen.limit.iter().chain(&seen.problem).cloned());
    }
    rows.sort_by(|a, b| {
        (a.attention, &a.namespace, &a.name, &a.kind).cmp(&(
            b.attention,
            &b.namespace,
            &b.name,
            &b.kind,
        ))
    });
    problems.sort();
    problems.dedup();
    Ok(Json(json!({"rows": rows, "problems": problems})))
}
