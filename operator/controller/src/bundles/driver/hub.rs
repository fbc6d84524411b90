//! Where a server's session, the watch of releases and the server's release task meet.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use graff_api::bundles::ServerRef;
use graff_api::manifest::{FieldError, decode};
use graff_bundles::origin::protocol::Settings;
use graff_runtime::admin::Credentials;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::releases;
use crate::bundles::server_of;
use crate::cluster::is_current;
use crate::cluster::lookups::Lookups;
use crate::health::Health;
use crate::operator::Operator;

/// A server's namespace and name.
pub type ServerKey = (String, String);
/// A hub, with the task that drives it.
type Hosted = (Arc<Hub>, AbortOnDropHandle<()>);

/// A server, as its session sees it.
#[derive(Clone)]
pub struct ServerView {
    pub allowed: Option<LabelSelector>,
    pub public_url: String,
    pub origin: Option<(SocketAddr, Credentials, Settings)>,
    /// Why it publishes or serves nothing.
    pub trouble: Option<Health>,
}

/// A BundleRelease. Its spec and status are seldom read, and take a tenth of the memory as text.
#[derive(Clone)]
pub struct Release {
    /// Without its data.
    pub head: DynamicObject,
    pub names_server: bool,
    data: Box<str>,
}

impl Release {
    /// `spec` or `status`.
    pub fn decode<T: DeserializeOwned>(&self, part: &str) -> Result<T, FieldError> {
        let data: Value = serde_json::from_str(&self.data).expect("it was written as JSON");
        decode(&data[part], part)
    }
}

#[derive(Default)]
pub struct Shared {
    /// By `NAMESPACE/NAME`.
    pub releases: BTreeMap<String, Arc<Release>>,
    /// Those that came, changed or went since the release task last looked.
    pub touched: BTreeSet<String>,
    /// With the uid of the server that it is of.
    pub server: Option<(String, ServerView)>,
    /// How many releases the server takes, and, once its origin has been called, what ails that.
    pub taken: usize,
    pub origin: Option<Option<Health>>,
}

#[derive(Default)]
pub struct Hub {
    pub shared: Mutex<Shared>,
    pub news: Notify,
}

pub struct Hubs {
    pub operator: Arc<Operator>,
    pub lookups: Lookups,
    /// The namespaces that are watched, unless all are.
    pub namespaces: Option<Vec<String>>,
    /// The scopes whose releases have not been listed yet. Until then no line may be retired.
    pub unlisted: AtomicUsize,
    hubs: Mutex<HashMap<ServerKey, Hosted>>,
    homes: Mutex<HashMap<String, Arc<Hub>>>,
}

pub fn line_of(release: &DynamicObject) -> String {
    format!("{}/{}", release.namespace().unwrap_or_default(), release.name_any())
}

impl Hubs {
    pub fn new(operator: Arc<Operator>, scopes: &[Option<&str>]) -> Arc<Self> {
        Arc::new(Self {
            lookups: Lookups::new(operator.client.clone()),
            operator,
            namespaces: scopes.iter().map(|scope| scope.map(str::to_owned)).collect(),
            unlisted: scopes.len().into(),
            hubs: Mutex::default(),
            homes: Mutex::default(),
        })
    }

    pub fn of(self: &Arc<Self>, key: ServerKey) -> Arc<Hub> {
        let start = || {
            let hub = Arc::new(Hub::default());
            (
                hub.clone(),
                AbortOnDropHandle::new(tokio::spawn(releases::run(self.clone(), key.clone(), hub))),
            )
        };
        self.hubs.lock().entry(key.clone()).or_insert_with(start).0.clone()
    }

    pub fn put(self: &Arc<Self>, mut release: DynamicObject) {
        release.metadata.managed_fields = None;
        let mut annotations = release.metadata.annotations.take().unwrap_or_default();
        annotations.retain(|key, _| key.starts_with("graff.dev/"));
        release.metadata.annotations = Some(annotations).filter(|it| !it.is_empty());
        release.metadata.labels = None;
        let server: Option<ServerRef> =
            serde_json::from_value(release.data["spec"]["server"].clone()).unwrap_or_default();
        let hub = self.of(server_of(&release.namespace().unwrap_or_default(), server.as_ref()));
        let line = line_of(&release);
        if let Some(before) =
            self.homes.lock().insert(line.clone(), hub.clone()).filter(|it| !Arc::ptr_eq(it, &hub))
        {
            before.remove(&line);
        }
        let mut shared = hub.shared.lock();
        let known = shared.releases.get(&line).map(|known| &known.head);
        if known.is_some_and(|known| known.uid() == release.uid() && !is_current(&release, known)) {
            return;
        }
        let gist = |it: &DynamicObject| {
            (it.uid(), it.metadata.generation, it.metadata.annotations.clone())
        };
        if known.is_none_or(|known| gist(known) != gist(&release)) {
            shared.touched.insert(line.clone());
            hub.news.notify_one();
        }
        let data = release.data.take().to_string().into();
        shared
            .releases
            .insert(line, Release { head: release, names_server: server.is_some(), data }.into());
    }

    pub fn remove_one(&self, line: &str) {
        self.homes.lock().remove(line).inspect(|hub| hub.remove(line));
    }

    pub fn remove(&self, gone: impl Fn(&str) -> bool) {
        self.homes
            .lock()
            .extract_if(|line, _| gone(line))
            .for_each(|(line, hub)| hub.remove(&line));
    }

    /// Ends the tasks of servers that neither exist nor are named.
    pub async fn tidy(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(30)).await;
            // The map and the task hold one reference each.
            self.hubs.lock().retain(|_, (hub, _)| Arc::strong_count(hub) > 2);
            self.lookups.tidy();
        }
    }
}

impl Hub {
    fn remove(&self, line: &str) {
        let mut shared = self.shared.lock();
        shared.releases.remove(line);
        shared.touched.insert(line.to_owned());
        self.news.notify_one();
    }
}
