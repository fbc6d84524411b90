//! What an origin keeps in its database.

use std::collections::{BTreeMap, HashMap};

use futures::TryStreamExt;
use graff_runtime::fingerprint::random_hex;
use graff_sql::{Database, Migration, Transaction};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::Row;

use super::adoption::Adoption;
use super::census::Census;
use super::protocol::Settings;
use super::shelf::Shelf;
use crate::blob::Hash;
use crate::sighting::{Batch, Salt};

/// Each `document` is JSON. Sightings are a log, which is folded into the censuses now and then.
const MIGRATIONS: [Migration; 2] = [
    Migration {
        oldest_reader: 1,
        statements: &[
            "CREATE TABLE IF NOT EXISTS bundle_server (id BIGINT PRIMARY KEY, epoch BIGINT NOT NULL, \
            writes BIGINT NOT NULL, document BYTES NOT NULL)",
            "CREATE TABLE IF NOT EXISTS bundle_shelves (id VARCHAR(64) PRIMARY KEY, document BYTES NOT NULL)",
            "CREATE TABLE IF NOT EXISTS bundle_censuses (salt BIGINT PRIMARY KEY, sightings BYTES NOT NULL)",
            "CREATE TABLE IF NOT EXISTS bundle_sightings (id BIGINT PRIMARY KEY, document BYTES NOT NULL)",
        ],
    },
    Migration {
        oldest_reader: 1,
        statements: &[
            "CREATE TABLE IF NOT EXISTS bundle_adoptions (salt BIGINT PRIMARY KEY, document BYTES NOT NULL)",
        ],
    },
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database belongs to the BundleServer {0}; give each server its own")]
    Foreign(String),
    #[error("another origin has taken over the database")]
    Superseded,
    #[error("a record in the database is malformed")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Database(#[from] graff_sql::Error),
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
}

impl Error {
    /// SQLITE_FULL, after which nothing of the transaction is stored.
    pub fn is_for_lack_of_room(&self) -> bool {
        let (Self::Sql(error) | Self::Database(graff_sql::Error::Sql(error))) = self else {
            return false;
        };
        error.as_database_error().and_then(|it| it.code()).is_some_and(|code| code == "13")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    /// The BundleServer's `NAMESPACE/NAME`.
    pub name: String,
    /// The folder of its blobs.
    pub store: String,
    /// None until an operator has called.
    pub settings: Option<Settings>,
    /// Blobs that nothing needs, with when that was first seen.
    pub unused: BTreeMap<Hash, Timestamp>,
}

pub struct Loaded {
    pub server: Server,
    pub shelves: Vec<Shelf>,
    pub censuses: HashMap<Salt, Census>,
    pub adoptions: HashMap<Salt, Adoption>,
    /// The censuses that the log has added to.
    pub logged: Vec<Salt>,
}

/// The right to write, which lasts until another origin opens the database.
pub struct Records {
    database: Database,
    pub epoch: u64,
    /// The epoch in the server's row. It is the one before if the volume had no room to store this one.
    fence: i64,
    last_batch: i64,
    /// The weight of the log, in bytes.
    pub backlog: usize,
}

/// Rows cost more than their bytes.
const ROW: usize = 4 << 10;

fn document<T: DeserializeOwned>(row: &sqlx::any::AnyRow) -> Result<T, Error> {
    Ok(serde_json::from_slice(&row.try_get::<Vec<u8>, _>("document")?)?)
}

impl Records {
    pub async fn open(database: Database, name: &str) -> Result<(Self, Loaded), Error> {
        database.migrate("bundles", &MIGRATIONS).await?;
        let pool = database.pool();
        let stored = database
            .query("SELECT epoch, document FROM bundle_server")
            .fetch_optional(pool)
            .await?;
        // Starting from the clock keeps the epochs of a new database apart from those of a lost one.
        let mut epoch = Timestamp::now().as_millisecond();
        let (server, fence) = match stored {
            Some(row) => {
                let (server, last): (Server, i64) = (document(&row)?, row.try_get("epoch")?);
                if server.name != name {
                    return Err(Error::Foreign(server.name));
                }
                epoch = epoch.max(last + 1);
                let update = database.query("UPDATE bundle_server SET epoch = ?").bind(epoch);
                match update.execute(pool).await {
                    // Edges need the catalogue and the blobs, and no other origin has this file.
                    Err(_) if database.is_full() => (server, last),
                    outcome => outcome.map(|_| (server, epoch))?,
                }
            }
            None => {
                let server = Server {
                    name: name.into(),
                    store: random_hex(8),
                    settings: None,
                    unused: BTreeMap::new(),
                };
                let insert = database.query("INSERT INTO bundle_server VALUES (1, ?, 0, ?)");
                insert.bind(epoch).bind(serde_json::to_vec(&server)?).execute(pool).await?;
                (server, epoch)
            }
        };
        let mut records = Self { database, epoch: epoch as u64, fence, last_batch: 0, backlog: 0 };
        let loaded = records.load(server).await?;
        Ok((records, loaded))
    }

