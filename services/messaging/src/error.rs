//! What can go wrong in the library, and in a handler.

use crate::MAX_SIZE;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store failed")]
    Store(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("RabbitMQ: {0}")]
    Broker(String),
    #[error("the message has over {MAX_SIZE} bytes; send a reference to its data")]
    TooLarge,
    #[error("the message is no CloudEvent in JSON: {0}")]
    Undecodable(String),
    #[error("the data does not fit its type")]
    Data(#[from] serde_json::Error),
    #[error("{0:?} can't name a service, which takes up to 64 of a-z, 0-9 and -")]
    Name(String),
    #[error("{0}")]
    Misuse(String),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<graff_sql::Error> for Error {
    fn from(error: graff_sql::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<graff_graph::Error> for Error {
    fn from(error: graff_graph::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<lapin::Error> for Error {
    fn from(error: lapin::Error) -> Self {
        Self::Broker(error.to_string())
    }
}

/// Why a handler did not finish. All that it wrote and sent is undone. `?` makes a `Retry` of any error.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The answer is no. It becomes the reply, or a dead letter where nobody waits for one.
    Refused(String),
    /// It may work later.
    Retry(String),
    /// It is not its turn, or it has more to do. It comes again after so long, and this counts as no attempt.
    Later(std::time::Duration),
    /// It never will: a dead letter at once.
    Fatal(String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Retry(graff_runtime::causes(&error))
    }
}
