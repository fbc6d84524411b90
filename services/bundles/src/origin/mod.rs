//! The origin: the only writer. It publishes what the operator asks for, and feeds the edges.

pub mod adoption;
mod census;
mod feed;
mod patches;
pub mod protocol;
mod publish;
mod query;
mod records;
mod routes;
mod shelf;
mod state;
mod sweep;
mod sync;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use graff_runtime::Task;
use graff_runtime::causes;
use graff_sql::Database;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::protocol::VOLUME_FULL;
use self::records::Records;
use self::shelf::Shelf;
use self::state::State;
use crate::catalogue::redis;
use crate::storage::Storage;

/// No write waits longer for the database.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Backing {
    /// The BundleServer's `NAMESPACE/NAME`.
    pub server: String,
    pub database: Database,
    pub storage: Storage,
    pub redis: Option<redis::Client>,
}

pub struct Service {
    /// The latest. Once its epoch is over, it still has the catalogue and the blobs for edges.
    origin: RwLock<Option<Arc<Origin>>>,
    /// Why no origin is open.
    cause: RwLock<String>,
}

impl Service {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            origin: RwLock::default(),
            cause: RwLock::new("the origin is opening its database".into()),
        })
    }

    /// Gives `cause` to those who call while no origin is open.
    pub fn refuse(&self, cause: String) {
        *self.cause.write() = cause;
    }

    /// Opens the database, and again whenever memory may no longer match it.
    pub fn run(self: Arc<Self>, backing: Backing) -> Task {
        Box::pin(async move {
            loop {
                let opened = tokio::time::timeout(6 * PATIENCE, Origin::open(&backing)).await;
                match opened
                    .map_err(|_| "no answer in time".into())
                    .and_then(|it| it.map_err(|error| causes(&error)))
                {
                    Ok(origin) => {
                        *self.origin.write() = Some(origin.clone());
                        origin.work(&backing).await;
                        self.refuse("the origin is opening its database again".into());
                    }
                    Err(cause) => {
                        tracing::warn!(cause, "cannot open the database");
                        let cause = if backing.database.is_full() { VOLUME_FULL } else { &cause };
                        self.refuse(format!("cannot open the database: {cause}"));
                    }
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        })
    }
}

/// An origin for one epoch.
struct Origin {
    epoch: u64,
    state: Mutex<State>,
    /// Whoever holds it may change the stored state.
    records: tokio::sync::Mutex<Records>,
    database: Database,
    storage: Storage,
    /// Is told of every change to the catalogue.
    news: watch::Sender<()>,
    /// Held for reading from when a blob is stored until a shelf names it.
    unnamed_blobs: tokio::sync::RwLock<()>,
    fetches: Mutex<HashMap<String, Weak<Semaphore>>>,
    unpacking: Semaphore,
    over: CancellationToken,
}

impl Origin {
    async fn open(backing: &Backing) -> Result<Arc<Self>, records::Error> {
        let (records, loaded) = Records::open(backing.database.clone(), &backing.server).await?;
        Ok(Arc::new(Self {
            epoch: records.epoch,
            database: backing.database.clone(),
            storage: backing.storage.within(&loaded.server.store),
            state: Mutex::new(State::new(loaded)),
            records: records.into(),
            news: watch::Sender::new(()),
            unnamed_blobs: tokio::sync::RwLock::default(),
            fetches: Mutex::default(),
            unpacking: Semaphore::new(4),
            over: CancellationToken::new(),
        }))
    }

    /// Does the background work until the epoch is over.
    async fn work(self: Arc<Self>, backing: &Backing) {
        let copy = backing.redis.clone().map(|client| redis::Copy::new(client, &backing.server));
        let tasks = [
            tokio::spawn(self.clone().make_patches()),
            tokio::spawn(self.clone().sweep()),
            tokio::spawn(self.clone().fold_log()),
            tokio::spawn(self.clone().plot()),
            tokio::spawn(self.clone().run_queries()),
            tokio::spawn(self.clone().mirror(copy)),
        ];
        let _tasks = tasks.map(AbortOnDropHandle::new);
        self.over.cancelled().await;
        self.state.lock().pursuits.clear();
    }

    /// Stores the shelves that `change` returns, and only then lets anyone see them.
    async fn write<E: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&State) -> Result<Vec<Shelf>, E> + Send + 'static,
    ) -> Result<Result<(), E>, String> {
        let origin = self.clone();
        // On a task of its own, so that a caller who leaves can't part the database from memory.
        let task = tokio::spawn(async move {
            let records = origin.records.lock().await;
            let shelves = {
                let state = origin.state.lock();
                let mut shelves = match change(&state) {
                    Ok(shelves) => shelves,
                    Err(refusal) => return Ok(Err(refusal)),
                };
                shelves.iter_mut().for_each(Shelf::prune);
                shelves.retain(|shelf| {
                    state.shelves.get(&shelf.key).is_none_or(|before| **before != *shelf)
                });
                shelves
            };
            if !shelves.is_empty() {
                // A commit that fails may have happened all the same, unless it was for lack of room.
                origin.stored(records.save_shelves(&shelves)).await.inspect_err(|cause| {
                    if !cause.contains(VOLUME_FULL) {
                        origin.over.cancel();
                    }
                })?;
                let mut state = origin.state.lock();
                shelves.into_iter().for_each(|shelf| state.put(shelf));
                origin.news.send_replace(());
            }
            Ok(Ok(()))
        });
        task.await.map_err(|error| error.to_string())?
    }

    /// Waits for the database, and notes how it is.
    async fn stored(
        &self,
        work: impl Future<Output = Result<(), records::Error>>,
    ) -> Result<(), String> {
        let outcome = match tokio::time::timeout(PATIENCE, work).await {
            Err(_) => Err("no answer in time".to_owned()),
            Ok(Err(error @ records::Error::Superseded)) => {
                self.over.cancel();
                Err(error.to_string())
            }
            Ok(Err(error)) if error.is_for_lack_of_room() => Err(VOLUME_FULL.into()),
            Ok(done) => done.map_err(|error| causes(&error)),
        };
        self.note("the database", outcome.clone());
        outcome.map_err(|cause| format!("the database: {cause}"))
    }

    /// Keeps a failure of `part` for status until its next success.
    fn note(&self, part: &'static str, outcome: Result<(), String>) {
        let faults = &mut self.state.lock().faults;
        match outcome {
            Ok(()) => drop(faults.remove(part)),
            Err(cause) if faults.insert(part, cause.clone()).is_none() => {
                tracing::warn!(cause, "{part} fails")
            }
            Err(_) => {}
        }
    }
}

/// Runs work that takes a core for a while.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())
}
