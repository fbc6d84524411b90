//! A site's own service, or a push service, that notes what it is sent.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// Its JSON, once its signature has been checked as Standard Webhooks says.
    pub fn verified(&self, key: &[u8]) -> Value {
        let signed = [
            self.header("webhook-id").as_bytes(),
            self.header("webhook-timestamp").as_bytes(),
            &self.body,
        ]
        .join(&b'.');
        let signature = BASE64_STANDARD
            .decode(self.header("webhook-signature").strip_prefix("v1,").unwrap())
            .unwrap();
        aws_lc_rs::hmac::verify(
            &aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, key),
            &signed,
            &signature,
        )
        .unwrap();
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Receiver {
    pub address: SocketAddr,
    /// Its certificate, if it speaks TLS.
    pub pem: String,
    calls: Arc<Mutex<Vec<Call>>>,
    _task: AbortOnDropHandle<()>,
}

impl Receiver {
    /// `answer` gives a status and a body, or None for a call that is never answered.
    pub async fn start(
        host: IpAddr,
        tls: bool,
        answer: impl Fn(&Call) -> Option<(u16, String)> + Clone + Send + Sync + 'static,
    ) -> Self {
        let (listener, calls) =
            (TcpListener::bind((host, 0)).await.unwrap(), Arc::new(Mutex::new(Vec::new())));
        let made = rcgen::generate_simple_self_signed([host.to_string()]).unwrap();
        let settings =
            graff_runtime::tls::server_config(&made.cert.pem(), &made.signing_key.serialize_pem())
                .unwrap();
        let (address, acceptor, noted) = (
            listener.local_addr().unwrap(),
            tokio_rustls::TlsAcceptor::from(Arc::new(settings)),
            calls.clone(),
        );
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (answer, noted, (head, body)) =
                (answer.clone(), noted.clone(), request.into_parts());
            async move {
                let call = Call {
                    path: head.uri.path().into(),
                    headers: head.headers,
                    body: body.collect().await?.to_bytes(),
                };
                noted.lock().push(call.clone());
                let Some((status, body)) = answer(&call) else {
                    return std::future::pending().await;
                };
                hyper::Result::Ok(
                    Response::builder().status(status).body(Full::<Bytes>::from(body)).unwrap(),
                )
            }
        });
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, service) = (acceptor.clone(), service.clone());
                tokio::spawn(async move {
                    let stream = if tls {
                        Either::Left(acceptor.accept(stream).await.ok()?)
                    } else {
                        Either::Right(stream)
                    };
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service)
                        .await
                        .ok()
                });
            }
        });
        Self { address, pem: made.cert.pem(), calls, _task: AbortOnDropHandle::new(task) }
    }

    pub fn calls(&self, path: &str) -> Vec<Call> {
        self.calls.lock().iter().filter(|call| call.path == path).cloned().collect()
    }

    pub async fn until(&self, path: &str, count: usize, seconds: u64) -> Vec<Call> {
        crate::wait::until(path, seconds, async || self.calls(path).len(), |seen| *seen >= count)
            .await;
        self.calls(path)
    }
}
