//! What the chart decides.

use k8s_openapi::api::core::v1::{LocalObjectReference, ResourceRequirements, Toleration};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::Url;

/// For the pods that Graff runs for itself.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PodSettings {
    pub image: String,
    pub image_pull_policy: String,
    pub image_pull_secrets: Vec<LocalObjectReference>,
    pub resources: ResourceRequirements,
    pub node_selector: std::collections::BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    pub priority_class_name: String,
    /// How long a canary of Graff's own runs before it is promoted.
    pub bake_time: graff_api::units::Duration,
    /// In a resource's namespace, with further CAs to trust.
    pub ca_config_map: Option<String>,
    #[serde(default)]
    pub tracing: Tracing,
}

/// Where Graff's own pods send their spans.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Tracing {
    /// A collector's OTLP/HTTP port. Empty turns tracing off.
    #[serde(deserialize_with = "endpoint")]
    pub endpoint: String,
    /// The share that is recorded of the requests that bring no trace.
    #[serde(deserialize_with = "ratio")]
    pub sample_ratio: f64,
}

impl Default for Tracing {
    fn default() -> Self {
        Self { endpoint: String::new(), sample_ratio: 0.1 }
    }
}

fn endpoint<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let is_http =
        |url: &str| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    Some(String::deserialize(from)?)
        .filter(|url| url.is_empty() || is_http(url))
        .ok_or_else(|| Error::custom("tracing.endpoint must be a URL such as http://tempo:4318"))
}

fn ratio<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Some(f64::deserialize(from)?)
        .filter(|ratio| (0.0..=1.0).contains(ratio))
        .ok_or_else(|| Error::custom("tracing.sampleRatio must be from 0 to 1"))
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct BundleSettings {
    /// For a server that names none. `{namespace}` and `{name}` stand for the server's.
    pub public_url: String,
    pub prometheus_url: String,
    pub origin_resources: ResourceRequirements,
}
