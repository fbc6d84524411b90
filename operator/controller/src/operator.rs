//! Runs the controllers while this process holds the Lease.

use std::sync::Arc;
use std::time::Instant;

use graff_runtime::Task;
use graff_runtime::observability::register;
use kube::Client;
use kube_lease_manager::{LeaseManagerBuilder, LeaseManagerError};
use prometheus::{Histogram, IntCounterVec, IntGauge, Registry, histogram_opts, opts};

use crate::cluster::writer::Writer;
use crate::metrics::ResourceMetrics;
use crate::settings::{BundleSettings, PodSettings};
use crate::{bundles, cluster, comments, switch};

const LEASE_SECONDS: u64 = 10;
const RENEW_AHEAD_SECONDS: u64 = 6;

pub struct Options {
    /// Tells this replica from the others.
    pub identity: String,
    /// The Lease's name, in the client's default namespace.
    pub lease: String,
    /// Empty watches all.
    pub namespaces: Vec<String>,
    pub pods: PodSettings,
    pub bundles: BundleSettings,
    /// Gets each rollout's transitions.
    pub sink: Option<graff_messaging::sink::Sink>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot take part in the leader election")]
    Election(#[from] LeaseManagerError),
    #[error("another replica took the Lease")]
    Deposed,
}

/// What every controller shares.
pub(crate) struct Operator {
    pub client: Client,
    pub writer: Writer,
    pub pods: PodSettings,
    pub bundles: BundleSettings,
    reconciles: IntCounterVec,
    reconcile_seconds: Histogram,
}

impl Operator {
    /// Counts a reconcile that is over.
    pub fn count(&self, kind: &str, error: Option<&cluster::Error>, started: Instant) {
        let outcome =
            error.map_or("done", |error| if error.is_stale() { "stale" } else { "failed" });
        // All exist from the first reconcile on, since a rate misses the count that a series starts with.
        for each in ["done", "stale", "failed"] {
            self.reconciles.with_label_values(&[kind, each]).inc_by((each == outcome).into());
        }
        self.reconcile_seconds.observe(started.elapsed().as_secs_f64());
    }
}

/// Waits for the Lease, then reconciles until `stop` resolves or the Lease is lost.
///
/// The process must exit when this returns. The Lease is no fence: that is the resource version that
/// guards each status, which is written before anything is done.
pub fn run(
    client: Client,
    options: Options,
    registry: Registry,
    stop: Task,
) -> Task<Result<(), Error>> {
    Box::pin(async move { lead(client, options, &registry, stop).await })
}

async fn lead(
    client: Client,
    options: Options,
    registry: &Registry,
    stop: Task,
) -> Result<(), Error> {
    let leading =
        register(registry, IntGauge::new("graff_operator_leader", "1 while this replica leads."));
    let reconciles = opts!("graff_operator_reconciles_total", "Reconciles, by how they ended.");
    let seconds =
        histogram_opts!("graff_operator_reconcile_duration_seconds", "Time for one reconcile.");
    let operator = Arc::new(Operator {
        writer: Writer::new(client.clone(), options.identity.clone(), options.sink),
        client: client.clone(),
        pods: options.pods,
        bundles: options.bundles,
        reconciles: register(registry, IntCounterVec::new(reconciles, &["kind", "outcome"])),
        reconcile_seconds: register(registry, Histogram::with_opts(seconds)),
    });
    let election = LeaseManagerBuilder::new(client.clone(), options.lease)
        .with_namespace(client.default_namespace())
        .with_identity(options.identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(RENEW_AHEAD_SECONDS);
    let (mut leads, renewing) = election.build().await?.watch().await;

    let lead = async {
        if leads.wait_for(|leads| *leads).await.is_ok() {
            tracing::info!("leading");
            leading.set(1);
            let mut scopes: Vec<_> =
                options.namespaces.iter().map(|name| Some(name.as_str())).collect();
            scopes.resize(scopes.len().max(1), None);
            register(registry, ResourceMetrics::start(&client, &scopes));
            let controllers =
                scopes.iter().map(|scope| switch::driver::run(operator.clone(), *scope));
            tokio::select! {
                _ = futures::future::join_all(controllers) => {}
                () = bundles::driver::run(operator.clone(), &scopes) => {}
                () = comments::driver::run(operator.clone(), &scopes) => {}
                _ = leads.wait_for(|leads| !*leads) => {}
            }
        }
    };
    let outcome = tokio::select! {
        () = lead => Err(Error::Deposed),
        () = stop => Ok(()),
    };
    // Dropping the receiver releases the Lease, so that the next leader need not wait it out.
    drop(leads);
    let _released = tokio::time::timeout(std::time::Duration::from_secs(3), renewing).await;
    outcome
}
