//! The only module that writes to the API server: one field manager, server-side.

use graff_messaging::sink::Sink;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions,
    ValidationDirective,
};
use kube::runtime::events::{self, EventType, Recorder};
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{Error, call};
use crate::children::{Child, Kind, Owner, Slot};
use crate::health::Event;

const MANAGER: &str = "graff";
pub const FINALIZER: &str = "graff.dev/hand-over";
/// Each call under way takes a connection of its own.
static RECORDING: Semaphore = Semaphore::const_new(8);

#[derive(Clone)]
pub struct Writer {
    client: Client,
    reporter: events::Reporter,
    /// It keeps each Event for minutes, to count its repeats.
    warnings: Recorder,
    sink: Option<Sink>,
}

impl Writer {
    pub fn new(client: Client, instance: String, sink: Option<Sink>) -> Self {
        let reporter =
            events::Reporter { controller: "graff.dev/operator".into(), instance: Some(instance) };
        Self { warnings: Recorder::new(client.clone(), reporter.clone()), reporter, client, sink }
    }

    fn api(&self, owner: &Owner, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &owner.namespace, resource)
    }

    /// Reads any object of the owner's namespace, past the cache.
    pub async fn get(
        &self,
        owner: &Owner,
        kind: Kind,
        name: &str,
    ) -> Result<Option<DynamicObject>, Error> {
        // A kind that the cluster doesn't know is a 404 too, but not one that `get_opt` takes for absence.
        match call(self.api(owner, &kind.resource()).get(name)).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Reads a child past the cache. Someone else's object of its name is an error.
    pub async fn get_child(
        &self,
        owner: &Owner,
        slot: Slot,
    ) -> Result<Option<DynamicObject>, Error> {
        let name = owner.name_of(slot.part);
        match self.get(owner, slot.kind, &name).await? {
            Some(found) if !owner.owns(slot, &found) => {
                Err(Error::NameTaken { kind: slot.kind.resource().kind, name })
            }
            found => Ok(found),
        }
    }

    /// The caller has seen that the name is free or ours.
    pub async fn apply(&self, owner: &Owner, child: &Child) -> Result<DynamicObject, Error> {
        let (api, name) =
            (self.api(owner, &child.slot.kind.resource()), owner.name_of(child.slot.part));
        call(api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(&child.object)))
            .await
    }

    /// Makes the owner itself, with an empty spec. One that exists keeps every field.
    pub async fn create_empty(&self, owner: &Owner) -> Result<(), Error> {
        let empty = json!({"apiVersion": owner.resource.api_version, "kind": owner.resource.kind, "metadata": {"name": owner.name}, "spec": {}});
        let params = PatchParams::apply("graff-default");
        call(self.api(owner, &owner.resource).patch(&owner.name, &params, &Patch::Apply(empty)))
            .await
            .map(drop)
    }

    /// Has the API server check `child`, and changes nothing.
    pub async fn rehearse(&self, owner: &Owner, child: &Child) -> Result<(), Error> {
        let (api, name) =
            (self.api(owner, &child.slot.kind.resource()), owner.name_of(child.slot.part));
        let params =
            PatchParams::apply(MANAGER).force().dry_run().validation(ValidationDirective::Strict);
        call(api.patch(&name, &params, &Patch::Apply(&child.object))).await.map(drop)
    }

    /// Deletes the very object that was seen, if it is still there.
    pub async fn delete(
        &self,
        owner: &Owner,
        slot: Slot,
        seen: &DynamicObject,
    ) -> Result<(), Error> {
        let same = Preconditions { uid: seen.metadata.uid.clone(), resource_version: None };
        let params = DeleteParams::background().preconditions(same);
        match call(
            self.api(owner, &slot.kind.resource()).delete(&owner.name_of(slot.part), &params),
        )
        .await
        {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Stores a status, unless the resource has changed since `seen`.
    pub async fn set_status(
        &self,
        owner: &Owner,
        seen: &DynamicObject,
        status: &(impl Serialize + Sync),
    ) -> Result<DynamicObject, Error> {
        let patch = Patch::Apply(json!({
            "apiVersion": owner.resource.api_version,
            "kind": owner.resource.kind,
            "metadata": {"resourceVersion": seen.metadata.resource_version},
            "status": status,
        }));
        call(self.api(owner, &owner.resource).patch_status(
            &owner.name,
            &PatchParams::apply(MANAGER).force(),
            &patch,
        ))
        .await
    }

    /// Adds or removes our finalizer, unless the resource has changed since `seen`.
    pub async fn set_finalizer(
        &self,
        owner: &Owner,
        seen: &DynamicObject,
        held: bool,
    ) -> Result<DynamicObject, Error> {
        let others = seen
            .metadata
            .finalizers
            .iter()
            .flatten()
            .map(String::as_str)
            .filter(|name| *name != FINALIZER);
        let finalizers: Vec<_> = others.chain(held.then_some(FINALIZER)).collect();
        let metadata =
            json!({"resourceVersion": seen.metadata.resource_version, "finalizers": finalizers});
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        call(self.api(owner, &owner.resource).patch(
            &owner.name,
            &params,
            &Patch::Merge(json!({"metadata": metadata})),
        ))
        .await
    }

    /// Whether the owner's whole namespace is being deleted.
    pub async fn is_doomed(&self, owner: &Owner) -> Result<bool, Error> {
        let namespace =
            call(Api::<Namespace>::all(self.client.clone()).get_opt(&owner.namespace)).await?;
        Ok(namespace.is_none_or(|namespace| namespace.metadata.deletion_timestamp.is_some()))
    }

    /// Logs each event, offers it to the sink, and records it for `kubectl describe` if that works.
    pub fn announce(&self, owner: &Owner, resource: &DynamicObject, events: Vec<Event>) {
        for event in &events {
            tracing::info!(
                namespace = owner.namespace,
                name = owner.name,
                reason = event.reason,
                "{}",
                event.note
            );
            if let Some((sink, transition)) =
                self.sink.as_ref().zip(super::sink::transition(owner, resource, event))
                && !sink.offer(&transition)
            {
                tracing::warn!("the sink is too far behind for this event");
            }
        }
        let once = Recorder::new(self.client.clone(), self.reporter.clone());
        let (warnings, reference) = (self.warnings.clone(), resource.object_ref(&owner.resource));
        tokio::spawn(async move {
            let _turn = RECORDING.acquire().await;
            for Event { warning, reason, note, .. } in events {
                // The recorder folds events that differ only in their note into the first of them.
                let action = graff_runtime::fingerprint::fingerprint(&note);
                let (type_, recorder) = if warning {
                    (EventType::Warning, &warnings)
                } else {
                    (EventType::Normal, &once)
                };
                let event = events::Event {
                    type_,
                    reason,
                    note: Some(note),
                    action: format!("Reconcile-{action}"),
                    secondary: None,
                };
                if let Err(error) = Box::pin(call(recorder.publish(&event, &reference))).await {
                    tracing::debug!(%error, "cannot record an event");
                }
            }
        });
    }
}
