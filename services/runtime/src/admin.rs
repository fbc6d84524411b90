//! The admin port, and its client: JSON over TLS, behind a token.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::ServerName;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::Task;
use crate::config::{self, Configured};
use crate::{fingerprint, server, tls};

/// The certificate is pinned, so its name need not be the pod's.
const SERVER_NAME: &str = "admin.graff.internal";
const MAX_MESSAGE: usize = 16 << 20;
pub const CONFIG_PATH: &str = "/config";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("unusable admin credentials")]
    Credentials(#[from] tls::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error("{0}")]
    Refused(String),
    #[error("malformed admin message")]
    Json(#[from] serde_json::Error),
    #[error("no answer in time")]
    Timeout,
}

/// What the pods of one resource, and whoever manages them, know each other by.
#[derive(Clone)]
pub struct Credentials {
    certificate: String,
    key: String,
    token: String,
}

impl Credentials {
    const NAMES: [&str; 3] = ["tls.crt", "tls.key", "token"];

    pub fn generate() -> Self {
        let made = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])
            .expect("a fixed name and a fresh key make a certificate");
        Self {
            certificate: made.cert.pem(),
            key: made.signing_key.serialize_pem(),
            token: fingerprint::random_hex(32),
        }
    }

    /// The entries of a Secret, or the files of a folder.
    pub fn entries(&self) -> [(&'static str, &str); 3] {
        let [certificate, key, token] = Self::NAMES;
        [(certificate, &self.certificate), (key, &self.key), (token, &self.token)]
    }

    /// The reverse of [`Self::entries`].
    pub fn from_entries<E>(
        entry: impl FnMut(&'static str) -> Result<String, E>,
    ) -> Result<Self, E> {
        let [certificate, key, token] = Self::NAMES.map(entry);
        Ok(Self { certificate: certificate?, key: key?, token: token? })
    }

    pub fn read(folder: &Path) -> io::Result<Self> {
        Self::from_entries(|name| std::fs::read_to_string(folder.join(name)))
    }

    fn authorization(&self) -> String {
        format!("Bearer {}", self.token)
    }
}

/// The route that takes a pushed config.
pub fn config_route<S: Configured>(service: Arc<S>) -> Router {
    let configure = async move |json: Bytes| {
        let refused = |cause| (StatusCode::UNPROCESSABLE_ENTITY, cause);
        config::offer(&*service, &json).map(Json).map_err(refused)
    };
    Router::new().route(CONFIG_PATH, post(configure))
}

/// Serves `routes` to callers that hold `credentials`, until the future is dropped.
pub fn serve(
    listener: TcpListener,
    credentials: &Credentials,
    routes: Router,
) -> Result<Task, Error> {
    let settings = tls::server_config(&credentials.certificate, &credentials.key)?;
    let acceptor = TlsAcceptor::from(Arc::new(settings));
    let expected: Arc<str> = credentials.authorization().into();
    let guard = from_fn(move |request: Request, next: Next| {
        let given = request.headers().get(AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        let allowed = verify_slices_are_equal(given, expected.as_bytes()).is_ok();
        async move {
            if allowed {
                next.run(request).await
            } else {
                (StatusCode::UNAUTHORIZED, "wrong admin token").into_response()
            }
        }
    });
    let routes = routes.layer(DefaultBodyLimit::max(MAX_MESSAGE)).layer(guard);
    Ok(Box::pin(async move {
        loop {
            let (stream, _) = server::accept(&listener).await;
            let handshake = tokio::time::timeout(Duration::from_secs(10), acceptor.accept(stream));
            let service = TowerToHyperService::new(routes.clone());
            tokio::spawn(async move {
                if let Ok(Ok(stream)) = handshake.await {
                    let _caller_left = hyper::server::conn::http1::Builder::new()
                        .timer(TokioTimer::new())
                        .serve_connection(TokioIo::new(stream), service)
                        .await;
                }
            });
        }
    }))
}

/// One connection to an admin port. After an error, drop it.
pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    authorization: String,
}

impl Connection {
    pub async fn open(
        address: impl ToSocketAddrs,
        credentials: &Credentials,
    ) -> Result<Self, Error> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Self::over(stream, credentials).await
    }

    /// Speaks over a stream that already reaches the port, such as a port-forward.
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        credentials: &Credentials,
    ) -> Result<Self, Error> {
        let settings = tls::client_config(Some(&credentials.certificate))?;
        let name = ServerName::try_from(SERVER_NAME).expect("the name is a DNS name");
        let stream = TlsConnector::from(Arc::new(settings)).connect(name, stream).await?;
        let (sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(Self { sender, authorization: credentials.authorization() })
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub async fn call<T: DeserializeOwned>(
        &mut self,
        path: &str,
        message: &impl Serialize,
    ) -> Result<T, Error> {
        self.call_with(path, serde_json::to_vec(message)?).await
    }

    pub async fn call_with<T: DeserializeOwned>(
        &mut self,
        path: &str,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        Ok(serde_json::from_slice(&whole(self.send(path, body).await?).await?)?)
    }

    /// For an answer of any length and kind.
    pub async fn send(&mut self, path: &str, body: Vec<u8>) -> Result<Incoming, Error> {
        let request = http::Request::post(path)
            .header(HOST, SERVER_NAME)
            .header(AUTHORIZATION, &self.authorization)
            .header(CONTENT_TYPE, "application/json")
            .body(Full::from(body))
            .map_err(io::Error::other)?;
        self.sender.ready().await?;
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        if !head.status.is_success() {
            return Err(Error::Refused(String::from_utf8_lossy(&whole(body).await?).into_owned()));
        }
        Ok(body)
    }
}

async fn whole(body: Incoming) -> io::Result<Bytes> {
    Ok(Limited::new(body, MAX_MESSAGE).collect().await.map_err(io::Error::other)?.to_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn call(address: std::net::SocketAddr, credentials: &Credentials) -> Result<u8, Error> {
        Connection::open(address, credentials).await?.call("/echo", &7).await
    }

    #[tokio::test]
    async fn needs_the_token_and_pins_the_certificate() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let ours = Credentials::generate();
        let routes = Router::new().route("/echo", post(|n: Json<u8>| async move { n }));
        tokio::spawn(serve(listener, &ours, routes).unwrap());

        assert_eq!(call(address, &ours).await.unwrap(), 7);
        let wrong_token = Credentials { token: "guess".into(), ..ours.clone() };
        assert!(matches!(call(address, &wrong_token).await, Err(Error::Refused(_))));
        let other_certificate = Credentials { token: ours.token, ..Credentials::generate() };
        assert!(matches!(call(address, &other_certificate).await, Err(Error::Io(_))));
    }
}
