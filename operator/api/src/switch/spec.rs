//! What a user writes. Doc comments become `kubectl explain`.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{GraffSwitchStatus, Mode, Sync};
use crate::expose::Expose;
use crate::gate::{Gate, Parity};
use crate::secret::SecretSource;
use crate::units::{BodySize, Duration, number};

/// The name under which requests that match no route are reported.
pub const DEFAULT_ROUTE: &str = "default";

/// A proxy that compares an old and a new HTTP service on live traffic, moves routes from one to the
/// other, and releases each revision of the new one through one canary pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "graff.dev",
    version = "v1alpha1",
    kind = "GraffSwitch",
    doc = "Moves traffic from an old HTTP service to its rewrite, on evidence.",
    shortname = "gsw",
    category = "graff",
    namespaced,
    status = "GraffSwitchStatus",
    scale(
        spec_replicas_path = ".spec.candidate.workload.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Mode", type_ = "string", json_path = ".status.mode"),
    printcolumn(name = "Compared", type_ = "integer", json_path = ".status.compared"),
    printcolumn(name = "Mismatched", type_ = "integer", json_path = ".status.mismatched"),
    printcolumn(name = "Sync", type_ = "string", json_path = ".status.sync.phase"),
    printcolumn(name = "Rollout", type_ = "string", json_path = ".status.rollout.phase"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = crate::expose::service_name(),
    validation = Rule::new("!has(self.spec.legacy) || !has(self.spec.legacy.service) || self.spec.legacy.service.name != self.metadata.name")
        .field_path(".spec.legacy.service.name")
        .message("is the switch's own Service; give the switch or the Service another name"),
    validation = Rule::new("!has(self.spec.candidate.service) || self.spec.candidate.service.name != self.metadata.name")
        .field_path(".spec.candidate.service.name")
        .message("is the switch's own Service; give the switch or the Service another name")
)]
#[x_kube(
    validation = Rule::new("has(self.legacy) || !has(self.sync)")
        .field_path(".sync")
        .message("needs legacy; after the cut-over, remove both"),
    validation = Rule::new("has(self.legacy) || !has(self.mode) || string(self.mode) in ['Candidate', '2']")
        .field_path(".mode")
        .message("must be Candidate when there is no legacy"),
    validation = Rule::new("has(self.legacy) || !has(self.routes) || self.routes.all(r, !has(r.mode) || string(r.mode) in ['Candidate', '2'])")
        .field_path(".routes")
        .message("every mode must be Candidate when there is no legacy")
)]
pub struct GraffSwitchSpec {
    /// The old service. Drop it once it is retired: a canary is then compared with the stable pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("has(self.service) != has(self.url)")
        .message("needs exactly one of service and url"))]
    pub legacy: Option<Endpoint>,
    /// The new service.
    #[x_kube(validation = Rule::new("[has(self.service), has(self.url), has(self.workload)].filter(x, x).size() == 1")
        .message("needs exactly one of service, url and workload"))]
    pub candidate: Candidate,
    /// For requests that no route matches, and routes that name none. Legacy (or 0): legacy answers.
    /// Shadow: legacy answers at once, and the comparison happens behind it. Compare (or 1): the
    /// candidate answers if both agree, else legacy. Candidate (or 2): the candidate answers.
    /// Auto: each route goes through those three on its own evidence, and back; here it also turns on
    /// the discovery of endpoints. Writes move only in Candidate. Default: Legacy, or Candidate without legacy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// The first match wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub routes: Vec<Route>,
    /// How answers are compared, on every route.
    #[serde(default)]
    pub compare: Compare,
    /// The parity check after each publish: of a canary before it takes live traffic, and of a
    /// candidate.service when the pods behind it change revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub probes: Vec<Probe>,
    #[serde(default)]
    pub gate: Gate,
    /// Pods of the proxy.
    #[serde(default = "number::<2>")]
    #[schemars(range(min = 1, max = 100))]
    pub replicas: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<Expose>,
    /// While it is set, writes stay on legacy in every mode, until sync.moveWrites moves them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<Sync>,
    /// Takes up no other edit, and promotes nothing. What fails is still rolled back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// HandOver points the Service at the side that serves and leaves it. Delete removes everything.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

impl GraffSwitchSpec {
    pub fn default_mode(&self) -> Mode {
        self.mode.unwrap_or(if self.legacy.is_some() { Mode::Legacy } else { Mode::Candidate })
    }

    pub fn parity(&self) -> Parity {
        self.gate.parity.unwrap_or(if self.legacy.is_some() {
            Parity::Enforce
        } else {
            Parity::Report
        })
    }
}

