//! Single objects that are not watched, such as Secrets, read in the background and kept for a while.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use kube::api::{ApiResource, DynamicObject};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::cache::scoped;
use super::call;
use crate::children::Kind;
use crate::health::Health;

const RECHECK_FOUND: Duration = Duration::from_secs(20);
const RECHECK_MISSING: Duration = Duration::from_secs(2);
const FORGET: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub enum Lookup {
    /// With why the last try failed, if one did.
    Pending(Option<String>),
    Missing,
    Found(Arc<DynamicObject>),
}

struct Entry {
    lookup: Lookup,
    /// When the read that gave `lookup` began.
    read: Option<Instant>,
    /// When the last read began, unless it is still under way.
    tried: Option<Instant>,
}

/// By kind, namespace and name.
type Key = (String, Option<String>, String);

#[derive(Clone)]
pub struct Lookups {
    client: Client,
    entries: Arc<Mutex<HashMap<Key, Entry>>>,
    turns: Arc<Semaphore>,
}

impl Lookups {
    pub fn new(client: Client) -> Self {
        Self { client, entries: Arc::default(), turns: Semaphore::new(16).into() }
    }

    /// What was last read, unless that was before `since`. While reads fail, the last one holds.
    pub fn get(
        &self,
        kind: &ApiResource,
        namespace: Option<&str>,
        name: &str,
        since: Option<Instant>,
    ) -> Lookup {
        let key = (kind.kind.clone(), namespace.map(str::to_owned), name.to_owned());
        let mut entries = self.entries.lock();
        let (lookup, due) = entries.get(&key).map_or((Lookup::Pending(None), true), |entry| {
            let outdated = entry.read < since;
            let rest = match entry.lookup {
                _ if outdated && entry.tried < since => Duration::ZERO,
                Lookup::Found(_) if !outdated => RECHECK_FOUND,
                _ => RECHECK_MISSING,
            };
            let lookup = if outdated && entry.read.is_some() {
                Lookup::Pending(None)
            } else {
                entry.lookup.clone()
            };
            (lookup, entry.tried.is_some_and(|at| at.elapsed() >= rest))
        });
        if due {
            entries
                .entry(key.clone())
                .or_insert(Entry { lookup: lookup.clone(), read: None, tried: None })
                .tried = None;
            tokio::spawn(self.clone().read(kind.clone(), key));
        }
        lookup
    }

    /// A Secret's entries as they were at `since` or later. Until it has been read, the error has `reason`.
    pub fn secret(
        &self,
        namespace: &str,
        name: &str,
        since: Instant,
        reason: &str,
    ) -> Result<Option<BTreeMap<String, String>>, Health> {
        match self.get(&Kind::Secret.resource(), Some(namespace), name, Some(since)) {
            Lookup::Found(secret) => Ok(Some(super::credentials::entries(&secret))),
            Lookup::Missing => Ok(None),
            Lookup::Pending(None) => {
                Err(Health::reconciling(reason, format!("reading Secret {name}")))
            }
            Lookup::Pending(Some(cause)) => {
                Err(Health::reconciling(reason, format!("reading Secret {name}: {cause}")))
            }
        }
    }

    async fn read(self, kind: ApiResource, key: Key) {
        let _turn = self.turns.acquire().await;
        let began = Instant::now();
        let api = scoped::<DynamicObject>(&self.client, key.1.as_deref(), &kind);
        let found = call(api.get_opt(&key.2)).await;
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(&key) else { return };
        entry.tried = Some(began);
        match found {
            Ok(found) => {
                entry.lookup = found.map_or(Lookup::Missing, |mut object| {
                    (object.metadata.managed_fields, object.metadata.annotations) = (None, None);
                    Lookup::Found(object.into())
                });
                entry.read = Some(began);
            }
            Err(error) if entry.read.is_none() => {
                entry.lookup = Lookup::Pending(Some(error.to_string()))
            }
            Err(_) => {}
        }
    }

    /// Drops what nobody has asked for lately.
    pub fn tidy(&self) {
        self.entries.lock().retain(|_, entry| entry.tried.is_none_or(|at| at.elapsed() < FORGET));
    }
}
