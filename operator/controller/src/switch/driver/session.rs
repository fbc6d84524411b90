//! One switch's reconciles, and what is kept between them. Losing it all loses nothing but time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use graff_api::status::READY;
use graff_api::switch::{GraffSwitch, GraffSwitchStatus};
use graff_switch::admin::Read;
use graff_switch::config::{Config, Mode};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};

use super::Context;
use super::admit::Admission;
use super::proxies::Proxies;
use super::sync::Workers;
use crate::children::{Kind, Owner};
use crate::cluster::applier::{self, Applier};
use crate::cluster::backends::Backends;
use crate::cluster::sessions;
use crate::cluster::unwatched::Unwatched;
use crate::cluster::writer::FINALIZER;
use crate::cluster::{Error, is_current, stored_status};
use crate::gray::{self, Sources};
use crate::health::Health;
use crate::switch::plan::ledger::Ledger;
use crate::switch::plan::{self, Children, Observed, Plan, State, events};
use crate::switch::slots::{self, CONFIG, CONFIG_KEY};

/// Counters alone write the status no more often than this.
const COUNTER_INTERVAL: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_secs(1);
/// For a switch that has had no request for a counter interval, and waits for nothing. Edits and pods do not wait for it.
const REST: Duration = Duration::from_secs(5);
/// Clients are waiting.
const HOLD_TICK: Duration = Duration::from_millis(25);
const CANARY_TICK: Duration = Duration::from_millis(250);

pub struct Session {
    pub owner: Owner,
    /// The newest version known, which after a write of ours is newer than the cache's.
    pub resource: Arc<DynamicObject>,
    /// What the API server holds, and the same with the counts since.
    pub stored: State,
    working: State,
    /// Why `stored` could not be read. Planning without it could bring back a rolled-back revision.
    unreadable: Option<Health>,
    last_write: Option<Instant>,
    last_request: Instant,
    /// While statuses can't be stored, no verdict can be acted on.
    cut_off: bool,
    pub config: Option<Config>,
    sources: Sources,
    backends: Option<Backends>,
    route: Unwatched,
    pub admission: Admission,
    pub applier: Applier,
    pub proxies: Proxies,
    workers: Workers,
}

impl Session {
    pub fn new(owner: Owner, resource: Arc<DynamicObject>) -> Self {
        let mut session = Self {
            owner,
            resource,
            stored: State::default(),
            working: State::default(),
            unreadable: None,
            last_write: None,
            last_request: Instant::now(),
            cut_off: false,
            config: None,
            sources: Sources::new(),
            backends: None,
            route: Unwatched::default(),
            admission: Admission::default(),
            applier: Applier::default(),
            proxies: Proxies::default(),
            workers: Workers::default(),
        };
        session.load_status();
        session
    }
}

impl sessions::Session for Session {
    const LABEL: &str = slots::OWNER_LABEL;
    /// Secrets are never listed or cached, and a cluster may not know HTTPRoutes.
    const WATCHED: &[Kind] = &[
        Kind::ConfigMap,
        Kind::Service,
        Kind::Deployment,
        Kind::PodDisruptionBudget,
        Kind::Ingress,
    ];

    fn resource() -> ApiResource {
        ApiResource::erase::<GraffSwitch>(&())
    }

    async fn reconcile(
        &mut self,
        cached: Arc<DynamicObject>,
        context: &Context,
    ) -> Result<Duration, Error> {
        self.catch_up(cached);
        let mut children = self.observe_children(context);
        let writer = &context.operator.writer;
        let held = self.resource.finalizers().iter().any(|name| name == FINALIZER);
        match (self.resource.metadata.deletion_timestamp.is_some(), held) {
            (true, true) => return self.leave(context).await,
            (true, false) => return Ok(COUNTER_INTERVAL),
            (false, false) => {
                self.resource =
                    writer.set_finalizer(&self.owner, &self.resource, true).await?.into()
            }
            (false, true) => {}
        }
        let edited = self
            .admission
            .review(&self.owner, &self.resource, &self.stored.ledger.sync, writer)
            .await?;
        self.observe_outside(&mut children, context).await?;
        let plan = self.plan(&children, edited, context).await;
        self.report(plan.state.clone(), context).await?;
        self.act(plan, &children, context).await
    }
}

