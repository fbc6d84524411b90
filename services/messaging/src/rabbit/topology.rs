//! The exchanges, queues and bindings.
//!
//! RabbitMQ confirms a message that no consumer's queue takes, so whoever publishes declares those queues first.

use lapin::ExchangeKind;
use lapin::options::ExchangeDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};

use super::Subscription;
use super::link::{Link, short, table};
use crate::Error;

/// While nobody keeps the flow log, the audit queue drops its oldest messages past this.
const AUDIT_BYTES: i64 = 1 << 30;

pub struct Topology<'a> {
    pub link: &'a Link,
    pub prefix: &'a str,
}

/// `part` is `in`, `out` or `queue`.
pub fn name(prefix: &str, service: &str, part: &str) -> String {
    format!("{prefix}.{service}.{part}")
}

/// With no limit on deliveries, as a message past it would be dropped.
fn patient() -> FieldTable {
    let mut arguments = FieldTable::default();
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongLongInt(-1));
    arguments
}

/// A filter's names must not start with `x-`, or it would match all.
fn filter<const N: usize>(headers: [(&str, &str); N]) -> FieldTable {
    table(headers.into_iter().chain([("x-match", "all")]))
}

impl Link {
    /// Makes the queue `name`, and `name.dead` for what is delivered again and again and never settled.
    pub async fn declare_queues(&self, name: &str) -> Result<(), Error> {
        let dead = format!("{name}.dead");
        self.declare_queue(&dead, patient()).await?;
        let arguments = [
            ("x-dead-letter-exchange", ""),
            ("x-dead-letter-routing-key", &dead),
            ("x-dead-letter-strategy", "at-least-once"),
            ("x-overflow", "reject-publish"),
        ];
        self.declare_queue(name, table(arguments)).await
    }
}

impl Topology<'_> {
    pub fn name(&self, service: &str, part: &str) -> String {
        name(self.prefix, service, part)
    }

    async fn exchange(&self, name: &str, kind: ExchangeKind) -> Result<(), Error> {
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        Ok(self
            .link
            .channel
            .exchange_declare(short(name)?, kind, durable, FieldTable::default())
            .await?)
    }

    async fn forward(&self, from: &str, to: &str, filter: FieldTable) -> Result<(), Error> {
        Ok(self
            .link
            .channel
            .exchange_bind(short(to)?, short(from)?, "".into(), Default::default(), filter)
            .await?)
    }

    async fn bind(&self, exchange: &str, queue: &str, filter: FieldTable) -> Result<(), Error> {
        Ok(self
            .link
            .channel
            .queue_bind(short(queue)?, short(exchange)?, "".into(), Default::default(), filter)
            .await?)
    }

    /// Returns the name of both the exchange and the queue.
    pub async fn audit(&self) -> Result<String, Error> {
        let (name, mut arguments) = (format!("{}.audit", self.prefix), patient());
        arguments.insert("x-max-length-bytes".into(), AMQPValue::LongLongInt(AUDIT_BYTES));
        self.exchange(&name, ExchangeKind::Fanout).await?;
        self.link.declare_queue(&name, arguments).await?;
        self.bind(&name, &name, FieldTable::default()).await.map(|()| name)
    }

    pub async fn outbound(&self, service: &str) -> Result<(), Error> {
        let outbound = self.name(service, "out");
        self.exchange(&outbound, ExchangeKind::Fanout).await?;
        self.forward(&outbound, &self.audit().await?, FieldTable::default()).await
    }

    /// All that it takes for commands and replies to reach `service`.
    pub async fn inbound(&self, service: &str) -> Result<(), Error> {
        let (inbound, queue) = (self.name(service, "in"), self.name(service, "queue"));
        let commands = filter([("cloudEvents_destination", service)]);
        self.exchange(&inbound, ExchangeKind::Headers).await?;
        self.link.declare_queues(&queue).await?;
        self.bind(&inbound, &queue, commands.clone()).await?;
        self.bind(
            &inbound,
            &queue,
            filter([("cloudEvents_kind", "reply"), ("cloudEvents_replyto", service)]),
        )
        .await?;
        self.forward(&inbound, &self.audit().await?, commands).await
    }

    /// Lets all that `publisher` sends reach the filters of `subscriber`.
    pub async fn connect(&self, publisher: &str, subscriber: &str) -> Result<(), Error> {
        self.outbound(publisher).await?;
        self.inbound(subscriber).await?;
        self.forward(
            &self.name(publisher, "out"),
            &self.name(subscriber, "in"),
            FieldTable::default(),
        )
        .await
    }

    pub async fn subscription(
        &self,
        Subscription { subscriber, publisher, r#type }: &Subscription,
    ) -> Result<(), Error> {
        self.connect(publisher, subscriber).await?;
        let events = filter([("cloudEvents_source", publisher), ("cloudEvents_type", r#type)]);
        self.bind(&self.name(subscriber, "in"), &self.name(subscriber, "queue"), events).await
    }
}
