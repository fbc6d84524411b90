//! Maps a spec, the last status, observations and the time to a config, children and a status.

mod discovery;
pub mod events;
pub mod gates;
pub mod handover;
pub mod ledger;
mod probes;
pub mod proxy;
mod publish;
mod route_status;
pub mod routes;
pub mod sync;
#[cfg(test)]
mod tests;
pub mod traffic;
pub mod workload;
pub mod workload_pods;

use std::collections::BTreeMap;
use std::sync::Arc;

use graff_api::switch::{GraffSwitchSpec, GraffSwitchStatus};
use graff_switch::admin::Report;
use graff_switch::config::Config;
use graff_switch::probe;
use graff_switch::tally::Tally;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use self::ledger::Ledger;
use self::traffic::{News, Sides};
use super::slots;
pub use crate::children::Children;
use crate::children::{Child, Owner, Slot};
use crate::expose;
use crate::gray::{self, Pods, Sources};
use crate::health::{Health, Level};
use crate::settings::PodSettings;

pub struct Observed<'a> {
    pub owner: &'a Owner,
    pub generation: i64,
    pub annotations: &'a BTreeMap<String, String>,
    /// The last spec that was accepted, which may be older than `generation`.
    pub spec: Option<&'a GraffSwitchSpec>,
    /// What is wrong with the current spec, or with applying it.
    pub troubles: Vec<Health>,
    pub settings: &'a PodSettings,
    /// A fingerprint of the admin credentials.
    pub credentials: &'a str,
    pub children: &'a Children,
    pub pods: &'a [Arc<Pod>],
    pub sources: &'a Sources,
    pub last_config: Option<&'a Config>,
    pub proxies: &'a [ProxyPod],
    /// A trial, and its probes' results.
    pub probes: Option<&'a (String, probe::Results)>,
    /// What runs behind `candidate.service`, if that is known.
    pub service_revision: Option<&'a str>,
    pub sync_worker: &'a sync::Heard,
    /// A fingerprint of what the sync's Secrets hold.
    pub sync_secrets: Result<String, Health>,
    pub suspended: bool,
    pub now: Timestamp,
}

/// A running proxy pod, and what its admin port said.
pub struct ProxyPod {
    pub pod: Arc<Pod>,
    /// Its config's revision, or why that isn't known.
    pub config_revision: Result<u64, String>,
    /// `None` if it wasn't heard this time.
    pub report: Option<Report>,
}

/// The planner's memory and its last word. The status has no ledger attached.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub status: GraffSwitchStatus,
    pub ledger: Ledger,
}

#[derive(Default)]
pub struct Plan {
    pub state: State,
    pub config: Option<Config>,
    pub sync: Option<graff_sync::config::Config>,
    pub apply: Vec<Child>,
    pub delete: Vec<Slot>,
    /// The trial whose probes are due.
    pub probe: Option<String>,
}

impl<'a> Observed<'a> {
    fn pods_of(&self, slot: Slot) -> Pods<'a> {
        Pods::of(slot, self.children.get(&slot).map(Arc::as_ref), self.pods, self.now)
    }

    fn is_handed_over(&self) -> bool {
        self.children
            .get(&slots::FRONT)
            .is_some_and(|front| front.annotations().contains_key(handover::HANDED_OVER))
    }

    fn reports(&self) -> impl Iterator<Item = &'a Report> {
        self.proxies.iter().filter_map(|proxy| proxy.report.as_ref())
    }
}

/// Says so if `spec` is suspended with edits that are not in force.
pub fn withheld(spec: &GraffSwitchSpec, accepted: Option<&GraffSwitchSpec>) -> Option<Health> {
    let is_edited = || {
        accepted.is_none_or(|old| GraffSwitchSpec { suspend: old.suspend, ..spec.clone() } != *old)
    };
    (spec.suspend && is_edited())
        .then(|| Health::reconciling("Suspended", "edits wait for spec.suspend to be lifted"))
}

pub fn plan(observed: &Observed<'_>, before: &State) -> Plan {
    let mut concerns = observed.troubles.clone();
    let mut plan = match observed.spec {
        Some(spec) => serve(spec, observed, before, &mut concerns),
        None => Plan { state: before.clone(), ..Plan::default() },
    };
    let status = &mut plan.state.status;
    status.observed_generation = observed.generation;
    let mut health = Health::worst(concerns);
    if observed.suspended && health.level == Level::Ready {
        health =
            Health::new(Level::Ready, "Suspended", "the spec is in force, and nothing moves on");
    }
    status.conditions =
        health.conditions(&before.status.conditions, observed.generation, observed.now);
    plan
}

