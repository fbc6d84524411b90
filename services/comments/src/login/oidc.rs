//! An OpenID provider: its discovery document, its keys, and introspection behind a breaker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use graff_runtime::breaker::{Breaker, Permit};
use graff_runtime::{causes, clock};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Caller, Standing, caller, refusal, validation};
use crate::config::Oidc;
use crate::problem::{Outcome, Problem};

const PATIENCE: Duration = Duration::from_secs(2);
/// A key that the provider has withdrawn is trusted for no longer than this.
const REFRESH: Duration = Duration::from_secs(20);
/// Tokens that name unknown keys make the provider be asked no more often than this.
const REST: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
pub struct Discovery {
    issuer: String,
    jwks_uri: String,
    introspection_endpoint: Option<String>,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
}

pub struct Known {
    pub discovery: Discovery,
    keys: Vec<(Option<String>, DecodingKey)>,
}

pub struct Provider {
    pub config: Oidc,
    /// The id and the secret that introspection takes.
    client: Option<(String, String)>,
    http: reqwest::Client,
    /// The last that was read. It holds while the provider is down.
    pub known: ArcSwapOption<Known>,
    /// When it was last asked for.
    asked: tokio::sync::Mutex<Option<Instant>>,
    trouble: parking_lot::Mutex<Option<String>>,
    breaker: Breaker,
}

async fn json<T: DeserializeOwned>(
    what: &str,
    request: reqwest::RequestBuilder,
) -> Result<T, String> {
    let answer = async { request.timeout(PATIENCE).send().await?.error_for_status()?.json().await };
    answer.await.map_err(|error| format!("{what}: {}", causes(&error)))
}

impl Provider {
    pub fn new(config: Oidc, client: Option<(String, String)>, http: reqwest::Client) -> Self {
        let trouble = Some("it has not been asked yet".into()).into();
        Self {
            config,
            client,
            http,
            known: None.into(),
            asked: None.into(),
            trouble,
            breaker: Breaker::default(),
        }
    }

    /// What went wrong when it was last asked for its keys.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    pub async fn follow(&self) {
        loop {
            self.refresh(Instant::now()).await;
            tokio::time::sleep(if self.trouble().is_some() { REST } else { REFRESH }).await;
        }
    }

    /// Returns once the provider has been asked after `since`.
    async fn refresh(&self, since: Instant) {
        let mut asked = self.asked.lock().await;
        if asked.is_some_and(|at| at > since) {
            return;
        }
        tokio::time::sleep(asked.map_or(Duration::ZERO, |at| REST.saturating_sub(at.elapsed())))
            .await;
        *asked = Some(Instant::now());
        let trouble = self.read().await.err();
        if std::mem::replace(&mut *self.trouble.lock(), trouble.clone()) != trouble {
            trouble.inspect(|error| {
                tracing::warn!(error, "the identity provider can't be used as it should")
            });
        }
    }

    async fn read(&self) -> Result<(), String> {
        let url = format!(
            "{}/.well-known/openid-configuration",
            self.config.issuer.trim_end_matches('/')
        );
        let discovery: Discovery = json("discovery", self.http.get(url)).await?;
        if discovery.issuer.trim_end_matches('/') != self.config.issuer.trim_end_matches('/') {
            return Err(format!(
                "it calls itself {}, which is not spec.auth.oidc.issuer",
                discovery.issuer
            ));
        }
        let set: Value = json("its keys", self.http.get(&discovery.jwks_uri)).await?;
        let key = |jwk: &Value| {
            let jwk = Jwk::deserialize(jwk)
                .ok()
                .filter(|it| it.common.public_key_use != Some(PublicKeyUse::Encryption))?;
            let key = DecodingKey::from_jwk(&jwk)
                .ok()
                .filter(|key| key.family() != AlgorithmFamily::Hmac)?;
            Some((jwk.common.key_id, key))
        };
        let keys = set["keys"].as_array().into_iter().flatten().filter_map(key).collect();
        self.known.store(Some(Arc::new(Known { discovery, keys })));
        // Shows wrong credentials before a moderator needs them.
        self.is_active("none").await.map(drop)
    }

    pub async fn check(&self, token: &str) -> Outcome<Caller> {
        let (header, arrival) =
            (jsonwebtoken::decode_header(token).map_err(refusal)?, Instant::now());
        let find = || {
            let known = self.known.load_full()?;
            let place =
                known.keys.iter().position(|(id, _)| *id == header.kid || header.kid.is_none())?;
            Some((known, place))
        };
        if find().is_none()
            && header.alg.family() != AlgorithmFamily::Hmac
            && self.trouble().is_none()
        {
            self.refresh(arrival).await;
        }
        let Some((known, place)) = find() else {
            return Err(match self.trouble() {
                Some(_) => {
                    Problem::unavailable("the identity provider can't be asked for the token's key")
                }
                None => Problem::unauthorized(
                    "the token is signed by a key that the issuer does not have",
                ),
            });
        };
        let (key, mut validation) = (&known.keys[place].1, validation(header.alg));
        if key.family() != header.alg.family() {
            return Err(refusal(jsonwebtoken::errors::ErrorKind::InvalidAlgorithm.into()));
        }
        validation.set_issuer(&[&known.discovery.issuer]);
        validation.set_audience(&[&self.config.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        let claims = jsonwebtoken::decode(token, key, &validation).map_err(refusal)?.claims;
        caller(&claims, &self.config.roles_claim, &self.config.moderator_role)
    }

    /// True where no introspection is set up.
    async fn is_active(&self, token: &str) -> Result<bool, String> {
        let Some((id, secret)) = &self.client else { return Ok(true) };
        let url = self
            .known
            .load()
            .as_ref()
            .and_then(|known| known.discovery.introspection_endpoint.clone());
        let encoded =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let request = self
            .http
            .post(url.ok_or("it has no introspection endpoint")?)
            .basic_auth(encoded(id), Some(encoded(secret)));
        let request = request
            .header("content-type", "application/x-www-form-urlencoded")
            .body(format!("token={}", encoded(token)));
        json::<Value>("introspection", request).await?["active"]
            .as_bool()
            .ok_or("introspection: the answer has no `active`".into())
    }

    pub async fn introspect(&self, token: &str) -> Outcome<Standing> {
        if self.breaker.permit(clock::now()) == Permit::Open {
            return Ok(Standing::Unknown);
        }
        let Ok(is_active) = self.is_active(token).await else {
            self.breaker.failed(clock::now());
            return Ok(Standing::Unknown);
        };
        self.breaker.succeeded();
        is_active
            .then_some(Standing::Good)
            .ok_or_else(|| Problem::unauthorized("the token has been revoked"))
    }
}
