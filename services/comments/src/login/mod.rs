//! Who a request is from: by a token that the site signed, or one from its OpenID provider.

mod oidc;

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
pub use oidc::Provider;
use serde_json::{Value, json};

use crate::problem::{Outcome, Problem};

/// In bytes, as OpenID Connect has it.
const MAX_USER_ID: usize = 255;
const MAX_NAME: usize = 100;
const MODERATOR: &str = "moderator";
/// Between the issuer's clock and ours, in seconds.
const SKEW: u64 = 3;

#[derive(Clone, Debug)]
pub struct Caller {
    pub id: String,
    pub name: Option<String>,
    pub is_moderator: bool,
    /// Seconds since 1970.
    pub expiry: u64,
}

pub enum Login {
    Signed(DecodingKey),
    Oidc(Box<Provider>),
}

/// How sure it is that a token has not been revoked.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Good,
    /// The provider could not be asked.
    Unknown,
}

pub fn is_user_id(id: &str) -> bool {
    (1..=MAX_USER_ID).contains(&id.len()) && !id.contains(char::is_control)
}

/// A name as it is shown: on one line, and without marks that would turn the text after it around.
pub fn tidy_name(name: &str) -> Option<String> {
    let is_shown = |it: &char| {
        !it.is_control() && !matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    Some(name.trim().chars().filter(is_shown).take(MAX_NAME).collect())
        .filter(|name: &String| !name.is_empty())
}

/// A token for [`Login::Signed`].
pub fn sign(
    secret: &str,
    id: &str,
    name: &str,
    is_moderator: bool,
    lifetime: Duration,
) -> jsonwebtoken::errors::Result<String> {
    let (roles, expiry) = (
        Vec::from_iter(is_moderator.then_some(MODERATOR)),
        jsonwebtoken::get_current_timestamp() + lifetime.as_secs(),
    );
    let claims = json!({"sub": id, "name": name, "roles": roles, "exp": expiry});
    jsonwebtoken::encode(
        &Header::default(),
        &claims,
        &EncodingKey::from_secret(secret.trim().as_bytes())?,
    )
}

/// Whom a token names, unchecked.
pub fn claimed_user(token: &str) -> Option<String> {
    subject(&jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?)
}

/// Many sites number their users.
fn subject(claims: &Value) -> Option<String> {
    let id = claims["sub"]
        .as_str()
        .map(Into::into)
        .or_else(|| claims["sub"].as_u64().map(|number| number.to_string()));
    id.filter(|id| is_user_id(id))
}

fn validation(algorithm: Algorithm) -> Validation {
    Validation { leeway: SKEW, validate_nbf: true, ..Validation::new(algorithm) }
}

fn refusal(error: jsonwebtoken::errors::Error) -> Problem {
    Problem::unauthorized(match error.kind() {
        ErrorKind::ExpiredSignature => "the token has expired".into(),
        ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
        ErrorKind::InvalidSignature => "the token's signature is wrong".into(),
        ErrorKind::InvalidAlgorithm => {
            "the token is signed by an algorithm that is not accepted".into()
        }
        ErrorKind::InvalidIssuer => "the token is from another issuer".into(),
        ErrorKind::InvalidAudience => "the token is for another audience".into(),
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            format!("the token needs a valid {claim}")
        }
        _ => "the token is no signed JWT".into(),
    })
}

/// `path` is a claim's name, or names with dots between them.
fn caller(claims: &Value, path: &str, role: &str) -> Outcome<Caller> {
    let id = subject(claims).ok_or_else(|| {
        Problem::unauthorized(format!("the token needs a sub of 1 to {MAX_USER_ID} bytes"))
    })?;
    let roles = claims
        .get(path)
        .unwrap_or_else(|| path.split('.').fold(claims, |inner, name| &inner[name]));
    Ok(Caller {
        id,
        name: ["name", "nickname", "preferred_username"]
            .iter()
            .find_map(|claim| tidy_name(claims[claim].as_str()?)),
        is_moderator: roles == role
            || roles.as_array().is_some_and(|roles| roles.iter().any(|it| it == role)),
        expiry: claims["exp"].as_f64().unwrap_or_default() as u64,
    })
}

impl Login {
    /// By the token's signature and claims alone.
    pub async fn check(&self, token: &str) -> Outcome<Caller> {
        match self {
            Self::Oidc(provider) => Box::pin(provider.check(token)).await,
            Self::Signed(key) => {
                let validation = Validation { validate_aud: false, ..validation(Algorithm::HS256) };
                caller(
                    &jsonwebtoken::decode(token, key, &validation).map_err(refusal)?.claims,
                    "roles",
                    MODERATOR,
                )
            }
        }
    }

    /// Asks the provider, where there is one to ask.
    pub async fn standing(&self, token: &str) -> Outcome<Standing> {
        match self {
            Self::Oidc(provider) => provider.introspect(token).await,
            Self::Signed(_) => Ok(Standing::Good),
        }
    }

    pub fn provider(&self) -> Option<&Provider> {
        if let Self::Oidc(provider) = self { Some(provider) } else { None }
    }
}
