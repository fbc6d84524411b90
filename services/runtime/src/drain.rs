//! Stopping without failing a request.
//!
//! A pod keeps getting connections for a moment after it is told to stop. So a drain has two parts:
//! first it serves on and asks each client to reconnect, then it closes and lets requests finish.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::Task;

/// The state of a process's drain. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Drain {
    begun: Arc<AtomicBool>,
    closing: CancellationToken,
    work: TaskTracker,
}

impl Drain {
    /// Whether clients should be sent elsewhere.
    pub fn has_begun(&self) -> bool {
        self.begun.load(Relaxed)
    }

    /// Resolves when listeners and idle connections must close.
    pub async fn closing(&self) {
        self.closing.cancelled().await;
    }

    /// A token of its own for one connection, which is cheaper to poll than a shared one.
    pub(crate) fn closing_token(&self) -> CancellationToken {
        self.closing.child_token()
    }

    /// The drain waits until this is dropped.
    pub fn hold(&self) -> TaskTrackerToken {
        self.work.token()
    }

    /// Serves on for `notice`, then closes and waits up to `patience` for open work.
    pub async fn run(&self, notice: Duration, patience: Duration) {
        self.begun.store(true, Relaxed);
        tokio::time::sleep(notice).await;
        self.closing.cancel();
        self.work.close();
        if tokio::time::timeout(patience, self.work.wait()).await.is_err() {
            tracing::warn!(open = self.work.len(), "closing connections that outlasted the drain");
        }
    }
}

/// Catches SIGTERM and SIGINT from now on. The future resolves at the first.
pub fn stop_signal() -> io::Result<Task> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(Box::pin(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }))
}
