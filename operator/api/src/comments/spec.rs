//! What a site's platform team writes. Doc comments become `kubectl explain`.

use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};

use super::{
    Auth, Backup, CommentClusterStatus, CommentExpose, HotCache, Moderation, Notifier, Push,
    RateLimit, RestoreFrom,
};
use crate::claim::Claim;
use crate::secret::SecretKeySource;
use crate::units::number;

/// Nested comments with live notifications.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "graff.dev",
    version = "v1alpha1",
    kind = "CommentCluster",
    doc = "A site's comment service: one pod on SQLite, or an API with workers on a database, RabbitMQ and Redis.",
    shortname = "ccl",
    category = "graff",
    namespaced,
    status = "CommentClusterStatus",
    printcolumn(name = "URL", type_ = "string", json_path = ".status.url"),
    printcolumn(name = "Store", type_ = "string", json_path = ".status.store.engine"),
    printcolumn(name = "Rollout", type_ = "string", json_path = ".status.rollout.phase"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = crate::expose::service_name()
)]
#[x_kube(validation = Rule::new("self.replicas == 1 || (has(self.database) && has(self.bus) && has(self.redis))")
    .field_path(".replicas")
    .message("more than one needs database, bus and redis"))]
#[x_kube(validation = Rule::new("!has(self.notifier) || !has(self.notifier.autoscaling) || (has(self.database) && has(self.bus) && has(self.redis))")
    .field_path(".notifier.autoscaling")
    .message("needs database, bus and redis, without which the notifier has no pod of its own"))]
pub struct CommentClusterSpec {
    /// Pods of the API.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1, max = 100))]
    pub replicas: i32,
    pub auth: Auth,
    /// A postgres://, mysql:// or neo4j:// URL. Default: SQLite on the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<SecretKeySource>,
    /// An amqp:// or amqps:// URL of RabbitMQ. Default: messages stay in the process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bus: Option<SecretKeySource>,
    /// A redis:// or rediss:// URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<SecretKeySource>,
    /// The claim, unless there is a database. It outlives the resource.
    #[serde(default)]
    pub claim: Claim,
    /// Origins, such as https://news.example, whose pages may use the API and the widget. Default: none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 300)))]
    pub allowed_origins: Vec<String>,
    /// Networks, such as 203.0.113.0/24, whose X-Forwarded-For is believed, beside private ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 43)))]
    pub trusted_proxies: Vec<String>,
    /// Certificates in PEM, trusted beside the public roots for the issuer, the bus, webhooks and push services.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32768))]
    pub ca_bundle: Option<String>,
    #[serde(default)]
    pub rate_limit: RateLimit,
    #[serde(default)]
    pub hot_cache: HotCache,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notifier: Option<Notifier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub push: Option<Push>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moderation: Option<Moderation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<CommentExpose>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_from: Option<RestoreFrom>,
    /// Refuse every write, as while the site moves to another store.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// Serve from an empty store although the site has held comments. Remove it afterwards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_empty_store: bool,
}
