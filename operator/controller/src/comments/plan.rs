//! Plans a site's objects, and the release of its API.

use std::collections::BTreeMap;
use std::sync::Arc;

use graff_api::comments::{CommentClusterSpec, CommentClusterStatus};
use graff_comments::Obstacle;
use graff_comments::admin::Vitals;
use graff_comments::config::{Role as Job, Secrets, Settings};
use graff_rollout::{Bake, Count, Judgement, Reason, Rollout, Stage};
use graff_runtime::fingerprint::fingerprint;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::pods::{self, API, CLAIM, CONFIG, WORKERS};
use super::report::note_store;
use super::{Wanted, report, routing};
use crate::children::{Child, Children, Owner, Plan, Slot};
use crate::decisions::Decisions;
use crate::expose;
use crate::gray::{self, Pods, Source, Sources};
use crate::health::Health;
use crate::own_pods::{self, FRONT, Release};
use crate::settings::PodSettings;

pub fn watched() -> Vec<Slot> {
    let roles = WORKERS.into_iter().chain([Job::Api]).flat_map(pods::slots);
    roles.chain([FRONT, expose::INGRESS, API.canary, CONFIG, CLAIM]).collect()
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    pub api: Option<Rollout<Bake>>,
    decisions: Decisions,
    /// The revision of the settings, and their fingerprint.
    settings: (u64, String),
    /// The old pods must be gone before a new one starts, as the two have different stores.
    replacing: bool,
}

pub type Heard = crate::own_pods::Heard<Vitals>;

#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub owner: &'a Owner,
    pub annotations: &'a BTreeMap<String, String>,
    pub spec: &'a CommentClusterSpec,
    pub wanted: &'a Wanted,
    pub secrets: &'a Secrets,
    pub pod_settings: &'a PodSettings,
    /// A fingerprint of the admin credentials.
    pub credentials: &'a str,
    pub children: &'a Children,
    pub pods: &'a [Arc<Pod>],
    pub sources: &'a Sources,
    pub heard: &'a [Heard],
    pub now: Timestamp,
}

impl<'a> Observed<'a> {
    fn pods_of(&self, slot: Slot) -> Pods<'a> {
        Pods::of(slot, self.children.get(&slot).map(Arc::as_ref), self.pods, self.now)
    }

    fn heard_of(&self, slot: Slot) -> impl Iterator<Item = &'a Heard> {
        self.heard.iter().filter(move |it| gray::part(&it.pod) == slot.part)
    }
}

/// Sets all of `status` but its conditions, and moves `ledger` on. Also gives the settings that each pod must have.
pub fn plan(
    observed: &Observed<'_>,
    ledger: &mut Ledger,
    status: &mut CommentClusterStatus,
) -> (Plan, Settings) {
    let Observed { owner, spec, wanted, now, .. } = *observed;
    let source = pods::api(owner, observed.pod_settings, wanted, observed.secrets);
    let (rollout, mut apply) = release(observed, &source, ledger, status);
    let running = observed.sources.get(&rollout.stable).unwrap_or(&source);
    let current =
        observed.heard_of(API.stable).filter(|it| gray::revision_of(&it.pod) == rollout.stable);
    let mut concerns: Vec<_> =
        current.filter_map(|it| report(it.vitals.as_ref().ok()?, status)).collect();
    // In a split site a worker counts them.
    for vitals in observed.heard.iter().filter_map(|it| it.vitals.as_ref().ok()) {
        super::report::note_dead_letters(vitals, status);
    }
    concerns.extend(observed.pods_of(API.stable).concern("API", &rollout, 1));

    let mut settings = wanted.settings(status.store.as_ref());
    if ledger.settings.1 != fingerprint(&settings) {
        ledger.settings = (
            (ledger.settings.0 + 1).max(now.as_microsecond().unsigned_abs()),
            fingerprint(&settings),
        );
    }
    settings.revision = ledger.settings.0;
    let lags = observed
        .heard_of(API.stable)
        .any(|it| it.vitals.as_ref().is_ok_and(|it| it.revision < settings.revision));
    concerns.extend(
        lags.then(|| Health::reconciling("ConfigPending", "a pod has yet to take the settings")),
    );

    apply.insert(
        0,
        owner.child(CONFIG, json!({"data": {"config.json": json!(settings).to_string()}})),
    );
    apply.push(owner.child(FRONT, json!({"spec": own_pods::service_spec(own_pods::selector(owner, Job::Api.name()), "http".into())})));
    apply.push(own_pods::budget(owner, pods::slots(Job::Api)[2], Job::Api.name()));
    for job in WORKERS.into_iter().filter(|_| pods::is_split(running)) {
        concerns.extend(worker(observed, running, job, ledger.replacing, &mut apply));
    }
    apply.extend(spec.expose.iter().flat_map(|wanted| routing::children(owner, wanted)));
    concerns.extend(
        observed.children.get(&expose::HTTP_ROUTE).and_then(|route| expose::refusal(route)),
    );
    let claim = (pods::is_embedded(&source) || pods::is_embedded(running))
        .then(|| own_pods::claim(owner, CLAIM, &spec.claim));

    status.url = Some(
        spec.expose
            .as_ref()
            .and_then(|it| expose::url(&it.route))
            .unwrap_or_else(|| expose::inner_url(owner)),
    );
    status.rollout = Some(gray::status(&rollout, &source.revision()));
    ledger.api = Some(rollout);
    (Plan::of(owner, apply, claim, observed.children, concerns), settings)
}

