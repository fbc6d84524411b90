//! The store on SQLite, PostgreSQL and MySQL.

use graff_sql::{Database, Transaction, batches};
use jiff::Timestamp;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::{Lane, Parcel, SWEEP, Store, time};
use crate::flow_log::{By, Entry, Search, mark};
use crate::saga::{Record, Status};
use crate::{Error, MAX_SIZE};

#[derive(Clone)]
pub struct Sql(pub Database);

impl Sql {
    pub async fn open(database: Database) -> Result<Self, Error> {
        let store = Self(database);
        store.migrate().await.map(|()| store)
    }

    /// Makes or migrates the tables, whose names start with `messaging_`.
    pub async fn migrate(&self) -> Result<(), Error> {
        Ok(self.0.migrate("messaging", &super::schema::MIGRATIONS).await?)
    }

    pub fn database(&self) -> &Database {
        &self.0
    }

    /// `statement` takes `first`, if there is one, and then the ids.
    async fn for_ids(
        &self,
        transaction: &mut Transaction,
        statement: &'static str,
        first: Option<i64>,
        ids: &[String],
    ) -> Result<(), Error> {
        for ids in batches(ids) {
            let query = self.0.query_many(statement, "?", ids.len());
            let query = first.into_iter().fold(query, |query, value| query.bind(value));
            ids.iter().fold(query, |query, id| query.bind(id)).execute(&mut **transaction).await?;
        }
        Ok(())
    }
}

macro_rules! parcels_where {
    ($condition:literal) => {
        concat!(
            "SELECT id, due, failures, claims, reason, SUBSTR(body, 1, 65537) FROM messaging_parcels \
             WHERE service = ? AND lane = ? AND ",
            $condition
        )
    };
}
const _: () = assert!(MAX_SIZE + 1 == 65537);

fn parcel(row: &AnyRow, lane: Lane) -> Result<Parcel, Error> {
    // SQLite gives NULL for a part of an empty value.
    let body = row.try_get::<Option<Vec<u8>>, _>(5)?.unwrap_or_default();
    Ok(Parcel {
        id: row.try_get(0)?,
        lane,
        due: time(row.try_get(1)?),
        failures: row.try_get::<i64, _>(2)? as u32,
        claims: row.try_get::<i64, _>(3)? as u32,
        reason: String::from_utf8_lossy(row.try_get(4)?).into(),
        body,
    })
}

fn record(row: &AnyRow) -> Result<Record, Error> {
    Ok(serde_json::from_slice(row.try_get(0)?)?)
}

impl Store for Sql {
    type Transaction = Transaction;

    async fn begin(&self) -> Result<Transaction, Error> {
        Ok(self.0.begin().await?)
    }

    async fn check(&self, transaction: &mut Transaction) -> Result<(), Error> {
        Ok(self.0.check(transaction).await?)
    }

    async fn commit(&self, transaction: Transaction) -> Result<(), Error> {
        Ok(transaction.commit().await?)
    }

    async fn add(
        &self,
        transaction: &mut Transaction,
        service: &str,
        parcels: &[Parcel],
    ) -> Result<(), Error> {
        for parcels in batches(parcels) {
            let insert = "INSERT INTO messaging_parcels (id, service, lane, due, failures, claims, reason, body) \
                VALUES ... ON CONFLICT DO NOTHING";
            let mut insert = self.0.query_many(insert, "(?, ?, ?, ?, ?, 0, ?, ?)", parcels.len());
            for it in parcels {
                insert = insert
                    .bind(&it.id)
                    .bind(service)
                    .bind(it.lane as i64)
                    .bind(it.due.as_microsecond());
                insert =
                    insert.bind(i64::from(it.failures)).bind(it.reason.as_bytes()).bind(&it.body);
            }
            insert.execute(&mut **transaction).await?;
        }
        Ok(())
    }

    async fn update(&self, transaction: &mut Transaction, it: &Parcel) -> Result<(), Error> {
        let update = "UPDATE messaging_parcels SET lane = ?, due = ?, failures = ?, claims = 0, reason = ? WHERE id = ?";
        let update = self.0.query(update).bind(it.lane as i64).bind(it.due.as_microsecond());
        let update = update.bind(i64::from(it.failures)).bind(it.reason.as_bytes()).bind(&it.id);
        Ok(update.execute(&mut **transaction).await.map(drop)?)
    }

    async fn remove(&self, transaction: &mut Transaction, ids: &[String]) -> Result<(), Error> {
        self.for_ids(transaction, "DELETE FROM messaging_parcels WHERE id IN (...)", None, ids)
            .await
    }

