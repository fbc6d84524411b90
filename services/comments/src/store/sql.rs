//! Records in SQLite, PostgreSQL and MySQL, from one set of statements.

use graff_sql::{Database, Local, Statement, Transaction, batches};
use rusqlite::types::{ToSqlOutput, ValueRef};
use sqlx::any::AnyRow;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, Row};
use uuid::Uuid;

use super::Error;
use super::record::{Cell, Field, Kind, Record, Scan, Table};
use crate::time::Time;

pub enum Link {
    Transaction(Transaction),
    Pooled(PoolConnection<Any>),
    Local(Local),
}

pub struct Session {
    pub database: Database,
    pub link: Link,
}

fn bind(statement: Statement, cell: &Cell<'_>) -> Statement {
    match *cell {
        Cell::Null(Kind::Int) => statement.bind(None::<i64>),
        Cell::Null(Kind::Text) => statement.bind(None::<String>),
        Cell::Null(Kind::Bytes) => statement.bind(None::<Vec<u8>>),
        Cell::Int(it) => statement.bind(it),
        Cell::Text(it) => statement.bind(it),
        Cell::Bytes(it) => statement.bind(it),
        Cell::Id(it) => statement.bind(&it.as_bytes()[..]),
    }
}

impl rusqlite::ToSql for Cell<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Cell::Null(_) => ValueRef::Null,
            Cell::Int(it) => ValueRef::Integer(*it),
            Cell::Text(it) => ValueRef::Text(it.as_bytes()),
            Cell::Bytes(it) => ValueRef::Blob(it),
            Cell::Id(it) => ValueRef::Blob(it.as_bytes()),
        }))
    }
}

fn cell(row: &AnyRow, place: usize, kind: Kind) -> Option<Cell<'_>> {
    let bytes = || row.try_get::<Option<&[u8]>, _>(place).map(|it| it.map(Cell::Bytes));
    let found = match kind {
        Kind::Int => row.try_get::<Option<i64>, _>(place).map(|it| it.map(Cell::Int)),
        Kind::Bytes => bytes(),
        // MySQL compares by bytes only what it keeps as bytes.
        Kind::Text => {
            row.try_get::<Option<&str>, _>(place).map(|it| it.map(Cell::Text)).or_else(|_| bytes())
        }
    };
    Some(found.ok()?.unwrap_or(Cell::Null(kind)))
}

fn local_cell<'a>(row: &'a rusqlite::Row<'_>, place: usize, kind: Kind) -> Option<Cell<'a>> {
    match row.get_ref(place).ok()? {
        ValueRef::Null => Some(Cell::Null(kind)),
        ValueRef::Integer(it) => Some(Cell::Int(it)),
        ValueRef::Text(it) | ValueRef::Blob(it) => Some(Cell::Bytes(it)),
        ValueRef::Real(_) => None,
    }
}

fn marks(count: usize) -> String {
    format!("({}?)", "?,".repeat(count - 1))
}

/// `ids` in lists whose lengths are powers of two, so that few statements have to be prepared.
fn lists<'a>(ids: &[Cell<'a>]) -> Vec<(String, Vec<Cell<'a>>)> {
    let list = |ids: &[Cell<'a>]| {
        let mut ids = ids.to_vec();
        ids.resize(ids.len().next_power_of_two(), ids[0]);
        (marks(ids.len()), ids)
    };
    ids.chunks(256).map(list).collect()
}

