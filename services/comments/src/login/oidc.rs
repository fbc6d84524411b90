//! An OpenID provider: its discovery document, its keys, and introspection behind a breaker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use graff_runtime::breaker::{Breaker, Permit};
use graff_runtime::fingerprint::fingerprint;
use graff_runtime::{causes, clock};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Caller, Standing, caller, refusal, validation};
use crate::config::Oidc;
use crate::problem::{Outcome, Problem};
use crate::store::{Error, Store};

const PATIENCE: Duration = Duration::from_secs(2);
/// A key that the provider has withdrawn is trusted for no longer than this.
const REFRESH: Duration = Duration::from_secs(20);
/// Tokens that name unknown keys make the provider be asked no more often than this.
const REST: Duration = Duration::from_secs(1);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Discovery {
    issuer: String,
    jwks_uri: String,
    introspection_endpoint: Option<String>,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
}

/// The provider's two public documents. They are stored, so this only gains fields.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub discovery: Discovery,
    set: Value,
}

pub struct Known {
    pub published: Published,
    keys: Vec<(Option<String>, DecodingKey)>,
}

impl Known {
    fn of(published: Published) -> Arc<Self> {
        let key = |jwk: &Value| {
            let jwk = Jwk::deserialize(jwk)
                .ok()
                .filter(|it| it.common.public_key_use != Some(PublicKeyUse::Encryption))?;
            let key = DecodingKey::from_jwk(&jwk)
                .ok()
                .filter(|key| key.family() != AlgorithmFamily::Hmac)?;
            Some((jwk.common.key_id, key))
        };
        let keys = published.set["keys"].as_array().into_iter().flatten().filter_map(key).collect();
        Arc::new(Self { published, keys })
    }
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

    /// Why it can't check any token yet.
    pub fn lack(&self) -> Option<String> {
        self.known.load().is_none().then(|| self.trouble().unwrap_or_default())
    }

    pub async fn follow(&self, store: &Store) {
        let mut stored = None;
        loop {
            self.refresh(Instant::now()).await;
            let _next_round_tries_again = self.keep(store, &mut stored).await;
            tokio::time::sleep(if self.trouble().is_some() { REST } else { REFRESH }).await;
        }
    }

    /// Stores new keys, or takes the stored ones if the provider has given none: a pod may start while that is down.
    async fn keep(&self, store: &Store, stored: &mut Option<Arc<Known>>) -> Result<(), Error> {
        let memo = format!("keys {}", fingerprint(&self.config.issuer));
        match self.known.load_full() {
            None => {
                *stored = store.recall::<Option<Published>>(&memo).await?.map(Known::of);
                self.known.store(stored.clone());
            }
            Some(known) if stored.as_ref().is_none_or(|it| it.published != known.published) => {
                store.remember(&memo, &known.published).await?;
                *stored = Some(known);
            }
            Some(_) => {}
        }
        Ok(())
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
        self.known.store(Some(Known::of(Published { discovery, set })));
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
        validation.set_issuer(&[&known.published.discovery.issuer]);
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
            .and_then(|known| known.published.discovery.introspection_endpoint.clone());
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
