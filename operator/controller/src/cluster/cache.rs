//! Caches of watched objects: above all, the children and pods that carry one owner label.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject};
use kube::core::DynamicResourceScope;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::children::{Children, Kind, Owner, Slot};

pub struct Cache {
    children: BTreeMap<Kind, Store<DynamicObject>>,
    pods: Store<Pod>,
}

/// The objects of one kind in one namespace, or in all.
pub fn scoped<K>(client: &Client, namespace: Option<&str>, kind: &ApiResource) -> Api<K>
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
{
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, kind),
        None => Api::all_with(client.clone(), kind),
    }
}

/// What to watch for, and whom to tell.
struct Scope<'a> {
    label: &'static str,
    owner: &'a ApiResource,
    changed: UnboundedSender<ObjectRef<DynamicObject>>,
}

impl Cache {
    /// Returns once every kind has been listed. The stream names the owner of each child that changes.
    pub async fn start(
        client: &Client,
        namespace: Option<&str>,
        owner: &ApiResource,
        label: &'static str,
        kinds: &[Kind],
    ) -> (Self, UnboundedReceiver<ObjectRef<DynamicObject>>) {
        let (changed, changes) = unbounded();
        let scope = Scope { label, owner, changed };
        let watch = |kind: ApiResource| scope.watch(scoped(client, namespace, &kind), kind, |_| ());
        let children: BTreeMap<_, _> =
            kinds.iter().map(|&kind| (kind, watch(kind.resource()))).collect();
        let pods = namespace
            .map_or(Api::all(client.clone()), |name| Api::namespaced(client.clone(), name));
        let pods = scope.watch(pods, (), |pod: &mut Pod| pod.spec = None);
        for store in children.values() {
            store.wait_until_ready().await.expect("a watch never ends");
        }
        pods.wait_until_ready().await.expect("a watch never ends");
        (Self { children, pods }, changes)
    }

    /// Those of `slots` that exist.
    pub fn children(&self, owner: &Owner, slots: &[Slot]) -> Children {
        let child = |&slot: &Slot| {
            let key = ObjectRef::new_with(&owner.name_of(slot.part), slot.kind.resource())
                .within(&owner.namespace);
            Some((
                slot,
                self.children.get(&slot.kind)?.get(&key).filter(|child| owner.owns(slot, child))?,
            ))
        };
        slots.iter().filter_map(child).collect()
    }

    /// In order of name, so that a plan doesn't change with the order of a hash map.
    pub fn pods(&self, owner: &Owner) -> Vec<Arc<Pod>> {
        let mut pods = self.pods.state_filter(|pod| {
            pod.labels().get(owner.label) == Some(&owner.name)
                && pod.metadata.namespace.as_ref() == Some(&owner.namespace)
                && !pod
                    .status
                    .as_ref()
                    .is_some_and(|s| matches!(s.phase.as_deref(), Some("Failed" | "Succeeded")))
        });
        pods.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        pods
    }
}

impl Scope<'_> {
    fn watch<K>(&self, api: Api<K>, kind: K::DynamicType, trim: fn(&mut K)) -> Store<K>
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
        K::DynamicType: Clone + Eq + Hash + Send + Sync,
    {
        let (label, owner, changed) = (self.label, self.owner.clone(), self.changed.clone());
        follow(api, watcher::Config::default().labels(label), kind, trim, move |child| {
            if let (Some(name), Some(namespace)) = (child.labels().get(label), child.namespace()) {
                let owner = ObjectRef::new_with(name, owner.clone()).within(&namespace);
                let _stopping = changed.unbounded_send(owner);
            }
        })
    }
}

/// Keeps what `trim` leaves of each object, for ever, and tells `touched` of each that comes, changes or goes.
pub fn follow<K>(
    api: Api<K>,
    config: watcher::Config,
    kind: K::DynamicType,
    trim: fn(&mut K),
    touched: impl Fn(K) + Send + 'static,
) -> Store<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    K::DynamicType: Clone + Eq + Hash + Send + Sync,
{
    let name = K::kind(&kind).into_owned();
    let writer = Writer::new(kind);
    let store = writer.as_reader();
    let events = watcher(api, config)
        .default_backoff()
        .modify(move |object| {
            object.managed_fields_mut().clear();
            trim(object);
        })
        .reflect(writer)
        .touched_objects();
    tokio::spawn(events.for_each(move |event| {
        match event {
            Ok(object) => touched(object),
            Err(error) => tracing::warn!(kind = name, %error, "a watch failed and will be retried"),
        }
        std::future::ready(())
    }));
    store
}