    async fn claim(
        &self,
        service: &str,
        lane: Lane,
        until: Timestamp,
        most: u32,
    ) -> Result<Vec<Parcel>, Error> {
        let mut transaction = self.begin().await?;
        let select =
            self.0.query(parcels_where!("due <= ? ORDER BY due LIMIT ? FOR UPDATE SKIP LOCKED"));
        let select = select.bind(service).bind(lane as i64).bind(Timestamp::now().as_microsecond());
        let rows = select.bind(i64::from(most)).fetch_all(&mut *transaction).await?;
        let parcels: Vec<_> = rows.iter().map(|row| parcel(row, lane)).collect::<Result<_, _>>()?;
        let ids: Vec<_> = parcels.iter().map(|it| it.id.clone()).collect();
        let lease = "UPDATE messaging_parcels SET due = ?, claims = claims + 1 WHERE id IN (...)";
        self.for_ids(&mut transaction, lease, Some(until.as_microsecond()), &ids).await?;
        transaction.commit().await?;
        Ok(parcels)
    }

    async fn next_due(&self, service: &str, lane: Lane) -> Result<Option<Timestamp>, Error> {
        let select = self.0.query(
            "SELECT due FROM messaging_parcels WHERE service = ? AND lane = ? ORDER BY due LIMIT 1",
        );
        let row = select.bind(service).bind(lane as i64).fetch_optional(self.0.pool()).await?;
        Ok(row.map(|row| row.try_get(0)).transpose()?.map(time))
    }

    async fn count(&self, service: &str, lane: Lane) -> Result<u64, Error> {
        let select =
            self.0.query("SELECT COUNT(*) FROM messaging_parcels WHERE service = ? AND lane = ?");
        Ok(select
            .bind(service)
            .bind(lane as i64)
            .fetch_one(self.0.pool())
            .await?
            .try_get::<i64, _>(0)? as u64)
    }

    async fn dead_letters(
        &self,
        service: &str,
        after: &str,
        most: u32,
    ) -> Result<Vec<Parcel>, Error> {
        let select = self
            .0
            .query(parcels_where!("id > ? ORDER BY id LIMIT ?"))
            .bind(service)
            .bind(Lane::Dead as i64);
        let rows = select.bind(after).bind(i64::from(most)).fetch_all(self.0.pool()).await?;
        rows.iter().map(|row| parcel(row, Lane::Dead)).collect()
    }

    async fn dead_letter(
        &self,
        transaction: &mut Transaction,
        service: &str,
        id: &str,
    ) -> Result<Option<Parcel>, Error> {
        let select =
            self.0.query(parcels_where!("id = ? FOR UPDATE")).bind(service).bind(Lane::Dead as i64);
        select
            .bind(id)
            .fetch_optional(&mut **transaction)
            .await?
            .map(|row| parcel(&row, Lane::Dead))
            .transpose()
    }

    async fn enter_all(
        &self,
        transaction: &mut Transaction,
        keys: &[(String, Timestamp)],
        effect: bool,
    ) -> Result<bool, Error> {
        let insert =
            "INSERT INTO messaging_inbox (id, effect, expires) VALUES ... ON CONFLICT DO NOTHING";
        let mut insert = self.0.query_many(insert, "(?, ?, ?)", keys.len());
        for (key, until) in keys {
            insert = insert.bind(key).bind(i64::from(effect)).bind(until.as_microsecond());
        }
        Ok(insert.execute(&mut **transaction).await?.rows_affected() == keys.len() as u64)
    }

    async fn had_effect(&self, transaction: &mut Transaction, key: &str) -> Result<bool, Error> {
        let select = self
            .0
            .query("SELECT effect FROM messaging_inbox WHERE id = ? AND effect = 1")
            .bind(key);
        Ok(select.fetch_optional(&mut **transaction).await?.is_some())
    }

    async fn saga(&self, transaction: &mut Transaction, id: &str) -> Result<Option<Record>, Error> {
        let select =
            self.0.query("SELECT document FROM messaging_sagas WHERE id = ? FOR UPDATE").bind(id);
        select.fetch_optional(&mut **transaction).await?.as_ref().map(record).transpose()
    }

    async fn put_saga(
        &self,
        transaction: &mut Transaction,
        service: &str,
        saga: &Record,
        until: Timestamp,
    ) -> Result<(), Error> {
        let document = serde_json::to_vec(saga)?;
        for statement in [
            "UPDATE messaging_sagas SET service = ?, status = ?, expires = ?, document = ? WHERE id = ?",
            "INSERT INTO messaging_sagas (service, status, expires, document, id) VALUES (?, ?, ?, ?, ?)",
        ] {
            let query = self.0.query(statement).bind(service).bind(format!("{:?}", saga.status));
            let query = query.bind(until.as_microsecond()).bind(&document).bind(&saga.id);
            if query.execute(&mut **transaction).await?.rows_affected() > 0 {
                break;
            }
        }
        Ok(())
    }