impl Session {
    fn catch_up(&mut self, cached: Arc<DynamicObject>) {
        if !Arc::ptr_eq(&cached, &self.resource) && is_current(&cached, &self.resource) {
            let written_by_another = cached.data["status"] != self.resource.data["status"];
            self.resource = cached;
            if written_by_another {
                self.load_status();
            }
        }
    }

    fn load_status(&mut self) {
        let status: GraffSwitchStatus = stored_status(&self.resource);
        let ledger = Ledger::of(&status);
        self.unreadable =
            ledger.as_ref().err().map(|error| Health::stalled("LedgerUnreadable", error));
        self.stored = State {
            ledger: ledger.unwrap_or_default(),
            status: GraffSwitchStatus { ledger: None, ..status },
        };
        self.working = self.stored.clone();
    }

    fn observe_children(&mut self, context: &Context) -> Children {
        let children = context.cache.children(&self.owner, &slots::WATCHED);
        if self.config.is_none() {
            let stored =
                children.get(&CONFIG).and_then(|config| config.data["data"][CONFIG_KEY].as_str());
            self.config = stored.and_then(|text| serde_json::from_str(text).ok());
        }
        self.admission.recall(&children, &self.working.ledger.accepted);
        let ledger = &self.working.ledger;
        let stable =
            [ledger.workload.as_ref().map(|r| &r.stable), ledger.proxy.as_ref().map(|r| &r.stable)];
        gray::remember(&mut self.sources, &children, &stable);
        children
    }

    /// Looks at what the cache doesn't hold: the HTTPRoute, and the pods behind `candidate.service`.
    async fn observe_outside(
        &mut self,
        children: &mut Children,
        context: &Context,
    ) -> Result<(), Error> {
        let expose = self.admission.accepted.as_ref().and_then(|spec| spec.expose.as_ref());
        self.route
            .observe(
                &self.owner,
                vec![crate::expose::route_slot(expose)],
                children,
                &context.operator.writer,
            )
            .await?;
        let selector =
            self.admission.candidate_selector.as_ref().filter(|selector| !selector.is_empty());
        self.backends.take_if(|backends| selector != Some(&backends.selector));
        if let (Some(selector), None) = (selector, &self.backends) {
            self.backends = Some(
                Backends::watch(&context.operator.client, &self.owner.namespace, selector.clone())
                    .await,
            );
        }
        Ok(())
    }

    async fn plan(&mut self, children: &Children, edited: bool, context: &Context) -> Plan {
        let (owner, writer) = (&self.owner, &context.operator.writer);
        let mut troubles: Vec<_> =
            self.unreadable.iter().chain(&self.admission.trouble).cloned().collect();
        let mut spec = self.admission.accepted.as_ref().filter(|_| self.unreadable.is_none());
        if spec.is_some()
            && let Err(error) = self
                .proxies
                .credentials
                .ensure(owner, slots::CREDENTIALS, |_, child| child, children, writer)
                .await
        {
            troubles.push(applier::trouble(&error));
            spec = spec.filter(|_| self.proxies.credentials.get().is_some());
        }
        troubles.extend(self.applier.trouble.clone());

        // An edit doesn't wait for the pods' counts. Pods that go unread stop their canary by themselves.
        let listening = spec.is_some() && !edited && !self.cut_off;
        let read = Read {
            seen: self.working.ledger.cursors.clone(),
            stored: self.stored.ledger.cursors.clone(),
            revision: self.stored.ledger.config_revision,
        };
        let pods = context.cache.pods(owner);
        let proxies = self.proxies.hear(&pods, listening.then_some(&read)).await;
        if proxies.iter().any(|it| it.report.as_ref().is_none_or(|it| it.tally.requests.total > 0))
        {
            self.last_request = Instant::now();
        }
        if let Some(credentials) = self.proxies.credentials.get() {
            self.workers.hear(&pods, credentials).await;
        }
        let service_revision = self.backends.as_ref().and_then(Backends::revision);
        let observed = Observed {
            service_revision: service_revision.as_deref(),
            sync_worker: &self.workers.heard,
            sync_secrets: self.admission.sync_secrets.clone().unwrap_or(Ok(String::new())),
            suspended: self.resource.data["spec"]["suspend"] == true,
            owner,
            generation: self.resource.metadata.generation.unwrap_or(0),
            annotations: self.resource.annotations(),
            spec,
            troubles,
            settings: &context.operator.pods,
            credentials: self.proxies.credentials.fingerprint(),
            children,
            pods: &pods,
            sources: &self.sources,
            last_config: self.config.as_ref(),
            proxies: &proxies,
            probes: self.proxies.probe_results(),
            now: Timestamp::now(),
        };
        plan::plan(&observed, &self.working)
    }

