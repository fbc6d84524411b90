//! What handlers take from a request. Each refusal names its field.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use graff_messaging::Context;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::Peer;
use crate::Site;
use crate::change::Change;
use crate::login::{Caller, Standing};
use crate::problem::{Outcome, Problem};
use crate::store::Receipt;

const MAX_BODY: usize = 512 << 10;
const BODY_TIME: Duration = Duration::from_secs(30);
const MAX_IDEMPOTENCY_KEY: usize = 255;
/// In characters.
pub const MAX_CONTENT: usize = 30_000;
pub const MAX_NOTE: usize = 1000;

/// PostgreSQL can't store a NUL.
pub fn check_text(field: &str, text: &str, most: usize) -> Outcome<()> {
    match text {
        _ if text.chars().count() > most => {
            Err(Problem::invalid(field, format!("it may have {most} characters")))
        }
        _ if text.contains('\0') => Err(Problem::invalid(field, "it may not hold U+0000")),
        _ => Ok(()),
    }
}

pub fn require_text(field: &str, text: &str, most: usize) -> Outcome<()> {
    if text.bytes().all(|byte| byte <= b' ') {
        Err(Problem::invalid(field, "it is empty"))
    } else {
        check_text(field, text, most)
    }
}

fn at_fault<E: std::fmt::Display>(whole: &str, error: serde_path_to_error::Error<E>) -> Problem {
    let (path, cause) = (error.path().to_string(), error.inner().to_string());
    let named = ["missing field `", "duplicate field `"]
        .iter()
        .find_map(|start| cause.strip_prefix(start)?.split('`').next());
    let field = match (&*path, named) {
        (".", named) => named.unwrap_or(whole).into(),
        (_, Some(named)) => format!("{path}.{named}"),
        (_, None) => path,
    };
    Problem::invalid(&field, &cause)
}

/// A JSON object.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Outcome<Self> {
        let bytes =
            tokio::time::timeout(BODY_TIME, axum::body::to_bytes(request.into_body(), MAX_BODY))
                .await;
        let unread = || {
            Problem::invalid(
                "body",
                format!("it may have {MAX_BODY} bytes, and take {BODY_TIME:?}"),
            )
        };
        let bytes = bytes.ok().and_then(Result::ok).ok_or_else(unread)?;
        let object: serde_json::Map<_, _> = serde_json::from_slice(&bytes)
            .map_err(|error| Problem::invalid("body", format!("it is no JSON object: {error}")))?;
        serde_path_to_error::deserialize(object).map(Self).map_err(|error| at_fault("body", error))
    }
}

pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Outcome<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| at_fault("query", error))
    }
}

/// The path's one parameter.
pub struct Id<T = Uuid>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Id<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Outcome<Self> {
        Path::from_request_parts(parts, state)
            .await
            .map(|Path(id)| Self(id))
            .map_err(|_| Problem::missing("id"))
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A caller whose token is good by its signature. If the request writes, it has been counted.
pub struct Signed {
    pub site: Arc<Site>,
    pub caller: Caller,
    pub headers: HeaderMap,
}

impl FromRequestParts<Arc<Site>> for Signed {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Outcome<Self> {
        let token = bearer(&parts.headers)
            .ok_or_else(|| Problem::unauthorized("this takes Authorization: Bearer"))?;
        let caller = site.login.check(token).await?;
        if !parts.method.is_safe() && site.settings().read_only {
            return Err(Problem::forbidden("the site is read-only for now"));
        }
        // A moderator who clears a flood is not slowed down.
        let is_moderating = caller.is_moderator
            && (parts.method == "DELETE" || parts.uri.path().contains("/moderation/"));
        if !parts.method.is_safe() && parts.method != "DELETE" && !is_moderating {
            site.store.gate.has_room()?;
        }
        if let Some(Peer(peer)) =
            parts.extensions.get().filter(|_| !parts.method.is_safe() && !is_moderating)
        {
            let address = graff_runtime::client::address(
                *peer,
                &parts.headers,
                &site.settings().trusted_proxies,
            );
            site.count_write(&caller.id, address).await?;
        }
        Ok(Self { site: site.clone(), caller, headers: std::mem::take(&mut parts.headers) })
    }
}

impl Signed {
    /// Opens the flow `name`.
    pub fn context(&self, name: &str) -> Context {
        Context::flow(name).for_user(&self.caller.id)
    }

    pub async fn change(&self, name: &str) -> Outcome<Change<'_>> {
        self.site.change(self.context(name)).await
    }

    /// Before what can't be undone: whether the token has been revoked.
    pub async fn standing(&self) -> Outcome<Standing> {
        self.site.login.standing(bearer(&self.headers).unwrap_or_default()).await
    }

    /// Refuses all but a moderator who is known to be one still.
    pub fn moderates(&self, standing: Standing, refusal: &str) -> Outcome<()> {
        if self.caller.is_moderator { standing.known() } else { Err(Problem::forbidden(refusal)) }
    }

    /// If it has an `Idempotency-Key`. `parts` make up the request.
    pub fn receipt(&self, parts: &[&[u8]]) -> Outcome<Option<Receipt>> {
        match self.headers.get("idempotency-key").filter(|key| !key.is_empty()) {
            Some(key) if key.len() > MAX_IDEMPOTENCY_KEY => Err(Problem::invalid(
                "Idempotency-Key",
                format!("it may have {MAX_IDEMPOTENCY_KEY} bytes"),
            )),
            key => Ok(key.map(|key| Receipt::new(&self.caller.id, key.as_bytes(), parts))),
        }
    }
}

impl Standing {
    pub fn known(self) -> Outcome<()> {
        let unknown = || {
            Problem::unavailable(
                "the identity provider can't confirm the token, which this action takes",
            )
        };
        (self == Self::Good).then_some(()).ok_or_else(unknown)
    }
}

pub struct Moderator(pub Signed);

impl FromRequestParts<Arc<Site>> for Moderator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Outcome<Self> {
        let signed = Signed::from_request_parts(parts, site).await?;
        signed.moderates(signed.standing().await?, "this is for moderators").map(|()| Self(signed))
    }
}
