//! Records in SQLite, PostgreSQL and MySQL, from one set of statements.

use graff_sql::{Database, Local, Reader, Statement, Transaction, batches};
use rusqlite::types::{ToSqlOutput, ValueRef};
use sqlx::any::{AnyRow, AnyTypeInfoKind};
use sqlx::{Any, Decode, Row, ValueRef as _};
use uuid::Uuid;

use super::record::{Cell, Cells, Field, Kind, Record, Scan, Table};
use super::{Comment, Error, Named};
use crate::time::Time;

pub enum Link {
    Transaction(Transaction),
    Reader(Reader),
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

fn prepare(database: &Database, statement: &str, values: &[Cell<'_>]) -> Statement {
    values.iter().fold(database.translate(statement), bind)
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
    let value = row.try_get_raw(place).ok()?;
    // MySQL gives text as bytes, since it compares by bytes only what it keeps as bytes.
    match value.type_info().kind() {
        AnyTypeInfoKind::Null => Ok(Cell::Null(kind)),
        AnyTypeInfoKind::Text => Decode::<Any>::decode(value).map(Cell::Text),
        AnyTypeInfoKind::Blob => Decode::<Any>::decode(value).map(Cell::Bytes),
        _ => Decode::<Any>::decode(value).map(Cell::Int),
    }
    .ok()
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

/// What follows the table's name, and its values.
fn narrow<'a>(scan: &Scan<'a>, also: Option<(&str, Cell<'a>)>) -> (String, Vec<Cell<'a>>) {
    let mut filter = scan.conditions("", |_| "?".into());
    filter.extend(also.map(|(condition, value)| (condition.to_owned(), value)));
    let (conditions, mut values) = filter;
    let start = if conditions.is_empty() { "" } else { " WHERE " };
    // PostgreSQL plans a statement anew each time if its limit is a value.
    let (order, limit) = (scan.ordering(""), scan.limit);
    let mut rest = format!("{start}{} ORDER BY {order} LIMIT {limit}", conditions.join(" AND "));
    if scan.offset > 0 {
        rest.push_str(" OFFSET ?");
        values.push(Cell::Int(scan.offset as i64));
    }
    (rest, values)
}

impl Session {
    async fn execute(&mut self, statement: &str, values: &[Cell<'_>]) -> Result<usize, Error> {
        let statement = prepare(&self.database, statement, values);
        let Link::Transaction(transaction) = &mut self.link else { return Err(Error::ReadOnly) };
        Ok(statement.execute(&mut **transaction).await?.rows_affected() as usize)
    }

    async fn rows<T>(
        &mut self,
        select: &str,
        values: &[Cell<'_>],
        read: fn(Cells<'_, '_>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let prepare = || prepare(&self.database, select, values);
        let rows = match &mut self.link {
            Link::Transaction(transaction) => prepare().fetch_all(&mut **transaction).await?,
            Link::Reader(reader) => reader.fetch_all(prepare()).await?,
            Link::Local(local) => {
                let mut statement = local.prepare_cached(select)?;
                let read =
                    |row: &rusqlite::Row<'_>| read(&|place, kind| local_cell(row, place, kind));
                return statement
                    .query_and_then(rusqlite::params_from_iter(values), read)?
                    .collect();
            }
        };
        rows.iter().map(|row| read(&|place, kind| cell(row, place, kind))).collect()
    }

    async fn select<R: Record>(
        &mut self,
        rest: &str,
        values: &[Cell<'_>],
    ) -> Result<Vec<R>, Error> {
        let select = ["SELECT ", R::TABLE.list, " FROM ", R::TABLE.name, rest].concat();
        self.rows(&select, values, R::read).await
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
        let (rest, values) = narrow(scan, None);
        self.select(&rest, &values).await
    }

    pub async fn named(&mut self, discussion: Uuid, scan: &Scan<'_>) -> Result<Vec<Named>, Error> {
        let is_listed = "(SELECT deleting FROM comments_discussions WHERE id = ?) = 0";
        let (rest, values) = narrow(scan, Some((is_listed, discussion.cell())));
        // PostgreSQL would look up the names for the rows that it passes over too.
        let from = match scan.offset {
            0 => format!("comments_comments c{rest}"),
            _ => {
                format!("(SELECT * FROM comments_comments{rest}) c ORDER BY {}", scan.ordering(""))
            }
        };
        let name = "SELECT name FROM comments_users u WHERE u.id = c.author_id";
        let select = format!("SELECT {}, ({name}) FROM {from}", Comment::TABLE.list);
        self.rows(&select, &values, Named::read).await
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
        let read = |cells: Cells<'_, '_>| {
            cells(0, Kind::Bytes).and_then(Uuid::of).ok_or(Error::Damaged(Comment::TABLE.label))
        };
        let above = self.rows(climb, &[id.cell()], read).await?;
        for (marks, ids) in lists(&above.iter().map(Field::cell).collect::<Vec<_>>()) {
            let update = format!(
                "UPDATE comments_comments SET last_update_date = ? WHERE last_update_date < ? AND id IN {marks}"
            );
            self.execute(&update, &[vec![time.cell(); 2], ids].concat()).await?;
        }
        Ok(())
    }
}
