//! A copy of a request, in flight beside the one that the client waits for.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use graff_runtime::{Task, trace};
use prometheus::IntGauge;
use tokio_util::task::AbortOnDropHandle;

use super::exchange::Exchange;
use crate::compare::Answer;
use crate::request::Replay;
use crate::upstream::{NoAnswer, Upstream};

/// How long a late copy is still awaited, by nobody but its comparison.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// It gets on only while it is awaited, or [`Self::beside`] something that is: a task of its own would cost each
/// request two more wake-ups. Dropping it cancels the request and frees its place under the cap.
pub struct CopyTask {
    task: MaybeDone<Task<Copied>>,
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
        let task = trace::boxed(async move {
            Copied { answer: to.ask(&request, limit, sent).await, took: sent.elapsed() }
        });
        Some(Self { task: maybe_done(task), in_flight: in_flight.clone() })
    }

    /// Lets it get on by itself.
    pub fn spawned(mut self) -> Self {
        if let MaybeDone::Future(task) = std::mem::replace(&mut self.task, MaybeDone::Gone) {
            let joined = AbortOnDropHandle::new(tokio::spawn(task));
            let copied = joined.map(|it| it.unwrap_or(Copied::none(NoAnswer::Unreachable)));
            self.task = maybe_done(Box::pin(copied));
        }
        self
    }

    pub fn beside<F: Future>(&mut self, mut other: Pin<&mut F>) -> impl Future<Output = F::Output> {
        poll_fn(move |cx| {
            let outcome = other.as_mut().poll(cx);
            let _is_kept = self.task.poll_unpin(cx);
            outcome
        })
    }

    /// Its answer, if it is there by `deadline`. Once it has given one, don't ask again.
    pub async fn by(&mut self, deadline: Instant) -> Option<Copied> {
        if let MaybeDone::Future(_) = self.task {
            tokio::time::timeout_at(deadline.into(), &mut self.task).await.ok()?;
        }
        Pin::new(&mut self.task).take_output()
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
