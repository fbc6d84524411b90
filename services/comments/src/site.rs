//! One process's part of a site: what it is made of, and its life from start to drain.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use graff_messaging::rabbit::Broker;
use graff_messaging::{Backbone, Gateway, Service};
use graff_runtime::Task;
use graff_runtime::causes;
use graff_runtime::config::Configured;
use graff_runtime::drain::Drain;
use graff_runtime::observability::Registry;
use jsonwebtoken::DecodingKey;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::cache::Cache;
use crate::config::{Bucket, Role, Secrets, Settings, Wiring};
use crate::limits::Counts;
use crate::listeners::Listeners;
use crate::login::{Login, Provider};
use crate::metrics::Metrics;
use crate::moderation::Words;
use crate::peers::Peers;
use crate::posts::Waiting;
use crate::readiness::Readiness;
use crate::store::Store;
use crate::workers::webhook::Webhook;

/// How long handlers that have begun may go on once the API has drained.
const LAST_WORK: Duration = Duration::from_secs(3);
/// The gate lets fewer wait.
const POSTS: usize = 2048;

#[derive(Debug, thiserror::Error)]
#[error("spec.{field}: {cause}")]
pub struct Invalid {
    field: &'static str,
    cause: String,
}

fn invalid<E: std::error::Error>(field: &'static str) -> impl Fn(E) -> Invalid {
    move |error| Invalid { field, cause: causes(&error) }
}

pub struct Backing {
    pub role: Role,
    pub wiring: Wiring,
    pub secrets: Secrets,
    /// An absolute path, for the SQLite file where `secrets` name no database.
    pub folder: PathBuf,
    pub backups: Option<Bucket>,
    pub restore: Option<Bucket>,
    /// For a canary: the URL of the stable pods, whose reads it must match before it is ready.
    pub stable: Option<String>,
}

/// Settings, ready for use.
#[derive(Default)]
pub struct Rules {
    pub settings: Arc<Settings>,
    pub blocked: Words,
    pub held: Words,
    pub schedule: Option<croner::Cron>,
}

impl Rules {
    fn new(settings: Settings) -> Result<Self, Invalid> {
        let words = |field, entries| Words::new(entries).map_err(|cause| Invalid { field, cause });
        let schedule = settings.backup.as_ref().map(|it| it.cron.parse::<croner::Cron>());
        Ok(Self {
            blocked: words("moderation.blockedWords", &settings.blocked_words)?,
            held: words("moderation.heldWords", &settings.held_words)?,
            schedule: schedule.transpose().map_err(invalid("backup.schedule"))?,
            settings: settings.into(),
        })
    }
}

/// What a site would refuse, as far as that shows without its secrets.
pub fn validate(settings: &Settings, wiring: &Wiring) -> Result<(), Invalid> {
    wiring
        .ca_bundle
        .as_deref()
        .map(|pem| graff_runtime::tls::client_config(Some(pem)))
        .transpose()
        .map_err(invalid("caBundle"))?;
    Rules::new(settings.clone()).map(drop)
}

pub struct Site {
    pub(crate) role: Role,
    pub(crate) wiring: Wiring,
    pub(crate) rules: ArcSwap<Rules>,
    pub(crate) store: Store,
    pub(crate) gateway: Gateway<Store>,
    pub(crate) broker: Option<Broker>,
    pub(crate) peers: Option<Peers>,
    pub(crate) login: Login,
    pub(crate) http: reqwest::Client,
    pub(crate) relay: Option<Webhook>,
    pub(crate) check: Option<Webhook>,
    pub(crate) backups: Option<Bucket>,
    pub(crate) restore: Option<Bucket>,
    pub(crate) stable: Option<String>,
    pub(crate) cache: Cache,
    pub(crate) counts: Counts,
    pub(crate) listeners: Listeners,
    pub(crate) posts: mpsc::Sender<Waiting>,
    pub(crate) readiness: Readiness,
    pub(crate) metrics: Metrics,
    pub drain: Drain,
}

