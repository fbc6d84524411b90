//! What a session keeps of a resource that has one fleet of Graff's own pods.

use std::sync::Arc;
use std::time::Instant;

use graff_api::status::{Condition, RolloutStatus};
use kube::api::DynamicObject;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::applier::Applier;
use super::credentials::AdminSecret;
use super::unwatched::Unwatched;
use super::writer::Writer;
use super::{Error, is_current};
use crate::children::Owner;
use crate::events;
use crate::gray::Sources;

pub struct Subject {
    pub owner: Owner,
    /// The newest version known, which after a write of ours is newer than the cache's.
    pub resource: Arc<DynamicObject>,
    /// When its generation was first seen.
    pub edited: Instant,
    pub credentials: AdminSecret,
    pub sources: Sources,
    pub unwatched: Unwatched,
    pub applier: Applier,
}

impl Subject {
    pub fn new(owner: Owner, resource: Arc<DynamicObject>) -> Self {
        let (credentials, sources, unwatched, applier) = Default::default();
        Self { owner, resource, edited: Instant::now(), credentials, sources, unwatched, applier }
    }

    pub fn generation(&self) -> i64 {
        self.resource.metadata.generation.unwrap_or(0)
    }

    /// Takes the cache's version if it is no older. Gives the status, unless the resource is being deleted.
    pub fn see<S: DeserializeOwned + Default>(&mut self, cached: Arc<DynamicObject>) -> Option<S> {
        if is_current(&cached, &self.resource) {
            if cached.metadata.generation != self.resource.metadata.generation {
                self.edited = Instant::now();
            }
            self.resource = cached;
        }
        self.resource
            .metadata
            .deletion_timestamp
            .is_none()
            .then(|| super::stored_status(&self.resource))
    }

    /// Stores a changed status, and announces what happened between its old and new parts.
    pub async fn report(
        &mut self,
        status: &(impl Serialize + Sync),
        pods: &str,
        [was, is]: [&[Condition]; 2],
        [before, after]: [&Option<RolloutStatus>; 2],
        writer: &Writer,
    ) -> Result<(), Error> {
        self.resource = writer.set_status(&self.owner, &self.resource, status).await?.into();
        let told = [events::of_pods(pods, before, after), events::of_health(was, is, after.iter())];
        writer.announce(&self.owner, &self.resource, told.into_iter().flatten().collect());
        Ok(())
    }
}
