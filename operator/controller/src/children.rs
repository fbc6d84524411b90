//! The objects that Graff makes for a resource: their kinds, names and labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use graff_runtime::fingerprint::fingerprint;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Secret, Service};
use k8s_openapi::api::networking::v1::Ingress;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use crate::health::Health;

/// Tells one resource's children apart.
pub const PART_LABEL: &str = "graff.dev/part";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Secret,
    Service,
    Deployment,
    PodDisruptionBudget,
    Ingress,
    HttpRoute,
    PersistentVolumeClaim,
    ScaledObject,
    ApisixPluginConfig,
    PluginConfig,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        let foreign = |group, version, kind| {
            ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
        };
        match self {
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Secret => ApiResource::erase::<Secret>(&()),
            Self::PersistentVolumeClaim => ApiResource::erase::<PersistentVolumeClaim>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::Ingress => ApiResource::erase::<Ingress>(&()),
            Self::HttpRoute => foreign("gateway.networking.k8s.io", "v1", "HTTPRoute"),
            Self::ScaledObject => foreign("keda.sh", "v1alpha1", "ScaledObject"),
            Self::ApisixPluginConfig => foreign("apisix.apache.org", "v2", "ApisixPluginConfig"),
            Self::PluginConfig => foreign("apisix.apache.org", "v1alpha1", "PluginConfig"),
        }
    }
}

/// One child's place. The empty part has the resource's own name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub kind: Kind,
    pub part: &'static str,
}

/// A child as it should be.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub slot: Slot,
    pub object: Value,
}

/// The children that exist.
pub type Children = BTreeMap<Slot, Arc<DynamicObject>>;

/// What to do to them, and what keeps their resource from being Ready.
pub struct Plan {
    pub apply: Vec<Child>,
    pub delete: Vec<Slot>,
    pub concerns: Vec<Health>,
}

impl Plan {
    /// `apply` goes with its owner. A claim does not, and is never deleted.
    pub fn of(
        owner: &Owner,
        apply: Vec<Child>,
        claim: Option<Child>,
        children: &Children,
        concerns: Vec<Health>,
    ) -> Self {
        let apply: Vec<_> =
            claim.into_iter().chain(apply.into_iter().map(|child| owner.bind(child))).collect();
        let unwanted = |slot: &&Slot| {
            slot.kind != Kind::PersistentVolumeClaim
                && apply.iter().all(|child| child.slot != **slot)
        };
        Self { delete: children.keys().filter(unwanted).copied().collect(), apply, concerns }
    }

    /// Leaves the children as they are.
    pub fn halt(health: Health) -> Self {
        Self { apply: Vec::new(), delete: Vec::new(), concerns: vec![health] }
    }
}

/// The resource that children belong to.
///
/// They belong to it by label and by name. With an owner reference, a foreground deletion would
/// remove whatever serves before it had been handed over.
#[derive(Clone, Debug)]
pub struct Owner {
    pub resource: ApiResource,
    /// The label whose value is `name`.
    pub label: &'static str,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// At most 63 characters, as a Service needs.
pub fn child_name(owner: &str, part: &str) -> String {
    match 62 - part.len() {
        _ if part.is_empty() => owner.to_owned(),
        room if owner.len() <= room => format!("{owner}-{part}"),
        room => format!("{}-{}-{part}", &owner[..room - 6], &fingerprint(&owner)[..5]),
    }
}

impl Owner {
    pub fn of(resource: ApiResource, label: &'static str, object: &DynamicObject) -> Self {
        let (namespace, uid) =
            (object.namespace().unwrap_or_default(), object.uid().unwrap_or_default());
        Self { resource, label, namespace, name: object.name_any(), uid }
    }

    pub fn name_of(&self, part: &str) -> String {
        child_name(&self.name, part)
    }

    pub fn selector(&self, part: &str) -> Value {
        json!({self.label: self.name, PART_LABEL: part})
    }

    pub fn owns(&self, slot: Slot, object: &DynamicObject) -> bool {
        let has = |label: &str, value: &str| {
            object.labels().get(label).is_some_and(|found| found == value)
        };
        has(self.label, &self.name) && has(PART_LABEL, slot.part)
    }

    /// `body` with the type, name and labels of `slot`.
    pub fn child(&self, slot: Slot, mut body: Value) -> Child {
        let resource = slot.kind.resource();
        body["apiVersion"] = resource.api_version.into();
        body["kind"] = resource.kind.into();
        let metadata = &mut body["metadata"];
        metadata["name"] = self.name_of(slot.part).into();
        metadata["labels"] = self.selector(slot.part);
        metadata["labels"]["app.kubernetes.io/managed-by"] = "graff".into();
        Child { slot, object: body }
    }

    /// Makes a child that nothing depends on go away with this very resource, finalizer or not.
    pub fn bind(&self, mut child: Child) -> Child {
        child.object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "name": self.name,
            "uid": self.uid,
            "controller": true,
        }]);
        child
    }
}