/// A service that Graff does not run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    /// A Service in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceRef>,
    /// http:// or https://, a host, and optionally a port and a path prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    #[x_kube(validation = Rule::new("self.matches('^https?://[^/?#@ ]+(/[^?# ]*)?$')")
        .message("must be http:// or https://, a host, and optionally a port and a path"))]
    pub url: Option<String>,
    /// Replaces the client's Host header, which is otherwise passed on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 260))]
    pub host: Option<String>,
    /// Speak HTTP/2 for every request. gRPC always does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub http2: bool,
    /// PEM certificates to trust for an https url, in place of the public roots.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65536))]
    pub ca_bundle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
pub struct Candidate {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// Pods that Graff runs. A changed template goes out through one canary pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<Workload>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
pub struct ServiceRef {
    #[schemars(length(max = 63))]
    #[x_kube(validation = Rule::new("self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')")
        .message("must be the name of a Service in this namespace"))]
    pub name: String,
    #[serde(default = "number::<80>")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    /// Stable pods. An HPA may set this through the scale subresource.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 0, max = 10000))]
    pub replicas: i32,
    /// The port that the pods serve HTTP on.
    #[serde(default = "number::<8080>")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// A pod template, as in a Deployment.
    #[schemars(schema_with = "any_object")]
    pub template: serde_json::Value,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    /// Its name in status and metrics.
    #[schemars(length(min = 1, max = 63))]
    #[x_kube(validation = Rule::new("self != 'default'").message("default names the requests that no route matches"))]
    pub name: String,
    #[serde(rename = "match")]
    pub matches: Match,
    /// Default: spec.mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Whether its requests may be sent to both sides. Default: GET, HEAD and OPTIONS may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    /// Adds to spec.compare.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compare: Option<CompareRules>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
pub struct Match {
    /// Such as /api/projects/{id}. {name} takes one segment, and a last {*name} takes the rest.
    #[schemars(length(max = 512))]
    #[x_kube(validation = Rule::new("self.startsWith('/')").message("must start with /"))]
    pub path: String,
    /// Default: all. GET includes HEAD.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 24)))]
    pub methods: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CompareRules {
    /// JSONPaths (RFC 9535) of values that may differ or be missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(max = 256)))]
    pub ignore: Vec<String>,
    /// JSONPaths of arrays whose order doesn't count.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(max = 256)))]
    pub unordered: Vec<String>,
    /// JSONPaths of fields where null equals absent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(max = 256)))]
    pub null_is_absent: Vec<String>,
    /// Numbers that may differ a little.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub tolerance: Vec<Tolerance>,
    /// Response headers that may differ or be missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(min = 1, max = 128)))]
    pub ignore_headers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.absolute) || has(self.relative)").message("needs absolute or relative"))]
pub struct Tolerance {
    /// The JSONPath of the numbers.
    #[schemars(length(max = 256))]
    pub path: String,
    /// The largest difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0))]
    pub absolute: Option<f64>,
    /// The largest difference, as a share of legacy's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0, max = 1.0))]
    pub relative: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", default = "Compare::default")]
pub struct Compare {
    #[serde(flatten)]
    pub rules: CompareRules,
    /// The share of reads that is copied.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub sample_rate: f64,
    /// How long a client waits for the candidate after legacy has answered.
    #[x_kube(validation = Rule::new("duration(self) >= duration('1ms') && duration(self) <= duration('1m')")
        .message("must be from 1ms to 1m"))]
    pub deadline: Duration,
    /// Larger bodies, before or after decoding, pass through uncompared.
    pub max_body_size: BodySize,
    /// Copies that one proxy pod has in flight. Requests beyond that are not compared.
    #[schemars(range(min = 1, max = 10000))]
    pub max_in_flight: i32,
    /// Lets a read that differed go to legacy again, at most once a second for each route and pod, to
    /// find fields that differ from themselves.
    pub ask_legacy_twice: bool,
}

impl Default for Compare {
    fn default() -> Self {
        Self {
            rules: CompareRules::default(),
            sample_rate: 1.0,
            deadline: Duration(SignedDuration::from_millis(250)),
            max_body_size: BodySize(4 << 20),
            max_in_flight: 256,
            ask_legacy_twice: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    /// A path, with any query.
    #[schemars(length(max = 2048))]
    #[x_kube(validation = Rule::new("self.startsWith('/')").message("must start with /"))]
    pub path: String,
    /// Default: GET. A probe reaches each side, and may be repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 24))]
    pub method: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = {"type": "string", "maxLength": 8192}))]
    pub headers: BTreeMap<String, String>,
    /// A Secret whose keys and values are further headers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers_from: Option<SecretSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65536))]
    pub body: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    HandOver,
    Delete,
}
