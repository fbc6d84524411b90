//! The loops that take a service's parcels out of its store.
//!
//! They claim what is due, and never ask for ids past the last one seen: ids are not in the order of their commits.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::delivery::Delivery;
use crate::outage::Outage;
use crate::service::Core;
use crate::store::{Lane, Outcome, Parcel, after};
use crate::{Envelope, Error, Store};

/// How soon a replica sees what another has left behind.
const POLL: Duration = Duration::from_secs(1);
/// What a relay has claimed and not sent by then, any may send.
const OUTBOX_LEASE: Duration = Duration::from_secs(10);
const OUTBOX_BATCH: u32 = 256;
/// A busy outbox lets messages gather, since a round costs nearly the same for few as for many.
const GATHER: Duration = Duration::from_millis(10);
const SWEEP: Duration = Duration::from_mins(1);

/// The way out of a service.
pub trait Transport {
    /// Returns once it can take parcels.
    fn open(&mut self) -> impl Outcome<()>;
    /// Returns the ids of those that can't be lost any more.
    fn send(&mut self, parcels: Vec<Parcel>) -> impl Outcome<Vec<String>>;
}

impl<S: Store> Core<S> {
    async fn until_due(&self, lane: Lane) -> Result<(), Error> {
        loop {
            let due = self.store.next_due(&self.name, lane).await?;
            let wait = due.map_or(POLL, |due| {
                Timestamp::now().duration_until(due).try_into().unwrap_or_default()
            });
            let news = self.news[lane as usize].notified();
            if wait.is_zero()
                || (tokio::time::timeout(wait.min(POLL), news).await.is_ok() && lane == Lane::Out)
            {
                return Ok(());
            }
        }
    }

    pub async fn relay(self: Arc<Self>, mut transport: impl Transport) {
        let mut outage = Outage::new("the outbox");
        loop {
            if let Err(error) = self.relay_batch(&mut transport).await {
                outage.wait(error).await;
            }
        }
    }

    async fn relay_batch(&self, transport: &mut impl Transport) -> Result<(), Error> {
        self.until_due(Lane::Out).await?;
        self.store.give_way().await;
        transport.open().await?;
        let parcels = self.claim(Lane::Out, OUTBOX_LEASE, OUTBOX_BATCH).await?;
        if parcels.is_empty() {
            return Ok(());
        }
        let sent = transport.send(parcels).await?;
        let mut transaction = self.store.begin().await?;
        self.store.remove(&mut transaction, &sent).await?;
        self.store.commit(transaction).await?;
        if (2..OUTBOX_BATCH as usize).contains(&sent.len()) {
            tokio::time::sleep(GATHER).await;
        }
        Ok(())
    }

    /// Handles retries, timers, and what the in-process transport brings.
    pub async fn work_off(self: Arc<Self>) {
        let (mut outage, mut tasks) = (Outage::new("the store of a service"), JoinSet::new());
        let in_hand = Arc::new(Mutex::new(HashSet::new()));
        loop {
            let parcels = match self.claim_due().await {
                Ok(parcels) => parcels,
                Err(error) => {
                    outage.wait(error).await;
                    continue;
                }
            };
            let mut deliveries = Vec::new();
            for parcel in
                parcels.into_iter().filter(|parcel| in_hand.lock().insert(parcel.id.clone()))
            {
                let (id, in_hand) = (parcel.id.clone(), in_hand.clone());
                deliveries.push((Delivery::stored(&self.name, parcel), async move {
                    _ = in_hand.lock().remove(&id)
                }));
            }
            self.assign(&mut tasks, deliveries).await;
        }
    }

    async fn claim_due(&self) -> Result<Vec<Parcel>, Error> {
        self.until_due(Lane::In).await?;
        self.claim(Lane::In, self.options.handler_time + POLL, crate::workers::TOGETHER as u32)
            .await
    }

    async fn claim(&self, lane: Lane, lease: Duration, most: u32) -> Result<Vec<Parcel>, Error> {
        let parcels = self.store.claim(&self.name, lane, after(lease), most).await?;
        if parcels.is_empty() {
            // What is due may be locked by another replica.
            let _no_news =
                tokio::time::timeout(POLL / 10, self.news[lane as usize].notified()).await;
        }
        Ok(parcels)
    }

    pub async fn forget(self: Arc<Self>) {
        sweep(self.options.retention, || self.store.forget(Timestamp::now())).await;
    }
}

/// Calls `round` now and then, and again at once while it has more to do.
pub async fn sweep<F: Outcome<bool>>(retention: Duration, round: impl Fn() -> F) {
    loop {
        tokio::time::sleep(SWEEP.min(retention)).await;
        let failed = |error: &Error| {
            tracing::warn!(error = graff_runtime::causes(error), "cannot delete old records")
        };
        while round().await.inspect_err(failed).unwrap_or(false) {}
    }
}

/// An outbox holds only what [`Envelope::encode`] made. One that was damaged there stays, and holds up no other.
pub fn opened(parcels: Vec<Parcel>) -> Vec<(Envelope, Parcel)> {
    let open = |parcel: Parcel| {
        let damaged = |error: &Error| tracing::error!(id = parcel.id, %error, "the outbox holds what can't be sent");
        Some((Envelope::decode(&parcel.body).inspect_err(damaged).ok()?, parcel))
    };
    parcels.into_iter().filter_map(open).collect()
}
