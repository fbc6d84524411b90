//! Where a site is kept. The domain is written once, on a few operations by id and by index that every store has.
//!
//! Writers lock in this order, each kind by id: discussions, users, mailboxes.

mod gate;
mod graph;
mod messages;
mod record;
mod records;
mod schema;
mod sql;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use gate::Gate;
use graff_messaging::store::{Graph, Sql};
pub use record::{Field, Index, Range, Record};
pub use records::*;
use uuid::Uuid;

use self::record::Cell;
use self::sql::Link;
use crate::time::Time;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the URL must start with postgres://, mysql:// or neo4j://")]
    Scheme,
    #[error("another write was in the way")]
    Conflict,
    #[error("the store does not answer")]
    Late,
    #[error("the store is down")]
    Down,
    #[error("the site's volume is full, so it takes nothing new for now")]
    Full,
    #[error("too many requests wait for the store")]
    Overloaded,
    #[error("the store holds a {0} that can't be read")]
    Damaged(&'static str),
    #[error("a write was tried outside a transaction")]
    ReadOnly,
    #[error("the store failed")]
    Failed(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        // A deadlock, in MySQL and in PostgreSQL.
        match error.as_database_error().and_then(|it| it.code()).as_deref() {
            Some("40001" | "40P01") => Self::Conflict,
            _ => Self::Failed(error.into()),
        }
    }
}

impl From<graff_graph::Error> for Error {
    fn from(error: graff_graph::Error) -> Self {
        if error.is_conflict() { Self::Conflict } else { Self::Failed(error.into()) }
    }
}

