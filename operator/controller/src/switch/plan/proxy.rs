//! The proxy's own objects, and the gray release of its pods.

use graff_api::status::RolloutStatus;
use graff_api::switch::GraffSwitchSpec;
use graff_rollout::Count;
use graff_runtime::fingerprint::sha256;
use graff_switch::config::Config;
use kube::ResourceExt;
use serde_json::json;

use super::gates::count;
use super::ledger::Ledger;
use super::{Observed, ProxyPod};
use crate::children::{Child, Owner};
use crate::gray::{self, Source};
use crate::health::Health;
use crate::own_pods::{self, ADMIN_PORT, Release, Role, service_spec};
use crate::settings::PodSettings;
use crate::switch::slots::*;

const ROLE: &str = "proxy";

pub struct ProxyPlan {
    pub status: RolloutStatus,
    pub children: Vec<Child>,
    pub concern: Option<Health>,
    /// Set while a ready pod may still run an older config.
    pub lagging: Option<Health>,
}

pub fn plan(
    spec: &GraffSwitchSpec,
    config: &Config,
    sync: Option<&graff_sync::config::Config>,
    observed: &Observed<'_>,
    ledger: &mut Ledger,
) -> ProxyPlan {
    let owner = observed.owner;
    let source = source(owner, observed.settings);
    let wanted = source.revision();
    let stable = observed.pods_of(PROXY.stable);
    let canary = observed.proxies.iter().find(|proxy| proxy.is_canary() && proxy.serves());
    let release = Release {
        owner,
        fleet: PROXY,
        source: &source,
        replicas: spec.replicas,
        credentials: observed.credentials,
        sources: observed.sources,
        stable: &stable,
        canary: &observed.pods_of(PROXY.canary),
        suspended: observed.suspended,
        decision: ledger.take_decision(observed.annotations, &wanted),
        canary_lag: canary
            .map_or(Some("the canary has not been heard yet".into()), |canary| canary.lag(config)),
        checks: "",
        self_check: None,
        requests: requests(observed, &wanted),
        bake_time: observed.settings.bake_time.0,
        now: observed.now,
    };
    let (rollout, deployments) = release.plan(ledger.proxy.take());

    let mut config_map = config_map(owner, config, spec);
    sync.into_iter()
        .for_each(|sync| config_map.object["data"][SYNC_KEY] = json!(sync).to_string().into());
    ledger.accepted = sha256(config_map.object["data"][SPEC_KEY].as_str().unwrap_or_default());
    let mut children =
        [vec![config_map], deployments, vec![own_pods::budget(owner, BUDGET, ROLE)]].concat();
    let can_serve = stable.ready() > 0
        && ledger.workload.as_ref().is_none_or(|workload| workload.settled.is_some());
    if !observed.is_handed_over() || can_serve {
        children.push(owner.child(
            FRONT,
            json!({"spec": service_spec(own_pods::selector(owner, ROLE), "http".into())}),
        ));
    }
    let plan = ProxyPlan {
        status: gray::status(&rollout, &wanted),
        children,
        concern: stable.concern("proxy", &rollout, spec.replicas),
        lagging: observed
            .proxies
            .iter()
            .filter(|proxy| proxy.serves())
            .find_map(|proxy| Some(Health::reconciling("ConfigPending", proxy.lag(config)?))),
    };
    ledger.proxy = Some(rollout);
    plan
}

pub fn config_map(owner: &Owner, config: &Config, spec: &GraffSwitchSpec) -> Child {
    owner.child(
        CONFIG,
        json!({"data": {CONFIG_KEY: json!(config).to_string(), SPEC_KEY: json!(spec).to_string()}}),
    )
}

impl ProxyPod {
    pub fn serves(&self) -> bool {
        gray::is_ready(&self.pod) && self.pod.metadata.deletion_timestamp.is_none()
    }

    fn is_canary(&self) -> bool {
        gray::part(&self.pod) == PROXY.canary.part
    }

    /// Why it isn't known to run `config`.
    fn lag(&self, config: &Config) -> Option<String> {
        let name = self.pod.name_any();
        match &self.config_revision {
            Ok(revision) if *revision >= config.revision => None,
            Ok(_) => Some(format!("pod {name} has yet to take the config")),
            Err(why) => Some(format!("the admin port {ADMIN_PORT} of pod {name}: {why}")),
        }
    }
}

/// Of the canary that runs `revision`, and of the stable pods.
fn requests(observed: &Observed<'_>, revision: &str) -> [Count; 2] {
    let mut counts = [Count::default(); 2];
    for proxy in observed
        .proxies
        .iter()
        .filter(|it| !it.is_canary() || gray::revision_of(&it.pod) == revision)
    {
        counts[usize::from(!proxy.is_canary())] +=
            proxy.report.as_ref().map(|it| count(it.tally.requests)).unwrap_or_default();
    }
    counts
}

fn source(owner: &Owner, settings: &PodSettings) -> Source {
    let config = json!({"name": owner.name_of(CONFIG.part), "items": [{"key": CONFIG_KEY, "path": CONFIG_KEY}]});
    let role = Role {
        name: ROLE,
        service: "switch",
        resources: &settings.resources,
        credentials: CREDENTIALS,
        env: Vec::new(),
        volumes: vec![("config", "/etc/graff/config", json!({"configMap": config}))],
    };
    own_pods::source(owner, settings, role)
}