    /// Stores `state` if it is due. On an error nothing of the plan is kept, so no step is taken twice.
    async fn report(&mut self, state: State, context: &Context) -> Result<(), Error> {
        let rested = self.last_write.is_none_or(|at| at.elapsed() >= COUNTER_INTERVAL);
        if self.cut_off
            || state.is_news_against(&self.stored)
            || (rested && state.differs_from(&self.stored))
        {
            let mut status = state.ledger.attached_to(&state.status);
            if self.unreadable.is_some() {
                status.ledger = self.resource.data["status"]["ledger"].as_str().map(Into::into);
            }
            let writer = &context.operator.writer;
            let began = Instant::now();
            let written = writer.set_status(&self.owner, &self.resource, &status).await;
            self.cut_off = written.as_ref().is_err_and(|error| !error.is_stale());
            self.resource = written?.into();
            self.last_write = Some(began);
            writer.announce(
                &self.owner,
                &self.resource,
                events::between(&self.stored.status, &state.status),
            );
            self.stored = state.clone();
        }
        self.working = state;
        Ok(())
    }

    async fn act(
        &mut self,
        plan: Plan,
        children: &Children,
        context: &Context,
    ) -> Result<Duration, Error> {
        let (owner, writer) = (&self.owner, &context.operator.writer);
        let Some(config) = plan.config else { return Ok(TICK) };
        let had_trouble = self.applier.trouble.clone();
        let credentials = self.proxies.credentials.get().cloned();
        let to_workers = async {
            if let Some((config, credentials)) = plan.sync.as_ref().zip(credentials.as_ref()) {
                self.workers.push(config, credentials).await;
            }
        };
        let ((), pushed, ()) = tokio::join!(
            to_workers,
            self.proxies.push(&config),
            self.applier.converge(owner, &plan.apply, &plan.delete, children, writer),
        );
        let on_trial = config.canary.is_some();
        // A new revision behind a Service starts no reconcile, and must not keep promoted routes for long.
        let routes = config.routes.iter().chain(config.endpoints.iter().flatten());
        let is_on_guard = self.backends.is_some()
            && routes.chain([&config.default]).any(|route| route.mode == Mode::Promoted);
        let is_ready = self
            .working
            .status
            .conditions
            .iter()
            .any(|it| it.type_ == READY && it.status == "True");
        let waits = !is_ready || is_on_guard || plan.sync.is_some() || plan.probe.is_some();
        let tick =
            if waits || self.last_request.elapsed() < COUNTER_INTERVAL { TICK } else { REST };
        self.config = Some(config);
        if let (Some(trial), Some(spec)) = (plan.probe, &self.admission.accepted) {
            self.proxies.probe(trial, spec, owner, writer).await?;
        }
        let counters_due = self.last_write.filter(|_| self.working.differs_from(&self.stored));
        let counters_due =
            counters_due.map_or(tick, |at| COUNTER_INTERVAL.saturating_sub(at.elapsed()));
        Ok(match on_trial {
            _ if pushed || had_trouble != self.applier.trouble => Duration::ZERO,
            _ if self.working.ledger.sync.is_holding() => HOLD_TICK,
            true => CANARY_TICK.min(counters_due),
            false => tick.min(counters_due),
        })
    }
}
