//! What Graff reports about a CommentCluster.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::{Condition, RolloutStatus, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommentClusterStatus {
    /// The generation that this status describes; -1 until there is one.
    pub observed_generation: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The one that is served from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<StoreStatus>,
    /// The release of the API's pods. The workers follow it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStatus>,
    /// The last backup that succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupStatus>,
    /// Messages that have used up their attempts, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letters: Option<i64>,
    /// The operator's own record, from which another leader carries on. Its format is private.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoreStatus {
    pub engine: String,
    /// Random, and kept in the store.
    pub id: String,
    /// It has held a discussion, so an empty store is refused in its place.
    pub holds_data: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStatus {
    /// When it began.
    pub last_success_time: Time,
    /// What restoreFrom.path takes.
    pub path: String,
    pub bytes: i64,
}
