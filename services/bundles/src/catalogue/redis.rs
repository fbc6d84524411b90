//! The catalogue's copy in Redis. The origin alone writes it, and only ever replaces.

use std::collections::HashSet;
use std::time::Duration;

pub use redis::Client;
use redis::aio::MultiplexedConnection;
use redis::{AsyncCommands, AsyncConnectionConfig};

use super::{Changes, Cursor, Head, Listing};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Redis(#[from] redis::RedisError),
    #[error("the catalogue in Redis is malformed")]
    Json(#[from] serde_json::Error),
}

/// The one key of a server: a hash with a field for each shelf. One key can't be half evicted.
struct Key(String);

impl Key {
    /// Is there once the hash is whole.
    const HEAD: &str = "head";

    fn of(server: &str) -> Self {
        Self(format!("graff:bundles:v1:{server}:catalogue"))
    }
}

pub struct Copy {
    client: Client,
    key: Key,
    connection: Option<MultiplexedConnection>,
}

pub fn client(url: &str) -> Result<Client, Error> {
    Ok(Client::open(url.trim())?)
}

impl Copy {
    /// `server` is the BundleServer's `NAMESPACE/NAME`.
    pub fn new(client: Client, server: &str) -> Self {
        Self { client, key: Key::of(server), connection: None }
    }

    /// A connection is kept only if the work on it succeeds.
    async fn with<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut MultiplexedConnection, &str) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let patience = Some(Duration::from_secs(2));
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(patience)
            .set_response_timeout(patience);
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.client.get_multiplexed_async_connection_with_config(&config).await?,
        };
        let done = work(&mut connection, &self.key.0).await?;
        self.connection = Some(connection);
        Ok(done)
    }

    /// How far the copy is, if it is whole.
    pub async fn head(&mut self) -> Result<Option<(Cursor, Head)>, Error> {
        self.with(async |connection, key| {
            let head: Option<Vec<u8>> = connection.hget(key, Key::HEAD).await?;
            Ok(head.map(|head| serde_json::from_slice(&head)).transpose()?)
        })
        .await
    }

    /// The last page of changes moves the head. With `whole`, it also drops every shelf but those.
    pub async fn write(
        &mut self,
        changes: &Changes,
        whole: Option<&HashSet<String>>,
    ) -> Result<(), Error> {
        self.with(async |connection, key| {
            let mut pipe = redis::pipe();
            pipe.atomic();
            for listing in &changes.listings {
                if listing.releases.is_empty() {
                    pipe.hdel(key, listing.key.id());
                } else {
                    pipe.hset(key, listing.key.id(), serde_json::to_vec(listing)?);
                }
            }
            if !changes.more {
                if let Some(shelves) = whole {
                    let fields: Vec<String> = connection.hkeys(key).await?;
                    for field in fields.iter().filter(|field| !shelves.contains(*field)) {
                        pipe.hdel(key, field);
                    }
                }
                pipe.hset(key, Key::HEAD, serde_json::to_vec(&(changes.cursor, &changes.head))?);
            }
            Ok(pipe.exec_async(connection).await?)
        })
        .await
    }

    /// Hands every shelf to `take`, a few at a time.
    pub async fn read(&mut self, mut take: impl FnMut(Listing)) -> Result<(), Error> {
        self.with(async |connection, key| {
            let mut fields = connection.hscan::<_, (String, Vec<u8>)>(key).await?;
            while let Some((field, value)) = fields.next_item().await.transpose()? {
                if field != Key::HEAD {
                    take(serde_json::from_slice(&value)?);
                }
            }
            Ok(())
        })
        .await
    }
}
