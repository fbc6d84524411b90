//! Whether a process may serve, and what it can't reach.
//!
//! Once ready it stays so. While the store is down it still has its hot pages, and every other pod is as badly off.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use graff_messaging::Gateway;
use graff_runtime::causes;
use graff_runtime::fingerprint::random_hex;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Site;
use crate::archive::backup::Restoring;
use crate::config::Role;
use crate::store::{Error, Memo, Store};

const RETRY: Duration = Duration::from_millis(200);
const WATCH: Duration = Duration::from_secs(5);

/// Why a process is not ready, or not well. The name is the reason of a condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "reason", content = "detail")]
pub enum Obstacle {
    #[error("{0}")]
    Deploying(String),
    #[error("spec.database: {0}")]
    StoreUnavailable(String),
    #[error(
        "the volume is full, so nothing new is taken; reads and deletions go on. Raise spec.claim.size, or move the site \
         to a spec.database"
    )]
    VolumeFull,
    #[error(
        "this site has held comments, and this store never has. Go back to the other store, or import an export into this \
         one first. To start afresh or from spec.restoreFrom, set spec.allowEmptyStore"
    )]
    StoreEmpty,
    #[error(
        "its store is not the one that the site is served from. If that is meant, set spec.allowEmptyStore"
    )]
    OtherStore,
    #[error("spec.restoreFrom: {0}")]
    Restoring(String),
    #[error("spec.restoreFrom: {0}")]
    RestoreFailed(String),
    #[error("{0}")]
    ParityFailed(String),
    #[error("{0}")]
    Degraded(String),
}

#[derive(Default)]
pub struct Readiness {
    pub store: OnceLock<String>,
    pub services: OnceLock<Vec<(&'static str, Gateway<Store>)>>,
    ready: OnceLock<()>,
    used: OnceLock<()>,
    obstacle: Mutex<Option<Obstacle>>,
    /// What came of the last try to reach the broker.
    broker: Mutex<Option<Result<(), String>>>,
}

impl Site {
    pub fn is_ready(&self) -> bool {
        self.readiness.ready.get().is_some()
    }

    fn note(&self, obstacle: Obstacle) {
        if self.readiness.obstacle.lock().replace(obstacle.clone()).as_ref() != Some(&obstacle) {
            tracing::warn!(cause = %obstacle, "not ready");
        }
    }

    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        if !self.is_ready() {
            Some(
                self.readiness
                    .obstacle
                    .lock()
                    .clone()
                    .unwrap_or(Obstacle::Deploying("it is opening its store".into())),
            )
        } else if self.store.gate.is_full() {
            Some(Obstacle::VolumeFull)
        } else if self.store.gate.is_open() {
            Some(Obstacle::StoreUnavailable(
                "it does not answer; the pods' logs have the cause".into(),
            ))
        } else {
            self.unreached().map(Obstacle::Degraded)
        }
    }

    fn unreached(&self) -> Option<String> {
        let login = self
            .login
            .provider()
            .and_then(|it| it.trouble())
            .map(|cause| format!("spec.auth.oidc: {cause}"));
        let redis = self
            .peers
            .as_ref()
            .filter(|it| !it.is_up())
            .map(|_| "spec.redis: it does not answer".into());
        let broker = self.broker.as_ref().and_then(|_| {
            self.readiness
                .broker
                .lock()
                .clone()
                .unwrap_or(Err("it has not answered yet".into()))
                .err()
        });
        login.or(redis).or(broker.map(|cause| format!("spec.bus: {cause}")))
    }

    /// Whether the store has ever held a discussion.
    pub(crate) async fn is_used(&self) -> Result<bool, Error> {
        if self.readiness.used.get().is_none()
            && self.store.read().await?.memo(Memo::USED).await?.is_some()
        {
            self.readiness.used.get_or_init(|| ());
        }
        Ok(self.readiness.used.get().is_some())
    }

