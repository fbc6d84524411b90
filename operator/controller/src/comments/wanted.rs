//! A spec, checked and put into the service's terms.

use std::time::Duration;

use graff_api::comments::{CommentClusterSpec, StoreStatus};
use graff_api::secret::{SecretKeyRef, SecretKeySource};
use graff_comments::config::{Check, Hot, Oidc, Schedule, Secrets, Settings, Wiring};

use crate::health::Health;
use crate::secrets::{self, Secret};

const LONGEST_CHECK: Duration = Duration::from_secs(30);

/// A value in a Secret.
#[derive(Clone)]
pub struct Reference {
    pub variable: &'static str,
    field: &'static str,
    pub at: SecretKeyRef,
    /// For a URL.
    schemes: &'static [&'static str],
}

#[derive(Clone)]
pub struct Wanted {
    settings: Settings,
    allows_empty: bool,
    pub wiring: Wiring,
    pub references: Vec<Reference>,
}

fn invalid(message: impl ToString) -> Health {
    Health::stalled("InvalidSpec", message)
}

/// As a browser sends it.
fn origin(text: &String) -> Result<String, Health> {
    let is_bare = |url: &url::Url| {
        url.has_host()
            && url.path().len() <= 1
            && url.query().is_none()
            && !text.contains(['*', '@', '#'])
    };
    match text.parse::<url::Url>().ok().filter(is_bare) {
        _ if text == "*" => Ok(text.clone()),
        Some(url) => Ok(url[..url::Position::AfterPort].to_owned()),
        None => Err(invalid(format!(
            "spec.allowedOrigins: {text:?} is not an origin such as https://news.example, or *"
        ))),
    }
}

fn references(spec: &CommentClusterSpec) -> Vec<Reference> {
    let at = |source: &SecretKeySource| source.secret_key_ref.clone();
    let client = |key: &str| {
        Some(SecretKeyRef {
            secret: spec.auth.oidc.as_ref()?.introspection.as_ref()?.secret_ref.clone(),
            key: key.into(),
        })
    };
    let databases = &["postgres", "postgresql", "mysql", "neo4j", "neo4j+s", "bolt", "bolt+s"][..];
    let all = [
        (Secrets::TOKEN, "auth.signedTokens", spec.auth.signed_tokens.as_ref().map(at), &[][..]),
        (Secrets::CLIENT_ID, "auth.oidc.introspection", client("client-id"), &[]),
        (Secrets::CLIENT_SECRET, "auth.oidc.introspection", client("client-secret"), &[]),
        (Secrets::DATABASE, "database", spec.database.as_ref().map(at), databases),
        (Secrets::BUS, "bus", spec.bus.as_ref().map(at), &["amqp", "amqps"]),
        (Secrets::REDIS, "redis", spec.redis.as_ref().map(at), &["redis", "rediss"]),
        (
            Secrets::RELAY,
            "push.relay",
            spec.push.as_ref().and_then(|it| Some(it.relay.as_ref()?.secret_key_ref.clone())),
            &[],
        ),
        (
            Secrets::CHECK,
            "moderation.check",
            spec.moderation.as_ref().and_then(|it| Some(it.check.as_ref()?.secret_key_ref.clone())),
            &[],
        ),
        (
            Secrets::BACKUP,
            "backup.storage",
            spec.backup.as_ref().map(|it| at(&it.storage)),
            &["s3"],
        ),
        (
            Secrets::RESTORE,
            "restoreFrom.storage",
            spec.restore_from.as_ref().map(|it| at(&it.storage)),
            &["s3"],
        ),
    ];
    all.into_iter()
        .filter_map(|(variable, field, at, schemes)| {
            Some(Reference { variable, field, at: at?, schemes })
        })
        .collect()
}

