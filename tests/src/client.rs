//! Keep-alive HTTP clients that never repeat a request which they have sent.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

use crate::attempts::Refusal;

pub type Body = UnsyncBoxBody<Bytes, std::io::Error>;

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub fn request(method: &str, path: &str) -> http::request::Builder {
    Request::builder().method(method).uri(path)
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub async fn of(response: Response<Incoming>) -> hyper::Result<Self> {
        let (head, body) = response.into_parts();
        Ok(Self {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.collect().await?.to_bytes(),
        })
    }

    /// Who answered. `Server` is a volatile header, so it makes no mismatch.
    pub fn server(&self) -> &str {
        self.headers.get("server").map_or("", |value| value.to_str().unwrap())
    }

    /// Fails unless the status is 200 or 204.
    pub fn ok(self) -> Result<Self, Refusal> {
        if matches!(self.status, 200 | 204) {
            Ok(self)
        } else {
            Err(Refusal(self.status, self.text()))
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

/// One connection without TLS.
pub async fn http2(address: SocketAddr) -> http2::SendRequest<Body> {
    let stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let (sender, connection) =
        http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection);
    sender
}

/// Speaks HTTP/1.1.
pub struct Client {
    address: SocketAddr,
    sender: Option<SendRequest<Body>>,
    /// How many connections it has opened.
    pub connections: usize,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, sender: None, connections: 0 }
    }

    pub async fn start(
        &mut self,
        mut request: Request<Body>,
    ) -> anyhow::Result<Response<Incoming>> {
        request.headers_mut().entry("host").or_insert(http::HeaderValue::from_static("app.test"));
        if let Some(sender) = &mut self.sender
            && sender.ready().await.is_ok()
        {
            match sender.try_send_request(request).await {
                Ok(response) => return Ok(response),
                Err(mut error) => {
                    request = error.take_message().ok_or_else(|| error.into_error())?
                }
            }
        }
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        self.connections += 1;
        Ok(self.sender.insert(sender).send_request(request).await?)
    }

    pub async fn try_send(&mut self, request: Request<Body>) -> anyhow::Result<Reply> {
        Ok(Reply::of(self.start(request).await?).await?)
    }

    pub async fn send(&mut self, request: http::request::Builder, body: impl Into<Bytes>) -> Reply {
        self.try_send(request.body(whole(body)).unwrap()).await.unwrap()
    }

    pub async fn get(&mut self, path: &str) -> Reply {
        self.send(request("GET", path), "").await
    }
}
