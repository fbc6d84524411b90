//! The pod templates of a site's roles, and the objects of its workers.

use graff_api::comments::Autoscaling;
use graff_comments::config::{Role as Job, Secrets};
use graff_runtime::fingerprint::fingerprint;
use serde_json::{Value, json};

use super::Wanted;
use crate::children::{Child, Kind, Owner, Slot};
use crate::gray::{Fleet, Source, set};
use crate::own_pods::{self, METRICS_PORT, Role};
use crate::settings::PodSettings;

pub const OWNER_LABEL: &str = "graff.dev/comment-cluster";
pub const API: Fleet = Fleet::new("api", "api-canary");
pub const CREDENTIALS: Slot = Slot { kind: Kind::Secret, part: "comments-admin" };
pub const CONFIG: Slot = Slot { kind: Kind::ConfigMap, part: "comments" };
pub const CLAIM: Slot = Slot { kind: Kind::PersistentVolumeClaim, part: "comments" };
pub const SCALER: Slot = Slot { kind: Kind::ScaledObject, part: Job::Notifier.name() };
pub const WORKERS: [Job; 3] = [Job::Activity, Job::Notifier, Job::FlowLog];

const CONTAINER: &str = "/spec/containers/0";
const ROLE_VARIABLE: &str = "GRAFF_ROLE";

/// The Deployment, the Service and the budget of a role.
pub fn slots(job: Job) -> [Slot; 3] {
    [Kind::Deployment, Kind::Service, Kind::PodDisruptionBudget]
        .map(|kind| Slot { kind, part: job.name() })
}

pub fn set_variable(template: &mut Value, name: &str, value: &str) {
    if let Some(Value::Array(env)) = template.pointer_mut(&format!("{CONTAINER}/env")) {
        env.retain(|variable| variable["name"] != name);
        env.push(json!({"name": name, "value": value}));
    }
}

fn has_variable(source: &Source, name: &str) -> bool {
    let env = source.template.pointer(CONTAINER).and_then(|container| container["env"].as_array());
    env.into_iter().flatten().any(|variable| variable["name"] == name)
}

/// Whether its pod owns a SQLite file.
pub fn is_embedded(source: &Source) -> bool {
    !has_variable(source, Secrets::DATABASE)
}

/// Whether its workers have pods of their own.
pub fn is_split(source: &Source) -> bool {
    [Secrets::DATABASE, Secrets::BUS, Secrets::REDIS].iter().all(|name| has_variable(source, name))
}

pub fn api(owner: &Owner, settings: &PodSettings, wanted: &Wanted, secrets: &Secrets) -> Source {
    let env = wanted
        .references
        .iter()
        .map(|it| json!({"name": it.variable, "valueFrom": {"secretKeyRef": it.at}}))
        .collect();
    let mut volumes = vec![
        ("tmp", "/tmp", json!({"emptyDir": {}})),
        ("config", "/etc/graff/config", json!({"configMap": {"name": owner.name_of(CONFIG.part)}})),
    ];
    if secrets.get(Secrets::DATABASE).is_none() {
        volumes.push((
            "data",
            "/var/lib/graff",
            json!({"persistentVolumeClaim": {"claimName": owner.name_of(CLAIM.part)}}),
        ));
    }
    let role = Role {
        name: Job::Api.name(),
        service: "comments",
        resources: &settings.resources,
        credentials: CREDENTIALS,
        env,
        volumes,
    };
    let mut source = own_pods::source(owner, settings, role);
    // The kubelet would put a variable's value, which may be a secret, in place of $(NAME).
    set_variable(
        &mut source.template,
        "GRAFF_WIRING",
        &json!(wanted.wiring).to_string().replace('$', "$$"),
    );
    let job = if is_split(&source) { Job::Api } else { Job::All };
    set_variable(&mut source.template, ROLE_VARIABLE, job.name());
    own_pods::note_secrets(&mut source, &fingerprint(&secrets.0));
    source
}

/// A worker runs what the stable pods of the API do, so it takes only what has passed as a canary.
pub fn worker(owner: &Owner, api: &Source, job: Job) -> Source {
    let mut source = api.clone();
    let template = &mut source.template;
    set_variable(template, ROLE_VARIABLE, job.name());
    set(template, &["metadata", "labels", own_pods::ROLE_LABEL], job.name().into());
    template
        .pointer_mut(CONTAINER)
        .into_iter()
        .for_each(|container| container["name"] = job.name().into());
    let spread =
        template.pointer_mut("/spec/topologySpreadConstraints/0/labelSelector/matchLabels");
    spread.into_iter().for_each(|labels| *labels = own_pods::selector(owner, job.name()));
    source
}

/// Nothing calls a worker, so its Service has only the metrics.
pub fn worker_service(owner: &Owner, job: Job) -> Child {
    let ports = json!([{"name": "metrics", "port": METRICS_PORT}]);
    owner.child(slots(job)[1], json!({"spec": {"selector": own_pods::selector(owner, job.name()), "clusterIP": "None", "ports": ports}}))
}

pub fn scaler(owner: &Owner, wanted: &Wanted, scaling: &Autoscaling, least: i32) -> Child {
    let trigger = |queue| {
        let value = scaling.queue_length.to_string();
        let metadata = json!({"hostFromEnv": Secrets::BUS, "protocol": "amqp", "queueName": queue, "mode": "QueueLength", "value": value});
        json!({"type": "rabbitmq", "metadata": metadata})
    };
    let spec = json!({
        "scaleTargetRef": {"name": owner.name_of(SCALER.part)},
        // Retries wait in the store, where KEDA doesn't see them.
        "minReplicaCount": least.min(scaling.max_replicas),
        "maxReplicaCount": scaling.max_replicas,
        "triggers": wanted.wiring.notifier_queues().map(trigger),
    });
    owner.child(SCALER, json!({"spec": spec}))
}
