//! What a switch is told to do. Pods of two versions read it during an upgrade, so it only gains fields.

use std::time::Duration;

use graff_runtime::config::Format;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    #[serde(default)]
    pub format: Format,
    /// A switch ignores a config whose revision is not above its own.
    pub revision: u64,
    pub legacy: Option<Upstream>,
    pub candidate: Upstream,
    pub canary: Option<Canary>,
    /// The first match wins.
    pub routes: Vec<Route>,
    /// For requests that no route matches, by the name of their endpoint. `None` turns discovery off.
    pub endpoints: Option<Vec<Route>>,
    /// For all other requests.
    pub default: Route,
    /// Adds to every route's rules.
    pub rules: Rules,
    pub limits: Limits,
    /// Set while the candidate's data is a copy of legacy's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sync: Option<Sync>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sync {
    /// The cut-over for which writes are held.
    pub hold: Option<u64>,
    /// How long a client's reads stay on legacy after its write.
    pub window: Duration,
    /// The admin ports of all pods.
    pub peers: Vec<std::net::SocketAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upstream {
    /// `http` or `https`, a host, and optionally a port and a path prefix.
    pub url: String,
    /// Replaces the client's `Host`.
    pub host: Option<String>,
    pub http2: bool,
    pub ca_bundle: Option<String>,
    /// Retiring connections spreads load over new pods, and takes it off pods that are stopping.
    pub max_connection_age: Duration,
    /// What runs behind the URL, if known. A change drops the pooled connections.
    pub revision: Option<String>,
}

impl Upstream {
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            host: None,
            http2: false,
            ca_bundle: None,
            max_connection_age: Duration::from_secs(30),
            revision: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    /// Names the trial in tallies.
    pub trial: String,
    pub upstream: Upstream,
    /// The canary gets one draw in this many. `None` while it gets probes alone.
    pub one_in: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Legacy,
    Shadow,
    Compare,
    /// The candidate answers reads, with legacy behind it and a sample still compared. Legacy gets the rest.
    Promoted,
    Candidate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub name: String,
    /// Names the route in tallies. It changes when earlier counts no longer apply.
    pub epoch: String,
    /// Literal segments, `{name}` for any one, and a last `{*name}` for the rest.
    pub path: String,
    /// Empty matches all.
    pub methods: Vec<String>,
    pub mode: Mode,
    /// Whether a request may be sent twice. By default GET, HEAD and OPTIONS may.
    pub read_only: Option<bool>,
    /// Whether reports hold both sides' errors and latency.
    pub timed: bool,
    /// How long an answer of this route may well take.
    pub patience: Duration,
    pub rules: Rules,
}

/// What a comparison overlooks. Paths are JSONPath, RFC 9535.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Rules {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unordered: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub null_is_absent: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerance: Vec<Tolerance>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_headers: Vec<String>,
}

/// Numbers at `path` are equal when they are within either bound.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub path: String,
    pub absolute: f64,
    /// As a share of legacy's number.
    pub relative: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub sample_rate: f64,
    /// How long a client waits for the candidate after legacy has answered.
    pub deadline: Duration,
    pub max_body_size: usize,
    /// Copies in flight in one pod.
    pub max_in_flight: usize,
    /// One comparison in this long counts as evidence, for each route in one pod.
    pub evidence_interval: Duration,
    /// Whether a request that differed may go to legacy again, once a second for each route.
    pub ask_legacy_twice: bool,
}

/// A config that can't be used. `field` is a path in the resource's spec.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Invalid {
    pub field: String,
    pub cause: String,
}

impl Invalid {
    pub(crate) fn new(field: impl Into<String>, cause: impl ToString) -> Self {
        Self { field: field.into(), cause: cause.to_string() }
    }

    pub(crate) fn under(self, parent: &str) -> Self {
        Self { field: format!("{parent}.{}", self.field), ..self }
    }
}
