//! What the pods of a site share through Redis. All of it is a hint or a count, so nothing waits for a Redis that is down.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, Pipeline, RedisResult};
use uuid::Uuid;

use crate::Site;
use crate::listeners::Topic;

const PATIENCE: Duration = Duration::from_millis(300);
const CONNECT: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(500);
/// Longer than any copy of a page is served.
const WROTE_MS: u64 = 2000;

pub struct Peers {
    client: Client,
    prefix: String,
    /// While Redis answers, and this process hears it.
    connection: Mutex<Option<MultiplexedConnection>>,
}

/// What a commit changed.
#[derive(Default)]
pub struct News {
    pub discussions: Vec<Uuid>,
    /// A user's name, which any page may show.
    pub everywhere: bool,
    pub writers: Vec<String>,
    pub notified: Vec<String>,
    /// The traces of those notifications.
    pub causes: Vec<String>,
}

impl Peers {
    pub fn new(url: &str, site: &str) -> RedisResult<Self> {
        Ok(Self {
            client: Client::open(url)?,
            prefix: format!("graff:comments:v1:{site}:"),
            connection: Mutex::default(),
        })
    }

    pub fn is_up(&self) -> bool {
        self.connection.lock().is_some()
    }

    pub fn key(&self, kind: &str, name: impl std::fmt::Display) -> String {
        format!("{}{kind}:{name}", self.prefix)
    }

    /// After a failure it is not asked again until it is back.
    pub async fn ask<T: FromRedisValue>(&self, commands: &Pipeline) -> Option<T> {
        let mut connection = self.connection.lock().clone()?;
        let answer = commands.query_async(&mut connection).await;
        answer.inspect_err(|_| *self.connection.lock() = None).ok()
    }

    /// True also where Redis can't say.
    pub async fn may_have_written(&self, user: &str) -> bool {
        self.ask(redis::pipe().exists(self.key("wrote", user))).await != Some((false,))
    }
}

impl Site {
    /// Tells this process's cache and streams, and then those of the others.
    pub(crate) async fn announce(&self, news: News) {
        let discussions = news.discussions.iter().map(|id| ("discussion", id.to_string()));
        let notices: Vec<_> = (discussions
            .chain(news.everywhere.then(|| ("everywhere", String::new()))))
        .chain(news.causes.into_iter().map(|word| ("cause", word)))
        .chain(news.notified.into_iter().map(|user| ("notifications", user)))
        .collect();
        notices.iter().for_each(|(kind, name)| self.hear(kind, name));
        let Some(peers) = self.peers.as_ref().filter(|_| !notices.is_empty()) else { return };
        let mut commands = redis::pipe();
        news.writers
            .iter()
            .for_each(|user| _ = commands.pset_ex(peers.key("wrote", user), 1, WROTE_MS));
        notices.iter().for_each(|(kind, name)| _ = commands.publish(peers.key(kind, name), ""));
        peers.ask::<()>(&commands).await;
    }

    fn hear(&self, kind: &str, name: &str) {
        match (kind, name.parse()) {
            ("discussion", Ok(id)) => {
                self.cache.note_write(Some(id));
                self.listeners.wake(&Topic::Discussion(id));
            }
            ("notifications", _) => self.listeners.wake(&Topic::User(name.into())),
            ("cause", _) => self.listeners.causes.hear(name),
            ("everywhere", _) => self.cache.note_write(None),
            ("crowded", _) => self.store.gate.note_crowd(),
            _ => {}
        }
    }

    pub(crate) async fn follow_peers(self: Arc<Self>) {
        let Some(peers) = &self.peers else { return };
        let mut last = String::new();
        loop {
            let cause = self
                .listen_to(peers)
                .await
                .map_or_else(|error| error.to_string(), |()| "it stopped answering".into());
            if peers.connection.lock().take().is_some() || cause != last {
                tracing::warn!(
                    error = cause,
                    "Redis is out of reach; limits count by pod, and streams ask the store"
                );
            }
            last = cause;
            tokio::time::sleep(TICK).await;
        }
    }

    async fn listen_to(&self, peers: &Peers) -> RedisResult<()> {
        let connect = async {
            let mut channels = peers.client.get_async_pubsub().await?;
            channels.psubscribe(format!("{}*", peers.prefix)).await?;
            let config = AsyncConnectionConfig::new().set_response_timeout(Some(PATIENCE));
            RedisResult::Ok((
                channels.split(),
                peers.client.get_multiplexed_async_connection_with_config(&config).await?,
            ))
        };
        let Ok(connected) = tokio::time::timeout(CONNECT, connect).await else { return Ok(()) };
        let ((mut sink, mut messages), connection) = connected?;
        *peers.connection.lock() = Some(connection);
        self.listeners.catch_up.notify_one();
        let hear = async {
            while let Some(message) = messages.next().await {
                let notice = message
                    .get_channel_name()
                    .strip_prefix(&peers.prefix)
                    .and_then(|it| it.split_once(':'));
                notice.into_iter().for_each(|(kind, name)| self.hear(kind, name));
            }
        };
        let check = async {
            while peers.is_up()
                && matches!(
                    tokio::time::timeout(CONNECT, sink.ping::<redis::Value>()).await,
                    Ok(Ok(_))
                )
            {
                if self.store.gate.is_crowded() {
                    peers.ask::<()>(redis::pipe().publish(peers.key("crowded", ""), "")).await;
                }
                tokio::time::sleep(TICK).await;
            }
        };
        tokio::select! {
            () = hear => Ok(()),
            () = check => Ok(()),
        }
    }
}
