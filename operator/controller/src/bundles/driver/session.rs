//! One server's reconciles, and what is kept between them.

use std::sync::Arc;
use std::time::Duration;

use graff_api::bundles::{BundleServer, BundleServerSpec, BundleServerStatus};
use graff_api::manifest::decode;
use graff_bundles::edge::Vitals;
use graff_rollout::Count;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};

use super::hub::{Hub, Hubs, ServerView};
use super::releases::WAITING;
use crate::bundles::server::{self, EDGES, Ledger, ORIGIN, Observed, Stores};
use crate::children::{Children, Kind, Owner, Plan};
use crate::cluster::sessions::{self, Context};
use crate::cluster::subject::Subject;
use crate::cluster::vitals::Asked;
use crate::cluster::{Error, applier};
use crate::health::Health;
use crate::{expose, gray, ledger};

const TICK: Duration = Duration::from_secs(1);

pub struct Session {
    subject: Subject,
    hubs: Arc<Hubs>,
    hub: Arc<Hub>,
    /// During a trial.
    edges: Asked<Vitals>,
}

impl sessions::Session for Session {
    const LABEL: &str = server::OWNER_LABEL;
    const WATCHED: &[Kind] = &[
        Kind::Service,
        Kind::Deployment,
        Kind::PodDisruptionBudget,
        Kind::Ingress,
        Kind::PersistentVolumeClaim,
    ];

    fn resource() -> ApiResource {
        ApiResource::erase::<BundleServer>(&())
    }

    async fn reconcile(
        &mut self,
        cached: Arc<DynamicObject>,
        context: &Context,
    ) -> Result<Duration, Error> {
        let Some(before) = self.subject.see::<BundleServerStatus>(cached) else { return Ok(TICK) };
        let writer = &context.operator.writer;
        let mut children = context.cache.children(&self.subject.owner, &server::WATCHED);
        let mut status =
            BundleServerStatus { observed_generation: self.subject.generation(), ..before.clone() };
        let plan = match self.plan(&mut children, &mut status, context).await {
            Ok(plan) => plan,
            Err(health) if health.reason == WAITING && self.subject.edited.elapsed() < 3 * TICK => {
                return Ok(TICK / 10);
            }
            Err(health) => {
                self.show(|view| {
                    view.trouble = view.origin.is_none().then(|| self.unusable(&health))
                });
                Plan::halt(health)
            }
        };

        let (taken, origin) = {
            let shared = self.hub.shared.lock();
            (shared.taken, shared.origin.clone())
        };
        let origin = origin.unwrap_or_else(|| {
            Some(Health::reconciling("Deploying", "the origin has not been heard yet"))
        });
        let health = Health::worst(
            self.subject.applier.trouble.clone().into_iter().chain(plan.concerns).chain(origin),
        );
        status.releases = Some(taken as i64);
        status.conditions =
            health.conditions(&before.conditions, status.observed_generation, Timestamp::now());
        if status != before {
            let (conditions, rollouts) =
                ([&before.conditions[..], &status.conditions], [&before.rollout, &status.rollout]);
            self.subject.report(&status, "edge", conditions, rollouts, writer).await?;
        }
        self.subject
            .applier
            .converge(&self.subject.owner, &plan.apply, &plan.delete, &children, writer)
            .await;
        Ok(TICK)
    }
}

impl Session {
    pub fn new(owner: Owner, resource: Arc<DynamicObject>, hubs: &Arc<Hubs>) -> Self {
        Self {
            hub: hubs.of((owner.namespace.clone(), owner.name.clone())),
            hubs: hubs.clone(),
            subject: Subject::new(owner, resource),
            edges: Asked::nobody(),
        }
    }

    /// Changes what the release task sees of this server.
    fn show(&self, change: impl FnOnce(&mut ServerView)) {
        let server = &mut self.hub.shared.lock().server;
        server.take_if(|(uid, _)| *uid != self.subject.owner.uid);
        let allowed =
            serde_json::from_value(self.subject.resource.data["spec"]["allowedNamespaces"].clone())
                .unwrap_or_default();
        let blank =
            || ServerView { allowed: None, public_url: String::new(), origin: None, trouble: None };
        let (_, view) = server.get_or_insert_with(|| (self.subject.owner.uid.clone(), blank()));
        view.allowed = allowed;
        change(view);
    }

    fn unusable(&self, health: &Health) -> Health {
        Health::reconciling(
            WAITING,
            format!(
                "BundleServer {}/{}: {}",
                self.subject.owner.namespace, self.subject.owner.name, health.message
            ),
        )
    }

