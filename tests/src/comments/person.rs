//! One client of the comments API.

use std::net::SocketAddr;
use std::time::Duration;

use http::HeaderMap;
use serde_json::{Value, json};

use super::SECRET;

/// Signed here, and not by the code under test. `claims` are merged into those of a good one.
pub fn token(claims: Value) -> String {
    let claims = crate::merged(json!({"exp": jiff::Timestamp::now().as_second() + 3600}), claims);
    jsonwebtoken::encode(
        &Default::default(),
        &claims,
        &jsonwebtoken::EncodingKey::from_secret(SECRET.as_bytes()).unwrap(),
    )
    .unwrap()
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if it is no JSON.
    pub json: Value,
}

impl Answer {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.json);
        self.json
    }

    /// Of what was created.
    #[track_caller]
    pub fn id(self) -> String {
        self.expect(201)["id"].as_str().unwrap().into()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

#[derive(Clone)]
pub struct Person {
    pub address: SocketAddr,
    pub token: Option<String>,
    pub headers: Vec<(&'static str, String)>,
    pub http: reqwest::Client,
}

impl Person {
    /// One whose name starts with `mod` is a moderator.
    pub fn at(address: SocketAddr, name: &str) -> Self {
        let token = Some(token(
            json!({"sub": name, "name": name.to_uppercase(), "roles": name.starts_with("mod").then_some(["moderator"])}),
        ));
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { address, token, headers: Vec::new(), http }
    }

    pub fn with(&self, header: &'static str, value: impl ToString) -> Self {
        Self {
            headers: [&self.headers[..], &[(header, value.to_string())]].concat(),
            ..self.clone()
        }
    }

    pub fn signed(&self, token: impl ToString) -> Self {
        Self { token: Some(token.to_string()), ..self.clone() }
    }

    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        let request = self
            .http
            .request(method.parse().unwrap(), format!("http://{}/api/v1{path}", self.address));
        let request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    /// A null `body` is left out, and a string is sent as it is.
    pub async fn try_call(&self, method: &str, path: &str, body: Value) -> reqwest::Result<Answer> {
        let request = match (self.request(method, path).timeout(Duration::from_secs(30)), body) {
            (request, Value::Null) => request,
            (request, Value::String(raw)) => request.body(raw),
            (request, body) => request.json(&body),
        };
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Answer {
            status,
            headers,
            json: serde_json::from_slice(&response.bytes().await?).unwrap_or_default(),
        })
    }

    pub async fn call(&self, method: &str, path: &str, body: Value) -> Answer {
        self.try_call(method, path, body).await.unwrap()
    }

    pub async fn send(&self, method: &str, path: &str) -> Answer {
        self.call(method, path, Value::Null).await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send("GET", path).await.expect(200)
    }

    /// The items of all pages.
    pub async fn all(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self
                .get(&format!(
                    "{path}{}limit=100{cursor}",
                    if path.contains('?') { '&' } else { '?' }
                ))
                .await;
            items.extend_from_slice(page["items"].as_array().unwrap());
            let Some(next) = page["next_cursor"].as_str() else { return items };
            cursor = format!("&cursor={next}");
        }
    }

    pub async fn open(&self) -> String {
        self.call("POST", "/discussions", json!({"title": "A story", "content": "Its text"}))
            .await
            .id()
    }

    pub async fn write(&self, path: &str, content: &str) -> Answer {
        self.call("POST", path, json!({"content": content})).await
    }

    pub async fn comment(&self, discussion: &str, content: &str) -> String {
        self.write(&format!("/discussions/{discussion}/comments"), content).await.id()
    }

    pub async fn reply(&self, comment: &str, content: &str) -> String {
        self.write(&format!("/comments/{comment}/replies"), content).await.id()
    }

    pub async fn edit(&self, comment: &str, content: &str) -> Answer {
        self.call("PATCH", &format!("/comments/{comment}"), json!({"content": content})).await
    }

    pub async fn follow(&self, discussion: &str) {
        self.send("POST", &format!("/discussions/{discussion}/follow")).await.expect(204);
    }

    /// Waits for `count` notifications, and gives all that there then are.
    pub async fn notified(&self, count: usize) -> Vec<Value> {
        let all = async || Value::from(self.all("/user/notifications").await);
        let all = crate::wait::until("notifications", 90, all, |all| {
            all.as_array().unwrap().len() >= count
        })
        .await;
        all.as_array().unwrap().clone()
    }

    pub async fn try_stream(&self, path: &str, last_id: Option<String>) -> reqwest::Result<Stream> {
        let request = last_id
            .iter()
            .fold(self.request("GET", path), |request, id| request.header("last-event-id", id));
        Ok(Stream {
            response: request.send().await?.error_for_status()?,
            text: String::new(),
            last_id,
        })
    }

    pub async fn notifications(&self) -> Stream {
        self.try_stream("/user/notifications/stream", None).await.unwrap()
    }
}

/// Server-sent events, read as a browser does.
pub struct Stream {
    pub response: reqwest::Response,
    text: String,
    pub last_id: Option<String>,
}

impl Stream {
    /// None once it has ended.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            while let Some((block, rest)) = self.text.split_once("\n\n") {
                let field =
                    |name| block.lines().find_map(|line| line.strip_prefix(name)).map(String::from);
                let (id, data) = (field("id: "), field("data: "));
                (self.last_id, self.text) = (id.or(self.last_id.take()), rest.into());
                if let Some(data) = data {
                    return Some(serde_json::from_str(&data).unwrap());
                }
            }
            self.text.push_str(&String::from_utf8_lossy(&self.response.chunk().await.ok()??));
        }
    }

    /// None also if there is none within `seconds`.
    pub async fn within(&mut self, seconds: f64) -> Option<Value> {
        tokio::time::timeout(Duration::from_secs_f64(seconds), self.next()).await.ok()?
    }
}