    async fn load(&mut self, server: Server) -> Result<Loaded, Error> {
        let rows = |statement| self.database.query(statement).fetch(self.database.pool());
        let mut loaded = Loaded {
            server,
            shelves: Vec::new(),
            censuses: HashMap::new(),
            adoptions: HashMap::new(),
            logged: Vec::new(),
        };
        let mut shelves = rows("SELECT document FROM bundle_shelves");
        while let Some(row) = shelves.try_next().await? {
            loaded.shelves.push(document(&row)?);
        }
        let mut censuses = rows("SELECT salt, sightings FROM bundle_censuses");
        while let Some(row) = censuses.try_next().await? {
            let (salt, sightings): (i64, Vec<u8>) = (row.try_get(0)?, row.try_get(1)?);
            loaded.censuses.insert(Salt(salt as u64), Census::from_bytes(&sightings));
        }
        let mut adoptions = rows("SELECT salt, document FROM bundle_adoptions");
        while let Some(row) = adoptions.try_next().await? {
            loaded.adoptions.insert(Salt(row.try_get::<i64, _>(0)? as u64), document(&row)?);
        }
        let mut log = rows("SELECT id, document FROM bundle_sightings ORDER BY id");
        while let Some(row) = log.try_next().await? {
            self.last_batch = row.try_get("id")?;
            self.backlog += ROW;
            for (salt, sightings) in document::<Batch>(&row)? {
                let census = loaded.censuses.entry(salt).or_default();
                sightings.into_iter().for_each(|seen| census.restore(seen));
                loaded.logged.push(salt);
            }
        }
        Ok(loaded)
    }

    /// A transaction that holds the server's row, so that no other origin opens the database in it.
    async fn begin(&self) -> Result<Transaction, Error> {
        let mut transaction = self.database.begin().await?;
        let fence =
            self.database.query("UPDATE bundle_server SET writes = writes + 1 WHERE epoch = ?");
        match fence.bind(self.fence).execute(&mut *transaction).await?.rows_affected() {
            0 => Err(Error::Superseded),
            _ => Ok(transaction),
        }
    }

    pub async fn check(&self) -> Result<(), Error> {
        let epoch = self
            .database
            .query("SELECT epoch FROM bundle_server")
            .fetch_optional(self.database.pool());
        let epoch = epoch.await?.map(|row| row.try_get::<i64, _>(0)).transpose()?;
        if epoch == Some(self.fence) { Ok(()) } else { Err(Error::Superseded) }
    }

    pub async fn save_server(&self, server: &Server) -> Result<(), Error> {
        let mut transaction = self.begin().await?;
        let update = self.database.query("UPDATE bundle_server SET document = ?");
        update.bind(serde_json::to_vec(server)?).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn save_shelves(&self, shelves: &[Shelf]) -> Result<(), Error> {
        let mut transaction = self.begin().await?;
        for shelf in shelves {
            let delete = self.database.query("DELETE FROM bundle_shelves WHERE id = ?");
            delete.bind(shelf.key.id()).execute(&mut *transaction).await?;
            let insert = self.database.query("INSERT INTO bundle_shelves VALUES (?, ?)");
            insert
                .bind(shelf.key.id())
                .bind(serde_json::to_vec(shelf)?)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn log(&mut self, batch: &Batch) -> Result<(), Error> {
        let mut transaction = self.begin().await?;
        let document = serde_json::to_vec(batch)?;
        self.last_batch += 1;
        self.backlog += ROW + document.len();
        let insert = self.database.query("INSERT INTO bundle_sightings VALUES (?, ?)");
        insert.bind(self.last_batch).bind(document).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn save_censuses(&self, censuses: Vec<(Salt, Option<Vec<u8>>)>) -> Result<(), Error> {
        self.replace(
            "DELETE FROM bundle_censuses WHERE salt = ?",
            "INSERT INTO bundle_censuses VALUES (?, ?)",
            censuses,
        )
        .await
    }

    pub async fn save_adoptions(
        &self,
        adoptions: Vec<(Salt, Option<Adoption>)>,
    ) -> Result<(), Error> {
        let row = |(salt, adoption): &(_, Option<_>)| {
            Ok((*salt, adoption.as_ref().map(serde_json::to_vec).transpose()?))
        };
        let rows = adoptions.iter().map(row).collect::<Result<_, Error>>()?;
        self.replace(
            "DELETE FROM bundle_adoptions WHERE salt = ?",
            "INSERT INTO bundle_adoptions VALUES (?, ?)",
            rows,
        )
        .await
    }

    /// A row without bytes is deleted.
    async fn replace(
        &self,
        delete: &'static str,
        insert: &'static str,
        rows: Vec<(Salt, Option<Vec<u8>>)>,
    ) -> Result<(), Error> {
        let mut transaction = self.begin().await?;
        for (salt, bytes) in rows {
            let salt = salt.0 as i64;
            self.database.query(delete).bind(salt).execute(&mut *transaction).await?;
            if let Some(bytes) = bytes {
                self.database
                    .query(insert)
                    .bind(salt)
                    .bind(bytes)
                    .execute(&mut *transaction)
                    .await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    /// Marks the log's present end, for [`Self::cut_log`].
    pub fn log_end(&self) -> (i64, usize) {
        (self.last_batch, self.backlog)
    }

    pub async fn cut_log(&mut self, (batch, weight): (i64, usize)) -> Result<(), Error> {
        let mut transaction = self.begin().await?;
        let delete = self.database.query("DELETE FROM bundle_sightings WHERE id <= ?");
        delete.bind(batch).execute(&mut *transaction).await?;
        transaction.commit().await?;
        self.backlog -= weight;
        Ok(())
    }
}
