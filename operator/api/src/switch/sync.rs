//! The `sync` of a switch, and its status.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::SecretKeySource;
use crate::status::Time;
use crate::units::{Duration, number, seconds};

/// Copies legacy's MongoDB into the candidate's MySQL, follows every change, and proves the two equal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sync {
    /// A mongodb:// or mongodb+srv:// URL that names the database.
    pub source: SecretKeySource,
    /// mysql://USER:PASSWORD@HOST:PORT/DATABASE. The database must exist.
    pub target: SecretKeySource,
    /// The cut-over. Once the sync is verified, all requests go to the candidate, and never back.
    #[serde(default)]
    pub move_writes: bool,
    /// Default: all, each into a table of its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub collections: Vec<SyncCollection>,
    /// Also take the collections that are not listed. Default: only if every listed one is excluded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_collections: Option<bool>,
    /// Follow messages from the old service, for a server without change streams.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Hooks>,
    /// Spares the source during the copy and verification. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000_000))]
    pub max_documents_per_second: Option<u32>,
    /// How many parts of the copy run at once.
    #[serde(default = "number::<4>")]
    #[schemars(range(min = 1, max = 16))]
    pub parallel: i32,
    /// Above this no route moves forward, and above three times this all go back. A client's reads stay
    /// on legacy for as long after its write.
    #[serde(default = "seconds::<5>")]
    #[x_kube(validation = Rule::new("duration(self) >= duration('1s') && duration(self) <= duration('1m')").message("must be from 1s to 1m"))]
    pub max_lag: Duration,
    #[serde(default = "seconds::<21_600>")]
    #[x_kube(validation = Rule::new("duration(self) >= duration('1s')").message("must be at least 1s"))]
    pub verify_every: Duration,
    /// How long the cut-over may hold writes before it gives up, and tries again later.
    #[serde(default = "seconds::<10>")]
    #[x_kube(validation = Rule::new("duration(self) >= duration('1s')").message("must be at least 1s"))]
    pub max_hold: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.token) || has(self.rabbitmq)").message("needs token, rabbitmq or both"))]
pub struct Hooks {
    /// Take messages over HTTP, each with this bearer token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<SecretKeySource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rabbitmq: Option<HookQueue>,
}

/// Take messages from a RabbitMQ queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookQueue {
    /// amqp[s]://USER:PASSWORD@HOST:PORT/VHOST
    pub url: SecretKeySource,
    /// It is made if it is absent.
    #[schemars(length(min = 1, max = 200))]
    pub queue: String,
    /// PEM certificates to trust for amqps, beside the public roots.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65536))]
    pub ca_bundle: Option<String>,
}

impl Sync {
    pub fn hook_token(&self) -> Option<&SecretKeySource> {
        self.hooks.as_ref()?.token.as_ref()
    }

    pub fn hook_queue(&self) -> Option<&HookQueue> {
        self.hooks.as_ref()?.rabbitmq.as_ref()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncCollection {
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclude: bool,
    /// Default: the collection's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub table: Option<String>,
    /// Lets Graff alter a table that it did not make, and delete the rows that are no document's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub fields: Vec<SyncField>,
}

/// A top-level field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncField {
    #[schemars(length(max = 1024))]
    pub name: String,
    /// It never reaches the target.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclude: bool,
    /// Default: the field's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub column: Option<String>,
    /// A MySQL type, such as VARCHAR(64) or DECIMAL(12,2). Default: what holds most of its values.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub sql: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SyncPhase {
    #[default]
    Copying,
    Streaming,
    Blocked,
    CutOver,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SyncStatus {
    pub phase: SyncPhase,
    /// How long ago the target last had all that the source had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<i64>,
    /// The last pass over every table found no difference.
    pub verified: bool,
    /// Why it is blocked, or what the cut-over waits for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyStatus>,
    /// When the last verification of all tables ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_verification: Option<Time>,
    /// The annotation graff.dev/verify that it answers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub verify_request: String,
    /// Up to 100, those with findings first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub collections: Vec<CollectionStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CopyStatus {
    pub copied: i64,
    /// MongoDB's estimate.
    pub documents: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CollectionStatus {
    pub name: String,
    pub table: String,
    /// The rows with a value in _overflow, by its field and type.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overflow: Vec<OverflowStatus>,
    /// Indexes that MySQL does not have as MongoDB does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<String>,
    /// At the last verification.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SideStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<SideStatus>,
    /// The rows that it found, and repaired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<RowsStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra: Option<RowsStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub different: Option<RowsStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OverflowStatus {
    pub field: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub count: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SideStatus {
    pub count: i64,
    /// The highest id.
    pub newest: String,
    pub checksum: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowsStatus {
    pub count: i64,
    /// The first ten.
    pub ids: Vec<String>,
}

impl CollectionStatus {
    pub fn findings(&self) -> impl Iterator<Item = (&'static str, &RowsStatus)> {
        [("missing", &self.missing), ("extra", &self.extra), ("different", &self.different)]
            .into_iter()
            .filter_map(|(name, rows)| Some((name, rows.as_ref()?)))
    }
}
