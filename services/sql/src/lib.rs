//! One way to SQLite, MySQL and PostgreSQL: a pool, statements written once, and migrations.

mod local;
mod migrate;
mod reader;
pub mod volume;

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use graff_runtime::schema::Migration;
pub use local::Local;
use parking_lot::Mutex;
pub use reader::Reader;
use sqlx::any::{AnyArguments, AnyPoolOptions};
use sqlx::query::Query;
use sqlx::{Any, AnyPool, AssertSqlSafe, Connection, Executor};

pub type Statement = Query<'static, Any, AnyArguments>;
pub type Transaction = sqlx::Transaction<'static, Any>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database URL must start with mysql:// or postgres://")]
    Scheme,
    #[error("{0} can't name a SQLite file")]
    Path(String),
    #[error(transparent)]
    Newer(#[from] graff_runtime::schema::Newer),
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    Sqlite,
    MySql,
    Postgres,
}

/// Connects when first used, and again after a failure. Clones share the pool.
#[derive(Clone, Debug)]
pub struct Database {
    pool: AnyPool,
    dialect: Dialect,
    file: Option<Arc<local::File>>,
    readers: Arc<reader::Readers>,
    /// When a statement was last given up.
    stalled: Arc<Mutex<Option<Instant>>>,
}

/// To a server.
const CONNECTIONS: u32 = 8;
/// How long a connection has to show that it is alive.
const PING: Duration = Duration::from_secs(2);

async fn ping(connection: &mut sqlx::AnyConnection) -> Result<(), sqlx::Error> {
    tokio::time::timeout(PING, connection.ping()).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
}

impl Database {
    pub fn server(url: &str) -> Result<Self, Error> {
        let dialect = match url.split_once("://") {
            Some(("mysql" | "mariadb", _)) => Dialect::MySql,
            Some(("postgres" | "postgresql", _)) => Dialect::Postgres,
            _ => return Err(Error::Scheme),
        };
        // A client whose node is lost must not hold its locks for hours. MySQL's default isolation locks gaps, in which
        // writers of different rows meet. MariaDB passes over the comment, and has no such variable.
        let settings = match dialect {
            Dialect::MySql => {
                "SET SESSION wait_timeout = 30 /*!80000 , cte_max_recursion_depth = 100000 */; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
            }
            // Where a plan expects few rows, a bitmap scan would read and sort a long list for one page of it.
            _ => "SET idle_in_transaction_session_timeout = '30s'; SET enable_bitmapscan = off",
        };
        let options = AnyPoolOptions::new().max_connections(CONNECTIONS);
        let options = options.after_connect(move |connection, _| {
            Box::pin(async move { connection.execute(settings).await.map(drop) })
        });
        // Before MySQL ends it.
        Self::open(options.idle_timeout(Duration::from_secs(12)), url, dialect)
    }

    /// Makes the file if it is absent. `path` is absolute.
    pub fn sqlite(path: &Path) -> Result<Self, Error> {
        let url =
            url::Url::from_file_path(path).map_err(|()| Error::Path(path.display().to_string()))?;
        // With the default of 1,000 pages, nearly every batch of writes would end in a checkpoint.
        const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA cache_size = -16384; PRAGMA secure_delete = FAST; \
            PRAGMA journal_size_limit = 67108864; PRAGMA wal_autocheckpoint = 8000; PRAGMA temp_store = MEMORY";
        let options = AnyPoolOptions::new().max_connections(1).after_connect(|connection, _| {
            Box::pin(async { connection.execute(SETTINGS).await.map(drop) })
        });
        let database =
            Self::open(options, &format!("sqlite://{}?mode=rwc", url.path()), Dialect::Sqlite)?;
        Ok(Self { file: Some(local::File::at(path)), ..database })
    }

    fn open(options: AnyPoolOptions, url: &str, dialect: Dialect) -> Result<Self, Error> {
        sqlx::any::install_default_drivers();
        // A connection is tested when it comes back, so only one that has rested needs a test before its use.
        let options = options.test_before_acquire(false).before_acquire(|connection, about| {
            Box::pin(async move {
                if about.idle_for > Duration::from_millis(100) {
                    ping(connection).await?;
                }
                Ok(true)
            })
        });
        // That test has no time limit, so connections to a server that has vanished would fill the pool.
        let stalled = Arc::<Mutex<Option<Instant>>>::default();
        let doubt = stalled.clone();
        let options = options.after_release(move |connection, _| {
            let in_doubt = doubt.lock().is_some_and(|at| at.elapsed() < PING);
            Box::pin(async move {
                if in_doubt { ping(connection).await.map(|()| true) } else { Ok(true) }
            })
        });
        let pool = options.acquire_timeout(Duration::from_secs(5)).connect_lazy(url)?;
        Ok(Self { pool, dialect, file: None, readers: Arc::default(), stalled })
    }