    /// On an error the children stay as they are.
    async fn plan(
        &mut self,
        children: &mut Children,
        status: &mut BundleServerStatus,
        context: &Context,
    ) -> Result<Plan, Health> {
        let (operator, resource) = (&context.operator, self.subject.resource.clone());
        let spec: BundleServerSpec = decode(&resource.data["spec"], "spec")
            .map_err(|error| Health::stalled("InvalidSpec", error))?;
        let mut ledger: Ledger = ledger::unpack(status.ledger.as_deref())
            .map_err(|error| Health::stalled("LedgerUnreadable", error))?;
        let (public_url, source) =
            server::public_url(&spec, &self.subject.owner, &operator.bundles);
        let settings = server::settings(&spec, &public_url, &operator.bundles.prometheus_url)?;
        let ensured = self
            .subject
            .credentials
            .ensure(
                &self.subject.owner,
                server::CREDENTIALS,
                Owner::bind,
                children,
                &operator.writer,
            )
            .await;
        ensured.map_err(|error| applier::trouble(&error))?;

        let pods = context.cache.pods(&self.subject.owner);
        let serving = |part: &'static str| {
            pods.iter().filter(move |pod| {
                gray::part(pod) == part
                    && gray::is_ready(pod)
                    && pod.metadata.deletion_timestamp.is_none()
            })
        };
        let origin = serving(ORIGIN.part)
            .find_map(|pod| gray::admin_address(pod))
            .zip(self.subject.credentials.get().cloned());
        let unserved = serving(EDGES.stable.part)
            .next()
            .is_none()
            .then(|| Health::reconciling("", "no edge is ready"));
        self.show(|view| {
            view.origin = origin.map(|(address, credentials)| (address, credentials, settings));
            (view.public_url, view.trouble) =
                (public_url.clone(), unserved.map(|it| self.unusable(&it)));
        });
        (status.public_url, status.public_url_source) = (Some(public_url), Some(source.into()));

        let stores = Stores::of(&spec, &mut |name| {
            self.hubs.lookups.secret(
                &self.subject.owner.namespace,
                name,
                self.subject.edited,
                WAITING,
            )
        })?;
        let route = self
            .subject
            .unwatched
            .observe(
                &self.subject.owner,
                vec![expose::route_slot(spec.expose.as_ref())],
                children,
                &operator.writer,
            )
            .await;
        route.map_err(|error| applier::trouble(&error))?;
        gray::remember(
            &mut self.subject.sources,
            children,
            &[ledger.edges.as_ref().map(|it| &it.stable)],
        );
        let trial =
            ledger.edges.as_ref().and_then(|it| it.trial()).map(|trial| trial.revision.clone());
        let vitals = self.hear(&pods, trial).await;
        let observed = Observed {
            owner: &self.subject.owner,
            annotations: resource.annotations(),
            spec: &spec,
            stores: &stores,
            pod_settings: &operator.pods,
            chart: &operator.bundles,
            credentials: self.subject.credentials.fingerprint(),
            children,
            pods: &pods,
            sources: &self.subject.sources,
            vitals,
            now: Timestamp::now(),
        };
        let plan = server::plan(&observed, &mut ledger, status);
        status.ledger = Some(ledger::pack(&ledger));
        Ok(plan)
    }

    /// Asks the edges how they fare, while the revision `trial` runs as a canary.
    async fn hear(
        &mut self,
        pods: &[Arc<Pod>],
        trial: Option<String>,
    ) -> (Option<String>, [Count; 2]) {
        let is_tried = |pod: &Pod, trial| {
            gray::part(pod) == EDGES.stable.part || gray::revision_of(pod) == trial
        };
        let edges = pods.iter().filter(|pod| {
            gray::is_ready(pod) && trial.as_deref().is_some_and(|it| is_tried(pod, it))
        });
        let (mut lag, mut requests) =
            (Some("the canary has not been heard yet".to_owned()), [Count::default(); 2]);
        for heard in self.edges.hear(edges.collect(), self.subject.credentials.get()).await {
            let is_canary = gray::part(&heard.pod) == EDGES.canary.part;
            requests[usize::from(!is_canary)] += heard.requests;
            if is_canary {
                lag = heard.vitals.map_or_else(
                    |cause| Some(format!("the canary's admin port: {cause}")),
                    |it| it.unreached,
                );
            }
        }
        (lag, requests)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.hub.shared.lock().server.take_if(|(uid, _)| *uid == self.subject.owner.uid);
    }
}
