//! Reads SQLite on the caller's own thread, beside its one writer.
//!
//! A look-up by index takes less time than handing it to another thread would.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};

use crate::Database;

#[derive(Debug)]
pub(crate) struct File {
    pub path: PathBuf,
    idle: Mutex<Vec<Connection>>,
}

impl File {
    pub fn at(path: &Path) -> Arc<Self> {
        Arc::new(Self { path: path.into(), idle: Mutex::default() })
    }
}

/// A connection that can't write. Dropping it ends its transaction.
pub struct Local(Option<Connection>, Arc<File>);

impl Database {
    /// None for a server.
    pub fn local(&self) -> Option<rusqlite::Result<Local>> {
        let file = self.file.as_ref()?;
        let open = || {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(&file.path, flags)?;
            connection.set_prepared_statement_cache_capacity(128);
            // Otherwise a statement with a LIMIT is planned again whenever its values change.
            connection
                .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
            Ok(connection)
        };
        let idle = file.idle.lock().pop();
        Some(idle.map_or_else(open, Ok).map(|connection| Local(Some(connection), file.clone())))
    }
}

impl Local {
    /// All that it reads from now on is from one moment.
    pub fn begun(self) -> rusqlite::Result<Self> {
        self.prepare_cached("BEGIN")?.execute([])?;
        Ok(self)
    }
}

impl Deref for Local {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0.as_ref().expect("only a drop takes it")
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        if !self.is_autocommit() {
            let _is_closed_instead =
                self.prepare_cached("ROLLBACK").and_then(|mut it| it.execute([]));
        }
        self.1.idle.lock().extend(self.0.take().filter(Connection::is_autocommit));
    }
}
