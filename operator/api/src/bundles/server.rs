//! What a platform team writes. Doc comments become `kubectl explain`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};

use super::BundleServerStatus;
use crate::claim::Claim;
use crate::expose::Expose;
use crate::secret::SecretKeySource;
use crate::units::Duration;

/// The origin that publishes BundleReleases, and the edges that answer devices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[serde(rename_all = "camelCase", default = "BundleServerSpec::default")]
#[kube(
    group = "graff.dev",
    version = "v1alpha1",
    kind = "BundleServer",
    doc = "Serves BundleReleases to Expo, CodePush and mini-program clients.",
    shortname = "bsrv",
    category = "graff",
    namespaced,
    status = "BundleServerStatus",
    printcolumn(name = "URL", type_ = "string", json_path = ".status.publicUrl"),
    printcolumn(name = "Releases", type_ = "integer", json_path = ".status.releases"),
    printcolumn(name = "Rollout", type_ = "string", json_path = ".status.rollout.phase"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = crate::expose::service_name()
)]
pub struct BundleServerSpec {
    /// Where devices reach the Service. Default: from expose, else the chart's bundles.publicUrl,
    /// else the Service's own name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    #[x_kube(validation = base_url())]
    pub public_url: Option<String>,
    /// A CDN in front of the Service, for downloads.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    #[x_kube(validation = base_url())]
    pub cdn_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<Expose>,
    /// Edges.
    #[schemars(range(min = 1, max = 100))]
    pub replicas: i32,
    /// Other namespaces whose releases it takes. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_namespaces: Option<LabelSelector>,
    /// A mysql:// or postgres:// URL. Default: SQLite on the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<SecretKeySource>,
    /// s3://KEY:SECRET@BUCKET/PREFIX?region=R&endpoint=URL. Default: files on the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<SecretKeySource>,
    /// A redis:// or rediss:// URL. With it, an edge starts while the origin is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<SecretKeySource>,
    /// The claim, unless database and storage are both given. It outlives the server.
    pub claim: Claim,
    /// How long a blob stays after the last release that needs it.
    pub retention: Duration,
    /// Fetch artifacts from loopback and link-local addresses too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_local_sources: bool,
    /// Networks, such as 203.0.113.0/24, whose X-Forwarded-For is believed, beside private ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 43)))]
    pub trusted_proxies: Vec<String>,
}

fn base_url() -> kube::core::Rule {
    kube::core::Rule::new("self.matches('^https?://[-A-Za-z0-9._:]+(/[-A-Za-z0-9._~%/]*)?$') || self.matches('^https?://[[][0-9a-f:]+[]][0-9:]*$')")
        .message("must be http:// or https://, a host, and optionally a port and a path")
}

impl Default for BundleServerSpec {
    fn default() -> Self {
        Self {
            public_url: None,
            cdn_url: None,
            expose: None,
            replicas: 2,
            allowed_namespaces: None,
            database: None,
            storage: None,
            redis: None,
            claim: Claim::default(),
            retention: Duration(jiff::SignedDuration::from_hours(30 * 24)),
            allow_local_sources: false,
            trusted_proxies: Vec::new(),
        }
    }
}
