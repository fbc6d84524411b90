//! The sync's share of a plan: its worker's config, what it means for routes, and its status.

mod cut_over;
pub mod pods;
mod status;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::SocketAddr;

use graff_api::decision;
use graff_api::secret::SecretKeySource;
use graff_api::switch::{GraffSwitchSpec, Mode, Sync, SyncPhase, SyncStatus};
use graff_runtime::fingerprint::fingerprint;
use graff_switch::config as proxy;
use graff_sync::config::{Collection, Config, Field, Queue, Scope};
use graff_sync::report::{Phase, Report};
use graff_sync::{Reason, Secrets};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::cut_over::parting_config;
use self::cut_over::{CutOver, Facts};
use super::routes::Holds;
use crate::health::Health;
use crate::secrets::{self, Secret};

/// A worker that has not been heard for this long is reported.
const SILENCE: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SyncLedger {
    cut_over: CutOver,
    /// Whether the target has been seen not to be past a cut-over.
    heard: bool,
    /// Rises when a copy has been verified. What was compared before that is no evidence.
    pub copies: u32,
    copying: bool,
    retry: String,
    /// Names the verification that was asked for with `moveWrites`.
    check: Option<u64>,
    config_fingerprint: String,
    config_revision: u64,
}

impl SyncLedger {
    pub fn is_cut_over(&self) -> bool {
        self.cut_over.is_done()
    }

    pub fn is_holding(&self) -> bool {
        self.cut_over.hold().is_some()
    }

    /// After the cut-over there is no legacy, whatever the spec says.
    pub fn effective<'a>(&self, spec: &'a GraffSwitchSpec) -> Cow<'a, GraffSwitchSpec> {
        let mut spec = Cow::Borrowed(spec);
        if self.is_cut_over() {
            let moved = spec.to_mut();
            (moved.legacy, moved.mode) = (None, Some(Mode::Candidate));
            moved.routes.iter_mut().for_each(|route| route.mode = None);
        }
        spec
    }
}

/// What a driver has heard from the worker.
#[derive(Clone, Default)]
pub struct Heard {
    report: Option<(Report, Timestamp)>,
    /// The last time at which the target had all. Before any is known, when the listening began.
    caught_up: Option<(Timestamp, bool)>,
}

impl Heard {
    pub fn note(&mut self, report: Option<Report>, now: Timestamp) {
        let lag = report.as_ref().and_then(|report| report.lag_millis);
        self.caught_up = lag
            .map(|lag| (now - SignedDuration::from_millis(lag as i64), true))
            .or(self.caught_up)
            .or(Some((now, false)));
        self.report = report.map(|report| (report, now)).or(self.report.take());
    }
}

pub struct Seen<'a> {
    pub heard: &'a Heard,
    /// What keeps the worker from running.
    pub trouble: Option<Health>,
    /// For each proxy that runs: the cut-over for which it holds writes, with none under way.
    pub quiet: Vec<Option<u64>>,
    pub peers: Vec<SocketAddr>,
    /// Why the proxies or the candidate can't take a cut-over now.
    pub unready: Option<String>,
    pub annotations: &'a BTreeMap<String, String>,
    pub suspended: bool,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct SyncPlan {
    /// None where no worker is to run.
    pub worker: Option<Config>,
    pub proxy: Option<proxy::Sync>,
    pub holds: Holds,
    pub status: Option<SyncStatus>,
    pub concern: Option<Health>,
}

pub fn scope(sync: &Sync) -> Scope {
    let collection = |it: &graff_api::switch::SyncCollection| Collection {
        name: it.name.clone(),
        exclude: it.exclude,
        table: it.table.clone(),
        adopt: it.adopt,
        fields: it
            .fields
            .iter()
            .cloned()
            .map(|it| Field { name: it.name, exclude: it.exclude, column: it.column, sql: it.sql })
            .collect(),
    };
    Scope {
        collections: sync.collections.iter().map(collection).collect(),
        others: sync.other_collections.unwrap_or(sync.collections.iter().all(|it| it.exclude)),
        hooks: sync.hooks.is_some(),
        queue: sync
            .hook_queue()
            .map(|it| Queue { name: it.queue.clone(), ca_bundle: it.ca_bundle.clone() }),
    }
}

