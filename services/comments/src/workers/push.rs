//! Sends a notification to one device: by Web Push, or through the site's relay for apps.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use graff_messaging::{Failure, Handle, Work};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use utoipa::ToSchema;
use uuid::Uuid;
use web_push_native::WebPushBuilder;
use web_push_native::p256::PublicKey;

use super::webhook::Callee;
use crate::Site;
use crate::config::Wiring;
use crate::messages::Deliver;
use crate::problem::{Outcome, Problem};
use crate::store::{Device, Error, Memo, Notification, Store, derived_id};
use crate::time::Time;
use crate::views::NotificationView;

/// Calls at once: in all, to one host, and for one user. A slow target fills only its own share.
pub const AT_ONCE: u32 = 256;
const SHARES: [u32; 2] = [64, 4];
const PATIENCE: Duration = Duration::from_secs(10);
/// An older notification is no news.
const LIFETIME: Duration = Duration::from_hours(12);
const MAX_TARGET: usize = 2048;
/// Those of Chrome, Firefox, Safari and Edge.
const HOSTS: [&str; 5] = [
    "fcm.googleapis.com",
    "jmt17.google.com",
    "*.push.services.mozilla.com",
    "*.push.apple.com",
    "*.notify.windows.com",
];

/// `endpoint` and `keys`, or else `token`.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(as = NewDevice)]
pub struct Target {
    /// An HTTPS URL of a known push service.
    pub endpoint: Option<String>,
    keys: Option<Keys>,
    pub token: Option<String>,
    /// Such as ios or android, for the relay.
    pub platform: Option<String>,
}

/// In base64url.
#[derive(Serialize, Deserialize, ToSchema)]
struct Keys {
    p256dh: String,
    auth: String,
}

impl Target {
    /// Gives the device's id.
    pub fn check(&self, wiring: &Wiring) -> Outcome<Uuid> {
        for (field, text) in
            [("endpoint", &self.endpoint), ("token", &self.token), ("platform", &self.platform)]
        {
            if text.as_ref().is_some_and(|it| it.is_empty() || it.len() > MAX_TARGET) {
                return Err(Problem::invalid(
                    field,
                    format!("it must have 1 to {MAX_TARGET} bytes"),
                ));
            }
        }
        let name = match (&self.endpoint, &self.token) {
            (Some(endpoint), None) => self.subscription(wiring).map(|_| endpoint)?,
            (None, Some(token)) if self.keys.is_none() => token,
            _ => {
                return Err(Problem::invalid(
                    "endpoint",
                    "give either endpoint and keys, or token",
                ));
            }
        };
        Ok(derived_id(&[name.as_bytes()]))
    }

    /// Users give the URL, so it may lead only to a push service.
    fn subscription(&self, wiring: &Wiring) -> Outcome<(Url, WebPushBuilder)> {
        let is_known = |url: &Url| {
            let host = &url[url::Position::BeforeUsername..url::Position::AfterPort];
            let fits = |known: &str| {
                known
                    .strip_prefix('*')
                    .map_or(known == host, |end| host.ends_with(end) && !host.contains('@'))
            };
            url.scheme() == "https"
                && HOSTS.into_iter().chain(wiring.push_hosts.iter().map(String::as_str)).any(fits)
        };
        let url = self.endpoint.as_ref().and_then(|it| it.parse().ok()).filter(is_known);
        let (uri, url) =
            (url.and_then(|url| Some((url.as_str().parse().ok()?, url)))).ok_or_else(|| {
                Problem::invalid("endpoint", "it must be an HTTPS URL of a known push service")
            })?;
        let keys = self
            .keys
            .as_ref()
            .ok_or_else(|| Problem::invalid("keys", "it is required with an endpoint"))?;
        let [public, auth] = [&keys.p256dh, &keys.auth]
            .map(|it| BASE64.decode(it.trim_end_matches('=')).unwrap_or_default());
        let public = PublicKey::from_sec1_bytes(&public)
            .map_err(|_| Problem::invalid("keys.p256dh", "it is no P-256 key in base64url"))?;
        let auth: [u8; 16] = auth
            .try_into()
            .map_err(|_| Problem::invalid("keys.auth", "it must be 16 bytes in base64url"))?;
        Ok((url, WebPushBuilder::new(uri, public, auth.into()).with_valid_duration(LIFETIME)))
    }
}

/// The site's key for Web Push. It is made on first use and kept in the store, since subscriptions depend on it.
pub struct Vapid {
    pub public: String,
    private: EncodingKey,
}

impl Vapid {
    pub async fn of(store: &Store) -> Result<Self, Error> {
        let curve = &ECDSA_P256_SHA256_FIXED_SIGNING;
        let make = || {
            BASE64.encode(
                EcdsaKeyPair::generate(curve)
                    .and_then(|it| it.to_pkcs8v1())
                    .expect("a key can be made"),
            )
        };
        let der = BASE64.decode(store.memo_or(Memo::PUSH_KEY, make).await?).unwrap_or_default();
        let pair = EcdsaKeyPair::from_pkcs8(curve, &der).map_err(|_| Error::Damaged("push key"))?;
        Ok(Self {
            public: BASE64.encode(pair.public_key()),
            private: EncodingKey::from_ec_der(&der),
        })
    }

    fn authorization(
        &self,
        url: &Url,
        contact: Option<String>,
    ) -> jsonwebtoken::errors::Result<String> {
        let expiry = jsonwebtoken::get_current_timestamp() + LIFETIME.as_secs();
        let mut claims = json!({"aud": url.origin().ascii_serialization(), "exp": expiry});
        contact.into_iter().for_each(|contact| claims["sub"] = contact.into());
        Ok(format!(
            "vapid t={}, k={}",
            jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &self.private)?,
            self.public
        ))
    }
}