impl Session {
    fn prepare(
        &mut self,
        statement: &str,
        values: &[Cell<'_>],
    ) -> Result<(Statement, &mut AnyConnection), Error> {
        let statement = values.iter().fold(self.database.translate(statement), bind);
        match &mut self.link {
            Link::Transaction(transaction) => Ok((statement, transaction)),
            Link::Pooled(connection) => Ok((statement, connection)),
            Link::Local(_) => Err(Error::ReadOnly),
        }
    }

    async fn execute(&mut self, statement: &str, values: &[Cell<'_>]) -> Result<usize, Error> {
        let (statement, connection) = self.prepare(statement, values)?;
        Ok(statement.execute(connection).await?.rows_affected() as usize)
    }

    async fn select<R: Record>(
        &mut self,
        rest: &str,
        values: &[Cell<'_>],
    ) -> Result<Vec<R>, Error> {
        let select = ["SELECT ", R::TABLE.list, " FROM ", R::TABLE.name, rest].concat();
        if let Link::Local(local) = &self.link {
            let mut statement = local.prepare_cached(&select)?;
            let read =
                |row: &rusqlite::Row<'_>| R::read(&|place, kind| local_cell(row, place, kind));
            return statement.query_and_then(rusqlite::params_from_iter(values), read)?.collect();
        }
        let (statement, connection) = self.prepare(&select, values)?;
        statement
            .fetch_all(connection)
            .await?
            .iter()
            .map(|row| R::read(&|place, kind| cell(row, place, kind)))
            .collect()
    }

    pub async fn get<R: Record>(
        &mut self,
        index: &[&str],
        ids: &[Cell<'_>],
        lock: bool,
    ) -> Result<Vec<R>, Error> {
        let mut found = Vec::new();
        for (marks, ids) in lists(ids) {
            let lock = if lock { " ORDER BY id FOR UPDATE" } else { "" };
            found
                .extend(self.select(&format!(" WHERE {} IN {marks}{lock}", index[0]), &ids).await?);
        }
        Ok(found)
    }

    pub async fn scan<R: Record>(&mut self, scan: &Scan<'_>) -> Result<Vec<R>, Error> {
        let (conditions, mut values) = scan.conditions("", |_| "?".into());
        values.extend([scan.limit, scan.offset].map(|it| Cell::Int(it as i64)));
        let filter = if conditions.is_empty() { "" } else { " WHERE " };
        let rest = format!(
            "{filter}{} ORDER BY {} LIMIT ? OFFSET ?",
            conditions.join(" AND "),
            scan.ordering("")
        );
        self.select(&rest, &values).await
    }

    async fn insert(
        &mut self,
        table: &Table,
        rows: &[Vec<Cell<'_>>],
        ending: &str,
    ) -> Result<usize, Error> {
        let mut count = 0;
        for rows in batches(rows) {
            let marks = vec![marks(table.columns.len()); rows.len()].join(",");
            let insert =
                format!("INSERT INTO {} ({}) VALUES {marks}{ending}", table.name, table.list);
            count += self.execute(&insert, &rows.concat()).await?;
        }
        Ok(count)
    }

    pub async fn add(&mut self, table: &Table, rows: &[Vec<Cell<'_>>]) -> Result<usize, Error> {
        self.insert(table, rows, " ON CONFLICT DO NOTHING").await
    }

    pub async fn update(&mut self, table: &Table, rows: &[Vec<Cell<'_>>]) -> Result<(), Error> {
        self.insert(table, rows, &self.database.or_update(&table.columns[1..])).await.map(drop)
    }

    pub async fn remove(&mut self, table: &Table, ids: &[Cell<'_>]) -> Result<(), Error> {
        for (marks, ids) in lists(ids) {
            self.execute(&format!("DELETE FROM {} WHERE id IN {marks}", table.name), &ids).await?;
        }
        Ok(())
    }

    pub async fn touch_ancestors(&mut self, id: Uuid, time: Time) -> Result<(), Error> {
        // A subquery for each step, as a planner with stale statistics would join by scanning.
        let climb = "WITH RECURSIVE up (id) AS (SELECT parent_id FROM comments_comments WHERE id = ? UNION ALL \
            SELECT (SELECT parent_id FROM comments_comments c WHERE c.id = up.id) FROM up WHERE id IS NOT NULL) \
            SELECT id FROM up WHERE id IS NOT NULL";
        let (statement, connection) = self.prepare(climb, &[id.cell()])?;
        let rows = statement.fetch_all(connection).await?;
        for (marks, ids) in
            lists(&rows.iter().filter_map(|row| cell(row, 0, Kind::Bytes)).collect::<Vec<_>>())
        {
            let update = format!(
                "UPDATE comments_comments SET last_update_date = ? WHERE last_update_date < ? AND id IN {marks}"
            );
            self.execute(&update, &[vec![time.cell(); 2], ids].concat()).await?;
        }
        Ok(())
    }
}
