//! The pods that Graff runs for itself: their template, and their gray release.

use std::sync::Arc;

use graff_rollout::{
    Approval, Bake, Canary, Count, Decision, Facts, Judgement, OnInconclusive, Policy, Reason,
    Rollout, Verdict,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Pod, ResourceRequirements};
use serde_json::{Value, json};

use crate::children::{Child, Kind, Owner, Slot};
use crate::gray::{Fleet, Pods, Source, Sources, set};
use crate::settings::{PodSettings, Tracing};

/// On stable and canary pods alike.
pub const ROLE_LABEL: &str = "graff.dev/role";
pub const HTTP_PORT: u16 = 8080;
pub const METRICS_PORT: u16 = 9090;
pub const ADMIN_PORT: u16 = 9443;
pub const ADMIN_FOLDER: &str = "/etc/graff/admin";
/// Users name its files in the URLs of databases.
const CA_FOLDER: &str = "/etc/graff/ca";

/// The Service that clients use.
pub const FRONT: Slot = Slot { kind: Kind::Service, part: "" };

/// How long a ready canary has to answer on its admin port.
const SELF_CHECK_TIME: SignedDuration = SignedDuration::from_secs(30);
const POLICY: Policy = Policy {
    start_timeout: SignedDuration::from_mins(10),
    max_duration: SignedDuration::MAX,
    on_inconclusive: OnInconclusive::Hold,
    approval: Approval::Automatic,
};

/// What sets one kind of pod apart.
pub struct Role<'a> {
    pub name: &'a str,
    /// The argument of `graff serve`.
    pub service: &'a str,
    pub resources: &'a ResourceRequirements,
    pub credentials: Slot,
    pub env: Vec<Value>,
    /// Each with its name, its path, and its source.
    pub volumes: Vec<(&'a str, &'a str, Value)>,
}

/// What a pod has said on its admin port.
pub struct Heard<V> {
    pub pod: Arc<Pod>,
    pub vitals: Result<V, String>,
    /// Its failed requests since the last plan.
    pub requests: Count,
}

pub fn selector(owner: &Owner, role: &str) -> Value {
    json!({owner.label: owner.name, ROLE_LABEL: role})
}

pub fn service_spec(selector: Value, target_port: Value) -> Value {
    json!({"selector": selector, "ports": [{"name": "http", "port": 80, "targetPort": target_port}]})
}

pub fn budget(owner: &Owner, slot: Slot, role: &str) -> Child {
    owner.child(
        slot,
        json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": selector(owner, role)}}}),
    )
}

pub fn claim(owner: &Owner, slot: Slot, wanted: &graff_api::claim::Claim) -> Child {
    let mut spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": wanted.size}}});
    wanted
        .storage_class_name
        .iter()
        .for_each(|class| spec["storageClassName"] = class.clone().into());
    owner.child(slot, json!({"spec": spec}))
}

