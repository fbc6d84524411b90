//! What came of the requests of clients that run in the background.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::RwLock;

/// No client runs longer.
const LONGEST: Duration = Duration::from_secs(1800);

/// What a client made of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// Its connection was refused, or ended before the answer.
    Broken,
    /// No answer came in time.
    Unanswered,
    /// It got this status.
    Refused(u16),
    /// It got an answer, and that was wrong.
    Wrong,
}

/// An answer with another status than was wanted, and what it said.
#[derive(Debug)]
pub struct Refusal(pub u16, pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.0, self.1)
    }
}

impl std::error::Error for Refusal {}

impl Harm {
    fn of(error: &anyhow::Error) -> Self {
        let is_late = error.downcast_ref().is_some_and(reqwest::Error::is_timeout);
        match error.downcast_ref() {
            Some(Refusal(status, _)) => Self::Refused(*status),
            _ if is_late || error.is::<tokio::time::error::Elapsed>() => Self::Unanswered,
            _ if error.is::<std::io::Error>()
                || error.is::<hyper::Error>()
                || error.is::<reqwest::Error>() =>
            {
                Self::Broken
            }
            _ => Self::Wrong,
        }
    }
}

/// Clones share the record.
#[derive(Clone)]
pub struct Attempts(Arc<Record>);

struct Record {
    started: Instant,
    patience: Duration,
    /// Each attempt holds it for reading.
    under_way: RwLock<()>,
    successes: AtomicU64,
    failures: Mutex<Vec<(Harm, String)>>,
}

impl Attempts {
    /// Each is given up after `seconds`.
    pub fn within(seconds: u64) -> Self {
        Self(Arc::new(Record {
            started: Instant::now(),
            patience: Duration::from_secs(seconds),
            under_way: RwLock::default(),
            successes: AtomicU64::default(),
            failures: Mutex::default(),
        }))
    }

    /// Whether the clients have run as long as any may.
    pub fn are_over(&self) -> bool {
        self.0.started.elapsed() > LONGEST
    }

    /// None if it fails, which is noted.
    pub async fn make<T>(&self, attempt: impl Future<Output = anyhow::Result<T>>) -> Option<T> {
        let _under_way = self.0.under_way.read().await;
        let outcome = tokio::time::timeout(self.0.patience, attempt)
            .await
            .unwrap_or_else(|late| Err(late.into()));
        match &outcome {
            Ok(_) => _ = self.0.successes.fetch_add(1, Relaxed),
            Err(error) => {
                let told = format!("at {:.1?}: {error:#}", self.0.started.elapsed());
                self.0.failures.lock().push((Harm::of(error), told));
            }
        }
        outcome.ok()
    }

    pub fn successes(&self) -> u64 {
        self.0.successes.load(Relaxed)
    }

    pub async fn until_succeeded(&self, what: &str, more: u64) {
        let goal = self.successes() + more;
        let last = async || format!("the failure {:?}", self.0.failures.lock().last());
        crate::wait::until(what, 120, last, |_| self.successes() >= goal).await;
    }

    pub fn failures(&self) -> Vec<String> {
        self.0.failures.lock().iter().map(|(_, told)| told.clone()).collect()
    }

    /// Waits for the attempts under way, so that any later failure is of a later attempt.
    pub async fn take_failures(&self) -> Vec<(Harm, String)> {
        let _none_under_way = self.0.under_way.write().await;
        std::mem::take(&mut self.0.failures.lock())
    }

    #[track_caller]
    pub fn assert_no_failure(&self) {
        let (failures, successes) = (self.failures(), self.successes());
        let first = &failures[..failures.len().min(10)];
        assert!(
            successes > 0 && first.is_empty(),
            "{} failed and {successes} did not: {first:#?}",
            failures.len()
        );
    }
}