    pub fn pool(&self) -> &AnyPool {
        &self.pool
    }

    pub async fn begin(&self) -> Result<Transaction, Error> {
        Ok(self.pool.begin().await?)
    }

    /// A transaction that sees the data as they were at its first statement. SQLite has [`Self::local`] for that.
    pub async fn snapshot(&self) -> Result<Transaction, Error> {
        let begin = match self.dialect {
            Dialect::MySql => {
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY"
            }
            _ => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        };
        Ok(self.pool.begin_with(begin).await?)
    }

    /// To be called before giving a statement up for lack of an answer.
    pub fn note_stall(&self) {
        *self.stalled.lock() = Some(Instant::now()).filter(|_| self.dialect != Dialect::Sqlite);
    }

    pub fn engine(&self) -> &'static str {
        match self.dialect {
            Dialect::Sqlite => "SQLite",
            Dialect::MySql => "MySQL",
            Dialect::Postgres => "PostgreSQL",
        }
    }

    pub fn is_embedded(&self) -> bool {
        self.file.is_some()
    }

    /// Whether SQLite's [`volume`] is down to its reserve.
    pub fn is_full(&self) -> bool {
        let folder = self.file.as_ref().and_then(|file| file.path.parent());
        folder.is_some_and(|folder| !volume::has_room(folder, 0))
    }

    /// After a statement has failed, PostgreSQL answers a commit with a silent rollback. This fails instead.
    pub async fn check(&self, transaction: &mut Transaction) -> Result<(), Error> {
        if self.dialect == Dialect::Postgres {
            sqlx::query("SELECT 1").execute(&mut **transaction).await?;
        }
        Ok(())
    }

    /// A statement with `?` for each value, and for nothing else. It may end in `FOR UPDATE`, with or without
    /// `SKIP LOCKED`, or be an insert that ends in `ON CONFLICT DO NOTHING`.
    pub fn query(&self, statement: &'static str) -> Statement {
        self.translate(statement)
    }

    /// The same, with `count` times `item` in place of `...`. See [`batches`].
    pub fn query_many(
        &self,
        statement: &'static str,
        item: &'static str,
        count: usize,
    ) -> Statement {
        self.translate(&statement.replace("...", &vec![item; count].join(",")))
    }

    /// What makes an insert set `columns` where a row has its `id` already.
    pub fn or_update(&self, columns: &[&str]) -> String {
        let (start, new) = match self.dialect {
            Dialect::MySql => (" AS new ON DUPLICATE KEY UPDATE", "new"),
            _ => (" ON CONFLICT (id) DO UPDATE SET", "excluded"),
        };
        let columns: Vec<_> = columns.iter().map(|it| format!("{it} = {new}.{it}")).collect();
        format!("{start} {}", columns.join(", "))
    }

    /// The same as [`Self::query`], for a statement that is put together of constants.
    pub fn translate(&self, statement: &str) -> Statement {
        sqlx::query(AssertSqlSafe(match self.dialect {
            // It has one connection, so a transaction holds all.
            Dialect::Sqlite => {
                statement.trim_end_matches(" SKIP LOCKED").trim_end_matches(" FOR UPDATE").into()
            }
            Dialect::MySql => match statement.strip_suffix(" ON CONFLICT DO NOTHING") {
                Some(insert) => insert.replacen("INSERT", "INSERT IGNORE", 1),
                None => statement.into(),
            },
            Dialect::Postgres => {
                let mut numbered = String::new();
                for (number, part) in statement.split('?').enumerate() {
                    if number > 0 {
                        write!(numbered, "${number}").expect("a String takes any text");
                    }
                    numbered.push_str(part);
                }
                numbered
            }
        }))
    }
}

/// `items` in parts of a power of two, up to 256, so that few statements have to be prepared.
pub fn batches<T>(mut items: &[T]) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || items.split_off(..1 << items.len().clamp(1, 256).ilog2()))
}
