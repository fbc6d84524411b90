//! An HTTP/1.1 and HTTP/2 server with one single-threaded runtime a worker.
//!
//! A connection stays on its worker, and so does everything that it spawns: no request pays for
//! work stealing or for waking another thread.

use std::cell::Cell;
use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::service::Service;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Handle};

use crate::drain::Drain;
use crate::sendfile::FileQueue;
use crate::socket::Socket;

/// A connection that sends no whole request head for this long is closed. It is longer than the
/// usual ingress controllers keep an idle one, so they close first.
const IDLE: Duration = Duration::from_secs(120);
/// Bounds a connection's buffer, and with it the size of a request head.
pub const MAX_BUFFER: usize = 256 << 10;
/// Tasks that a busy worker runs before it looks for new input. With tokio's 61, the steps of many requests
/// interleave, and each costs a tenth more.
const BATCH: u32 = 1024;

thread_local! {
    static WORKER: Cell<usize> = const { Cell::new(0) };
}

/// The number of the worker that runs this thread, from 1; 0 on any other thread.
pub fn worker() -> usize {
    WORKER.get()
}

/// One worker for each core that the process may use, up to four.
pub fn default_workers() -> NonZeroUsize {
    const MOST: NonZeroUsize = NonZeroUsize::new(4).expect("four is not zero");
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN).min(MOST)
}

/// Lets the process open as many files and connections as the system allows.
pub fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let _stays_as_it_was = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Binds `address` with room for a burst of new connections.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Binds `port` on every address of either family, or of IPv4 where the host has no IPv6.
pub fn listen_everywhere(port: u16) -> io::Result<TcpListener> {
    listen((Ipv6Addr::UNSPECIFIED, port).into())
        .or_else(|_| listen((Ipv4Addr::UNSPECIFIED, port).into()))
}

/// The next connection. Running out of file descriptors is a reason to wait, not to stop.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let _peer_has_left = stream.set_nodelay(true);
                return (stream, peer);
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Threads that serve connections. They live as long as the process.
#[derive(Clone, Debug)]
pub struct Workers(Arc<[Handle]>);

impl Workers {
    pub fn start(count: NonZeroUsize) -> io::Result<Self> {
        raise_file_limit();
        let start = |number| {
            let runtime =
                Builder::new_current_thread().event_interval(BATCH).enable_all().build()?;
            let handle = runtime.handle().clone();
            std::thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
                WORKER.set(number);
                runtime.block_on(std::future::pending::<()>());
            })?;
            Ok(handle)
        };
        (1..=count.get()).map(start).collect::<io::Result<_>>().map(Self)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Deals connections to the workers in turn until `drain` closes. `service` makes each one's handler.
    pub async fn serve<S, B>(
        self,
        listener: TcpListener,
        drain: Drain,
        service: impl Fn(SocketAddr, FileQueue) -> S,
    ) where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + 'static,
        S::Future: Send + 'static,
        B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(MAX_BUFFER);
        // Were the pieces of an answer joined, a file's stand-in would go out in its place.
        builder.http1().writev(true);
        builder
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(IDLE)
            .max_header_list_size(MAX_BUFFER as u32);
        let builder = Arc::new(builder);
        for worker in self.0.iter().cycle() {
            let (stream, peer) = tokio::select! {
                biased;
                accepted = accept(&listener) => accepted,
                () = drain.closing() => return,
            };
            let files = FileQueue::default();
            let (builder, service, stream) =
                (builder.clone(), service(peer, files.clone()), stream.into_std());
            let (hold, closing) = (drain.hold(), drain.closing_token());
            worker.spawn(async move {
                let _hold = hold;
                let stream = stream.and_then(TcpStream::from_std)?;
                // Telling the protocols apart waits for a first byte, which no other time-out covers.
                let spoke = closing.run_until_cancelled(stream.readable());
                let Ok(Some(Ok(()))) = tokio::time::timeout(IDLE, spoke).await else {
                    return Ok(());
                };
                let connection = builder.serve_connection_with_upgrades(
                    TokioIo::new(Socket(stream, Some(files))),
                    service,
                );
                let mut connection = pin!(connection);
                tokio::select! {
                    biased;
                    ended = connection.as_mut() => return ended,
                    () = closing.cancelled() => connection.as_mut().graceful_shutdown(),
                }
                connection.await
            });
        }
    }
}
