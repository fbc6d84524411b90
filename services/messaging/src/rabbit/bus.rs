//! The transport: its subscriptions, a service's consumer, and the flow log's.

use std::convert::Infallible;
use std::sync::Arc;

use futures::StreamExt;
use lapin::options::BasicAckOptions;
use tokio::task::JoinSet;

use super::link::{Broker, Link, in_time};
use super::topology::Topology;
use crate::delivery::Delivery;
use crate::flow_log::FlowLog;
use crate::outage::Outage;
use crate::service::Core;
use crate::{Envelope, Error, Store};

/// Messages that a consumer holds for each of its workers.
const PREFETCH: u32 = 16;
const AUDIT_BATCH: u16 = 256;
/// How long the flow log lets messages gather, as one transaction for many costs far less.
const GATHER: std::time::Duration = std::time::Duration::from_millis(25);

pub struct Subscription {
    pub subscriber: String,
    pub publisher: String,
    pub r#type: String,
}

pub struct Bus {
    pub broker: Broker,
    pub prefix: String,
    pub subscriptions: Vec<Subscription>,
}

impl Bus {
    pub(super) fn topology<'a>(&'a self, link: &'a Link) -> Topology<'a> {
        Topology { link, prefix: &self.prefix }
    }

    /// Declares the subscriptions that are `wanted`.
    pub(super) async fn subscribe(
        &self,
        link: &Link,
        wanted: impl Fn(&Subscription) -> bool,
    ) -> Result<(), Error> {
        for subscription in &self.subscriptions {
            if wanted(subscription) {
                self.topology(link).subscription(subscription).await?;
            }
        }
        Ok(())
    }

    pub async fn feed<S: Store>(self: Arc<Self>, core: Arc<Core<S>>) {
        let (mut outage, mut tasks) = (Outage::new("a consumer"), JoinSet::new());
        loop {
            let Err(error) = self.consume(&core, &mut tasks).await;
            outage.wait(error).await;
        }
    }

    /// It never hands a message back, so only a lost connection counts toward the broker's limit on deliveries.
    async fn consume<S: Store>(
        &self,
        core: &Arc<Core<S>>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Infallible, Error> {
        let link = self.broker.connect(&format!("{}.{}.in", self.prefix, core.name)).await?;
        in_time(self.subscribe(&link, |it| it.subscriber == core.name)).await?;
        let (topology, prefetch) = (
            self.topology(&link),
            (PREFETCH * core.options.concurrency).clamp(2 * crate::workers::TOGETHER as u32, 1000)
                as u16,
        );
        in_time(topology.inbound(&core.name)).await?;
        let queue = topology.name(&core.name, "queue");
        let mut live = link.consume(&queue, prefetch).await?.ready_chunks(crate::workers::TOGETHER);
        let mut dead = link.consume(&format!("{queue}.dead"), 1).await?;
        loop {
            let (arrived, exhausted) = tokio::select! {
                Some(arrived) = live.next() => (arrived, false),
                Some(arrived) = dead.next() => (vec![arrived], true),
            };
            let mut deliveries = Vec::new();
            for arrived in arrived {
                let lapin::message::Delivery { data, acker, .. } = arrived?;
                let delivery = Delivery::fresh(&core.name, data);
                let acknowledge = async move { _ = acker.ack(BasicAckOptions::default()).await };
                deliveries
                    .push((if exhausted { delivery.exhausted() } else { delivery }, acknowledge));
            }
            core.assign(tasks, deliveries).await;
        }
    }

    pub async fn audit<S: Store>(self: Arc<Self>, log: FlowLog<S>) {
        let mut outage = Outage::new("the flow log");
        loop {
            let Err(error) = self.copy_audit(&log).await;
            outage.wait(error).await;
        }
    }

    async fn copy_audit<S: Store>(&self, log: &FlowLog<S>) -> Result<Infallible, Error> {
        let link = self.broker.connect(&format!("{}.audit", self.prefix)).await?;
        let queue = in_time(self.topology(&link).audit()).await?;
        let mut batches =
            link.consume(&queue, 2 * AUDIT_BATCH).await?.ready_chunks(AUDIT_BATCH.into());
        loop {
            let batch =
                batches.next().await.into_iter().flatten().collect::<Result<Vec<_>, _>>()?;
            // What is no message is a dead letter of the service that it was sent to.
            log.record(batch.iter().filter_map(|it| Envelope::decode(&it.data).ok()).collect())
                .await?;
            if let Some(last) = batch.last() {
                last.ack(BasicAckOptions { multiple: true }).await?;
            }
            if batch.len() < AUDIT_BATCH.into() {
                tokio::time::sleep(GATHER).await;
            }
        }
    }
}
