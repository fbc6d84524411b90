//! The flow log and the dead letters, for whoever is on call.

use std::collections::HashSet;

use graff_messaging::flow_log::{By, FlowLog, Search};
use graff_messaging::{Envelope, Kind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Site;
use crate::problem::{Outcome, Problem};

const MOST_FLOWS: usize = 30;
/// Of one flow's messages, so that a list stays cheap for the store that serves readers.
const MOST_SUMMED: u32 = 200;

#[derive(Serialize, Deserialize)]
pub struct FlowSummary {
    pub id: String,
    pub name: String,
    pub began: Option<Timestamp>,
    /// What its first message is about.
    pub about: String,
    /// Up to 200.
    pub messages: usize,
    /// Its last notice, such as completed, compensated or dead.
    pub notice: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Letter {
    pub id: String,
    pub service: String,
    pub since: Timestamp,
    pub failures: u32,
    pub reason: String,
    pub r#type: Option<String>,
    pub flow: Option<String>,
}

fn summary(id: String, messages: &[Envelope]) -> Option<FlowSummary> {
    let (first, notice) = (messages.first()?, messages.iter().rfind(|it| it.kind == Kind::Notice));
    Some(FlowSummary {
        id,
        name: first.context.flowname.clone().unwrap_or_default(),
        began: first.time,
        about: first.entity.iter().chain(&first.subject).cloned().collect::<Vec<_>>().join(" "),
        messages: messages.len(),
        notice: notice.and_then(|it| it.r#type.rsplit('.').next()).map(Into::into),
    })
}

impl Site {
    /// The latest, or those that `about` names: by a flow's or a saga's id, an entity's id, or a kind of entity.
    pub(crate) async fn find_flows(&self, about: Option<String>) -> Outcome<Vec<FlowSummary>> {
        let (log, mut seen, mut flows) =
            (FlowLog::new(self.store.clone()), HashSet::new(), Vec::new());
        for by in about.map_or(vec![By::Time], |it| {
            [By::Flow, By::Saga, By::Subject, By::Entity].map(|by| by(it.clone())).into()
        }) {
            for id in log
                .find(Search { most: 500, ..by.into() })
                .await?
                .into_iter()
                .filter_map(|it| it.context.flowid)
            {
                if flows.len() < MOST_FLOWS && seen.insert(id.clone()) {
                    let start = log
                        .find(Search { most: MOST_SUMMED, ..By::Flow(id.clone()).into() })
                        .await?;
                    flows.extend(summary(id, &start));
                }
            }
        }
        Ok(flows)
    }

    pub(crate) async fn flow(&self, id: String) -> Outcome<Vec<Envelope>> {
        let log = FlowLog::new(self.store.clone());
        let of_saga = log.find(By::Saga(id.clone())).await?.pop().and_then(|it| it.context.flowid);
        Some(log.flow(&of_saga.unwrap_or(id)).await?.0)
            .filter(|it| !it.is_empty())
            .ok_or_else(|| Problem::missing("flow; they are kept for seven days"))
    }

    /// Up to 100 of each service.
    pub(crate) async fn dead_letters(&self) -> Outcome<Vec<Letter>> {
        let mut all = Vec::new();
        for (service, gateway) in self.readiness.services.get().into_iter().flatten() {
            all.extend(gateway.dead_letters("").await?.into_iter().map(|it| {
                let (r#type, flow) = it.message.map(|it| (it.r#type, it.context.flowid)).unzip();
                Letter {
                    id: it.id,
                    service: service.to_string(),
                    since: it.since,
                    failures: it.failures,
                    reason: it.reason,
                    r#type,
                    flow: flow.flatten(),
                }
            }));
        }
        Ok(all)
    }

    pub(crate) async fn retry(&self, id: &str) -> Outcome<()> {
        for (_, gateway) in self
            .readiness
            .services
            .get()
            .into_iter()
            .flatten()
            .filter(|_| id.bytes().all(|it| it.is_ascii_hexdigit()))
        {
            if gateway.retry(id).await? {
                return Ok(());
            }
        }
        Err(Problem::missing("dead letter"))
    }
}