/// The API's rollout after at most one step, and its Deployments.
fn release(
    observed: &Observed<'_>,
    source: &Source,
    ledger: &mut Ledger,
    status: &mut CommentClusterStatus,
) -> (Rollout<Bake>, Vec<Child>) {
    let (Observed { owner, spec, .. }, wanted, stable) =
        (*observed, source.revision(), observed.pods_of(API.stable));
    let mut known = ledger.api.take().unwrap_or_else(|| stable.rollout(&wanted));
    let canary = observed.heard_of(API.canary).find(|it| gray::revision_of(&it.pod) == wanted);
    let vitals =
        canary.and_then(|it| it.vitals.as_ref().ok()).filter(|it| it.revision >= ledger.settings.0);
    let obstacle = vitals.and_then(|it| it.obstacle.as_ref()).filter(|_| known.trial().is_some());
    // Side by side, two pods would fight over one file, or each take half of the writes into a store of its own.
    let shares_file = pods::is_embedded(source)
        && observed.sources.get(&known.stable).is_some_and(pods::is_embedded);
    if known.stable != wanted && (shares_file || obstacle == Some(&Obstacle::OtherStore)) {
        (known, ledger.replacing) = (Rollout::first(&wanted), true);
        vitals
            .and_then(|it| it.store.clone())
            .into_iter()
            .for_each(|store| note_store(store, status));
    }
    let sum = |slot| {
        observed.heard_of(slot).fold(Count::default(), |all, it| {
            Count::new(all.bad + it.requests.bad, all.total + it.requests.total)
        })
    };
    let release = Release {
        owner,
        fleet: API,
        source,
        replicas: spec.replicas,
        credentials: observed.credentials,
        sources: observed.sources,
        stable: &stable,
        canary: &observed.pods_of(API.canary),
        suspended: false,
        decision: ledger
            .decisions
            .take(observed.annotations, &wanted)
            .map(|(decision, _)| decision),
        canary_lag: vitals.is_none().then(|| "the canary has not been heard yet".into()),
        checks: if spec.allow_empty_store { "any store" } else { "" },
        self_check: obstacle.filter(|_| vitals.is_some_and(|it| !it.is_ready)).map(|obstacle| {
            match obstacle {
                Obstacle::StoreEmpty => Judgement::fail(Reason::StoreEmpty, obstacle.to_string()),
                Obstacle::ParityFailed(_) => {
                    Judgement::fail(Reason::ParityFailed, obstacle.to_string())
                }
                _ => Judgement::inconclusive(Reason::CanaryStarting, obstacle.to_string()),
            }
        }),
        requests: [sum(API.canary), sum(API.stable)],
        bake_time: observed.pod_settings.bake_time.0,
        now: observed.now,
    };
    let (rollout, mut children) = release.plan(Some(known));
    ledger.replacing &= rollout.stage != Stage::Stable;
    let (running, deployment) =
        (observed.sources.get(&rollout.stable).unwrap_or(source), &mut children[0].object["spec"]);
    if !pods::is_split(running) {
        deployment["replicas"] = 1.into();
    }
    if pods::is_embedded(running) || ledger.replacing {
        deployment["strategy"] = json!({"type": "Recreate"});
    }
    if let Some(canary) = children.get_mut(1) {
        pods::set_variable(
            &mut canary.object["spec"]["template"],
            "GRAFF_STABLE",
            &expose::inner_url(owner),
        );
    }
    (rollout, children)
}

/// Adds a worker's objects, and says if its pods are not ready.
fn worker(
    observed: &Observed<'_>,
    api: &Source,
    job: Job,
    replacing: bool,
    apply: &mut Vec<Child>,
) -> Option<Health> {
    let (Observed { owner, spec, .. }, [slot, _, budget]) = (*observed, pods::slots(job));
    let (source, replicas) = (
        pods::worker(owner, api, job),
        if job == Job::Notifier { spec.replicas.min(2) } else { 1 },
    );
    let mut deployment = json!({"strategy": if replacing { json!({"type": "Recreate"}) } else { json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}) }});
    match spec
        .notifier
        .as_ref()
        .and_then(|it| it.autoscaling.as_ref())
        .filter(|_| job == Job::Notifier)
    {
        Some(scaling) => apply.push(pods::scaler(owner, observed.wanted, scaling, replicas)),
        None => deployment["replicas"] = replicas.into(),
    }
    let template = own_pods::with_credentials(&source, observed.credentials);
    apply.extend([
        gray::deployment(owner, slot, &source, template, deployment),
        pods::worker_service(owner, job),
        own_pods::budget(owner, budget, job.name()),
    ]);
    let (pods, revision) = (observed.pods_of(slot), source.revision());
    let is_ready =
        pods.pods.iter().any(|pod| gray::is_ready(pod) && gray::revision_of(pod) == revision);
    (!is_ready).then(|| {
        Health::reconciling(
            "Deploying",
            format!("no {} pod is ready: {}", job.name(), pods.obstacle(&revision).0),
        )
    })
}
