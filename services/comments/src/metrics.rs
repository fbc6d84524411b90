//! A site's Prometheus metrics.

use std::sync::OnceLock;
use std::time::Instant;

use graff_runtime::observability::{Registry, register};
use http::StatusCode;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
};

pub struct Metrics {
    requests: IntCounterVec,
    /// Reads that got 200, which are too many to look their labels up.
    pages: OnceLock<IntCounter>,
    seconds: [Histogram; 2],
    pub cache_hits: IntCounter,
    pub page_loads: IntCounter,
    pub posted: IntCounter,
    pub held: IntCounter,
    pub active_users: IntCounter,
    pub notifications: IntCounter,
    pub pushes: IntCounterVec,
    pub streams: IntGauge,
    pub up: IntGaugeVec,
    pub backlog: IntGaugeVec,
    pub last_backup: IntGauge,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let opts = |name: &str, help: &str| Opts::new(format!("graff_comments_{name}"), help);
        let counter = |name, help| register(registry, IntCounter::with_opts(opts(name, help)));
        let gauge = |name, help| register(registry, IntGauge::with_opts(opts(name, help)));
        let counters = |name, help, labels: &[&str]| {
            register(registry, IntCounterVec::new(opts(name, help), labels))
        };
        let gauges = |name, help, labels: &[&str]| {
            register(registry, IntGaugeVec::new(opts(name, help), labels))
        };
        let seconds =
            HistogramOpts::from(opts("request_duration_seconds", "Time to the head of an answer."))
                .buckets(vec![0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 5.0]);
        let seconds = register(registry, HistogramVec::new(seconds, &["kind"]));
        let pushes = counters("pushes_total", "Attempts to reach a device.", &["outcome"]);
        // A rate misses the count that a series starts with.
        for outcome in ["delivered", "gone", "refused", "failed"] {
            pushes.with_label_values(&[outcome]);
        }
        Self {
            requests: counters(
                "requests_total",
                "Requests that were answered.",
                &["kind", "status"],
            ),
            pages: OnceLock::new(),
            seconds: ["read", "write"].map(|kind| seconds.with_label_values(&[kind])),
            cache_hits: counter("cache_hits_total", "Pages that were served from memory."),
            page_loads: counter("page_loads_total", "Pages that were read from the store."),
            posted: counter("posted_total", "Comments that were accepted."),
            held: counter("held_total", "Comments that were put into the moderators' queue."),
            active_users: counter(
                "active_users_total",
                "Users who wrote for the first time on a day, in UTC.",
            ),
            notifications: counter("notifications_total", "Notifications that were stored."),
            pushes,
            streams: gauge("streams", "Open event streams."),
            up: gauges(
                "dependency_up",
                "Whether the store, Redis or the identity provider answers.",
                &["dependency"],
            ),
            backlog: gauges(
                "backlog",
                "Messages in the store that are unsent, waiting or dead.",
                &["service", "lane"],
            ),
            last_backup: gauge("last_backup_timestamp_seconds", "When the last backup succeeded."),
        }
    }

    pub fn answered(&self, is_write: bool, status: StatusCode, began: Instant) {
        let counter = || {
            self.requests
                .with_label_values(&[if is_write { "write" } else { "read" }, status.as_str()])
        };
        if (is_write, status) == (false, StatusCode::OK) {
            self.pages.get_or_init(counter).inc()
        } else {
            counter().inc()
        }
        self.seconds[usize::from(is_write)].observe(began.elapsed().as_secs_f64());
    }

    /// None where this role does not count them, or has yet to.
    pub fn dead_letters(&self) -> Option<u64> {
        let families = self.backlog.collect();
        let all = families.iter().flat_map(|family| family.get_metric());
        let dead =
            all.filter(|series| series.get_label().iter().any(|label| label.value() == "dead"));
        dead.map(|series| series.get_gauge().get_value() as u64).reduce(|sum, count| sum + count)
    }

    pub fn requests_and_failures(&self) -> (u64, u64) {
        let families = self.requests.collect();
        families.iter().flat_map(|family| family.get_metric()).fold(
            (0, 0),
            |(all, failed), series| {
                let count = series.get_counter().get_value() as u64;
                let is_failure =
                    series.get_label().iter().any(|label| label.value().starts_with('5'));
                (all + count, failed + count * u64::from(is_failure))
            },
        )
    }
}