fn serve(
    written: &GraffSwitchSpec,
    observed: &Observed<'_>,
    before: &State,
    concerns: &mut Vec<Health>,
) -> Plan {
    let mut ledger = before.ledger.clone();
    let tally = book_reports(observed, &mut ledger);
    let domain = format!(".{}.svc", observed.owner.namespace);
    let seen = sync::pods::seen(written, observed, &ledger);
    let synced = sync::plan(written, seen, before.status.sync.as_ref(), &mut ledger.sync);
    let spec = &*ledger.sync.effective(written);
    let mut sides =
        Sides { sync: synced.proxy, ..Sides::of(spec, &domain, spec.replicas.unsigned_abs()) };

    let workload = workload::plan(spec, observed, &tally, &mut ledger, &mut sides);
    let mut publish = publish::plan(spec, observed, &mut ledger, &mut sides);
    publish.holds.pause = observed
        .suspended
        .then(|| routes::SUSPENDED.into())
        .or(synced.holds.pause)
        .or(publish.holds.pause);
    publish.holds.recall_all = synced.holds.recall_all.or(publish.holds.recall_all);
    let news = News {
        holds: publish.holds,
        uid: &observed.owner.uid,
        annotations: observed.annotations,
        tally: &tally,
        highest_config_revision: observed
            .reports()
            .map(|report| report.config_revision)
            .max()
            .unwrap_or(0),
        now: observed.now,
    };
    let (config, mut status) = traffic::plan(spec, sides, &news, &mut ledger);
    let proxy = proxy::plan(written, &config, synced.worker.as_ref(), observed, &mut ledger);

    status.proxy = Some(proxy.status);
    let mut apply = proxy.children;
    apply.extend(spec.expose.iter().map(|wanted| expose::child(observed.owner, wanted)));
    let syncing = written.sync.as_ref().filter(|_| synced.worker.is_some());
    apply.extend(
        syncing.into_iter().flat_map(|wanted| sync::pods::children(wanted, observed, &ledger)),
    );
    status.sync = synced.status;
    status.publish = publish.status;
    concerns.extend(publish.concern);
    let mut probe = publish.probe;
    if let Some(workload) = workload {
        let revision = &workload.status.revision;
        let last = before.status.canary.clone().filter(|canary| canary.revision == *revision);
        status.canary = workload.canary.or(last);
        status.history = gray::history(
            &before.status.history,
            before.status.rollout.as_ref(),
            &workload.status,
            observed.now,
        );
        status.rollout = Some(workload.status);
        status.replicas = Some(observed.pods_of(slots::WORKLOAD.stable).replicas());
        status.selector = Some(workload.selector);
        apply.extend(workload.children);
        concerns.extend(workload.concern);
        probe = workload.probe;
    }
    concerns.extend(proxy.concern);
    concerns.extend(synced.concern);
    let mut delete = unwanted(spec, observed, &apply, proxy.lagging.is_none());
    // A worker whose Secret has gone keeps what it has read.
    delete.retain(|slot| {
        syncing.is_none() || observed.sync_secrets.is_ok() || slot.part != slots::SYNC.part
    });
    concerns.extend(proxy.lagging);
    concerns
        .extend(observed.children.get(&slots::HTTP_ROUTE).and_then(|route| expose::refusal(route)));
    Plan {
        state: State { status, ledger },
        config: Some(config),
        sync: synced.worker,
        apply,
        delete,
        probe,
    }
}

/// The children that have left the plan. `in_force` tells whether every proxy runs the plan's config.
fn unwanted(
    spec: &GraffSwitchSpec,
    observed: &Observed<'_>,
    apply: &[Child],
    in_force: bool,
) -> Vec<Slot> {
    // A workload goes only once nothing leads to it: no proxy, no handed-over Service, no side of the spec.
    let stable = observed.owner.name_of(slots::STABLE_SERVICE.part);
    let mut sides = spec.legacy.iter().chain([&spec.candidate.endpoint]);
    let needed = spec.candidate.workload.is_some()
        || !in_force
        || observed.is_handed_over()
        || sides.any(|side| side.service.as_ref().is_some_and(|service| service.name == stable));
    let retired = [slots::WORKLOAD.stable, slots::STABLE_SERVICE].into_iter().filter(|_| !needed);
    let optional = slots::CANARIES
        .into_iter()
        .chain([slots::INGRESS, slots::HTTP_ROUTE, slots::SYNC, slots::SYNC_SERVICE])
        .chain(retired);
    optional
        .filter(|slot| {
            observed.children.contains_key(slot) && apply.iter().all(|child| child.slot != *slot)
        })
        .collect()
}

/// Adds up the pods' reports and moves their cursors.
fn book_reports(observed: &Observed<'_>, ledger: &mut Ledger) -> Tally {
    // A pod that wasn't heard may come back, and must then go on from where it was.
    if observed.proxies.iter().all(|proxy| proxy.report.is_some()) {
        ledger.cursors.clear();
    }
    let mut tally = Tally::default();
    for report in observed.reports() {
        tally.merge(&report.tally);
        ledger.cursors.insert(report.journal.clone(), report.cursor);
    }
    tally
}

impl State {
    /// Whether this must be stored at once. Anything else is counters and their wording.
    pub fn is_news_against(&self, stored: &Self) -> bool {
        let outline = |status: &GraffSwitchStatus| {
            let rollouts = [&status.rollout, &status.proxy].map(|rollout| {
                rollout.as_ref().map(|r| {
                    (r.phase, r.revision.clone(), r.stable_revision.clone(), r.reason.clone())
                })
            });
            let conditions = status.conditions.iter().map(|c| (c.status.clone(), c.reason.clone()));
            let verdicts = status.routes.iter().map(|route| {
                (route.verdict, route.auto.as_ref().is_some_and(|auto| auto.awaiting_approval))
            });
            let (conditions, verdicts): (Vec<_>, Vec<_>) =
                (conditions.collect(), verdicts.collect());
            (
                status.observed_generation,
                status.replicas,
                status.publish.clone(),
                status.sync.as_ref().map(|it| {
                    (it.phase, it.verified, it.last_verification.clone(), it.verify_request.clone())
                }),
                rollouts,
                conditions,
                verdicts,
            )
        };
        self.ledger.decides_otherwise_than(&stored.ledger)
            || outline(&self.status) != outline(&stored.status)
    }

    pub fn differs_from(&self, stored: &Self) -> bool {
        self.status != stored.status || self.ledger.knows_otherwise_than(&stored.ledger)
    }
}
