//! One connection, with a channel on which every publish is confirmed.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicQosOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::OwnedTLSConfig;
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ErrorKind};

use crate::Error;

/// RabbitMQ's own would leave a dead connection unnoticed for two minutes.
const HEARTBEAT_SECONDS: u16 = 10;
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Broker {
    uri: AMQPUri,
    ca_pem: Option<String>,
}

pub struct Link {
    connection: Arc<Connection>,
    pub channel: Channel,
}

pub async fn in_time<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(TIMEOUT, call).await.map_err(late)?
}

fn late(_: tokio::time::error::Elapsed) -> Error {
    Error::Broker(format!("no answer in {TIMEOUT:?}"))
}

pub fn table<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    table
}

impl Broker {
    /// With `amqps://` the public roots are trusted, and the certificates in `ca_pem`.
    pub fn new(url: &str, ca_pem: Option<&str>) -> Result<Self, Error> {
        // The parser's own words would quote the password.
        let invalid =
            |_| Error::Broker("the URL must be amqp[s]://USER:PASSWORD@HOST:PORT/VHOST".into());
        let mut uri: AMQPUri = url.trim().parse().map_err(invalid)?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        Ok(Self { uri, ca_pem: ca_pem.map(Into::into) })
    }

    /// Whether it can be logged in to.
    pub async fn probe(&self) -> Result<(), Error> {
        let link = self.connect("probe").await?;
        in_time(async { Ok(link.connection.close(200, "".into()).await?) }).await
    }

    /// `name` is what RabbitMQ's tools show.
    pub(super) async fn connect(&self, name: &str) -> Result<Link, Error> {
        in_time(async {
            let properties = ConnectionProperties::default().with_connection_name(name.into());
            let (tls, runtime) = (
                OwnedTLSConfig { identity: None, cert_chain: self.ca_pem.clone() },
                lapin::runtime::default_runtime()?,
            );
            let connection =
                Connection::connect_uri_with_config(self.uri.clone(), properties, tls, runtime)
                    .await?;
            Link::on(connection.into()).await
        })
        .await
    }
}

impl Link {
    async fn on(connection: Arc<Connection>) -> Result<Self, Error> {
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        Ok(Self { connection, channel })
    }

    /// Another channel of the same connection.
    pub async fn fork(&self) -> Result<Self, Error> {
        Self::on(self.connection.clone()).await
    }

    pub fn is_connected(&self) -> bool {
        self.channel.status().connected()
    }

    /// Makes a quorum queue. One that exists with other arguments is used as it is, since they can't be changed.
    pub async fn declare_queue(&self, name: &str, mut arguments: FieldTable) -> Result<(), Error> {
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        // A refusal closes its channel.
        let channel = self.connection.create_channel().await?;
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        let Err(error) = channel.queue_declare(short(name)?, durable, arguments).await else {
            return Ok(());
        };
        match error.kind() {
            ErrorKind::ProtocolError(refusal)
                if *refusal.kind() == AMQPErrorKind::Soft(AMQPSoftError::PRECONDITIONFAILED) =>
            {
                tracing::info!(queue = name, %refusal, "a queue is used with the arguments that it has");
                Ok(())
            }
            _ => Err(error.into()),
        }
    }

    /// The stream never ends: a lost connection or queue is an error.
    pub async fn consume(
        &self,
        queue: &str,
        prefetch: u16,
    ) -> Result<impl Stream<Item = Result<Delivery, Error>> + Unpin + use<>, Error> {
        let consumer = in_time(async {
            self.channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
            Ok(self
                .channel
                .basic_consume(short(queue)?, "".into(), Default::default(), Default::default())
                .await?)
        })
        .await?;
        let ended =
            futures::stream::repeat_with(|| Err(Error::Broker("it has ended a consumer".into())));
        Ok(consumer.map(|delivery| Ok(delivery?)).chain(ended))
    }

    /// Returns whether every queue that it was routed to has it on disk.
    pub async fn publish(
        &self,
        exchange: &str,
        key: &str,
        body: &[u8],
        properties: BasicProperties,
    ) -> Result<bool, Error> {
        let options = lapin::options::BasicPublishOptions { mandatory: true, ..Default::default() };
        let confirm = self.channel.basic_publish(
            short(exchange)?,
            short(key)?,
            options,
            body,
            properties.with_delivery_mode(2),
        );
        let mut confirmed =
            std::pin::pin!(async { Ok(confirm.await?.await? == Confirmation::Ack(None)) });
        // A queue without a leader may never confirm. Under a memory or disk alarm a new connection would not help.
        loop {
            match tokio::time::timeout(TIMEOUT, &mut confirmed).await {
                Err(_) if self.connection.status().blocked() => {
                    tracing::debug!("RabbitMQ blocks publishers")
                }
                outcome => return outcome.map_err(late)?,
            }
        }
    }
}

pub fn short(name: &str) -> Result<lapin::types::ShortString, Error> {
    lapin::types::ShortString::try_new(name)
        .map_err(|_| Error::Broker("a name may have 255 bytes".into()))
}
