//! Stands before the store in every role: a time limit, a breaker, and room for the API first.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use graff_runtime::breaker::{Breaker, Permit};
use graff_runtime::clock;
use graff_runtime::thinner::Thinner;

use super::Error;

/// For one statement, or the wait for a connection.
const PATIENCE: Duration = Duration::from_secs(5);
/// How many requests may wait for the store. Those beyond are refused at once.
const MOST_WAITING: usize = 1024;
/// The API is overloaded while so many wait and one has taken so long, in microseconds.
const CROWD: usize = 16;
const SLOW: u64 = 200_000;
const BUSY_FOR: u64 = 1_000_000;
/// How long each batch of background work is then put off. It is never stopped.
const YIELD: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Gate {
    pub(super) database: Option<graff_sql::Database>,
    breaker: Breaker,
    waiting: AtomicUsize,
    busy_until: AtomicU64,
    /// When this process's own API was last overloaded.
    crowded: AtomicU64,
    complaints: Thinner,
}

/// One request's place among those that wait for the store.
pub struct Ticket<'a>(&'a Gate, u64);

impl Gate {
    pub fn admit(&self) -> Result<Ticket<'_>, Error> {
        let (ticket, ahead) = (Ticket(self, clock::now()), self.waiting.fetch_add(1, Relaxed));
        if ahead < MOST_WAITING { Ok(ticket) } else { Err(Error::Overloaded) }
    }

    pub(super) fn note_success(&self) {
        self.breaker.succeeded();
    }

    pub fn is_open(&self) -> bool {
        self.breaker.is_open()
    }

    pub fn is_full(&self) -> bool {
        self.database.as_ref().is_some_and(graff_sql::Database::is_full)
    }

    /// Before taking anything new, which leaves the volume's reserve to deletions and to the workers.
    pub fn has_room(&self) -> Result<(), Error> {
        if self.is_full() { Err(Error::Full) } else { Ok(()) }
    }

    /// Whether this process's API is overloaded.
    pub fn is_crowded(&self) -> bool {
        let at = self.crowded.load(Relaxed);
        at > 0 && clock::now() < at + BUSY_FOR
    }

    /// Says that an API on the same store is.
    pub fn note_crowd(&self) {
        self.busy_until.store(clock::now() + BUSY_FOR, Relaxed);
    }

    pub async fn give_way(&self) {
        if clock::now() < self.busy_until.load(Relaxed) {
            tokio::time::sleep(YIELD).await;
        }
    }

    /// For taking a connection. That it works says nothing of the statements on it.
    pub(super) async fn enter<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        match self.breaker.permit(clock::now()) {
            Permit::Open => Err(Error::Down),
            Permit::Closed | Permit::Trial => self.timed(call).await,
        }
    }

    pub(super) async fn watch<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.timed(call).await.inspect(|_| self.note_success())
    }

    async fn timed<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let mut call = std::pin::pin!(call);
        let outcome = tokio::time::timeout(PATIENCE, &mut call).await.unwrap_or_else(|_| {
            self.database.iter().for_each(graff_sql::Database::note_stall);
            Err(Error::Late)
        });
        if let Err(error @ (Error::Late | Error::Failed(_))) = &outcome {
            if self.complaints.once_a_second(clock::now()) {
                tracing::warn!(error = graff_runtime::causes(error), "the store failed");
            }
            // Reads still work on a full volume, so the breaker must stay closed.
            self.has_room()?;
            self.breaker.failed(clock::now());
        }
        outcome
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let Self(gate, since) = *self;
        let waiting = gate.waiting.fetch_sub(1, Relaxed);
        if waiting >= CROWD && (waiting > MOST_WAITING || clock::now() > since + SLOW) {
            gate.crowded.store(clock::now(), Relaxed);
            gate.note_crowd();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_crowd_is_refused_past_the_limit_and_puts_the_workers_off() {
        let gate = Gate::default();
        let tickets: Vec<_> = (0..MOST_WAITING).map(|_| gate.admit().ok().unwrap()).collect();
        assert!(gate.give_way().now_or_never().is_some());
        assert!(matches!(gate.admit(), Err(Error::Overloaded)));
        assert!(gate.give_way().now_or_never().is_none());
        drop(tickets);
        assert!(gate.admit().is_ok());
    }
}
