//! The running switch: it takes connections, swaps its config, and reports what it counted.

mod compare;
mod copy;
mod exchange;
mod guarded;
mod judge;
pub mod ticket;
mod traced;
mod writers;
pub(crate) mod writes;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use graff_runtime::Task;
use graff_runtime::clock::micros;
use graff_runtime::config::Configured;
use graff_runtime::drain::Drain;
use graff_runtime::server::Workers;
use graff_runtime::thinner::Thinner;
use graff_runtime::trace;
use http::HeaderValue;
use hyper::service::service_fn;
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::net::TcpListener;

use crate::config::{Config, Invalid};
use crate::endpoint::Sightings;
use crate::journal::{Journal, Read, Report};
use crate::metrics::Metrics;
use crate::table::{Canary, Table};
use crate::tally::Ratio;

/// A canary gets no traffic once nobody has read the counts for this long, as nobody would stop it.
const UNWATCHED: Duration = Duration::from_secs(30);

pub struct Switch {
    table: ArcSwapOption<Table>,
    /// Also makes swaps take turns.
    journal: Mutex<Journal>,
    watched_until: AtomicU64,
    requests: AtomicU64,
    unanswered: AtomicU64,
    failure_log: Thinner,
    sightings: Sightings,
    writes: writes::Writes,
    pub(crate) writers: writers::Writers,
    metrics: Metrics,
    workers: Workers,
    drain: Drain,
}

/// One client connection.
struct Client {
    switch: Arc<Switch>,
    address: HeaderValue,
}

impl Switch {
    /// A switch without a config. It is unready until it has one.
    pub fn new(workers: Workers, drain: Drain) -> Arc<Self> {
        Arc::new(Self {
            table: ArcSwapOption::empty(),
            journal: Mutex::default(),
            watched_until: AtomicU64::new(0),
            requests: AtomicU64::new(0),
            unanswered: AtomicU64::new(0),
            failure_log: Thinner::default(),
            sightings: Sightings::default(),
            writes: writes::Writes::default(),
            writers: writers::Writers::default(),
            metrics: Metrics::default(),
            workers,
            drain,
        })
    }

    /// Serves clients until the drain closes.
    pub fn serve(self: Arc<Self>, listener: TcpListener) -> Task {
        Box::pin(async move {
            let handler = |peer: SocketAddr, _| {
                let address = peer.ip().to_canonical().to_string();
                let address = address.try_into().expect("an address is a header value");
                let client = Arc::new(Client { switch: self.clone(), address });
                service_fn(move |request| {
                    let client = client.clone();
                    async move {
                        Ok::<_, Infallible>(match trace::is_on() {
                            false => exchange::answer(&client, request).await,
                            true => traced::answer(&client, request).await,
                        })
                    }
                })
            };
            self.workers.clone().serve(listener, self.drain.clone(), handler).await;
        })
    }

    pub fn is_ready(&self) -> bool {
        self.table().is_some_and(|table| self.writes.is_current(&table)) && !self.drain.has_begun()
    }

    pub fn registry(&self) -> Registry {
        self.metrics.registry.clone()
    }

    pub(crate) fn table(&self) -> Option<Arc<Table>> {
        self.table.load_full()
    }

    /// What was counted since the reader's last call.
    pub fn report(&self, read: &Read) -> Report {
        self.watched_until.store(micros(Instant::now() + UNWATCHED), Relaxed);
        let mut journal = self.journal.lock();
        let table = self.table();
        let mut tally = table.as_ref().map(|table| table.take_tally()).unwrap_or_default();
        tally.requests =
            Ratio { bad: self.unanswered.swap(0, Relaxed), total: self.requests.swap(0, Relaxed) };
        (tally.endpoints, tally.slugs) = self.sightings.take();
        journal.append(tally);
        self.writes.confirm(read.revision);
        let quiet = table.as_ref().and_then(|table| self.writes.quiet(table));
        Report { quiet, ..journal.read(read, table.map_or(0, |table| table.revision)) }
    }

    /// The canary, if it takes traffic, and whether it wins this draw.
    fn draw<'a>(&self, table: &'a Table, now: Instant) -> Option<(&'a Arc<Canary>, bool)> {
        let canary = table.canary.as_ref()?;
        let one_in = canary.config.one_in?;
        (canary.reached.load(Relaxed) && micros(now) < self.watched_until.load(Relaxed))
            .then(|| (canary, fastrand::u32(..one_in.max(1)) == 0))
    }
}

impl Configured for Switch {
    type Config = Config;
    type Error = Invalid;

    fn configure(&self, config: Config) -> Result<(), Invalid> {
        let mut journal = self.journal.lock();
        let previous = self.table();
        if previous.as_ref().is_some_and(|table| table.revision >= config.revision) {
            return Ok(());
        }
        let table = Table::new(&config, previous.as_deref(), &self.metrics, self.workers.count())?;
        if let Some(canary) = &table.canary {
            tokio::spawn(reach(Arc::downgrade(canary)));
        }
        let table = Arc::new(table);
        self.table.store(Some(table.clone()));
        self.writes.wake();
        if let Some(previous) = previous {
            journal.append(previous.take_tally());
            previous.forget_routes_not_in(&table);
        }
        self.metrics.config_revision.set(config.revision.cast_signed());
        tracing::info!(revision = config.revision, "config in force");
        Ok(())
    }
}

/// Tries to connect to a canary until that works or it leaves the config.
async fn reach(canary: Weak<Canary>) {
    while let Some(canary) = canary.upgrade().filter(|canary| !canary.reached.load(Relaxed)) {
        if canary.upstream.reach().await.is_ok() {
            return canary.reached.store(true, Relaxed);
        }
        drop(canary);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
