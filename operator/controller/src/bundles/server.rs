//! Plans a server's pods, Services and claim.

use std::collections::BTreeMap;
use std::sync::Arc;

use graff_api::bundles::{BundleServerSpec, BundleServerStatus};
use graff_bundles::origin::protocol::{Settings, VOLUME_FULL};
use graff_bundles::source::Reach;
use graff_rollout::{Bake, Count, Rollout};
use graff_runtime::fingerprint::fingerprint;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::children::{Children, Kind, Owner, Plan, Slot};
use crate::decisions::Decisions;
use crate::expose;
use crate::gray::{self, Fleet, Pods, Source, Sources};
use crate::health::Health;
use crate::own_pods::{self, ADMIN_PORT, FRONT, Release, Role};
use crate::secrets::{self, Secret};
use crate::settings::{BundleSettings, PodSettings};

pub const OWNER_LABEL: &str = "graff.dev/bundle-server";
/// The reason of a server whose edges serve on without their origin.
pub const ORIGIN_AWAY: &str = "OriginUnavailable";

pub const CREDENTIALS: Slot = Slot { kind: Kind::Secret, part: "bundle-admin" };
pub const EDGES: Fleet = Fleet::new("edge", "edge-canary");
pub const ORIGIN: Slot = Slot { kind: Kind::Deployment, part: "origin" };
const ORIGIN_SERVICE: Slot = Slot { kind: Kind::Service, part: "origin" };
const BUDGET: Slot = Slot { kind: Kind::PodDisruptionBudget, part: "edge" };
const CLAIM: Slot = Slot { kind: Kind::PersistentVolumeClaim, part: "data" };
pub const WATCHED: [Slot; 8] =
    [FRONT, expose::INGRESS, EDGES.stable, EDGES.canary, ORIGIN, ORIGIN_SERVICE, BUDGET, CLAIM];

/// The URLs of the stores that a spec names.
#[derive(Clone, Default, PartialEq)]
pub struct Stores {
    pub database: Option<String>,
    pub storage: Option<String>,
    pub redis: Option<String>,
}

impl Stores {
    pub fn of(spec: &BundleServerSpec, secret: Secret<'_>) -> Result<Self, Health> {
        let mut url =
            |source: &Option<graff_api::secret::SecretKeySource>, field, schemes: &[&str]| {
                source
                    .as_ref()
                    .map(|it| secrets::url(secret, &it.secret_key_ref, field, schemes))
                    .transpose()
            };
        Ok(Self {
            database: url(
                &spec.database,
                "database",
                &["mysql", "mariadb", "postgres", "postgresql"],
            )?,
            storage: url(&spec.storage, "storage", &["s3"])?,
            redis: url(&spec.redis, "redis", &["redis", "rediss"])?,
        })
    }
}

pub fn origin_away(cause: String) -> Health {
    volume_full(&cause)
        .unwrap_or_else(|| Health::reconciling(ORIGIN_AWAY, format!("the origin: {cause}")))
}

/// If that is what the origin gives as its `cause`.
pub fn volume_full(cause: &str) -> Option<Health> {
    let advice = "the server's volume is full, so publishing waits; devices are served as before. Raise its \
        spec.claim.size, shorten its spec.retention, or move its blobs to a spec.storage";
    cause.contains(VOLUME_FULL).then(|| Health::stalled("VolumeFull", advice))
}

/// Whether the server with this namespace and name takes releases of `namespace`, which has `labels`.
pub fn admit(
    (home, name): &(String, String),
    allowed: Option<&LabelSelector>,
    namespace: &str,
    labels: impl FnOnce() -> Result<BTreeMap<String, String>, Health>,
) -> Result<(), Health> {
    match allowed.and_then(|allowed| Selector::try_from(allowed.clone()).ok()) {
        _ if namespace == home => Ok(()),
        Some(selector) if selector.matches(&labels()?) => Ok(()),
        _ => Err(Health::stalled(
            "NamespaceNotAllowed",
            format!(
                "spec.server: the allowedNamespaces of BundleServer {home}/{name} leave out {namespace}"
            ),
        )),
    }
}

/// What the origin is told, where devices reach the server at `public_url`.
pub fn settings(
    spec: &BundleServerSpec,
    public_url: &str,
    prometheus_url: &str,
) -> Result<Settings, Health> {
    Ok(Settings {
        blob_url: spec.cdn_url.as_deref().unwrap_or(public_url).trim_end_matches('/').to_owned(),
        trusted_proxies: expose::trusted_proxies(&spec.trusted_proxies)?,
        retention: spec.retention.0,
        reach: if spec.allow_local_sources { Reach::Local } else { Reach::Remote },
        prometheus_url: Some(prometheus_url.to_owned()).filter(|url| !url.is_empty()),
    })
}

/// With where it comes from.
pub fn public_url(
    spec: &BundleServerSpec,
    owner: &Owner,
    chart: &BundleSettings,
) -> (String, &'static str) {
    let (url, source) = match (&spec.public_url, spec.expose.as_ref().and_then(expose::url)) {
        (Some(url), _) => (url.clone(), "spec.publicUrl"),
        (_, Some(url)) => (url, "spec.expose"),
        _ if !chart.public_url.is_empty() => (
            chart
                .public_url
                .replace("{namespace}", &owner.namespace)
                .replace("{name}", &owner.name),
            "the chart's bundles.publicUrl",
        ),
        _ => (expose::inner_url(owner), "the Service, which devices can't reach"),
    };
    (url.trim_end_matches('/').to_owned(), source)
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    pub edges: Option<Rollout<Bake>>,
    decisions: Decisions,
}