impl Site {
    /// The future does its work until `stop`, and lets that finish. Nothing is connected to before it is polled.
    pub fn new(
        backing: Backing,
        registry: &Registry,
        stop: oneshot::Receiver<()>,
    ) -> Result<(Arc<Self>, Task), Invalid> {
        let Backing { role, wiring, secrets, folder, backups, restore, stable } = backing;
        let store = match secrets.get(Secrets::DATABASE) {
            Some(url) => Store::server(url),
            None => std::fs::create_dir_all(&folder)
                .map_err(invalid("claim"))
                .map(|()| Store::sqlite(&folder.join("comments.db")))?,
        };
        let store = store.map_err(invalid("database"))?;
        let broker = secrets
            .get(Secrets::BUS)
            .map(|url| Broker::new(url, wiring.ca_bundle.as_deref()))
            .transpose()
            .map_err(invalid("bus"))?;
        let mut backbone = broker
            .clone()
            .map_or_else(Backbone::in_process, |it| Backbone::on_rabbit(it, &wiring.prefix()));
        let tls = graff_runtime::tls::wider_client_config(wiring.ca_bundle.as_deref())
            .map_err(invalid("caBundle"))?;
        // A redirect could lead a user's push endpoint anywhere.
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none());
        let http = http.user_agent("graff").build().map_err(invalid("caBundle"))?;
        let login = match (&wiring.oidc, secrets.get(Secrets::TOKEN).unwrap_or_default()) {
            (Some(oidc), _) => {
                let client =
                    secrets.get(Secrets::CLIENT_ID).zip(secrets.get(Secrets::CLIENT_SECRET));
                Login::Oidc(
                    Provider::new(
                        oidc.clone(),
                        client.map(|(id, secret)| (id.into(), secret.into())),
                        http.clone(),
                    )
                    .into(),
                )
            }
            (None, secret) => Login::Signed(
                DecodingKey::from_secret(secret.as_bytes())
                    .map_err(invalid("auth.signedTokens"))?,
            ),
        };
        let (posts, queue) = mpsc::channel(POSTS);
        let site = Arc::new(Self {
            gateway: backbone
                .add(Service::new(crate::messages::API, store.clone(), ()))
                .expect("it is the first"),
            peers: secrets
                .get(Secrets::REDIS)
                .map(|url| Peers::new(url, &wiring.name))
                .transpose()
                .map_err(invalid("redis"))?,
            relay: wiring
                .relay_url
                .as_ref()
                .zip(secrets.get(Secrets::RELAY))
                .map(|(url, secret)| Webhook::new(url, secret)),
            check: wiring
                .check
                .as_ref()
                .zip(secrets.get(Secrets::CHECK))
                .map(|(check, secret)| Webhook::new(&check.url, secret)),
            rules: ArcSwap::default(),
            cache: Cache::default(),
            counts: Counts::default(),
            listeners: Listeners::default(),
            readiness: Readiness::default(),
            metrics: Metrics::new(registry),
            drain: Drain::default(),
            role,
            wiring,
            store,
            broker,
            login,
            http,
            backups,
            restore,
            stable,
            posts,
        });
        let services =
            crate::workers::add(&site, &mut backbone).expect("each service is added once");
        site.readiness.services.get_or_init(|| services);
        Ok((site.clone(), Box::pin(site.run(backbone, queue, stop))))
    }

    /// Whether no other pod can take its place before it has ended.
    pub fn is_embedded(&self) -> bool {
        self.store.is_embedded()
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.rules.load().settings.clone()
    }

    async fn follow_provider(self: Arc<Self>) {
        if let Some(provider) = self.login.provider().filter(|_| self.role.has(Role::Api)) {
            provider.follow(&self.store).await;
        }
    }

    async fn run(
        self: Arc<Self>,
        backbone: Backbone<Store>,
        queue: mpsc::Receiver<Waiting>,
        stop: oneshot::Receiver<()>,
    ) {
        let (mut tasks, mut running, site) = (JoinSet::new(), None, || self.clone());
        let work = async {
            tasks.spawn(site().follow_peers());
            self.open_store().await;
            tasks.spawn(site().follow_provider());
            tasks.spawn(site().take_posts(queue));
            tasks.spawn(site().watch());
            if !self.store.is_embedded() {
                tasks.spawn(site().poll_topics());
            }
            // One that is alone works before it serves, since an import may be what admits it.
            if self.role != Role::All {
                self.until_admitted().await;
            }
            // A canary leaves its messages to the stable pods, whose bus and version are those of the workers.
            running = self.stable.is_none().then(|| backbone.start());
            if self.role.has(Role::Activity) && self.stable.is_none() {
                tasks.spawn(site().sweep());
                tasks.spawn(site().back_up_on_schedule());
                tasks.spawn(site().restore_if_empty());
            }
            self.until_admitted().await;
            std::future::pending().await
        };
        tokio::select! {
            () = work => {}
            _ = stop => {}
        }
        if let Some(running) = running {
            let _another_will_do_it = tokio::time::timeout(LAST_WORK, running.stop()).await;
        }
    }
}

impl Configured for Site {
    type Config = Settings;
    type Error = Invalid;

    fn configure(&self, settings: Settings) -> Result<(), Invalid> {
        let rules = Arc::new(Rules::new(settings)?);
        self.rules.rcu(|known| {
            if known.settings.revision < rules.settings.revision {
                rules.clone()
            } else {
                known.clone()
            }
        });
        Ok(())
    }
}
