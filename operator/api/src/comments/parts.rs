//! The sections of a CommentCluster's spec.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::expose::Expose;
use crate::secret::{SecretKeyRef, SecretKeySource, SecretSource};
use crate::units::{Duration, number, seconds};

fn web_url() -> kube::core::Rule {
    kube::core::Rule::new("self.matches('^https?://[^ /@]+(/[^ ]*)?$')")
        .message("must be an http:// or https:// URL without credentials")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.signedTokens) != has(self.oidc)").message("needs either signedTokens or oidc"))]
pub struct Auth {
    /// The secret of HS256 JWTs that the site signs, with sub, name, exp, and roles: [moderator] for moderators.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed_tokens: Option<SecretKeySource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oidc: Option<Oidc>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    #[schemars(length(max = 1024))]
    #[x_kube(validation = web_url())]
    pub issuer: String,
    /// What an access token's aud must hold.
    #[schemars(length(min = 1, max = 1024))]
    pub audience: String,
    /// A public client, by which the widget logs readers in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub client_id: Option<String>,
    /// A Secret with client-id and client-secret. With it, a revoked token can't edit, delete or moderate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub introspection: Option<SecretSource>,
    /// The claim that lists roles, such as realm_access.roles.
    #[serde(default = "roles")]
    #[schemars(length(min = 1, max = 1024))]
    pub roles_claim: String,
    #[serde(default = "moderator")]
    #[schemars(length(min = 1, max = 1024))]
    pub moderator_role: String,
}

fn roles() -> String {
    "roles".into()
}

fn moderator() -> String {
    "moderator".into()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default = "RateLimit::default")]
pub struct RateLimit {
    /// For each user. An address may write ten times that. Reads are free.
    #[schemars(range(min = 1))]
    pub writes_per_minute: i32,
}

impl Default for RateLimit {
    fn default() -> Self {
        Self { writes_per_minute: 30 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default = "HotCache::default")]
pub struct HotCache {
    /// A page that a pod serves more often than this in one window is kept in its memory.
    #[schemars(range(min = 0))]
    pub threshold: i32,
    pub window: Duration,
    /// How long it stays hot without a reader, and is served while the store is down. 0s turns the cache off.
    pub ttl: Duration,
}

impl Default for HotCache {
    fn default() -> Self {
        Self { threshold: 100, window: seconds::<60>(), ttl: seconds::<30>() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notifier {
    /// Through KEDA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default = "Autoscaling::default")]
pub struct Autoscaling {
    #[schemars(range(min = 1, max = 100))]
    pub max_replicas: i32,
    /// Waiting messages for each pod.
    #[schemars(range(min = 1))]
    pub queue_length: i32,
}

impl Default for Autoscaling {
    fn default() -> Self {
        Self { max_replicas: 10, queue_length: 100 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Push {
    /// Where push services can reach the site's team. Default: the first allowed origin.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 300))]
    #[x_kube(validation = Rule::new("self.startsWith('mailto:') || self.startsWith('https://')").message("must be a mailto: or https:// URL"))]
    pub contact: Option<String>,
    /// Web Push services beside those of the major browsers, such as push.example:8443 or *.push.example.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 260)))]
    pub hosts: Vec<String>,
    /// Gets each notification for an app's device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relay: Option<Relay>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Relay {
    #[schemars(length(max = 1024))]
    #[x_kube(validation = web_url())]
    pub url: String,
    /// What calls are signed with.
    pub secret_key_ref: SecretKeyRef,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Moderation {
    /// Hold every comment for a moderator.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pre_moderation: bool,
    /// A comment with one of these words or phrases is refused. A * at either end stands for any letters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4000), inner(length(max = 64)))]
    pub blocked_words: Vec<String>,
    /// A comment with one of these is held for a moderator.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4000), inner(length(max = 64)))]
    pub held_words: Vec<String>,
    /// Hold a comment that so many users have reported. Default: it stays until a moderator decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub hold_after_reports: Option<i32>,
    /// Is asked about each comment before readers see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    #[schemars(length(max = 1024))]
    #[x_kube(validation = web_url())]
    pub url: String,
    /// What calls are signed with.
    pub secret_key_ref: SecretKeyRef,
    /// Without a verdict by then, the comment goes to the moderators' queue. Up to 30s.
    #[serde(default = "seconds::<5>")]
    pub timeout: Duration,
}

/// Makes an Ingress, or with `gateway` an HTTPRoute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommentExpose {
    #[serde(flatten)]
    pub route: Expose,
    /// For a route that APISIX serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apisix: Option<Apisix>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Apisix {
    /// From one address, reads too. APISIX answers further ones with 429.
    #[schemars(range(min = 1))]
    pub requests_per_minute: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    /// As in cron, in UTC. The first backup is made at once.
    #[schemars(length(min = 1, max = 128))]
    pub schedule: String,
    /// s3://KEY:SECRET@BUCKET/PREFIX?region=R&endpoint=URL
    pub storage: SecretKeySource,
    /// Older backups than so many are deleted.
    #[serde(default = "number::<14>")]
    #[schemars(range(min = 1))]
    pub keep: i32,
}

/// Imports a backup before a new site serves. It does nothing to a site that has held comments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreFrom {
    /// As in backup.storage.
    pub storage: SecretKeySource,
    /// A backup's path, or NAMESPACE.NAME for that site's newest. Default: this site's, else the only site's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub path: Option<String>,
}
