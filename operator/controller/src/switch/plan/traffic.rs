//! The part of a plan that needs no cluster: from a spec and counts to the proxy's config.

use std::collections::BTreeMap;
use std::time::Duration;

use graff_api::switch::{Endpoint, GraffSwitchSpec, GraffSwitchStatus, Mode, Probe};
use graff_rollout::Decision;
use graff_runtime::fingerprint::fingerprint;
use graff_switch::config::{self, Canary, Config, Invalid, Limits, Upstream};
use graff_switch::probe;
use graff_switch::tally::Tally;
use jiff::Timestamp;

use super::ledger::Ledger;
use super::routes::{self, Draft, Holds, Review};
use super::workload::NOWHERE;
use super::{discovery, route_status};

/// Mismatches come in runs, and more samples than this of one route would not be independent.
const EVIDENCE_PER_SECOND: u32 = 25;

/// Where the sides are, and how many proxies share the traffic.
pub struct Sides {
    pub legacy: Option<Upstream>,
    pub candidate: Upstream,
    pub canary: Option<Canary>,
    pub proxies: u32,
    pub sync: Option<config::Sync>,
}

impl Sides {
    /// The sides that `spec` names. `domain` follows a Service's name.
    pub fn of(spec: &GraffSwitchSpec, domain: &str, proxies: u32) -> Self {
        Self {
            legacy: spec.legacy.as_ref().map(|legacy| upstream(legacy, domain)),
            candidate: upstream(&spec.candidate.endpoint, domain),
            canary: None,
            sync: None,
            proxies,
        }
    }
}

fn upstream(endpoint: &Endpoint, domain: &str) -> Upstream {
    let service =
        endpoint.service.as_ref().map(|s| format!("http://{}{domain}:{}", s.name, s.port));
    Upstream {
        host: endpoint.host.clone(),
        http2: endpoint.http2,
        ca_bundle: endpoint.ca_bundle.clone(),
        // A workload's address is the cluster planner's to fill in.
        ..Upstream::new(service.or(endpoint.url.clone()).unwrap_or(NOWHERE.into()))
    }
}

/// What the schema can't check: JSONPaths, route patterns, certificates, header names.
pub fn validate(spec: &GraffSwitchSpec) -> Result<(), Invalid> {
    graff_switch::validate(&first_config(spec))?;
    if let Some(Err(error)) =
        spec.sync.as_ref().map(|sync| graff_sync::mapping::validate(&super::sync::scope(sync)))
    {
        let (field, cause) = error;
        return Err(Invalid { field: format!("spec.sync.{field}"), cause: cause.into() });
    }
    spec.probes.iter().enumerate().try_for_each(|(i, wanted)| {
        let invalid = |error: http::Error| Invalid {
            field: format!("spec.probes[{i}]"),
            cause: error.to_string(),
        };
        probe_request(wanted).check().map_err(invalid)
    })
}

/// The config of `spec` before anything has been seen.
pub fn first_config(spec: &GraffSwitchSpec) -> Config {
    let news = News {
        uid: "",
        annotations: &BTreeMap::new(),
        tally: &Tally::default(),
        highest_config_revision: 0,
        holds: Holds::default(),
        now: Timestamp::UNIX_EPOCH,
    };
    plan(spec, Sides::of(spec, "", 1), &news, &mut Ledger::default()).0
}

/// A probe without its Secret's headers. Header names are in lower case.
pub fn probe_request(probe: &Probe) -> probe::Probe {
    probe::Probe {
        method: probe.method.clone().unwrap_or("GET".into()),
        path: probe.path.clone(),
        headers: probe
            .headers
            .iter()
            .map(|(name, value)| (name.to_lowercase(), value.clone()))
            .collect(),
        body: probe.body.clone().unwrap_or_default(),
    }
}

/// What the proxies counted, and what people decided, since the last plan.
pub struct News<'a> {
    /// Tells this resource from an earlier one of its name.
    pub uid: &'a str,
    pub annotations: &'a BTreeMap<String, String>,
    pub tally: &'a Tally,
    pub highest_config_revision: u64,
    pub holds: Holds,
    pub now: Timestamp,
}

/// Books the news in `ledger`, and gives the config and the routes' share of the status.
pub fn plan(
    spec: &GraffSwitchSpec,
    sides: Sides,
    news: &News<'_>,
    ledger: &mut Ledger,
) -> (Config, GraffSwitchStatus) {
    let decision = ledger.take_route_decision(news.annotations);
    decision.iter().for_each(|decision| ledger.aborts.decide(decision));
    if decision == Some((Decision::Retry, None)) {
        ledger.route_retries += 1;
    }
    let listed: Vec<_> = spec.routes.iter().map(|route| Draft::listed(route, spec)).collect();
    discovery::update(spec, &listed, news, ledger);
    let discovered: Vec<_> = ledger.endpoints.keys().map(|name| Draft::discovered(name)).collect();

    // A route's place outlasts a new revision or new rules. Its evidence outlasts only a change of mode.
    let shared = routes::rules(&spec.compare.rules);
    let pairing = fingerprint(&(news.uid, &sides.legacy, &sides.candidate.url));
    let gate = (spec.gate.max_mismatch_rate, spec.gate.confidence);
    let basis = fingerprint(&(
        &pairing,
        &sides.candidate,
        &shared,
        gate,
        ledger.route_retries,
        ledger.sync.copies,
    ));
    let count = listed.len() + discovered.len() + 1;
    let mut review = Review::new(spec, news, [&pairing, &basis], decision, count, ledger);
    let routes = listed.into_iter().map(|draft| review.route(draft)).collect();
    let endpoints = discovered.into_iter().map(|draft| review.route(draft)).collect();
    let default = review.route(Draft::default_route(spec));
    let statuses = review.finish();

    let mut config = Config {
        format: Default::default(),
        revision: 0,
        routes,
        endpoints: (spec.mode == Some(Mode::Auto)).then_some(endpoints),
        default,
        rules: shared,
        limits: Limits {
            sample_rate: spec.compare.sample_rate,
            deadline: spec.compare.deadline.0.unsigned_abs(),
            max_body_size: spec.compare.max_body_size.0 as usize,
            max_in_flight: spec.compare.max_in_flight.unsigned_abs() as usize,
            evidence_interval: Duration::from_secs(1) * sides.proxies / EVIDENCE_PER_SECOND,
            ask_legacy_twice: spec.compare.ask_legacy_twice,
        },
        legacy: sides.legacy,
        candidate: sides.candidate,
        canary: sides.canary,
        sync: sides.sync,
    };
    if config.sync.is_some() {
        // A write to the candidate would be undone by the sync.
        let routes = config.routes.iter_mut().chain([&mut config.default]);
        routes
            .filter(|route| route.mode == config::Mode::Candidate)
            .for_each(|route| route.mode = config::Mode::Promoted);
    }
    ledger.stamp(&mut config, news.highest_config_revision, news.now);
    (config, route_status::summary(spec, statuses, ledger))
}