/// Nothing without a collector, or for a service that makes no spans, since a variable is a new revision.
fn tracing_env(owner: &Owner, tracing: &Tracing, service: &str) -> Vec<Value> {
    if tracing.endpoint.is_empty() || matches!(service, "origin" | "sync") {
        return Vec::new();
    }
    let Owner { resource, namespace, name, .. } = owner;
    let attributes = format!(
        "k8s.namespace.name={namespace},k8s.pod.name=$(GRAFF_POD),graff.resource.kind={},graff.resource.name={name}",
        resource.kind
    );
    vec![
        json!({"name": "GRAFF_POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        json!({"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": tracing.endpoint.replace('$', "$$")}),
        json!({"name": "OTEL_RESOURCE_ATTRIBUTES", "value": attributes}),
        json!({"name": "OTEL_TRACES_SAMPLER", "value": "parentbased_traceidratio"}),
        json!({"name": "OTEL_TRACES_SAMPLER_ARG", "value": tracing.sample_ratio.to_string()}),
    ]
}

pub fn source(owner: &Owner, settings: &PodSettings, role: Role<'_>) -> Source {
    let admin = (
        "admin",
        ADMIN_FOLDER,
        json!({"secret": {"secretName": owner.name_of(role.credentials.part)}}),
    );
    let ca = (settings.ca_config_map.as_ref())
        .map(|name| ("ca", CA_FOLDER, json!({"configMap": {"name": name, "optional": true}})));
    let mut env = [role.env, tracing_env(owner, &settings.tracing, role.service)].concat();
    if ca.is_some() {
        env.push(json!({"name": "SSL_CERT_DIR", "value": format!("/etc/ssl/certs:{CA_FOLDER}")}));
    }
    let mount = |(name, path, mut volume): (&str, &str, Value)| {
        volume["name"] = name.into();
        (json!({"name": name, "mountPath": path}), volume)
    };
    let (mounts, volumes): (Vec<_>, Vec<_>) =
        role.volumes.into_iter().chain([admin]).chain(ca).map(mount).unzip();
    let probe = |path, failures| {
        let get = json!({"path": path, "port": "metrics"});
        json!({"httpGet": get, "periodSeconds": 2, "timeoutSeconds": 2, "failureThreshold": failures})
    };
    let container = json!({
        "name": role.name,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "args": ["serve", role.service],
        "env": env,
        "ports": [
            {"name": "http", "containerPort": HTTP_PORT},
            {"name": "metrics", "containerPort": METRICS_PORT},
            {"name": "admin", "containerPort": ADMIN_PORT},
        ],
        "readinessProbe": probe("/readyz", 3),
        "livenessProbe": probe("/healthz", 15),
        "resources": role.resources,
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": mounts,
    });
    let mut labels = selector(owner, role.name);
    labels["app.kubernetes.io/name"] = format!("graff-{}", role.service).into();
    let spread = json!({
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": selector(owner, role.name)},
    });
    let template = json!({
        "metadata": {
            "labels": labels,
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": METRICS_PORT.to_string()},
        },
        "spec": {
            "containers": [container],
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 40,
            "imagePullSecrets": settings.image_pull_secrets,
            "nodeSelector": settings.node_selector,
            "tolerations": settings.tolerations,
            "priorityClassName": settings.priority_class_name,
            "topologySpreadConstraints": [spread],
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65532,
                "runAsGroup": 65532,
                "fsGroup": 65532,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "volumes": volumes,
        },
    });
    Source { template, port: HTTP_PORT.into() }
}

/// Makes a changed Secret a new revision. Four digits of its `fingerprint` tell that, and give no password away.
pub fn note_secrets(source: &mut Source, fingerprint: &str) {
    set(
        &mut source.template,
        &["metadata", "annotations", "graff.dev/secrets"],
        fingerprint.get(..4).into(),
    );
}

/// A pod of which there is only one has no canary. It takes an image once that has `passed` another's.
pub fn follow_image(source: &mut Source, passed: Option<&Source>) {
    const IMAGE: &str = "/spec/containers/0/image";
    let passed = passed.and_then(|it| it.template.pointer(IMAGE));
    source
        .template
        .pointer_mut(IMAGE)
        .into_iter()
        .zip(passed)
        .for_each(|(image, passed)| image.clone_from(passed));
}

/// New credentials restart the pods without being a revision to try.
pub fn with_credentials(source: &Source, credentials: &str) -> Value {
    let mut template = source.template.clone();
    set(&mut template, &["metadata", "annotations", "graff.dev/credentials"], credentials.into());
    template
}

/// One fleet, as it is wanted and as it is seen.
pub struct Release<'a> {
    pub owner: &'a Owner,
    pub fleet: Fleet,
    pub source: &'a Source,
    pub replicas: i32,
    /// A fingerprint of the admin credentials.
    pub credentials: &'a str,
    pub sources: &'a Sources,
    pub stable: &'a Pods<'a>,
    pub canary: &'a Pods<'a>,
    pub suspended: bool,
    pub decision: Option<Decision>,
    /// What a ready canary still lacks, by its admin port.
    pub canary_lag: Option<String>,
    /// Names what it checks itself by. A revision that failed that is tried again when this changes.
    pub checks: &'a str,
    /// What a canary that is not ready says of itself.
    pub self_check: Option<Judgement>,
    /// The failed requests since the last plan, of the canary and of the stable pods.
    pub requests: [Count; 2],
    pub bake_time: SignedDuration,
    pub now: Timestamp,
}

impl Release<'_> {
    /// The rollout after at most one step, and its Deployments.
    pub fn plan(self, known: Option<Rollout<Bake>>) -> (Rollout<Bake>, Vec<Child>) {
        let Self { owner, fleet, source, stable, now, .. } = self;
        let wanted = source.revision();
        let mut rollout = match known {
            Some(known) if known.stable == wanted || self.sources.contains_key(&known.stable) => {
                known
            }
            Some(_) => Rollout::first(&wanted),
            None => stable.rollout(&wanted),
        };
        let overdue =
            rollout.trial().is_some_and(|trial| now.duration_since(trial.since) >= SELF_CHECK_TIME);
        let facts = Facts {
            wanted: &wanted,
            checks: self.checks,
            stable_ready: stable.run(&rollout.stable),
            stable_serves: stable.ready() > 0,
            suspended: self.suspended,
            decision: self.decision,
            canary: match (&self.self_check, self.canary.as_canary(&rollout, stable)) {
                (Some(said), _) if said.verdict == Verdict::Fail => Canary::Ready,
                (Some(said), Canary::Starting(_)) => Canary::Starting(said.finding.message.clone()),
                (_, seen) => seen,
            },
            probes: match self.canary_lag {
                _ if let Some(said) = self.self_check => said,
                None => Judgement::pass("the canary is up to date"),
                Some(why) if overdue => Judgement::fail(Reason::ProbeFailed, why),
                Some(why) => Judgement::inconclusive(Reason::Probing, why),
            },
            judgement: match rollout.live_trial() {
                None => Judgement::inconclusive(Reason::GatheringEvidence, "baking"),
                Some(trial) => {
                    trial.evidence.record(self.requests[0], self.requests[1], now);
                    trial.evidence.judge(self.bake_time, now)
                }
            },
        };
        rollout.advance(facts, &POLICY, now);

        let template = |source| with_credentials(source, self.credentials);
        let running = self.sources.get(&rollout.stable).unwrap_or(source);
        let mut children =
            vec![fleet.stable_deployment(owner, running, template(running), self.replicas)];
        if rollout.trial().is_some() {
            children.push(owner.bind(fleet.canary_deployment(owner, source, template(source))));
        }
        (rollout, children)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(tracing: Value, service: &str) -> Result<Value, String> {
        let tracing = serde_json::from_value(tracing).map_err(|error| error.to_string())?;
        let [namespace, name, uid] = ["news", "site", "1"].map(String::from);
        let owner = Owner { resource: Kind::Service.resource(), label: "", namespace, name, uid };
        let variables = tracing_env(&owner, &tracing, service).into_iter();
        Ok(variables
            .map(|it| (it["name"].as_str().unwrap().to_owned(), it["value"].clone()))
            .collect())
    }

    #[test]
    fn only_a_pod_that_sends_spans_is_told_of_tracing() {
        let tracing = json!({"endpoint": "http://tempo:4318/$(KEY)"});
        assert_eq!(env(json!({"endpoint": "", "sampleRatio": 1}), "switch"), Ok(json!({})));
        assert_eq!(env(tracing.clone(), "origin"), Ok(json!({})));
        let env = env(tracing, "switch").unwrap();
        assert_eq!(env["OTEL_EXPORTER_OTLP_ENDPOINT"], "http://tempo:4318/$$(KEY)");
        assert_eq!(env["OTEL_TRACES_SAMPLER_ARG"], "0.1");
    }

    #[test]
    fn a_wrong_setting_of_tracing_is_named() {
        for (field, value) in [("endpoint", json!("tempo:4318")), ("sampleRatio", json!(10))] {
            assert!(env(json!({field: value}), "edge").unwrap_err().contains(field));
        }
    }
}
