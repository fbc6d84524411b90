//! Drives the planner in a cluster: one site's reconciles, and what is kept between them.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use graff_api::comments::{CommentCluster, CommentClusterSpec, CommentClusterStatus};
use graff_api::manifest::decode;
use graff_comments::admin::Vitals;
use graff_comments::config::Settings;
use graff_runtime::admin::CONFIG_PATH;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};

use super::plan::{self, Ledger, Observed};
use super::{Wanted, pods, routing};
use crate::children::{Children, Kind, Owner, Plan};
use crate::cluster::lookups::Lookups;
use crate::cluster::sessions::{self, Context};
use crate::cluster::subject::Subject;
use crate::cluster::vitals::Asked;
use crate::cluster::{Error, applier};
use crate::health::{Health, Level};
use crate::operator::Operator;
use crate::{expose, gray, ledger};

const TICK: Duration = Duration::from_secs(1);
/// Between the reconciles of a site that is ready. An edit does not wait for it.
const REST: Duration = Duration::from_secs(5);

/// Reconciles the sites of the namespaces in `scopes`, for ever. None stands for all.
pub async fn run(operator: Arc<Operator>, scopes: &[Option<&str>]) {
    let lookups = Lookups::new(operator.client.clone());
    let sites = scopes.iter().map(|scope| {
        let lookups = lookups.clone();
        sessions::run(operator.clone(), *scope, move |owner, resource| Session {
            subject: Subject::new(owner, resource),
            lookups: lookups.clone(),
            pods: Asked::nobody(),
        })
    });
    let tidy = async {
        loop {
            tokio::time::sleep(Duration::from_mins(1)).await;
            lookups.tidy();
        }
    };
    tokio::join!(join_all(sites), tidy);
}

struct Session {
    subject: Subject,
    lookups: Lookups,
    /// The running ones, ready or not.
    pods: Asked<Vitals>,
}

impl sessions::Session for Session {
    const LABEL: &str = pods::OWNER_LABEL;
    const WATCHED: &[Kind] = &[
        Kind::Service,
        Kind::Deployment,
        Kind::PodDisruptionBudget,
        Kind::Ingress,
        Kind::PersistentVolumeClaim,
        Kind::ConfigMap,
    ];

    fn resource() -> ApiResource {
        ApiResource::erase::<CommentCluster>(&())
    }

    async fn reconcile(
        &mut self,
        cached: Arc<DynamicObject>,
        context: &Context,
    ) -> Result<Duration, Error> {
        let Some(before) = self.subject.see::<CommentClusterStatus>(cached) else {
            return Ok(TICK);
        };
        let (writer, mut children) = (
            &context.operator.writer,
            context.cache.children(&self.subject.owner, &plan::watched()),
        );
        let mut status = CommentClusterStatus {
            observed_generation: self.subject.generation(),
            ..before.clone()
        };
        let (plan, settings) = match self.plan(&mut children, &mut status, context).await {
            Ok((plan, settings)) => (plan, Some(settings)),
            Err(health)
                if health.reason == "Deploying" && self.subject.edited.elapsed() < 3 * TICK =>
            {
                return Ok(TICK / 10);
            }
            Err(health) => (Plan::halt(health), None),
        };
        let health = Health::worst(
            self.subject.applier.trouble.clone().into_iter().chain(plan.concerns.clone()),
        );
        status.conditions =
            health.conditions(&before.conditions, status.observed_generation, Timestamp::now());
        if status != before {
            let (conditions, rollouts) =
                ([&before.conditions[..], &status.conditions], [&before.rollout, &status.rollout]);
            self.subject.report(&status, "API", conditions, rollouts, writer).await?;
        }
        self.subject
            .applier
            .converge(&self.subject.owner, &plan.apply, &plan.delete, &children, writer)
            .await;
        Ok(match settings {
            Some(settings) if self.push(&settings).await => TICK / 10,
            _ if health.level == Level::Ready => REST,
            _ => TICK,
        })
    }
}

impl Session {
    /// On an error the children stay as they are.
    async fn plan(
        &mut self,
        children: &mut Children,
        status: &mut CommentClusterStatus,
        context: &Context,
    ) -> Result<(Plan, Settings), Health> {
        let (operator, resource, owner) =
            (&context.operator, self.subject.resource.clone(), &self.subject.owner.clone());
        let spec: CommentClusterSpec = decode(&resource.data["spec"], "spec")
            .map_err(|error| Health::stalled("InvalidSpec", error))?;
        let mut ledger: Ledger = ledger::unpack(status.ledger.as_deref())
            .map_err(|error| Health::stalled("LedgerUnreadable", error))?;
        let wanted = Wanted::of(&spec, &owner.namespace, &owner.name)?;
        let secrets = wanted.secrets(&mut |name| {
            self.lookups.secret(&owner.namespace, name, self.subject.edited, "Deploying")
        })?;
        let Subject { credentials, unwatched, sources, .. } = &mut self.subject;
        let observe = async {
            credentials
                .ensure(owner, pods::CREDENTIALS, Owner::bind, children, &operator.writer)
                .await?;
            let (route, plugins) = (
                spec.expose.as_ref().map(|it| &it.route),
                spec.expose.as_ref().and_then(routing::plugins_slot),
            );
            let scales = spec.notifier.as_ref().is_some_and(|it| it.autoscaling.is_some());
            let all = routing::PLUGINS
                .map(|slot| (slot, plugins == Some(slot)))
                .into_iter()
                .chain([(pods::SCALER, scales), expose::route_slot(route)]);
            unwatched.observe(owner, all.collect(), children, &operator.writer).await
        };
        observe.await.map_err(|error| applier::trouble(&error))?;
        gray::remember(sources, children, &[ledger.api.as_ref().map(|it| &it.stable)]);
        let pods = context.cache.pods(owner);
        let running = pods
            .iter()
            .filter(|pod| gray::is_running(pod) && pod.metadata.deletion_timestamp.is_none());
        let heard = self.pods.hear(running.collect(), self.subject.credentials.get()).await;
        let observed = Observed {
            owner,
            annotations: resource.annotations(),
            spec: &spec,
            wanted: &wanted,
            secrets: &secrets,
            pod_settings: &operator.pods,
            credentials: self.subject.credentials.fingerprint(),
            children,
            pods: &pods,
            sources: &self.subject.sources,
            heard: &heard,
            now: Timestamp::now(),
        };
        let planned = plan::plan(&observed, &mut ledger, status);
        status.ledger = Some(ledger::pack(&ledger));
        Ok(planned)
    }

    /// Returns whether a pod that lacked them has taken them.
    async fn push(&mut self, settings: &Settings) -> bool {
        let Some(credentials) = self.subject.credentials.get() else { return false };
        let behind = self.pods.0.values_mut().filter(|(_, vitals)| {
            vitals.as_ref().is_some_and(|it| it.revision < settings.revision)
        });
        join_all(behind.map(|(link, _)| link.call::<()>(credentials, CONFIG_PATH, settings, TICK)))
            .await
            .iter()
            .any(Result::is_ok)
    }
}
