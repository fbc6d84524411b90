//! Reads from a server, outside a transaction.
//!
//! The pool spends a round trip on each connection that comes back. So readers pass one on among themselves for a moment.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::Any;
use sqlx::any::AnyRow;
use sqlx::pool::PoolConnection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::{CONNECTIONS, Database, Statement};

/// How long readers keep a connection from the pool, and so from a writer.
const LEASE: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(crate) struct Readers {
    /// Readers queue here, where the next is sure to find what the last has left.
    turns: Arc<Semaphore>,
    spare: Mutex<Vec<Lease>>,
}

impl Default for Readers {
    fn default() -> Self {
        Self { turns: Semaphore::new(CONNECTIONS as usize).into(), spare: Mutex::default() }
    }
}

#[derive(Debug)]
struct Lease {
    connection: PoolConnection<Any>,
    ends: Instant,
}

pub struct Reader {
    lease: Option<Lease>,
    /// False during a statement, and after one has failed: such a connection needs the pool's test.
    is_sound: bool,
    readers: Arc<Readers>,
    _turn: OwnedSemaphorePermit,
}

impl Database {
    pub async fn reader(&self) -> Result<Reader, sqlx::Error> {
        let readers = self.readers.clone();
        let turn = readers.turns.clone().acquire_owned().await.expect("it is never closed");
        let spare = readers.spare.lock().pop();
        let lease = match spare {
            Some(lease) => lease,
            None => {
                let connection = self.pool.acquire().await?;
                let (readers, ends) = (readers.clone(), Instant::now() + LEASE);
                tokio::spawn(async move {
                    tokio::time::sleep_until(ends).await;
                    readers.spare.lock().retain(|lease| lease.ends > ends);
                });
                Lease { connection, ends }
            }
        };
        Ok(Reader { lease: Some(lease), is_sound: true, readers, _turn: turn })
    }
}

impl Reader {
    pub async fn fetch_all(&mut self, statement: Statement) -> Result<Vec<AnyRow>, sqlx::Error> {
        let lease = self.lease.as_mut().expect("only a drop takes it");
        let was_sound = std::mem::take(&mut self.is_sound);
        let rows = statement.fetch_all(&mut *lease.connection).await?;
        self.is_sound = was_sound;
        Ok(rows)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut spare = self.readers.spare.lock();
        spare.extend(self.lease.take_if(|lease| self.is_sound && Instant::now() < lease.ends));
    }
}
