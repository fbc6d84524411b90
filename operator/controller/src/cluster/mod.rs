//! All I/O with a cluster: cached reads, the one writer, and the pods' admin ports.

pub mod applier;
pub mod backends;
pub mod cache;
pub mod credentials;
pub mod links;
pub mod lookups;
pub mod sessions;
mod sink;
pub mod subject;
pub mod unwatched;
pub mod vitals;
pub mod writer;

use std::time::Duration;

use graff_api::manifest::decode;
use kube::api::DynamicObject;
use serde::de::DeserializeOwned;
use serde_json::json;

/// kube sets no time-out on a request, and a reconcile that hangs would hold its resource for ever.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error(
        "{kind} {name} exists and was not made for this resource; remove it, or choose another name"
    )]
    NameTaken { kind: String, name: String },
    #[error("this cluster has no kind {0}; install its CustomResourceDefinition")]
    UnknownKind(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Unreachable(_) | Self::NameTaken { .. } | Self::UnknownKind(_) => None,
        }
    }

    /// The object changed since it was read.
    pub fn is_stale(&self) -> bool {
        self.code() == Some(409)
    }
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(Error::Refused(status)),
        Ok(Err(error)) => Err(Error::Unreachable(graff_runtime::causes(&error))),
        Err(elapsed) => Err(Error::Unreachable(elapsed.to_string())),
    }
}

/// The status of `resource`. Of one that doesn't decode, as a later version may have written, the ledger is kept.
pub fn stored_status<S: DeserializeOwned + Default>(resource: &DynamicObject) -> S {
    let status = &resource.data["status"];
    let bare = |_| decode(&json!({"observedGeneration": 0, "ledger": status["ledger"]}), "");
    decode(status, "").or_else(bare).unwrap_or_default()
}

/// Whether `object` is no older than `known`, the same resource as it was seen or written before.
pub fn is_current(object: &DynamicObject, known: &DynamicObject) -> bool {
    !is_older(
        object.metadata.resource_version.as_deref(),
        known.metadata.resource_version.as_deref(),
    )
}

/// Whether `version` of an object is older than `other`. The API server's versions are rising numbers.
pub fn is_older(version: Option<&str>, other: Option<&str>) -> bool {
    let number = |version: Option<&str>| version?.parse::<u128>().ok();
    number(version).zip(number(other)).is_some_and(|(version, other)| version < other)
}