    async fn sagas(
        &self,
        service: &str,
        status: Status,
        after: &str,
        most: u32,
    ) -> Result<Vec<Record>, Error> {
        let select = "SELECT document FROM messaging_sagas WHERE service = ? AND status = ? AND id > ? ORDER BY id LIMIT ?";
        let select = self.0.query(select).bind(service).bind(format!("{status:?}")).bind(after);
        select.bind(i64::from(most)).fetch_all(self.0.pool()).await?.iter().map(record).collect()
    }

    async fn forget(&self, now: Timestamp) -> Result<bool, Error> {
        let (mut transaction, mut more) = (self.begin().await?, false);
        for (select, delete) in [
            (
                "SELECT id FROM messaging_inbox i WHERE expires < ? \
                    AND NOT EXISTS (SELECT 1 FROM messaging_parcels p WHERE p.id = i.id) ORDER BY expires LIMIT ?",
                "DELETE FROM messaging_inbox WHERE id IN (...)",
            ),
            (
                "SELECT id FROM messaging_sagas WHERE expires < ? ORDER BY expires LIMIT ?",
                "DELETE FROM messaging_sagas WHERE id IN (...)",
            ),
        ] {
            let rows = self
                .0
                .query(select)
                .bind(now.as_microsecond())
                .bind(SWEEP)
                .fetch_all(&mut *transaction)
                .await?;
            let ids: Vec<_> = rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
            self.for_ids(&mut transaction, delete, None, &ids).await?;
            more |= ids.len() as i64 == SWEEP;
        }
        transaction.commit().await?;
        Ok(more)
    }

    async fn log(&self, entries: &[Entry]) -> Result<(), Error> {
        let mut transaction = self.begin().await?;
        for entries in batches(entries) {
            let insert = "INSERT INTO messaging_log (flow, id, sent, saga, entity, subject, head, payload) \
                VALUES ... ON CONFLICT DO NOTHING";
            let mut insert = self.0.query_many(insert, "(?, ?, ?, ?, ?, ?, ?, ?)", entries.len());
            for it in entries {
                insert = insert.bind(it.flow).bind(it.id).bind(it.time.as_microsecond());
                insert = insert
                    .bind(it.saga)
                    .bind(it.entity)
                    .bind(it.subject)
                    .bind(&it.head)
                    .bind(&it.payload);
            }
            insert.execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn search(&self, search: &Search) -> Result<Vec<(Vec<u8>, Vec<u8>)>, Error> {
        macro_rules! entries_where {
            ($condition:literal) => {
                entries_where!($condition, "sent <= ? AND (sent < ? OR id < ?) ORDER BY sent DESC, id DESC")
            };
            ($condition:literal, $page:literal) => {
                concat!("SELECT head, CASE WHEN ? = 1 THEN payload ELSE ? END FROM messaging_log WHERE ", $condition, $page, " LIMIT ?")
            };
        }
        let (select, name) = match &search.by {
            // The sums keep a planner from walking all entries by time.
            By::Flow(id) => (
                entries_where!(
                    "flow = ? AND ",
                    "sent + 0 >= ? AND (sent + 0 > ? OR id > ?) ORDER BY sent + 0, id"
                ),
                Some(id),
            ),
            By::Saga(id) => (entries_where!("saga = ? AND "), Some(id)),
            By::Entity(name) => (entries_where!("entity = ? AND "), Some(name)),
            By::Subject(name) => (entries_where!("subject = ? AND "), Some(name)),
            By::Time => (entries_where!(""), None),
        };
        let start = if matches!(search.by, By::Flow(_)) { i64::MIN } else { i64::MAX };
        let (time, id) = search.past.map_or((start, 0), |(time, id)| (time.as_microsecond(), id));
        let select = self.0.query(select).bind(i64::from(search.payloads)).bind(Vec::<u8>::new());
        let select = name.into_iter().fold(select, |select, name| select.bind(mark(name)));
        let select = select.bind(time).bind(time).bind(id).bind(i64::from(search.most));
        let rows = select.fetch_all(self.0.pool()).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    async fn trim_log(&self, before: Timestamp) -> Result<bool, Error> {
        let select = self
            .0
            .query("SELECT sent FROM messaging_log WHERE sent < ? ORDER BY sent LIMIT 1 OFFSET ?");
        let last =
            select.bind(before.as_microsecond()).bind(SWEEP).fetch_optional(self.0.pool()).await?;
        let last: Option<i64> = last.map(|row| row.try_get(0)).transpose()?;
        let delete = self.0.query("DELETE FROM messaging_log WHERE sent < ?");
        delete
            .bind(last.map_or(before.as_microsecond(), |last| last + 1))
            .execute(self.0.pool())
            .await?;
        Ok(last.is_some())
    }
}
