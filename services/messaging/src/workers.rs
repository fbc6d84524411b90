//! Hands deliveries to a service's workers. Those that arrive together share a transaction, which costs far less.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use tokio::task::JoinSet;

use crate::delivery::Delivery;
use crate::service::Core;
use crate::{Store, Work};

/// How many may share a transaction, and how long they may keep each other waiting.
pub const TOGETHER: usize = 32;
const PATIENCE: Duration = Duration::from_millis(250);
/// For how long each message has its own, after a shared one failed and after one was slow.
const AFTER_FAILURE: Duration = Duration::from_secs(1);
const AFTER_DELAY: Duration = Duration::from_secs(30);

impl<S: Store> Core<S> {
    /// Waits for free workers. Each delivery's future runs once it is settled, to tell whoever brought it.
    pub async fn assign<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        tasks: &mut JoinSet<()>,
        deliveries: Vec<(Delivery, F)>,
    ) {
        while tasks.try_join_next().is_some() {}
        self.store.give_way().await;
        let may_share = *self.alone_until.lock() <= Instant::now();
        let (mut together, mut alone): (Vec<_>, Vec<_>) =
            deliveries.into_iter().partition(|(it, _)| may_share && it.plain().is_some());
        if together.len() < 2 {
            alone.append(&mut together);
        } else {
            let (core, worker) = (self.clone(), self.workers.clone().acquire_owned().await);
            tasks.spawn(async move {
                let (deliveries, afterwards): (Vec<_>, Vec<_>) = together.into_iter().unzip();
                // A log line can name one trace, so those of the transaction itself name the first.
                let settled = deliveries[0].span.around(core.settle_together(&deliveries));
                let worker = settled.await.then_some(worker);
                let mut each = Vec::new();
                for (delivery, then) in deliveries.iter().zip(afterwards) {
                    let (core, is_settled) = (&core, worker.is_some());
                    each.push(async move {
                        if is_settled {
                            delivery.span.end();
                            return then.await;
                        }
                        let _worker = core.workers.acquire().await;
                        core.settle(delivery).await;
                        then.await;
                    });
                }
                join_all(each).await;
            });
        }
        for (delivery, then) in alone {
            let (core, worker) = (self.clone(), self.workers.clone().acquire_owned().await);
            tasks.spawn(async move {
                core.settle(&delivery).await;
                then.await;
                drop(worker);
            });
        }
    }

    /// Returns whether all are handled. If not, nothing has happened, and it counts as no attempt.
    async fn settle_together(self: &Arc<Self>, deliveries: &[Delivery]) -> bool {
        let messages: Vec<_> = deliveries.iter().filter_map(Delivery::plain).collect();
        let stored: Vec<_> = deliveries.iter().filter_map(|it| it.stored.clone()).collect();
        let keys: Vec<_> =
            messages.iter().map(|it| (it.key(&self.name), self.keep_until(it))).collect();
        let handle = async {
            (messages.len() == deliveries.len()).then_some(())?;
            let mut work = Work::begin(self, Default::default()).await.ok()?;
            self.store.enter_all(work.parts().ok()?.1, &keys, true).await.ok()?.then_some(())?;
            for alike in messages
                .chunk_by(|a, b| (a.kind, &a.source, &a.r#type) == (b.kind, &b.source, &b.r#type))
            {
                if let Some(observer) = self.observer(alike[0]) {
                    alike[0].context.span().around(observer(&mut work, alike)).await.ok()?;
                    continue;
                }
                for message in alike {
                    work.context = message.sequel();
                    message.context.span().around(self.dispatch(&mut work, message)).await.ok()?;
                }
            }
            work.remove(&stored).await.ok()?;
            work.commit().await.ok()
        };
        let rest =
            match tokio::time::timeout(PATIENCE, AssertUnwindSafe(handle).catch_unwind()).await {
                Ok(Ok(Some(()))) => return true,
                Ok(_) => AFTER_FAILURE,
                Err(_) => AFTER_DELAY,
            };
        let mut until = self.alone_until.lock();
        *until = (Instant::now() + rest).max(*until);
        false
    }
}