pub struct Push {
    site: Arc<Site>,
    /// Calls under way, by the place of their share and its name.
    calls: Mutex<HashMap<(usize, String), u32>>,
}

struct Turn<'a>(&'a Push, [(usize, String); 2]);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut calls = self.0.calls.lock();
        self.1
            .iter()
            .for_each(|share| calls.get_mut(share).into_iter().for_each(|count| *count -= 1));
        calls.retain(|_, count| *count > 0);
    }
}

impl Push {
    pub fn new(site: &Arc<Site>) -> Self {
        Self { site: site.clone(), calls: Mutex::default() }
    }

    fn turn(&self, host: &str, user: &str) -> Option<Turn<'_>> {
        let (shares, mut calls) = ([(0, host.to_owned()), (1, user.to_owned())], self.calls.lock());
        shares.iter().all(|share| calls.get(share) < Some(&SHARES[share.0])).then_some(())?;
        shares.iter().for_each(|share| *calls.entry(share.clone()).or_default() += 1);
        Some(Turn(self, shares))
    }

    /// The text is read now, so that none goes out that has been removed meanwhile.
    async fn read(&self, job: &Deliver) -> Result<Option<(Device, NotificationView, Time)>, Error> {
        let mut session = self.site.store.read().await?;
        let Some(letter) = session.one::<Notification>(job.id).await? else { return Ok(None) };
        let (device, time) = (
            session.one::<Device>(job.device).await?.filter(|it| it.user_id == letter.user_id),
            letter.creation_date,
        );
        let view = NotificationView::all(&mut session, vec![letter]).await?.pop();
        Ok(device
            .zip(view)
            .map(|(device, view)| (device, view, time))
            .filter(|_| time > Time::ago(LIFETIME)))
    }

    /// Gives the device if it is gone.
    async fn send(&self, job: &Deliver) -> Result<Option<Device>, Failure> {
        let (site, Some((device, view, time))) = (&self.site, self.read(job).await?) else {
            return Ok(None);
        };
        let waited = Duration::from_micros((Time::now().0 - time.0).max(0) as u64);
        let later = Failure::Later((waited / 4).max(Duration::from_millis(100)));
        if view.is_held {
            return Err(later);
        }
        let target: Target = serde_json::from_str(&device.target)?;
        let (host, request) = match (&target.token, &site.relay) {
            (Some(_), None) => return Ok(None),
            (Some(token), Some(relay)) => {
                let about = json!({"id": device.id, "user_id": device.user_id, "token": token, "platform": target.platform});
                let body = json!({"type": "notification", "device": about, "notification": view});
                (
                    relay.url.clone(),
                    relay.request(&site.http, &format!("{}-{}", job.id, device.id), &body),
                )
            }
            (None, _) => {
                let Ok((url, builder)) = target.subscription(&site.wiring) else { return Ok(None) };
                let origin = || {
                    site.settings()
                        .allowed_origins
                        .iter()
                        .find(|it| it.starts_with("https://"))
                        .cloned()
                };
                let authorization = Vapid::of(&site.store)
                    .await?
                    .authorization(&url, site.wiring.push_contact.clone().or_else(origin))?;
                let (head, body) = builder.build(serde_json::to_vec(&view.short())?)?.into_parts();
                // With its topic, a second try replaces a first that still waits.
                let request = site
                    .http
                    .post(url.clone())
                    .headers(head.headers)
                    .header("topic", job.id.simple().to_string());
                (url.authority().into(), request.header("authorization", authorization).body(body))
            }
        };
        let _turn = self.turn(&host, &device.user_id).ok_or(later)?;
        let callee = if target.token.is_some() { Callee::Relay } else { Callee::PushService };
        let status = callee
            .call(request.timeout(PATIENCE))
            .await
            .map(|it| it.status().as_u16())
            .map_err(reqwest::Error::without_url);
        let (outcome, result) = match status {
            Ok(200..300) => ("delivered", Ok(None)),
            Ok(410) => ("gone", Ok(Some(device))),
            // From a relay this more likely means a wrong URL, which must not cost every user their devices.
            Ok(404) if target.token.is_none() => ("gone", Ok(Some(device))),
            Ok(400 | 401 | 403 | 413) if target.token.is_none() => ("refused", Ok(None)),
            Ok(status) => {
                ("failed", Err(Failure::Retry(format!("the push service answered {status}"))))
            }
            Err(error) => ("failed", Err(error.into())),
        };
        site.metrics.pushes.with_label_values(&[outcome]).inc();
        result
    }
}

impl Handle<Deliver, Store> for Push {
    async fn handle(&self, work: &mut Work<Store>, job: Deliver) -> Result<(), Failure> {
        let gone = work.outside(self.send(&job)).await??;
        Ok(work.transaction()?.remove(gone.as_slice()).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_leads_only_to_a_push_service() {
        let field = |endpoint: &str| {
            let problem = Target { endpoint: Some(endpoint.into()), ..Target::default() }
                .check(&Wiring::default())
                .unwrap_err();
            problem.detail.split(':').next().unwrap().to_owned()
        };
        for known in ["https://fcm.googleapis.com/fcm/send/a", "https://web.push.apple.com:443/a"] {
            assert_eq!(field(known), "keys", "{known}");
        }
        let others = "http://fcm.googleapis.com/ https://fcm.googleapis.com:8443/ https://fcm.googleapis.com.example/ \
            https://fcm.googleapis.com@a.example/ https://a.example/.push.apple.com https://a.example#.push.apple.com https://10.0.0.1/";
        others.split(' ').for_each(|other| assert_eq!(field(other), "endpoint", "{other}"));
    }
}
