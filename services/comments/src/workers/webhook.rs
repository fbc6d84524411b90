//! A call to the site's own service, signed as Standard Webhooks has it.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use graff_runtime::trace::Span;
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;

pub struct Webhook {
    pub url: String,
    key: hmac::Key,
}

impl Webhook {
    /// A secret that starts with `whsec_` goes on in base64. Any other is the key itself.
    pub fn new(url: &str, secret: &str) -> Self {
        let decoded =
            secret.strip_prefix("whsec_").and_then(|rest| BASE64_STANDARD.decode(rest).ok());
        Self {
            url: url.into(),
            key: hmac::Key::new(hmac::HMAC_SHA256, &decoded.unwrap_or_else(|| secret.into())),
        }
    }

    /// `id` is the same each time that one message is tried.
    pub fn request(&self, http: &Client, id: &str, body: &Value) -> RequestBuilder {
        let (now, body) = (jiff::Timestamp::now().as_second(), body.to_string());
        let signature = hmac::sign(&self.key, format!("{id}.{now}.{body}").as_bytes());
        http.post(&self.url)
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)))
            .body(body)
    }
}

/// Whom a call goes to.
#[derive(Clone, Copy, PartialEq)]
pub enum Callee {
    Check,
    Relay,
    /// A third party, which learns nothing of the trace.
    PushService,
}

impl Callee {
    /// Sends `request` in a span of its own.
    pub async fn call(self, request: RequestBuilder) -> reqwest::Result<Response> {
        let (client, request) = request.build_split();
        let mut request = request?;
        let (name, host) = match self {
            Self::Check => ("check", request.url().host_str()),
            Self::Relay => ("relay", request.url().host_str()),
            // A user gave its URL.
            Self::PushService => ("push service", None),
        };
        let span = Span::current().client(request.method(), name, host);
        if self != Self::PushService {
            span.pass_on(request.headers_mut());
        }
        let answer = client.execute(request).await;
        span.answered(answer.as_ref().ok().map(Response::status));
        answer
    }
}