pub struct Observed<'a> {
    pub owner: &'a Owner,
    pub annotations: &'a BTreeMap<String, String>,
    pub spec: &'a BundleServerSpec,
    pub stores: &'a Stores,
    pub pod_settings: &'a PodSettings,
    pub chart: &'a BundleSettings,
    /// A fingerprint of the admin credentials.
    pub credentials: &'a str,
    pub children: &'a Children,
    pub pods: &'a [Arc<Pod>],
    pub sources: &'a Sources,
    /// What a ready canary still lacks, and the failed requests of it and of the stable edges.
    pub vitals: (Option<String>, [Count; 2]),
    pub now: Timestamp,
}

/// Sets `status.rollout`, and moves `ledger` on.
pub fn plan(observed: &Observed<'_>, ledger: &mut Ledger, status: &mut BundleServerStatus) -> Plan {
    let Observed { owner, spec, children, now, .. } = *observed;
    let pods_of = |slot| Pods::of(slot, children.get(&slot).map(Arc::as_ref), observed.pods, now);
    let (source, stable) = (source(observed, "edge"), pods_of(EDGES.stable));
    let wanted = source.revision();
    let release = Release {
        owner,
        fleet: EDGES,
        source: &source,
        replicas: spec.replicas,
        credentials: observed.credentials,
        sources: observed.sources,
        stable: &stable,
        canary: &pods_of(EDGES.canary),
        suspended: false,
        decision: ledger
            .decisions
            .take(observed.annotations, &wanted)
            .map(|(decision, _)| decision),
        canary_lag: observed.vitals.0.clone(),
        checks: "",
        self_check: None,
        requests: observed.vitals.1,
        bake_time: observed.pod_settings.bake_time.0,
        now,
    };
    let (rollout, mut apply) = release.plan(ledger.edges.take());

    let mut origin = self::source(observed, "origin");
    own_pods::follow_image(&mut origin, observed.sources.get(&rollout.stable));
    let template = own_pods::with_credentials(&origin, observed.credentials);
    let admin = json!({"selector": own_pods::selector(owner, "origin"), "ports": [{"name": "admin", "port": ADMIN_PORT}]});
    apply.extend([
        gray::deployment(owner, ORIGIN, &origin, template, json!({"replicas": 1, "strategy": {"type": "Recreate"}})),
        owner.child(ORIGIN_SERVICE, json!({"spec": admin})),
        owner.child(FRONT, json!({"spec": own_pods::service_spec(own_pods::selector(owner, "edge"), "http".into())})),
        own_pods::budget(owner, BUDGET, "edge"),
    ]);
    apply.extend(spec.expose.iter().map(|wanted| expose::child(owner, wanted)));
    let claim = needs_claim(spec).then(|| own_pods::claim(owner, CLAIM, &spec.claim));

    let origin_pods = pods_of(ORIGIN);
    let starting = (origin_pods.ready() == 0).then(|| {
        let message =
            format!("the origin is not ready: {}", origin_pods.obstacle(&origin.revision()).0);
        Health::reconciling(if stable.ready() > 0 { ORIGIN_AWAY } else { "Deploying" }, message)
    });
    let refusal = children.get(&expose::HTTP_ROUTE).and_then(|route| expose::refusal(route));
    let concerns = [starting, stable.concern("edge", &rollout, spec.replicas), refusal]
        .into_iter()
        .flatten()
        .collect();
    status.rollout = Some(gray::status(&rollout, &wanted));
    ledger.edges = Some(rollout);
    Plan::of(owner, apply, claim, children, concerns)
}

fn needs_claim(spec: &BundleServerSpec) -> bool {
    spec.database.is_none() || spec.storage.is_none()
}

fn source(observed: &Observed<'_>, role: &str) -> Source {
    let Observed { owner, spec, stores, .. } = *observed;
    let is_origin = role == "origin";
    let variable = |name: &str, value: String| json!({"name": name, "value": value});
    let mut env = vec![variable("GRAFF_SERVER", format!("{}/{}", owner.namespace, owner.name))];
    let mut urls = Vec::new();
    let all = [
        ("GRAFF_STORAGE", &spec.storage, &stores.storage),
        ("GRAFF_REDIS", &spec.redis, &stores.redis),
        ("GRAFF_DATABASE", &spec.database, &stores.database),
    ];
    for (name, source, url) in all.into_iter().take(if is_origin { 3 } else { 2 }) {
        env.extend(source.iter().map(|source| json!({"name": name, "valueFrom": source})));
        urls.extend(url);
    }
    let mut volumes: Vec<(_, _, Value)> = vec![("tmp", "/tmp", json!({"emptyDir": {}}))];
    if !is_origin {
        env.push(variable(
            "GRAFF_ORIGIN",
            format!("{}.{}.svc:{ADMIN_PORT}", owner.name_of(ORIGIN_SERVICE.part), owner.namespace),
        ));
    } else if needs_claim(spec) {
        volumes.push((
            "data",
            "/var/lib/graff",
            json!({"persistentVolumeClaim": {"claimName": owner.name_of(CLAIM.part)}}),
        ));
    }
    let resources =
        if is_origin { &observed.chart.origin_resources } else { &observed.pod_settings.resources };
    let role =
        Role { name: role, service: role, resources, credentials: CREDENTIALS, env, volumes };
    let mut source = own_pods::source(owner, observed.pod_settings, role);
    own_pods::note_secrets(&mut source, &fingerprint(&urls));
    source
}
