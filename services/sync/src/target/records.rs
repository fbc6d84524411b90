//! The worker's own tables in the target, and the fence around all its writes.

use std::collections::BTreeSet;

use mongodb::bson::{Bson, Document, doc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::mysql::MySqlRow;
use sqlx::{Row, query, query_scalar};

use super::Target;
use crate::fault::number;
use crate::mapping::Table;
use crate::report::Verification;
use crate::source::Pages;
use crate::{Fault, Reason};

/// Of all four tables. Every format has the column `graff_sync.format`.
type Format = graff_runtime::schema::Format<1>;

const NO_SUCH_TABLE: u16 = 1146;

/// Each `document` is JSON. `bounds` and `ids` are BSON.
const TABLES: [&str; 4] = [
    "graff_sync (id INT PRIMARY KEY, format BIGINT NOT NULL, epoch BIGINT NOT NULL, position LONGBLOB, document LONGBLOB NOT NULL)",
    "graff_sync_tables (name VARBINARY(256) PRIMARY KEY, document LONGBLOB NOT NULL)",
    "graff_sync_ranges (name VARBINARY(256), part INT, bounds LONGBLOB NOT NULL, copied BIGINT NOT NULL, PRIMARY KEY (name, part))",
    "graff_sync_messages (id BIGINT AUTO_INCREMENT PRIMARY KEY, received DATETIME(3) NOT NULL, type VARCHAR(32) NOT NULL, \
        summary TEXT CHARACTER SET utf8mb4 NOT NULL, ids LONGBLOB NOT NULL, applied DATETIME(3), INDEX (applied, id))",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    /// The cut-over that it has drained for. Nothing is written until that is given up.
    pub drained: Option<u64>,
    /// Nothing is written ever again.
    pub stopped: bool,
    /// The config's `retry` that has been acted on.
    pub retry: String,
    pub verified: BTreeSet<String>,
    pub verification: Option<Verification>,
    pub recopied: Option<jiff::Timestamp>,
}

/// The right to write, until another worker takes the target.
#[derive(Clone, Copy)]
pub struct Epoch(i64);

/// One part of a collection's copy.
pub struct Range {
    pub part: i32,
    pub pages: Pages,
    pub copied: u64,
}

fn damaged(cause: impl std::fmt::Display) -> Fault {
    Reason::TargetDenied
        .because(format!("spec.sync.target: a record in the graff_sync tables is damaged: {cause}"))
}

fn document<T: DeserializeOwned>(row: &MySqlRow) -> Result<T, Fault> {
    serde_json::from_slice(row.try_get("document")?).map_err(damaged)
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("records have string keys")
}

impl Target {
    /// Becomes the one writer, unless a live one holds the target. The lock ends with its connection.
    /// The new epoch stops whatever the last one still has on other connections.
    pub async fn take(&mut self) -> Result<(Epoch, State, Option<Vec<u8>>), Fault> {
        let lock = query("SELECT GET_LOCK(CONCAT('graff_sync ', LEFT(DATABASE(), 50)), 1)")
            .fetch_one(&mut self.connection)
            .await?;
        if lock.try_get::<Option<i64>, _>(0)? != Some(1) {
            return Err(Reason::TargetTaken.because("another worker writes to this target"));
        }
        self.check_format().await?;
        for table in TABLES {
            self.run(format!("CREATE TABLE IF NOT EXISTS {table} ENGINE = InnoDB")).await?;
        }
        let enter = query(
            "INSERT INTO graff_sync VALUES (1, ?, 1, NULL, '{}') ON DUPLICATE KEY UPDATE epoch = epoch + 1",
        );
        enter.bind(i64::from(Format::default())).execute(&mut self.connection).await?;
        let row = query("SELECT epoch, position, document FROM graff_sync")
            .fetch_one(&mut self.connection)
            .await?;
        Ok((Epoch(row.try_get("epoch")?), document(&row)?, row.try_get("position")?))
    }

    /// Comes before any write.
    async fn check_format(&mut self) -> Result<(), Fault> {
        let select = query_scalar::<_, i64>("SELECT format FROM graff_sync");
        let stored = match select.fetch_optional(&mut self.connection).await {
            Err(error) if number(&error) == Some(NO_SUCH_TABLE) => None,
            stored => stored?,
        };
        let newer = |error| Reason::TargetDenied.because(format!("spec.sync.target: {error}"));
        stored.map(Format::try_from).transpose().map(drop).map_err(newer)
    }

    /// Starts a transaction, in which nobody can take the target.
    pub async fn begin(&mut self, epoch: Epoch) -> Result<(), Fault> {
        self.begin_locking("SELECT 1 FROM graff_sync WHERE id = 1 AND epoch = ? FOR SHARE", epoch)
            .await
    }

    /// The same, for one that changes the position or the state.
    pub async fn begin_alone(&mut self, epoch: Epoch) -> Result<(), Fault> {
        self.begin_locking("SELECT 1 FROM graff_sync WHERE id = 1 AND epoch = ? FOR UPDATE", epoch)
            .await
    }

    async fn begin_locking(
        &mut self,
        fence: &'static str,
        Epoch(epoch): Epoch,
    ) -> Result<(), Fault> {
        self.run("BEGIN").await?;
        let held = query(fence).bind(epoch).fetch_optional(&mut self.connection).await?;
        held.map(drop)
            .ok_or_else(|| Reason::TargetTaken.because("another worker has taken this target"))
    }

    pub async fn commit(&mut self) -> Result<(), Fault> {
        Ok(self.run("COMMIT").await?)
    }

    pub async fn set_position(&mut self, position: Option<&[u8]>) -> Result<(), Fault> {
        Ok(query("UPDATE graff_sync SET position = ?")
            .bind(position)
            .execute(&mut self.connection)
            .await
            .map(drop)?)
    }

    /// In a transaction from [`Self::begin_alone`]. A state that is drained or stopped also ends the epoch.
    pub async fn put_state(&mut self, state: &State) -> Result<(), Fault> {
        let ends = i64::from(state.drained.is_some() || state.stopped);
        let update = query("UPDATE graff_sync SET document = ?, epoch = epoch + ?");
        Ok(update.bind(json(state)).bind(ends).execute(&mut self.connection).await.map(drop)?)
    }

    pub async fn save_state(&mut self, epoch: Epoch, state: &State) -> Result<(), Fault> {
        self.begin_alone(epoch).await?;
        self.put_state(state).await?;
        self.commit().await
    }

    pub async fn tables(&mut self) -> Result<Vec<Table>, Fault> {
        query("SELECT document FROM graff_sync_tables")
            .fetch_all(&mut self.connection)
            .await?
            .iter()
            .map(document)
            .collect()
    }

    /// With `ranges`, those take the place of the table's.
    pub async fn save_table(
        &mut self,
        epoch: Epoch,
        table: &Table,
        ranges: Option<&[Range]>,
    ) -> Result<(), Fault> {
        self.begin(epoch).await?;
        query("REPLACE INTO graff_sync_tables VALUES (?, ?)")
            .bind(&table.name)
            .bind(json(table))
            .execute(&mut self.connection)
            .await?;
        if let Some(ranges) = ranges {
            query("DELETE FROM graff_sync_ranges WHERE name = ?")
                .bind(&table.name)
                .execute(&mut self.connection)
                .await?;
            for range in ranges {
                self.save_range(&table.name, range).await?;
            }
        }
        self.commit().await
    }

    /// In the transaction of the rows that it has come past.
    pub async fn save_range(
        &mut self,
        table: &str,
        Range { part, pages, copied }: &Range,
    ) -> Result<(), Fault> {
        let mut bounds = doc! {"after": pages.after, "done": pages.done};
        bounds.extend(
            [("from", &pages.from), ("before", &pages.before)]
                .into_iter()
                .filter_map(|(name, id)| Some((name.to_owned(), id.clone()?))),
        );
        let replace =
            query("REPLACE INTO graff_sync_ranges VALUES (?, ?, ?, ?)").bind(table).bind(part);
        Ok(replace
            .bind(bounds.to_vec().map_err(damaged)?)
            .bind(*copied as i64)
            .execute(&mut self.connection)
            .await
            .map(drop)?)
    }

    pub async fn ranges(&mut self, table: &Table) -> Result<Vec<Range>, Fault> {
        let rows = query("SELECT part, bounds, copied FROM graff_sync_ranges WHERE name = ?")
            .bind(&table.name)
            .fetch_all(&mut self.connection)
            .await?;
        let range = |row: &MySqlRow| {
            let mut bounds = Document::from_reader(row.try_get::<&[u8], _>(1)?).map_err(damaged)?;
            let [after, done] =
                ["after", "done"].map(|flag| bounds.get_bool(flag).unwrap_or(false));
            let pages = Pages {
                from: bounds.remove("from"),
                before: bounds.remove("before"),
                after,
                done,
                ..Pages::of(&table.collection)
            };
            Ok(Range { part: row.try_get(0)?, pages, copied: row.try_get::<i64, _>(2)? as u64 })
        };
        rows.iter().map(range).collect()
    }

    /// A connection for [`Self::log_message`], which needs no epoch.
    pub async fn open_for_messages(url: &str) -> Result<Self, Fault> {
        let mut target = Self::open(url).await?;
        target.check_format().await.map(|()| target)
    }

    /// `ids` has an array for each collection.
    pub async fn log_message(
        &mut self,
        kind: &str,
        summary: &str,
        ids: &Document,
    ) -> Result<(), Fault> {
        let insert = query(
            "INSERT INTO graff_sync_messages (received, type, summary, ids) VALUES (UTC_TIMESTAMP(3), ?, ?, ?)",
        );
        Ok(insert
            .bind(kind)
            .bind(summary)
            .bind(ids.to_vec().map_err(damaged)?)
            .execute(&mut self.connection)
            .await
            .map(drop)?)
    }

    pub async fn last_message(&mut self) -> Result<i64, Fault> {
        Ok(query("SELECT COALESCE(MAX(id), 0) FROM graff_sync_messages")
            .fetch_one(&mut self.connection)
            .await?
            .try_get(0)?)
    }

    /// The oldest that are not applied, each with its collections and their ids.
    pub async fn open_messages(
        &mut self,
        most: u32,
    ) -> Result<Vec<(i64, Vec<(String, Vec<Bson>)>)>, Fault> {
        let select = query(
            "SELECT id, ids FROM graff_sync_messages WHERE applied IS NULL ORDER BY id LIMIT ?",
        )
        .bind(most);
        let message = |row: &MySqlRow| {
            let ids = Document::from_reader(row.try_get::<&[u8], _>(1)?).map_err(damaged)?;
            Ok((
                row.try_get(0)?,
                ids.into_iter()
                    .map(|(name, ids)| (name, ids.as_array().cloned().unwrap_or_default()))
                    .collect(),
            ))
        };
        select.fetch_all(&mut self.connection).await?.iter().map(message).collect()
    }

    /// Also drops a few of those that were applied over a week ago.
    pub async fn close_messages(&mut self, ids: &[i64]) -> Result<(), Fault> {
        let list = ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        self.run(format!(
            "UPDATE graff_sync_messages SET applied = UTC_TIMESTAMP(3) WHERE id IN ({list})"
        ))
        .await?;
        Ok(self.run("DELETE FROM graff_sync_messages WHERE applied < UTC_TIMESTAMP() - INTERVAL 7 DAY LIMIT 500").await?)
    }
}
