//! A copy of a request, in flight beside the one that the client waits for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::IntGauge;
use tokio_util::task::AbortOnDropHandle;

use super::exchange::Exchange;
use crate::compare::Answer;
use crate::request::Replay;
use crate::upstream::{NoAnswer, Upstream};

/// How long a late copy is still awaited, by nobody but its comparison.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it cancels the request and frees its place under the cap.
pub struct CopyTask {
    task: AbortOnDropHandle<Copied>,
    in_flight: IntGauge,
}

#[derive(Clone)]
pub struct Copied {
    pub answer: Result<Answer, NoAnswer>,
    pub took: Duration,
}

impl CopyTask {
    /// Sends a marked copy of `request`, unless `cap` copies are in flight already.
    pub fn send(
        exchange: Exchange<'_>,
        to: &Arc<Upstream>,
        request: &Replay,
        cap: usize,
    ) -> Option<Self> {
        let in_flight = &exchange.switch.metrics.copies_in_flight;
        if in_flight.get() >= cap as i64 {
            return None;
        }
        in_flight.inc();
        let (to, request, sent) = (to.clone(), request.copy(), exchange.arrived);
        let limit = exchange.table.limits.max_body_size;
        let task = graff_runtime::trace::spawn(async move {
            Copied { answer: to.ask(&request, limit, sent).await, took: sent.elapsed() }
        });
        Some(Self { task: AbortOnDropHandle::new(task), in_flight: in_flight.clone() })
    }

    /// Its answer, if it is there by `deadline`. Once it has given one, don't ask again.
    pub async fn by(&mut self, deadline: Instant) -> Option<Copied> {
        let joined = if self.task.is_finished() {
            (&mut self.task).await
        } else {
            tokio::time::timeout_at(deadline.into(), &mut self.task).await.ok()?
        };
        Some(joined.unwrap_or(Copied::none(NoAnswer::Unreachable)))
    }

    /// Its answer, or a time-out [`PATIENCE`] after `deadline`.
    pub async fn late(&mut self, deadline: Instant) -> Copied {
        self.by(deadline + PATIENCE).await.unwrap_or(Copied::none(NoAnswer::Timeout))
    }
}

impl Copied {
    fn none(why: NoAnswer) -> Self {
        Self { answer: Err(why), took: Duration::ZERO }
    }
}

impl Drop for CopyTask {
    fn drop(&mut self) {
        self.in_flight.dec();
    }
}