impl From<graff_sql::Error> for Error {
    fn from(error: graff_sql::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<graff_messaging::Error> for Error {
    fn from(error: graff_messaging::Error) -> Self {
        match error {
            graff_messaging::Error::Store(cause) => {
                cause.downcast().map_or_else(Self::Failed, |ours| *ours)
            }
            other => Self::Failed(other.into()),
        }
    }
}

#[derive(Clone)]
enum Engine {
    Sql(Sql),
    Graph(Graph),
}

/// Connects when first used. Clones share the connections.
#[derive(Clone)]
pub struct Store {
    engine: Engine,
    pub gate: Arc<Gate>,
}

enum Connection {
    Sql(sql::Session),
    Graph(graph::Session),
}

/// One connection, for reading or within a transaction.
pub struct Session {
    connection: Connection,
    gate: Arc<Gate>,
}

impl Store {
    pub fn server(url: &str) -> Result<Self, Error> {
        if url.starts_with("neo4j") || url.starts_with("bolt") {
            return Ok(Self {
                engine: Engine::Graph(Graph(graff_graph::Database::new(url)?)),
                gate: Arc::default(),
            });
        }
        match graff_sql::Database::server(url) {
            Err(graff_sql::Error::Scheme) => Err(Error::Scheme),
            database => Ok(Self::sql(database?)),
        }
    }

    /// `path` is absolute.
    pub fn sqlite(path: &Path) -> Result<Self, Error> {
        Ok(Self::sql(graff_sql::Database::sqlite(path)?))
    }

    fn sql(database: graff_sql::Database) -> Self {
        let mut gate = Gate::default();
        gate.database = Some(database.clone());
        Self { engine: Engine::Sql(Sql(database)), gate: gate.into() }
    }

    /// Whether this process is the only one to use it.
    pub fn is_embedded(&self) -> bool {
        matches!(&self.engine, Engine::Sql(sql) if sql.0.is_embedded())
    }

    pub fn engine(&self) -> &'static str {
        if let Engine::Sql(sql) = &self.engine { sql.0.engine() } else { "Neo4j" }
    }

    pub async fn migrate(&self) -> Result<(), Error> {
        match &self.engine {
            Engine::Sql(sql) => {
                sql.migrate().await?;
                Ok(sql.0.migrate("comments", &schema::SQL).await?)
            }
            Engine::Graph(graph) => {
                graph.migrate().await?;
                Ok(graph.0.migrate("comments", &schema::GRAPH).await?)
            }
        }
    }

    pub async fn read(&self) -> Result<Session, Error> {
        self.open(Purpose::Read).await
    }

    /// In SQL all that it reads is from one moment.
    pub async fn snapshot(&self) -> Result<Session, Error> {
        self.open(Purpose::Snapshot).await
    }

    /// A transaction that sends no message. Dropping it undoes all.
    pub async fn write(&self) -> Result<Session, Error> {
        self.open(Purpose::Write).await
    }

    async fn open(&self, purpose: Purpose) -> Result<Session, Error> {
        let connection = self.gate.enter(self.engine.connect(purpose)).await?;
        Ok(Session { connection, gate: self.gate.clone() })
    }

    /// A memo that holds JSON.
    pub async fn recall<T: serde::de::DeserializeOwned + Default>(
        &self,
        id: &str,
    ) -> Result<T, Error> {
        Ok(self
            .read()
            .await?
            .memo(id)
            .await?
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_default())
    }

    pub async fn remember(&self, id: &str, value: &impl serde::Serialize) -> Result<(), Error> {
        let memo = [Memo::new(id, serde_json::to_string(value).expect("a memo has string keys"))];
        let mut session = self.write().await?;
        session.add(&memo).await?;
        session.update(&memo).await?;
        session.commit().await
    }

    /// The memo `id`, which is first made of `value` if there is none.
    pub async fn memo_or(&self, id: &str, value: impl FnOnce() -> String) -> Result<String, Error> {
        if let Some(known) = self.read().await?.memo(id).await? {
            return Ok(known);
        }
        let mut session = self.write().await?;
        session.add(&[Memo::new(id, value())]).await?;
        let value = session.memo(id).await?.ok_or(Error::Conflict)?;
        session.commit().await.map(|()| value)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Read,
    Snapshot,
    Write,
}

impl Engine {
    async fn connect(&self, purpose: Purpose) -> Result<Connection, Error> {
        let database = match self {
            Self::Graph(Graph(it)) if purpose == Purpose::Write => {
                return Ok(Connection::Graph(graph::Session(Box::pin(it.begin()).await?)));
            }
            Self::Graph(Graph(it)) => {
                return Ok(Connection::Graph(graph::Session(Box::pin(it.session()).await?)));
            }
            Self::Sql(Sql(database)) => database,
        };
        let local = if purpose == Purpose::Write { None } else { database.local().transpose()? };
        let link = match (local, purpose) {
            // Beginning once is also quicker than once for each statement.
            (Some(local), _) => Link::Local(local.begun()?),
            (None, Purpose::Read) => Link::Reader(Box::pin(database.reader()).await?),
            (None, Purpose::Snapshot) => Link::Transaction(Box::pin(database.snapshot()).await?),
            (None, Purpose::Write) => Link::Transaction(Box::pin(database.begin()).await?),
        };
        Ok(Connection::Sql(sql::Session { database: database.clone(), link }))
    }
}

/// Calls the same method of either kind of session, under the gate's watch.
macro_rules! either {
    ($session:ident.$($call:tt)*) => {
        match &mut $session.connection {
            Connection::Sql(it) => $session.gate.watch(Box::pin(it.$($call)*)).await,
            Connection::Graph(it) => $session.gate.watch(Box::pin(it.$($call)*)).await,
        }
    };
}

pub type ById<R> = BTreeMap<<R as Record>::Id, R>;

impl Session {
    async fn fetch<R: Record>(
        &mut self,
        mut ids: Vec<R::Id>,
        lock: bool,
    ) -> Result<ById<R>, Error> {
        ids.sort_unstable();
        ids.dedup();
        let ids: Vec<_> = ids.iter().map(Field::cell).collect();
        let found: Vec<R> =
            if ids.is_empty() { Vec::new() } else { either!(self.get(&["id"], &ids, lock))? };
        Ok(found.into_iter().map(|it| (it.id().clone(), it)).collect())
    }

    /// Those that exist.
    pub async fn get<R: Record>(&mut self, ids: Vec<R::Id>) -> Result<ById<R>, Error> {
        self.fetch(ids, false).await
    }

    /// The same, and keeps other writers from them until the transaction ends.
    pub async fn lock<R: Record>(&mut self, ids: Vec<R::Id>) -> Result<ById<R>, Error> {
        self.fetch(ids, true).await
    }

    pub async fn one<R: Record>(&mut self, id: R::Id) -> Result<Option<R>, Error> {
        Ok(self.fetch(vec![id], false).await?.into_values().next())
    }

    pub async fn lock_one<R: Record>(&mut self, id: R::Id) -> Result<Option<R>, Error> {
        Ok(self.fetch(vec![id], true).await?.into_values().next())
    }

    pub async fn memo(&mut self, id: &str) -> Result<Option<String>, Error> {
        Ok(self.one::<Memo>(id.into()).await?.map(|memo| memo.value))
    }

    /// All whose given column in `index` has one of `values`.
    pub async fn get_by<R: Record>(
        &mut self,
        index: Index<R>,
        values: &[impl Field],
    ) -> Result<Vec<R>, Error> {
        let values: Vec<_> = values.iter().map(Field::cell).collect();
        if values.is_empty() {
            Ok(Vec::new())
        } else {
            either!(self.get(&index.columns(), &values, false))
        }
    }

    pub async fn scan<R: Record>(&mut self, range: Range<'_, R>) -> Result<Vec<R>, Error> {
        either!(self.scan(&range.scan))
    }

    /// A page of comments in one round trip. It is empty if `discussion` is absent or being deleted.
    pub async fn named(
        &mut self,
        discussion: Uuid,
        range: Range<'_, Comment>,
    ) -> Result<Vec<Named>, Error> {
        either!(self.named(discussion, &range.scan))
    }

    /// Leaves out those whose ids are taken, and counts the others. It waits for a transaction that is adding the same.
    pub async fn add<R: Record>(&mut self, records: &[R]) -> Result<usize, Error> {
        let rows: Vec<_> = records.iter().map(R::cells).collect();
        if rows.is_empty() { Ok(0) } else { either!(self.add(&R::TABLE, &rows)) }
    }

    /// For records that exist, and are locked themselves or through their discussion.
    pub async fn update<R: Record>(&mut self, records: &[R]) -> Result<(), Error> {
        let rows: Vec<_> = records.iter().map(R::cells).collect();
        if rows.is_empty() { Ok(()) } else { either!(self.update(&R::TABLE, &rows)) }
    }

    pub async fn remove<R: Record>(&mut self, records: &[R]) -> Result<(), Error> {
        let ids: Vec<Cell<'_>> = records.iter().map(|it| it.id().cell()).collect();
        if ids.is_empty() { Ok(()) } else { either!(self.remove(&R::TABLE, &ids)) }
    }

    /// Removes the records in `range`. Returns whether there may be more.
    pub async fn clear<R: Record>(&mut self, range: Range<'_, R>) -> Result<bool, Error> {
        let limit = range.scan.limit;
        let found = self.scan(range).await?;
        self.remove(&found).await.map(|()| found.len() == limit)
    }

    /// Moves the `last_update_date` of each comment above this one up to `time`.
    pub async fn touch_ancestors(&mut self, id: Uuid, time: Time) -> Result<(), Error> {
        either!(self.touch_ancestors(id, time))
    }

    pub async fn commit(self) -> Result<(), Error> {
        let commit = async {
            match self.connection {
                Connection::Sql(sql::Session { link: Link::Transaction(it), .. }) => {
                    Ok(it.commit().await?)
                }
                Connection::Sql(_) => Err(Error::ReadOnly),
                Connection::Graph(it) => Ok(it.0.commit().await?),
            }
        };
        self.gate.watch(Box::pin(commit)).await
    }
}
