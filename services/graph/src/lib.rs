//! One way to Neo4j: a pool of Bolt connections, transactions and migrations.
//!
//! The Bolt crates bring a second TLS stack. Neo4j's HTTP API holds a killed pod's locks until a time-out,
//! where a Bolt transaction ends with its connection. So this speaks the six Bolt messages that Graff needs.

mod bolt;
pub mod pack;
mod value;

use std::sync::Arc;
use std::time::Duration;

use graff_runtime::schema::{Migration, Newer, pending};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
pub use value::{Row, Value};

pub use self::bolt::Created;
use self::bolt::{Address, Connection};

const CONNECTIONS: usize = 8;
const LONGEST_LOGIN: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the URL must be neo4j[+s]://USER:PASSWORD@HOST[:PORT][/DATABASE]")]
    Url,
    #[error("Neo4j")]
    Io(#[from] std::io::Error),
    #[error("Neo4j: {code}: {message}")]
    Refused { code: String, message: String },
    #[error("the server does not speak Bolt 4.4 or 5; its Bolt port is usually 7687")]
    Version,
    #[error("Neo4j's answer has an unexpected form")]
    Malformed,
    #[error("an earlier statement of this transaction failed")]
    Doomed,
    #[error(transparent)]
    Newer(#[from] Newer),
}

impl Error {
    /// Another transaction was in its way, so that it may work if it is begun again.
    pub fn is_conflict(&self) -> bool {
        let conflicts = ["DeadlockDetected", "EntityNotFound", "Outdated"];
        matches!(self, Self::Refused { code, .. } if conflicts.iter().any(|it| code.ends_with(it)))
    }
}

struct Pool {
    address: Address,
    idle: Mutex<Vec<Connection>>,
    turns: Arc<Semaphore>,
}

/// Connects when first used, and again after a failure. Clones share the pool.
#[derive(Clone)]
pub struct Database(Arc<Pool>);

/// A connection, with or without a transaction. Dropping it rolls that back.
pub struct Session {
    /// None during a call and after one has failed, so that such a connection is never used again.
    connection: Option<(Connection, OwnedSemaphorePermit)>,
    pool: Arc<Pool>,
    created: Created,
}

impl Database {
    pub fn new(url: &str) -> Result<Self, Error> {
        let (address, turns) =
            (Address::parse(url).ok_or(Error::Url)?, Semaphore::new(CONNECTIONS).into());
        Ok(Self(Pool { address, idle: Mutex::default(), turns }.into()))
    }

    /// Each of its statements is a transaction of its own.
    pub async fn session(&self) -> Result<Session, Error> {
        let turn = self.0.turns.clone().acquire_owned().await.expect("it is never closed");
        let idle = std::iter::from_fn(|| self.0.idle.lock().pop()).find_map(Connection::if_open);
        let connection = match idle {
            Some(connection) => connection,
            None => Connection::open(&self.0.address, LONGEST_LOGIN).await?,
        };
        Ok(Session {
            connection: Some((connection, turn)),
            pool: self.0.clone(),
            created: Created::default(),
        })
    }

    pub async fn begin(&self) -> Result<Session, Error> {
        let mut session = self.session().await?;
        session.connection.iter_mut().for_each(|(connection, _)| connection.begin());
        Ok(session)
    }

    /// Runs those of `migrations` that the database has not had. Each statement must be harmless to repeat, as
    /// replicas may run it at once.
    pub async fn migrate(
        &self,
        schema: &'static str,
        migrations: &[Migration],
    ) -> Result<(), Error> {
        let mut session = self.session().await?;
        let latest = "MATCH (n:GraffSchema {name: $name}) RETURN n.version, n.oldest_reader ORDER BY n.version DESC LIMIT 1";
        let latest = match session.run(latest, params!(name: schema)).await?.pop() {
            Some(row) => Some((row.int(0)?, row.int(1)?)),
            None => None,
        };
        for (version, migration) in pending(schema, migrations, latest)? {
            for statement in migration.statements.iter().chain(&["CALL db.awaitIndexes(3600)"]) {
                session.run(statement, params!()).await?;
            }
            let record =
                "MERGE (:GraffSchema {name: $name, version: $version, oldest_reader: $reader})";
            session
                .run(
                    record,
                    params!(name: schema, version: version, reader: migration.oldest_reader),
                )
                .await?;
        }
        Ok(())
    }
}

impl Session {
    pub async fn run(
        &mut self,
        statement: &str,
        params: Vec<(&'static str, Value)>,
    ) -> Result<Vec<Row>, Error> {
        let (mut connection, turn) = self.connection.take().ok_or(Error::Doomed)?;
        let (rows, created) = connection.run(statement, params.into()).await?;
        (self.connection, self.created) = (Some((connection, turn)), created);
        Ok(rows)
    }

    /// The same, for a statement whose hints or unique keys leave only one plan.
    ///
    /// Neo4j would plan it anew as the graph grows or shrinks, and callers wait tens of milliseconds for each plan.
    pub async fn run_pinned(
        &mut self,
        statement: &str,
        params: Vec<(&'static str, Value)>,
    ) -> Result<Vec<Row>, Error> {
        self.run(&format!("CYPHER replan=skip {statement}"), params).await
    }

    /// By the last statement.
    pub fn created(&self) -> Created {
        self.created
    }

    /// Locks the nodes with these ids, in their order, until the transaction ends. What the same statement read of them
    /// could be from before the lock.
    pub async fn lock(&mut self, label: &'static str, ids: Value) -> Result<(), Error> {
        let lock = format!(
            "UNWIND $ids AS id MATCH (n:{label} {{id: id}}) USING INDEX SEEK n:{label}(id) \
             SET n.lock = true REMOVE n.lock"
        );
        self.run_pinned(&lock, params!(ids: ids)).await.map(drop)
    }

    pub async fn commit(mut self) -> Result<(), Error> {
        let (mut connection, turn) = self.connection.take().ok_or(Error::Doomed)?;
        connection.end(true).await?;
        self.connection = Some((connection, turn));
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some((mut connection, turn)) = self.connection.take() else { return };
        if !connection.in_transaction() {
            self.pool.idle.lock().push(connection);
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let pool = self.pool.clone();
            runtime.spawn(async move {
                if let Ok(Ok(())) =
                    tokio::time::timeout(bolt::PATIENCE, connection.end(false)).await
                {
                    pool.idle.lock().push(connection);
                }
                drop(turn);
            });
        }
    }
}