pub fn secrets(sync: &Sync, secret: Secret<'_>) -> Result<Secrets, Health> {
    let mut entry =
        |source: &SecretKeySource, field| secrets::entry(secret, &source.secret_key_ref, field);
    Ok(Secrets {
        source: entry(&sync.source, "sync.source")?,
        target: entry(&sync.target, "sync.target")?,
        token: sync.hook_token().map(|it| entry(it, "sync.hooks.token")).transpose()?,
        broker: sync
            .hook_queue()
            .map(|it| entry(&it.url, "sync.hooks.rabbitmq.url"))
            .transpose()?,
    })
}

pub fn plan(
    spec: &GraffSwitchSpec,
    seen: Seen<'_>,
    before: Option<&SyncStatus>,
    ledger: &mut SyncLedger,
) -> SyncPlan {
    let done = || {
        Some(SyncStatus {
            phase: SyncPhase::CutOver,
            lag_seconds: None,
            message: String::new(),
            ..before.cloned().unwrap_or_default()
        })
    };
    let Some(sync) = &spec.sync else {
        // The cut-over is remembered for as long as there is a legacy to go back to by mistake.
        if ledger.is_cut_over() && spec.legacy.is_some() {
            return SyncPlan { status: done(), ..SyncPlan::default() };
        }
        *ledger = SyncLedger {
            cut_over: ledger.cut_over.forgotten(),
            copies: ledger.copies,
            config_revision: ledger.config_revision,
            ..SyncLedger::default()
        };
        return SyncPlan::default();
    };
    let now = seen.now;
    let report = seen
        .heard
        .report
        .as_ref()
        .filter(|(_, at)| now.duration_since(*at) < SILENCE)
        .map(|(report, _)| report);
    let (phase, fault) =
        (report.map_or(Phase::Starting, |it| it.phase), report.and_then(|it| it.fault.as_ref()));
    let (caught_up, is_known) = seen.heard.caught_up.unwrap_or((now, false));
    let (lag, max_lag) = (now.duration_since(caught_up), sync.max_lag.0);
    let interrupted = fault.is_some_and(|it| it.reason == Reason::CutOverInterrupted);
    let verified = phase != Phase::Starting && report.is_some_and(|it| it.verified);
    ledger.heard |=
        report.is_some_and(|it| it.open) || (matches!(phase, Phase::Drained(_)) && !interrupted);
    ledger.check =
        ledger.check.or(Some(now.as_millisecond().unsigned_abs())).filter(|_| sync.move_writes);
    let is_checked =
        report.and_then(|it| it.verification.as_ref()).map(|it| it.check) == ledger.check;
    let missing = report.and_then(|it| it.missing.as_ref());
    ledger.copying |= phase == Phase::Copying;
    if verified && std::mem::take(&mut ledger.copying) {
        ledger.copies += 1;
    }
    let about_sync =
        |key| seen.annotations.get(key).filter(|value| decision::revision(value) == decision::SYNC);
    about_sync(decision::RETRY).inspect(|value| ledger.retry.clone_from(value));

    let stalled = seen.trouble.clone().filter(|it| it.level == crate::health::Level::Stalled);
    let stalled = stalled.or((phase == Phase::Stopped).then(|| {
        Health::stalled(
            "TargetCutOver",
            "spec.sync.target: an earlier switch has moved its writes to this database. If it is the live one, \
             set moveWrites; if not, give the sync an empty database",
        )
    }));
    let faulted = fault.map(|fault| match fault.reason.is_passing() {
        true => Health::reconciling(format!("{:?}", fault.reason), &fault.message),
        false => Health::stalled(format!("{:?}", fault.reason), &fault.message),
    });
    let lasting = fault.is_some_and(|it| {
        !it.reason.is_passing()
            || (it.reason != Reason::TargetTaken && (!is_known || lag > 3 * max_lag))
    });
    let blocked = stalled.is_some() || lasting;
    let behind = || format!("the sync to catch up, which is {} s behind", lag.as_secs());
    let awaited = match phase {
        _ if blocked => Some("the sync, which is blocked".to_owned()),
        Phase::Starting => Some("the sync worker".into()),
        Phase::Copying => Some("the sync's copy".into()),
        _ if !verified => Some("the sync to be verified".into()),
        _ => (lag > max_lag).then(behind),
    };
    let facts = Facts {
        wanted: sync.move_writes,
        obstacle: awaited
            .clone()
            .or(missing.map(|missing| format!("a collection ({missing})")))
            .or((!is_checked).then(|| "a last verification".into()))
            .or(seen.unready)
            .or(seen.suspended.then(|| super::routes::SUSPENDED.into())),
        quiet: &seen.quiet,
        worker: phase,
        declared: interrupted && about_sync(decision::PROMOTE).is_some(),
        max_hold: sync.max_hold.0,
        now,
    };
    let waiting = ledger.cut_over.advance(facts);
    let worker = worker_config(sync, seen.annotations, report, ledger, now);
    if ledger.is_cut_over() {
        return SyncPlan {
            worker: worker.filter(|_| !ledger.cut_over.is_sealed()),
            status: done(),
            ..SyncPlan::default()
        };
    }

    // With moveWrites on a switch that has no record, writes may have moved long ago.
    let unknown = sync.move_writes && !ledger.heard;
    let waiting = waiting.map(|why| {
        if unknown {
            format!("writes are held until the target shows whether they have moved; {why}")
        } else {
            why
        }
    });
    let concern = stalled.or(faulted).or(seen.trouble.filter(|_| report.is_none())).or_else(|| {
        match (&waiting, phase, &awaited) {
            (Some(waiting), ..) => Some(Health::reconciling("CuttingOver", waiting)),
            (_, Phase::Streaming, Some(_)) if verified => Some(Health::reconciling(
                "SyncLagging",
                format!("the sync is over {max_lag:#} behind"),
            )),
            (.., Some(awaited)) => {
                Some(Health::reconciling("Syncing", format!("waiting for {awaited}")))
            }
            _ => missing.map(|missing| Health::reconciling("CollectionMissing", missing)),
        }
    });
    let mut status = status::of(report.filter(|_| phase != Phase::Starting), before);
    status.lag_seconds = is_known.then(|| lag.as_secs());
    status.message = concern
        .iter()
        .filter(|_| blocked)
        .map(|it| it.message.clone())
        .chain(waiting)
        .collect::<Vec<_>>()
        .join("; ");
    if blocked {
        (status.phase, status.verified) = (SyncPhase::Blocked, false);
    }
    SyncPlan {
        worker,
        proxy: Some(proxy::Sync {
            hold: ledger.cut_over.hold().or(unknown.then_some(0)),
            // Until routes are taken back, the copy may be three times as far behind.
            window: (if lag > max_lag / 2 { 4 * max_lag } else { max_lag }).unsigned_abs(),
            peers: seen.peers,
        }),
        holds: Holds {
            recall_all: awaited.clone().filter(|_| blocked || lag > 3 * max_lag),
            pause: awaited,
            ..Holds::default()
        },
        status: Some(status),
        concern,
    }
}

fn worker_config(
    sync: &Sync,
    annotations: &BTreeMap<String, String>,
    report: Option<&Report>,
    ledger: &mut SyncLedger,
    now: Timestamp,
) -> Option<Config> {
    let (order, abandoned) = ledger.cut_over.orders();
    let config = Config {
        format: Default::default(),
        revision: 0,
        scope: scope(sync),
        documents_per_second: sync.max_documents_per_second,
        parallel: sync.parallel.unsigned_abs() as usize,
        verify_every: sync.verify_every.0.unsigned_abs(),
        verify: annotations.get(decision::VERIFY).cloned().unwrap_or_default(),
        check: ledger.check.unwrap_or(0),
        retry: ledger.retry.clone(),
        order,
        abandoned,
    };
    let in_worker = report.map_or(0, |report| report.config_revision);
    super::ledger::stamp(
        fingerprint(&config),
        (&mut ledger.config_fingerprint, &mut ledger.config_revision),
        in_worker,
        now,
    );
    Some(Config { revision: ledger.config_revision, ..config })
}
