//! The worker: it takes the target, copies, follows and verifies, and starts over after any fault.

mod copy;
pub(crate) mod drift;
mod feed;
mod follow;
mod hooks;
mod metrics;
pub(crate) mod prepare;
mod queue;
mod session;
mod verify;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::routing::post;
use axum::{Json, Router};
use graff_runtime::Task;
use graff_runtime::config::Configured;
pub use hooks::HOOKS_PATH;
pub use metrics::Metrics;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::session::Session;
use crate::config::{Config, Order};
use crate::report::{Phase, Report, TableReport};
use crate::target::Target;
use crate::target::records::{Epoch, State};
use crate::{Fault, Reason};

/// Takes nothing and gives a [`Report`].
pub const REPORT_PATH: &str = "/report";

#[derive(Clone, Default, PartialEq)]
pub struct Secrets {
    pub source: String,
    pub target: String,
    /// What hook messages must bring.
    pub token: Option<String>,
    /// The URL of the RabbitMQ that has hook messages.
    pub broker: Option<String>,
}

pub struct Worker {
    secrets: Secrets,
    config: watch::Sender<Option<Config>>,
    report: Mutex<Report>,
    /// By collection.
    tables: Mutex<BTreeMap<String, TableReport>>,
    /// All that the source had at this time is in the target.
    caught_up: watch::Sender<Option<Instant>>,
    /// Idle connections for the log of hook messages.
    log: Mutex<Vec<Target>>,
    /// When RabbitMQ last had no message that is not in that log, and why it can't be read now.
    queue: Mutex<(Option<Instant>, Option<Fault>)>,
    metrics: Metrics,
}

impl Configured for Worker {
    type Config = Config;
    type Error = Infallible;

    fn configure(&self, config: Config) -> Result<(), Infallible> {
        self.config.send_if_modified(|known| {
            known
                .as_ref()
                .is_none_or(|known| known.revision < config.revision)
                .then(|| *known = Some(config))
                .is_some()
        });
        Ok(())
    }
}

impl Worker {
    pub fn new(secrets: Secrets, metrics: Metrics) -> Arc<Self> {
        Arc::new(Self {
            secrets,
            config: watch::Sender::default(),
            report: Mutex::default(),
            tables: Mutex::default(),
            caught_up: watch::Sender::default(),
            log: Mutex::default(),
            queue: Mutex::default(),
            metrics,
        })
    }

    pub fn admin_routes(self: &Arc<Self>) -> Router {
        let worker = self.clone();
        Router::new()
            .route(REPORT_PATH, post(async move || Json(worker.report())))
            .merge(graff_runtime::admin::config_route(self.clone()))
    }

    pub fn report(&self) -> Report {
        let report = self.report.lock().clone();
        Report {
            fault: report.fault.or(self.queue.lock().1.clone()),
            config_revision: self.config.borrow().as_ref().map_or(0, |config| config.revision),
            lag_millis: self.caught_up.borrow().map(|at| at.elapsed().as_millis() as u64),
            tables: self.tables.lock().values().cloned().collect(),
            ..report
        }
    }

    /// The first config that `wanted` takes, now or later.
    async fn config(&self, mut wanted: impl FnMut(&Config) -> bool) -> Config {
        let mut configs = self.config.subscribe();
        let found = configs
            .wait_for(|config| config.as_ref().is_some_and(&mut wanted))
            .await
            .ok()
            .and_then(|it| it.clone());
        found.expect("the worker holds the sender")
    }

    fn enter(&self, phase: Phase) {
        let mut report = self.report.lock();
        if std::mem::replace(&mut report.phase, phase) != phase {
            tracing::info!(?phase, "the sync goes on");
        }
        report.fault = None;
    }

    /// Without the order to stop, a target that says so may yet be emptied.
    fn is_done(&self) -> bool {
        let is_stopped = self.report.lock().phase == Phase::Stopped;
        is_stopped && self.config.borrow().as_ref().is_some_and(|it| it.order == Order::Stop)
    }