impl Wanted {
    pub fn of(spec: &CommentClusterSpec, namespace: &str, name: &str) -> Result<Self, Health> {
        let (moderation, push, hot) = (
            spec.moderation.clone().unwrap_or_default(),
            spec.push.clone().unwrap_or_default(),
            &spec.hot_cache,
        );
        let settings = Settings {
            allowed_origins: spec.allowed_origins.iter().map(origin).collect::<Result<_, _>>()?,
            trusted_proxies: crate::expose::trusted_proxies(&spec.trusted_proxies)?,
            writes_per_minute: spec.rate_limit.writes_per_minute.unsigned_abs(),
            hot: Hot {
                threshold: hot.threshold.unsigned_abs(),
                window: hot.window.0.unsigned_abs(),
                ttl: hot.ttl.0.unsigned_abs(),
            },
            read_only: spec.read_only,
            pre_moderation: moderation.pre_moderation,
            blocked_words: moderation.blocked_words,
            held_words: moderation.held_words,
            hold_after_reports: moderation.hold_after_reports.map(i32::unsigned_abs),
            backup: spec
                .backup
                .as_ref()
                .map(|it| Schedule { cron: it.schedule.clone(), keep: it.keep.unsigned_abs() }),
            ..Settings::default()
        };
        let oidc = spec.auth.oidc.clone().map(
            |graff_api::comments::Oidc {
                 issuer,
                 audience,
                 client_id,
                 roles_claim,
                 moderator_role,
                 ..
             }| { Oidc { issuer, audience, client_id, roles_claim, moderator_role } },
        );
        let wiring = Wiring {
            name: format!("{namespace}.{name}"),
            oidc,
            ca_bundle: spec.ca_bundle.clone(),
            push_contact: push.contact,
            push_hosts: push.hosts.iter().map(|host| host.to_lowercase()).collect(),
            relay_url: push.relay.map(|it| it.url),
            check: moderation
                .check
                .map(|it| Check { url: it.url, timeout: it.timeout.0.unsigned_abs() }),
            restore_path: spec.restore_from.as_ref().and_then(|it| it.path.clone()),
        };
        if wiring
            .check
            .as_ref()
            .is_some_and(|it| it.timeout.is_zero() || it.timeout > LONGEST_CHECK)
        {
            return Err(invalid(format!(
                "spec.moderation.check.timeout: must be over 0s, and at most {LONGEST_CHECK:?}"
            )));
        } else if let Some(host) = wiring
            .push_hosts
            .iter()
            .find(|host| host.contains('/') || host.trim_start_matches("*.").contains('*'))
        {
            return Err(invalid(format!(
                "spec.push.hosts: {host:?} is not a host such as push.example or *.push.example"
            )));
        }
        if settings.allows("*") && wiring.oidc.as_ref().is_some_and(|it| it.client_id.is_some()) {
            return Err(invalid(
                "spec.allowedOrigins: with auth.oidc.clientId, * would let any page take a reader's login",
            ));
        }
        graff_comments::validate(&settings, &wiring).map_err(invalid)?;
        Ok(Self {
            settings,
            allows_empty: spec.allow_empty_store,
            wiring,
            references: references(spec),
        })
    }

    /// For a site that has been served from `store`. They have no revision yet.
    pub fn settings(&self, store: Option<&StoreStatus>) -> Settings {
        let expects_data = store.is_some_and(|it| it.holds_data) && !self.allows_empty;
        Settings { expects_data, store: store.map(|it| it.id.clone()), ..self.settings.clone() }
    }

    pub fn secrets(&self, secret: Secret<'_>) -> Result<Secrets, Health> {
        let read = |it: &Reference| match secrets::url(secret, &it.at, it.field, it.schemes)? {
            value if value.is_empty() => {
                Err(invalid(format!("spec.{}: the Secret's key {} is empty", it.field, it.at.key)))
            }
            value => Ok((it.variable.to_owned(), value)),
        };
        self.references.iter().map(read).collect::<Result<_, _>>().map(Secrets)
    }
}
