//! What the library needs of a database. Every operation is by key or by one index.

mod graph;
mod schema;
mod sql;

use std::time::Duration;

pub use graph::Graph;
use jiff::Timestamp;
pub use sql::Sql;

use crate::Error;
use crate::flow_log::{Entry, Search};
use crate::saga::{Record, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The outbox.
    Out = 0,
    /// What waits to be handled: retries, timers, and all that comes by the in-process transport.
    In = 1,
    Dead = 2,
}

/// A message in a store.
#[derive(Clone, Debug)]
pub struct Parcel {
    /// Unique in the store. Outside the outbox it is the message's key in the inbox.
    pub id: String,
    pub lane: Lane,
    /// For a dead letter, when it became one.
    pub due: Timestamp,
    pub failures: u32,
    /// How often it was claimed since it was last stored.
    pub claims: u32,
    pub reason: String,
    /// A store keeps it whole, and gives back at most one byte over [`crate::MAX_SIZE`].
    pub body: Vec<u8>,
}

impl Parcel {
    pub fn new(id: String, lane: Lane, body: Vec<u8>) -> Self {
        Self {
            id,
            lane,
            due: Timestamp::now(),
            failures: 0,
            claims: 0,
            reason: String::new(),
            body,
        }
    }
}

/// How many records one round of cleaning takes.
const SWEEP: i64 = 1024;

fn time(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)
}

pub(crate) fn after(delay: Duration) -> Timestamp {
    Timestamp::now().checked_add(delay).unwrap_or(Timestamp::MAX)
}

pub trait Outcome<T>: Future<Output = Result<T, Error>> + Send {}
impl<T, F: Future<Output = Result<T, Error>> + Send> Outcome<T> for F {}

/// Several services may share one. A transaction that is dropped is rolled back.
pub trait Store: Clone + Send + Sync + 'static {
    type Transaction: Send;

    /// Is awaited before each batch of background work, so that a busy store can put that off.
    fn give_way(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    fn begin(&self) -> impl Outcome<Self::Transaction>;
    /// Fails if an earlier error has doomed the transaction, where a commit would not say so.
    fn check(&self, transaction: &mut Self::Transaction) -> impl Outcome<()>;
    fn commit(&self, transaction: Self::Transaction) -> impl Outcome<()>;

    /// A parcel whose id is taken is left out.
    fn add(
        &self,
        transaction: &mut Self::Transaction,
        service: &str,
        parcels: &[Parcel],
    ) -> impl Outcome<()>;
    /// Stores all but the body, if the parcel is there.
    fn update(&self, transaction: &mut Self::Transaction, parcel: &Parcel) -> impl Outcome<()>;
    fn remove(&self, transaction: &mut Self::Transaction, ids: &[String]) -> impl Outcome<()>;
    /// Takes the parcels that have been due for longest, and makes them due again at `until`. Two callers never
    /// get the same.
    fn claim(
        &self,
        service: &str,
        lane: Lane,
        until: Timestamp,
        most: u32,
    ) -> impl Outcome<Vec<Parcel>>;
    fn next_due(&self, service: &str, lane: Lane) -> impl Outcome<Option<Timestamp>>;
    fn count(&self, service: &str, lane: Lane) -> impl Outcome<u64>;
    /// In the order of their ids, from the one past `after`.
    fn dead_letters(&self, service: &str, after: &str, most: u32) -> impl Outcome<Vec<Parcel>>;
    /// Locks it until the transaction ends.
    fn dead_letter(
        &self,
        transaction: &mut Self::Transaction,
        service: &str,
        id: &str,
    ) -> impl Outcome<Option<Parcel>>;

    /// Puts the keys in the inbox, each until its time, and returns false if any was there. It waits for a transaction that is
    /// doing the same.
    fn enter_all(
        &self,
        transaction: &mut Self::Transaction,
        keys: &[(String, Timestamp)],
        effect: bool,
    ) -> impl Outcome<bool>;
    fn enter(
        &self,
        transaction: &mut Self::Transaction,
        key: &str,
        effect: bool,
        until: Timestamp,
    ) -> impl Outcome<bool> {
        async move { self.enter_all(transaction, &[(key.into(), until)], effect).await }
    }
    fn had_effect(&self, transaction: &mut Self::Transaction, key: &str) -> impl Outcome<bool>;

    /// Locks it until the transaction ends.
    fn saga(&self, transaction: &mut Self::Transaction, id: &str) -> impl Outcome<Option<Record>>;
    fn put_saga(
        &self,
        transaction: &mut Self::Transaction,
        service: &str,
        saga: &Record,
        until: Timestamp,
    ) -> impl Outcome<()>;
    /// In the order of their ids, from the one past `after`.
    fn sagas(
        &self,
        service: &str,
        status: Status,
        after: &str,
        most: u32,
    ) -> impl Outcome<Vec<Record>>;

    /// Deletes some of the sagas and inbox keys that are past their `until`, but no key that a parcel has.
    /// Returns whether there may be more.
    fn forget(&self, now: Timestamp) -> impl Outcome<bool>;

    /// An entry that is there already is left out.
    fn log(&self, entries: &[Entry]) -> impl Outcome<()>;
    /// The heads and, if asked for, the payloads of the entries found: a flow's oldest first, others newest first.
    fn search(&self, search: &Search) -> impl Outcome<Vec<(Vec<u8>, Vec<u8>)>>;
    /// Deletes some of the entries from before then. Returns whether there may be more.
    fn trim_log(&self, before: Timestamp) -> impl Outcome<bool>;
}