    /// Works until it has stopped for good.
    pub fn run(self: Arc<Self>) -> Task {
        Box::pin(async move {
            let turns =
                async {
                    while !self.is_done() {
                        let config = self.config(|_| true).await;
                        let outdated = |new: &Config| {
                            new.scope != config.scope
                                || new.retry != config.retry
                                || (new.order == Order::Stop) != (config.order == Order::Stop)
                        };
                        let outcome = tokio::select! {
                            outcome = self.take_over(&config) => outcome,
                            _ = self.config(outdated) => Ok(()),
                        };
                        if let Some(fault) =
                            outcome.err().filter(|fault| fault.reason != Reason::Outdated)
                        {
                            let fault = fault
                                .without_passwords([&self.secrets.source, &self.secrets.target]);
                            if self
                                .report
                                .lock()
                                .fault
                                .replace(fault.clone())
                                .is_none_or(|known| known.reason != fault.reason)
                            {
                                tracing::warn!(reason = ?fault.reason, "{fault}");
                            }
                            tokio::time::sleep(Duration::from_millis(
                                if fault.reason.is_passing() { 250 } else { 1000 },
                            ))
                            .await;
                        }
                    }
                };
            tokio::select! {
                () = turns => {}
                () = self.watch_lag() => {}
                () = self.read_queues() => {}
            }
        })
    }

    /// One turn as the writer. It ends without a fault where the next should start at once.
    async fn take_over(self: &Arc<Self>, config: &Config) -> Result<(), Fault> {
        let mut target = Target::open_for_writing(&self.secrets.target).await?;
        let (epoch, mut state, position) = target.take().await.inspect_err(|fault| {
            if fault.reason == Reason::TargetTaken {
                self.report.lock().phase = Phase::Starting;
            }
        })?;
        {
            let mut report = self.report.lock();
            report.verification = state.verification.clone();
            report.open = !state.stopped && state.drained.is_none();
            if report.open && report.phase == Phase::Stopped {
                report.phase = Phase::Starting;
            }
        }
        if config.order == Order::Stop && !state.stopped {
            state.stopped = true;
            target.save_state(epoch, &state).await?;
        }
        match state.drained {
            _ if state.stopped => {
                self.enter(Phase::Stopped);
                drop(target);
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Some(attempt) => self.await_verdict(attempt, target, epoch, state).await?,
            None => Session::start(self, config, target, epoch, state, position).await?,
        }
        Ok(())
    }

    /// Only the operator knows whether writes have moved, so nothing is written until it says that they have not.
    async fn await_verdict(
        &self,
        attempt: u64,
        mut target: Target,
        epoch: Epoch,
        state: State,
    ) -> Result<(), Fault> {
        let given_up = |config: &Config| {
            config.abandoned >= attempt
                || (config.order == Order::Follow && !["", &state.retry].contains(&&*config.retry))
        };
        if let Ok(config) =
            tokio::time::timeout(Duration::from_millis(10), self.config(given_up)).await
        {
            return target
                .save_state(epoch, &State { drained: None, retry: config.retry, ..state })
                .await;
        } else if self.config(|_| true).await.order != Order::Drain(attempt) {
            self.report.lock().phase = Phase::Drained(attempt);
            return Err(Reason::CutOverInterrupted.because(
                "the target was drained for a cut-over of which this switch has no record. If the candidate has taken writes, \
                 annotate the switch with graff.dev/promote=sync; if not, run `graff sync retry`",
            ));
        }
        self.enter(Phase::Drained(attempt));
        let _again = tokio::time::timeout(Duration::from_secs(5), self.config(given_up)).await;
        Ok(())
    }

    async fn watch_lag(&self) {
        while !self.is_done() {
            self.metrics
                .lag
                .set(self.caught_up.borrow().map_or(f64::NAN, |at| at.elapsed().as_secs_f64()));
            self.metrics.verified.set(self.report.lock().verified.into());
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}
