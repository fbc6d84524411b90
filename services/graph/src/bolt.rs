//! One Bolt connection. A statement, with the start of its transaction, takes one round trip.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use url::Url;

use crate::{Error, Row, Value, pack, params};

pub const PATIENCE: Duration = Duration::from_secs(5);
/// A client whose node is lost must not hold its locks for hours.
const LONGEST_TRANSACTION_MS: i64 = 30_000;
/// The magic number, and versions 5.0 and 4.4, which are alike in all that is used here.
const HANDSHAKE: [u8; 20] =
    [0x60, 0x60, 0xb0, 0x17, 0, 0, 0, 5, 0, 0, 4, 4, 0, 0, 0, 0, 0, 0, 0, 0];

const HELLO: u8 = 0x01;
const RUN: u8 = 0x10;
const BEGIN: u8 = 0x11;
const COMMIT: u8 = 0x12;
const ROLLBACK: u8 = 0x13;
const PULL: u8 = 0x3f;
const SUCCESS: u8 = 0x70;
const RECORD: u8 = 0x71;

pub struct Address(Url);

impl Address {
    pub fn parse(url: &str) -> Option<Self> {
        let is_bolt = |url: &Url| {
            matches!(url.scheme(), "neo4j" | "neo4j+s" | "bolt" | "bolt+s") && url.has_host()
        };
        url.parse().ok().filter(is_bolt).map(Self)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Created {
    pub nodes: usize,
    pub relationships: usize,
}

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

pub struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    /// Names the database, unless that is the user's default.
    options: Vec<(&'static str, Value)>,
    unsent: Vec<u8>,
    unanswered: u8,
    in_transaction: bool,
}

impl Connection {
    /// A server, or a proxy before it, may take the connection and never answer.
    pub async fn open(address: &Address, patience: Duration) -> Result<Self, Error> {
        tokio::time::timeout(patience, Self::log_in(address)).await.map_err(io::Error::from)?
    }

    async fn log_in(Address(url): &Address) -> Result<Self, Error> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = url.port().unwrap_or(7687);
        let plain = tokio::time::timeout(PATIENCE, TcpStream::connect((host, port)))
            .await
            .map_err(io::Error::from)??;
        plain.set_nodelay(true)?;
        let mut stream: Box<dyn Stream> = if url.scheme().ends_with("+s") {
            let settings = graff_runtime::tls::client_config(None).map_err(io::Error::other)?;
            let name =
                rustls::pki_types::ServerName::try_from(host.to_owned()).map_err(|_| Error::Url)?;
            Box::new(
                tokio_rustls::TlsConnector::from(Arc::new(settings)).connect(name, plain).await?,
            )
        } else {
            Box::new(plain)
        };
        stream.write_all(&HANDSHAKE).await?;
        stream.flush().await?;
        if !matches!(stream.read_u32().await?, 0x0005 | 0x0404) {
            return Err(Error::Version);
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let database = url.path().trim_matches('/');
        let options = if database.is_empty() { params!() } else { params!(db: decoded(database)) };
        let mut connection = Self {
            stream: BufReader::with_capacity(32 << 10, stream),
            options,
            unsent: Vec::new(),
            unanswered: 0,
            in_transaction: false,
        };
        let mut hello = match url.password() {
            Some(password) => {
                params!(scheme: "basic", principal: decoded(url.username()), credentials: decoded(password))
            }
            None => params!(scheme: "none"),
        };
        hello.extend(params!(user_agent: "graff"));
        // With this a cluster's member passes writes on to the leader.
        if url.scheme().starts_with("neo4j") {
            hello.extend(params!(routing: params!(address: format!("{host}:{port}"))));
        }
        connection.queue(HELLO, &[hello.into()]);
        connection.exchange().await?;
        Ok(connection)
    }

    /// A server says nothing unasked, unless it is its last word.
    pub fn if_open(mut self) -> Option<Self> {
        self.stream.fill_buf().now_or_never().is_none().then_some(self)
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    pub fn begin(&mut self) {
        self.queue(
            BEGIN,
            &[[self.options.clone(), params!(tx_timeout: LONGEST_TRANSACTION_MS)].concat().into()],
        );
        self.in_transaction = true;
    }

    pub async fn end(&mut self, commit: bool) -> Result<(), Error> {
        self.queue(if commit { COMMIT } else { ROLLBACK }, &[]);
        self.in_transaction = false;
        self.exchange().await.map(drop)
    }

    pub async fn run(
        &mut self,
        statement: &str,
        params: Value,
    ) -> Result<(Vec<Row>, Created), Error> {
        let options = if self.in_transaction { Vec::new() } else { self.options.clone() };
        self.queue(RUN, &[statement.into(), params, options.into()]);
        self.queue(PULL, &[params!(n: -1).into()]);
        let (rows, mut summary) = self.exchange().await?;
        let mut stats = summary.take("stats");
        let mut count =
            |name| if let Value::Int(count) = stats.take(name) { count as usize } else { 0 };
        Ok((
            rows,
            Created {
                nodes: count("nodes-created"),
                relationships: count("relationships-created"),
            },
        ))
    }

    fn queue(&mut self, tag: u8, fields: &[Value]) {
        let mut message = vec![0xb0 | fields.len() as u8, tag];
        fields.iter().for_each(|field| pack::write(&mut message, field));
        for chunk in message.chunks(u16::MAX.into()).chain([&[][..]]) {
            self.unsent.extend((chunk.len() as u16).to_be_bytes());
            self.unsent.extend(chunk);
        }
        self.unanswered += 1;
    }

    /// Sends what is queued. Gives all rows, and the last message's summary.
    async fn exchange(&mut self) -> Result<(Vec<Row>, Value), Error> {
        self.stream.write_all(&std::mem::take(&mut self.unsent)).await?;
        self.stream.flush().await?;
        let (mut rows, mut summary) = (Vec::new(), Value::Null);
        while self.unanswered > 0 {
            match self.receive().await? {
                (RECORD, Value::List(values)) => rows.push(Row(values)),
                (SUCCESS, said) => (summary, self.unanswered) = (said, self.unanswered - 1),
                (_, mut failure) => {
                    let mut said = Row(vec![failure.take("code"), failure.take("message")]);
                    return Err(Error::Refused { code: said.text(0)?, message: said.text(1)? });
                }
            }
        }
        Ok((rows, summary))
    }

    async fn receive(&mut self) -> Result<(u8, Value), Error> {
        let mut message = Vec::new();
        loop {
            let (start, size) = (message.len(), usize::from(self.stream.read_u16().await?));
            // An empty chunk ends a message, or between two keeps the connection alive.
            if let (0, [_, tag, fields @ ..]) = (size, &message[..]) {
                return Ok((*tag, pack::read(&mut { fields }).ok_or(Error::Malformed)?));
            }
            message.resize(start + size, 0);
            self.stream.read_exact(&mut message[start..]).await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_server_that_stays_silent_is_given_up() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address =
            Address::parse(&format!("bolt://{}", listener.local_addr().unwrap())).unwrap();
        let opening = Connection::open(&address, Duration::from_millis(50));
        let outcome = tokio::time::timeout(PATIENCE, opening).await.unwrap();
        assert!(matches!(outcome, Err(Error::Io(it)) if it.kind() == io::ErrorKind::TimedOut));
    }
}