    pub(crate) async fn open_store(&self) {
        loop {
            let open = async {
                self.store.migrate().await?;
                self.store.memo_or(Memo::STORE, || random_hex(8)).await
            };
            match open.await {
                Ok(id) => return drop(self.readiness.store.set(id)),
                Err(_) if self.store.gate.is_full() => self.note(Obstacle::VolumeFull),
                Err(error) => self.note(Obstacle::StoreUnavailable(causes(&error))),
            }
            tokio::time::sleep(5 * RETRY).await;
        }
    }

    pub(crate) async fn until_admitted(self: &Arc<Self>) {
        while !self.is_ready() {
            match self.admit().await {
                Ok(()) => _ = self.readiness.ready.set(()),
                Err(obstacle) => {
                    self.note(obstacle);
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    async fn admit(self: &Arc<Self>) -> Result<(), Obstacle> {
        let (settings, unavailable) =
            (self.settings(), |error: Error| Obstacle::StoreUnavailable(causes(&error)));
        if settings.revision == 0 {
            return Err(Obstacle::Deploying("it has no settings yet".into()));
        }
        // A pod that restarts reads its Secret anew, and must not part from its peers by that.
        let has_peers = self.stable.is_some() || (self.role != Role::All && settings.expects_data);
        let is_apart = has_peers
            && settings.store.as_ref().is_some_and(|id| Some(id) != self.readiness.store.get());
        if !self.role.has(Role::Api) {
            return if is_apart { Err(Obstacle::OtherStore) } else { Ok(()) };
        }
        let is_empty = !self.is_used().await.map_err(unavailable)?;
        if is_empty && settings.expects_data {
            return Err(Obstacle::StoreEmpty);
        } else if is_apart {
            return Err(Obstacle::OtherStore);
        } else if is_empty && self.restore.is_some() {
            let Restoring { trouble, .. } =
                self.store.recall(Memo::RESTORE).await.map_err(unavailable)?;
            return Err(trouble.map_or(
                Obstacle::Restoring("the backup is being imported".into()),
                Obstacle::RestoreFailed,
            ));
        }
        if let Some(cause) = self.login.provider().and_then(|it| it.lack()) {
            return Err(Obstacle::Deploying(format!(
                "spec.auth.oidc: it has no keys yet: {cause}"
            )));
        }
        let Some(stable) = &self.stable else { return Ok(()) };
        self.unreached().map_or(Ok(()), |cause| Err(Obstacle::Degraded(cause)))?;
        self.match_reads(stable).await
    }

    /// Keeps the gauges current, and tries the broker.
    pub(crate) async fn watch(self: Arc<Self>) {
        let up =
            |name: &str, is_up: bool| self.metrics.up.with_label_values(&[name]).set(is_up.into());
        loop {
            if let Some(broker) = self.broker.as_ref().filter(|_| self.role.has(Role::Api)) {
                let probed = broker.probe().await.map_err(|error| causes(&error));
                up("broker", probed.is_ok());
                *self.readiness.broker.lock() = Some(probed);
            }
            up("store", !self.store.gate.is_open());
            self.peers.iter().for_each(|peers| up("redis", peers.is_up()));
            self.login
                .provider()
                .filter(|_| self.role.has(Role::Api))
                .inspect(|it| up("identity provider", it.trouble().is_none()));
            for (service, gateway) in self
                .readiness
                .services
                .get()
                .into_iter()
                .flatten()
                .filter(|_| self.role.has(Role::Activity))
            {
                let Ok(backlog) = gateway.backlog().await else { break };
                for (lane, count) in [
                    ("unsent", backlog.unsent),
                    ("waiting", backlog.waiting),
                    ("dead", backlog.dead),
                ] {
                    self.metrics.backlog.with_label_values(&[*service, lane]).set(count as i64);
                }
            }
            tokio::time::sleep(WATCH).await;
        }
    }
}
