//! Plans one release's next move from what its origin reports.

use std::collections::BTreeMap;

use graff_api::bundles::{BundleReleaseSpec, PrometheusGate};
use graff_api::decision;
use graff_api::status::{Outcome, PastRollout};
use graff_bundles::origin::protocol::{Action, Arrival, Move, Offer, Standing, Tally};
use graff_rollout::{
    Decision, DeviceRules, Devices, Finding, Judgement, Order, Reach, Reason, StepFacts, Steps,
    Verdict,
};
use graff_runtime::schema::Format;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::decisions::Decisions;
use crate::health::{Health, whole_second};
use crate::policy;

pub enum Plan {
    /// The origin has to store this first.
    Move(Move),
    /// The same, for the failure of the release before, which ended so.
    FailEarlier(Move, PastRollout),
    /// With what a step is waiting for.
    Stay(Steps, Option<Finding>),
}

/// What an origin keeps for the planner, and never reads.
#[derive(Serialize, Deserialize)]
struct Notes<T> {
    #[serde(default)]
    format: Format<1>,
    #[serde(flatten)]
    noted: T,
}

fn read_notes<T: DeserializeOwned>(notes: &Value) -> Result<Option<T>, Health> {
    let notes = Option::<Notes<T>>::deserialize(notes).map_err(|error| {
        Health::stalled("LedgerUnreadable", format!("this release's record in the origin: {error}"))
    })?;
    Ok(notes.map(|notes| notes.noted))
}

/// While `paused`, nothing widens by itself.
pub fn plan(
    line: &str,
    spec: &BundleReleaseSpec,
    annotations: &BTreeMap<String, String>,
    standing: &Standing,
    paused: bool,
    now: Timestamp,
) -> Result<Plan, Health> {
    let stored: Option<Steps> = read_notes(&standing.release_notes)?;
    let acted: Decisions = read_notes(&standing.line_notes)?.unwrap_or_default();
    let mut decisions = acted.clone();
    let decision = decisions.take(annotations, &standing.revision);
    let full = decision.is_some_and(|(_, value)| value.ends_with(decision::FULL));
    let mut steps = stored.clone().unwrap_or_else(|| match standing.arrival {
        Arrival::InSteps => Steps::begin(standing.offer.percent, now),
        Arrival::First => {
            Steps::whole(Finding::new(Reason::Deployed, "a first release goes to all devices"), now)
        }
        Arrival::Restored => {
            Steps::whole(Finding::new(Reason::Reverted, "it was with all devices before"), now)
        }
    });

    let (rollout, gate) = (&spec.rollout, &spec.rollout.gate);
    let rules = DeviceRules {
        max_failure_rate: gate.max_failure_rate,
        confidence: gate.confidence,
        min_duration: gate.min_duration(),
    };
    let to = |action, decisions: &Decisions, steps: &Steps| Move {
        line: line.to_owned(),
        version: standing.version,
        action,
        line_notes: json!(Notes { format: Format, noted: decisions }),
        release_notes: json!(Notes { format: Format, noted: steps }),
    };
    if let Some(earlier) = &standing.earlier {
        let known: Option<Steps> = read_notes(&earlier.notes)?;
        let mut steps = known.unwrap_or_else(|| Steps::begin(100, earlier.date));
        let all = devices(earlier.all, earlier.all);
        if steps.watch(rules.judge(all, all, SignedDuration::ZERO), now) {
            let (revision, Finding { reason, message }) =
                (earlier.revision.clone(), steps.finding.clone());
            let past = PastRollout {
                revision,
                outcome: Outcome::RolledBack,
                reason: reason.to_string(),
                message,
                time: whole_second(now),
            };
            return Ok(Plan::FailEarlier(to(Action::FailEarlier, &acted, &steps), past));
        }
    }
    let mut waiting = None;
    let action = match (steps.reach, decision.map(|(decision, _)| decision)) {
        (Reach::RolledBack, Some(Decision::Retry)) => {
            steps = Steps::begin(rollout.steps.first().copied().unwrap_or(100), now);
            Action::Retry(steps.percent)
        }
        (Reach::RolledBack, Some(Decision::Promote)) if full => {
            steps = Steps::whole(Finding::new(Reason::Approved, "promoted on request"), now);
            Action::Retry(100)
        }
        (_, decision) => {
            let [added, all] =
                [standing.added, standing.all].map(|tally| devices(tally, standing.all));
            let judgement = rules.judge(added, all, now.duration_since(steps.since));
            let facts = StepFacts {
                steps: &rollout.steps,
                suspended: spec.suspend,
                order: match decision {
                    Some(Decision::Abort) => Some(Order::Abort),
                    Some(Decision::Promote) => {
                        Some(if full { Order::AllSteps } else { Order::NextStep })
                    }
                    Some(Decision::Retry) | None => None,
                },
                judgement: with_query(judgement, gate.prometheus.as_ref(), &standing.readings),
            };
            let before = steps.clone();
            waiting = steps.advance(
                facts,
                &policy::of(&gate.durations, gate.on_inconclusive, gate.approval),
                now,
            );
            if paused && decision.is_none() && steps.since != before.since {
                steps = before;
            }
            match steps.reach {
                Reach::RolledBack => Action::Fail,
                reach => Action::Offer(Offer {
                    floor: steps.floor,
                    percent: steps.percent,
                    watched: reach != Reach::Settled,
                }),
            }
        }
    };
    if stored.as_ref() == Some(&steps) && decisions == acted {
        return Ok(Plan::Stay(steps, waiting));
    }
    Ok(Plan::Move(to(action, &decisions, &steps)))
}

/// An app may put a download off. But where no device is ever heard from, an offer counts as a download.
fn devices(tally: Tally, all: Tally) -> Devices {
    let Tally { offered, downloaded, running, failed, failed_widely, failing_networks } = tally;
    let silent = if all.downloaded + all.running + all.failed == 0 { offered } else { downloaded };
    Devices { silent, running, failed, failed_widely, failing_networks }
}

/// One reading over the limit holds a release, and two in a row fail it.
fn with_query(
    devices: Judgement,
    gate: Option<&PrometheusGate>,
    readings: &[Result<f64, String>],
) -> Judgement {
    let Some(PrometheusGate { max, .. }) = gate.filter(|_| devices.verdict != Verdict::Fail) else {
        return devices;
    };
    let over = |value| format!("the Prometheus query gives {value}, over {max}");
    match readings {
        [Ok(last), Ok(before)] if last > max && before > max => {
            Judgement::fail(Reason::QueryFailed, over(last))
        }
        [Ok(last), ..] if last > max => Judgement::inconclusive(Reason::QueryUnmet, over(last)),
        [Ok(_), ..] => devices,
        [Err(cause), ..] => {
            Judgement::inconclusive(Reason::QueryUnmet, format!("the Prometheus query: {cause}"))
        }
        [] => Judgement::inconclusive(
            Reason::QueryUnmet,
            "the Prometheus query has not been asked yet",
        ),
    }
}
