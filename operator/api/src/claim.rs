//! The volume claim of a resource that keeps its own data.

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", default = "Claim::default")]
pub struct Claim {
    #[schemars(length(max = 16))]
    #[x_kube(validation = Rule::new("self.matches('^[1-9][0-9]*(Mi|Gi|Ti)$')").message("must be a size such as 10Gi"))]
    pub size: String,
    /// Default: the cluster's default class.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
}

impl Default for Claim {
    fn default() -> Self {
        Self { size: "10Gi".into(), storage_class_name: None }
    }
}
